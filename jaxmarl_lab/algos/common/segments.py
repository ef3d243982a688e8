"""A stretch of experience as the cooperative learners and PPO read it, and who is credited with which reward."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.api import EnvSpec, Graph
from jaxmarl_lab import losses


class View(NamedTuple):
    """What the networks may read of one timestep."""

    features: Array  # [agents, F] scaled, and zero for the absent
    present: Array  # [agents]
    acting: Array  # [agents]
    available: Array | None  # [agents, actions] never empty; just one for an agent that has no say
    previous: Array  # [agents] the last action, -1 at first; or [agents, size], zero at first
    age: Array  # [] steps since the episode began
    global_state: Array | None
    graph: Graph | None
    noise: Array | None
    latent: Array | None = None
    raw: dict[str, Array] | None = None  # the fields that a learner has normalised, as they were
    image: Array | None = None  # as the env gave it

    @property
    def state(self) -> Array:
        """The env's global state; where it has none, all agents' features side by side."""
        return self.features.reshape(*self.age.shape, -1) if self.global_state is None else self.global_state


class Segment(NamedTuple):
    """T slots of each copy's stream and the timestep after them. Leaves are [time, copies, ...].

    It may hold several episodes, and begin or end within one. The slot of an episode's final timestep is no step.
    """

    hidden: Any  # [1] the networks' memory before the first slot
    view: View  # [T + 1]
    action: Array  # [T]
    reward: Array  # [T, copies, agents] for that action
    terminated: Array  # [T + 1, copies, agents]
    done: Array  # [T + 1, copies]
    watched: Any = None  # [T] what the learner noted of the env's state
    shaping: Array | None = None  # like `reward`, where the env has a shaped one


class Credit:
    """What each agent learns from: its team's reward until the whole team has terminated, or with `own` just its own.

    `reward`, `terminated`, `counted` (the step is one of a living agent) and `decided` (and it had a say) are
    [T, copies, agents].
    """

    def __init__(self, spec: EnvSpec, segment: Segment, own: bool, reward_scale: Array) -> None:
        self._teams = np.arange(spec.num_agents) if own else np.array(spec.teams or [0] * spec.num_agents)
        size = np.bincount(self._teams)[self._teams]
        over = self._pool(segment.terminated.astype(float)) == size
        self.reward = reward_scale * self._pool(segment.reward) / (size if spec.pooling == "mean" else 1)
        self.terminated, self._running = over[1:], ~over[:-1] & ~segment.done[:-1, :, None]
        self._remaining = (segment.view.present & ~segment.terminated)[1:]
        self._waiting = self._remaining & ~segment.view.acting[1:]
        self.counted = self._running & segment.view.present[:-1] & ~segment.terminated[:-1]
        self.decided = self.counted & segment.view.acting[:-1]

    def mask_for(self, value: Array) -> Array:
        """Which entries count of `value`: [T, copies, agents], or [T, copies, 1] for the one team."""
        return self.counted if value.shape[-1] > 1 else self.counted.any(-1, keepdims=True)

    def targets(self, next_value: Array, gamma: Array, lam: Array | float, waiting_lam: Array | float = 1.0) -> Array:
        """λ-returns, shaped like `next_value`. An agent that has left is worth the mean of its remaining team.

        `waiting_lam` is λ where the agent has no say in the next step: at 1, that step's value is not used.
        """
        width = next_value.shape[-1]
        if width == len(self._teams):
            lam = jnp.where(self._waiting, waiting_lam, lam)
            total = self._pool(jnp.where(self._remaining, next_value, 0.0))
            mean = total / jnp.maximum(self._pool(self._remaining.astype(float)), 1)
            next_value = jnp.where(self._remaining, next_value, mean)
        reward, terminated, running = (array[..., :width] for array in (self.reward, self.terminated, self._running))
        return losses.lambda_returns(reward, terminated, running, next_value, gamma, lam)

    def _pool(self, values: Array) -> Array:
        """For each agent, the sum of `values` [..., agents] over its team."""
        count = len(set(self._teams))
        if count == len(self._teams):
            return values
        if count == 1:
            return jnp.broadcast_to(values.sum(-1, keepdims=True), values.shape)
        return jnp.where(self._teams[:, None] == self._teams, values[..., None, :], 0.0).sum(-1)
