"""The envs of the jaxmarl package, on the device: its dicts become arrays, and time limits are told from endings."""

import difflib
import io
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bridges.foreign import Arguments, ForeignSettings
from bridges.spaces import Actions
from envs_native.api import Box, Discrete, EnvSpec, Observation, TimeStep
from envs_native.settings import InputError, require

UNSTATED_LIMIT = 1000
DEADLINES = ("switch_riddle",)  # games in which the limit is a rule, after which nothing has value


def _imported(module: str) -> Any:
    """Importing jaxmarl prints, and resets sys.stdout and sys.stderr to the process's own. Neither is let through."""
    require("jaxmarl", "smax")
    streams = {name: getattr(sys, name) for name in ("stdout", "stderr", "__stdout__")}
    vars(sys).update(dict.fromkeys(("stdout", "__stdout__"), io.StringIO()))
    try:
        return import_module(module)
    finally:
        vars(sys).update(streams)


def _refuse_unknown(key: str, name: str, known: Iterable[str]) -> None:
    if name not in known:
        like = difflib.get_close_matches(name, list(known), 1)
        hint = f"Did you mean {like[0]}?" if like else f"Choose from {', '.join(known)}."
        raise InputError(f"There is no {key}={name}. {hint}")


def _mask_function(env: Any, state: Any) -> Any:
    for name in ("get_avail_actions", "get_legal_moves"):
        with suppress(NotImplementedError, AttributeError):
            if jax.eval_shape(getattr(env, name), state):
                return getattr(env, name)
    return None


class JaxMarlConfig(ForeignSettings):
    id: str = "MPE_simple_spread_v3"
    """A name that jaxmarl.make knows."""


class AdaptedState(NamedTuple):
    inner: Any
    time: Array
    terminated: Array


class JaxMarl:
    """An episode that ends on or after the env's `max_steps` counts as truncated."""

    Config: type[Arguments] = JaxMarlConfig

    def __init__(self, config: Any) -> None:
        self.config = config
        _refuse_unknown("env.id", config.id, _imported("jaxmarl").registered_envs)
        self._adapt(config.id, config.kwargs, config.max_steps)
        config.check_teams(self.spec.num_agents)
        self.spec: EnvSpec = replace(self.spec, teams=config.teams, pooling=config.pooling)

    def _adapt(self, name: str, kwargs: Mapping[str, Any], max_steps: int | None) -> None:
        try:
            self._env = env = _imported("jaxmarl").make(name, **kwargs)
            self._actions = actions = Actions([env.action_space(agent) for agent in env.agents])
            obs, state = jax.eval_shape(lambda: env.reset(jax.random.key(0)))
            self._masks = None if actions.continuous else _mask_function(env, state)
            stated = getattr(env, "max_steps", 0) or getattr(env, "num_inner_steps", 0) * getattr(
                env, "num_outer_steps", 0
            )
            self._own_limit = 0 if name in DEADLINES else int(stated)
            longest = int(stated) + 1 if stated else UNSTATED_LIMIT  # most run one step over
            if stated and max_steps and max_steps > longest:
                raise ValueError(f"env.max_steps can only shorten its {longest} steps; try env.kwargs={{max_steps:N}}")
            limit = max_steps or longest
            self.spec = EnvSpec(
                num_agents=len(env.agents),
                features=(max(obs[agent].size for agent in env.agents),),
                action=Box(actions.size) if actions.continuous else Discrete(actions.size),
                max_steps=limit,
                min_steps=limit if name.startswith("MPE") else max(1, min(limit // 6, 16)),
                simulator="jaxmarl",
            )
            idle = (
                np.zeros(actions.own.shape, np.float32) if actions.continuous else np.zeros(len(env.agents), np.int32)
            )
            jax.eval_shape(lambda: self.step(key := jax.random.key(0), self.reset(key)[0], jnp.asarray(idle)))
        except Exception as error:  # other people's code, run on the user's arguments
            cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
            raise InputError(f"jaxmarl's {name} cannot be used with env.kwargs={self.config.kwargs}: {cause}") from None

    def reset(self, key: Array) -> tuple[AdaptedState, TimeStep]:
        obs, inner = self._env.reset(key)
        agents = self.spec.num_agents
        inner = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.asarray(leaf).dtype), inner)  # no weak types
        state = AdaptedState(inner, jnp.int32(0), jnp.zeros(agents, bool))
        return state, self._timestep(obs, state, jnp.zeros(agents), jnp.zeros((), bool))

    def step(self, key: Array, state: AdaptedState, action: Array) -> tuple[AdaptedState, TimeStep]:
        env, time = self._env, state.time + 1
        moves = {agent: self._actions.for_agent(place, action[place]) for place, agent in enumerate(env.agents)}
        obs, inner, rewards, dones, _ = env.step_env(key, state.inner, moves)  # `step` would reset, and lose `obs`
        inner = jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype).reshape(old.shape), inner, state.inner)
        reward, done = (jnp.stack([jnp.reshape(each[agent], ()) for agent in env.agents]) for each in (rewards, dones))
        over, gone = jnp.reshape(dones["__all__"], ()).astype(bool), done.astype(bool)
        out_of_time, gone = self._ending(inner, time, over, gone)
        terminated = state.terminated | gone | (over & ~out_of_time)
        truncated = ~terminated.all() & (out_of_time | (time >= self.spec.max_steps))
        state = AdaptedState(inner, time, terminated)
        return state, self._timestep(obs, state, reward.astype(float), truncated)

    def metrics(self, state: AdaptedState) -> dict[str, Array]:
        return {}

    def _ending(self, inner: Any, time: Array, over: Array, done: Array) -> tuple[Array, Array]:
        """Whether the env stopped for lack of time, and which agents have left for another reason."""
        out_of_time = over & (time >= self._own_limit) & (self._own_limit > 0)
        return out_of_time, done & ~out_of_time

    def _timestep(self, obs: Mapping[str, Array], state: AdaptedState, reward: Array, truncated: Array) -> TimeStep:
        def padded(by_agent: Mapping[str, Array], size: int, kind: type) -> Array:
            rows = (jnp.ravel(by_agent[agent]).astype(kind) for agent in self._env.agents)
            return jnp.stack([jnp.pad(row, (0, size - len(row))) for row in rows])

        available = None if self._actions.continuous else jnp.asarray(self._actions.own)
        if self._masks:
            available = padded(self._masks(state.inner), self._actions.size, bool)
        seen = Observation(padded(obs, self.spec.features[0], float), available, obs.get("world_state"))
        return TimeStep(seen, reward, ~state.terminated, ~state.terminated, state.terminated, truncated)


class SmaxConfig(Arguments):
    map: str = "3m"
    """The scenario, such as 3m, 2s3z, 3s5z or 5m_vs_6m."""


class Smax(JaxMarl):
    """Allies against SMAX's scripted enemy. A win leaves no enemy and some ally alive."""

    Config = SmaxConfig

    def __init__(self, config: SmaxConfig) -> None:
        self.config = config
        maps = _imported("jaxmarl.environments.smax.smax_env").MAP_NAME_TO_SCENARIO
        _refuse_unknown("env.map", config.map, maps)
        self._adapt("HeuristicEnemySMAX", {"scenario": maps[config.map], **config.kwargs}, None)
        # Unlike the observations, the state has positions in map units, and a cooldown that falls on far below zero.
        env, units = self._env, len(self._env.all_agents)
        unit = (1.0, env.map_width, env.map_height, 10.0, *[1.0] * env.unit_type_bits)
        scale = unit * units + (1.0,) * units + (float(env.unit_type_bits),) * units
        self.spec = replace(
            self.spec, state_scale=scale, pooling="mean", score="win_rate", headline=("win_rate", "return")
        )

    def metrics(self, state: AdaptedState) -> dict[str, Array]:
        allies, enemies = self._alive(state.inner)
        return {"win_rate": (allies & ~enemies).astype(float)}

    def _alive(self, inner: Any) -> tuple[Array, Array]:
        alive, count = inner.state.unit_alive, self.spec.num_agents
        return alive[:count].any(), alive[count:].any()

    def _ending(self, inner: Any, time: Array, over: Array, done: Array) -> tuple[Array, Array]:
        allies, enemies = self._alive(inner)
        return over & allies & enemies, done
