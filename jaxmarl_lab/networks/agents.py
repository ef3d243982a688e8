"""The agents' network of the cooperative learners and PPO: an encoder, a memory, messages, and a head."""

import re
from typing import Annotated, Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from pydantic import AfterValidator

from envs_native.api import Graph
from jaxmarl_lab.networks.custom import CLASS_NAME, Named, Torso, is_cell
from jaxmarl_lab.networks.gru import GRU
from jaxmarl_lab.networks.layers import MLP, Convolutions, Linear
from jaxmarl_lab.networks.messages import CommNet, G2ANet, GraphMessages

KINDS = ("mlp", "gru", "commnet", "g2anet", "dgn")
RECURRENT = ("gru", "commnet", "g2anet")


def _known(kind: str) -> str:
    if kind not in KINDS and not re.fullmatch(CLASS_NAME, kind):
        raise ValueError(f"should be {', '.join(KINDS)}, or a flax module of your own as module:Class")
    return kind


Kind = Annotated[str, AfterValidator(_known), Named]


class Inputs(NamedTuple):
    """Every leaf is [time, copies, ...]."""

    features: Array  # [agents, F]
    present: Array  # [agents]
    waiting: Array  # [agents] present, and without a say in this step
    first: Array  # [] an episode begins here
    graph: Graph | None = None  # for dgn
    noise: Array | None = None  # [agents, agents - 1] for g2anet's gates
    latent: Array | None = None  # [] for a head with `latents`
    image: Array | None = None  # [agents, height, width, channels]


class Outputs(NamedTuple):
    """Every leaf is [time, copies, agents, ...]."""

    head: Array
    states: Array  # what the head read
    hidden: Any  # the memory after each step


class AgentNetwork(nn.Module):
    kind: Kind
    outputs: int
    width: int
    head_layers: int = 0
    exchanges: int = 1
    heads: int = 4
    hard_gates: bool = True
    attention_limit: float | None = None
    owners: int = 0  # the number of agents, if each has its own encoder, memory and head
    latents: int = 0  # with MAVEN's latent, the last layer is a sum of one for the latent and one for the agent
    identities: int = 0  # the number of agents, if that second term may differ by agent
    starts_at_zero: bool = False
    channels: tuple[int, ...] = (16, 16)  # of the layers that read an image
    torso: Any = None  # a user's module, in place of all before the head

    @nn.compact
    def __call__(self, hidden: Array | None, inputs: Inputs) -> Outputs:
        """`hidden` [copies, agents, width] is the memory before the first step, for the kinds that have one."""
        if self.torso:
            return self._through_torso(hidden, inputs)
        encoded = Linear(self.width, self.owners, name="encoder")(inputs.features)
        if inputs.image is not None:
            encoded += Linear(self.width, self.owners, name="sight")(Convolutions(self.channels)(inputs.image))
        waiting = self.param("waiting", nn.initializers.zeros, (self.owners or 1, self.width))
        states = nn.relu(encoded + inputs.waiting[..., None] * waiting)
        if self.kind in RECURRENT:
            assert hidden is not None
            states = hidden = GRU(self.width, self.owners, name="memory")(hidden, states, inputs.first)
        if self.kind == "commnet":
            states = CommNet(self.exchanges)(states, inputs.present)
        elif self.kind == "g2anet":
            states = G2ANet(self.hard_gates, self.attention_limit)(states, inputs.present, inputs.noise)
        elif self.kind == "dgn":
            assert inputs.graph is not None
            states = GraphMessages(self.exchanges, self.heads)(states, inputs.graph)
        if self.kind not in RECURRENT:
            states = nn.relu(Linear(self.width, self.owners, name="joiner")(states))
        return Outputs(self._head(states, inputs.latent), states, hidden)

    def _through_torso(self, hidden: Any, inputs: Inputs) -> Outputs:
        image = [] if inputs.image is None else [Convolutions(self.channels)(inputs.image)]
        features = jnp.concatenate([inputs.features, *image, inputs.waiting[..., None]], -1)
        torso = Torso(self.torso, self.owners, name="torso")
        hidden, states = torso(features, hidden, inputs.first) if is_cell(self.torso) else (None, torso(features))
        return Outputs(self._head(states, inputs.latent), states, hidden)

    def _head(self, states: Array, latent: Array | None) -> Array:
        inner = (self.width,) * self.head_layers
        if not self.latents:
            return MLP((*inner, self.outputs), self.owners, self.starts_at_zero, name="head")(states)
        assert latent is not None
        if inner:
            states = nn.relu(MLP(inner, self.owners, name="head")(states))
        by_latent = Linear(self.latents * self.outputs, self.owners, name="by_latent")(states)
        chosen = jax.nn.one_hot(latent, self.latents)[..., None, :, None]
        by_latent = (by_latent.reshape(*states.shape[:-1], self.latents, -1) * chosen).sum(-2)
        return by_latent + Linear(self.outputs, self.identities, name="by_agent")(states)


def beside(shared: Array, own: Array) -> Array:
    """Join what all agents share [..., S] to each agent's `own` [..., agents, F]."""
    return jnp.concatenate([jnp.broadcast_to(shared[..., None, :], (*own.shape[:-1], shared.shape[-1])), own], -1)


def with_index(own: Array) -> Array:
    """Append to each row of `own` [..., agents, F] which agent it is, one-hot."""
    agents = own.shape[-2]
    return jnp.concatenate([own, jnp.broadcast_to(jnp.eye(agents), (*own.shape[:-1], agents))], -1)
