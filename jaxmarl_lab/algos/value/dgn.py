"""DGN: Q-learning with one graph attention network shared by all agents. Without layers it is DQN."""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from envs_native.api import Discrete, Env, EnvSpec, Observation, TimeStep, pick_action
from jaxmarl_lab import losses, rollout
from jaxmarl_lab.algos.base import NEEDS_DISCRETE, Algorithm, Clock, Hyper
from jaxmarl_lab.algos.common import decisions, optim, replaying
from jaxmarl_lab.algos.value.dgn_config import DGNConfig
from jaxmarl_lab.networks import GraphNetwork, fresh_params, graphs
from jaxmarl_lab.networks.attention import attention_weights
from jaxmarl_lab.networks.custom import load_torso
from jaxmarl_lab.sparse import map_where
from jaxmarl_lab.trees import size_in_bytes, take


class DGNState(NamedTuple):
    params: Any
    target: Any
    optimiser: Any
    replay: decisions.Replay
    copies: rollout.Copies
    key: Array


class DGNBatch(NamedTuple):
    """Leaves are [decisions, ...]. Each observation is the receptive field of the agent that decides."""

    before: Observation
    after: Observation
    decision: decisions.Decision


class DGN(Algorithm):
    Config = DGNConfig
    config: DGNConfig

    def __init__(self, config: DGNConfig, env: Env[Any]) -> None:
        super().__init__(config, env)
        assert isinstance(env.spec.action, Discrete), NEEDS_DISCRETE
        self.network = GraphNetwork(
            env.spec.action.n, config.hidden, config.heads, config.layers, load_torso(config.network)
        )
        self._start = jax.eval_shape(lambda: env.reset(jax.random.key(0)))
        self._graph = jax.eval_shape(graphs.graph_of, self._start[1])
        self._view = jax.eval_shape(lambda first: self.perceive(self.initial_carry(None), first)[1], self._start[1])

    @classmethod
    def misfit(cls, config: DGNConfig, spec: EnvSpec) -> str | None:
        if not isinstance(spec.action, Discrete):
            return NEEDS_DISCRETE
        return "it reads no images, and this env shows one" if spec.image else None

    def init_params(self, key: Array) -> Any:
        view = optax.tree.zeros_like(self._view)
        return fresh_params(self.network, key, view.features, view.graph)

    def init(self, key: Array, params: Any, hyper: Hyper) -> DGNState:
        config = self.config
        key, env_key = jax.random.split(key)
        replay = decisions.init(self._view, config.num_envs, self.env.spec.num_agents, config.replay_frames)
        copies = rollout.start(self.env, self.initial_carry, env_key, config.num_envs)
        return DGNState(params, params, optim.ADAM.init(params), replay, copies, key)

    def initial_carry(self, key: Array | None) -> graphs.History:
        return graphs.empty_history(self._graph, self.config.window)

    def perceive(self, history: graphs.History, timestep: TimeStep) -> tuple[graphs.History, Observation]:
        """The network's input. Replay stores it as it is, so acting and learning see the same graph."""
        spec, obs = self.env.spec, timestep.obs
        features = (obs.features / jnp.asarray(spec.feature_scale or 1.0)).reshape(spec.num_agents, -1)
        features = jnp.where(timestep.present[:, None], features, 0.0)
        if not self.config.layers:
            return history, Observation(features, obs.action_mask)
        graph = graphs.graph_of(timestep)
        history, graph = graphs.apply_window(history, graph, timestep.present, self.config.window_decay)
        if self.config.graph == "binary":
            graph = graph._replace(weight=(graph.weight > 0).astype(graph.weight.dtype))
        return history, Observation(features, obs.action_mask, graph=graph)

    def act(self, params: Any, key: Array, carry: graphs.History, timestep: TimeStep) -> tuple[graphs.History, Array]:
        carry, view = self.perceive(carry, timestep)
        return carry, self._greedy_for_all(params, view)

    def act_batch(self, params: Any, keys: Array, carry: Any, timestep: TimeStep) -> tuple[Any, Array]:
        carry, view = jax.vmap(self.perceive)(carry, timestep)
        idle = pick_action(jnp.zeros(timestep.acting.shape), self.network.outputs, view.action_mask)
        return carry, self._greedy_where(params, view, timestep.acting, idle)

    def iterate(self, state: DGNState, hyper: Hyper, clock: Clock) -> tuple[DGNState, dict[str, Array]]:
        config = self.config
        falling = (clock.step - config.warmup_steps) / (hyper["epsilon_fraction"] * clock.horizon)
        epsilon = optim.ramp(hyper["epsilon_start"], hyper["epsilon_end"], falling)
        rate = hyper["lr"] * clock.decay(hyper["lr_decay"])

        copies, replay, timestep = self._collect(state.params, state.copies, state.replay, hyper, epsilon)
        key, sample_key = jax.random.split(state.key)
        batches = decisions.sample(sample_key, replay, (config.updates, config.batch_size))

        def update(number: Array, learner: tuple[Any, ...]) -> tuple[tuple[Any, ...], dict[str, Array]]:
            params, target, optimiser = learner
            batch = self._batch(replay, self.devices.own(take(batches, number)))
            gradient, logs = self.gradient(self.loss, params, batch, hyper, target)
            params, optimiser = optim.ADAM.descend(params, optimiser, gradient, rate, hyper.get("max_grad_norm"))
            return (params, optax.incremental_update(params, target, hyper["tau"]), optimiser), logs

        names = *["attention_kl"] * config.regularise_attention, "q", "td_loss"
        learner, logs, _ = replaying.update_round(config, clock, names, update, state[:3])
        logs |= {"epsilon": epsilon, "lr": rate, "acting_share": timestep.acting.mean()}
        return DGNState(learner[0], learner[1], learner[2], replay, copies, key), logs

    def attention(self, params: Any, carry: graphs.History, timestep: TimeStep) -> Array | None:
        view = self.perceive(carry, timestep)[1]
        return None if view.graph is None else attention_weights(self.network, params, view.features, view.graph)

    def collect_batch(self, params: Any, key: Array, size: int) -> DGNBatch:
        """`size` decisions, drawn from one rollout that explores as at the end of training."""
        config, hyper = self.config, self.config.hyper()
        start_key, sample_key = jax.random.split(key)
        copies = rollout.start(self.env, self.initial_carry, start_key, config.num_envs)
        replay = decisions.init(self._view, config.num_envs, self.env.spec.num_agents, config.steps_per_iteration)
        replay = self._collect(params, copies, replay, hyper, hyper["epsilon_end"])[1]
        return self._batch(replay, decisions.sample(sample_key, replay, (size,)))

    def copy_axes(self, state: DGNState, devices: int) -> Any:
        return replaying.copy_axes(self.config, state, devices)

    def footprint(self) -> dict[str, int]:
        config, agents = self.config, self.env.spec.num_agents
        frame = size_in_bytes(jax.eval_shape(lambda: decisions.init(self._view, 1, agents, 1).frames.items))
        slots = self._graph.mask.shape[-1]
        if not config.layers:
            floats = config.hidden
        elif self._graph.neighbours is None:
            floats = config.layers * agents * (config.hidden + agents * config.heads)
        else:
            floats = config.hidden * sum(slots**level for level in range(config.layers + 1))
        world = rollout.copy_bytes(self.env, config.rollout_steps)
        return {
            "replay_frames": config.replay_frames * frame,
            "batch_size": config.batch_size * (2 * frame + 64 * floats),
            "updates": config.updates * config.batch_size * (8 * agents + 64),
            "num_envs": config.num_envs * (world + 2 * config.rollout_steps * frame),
            "hidden": 10 * self.weight_bytes(),
        }

    def _collect(
        self, params: Any, copies: rollout.Copies, replay: decisions.Replay, hyper: Hyper, epsilon: Array
    ) -> tuple[rollout.Copies, decisions.Replay, TimeStep]:
        """One rollout: the copies after it, the replay with it filed, and its timesteps."""
        explore = partial(self._explore, params, epsilon)
        copies, (timestep, action, view, _) = rollout.collect(
            self.env, self.initial_carry, explore, copies, self.config.rollout_steps
        )
        timestep = timestep._replace(reward=rollout.shaped_reward(timestep, hyper.get("shaping_weight", 0.0)))
        view, timestep, action = self.devices.joined((view, timestep, action), 1)
        replay = decisions.add(replay, view, timestep, action, hyper["gamma"])
        return copies, replay, timestep

    def _batch(self, replay: decisions.Replay, sample: decisions.Sample) -> DGNBatch:
        focus = jax.vmap(partial(self._focus, replay.frames.items.view))
        return DGNBatch(focus(sample.before, sample.agent), focus(sample.after, sample.agent), sample.decision)

    def _explore(
        self, params: Any, epsilon: Array, keys: Array, carry: graphs.History, timestep: TimeStep
    ) -> tuple[graphs.History, Array, Observation]:
        carry, view = jax.vmap(self.perceive)(carry, timestep)
        # One draw serves twice: given that it is below epsilon, it is uniform there.
        draw = jax.vmap(lambda key: jax.random.uniform(key, (self.env.spec.num_agents,)))(keys)
        explores = draw < epsilon
        action = pick_action(jnp.where(explores, draw / epsilon, 0.0), self.network.outputs, view.action_mask)
        return carry, self._greedy_where(params, view, timestep.acting & ~explores, action), view

    def _greedy_for_all(self, params: Any, view: Observation) -> Array:
        q = self.network.apply(params, view.features, view.graph)[0]
        return losses.greedy_action(q, view.action_mask).astype(jnp.int32)

    def _greedy_where(self, params: Any, views: Observation, wanted: Array, otherwise: Array) -> Array:
        """Greedy actions [copies, agents]. With a sparse graph, the network runs for the `wanted` agents only."""
        if views.graph is not None and views.graph.neighbours is None:
            return jnp.where(wanted, jax.vmap(partial(self._greedy_for_all, params))(views), otherwise)

        def greedy(row: Array) -> Array:
            view = self._focus(views, *jnp.divmod(row, wanted.shape[1]))
            return losses.greedy_action(self._values(params, view)[0], view.action_mask).astype(jnp.int32)

        block = min(wanted.size, max(32, math.ceil(wanted.size / 24)))
        return map_where(greedy, wanted.reshape(-1), otherwise.reshape(-1), block).reshape(wanted.shape)

    def _focus(self, views: Observation, frame: Array, agent: Array) -> Observation:
        """One agent's receptive field in one of a stack of views."""
        view = take(views, frame)
        if view.graph is None:
            return Observation(view.features[agent][None], take(view.action_mask, agent))
        features, graph = graphs.focus(view.features, view.graph, agent, self.config.layers)
        return Observation(features, take(view.action_mask, agent), graph=graph)

    def _values(self, params: Any, focused: Observation) -> tuple[Array, Any]:
        """The Q-values [actions] and attention logits of the agent in focus."""
        return take(self.network.apply(params, focused.features, focused.graph, focused=True), 0)

    def loss(
        self, params: Any, batch: DGNBatch, hyper: Hyper | None = None, target: Any = None
    ) -> tuple[Array, dict[str, Array]]:
        """The TD error of each decision, and if asked for the KL between an agent's attention at two."""
        hyper = hyper or self.config.hyper()
        target = jax.lax.stop_gradient(params) if target is None else target
        before, after, decision = batch
        values = jax.vmap(self._values, (None, 0))
        q, logits = values(params, before)
        next_q, next_logits = values(target, after)
        chooser = values(jax.lax.stop_gradient(params), after)[0] if self.config.double_q else next_q
        next_value = losses.double_q_value(chooser, next_q, after.action_mask)
        taken = jnp.take_along_axis(q, decision.action[:, None], -1)[:, 0]
        reward = hyper["reward_scale"] * decision.reward
        shape = hyper.get("huber_delta"), hyper["pessimism"]
        weight = self.devices.weight(decision.valid)
        loss = weight * losses.q_loss(taken, reward, decision.discount, next_value, decision.valid, *shape)
        logs = {"td_loss": loss, "q": weight * losses.masked_mean(taken, decision.valid)}
        if self.config.regularise_attention:
            links: Any = take((before.graph, after.graph), (slice(None), 0))
            next_logits, common = jax.vmap(graphs.align_slots)(links[0], links[1], next_logits)
            goes_on = decision.valid & (decision.discount > 0)
            common = jnp.broadcast_to((common & goes_on[:, None])[..., None], logits.shape)
            divergence = losses.attention_kl(*(x.swapaxes(1, 2) for x in (logits, next_logits, common)))
            logs["attention_kl"] = self.devices.weight(common.any(1)) * divergence
            loss += hyper["attention_weight"] * logs["attention_kl"]
        return loss, logs
