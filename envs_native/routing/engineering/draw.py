"""The worst matrix before and after, and the maximum utilisation over time, beside default OSPF and the optimum."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from envs_native.rendering import save_episode
from envs_native.routing.draw import MOST_FRAMES, two_networks
from envs_native.routing.engineering.results import Results
from envs_native.routing.topology import Topology

MOST_MARKERS = 64


def draw_results(topology: Topology, results: Results, path: Path, title: str) -> None:
    """The worst matrix is the one that leaves a link busiest under the answer. A GIF goes through the matrices."""
    peaks = results.metrics["peak_utilisation"]
    worst = int(peaks.argmax())
    figure = Figure(figsize=(11, 8.4), dpi=80)
    heading = figure.suptitle(title, parse_math=False)
    before = "default OSPF" if results.present is results.default else "present weights"
    scale = ScalarMappable(Normalize(0, max(peaks[worst], results.present["peak_utilisation"][worst])), "turbo")
    show_loads = two_networks(figure, topology, 0.41, 0.48, scale)
    axes = figure.add_axes((0.07, 0.06, 0.91, 0.21))
    _plot_series(axes, results)
    mark = axes.axvline(0, color="#777777", lw=0.8, ls=":")

    def show(frame: int, moving: bool) -> None:
        at = frame if moving else worst
        heading.set_text(f"{title}\n{'' if moving else 'the worst matrix: '}{results.name(at)[:80]}")
        mark.set_xdata([at + 1] * 2)
        for side, (name, weights) in enumerate((("answer", None), (before, results.network.present))):
            load = next(results.judged(weights, slice(at, at + 1)))["load"][0]
            show_loads(side, load, f"{name}: busiest link {load.max():.1%}")

    save_episode(figure, show, len(results) - 1, path, MOST_FRAMES, milliseconds=600)


def _plot_series(axes: Axes, results: Results) -> None:
    lines = {"default OSPF": (results.default["peak_utilisation"], "#D55E00")}
    if results.present is not results.default:
        lines["present weights"] = (results.present["peak_utilisation"], "#009E73")
    lines["answer"] = (results.metrics["peak_utilisation"], "#0072B2")
    if results.has_optimum:
        lines["optimum"] = (results.metrics["optimum"], "#000000")
    marker = "." if len(results) <= MOST_MARKERS else None
    for name, (values, colour) in lines.items():
        axes.plot(
            1 + np.arange(len(values)),
            values,
            label=name,
            color=colour,
            marker=marker,
            lw=0.6 if name == "optimum" else 1,
        )
    axes.set(xlabel="matrix", ylabel="maximum utilisation", xlim=(0.5, len(results) + 0.5))
    axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend(ncols=len(lines), loc="lower center", bbox_to_anchor=(0.5, 0.98), frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
