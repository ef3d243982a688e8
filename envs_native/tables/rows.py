"""From a text file or a workbook to rows of cells, and the one rule for writing a cell."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from envs_native.settings import InputError, read_bytes, read_text
from envs_native.tables.numbers import is_number, split_unit

DELIMITERS = ",;\t| "
SAMPLE_LINES = 100  # of the sample that decides the delimiter
SAMPLE_CHARACTERS = 10_000
WORKBOOKS = (".xlsx", ".xlsm")
NOTE_SHEETS = ("notes", "readme", "read", "info", "about", "legend", "cover")
MAX_TEXT_LINES = 5_000_000
MAX_TEXT_CELLS = 60_000_000  # either takes about 5 GB to read
MAX_WORKBOOK_BYTES = 200_000_000  # unpacked
MAX_WORKBOOK_CELLS = 5_000_000  # with the empty ones
Worksheet = Any  # of openpyxl, which is imported only to read a workbook
FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")


class Row(NamedTuple):
    line: int
    cells: list[str]  # up to the last that is filled
    width: int  # with the empty ones after that

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#")

    def uncommented(self, delimiter: str) -> "Row":
        """numpy writes a header behind a #."""
        if self.cells[0] == "#" and delimiter == " ":
            return Row(self.line, self.cells[1:], self.width - 1)
        return self._replace(cells=[self.cells[0].lstrip("# "), *self.cells[1:]])


class Sheet(NamedTuple):
    rows: list[Row]  # those that hold something
    delimiter: str = ""  # of a text file
    name: str = ""  # in a workbook

    @property
    def name_as_note(self) -> list[Row]:
        return [Row(0, [self.name], 1)] if self.name else []


@contextmanager
def error_context(source: object) -> Iterator[None]:
    """Begin the message of any InputError in the block with the place that it is about."""
    try:
        yield
    except InputError as error:
        if not source or str(error).startswith(f"{source}: "):
            raise
        raise InputError(f"{source}: {error}") from None


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in WORKBOOKS


def split_text(text: str) -> Sheet:
    from clevercsv import Sniffer  # here, since most commands read no table

    lines = (line for line in io.StringIO(text, newline=None) if line.strip() and not line.startswith("#"))
    sample = "".join(islice(lines, SAMPLE_LINES))[:SAMPLE_CHARACTERS]
    dialect = Sniffer().sniff(sample, delimiters=list(DELIMITERS))
    if dialect is None:
        raise InputError("its separator cannot be told. Separate the cells of every line by commas.")
    delimiter = dialect.delimiter or ","  # there is none in a single column
    if delimiter == " ":
        text = text.replace("\t", " ")
    if text.count("\n") > MAX_TEXT_LINES or text.count(delimiter) > MAX_TEXT_CELLS:
        raise InputError(
            f"a table may have {MAX_TEXT_LINES:,} lines and {MAX_TEXT_CELLS:,} cells. Split it into several files."
        )
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    unbalanced = text.count('"') % 2
    records = []
    line = 1
    try:
        for record in reader:
            if unbalanced and reader.line_num > line:
                raise InputError(f"line {line} opens a quotation mark that is never closed.")
            records.append((line, record if delimiter != " " else [cell for cell in record if cell]))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"it cannot be read as a table ({error}).") from None
    if not (rows := _rows(records)):
        raise InputError("the file is empty.")
    return Sheet(rows, delimiter)


def read_workbook(path: Path, max_bytes: int) -> list[Sheet]:
    """The visible sheets that hold a table, and not just notes."""
    import openpyxl

    data = io.BytesIO(read_bytes(path, max_bytes))
    try:
        if sum(member.file_size for member in zipfile.ZipFile(data).infolist()) > MAX_WORKBOOK_BYTES:
            raise InputError(f"unpacked, it is larger than the limit of {MAX_WORKBOOK_BYTES / 1e6:g} MB.")
        with (
            warnings.catch_warnings(action="ignore"),  # about styles
            closing(openpyxl.load_workbook(data, read_only=True, data_only=True)) as results,
            closing(openpyxl.load_workbook(data, read_only=True)) as formulas,
        ):
            names = [page.title for page in results.worksheets if page.sheet_state == "visible"]
            sheets = [Sheet(_rows(_records(results[name], formulas[name])), name=name) for name in names]
    except InputError:
        raise
    except Exception as error:  # openpyxl lets many kinds through
        raise InputError(f"it cannot be read as a workbook ({str(error)[:200]}).") from None
    tables = [sheet for sheet in sheets if any(len(row.filled) > 1 for row in sheet.rows)]
    if not tables:
        raise InputError("the workbook holds no table.")
    return [sheet for sheet in tables if not is_auxiliary(sheet, NOTE_SHEETS)] or tables


def read_sheet(path: Path, max_bytes: int, names: Sequence[str]) -> Sheet:
    """A text file's table, or a workbook's only sheet, or the one whose name holds one of `names`."""
    if not is_workbook(path):
        return split_text(read_text(path, max_bytes))
    sheets = read_workbook(path, max_bytes)
    chosen = sheets if len(sheets) == 1 else [sheet for sheet in sheets if is_named(sheet, names)]
    if len(chosen) != 1:
        found = ", ".join(repr(sheet.name) for sheet in sheets[:8])
        raise InputError(f"it has the sheets {found}. Name the one to read {names[0]!r}, and no other.")
    return chosen[0]


def is_named(sheet: Sheet, names: Sequence[str]) -> bool:
    return any(word in names for word in re.findall(r"[a-z]+", sheet.name.lower()))


def is_auxiliary(sheet: Sheet, names: Sequence[str]) -> bool:
    """Whether its name is only these words, or has them, as `Info evening` does, and it holds no table of numbers."""
    if not is_named(sheet, names):
        return False
    numeric = sum(any(is_number(split_unit(cell)[0]) for cell in row.cells[1:]) for row in sheet.rows)
    return numeric < 3 or set(re.findall(r"[a-z]+", sheet.name.lower())) <= {*names, "me"}


def as_text(cell: str) -> str:
    """A user's name for something, written so that no spreadsheet takes it for a formula."""
    return f"'{cell}" if cell.startswith(FORMULA_SIGNS) else cell


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(chain([header], rows))


def _records(results: Worksheet, formulas: Worksheet) -> Iterator[tuple[int, list[str]]]:
    results.reset_dimensions()  # some programs state them wrongly
    formulas.reset_dimensions()
    count = 0
    rows = zip(results.iter_rows(), formulas.iter_rows(values_only=True), strict=True)
    for line, (cells, sources) in enumerate(rows, 1):
        count += 1 + len(cells)
        if count > MAX_WORKBOOK_CELLS:
            raise InputError(f"the sheet {results.title!r} has more than {MAX_WORKBOOK_CELLS:,} cells.")
        for cell, source in zip(cells, sources, strict=True):
            if cell.value is None and source and cell.data_type == "n":
                raise InputError(f"the formula in {cell.coordinate} has no result. Open the workbook and save it.")
        yield line, [_cell_text(cell.value) for cell in cells]


def _cell_text(value: object) -> str:
    if isinstance(value, float) and re.fullmatch(r"-?\d+\.\d{3}", repr(value)):
        return f"{value}0"  # a workbook's 1.581 is a fraction beyond doubt
    return "" if value is None else str(value)


def _rows(records: Iterable[tuple[int, list[str]]]) -> list[Row]:
    rows = []
    for line, record in records:
        cells = [unicodedata.normalize("NFC", cell).strip() for cell in record]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(line, cells, len(record)))
    return rows
