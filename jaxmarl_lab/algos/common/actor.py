"""The agents' network, and acting with it: from a timestep to its inputs, a distribution, and an action."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from envs_native.api import Box, Discrete, Env, TimeStep
from jaxmarl_lab.algos.common.distributions import Categorical, Distribution, Gaussian
from jaxmarl_lab.algos.common.segments import Segment, View
from jaxmarl_lab.algos.common.team_config import TeamConfig
from jaxmarl_lab.networks import custom, fresh_params, graphs
from jaxmarl_lab.networks.agents import RECURRENT, AgentNetwork, Inputs, Outputs, with_index
from jaxmarl_lab.trees import size_in_bytes, take


class PolicyCarry(NamedTuple):
    """The policy's carry in one env copy."""

    hidden: Array | None  # [agents, width]
    previous: Array
    age: Array
    episode: Any = None  # whatever a learner keeps for a whole episode


class PolicyOutput(NamedTuple):
    action: Array
    log_prob: Array
    states: Array  # what the network's head read
    episode: Any
    score: Array | None = None  # [T] of the episode so far, where the env's score is one of its own metrics


class Actor:
    """For the agents of one env. `params["agents"]` are the weights of `network`."""

    def __init__(self, config: TeamConfig, env: Env[Any], **network: Any) -> None:
        spec = env.spec
        self.config, self.env = config, env
        self.actions: str = config.actions
        self.network = AgentNetwork(
            kind=config.network,
            outputs=spec.action.n if isinstance(spec.action, Discrete) else spec.action.size,
            width=config.hidden,
            channels=config.channels,
            head_layers=config.head_layers,
            exchanges=config.exchanges,
            heads=config.heads,
            hard_gates=config.hard_gates,
            attention_limit=config.attention_limit,
            owners=0 if config.share_parameters else spec.num_agents,
            torso=custom.load_torso(config.network, config.has_memory),
            **network,
        )
        self._start = jax.eval_shape(lambda: env.reset(jax.random.key(0)))

    def policy(self, params: Any, head: Array, view: View, epsilon: Array | None) -> Distribution:
        """What the agents draw their actions from. Here the network's `head` gives logits, or a Gaussian's mean."""
        if view.available is None:
            return Gaussian(head, jnp.broadcast_to(self.log_std(params), head.shape))
        return Categorical.of(head, view.available, epsilon)

    def log_prob(self, params: Any, segment: Segment) -> Array:
        """[T, copies, agents] of the actions in `segment`, under the policy of `params`."""
        view = take(segment.view, slice(-1))
        return self.policy(params, self.forward(params, segment.hidden, view).head, view, None).log_prob(segment.action)

    def log_std(self, params: Any) -> Array:
        """The floor is added and not clipped to, so that the gradient never stops."""
        floor = self.config.min_std
        return jnp.log(floor + jnp.exp(params["log_std"])) if floor else params["log_std"]

    def agent_params(self, key: Array) -> dict[str, Any]:
        """Fresh weights of all that acts."""
        view = self.blank_view()
        params = {"agents": fresh_params(self.network, key, self.blank_hidden(), self.inputs(view))}
        if isinstance(self.env.spec.action, Box):
            own = (self.network.owners,) if self.network.owners else ()
            params["log_std"] = jnp.full((*own, self.network.outputs), self.config.first_log_std, float)
        return params

    def initial_carry(self, key: Array | None) -> PolicyCarry:
        spec = self.env.spec
        hidden = jnp.zeros((spec.num_agents, self.config.hidden)) if self.config.network in RECURRENT else None
        if custom.is_cell(self.network.torso):
            hidden = custom.first_carry(self.network.torso, spec.num_agents)
        if isinstance(spec.action, Box):
            return PolicyCarry(hidden, jnp.zeros((spec.num_agents, spec.action.size)), jnp.int32(0))
        return PolicyCarry(hidden, jnp.full(spec.num_agents, -1, jnp.int32), jnp.int32(0))

    def view(self, key: Array | None, memory: PolicyCarry, timestep: TimeStep) -> View:
        """Without a `key`, g2anet's gates take their mode."""
        spec, obs, config = self.env.spec, timestep.obs, self.config
        agents, present = spec.num_agents, timestep.present
        features = (obs.features / jnp.asarray(spec.feature_scale or 1.0)).reshape(agents, -1)
        available = noise = None
        if isinstance(spec.action, Discrete):
            available = jnp.ones((agents, spec.action.n), bool) if obs.action_mask is None else obs.action_mask
            lowest = available.argmax(-1, keepdims=True) == jnp.arange(spec.action.n)
            available = lowest | (available & timestep.acting[:, None])
        if config.network == "g2anet" and config.hard_gates:
            noise = jnp.zeros((agents, agents - 1)) if key is None else jax.random.logistic(key, (agents, agents - 1))
        return View(
            features=jnp.where(present[:, None], features, 0.0),
            present=present,
            acting=timestep.acting & present,
            available=available,
            previous=memory.previous,
            age=memory.age,
            global_state=None if obs.state is None else (obs.state / jnp.asarray(spec.state_scale or 1.0)).reshape(-1),
            graph=graphs.among_present(graphs.graph_of(timestep), present) if config.network == "dgn" else None,
            noise=noise,
            image=None if obs.image is None else jnp.where(present[:, None, None, None], obs.image, 0),
        )

    def perceive(
        self, params: Any, key: Array | None, memory: PolicyCarry, timestep: TimeStep
    ) -> tuple[PolicyCarry, View]:
        """The `view` of one copy. A learner may add to it, and to `memory.episode`."""
        return memory, self.view(key, memory, timestep)

    def blank_view(self) -> View:
        """Zeros in the shapes of one step of one copy, [1, 1, ...]."""
        view = jax.eval_shape(lambda first: self.view(None, self.initial_carry(None), first), self._start[1])
        return take(optax.tree.zeros_like(view), (None, None))

    def blank_hidden(self) -> Array | None:
        return take(self.initial_carry(None).hidden, None)

    def inputs(self, view: View) -> Inputs:
        features, config = view.features, self.config
        if config.last_action:
            previous = view.previous if view.available is None else jax.nn.one_hot(view.previous, self.network.outputs)
            features = jnp.concatenate([features, jnp.where(view.present[..., None], previous, 0.0)], -1)
        if config.agent_index and config.share_parameters and not self.env.spec.anonymous:
            features = with_index(features)
        waiting = view.present & ~view.acting
        image = None if view.image is None else view.image / self.env.spec.image_scale
        return Inputs(features, view.present, waiting, view.age == 0, view.graph, view.noise, view.latent, image)

    def forward(self, params: Any, hidden: Array | None, view: View) -> Outputs:
        """Run the agents over `view` [time, copies, ...], from the memory `hidden` [1, copies, ...]."""
        outputs: Any = self.network.apply(params["agents"], take(hidden, 0), self.inputs(view))
        return outputs

    def act(self, params: Any, key: Array, carry: PolicyCarry, timestep: TimeStep) -> tuple[PolicyCarry, Array]:
        return take(self.act_batch(params, *take((key, carry, timestep), None)), 0)

    def act_batch(self, params: Any, keys: Array, carry: PolicyCarry, timestep: TimeStep) -> tuple[PolicyCarry, Array]:
        sampled = self.config.actions == "sampled"
        epsilon = self.config.hyper().get("epsilon_end") if sampled else None
        return self.decide(params, epsilon, keys if sampled else None, carry, timestep)[:2]

    def decide(
        self, params: Any, epsilon: Array | None, keys: Array | None, memory: PolicyCarry, timestep: TimeStep
    ) -> tuple[PolicyCarry, Array, Any]:
        """Act in a batch of copies; without `keys`, greedily."""
        # Unlike a split, this costs nothing where the view draws nothing.
        view_keys = None if keys is None else jax.vmap(jax.random.fold_in, (0, None))(keys, 1)
        memory, view = jax.vmap(partial(self.perceive, params))(view_keys, memory, timestep)
        outputs = take(self.forward(params, *take((memory.hidden, view), None)), 0)
        policy: Any = self.policy(params, outputs.head, view, epsilon)
        action = sent = policy.mode() if keys is None else jax.vmap(type(policy).sample)(policy, keys)
        previous = action
        if isinstance(box := self.env.spec.action, Box):
            previous = jnp.where(view.acting[..., None], jnp.clip(action, -1, 1), 0.0)
            sent = box.low + (previous + 1) / 2 * (box.high - box.low)
        acted = PolicyOutput(action, policy.log_prob(action), outputs.states, memory.episode)
        return PolicyCarry(outputs.hidden, previous, memory.age + 1, memory.episode), sent, (view, acted)

    def slot_bytes(self) -> tuple[int, int]:
        """What one slot of one copy takes: when it is stored, and roughly while a gradient is computed."""
        config, agents = self.config, self.env.spec.num_agents
        view = jax.eval_shape(self.blank_view)
        links = {"commnet": 1 + config.exchanges, "g2anet": 2 * agents, "dgn": config.exchanges * min(agents, 8)}
        floats = agents * config.hidden * (20 * (1 + links.get(config.network, 0)) + 3 * config.head_layers)
        floats += 0 if view.image is None else 4 * view.image.size
        stored = size_in_bytes(view) + size_in_bytes(view.previous) + 5 * agents + 1
        return stored, 2 * stored + 4 * floats
