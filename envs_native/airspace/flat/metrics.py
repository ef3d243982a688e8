"""The metrics of an episode. docs/airspace.md defines each."""

import jax.numpy as jnp
from jax import Array

from envs_native.airspace import geometry as geo
from envs_native.airspace.config import AirspaceConfig
from envs_native.airspace.flat.rules import AirspaceState
from envs_native.airspace.geometry import ARRIVED, EXITED

LOWER_IS_BETTER = (
    "conflicts",
    "conflict_pairs",
    "incidents",
    "nmac",
    "nmac_pairs",
    "severity",
    "exit_rate",
    "route_deviation",
    "route_deviation_original",
    "truncated",
    "spawn_failed",
)


def episode_metrics(config: AirspaceConfig, state: AirspaceState, max_steps: int) -> dict[str, Array]:
    tally = state.tally
    arrived = state.status == ARRIVED
    unfinished = state.flying.any()
    direct = (state.destination - state.origin).length()
    closest = tally.closest[:, : len(direct)]
    least = jnp.sqrt(closest.min())
    pairs = (closest <= config.loss_radius**2).sum() / 2
    return {
        "return": tally.reward.sum(),
        "conflicts": tally.conflicts.sum(),
        "conflict_free": (pairs if config.separation == "continuous" else tally.conflicts.sum()) == 0,
        "conflict_pairs": pairs,
        "incidents": pairs + (~arrived).sum(),  # pairs alone would favour a policy that flies everybody out
        "nmac": tally.nmac.sum(),
        "nmac_pairs": (closest <= geo.NMAC_DISTANCE**2).sum() / 2,
        "min_separation": jnp.where(jnp.isfinite(least), least, jnp.nan),
        "severity": tally.severity.sum(),
        "arrival_rate": arrived.mean(),
        "exit_rate": (state.status == EXITED).mean(),
        "route_deviation": ((tally.flown + tally.last_hop) / direct - 1).mean(where=arrived),
        "route_deviation_original": (tally.flown / direct - 1).mean(where=(tally.conflicts == 0) & ~unfinished),
        "truncated": unfinished & (state.step >= max_steps),
        "spawn_failed": state.spawn_failed,
    }
