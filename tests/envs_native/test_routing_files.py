"""A user's topologies, traffic matrices and tables."""

import json

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from envs_native import InputError
from envs_native.routing import Topology, load_topology
from envs_native.routing.formats.listing import LoadedNetwork
from envs_native.routing.matrix_files import read_tables, read_traffic
from jaxmarl_lab import make_env
from jaxmarl_lab.config import compose

NAMES = ("Oslo", "San José", "Bern", "Riga")
SQUARE = Topology.of(NAMES, [(0, 1), (1, 2), (2, 3), (0, 3)])
NETWORK = LoadedNetwork(SQUARE, NAMES)
RATES = np.array([[0, 1.5, 2, 3], [4, 0, 5, 6], [7, 8, 0, 9], [10, 11, 0.25, 0]])
PLAIN = "0,1.5,2,3\n4,0,5,6\n7,8,0,9\n10,11,0.25,0\n"
LABELLED = ",Oslo,San José,Bern,Riga\nOslo,0,1.5,2,3\nSan José,4,0,5,6\nBern,7,8,0,9\nRiga,10,11,0.25,0\n"
PAIRS = [(u, v) for v in range(4) for u in range(4) if u != v]
LONG = "Source node,Destination node,Demand\n" + "".join(f"{NAMES[u]},{NAMES[v]},{RATES[u, v]}\n" for u, v in PAIRS)
EDGES = "source,target,capacity\nOslo,San José,1000\nSan José,Bern,2000\nBern,Riga,3000\nRiga,Oslo,4000\n"


def saved(folder, text, name="file.csv", encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        LABELLED,
        "-1,1.5,2,3,4,-1,5,6,7,8,-1,9,10,11,0.25,-1,\n",
        "Peak hour 2026\n\n" + LABELLED.upper().replace("\n", ",\r\n") + ",,,,\n",
        LABELLED.replace(",", ";").replace(".", ","),
        LABELLED.replace(",", "\t").replace("\n", "\n\t").replace("\tOslo\tSan", "\tfrom\tOslo\tSan"),
        PLAIN.replace(",", "   "),
        "0,1,2,3\n" + PLAIN,
        LABELLED + "Total,21,20.5,7.25,18\n",
        "Riga,Bern,San José,Oslo,from,Remarks,Total\n3,2,1.5,,Oslo,new,6.5\n6,5,,4,San José,,15\n9,,8,7,Bern,,24\n"
        ",0.25,11,10,Riga,,21.25\n",
        ",".join(map(str, range(16))) + "\n" + PLAIN.replace("\n", ","),
        "2026-01-05 08:00," + PLAIN.replace("\n", ","),
        LONG,
        LONG.partition("\n")[2],
        LONG.replace("Bern,Riga,9.0", "Bern,Riga,4\nBern,Riga,5\nBern,Bern,99"),
        "time,"
        + ",".join(f"{NAMES[u]}->{NAMES[v]}" for u, v in PAIRS)
        + "\n8,"
        + ",".join(str(RATES[p]) for p in PAIRS),
        "Oslo,San José,Bern,Riga\n" + PLAIN,
        "to\\from,Oslo,San José,Bern,Riga\nOslo,0,4,7,10\nSan José,1.5,0,8,11\nBern,2,5,0,0.25\nRiga,3,6,9,0\n",
        "# old links were upgraded from Mbps\nPeak traffic on the ring (10 Gbps links)\n" + LABELLED,
        "1700000000," + PLAIN.replace("\n", ","),
        '"","V1","V2","V3","V4"\n' + "".join(f'"{at}",{row}\n' for at, row in enumerate(PLAIN.split(), 1)),
        LABELLED.partition("\n")[2],
        ",0,1,2,3\n0,,1.5,2,3\n1,4,,5,6\n2,7,8,-,9\n3,10,11,0.25,\n",
        "# Riga,Bern,San José,Oslo\n0,0.25,11,10\n9,0,8,7\n6,5,0,4\n3,2,1.5,0\n",
        "from\\to,Riga,Oslo,Bern,San José\nBern,9,7,0,8\nRiga,0,10,0.25,11\nOslo,3,0,2,1.5\nSan José,6,4,5,0\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_matrix_reads_the_same_however_it_is_saved(text, encoding, tmp_path):
    np.testing.assert_array_equal(read_traffic(saved(tmp_path, text, encoding=encoding), NETWORK)[0], [RATES])


@given(
    matrices=arrays(float, st.tuples(st.integers(1, 5), st.just(4), st.just(4)), elements=st.floats(0, 1e9)),
    delimiter=st.sampled_from(",;\t "),
    width=st.sampled_from([4, 16]),
)
def test_matrices_survive_a_file(matrices, delimiter, width, tmp_path_factory):
    matrices = matrices * (1 - np.eye(4))
    path = tmp_path_factory.mktemp("rates") / "rates.txt"
    np.savetxt(path, matrices.reshape(-1, width), delimiter=delimiter)
    np.testing.assert_array_equal(read_traffic(path, NETWORK)[0], matrices)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        ("1,2,3\n4,5,6\n7,8,9\n", "3 rows of up to 3 cells.* 4 nodes"),
        (",".join("1" * 15), "line 1 has 15 values"),
        (PLAIN.replace("8", "-8"), "line 3: the rate from 'Bern' to 'San José' is -8"),
        (PLAIN.replace("5,6", "nan,6"), "line 2: the rate from 'San José' to 'Bern' is 'nan'"),
        (PLAIN.replace(",9", ""), "line 3 has 3 values"),
        ("0\t1.580\t130\t9\n" * 4, "'1.580', a fraction or thousands"),
        (LABELLED.replace("Bern", "Berne"), "line 1, 'Berne' is not a node"),
        ("A,B,C,D\n" + PLAIN, "line 1, 'A' is not a node"),
        (LABELLED.replace("\nBern", "\nOslo"), "'Oslo' is there twice"),
        (",0,1,2\n0,0,5,6\n1,7,0,8\n2,9,10,0\n", "labels for 3 nodes"),
        ("0;1.200;800;9\n" * 4, "a fraction or thousands"),
        (PLAIN + "nan,nan,nan,nan\n" * 4 + PLAIN, "line 5: .* is 'nan'"),
        ("nan," * 16 + "\n" + "1," * 16, "line 1: .* is 'nan'"),
        ("0,2,3\n" * 12, "A list of pairs needs a header"),
        ("In GB\n" + PLAIN, "'GB' is an amount, and no rate"),
        ("Mbit/s or Gbit/s\n" + PLAIN, "line 1 states several units"),
        (PLAIN.replace("9", "9G"), "has no unit, and others have"),
        (LABELLED.replace("\n", ",7\n"), "among the labels|rows of up to 6 cells"),
        ("from,to,demand,shift\nOslo,Bern,1,early\nOslo,Bern,2,late\n", "lines 2 and 3 .* differ in 'shift'"),
        ("from,to,peak,mean\nOslo,Bern,2,1\n", "one column of rates, such as demand, and has 'peak', 'mean'"),
        ("from,to,bytes\nOslo,Bern,2\n", "'bytes' is an amount"),
        ("from,to,demand\nOslo,Lima,2\n", "line 2, 'Lima' is not a node"),
        ("from,to,traffic_GB\nOslo,Bern,2\n", "'traffic_GB' is an amount"),
        ("from,to,total_bytes\nOslo,Bern,2\n", "'total_bytes' is an amount"),
        *[
            (f"{title}\n{LABELLED}", "State the unit by itself")
            for title in (
                "Traffic in millions of bits per second",
                "(thousands of packets/s)",
                "(Mbps x 1000)",
                "(1000s of Mbps)",
                "Daily traffic (Gbit)",
                "Gbit/month",
                "Ring (10 Gbps)",
            )
        ],
        ("Traffic GB\n" + LABELLED, "'GB' is an amount"),
        ("from,to,traffic_gb\nOslo,Bern,2\n", "'traffic_gb' is an amount"),
        ("Rows are destinations\nfrom\\to" + LABELLED, "leave in doubt"),
        (f"{LABELLED}Rows are destinations\n{LABELLED}", "leave in doubt"),
        ("Rows tell what reaches a destination\n" + LABELLED, "may mean that the rows are destinations"),
        ("destination" + LABELLED, "could name the rows or the columns"),
        (f"Traffic (Mbit/s)\n{LABELLED}Delay (ms)\n{LABELLED}", "does not seem to be one more traffic matrix"),
        (f"# Morning\n{LONG}# Evening\n{LONG}", "line 16 has the header again"),
        (f"{LONG}# Evening\nOslo,Bern,2\n", "line 14 parts them"),
        ("id,from,to,demand\n1,Oslo,Bern,1\n1,Bern,Riga,1\n2,Oslo,Bern,2\n2,Bern,Riga,2\n", "differ in 'id'"),
        ("name,from,to,demand\nmorning,Oslo,Bern,1\nevening,Oslo,Bern,2\n", "differ in 'name'"),
        ("from,to,demand,start_time\nOslo,Bern,1,5\nBern,Riga,2,6\nOslo,Bern,1,65\n", r"ignore_columns=\[starttime\]"),
        *[
            (f"from,to,demand,{name}\nOslo,Bern,1,{value}\n", f"a demand's '{name}' is '{value}'")
            for name, value in {"direction": "both", "bidirectional": "yes", "return_mbps": 3, "scale": 2}.items()
        ],
        (EDGES, "a list of links"),
        ("DEMANDS 2\nlabel src dest bw\nd 0 1 5\n", "announces 2 DEMANDS and lists 1"),
        ("DEMANDS 1\nlabel src dest bw\nd 0 4 5\n", "line 3 names node 4"),
    ],
)
def test_a_faulty_matrix_is_named_with_its_place(text, message, tmp_path):
    with pytest.raises(InputError, match=f"file.csv: .*{message}"):
        read_traffic(saved(tmp_path, text), NETWORK)


@pytest.mark.parametrize("literal", [[], ["*"]])
def test_pandas_pivot_is_read_with_the_names_of_its_axes(literal, tmp_path):
    text = "target" + LABELLED.replace("Riga\n", "Riga\nsource,,,,\n", 1)
    np.testing.assert_array_equal(read_traffic(saved(tmp_path, 2 * text), NETWORK, literal=literal)[0], [RATES] * 2)


@pytest.mark.parametrize(
    ("title", "is_turned"),
    [
        ("Rows are destinations", True),
        ("# columns: source, rows: destination", True),
        ("Traffic from column to row", True),
        ("Peak hour (destinations in rows)", True),
        ("Rows are sources, columns are destinations", False),
        ("Sources in rows and destinations in columns", False),
        ("Rows and columns are sources and destinations", False),
        ("# row = from, column = to", False),
        ("Rows = receiving node", True),
        ("Data source: an export with 4 columns", False),
        ("Each row lists the traffic to each destination", False),
        ("Traffic from row to column", False),
        ("Source: columns B to E of the survey", False),
    ],
)
def test_a_title_says_what_the_rows_are(title, is_turned, tmp_path):
    path = saved(tmp_path, f"{title}\n{LABELLED}{LABELLED}")
    np.testing.assert_array_equal(read_traffic(path, NETWORK)[0], [RATES.T if is_turned else RATES] * 2)
    np.testing.assert_array_equal(read_traffic(path, NETWORK, literal=["*"])[0], [RATES] * 2)


@pytest.mark.parametrize("form", ["long", "by line"])
@pytest.mark.parametrize(
    ("dates", "order"),
    [
        (["03/01/2024", "02/01/2024", "01/01/2024"], [3, 2, 1]),
        (["01.02.24", "31.01.24"], [2, 1]),
        (["2/1/2024", "1/31/2024"], [2, 1]),
        (["2024/02/01", "2024/01/02"], [2, 1]),
        (["1/2/2024 1:00 PM", "1/2/2024 12:00 AM", "1/2/2024 11:00 AM"], [2, 3, 1]),
        (["02/01/2024", "01/02/2024"], [1, 2]),
        (["01/02/2024", "02/01/2024"], [1, 2]),
        (["01/03/2024", "02/01/2024", "01/02/2024"], None),
        (["13/01/2024", "01/14/2024"], None),
    ],
)
def test_local_dates_are_put_in_order_or_refused(dates, order, form, tmp_path):
    header = "date,from,to,demand"
    line = "{},Oslo,Bern,{}"
    if form == "by line":
        header = "time,Oslo->Bern,Bern->Oslo"
        line = "{},{},1"
    path = saved(tmp_path, "\n".join([header, *(line.format(date, at) for at, date in enumerate(dates, 1))]))
    assert read_traffic(path, NETWORK, literal=["*"])[0][:, 0, 2].tolist() == list(range(1, len(dates) + 1))
    if order:
        assert read_traffic(path, NETWORK)[0][:, 0, 2].tolist() == order
    else:
        with pytest.raises(InputError, match="Write them year first"):
            read_traffic(path, NETWORK)


@pytest.mark.parametrize(
    ("text", "rate"),
    [
        ("source,target,Mbit per hour,count_x\nOslo,Bern,36,7\n", 1e4),
        ("source,target,flow (Mbps),count_x\nOslo,Bern,36,7\n", 36e6),
        ("In GB per hour\nsource,target,traffic_gb\nOslo,Bern,36\n", 8e7),
        ("Traffic GB (Mbit/s)\n" + LABELLED, 2e6),
        ("GB backbone traffic\n" + LABELLED, 2),
    ],
)
def test_the_rates_are_found_with_their_unit(text, rate, tmp_path):
    assert read_traffic(saved(tmp_path, text), NETWORK)[0][0, 0, 2] == pytest.approx(rate)


@pytest.mark.parametrize("text", ["from,to,bw,reserved\na,b,9000,0\n", "from,to,reserved capacity\na,b,9000\n"])
def test_a_reservation_that_takes_nothing_away_is_read(text, tmp_path):
    assert load_topology(saved(tmp_path, text + text.split("\n")[1].replace("a", "c"))).capacity.tolist() == [9000] * 2


def test_a_folder_is_read_in_natural_order(tmp_path):
    for number in (10, 2, 1):
        np.savetxt(tmp_path / f"tm{number}.TXT", number * RATES)
    saved(tmp_path, "junk", "._tm1.txt")
    matrices, names, _ = read_traffic(tmp_path, NETWORK)
    assert names == ["tm1.TXT", "tm2.TXT", "tm10.TXT"] and matrices[:, 0, 2].tolist() == [2, 4, 20]


def test_a_table_takes_names_or_numbers_and_only_neighbours(tmp_path):
    table = np.array([[-1, 1, 1, 3], [0, -1, 2, 2], [3, 1, -1, 3], [0, 0, 2, -1]])
    named = "\n".join(",".join(NAMES[hop] if hop >= 0 else "" for hop in row) for row in table)
    for text in (named, ",".join(map(str, 1.0 * table.ravel()))):
        np.testing.assert_array_equal(read_tables(saved(tmp_path, text), SQUARE), [table])
    with pytest.raises(InputError, match="line 1: the next hop from 'Oslo' to 'Riga' is 'Bern', which is no neighbour"):
        read_tables(saved(tmp_path, named.replace("Riga", "Bern", 1)), SQUARE)


def graph():
    ends = [(NAMES[at], NAMES[(at + 1) % 4], {"Capacity": 1000.0 * (at + 1)}) for at in range(4)]
    return nx.Graph(ends)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", EDGES),
        (
            "a.csv",
            "Our backbone\n\n"
            + EDGES.replace(",", ";").replace("capacity", "Bandwidth (bit/s)").replace("000", "000,0"),
        ),
        ("a.txt", EDGES.partition("\n")[2].replace(",", "\t") + "Oslo\tRiga\t4000\n"),
        (
            "a.csv",
            ",Oslo,San José,Bern,Riga\nOslo,,1000,,4000\nSan José,1000,,2000\nBern,0,2000,0,3000\nRiga,4000,,3000,",
        ),
        ("a.csv", ",Oslo,San José,Bern,Riga\nOslo,,1000,,4000\nSan José,,,2000\nBern,,,,3000\nRiga\n"),
        (
            "a.csv",
            "# "
            + EDGES.replace("capacity", "capacity used (%),capacity")
            .replace("é,1", "é,7,1")
            .replace("n,2", "n,7,2")
            .replace("a,3", "a,7,3")
            .replace("o,4", "o,7,4"),
        ),
        ("a.gml", "\n".join(nx.generate_gml(graph())).replace("000.0", "e+03").replace("Capacity", "capacity_bps")),
        ("a.graphml", "\n".join(nx.generate_graphml(graph()))),
        ("a.json", json.dumps(nx.node_link_data(graph(), edges="links"))),
        ("a.csv", EDGES.replace("Bern,Riga,3000", "Bern,Riga,1000\nBern,Riga,2000")),
        ("a.csv", EDGES.replace("capacity", "Speed (kbit/s)").replace("000", "")),
        ("a.csv", "In kbps\n" + EDGES.replace("000", "")),
        (
            "a.csv",
            EDGES.replace("1000", "1k").replace("2000", "2x1 kb/s").replace("3000", "375 B/s").replace("4000", "4K"),
        ),
        ("a.csv", EDGES.replace("capacity", "capacity,unit").replace("000\n", ",kbit/s\n").replace("4,k", "4000,")),
        ("a.csv", "Our backbone, May 2026\n" + EDGES.partition("\n")[2]),
        ("a.GML", "\n".join(nx.generate_gml(graph().to_directed()))),
        *[("a.csv", EDGES.replace("source,target", ends)) for ends in ("a,b", "start,end", "city1,city2")],
        (
            "a.csv",
            "target,Oslo,San José,Bern,Riga\nsource,,,,\nOslo,,1000,,4000\nSan José,,,2000,\nBern,,,,3000\nRiga,,,,\n",
        ),
    ],
    ids=range(20),
)
def test_a_topology_reads_the_same_in_every_format(name, text, tmp_path):
    topology = load_topology(saved(tmp_path, text, name))
    assert topology.names == NAMES and topology.links.tolist() == SQUARE.links.tolist()
    assert topology.capacity.tolist() == [1000, 4000, 2000, 3000]


@pytest.mark.parametrize(
    "text",
    [
        "0 1 0\n1 0 1\n0 1 0\n",
        "2 1\n0 1\n",
        "0,1,9000\n1,2,9000\n",
        "0 1 {}\n1 2 {}\n",
        "0.0 1.0  # core\n1.0 2.0\n",
        "0,1,2\n0,1,0\n1,0,1\n0,1,0",
    ],
)
def test_numbered_nodes_keep_their_order(text, tmp_path):
    topology = load_topology(saved(tmp_path, text))
    assert topology.links.tolist() == [[0, 1], [1, 2]] and topology.capacity.tolist() == [9000, 9000]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", EDGES + "Lima,Quito,5\n", "not connected: no path leads from 'Oslo' to 'Lima'"),
        ("a.csv", EDGES.replace("3000", "-3"), "from 'Bern' to 'Riga' has capacity -3"),
        ("a.csv", EDGES.replace("3000", "3 Gbit/s"), "capacity 4000 has no unit, and others have"),
        ("a.csv", EDGES.replace("3000", "about 3"), "line 4: the capacity is 'about 3'"),
        ("a.csv", EDGES.replace("3000", ""), "has no capacity, and others have"),
        ("a.csv", EDGES.replace("capacity", "km"), "no column capacity"),
        ("a.csv", "from,to,bw,status\na,b,1,up\nb,c,1,down\n", "'status' is 'down'.*env.ignore_columns=status"),
        ("a.csv", "from,to,bw (Gbps),reserved (Gbps)\na,b,9,0\nb,c,9,0.5\n", "is '0.5'.*ignore_columns=reserved"),
        ("a.csv", EDGES.replace("capacity", "Capacity GB"), "'GB' is an amount"),
        ("a.csv", EDGES.replace("capacity", "capacity_100mbps"), "State the unit by itself"),
        ("a.csv", "from,to,bw,count\na,b,1,1\nb,c,1,4\n", "'count' is '4'"),
        *[
            ("a.csv", f"from,to,capacity,{name}\na,b,1,{value}\n", f"'{name}' is '{value}'")
            for value, names in {
                "down": ["ifOperStatus", "op_status", "remark"],
                "0": ["is_active", "is_up", "in_use"],
                "4": ["No. of links", "number of parallel links", "LAG size", "wavelengths", "capacity_ba"],
            }.items()
            for name in names
        ],
        ("a.csv", "from,to,bw,date\na,b,1,2024\na,b,1,2025\n", "differ in 'date'"),
        ("a.csv", EDGES + EDGES, "line 6 has the header again"),
        ("a.csv", EDGES + "Riga,Bern,1\n", "one way and 3000 the other"),
        ("a.csv", EDGES + "riga,Oslo,1\n", "differ only in letter case"),
        ("a.csv", EDGES.replace("3000", "3,000"), "line 4 has 4 cells for 3 columns"),
        ("a.csv", "source,target,capacity,unit\na,b,1,Gbps\nb,c,9,km\n", "line 3: the capacity has the unit 'km'"),
        ("a.gml", 'graph [ node [ id 0 ] node [ id 1 ] edge [ source 0 target 1 label "1-20 Gbps" ] ]', "from label"),
        ("a.json", '{"nodes": [{"id": 0}], "links": [{"source": 0, "target": 7}]}', "ends at '7'"),
        ("a.json", "[1, 2]", "node-link JSON has a list of nodes"),
        ("a.txt", "?SNDlib native format\nNODES (\n a ( 0 0 )\n", "section NODES is never closed"),
        ("a.csv", "source,target,capacity_ab,capacity_ba\na,b,1,2\n", "could be the capacity"),
        ("a.csv", "here,there\na,b\nb,c\n", "line 1 is neither"),
        ("a.txt", "0 1\n1\n1 2\n2 0\n", "line 2"),
        ("a.graphml", "<graphml>", "cannot be read as GraphML"),
        ("a.gml", "graph [ node [", "cannot be read as GML"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_faulty_topology_is_named_with_its_place(name, text, message, tmp_path):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        load_topology(saved(tmp_path, text, name))


def test_a_first_link_is_not_taken_for_a_header(tmp_path):
    topology = load_topology(saved(tmp_path, "router1 router2\nrouter2 router3\nrouter3 router1\n"))
    assert len(topology.links) == 3


def test_the_long_form_is_put_in_time_order(tmp_path):
    text = "hour,date,from,to,Mbit/s\n9,2026-01-02,0,2,4\n10,2026-01-01,0,2,3\n9,2026-01-01,0,2,2\n9,2026-01-01,0,2,0.5"
    assert read_traffic(saved(tmp_path, text), NETWORK).matrices[:, 0, 2].tolist() == [2.5e6, 3e6, 4e6]


@pytest.mark.parametrize("title", ["Traffic in 2024, Mbps", "Traffic (2024, Mbps)", "Traffic 2024 Mbps", "Unit: Mbps"])
def test_a_year_is_no_part_of_a_unit(title, tmp_path):
    np.testing.assert_array_equal(read_traffic(saved(tmp_path, f"{title}\n{LABELLED}"), NETWORK)[0], [1e6 * RATES])


@pytest.mark.parametrize(
    "text",
    [
        "time,from,to,bps\n22:00,Oslo,Bern,1\n23:00,Oslo,Bern,2\n00:00,Oslo,Bern,3\n",
        "time,from,to,bps\n1,Oslo,Riga,9\n,Oslo,Bern,1\n2,Oslo,Riga,9\n,Oslo,Bern,2\n3,Oslo,Bern,3\n",
        "time,Oslo->Bern (bps),Bern->Oslo (bps)\n2026-01-03,3,9\n2026-01-02,2,9\n2026-01-01,1,9\n",
    ],
)
def test_the_latest_matrix_is_the_last(text, tmp_path):
    series = read_traffic(saved(tmp_path, text), NETWORK)
    assert series.matrices[:, 0, 2].tolist() == [1, 2, 3] and series.units == {1}


def test_ports_tell_a_parallel_link_from_the_way_back(tmp_path):
    text = "a_device,a_port,z_device,z_port,speed_mbps\nOslo,1,Bern,2,1000\nBern,3,Oslo,3,1000\nBern,2,Oslo,1,1000\n"
    assert load_topology(saved(tmp_path, text + "Bern,4,Riga,1,1000")).capacity.tolist() == [2e9, 1e9]


def test_json_gives_nested_capacities_in_its_unit_and_a_link_once(tmp_path):
    links = [
        {"source": source, "target": target, "properties": {"capacity": 10}} for source, target in ("AB", "BA", "BC")
    ]
    content = {"directed": False, "units": "Gbps", "nodes": [{"id": name} for name in "ABC"], "links": links}
    assert load_topology(saved(tmp_path, json.dumps(content), "a.json")).capacity.tolist() == [1e10, 1e10]


def test_each_matrix_has_the_unit_above_it(tmp_path):
    text = f"Morning (Gbit/s)\n{PLAIN}Noon\n{PLAIN}Night, in 100 bytes per 5 minutes\n{PLAIN}"
    np.testing.assert_allclose(read_traffic(saved(tmp_path, text), NETWORK).matrices[:, 0, 2], [2e9, 2e9, 16 / 3])


def test_a_named_topology_brings_its_demands_at_half_its_capacity():
    env = make_env("routing", topology="GEANT")
    carried = (env.traffic.matrices[0] * env.topology.hops).sum()
    assert env.topology.size == 22 and carried == pytest.approx(env.topology.service_rate.sum() / 2)
    undirected = load_topology("sndlib/polska").demands
    assert (undirected == undirected.T).all() and (env.topology.demands != env.topology.demands.T).any()
    assert make_env("routing", topology="topozoo/Abilene").cases(True) is None


def test_any_one_unit_keeps_the_utilisation(tmp_path):
    files = {"topology": saved(tmp_path, EDGES.replace("000", ""), "net.csv"), "traffic": saved(tmp_path, LABELLED)}
    env = make_env("routing", units="same", **files)
    assert env.traffic.matrices[0, 0, 1] / env.topology.service_rate[0] == pytest.approx(1.5)


def test_paths_in_a_preset_start_at_its_folder(tmp_path):
    (folder := tmp_path / "study").mkdir()
    saved(folder, EDGES, "net")
    preset = saved(folder, "algo: ddpg\nenv:\n  topology: net\n  traffic: DIR:a,b\n", "mine.yaml")
    settings = compose.compose({"config": preset}).env.settings
    assert (settings.topology, settings.traffic) == (str(folder / "net"), str(folder / "a,b"))
