"""DDPG (Lillicrap et al., 2016) with one actor shared by all agents. With a central critic it is MADDPG."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from envs_native.api import Box, Discrete, Env, EnvSpec, TimeStep
from jaxmarl_lab import losses, rollout
from jaxmarl_lab.algos.base import Algorithm, Clock, Hyper
from jaxmarl_lab.algos.common import decisions, exploration, optim, replaying
from jaxmarl_lab.algos.common.distributions import NEVER
from jaxmarl_lab.algos.common.moments import Moments
from jaxmarl_lab.algos.off_policy.ddpg_config import DDPGConfig
from jaxmarl_lab.networks import fresh_params
from jaxmarl_lab.networks.agents import with_index
from jaxmarl_lab.networks.critics import ActionCritic, Others
from jaxmarl_lab.networks.custom import WithHead, load_torso
from jaxmarl_lab.networks.layers import MLP
from jaxmarl_lab.sides import team_rewards
from jaxmarl_lab.trees import size_in_bytes, take

FEATURE_LIMIT = 10.0  # deviations


class StepView(NamedTuple):
    """One step as the networks read it. Replay holds it before it is normalised."""

    features: Array  # [agents, F]
    present: Array
    acting: Array
    available: Array | None
    action: Array  # [agents, size] from -1 to 1, or one-hot; zero for an agent that has no say
    state: Array | None


class DDPGBatch(NamedTuple):
    """Leaves are [decisions, ...], and the scenes are normalised."""

    before: StepView
    after: StepView
    agent: Array
    decision: decisions.Decision
    unit: Array  # [] of the rewards, in which the critic learns


class DDPGState(NamedTuple):
    params: Any  # "actor", "critic", and the "moments" that they were trained with
    target: Any
    optimisers: Any
    replay: decisions.Replay
    copies: rollout.Copies
    key: Array


class DDPG(Algorithm):
    Config = DDPGConfig
    config: DDPGConfig

    def __init__(self, config: DDPGConfig, env: Env[Any]) -> None:
        super().__init__(config, env)
        action = env.spec.action
        self._box = action if isinstance(action, Box) else None
        self._shape = env.spec.num_agents, action.n if isinstance(action, Discrete) else action.size
        self.actor: Any = MLP((*config.hidden, self._shape[1]), starts_at_zero=True)
        if config.network:
            self.actor = WithHead(load_torso(config.network), self._shape[1])
        self.critic = ActionCritic(config.critic_hidden, 1 + config.twin_critics)
        self._start = jax.eval_shape(lambda: env.reset(jax.random.key(0)))
        self._blank = jax.eval_shape(self._scene, self._start[1])
        teams = np.array(env.spec.teams or [0] * env.spec.num_agents)
        hands_over = config.reward == "team" and config.hand_over and len(teams) > 1
        self._teammates = teams[:, None] == teams if hands_over else None

    @classmethod
    def misfit(cls, config: DDPGConfig, spec: EnvSpec) -> str | None:
        if isinstance(spec.action, Discrete) and config.critic == "local":
            return "it needs continuous actions, and these are discrete"
        return "it reads no images, and this env shows one" if spec.image else None

    def unused(self) -> dict[str, str]:
        graph = self._start[1].obs.graph
        edges = {"read_edges": "an env whose graph has edge features"} if graph is None or graph.edges is None else {}
        return super().unused() | edges

    def init_params(self, key: Array) -> Any:
        (actor_key, critic_key), blank = jax.random.split(key), optax.tree.zeros_like(self._blank)
        moments = {name: Moments.start(values.shape[-1:]) for name, values in _observed(blank).items()}
        own, others = self._focus(self._normalised(moments, take(blank, None)), jnp.zeros(1, int))
        return {
            "actor": fresh_params(self.actor, actor_key, own.features),
            "critic": fresh_params(self.critic, critic_key, own.features, own.action, others),
            "moments": moments | {"reward": Moments.start()},
        }

    def init(self, key: Array, params: Any, hyper: Hyper) -> DDPGState:
        config, (key, env_key) = self.config, jax.random.split(key)
        weights = {name: params[name] for name in ("actor", "critic")}
        optimisers = {name: optim.ADAM.init(part) for name, part in weights.items()}
        copies = rollout.start(self.env, partial(self._first_noise, hyper), env_key, config.num_envs)
        replay = decisions.init(self._blank, config.num_envs, self._shape[0], config.replay_frames)
        return DDPGState(params, weights, optimisers, replay, copies, key)

    def act(self, params: Any, key: Array, carry: Any, timestep: TimeStep) -> tuple[Any, Array]:
        seen = self._normalised(params["moments"], self._scene(timestep))
        return carry, self._for_env(self._choice(self.actor.apply(params["actor"], seen.features), seen))

    def iterate(self, state: DDPGState, hyper: Hyper, clock: Clock) -> tuple[DDPGState, dict[str, Array]]:
        config, (key, sample_key) = self.config, jax.random.split(state.key)
        progress = clock.step / clock.horizon
        epsilon = optim.ramp(jnp.ones(()), hyper["epsilon_end"], progress / hyper["epsilon_fraction"])
        decay = clock.decay(hyper["lr_decay"])
        copies, replay, moments = self._collect(state, hyper, epsilon)
        batches = decisions.sample(sample_key, replay, (config.updates, config.batch_size))

        def update(number: Array, learner: tuple[Any, ...]) -> tuple[tuple[Any, ...], dict[str, Array]]:
            weights, target, optimisers = learner
            batch = self._batch(replay, self.devices.own(take(batches, number)), moments)
            gradient, logs = self.gradient(self.loss, weights, batch, hyper, target)
            weights, optimisers = dict(weights), dict(optimisers)
            for name, rate in (("actor", hyper["lr"]), ("critic", hyper["critic_lr"])):
                weights[name], optimisers[name] = optim.ADAM.descend(
                    weights[name], optimisers[name], gradient[name], rate * decay, hyper.get("max_grad_norm")
                )
            return (weights, optax.incremental_update(weights, target, hyper["tau"]), optimisers), logs

        first = {name: state.params[name] for name in state.target}, state.target, state.optimisers
        names = "q", "saturation", "td_loss"
        (weights, target, optimisers), logs, _ = replaying.update_round(config, clock, names, update, first)
        state = DDPGState(weights | {"moments": moments}, target, optimisers, replay, copies, key)
        return state, logs | {"lr": hyper["lr"] * decay} | ({"epsilon": epsilon} if self._box else {})

    def collect_batch(self, params: Any, key: Array, size: int) -> DDPGBatch:
        """`size` decisions, drawn from one rollout that explores as at the end of training."""
        hyper, (start_key, sample_key) = self.config.hyper(), jax.random.split(key)
        _, replay, moments = self._collect(self.init(start_key, params, hyper), hyper, hyper["epsilon_end"])
        return self._batch(replay, decisions.sample(sample_key, replay, (size,)), moments)

    def _batch(self, replay: decisions.Replay, sample: decisions.Sample, moments: Any) -> DDPGBatch:
        before, after = (self._normalised(moments, take(replay.frames.items.view, at)) for at in sample[:2])
        unit = moments["reward"].rms if self.config.reward_unit == "rms" else moments["reward"].deviation
        return DDPGBatch(before, after, sample.agent, sample.decision, unit)

    def copy_axes(self, state: DDPGState, devices: int) -> Any:
        return replaying.copy_axes(self.config, state, devices)

    def footprint(self) -> dict[str, int]:
        config, agents = self.config, self._shape[0]
        frame = size_in_bytes(jax.eval_shape(lambda: decisions.init(self._blank, 1, agents, 1).frames.items))
        world = rollout.copy_bytes(self.env, config.rollout_steps)
        return {
            "replay_frames": config.replay_frames * frame,
            "batch_size": config.batch_size * (6 * frame + 64 * agents * sum(config.hidden + config.critic_hidden)),
            "updates": config.updates * config.batch_size * (8 * agents + 64),
            "num_envs": config.num_envs * world + 3 * config.steps_per_iteration * frame,
            "hidden": 10 * self.weight_bytes(),
        }

    def _collect(self, state: DDPGState, hyper: Hyper, epsilon: Array) -> tuple[rollout.Copies, decisions.Replay, Any]:
        """One rollout: the copies after it, and the replay and the moments with it in them."""

        def explore(key: Array, noise: Any, timestep: TimeStep) -> tuple[Any, Array, StepView]:
            seen = self._normalised(state.params["moments"], scene := self._scene(timestep))
            action = self._choice(self.actor.apply(state.params["actor"], seen.features), seen, key)
            if self._box:
                noise = exploration.next_noise(key, noise, hyper["noise_theta"], hyper["noise_sigma"])
                action = exploration.perturbed(action, 2 * epsilon * noise) * seen.acting[:, None]
            return noise, self._for_env(action), scene._replace(action=action)

        copies, (timestep, _, scenes, _) = rollout.collect(
            self.env, partial(self._first_noise, hyper), jax.vmap(explore), state.copies, self.config.rollout_steps
        )
        timestep, scenes = self.devices.joined((timestep, scenes), 1)
        spec, reward = self.env.spec, rollout.shaped_reward(timestep, hyper.get("shaping_weight", 0.0))
        if self.config.reward == "team":
            reward = team_rewards(spec, reward)[..., jnp.array(spec.teams or [0] * spec.num_agents)]
        no_choice = jnp.zeros(reward.shape, jnp.int32)  # the actions are in the scenes
        replay = decisions.add(
            state.replay, scenes, timestep._replace(reward=reward), no_choice, hyper["gamma"], self._teammates
        )
        counted = {"features": scenes.present, "state": ~timestep.done, "reward": reward != 0}
        moments = {
            name: state.params["moments"][name].updated(values, counted[name])
            for name, values in (_observed(scenes) | {"reward": reward}).items()
        }
        return copies, replay, moments

    def loss(
        self, params: Any, batch: DDPGBatch, hyper: Hyper | None = None, target: Any = None
    ) -> tuple[Array, dict[str, Array]]:
        """The critic's loss plus the actor's; neither has a gradient in the other's weights."""

        def values(critic: Any, own: StepView, others: Others | None) -> Any:
            return self.critic.apply(critic, own.features, own.action, others)

        hyper = hyper or self.config.hyper()
        target = jax.lax.stop_gradient(params) if target is None else target
        before, after, _, decision, unit = batch
        after = after._replace(action=self._choice(self.actor.apply(target["actor"], after.features), after))
        next_value = values(target["critic"], *self._focus(after, self._heir(after, batch.agent))).min(0)
        own, others = self._focus(before, batch.agent)
        errors = jax.vmap(losses.q_loss, (0, None, None, None, None))(
            values(params["critic"], own, others),
            decision.reward / unit,
            decision.discount,
            next_value,
            decision.valid,
        )
        outputs: Any = self.actor.apply(params["actor"], own.features)

        def worth(action: Array) -> Array:
            return values(jax.lax.stop_gradient(params["critic"]), own._replace(action=action), others)[0]

        if self._box:
            q = losses.masked_mean(worth(jnp.tanh(outputs)), decision.valid)
        else:  # a critic's slope at a one-hot corner says little, so every action is put to it
            each = jnp.broadcast_to(jnp.eye(self._shape[1])[:, None], (self._shape[1], *outputs.shape))
            q = (jax.nn.softmax(_masked(outputs, own)) * jax.vmap(worth, out_axes=1)(each)).sum(-1)
            q = losses.masked_mean(q, decision.valid)
        saturation = losses.masked_mean(outputs**2, decision.valid)
        error, q, saturation = (self.devices.weight(decision.valid) * term for term in (errors.mean(), q, saturation))
        loss = error - q + hyper["saturation_weight"] * saturation
        return loss, {"td_loss": error, "q": q * unit, "saturation": saturation}

    def _heir(self, after: StepView, agent: Array) -> Array:
        """Whose value follows each decision: the agent's own, or once it has left that of a teammate."""
        if self._teammates is None:
            return agent
        is_itself = jnp.arange(self._shape[0]) == agent[:, None]
        fitness = 4 * after.acting + 2 * after.present + is_itself
        return jnp.where(jnp.asarray(self._teammates)[agent], fitness, -1).argmax(-1)

    def _focus(self, scenes: StepView, agent: Array) -> tuple[StepView, Others | None]:
        """One agent's part of each of a batch of scenes, and what its critic sees of the rest."""
        own = take(scenes._replace(state=None), (jnp.arange(len(agent)), agent))
        mask = scenes.present & (jnp.arange(self._shape[0]) != agent[:, None])
        return own, Others(
            scenes.features, scenes.action, mask, scenes.state
        ) if self.config.critic == "central" else None

    def _choice(self, outputs: Any, seen: StepView, key: Array | None = None) -> Array:
        """From the actor's outputs to an action as the critic reads it. With a `key`, a discrete one is drawn."""
        if self._box:
            return jnp.tanh(outputs) * seen.acting[..., None]
        logits = _masked(outputs, seen)
        chosen = logits.argmax(-1) if key is None else jax.random.categorical(key, logits)
        return jax.nn.one_hot(chosen, self._shape[1]) * seen.acting[..., None]

    def _for_env(self, action: Array) -> Array:
        if box := self._box:
            return box.low + (action + 1) / 2 * (box.high - box.low)
        return action.argmax(-1).astype(jnp.int32)

    def _first_noise(self, hyper: Hyper, key: Array) -> Array | None:
        if not self._box:
            return None
        return exploration.stationary_noise(key, self._shape, hyper["noise_theta"], hyper["noise_sigma"])

    def _scene(self, timestep: TimeStep) -> StepView:
        spec, obs, present = self.env.spec, timestep.obs, timestep.present
        features = (obs.features / jnp.asarray(spec.feature_scale or 1.0)).reshape(spec.num_agents, -1)
        if self.config.read_edges and obs.graph is not None and obs.graph.edges is not None:
            edges = jnp.where(obs.graph.mask[..., None], obs.graph.edges, 0.0)
            features = jnp.concatenate([features, obs.graph.mask, edges.reshape(spec.num_agents, -1)], -1)
        features = jnp.where(present[:, None], features, 0.0)
        if self.config.compress_features:
            features = jnp.sign(features) * jnp.log1p(jnp.abs(features))
        state = None
        if obs.state is not None and self.config.critic == "central" and not spec.anonymous:
            state = (obs.state / jnp.asarray(spec.state_scale or 1.0)).reshape(-1)
        return StepView(features, present, timestep.acting & present, obs.action_mask, jnp.zeros(self._shape), state)

    def _normalised(self, moments: Any, scene: StepView) -> StepView:
        scaled: dict[str, Any] = {
            name: jnp.clip(moments[name].normalise(values), -FEATURE_LIMIT, FEATURE_LIMIT)
            for name, values in _observed(scene).items()
        }
        if self._shape[0] > 1 and not self.env.spec.anonymous:
            scaled["features"] = with_index(scaled["features"])
        return scene._replace(**scaled)


def _observed(scene: StepView) -> dict[str, Array]:
    return {"features": scene.features} | ({} if scene.state is None else {"state": scene.state})


def _masked(logits: Array, scene: StepView) -> Array:
    return logits if scene.available is None else jnp.where(scene.available, logits, NEVER)
