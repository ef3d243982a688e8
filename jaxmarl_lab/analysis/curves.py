"""The learning curves of one run."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Columns = Mapping[str, np.ndarray]
Baselines = Mapping[str, Mapping[str, Mapping[str, float | None]]]  # by baseline and metric, as in summary.json
COLUMNS = 3
LEARNED = "#0b62a4"
BASELINES = ("#c2571a", "#2e8555", "#7b4fa3", "#666666")


def draw_curves(
    metrics: Columns, train: Columns, names: Sequence[str], baselines: Baselines, title: str, path: Path
) -> None:
    """A panel for each metric in `names`, with the baselines' levels, and one for each loss in `train`."""
    panels = [(metrics, name) for name in names if name in metrics]
    panels += [(train, name) for name in train if name.endswith("loss")]
    columns = max(1, min(COLUMNS, len(panels)))
    rows = max(1, math.ceil(len(panels) / columns))
    figure = Figure(figsize=(max(7.0, 4.0 * columns), 2.9 * rows + 0.8), layout="constrained")
    for number, (table, name) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, number)
        _draw_seeds(axes, table, name)
        for order, (baseline, figures) in enumerate(baselines.items()):
            if table is metrics and (level := figures[name]["mean"]) is not None:
                axes.axhline(level, color=BASELINES[order % len(BASELINES)], ls="--", lw=1.2, label=baseline)
        _label_axes(axes, name, table[name])
    figure.suptitle(f"{title}: validation episodes during training; baselines on the test episodes", parse_math=False)
    if panels:
        figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)
    figure.savefig(path, dpi=110)


def _draw_seeds(axes: Axes, table: Columns, name: str) -> None:
    seeds = np.unique(table["seed"])
    steps = np.unique(table["step"])
    if len(seeds) > 1:
        for seed in seeds:
            own = table["seed"] == seed
            label = "each seed" if seed == seeds[0] else None
            axes.plot(table["step"][own], table[name][own], color=LEARNED, lw=0.7, alpha=0.35, label=label)
    mean = [table[name][table["step"] == step].mean() for step in steps]
    axes.plot(steps, mean, color=LEARNED, lw=2, label=f"mean of {len(seeds)} seeds" if len(seeds) > 1 else "learned")


def _label_axes(axes: Axes, name: str, values: np.ndarray) -> None:
    sizes = np.abs(values[np.isfinite(values)])
    # Learning often gains a factor of a hundred, and a linear axis would show only its first moments.
    if sizes.size and sizes.max() > 1 and sizes.max() > 8 * np.median(sizes) > 0:
        axes.set_yscale("symlog", linthresh=10 ** math.floor(math.log10(np.median(sizes))), linscale=0.4)
        axes.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
        axes.yaxis.set_minor_locator(ticker.NullLocator())
        axes.autoscale_view()
        name += " (log scale)"
    axes.set_title(name, fontsize=11, parse_math=False)
    style_step_axes(axes)


def style_step_axes(axes: Axes) -> None:
    axes.set_xlabel("env steps")
    axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
