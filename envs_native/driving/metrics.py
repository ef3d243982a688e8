"""How closely the cars follow their logs. An episode gives sums, which `pool` turns into means over all cars."""

from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.capabilities import ratio_of_means
from envs_native.driving.data.scene import RULES
from envs_native.driving.library import Library
from envs_native.driving.state import DrivingState
from envs_native.driving.vehicle import DT

ERRORS = ("ade", "fde", "collision_rate", "offroad_rate", "at_fault_rate", "person_collision_rate", "red_light_rate")
PER_CAR = (*ERRORS, "goal_rate", "mean_speed", "log_speed")
DISTANCES = ("speed_distance", "acceleration_distance")
LOWER_IS_BETTER = (*ERRORS, *DISTANCES)
BINS = 2048  # of the histograms: speeds from 0, and accelerations centred on 0
BIN_WIDTH = 0.025
STANDING_SHARE = 0.2  # of the logged speed


def episode_sums(library: Library, state: DrivingState) -> dict[str, Array]:
    frames = jnp.arange(library.frames)
    cast = state.cast
    first = cast.first[:, None]
    last = jnp.minimum(cast.last, state.frame)[:, None]
    driven = (frames > first) & (frames <= last)
    log = jnp.stack(library.logged(cast.car[:, None], frames)[:2])
    error = jnp.where(driven, jnp.hypot(*(state.track - log)), 0.0)

    def mean(values: Array) -> Array:
        return (jnp.where(driven, values, 0.0).sum(-1) / jnp.maximum(driven.sum(-1), 1)).sum()

    def speeds(track: Array) -> Array:
        low = jnp.maximum(frames - 2, first)
        high = jnp.minimum(frames + 2, last)
        before = jnp.take_along_axis(track, low[None], 2, mode="clip")
        after = jnp.take_along_axis(track, high[None], 2, mode="clip")
        return jnp.hypot(*(after - before)) / (jnp.maximum(high - low, 1) * DT)

    def counts(values: Array, zero: int) -> Array:
        bins = jnp.clip(jnp.round(values / BIN_WIDTH) + zero, 0, BINS - 1).astype(jnp.int32)
        return jnp.zeros(BINS, jnp.int32).at[bins].add(driven.astype(jnp.int32)).astype(float)

    speed = speeds(state.track)
    log_speed = speeds(log)
    change = jnp.diff(speed, prepend=0.0) / DT
    log_change = jnp.diff(log_speed, prepend=0.0) / DT
    dropped = dict(zip((f"dropped_{rule}" for rule in RULES), jnp.asarray(library.dropped)[state.scene], strict=True))
    return dropped | {
        "dropped_no_slot": library.cars(state.scene)[1] - (cast.car >= 0).sum(),
        "cars": driven.any(-1).sum(),
        "steps": driven.sum(),
        "ade": mean(error),
        "fde": jnp.where(frames == last, error, 0.0).sum(),
        "collision_rate": state.collided.sum(),
        "offroad_rate": state.strayed.sum(),
        "at_fault_rate": state.at_fault.sum(),
        "person_collision_rate": state.struck_person.sum(),
        "red_light_rate": state.ran_red.sum(),
        "goal_rate": state.arrived.sum(),
        "mean_speed": mean(speed),
        "log_speed": mean(log_speed),
        "speed_distance": counts(speed, 0) - counts(log_speed, 0),
        "acceleration_distance": counts(change, BINS // 2) - counts(log_change, BINS // 2),
    }


def pool(played: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    pooled = {name: values for name, values in played.items() if name != "steps"}
    pooled |= {name: ratio_of_means(played[name], played["cars"]) for name in PER_CAR}
    return pooled | {name: _wasserstein(played[name], played["steps"]) for name in DISTANCES}


def _wasserstein(surplus: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Values [seeds, episodes] whose mean is the pooled distance, and whose standard error is the jackknife's.

    `surplus` [seeds, episodes, bins] is the driven histogram less the logged one.
    """
    own = surplus.cumsum(-1)
    whole = own.sum(1, keepdims=True)
    count = steps.sum(1, keepdims=True)
    distance = BIN_WIDTH * np.abs(whole).sum(-1) / np.maximum(count, 1)
    without = BIN_WIDTH * np.abs(whole - own).sum(-1) / np.maximum(count - steps, 1)
    return distance + (steps.shape[1] - 1) * (without.mean(1, keepdims=True) - without)


def warnings(means: Mapping[str, float]) -> list[str]:
    found = []
    if means["mean_speed"] < STANDING_SHARE * means["log_speed"]:
        found.append(
            f"THE CARS STAND STILL. Their mean speed is {means['mean_speed']:.2f} m/s, "
            f"and that of the logs {means['log_speed']:.2f} m/s."
        )
    if means["dropped_no_slot"]:
        found.append("Some eligible cars replayed their logs and are not in these figures. Raise env.max_cars.")
    return found
