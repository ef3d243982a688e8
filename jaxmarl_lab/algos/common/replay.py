"""The replay of the off-policy learners: a ring on the device that holds whole segments, or single decisions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Box
from jaxmarl_lab import buffers, rollout
from jaxmarl_lab.algos.base import Hyper
from jaxmarl_lab.algos.common import actions, decisions
from jaxmarl_lab.algos.common.actor import Actor
from jaxmarl_lab.algos.common.credit import Credit, DecisionCredit, RewardGroups, segment_credit
from jaxmarl_lab.algos.common.experience import Rollout, Segment, Values
from jaxmarl_lab.algos.common.inputs import View
from jaxmarl_lab.trees import Batch, Hidden, PyTree, take

Collect = Callable[[int], Rollout]
"""A rollout of so many fresh env copies."""


class Replay(Protocol):
    """Pure functions of a state, which the learner keeps."""

    def init(self) -> PyTree: ...

    def add(self, state: PyTree, experience: Rollout, hyper: Hyper) -> PyTree: ...

    def draw(self, state: PyTree, key: Array, shape: tuple[int, ...]) -> PyTree:
        """Which items to learn from: uniformly, with replacement."""

    def occupancy(self, state: PyTree) -> tuple[buffers.Ring, Array]:
        """For priorities: its ring, and which entries [slots, entries] of that hold an item."""

    def at(self, state: PyTree, slot: Array, entry: Array) -> PyTree:
        """Those items, as `draw` gives them."""

    def gather(self, state: PyTree, drawn: PyTree) -> Batch:
        """The batch of one row of those."""

    def credit(self, batch: Batch, hyper: Hyper) -> Credit | DecisionCredit: ...

    def fresh_batch(self, collect: Collect, key: Array, size: int, hyper: Hyper) -> Batch:
        """A batch of `size` new items, with no state."""


@dataclass(frozen=True)
class SegmentReplay:
    """An item is one copy's rollout of `steps`, so networks may be recurrent and targets may look far ahead."""

    actor: Actor
    capacity: int
    steps: int
    own_reward: bool = False
    precision: str = "float32"
    """In which observations are kept."""

    def init(self) -> buffers.Ring:
        return buffers.init(jax.eval_shape(self._blank_item), self.capacity)

    def add(self, state: buffers.Ring, experience: Rollout, hyper: Hyper) -> buffers.Ring:
        items = _recast(experience.segment.map_views(View.unnormalised), self.precision)
        return buffers.add(state, items, jnp.ones(len(items.done), bool))

    def draw(self, state: buffers.Ring, key: Array, shape: tuple[int, ...]) -> Array:
        return jax.random.randint(key, shape, 0, state.size)

    def occupancy(self, state: buffers.Ring) -> tuple[buffers.Ring, Array]:
        return state, jnp.arange(self.capacity)[:, None] < state.size

    def at(self, state: buffers.Ring, slot: Array, entry: Array) -> Array:
        return slot

    def gather(self, state: buffers.Ring, drawn: Array) -> Segment:
        return _recast(take(state.items, drawn), "float32")

    def credit(self, batch: Segment, hyper: Hyper) -> Credit:
        return segment_credit(self.actor.observer.env.spec, batch, self.own_reward, hyper)

    def fresh_batch(self, collect: Collect, key: Array, size: int, hyper: Hyper) -> Segment:
        return collect(size).segment

    def _blank_item(self) -> Segment:
        """Tracing a rollout for these shapes would cost a second."""
        observer = self.actor.observer
        view = jax.tree.map(lambda leaf: jnp.repeat(leaf, self.steps + 1, 0), observer.blank_view())
        reward = jnp.zeros(view.present[1:].shape)
        shaping = None if observer.timestep_shapes.shaping is None else reward
        hidden = take(self.actor.blank_hidden(), None)
        segment = Segment(hidden, view, view.previous[1:], reward, view.present, view.age > 0, shaping=shaping)
        return take(_recast(segment, self.precision), 0)


def _recast(segment: Segment, dtype: str) -> Segment:
    """Between a batch and the ring's items: time and copies change places, and observations become `dtype`."""

    def cast(values: Array) -> Array:
        most = jnp.finfo(dtype).max
        return (jnp.clip(values, -most, most) if most < jnp.finfo(values.dtype).max else values).astype(dtype)

    features, state = jax.tree.map(cast, (segment.view.features, segment.view.global_state))
    segment = segment._replace(view=segment.view._replace(features=features, global_state=state))
    return jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), segment)


class DecisionBatch(NamedTuple):
    """Leaves are [decisions, ...]. The views are of all agents."""

    before: View
    after: View
    agent: Array
    heir: Array  # whose value follows: the agent's own, or once it has left that of a teammate
    decision: decisions.Decision
    importance: Array | None = None  # from a prioritised replay, each one's weight in the loss

    @property
    def action(self) -> Array:
        """The deciding agent's: [decisions, 1], or [decisions, 1, width] encoded where the views hold actions."""
        if self.before.action is None:
            return self.decision.action[:, None]
        return self.before.action[jnp.arange(len(self.agent)), self.agent, None]

    def map_views(self, function: Callable[[View], View]) -> "DecisionBatch":
        return self._replace(before=function(self.before), after=function(self.after))

    def before_and_after(self, function: Callable[[Hidden, View], Values]) -> tuple[Values, Values]:
        return function(None, self.before), function(None, self.after)


@dataclass(frozen=True)
class DecisionReplay:
    """An item is one agent's step from one of its actions to its next; see `decisions`. Capacity counts frames."""

    actor: Actor
    capacity: int
    copies: int
    own_reward: bool = True
    hand_over: bool = False
    """The last decision of an agent that leaves goes on to its teammates' future."""
    joint_actions: bool = False
    """Keep what all agents did in each view's `action`, for a critic. Continuous actions are always kept so."""

    @property
    def teams(self) -> RewardGroups:
        return RewardGroups(self.actor.observer.env.spec, self.own_reward)

    def init(self) -> decisions.Frames:
        agents = self.actor.observer.env.spec.num_agents
        view = take(self.actor.observer.blank_view(), (0, 0))
        return decisions.init(
            self._kept(view, actions.blank(self.actor.space, agents)), self.copies, agents, self.capacity
        )

    def reward(self, experience: Rollout, hyper: Hyper) -> Array:
        """[T, copies, agents] what each agent is credited with on arriving in each slot."""
        return self.teams.reward(rollout.shaped_reward(experience.timestep, hyper.get("shaping_weight", 0.0))[:-1])

    def add(self, state: decisions.Frames, experience: Rollout, hyper: Hyper) -> decisions.Frames:
        timestep, view, action = take((experience.timestep, experience.view, experience.output.action), slice(-1))
        timestep = timestep._replace(reward=self.reward(experience, hyper))
        index = jnp.zeros(view.acting.shape, jnp.int32) if self._keeps_joint else action
        teammates = self.teams.together if self._hands_over else None
        return decisions.add(state, self._kept(view, action), timestep, index, hyper["gamma"], teammates)

    def draw(self, state: decisions.Frames, key: Array, shape: tuple[int, ...]) -> decisions.Sample:
        return decisions.sample(key, state, shape)

    def occupancy(self, state: decisions.Frames) -> tuple[buffers.Ring, Array]:
        return state.frames, state.frames.items.closed.valid

    def at(self, state: decisions.Frames, slot: Array, entry: Array) -> decisions.Sample:
        return decisions.sample_at(state, slot, entry)

    def gather(self, state: decisions.Frames, drawn: decisions.Sample) -> DecisionBatch:
        before = take(state.frames.items.view, drawn.before)
        after = take(state.frames.items.view, drawn.after)
        heir = drawn.agent
        if self._hands_over:
            is_itself = jnp.arange(after.acting.shape[-1]) == drawn.agent[:, None]
            rank = 4 * after.acting + 2 * after.present + is_itself
            heir = jnp.where(jnp.asarray(self.teams.together)[drawn.agent], rank, -1).argmax(-1)
        return DecisionBatch(before, after, drawn.agent, heir, drawn.decision)

    def credit(self, batch: DecisionBatch, hyper: Hyper) -> DecisionCredit:
        return DecisionCredit(batch.decision, hyper.get("reward_scale", 1.0))

    def fresh_batch(self, collect: Collect, key: Array, size: int, hyper: Hyper) -> DecisionBatch:
        experience = collect(self.copies)
        small = replace(self, capacity=experience.timestep.done.size)
        state = small.add(small.init(), experience, hyper)
        return small.gather(state, small.draw(state, key, (size,)))

    @property
    def _keeps_joint(self) -> bool:
        return self.joint_actions or isinstance(self.actor.space, Box)

    @property
    def _hands_over(self) -> bool:
        return self.hand_over and bool((self.teams.size > 1).any())

    def _kept(self, view: View, action: Array) -> View:
        joint = actions.encode(self.actor.space, action, view.acting) if self._keeps_joint else None
        return view.unnormalised()._replace(action=joint)
