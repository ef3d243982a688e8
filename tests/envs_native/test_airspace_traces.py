"""Open-loop replay of episodes recorded from the published simulator."""

import jax
import numpy as np
import pytest

from jaxmarl_lab import make_env
from tests.helpers import DATA

TRACES = sorted((DATA / "airspace").glob("*_n*.npz"))


def test_every_trace_is_found():
    assert len(TRACES) == 14


@pytest.mark.parametrize("path", TRACES, ids=lambda path: path.stem)
def test_replay(path):
    trace = np.load(path)
    count = len(trace["start"])
    rules = "corrected" if trace["corrected"] else "original"
    env = make_env("airspace", rules=rules, num_aircraft=count, observation="raw")

    def step(state, action):
        state, timestep = env.step(jax.random.key(0), state, action)
        return state, (state, timestep, env.metrics(state))

    first_state, first = jax.jit(env.reset_from)(trace["start"], trace["goal"])
    _, (states, steps, metrics) = jax.device_get(jax.lax.scan(step, first_state, trace["actions"]))

    status = np.concatenate([first_state.status[None], states.status])
    obs = np.concatenate([first.obs.features[None], steps.obs.features])
    weight = np.concatenate([first.obs.graph.weight[None], steps.obs.graph.weight])
    np.testing.assert_array_equal(status, trace["status"])
    np.testing.assert_allclose(obs[..., [0, 1, 4, 5, 6, 7]], trace["obs"][..., [0, 1, 4, 5, 6, 7]], atol=2e-3)
    np.testing.assert_allclose(obs[..., 2:4], trace["obs"][..., 2:4], atol=5e-4)
    np.testing.assert_allclose((obs[..., 8] - trace["obs"][..., 8] + np.pi) % (2 * np.pi), np.pi, atol=1e-4)
    np.testing.assert_allclose(weight, trace["adj"], atol=1e-3)
    np.testing.assert_array_equal(steps.obs.graph.mask, trace["adj"][1:] > 0)
    np.testing.assert_allclose(steps.reward, trace["reward"], atol=3e-5)
    np.testing.assert_allclose(np.diff(metrics["severity"], prepend=0), trace["severity"], atol=1e-3)

    np.testing.assert_array_equal(np.where(steps.terminated & (status[:-1] % 3 == 0), status[1:], 0), trace["event"])
    counters = [metrics["conflicts"], metrics["nmac"], metrics["arrival_rate"] * count, metrics["exit_rate"] * count]
    np.testing.assert_allclose(np.stack(counters, 1), trace["counters"], atol=1e-5)
    np.testing.assert_array_equal(steps.acting, trace["status"][1:] == 3)
    assert steps.done.tolist() == [False] * (len(trace["actions"]) - 1) + [True]
    assert steps.truncated[-1] == metrics["truncated"][-1] == (not trace["terminated"])

    np.testing.assert_allclose(states.tally.flown[-1], trace["flown"], atol=2e-3)
    np.testing.assert_array_equal(states.tally.conflicts[-1] > 0, trace["had_conflict"])
    np.testing.assert_allclose(metrics["return"][-1], trace["reward"].sum(), rtol=1e-5, atol=1e-4)
    deviation = trace["deviation"] if trace["terminated"] else np.nan
    np.testing.assert_allclose(metrics["route_deviation_original"][-1], deviation, atol=1e-5)
