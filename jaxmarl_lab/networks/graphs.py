"""Preparing a neighbour graph for a network: the adjacency window, and one agent's receptive field."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Graph, TimeStep
from jaxmarl_lab.trees import Tree, take


def graph_of(timestep: TimeStep) -> Graph:
    """The env's graph; where it has none, everybody hears everybody."""
    if timestep.obs.graph is not None:
        return timestep.obs.graph
    others = ~jnp.eye(len(timestep.present), dtype=bool)
    return Graph(others, others.astype(float))


def among_present(graph: Graph, present: Array) -> Graph:
    """Cut every link to or from an agent that is absent."""
    heard = present[None, :] if graph.neighbours is None else present[graph.neighbours]
    mask = graph.mask & heard & present[:, None]
    return graph._replace(mask=mask, weight=jnp.where(mask, graph.weight, 0.0))


class History(NamedTuple):
    """The graphs of an episode's last steps, newest first."""

    weight: Array  # [steps, agents, K]
    neighbours: Array | None  # [steps, agents, K]
    filled: Array  # [steps] the episode has been this long


def empty_history(example: Graph, window: int) -> History:
    def blank(leaf: Array) -> Array:
        return jnp.zeros((window - 1, *leaf.shape), leaf.dtype)

    return History(blank(example.weight), jax.tree.map(blank, example.neighbours), jnp.zeros(window - 1, bool))


def apply_window(history: History, graph: Graph, present: Array, decay: float) -> tuple[History, Graph]:
    """Average each link's weight over the window: Σ decay^k c(t - k) / Σ decay^k, over the steps there have been.

    A sparse graph keeps today's neighbours, and a neighbour that was not listed on some step had weight zero then.
    """
    newest = History(jnp.where(graph.mask, graph.weight, 0.0), graph.neighbours, jnp.ones((), bool))
    window = jax.tree.map(lambda new, old: jnp.concatenate([new[None], old]), newest, history)
    past = window.weight
    if graph.neighbours is not None:
        slots = range(past.shape[-1])
        same = [window.neighbours[..., slot, None] == graph.neighbours for slot in slots]
        past = sum(jnp.where(same[slot], past[..., slot, None], 0.0) for slot in slots)
    share = decay ** jnp.arange(len(past)) * window.filled
    weight = sum(share[age] * past[age] for age in range(len(past))) / share.sum()
    return take(window, slice(-1)), among_present(
        graph._replace(mask=graph.mask | (weight > 0), weight=weight), present
    )


def focus(rows: Tree, graph: Graph, agent: Array, layers: int) -> tuple[Tree, Graph]:
    """All that `layers` rounds of attention need of `rows` [agents, ...] for one agent, which becomes row 0.

    A sparse graph is unrolled breadth first into a tree, whose size does not depend on the number of agents: the
    neighbours of row r are the K rows from 1 + rK on. A dense graph is only reordered.
    """
    if graph.neighbours is None:
        order = (agent + jnp.arange(len(graph.mask))) % len(graph.mask)
        return take(rows, order), jax.tree.map(lambda table: table[order][:, order], graph)
    levels = [agent[None]]
    for _ in range(layers):
        levels.append(graph.neighbours[levels[-1]].reshape(-1))
    nodes = jnp.concatenate(levels)
    return take(rows, nodes), take(graph, nodes[: -len(levels[-1])])


def align_slots(before: Graph, after: Graph, logits_after: Array) -> tuple[Array, Array]:
    """Put one agent's later attention logits [slots, heads] in its earlier order of slots, and mark the common slots.

    `before` and `after` are row 0 of two focused graphs, so slot 0 of the logits is the agent itself.
    """
    if before.neighbours is None or after.neighbours is None:
        return logits_after, (before.mask & after.mask).at[0].set(True)
    same = (before.neighbours[:, None] == after.neighbours) & after.mask
    return logits_after[jnp.append(0, 1 + same.argmax(-1))], jnp.append(True, before.mask & same.any(-1))
