"""HAPPO and MAT, on envs with known answers."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxmarl_lab
from jaxmarl_lab.networks import fresh_params
from jaxmarl_lab.networks.transformer import Transformer
from jaxmarl_lab.trees import without
from tests import probes
from tests.algos.helpers import KEY, build, learn

SMALL = {"hidden": 16, "num_envs": 32, "rollout_steps": 4, "lr": 0.01, "minibatches": 1, "epochs": 2}


@pytest.mark.slow
def test_happo_lets_like_agents_act_unlike():
    env = jaxmarl_lab.make_env("matrix", payoff=[[1, 5], [0, 1]])
    assert learn(build("happo", env, **SMALL), 60)[0] == 5  # 1 with a shared policy


@pytest.mark.slow
def test_in_happo_a_later_agent_weighs_its_advantages_by_the_ratios_of_the_earlier():
    algorithm = build("happo", jaxmarl_lab.make_env("matrix"), **SMALL | {"epochs": 1, "entropy_weight": 0.0})
    hyper = algorithm.config.hyper()

    @jax.jit
    def improve():
        params = algorithm.init_params(KEY)
        batch = algorithm.collect_batch(params, KEY, 32)
        first = without(params, "moments")
        (weights, _), logs = algorithm.improve((first, algorithm.init_optimiser(first)), KEY, batch, hyper, 0.1)
        log_prob = algorithm.actor.evaluate(weights, None, batch.view, batch.action).log_prob
        return batch, jnp.exp(log_prob - batch.log_prob), logs["policy_loss"]

    batch, ratio, logged = jax.device_get(improve())
    advantage, ratio = batch.advantage[batch.decided[..., 0]], ratio[batch.decided[..., 0]]
    # At its one gradient step an agent's own ratio is 1, so its loss is minus its mean weighted advantage.
    by_order = [-(advantage[:, a] + ratio[:, a] * advantage[:, b]).mean() / 2 for a, b in ((0, 1), (1, 0))]
    assert min(abs(logged - np.array(by_order))) < 1e-5 < 1e-3 < abs(logged)


@pytest.mark.slow
def test_mat_tells_each_agent_what_the_other_sees():
    assert learn(build("mat", probes.Whisper(), **SMALL), 100)[0] == 2  # 1 by guessing


@pytest.mark.slow
def test_mat_coordinates_agents_that_look_alike():
    """Nothing tells them apart but the decoder, and they earn 1 only for unlike actions."""
    env = jaxmarl_lab.make_env("matrix", payoff=[[0, 1], [1, 0]])
    assert learn(build("mat", env, **SMALL, agent_index=False), 100)[0] == 1


@pytest.mark.slow
def test_the_decoder_reads_only_earlier_actions_and_nobody_reads_the_absent():
    states, action = jax.random.normal(KEY, (2, 4, 6))
    present = jnp.array([True, True, False, True])
    transformer = Transformer(blocks=2, heads=1)

    @jax.jit
    def reach():
        params = fresh_params(transformer, KEY, states, present, action)
        params = optax.tree.add(params, optax.tree.random_like(KEY, params))
        slopes = jax.jacfwd(lambda *read: transformer.apply(params, read[0], present, read[1]), (0, 1))(states, action)
        return jax.tree.map(lambda slope: slope.any((1, 3)), slopes)

    (encoded_by_states, encoded_by_actions), (decoded_by_states, decoded_by_actions) = reach()
    np.testing.assert_array_equal(decoded_by_actions, np.tri(4, k=-1, dtype=bool))
    assert not encoded_by_actions.any()
    for by_states in (encoded_by_states, decoded_by_states):
        np.testing.assert_array_equal(by_states[present], np.tile(present, (3, 1)))


@pytest.mark.slow
def test_happo_finds_a_continuous_setting():
    assert learn(build("happo", probes.Dial(), **SMALL), 200)[0] > -0.3
