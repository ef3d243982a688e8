"""The operator's problem: ECMP, its costs, the optimum, and what a search promises."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxmarl_lab
from envs_native import InputError, check_env, hardware
from envs_native.routing import RoutingConfig, Topology, load_topology
from envs_native.routing.engineering import ecmp, mix, objectives, queues
from envs_native.routing.engineering.network import default_weights, network_of
from envs_native.routing.engineering.optimum import least_utilisation
from envs_native.routing.engineering.search import Problem, Search
from envs_native.routing.topology import HEAVIEST_COST, MEAN_BITS, ring
from tests.envs_native import ospf

KEY = jax.random.key(0)
NODES = 7
LINKS = 12
seeds = st.integers(0, 2**31)


def random_case(seed, heaviest=3):
    """Few weights, so that many paths tie. All cases have the same shapes."""
    random = np.random.default_rng(seed)
    tree = nx.random_labeled_tree(NODES, seed=seed)
    others = random.permutation(list(nx.non_edges(tree)))[: LINKS - NODES + 1]
    capacities = random.choice([1e6, 4e6], (2, LINKS))
    topology = Topology.of(list("abcdefg"), [*tree.edges, *others], capacities[0])
    topology = replace(topology, back_capacity=capacities[1], weights=random.integers(1, heaviest + 1, 2 * LINKS))
    return topology, random.exponential(40, (NODES, NODES)) * ~np.eye(NODES, dtype=bool)


def loads_of(network, traffic):
    share = ecmp.shortest_paths(network, network.present, len(traffic)).share
    return ecmp.loads(network, share, ecmp.throughput(network, share, traffic))


@given(seeds, st.sampled_from([1, 3, HEAVIEST_COST]), st.sampled_from(["cpu", "gpu"]))
def test_the_twin_forwards_as_routers_do(seed, heaviest, path):
    topology, traffic = random_case(seed, heaviest)
    with hardware.using(path):
        found = jax.jit(loads_of)(network_of(topology), traffic)
    np.testing.assert_allclose(found, ospf.utilisation(topology, topology.weights, traffic), rtol=1e-5)


@given(seeds)
def test_sweeps_arc_by_arc_give_the_same_loads_and_delays(seed):
    topology, traffic = random_case(seed)
    found, expected = (predicting(most)(network_of(topology, LINKS + 2), traffic) for most in (0, NODES))
    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, rtol=1e-4, atol=1e-4), found, expected)


@cache
def predicting(toured_nodes):
    def predict(network, traffic):
        with mock.patch.object(ecmp, "TOURED_NODES", toured_nodes):
            share = ecmp.shortest_paths(network, network.present, NODES).share
            return loads_of(network, traffic), queues.predict(network, share, traffic).delay

    return jax.jit(predict)


def test_room_for_more_links_and_nodes_changes_nothing():
    topology, traffic = random_case(0)
    padded = network_of(topology, LINKS + 3)
    found = jax.jit(loads_of)(padded, np.pad(traffic, (0, 2)))
    np.testing.assert_allclose(found[padded.up], ospf.utilisation(topology, topology.weights, traffic), rtol=1e-5)


def test_long_paths_of_heavy_weights_tie_exactly():
    topology = ring(600)
    weights = np.full(1200, HEAVIEST_COST)
    share = jax.jit(
        lambda weights: ecmp.shortest_paths(network_of(topology), weights, 600).share[topology.arc[0, 1], 300]
    )
    assert share(weights) == 0.5
    weights[topology.arc[150, 151]] -= 1
    assert share(weights) == 1


@pytest.mark.parametrize(
    ("capacity", "expected"), [([10, 2.5, 1], [100, 400, 1000]), ([1e4, 1], [6, 60_000]), ([1e6, 1], [1, 65_535])]
)
def test_default_weights_are_inverse_capacity_within_ospfs_range(capacity, expected):
    assert default_weights(np.array(capacity)).tolist() == expected


def test_the_optimum_splits_as_no_router_could():
    triangle = Topology.of("abc", [(0, 1), (1, 2), (0, 2)], np.array([1.0, 1.0, 3.0]) * 1e10)
    traffic = np.zeros((3, 3))
    traffic[0, 2] = 2e10 / MEAN_BITS
    assert least_utilisation(triangle, traffic) == pytest.approx(0.5)


@given(seeds)
def test_no_weights_beat_the_optimum(seed):
    topology, traffic = random_case(seed)
    cut = (traffic.sum(1) / np.bincount(topology.tail, topology.service_rate)).max()
    reached = ospf.utilisation(topology, topology.weights, traffic).max()
    assert cut * (1 - 1e-6) <= least_utilisation(topology, traffic) <= reached * (1 + 1e-6)


def test_fortz_and_thorups_cost_has_their_slopes():
    network = network_of(ring(3))._replace(capacity=np.full(6, 3.0))
    load = jnp.array([0, 0, 0, 0, 1 / 3, 1.2])
    expected = 1 + (1 + 3 + 10 * 0.7 + 70 * 0.3 + 500 * 0.3 + 5000 * 0.3)
    assert objectives.fortz_thorup(network, load) == pytest.approx(expected, rel=1e-5)


def test_delay_is_at_the_line_rate_with_propagation_and_overload_is_lost():
    square = Topology.of("abcd", [(0, 1), (1, 2), (2, 3), (0, 3)], 1e9)
    network = network_of(replace(square, propagation=np.tile([1e-3, 2e-3, 3e-3, 4e-3], 2)))
    share = ecmp.shortest_paths(network, network.default, 4).share
    predict = jax.jit(lambda rate: queues.predict(network, share, jnp.zeros((4, 4)).at[0, 2].set(rate)))
    light = predict(1.0)
    assert light.delay[0, 2] == pytest.approx(5e-3 + 2 * MEAN_BITS / 1e9, rel=1e-5) and light.lost == 0
    assert predict(4e9 / MEAN_BITS).lost == pytest.approx(2e9 / MEAN_BITS, rel=0.04)


@cache
def searching(search):
    return jax.jit(
        lambda key, problem: search.run(key, problem, search.begin(key, problem, problem.network.present), 80).best
    )


def worst_case(topology, weights, traffic, failures):
    cases = [None, *np.flatnonzero(~network_of(topology).bridge[:LINKS])] if failures else [None]
    return max(ospf.utilisation(topology, weights, traffic, link).max() for link in cases)


@pytest.mark.parametrize("search", [Search(max_changes=3), pytest.param(Search(failures=True), marks=pytest.mark.slow)])
@given(seeds)
def test_an_answer_costs_what_it_says_keeps_its_limits_and_is_never_worse(search, seed):
    topology, traffic = random_case(seed, 20)
    matrices = np.stack([traffic, traffic.T])
    best = searching(search)(jax.random.key(seed), Problem(network_of(topology), matrices))
    before, after = (
        np.mean([worst_case(topology, weights, matrix, search.failures) for matrix in matrices])
        for weights in (topology.weights, best.weights)
    )
    assert best.cost == pytest.approx(after, rel=1e-5) and after <= before * (1 + 1e-6)
    assert best.weights.min() >= 1 and best.weights.max() <= HEAVIEST_COST
    assert (best.weights != topology.weights).sum() <= (search.max_changes or 2 * LINKS)


def test_one_move_finds_the_split_and_a_bottleneck_that_nothing_avoids_changes_no_weight():
    topology = Topology.of("abcd", [(0, 1), (1, 2), (0, 2), (2, 3)])
    network = network_of(topology)
    traffic = np.zeros((2, 1, 4, 4))
    traffic[0, 0, 0, 2] = traffic[1, 0, 0, 3] = 9000 / MEAN_BITS
    split, bridged = (searching(Search())(KEY, Problem(network, matrices)) for matrices in traffic)
    assert split.cost == pytest.approx(0.5) and (split.weights != network.default).sum() == 1
    assert bridged.cost == pytest.approx(1) and (bridged.weights == network.default).all()


def test_a_change_that_the_cost_does_not_need_is_taken_back():
    topology = Topology.of("abcd", [(0, 1), (1, 2), (0, 2), (2, 3)])
    traffic = np.zeros((1, 4, 4))
    traffic[0, 0, 2] = 9000 / MEAN_BITS
    problem = Problem(jax.tree.map(jnp.asarray, network_of(topology)), traffic)
    needed = np.where(np.arange(8) == topology.arc[0, 2], 200, 100)
    cluttered = needed + 7 * (topology.tail > topology.head)

    def tidied(weights):
        return Search().tidied(KEY, problem, Search().assess(KEY, problem, weights)[0])

    found = jax.jit(tidied)(cluttered.astype(np.int32))
    assert found.cost == pytest.approx(0.5) and found.weights.tolist() == needed.tolist()


def test_training_sees_neither_abilene_nor_any_zoo_network_of_twenty_nodes():
    abilene = nx.Graph(load_topology("topozoo/Abilene").links.tolist())
    zoo = mix.zoo_topologies()
    assert len(zoo) > 20 and max(topology.size for topology in zoo) < 20
    assert not any(nx.is_isomorphic(abilene, nx.Graph(topology.links.tolist())) for topology in zoo)


@pytest.mark.slow
def test_the_env_and_its_practice_follow_the_interface():
    env = jaxmarl_lab.make_env("routing", problem="operator", rounds=3)
    check_env(env)
    check_env(env.practice())
    assert env.practice().spec.num_agents != env.spec.num_agents
    own = jaxmarl_lab.make_env("routing", problem="operator", topology="sndlib/geant")
    assert own.practice().spec.num_agents == own.spec.num_agents


@pytest.mark.parametrize(
    "keys", [{"control": "network"}, {"timing": "original"}, {"traffic": "OU"}, {"matrices": 4}, {"relative": True}]
)
def test_a_key_of_the_originals_selects_its_problem_or_is_refused(keys):
    config = RoutingConfig(problem="auto", **keys)
    assert (config.problem, config.reward) == ("original", "AVG")
    with pytest.raises(ValueError, match=rf"env\.{next(iter(keys))} .*needs env\.problem=original"):
        RoutingConfig(problem="operator", **keys)


def test_the_problem_that_was_settled_is_the_one_that_a_run_records():
    config = RoutingConfig(problem="auto")
    assert (config.problem, config.reward, config.control) == ("operator", "MLU", "links")
    assert RoutingConfig(**config.model_dump()) == config
    problems = [jaxmarl_lab.make_algorithm(name, "routing").env.config.problem for name in ("link_pg", "ddpg")]
    assert problems == ["operator", "original"]


def operators(links, **keys):
    Path("links.csv").write_text(links, "utf-8")
    return jaxmarl_lab.make_env("routing", problem="operator", topology="links.csv", **keys)


@pytest.mark.parametrize(
    ("column", "far", "near"), [("length (km)", 400, 200), ("delay_ms", 2, 1), ("Latency", "2 ms", "1000 µs")]
)
def test_each_direction_has_its_own_capacity_and_weight(column, far, near):
    rows = f"a,b,10,5,{far}\nb,a,4,7,{far}\nb,c,1,9,{near}\n"
    topology = operators(f"from,to,capacity (Gbit/s),OSPF cost,{column}\n{rows}").topology
    assert topology.arc_capacity.tolist() == [10e9, 1e9, 4e9, 1e9] and topology.weights.tolist() == [5, 9, 7, 9]
    np.testing.assert_allclose(topology.propagation, [2e-3, 1e-3] * 2)
    with pytest.raises(InputError, match=r"one way and .* the other, which needs env\.problem=operator"):
        jaxmarl_lab.make_env("routing", topology="links.csv")


def test_a_weight_that_no_router_takes_is_refused_or_if_it_may_be_a_length_left_out(caplog):
    with pytest.raises(InputError, match="from 'a' to 'b', 'metric' is 70000, and an OSPF cost is a whole number"):
        operators("from,to,capacity,metric\na,b,9000,70000\nb,c,9000,1\n")
    assert operators("from,to,capacity,weight\na,b,9000,1.25\nb,c,9000,1\n").topology.weights is None
    assert "not taken for their present weight" in caplog.text


@pytest.mark.parametrize(("links", "traffic"), [(" (Gbit/s)", ""), ("", " (Gbit/s)"), (" (Gbit/s)", " (Gbit/s)")])
def test_a_unit_on_either_side_gives_the_real_line_rate(links, traffic):
    Path("traffic.csv").write_text(f"source,target,demand{traffic}\na,c,2\n")
    env = operators(f"from,to,capacity{links}\na,b,10\nb,c,40\n", traffic="traffic.csv", units="same")
    np.testing.assert_allclose(env.topology.capacity, [10e9, 40e9])
    assert env.traffic.matrices.max() * MEAN_BITS == pytest.approx(2e9)


@pytest.mark.parametrize(
    ("parallel", "capacity"), [("a,b,90000,1000", 9000), ("a,b,9000,10", 18000), ("a,b,90000,10", 18000)]
)
def test_parallel_links_carry_what_routers_would_give_them(parallel, capacity):
    topology = operators(f"from,to,capacity,ospf\na,b,9000,10\n{parallel}\nb,c,9000,1\n").topology
    assert topology.capacity.tolist() == [capacity, 9000] and topology.weights.tolist() == [10, 1, 10, 1]


@pytest.mark.parametrize(
    ("column", "cells", "expected"),
    [
        ("cost (EUR)", ("300", "5"), None),
        ("cost (OSPF)", ("300", "5"), [300, 5]),
        ("interface cost", ('"3,000"', "5"), [3000, 5]),
        ("length (km)", ("n/a", "5"), None),
        ("metric", ("1.500", "2.250"), "is 1.500, and an OSPF cost is a whole number"),
        ("ospf", ("", "5"), "from 'a' to 'b', 'ospf' is empty.*env.ignore_columns=ospf"),
        ("reverse_cost", ("3", "5"), "seems to hold weights"),
        ("metric_ab", ("3", "5"), "seems to hold weights"),
    ],
)
def test_present_weights_are_read_beyond_doubt_or_not_at_all(column, cells, expected):
    links = "from,to,capacity,{}\na,b,9000,{}\nb,c,9000,{}\n".format(column, *cells)
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            operators(links)
    else:
        weights = operators(links).topology.weights
        assert (None if weights is None else weights[:2].tolist()) == expected


def test_a_gap_in_a_series_is_left_out(caplog):
    np.save("series.npy", np.array([1, 0, 2])[:, None, None] * np.ones((3, 3)))
    traffic = operators("a,b\nb,c\n", traffic="series.npy").traffic
    assert traffic.names == ["series.npy #1", "series.npy #3"] and traffic.matrices[:, 0, 1].tolist() == [1, 2]
    assert "series.npy #2" in caplog.text
