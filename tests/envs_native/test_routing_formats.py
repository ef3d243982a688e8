"""The field's own files, units across a topology and its traffic, and the reading that stored runs keep."""

import shutil

import jax
import numpy as np
import pytest

from envs_native import InputError
from envs_native.routing import Routing, RoutingConfig, load_topology
from envs_native.routing.topology import MEAN_BITS
from jaxmarl_lab import make_env
from tests.helpers import DATA

CASES = DATA / "cases" / "routing"
SNDLIB_XML = """<?xml version="1.0" encoding="ISO-8859-1"?>
<network xmlns="http://sndlib.zib.de/network"><meta><unit>MBITPERSEC</unit></meta><networkStructure>
<nodes><node id="a"/><node id="b"/><node id="c"/></nodes><links>
<link id="1"><source>a</source><target>b</target><preInstalledModule><capacity>40</capacity></preInstalledModule></link>
<link id="2"><source>b</source><target>a</target><preInstalledModule><capacity>10</capacity></preInstalledModule></link>
<link id="3"><source>b</source><target>c</target><additionalModules>
<addModule><capacity>80</capacity></addModule><addModule><capacity>20</capacity></addModule></additionalModules></link>
</links></networkStructure><demands>
<demand id="1"><source>a</source><target>c</target><demandValue>3</demandValue></demand>
<demand id="2"><source>a</source><target>c</target><demandValue>4</demandValue></demand>
<demand id="3"><source>c</source><target>a</target><demandValue>1</demandValue></demand>
</demands></network>"""


def routing(topology, traffic=None, **settings):
    return make_env("routing", topology=CASES / topology, traffic=CASES / traffic if traffic else "AUTO", **settings)


def first_share(env, source=0, target=1):
    """The first matrix's rate for this pair, over the capacity of the first link."""
    return env.traffic.matrices[0, source, target] / env.topology.service_rate[0]


@pytest.mark.parametrize("units", ["same", "model"])
@pytest.mark.parametrize("topology", ["links.csv", "links_mbit.csv", "links_10G.csv"])
def test_stated_units_are_converted(topology, units):
    assert first_share(routing(topology, "traffic_gbit.csv", units=units)) == pytest.approx(1.3 / 100)


def test_the_peak_utilisation_is_that_of_the_converted_files():
    env = routing("links_mbit.csv", "traffic_gbit.csv", units="same")
    begin = jax.jit(jax.vmap(lambda number: env.reset_case(jax.random.key(0), number, True)[0].problem.hop_offered))
    assert begin(np.arange(2)).max(1).mean() == pytest.approx(1.58, abs=0.005)


def test_a_side_with_no_unit_takes_the_others_only_when_told_to(tmp_path):
    assert first_share(routing("links.csv", "traffic_long_form.csv", units="same")) == pytest.approx(1.3 / 100)
    with pytest.raises(InputError, match=r"set env.units=same"):
        routing("links.csv", "traffic_long_form.csv")
    (bare := tmp_path / "bare.csv").write_text((CASES / "links.csv").read_text().replace(" (Gbit/s)", ""))
    assert first_share(routing(bare, "traffic_gbit.csv", units="same")) == pytest.approx(1.3 / 100)
    (mixed := tmp_path / "mixed.csv").write_text((CASES / "links_10G.csv").read_text().replace("40G", "40000M"))
    with pytest.raises(InputError, match="several units in the capacities, and none in the traffic"):
        routing(mixed, "traffic_long_form.csv", units="same")


def test_a_header_of_numbers_is_no_matrix_and_a_blank_is_zero():
    usual, numbered, blank = (
        routing("links.csv", f"traffic_{name}.csv", units="same").traffic.matrices
        for name in ("gbit", "numbered_header", "blank_is_zero")
    )
    np.testing.assert_allclose(numbered, usual)
    assert np.argwhere(blank != usual).tolist() == [[0, 0, 1]] and blank[0, 0, 1] == 0


@pytest.mark.parametrize(
    ("name", "first_node", "capacities"),
    [
        ("links_windows_1252.csv", "Zürich", [1e11, 1e11, 4e10]),
        ("speed_attribute.graphml", "Alder", [100, 100, 40]),
        ("speed_in_label.gml", "Ash", [9953.28e6, 9953.28e6, 155.52e6]),
        ("parallel.graph", "Ash", [2e9, 1e9, 1e9]),
        ("native_sndlib.txt", "Ash", [1000] * 3),
        ("node_link.json", "0", [1e9] * 3),
    ],
)
def test_names_and_capacities_are_read(name, first_node, capacities):
    topology = load_topology(CASES / name)
    assert topology.names[0] == first_node and topology.capacity[:3].tolist() == pytest.approx(capacities)


def test_repetitas_demands_go_by_the_place_of_a_node():
    assert first_share(routing("parallel.graph", "pairs.demands"), 2, 3) == pytest.approx(45_000 / 2_000_000)
    assert first_share(routing("ring4.csv", "pairs.demands", units="same"), 2, 3) == pytest.approx(0.045)


def test_sndlibs_parallel_links_and_repeated_demands_add_up(tmp_path):
    (path := tmp_path / "net.xml").write_text(SNDLIB_XML)
    for traffic in (None, path):
        env = routing(path, traffic)
        assert env.topology.capacity.tolist() == [50e6, 20e6]
        np.testing.assert_allclose(env.traffic.matrices[0] * MEAN_BITS, [[0, 0, 7e6], [0, 0, 0], [1e6, 0, 0]])
    twice = (CASES / "native_sndlib.txt").read_text().replace("  D0", "  D1 ( Ash Cedar ) 1 25.00 UNLIMITED\n  D0")
    (path := tmp_path / "net.txt").write_text(twice)
    assert first_share(routing(path), 0, 2) == pytest.approx(75 / 1000)


def test_demands_that_the_catalogue_has_lost_are_not_passed_off_as_sndlibs():
    with pytest.raises(InputError, match="Give SNDlib's own file"):
        make_env("routing", topology="sndlib/ta1")
    assert make_env("routing", topology="sndlib/ta1", traffic="EXP").topology.size == 24


def test_a_catalogues_name_may_hold_a_date():
    assert load_topology("caida/2024-08/1103").names[0] == "Eindhoven"


def test_namesakes_keep_their_name():
    assert load_topology(CASES / "one_name_twice.gml").names == ("Ash", "Birch", "Cedar", "Dale #3", "Dale #4")
    with pytest.raises(InputError, match="2 nodes are named 'Dale', so write 'Dale #3' or 'Dale #4'"):
        routing("one_name_twice.gml", "one_name_twice_traffic.csv")


@pytest.mark.parametrize("size", [4, 5])
def test_the_connected_part_is_kept_on_request_with_its_traffic(size, tmp_path):
    with pytest.raises(InputError, match=r"To keep the 4 nodes that are, set env.largest_component=true"):
        routing("isolated_node.gml")
    rates = np.arange(1.0, 26).reshape(5, 5) * (1 - np.eye(5))
    np.savetxt(tmp_path / "rates.txt", rates[:size, :size])
    env = routing("isolated_node.gml", tmp_path / "rates.txt", largest_component=True)
    np.testing.assert_array_equal(env.traffic.matrices, [rates[:4, :4]])


@pytest.mark.parametrize(
    ("topology", "traffic", "message"),
    [
        ("links_numbered_header.csv", None, "line 1 could be the header that pandas gives"),
        ("links_mbit_small.csv", "traffic_dot_thousands.txt", "'1.580', a fraction or thousands"),
    ],
)
def test_what_could_be_read_two_ways_is_refused(topology, traffic, message):
    with pytest.raises(InputError, match=message):
        routing(topology, traffic, units="same")


def stored_run(folder, topology, traffic):
    """The settings of a run of format 1, with its copies of these files."""
    stored = {"units": "same"}
    for key, name in (("topology", topology), ("traffic", traffic)):
        (place := folder / "inputs" / f"env.{key}").mkdir(parents=True)
        stored[key] = shutil.copy(CASES / name, place)
    return RoutingConfig.migrate(stored, 1)


def test_a_stored_run_reads_its_own_files_as_it_did_and_new_ones_in_full(tmp_path):
    stored = stored_run(tmp_path / "units", "links_mbit.csv", "traffic_gbit.csv")
    assert first_share(Routing(RoutingConfig(**stored))) == pytest.approx(1.3 / 100_000)
    anew = {"topology": CASES / "links_mbit.csv", "traffic": CASES / "traffic_gbit.csv"}
    assert first_share(Routing(RoutingConfig(**stored | anew))) == pytest.approx(1.3 / 100)
    stored = stored_run(tmp_path / "header", "links.csv", "traffic_numbered_header.csv")
    assert Routing(RoutingConfig(**stored)).traffic.count == 3
    stored = RoutingConfig.migrate({"topology": "sndlib/ta1"}, 1)
    assert Routing(RoutingConfig(**stored)).topology.demands.sum() == 4_719_793
