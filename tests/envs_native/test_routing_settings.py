"""Routing's test split, the keys that have no effect, and the keys that keep a stored run as it was."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from envs_native.routing import BalancerConfig, RoutingConfig
from envs_native.routing.splits import split_series
from jaxmarl_lab import make_env

KEY = jax.random.key(0)


@pytest.fixture
def series(tmp_path):
    """Twenty matrices for a ring of three. Every rate of a matrix is its number, counted from 1."""
    np.save(tmp_path / "series.npy", np.arange(1, 21)[:, None, None] * np.ones((3, 3)))
    return {"nodes": 3, "traffic": tmp_path / "series.npy"}


def seen(begin, arguments):
    return np.asarray(jax.jit(jax.vmap(lambda argument: begin(argument)[1].obs.features[0, 0]))(arguments)).tolist()


def test_training_validation_and_test_follow_one_another_in_time(series):
    env = make_env("balancer", **series)
    assert set(seen(env.reset, jax.random.split(KEY, 300))) == set(range(1, 15))
    assert seen(lambda number: env.reset_case(KEY, number, False), np.arange(3)) == [15, 16, 15]
    assert seen(lambda number: env.reset_case(KEY, number, True), np.arange(4)) == [17, 18, 19, 20]
    assert (env.cases(False), env.cases(True), env.spec.tests_on_training_data) == (2, 4, False)


def test_scoring_all_matrices_is_owned_up_to(series):
    env = make_env("balancer", score_on="all", **series)
    assert (env.cases(False), env.cases(True), env.spec.tests_on_training_data) == (2, 20, True)
    assert make_env("balancer", traffic="STATEQ:1").spec.tests_on_training_data
    assert not make_env("balancer").spec.tests_on_training_data


def test_the_last_training_episode_does_not_show_the_matrix_after_it(series):
    traffic = make_env("balancer", matrices=4, **series).traffic
    assert traffic.split.training.stop == 12
    assert [traffic.next(KEY, traffic.first(KEY, number)).matrix[0, 1] for number in (10, 11)] == [12, 12]


@given(st.integers(1, 500), st.integers(1, 40))
def test_parts_are_apart_and_use_every_matrix_unless_there_are_too_few(count, length):
    split = split_series(count, BalancerConfig(matrices=length))
    parts = [[number for first in part for number in range(first, min(first + length, count))] for part in split]
    assert all(parts)
    if split.scores_training_data:
        assert parts == [list(range(count))] * 3 and count < max(10, 4 * length)
    else:
        assert [number for part in parts for number in part] == list(range(count))


@pytest.mark.slow
def test_the_static_baseline_does_not_see_the_test_part(tmp_path):
    (tmp_path / "net.txt").write_text("a b\nb c\nc d\nd a\n")
    matrices = np.ones((10, 4, 4))
    found = []
    for rate in (1, 30):
        matrices[7:, 0, 1] = rate
        np.save(tmp_path / "series.npy", matrices)
        env = make_env("routing", topology="net.txt", traffic="series.npy")
        found.append(env.baselines()["static"](KEY, None, None))
    np.testing.assert_array_equal(*found)


def test_a_stored_run_keeps_all_its_matrices_and_the_originals_timing(series):
    env = BalancerConfig(**BalancerConfig.migrate(series, 1))
    assert env.timing == "original" and set(split_series(20, env)) == {range(20)}


@pytest.mark.parametrize(("timing", "expected"), [("spread", 0.003), ("original", 0.003 + 13 * 13 * 0.001)])
def test_the_twin_adds_traffic_of_its_own_only_under_the_originals_timing(timing, expected, tmp_path):
    ends = [(0, 1), *((0, node) for node in range(2, 14)), *((1, node) for node in range(14, 26))]
    np.savetxt(tmp_path / "net.txt", ends, "%d")
    traffic = np.zeros((26, 26))
    traffic[0, 1] = 0.003 + 0.001 * (timing == "original")
    np.save(tmp_path / "one.npy", traffic)
    env = make_env("routing", topology="net.txt", traffic="one.npy", timing=timing)
    offered = jax.jit(env.reset)(KEY)[0].problem.hop_offered
    assert offered.max() * env.topology.service_rate[0] == pytest.approx(expected, rel=1e-4)


def test_searches_on_a_large_network_wait_to_be_asked_for():
    small = make_env("routing")
    large = make_env("routing", topology="gabriel/100/0")
    assert {"static", "search"} <= set(small.baselines()) and not small.baselines_on_request()
    assert list(large.baselines()) == ["hop_count", "inverse_capacity", "random"]
    assert list(large.baselines_on_request()) == ["static", "search"]


@pytest.mark.parametrize(
    ("key", "enabling"),
    [
        ("rounds", {"control": "links"}),
        ("max_delta", {"actions": "DELTA"}),
        ("simulator_seed", {"simulator": "packet"}),
        ("workers", {"simulator": "packet"}),
        ("timing", {"simulator": "packet"}),
        ("omnet", {"simulator": "omnet"}),
        ("timeout", {"simulator": "omnet"}),
        ("test_share", {"traffic": "week.csv"}),
        ("validation_share", {"traffic": "week.csv"}),
    ],
)
def test_a_key_without_effect_names_what_it_needs(key, enabling):
    assert f"env.{next(iter(enabling))}=" in RoutingConfig(traffic="EXP").unused()[key]
    assert key not in RoutingConfig(**{"traffic": "EXP"} | enabling).unused()
