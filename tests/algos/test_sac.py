"""Soft actor-critic, on envs with known answers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from envs_native import Discrete, EnvSpec
from jaxmarl_lab import losses
from jaxmarl_lab.algos.common.distributions import Gaussian, SquashedGaussian
from tests import probes
from tests.algos.helpers import KEY, SMALL_DDPG, build, learn


class Arms(probes.Probe):
    """Action 1 pays 1 and action 0 nothing, until time is up."""

    spec = EnvSpec(1, (1,), Discrete(2), max_steps=2)

    def reset(self, key):
        return jnp.int32(0), probes.timestep([[1.0]], 0.0)

    def step(self, key, state, action):
        return state + 1, probes.timestep([[1.0]], action, truncated=state >= 1)


@pytest.mark.slow
def test_at_a_fixed_temperature_the_values_and_the_policy_are_the_soft_ones():
    reached, logs = learn(build("isac", Arms(), **SMALL_DDPG, first_temperature=1.0, temperature_lr=0.0))
    better = np.e / (1 + np.e)
    entropy = -(better * np.log(better) + (1 - better) * np.log(1 - better))
    soft_value = np.log(1 + np.e) / (1 - SMALL_DDPG["gamma"])
    assert reached == 2
    assert (logs["entropy"], logs["q"]) == pytest.approx((entropy, soft_value - entropy), abs=0.04)


@pytest.mark.slow
@pytest.mark.parametrize(("critic", "target"), [("local", -1.0), ("central", -1.5)])
def test_it_learns_to_aim_and_steers_its_entropy_to_the_target(critic, target):
    settings = SMALL_DDPG | {"critic": critic, "target_entropy": target, "temperature_lr": 0.03}
    reached, logs = learn(build("isac", probes.Aim(), **settings))
    assert reached > -0.3  # the middle gives -2
    assert logs["entropy"] == pytest.approx(target, abs=0.1)


def test_the_temperature_rises_while_entropy_is_short():
    entropy, mask = jnp.array([0.2, 0.4, jnp.nan]), jnp.array([True, True, False])
    assert jax.grad(losses.temperature_loss)(0.0, entropy, 0.5, mask) == pytest.approx(-0.2)


@jax.jit
def integrals(mean, log_std):
    policy = SquashedGaussian(Gaussian(mean[None], log_std[None]))
    edges = jnp.tanh(jnp.linspace(-6, 6, 4001))
    log_density = policy.log_prob((edges[1:] + edges[:-1])[:, None] / 2)
    mass = jnp.exp(log_density) * jnp.diff(edges)
    drawn = jax.vmap(policy.sample)(jax.random.split(KEY, 4000))
    return mass.sum(), -mass @ log_density - policy.entropy(), mass @ edges[1:] - drawn.mean()


@given(st.floats(-1.5, 1.5), st.floats(-2, 0))
def test_a_squashed_gaussians_density_entropy_and_samples_agree(mean, log_std):
    assert integrals(jnp.float32(mean), jnp.float32(log_std)) == pytest.approx((1, 0, 0), abs=0.03)
