"""What an actor collects: a rollout, and the segment of it that losses read."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Env, TimeStep
from envs_native.capabilities import PoolsMetrics
from jaxmarl_lab import rollout
from jaxmarl_lab.algos.common.actor import PolicyOutput, Sampled
from jaxmarl_lab.algos.common.devices import Devices
from jaxmarl_lab.algos.common.inputs import PolicyCarry, View
from jaxmarl_lab.trees import Hidden, Logs, PyTree, take

Values = TypeVar("Values")


class Segment(NamedTuple):
    """T slots of each copy's stream and the timestep after them. Leaves are [time, copies, ...].

    It may hold several episodes, and begin or end within one. The slot of an episode's final timestep is no step.
    """

    hidden: Hidden  # [1] the networks' recurrent state before the first slot
    view: View  # [T + 1]
    action: Array  # [T]
    reward: Array  # [T, copies, agents] for that action
    terminated: Array  # [T + 1, copies, agents]
    done: Array  # [T + 1, copies]
    watched: PyTree = None  # [T] what the learner noted of the env's state
    shaping: Array | None = None  # like `reward`, where the env has a shaped one
    importance: Array | None = None  # [copies] from a prioritised replay, each one's weight in the loss

    def map_views(self, function: Callable[[View], View]) -> "Segment":
        return self._replace(view=function(self.view))

    def before_and_after(self, function: Callable[[Hidden, View], Values]) -> tuple[Values, Values]:
        """`function` of the views before each action, and of those after it."""
        values = function(self.hidden, self.view)
        return take(values, slice(-1)), take(values, slice(1, None))


class Rollout(NamedTuple):
    """Like a `Segment`, with all that was seen and chosen on each of its T + 1 timesteps."""

    hidden: Hidden
    timestep: TimeStep
    view: View
    output: PolicyOutput
    watched: PyTree

    @property
    def segment(self) -> Segment:
        timestep = self.timestep
        reward, shaping = take((timestep.reward, timestep.shaping), slice(1, None))
        action = self.output.action[:-1]
        return Segment(
            self.hidden, self.view, action, reward, timestep.terminated, timestep.done, self.watched, shaping
        )


class Behaviour(NamedTuple):
    """The policy that collects: an actor's `initial_carry`, and its `sample` with the weights and epsilon given."""

    initial_carry: Callable[[Array], PolicyCarry]
    sample: Callable[[Array, PolicyCarry, TimeStep], Sampled]


def collect(
    env: Env, behaviour: Behaviour, key: Array, copies: rollout.Copies, steps: int, watch: rollout.Watch | None = None
) -> tuple[rollout.Copies, Rollout]:
    """`key` only serves the choice on the last timestep, which the next rollout makes anew."""
    has_score = env.spec.score != "return" and not isinstance(env, PoolsMetrics)

    def note(state: PyTree) -> tuple[PyTree, Array | None]:
        return watch and watch(state), env.metrics(state).get(env.spec.score) if has_score else None

    sample = jax.jit(behaviour.sample, inline=True)  # so that it is traced once
    after, trajectory = rollout.collect(env, behaviour.initial_carry, sample, copies, steps, note)
    devices = Devices.current()
    last_keys = devices.own(jax.random.split(key, len(copies.key) * devices.count))
    last = after.timestep, sample(last_keys, after.carry, after.timestep)[2]
    timestep, (view, output) = jax.tree.map(
        lambda slots, final: jnp.concatenate([slots, final[None]]), (trajectory.timestep, trajectory.record), last
    )
    watched, score = trajectory.watched
    return after, Rollout(take(copies.carry.hidden, None), timestep, view, output._replace(score=score), watched)


def episode_logs(env: Env, segment: Segment, output: PolicyOutput) -> Logs:
    """The mean score of the training episodes that ended in a rollout; NaN if none did."""
    if output.score is None:
        return {}
    ended = segment.done[:-1]
    total, count = Devices.current().sum((jnp.where(ended, output.score, 0.0).sum(), ended.sum()))
    return {env.spec.score: total / count}
