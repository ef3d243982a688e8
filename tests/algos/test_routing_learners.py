"""DDPG, MADDPG and link_pg on envs with known answers, and the way from a user's files to verified weights."""

import csv
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxmarl_lab
from envs_native import Box, EnvSpec, Graph, InputError, Observation, hardware, team_step
from envs_native.routing import load_topology, next_hops
from envs_native.routing.matrix_files import read_tables
from jaxmarl_lab import evaluate, export, losses
from jaxmarl_lab.algos.off_policy import noise
from jaxmarl_lab.evaluation.matches import Evaluator
from jaxmarl_lab.networks.relations import neighbour_sums
from jaxmarl_lab.trees import take
from tests import probes
from tests.algos.helpers import KEY, SMALL_DDPG, build, learn


class Neighbourly(probes.Probe):
    """Three agents in a ring have three rounds to say the number that the next one sees."""

    spec = EnvSpec(3, (1,), Box(1, 0.0, 1.0), max_steps=3, pooling="mean", rounds=3)

    def _show(self, time, cues, reward):
        graph = Graph(jnp.ones((3, 1), bool), jnp.ones((3, 1)), jnp.array([[1], [2], [0]]), jnp.ones((3, 1, 1)))
        return (time, cues), team_step(Observation(cues - 0.5, graph=graph), reward, time >= 3)

    def reset(self, key):
        return self._show(jnp.int32(0), jax.random.uniform(key, (3, 1)), 0.0)

    def step(self, key, state, action):
        return self._show(state[0] + 1, state[1], -jnp.abs(action - jnp.roll(state[1], -1, 0)).mean())


@pytest.mark.parametrize(
    "settings",
    [
        {},
        pytest.param({"critic": "central", "twin_critics": True}, marks=pytest.mark.slow),
        pytest.param({"gated_critic": True, "reward_knee": 0.5}, marks=pytest.mark.slow),
    ],
)
def test_ddpg_learns_to_aim(settings):
    assert learn(build("ddpg", probes.Aim(), **SMALL_DDPG, **settings))[0] > -0.3  # the middle gives -2


@pytest.mark.slow
def test_maddpg_keeps_to_available_actions_and_bootstraps_through_a_time_limit():
    reached, logs = learn(build("maddpg", probes.Endless(), **SMALL_DDPG, critic="central"))
    assert reached == 2 and logs["q"] == pytest.approx(2, abs=0.05)


@pytest.mark.slow
def test_maddpg_learns_for_two_teams_that_take_turns():
    assert learn(build("maddpg", probes.TakeTurns(), **SMALL_DDPG | {"gamma": 0.9}, critic="central"))[0] == 2


@pytest.mark.parametrize("critic", ["local", "central"])
def test_only_a_central_critic_sees_the_others_and_never_its_own_old_action(critic):
    algorithm = build("ddpg", probes.Aim(), **SMALL_DDPG, critic=critic)

    def value(actions):
        params = jax.tree.map(lambda leaf: jnp.abs(leaf) + 0.1, algorithm.init_params(KEY))
        _, view = algorithm.actor.observer.perceive(
            params, None, algorithm.initial_carry(KEY), algorithm.env.reset(KEY)[1]
        )
        own, others, _ = algorithm.focus(take(view._replace(action=actions), None), jnp.array([1]))
        return algorithm.critic.apply(params["critic"], own.features, jnp.ones((1, 1)), others).sum()

    assert (jax.jit(jax.grad(value))(jnp.ones((2, 1)))[:, 0] != 0).tolist() == [critic == "central", False]


def test_the_noise_starts_and_stays_at_a_fifth_and_remembers():
    first = noise.stationary_noise(KEY, (20_000,), 0.2, 0.4)
    second = noise.next_noise(jax.random.key(1), first, 0.2, 0.4)
    np.testing.assert_allclose([first.std(), second.std()], 0.2, rtol=0.02)
    assert np.corrcoef(first, second)[0, 1] == pytest.approx(0.98, abs=0.002)


@given(st.floats(-1, 1), st.floats(0.01, 0.99), st.sampled_from([-1, 1]))
def test_noise_moves_any_action_and_keeps_it_in_range(action, size, sign):
    moved = noise.perturbed(jnp.float32(action), sign * size)
    assert abs(moved) <= 1 and abs(moved - action) == pytest.approx(size, abs=1e-6)


def test_group_advantages_are_relative_to_their_group():
    found = losses.group_advantages(jnp.array([[1.0, 3.0], [10.0, 16.0], [5.0, 5.0]]), 0.75)
    np.testing.assert_allclose(found, [[-0.5, 0.5], [-0.75, 0.75], [0, 0]], rtol=1e-6)


@pytest.mark.slow
def test_link_pg_learns_to_listen():
    algorithm = build(
        "link_pg", Neighbourly(), hidden=16, layers=1, num_envs=64, group=8, lr=0.01, min_std=0.05, optimism=0
    )
    assert learn(algorithm)[0] > -0.2  # the middle gives -0.75


def test_link_pg_ends_on_its_best_try():
    algorithm = build("link_pg", env := Neighbourly(), hidden=4, layers=0)

    def rewards(key):
        def step(now, key):
            carry, action = algorithm.act(algorithm.init_params(KEY), key, now[0], now[2])
            state, timestep = env.step(key, now[1], action)
            return (carry, state, timestep), timestep.reward[0]

        return jax.lax.scan(step, (algorithm.initial_carry(key), *env.reset(key)), jax.random.split(key, 3))[1]

    found = jax.jit(jax.vmap(rewards))(jax.random.split(KEY, 16))
    np.testing.assert_allclose(found[:, 2], found[:, :2].max(1), rtol=1e-6)
    assert 0 < (found[:, 0] > found[:, 1]).mean() < 1


@pytest.mark.slow
def test_from_a_users_files_to_verified_weights(tmp_path):
    links = "=A,B,10\nB,C,10\nC,D,20\nD,=A,10\nB,D,5\n"
    (tmp_path / "net.csv").write_text(links)
    (tmp_path / "other.csv").write_text(links + "D,E,10\nE,=A,10\n")
    (tmp_path / "four").mkdir()
    np.savetxt(tmp_path / "four" / "1.csv", np.full((4, 4), 2.0), delimiter=",")
    np.savetxt(tmp_path / "five, peak.csv", 6 * np.random.default_rng(0).random((15, 5)), delimiter=",")
    small = {
        "algo.hidden": 4,
        "algo.layers": 1,
        "algo.num_envs": 8,
        "algo.group": 4,
        "env.problem": "original",
        "env.rounds": 2,
        "env.units": "same",
    }
    run = jaxmarl_lab.fit(
        "link_pg", steps=32, overrides=small | {"env.topology": "net.csv", "env.traffic": "four"}, quiet=True
    )
    assert (
        run.summary["episodes"] == 1 and run.summary["simulator"] == "twin" and (run.path / "trajectory.png").exists()
    )
    (tmp_path / "net.csv").unlink()
    (tmp_path / "four").rename("gone")
    run = jaxmarl_lab.load(run.path.rename("moved"))
    assert run.policy().algorithm.env.topology.size == 4
    with pytest.raises(InputError, match=r"drawn at random.*env.traffic=FILE"):
        run.export("nothing", {"env.traffic": "EXP"}, refine=5)

    own = ["env.topology=other.csv", "env.traffic=five, peak.csv", "env.simulator=packet", "env.simulator_seed=3"]
    assert export.main([f"run={run.path}", "out=weights", "refine=30", *own]) == 0
    weights, results = (
        list(csv.DictReader((tmp_path / "weights" / name).open())) for name in ("weights.csv", "results.csv")
    )
    assert [row["name"] for row in results] == [f"five, peak.csv #{number}" for number in (1, 2, 3)]
    assert weights[0]["from"] == "'=A" and len(weights) == 3 * 7
    topology = load_topology("other.csv")
    routed = jax.vmap(lambda one: next_hops(topology, one))(np.reshape([int(row["weight"]) for row in weights], (3, 7)))
    np.testing.assert_array_equal(routed, read_tables(tmp_path / "weights" / "next_hops", topology))

    check = ["env=routing", "policy=table", "env.table=weights/next_hops", "env.units=same", "env.logs=logs"]
    assert evaluate.main([*check, *own, "out=check.json", "render=check.gif"]) == 0
    summary, found = json.loads((tmp_path / "check.json").read_text()), [float(row["cost"]) for row in results]
    assert summary["simulator"] == "packet" and summary["episodes"] == 3
    np.testing.assert_allclose(np.loadtxt(tmp_path / "logs" / "rewardLog.csv"), found, atol=6e-4)
    by_hops = summary["baselines"]["hop_count"]
    assert by_hops["cost_ratio"]["mean"] == 1 > summary["metrics"]["cost_ratio"]["mean"]
    assert summary["metrics"]["cost_ratio"]["mean"] == pytest.approx(np.mean(found) / by_hops["cost"]["mean"], rel=1e-5)
    assert summary["baselines"]["search"]["cost_ratio"]["mean"] < summary["baselines"]["random"]["cost_ratio"]["mean"]


@pytest.mark.slow
def test_ddpg_trains_through_the_packet_simulator_with_two_seeds(monkeypatch):
    monkeypatch.setattr(Evaluator, "references", lambda *_: {})  # each baseline takes seconds to compile
    small = {f"algo.{key}": value for key, value in SMALL_DDPG.items()} | {"algo.num_envs": 2}
    overrides = small | {"env.nodes": 3, "env.simulator": "packet", "env.actions": "DELTA", "env.matrices": 3}
    run = jaxmarl_lab.fit(
        "ddpg",
        "balancer",
        steps=16,
        seeds=2,
        episodes=2,
        validation_episodes=2,
        quiet=True,
        overrides=overrides | {"env.logs": "logs"},
    )
    assert run.summary["simulator"] == "packet"
    assert len(np.loadtxt("logs/rewardLog.csv")) == 2 * 16 * 3 // 4  # every fourth step is a reset


@pytest.mark.parametrize("agents", [5, 150], ids=["whole", "in blocks"])
def test_dense_messages_and_their_gradient_are_the_gathered_ones(agents):
    random = np.random.default_rng(0)
    shares, neighbours = random.random((agents, 3, 2)), random.integers(0, agents, (agents, 3))
    states = random.normal(size=(agents, 4))
    found = []
    for path in ("cpu", "gpu"):
        with hardware.using(path):
            loss = jax.value_and_grad(lambda states: jnp.sin(neighbour_sums(shares, neighbours, states)).sum())
            assert ("scatter-add" in str(jax.make_jaxpr(loss)(states))) == (path == "cpu")
            found.append(np.append(*jax.jit(loss)(states)))
    np.testing.assert_allclose(*found, rtol=1e-5, atol=1e-5)
