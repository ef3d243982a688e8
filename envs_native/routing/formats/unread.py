"""Columns and attributes that are not read, and would change the network or its traffic."""

import re
from collections.abc import Hashable, Sequence

from envs_native.routing.formats.listing import ReadOptions
from envs_native.settings import InputError
from envs_native.tables.columns import is_ignored, key, words

TIME_WORDS = {"time", "timestamp", "ts", "t", "datetime", "date", "year", "month", "week", "day", "hour", "minute"}
SERIES_WORDS = {"matrix", "tm", "snapshot", "period", "interval", "epoch", "step", "slot", "scenario", "sample"}
YES = "yes|y|true|1"
NO = "no|n|false|0"
RATE = r"(capacity|cap|bandwidth|bw|speed|rate|demand|traffic|[kmgt]?bps)"
BACK = r"(reverse|rev|back|backward|return|ba|za|b (to )?a|z (to )?a)"
# Words in a field's name, with the values that leave the file as it is read.
IN_BOTH = {
    r".*status|^((link|line|port|if|admin|op|oper|operational) ?)*state$|enabled|active|in ?(service|use)"
    r"|^(is |link )?(up|operational|used$)$": rf"up|active|enabled|{YES}|up1|ok|inservice|inuse|operational|live|online"
    r"|production|connected",
    r"disabled|failed|inactive|^(is |link )?(down|planned)$": NO,
    rf"{BACK} ?{RATE}|{RATE} ?{BACK}|^(reverse|return)$": "",
}
IN_LINKS = IN_BOTH | {
    r"directed|one ?way|unidirectional": NO,
    r"direction|duplex|bidirectional": rf"both|bidirectional|bidir|duplex|full|fullduplex|{YES}",
    r"(num|n|numberof)?(lag)?(links|members|circuits|lanes)|wavelengths|lambdas|channels|ports|parallel|multiplicity"
    r"|^((link|lag|member|circuit|port|channel|wavelength) ?)?(count|quantity|qty)$": r"1|\D.*",
    r"(lag|bundle|trunk) ?size|^bundle$": r"1|\D.*",
}
IN_DEMANDS = IN_BOTH | {
    r"directed|one ?way|unidirectional": YES,
    r"direction|dir|duplex|bidirectional|bidir|symmetric|two ?way|both": rf"forward|fwd|oneway|unidirectional|{NO}",
    r"scale|scaling|factor|multiplier|multiplicity|^(count|quantity|qty)$": "1",
}
BESIDE_CAPACITY = {r"reserv(ed|ations?)(?! (by|for)\b)": rf"0+[a-z]*|{NO}|none|"}
OUT_OF_SERVICE = re.compile(r"(admin)?down|disabled|failed|inactive|offline|shutdown|planned|decommissioned")


def refuse_in_links(
    name: str, values: Sequence[str], pairs: Sequence[Hashable], reading: ReadOptions, is_capacity: bool
) -> None:
    """A field such as `status` may not be ignored, unless all links have its harmless value."""
    if reading.literal or is_ignored(name, reading.ignore):
        return
    remedy = f"List just the links in service, each with its whole capacity, or set env.ignore_columns={key(name)}."
    if value := _harmful(name, values, IN_LINKS if is_capacity else IN_LINKS | BESIDE_CAPACITY):
        raise InputError(f"a link's {name!r} is {value!r}, which would change the network and cannot be read. {remedy}")
    if set(words(name)) & (TIME_WORDS | SERIES_WORDS) and told_apart(pairs, values):
        raise InputError(f"links between the same nodes differ in {name!r}, and may not be there together. {remedy}")


def refuse_in_demands(name: str, values: Sequence[str], reading: ReadOptions) -> None:
    if not reading.literal and not is_ignored(name, reading.ignore) and (value := _harmful(name, values, IN_DEMANDS)):
        raise InputError(
            f"a demand's {name!r} is {value!r}, which would change the traffic and cannot be read. Give each direction "
            f"a row with its whole rate, or set env.ignore_columns={key(name)}."
        )


def told_apart(entries: Sequence[Hashable], values: Sequence[Hashable]) -> tuple[int, int] | None:
    """The places of two equal entries whose values differ."""
    firsts: dict[Hashable, int] = {}
    for at, entry in enumerate(entries):
        if values[first := firsts.setdefault(entry, at)] != values[at]:
            return first, at
    return None


def _harmful(name: str, values: Sequence[str], fields: dict[str, str]) -> str | None:
    spellings = (" ".join(words(name)), key(name))
    rules = [rule for field, rule in fields.items() if any(re.search(rf"\b({field})\b", text) for text in spellings)]
    for value in filter(None, dict.fromkeys(values)):
        plain = "1" if re.fullmatch(r"1[.,]0+", value) else key(value.removesuffix(".0"))
        if OUT_OF_SERVICE.fullmatch(plain) or not all(re.fullmatch(rule, plain) for rule in rules):
            return value[:40]
    return None
