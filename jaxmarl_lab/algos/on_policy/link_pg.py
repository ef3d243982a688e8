"""A policy gradient for instances that are answered in rounds, with one agent shared over a graph.

The env's state is a value, so one round can be played many times over. The learner tries a group of actions
from the same state, and moves towards those that did better than their group. It needs no critic.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Box, Env, EnvSpec, TimeStep
from envs_native.capabilities import practice_of
from jaxmarl_lab import losses, rollout
from jaxmarl_lab.algos.base import Clock, Hyper, loss_defaults
from jaxmarl_lab.algos.common import actions, optim
from jaxmarl_lab.algos.common.actor import PolicyOutput
from jaxmarl_lab.algos.common.inputs import PolicyCarry, View
from jaxmarl_lab.algos.common.learner import ActorAlgorithm
from jaxmarl_lab.algos.on_policy.link_pg_config import LinkPGConfig
from jaxmarl_lab.algos.on_policy.link_pg_proposals import Moves, Perturbations
from jaxmarl_lab.trees import Logs, OptState, Params, PyTree, take


class GroupState(NamedTuple):
    world: PyTree
    rewards: Array  # [group] the team's, for each action of the last step


@dataclass
class Groups:
    """An env whose step takes a group of actions, [group, agents, ...], and goes on from the first of them."""

    env: Env
    size: int
    spec: EnvSpec

    def reset(self, key: Array) -> tuple[GroupState, TimeStep]:
        world, timestep = self.env.reset(key)
        return GroupState(world, jnp.zeros(self.size)), timestep

    def step(self, key: Array, state: GroupState, action: Array) -> tuple[GroupState, TimeStep]:
        _, timesteps = jax.vmap(self.env.step, (None, None, 0))(key, state.world, action)
        world, timestep = self.env.step(key, state.world, action[0])  # so that only its observation is computed
        return GroupState(world, self.spec.team_reward(timesteps.reward)), timestep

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
        kind = Perturbations if isinstance(env.spec.action, Box) else Moves
        practice = practice_of(env)
        self._proposals: Any = kind(config, env)
        super().__init__(config.model_copy(update={"rollout_steps": self._proposals.rollout_steps}), env)
        self.actor = self._proposals.actor
        self.actions = config.actions
        self._in_practice = kind(config, practice).actor
        self._groups = Groups(practice, config.group, practice.spec)

    @classmethod
    def misfit(cls, config: LinkPGConfig, spec: EnvSpec) -> str | None:
        if spec.rounds and (isinstance(spec.action, Box) or spec.entities):
            return None
        return "it needs actions that are tried in rounds, by an agent for each link"

    def unused(self) -> dict[str, str]:
        needs = super().unused() | self._proposals.unused()
        if self.env.spec.feature_scale is None:
            needs["scale_features"] = "an env with a feature_scale"
        return needs

    def init_params(self, key: Array) -> Params:
        return self.actor.init(key)

    def init(self, key: Array, params: Params, hyper: Hyper) -> LinkPGState:
        key, env_key = jax.random.split(key)
        copies = rollout.start(
            self._groups, self._in_practice.initial_carry, env_key, self.config.num_envs // self.config.group
        )
        return LinkPGState(params, optim.ADAM.init(params), copies, key)

    def act_batch(
        self, params: Params, keys: Array, carry: PolicyCarry, timestep: TimeStep
    ) -> tuple[PolicyCarry, Array]:
        carry, action = super().act_batch(params, keys, carry, timestep)
        return carry, self._proposals.answer(carry, action)

    def iterate(self, state: LinkPGState, hyper: Hyper, clock: Clock) -> tuple[LinkPGState, Logs]:
        key, reset_key = jax.random.split(state.key)
        copies, batch, rewards = self._collect(state.params, state.copies, hyper)
        gradient, logs = self.gradient(self.loss, state.params, batch, hyper)
        rate = hyper["lr"] * clock.decay(hyper["lr_decay"])
        limit = hyper.get("max_grad_norm")
        params, optimiser = optim.ADAM.descend(state.params, state.optimiser, gradient, rate, limit)
        copies = rollout.restart(self._groups, self._in_practice.initial_carry, reset_key, copies)
        return LinkPGState(params, optimiser, copies, key), logs | {"reward": rewards.mean(), "lr": rate}

    def collect_batch(self, params: Params, key: Array, size: int) -> LinkPGBatch:
        """One rollout from each of `size` instances."""
        return self._collect(
            params, rollout.start(self._groups, self._in_practice.initial_carry, key, size), self.config.hyper()
        )[1]

    @loss_defaults
    def loss(self, params: Params, batch: LinkPGBatch, hyper: Hyper, target: Params) -> tuple[Array, Logs]:
        """The policy gradient of each action's advantage within its group. It needs no `target`."""
        head = self._in_practice.forward(params, None, batch.view, "track").head
        policy = self._in_practice.policy(params, head, batch.view, None)
        log_prob = take(policy, (slice(None), slice(None), None)).log_prob(batch.action).sum(-1)
        surrogate = losses.policy_gradient_loss(log_prob, batch.advantage, jnp.ones(log_prob.shape, bool))
        logs = {"policy_loss": surrogate, **self._proposals.logs(policy)}
        return surrogate - hyper["entropy_weight"] * policy.entropy().sum(-1).mean(), logs

    def _collect(
        self, params: Params, copies: rollout.Copies, hyper: Hyper
    ) -> tuple[rollout.Copies, LinkPGBatch, Array]:
        """One rollout in each copy: the copies after it, the batch, and the rewards."""
        actor = self._in_practice

        def try_group(keys: Array, carry: PolicyCarry, timestep: TimeStep) -> tuple[PolicyCarry, Array, PyTree]:
            carry, view = actor.observe(params, None, carry, timestep)
            head = actor.forward(params, None, view, mode="act").head
            group = jax.vmap(self._proposals.group)(actor.policy(params, head, view, None), keys)
            after, *_ = actor.commit(carry, view, PolicyOutput(group[:, 0], None, None, None))
            return after, actions.to_env(actor.space, group), (view, group, carry)

        steps = self.config.rollout_steps
        copies, trajectory = rollout.collect(self._groups, None, try_group, copies, steps, lambda state: state.rewards)
        view, group, carry = trajectory.record
        rewards = jnp.concatenate([trajectory.watched[1:], copies.state.rewards[None]])
        advantages = losses.group_advantages(self._proposals.credited(rewards, carry, hyper))
        return copies, LinkPGBatch(view, group, advantages), rewards
