"""Numbers as people write them: with a decimal point or comma, with or without separators of thousands."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from envs_native.settings import InputError

PLAIN = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<group>[.,' ])\d{3}((?P=group)\d{3})*((?!(?P=group))[.,]\d+)?")
AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
WITH_UNIT = re.compile(r"(?P<number>[+-]?[\d.,' ]*\d(e[+-]?\d+)?) ?(?P<unit>[^\W\d].*)", re.IGNORECASE)
FAULTY = re.compile(r"[+-]?(nan|inf|infinity)|n/?a|null|none|#[\w/]+[!?]?", re.IGNORECASE)
# For cells that each end in a line break, so that one match goes through them all.
ALL_PLAIN = re.compile(r"(?:\d++\.?+\d*+(?:[eE][+-]?\d++)?+\n)*+", re.ASCII)
ANY_AMBIGUOUS = re.compile(r"^[1-9]\d{0,2}\.\d{3}$", re.MULTILINE)


def are_plain(cells: Sequence[str]) -> bool:
    """All are numbers as a program writes them, and none is negative. It is far quicker than `is_number` on each."""
    text = "\n".join(cells) + "\n"
    return bool(ALL_PLAIN.fullmatch(text)) and text.count("\n") == len(cells)


def is_number(cell: str) -> bool:
    cell = _in_ascii(cell)
    return bool(PLAIN.fullmatch(cell) or GROUPED.fullmatch(cell))


def split_unit(cell: str) -> tuple[str, str]:
    """`2.5 Gbit/s` is 2.5 and Gbit/s. Whatever is no number before a word stays whole."""
    found = None if is_number(cell) else WITH_UNIT.fullmatch(_in_ascii(cell[:100]))
    return (found["number"], found["unit"]) if found else (cell, "")


def whole(cell: str) -> str:
    """A label that was saved as a float, such as 3.0, as a whole number."""
    is_float = re.fullmatch(r"\d{1,9}\.0*|\d\.\d+e\+0\d", cell)
    return f"{float(cell):.0f}" if is_float and float(cell).is_integer() else cell


class Numbers:
    """Reads the values of one file, whose other `cells` tell whether 1.580 is a fraction or thousands.

    Taken `literal`ly it is a fraction. The cells are looked at only if such a number is met.
    """

    def __init__(self, cells: Iterable[str], delimiter: str = "", literal: bool = False) -> None:
        self._cells = cells
        self._delimiter = delimiter
        self._literal = literal

    def read(self, cell: str, largest: float = math.inf) -> float:
        """No value can be above `largest`. An error's message continues "the rate ... "."""
        cell = _in_ascii(cell)
        if AMBIGUOUS.fullmatch(cell):
            thousands = float(cell[:-4] + cell[-3:])
            mark = cell[-4] if self._literal or abs(thousands) > largest else self._decimal_mark
            if mark is None:
                fraction = cell.rstrip("0").rstrip(".,") if cell.endswith("0") else f"{cell}0"
                raise InputError(
                    f"is {cell!r}, a fraction or thousands? Write {thousands:.0f} or {fraction}, whichever is meant: "
                    "save the file with no separators of thousands, or with two or four decimals"
                )
            return thousands / 1000 if mark == cell[-4] else thousands
        if PLAIN.fullmatch(cell):
            return float(cell.replace(",", "."))
        if grouped := GROUPED.fullmatch(cell):
            return float(cell.replace(grouped["group"], "").replace(",", "."))
        raise InputError(f"is {repr(cell[:40]) if cell else 'empty'}, and should be a number")

    def read_plain(self, cells: Sequence[str]) -> np.ndarray | None:
        """What `read` gives for each, at once; None unless they `are_plain`, with every point a decimal one."""
        if not are_plain(cells):
            return None
        if not self._literal and ANY_AMBIGUOUS.search("\n".join(cells)) and self._decimal_mark != ".":
            return None
        return np.array(cells, float)

    @cached_property
    def _decimal_mark(self) -> str | None:
        cells = {_in_ascii(split_unit(cell)[0]) for cell in set(self._cells)}
        ambiguous = {cell for cell in cells if AMBIGUOUS.fullmatch(cell)}
        if shown := {mark for cell in cells - ambiguous if (mark := _mark_shown(cell))}:
            return shown.pop() if len(shown) == 1 else None
        if self._delimiter == ";" or any("," in cell for cell in ambiguous):
            return None
        # Beside whole numbers, or with nothing but round ones, they may well be thousands.
        wholes = {cell for cell in cells if cell.isdigit()}
        if self._delimiter == "," and not any(cell.endswith("0") for cell in ambiguous):
            wholes.discard("0")  # of a program that drops trailing zeros
        return None if wholes or all(cell.endswith("00") for cell in ambiguous) else "."


def _mark_shown(cell: str) -> str | None:
    grouped = GROUPED.fullmatch(cell)
    if grouped and grouped["group"] in ".,":
        return "," if grouped["group"] == "." else "."
    return next((mark for mark in ".," if mark in cell and is_number(cell)), None)


def _in_ascii(cell: str) -> str:
    if cell.isascii():
        return cell
    return unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").replace("\u2019", "'")
