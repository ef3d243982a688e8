"""Pictures of the particle envs, in their own colours and sizes."""

from pathlib import Path

import numpy as np
from matplotlib.patches import Circle

from bridges.aliases import ExternalEnv, ExternalState
from envs_native.rendering import save_episode, titled_axes


def draw_episode(env: ExternalEnv, states: ExternalState, path: Path, title: str) -> None:
    """Agents have a rim and a track, and landmarks neither. A letter stands for what an agent says."""
    position = states.p_pos  # [time, agents and then landmarks, 2]
    radii = np.asarray(env.rad)
    colours = np.resize(np.array(env.colour) / 255, (len(radii), 3))
    speakers = np.flatnonzero(~np.asarray(env.silent, bool))
    figure, axes = titled_axes(title, 1.0)
    reach = max(1.0, np.abs(position).max()) + 1.5 * radii.max()
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach))
    discs = [Circle((0, 0), radius, facecolor=colour, alpha=0.8) for radius, colour in zip(radii, colours, strict=True)]
    for number, disc in enumerate(discs):
        axes.add_patch(disc)
        if number < env.num_agents:
            disc.set(edgecolor="black", zorder=3)
    tracks = [axes.plot([], [], color=colour, linewidth=1)[0] for colour in colours[: env.num_agents]]
    said = axes.text(0.02, 0.02, "", transform=axes.transAxes, fontsize=9)

    def show(step: int, moving: bool) -> None:
        for disc, centre in zip(discs, position[step], strict=True):
            disc.set_center(centre)
        for agent, track in enumerate(tracks):
            track.set_data(*position[: step + 1, agent].T)
        words = {env.agents[agent]: states.c[step, agent] for agent in speakers}
        lines = [f"{name} says {chr(ord('A') + word.argmax())}" for name, word in words.items() if word.any()]
        said.set_text("\n".join(lines))
        axes.set_title(f"step {step}", fontsize=10)

    save_episode(figure, show, len(position) - 1, path, milliseconds=120)
