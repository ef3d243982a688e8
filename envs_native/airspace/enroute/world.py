"""The en-route twin behind the Env interface."""

import math
from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.airspace import geometry as geo
from envs_native.airspace.config import AirspaceConfig
from envs_native.airspace.enroute import (
    autopilot,
    baselines,
    detection,
    metrics,
    motion,
    mvp,
    observe,
    rules,
    slots,
    traffic,
)
from envs_native.airspace.enroute.flights import Flights
from envs_native.airspace.enroute.motion import Clearance
from envs_native.airspace.enroute.rules import Flown
from envs_native.airspace.enroute.schedule import Schedule
from envs_native.airspace.enroute.state import Conditions, EnrouteState
from envs_native.airspace.vector import Vector
from envs_native.api import TimeStep
from envs_native.capabilities import Baseline

Simulator = Callable[[EnrouteState, Clearance, bool], Flown]
"""Flies the moving aircraft for one step. The flag leaves their conflicts to MVP."""


class EnrouteWorld:
    def __init__(self, config: AirspaceConfig, schedule: Schedule | None, simulator: Simulator | None = None) -> None:
        self._config = config
        self._schedule = schedule
        self._simulator = simulator or self._fly
        self.curved = bool(simulator) or bool(schedule and schedule.is_on_earth)
        self._size = max(config.size, schedule.extent if schedule else 0.0)
        self.features = observe.feature_count(config)
        self.actions = len(autopilot.instructions(config))
        minutes = schedule.minutes(config.wind) if schedule else traffic.longest_minutes(config)
        self.max_steps = config.max_steps or max(geo.USUAL_STEPS, math.ceil((minutes + 20) / geo.STEP_MINUTES))

    def reset(self, key: Array) -> tuple[EnrouteState, TimeStep]:
        if self._schedule:
            return self._begin(key, *self._schedule.first(jax.random.fold_in(key, 1), self._config))
        return self._begin(key, *traffic.of_layout(key, self._config))

    def reset_training(self, key: Array) -> tuple[EnrouteState, TimeStep]:
        return self._begin(key, *traffic.mixed(key, self._config)) if self._config.trains_on_mix else self.reset(key)

    def reset_from(self, key: Array, start: Vector, goal: Vector) -> tuple[EnrouteState, TimeStep]:
        variety = traffic.variety_of(self._config)
        return self._begin(key, *traffic.planned(key, traffic.direct(start, goal), variety))

    def step(self, key: Array, state: EnrouteState, action: Array | mvp.LeftToMvp) -> tuple[EnrouteState, TimeStep]:
        traffic_key, noise_key = jax.random.split(key)
        by_mvp = isinstance(action, mvp.LeftToMvp)
        chosen = jnp.full(state.status.shape, autopilot.RESUME) if by_mvp else jnp.asarray(action)
        clearance, progress = autopilot.instruct(self._config, state, chosen)
        flown = self._simulator(state, clearance, by_mvp)
        after, reward = rules.settle(state, flown, progress, self._size, self.curved)
        after = self._refilled(traffic_key, after._replace(cleared=clearance), slots.is_free(state.status))
        return self._observe(noise_key, slots.enter(after, state.moving, self.curved), reward)

    def metrics(self, state: EnrouteState) -> dict[str, Array]:
        return metrics.episode_metrics(state, self.is_truncated(state))

    def baselines(self) -> Mapping[str, Baseline]:
        return {"hold": baselines.hold, "look_ahead": baselines.look_ahead, "mvp": baselines.mvp}

    def is_truncated(self, state: EnrouteState) -> Array:
        return ~self._terminated(state).all() & (state.step >= self.max_steps)

    def _fly(self, state: EnrouteState, clearance: Clearance, by_mvp: bool) -> Flown:
        if by_mvp:
            return Flown(*mvp.fly_step(self._config, state, clearance, self.curved), state.ticket)
        aircraft, path = motion.fly_step(state.aircraft, clearance, state.conditions.wind, self.curved)
        return Flown(aircraft, path, jnp.zeros_like(aircraft.speed), state.ticket)

    def _refilled(self, key: Array, state: EnrouteState, free: Array) -> EnrouteState:
        numbers, taken = slots.next_numbers(state, free)
        if self._schedule and self._schedule.count > len(free):
            return slots.admit(state, self._schedule.flights_numbered(numbers), taken)
        if self._config.layout == "flow":
            offered = traffic.next_in_flow(key, self._config, state.step * geo.STEP_SECONDS)
            return slots.admit(state, offered._replace(number=numbers), taken)
        return state

    def _terminated(self, state: EnrouteState) -> Array:
        """A slot is an agent, and ends only when no flight is left to come."""
        total = state.conditions.flights
        return slots.is_free(state.status) & (total > 0) & (state.admitted >= total)

    def _begin(self, key: Array, flights: Flights, conditions: Conditions) -> tuple[EnrouteState, TimeStep]:
        state = slots.first_state(flights, conditions, self.curved)
        state, timestep = self._observe(jax.random.fold_in(key, 2), state, jnp.zeros(len(flights.entry)))
        unscored = state.tally._replace(
            reward=jnp.zeros_like(timestep.reward), severity=jnp.zeros_like(timestep.reward)
        )
        return state._replace(tally=unscored), timestep._replace(reward=unscored.reward)

    def _observe(self, key: Array, state: EnrouteState, reward: Array) -> tuple[EnrouteState, TimeStep]:
        config = self._config
        seen = state.aircraft.place
        if config.position_noise or config.trains_on_mix or config.layout == "mixed":
            seen += Vector.of(jax.random.normal(key, (len(reward), 2))) * state.conditions.noise
        state = state._replace(seen=seen)
        present = detection.visible(config, state)
        picture = detection.picture_of(config, state, self.curved)
        tracked = detection.tracked(config, picture, present)
        found = detection.encounters(config, picture, tracked)

        flying = state.flying
        alert = flying & detection.alerts(found)[: len(flying)]
        ahead, severity = (jnp.where(flying, value[: len(flying)], 0.0) for value in rules.foreseen(found))
        reward += ahead
        tally = state.tally._replace(reward=state.tally.reward + reward, severity=state.tally.severity + severity)
        state = state._replace(
            status=jnp.where(flying, jnp.where(alert, geo.ALERT, geo.CRUISE), state.status), tally=tally
        )
        obs = observe.observation(config, state, picture, tracked, found)
        return state, TimeStep(obs, reward, present, alert, self._terminated(state), self.is_truncated(state))
