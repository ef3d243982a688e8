"""The table reader's numbers, units and workbooks."""

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from envs_native import InputError
from envs_native.routing.formats.rates import RATES
from envs_native.routing.topology import MEAN_BITS
from envs_native.settings import read_text
from envs_native.tables.numbers import Numbers
from envs_native.tables.rows import read_sheet, split_text
from envs_native.tables.units import unit_in_name
from jaxmarl_lab import make_env


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["€", "Zürich,Besançon,1\n"])
def test_text_comes_back_from_every_encoding(text, encoding, tmp_path):
    (tmp_path / "file").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "file", 1000) == text


@pytest.mark.parametrize(
    ("cells", "delimiter", "expected"),
    [
        (["1.580", "0.5"], "\t", 1.58),
        (["1.580", "0,5"], "\t", 1580),
        (["1.580", "1.200.000"], ";", 1580),
        (["1,580", "0.5"], ",", 1580),
        (["1.580", "2.300"], " ", 1.58),
        (["1.581", "0"], ",", 1.581),
        (["2.488", "622", "9.953"], ",", None),
        (["10.000", "1.000", "40.000"], "\t", None),
        (["1 580,5"], ";", 1580.5),
        (["1.580", "130"], ",", None),
        (["1.581", "130"], "\t", None),
        (["1.580", "2.300"], ";", None),
        (["1,580", "130"], ";", None),
        (["1.580", "0.5", "0,5"], "\t", None),
    ],
)
def test_the_other_cells_tell_a_fraction_from_thousands_or_it_is_refused(cells, delimiter, expected):
    if expected:
        assert Numbers(cells, delimiter).read(cells[0]) == expected
    else:
        with pytest.raises(InputError, match="a fraction or thousands"):
            Numbers(cells, delimiter).read(cells[0])


@given(st.lists(st.integers(0, 10**9), min_size=8, max_size=8), st.sampled_from([";.,", "\t,.", "; ,", "|'."]))
def test_numbers_come_back_from_every_locale(cents, style):
    delimiter, group, mark = style
    cells = [f"{value / 100:,.2f}".translate({ord(","): group, ord("."): mark}) for value in cents]
    lines = (delimiter.join(row) for row in (["a", "b", "c", "d"], cells[:4], cells[4:]))
    found = [cell for row in split_text("\n".join(lines)).rows[1:] for cell in row.cells]
    assert [Numbers(found, delimiter).read(cell) for cell in found] == [value / 100 for value in cents]


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("capacity (Gbit/s)", 1e9),
        ("Capacity(kbps)", 1e3),
        ("CAPACITY_MBPS", 1e6),
        ("capacityGbps", 1e9),
        ("bw_mbit_s", 1e6),
        ("rate [MB/s]", 8e6),
        ("rate [MBps]", 8e6),
        ("rate [Mb/s]", 1e6),
        ("rate (KiB/s)", 8192),
        ("speed (G)", 1e9),
        ("rate (kpps)", 1000 * MEAN_BITS),
        ("volume (GB per hour)", 8e9 / 3600),
        ("capacity (x100 Mbit/s)", 1e8),
        *[
            (name, 1e9)
            for name in ("capacity/Gbps", "capacity-gbps", "capacity.gbps", "capacitygbps", "bw (10^9 bit/s)")
        ],
        ("BWMbps", 1e6),
        ("Capacity Gb", 1e9),
        ("capacity (100Mbps)", 1e8),
        ("demand_2025_mbps", 1e6),
        ("demand (Mbit per 15-min interval)", 1e6 / 900),
        ("capacity (each way)", None),
        ("capacity of the 10 Gbit/s ring", None),
    ],
)
def test_a_columns_name_states_its_unit(name, size):
    assert unit_in_name(name, RATES) == size


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        page = book.create_sheet(name)
        for row in rows:
            page.append(row)
    book.save(path)
    return path


LINKS = [["from", "to", "capacity (Gbit/s)"], [1, 2, 10], [2, 3, 1.581]]
TRAFFIC = [["Mbit/s", 1, 2, 3], [1, None, 1.581, 130], [2, 5], [3, 1, 2]]


def test_one_workbook_holds_links_and_traffic(tmp_path):
    path = workbook(tmp_path / "net.xlsx", Notes=[["by", "me"]], Links=LINKS, Monday=TRAFFIC, Tuesday=TRAFFIC)
    env = make_env("routing", topology=path, traffic=path)
    assert env.topology.capacity.tolist() == pytest.approx([1e10, 1.581e9]) and env.traffic.count == 2
    assert (env.traffic.matrices[1] * MEAN_BITS).ravel() == pytest.approx([0, 1.581e6, 130e6, 5e6, 0, 0, 1e6, 2e6, 0])


@pytest.mark.parametrize(
    ("cell", "message"), [("#DIV/0!", "is '#DIV/0!', and should be a number"), ("=1+1", "formula in C3 has no result")]
)
def test_a_workbooks_faulty_cell_is_no_zero(cell, message, tmp_path):
    path = workbook(tmp_path / "net.xlsx", links=LINKS, traffic=[*TRAFFIC[:2], [2, 5, cell, cell], TRAFFIC[3]])
    with pytest.raises(InputError, match=message):
        make_env("routing", topology=path, traffic=path)


def test_the_advice_on_thousands_can_be_followed():
    with pytest.raises(InputError, match="Write 10000 or 10, whichever"):
        Numbers(["10,000"], ",").read("10,000")


def test_no_sheet_of_traffic_is_lost_and_no_other_is_taken_for_one(tmp_path):
    sheets = {"Network": LINKS, "Mon": TRAFFIC, "Network peak": TRAFFIC, "Info evening": TRAFFIC}
    links = workbook(tmp_path / "links.xlsx", links=LINKS)
    assert make_env("routing", topology=links, traffic=workbook(tmp_path / "a.xlsx", **sheets)).traffic.count == 3
    for name in ("Total", "Distances (km)"):
        with pytest.raises(InputError, match="does not seem to be one more traffic matrix"):
            make_env("routing", topology=links, traffic=workbook(tmp_path / "b.xlsx", **sheets, **{name: TRAFFIC}))


def test_a_choice_of_sheets_is_not_guessed(tmp_path):
    with pytest.raises(InputError, match="it has the sheets 'old', 'new'"):
        read_sheet(workbook(tmp_path / "net.xlsx", old=LINKS, new=LINKS), 10**6, ["links"])


@given(st.lists(st.from_regex(r"-?[0-9]{0,4}[.,]?[0-9]{0,4}(e-?[0-9])?\n?", fullmatch=True), min_size=1), st.booleans())
def test_cells_that_are_read_at_once_are_read_as_each_would_be(cells, literal):
    numbers = Numbers(cells, ",", literal)
    if (plain := numbers.read_plain(cells)) is not None:
        assert plain.tolist() == [numbers.read(cell) for cell in cells] and plain.min() >= 0


def test_only_cells_in_no_doubt_are_read_at_once():
    assert Numbers(["1.580", "2.25"]).read_plain(["1.580", "3e2"]).tolist() == [1.58, 300]
    assert Numbers(["1.580", "2,25"]).read_plain(["1.580", "3e2"]) is None


@pytest.mark.parametrize("limit", ["MAX_TEXT_LINES", "MAX_TEXT_CELLS"])
def test_a_table_past_a_limit_is_refused(limit, monkeypatch):
    monkeypatch.setattr(f"envs_native.tables.rows.{limit}", 3)
    with pytest.raises(InputError, match="Split it into several files"):
        split_text("a,b\n" * 4)
