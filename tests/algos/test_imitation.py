import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmarl_lab
from envs_native import Box, Discrete, EnvSpec, InputError, hardware
from envs_native.capabilities import Demonstration
from jaxmarl_lab import losses
from jaxmarl_lab.algos import Clock
from jaxmarl_lab.config import building, compose
from jaxmarl_lab.networks.discriminator import Discriminator
from tests.probes import Probe, timestep

KEY = jax.random.key(0)


class Follow(Probe):
    """Each of two agents is shown a cue and its last action. The expert answers with the cue; nothing is ever paid.

    The second agent is absent, and the expert's actions for it are nonsense.
    """

    spec = EnvSpec(num_agents=2, features=(2,), action=Box(1, low=-2, high=6), max_steps=4, expert=True, anonymous=True)

    def answer(self, cue):
        return 2 + 2 * cue[:, None]

    def _show(self, key, time, action):
        cue = jax.random.rademacher(key, (2,), float)
        shown = timestep(jnp.stack([cue, action.reshape(2) / 4], -1), 0.0, truncated=time >= 4)
        return (time, cue), shown._replace(present=jnp.array([True, False]), acting=jnp.array([True, False]))

    def reset(self, key):
        return self._show(key, jnp.int32(0), jnp.zeros(2))

    def step(self, key, state, action):
        return self._show(key, state[0] + 1, action)

    def demonstrate(self, key):
        def step(state, key):
            action = self.answer(state[1]).at[1].set(self.answer(-state[1])[1])
            state, shown = self.step(key, state, action)
            return state, (shown, action)

        state, first = self.reset(key)
        later, actions = jax.lax.scan(step, state, jax.random.split(key, 4))[1]
        return Demonstration(jax.tree.map(lambda one, rest: jnp.concatenate([one[None], rest]), first, later), actions)


class FollowDiscrete(Follow):
    spec = EnvSpec(num_agents=2, features=(2,), action=Discrete(3), max_steps=4, expert=True)

    def answer(self, cue):
        return (1 + cue).astype(jnp.int32)


class Boastful(Probe):
    spec, reset, step, _show = Follow.spec, Follow.reset, Follow.step, Follow._show


def learned(name, env, iterations, **settings):
    """The answers to both cues after training, and each iteration's logs."""
    given = {"algo.name": name, "env.name": "custom", "env.target": f"{__name__}:{type(env).__name__}"}
    settings = {"hidden": 16, "num_envs": 16, "batch_size": 32, "lr": 1e-2, "expert_episodes": 32} | settings
    config = compose.compose(given | {f"algo.{key}": value for key, value in settings.items()})
    algorithm = building.build_algorithm(config.algo, env, "follow")
    hyper = algorithm.config.hyper()

    @jax.jit
    def train():
        def iterate(state, step):
            return algorithm.iterate(state, hyper, Clock(step, jnp.int32(iterations)))

        state = algorithm.init(KEY, algorithm.init_params(KEY), hyper)
        state, logs = jax.lax.scan(iterate, state, jnp.arange(iterations))

        def answer(cue):
            shown = env.reset(KEY)[1]
            shown = shown._replace(obs=shown.obs._replace(features=shown.obs.features.at[:, 0].set(cue)))
            return algorithm.act(state.params, KEY, algorithm.initial_carry(KEY), shown)[1][0].reshape(())

        return jax.vmap(answer)(jnp.array([-1.0, 1.0])), logs

    return jax.device_get(train())


def test_the_reward_is_log_2_at_chance_and_capped():
    np.testing.assert_allclose(losses.gail_reward(jnp.array([0, math.log(3), 50])), np.log([2, 4, 1e4]), rtol=1e-6)


def test_each_side_weighs_a_half_and_masked_entries_nothing():
    policy, expert = jnp.array([0.0, 0.0, jnp.nan]), jnp.array([math.log(3)])
    loss, gradient = jax.value_and_grad(losses.gail_loss)(policy, jnp.arange(3) < 2, expert, jnp.array([True]))
    assert loss == pytest.approx((math.log(2) + math.log(4 / 3)) / 2)
    np.testing.assert_allclose(gradient, [0.125, 0.125, 0])
    slopes = jnp.array([[3.0, 4.0], [1.0, 0.0], [jnp.nan, 9.0]])
    assert losses.gradient_penalty(slopes, jnp.arange(3) < 2) == 13


@pytest.mark.parametrize("heads", [0, 2])
def test_the_discriminator_hears_others_only_with_attention_and_never_the_absent(heads):
    network, rng, mask = Discriminator(8, heads), np.random.default_rng(0), np.array([True, True, False])
    inputs = np.tile(rng.normal(size=(3, 4)), (3, 1, 1))
    inputs[1, 1] += 1
    inputs[2, 2] = np.nan
    params = jax.tree.map(lambda like: rng.normal(size=like.shape), jax.eval_shape(network.init, KEY, inputs[0], mask))
    plain, other_changed, absent_changed = jax.jit(network.apply)(params, inputs, np.tile(mask, (3, 1)))[:, 0]
    assert absent_changed == pytest.approx(plain)
    assert (other_changed != pytest.approx(plain)) == bool(heads)


def test_a_clone_acts_in_an_env_whose_demonstrations_have_another_length():
    algorithm = jaxmarl_lab.make_algorithm("bc", Follow, {"algo.rollout_steps": 7, "algo.hidden": 4})
    policy = jaxmarl_lab.Policy(algorithm, algorithm.init_params(KEY))
    assert policy(KEY, policy.init(KEY), Follow().reset(KEY)[1])[1].tolist() == [[2], [2]]


def test_cloning_learns_the_expert_in_the_units_of_the_env():
    answers, logs = learned("bc", Follow(), 10)
    np.testing.assert_allclose(answers, [0, 4], atol=0.3)
    assert logs["cloning_loss"][-1] < logs["cloning_loss"][0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "settings", "expected"),
    [
        (Follow(), {}, [0, 4]),
        (FollowDiscrete(), {"discriminate": "action", "discriminator": "attention"}, [0, 2]),
    ],
)
def test_magail_learns_the_expert_from_the_discriminator_alone(env, settings, expected):
    answers, logs = learned("magail", env, 150, rollout_steps=10, lr=3e-3, discriminator_lr=3e-3, gamma=0.5, **settings)
    np.testing.assert_allclose(answers, expected, atol=0.7)
    assert (logs["expert_accuracy"] + logs["policy_accuracy"])[:5].max() / 2 > 0.7
    assert logs["imitation_reward"][-20:].mean() == pytest.approx(math.log(2), abs=0.15)  # back near chance
    assert "cloning_loss" not in logs


@pytest.mark.slow
def test_magail_can_start_from_cloning():
    answers, logs = learned("magail", FollowDiscrete(), 10, cloning_share=0.75, cloning_lr=1e-2, lr=1e-6)
    assert answers.tolist() == [0, 2]
    assert np.isnan(logs["imitation_reward"]).tolist() == [True] * 8 + [False] * 2
    assert np.isnan(logs["cloning_loss"]).tolist() == [False] * 8 + [True] * 2


@pytest.mark.slow
def test_magails_phases_are_the_same_in_loops_of_known_length():
    settings = {"cloning_share": 0.5, "cloning_updates": 3, "anchor_updates": 1, "discriminator_updates": 2}
    found = []
    for path in ("cpu", "gpu"):
        with hardware.using(path):
            found.append(learned("magail", Follow(), 4, rollout_steps=5, **settings))
    jax.tree.map(lambda *sides: np.testing.assert_allclose(*sides, atol=1e-4), *found)


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("magail", {"env": "spread"}, "it imitates an expert, and this env has none"),
        ("bc", {"env": "spread"}, "it imitates an expert, and this env has none"),
        ("bc", {"env": "custom", "env.target": f"{__name__}:Boastful"}, "has no demonstrate"),
        ("bc", {"algo.network": "gru"}, "single steps"),
        ("bc", {"env": "custom", "env.target": f"{__name__}:Follow", "algo.rollout_steps": 7}, "or the 4 of a"),
        ("bc", {"algo.expert_episodes": 2}, "at least algo.num_envs"),
        ("magail", {"algo.discriminator": "attention", "algo.heads": 3}, "a multiple of algo.heads"),
        ("magail", {"env.scenarios": "nowhere"}, "nowhere: there is no such folder"),
    ],
)
def test_what_cannot_work_is_refused(name, overrides, message, tmp_path):
    with pytest.raises(InputError, match=message):
        jaxmarl_lab.fit(name, overrides=overrides)
    assert not list(tmp_path.iterdir())
