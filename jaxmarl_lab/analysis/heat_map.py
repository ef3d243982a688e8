"""The picture of a cross-play table."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

MOST_WRITTEN = 16  # policies, up to which each cell shows its figure


@matplotlib.rc_context({"text.parse_math": False, "pdf.fonttype": 42, "font.size": 9})
def draw_cross_play(found: Mapping[str, Any], path: Path) -> None:
    """`found` is in the shape of the JSON file. Brighter is better, and white lines part the runs."""
    labels = found["labels"]
    table = np.array(found["metrics"][found["metric"]]["mean"], float)
    side = 2.4 + 0.5 * min(len(labels), MOST_WRITTEN) + 0.06 * max(map(len, labels))
    figure = Figure(figsize=(side + 0.9, side), layout="constrained")
    axes = figure.add_subplot()
    image = axes.imshow(table, cmap="viridis_r" if found["lower_is_better"] else "viridis")
    figure.colorbar(image, label=found["metric"], shrink=0.7)
    axes.set_xticks(range(len(labels)), labels, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(labels)), labels)
    agents = found["row_agents"]
    own = (
        f"agent{'s' * (len(agents) > 1)} {', '.join(map(str, agents))}" if len(agents) < 9 else f"{len(agents)} agents"
    )
    axes.set(title=f"Cross-play on {found['env']}", ylabel=f"plays {own}", xlabel="plays the rest")
    runs = np.array([policy["run"] for policy in found["policies"]])
    for edge in np.flatnonzero(runs[1:] != runs[:-1]) + 0.5:
        axes.axhline(edge, color="white", lw=2)
        axes.axvline(edge, color="white", lw=2)
    for (row, column), value in np.ndenumerate(table) if len(labels) <= MOST_WRITTEN else ():
        if np.isfinite(value):
            is_dark = sum(image.cmap(image.norm(value))[:3]) < 1.4
            text = f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
            axes.text(column, row, text, ha="center", va="center", color="white" if is_dark else "black")
    figure.savefig(path, dpi=150)
