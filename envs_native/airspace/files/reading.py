"""Telling which kind of traffic a file holds."""

import gzip
import io
import json
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from envs_native.airspace.config import AirspaceConfig
from envs_native.airspace.files import coordinates, scn, table, tracks
from envs_native.airspace.files.plans import Scenario
from envs_native.settings import InputError, decoded, read_bytes, require
from envs_native.tables.columns import find_table
from envs_native.tables.rows import Row, Sheet, error_context, is_workbook, read_sheet, split_text

MAX_BYTES = 300_000_000  # also once unpacked
MAX_ROWS = 3_000_000
SHEET_NAMES = ("scenario", "aircraft", "flights", "traffic")
NEEDS_ENROUTE = "which only env.rules=enroute can fly"


def read_scenario(config: AirspaceConfig) -> Scenario:
    path = config.scenario
    assert path is not None
    with error_context(path):
        content = _content(path)
        if isinstance(content, str):
            if not config.is_enroute:
                raise InputError(f"this is a BlueSky scenario, {NEEDS_ENROUTE}.")
            return scn.read_scn(content, config.ignore_commands)
        if flights := table.find_flights(content):
            return table.read_flights(flights, config)
        if samples := find_table(content, tracks.is_header, coordinates.any_unit):
            if not config.is_enroute:
                raise InputError(f"this holds latitudes and longitudes, as ADS-B tracks do, {NEEDS_ENROUTE}.")
            return tracks.read_tracks(samples, config.ignore_columns)
        raise InputError(
            f"found no header with the columns {', '.join(coordinates.IN_PLANE)}, or {', '.join(coordinates.ON_EARTH)}"
            ", or the latitude and longitude of ADS-B tracks."
        )


def _content(path: Path) -> Sheet | str:
    """A table, or the text of a .scn."""
    if is_workbook(path):
        return read_sheet(path, MAX_BYTES, SHEET_NAMES)
    data = read_bytes(path, MAX_BYTES)
    name = Path(path.name.lower().removesuffix(".gz"))
    if name.suffix in (".pkl", ".pickle"):
        raise InputError("a pickle can run any code, and is not opened. Save the tracks as Parquet, CSV or JSON.")
    if path.suffix.lower() == ".gz":
        data = _unpacked(data)
    if name.suffix == ".parquet":
        return _parquet(data)
    text = decoded(data, path)
    if name.suffix in (".json", ".jsonl"):
        return _json(text, by_line=name.suffix == ".jsonl")
    if name.suffix == ".scn" or scn.is_scn(text):
        return text
    _check_rows(text.count("\n"))
    return split_text(text)


def _unpacked(data: bytes) -> bytes:
    try:
        unpacked = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"it cannot be unpacked ({error}).") from None
    if len(unpacked) > MAX_BYTES:
        raise InputError(f"unpacked, it is larger than the limit of {MAX_BYTES / 1e6:g} MB.")
    return unpacked


def _parquet(data: bytes) -> Sheet:
    require("pyarrow", "parquet", "A Parquet file")
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(data))
        _check_rows(file.metadata.num_rows)
        frame = file.read()
        plain = [name for name in frame.column_names if not pyarrow.types.is_nested(frame[name].type)]
        return _sheet({name: frame[name].cast(pyarrow.string()).to_pylist() for name in plain})
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"it cannot be read as Parquet ({str(error)[:200]}).") from None


def _json(text: str, by_line: bool) -> Sheet:
    """A list of records, or columns by their names: pandas writes either."""
    try:
        content = [json.loads(line) for line in text.splitlines() if line.strip()] if by_line else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it cannot be read as JSON ({error}).") from None
    if isinstance(content, list) and content and all(isinstance(record, dict) for record in content):
        _check_rows(len(content))
        names = dict.fromkeys(name for record in content for name in record)
        return _sheet({name: [record.get(name) for record in content] for name in list(names)[:200]})
    if isinstance(content, dict) and content and all(isinstance(column, dict) for column in content.values()):
        rows = next(iter(content.values()))
        return _sheet({name: [column.get(row) for row in rows] for name, column in content.items()})
    raise InputError("it should hold a list of records, as `Traffic.to_json` and pandas write them.")


def _sheet(columns: Mapping[str, Sequence[object]]) -> Sheet:
    """Lines are counted as if it were a CSV file."""
    records = [columns.keys(), *zip(*columns.values(), strict=True)]
    cells = (["" if value is None else str(value).strip() for value in record] for record in records)
    return Sheet([Row(line, row, len(row)) for line, row in enumerate(cells, 1) if any(row)], ",")


def _check_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise InputError(f"it has {count:,} rows, and the limit is {MAX_ROWS:,}. Keep a position every 10 s or fewer.")
