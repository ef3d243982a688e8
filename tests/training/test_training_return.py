"""The `return` of train.csv is that of the training episodes, whoever plays them and however the run is cut."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import jaxmarl_lab
from envs_native import Discrete, EnvSpec
from jaxmarl_lab import rollout
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.storage import pytrees
from jaxmarl_lab.storage.tables import read_table
from tests.probes import Probe, timestep


class Wages(Probe):
    """Episodes of 2 or 5 steps, which pay each of two agents 1 a step. Their first timestep's reward is not earned."""

    spec = EnvSpec(2, (1,), Discrete(2), max_steps=5, min_steps=2)

    def _show(self, reward, left):
        return left, timestep([[0.0], [0.0]], reward, terminated=left <= 0)._replace(shaping=jnp.full(2, 50.0))

    def reset(self, key):
        return self._show(100.0, jnp.where(jax.random.bernoulli(key), 2, 5).astype(jnp.int32))

    def step(self, key, state, action):
        return self._show(1.0, state - 1)


class Salary(Wages):
    def reset(self, key):
        return self._show(100.0, jnp.int32(5))


class IdlerState(NamedTuple):
    params: jax.Array
    envs: rollout.Copies


class Idler(Algorithm):
    """A learner of a user, which logs how many episodes ended."""

    def init_params(self, key):
        return jnp.zeros(())

    def init(self, key, params, hyper):
        return IdlerState(params, rollout.start(self.env, self.initial_carry, key, self.config.num_envs))

    def iterate(self, state, hyper, clock):
        def act(keys, carry, seen):
            return carry, jnp.zeros((len(keys), 2), jnp.int32), None

        envs, _ = rollout.collect(self.env, self.initial_carry, act, state.envs, self.config.rollout_steps)
        return state._replace(envs=envs), {"ended": self.devices.sum(envs.tally.episodes.sum()), "seven": 7.0}

    def act(self, params, key, carry, timestep):
        return carry, jnp.zeros(2, jnp.int32)

    def copy_axes(self, state, devices):
        return IdlerState(None, 0)


SIZES = {"algo.num_envs": 4, "algo.rollout_steps": 2}


def fit(env, **keys):
    run = jaxmarl_lab.fit(Idler, env, overrides=SIZES, episodes=2, validation_episodes=2, quiet=True, **keys)
    return read_table(run.path / "train.csv")


@given(arrays(int, (12, 3), elements=st.integers(-9, 9)), arrays(bool, (13, 3)), st.booleans(), st.booleans())
def test_the_tally_is_that_of_a_loop_over_the_steps(reward, done, whole, resets):
    done[0] = False
    if resets:
        done[1:] &= ~done[:-1]  # a first timestep is no final one
    else:
        done = np.maximum.accumulate(done)
    tally = rollout.Tally(jnp.zeros(3), jnp.full(3, whole), jnp.zeros(3), jnp.zeros(3, jnp.int32))
    for first in (0, 4, 8):
        tally = rollout._tallied(tally, reward[first : first + 4], done[first : first + 5], resets)
    for copy in range(3):
        running, returns = 0 if whole else None, []
        for slot in range(12):
            if done[slot, copy]:
                running = 0
            elif running is not None:
                running += reward[slot, copy]
                returns += [running] * int(done[slot + 1, copy])
        assert (tally.total[copy], tally.episodes[copy]) == (sum(returns), len(returns))


@pytest.mark.parametrize("devices", [1, 2])
def test_each_episode_since_the_last_row_weighs_the_same(devices):
    metrics = jaxmarl_lab.make_train(Idler, Wages, steps=160, overrides=SIZES)(jax.random.key(0)).metrics
    means, counts = (np.array(metrics[name]).reshape(5, 4) for name in ("return", "ended"))
    assert (np.isnan(means) == (counts == 0)).all() and {4, 10} <= set(means.flat)
    assert np.nanmin(means) == 4 and np.nanmax(means) == 10
    weighted = np.nansum(means * counts, 1) / counts.sum(1)
    assert weighted != pytest.approx(np.nanmean(means, 1))
    logged = fit(Wages, steps=160, eval_every=160, devices=devices)
    assert logged["return"] == pytest.approx(weighted) and set(logged["seven"]) == {7}


def test_an_episode_under_way_in_an_earlier_checkpoint_is_not_counted(monkeypatch):
    save, named = pytrees.save, pytrees._named_leaves

    def as_in_format_3(path, trees, *rest):
        state = trees["learner"]
        logs = {name: getattr(state, name)[:, 1:] for name in ("log_sums", "log_counts")}
        learner = {name: leaf for name, leaf in named(state._replace(**logs)).items() if ".tally." not in name}
        save(path, trees | {"learner": learner}, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(pytrees, "FORMAT", 3)
        patch.setattr(pytrees, "save", as_in_format_3)
        fit(Salary, steps=8, eval_every=8, out="run")
    logged = read_table(jaxmarl_lab.fit(resume="run", steps=48, quiet=True).path / "train.csv")
    np.testing.assert_array_equal(logged["return"], [np.nan] * 5 + [10])
    assert set(logged["seven"]) == {7}
