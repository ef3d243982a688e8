"""Writing the flights of an episode, as they were resolved, as a scenario that BlueSky flies the same."""

import logging
import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from envs_native.airspace import geometry as geo
from envs_native.airspace.enroute import motion
from envs_native.airspace.enroute.state import EnrouteState
from envs_native.airspace.files import atmosphere
from envs_native.airspace.files.plans import Plan
from envs_native.airspace.files.projection import Projection
from envs_native.airspace.tracks import Track

OPENING = """\
# Flights as a policy of jaxmarl_lab resolved them. Headings are true, and speeds are calibrated.
# OpenAP would hold flights below their levels, and PERF OFF fails in BlueSky 1.1.1. The legacy model does so with the
# types that it lacks, so all are created as a B744.
00:00:00.00>PERF LEGACY
00:00:00.00>DT 1
00:00:00.00>ASAS ON
00:00:00.00>RESO OFF
00:00:00.00>PAN {latitude:g},{longitude:g}
"""
WIDEST_TYPE = "B744"
CEILING = 45_000  # ft, of that type in the legacy model
# That model banks by 35°. A turn takes this share less time, and ends on the same line if it waits for half of that.
QUICKER_TURN = 1 - math.tan(motion.BANK) / math.tan(math.radians(35))
LEAST_TURN = 0.03  # degrees; a heading that is held is a rhumb line, so a direct flight needs small turns too
LEAST_KNOTS = 0.1
Line = tuple[int, str]  # the second, and the command

logger = logging.getLogger("jaxmarl_lab")


def scn_text(states: EnrouteState, tracks: Sequence[Track], plans: Sequence[Plan], projection: Projection) -> str:
    """`states` is stacked over time."""
    if too_high := sum(track.altitudes.max() > CEILING for track in tracks):
        logger.warning("%d flights are above FL450, where BlueSky will not hold them when it opens the file.", too_high)
    lines = [*_wind(states, projection)]
    types = []
    for track, name in zip(tracks, _callsigns([plans[track.number].name for track in tracks]), strict=True):
        lines += _flight(states, track, name, projection)
        if kind := _plain(plans[track.number].kind):
            types.append(f"# {name}: {kind}\n")
    commands = [
        f"{at // 3600:02}:{at // 60 % 60:02}:{at % 60:02}.00>{text}\n"
        for at, text in sorted(lines, key=lambda line: line[0])
    ]
    return OPENING.format(**vars(projection)) + "".join(types + commands)


def _plain(name: str) -> str:
    """A user's name with nothing in it that BlueSky would take for the end of a word or of a command."""
    return re.sub(r"[^A-Z0-9_-]", "", name.upper())[:16]


def _callsigns(names: Sequence[str]) -> list[str]:
    """No two alike."""
    found: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        callsign = _plain(name) or f"AC{number}"
        while callsign in found:
            callsign = f"{callsign}_{number}"
        found[callsign] = None
    return list(found)


def _wind(states: EnrouteState, projection: Projection) -> Iterator[Line]:
    x, y = states.conditions.wind.stacked()[0].tolist()
    if x or y:
        blows_from = np.degrees(np.arctan2(-x, -y)) % 360
        yield 0, f"WIND {projection.latitude:g},{projection.longitude:g},{blows_from:.3f},{60 * np.hypot(x, y):.3f}"


def _flight(states: EnrouteState, track: Track, name: str, projection: Projection) -> Iterator[Line]:
    """Its creation, each change of its clearance, and its deletion."""
    slot = track.slot
    steps = track.steps
    positions = projection.to_earth(track.points)
    middles = projection.to_earth((track.points[:-1] + track.points[1:]) / 2)
    aircraft = states.aircraft
    ways = np.stack([aircraft.heading.x[steps, slot], aircraft.heading.y[steps, slot]], -1)
    headings = projection.to_true(ways[1:], middles)
    turns = np.arccos(np.clip((ways[:-1] * ways[1:]).sum(1), -1, 1))
    waits = np.round(60 * turns * aircraft.speed[steps[1:], slot] / motion.SIDEWAYS * QUICKER_TURN / 2)
    knots = 60 * np.asarray(states.cleared.speed[steps[1:], slot])

    first_heading = projection.to_true(ways[:1], positions[:1])[0]
    speed = atmosphere.calibrated_from_true(60 * float(aircraft.speed[steps[0], slot]), track.altitudes[0])
    latitude, longitude = positions[0]
    yield (
        track.entry,
        f"CRE {name},{WIDEST_TYPE},{latitude:.6f},{longitude:.6f},{first_heading:.3f},"
        f"{track.altitudes[0]:.1f},{speed:.2f}",
    )
    heading = np.nan  # so that one is given at once, which BlueSky needs to allow for any wind
    cleared = float(track.altitudes[0]), geo.CLIMB_RATE
    for at, step in enumerate(steps[:-1].tolist()):
        second = max(step * geo.STEP_SECONDS, track.entry)
        if not abs((headings[at] - heading + 180) % 360 - 180) <= LEAST_TURN:
            heading = headings[at]
            yield second + int(waits[at]), f"HDG {name},{heading:.3f}"
        level = float(states.cleared.level[step + 1, slot]), float(states.cleared.rate[step + 1, slot])
        if level != cleared and (level[0] != cleared[0] or level[0] != track.altitudes[at]):
            cleared = level
            yield second, f"ALT {name},{level[0]:.1f},{level[1]:.0f}"
        wanted = atmosphere.calibrated_from_true(knots[at], track.altitudes[at : at + 2].mean())
        if abs(wanted - speed) > LEAST_KNOTS:
            speed = wanted
            yield second, f"SPD {name},{speed:.2f}"
    yield int(steps[-1]) * geo.STEP_SECONDS, f"DEL {name}"
