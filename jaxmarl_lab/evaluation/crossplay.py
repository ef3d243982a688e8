"""Cross-play: a team whose agents come from two policies that were trained apart."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.api import TimeStep
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.algos.common.actor import Actor
from jaxmarl_lab.evaluation.episodes import Controller
from jaxmarl_lab.trees import Carry, Params, PyTree, select


class Member(NamedTuple):
    """One policy, as weights of `mixed_team`."""

    kind: PyTree  # which of its algorithms
    params: tuple[Params, ...]  # for each of them; those of the other kinds are only there for their shapes


def mixed_team(algorithms: Sequence[Algorithm], of_first: np.ndarray) -> Controller:
    """Its weights are a pair of `Member`s, so one program serves all pairs. The first plays the agents `of_first`.

    Each policy chooses for all agents, with a carry of its own, and only its own agents' actions are used. That is
    right where no agent's choice reads another's inputs or actions. Both draw with the keys that one alone would have.
    """

    def initial_carry(key: Array) -> Carry:
        return ([algorithm.initial_carry(key) for algorithm in algorithms],) * 2

    def choose(member: Member, keys: Array, carries: Carry, timestep: TimeStep) -> tuple[Carry, Array]:
        chosen = [
            algorithm.act_batch(params, keys, carry, timestep)
            for algorithm, params, carry in zip(algorithms, member.params, carries, strict=True)
        ]
        return [carry for carry, _ in chosen], jnp.stack([action for _, action in chosen])[member.kind]

    def act(pair: Params, keys: Array, carry: Carry, state: PyTree, timestep: TimeStep) -> tuple[Carry, Array]:
        first_carry, first = choose(pair[0], keys, carry[0], timestep)
        second_carry, second = choose(pair[1], keys, carry[1], timestep)
        return (first_carry, second_carry), select(jnp.asarray(of_first)[None], first, second)

    return Controller(initial_carry, act)


def coupling(algorithm: Algorithm, params: Params, of_first: np.ndarray) -> str | None:
    """Why the agents `of_first` cannot be taken apart from the others, if they cannot. `params` are one seed's."""
    if getattr(algorithm, "independent_agents", False):
        return None
    actor = getattr(algorithm, "actor", None)
    if not isinstance(actor, Actor):
        return "it is not known to choose for each agent by itself. If it does, give it `independent_agents = True`"
    if actor.autoregressive:
        return "one decoder chooses all its agents' actions in turn"
    view = getattr(algorithm, "blank_view", actor.observer.blank_view)()
    if view.latent is not None:
        return "its agents act on one latent that they share"
    everyone = jnp.ones_like(view.present)

    def leaks(poisoned: Array) -> Array:
        """Whatever the weights are, NaN in what some agents see reaches all that reads it."""
        features = jnp.where(poisoned[:, None], jnp.nan, view.features)
        image = None if view.image is None else jnp.where(poisoned[:, None, None, None], jnp.nan, view.image)
        shown = view._replace(features=features, image=image, present=everyone, acting=everyone)
        outputs = actor.forward(params, actor.blank_hidden(), shown, mode="act")
        leaves = jax.tree.leaves((outputs.head, outputs.hidden))
        reached = jnp.stack([jnp.isnan(leaf).reshape(len(poisoned), -1).any(1) for leaf in leaves])
        return (reached & ~poisoned).any()

    if view.graph is not None or jax.jit(jax.vmap(leaks))(np.stack([of_first, ~of_first])).any():
        return "its agents pass each other messages, which mean nothing to those of another seed"
    return None
