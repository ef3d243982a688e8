"""The airspace behind the Env interface."""

import math
from collections.abc import Mapping
from pathlib import Path

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from envs_native.airspace import baselines, layouts, metrics, observe, rules
from envs_native.airspace import geometry as geo
from envs_native.airspace.config import AirspaceConfig
from envs_native.airspace.rules import AirspaceState
from envs_native.airspace.scenario import read_scenario
from envs_native.airspace.vector import Vector
from envs_native.api import Discrete, EnvSpec, TimeStep
from envs_native.capabilities import Baseline
from envs_native.settings import InputError


class Airspace:
    """Aircraft cruise to their goals on autopilot; the policy steers those that are in alert."""

    Config = AirspaceConfig

    def __init__(self, config: AirspaceConfig) -> None:
        self._scenario = read_scenario(config.scenario, config.size, config.ignore_columns) if config.scenario else None
        if self._scenario:
            config = config.model_copy(update={"num_aircraft": len(self._scenario.start), "layout": "random"})
        elif config.num_aircraft > (most := layouts.capacity(config)):
            raise InputError(
                f"env.num_aircraft={config.num_aircraft} is too many for the airspace: the {config.layout} layout "
                f"has room for {most} at env.size={config.size:g}. Lower env.num_aircraft or raise env.size."
            )
        self.config = config
        continuous = config.separation == "continuous"
        self.spec = EnvSpec(
            num_agents=config.num_aircraft,
            features=(observe.RAW_FEATURES if config.observation == "raw" else observe.LOCAL_FEATURES,),
            action=Discrete(len(geo.TURNS)),
            max_steps=config.max_steps,
            min_steps=min(config.max_steps, int(config.size / (geo.SPEED * geo.STEP_MINUTES))),
            feature_scale=observe.raw_scale(config.size) if config.observation == "raw" else None,
            lower_is_better=metrics.LOWER_IS_BETTER,
            anonymous=True,
            score="incidents" if continuous else "return",
            headline=(
                "conflict_pairs" if continuous else "conflicts",
                "return",
                "conflict_free",
                "arrival_rate",
                "route_deviation",
            ),
        )

    def reset(self, key: Array) -> tuple[AirspaceState, TimeStep]:
        spawn_key, key = jax.random.split(key)
        if self._scenario:
            return self.reset_from(self._scenario.start, self._scenario.goal, key)
        start, goal, spawn_failed = layouts.spawn(spawn_key, self.config)
        return self._begin(key, start, goal, spawn_failed)

    def reset_from(self, start: ArrayLike, goal: ArrayLike, key: Array | None = None) -> tuple[AirspaceState, TimeStep]:
        """Begin with given starts and goals [N, 2]. `key` matters only with wind or position noise."""
        start = jnp.asarray(start, float)
        goal = jnp.asarray(goal, float)
        if not start.shape == goal.shape == (self.spec.num_agents, 2):
            raise InputError(
                f"With num_aircraft={self.spec.num_agents}, start and goal should have shape "
                f"({self.spec.num_agents}, 2), not {start.shape} and {goal.shape}."
            )
        return self._begin(jax.random.key(0) if key is None else key, start, goal, jnp.zeros((), bool))

    def step(self, key: Array, state: AirspaceState, action: Array) -> tuple[AirspaceState, TimeStep]:
        state, threats, reward = rules.advance(self.config, state, action)
        return self._observe(key, state, threats, reward)

    def metrics(self, state: AirspaceState) -> dict[str, Array]:
        return metrics.episode_metrics(self.config, state)

    def baselines(self) -> Mapping[str, Baseline]:
        return {"hold": baselines.hold, "look_ahead": baselines.look_ahead}

    def render(self, states: AirspaceState, path: Path, title: str = "") -> None:
        from envs_native.airspace.draw import draw_episode  # matplotlib takes a second to import

        draw_episode(states, self.config, Path(path), title, self._scenario.names if self._scenario else None)

    def _begin(self, key: Array, start: Array, goal: Array, spawn_failed: Array) -> tuple[AirspaceState, TimeStep]:
        wind_key, noise_key = jax.random.split(key)
        angle = jax.random.uniform(wind_key, maxval=2 * math.pi) if self.config.wind else jnp.zeros(())
        wind = Vector.towards(angle) * (self.config.wind / 60)
        state, threats = rules.begin(self.config, Vector.of(start), Vector.of(goal), wind, spawn_failed)
        return self._observe(noise_key, state, threats, jnp.zeros(len(start)))

    def _observe(
        self, key: Array, state: AirspaceState, threats: rules.Threats, reward: Array
    ) -> tuple[AirspaceState, TimeStep]:
        config = self.config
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
        truncated = flying.any() & (state.step >= config.max_steps)
        return state, TimeStep(obs, reward, flying, state.status == rules.ALERT, ~flying, truncated)
