"""The picture of a run's tournament: the Elo curve and the payoff matrix."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import ticker
from matplotlib.figure import Figure

from jaxmarl_lab.analysis.curves import BASELINES, LEARNED, style_step_axes


def draw_tournament(
    baselines: Sequence[str], steps: Sequence[int], payoff: np.ndarray, elo: np.ndarray, title: str, path: Path
) -> None:
    """`payoff` [seeds, players, players] and `elo` [seeds, players] list the baselines, then the snapshots."""
    figure = Figure(figsize=(12, 5.4), layout="constrained")
    figure.suptitle(title, parse_math=False)
    curve, matrix = figure.subplots(1, 2)
    short = ticker.EngFormatter(sep="", places=None)
    first = len(baselines)
    if len(elo) > 1:
        curve.plot(steps, elo[:, first:].T, color=LEARNED, lw=0.7, alpha=0.35)
    curve.plot(steps, elo[:, first:].mean(0), "o-", color=LEARNED, lw=2, label="snapshots")
    for order, name in enumerate(baselines):
        curve.axhline(elo[:, order].mean(), color=BASELINES[order % len(BASELINES)], ls="--", lw=1.2, label=name)
    curve.set_title(f"Elo rating, {baselines[0]} = 0")
    style_step_axes(curve)
    curve.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=4)
    names = [*baselines, *(short(float(f"{step:.3g}")) for step in steps)]
    mean = payoff.mean(0)
    matrix.imshow(mean, cmap="RdBu", vmin=0, vmax=1)
    for (row, column), score in np.ndenumerate(mean):
        if row != column and len(names) <= 16:
            colour = "white" if abs(score - 0.5) > 0.3 else "black"
            matrix.text(column, row, f"{score:.2f}", ha="center", va="center", fontsize=8, color=colour)
    matrix.set_xticks(range(len(names)), names, rotation=45, ha="right")
    matrix.set_yticks(range(len(names)), names)
    matrix.set_title("match score of the row against the column")
    figure.savefig(path, dpi=110)
