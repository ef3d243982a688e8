"""Finding the unit that a column's name, a title or a comment states."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence

from envs_native.settings import InputError
from envs_native.tables.rows import Row

UnitSize = Callable[[str, bool], float | None]
"""The size of a unit that stands alone, or None for other text. The flag says that a unit is expected in that place:
elsewhere, such short words as G or m are none."""

LONGEST_UNIT = 4  # words, as in "bytes per 5 minutes"
WORDS = re.compile(r"[(\[]|[^\s,;:=_()\[\]]+")
MULTIPLE = re.compile(r"[x×]?(\d+(?:\.\d{1,2})?(?:e\d+)?)")
ANNOUNCERS = ("(", "[", "in", "unit", "units", "x", "×")


def unit_in_name(name: str, size_of: UnitSize) -> float | None:
    """As in `capacity (Gbit/s)`, `capacity_gbps` and `capacityGbps`."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name, count=1)
    return next(_units(name, size_of), None) or next(_units(spaced, size_of), None)


def units_in_notes(notes: Sequence[Row], size_of: UnitSize) -> dict[int, float]:
    """By line."""
    stated: dict[int, float] = {}
    for note in notes:
        sizes = set(_units(" ".join(note.cells), size_of))
        if len(sizes) > 1:
            raise InputError(f"line {note.line} states several units. Keep the one that the numbers are in.")
        if sizes:
            stated[note.line] = sizes.pop()
    return stated


def unit_for_line(stated: dict[int, float], first_line: int) -> float | None:
    """For one of a file's tables: the only unit that is `stated`, or else the nearest above it."""
    if len(set(stated.values())) <= 1:
        return next(iter(stated.values()), None)
    earlier = [line for line in stated if line <= first_line]
    if not earlier:
        raise InputError(f"the table on line {first_line} states no unit, and later lines state several.")
    return stated[max(earlier)]


def _units(text: str, size_of: UnitSize) -> Iterator[float]:
    """A number belongs to a unit that is announced, as "in 100 kbit/s". "The 10 Gbit/s ring" states none."""
    text = re.sub(r"\bunits of\b", "in", unicodedata.normalize("NFKC", text[:500]), flags=re.IGNORECASE)
    words = ["", "", *(word.strip(".#") for word in WORDS.findall(text))]
    at = 2
    while at < len(words):
        multiple = MULTIPLE.fullmatch(words[at - 1])
        announced = words[at - 2 if multiple else at - 1].lower() in ANNOUNCERS
        if multiple and not announced:
            at += 1
            continue
        for length in range(min(LONGEST_UNIT, len(words) - at), 0, -1):
            if size := size_of(" ".join(words[at : at + length]), announced):
                yield size * float(multiple[1]) if multiple else size
                break
        at += length
