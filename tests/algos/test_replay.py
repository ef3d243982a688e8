"""The ring, the decision replay on top of it, rollouts and sparse maps."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from envs_native import TimeStep
from envs_native.api import pick_action
from jaxmarl_lab import buffers, rollout
from jaxmarl_lab.algos.common import decisions
from jaxmarl_lab.sparse import map_where
from tests.probes import Whisper

KEY = jax.random.key(0)


@given(st.lists(st.lists(st.booleans(), min_size=3, max_size=3), max_size=8), st.sampled_from([0, 2**32 - 4]))
def test_the_ring_holds_the_newest_items_also_when_serial_numbers_wrap(batches, first):
    ring, kept = buffers.init(jnp.int32(0), 5)._replace(written=jnp.uint32(first)), []
    for number, keep in enumerate(batches):
        items = 1 + 3 * number + np.arange(3)
        ring = jax.jit(buffers.add)(ring, items, np.array(keep))
        kept += items[keep].tolist()
    slots, there = map(np.asarray, buffers.locate(ring, (first + np.arange(30)).astype(np.uint32)))
    assert np.asarray(ring.items)[slots[there]].tolist() == kept[-5:]


def test_entries_are_drawn_uniformly():
    slot, rank = buffers.sample_entries(KEY, jnp.array([0, 3, 0, 1]), (8000,))
    pairs, counts = np.unique(np.stack([slot, rank], 1), axis=0, return_counts=True)
    assert pairs.tolist() == [[1, 0], [1, 1], [1, 2], [3, 0]]
    np.testing.assert_allclose(counts, 2000, rtol=0.08)


def decisions_by_hand(stream, gamma):
    """(copy, agent, opening time, closing time) to (reward, discount), with plain loops."""
    found = {}
    over = stream.terminated | stream.truncated[..., None]
    for opened, copy, agent in np.argwhere(stream.acting & ~over):
        reward, discount = 0.0, 1.0
        for time in range(opened + 1, len(over)):
            reward += discount * stream.reward[time, copy, agent]
            discount *= gamma * (not stream.terminated[time, copy, agent])
            if stream.acting[time, copy, agent] or over[time, copy, agent]:
                found[copy, agent, opened, time] = (reward, discount)
                break
    return found


@pytest.mark.parametrize("capacity", [24, 9])
@given(seed=st.integers(0, 2**32 - 1))
def test_replay_holds_each_decision_with_its_summed_reward(capacity, seed):
    random, shape = np.random.default_rng(seed), (12, 2, 3)
    flags = [random.random(shape) < share for share in (1, 0.35, 0.1)]
    stream = TimeStep(None, random.normal(size=shape), *flags, random.random(shape[:2]) < 0.1)
    view, action = np.stack(np.indices(shape[:2]), -1), random.integers(5, size=shape)
    replay = decisions.init(jnp.zeros(2, int), 2, 3, capacity)
    for begin in (0, 4, 8):
        part = jax.tree.map(lambda leaf: leaf[begin : begin + 4], (view, stream, action))  # noqa: B023
        replay = jax.jit(decisions.add)(replay, *part, 0.9)
    drawn = jax.device_get(jax.jit(decisions.sample, static_argnums=2)(KEY, replay, (600,)))

    expected, views, seen = decisions_by_hand(stream, 0.9), np.asarray(replay.frames.items.view), set()
    for at in np.flatnonzero(drawn.decision.valid):
        (opened, copy), (closed, same_copy), agent = views[drawn.before[at]], views[drawn.after[at]], drawn.agent[at]
        seen.add((copy, agent, opened, closed))
        assert (copy, drawn.decision.action[at]) == (same_copy, action[opened, copy, agent])
        found = drawn.decision.reward[at], drawn.decision.discount[at]
        assert found == pytest.approx(expected[copy, agent, opened, closed], abs=1e-5)
    assert capacity < 24 or seen == set(expected)


def test_an_empty_replay_gives_nothing_valid():
    assert not decisions.sample(KEY, decisions.init(jnp.zeros(1), 2, 3, 8), (5,)).decision.valid.any()


def test_a_rollout_keeps_final_timesteps_then_starts_afresh_with_a_fresh_carry():
    env = Whisper()

    def act(keys, carry, timestep):
        return carry + 1, jnp.zeros((len(keys), 2), int), carry

    copies = rollout.start(env, lambda key: jnp.int32(0), KEY, 3)
    _, (timestep, _, carry, _) = rollout.collect(env, lambda key: jnp.int32(0), act, copies, 200)
    assert timestep.done[:, 0].tolist() == [False, True] * 100
    assert carry[:, 0].tolist() == [0, 1] * 100
    cues = np.asarray(timestep.obs.features[::2, :, :, 1])
    np.testing.assert_array_equal(timestep.reward[1::2], cues[..., ::-1] == 0)
    np.testing.assert_allclose(cues.mean(0), 0.5, atol=0.2)  # every episode has its own start
    assert (cues[:, 0] != cues[:, 1]).any()


@given(st.lists(st.booleans(), min_size=7, max_size=7), st.sampled_from([1, 3, 7]))
def test_map_where_fills_the_wanted_rows_only(wanted, block):
    found = jax.jit(map_where, static_argnums=(0, 3))(jnp.square, np.array(wanted), jnp.full(7, -1), block)
    assert found.tolist() == [row**2 if want else -1 for row, want in enumerate(wanted)]


@given(st.lists(st.booleans(), min_size=4, max_size=4).filter(any))
def test_random_actions_cover_the_available_ones_evenly(available):
    picked = pick_action((jnp.arange(12) + 0.5) / 12, 4, jnp.tile(jnp.array(available), (12, 1)))
    assert np.bincount(picked, minlength=4).tolist() == [12 * flag // sum(available) for flag in available]
