"""The flat world behind the Env interface."""

import math
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.airspace import geometry as geo
from envs_native.airspace import layouts
from envs_native.airspace.config import AirspaceConfig
from envs_native.airspace.files.plans import Scenario
from envs_native.airspace.flat import baselines, metrics, observe, rules
from envs_native.airspace.flat.rules import AirspaceState
from envs_native.airspace.vector import Vector
from envs_native.api import TimeStep
from envs_native.capabilities import Baseline


class FlatWorld:
    def __init__(self, config: AirspaceConfig, scenario: Scenario | None) -> None:
        self._config = config
        self._routes = scenario and np.array([plan.points for plan in scenario.plans])
        self.features = observe.RAW_FEATURES if config.observation == "raw" else observe.LOCAL_FEATURES
        self.actions = len(geo.TURNS)
        self.max_steps = config.max_steps or geo.USUAL_STEPS

    def reset(self, key: Array) -> tuple[AirspaceState, TimeStep]:
        spawn_key, key = jax.random.split(key)
        if self._routes is not None:
            routes = Vector.of(jnp.asarray(self._routes, float).swapaxes(0, 1))
            return self.reset_from(key, routes[0], routes[1])
        start, goal, spawn_failed = layouts.spawn(spawn_key, self._config)
        return self._begin(key, Vector.of(start), Vector.of(goal), spawn_failed)

    reset_training = reset

    def reset_from(self, key: Array, start: Vector, goal: Vector) -> tuple[AirspaceState, TimeStep]:
        return self._begin(key, start, goal, jnp.zeros((), bool))

    def step(self, key: Array, state: AirspaceState, action: Array) -> tuple[AirspaceState, TimeStep]:
        state, threats, reward = rules.advance(self._config, state, action)
        return self._observe(key, state, threats, reward)

    def metrics(self, state: AirspaceState) -> dict[str, Array]:
        return metrics.episode_metrics(self._config, state, self.max_steps)

    def baselines(self) -> Mapping[str, Baseline]:
        return {"hold": baselines.hold, "look_ahead": baselines.look_ahead}

    def _begin(self, key: Array, start: Vector, goal: Vector, spawn_failed: Array) -> tuple[AirspaceState, TimeStep]:
        config = self._config
        wind_key, noise_key = jax.random.split(key)
        angle = jax.random.uniform(wind_key, maxval=2 * math.pi) if config.wind else jnp.zeros(())
        state, threats = rules.begin(config, start, goal, Vector.towards(angle) * (config.wind / 60), spawn_failed)
        return self._observe(noise_key, state, threats, jnp.zeros(len(start.x)))

    def _observe(
        self, key: Array, state: AirspaceState, threats: rules.Threats, reward: Array
    ) -> tuple[AirspaceState, TimeStep]:
        config = self._config
        flying = state.flying
        seen = state.place
        if config.position_noise:
            seen += Vector.of(jax.random.normal(key, (config.num_aircraft, 2))) * config.position_noise
            # The graph is found anew, or it would give the true positions away.
            threats = rules.find_threats(config, seen, state.track, flying, state.track)
        state = state._replace(seen=seen)
        if config.observation == "raw":
            obs = observe.raw(state, threats)
        else:
            obs = observe.local(state, threats, config.size, config.neighbours)
        truncated = flying.any() & (state.step >= self.max_steps)
        return state, TimeStep(obs, reward, flying, state.status == geo.ALERT, ~flying, truncated)
