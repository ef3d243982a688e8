"""Pictures of cooperative navigation."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from envs_native.rendering import save_episode


def draw_episode(position: np.ndarray, landmarks: np.ndarray, radius: float, path: Path, title: str) -> None:
    """`position` is [time, agents, 2]. An agent that touches another has a red rim."""
    figure = Figure(figsize=(5.4, 5.9), dpi=90)
    figure.suptitle(title, parse_math=False)
    reach = max(1.0, np.abs(position).max()) + 1.5 * radius
    axes = figure.add_axes((0.11, 0.12, 0.85, 0.77), xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    axes.plot(*landmarks.T, "X", color="#333333", ms=9, zorder=3, label="landmark")
    axes.plot(*position[0].T, "o", color="#333333", mfc="white", ms=4, zorder=3, label="start")
    figure.legend(loc="lower center", ncols=2, frameon=False)
    colours = [f"C{(0, 1, 2, 4, 5, 6, 8, 9)[agent % 8]}" for agent in range(len(landmarks))]
    tracks = [axes.plot([], [], color=colour)[0] for colour in colours]
    discs = [Circle((0, 0), radius, facecolor=colour, alpha=0.6, linewidth=2) for colour in colours]
    for disc in discs:
        axes.add_patch(disc)

    def show(step: int, moving: bool) -> None:
        touching = (np.linalg.norm(position[step, :, None] - position[step], axis=-1) < 2 * radius).sum(-1) > 1
        for agent, (track, disc) in enumerate(zip(tracks, discs, strict=True)):
            track.set_data(*position[: step + 1, agent].T)
            disc.set(center=position[step, agent], edgecolor="#d1232a" if touching[agent] else "none")
        axes.set_title(f"step {step}", fontsize=10)

    save_episode(figure, show, len(position) - 1, path)
