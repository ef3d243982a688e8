"""What an aircraft observes, in its own frame: its flight, where each option leads, and its neighbours."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.airspace import geometry as geo
from envs_native.airspace.config import AirspaceConfig
from envs_native.airspace.enroute import autopilot, detection, pairs, simd
from envs_native.airspace.enroute.detection import HORIZON, Approach, Encounters, Picture
from envs_native.airspace.enroute.pairs import Pairs
from envs_native.airspace.enroute.state import EnrouteState
from envs_native.airspace.vector import Vector
from envs_native.api import Graph, Observation

OWN_FEATURES = 7
PROBED_TURNS = np.array([*(instruction.turn for instruction in autopilot.HEADINGS), *np.radians([50, -50])])


class Option(NamedTuple):
    """What an action makes of an aircraft's flight. Several turns stand on a leading axis."""

    line: detection.Line
    window: detection.Window


def feature_count(config: AirspaceConfig) -> int:
    """Each kind of manoeuvre besides headings has two options and an offset."""
    return OWN_FEATURES + 2 * (len(PROBED_TURNS) + 1) + 5 * len(set(config.manoeuvres) - {"heading"})


def observation(
    config: AirspaceConfig, state: EnrouteState, picture: Picture, tracked: Pairs, found: Encounters
) -> Observation:
    goal = picture.homeward.seen_along(picture.heading)
    alert, speed = simd.widened((state.status == geo.ALERT, state.aircraft.speed))
    own = [
        goal.x,
        goal.y,
        jnp.clip(4 * goal.y, -1, 1),
        jnp.minimum(picture.to_go / 50, 2),
        alert,
        picture.steered,
        speed / geo.SPEED - 1,
    ]
    offsets = {
        "speed": state.progress.speed_offset / autopilot.SPEED_STEP,
        "level": state.progress.level_offset / autopilot.LEVEL_STEP,
    }
    options = _options(config, state, tracked, found)
    approaches = [
        detection.approach(option.line, found.other.held, option.window, found.own.scale, found.radius)
        for option in options
    ]
    rows = [*own, *(row for approach in approaches for row in _danger(approach))]
    rows += [simd.widened(offset) for name, offset in offsets.items() if name in config.manoeuvres]
    features = jnp.concatenate([jnp.atleast_2d(row) for row in rows]).T
    count = len(state.status)
    graph = jax.tree.map(lambda table: table[:count], _graph(config, picture, tracked, found))
    return Observation(jnp.where(state.flying[:, None], features[:count], 0.0), graph=graph)


def _options(config: AirspaceConfig, state: EnrouteState, tracked: Pairs, found: Encounters) -> list[Option]:
    """Where the turns, own navigation and any other actions lead, in that order."""
    own, other, window = found.own, found.other, found.window
    pace = state.conditions.pace
    onto = own.heading.turned(Vector.towards(jnp.asarray(PROBED_TURNS, float))[:, None, None])
    turned = simd.stored(detection.turned_line(own.place, own.heading, own.speed, onto, pace))
    options = [Option(turned, window), Option(own.direct, found.resumed_window)]
    for instruction in autopilot.instructions(config)[autopilot.RESUME + 1 :]:
        line = own.held._replace(velocity=own.heading * (own.speed + instruction.speed / pace))
        offset = jnp.clip(state.progress.level_offset + instruction.level, *autopilot.LEVEL_OFFSETS)
        moved = detection.window_of(
            own, other, simd.widened(detection.forecast(state, offset))[:, None], other.altitudes
        )
        options.append(Option(line, detection.only(tracked.valid, moved) if instruction.level else window))
    return options


def _danger(approach: Approach) -> list[Array]:
    """Over the others, how close the closest passes and how soon the first conflict is."""
    return [_closeness(approach.miss.min(-2)), _urgency(approach.to_conflict.min(-2))]


def _closeness(miss: Array) -> Array:
    return jnp.maximum(8 - miss, 0.0) / 4


def _urgency(to_conflict: Array) -> Array:
    return jnp.where(to_conflict <= HORIZON, 0.5 + 1.5 / (1 + to_conflict), 0.0)


def _graph(config: AirspaceConfig, picture: Picture, tracked: Pairs, found: Encounters) -> Graph:
    """Its neighbours are those in conflict with it, soonest first, and then those that will pass closest."""
    distance = (found.other.place - found.own.place).length()
    to_conflict = jnp.minimum(found.held.to_conflict, found.resumed.to_conflict + 1)
    rank = jnp.minimum(to_conflict + distance / 100, 2 * HORIZON + found.held.miss + distance / 4)
    listed = pairs.listed_in(pairs.lowest(pairs.ranked(tracked, rank, tracked.valid), config.neighbours))
    own, other, window, _, _, *approaches = detection.encounters(config, picture, listed)

    offset = (other.place - own.place).seen_along(own.heading)
    distance = offset.length()
    way = other.held.velocity.seen_along(own.heading) * (1 / own.speed)
    edges = [
        offset.x / (distance + 1e-6),
        offset.y / (distance + 1e-6),
        jnp.minimum(distance / 20, 4),
        jnp.clip(3 - distance / geo.SEPARATION, 0, 3),
        way.x,
        way.y,
        jnp.sign(other.to_go - own.to_go),  # differs between the two, which breaks the symmetry
        other.enters > 0,
        jnp.minimum(window.begins / HORIZON, 1),
        1 - window.ends / HORIZON,
    ]
    if "level" in config.manoeuvres:
        edges += [jnp.clip((other.altitudes[at] - own.altitudes[at]) / 1000, -3, 3) for at in (0, -1)]
    for approach in approaches:
        side = approach.side / geo.SEPARATION
        edges += [jnp.clip(side / 2, -1.5, 1.5), jnp.clip(3 * side, -1, 1), approach.minutes / 3]
        edges += [_closeness(approach.miss), _urgency(approach.to_conflict)]
    return Graph(
        mask=listed.valid.T,
        weight=conflict_weight(approaches[0]).T,
        neighbours=listed.other.T,
        edges=jnp.stack([jnp.where(listed.valid, edge, 0.0) for edge in edges]).T,
    )


def conflict_weight(approach: Approach) -> Array:
    """exp(-minutes until the conflict), or 0 without one."""
    return jnp.where(approach.to_conflict < math.inf, jnp.exp(-jnp.minimum(approach.to_conflict, HORIZON)), 0.0)
