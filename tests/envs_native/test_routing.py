"""The routing envs on the twin: paths, costs, traffic and stepping."""

from functools import partial

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import spearmanr

from envs_native import InputError, check_env
from envs_native.batch_last import in_blocks
from envs_native.capabilities import ratio_of_means
from envs_native.routing import Topology, link_weights, load_topology, next_hops, paths, predict_delay, twin
from envs_native.routing.costs import REWARDS, costs, measured, side_metrics
from envs_native.routing.search import local_search
from envs_native.routing.topology import MEAN_BITS, QUEUE, ring
from jaxmarl_lab import make_env
from tests.helpers import DATA

KEY = jax.random.key(0)
NSFNET = load_topology("nsfnet")
CASES, LOOPS, TIES, RINGS = (
    dict(np.load(DATA / "routing" / f"{name}.npz")) for name in ("cases", "loops", "ties", "balancer")
)
tables = jax.jit(jax.vmap(lambda action: next_hops(NSFNET, link_weights(NSFNET, action))))
queue = jax.jit(twin.queue)
predict = jax.jit(jax.vmap(partial(predict_delay, NSFNET)))


def mean_delay(delay, counted):
    return np.where(counted, delay, 0).sum((1, 2)) / counted.sum((1, 2))


def path_weight(table, weights, source, goal):
    total = 0
    while source != goal:
        total = total + weights[NSFNET.arc[source, table[source, goal]] % 21]
        source = table[source, goal]
    return total


def play(env, actions, number=0):
    def step(state, action):
        state, timestep = env.step(KEY, state, action)
        return state, (state, timestep)

    return jax.jit(lambda: jax.lax.scan(step, env.reset_case(KEY, number, True)[0], jnp.asarray(actions))[1])()


def test_nsfnet_and_its_tables_are_the_originals():
    np.testing.assert_array_equal(NSFNET.links, CASES["edges"])
    np.testing.assert_array_equal(NSFNET.port, CASES["port_map"])
    np.testing.assert_array_equal(tables(CASES["action"]), CASES["next_hop"])
    np.testing.assert_array_equal(paths.hop_count_table(NSFNET), CASES["next_hop"][CASES["routing_kind"] == 0][0])


def test_tied_weights_give_paths_as_light_as_the_originals():
    for weights, ours, theirs in zip(
        TIES["weights"], np.asarray(tables(TIES["action"])), TIES["next_hop"], strict=True
    ):
        for pair in zip(*NSFNET.pairs, strict=True):
            assert path_weight(ours, weights, *pair) == pytest.approx(path_weight(theirs, weights, *pair))


@given(arrays(np.float32, 21, elements=st.sampled_from([0, 0.5, 1]) | st.floats(-20, 20, width=32)))
def test_a_router_given_the_whole_weights_finds_the_lowest_neighbour_that_we_do(action):
    weights = np.asarray(link_weights(NSFNET, action), int)
    table = np.asarray(tables(action[None])[0])
    assert 1 <= weights.min() <= weights.max() <= 65535
    graph = nx.Graph([(u, v, {"weight": w}) for (u, v), w in zip(NSFNET.links.tolist(), weights, strict=True)])
    far = dict(nx.all_pairs_dijkstra_path_length(graph))
    for u, goal in zip(*NSFNET.pairs, strict=True):
        assert table[u, goal] == min(v for v in graph[u] if graph[u][v]["weight"] + far[v][goal] == far[u][goal])


def test_the_twin_agrees_with_the_recorded_runs():
    found = predict(CASES["traffic"], CASES["next_hop"])
    counted = np.isfinite(CASES["delay"]) & (CASES["delay"] > 0)
    ours = mean_delay(found.delay, counted)
    theirs = mean_delay(CASES["delay"], counted)
    error = np.abs(ours / theirs - 1)
    heavy = CASES["lost"] >= 10
    assert np.median(error) <= 0.025 and np.quantile(error, 0.9) <= 0.09
    assert (
        np.mean([spearmanr(*(side[CASES["matrix"] == at] for side in (ours, theirs)))[0] for at in range(30)]) >= 0.95
    )
    assert np.median(np.abs(found.lost[heavy] / (CASES["lost"][heavy] + 0.5) - 1)) < 0.06


def test_the_twin_starves_the_pairs_that_loop():
    found = predict(LOOPS["traffic"], LOOPS["next_hop"])
    np.testing.assert_array_equal(np.isinf(found.delay), np.isinf(LOOPS["delay"]))
    np.testing.assert_array_equal(found.starved[np.isinf(LOOPS["delay"])], 1)
    np.testing.assert_allclose(found.lost, LOOPS["lost"] + 0.5, rtol=0.05, atol=0.6)


def test_the_balancers_twin_agrees_with_the_recorded_runs_and_survives_a_certain_loop():
    traffic = RINGS["ring5_traffic"]
    probability = RINGS["ring5_balancing"].copy()
    probability[-1] = 1  # nodes 0 and 1 hand everything to each other
    found = jax.jit(jax.vmap(partial(twin.by_probability, ring(5))))(traffic, probability)[0]
    counted = RINGS["ring5_delay"] > 0
    error = np.abs(mean_delay(found.delay, counted) / mean_delay(RINGS["ring5_delay"], counted) - 1)[:-1]
    assert np.median(error) < 0.03 and error.max() < 0.1
    assert found.delay[-1, 0, 3] == np.inf and np.isfinite(found.delay[-1, 0, 1]) and np.isfinite(found.lost[-1])


@given(st.floats(1e-3, 1e3) | st.just(1.0))
def test_a_queue_follows_its_stationary_distribution(load):
    probabilities = np.float64(load) ** np.arange(QUEUE + 1)
    kept, turns = queue(np.float32(load))
    assert kept == pytest.approx(probabilities[:-1].sum() / probabilities.sum(), rel=1e-4)
    assert turns == pytest.approx(1 + 1.05 * np.average(np.arange(QUEUE), weights=probabilities[:-1]), rel=1e-4)


def test_a_faster_link_is_sooner_crossed():
    line = Topology.of("abc", [(2, 1), (0, 1)], [9e4, 9e3])
    delay = jax.jit(partial(predict_delay, line))(np.zeros((3, 3)), paths.hop_count_table(line)).delay
    np.testing.assert_allclose(delay[0], [-1, MEAN_BITS / 9e3, MEAN_BITS / 9e3 + MEAN_BITS / 9e4], rtol=1e-3)
    np.testing.assert_array_equal(link_weights(line, np.full(2, 0.5)), [64000, 6400])
    np.testing.assert_array_equal(link_weights(line, paths.hop_count_action(line)), [64000, 64000])


def test_ties_are_counted():
    assert [paths.tied_pairs(ring(4), np.array(weights)) for weights in ([1, 1, 1, 1], [1, 2, 4, 8])] == [4, 0]


def test_the_five_rewards_are_the_originals():
    for traffic, delay, lost, reward in zip(
        *(CASES[key] for key in ("traffic", "delay", "lost", "reward")), strict=True
    ):
        found = costs(NSFNET.service_rate, traffic, measured(delay, lost))
        np.testing.assert_allclose([found[name] for name in REWARDS], -reward, rtol=1e-6)


def test_a_pair_with_nothing_to_send_does_not_count_and_starving_all_is_dear():
    traffic = np.array([[9, 3, 0], [1, 9, 0], [0, 1, 9.0]])
    outcome = measured(np.array([[-1, 1, 50], [2, -1, np.inf], [50, np.inf, -1]]), 0)
    assert costs(ring(3).service_rate, traffic, outcome)["AVG"] == pytest.approx((1 + 2 + 3 * 2) / 3)
    assert side_metrics(ring(3).service_rate, traffic, outcome) == {
        "lost": 0,
        "starved_pairs": 1,
        "weighted_delay": 1.25,
    }
    dead = measured(np.full((3, 3), np.inf), 0)
    assert costs(ring(3).service_rate, traffic, dead)["AVG"] == pytest.approx(3 * 3 * QUEUE * MEAN_BITS / 9000)


@pytest.mark.parametrize(
    ("mode", "level", "likeness"),
    [("exp", 1, 0), ("UNI", 0.625, 0), ("NORM", 0.54, 0), ("CONTROLLED", 0.625, 1), ("OU", 0.5, 1)],
)
def test_random_traffic_has_its_level_and_its_memory(mode, level, likeness):
    traffic = make_env("routing", traffic=mode).traffic

    def two(key):
        first = traffic.first(key, 0)
        return first.matrix, traffic.next(jax.random.fold_in(key, 9), first).matrix

    first, second = (np.asarray(side)[:, *NSFNET.pairs] for side in jax.jit(jax.vmap(two))(jax.random.split(KEY, 2000)))
    assert first.mean() == pytest.approx(level, rel=0.07) and first.min() >= np.float32(0.001)
    assert np.corrcoef(first.ravel(), second.ravel())[0, 1] == pytest.approx(likeness, abs=0.3)


def test_delta_moves_the_weights_and_a_list_of_matrices_runs_out(tmp_path):
    np.save(tmp_path / "list.npy", np.arange(1, 6)[:, None, None] * np.ones((14, 14)) / 10)
    env = make_env(
        "routing", traffic=str(tmp_path / "list.npy"), state="rt", actions="delta", max_delta=0.3, matrices=3
    )
    states, timesteps = play(env, np.tile(np.r_[5, -1, np.zeros(19)], (3, 1, 1)), number=1)
    assert env.cases(True) == 2 and env.spec.features == (203,)
    np.testing.assert_allclose(timesteps.obs.features[0, 0], np.r_[0.8, 0.2, [0.5] * 19, [0.5] * 182], atol=1e-6)
    np.testing.assert_allclose(states.setting[1, :3], [1, 0, 0.5])
    assert timesteps.truncated.tolist() == [False, True, True] and not timesteps.terminated.any()
    assert env.metrics(jax.tree.map(lambda leaf: leaf[1], states))["cost"] == pytest.approx(
        -timesteps.reward[:2].mean()
    )


def test_only_the_last_round_counts():
    env = make_env("routing", control="links", rounds=2, relative=True, traffic="STATEQ:0.6")
    states, timesteps = play(env, np.stack([CASES["action"][1], np.full(21, 0.5)])[..., None])
    assert timesteps.reward[0, 0] != 0 and timesteps.reward[1, 0] == pytest.approx(0, abs=1e-5)
    assert states.totals["cost"].tolist() == [0, pytest.approx(states.problem.hop_cost[1])]
    assert timesteps.terminated.all(1).tolist() == [False, True]


@pytest.mark.slow
def test_what_a_link_sees_does_not_depend_on_how_the_nodes_are_numbered(tmp_path):
    renamed = np.random.default_rng(0).permutation(14)
    seen = []
    for name, order in (("plain", np.arange(14)), ("renamed", renamed)):
        np.savetxt(tmp_path / f"{name}.txt", np.c_[order[NSFNET.links], 9000 * CASES["weights"][1] * 21], "%d")
        np.save(tmp_path / f"{name}.npy", CASES["traffic"][100][np.ix_(*[order.argsort()] * 2)])
        env = make_env("routing", control="links", topology=f"{name}.txt", traffic=f"{name}.npy")
        obs = jax.jit(env.reset)(KEY)[1].obs
        same = env.topology.arc[*order[NSFNET.links].T] % 21
        heard = jnp.einsum("akr,akf->arf", obs.graph.edges, obs.features[obs.graph.neighbours])
        seen.append(jnp.c_[obs.features, heard.reshape(21, -1)][same])
    np.testing.assert_allclose(*seen, atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("routing", {"control": "links", "matrices": 2}),
        ("routing", {"control": "table"}),
        ("balancer", {"actions": "DELTA"}),
    ],
)
def test_conformance(name, settings):
    check_env(make_env(name, **settings), play=settings.get("control") == "links")


def test_search_spends_its_calls_and_never_gets_worse():
    calls = []

    def cost(action):
        jax.debug.callback(calls.append, action)
        return ((action - 0.9) ** 2).sum()

    start = jnp.full(8, 0.5)
    found = local_search(KEY, jnp.asarray, cost, start, 60)
    jax.effects_barrier()
    assert len(calls) == 60 and (calls[0] == start).all()
    assert ((found - 0.9) ** 2).sum() == pytest.approx(min(((call - 0.9) ** 2).sum() for call in calls))
    assert ((found - 0.9) ** 2).sum() < ((start - 0.9) ** 2).sum() / 2
    np.testing.assert_array_equal(local_search(KEY, jnp.asarray, cost, start, 0), start)


@given(arrays(float, (2, 5), elements=st.floats(0.1, 9)))
def test_the_cost_ratio_is_a_ratio_of_means(values):
    assert ratio_of_means(*values).mean() == pytest.approx(values[0].mean() / values[1].mean())
    np.testing.assert_allclose(ratio_of_means(3 * values[0], values[0]), 3)


def test_blocks_of_a_batch_change_no_result():
    values = jnp.arange(21.0).reshape(3, 7)
    np.testing.assert_array_equal(in_blocks(lambda block: block.cumsum(0), 3)(values), values.cumsum(0))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"traffic": "STAT:1,2,3"}, "has 3 values. With 14 nodes, 196 are expected"),
        ({"traffic": "STATEQ:-2"}, "cannot be negative"),
        ({"traffic": "STATEQ:0"}, "no traffic at all"),
        ({"traffic": "DEMANDS"}, "comes with none"),
        ({"traffic": "DIR:nowhere"}, "nowhere: there is no such file or folder"),
        ({"topology": "abilene"}, "write sndlib/abilene or topozoo/Abilene"),
        ({"topology": "atlantis"}, "no such name"),
        ({"topology": "gabriel/500/0"}, "takes 256 nodes and 2048 links, and env.problem=operator more"),
        ({"units": "same", "traffic": "STATEQ:1"}, "states no capacities"),
        ({"capacity": 10}, "set env.units=same"),
        ({"control": "links", "actions": "DELTA"}, "go with env.control=network"),
        ({"logs": "here"}, "needs env.simulator=packet or omnet"),
        ({"simulator": "packet", "capacity": 1e10}, "env.units=same scales"),
        ({"simulator": "omnet"}, "python -m bridges.omnet"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        make_env("routing", **settings)
