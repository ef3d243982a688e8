"""The metrics of an en-route episode. docs/airspace.md defines each."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.airspace.enroute.state import EnrouteState, Tally

LOWER_IS_BETTER = ("entry_pairs", "losses_per_flight_hour", "manoeuvres", "delay", "off_level_rate", "late_entries")
"""Beside those of the flat world."""


def episode_metrics(state: EnrouteState, truncated: Array) -> dict[str, Array]:
    total: Tally = jax.tree.map(jnp.sum, state.tally)
    least = jnp.sqrt(state.tally.closest.min())
    # In a flow with no end, those that are still flying have not failed.
    due = jnp.where(state.conditions.flights > 0, state.conditions.flights, total.arrived + total.exited)
    return {
        "return": total.reward,
        "conflict_pairs": total.pairs,
        "conflict_free": total.pairs == 0,
        "entry_pairs": total.entry_pairs,
        "incidents": total.pairs + due - total.arrived,  # pairs alone would favour a policy that flies everybody out
        "losses_per_flight_hour": total.pairs / (total.minutes / 60),
        "conflicts": total.conflicts,
        "nmac_pairs": total.nmac_pairs,
        "nmac": total.nmac,
        "min_separation": jnp.where(jnp.isfinite(least), least, jnp.nan),
        "severity": total.severity,
        "flights": total.entered,
        "flight_hours": total.minutes / 60,
        "arrival_rate": total.arrived / due,
        "exit_rate": total.exited / due,
        "off_level_rate": total.off_level / total.arrived,
        "route_deviation": total.deviation / total.arrived,
        "route_deviation_original": jnp.where(truncated, jnp.nan, total.clean_deviation / total.clean),
        "manoeuvres": total.manoeuvres / total.entered,
        "delay": 60 * total.delay / total.arrived,
        "late_entries": total.late,
        "truncated": truncated,
        "spawn_failed": state.conditions.spawn_failed,
    }


def warnings(means: Mapping[str, float]) -> list[str]:
    sentences = {
        "entry_pairs": "{:.3g} of the pairs had no separation as the later of the two entered.",
        "late_entries": "{:.3g} flights entered late, since every slot was held by a flight far behind its plan.",
    }
    return [sentence.format(means[name]) for name, sentence in sentences.items() if means.get(name, 0) >= 0.5]
