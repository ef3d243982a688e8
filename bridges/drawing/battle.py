"""Pictures of a battle in SMAX."""

from pathlib import Path

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle, Wedge

from bridges.aliases import ExternalEnv, ExternalState
from envs_native.rendering import save_episode, titled_axes

ALLY = "#1f66b5"
ENEMY = "#d1232a"
MARGIN = 2.0  # map units around all that moves
RING = 0.22  # width of the ring that shows a unit's health


def draw_episode(env: ExternalEnv, states: ExternalState, path: Path, title: str) -> None:
    """A ring shows a unit's health, a line whom it aims at, and a cross where it fell. A PNG also has the tracks."""
    battle: ExternalState = getattr(states, "state", states)  # against a scripted enemy, it is nested
    position = battle.unit_positions
    alive = battle.unit_alive
    types = battle.unit_types[0]
    radii = np.asarray(env.unit_type_radiuses)[types]
    health = battle.unit_health / np.asarray(env.unit_type_health)[types]
    is_ally = np.arange(len(types)) < env.num_allies
    colours = np.where(is_ally, ALLY, ENEMY)
    fell = np.where(alive[-1], len(alive) - 1, alive.argmin(0))

    figure, axes = titled_axes(title, 1.0)
    low, high = position[alive].min(0), position[alive].max(0)
    reach = (high - low).max() / 2 + MARGIN
    x, y = (low + high) / 2
    axes.set(xlim=(x - reach, x + reach), ylim=(y - reach, y + reach), facecolor="#dddddd")
    axes.fill_between([0, env.map_width], 0, env.map_height, color="white", zorder=0)
    tracks = LineCollection([], colors=colours, linewidths=0.8, alpha=0.35)
    shots = LineCollection([], linewidths=1.0, alpha=0.7)
    crosses = axes.scatter([], [], marker="x", linewidths=1.5)
    bodies = [
        Circle((0, 0), radius, color=colour, linewidth=0, zorder=3)
        for radius, colour in zip(radii, colours, strict=True)
    ]
    rings = [
        Wedge((0, 0), radius + RING, 0, 0, width=0.7 * RING, color="#2e9e4f", linewidth=0, zorder=3) for radius in radii
    ]
    style = {"color": "white", "ha": "center", "va": "center", "fontsize": min(10, 110 / reach), "zorder": 4}
    letters = [axes.text(0, 0, env.unit_type_shorthands[kind], style) for kind in types]
    for artist in (tracks, shots, *bodies, *rings):
        axes.add_artist(artist)

    def show(step: int, moving: bool) -> None:
        now = position[np.minimum(step, fell), np.arange(len(types))]
        for unit, (body, ring, letter) in enumerate(zip(bodies, rings, letters, strict=True)):
            body.set(center=now[unit], visible=alive[step, unit])
            ring.set(center=now[unit], theta1=90, theta2=90 + 360 * health[step, unit], visible=alive[step, unit])
            letter.set(position=now[unit], visible=alive[step, unit])
        crosses.set(offsets=now[~alive[step]], color=colours[~alive[step]].tolist())
        tracks.set_segments([] if moving else [position[: end + 1, unit] for unit, end in enumerate(fell)])
        aimed = battle.prev_attack_actions[step].astype(int) - env.num_movement_actions
        target = np.where(is_ally, env.num_allies + aimed, env.num_allies - 1 - aimed)  # enemies count from the end
        shooters = np.flatnonzero(alive[step] & (aimed >= 0))
        shots.set(segments=[now[[unit, target[unit]]] for unit in shooters], color=colours[shooters].tolist())
        left = f"allies (blue) {alive[step, is_ally].sum()}, enemies (red) {alive[step, ~is_ally].sum()}"
        axes.set_title(f"step {step}: {left}", fontsize=10)

    save_episode(figure, show, len(position) - 1, path, milliseconds=200)
