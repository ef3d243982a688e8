"""Rows of cells from text, as people and spreadsheets save them."""

import csv
import io
import re
import unicodedata

from envs_native.settings import InputError

DELIMITERS = ",;\t| "
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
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


def as_text(cell: str) -> str:
    """A user's name for something, written so that no spreadsheet takes it for a formula."""
    return f"'{cell}" if cell.startswith(FORMULA_SIGNS) else cell
