"""Replay of decisions: from a step on which an agent acted to the next on which it acts, or its episode ends.

Rewards in between are discounted and summed, so value flows through the steps on which the agent does not act, and no
network runs on them. Where everybody always acts, this is ordinary one-step replay.

The ring holds *frames*: what all agents saw on a step on which some decision opened or closed. A decision is filed
in the frame that closes it, and points back to the frame that opened it, so no observation is stored twice.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.api import TimeStep
from jaxmarl_lab import buffers
from jaxmarl_lab.trees import PyTree, select, take


class Decision(NamedTuple):
    valid: Array
    opened: Array  # serial number of the frame in which the action was chosen
    action: Array
    reward: Array  # discounted sum since then
    discount: Array  # gamma to the power of the steps since then; zero once terminated


class Frame(NamedTuple):
    view: PyTree  # whatever the network reads
    closed: Decision  # [agents]
    closed_count: Array  # [] how many of them are valid


class Frames(NamedTuple):
    frames: buffers.Ring
    pending: Decision  # [copies, agents] still open


class Sample(NamedTuple):
    before: Array  # slot of the opening frame
    after: Array  # slot of the closing frame
    agent: Array
    decision: Decision


def init(view: PyTree, copies: int, agents: int, capacity: int) -> Frames:
    """An empty replay for frames whose view is shaped like `view`."""
    pending = Decision(*(jnp.zeros((copies, agents), kind) for kind in (bool, jnp.uint32, jnp.int32, float, float)))
    return Frames(buffers.init(Frame(view, take(pending, 0), jnp.int32(0)), capacity), pending)


def add(
    replay: Frames, view: PyTree, timestep: TimeStep, action: Array, gamma: Array, teammates: np.ndarray | None = None
) -> Frames:
    """File a rollout, whose arguments are all [time, copies, ...].

    With `teammates` [agents, agents], the future is the team's: the last decision of an agent that has left closes
    when a teammate next acts, and keeps its discount until the whole team has terminated.
    """

    def follow(carry: tuple[Decision, Array], now: tuple[TimeStep, Array]) -> tuple[PyTree, tuple[Decision, Array]]:
        pending, written = carry
        timestep, action = now
        ended = timestep.terminated
        resumes = timestep.acting
        if teammates is not None:
            ended = (timestep.terminated[:, None] | ~teammates).all(-1)
            teammate_acts = ((timestep.acting & ~timestep.terminated)[:, None] & teammates).any(-1)
            resumes = jnp.where(timestep.terminated, teammate_acts, timestep.acting)
        pending = pending._replace(
            reward=pending.reward + pending.discount * timestep.reward,
            discount=jnp.where(ended, 0.0, pending.discount * gamma),
        )
        closes = pending.valid & (resumes | ended | timestep.truncated[:, None])
        opens = timestep.acting & ~timestep.terminated & ~timestep.truncated[:, None]
        keep = (opens | closes).any(-1)
        serial = written + jnp.cumsum(keep, dtype=jnp.uint32) - 1
        fresh = Decision(opens, serial[:, None], action, jnp.zeros(()), jnp.ones(()))
        still_open = select(opens, fresh, pending._replace(valid=pending.valid & ~closes))
        return (still_open, written + keep.sum(dtype=jnp.uint32)), (pending._replace(valid=closes), keep)

    (pending, _), (closed, keep) = jax.lax.scan(follow, (replay.pending, replay.frames.written), (timestep, action))
    frames = Frame(view, closed, closed.valid.sum(-1, dtype=jnp.int32))
    frames = jax.tree.map(lambda leaf: leaf.reshape(keep.size, *leaf.shape[2:]), frames)
    return Frames(buffers.add(replay.frames, frames, keep.reshape(-1)), pending)


def sample(key: Array, replay: Frames, shape: tuple[int, ...]) -> Sample:
    """Draw decisions uniformly, with replacement. One whose opening frame has been overwritten is not `valid`."""
    stored: Frame = replay.frames.items
    after, rank = buffers.sample_entries(key, stored.closed_count, shape)
    agent = jnp.argmax(jnp.cumsum(stored.closed.valid[after], -1) > rank[..., None], -1)
    return sample_at(replay, after, agent)


def sample_at(replay: Frames, after: Array, agent: Array) -> Sample:
    """The decision of `agent` that the frame in slot `after` closes."""
    decision = take(replay.frames.items.closed, (after, agent))
    before, kept = buffers.locate(replay.frames, decision.opened)
    return Sample(before, after, agent, decision._replace(valid=decision.valid & kept))
