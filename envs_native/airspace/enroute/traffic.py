"""Traffic that is drawn afresh for each episode: in one shape, or in the mix that training sees."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.airspace import geometry as geo
from envs_native.airspace import layouts
from envs_native.airspace.config import AirspaceConfig
from envs_native.airspace.enroute import flights as plans
from envs_native.airspace.enroute.flights import Flights, Stage
from envs_native.airspace.enroute.state import Conditions
from envs_native.airspace.vector import Vector, where

CHANGING_LEVEL = 0.3  # the share of flights, where there are several levels
LEAST_SPACING = 8.0  # NM between starts, and between aircraft in trail
STREAMS = 4  # at most


class Routes(NamedTuple):
    """The shape of some traffic, [N]."""

    start: Vector
    via: Vector  # a waypoint, or the goal again
    goal: Vector
    behind: Array  # NM that it trails the first of its stream by; inf in a slot that is not used
    in_formation: Array  # [] differences of speed or of time would undo the shape


class Variety(NamedTuple):
    """How the flights of an episode differ, and its weather. Each is []."""

    speed: Array | float
    speed_spread: Array | float
    levels: Array | int
    entry_spread: Array | float  # minutes
    wind: Array | float
    noise: Array | float


def direct(start: Vector, goal: Vector) -> Routes:
    return Routes(start, goal, goal, jnp.zeros_like(start.x), jnp.bool_(False))


def of_layout(key: Array, config: AirspaceConfig) -> tuple[Flights, Conditions]:
    if config.layout == "mixed":
        return mixed(key, config)
    # As in the flat world, so that a random or circular episode has the same starts and goals under every rule.
    spawn_key, key = jax.random.split(key)
    failed = jnp.bool_(False)
    if config.layout in ("random", "circle"):
        start, goal, failed = layouts.spawn(spawn_key, config)
        routes = direct(Vector.of(start), Vector.of(goal))
    else:
        routes = SHAPES[config.layout](spawn_key, config.num_aircraft, config.size)
    flights, conditions = planned(key, routes, variety_of(config))
    conditions = conditions._replace(spawn_failed=failed)
    return flights, conditions._replace(flights=conditions.flights * (config.layout != "flow"))


def variety_of(config: AirspaceConfig) -> Variety:
    speeds = geo.SPEED, config.speed_spread / 60
    return Variety(*speeds, config.levels, config.entry_spread, config.wind / 60, config.position_noise)


def weather(key: Array, variety: Variety, flights: Array | int) -> Conditions:
    wind = Vector.towards(jax.random.uniform(key, maxval=2 * math.pi)) * variety.wind
    noise, pace = jnp.asarray([variety.noise, variety.speed / geo.SPEED], float)
    return Conditions(wind, noise, pace, jnp.asarray(flights, jnp.int32), jnp.bool_(False))


def planned(key: Array, routes: Routes, variety: Variety) -> tuple[Flights, Conditions]:
    """Give each route a time, a speed and its levels."""
    draw_key, wind_key = jax.random.split(key)
    faster, later, first, changes, second, when = jax.random.uniform(draw_key, (6, len(routes.behind)))
    speed = variety.speed + jnp.where(routes.in_formation, 0.0, variety.speed_spread * (2 * faster - 1))
    minutes = routes.behind / variety.speed + jnp.where(routes.in_formation, 0.0, variety.entry_spread * later)
    is_used = jnp.isfinite(routes.behind)
    entry = jnp.where(is_used, jnp.round(60 * minutes), plans.NEVER)

    def level(draw: Array) -> Array:
        return geo.LEVEL + 1000 * (jnp.floor(draw * variety.levels) - variety.levels // 2)

    altitude = level(first)
    exit_level = jnp.where(changes < CHANGING_LEVEL, level(second), altitude)
    route = jax.tree.map(lambda *both: jnp.stack(both, 1), routes.via, routes.goal)
    spare = (routes.goal - routes.start).length() / speed - jnp.abs(exit_level - altitude) / geo.CLIMB_RATE - 1
    stages = Stage(
        begins=jnp.stack([jnp.zeros_like(spare), when * jnp.maximum(spare, 0.0)], 1),
        level=jnp.stack([altitude, exit_level], 1),
        rate=jnp.full((len(speed), 2), geo.CLIMB_RATE, float),
        speed=jnp.stack([speed, speed], 1),
    )
    return plans.along(entry, routes.start, route, altitude, stages), weather(wind_key, variety, is_used.sum())


def mixed(key: Array, config: AirspaceConfig) -> tuple[Flights, Conditions]:
    """Any shape at any density, with or without each of the things in which real flights differ."""
    shape_key, choice_key, variety_key, key = jax.random.split(key, 4)
    shapes = [shape(shape_key, config.num_aircraft, config.size) for shape in MIX]
    choice = jax.random.choice(choice_key, len(MIX), p=jnp.array(list(MIX.values())))
    routes: Routes = jax.tree.map(lambda *leaves: jax.lax.select_n(choice, *leaves), *shapes)
    chance, amount = jax.random.uniform(variety_key, (2, len(Variety._fields)))
    drawn = jnp.where(chance < jnp.array([0.2, 0.4, 0.25, 0.25, 0.25, 0.15]), amount, 0.0)
    own = variety_of(config)
    variety = Variety(
        speed=geo.SPEED * (1 - 0.6 * drawn[0]),
        speed_spread=jnp.maximum(own.speed_spread, drawn[1]) * (1 - 0.6 * drawn[0]),
        levels=jnp.maximum(own.levels, jnp.ceil(3 * drawn[2]) + (drawn[2] > 0)),
        entry_spread=jnp.maximum(own.entry_spread, 10 * drawn[3]),
        wind=jnp.maximum(own.wind, 80 / 60 * drawn[4]),
        noise=jnp.maximum(own.noise, 0.1 * drawn[5]),
    )
    return planned(key, routes, variety)


def scattered(key: Array, count: int, size: float) -> Routes:
    """Like the random layout at up to five times its density, on a jittered grid so that nothing is tried twice."""
    size_key, cell_key, jitter_key, goal_key = jax.random.split(key, 4)
    side = 2 * math.ceil(math.sqrt(count / 2))
    width = jnp.maximum(2 * size / side * jax.random.uniform(size_key, minval=0.45, maxval=1.0), LEAST_SPACING)
    cells = jnp.stack(jnp.divmod(jax.random.permutation(cell_key, side**2)[:count], side), 1)
    jitter = jax.random.uniform(jitter_key, (count, 2), minval=-0.5, maxval=0.5) * (width - LEAST_SPACING)
    start = Vector.of((cells - (side - 1) / 2) * width + jitter)
    across, along = jax.random.uniform(goal_key, (2, count)) * side * width
    return direct(start, Vector(-jnp.sign(start.x) * across / 2, along - side * width / 2))


def ring(key: Array, count: int, size: float) -> Routes:
    """Some or all of the aircraft on a circle, from the tightest that holds them to the widest."""
    draw_key, jitter_key = jax.random.split(key)
    share, width, roughness = jax.random.uniform(draw_key, (3,))
    used = jnp.clip(jnp.ceil(1.3 * share * count), min(3, count), count)
    tightest = jnp.maximum(28.0, 1.15 * used)
    radius = tightest + width**2 * jnp.maximum(size - tightest, 0.0)
    jitter = jax.random.uniform(jitter_key, (count, 2), minval=-1, maxval=1) * jnp.minimum(
        2 * roughness, radius / used / 2
    )
    start = Vector.towards(2 * math.pi * jnp.arange(count) / used) * radius + Vector.of(jitter)
    routes = direct(start, start * -(1 + 30 / radius * roughness))
    return routes._replace(behind=jnp.where(jnp.arange(count) < used, 0.0, jnp.inf), in_formation=jnp.bool_(True))


def wall(key: Array, count: int, size: float) -> Routes:
    """Lines abreast, hardly more than the separation apart, with one aircraft flying at each."""
    spacing, apart, aim, slant, length = jax.random.uniform(key, (5,))
    spacing = geo.SEPARATION + 0.01 + 3 * spacing**2
    members = jnp.minimum(5 + jnp.floor(18 * length), count)  # of a line and its intruder
    line, place = jnp.divmod(jnp.arange(count), members)
    is_intruder = place == 0
    centre = (line - (jnp.ceil(count / members) - 1) / 2) * (members * spacing + 40)
    across = centre + spacing * jnp.where(is_intruder, (2 * aim - 1) * members / 3, place - members / 2)
    ahead = where(is_intruder, Vector.towards(1.5 * (2 * slant - 1) ** 3), Vector(-jnp.ones(()), jnp.zeros(())))
    meeting = Vector(jnp.zeros(count), across)
    run = 28 + 20 * apart
    routes = direct(meeting - ahead * run, meeting + ahead * (run + 30))
    return routes._replace(in_formation=jnp.bool_(True))


def crossing(key: Array, count: int, size: float) -> Routes:
    """Two to four streams of aircraft in trail, through one point."""
    return _streams(key, count, size, math.pi)[0]


def merge(key: Array, count: int, size: float) -> Routes:
    """Two to four streams that join at a waypoint, and leave by one route."""
    routes, streams = _streams(key, count, size, 0.6 * math.pi)
    centre = routes.start * 0.0
    return routes._replace(
        via=centre, goal=centre + Vector(jnp.asarray(0.4 * size), centre.y), behind=routes.behind * streams / 2
    )


def _streams(key: Array, count: int, size: float, fan: float) -> tuple[Routes, Array]:
    draw_key, angle_key, gap_key = jax.random.split(key, 3)
    number, spacing = jax.random.uniform(draw_key, (2,))
    streams = 2 + jnp.floor((STREAMS - 1) * number).astype(jnp.int32)
    rank, stream = jnp.divmod(jnp.arange(count), streams)
    jitter = jax.random.uniform(angle_key, (STREAMS,), minval=0.25, maxval=0.75)[stream]
    ahead = Vector.towards(fan * ((stream + jitter) / streams - 0.5))
    gap = 2 * LEAST_SPACING * (1 + spacing)
    behind = gap * rank + (gap - LEAST_SPACING) * jax.random.uniform(gap_key, (count,))
    routes = direct(ahead * (-0.5 * size), ahead * (0.5 * size))
    return routes._replace(behind=behind, in_formation=jnp.bool_(True)), streams


def flow(key: Array, count: int, size: float) -> Routes:
    """Each slot has its own gate on a circle, from which it crosses to the far side."""
    turn = jax.random.uniform(key, (count,), minval=-math.pi / 2, maxval=math.pi / 2)
    gate = Vector.towards(2 * math.pi * jnp.arange(count) / count)
    return direct(gate * size, gate.turned(Vector.towards(turn)) * -size)


def next_in_flow(key: Array, config: AirspaceConfig, now: Array) -> Flights:
    """A flight for every slot, which is announced at `now` seconds."""
    route_key, key = jax.random.split(key)
    flights = planned(key, flow(route_key, config.num_aircraft, config.size), variety_of(config))[0]
    return flights._replace(entry=flights.entry + now + round(60 * config.notice))


def longest_minutes(config: AirspaceConfig) -> float:
    """Until the last flight of the layout has arrived, if none is delayed."""
    in_trail = {"crossing": 2 * LEAST_SPACING, "merge": 2 * LEAST_SPACING, "mixed": 2 * LEAST_SPACING}
    distance = math.sqrt(8) * config.size + config.num_aircraft * in_trail.get(config.layout, 0.0)
    slowest = geo.SPEED * (0.4 if config.layout == "mixed" else 1) - (config.speed_spread + config.wind) / 60
    return config.entry_spread + distance / max(slowest, 1.0)


Shape = Callable[[Array, int, float], Routes]
SHAPES: dict[str, Shape] = {"wall": wall, "crossing": crossing, "merge": merge, "flow": flow}
MIX: dict[Shape, float] = {scattered: 0.6, ring: 0.18, wall: 0.12, crossing: 0.05, merge: 0.05}
