"""DDPG (Lillicrap et al., 2016) with one actor shared by all agents. With a central critic it is MADDPG."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from envs_native.api import Box, Discrete, Env, EnvSpec, TimeStep
from jaxmarl_lab import buffers, losses, rollout
from jaxmarl_lab.algos import exploration, optim
from jaxmarl_lab.algos.base import Algorithm, Clock, Hyper
from jaxmarl_lab.algos.ddpg_config import DDPGConfig
from jaxmarl_lab.algos.distributions import NEVER
from jaxmarl_lab.algos.moments import Moments
from jaxmarl_lab.networks import fresh_params
from jaxmarl_lab.networks.agents import with_index
from jaxmarl_lab.networks.critics import ActionCritic
from jaxmarl_lab.networks.layers import MLP
from jaxmarl_lab.sides import team_rewards
from jaxmarl_lab.trees import size_in_bytes, take

FEATURE_LIMIT = 10.0  # deviations


class Scene(NamedTuple):
    """One step as the networks read it, before it is normalised."""

    features: Array  # [agents, F]
    present: Array
    acting: Array
    available: Array | None
    state: Array | None


class Transition(NamedTuple):
    before: Scene
    action: Array  # [agents, size] from -1 to 1, or one-hot; zero for an agent that had no say
    reward: Array  # [agents]
    goes_on: Array  # [agents] it has not terminated
    after: Scene


class DDPGState(NamedTuple):
    params: Any  # "actor", "critic", and the "moments" that they were trained with
    target: Any
    optimisers: Any
    replay: buffers.Ring
    filled: Array
    copies: rollout.Copies
    key: Array


class DDPG(Algorithm):
    Config = DDPGConfig
    config: DDPGConfig

    def __init__(self, config: DDPGConfig, env: Env[Any]) -> None:
        super().__init__(config, env)
        action = env.spec.action
        self._shape = env.spec.num_agents, action.n if isinstance(action, Discrete) else action.size
        self.actor = MLP((*config.hidden, self._shape[1]), starts_at_zero=True)
        self.critic = ActionCritic(config.critic_hidden, config.critic == "central", 1 + config.twin_critics)
        self._start = jax.eval_shape(lambda: env.reset(jax.random.key(0)))

    @classmethod
    def misfit(cls, config: DDPGConfig, spec: EnvSpec) -> str | None:
        if isinstance(spec.action, Discrete) and config.critic == "local":
            return "it needs continuous actions, and these are discrete"
        return "it reads no images, and this env shows one" if spec.image else None

    def init_params(self, key: Array) -> Any:
        (actor_key, critic_key), blank = jax.random.split(key), self._blank()
        moments = {name: Moments.start(values.shape[-1:]) for name, values in _observed(blank.before).items()}
        seen = self._normalised(moments, blank.before)
        return {
            "actor": fresh_params(self.actor, actor_key, seen.features),
            "critic": fresh_params(
                self.critic, critic_key, seen.features, *[blank.action] * 2, seen.present, seen.state
            ),
            "moments": moments | {"reward": Moments.start()},
        }

    def init(self, key: Array, params: Any, hyper: Hyper) -> DDPGState:
        key, env_key = jax.random.split(key)
        weights = {name: params[name] for name in ("actor", "critic")}
        optimisers = {name: optim.ADAM.init(part) for name, part in weights.items()}
        copies = rollout.start(self.env, partial(self._first_noise, hyper), env_key, self.config.num_envs)
        replay = buffers.init(self._blank(), self.config.replay_steps)
        return DDPGState(params, weights, optimisers, replay, jnp.int32(0), copies, key)

    def act(self, params: Any, key: Array, carry: Any, timestep: TimeStep) -> tuple[Any, Array]:
        seen = self._normalised(params["moments"], self._scene(timestep))
        return carry, self._for_env(self._choice(self.actor.apply(params["actor"], seen.features), seen))

    def iterate(self, state: DDPGState, hyper: Hyper, clock: Clock) -> tuple[DDPGState, dict[str, Array]]:
        config, (key, update_key) = self.config, jax.random.split(state.key)
        epsilon = optim.ramp(
            jnp.ones(()), hyper["epsilon_end"], clock.step / (hyper["epsilon_fraction"] * clock.horizon)
        )
        decay = optim.ramp(jnp.ones(()), hyper["lr_decay"], clock.step / clock.horizon)
        copies, new, valid = self._collect(state, hyper, epsilon)
        replay = buffers.add(state.replay, new, valid)
        filled = jnp.minimum(state.filled + valid.sum(), replay.capacity)
        counted = new.before.present & valid[:, None]
        moments = {
            name: state.params["moments"][name].updated(values, valid if name == "state" else counted)
            for name, values in (_observed(new.before) | {"reward": new.reward}).items()
        }

        def update(number: Array, carry: tuple[Any, ...]) -> tuple[Any, ...]:
            (weights, target, optimisers, totals), keys = (
                carry,
                jax.random.split(jax.random.fold_in(update_key, number)),
            )
            batch = take(replay.items, jax.random.randint(keys[0], (config.batch_size,), 0, filled))
            gradient, logs = jax.grad(self._loss, has_aux=True)(weights, target, moments, batch, hyper, keys[1])
            weights, optimisers = dict(weights), dict(optimisers)
            for name, rate in (("actor", hyper["lr"]), ("critic", hyper["critic_lr"])):
                weights[name], optimisers[name] = optim.ADAM.descend(
                    weights[name], optimisers[name], gradient[name], rate * decay, hyper.get("max_grad_norm")
                )
            target = optax.incremental_update(weights, target, hyper["tau"])
            return weights, target, optimisers, optax.tree.add(totals, logs)

        updates = jnp.where(clock.step + config.steps_per_iteration >= config.warmup_steps, config.updates, 0)
        first = {name: state.params[name] for name in state.target}, state.target, state.optimisers
        totals = dict.fromkeys(("td_loss", "q", "saturation"), jnp.zeros(()))
        weights, target, optimisers, totals = jax.lax.fori_loop(0, updates, update, (*first, totals))
        logs = {name: total / updates for name, total in totals.items()}  # NaN, so not logged, during the warm-up
        state = DDPGState(weights | {"moments": moments}, target, optimisers, replay, filled, copies, key)
        return state, logs | {"lr": hyper["lr"] * decay} | ({"epsilon": epsilon} if self._box else {})

    def footprint(self) -> dict[str, int]:
        config, step = self.config, size_in_bytes(jax.eval_shape(self._blank))
        world = size_in_bytes(self._start) * (8 + rollout.spare_starts(self.env, config.rollout_steps))
        return {
            "replay_steps": config.replay_steps * step,
            "batch_size": config.batch_size
            * (3 * step + 64 * self._shape[0] * sum(config.hidden + config.critic_hidden)),
            "num_envs": config.num_envs * world + 3 * config.steps_per_iteration * step,
            "hidden": 10 * size_in_bytes(jax.eval_shape(lambda: self.init_params(jax.random.key(0)))),
        }

    @property
    def _box(self) -> Box | None:
        return self.env.spec.action if isinstance(self.env.spec.action, Box) else None

    def _collect(self, state: DDPGState, hyper: Hyper, epsilon: Array) -> tuple[rollout.Copies, Transition, Array]:
        """A rollout's transitions on one axis, and which of them are real: the others lead from an end to a start."""

        def explore(key: Array, noise: Any, timestep: TimeStep) -> tuple[Any, Array, Array]:
            seen = self._normalised(state.params["moments"], self._scene(timestep))
            action = self._choice(self.actor.apply(state.params["actor"], seen.features), seen, key)
            if self._box:
                noise = exploration.next_noise(key, noise, hyper["noise_theta"], hyper["noise_sigma"])
                action = exploration.perturbed(action, 2 * epsilon * noise) * seen.acting[:, None]
            return noise, self._for_env(action), action

        copies, (before, _, action, _) = rollout.collect(
            self.env, partial(self._first_noise, hyper), jax.vmap(explore), state.copies, self.config.rollout_steps
        )
        after = jax.tree.map(lambda slots, last: jnp.concatenate([slots[1:], last[None]]), before, copies.timestep)
        before, action, after = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), (before, action, after))
        spec, reward, scenes = self.env.spec, after.reward, jax.vmap(self._scene)
        if self.config.reward == "team":
            reward = team_rewards(spec, reward)[:, jnp.array(spec.teams or [0] * spec.num_agents)]
        return copies, Transition(scenes(before), action, reward, ~after.terminated, scenes(after)), ~before.done

    def _loss(
        self, weights: Any, target: Any, moments: Any, batch: Transition, hyper: Hyper, key: Array
    ) -> tuple[Array, dict[str, Array]]:
        """The critic's loss plus the actor's; neither has a gradient in the other's weights."""
        before, after = (self._normalised(moments, scene) for scene in (batch.before, batch.after))

        def values(critic: Any, seen: Scene, own: Array, joint: Array) -> Any:
            return self.critic.apply(critic, seen.features, own, joint, seen.present, seen.state)

        next_action = self._choice(self.actor.apply(target["actor"], after.features), after)
        next_value = values(target["critic"], after, next_action, next_action).min(0)
        reward, discount = batch.reward / moments["reward"].deviation, hyper["gamma"] * batch.goes_on
        taken = values(weights["critic"], before, batch.action, batch.action)
        error = jax.vmap(lambda q: losses.q_loss(q, reward, discount, next_value, before.present))(taken).mean()

        outputs: Any = self.actor.apply(weights["actor"], before.features)
        judged = values(
            jax.lax.stop_gradient(weights["critic"]), before, self._choice(outputs, before, key), batch.action
        )
        q, saturation = losses.masked_mean(judged[0], before.acting), losses.masked_mean(outputs**2, before.acting)
        loss = error - q + hyper["saturation_weight"] * saturation
        return loss, {"td_loss": error, "q": q * moments["reward"].deviation, "saturation": saturation}

    def _choice(self, outputs: Any, seen: Scene, key: Array | None = None) -> Array:
        """From the actor's outputs to an action as the critic reads it. With a `key`, a discrete one is drawn."""
        if self._box:
            return jnp.tanh(outputs) * seen.acting[..., None]
        logits = outputs if seen.available is None else jnp.where(seen.available, outputs, NEVER)
        if key is None:
            return jax.nn.one_hot(logits.argmax(-1), self._shape[1]) * seen.acting[..., None]
        return exploration.straight_through(key, logits) * seen.acting[..., None]

    def _for_env(self, action: Array) -> Array:
        if box := self._box:
            return box.low + (action + 1) / 2 * (box.high - box.low)
        return action.argmax(-1).astype(jnp.int32)

    def _first_noise(self, hyper: Hyper, key: Array) -> Array | None:
        if not self._box:
            return None
        return exploration.stationary_noise(key, self._shape, hyper["noise_theta"], hyper["noise_sigma"])

    def _scene(self, timestep: TimeStep) -> Scene:
        spec, obs, present = self.env.spec, timestep.obs, timestep.present
        features = (obs.features / jnp.asarray(spec.feature_scale or 1.0)).reshape(spec.num_agents, -1)
        features = jnp.where(present[:, None], features, 0.0)
        if self.config.compress_features:
            features = jnp.sign(features) * jnp.log1p(jnp.abs(features))
        state = None
        if obs.state is not None and self.config.critic == "central" and not spec.anonymous:
            state = (obs.state / jnp.asarray(spec.state_scale or 1.0)).reshape(-1)
        return Scene(features, present, timestep.acting & present, obs.action_mask, state)

    def _normalised(self, moments: Any, scene: Scene) -> Scene:
        scaled: dict[str, Any] = {
            name: jnp.clip(moments[name].normalise(values), -FEATURE_LIMIT, FEATURE_LIMIT)
            for name, values in _observed(scene).items()
        }
        if self._shape[0] > 1 and not self.env.spec.anonymous:
            scaled["features"] = with_index(scaled["features"])
        return scene._replace(**scaled)

    def _blank(self) -> Transition:
        scene = optax.tree.zeros_like(jax.eval_shape(self._scene, self._start[1]))
        return Transition(scene, jnp.zeros(self._shape), jnp.zeros(self._shape[0]), scene.present, scene)


def _observed(scene: Scene) -> dict[str, Array]:
    return {"features": scene.features} | ({} if scene.state is None else {"state": scene.state})
