"""A policy gradient for instances that are answered in rounds, with one agent shared over a graph.

The env's state is a value, so one round can be played many times over. The learner tries a group of mirrored actions
from the same state, and moves towards those that did better than their group. It needs no critic.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Box, Env, EnvSpec, TimeStep
from jaxmarl_lab import losses, rollout
from jaxmarl_lab.algos.base import Clock, Hyper, loss_defaults
from jaxmarl_lab.algos.common import actions, optim
from jaxmarl_lab.algos.common.actor import Actor, PolicyOutput
from jaxmarl_lab.algos.common.distributions import Gaussian
from jaxmarl_lab.algos.common.inputs import Observer, PolicyCarry, View
from jaxmarl_lab.algos.common.learner import ActorAlgorithm
from jaxmarl_lab.algos.on_policy.link_pg_config import LinkPGConfig
from jaxmarl_lab.networks.custom import load_torso
from jaxmarl_lab.networks.relations import RelationalNetwork
from jaxmarl_lab.trees import Logs, OptState, Params, PyTree, select, take

FIRST_SPREAD = -1.5  # before the sigmoid


class Attempt(NamedTuple):
    action: Array  # [agents, size] in units in which the env's range is ±1
    features: Array  # [agents, F] that it led to
    reward: Array


@dataclass(frozen=True, kw_only=True)
class SearchObserver(Observer):
    """Shows the best attempt on this instance, which `carry.episode` holds, and how the last one differed from it.

    A view's `previous` is that best action, and its `age` the round.
    """

    rounds: int

    def initial_carry(self) -> PolicyCarry:
        carry = super().initial_carry()
        features = jnp.zeros((self.env.spec.num_agents, *self.env.spec.features))
        return carry._replace(episode=Attempt(carry.previous, features, jnp.zeros(())))

    def blank_view(self) -> View:
        return self.blank_of(lambda first: self.perceive(None, None, self.initial_carry(), first)[1])

    def perceive(
        self, params: Params, key: Array | None, carry: PolicyCarry, timestep: TimeStep
    ) -> tuple[PolicyCarry, View]:
        view = self.view(key, carry, timestep)
        number = carry.age % self.rounds
        tried = number > 0
        last = Attempt(carry.previous * tried, view.features, self.env.spec.team_reward(timestep.reward))
        change = (number > 1) * (last.reward - carry.episode.reward) / (jnp.abs(carry.episode.reward) + 1e-30)
        best = select((number <= 1) | (change >= 0), last, carry.episode)
        moved = tried * (last.action - carry.episode.action)
        shared = jnp.array([tried, number / self.rounds, jnp.tanh(20 * change), jnp.sign(change)])
        own = [best.features, last.features - best.features, moved, moved * jnp.sign(change)]
        features = jnp.concatenate([*own, jnp.broadcast_to(shared, (len(moved), len(shared)))], -1)
        view = view._replace(features=features, previous=best.action, age=number, graph=timestep.obs.graph)
        return carry._replace(episode=best), view


class GroupState(NamedTuple):
    world: PyTree
    rewards: Array  # [group] the team's, for each action of the last step


@dataclass
class Groups:
    """An env whose step takes a group of actions, [group, agents, size], and goes on from the first of them."""

    env: Env
    size: int
    spec: EnvSpec

    def reset(self, key: Array) -> tuple[GroupState, TimeStep]:
        world, timestep = self.env.reset(key)
        return GroupState(world, jnp.zeros(self.size)), timestep

    def step(self, key: Array, state: GroupState, action: Array) -> tuple[GroupState, TimeStep]:
        worlds, timesteps = jax.vmap(self.env.step, (None, None, 0))(key, state.world, action)
        return GroupState(take(worlds, 0), self.spec.team_reward(timesteps.reward)), take(timesteps, 0)

    def metrics(self, state: GroupState) -> Logs:
        return self.env.metrics(state.world)


class LinkPGBatch(NamedTuple):
    """Leaves are [rounds, instances, ...]."""

    view: View
    action: Array  # [..., group, agents, size]
    advantage: Array  # [..., group]


class LinkPGState(NamedTuple):
    params: Params
    optimiser: OptState
    copies: rollout.Copies
    key: Array


class LinkPG(ActorAlgorithm):
    Config = LinkPGConfig
    config: LinkPGConfig

    def __init__(self, config: LinkPGConfig, env: Env) -> None:
        assert env.spec.rounds
        super().__init__(config.model_copy(update={"rollout_steps": env.spec.rounds}), env)
        outputs = 2 * actions.width(env.spec.action)
        network = RelationalNetwork(outputs, config.hidden, config.layers, load_torso(config.network))
        observer = SearchObserver(env=env, global_state=False, scale=config.scale_features, rounds=env.spec.rounds)
        self.actor = Actor(network, observer, self.policy, name=None)
        self.actions = config.actions
        self._groups = Groups(env, config.group, env.spec)

    @classmethod
    def misfit(cls, config: LinkPGConfig, spec: EnvSpec) -> str | None:
        if spec.rounds and isinstance(spec.action, Box):
            return None
        return "it needs continuous actions that are tried in rounds, by an agent for each link"

    def unused(self) -> dict[str, str]:
        needs = super().unused() | {"rollout_steps": "another algorithm, since this one updates after env.rounds steps"}
        if self.env.spec.feature_scale is None:
            needs["scale_features"] = "an env with a feature_scale"
        if self.env.spec.rounds == 1:
            needs |= dict.fromkeys(("keep_best", "optimism"), "env.rounds above 1")
        return needs

    def policy(self, params: Params, head: Array, view: View, epsilon: Array | None) -> Gaussian:
        """About the best action so far."""
        assert view.previous is not None
        change, spread = jnp.split(head, 2, -1)
        return Gaussian(change + view.previous, jnp.log(self.config.min_std + jax.nn.sigmoid(spread + FIRST_SPREAD)))

    def init_params(self, key: Array) -> Params:
        return self.actor.init(key)

    def init(self, key: Array, params: Params, hyper: Hyper) -> LinkPGState:
        key, env_key = jax.random.split(key)
        copies = rollout.start(self._groups, self.initial_carry, env_key, self.config.num_envs // self.config.group)
        return LinkPGState(params, optim.ADAM.init(params), copies, key)

    def act_batch(
        self, params: Params, keys: Array, carry: PolicyCarry, timestep: TimeStep
    ) -> tuple[PolicyCarry, Array]:
        carry, action = super().act_batch(params, keys, carry, timestep)
        if self.config.keep_best and self.config.rollout_steps > 1:
            is_last_round = carry.age % self.config.rollout_steps == 0
            action = select(is_last_round, actions.to_env(self.actor.space, carry.episode.action), action)
        return carry, action

    def iterate(self, state: LinkPGState, hyper: Hyper, clock: Clock) -> tuple[LinkPGState, Logs]:
        key, reset_key = jax.random.split(state.key)
        copies, batch, rewards = self._collect(state.params, state.copies, hyper)
        gradient, logs = self.gradient(self.loss, state.params, batch, hyper)
        rate = hyper["lr"] * clock.decay(hyper["lr_decay"])
        limit = hyper.get("max_grad_norm")
        params, optimiser = optim.ADAM.descend(state.params, state.optimiser, gradient, rate, limit)
        copies = rollout.restart(self._groups, self.initial_carry, reset_key, copies)
        return LinkPGState(params, optimiser, copies, key), logs | {"reward": rewards.mean(), "lr": rate}

    def collect_batch(self, params: Params, key: Array, size: int) -> LinkPGBatch:
        """Every round of `size` instances."""
        return self._collect(params, rollout.start(self._groups, self.initial_carry, key, size), self.config.hyper())[1]

    @loss_defaults
    def loss(self, params: Params, batch: LinkPGBatch, hyper: Hyper, target: Params) -> tuple[Array, Logs]:
        """The policy gradient of each action's advantage within its group. It needs no `target`."""
        policy = self.policy(params, self.actor.forward(params, None, batch.view, "track").head, batch.view, None)
        log_prob = take(policy, (slice(None), slice(None), None)).log_prob(batch.action).sum(-1)
        surrogate = losses.policy_gradient_loss(log_prob, batch.advantage, jnp.ones(log_prob.shape, bool))
        logs = {"policy_loss": surrogate, "deviation": jnp.exp(policy.log_std).mean()}
        return surrogate - hyper["entropy_weight"] * policy.entropy().sum(-1).mean(), logs

    def _collect(
        self, params: Params, copies: rollout.Copies, hyper: Hyper
    ) -> tuple[rollout.Copies, LinkPGBatch, Array]:
        """One instance in each copy: the copies after it, the batch, and the rewards."""

        def try_group(keys: Array, carry: PolicyCarry, timestep: TimeStep) -> tuple[PolicyCarry, Array, PyTree]:
            carry, view = self.actor.observe(params, None, carry, timestep)
            head = self.actor.forward(params, None, view, mode="act").head
            group = jax.vmap(self._mirrored)(self.policy(params, head, view, None), keys)
            carry, *_ = self.actor.commit(carry, view, PolicyOutput(group[:, 0], None, None, None))
            return carry, actions.to_env(self.actor.space, group), (view, group, carry.episode.reward)

        steps = self.config.rollout_steps
        copies, trajectory = rollout.collect(self._groups, None, try_group, copies, steps, lambda state: state.rewards)
        view, group, best = trajectory.record
        rewards = jnp.concatenate([trajectory.watched[1:], copies.state.rewards[None]])
        forgiven = hyper["optimism"] * (view.age > 0)[..., None] * jnp.maximum(best[..., None] - rewards, 0.0)
        return copies, LinkPGBatch(view, group, losses.group_advantages(rewards + forgiven)), rewards

    def _mirrored(self, policy: Gaussian, key: Array) -> Array:
        noise = jax.random.normal(key, (self.config.group // 2, *policy.mean.shape))
        return policy.mean + jnp.exp(policy.log_std) * jnp.concatenate([noise, -noise])
