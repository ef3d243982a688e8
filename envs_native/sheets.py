"""Rows of cells from text, as people and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable

from envs_native.settings import InputError

DELIMITERS = ",;\t| "
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
SAMPLE_CHARACTERS = 100_000  # which decide the delimiter
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")

Row = tuple[int, list[str]]  # line number and cells


def split_rows(text: str, delimiter: str) -> list[Row]:
    """The rows that hold something, less trailing empty cells."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    rows, line = [], 1
    for record in reader:
        if reader.line_num > line and text.count('"') % 2:
            raise InputError(f"line {line} opens a quotation mark that is never closed.")
        cells = [unicodedata.normalize("NFKC", cell).replace("−", "-").strip() for cell in record]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append((line, cells))
        line = reader.line_num + 1
    return rows


def is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell))


def decimal_mark(text: str, rows: list[Row]) -> str:
    """That which some cell shows beyond doubt. If none does, it is the point, except among semicolons."""
    for mark in filter(text.__contains__, ",."):
        if any(mark in cell and is_number(cell) and not THOUSANDS.fullmatch(cell) for _, row in rows for cell in row):
            return mark
    return "" if ";" in text else "."


def number(cell: str, mark: str) -> float:
    """`mark` is the file's decimal mark. An error's message continues "the rate ... "."""
    if not is_number(cell):
        raise InputError(f"is {repr(cell[:40]) if cell else 'empty'}, and should be a plain number")
    if THOUSANDS.fullmatch(cell) and cell[-4] != mark:
        raise InputError(f"is {cell!r}, a fraction or thousands? Write numbers with no thousands separator")
    return float(cell.replace(",", "."))


def sheet_rows(text: str, is_value: Callable[[str], bool], is_header: Callable[[list[str]], bool]) -> list[Row]:
    """By the delimiter that yields most values. A row behind a # is a comment, unless it is a header."""

    def values(delimiter: str) -> int:
        rows = split_rows(text[:SAMPLE_CHARACTERS].replace('"', ""), delimiter)
        return sum(is_value(cell) for _, cells in rows if len(cells) > 1 for cell in cells)

    try:
        rows = split_rows(text, delimiter := max(DELIMITERS, key=values))
    except csv.Error as error:
        raise InputError(f"it cannot be read as a table ({error}).") from None
    kept = []
    for line, cells in rows:
        bare = cells[1:] if cells[0] == "#" and delimiter == " " else [cells[0].lstrip("# "), *cells[1:]]
        if not cells[0].startswith("#") or is_header(bare):
            kept.append((line, bare if cells[0].startswith("#") else cells))
    return kept


def without_margin(rows: list[Row]) -> list[Row]:
    """Less the empty columns on the left."""
    margin = min((next(at for at, cell in enumerate(cells) if cell) for _, cells in rows), default=0)
    return [(line, cells[margin:]) for line, cells in rows]


def as_text(cell: str) -> str:
    """A user's name for something, written so that no spreadsheet takes it for a formula."""
    return f"'{cell}" if cell.startswith(FORMULA_SIGNS) else cell
