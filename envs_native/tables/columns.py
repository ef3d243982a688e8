"""Tables of named columns, with a record in each row."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from envs_native.settings import InputError
from envs_native.tables.numbers import Numbers
from envs_native.tables.rows import Row, Sheet
from envs_native.tables.units import Measure, UnitSize, unit_in_name, units_in_notes

MAX_COLUMNS = 200
MAX_TITLES = 200
BRACKETS = re.compile(r"[(\[](.*)[)\]]")
UNIT_WORD = re.compile(r"units?$")


class Table(NamedTuple):
    header: Row
    rows: list[Row]  # none is wider than the header
    notes: list[Row]  # titles and comments
    delimiter: str
    repeats: tuple[int, ...] = ()  # lines that have the header again

    @property
    def keys(self) -> list[str]:
        return [key(name) for name in self.header.cells]

    def column(self, at: int) -> list[str]:
        return [row.cells[at] if at < len(row.cells) else "" for row in self.rows]

    def refuse_second_header(self, remedy: str) -> None:
        if self.repeats:
            raise InputError(
                f"line {self.repeats[0]} has the header again, so the file seems to hold several tables. {remedy}, or "
                "remove that line if they are one."
            )

    def numbers(self, columns: Iterable[int], literal: bool) -> Numbers:
        return Numbers((cell for at in columns for cell in self.column(at)), self.delimiter, literal)

    def unit(self, at: int, measure: Measure) -> float | None:
        """What the column's name states, or else a title or a comment."""
        if own := unit_in_name(self.header.cells[at], measure):
            return own
        return self.titled_unit(at, measure)

    def titled_unit(self, at: int, measure: Measure) -> float | None:
        stated = set(units_in_notes(self.notes, measure).values())
        if len(stated) > 1:
            raise InputError(f"its titles or comments state several units. Put one in {self.header.cells[at]!r}.")
        return stated.pop() if stated else None


def key(name: str) -> str:
    """`Start X (NM)` is startx."""
    name = unicodedata.normalize("NFKC", name[:100])
    return re.sub(r"[\W_]", "", BRACKETS.sub("", name).lower())


def words(name: str) -> list[str]:
    """`startTime (s)` is start and time."""
    name = BRACKETS.sub("", unicodedata.normalize("NFKC", name[:100]))
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def is_ignored(name: str, ignore: Collection[str]) -> bool:
    return "*" in ignore or key(name) in map(key, ignore)


def unit_column(names: Sequence[str], stems: tuple[str, ...]) -> int | None:
    """The column `unit`, or one such as `capacity_unit` that begins with one of `stems`."""
    columns = [at for at, name in enumerate(names) if UNIT_WORD.search(key(name))]
    named = [at for at in columns if key(names[at]).startswith(stems)]
    bare = [at for at in columns if UNIT_WORD.fullmatch(key(names[at]))]
    return next(iter(named + bare), None)


def find_table(sheet: Sheet, is_header: Callable[[list[str]], bool], size_of: UnitSize) -> Table | None:
    """What stands under the first row that `is_header`. A row of units just below the header joins it."""
    for at, row in enumerate(sheet.rows[:MAX_TITLES]):
        header = _with_brackets_joined(row.uncommented(sheet.delimiter))
        if len(header.cells) <= MAX_COLUMNS and is_header(header.cells):
            below = [other for other in sheet.rows[at + 1 :] if other.cells != row.cells]
            last = below[-1].line if below else 0
            repeats = tuple(
                other.line for other in sheet.rows[at + 2 :] if other.cells == row.cells and other.line < last
            )
            table = headed(sheet._replace(rows=below), header)._replace(repeats=repeats)
            return _with_units_joined(table._replace(notes=sheet.rows[:at] + table.notes), size_of)
    return None


def headed(sheet: Sheet, header: Row) -> Table:
    """All rows of `sheet`, under this header."""
    rows = [row for row in sheet.rows if not row.is_comment]
    for row in rows:
        if len(row.cells) > len(header.cells):
            raise InputError(
                f"line {row.line} has {len(row.cells)} cells for {len(header.cells)} columns. Name every column, and "
                "where numbers or names hold commas, separate the cells by semicolons."
            )
    comments = [row for row in sheet.rows if row.is_comment]
    return Table(header, rows, sheet.name_as_note + comments, sheet.delimiter)


def _with_brackets_joined(header: Row) -> Row:
    """Where spaces separate the cells, `capacity (Gbit/s)` has come apart."""
    names: list[str] = []
    for cell in header.cells:
        if names and BRACKETS.fullmatch(cell):
            names[-1] += f" {cell}"
        else:
            names.append(cell)
    return header._replace(cells=names)


def _with_units_joined(table: Table, size_of: UnitSize) -> Table:
    """A row of units has no digits, and a unit that we know or else only dashes."""
    if not table.rows or any(character.isdigit() for character in "".join(table.rows[0].cells)):
        return table
    cells = table.rows[0].cells
    units = [cell.strip("()[]-") for cell in cells] + [""] * (len(table.header.cells) - len(cells))
    spellings = set(units) - {""}
    if spellings and not any(size_of(unit, len(spellings) == 1) for unit in spellings):
        return table
    names = [f"{name} ({unit})" if unit else name for name, unit in zip(table.header.cells, units, strict=True)]
    return table._replace(header=table.header._replace(cells=names), rows=table.rows[1:])
