"""The road layouts of synthetic scenes: a winding road, one with a slip road, and a junction with lights."""

from dataclasses import dataclass, field

import numpy as np

from envs_native.driving.polylines import arc_lengths, points_at

ARM = 300.0  # metres of road to each side of the centre
LIT_METRES = 40.0  # of lane before a stop line, in which its light is seen
EDGE = "ROAD_EDGE_BOUNDARY"
DIVIDER = "ROAD_LINE_SOLID_SINGLE_YELLOW"
MARKING = "ROAD_LINE_BROKEN_SINGLE_WHITE"


@dataclass
class Route:
    """A way through the scene."""

    points: np.ndarray  # [count, 2], a metre apart
    entry: int  # routes that begin in the same lane share it
    share: float = 1.0  # of that lane's cars
    beside: tuple[int, ...] = ()  # the routes that its cars may change to
    stop: float = np.inf  # how far along it cars wait, for a light or for a gap
    phase: int = -1  # in which its light is green; -1 for no light
    yields_to: tuple[int, ...] = ()


@dataclass
class Road:
    routes: list[Route] = field(default_factory=list)
    lanes: list[tuple[np.ndarray, int]] = field(default_factory=list)  # centre lines, each with its light's phase or -1
    lines: list[tuple[str, np.ndarray]] = field(default_factory=list)


def normals(points: np.ndarray) -> np.ndarray:
    """Unit vectors to the left of a polyline."""
    tangent = np.gradient(points, axis=0)
    return tangent[:, ::-1] * [-1, 1] / np.linalg.norm(tangent, axis=1, keepdims=True)


def _shifted(points: np.ndarray, left: float | np.ndarray) -> np.ndarray:
    return points + normals(points) * np.reshape(left, (-1, 1))


def _even(*pieces: np.ndarray) -> np.ndarray:
    points = np.concatenate(pieces)
    along = arc_lengths(points)
    return points_at(points, along, np.arange(0, along[-1]))


def _winding(rng: np.random.Generator, metres: float, heading: float, sharpest: float) -> np.ndarray:
    """From the origin. `sharpest` is the greatest curvature; the heading swings about its first value."""
    along = np.arange(metres)
    wavelength = rng.uniform(40, 110)
    swing = min(rng.uniform(0, sharpest) * wavelength, 0.7) * np.sin(along / wavelength + rng.uniform(0, 2 * np.pi))
    angle = heading + swing - swing[0]
    return np.stack([np.cos(angle), np.sin(angle)], -1).cumsum(0)


def _connector(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """A cubic Bézier curve from the end of one polyline to the start of another."""
    start = before[-1]
    end = after[0]
    pull = 0.4 * np.linalg.norm(end - start)
    leaving = (start - before[-2]) / np.linalg.norm(start - before[-2])
    arriving = (after[1] - end) / np.linalg.norm(after[1] - end)
    t = np.linspace(0, 1, 25)[:, None]
    inner = 3 * t * (1 - t) * ((1 - t) * (start + pull * leaving) + t * (end - pull * arriving))
    return (1 - t) ** 3 * start + inner + t**3 * end


def bends(rng: np.random.Generator, slip_road: bool = False) -> Road:
    """Two or three lanes each way. Without a slip road, it sometimes has the lights of a crossing halfway."""
    road = Road()
    count = int(rng.integers(2, 4))
    width = rng.uniform(3.0, 3.7)
    median = rng.uniform(0, 1.5)
    centre = _winding(rng, 2 * ARM, 0.0, 1 / 70)
    middle = int(ARM)
    centre -= centre[middle]
    phase = 0 if not slip_road and rng.random() < 0.4 else -1
    for spine in (centre[::-1], centre):
        first = len(road.routes)
        road.lines.append((DIVIDER, _shifted(spine, -median)))
        for lane in range(count):
            points = _even(_shifted(spine, -median - (lane + 0.5) * width))
            stop = len(points) // 2 - 5
            lit = stop - int(LIT_METRES)
            beside = tuple(first + other for other in (lane - 1, lane + 1) if 0 <= other < count)
            road.routes.append(Route(points, first + lane, beside=beside, stop=stop, phase=phase))
            road.lanes += [(points[: lit + 1], -1), (points[lit : stop + 1], phase), (points[stop:], -1)]
            road.lines.append((MARKING if lane < count - 1 else EDGE, _shifted(spine, -median - (lane + 1) * width)))
    if slip_road:
        joined = middle + 20
        along = np.arange(len(centre))
        away = np.clip((joined - along) / 50, 0, 1)
        out = width * away**2 * (3 - 2 * away) + np.clip((middle - 40 - along) / 60, 0, 2) ** 2 * rng.uniform(2, 6)
        ramp = _shifted(centre, -median - (count - 0.5) * width - out)[middle - 160 :]
        main_edge = road.lines.pop()[1]
        road.lines += [(EDGE, main_edge[: middle - 40]), (EDGE, _shifted(ramp, -width / 2))]
        road.lanes.append((ramp[:181], -1))
        stop = arc_lengths(ramp)[135]
        road.routes.append(Route(_even(ramp), len(road.routes), stop=stop, yields_to=(len(road.routes) - 1,)))
    return road


def merge(rng: np.random.Generator) -> Road:
    return bends(rng, slip_road=True)


def junction(rng: np.random.Generator) -> Road:
    """Four arms of two lanes each way. A left turn yields to oncoming cars."""
    road = Road()
    width = rng.uniform(3.0, 3.7)
    median = rng.uniform(0, 1.5)
    clear = rng.uniform(14, 22)
    skew = rng.uniform(-0.3, 0.3)
    angles = np.arange(4) * np.pi / 2 + [0, skew, 0, skew] + rng.uniform(-0.12, 0.12, 4)
    arms = [_winding(rng, ARM, angle, 1 / 150) + clear * np.array([np.cos(angle), np.sin(angle)]) for angle in angles]

    def inward(arm: int, lanes: float) -> np.ndarray:
        return _shifted(arms[arm % 4][::-1], -median - lanes * width)

    def outward(arm: int, lanes: float) -> np.ndarray:
        return _shifted(arms[arm % 4], -median - lanes * width)

    for arm in range(4):
        corner = _connector(inward(arm, 2), outward(arm + 1, 2))
        road.lines.append((EDGE, np.concatenate([inward(arm, 2), corner, outward(arm + 1, 2)])))
        road.lines += [(kind, side(arm, at)) for side in (inward, outward) for kind, at in ((DIVIDER, 0), (MARKING, 1))]
        oncoming = 4 * ((arm + 2) % 4)
        for lane, turn in ((0, 3), (1, 1)):
            approach = inward(arm, lane + 0.5)
            lit = -int(LIT_METRES)
            road.lanes += [(approach[: lit + 1], -1), (approach[lit:], arm % 2), (outward(arm, lane + 0.5), -1)]
            for onward, share in ((2, 0.7), (turn, 0.3)):
                leaving = outward(arm + onward, lane + 0.5)
                inside = _connector(approach, leaving)
                road.lanes.append((inside, -1))
                yields_to = (oncoming, oncoming + 2) if onward == 3 else ()
                points = _even(approach, inside, leaving)
                stop = arc_lengths(approach)[-1]
                road.routes.append(Route(points, 2 * arm + lane, share, (), stop, arm % 2, yields_to))
    return road
