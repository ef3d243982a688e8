"""Open-loop replay of episodes recorded from the published simulator."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from envs_native.airspace import Airspace, AirspaceConfig
from envs_native.airspace.geometry import ARRIVED
from envs_native.trees import prepend
from tests.helpers import DATA

TRACES = sorted((DATA / "airspace").glob("*_n*.npz"))
# Every trace is padded to one size, so that each set of rules compiles once.
AIRCRAFT = 30
STEPS = 200


@cache
def replayer(rules):
    env = Airspace(AirspaceConfig(rules=rules, num_aircraft=AIRCRAFT, observation="raw"))

    def step(state, action):
        state, timestep = env.step(jax.random.key(0), state, action)
        return state, (state, timestep, env.metrics(state))

    @jax.jit
    def replay(start, goal, actions, padding):
        state, first = env.reset_from(start, goal)
        tally = state.tally._replace(conflicts=1.0 * padding)  # which keeps them out of the original's deviation
        state = state._replace(status=jnp.where(padding, ARRIVED, state.status), tally=tally)
        states, steps, metrics = jax.lax.scan(step, state, actions)[1]
        obs = prepend(first.obs, steps.obs)
        return prepend(state.status, states.status), obs, states.tally, steps, metrics

    return replay


def replayed(trace):
    """The status and the observations from the reset on; the tallies, timesteps and metrics of each step."""
    length, count = trace["actions"].shape
    extra = AIRCRAFT - count
    far_away = np.c_[np.full(extra, 1e4), 1e4 + 100 * np.arange(extra)]
    start = np.r_[trace["start"], far_away]
    goal = np.r_[trace["goal"], far_away + np.array([100, 0])]
    actions = np.pad(trace["actions"], ((0, STEPS - length), (0, extra)))
    replay = replayer("corrected" if trace["corrected"] else "original")
    status, obs, tally, steps, metrics = jax.device_get(replay(start, goal, actions, np.arange(AIRCRAFT) >= count))

    def unpadded(tree, length):
        return jax.tree.map(lambda x: x[:length, *(slice(count if n == AIRCRAFT else n) for n in x.shape[1:])], tree)

    metrics["conflicts"] = metrics["conflicts"] - extra
    metrics["arrivals"] = metrics["arrival_rate"] * AIRCRAFT - extra
    metrics["exits"] = metrics["exit_rate"] * AIRCRAFT
    return *unpadded((status, obs), length + 1), *unpadded((tally, steps, metrics), length)


def test_every_trace_is_found():
    assert len(TRACES) == 14


@pytest.mark.parametrize("path", TRACES, ids=lambda path: path.stem)
def test_replay(path):
    trace = np.load(path)
    status, observations, tally, steps, metrics = replayed(trace)
    obs = observations.features
    weight = observations.graph.weight
    np.testing.assert_array_equal(status, trace["status"])
    np.testing.assert_allclose(obs[..., [0, 1, 4, 5, 6, 7]], trace["obs"][..., [0, 1, 4, 5, 6, 7]], atol=2e-3)
    np.testing.assert_allclose(obs[..., 2:4], trace["obs"][..., 2:4], atol=5e-4)
    np.testing.assert_allclose((obs[..., 8] - trace["obs"][..., 8] + np.pi) % (2 * np.pi), np.pi, atol=1e-4)
    np.testing.assert_allclose(weight, trace["adj"], atol=1e-3)
    np.testing.assert_array_equal(steps.obs.graph.mask, trace["adj"][1:] > 0)
    np.testing.assert_allclose(steps.reward, trace["reward"], atol=3e-5)
    np.testing.assert_allclose(np.diff(metrics["severity"], prepend=0), trace["severity"], atol=1e-3)

    np.testing.assert_array_equal(np.where(steps.terminated & (status[:-1] % 3 == 0), status[1:], 0), trace["event"])
    counters = [metrics["conflicts"], metrics["nmac"], metrics["arrivals"], metrics["exits"]]
    np.testing.assert_allclose(np.stack(counters, 1), trace["counters"], atol=1e-5)
    np.testing.assert_array_equal(steps.acting, trace["status"][1:] == 3)
    assert steps.done.tolist() == [False] * (len(trace["actions"]) - 1) + [True]
    assert steps.truncated[-1] == metrics["truncated"][-1] == (not trace["terminated"])

    np.testing.assert_allclose(tally.flown[-1], trace["flown"], atol=2e-3)
    np.testing.assert_array_equal(tally.conflicts[-1] > 0, trace["had_conflict"])
    np.testing.assert_allclose(metrics["return"][-1], trace["reward"].sum(), rtol=1e-5, atol=1e-4)
    deviation = trace["deviation"] if trace["terminated"] else np.nan
    np.testing.assert_allclose(metrics["route_deviation_original"][-1], deviation, atol=1e-5)
