"""Prioritised replay."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from envs_native import Discrete, EnvSpec
from jaxmarl_lab import buffers
from jaxmarl_lab.algos.common import priorities
from tests import probes
from tests.algos.helpers import KEY, build, train

PRIORITIES = jnp.array([[1.0, 0.0], [0.0, 0.0], [3.0, 4.0], [0.0, 0.0]])


def test_items_are_drawn_by_their_priority_and_full_importance_undoes_that():
    drawn = jax.jit(priorities.draw, static_argnums=2)(PRIORITIES, KEY, (20_000,), 1.0)
    item = 2 * np.asarray(drawn.slot) + np.asarray(drawn.entry)
    np.testing.assert_allclose(np.bincount(item, minlength=8) / len(item), PRIORITIES.ravel() / 8, atol=0.01)
    weighed = np.bincount(item, drawn.importance, 8) / len(item)
    np.testing.assert_allclose(weighed, (PRIORITIES.ravel() > 0) / 3, atol=0.015)


def test_an_error_becomes_the_priority_of_its_item_and_an_empty_entry_stays_empty():
    drawn = priorities.Drawn(jnp.array([2, 2, 1]), jnp.array([1, 1, 0]), jnp.ones(3))
    updated = jax.jit(priorities.update)(PRIORITIES, drawn, jnp.array([25.0, 9.0, 5.0]), 0.5)
    np.testing.assert_allclose(updated, PRIORITIES.at[2, 1].set(5), rtol=1e-3)


@given(st.lists(st.booleans(), min_size=3, max_size=3), st.integers(0, 3), st.sampled_from([4, 2**32 - 1]))
def test_only_new_items_get_the_greatest_priority(kept, cursor, written):
    before = buffers.Ring(jnp.zeros(4, bool), jnp.int32(cursor), jnp.uint32(written))
    after = jax.jit(buffers.add)(before, jnp.ones(3, bool), jnp.array(kept))
    admitted = jax.jit(priorities.admit)(PRIORITIES, before, after, jnp.tile(jnp.array([True, False]), (4, 1)))
    np.testing.assert_array_equal(admitted, np.where(after.items[:, None], [4, 0], PRIORITIES))


class Lottery(probes.Probe):
    """Pays 10 once in ten episodes of one step. Drawn by their errors, the wins would seem three times as common."""

    spec = EnvSpec(1, (1,), Discrete(1), max_steps=1)

    def reset(self, key):
        return (), probes.timestep([[1.0]], 0.0)

    def step(self, key, state, action):
        return (), probes.timestep([[1.0]], 10.0 * jax.random.bernoulli(key, 0.1), terminated=True)


COMMON = {"warmup_steps": 0, "rollout_steps": 2, "updates": 8, "batch_size": 128, "prioritised": True}
LEARNERS = {
    "qmix": {"mixer": "vdn", "network": "mlp", "hidden": 8, "replay_steps": 8000, "lr": 0.01, "num_envs": 32},
    "dqn": {"layers": 0, "hidden": 8, "huber_delta": None, "replay_frames": 8000, "lr": 0.01},
    "isac": {"hidden": [4], "critic_hidden": [8], "replay_frames": 8000, "critic_lr": 0.01},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", LEARNERS)
def test_importance_weights_keep_a_value_true(name):
    algorithm = build(name, Lottery(), **COMMON, **LEARNERS[name], max_grad_norm=None)
    run = jax.jit(lambda exponent: train(algorithm, 120, {"importance_exponent": exponent}))
    (state, weighed), (_, biased) = run(1.0), run(0.0)
    assert weighed["q"][-40:].mean() == pytest.approx(1, abs=0.2)
    assert biased["q"][20:40].mean() > 1.3 * weighed["q"][20:40].mean()
    assert (state.priorities > 0).sum() == 120 * 32
