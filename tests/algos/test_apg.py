import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmarl_lab
from envs_native import Box, EnvSpec, InputError
from tests.probes import Probe, timestep

KEY = jax.random.key(0)


class Glide(Probe):
    """An action changes the speed, and only later the place, whose square is the cost."""

    spec = EnvSpec(num_agents=2, features=(2,), action=Box(1), max_steps=12, differentiable=True, anonymous=True)

    def _show(self, time, place, speed, reward):
        return (time, place, speed), timestep(jnp.stack([place, speed], -1), reward, truncated=time >= 12)

    def reset(self, key):
        return self._show(jnp.int32(0), jax.random.rademacher(key, (2,), float), jnp.zeros(2), 0.0)

    def step(self, key, state, action):
        time, place, speed = state
        return self._show(time + 1, place + speed, speed + 0.3 * action[:, 0], -((place + speed) ** 2))

    def differentiable(self):
        return self


def returns(**settings):
    overrides = {"hidden": 16, "num_envs": 8, "rollout_steps": 12, "lr": 1e-2} | settings
    run = jaxmarl_lab.make_train("apg", Glide, steps=9600, overrides={f"algo.{k}": v for k, v in overrides.items()})
    return jax.jit(run)(KEY).metrics["return"]


def test_it_learns_from_rewards_that_follow_an_action_only_later():
    found = returns()
    assert found[0] < -20 and found[-1] > -4


def test_gamma_discounts_the_gradient_once_for_each_step():
    algorithm = jaxmarl_lab.make_algorithm("apg", Glide, {"algo.rollout_steps": 2, "algo.hidden": 4})
    params = algorithm.init_params(KEY)
    batch = algorithm.collect_batch(params, KEY, 1)
    slope = jax.jit(lambda gamma: jax.grad(algorithm.loss, has_aux=True)(params, batch, {"gamma": gamma})[0])
    whole, discounted = (jax.flatten_util.ravel_pytree(slope(gamma))[0] for gamma in (1.0, 0.5))
    assert whole.any() and not slope(1.0)["log_std"].any()
    np.testing.assert_allclose(discounted, whole / 4, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("apg", {"env": "spread"}, "the env has none"),
        ("apg", {"env.observation": "local", "env.synthetic_scenes": 1}, "the env has none"),
        ("apg", {"env.expert_noise": 0.1, "env.synthetic_scenes": 1}, "learns from demonstrations"),
        ("bc", {"env.self_play": 0.1, "env.synthetic_scenes": 1}, "plays practice episodes"),
    ],
)
def test_what_cannot_work_is_refused(name, overrides, message):
    with pytest.raises(InputError, match=message):
        jaxmarl_lab.fit(name, overrides=overrides)
