"""Pictures of a network's load, beside hop count's."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from envs_native.rendering import save_episode
from envs_native.routing.state import StepResult
from envs_native.routing.topology import Topology

MOST_FRAMES = 64
MOST_LABELS = 40
FULL_SCALE = 1.5
# Blues up to capacity, and a jump to reds past it.
COLOURS = ListedColormap(
    np.vstack([colormaps["Blues"](np.linspace(0.2, 0.95, 100)), colormaps["YlOrRd"](np.linspace(0.45, 0.95, 50))])
)
OVERLOAD = ScalarMappable(Normalize(0, FULL_SCALE), COLOURS)


def draw_episode(topology: Topology, result: StepResult, path: Path, title: str, cost_name: str) -> None:
    """`result` is stacked over time. Each half of a link shows the load that leaves the node at its end."""
    figure = Figure(figsize=(11, 5.8), dpi=80)
    figure.suptitle(title, parse_math=False)
    show_loads = two_networks(figure, topology, 0.14, 0.73)

    def show(frame: int, moving: bool) -> None:
        step = frame + 1  # the reset has no routing to show
        sides = (
            (f"policy, step {step}" if moving else "policy", result.offered, "cost"),
            ("hop count", result.hop_offered, "hop_count_cost"),
        )
        for side, (name, offered, cost) in enumerate(sides):
            figures = f"{cost_name} {result.figures[cost][step]:.3g}, peak load {offered[step].max():.2f}"
            show_loads(side, np.asarray(offered[step]), f"{name}: {figures}")

    save_episode(figure, show, len(result.offered) - 2, path, MOST_FRAMES, milliseconds=600)


def two_networks(
    figure: Figure, topology: Topology, bottom: float, height: float, scale: ScalarMappable = OVERLOAD
) -> Callable[[int, np.ndarray, str], None]:
    """Side by side above a colour bar. The result takes a side, each arc's load, and a title."""
    place = _layout(topology)
    panels = [figure.add_axes((left, bottom, 0.48, height)) for left in (0.01, 0.51)]
    halves = [_draw_network(axes, topology, place) for axes in panels]
    below = figure.add_axes((0.3, bottom - 0.07 * height, 0.4, 0.035 * height))
    bar = figure.colorbar(scale, below, orientation="horizontal", extend="max")
    bar.set_label("traffic offered over capacity; each half of a link is the direction away from its node")

    def show(side: int, load: np.ndarray, title: str) -> None:
        for line, colour in zip(halves[side], scale.to_rgba(load), strict=True):
            line.set_color(colour)
        panels[side].set_title(title, fontsize=11)

    return show


def _layout(topology: Topology) -> np.ndarray:
    if topology.position is not None:
        return topology.position
    found = nx.kamada_kawai_layout(nx.from_numpy_array(topology.adjacent))
    return np.array([found[node] for node in range(topology.size)])


def _draw_network(axes: Axes, topology: Topology, place: np.ndarray) -> list[Line2D]:
    few = topology.size <= MOST_LABELS
    widths = (4.5 if few else 2.5) * np.maximum(topology.arc_capacity / topology.arc_capacity.max(), 0.1) ** 0.5
    lines = [
        axes.plot(*np.c_[start, (start + end) / 2], lw=width, solid_capstyle="butt")[0]
        for start, end, width in zip(place[topology.tail], place[topology.head], widths, strict=True)
    ]
    inside = few and max(map(len, topology.names)) <= 2
    dot = float(np.clip(400 / topology.size, 0.8, 6))  # or on a large network the nodes would hide the links
    axes.plot(*place.T, "o", ms=15 if inside else dot, mew=dot / 6, mfc="white", mec="#333333")
    if few:
        style: dict[str, Any] = {
            "ha": "center",
            "va": "center" if inside else "bottom",
            "fontsize": 8,
            "parse_math": False,
        }
        box = None if inside else {"facecolor": "white", "alpha": 0.7, "edgecolor": "none", "pad": 0.5}
        for name, point in zip(topology.names, place, strict=True):
            axes.annotate(name[:20], point, (0, 0 if inside else 5), textcoords="offset points", bbox=box, **style)
    axes.margins(0.07)
    axes.set_axis_off()
    return lines
