"""From an env's timestep to a network's inputs. Every learner prepares them here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from envs_native.api import Discrete, Env, Graph, TimeStep
from jaxmarl_lab.algos.common import actions
from jaxmarl_lab.algos.common.devices import ONE_DEVICE, Devices
from jaxmarl_lab.algos.common.moments import Moments
from jaxmarl_lab.losses.masks import keep
from jaxmarl_lab.networks import graphs
from jaxmarl_lab.networks.interface import Inputs, with_index
from jaxmarl_lab.trees import Hidden, Params, PyTree, take


class View(NamedTuple):
    """What the networks may read of one timestep."""

    features: Array  # [agents, F] scaled, and zero for the absent
    present: Array  # [agents]
    acting: Array  # [agents]
    available: Array | None  # [agents, actions]; in a segment never empty, and just one if the agent does not act
    previous: Array | None  # in a segment: [agents] the last action, -1 at first; or [agents, size], zero at first
    age: Array | None  # in a segment: [] steps since the episode began
    global_state: Array | None
    graph: Graph | None
    noise: Array | None
    latent: Array | None = None
    raw: dict[str, Array] | None = None  # the fields that have been normalised, as they were
    image: Array | None = None  # as the env gave it
    action: Array | None = None  # [agents, width] this step's, encoded, for the networks that read it

    @property
    def state(self) -> Array:
        """The env's global state; where it has none, all agents' features side by side, or else their images."""
        if self.global_state is not None:
            return self.global_state
        if self.image is not None and not self.features.shape[-1]:
            return signed_log(jax.lax.collapse(self.image, -4).astype(float))  # a view does not know their scale
        return self.features.reshape(*self.features.shape[:-2], -1)

    def unnormalised(self) -> "View":
        fields: dict[str, PyTree] = self.raw or {}
        return self._replace(**fields, raw=None)


class PolicyCarry(NamedTuple):
    """What a policy takes from one step to the next, in one env copy."""

    hidden: Hidden  # the network's recurrent state, [agents, ...]
    previous: Array
    age: Array
    episode: PyTree = None  # whatever a learner keeps within an episode
    history: graphs.History | None = None


@dataclass(frozen=True, kw_only=True)
class Observer:
    """Prepares what the agents of `env` see. A subclass may add to the view, and keep things in `carry.episode`."""

    env: Env
    segments: bool = True
    """Views will be read in sequence, so each has `previous` and `age`, and an action available to every agent."""
    scale: bool = True
    """Divide the features by the env's `feature_scale`."""
    last_action: bool = False
    agent_index: bool = False
    global_state: bool = True
    normalise: bool = False
    """Standardise the features and the global state by the running statistics in `params["moments"]`."""
    compress: bool = False
    """Take `sign(x) * log1p(abs(x))` of the features."""
    read_edges: bool = False
    """Append the features of an agent's edges to its own."""
    flatten_image: bool = False
    """Append the image to the features, for a network with no convolutions. A view keeps it in its own type."""
    graph: Literal["weighted", "binary"] | None = None
    window: int = 1
    """Steps over which the graph's weights are averaged."""
    window_decay: float = 1.0
    gate_noise: bool = False
    """Draw the logistic noise of G2ANet's gates."""

    @cached_property
    def timestep_shapes(self) -> TimeStep:
        return jax.eval_shape(lambda: self.env.reset(jax.random.key(0))[1])

    def initial_carry(self) -> PolicyCarry:
        spec = self.env.spec
        history = None
        if self.graph and self.window > 1:
            history = graphs.empty_history(jax.eval_shape(graphs.graph_of, self.timestep_shapes), self.window)
        return PolicyCarry(None, actions.blank(spec.action, spec.num_agents), jnp.int32(0), history=history)

    def blank_view(self) -> View:
        """Zeros in the shapes of one step of one copy, [1, 1, ...]."""
        return self.blank_of(lambda first: self.view(None, self.initial_carry(), first))

    def blank_of(self, view_of: Callable[[TimeStep], View]) -> View:
        """Likewise for the view that `view_of` makes of a timestep."""
        return take(optax.tree.zeros_like(jax.eval_shape(view_of, self.timestep_shapes)), (None, None))

    def perceive(
        self, params: Params, key: Array | None, carry: PolicyCarry, timestep: TimeStep
    ) -> tuple[PolicyCarry, View]:
        """The view of one copy. Replay stores it, so acting and learning see the same."""
        return self.complete(params, carry, timestep, self.view(key, carry, timestep))

    def complete(self, params: Params, carry: PolicyCarry, timestep: TimeStep, view: View) -> tuple[PolicyCarry, View]:
        """The part of `perceive` that needs the weights or the history."""
        if carry.history is not None:
            graph = graphs.graph_of(timestep)
            history, graph = graphs.apply_window(carry.history, graph, timestep.present, self.window_decay)
            carry = carry._replace(history=history)
            view = view._replace(graph=graph)
        if view.graph is not None and self.graph == "binary":
            weight = view.graph.weight
            view = view._replace(graph=view.graph._replace(weight=(weight > 0).astype(weight.dtype)))
        return carry, self.normalised(params, view)

    def view(self, key: Array | None, carry: PolicyCarry, timestep: TimeStep) -> View:
        """The rest of it. Without a `key`, gates take their mode."""
        spec = self.env.spec
        obs = timestep.obs
        state = noise = None
        if self.global_state and obs.state is not None:
            state = (obs.state / jnp.asarray(spec.state_scale or 1.0)).reshape(-1)
        if self.gate_noise:
            shape = (spec.num_agents, spec.num_agents - 1)
            noise = jnp.zeros(shape) if key is None else jax.random.logistic(key, shape)
        return View(
            features=self._features(timestep),
            present=timestep.present,
            acting=timestep.acting & timestep.present,
            available=self._available(timestep),
            previous=carry.previous if self.segments else None,
            age=carry.age if self.segments else None,
            global_state=state,
            graph=graphs.among_present(graphs.graph_of(timestep), timestep.present) if self.graph else None,
            noise=noise,
            image=None if obs.image is None else jnp.where(timestep.present[:, None, None, None], obs.image, 0),
        )

    def inputs(self, view: View) -> Inputs:
        """What the network reads of a view, which may have leading axes."""
        spec = self.env.spec
        features = view.features
        image = None if view.image is None else view.image / jnp.asarray(spec.image_scale, float)
        if image is not None and self.flatten_image:
            features = jnp.concatenate([features, jax.lax.collapse(image, -3)], -1)
            image = None
        if self.last_action:
            assert view.previous is not None
            features = jnp.concatenate([features, actions.encode(spec.action, view.previous, view.present)], -1)
        if self.agent_index and not spec.anonymous:
            features = with_index(features)
        return Inputs(
            features=features,
            present=view.present,
            waiting=view.present & ~view.acting,
            first=None if view.age is None else view.age == 0,
            graph=view.graph,
            noise=view.noise,
            latent=view.latent,
            image=image,
            action=view.action,
        )

    def initial_moments(self) -> dict[str, Moments]:
        return {name: Moments.start(values.shape[-1:]) for name, values in self._measured(self.blank_view()).items()}

    def updated_moments(
        self, params: Params, view: View, agents: Array, steps: Array, devices: Devices = ONE_DEVICE
    ) -> dict[str, Moments]:
        """`params["moments"]` with the features of these `agents` and the global states of these `steps` in them."""
        moments = dict(params["moments"])
        for name, values in (view.raw or {}).items():
            moments[name] = moments[name].updated(values, agents if name == "features" else steps, devices)
        return moments

    def normalised(self, params: Params, view: View) -> View:
        raw = self._measured(view)
        if not raw:
            return view
        scaled: dict[str, PyTree] = {name: params["moments"][name].clipped(values) for name, values in raw.items()}
        scaled["features"] = keep(scaled["features"], view.present)
        return view._replace(**scaled, raw=raw)

    def _measured(self, view: View) -> dict[str, Array]:
        fields = {"features": view.features, "global_state": view.global_state} if self.normalise else {}
        return {name: values for name, values in fields.items() if values is not None}

    def _features(self, timestep: TimeStep) -> Array:
        spec = self.env.spec
        graph = timestep.obs.graph
        scale = jnp.asarray(spec.feature_scale if self.scale and spec.feature_scale else 1.0)
        features = (timestep.obs.features / scale).reshape(spec.num_agents, -1)
        if self.read_edges and graph is not None and graph.edges is not None:
            edges = keep(graph.edges, graph.mask).reshape(spec.num_agents, -1)
            features = jnp.concatenate([features, graph.mask, edges], -1)
        features = keep(features, timestep.present)
        return signed_log(features) if self.compress else features

    def _available(self, timestep: TimeStep) -> Array | None:
        space = self.env.spec.action
        available = timestep.obs.action_mask
        if not isinstance(space, Discrete):
            return None
        if not self.segments:
            return available
        if available is None:
            available = jnp.ones((len(timestep.acting), space.n), bool)
        lowest = available.argmax(-1, keepdims=True) == jnp.arange(space.n)
        return lowest | (available & timestep.acting[:, None])


def signed_log(values: Array) -> Array:
    return jnp.sign(values) * jnp.log1p(jnp.abs(values))
