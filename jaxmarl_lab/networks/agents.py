"""The agents' networks: an encoder, a recurrent layer, messages and a head; or plain hidden layers."""

import re
from typing import Annotated

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from pydantic import AfterValidator

from envs_native.api import Entities
from jaxmarl_lab.networks.convolutions import Convolutions
from jaxmarl_lab.networks.custom import CLASS_NAME, Named, Torso, TorsoClass, first_carry, is_cell
from jaxmarl_lab.networks.entities import EntityEncoder, Pointers
from jaxmarl_lab.networks.gru import GRU
from jaxmarl_lab.networks.interface import Inputs, Outputs
from jaxmarl_lab.networks.layers import MLP, Linear
from jaxmarl_lab.networks.messages import CommNet, G2ANet, GraphMessages
from jaxmarl_lab.networks.norms import BatchNorm, LayerNorm, Norm
from jaxmarl_lab.networks.transformer import Transformer
from jaxmarl_lab.trees import Hidden

KINDS = ("mlp", "gru", "commnet", "g2anet", "dgn")
RECURRENT = ("gru", "commnet", "g2anet")


def _known(kind: str) -> str:
    if kind not in KINDS and not re.fullmatch(CLASS_NAME, kind):
        raise ValueError(f"should be {', '.join(KINDS)}, or a flax module of your own as module:Class")
    return kind


Kind = Annotated[str, AfterValidator(_known), Named]


class AgentNetwork(nn.Module):
    kind: Kind
    outputs: int
    width: int
    head_layers: int = 0
    exchanges: int = 1
    heads: int = 4
    hard_gates: bool = True
    attention_limit: float | None = None
    agents: int = 0  # their number, if each has its own encoder, recurrent layer and head
    latents: int = 0  # with MAVEN's latent, the last layer is a sum of one for the latent and one for the agent
    identities: int = 0  # the number of agents, if that second term may differ by agent
    starts_at_zero: bool = False
    channels: tuple[int, ...] = (16, 16)  # of the layers that read an image
    grid: bool = False  # that image is one, so they keep every cell
    torso: TorsoClass | None = None  # a user's module, in place of all before the head
    entities: tuple[Entities, ...] = ()  # the lists in the features that it reads as such
    entity_width: int = 0
    norm: Norm = "none"
    dueling: bool = False  # the head's outputs share a further one, the value of the state
    blocks: int = 0  # of a transformer over the agents, whose decoder reads the actions of those before each

    @property
    def autoregressive(self) -> bool:
        return self.blocks > 0

    @nn.nowrap
    def initial_hidden(self, agents: int) -> Hidden:
        if self.torso and is_cell(self.torso):
            return first_carry(self.torso, agents)
        return jnp.zeros((agents, self.width)) if self.kind in RECURRENT else None

    @nn.compact
    def __call__(self, hidden: Hidden, inputs: Inputs) -> Outputs:
        """`hidden` [copies, agents, width] is the state before the first step, for the recurrent kinds."""
        embeddings: list[Array] = []
        if self.entities:
            encoder = EntityEncoder(
                self.entities, self.entity_width, self.agents, self.norm == "batch", name="entities"
            )
            features, embeddings = encoder(inputs.features)
            inputs = inputs._replace(features=features)
        hidden, states = self._through_torso(self.torso, hidden, inputs) if self.torso else self._body(hidden, inputs)
        decoded = states
        if self.blocks:
            assert inputs.action is not None
            transformer = Transformer(self.blocks, self.heads, name="transformer")
            states, decoded = transformer(states, inputs.present, inputs.action)
        head = self._head(decoded, inputs.latent, embeddings)
        if self.dueling:
            head += Linear(1, self.agents, self.starts_at_zero, name="value")(states) - head.mean(-1, keepdims=True)
        return Outputs(head, states, hidden)

    def _activated(self, values: Array, present: Array) -> Array:
        if self.norm == "batch":
            values = BatchNorm()(values, present)
        elif self.norm == "layer":
            values = LayerNorm(self.agents)(values)
        return nn.relu(values)

    def _body(self, hidden: Hidden, inputs: Inputs) -> tuple[Hidden, Array]:
        features = inputs.features
        if self.norm == "batch":
            features = BatchNorm(affine=False)(features, inputs.present)
        encoded = Linear(self.width, self.agents, name="encoder")(features)
        if inputs.image is not None:
            seen = Convolutions(self.channels, self.grid)(inputs.image)
            encoded += Linear(self.width, self.agents, name="sight")(seen)
        waiting = self.param("waiting", nn.initializers.zeros, (self.agents or 1, self.width))
        states = self._activated(encoded + inputs.waiting[..., None] * waiting, inputs.present)
        if self.kind in RECURRENT:
            assert hidden is not None
            states = hidden = GRU(self.width, self.agents, name="memory")(hidden, states, inputs.first)
        if self.kind == "commnet":
            states = CommNet(self.exchanges)(states, inputs.present)
        elif self.kind == "g2anet":
            states = G2ANet(self.hard_gates, self.attention_limit)(states, inputs.present, inputs.noise)
        elif self.kind == "dgn":
            assert inputs.graph is not None
            states = GraphMessages(self.exchanges, self.heads)(states, inputs.graph)
        if self.kind not in RECURRENT:
            states = self._activated(Linear(self.width, self.agents, name="joiner")(states), inputs.present)
        return hidden, states

    def _through_torso(self, module: TorsoClass, hidden: Hidden, inputs: Inputs) -> tuple[Hidden, Array]:
        image = [] if inputs.image is None else [Convolutions(self.channels, self.grid)(inputs.image)]
        features = jnp.concatenate([inputs.features, *image, inputs.waiting[..., None]], -1)
        torso = Torso(module, self.agents, name="torso")
        if is_cell(module):
            return torso(features, inputs.present, hidden, inputs.first)
        return hidden, torso(features, inputs.present)

    def _head(self, states: Array, latent: Array | None, embeddings: list[Array]) -> Array:
        inner = (self.width,) * self.head_layers
        aims = any(group.first_action is not None for group in self.entities)
        if aims and not self.latents:
            states = nn.relu(MLP(inner, self.agents, name="head")(states)) if inner else states
            return Pointers(self.entities, self.outputs, self.agents, self.starts_at_zero)(states, embeddings)
        if not self.latents:
            return MLP((*inner, self.outputs), self.agents, self.starts_at_zero, name="head")(states)
        assert latent is not None
        if inner:
            states = nn.relu(MLP(inner, self.agents, name="head")(states))
        by_latent = Linear(self.latents * self.outputs, self.agents, name="by_latent")(states)
        chosen = jax.nn.one_hot(latent, self.latents)[..., None, :, None]
        by_latent = (by_latent.reshape(*states.shape[:-1], self.latents, -1) * chosen).sum(-2)
        return by_latent + Linear(self.outputs, self.identities, name="by_agent")(states)


class FeedForward(nn.Module):
    """Hidden layers of these `widths`, or a user's module, and a head that starts at zero."""

    widths: tuple[int, ...]
    outputs: int
    torso: TorsoClass | None = None

    @nn.compact
    def __call__(self, hidden: None, inputs: Inputs) -> Outputs:
        states = inputs.features
        if self.torso:
            states = Torso(self.torso, name="torso")(states, inputs.present)
        else:
            for width in self.widths:
                states = nn.relu(Linear(width)(states))
        return Outputs(Linear(self.outputs, starts_at_zero=True, name="head" if self.torso else None)(states), states)
