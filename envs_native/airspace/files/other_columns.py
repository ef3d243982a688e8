"""Refusing the columns of a table of flights that would change them, and are not flown."""

import logging
import re
from collections.abc import Collection, Sequence

from envs_native.settings import InputError
from envs_native.tables.columns import Table, is_ignored, key, words
from envs_native.tables.numbers import is_number

# Words in the names of columns that cannot be flown. One level or one starting time for all changes nothing.
LEVELS_AND_TIMES = re.compile(
    r"fl|[rc]fl|(flight)?level|alt|altitude|height|z|t|(start|entry)?time|timestamp|delay|dep|departure|entry|etd"
    r"|cruise|crz|lvl|spawn|offset|hour|minute|[ea]obt|[ecat]tot|date|day|scenario|episode"
)
LEVEL_OR_TIME = re.compile(r"FL ?\d{2,3}|\d+ ?(ft|kts?)|(.*[ T])?\d\d?:\d\d[\d:.+]* ?(Z|UTC|[AP]M)?", re.IGNORECASE)
MOVEMENTS = re.compile(
    r"(air|ground)?speed|spd|velocity|v[xyz]?|tas|cas|ias|gs|mach|kts?|knots|heading|hdg|track|course|climb|vs|rocd?"
    r"|waypoints?|wpt?|via|route|radius|separation|eta|rta|x|y"
)
# Names of columns that take aircraft out, with the values that leave them in.
SWITCHES = {
    r"(is)?(active|enabled?|included?|inuse|used?|fly)": r"yes|y|true|1(\.0+)?|on|x|active|enabled",
    r"(is)?(inactive|disabled?|excluded?|cancell?ed|skip|ignored?)": r"no|n|false|0(\.0+)?|off|-|",
    r".*(status|state)": r"(?!inactive|disabled|excluded|cancell?ed|off$).*",
}

logger = logging.getLogger("jaxmarl_lab")


def check_unread(table: Table, read: Collection[int], ignore: Sequence[str], why: str) -> None:
    """`why` says what is flown."""
    unflown = []
    unknown = []
    for at, name in enumerate(table.header.cells):
        cells = set(table.column(at))
        if at in read or cells == {""} or not key(name) or is_ignored(name, ignore):
            continue
        _check_switch(table, at)
        varies = len(cells) > 1
        numeric = all(map(is_number, cells))
        parts = words(name)
        by_name = any(map(LEVELS_AND_TIMES.fullmatch, parts)) or (key(name) == "start" and numeric)
        by_value = all(map(LEVEL_OR_TIME.fullmatch, cells - {""}))
        is_movement = any(map(MOVEMENTS.fullmatch, parts))
        if is_movement or (varies and (by_name or by_value)):
            unflown.append(name)
        elif varies and numeric:
            unknown.append(name)
    if dated := [name for name in unflown if key(name) in ("date", "day")]:
        raise InputError(
            f"its flights differ in {dated[0]!r}. Put date and time in one column, as in 2024-01-31 18:00."
        )
    if unflown:
        listed = ",".join(name if name.isidentifier() else key(name) for name in unflown)
        raise InputError(
            f"{', '.join(map(repr, unflown))} cannot be flown: {why}. To fly so, set 'env.ignore_columns=[{listed}]'."
        )
    if unknown:
        logger.warning("The scenario's numbers under %s are not read.", ", ".join(map(repr, unknown)))


def _check_switch(table: Table, at: int) -> None:
    name = table.header.cells[at]
    harmless = next((values for names, values in SWITCHES.items() if re.fullmatch(names, key(name))), None)
    for row, cell in zip(table.rows, table.column(at), strict=True):
        if harmless and not re.fullmatch(harmless, cell.lower(), re.DOTALL):
            raise InputError(
                f"line {row.line}: {name!r} is {cell[:40]!r}, but every aircraft that is listed flies. Remove those "
                f"that should not, or set env.ignore_columns={key(name)}."
            )
