"""The parts that learners share: actions, the actor, distributions, mutable collections and the optimiser."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

from envs_native import Box, Discrete, EnvSpec
from jaxmarl_lab import losses
from jaxmarl_lab.algos import (
    DGN,
    PPO,
    Actor,
    DecisionReplay,
    Gaussian,
    Observer,
    OffPolicy,
    Optimiser,
    SegmentReplay,
    loss_defaults,
)
from jaxmarl_lab.algos.common import actions, optim
from jaxmarl_lab.algos.common.distributions import Categorical, EpsilonGreedy
from jaxmarl_lab.networks import MLP, FeedForward, Outputs, fresh_params, statistics
from jaxmarl_lab.trees import named_leaves, take
from tests import probes
from tests.algos.helpers import KEY, SMALL_DDPG, build, learn, mean_return, slow_but, train
from tests.probes import Aim


@given(st.floats(-50, 50), st.floats(0.1, 50), st.floats(0, 1))
def test_an_action_returns_from_the_networks_units(low, width, share):
    space = Box(1, low, low + width)
    action = np.float32(low + share * width)
    assert actions.to_env(space, actions.from_env(space, action)) == pytest.approx(action, abs=1e-4)
    assert actions.to_env(space, np.array([-3.0, 3.0])) == pytest.approx([space.low, space.high], abs=1e-4)


def test_epsilon_greedy_draws_with_the_probabilities_that_it_states():
    q = jnp.tile(jnp.array([9.0, 1.0, 2.0, 0.0]), (20_000, 1))
    policy = EpsilonGreedy.of(q, q < 9, 0.3)
    expected = [0, 0.1, 0.8, 0.1]
    np.testing.assert_allclose(np.bincount(policy.sample(KEY)) / len(q), expected, atol=0.01)
    np.testing.assert_allclose(np.exp(take(policy, slice(4)).log_prob(jnp.arange(4))), expected, atol=1e-6)


class InTurn(nn.Module):
    """Each agent reads the action of the one before it."""

    autoregressive = True

    @nn.compact
    def __call__(self, hidden, inputs):
        earlier = jnp.roll(inputs.action, 1, -2).at[..., 0, :].set(0)
        return Outputs(MLP((16, 2))(jnp.concatenate([inputs.features, earlier], -1)))


def test_agents_that_sample_in_turn_are_evaluated_in_one_pass():
    actor = Actor(InTurn(), Observer(env=probes.Echo()), lambda params, head, view, epsilon: Categorical.of(head, None))

    @jax.jit
    def both():
        params = optax.tree.scale(3.0, actor.init(KEY))
        keys = jax.random.split(KEY, 200)
        start = jax.vmap(actor.initial_carry)(keys), jax.vmap(probes.Echo().reset)(keys)[1]
        view, output = actor.sample(params, None, jax.random.split(keys[0], 200), *start)[2]
        return output, actor.evaluate(params, None, *take((view, output.action), None)).log_prob[0]

    output, log_prob = both()
    np.testing.assert_allclose(log_prob, output.log_prob, atol=1e-5)
    assert len(np.unique(np.round(log_prob[:, 2], 3))) > 2  # more than its own action explains


@pytest.mark.slow
def test_ppo_takes_an_autoregressive_network():
    config = PPO.Config(num_envs=32, rollout_steps=4, lr=0.01, minibatches=1, hidden=8)
    assert learn(PPO(config, probes.Echo(), InTurn()), 100)[0] == 1  # a half at best if all choose at once


class BatchNormed(nn.Module):
    @nn.compact
    def __call__(self, features, train):
        features = nn.BatchNorm(use_running_average=not train, momentum=0.5)(features)
        return nn.relu(nn.Dense(16)(features))


def test_a_step_moves_batch_statistics_as_flax_does_and_the_weights_as_optax_does():
    class Training(nn.Module):
        @nn.compact
        def __call__(self, features):
            return BatchNormed()(features, train=True)

    network, features = Training(), 5 + jax.random.normal(KEY, (32, 3))
    variables = statistics.init(network, KEY, features)
    plainly = {name: dict(own) for name, own in variables.items()}
    plain = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(0.1))

    @jax.jit
    def ours():
        gradient = jax.grad(lambda own: statistics.apply(network, own, features, mode="train").sum())(variables)
        return optim.ADAM.descend(variables, optim.ADAM.init(variables), gradient, 0.1, 0.5)[0]

    @jax.jit
    def theirs():
        def loss(params):
            outputs, updated = network.apply(plainly | {"params": params}, features, mutable=["batch_stats"])
            return outputs.sum(), updated

        gradient, updated = jax.grad(loss, has_aux=True)(variables["params"])
        steps, _ = plain.update(gradient, plain.init(gradient))
        return {"params": optax.apply_updates(variables["params"], steps), **updated}

    jax.tree.map(
        lambda *pair: np.testing.assert_allclose(*pair, atol=1e-5),
        *(named_leaves(found, "/") for found in (ours(), theirs())),
    )


class FarOff(probes.Probe):
    """Each of two agents earns 1 for naming its cue, which is 499 or 501."""

    spec = EnvSpec(num_agents=2, features=(1,), action=Discrete(2), max_steps=1)

    def reset(self, key):
        cues = jax.random.bernoulli(key, shape=(2,))
        return cues, probes.timestep(499 + 2.0 * cues[:, None], 0.0)

    def step(self, key, state, action):
        return state, probes.timestep(499 + 2.0 * state[:, None], action == state, terminated=True)


SMALL = {
    "ippo": {"num_envs": 32, "rollout_steps": 4, "minibatches": 1, "share_parameters": False, "lr": 0.002},
    "dgn": {"hidden": 8, "layers": 1, "rollout_steps": 4, "updates": 2, "warmup_steps": 0, "replay_frames": 500},
    "maddpg": SMALL_DDPG | {"critic": "central"},
}


@pytest.mark.parametrize("name", slow_but(SMALL))
def test_a_learner_keeps_the_batch_statistics_of_a_users_network_and_acts_with_them(name):
    algorithm = build(name, FarOff(), network=BatchNormed, **SMALL[name])
    params = jax.jit(lambda: train(algorithm, 150)[0].params)()
    kept = named_leaves(params, "/")
    mean, variance = (
        next(leaf for path, leaf in kept.items() if path.endswith(f"Norm_0/{end}")) for end in ("mean", "var")
    )
    assert mean[..., 0] == pytest.approx(0 if name == "maddpg" else 500, abs=0.3)  # which normalises first
    assert (variance[..., -1] < 0.3).all() or name == "dgn"  # of a flag: it has moved from 1
    assert mean_return(algorithm, params) == 2


def test_any_optax_transformation_serves_and_keeps_its_own_state():
    optimiser = Optimiser(optax.chain(optax.add_decayed_weights(0.5), optax.trace(0.9)))
    params = {"first": jnp.ones(2), "second": jnp.ones(1)}
    states = {name: optimiser.init(own) for name, own in params.items()}
    gradient = {"first": jnp.array([30.0, 40.0]), "second": jnp.array([1.0])}
    params, states = optimiser.descend_each(params, states, gradient, {"first": 0.1, "second": 1.0}, 5.0)
    np.testing.assert_allclose(states["first"][1].trace, [3.5, 4.5])  # each part is clipped by itself
    np.testing.assert_allclose([*params["first"], *params["second"]], [0.65, 0.55, -0.5], rtol=1e-6)


def test_each_agents_stacked_weights_can_have_an_optimiser_of_their_own():
    weights = build("ippo", FarOff(), share_parameters=False, hidden=4).agent_params(KEY)
    states = jax.vmap(optim.ADAM.init)(weights)
    gradient = optax.tree.ones_like(weights)
    stepped, state = optim.ADAM.descend(*take((weights, states, gradient), 1), 0.5)
    assert state.count == 1 and states.count.tolist() == [0, 0]
    jax.tree.map(lambda new, old: np.testing.assert_allclose(new, old[1] - 0.5, atol=1e-4), stepped, weights)


def test_weights_beside_a_networks_variables_are_no_statistics():
    params = DGN(DGN.Config(layers=0, hidden=2), FarOff()).init_params(KEY)
    params["auxiliary"] = fresh_params(MLP((1,)), KEY, jnp.ones(1))
    after, _ = optim.ADAM.descend(params, optim.ADAM.init(params), optax.tree.full_like(params, 100.0), 1e-3)
    assert optax.tree.max(jax.tree.map(jnp.abs, optax.tree.sub(after, params))) == pytest.approx(1e-3, rel=1e-3)


@pytest.mark.slow
def test_with_batch_statistics_ppos_ratio_starts_at_one():
    algorithm = build("ippo", FarOff(), network=BatchNormed, rollout_steps=4)

    @jax.jit
    def logs():
        params = jax.tree.map(
            lambda leaf: leaf + 1e-3 * jax.random.uniform(KEY, leaf.shape), algorithm.init_params(KEY)
        )
        return algorithm.loss(params, algorithm.collect_batch(params, KEY, 8))[1]

    assert logs()["kl"] < 1e-9 < np.log(2) - 1e-4 - logs()["entropy"]


def test_a_learners_own_decide_and_log_std_serve_in_evaluation_too():
    class Stubborn(PPO):
        def log_std(self, params):
            return jnp.full(1, -4.0)

        def decide(self, *arguments):
            carry, action, record = super().decide(*arguments)
            return carry, action + 7, record

    algorithm = Stubborn(PPO.Config(hidden=2), probes.Dial())
    params = algorithm.init_params(KEY)
    assert algorithm.act(params, KEY, algorithm.initial_carry(KEY), probes.Dial().reset(KEY)[1])[1] == 7
    assert algorithm.policy(params, jnp.zeros(1), None, None).log_std == -4


@pytest.mark.parametrize("segments", [True, False])
def test_either_replay_gives_a_users_learner_continuous_actions_and_normalised_views(segments):
    class Regression(OffPolicy):
        def init_params(self, key):
            return self.actor.init(key)

        @loss_defaults
        def loss(self, params, batch, hyper, target):
            credit = self.replay.credit(batch, hyper)
            view = take(batch.view, slice(-1)) if segments else batch.before
            logs = {"action": batch.action[..., 0, 0], "feature": view.features[..., 0, 0]}
            logs = {name: losses.masked_mean(values**2, credit.counted[..., 0]) for name, values in logs.items()}
            return 0.0 * optax.tree.sum(params), logs

    def head(params, head, view, epsilon):
        return Gaussian(head, jnp.full(head.shape, np.log(0.2)))

    algorithm = Regression(OffPolicy.Config(warmup_steps=0, updates=1, rollout_steps=6), Aim())
    algorithm.actor = Actor(FeedForward((), 1), Observer(env=Aim(), segments=segments, normalise=True), head)
    algorithm.replay = SegmentReplay(algorithm.actor, 64, 6) if segments else DecisionReplay(algorithm.actor, 500, 32)
    logs = take(jax.jit(lambda: train(algorithm, 3)[1])(), -1)
    assert logs["action"] == pytest.approx(0.04, rel=0.4) and 0.1 < logs["feature"] < 1.5  # raw, it is about 3,000
