"""Who is credited with which reward, and the return targets that follow: in a segment, and for single decisions."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.api import EnvSpec
from jaxmarl_lab import losses, rollout
from jaxmarl_lab.algos.base import Hyper
from jaxmarl_lab.algos.common.decisions import Decision
from jaxmarl_lab.algos.common.experience import Segment
from jaxmarl_lab.losses.masks import keep


class RewardGroups:
    """The groups of agents that share a reward: the env's teams, or with `own` each agent alone."""

    def __init__(self, spec: EnvSpec, own: bool) -> None:
        team = np.arange(spec.num_agents) if own else np.array(spec.teams or [0] * spec.num_agents)
        self.together = team[:, None] == team
        self.size = self.together.sum(-1)
        self._divisor = self.size if spec.pooling == "mean" else 1

    def total(self, values: Array) -> Array:
        """For each agent, the sum of `values` [..., agents] over its team."""
        if (self.size == 1).all():
            return values
        if self.together.all():
            return jnp.broadcast_to(values.sum(-1, keepdims=True), values.shape)
        return jnp.where(self.together, values[..., None, :], 0.0).sum(-1)

    def reward(self, reward: Array) -> Array:
        """For each agent, its team's."""
        return self.total(reward) / self._divisor


class Credit:
    """What each agent learns from: its team's reward until the whole team has terminated, or with `own` just its own.

    `reward`, `terminated`, `counted` (the step is one of a living agent) and `decided` (and it was acting) are
    [T, copies, agents].
    """

    def __init__(self, spec: EnvSpec, segment: Segment, own: bool, reward_scale: Array | float) -> None:
        view = segment.view
        self._teams = RewardGroups(spec, own)
        over = self._teams.total(segment.terminated.astype(float)) == self._teams.size
        self._running = ~over[:-1] & ~segment.done[:-1, :, None]
        self._remaining = (view.present & ~segment.terminated)[1:]
        self._waiting = self._remaining & ~view.acting[1:]
        self.reward = reward_scale * self._teams.reward(segment.reward)
        self.terminated = over[1:]
        self.counted = self._running & view.present[:-1] & ~segment.terminated[:-1]
        self.decided = self.counted & view.acting[:-1]

    def mask_for(self, value: Array) -> Array:
        """Which entries count of `value`: [T, copies, agents], or [T, copies, 1] for the one team."""
        return self.counted if value.shape[-1] > 1 else self.counted.any(-1, keepdims=True)

    def item_errors(self, error: Array) -> Array:
        """[copies] the mean size of `error` in each segment."""
        mask = self.mask_for(error)
        return keep(jnp.abs(error), mask).sum((0, 2)) / jnp.maximum(mask.sum((0, 2)), 1)

    def targets(self, next_value: Array, gamma: Array, lam: Array | float, waiting_lam: Array | float = 1.0) -> Array:
        """λ-returns, shaped like `next_value`. An agent that has left has the mean value of its remaining team.

        `waiting_lam` is λ where the agent does not act in the next step: at 1, that step's value is not used.
        """
        width = next_value.shape[-1]
        if width == self.reward.shape[-1]:
            lam = jnp.where(self._waiting, waiting_lam, lam)
            total = self._teams.total(jnp.where(self._remaining, next_value, 0.0))
            mean = total / jnp.maximum(self._teams.total(self._remaining.astype(float)), 1)
            next_value = jnp.where(self._remaining, next_value, mean)
        reward, terminated, running = (array[..., :width] for array in (self.reward, self.terminated, self._running))
        return losses.lambda_returns(reward, terminated, running, next_value, gamma, lam)


class DecisionCredit:
    """`Credit` for single decisions, whose arrays are [decisions, 1]. The replay has pooled and discounted already."""

    def __init__(self, decision: Decision, reward_scale: Array | float) -> None:
        self._discount = decision.discount[:, None]
        self.reward = reward_scale * decision.reward[:, None]
        self.counted = self.decided = decision.valid[:, None]

    def mask_for(self, value: Array) -> Array:
        return self.counted

    def item_errors(self, error: Array) -> Array:
        return keep(jnp.abs(error).mean(-1), self.counted[:, 0])

    def targets(self, next_value: Array, gamma: Array, lam: Array | float = 0.0) -> Array:
        return losses.one_step_returns(self.reward, self._discount, next_value)


def segment_credit(spec: EnvSpec, segment: Segment, own: bool, hyper: Hyper) -> Credit:
    """With the env's shaped reward, for as long as that lasts."""
    reward = rollout.shaped_reward(segment, hyper.get("shaping_weight", 0.0))
    return Credit(spec, segment._replace(reward=reward), own, hyper.get("reward_scale", 1.0))
