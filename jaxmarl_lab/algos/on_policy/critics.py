"""PPO's critics: a head on the agents' network, or a network of its own. Either may see the global state."""

from dataclasses import dataclass, replace
from typing import Protocol

import jax
import jax.numpy as jnp
from jax import Array

from jaxmarl_lab.algos.common import team_parts
from jaxmarl_lab.algos.common.inputs import Observer, View
from jaxmarl_lab.algos.on_policy.ppo_config import PPOConfig
from jaxmarl_lab.networks import statistics
from jaxmarl_lab.networks.critics import CentralHead
from jaxmarl_lab.networks.interface import Inputs, Network, beside
from jaxmarl_lab.networks.layers import MLP
from jaxmarl_lab.trees import Hidden, Params, take


class ValueCritic(Protocol):
    """`view` is [time, copies, ...], and `states` are those of the agents' network over it."""

    def init(self, key: Array, view: View, states: Array) -> Params: ...

    def blank_hidden(self, copies: int) -> Hidden:
        """Its recurrent state at the start of an episode, [1, copies, agents, ...]."""

    def values(
        self, weights: Params, hidden: Hidden, view: View, states: Array | None, mode: statistics.Mode = "track"
    ) -> tuple[Array, Hidden]:
        """Each agent's value in the critic's own units, and its recurrent state after each step."""


@dataclass(frozen=True)
class HeadCritic:
    network: Network
    central: bool

    def init(self, key: Array, view: View, states: Array) -> Params:
        return statistics.init(self.network, key, *self._inputs(view, states))

    def blank_hidden(self, copies: int) -> Hidden:
        return None

    def values(
        self, weights: Params, hidden: Hidden, view: View, states: Array | None, mode: statistics.Mode = "track"
    ) -> tuple[Array, Hidden]:
        return self.network.apply(weights, *self._inputs(view, states))[..., 0], None

    def _inputs(self, view: View, states: Array | None) -> list[Array | None]:
        return [states, view.state] if self.central else [states]


@dataclass(frozen=True)
class SeparateCritic:
    network: Network
    observer: Observer
    central: bool

    def init(self, key: Array, view: View, states: Array) -> Params:
        return statistics.init(self.network, key, take(self.blank_hidden(1), 0), self._inputs(view))

    def blank_hidden(self, copies: int) -> Hidden:
        hidden = self.network.initial_hidden(self.observer.env.spec.num_agents)
        return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (1, copies, *leaf.shape)), hidden)

    def values(
        self, weights: Params, hidden: Hidden, view: View, states: Array | None, mode: statistics.Mode = "track"
    ) -> tuple[Array, Hidden]:
        outputs = statistics.apply(self.network, weights, take(hidden, 0), self._inputs(view), mode=mode)
        return outputs.head[..., 0], outputs.hidden

    def _inputs(self, view: View) -> Inputs:
        inputs = self.observer.inputs(view)
        if not self.central:
            return inputs
        image = inputs.image if view.global_state is None else None  # which the state makes needless
        return inputs._replace(features=beside(view.state, inputs.features), image=image)


def value_critic(config: PPOConfig, observer: Observer) -> ValueCritic:
    """The one that `config.critic` names."""
    spec = observer.env.spec
    like_the_agents = team_parts.network(config, spec, starts_at_zero=True)
    agents = like_the_agents.agents
    if config.critic == "head":
        return HeadCritic(MLP((*[config.hidden] * config.head_layers, 1), agents, starts_at_zero=True), central=False)
    if config.critic == "central_head":
        in_state = spec.state_entities if config.entity_width else ()
        return HeadCritic(CentralHead(config.hidden, in_state, config.entity_width, agents), central=True)
    central = config.critic == "central"
    before = observer.blank_view().state.shape[-1] if central and like_the_agents.entities else 0
    entities = tuple(
        replace(group, start=before + group.start, first_action=None) for group in like_the_agents.entities
    )
    return SeparateCritic(like_the_agents.clone(outputs=1, entities=entities), observer, central)
