"""The envs of the jaxmarl package, on the device: its dicts become arrays, and time limits are told from endings."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bridges import smax_layout
from bridges.aliases import AgentID, ExternalEnv, ExternalState
from bridges.drawing import renderer
from bridges.external import Arguments, ExternalSettings
from bridges.jaxmarl_loading import SET_BY_A_MAP, imported, load, refuse_unknown, smax_maps
from bridges.jaxmarl_metadata import OVERCOOKED, first_version_metadata, grid_scale, metadata_of
from bridges.simulator import UNSTATED_LIMIT
from bridges.spaces import Actions
from envs_native.api import Box, Discrete, EnvSpec, Observation, TimeStep, random_action
from envs_native.settings import InputError, RawSettings

RANDOM_EPISODES = 32  # in which a guess at an unknown env's teams is checked
RANDOM_STEPS = 200

Method = TypeVar("Method", bound=Callable[..., Any])


class JaxMarlConfig(ExternalSettings):
    id: str = "MPE_simple_spread_v3"
    """A name that jaxmarl.make knows."""
    shaping: bool = True
    """In Overcooked, train with its shaped reward too, annealed. No metric includes it."""

    @classmethod
    def migrate(cls, stored: RawSettings, run_format: int) -> RawSettings:
        stored = super().migrate(stored, run_format)
        return {"shaping": False} | stored if run_format == 1 and stored.get("id") in OVERCOOKED else stored

    def unused(self) -> dict[str, str]:
        return {} if self.id in OVERCOOKED else {"shaping": "env.id=overcooked or overcooked_v2"}


def _exactly(method: Method) -> Method:
    """With any matrix product in float32, where a GPU would take TF32."""

    @wraps(method)
    def exact(*arguments: Any, **named: Any) -> Any:
        with jax.default_matmul_precision("highest"):
            return method(*arguments, **named)

    return cast(Method, exact)


class AdaptedState(NamedTuple):
    inner: ExternalState
    time: Array
    terminated: Array


class JaxMarl:
    """An episode that ends on or after the env's `max_steps` counts as truncated."""

    Config: type[Arguments] = JaxMarlConfig

    def __init__(self, config: JaxMarlConfig) -> None:
        refuse_unknown("env.id", config.id, imported("jaxmarl").registered_envs)
        self._shaped = config.shaping and config.id in OVERCOOKED
        try:
            self._adapt(config)
        except InputError:
            raise
        except Exception as error:  # external code, run on the user's arguments
            cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
            arguments = f" with env.kwargs={config.kwargs}" if config.kwargs else ""
            raise InputError(f"jaxmarl's {config.id} cannot be used{arguments}: {cause}") from None
        teams = config.resolve_teams(self.spec.num_agents, self._metadata.teams, self._random_rewards)
        self.config: Arguments = config
        if render := renderer(config.id, self._env):
            self.render = render
        about = "; ".join(filter(None, (str(teams), self._actions.about)))
        self.spec: EnvSpec = replace(self.spec, teams=teams.members, pooling=teams.pooling, about=about)
        self.spec = replace(self.spec, headline=config.headline(self.spec.num_teams))
        if self._metadata.battle:
            self.spec = replace(self.spec, state_scale=smax_layout.state_scale(self._env))
        if self._metadata.battle and self.spec.num_teams == 1:
            self.spec = replace(self.spec, score="win_rate", headline=("win_rate", "return"))
        if config.id == "HeuristicEnemySMAX":
            seen, in_state = smax_layout.entities(self._env), smax_layout.state_entities(self._env)
            self.spec = replace(self.spec, entities=seen, state_entities=in_state)

    @_exactly
    def reset(self, key: Array) -> tuple[AdaptedState, TimeStep]:
        obs, inner = self._env.reset(key)
        agents = self.spec.num_agents
        inner = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.asarray(leaf).dtype), inner)  # no weak types
        state = AdaptedState(inner, jnp.int32(0), jnp.zeros(agents, bool))
        timestep = self._timestep(obs, state, jnp.zeros(agents), jnp.zeros((), bool))
        return state, timestep._replace(shaping=jnp.zeros(agents) if self._shaped else None)

    @_exactly
    def step(self, key: Array, state: AdaptedState, action: Array) -> tuple[AdaptedState, TimeStep]:
        time = state.time + 1
        obs, inner, rewards, dones, info = self._env.step_env(key, state.inner, self._moves(action))  # `step` resets
        inner = jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype).reshape(old.shape), inner, state.inner)
        over = jnp.reshape(dones["__all__"], ()).astype(bool)
        out_of_time, gone = self._ending(inner, time, over, self._stacked(dones).astype(bool))
        terminated = state.terminated | gone | (over & ~out_of_time)
        truncated = ~terminated.all() & (out_of_time | (time >= self.spec.max_steps))
        state = AdaptedState(inner, time, terminated)
        timestep = self._timestep(obs, state, self._stacked(rewards).astype(float), truncated)
        if self._shaped:  # each agent receives the whole team's, as with the reward
            shaping = self._stacked(info["shaped_reward"]).sum()
            timestep = timestep._replace(shaping=jnp.full_like(timestep.reward, shaping))
        return state, timestep

    def metrics(self, state: AdaptedState) -> dict[str, Array]:
        """A win in SMAX leaves no enemy and some ally alive."""
        if not self._metadata.battle:
            return {}
        allies, enemies = self._alive(state.inner)
        return {"win_rate": (allies & ~enemies).astype(float)}

    @_exactly  # so that the env's own jitted functions are traced once
    def _adapt(self, config: JaxMarlConfig) -> None:
        if config.adapter_version == 1:
            self._env = env = imported("jaxmarl").make(config.id, **config.kwargs)
            self._metadata = metadata = first_version_metadata(config.id, env)
        else:
            self._env = env = load(config.id, config.kwargs, grids=config.adapter_version > 2)
            self._metadata = metadata = metadata_of(config.id, env, config.kwargs)
        if metadata.longest and config.max_steps and config.max_steps > metadata.longest:
            remedy = f"; try env.kwargs={{max_steps:{config.max_steps}}}" if hasattr(env, "max_steps") else "."
            raise InputError(f"In {config.id}, env.max_steps can only shorten its {metadata.longest} steps{remedy}")
        self._actions = actions = Actions([env.action_space(agent) for agent in metadata.agents])
        obs, state = jax.eval_shape(lambda: env.reset(jax.random.key(0)))
        self._masks = _mask_function(env, state) if metadata.masked and not actions.continuous else None
        self._takes_turns = metadata.takes_turns and config.adapter_version > 2
        grid = _shared_grid([obs[agent].shape for agent in metadata.agents]) if config.adapter_version > 2 else None
        self._grid_type = jnp.uint8 if config.id in OVERCOOKED else None  # which V2 would give as int32
        limit = config.max_steps or metadata.longest or UNSTATED_LIMIT
        self.spec = EnvSpec(
            num_agents=len(metadata.agents),
            features=(0 if grid else max(obs[agent].size for agent in metadata.agents),),
            action=Box(actions.size) if actions.continuous else Discrete(actions.size),
            max_steps=limit,
            min_steps=limit if metadata.fixed_length else max(1, min(limit // 6, 16)),
            simulator="jaxmarl",
            image=grid,
            image_scale=grid_scale(config.id, env, grid[-1]) if grid else 1.0,
            grid=bool(grid),
        )
        jax.eval_shape(lambda key: self._random_step(key, *self.reset(key)), jax.random.key(0))

    def _random_step(self, key: Array, state: AdaptedState, timestep: TimeStep) -> tuple[AdaptedState, TimeStep]:
        action_key, step_key = jax.random.split(key)
        return self.step(step_key, state, random_action(action_key, self.spec, timestep.obs))

    def _random_rewards(self) -> np.ndarray:
        """[steps, agents], with NaN for an agent that was not playing."""

        def step(now: tuple[AdaptedState, TimeStep], key: Array) -> tuple[tuple[AdaptedState, TimeStep], Array]:
            state, timestep = now
            playing = timestep.present & (state.time < self.spec.max_steps) & ~timestep.done
            state, timestep = self._random_step(key, state, timestep)
            return (state, timestep), jnp.where(playing, timestep.reward, jnp.nan)

        def episode(key: Array) -> Array:
            keys = jax.random.split(key, 1 + min(RANDOM_STEPS, self.spec.max_steps))
            return jax.lax.scan(step, self.reset(keys[0]), keys[1:])[1]

        rewards = jax.jit(jax.vmap(episode))(jax.random.split(jax.random.key(0), RANDOM_EPISODES))
        return np.asarray(rewards).reshape(-1, self.spec.num_agents)

    def _moves(self, action: Array) -> dict[AgentID, Array]:
        """The env asks for a scripted agent's move too, and ignores it."""
        moves = {
            agent: self._actions.for_agent(place, action[place]) for place, agent in enumerate(self._metadata.agents)
        }
        ignored = moves[self._metadata.agents[0]]
        return {agent: moves.get(agent, ignored) for agent in self._env.agents}

    def _stacked(self, by_agent: Mapping[AgentID, Array]) -> Array:
        return jnp.stack([jnp.reshape(by_agent[agent], ()) for agent in self._metadata.agents])

    def _alive(self, inner: ExternalState) -> tuple[Array, Array]:
        """In SMAX, whether any ally is, and whether any enemy is. Against a scripted enemy, its state is nested."""
        battle: ExternalState = getattr(inner, "state", inner)
        alive = battle.unit_alive
        count = self._env.num_allies
        return alive[:count].any(), alive[count:].any()

    def _ending(self, inner: ExternalState, time: Array, over: Array, done: Array) -> tuple[Array, Array]:
        """Whether the env stopped for lack of time, and which agents have left for another reason."""
        if self._metadata.battle:
            allies, enemies = self._alive(inner)
            return over & allies & enemies, done
        limit = self._metadata.time_limit
        out_of_time = over & (time >= limit) if limit else jnp.zeros((), bool)
        return out_of_time, done & ~out_of_time

    def _timestep(self, obs: Mapping[str, Array], state: AdaptedState, reward: Array, truncated: Array) -> TimeStep:
        def padded(by_agent: Mapping[str, Array], size: int, kind: type) -> Array:
            rows = (jnp.ravel(by_agent[agent]).astype(kind) for agent in self._metadata.agents)
            return jnp.stack([jnp.pad(row, (0, size - len(row))) for row in rows])

        available = None if self._actions.continuous else jnp.asarray(self._actions.own)
        if self._masks:
            available = padded(self._masks(state.inner), self._actions.size, bool)
        if self.spec.grid:
            features = jnp.zeros((self.spec.num_agents, 0))
            image = jnp.stack([obs[agent] for agent in self._metadata.agents], dtype=self._grid_type)
        else:
            features = padded(obs, self.spec.features[0], float)
            image = None
        present = acting = ~state.terminated
        if self._takes_turns and available is not None:
            acting = present & ~available[:, -1]
        seen = Observation(features, available, obs.get("world_state"), image=image)
        return TimeStep(seen, reward, present, acting, state.terminated, truncated)


def _shared_grid(shapes: list[tuple[int, ...]]) -> tuple[int, int, int] | None:
    """The height, width and channels of what the agents see, if they all see a grid of one shape."""
    match list(set(shapes)):
        case [(height, width, channels)]:
            return height, width, channels
    return None


def _mask_function(env: ExternalEnv, state: ExternalState) -> Callable[[ExternalState], Mapping[str, Array]] | None:
    for name in ("get_avail_actions", "get_legal_moves"):
        with suppress(NotImplementedError, AttributeError):
            if jax.eval_shape(getattr(env, name), state):
                return getattr(env, name)
    return None


class SmaxConfig(Arguments):
    map: str = "3m"
    """The scenario, such as 3m, 2s3z, 3s5z or 5m_vs_6m."""

    @classmethod
    def migrate(cls, stored: RawSettings, run_format: int) -> RawSettings:
        """Format 1 accepted arguments that the map overrides. They are dropped."""
        kwargs = stored.get("kwargs")
        if run_format > 1 or not isinstance(kwargs, dict) or "scenario" in kwargs:
            return stored
        return stored | {"kwargs": {key: value for key, value in kwargs.items() if key not in SET_BY_A_MAP}}


class Smax(JaxMarl):
    """Allies against SMAX's scripted enemy."""

    Config = SmaxConfig

    def __init__(self, config: SmaxConfig) -> None:
        refuse_unknown("env.map", config.map, smax_maps())
        if config.kwargs.get("scenario") is not None:
            raise InputError("Name the scenario with env.map, not in env.kwargs.")
        super().__init__(JaxMarlConfig(id="HeuristicEnemySMAX", kwargs={"scenario": config.map, **config.kwargs}))
        self.config = config
        self.spec = replace(self.spec, about="")
