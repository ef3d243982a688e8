"""Pictures of a game: a PNG of its sixteen throws, or a GIF."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from envs_native.curling.rules import Game
from envs_native.curling.sheet import BOTTOM, BUTTON, LEFT, RADIUS, RELEASE_LINE, RIGHT, STONES, TOP
from envs_native.rendering import save_episode

NAMES = ("purple", "green")
COLOURS = ("#7b3fb5", "#1f9d55")
FOOT = 740.0  # of the picture; a stone beyond it is shown as an arrow there
GIF_FRAMES = 480


def draw_game(games: Game, path: Path, title: str) -> None:
    """`games` is the game at the start and after every tick."""
    starts = np.flatnonzero(games.tick == 0)
    ends = np.append(starts[1:], len(games.tick)) - 1
    final = f"{title}\npurple {games.score[-1, 0]}, green {games.score[-1, 1]}"
    if path.suffix.lower() == ".png":
        figure = Figure(figsize=(13, 7.9), layout="constrained")
        figure.suptitle(
            f"{final}. The player named first is purple. A row is an end, and an arrow a stone further down.",
            parse_math=False,
        )
        for axes, start, end in zip(figure.subplots(2, STONES).flat, starts, ends, strict=False):
            _Sheet(axes).show(games, int(start), int(end))
            axes.set_title(NAMES[games.team[start]] + ", forfeited" * (not games.released[end]), fontsize=9)
        save_episode(figure, lambda step, moving: None, 0, path)
        return
    figure = Figure(figsize=(3.6, 6.6), dpi=80)
    figure.suptitle(title, parse_math=False, fontsize=10, wrap=True)
    sheet = _Sheet(figure.add_axes((0.03, 0.01, 0.94, 0.86)))

    def show(step: int, moving: bool) -> None:
        throw = int(np.searchsorted(starts, step, "right")) - 1
        sheet.show(games, starts[throw], step)
        score = f"purple {games.score[step, 0]}, green {games.score[step, 1]}"
        sheet.axes.set_title(f"end {games.end[step] + 1}, stone {throw % STONES + 1}: {score}", fontsize=10)

    save_episode(figure, show, len(games.tick) - 1, path, GIF_FRAMES)


class _Sheet:
    def __init__(self, axes: Axes) -> None:
        self.axes = axes
        axes.set(xlim=(LEFT - 12, RIGHT + 12), ylim=(FOOT + 12, TOP - 12), aspect="equal")
        axes.axis("off")
        for radius, colour in ((100, "#dcebf7"), (50, "#f7dcdc")):
            axes.add_patch(Circle(BUTTON, radius, color=colour, zorder=0))
        axes.plot([LEFT, LEFT, RIGHT, RIGHT], [BOTTOM, TOP, TOP, BOTTOM], color="#333333", lw=1.5)
        axes.plot([LEFT, RIGHT], [RELEASE_LINE] * 2, color="#c0392b", lw=1)
        axes.plot(*BUTTON, "+", color="#555555")
        self._tracks = [axes.plot([], [], lw=1)[0] for _ in range(STONES)]
        self._gone = [axes.plot([], [], "v", ms=6)[0] for _ in range(STONES)]
        self._stones = [Circle((0, 0), RADIUS, zorder=3, lw=1.5) for _ in range(STONES)]
        for stone in self._stones:
            axes.add_patch(stone)

    def show(self, games: Game, start: int, now: int) -> None:
        """The stones at tick `now`, with their tracks since `start`. The thrown one has a black rim."""
        owners = np.asarray(games.owner[now])
        for slot, (track, gone, stone) in enumerate(zip(self._tracks, self._gone, self._stones, strict=True)):
            x, y = games.position[now, slot]
            colour = COLOURS[owners[slot]]
            there = owners[slot] >= 0
            track.set(data=np.asarray(games.position[start : now + 1, slot]).T, color=colour, visible=there)
            gone.set(data=([np.clip(x, LEFT, RIGHT)], [FOOT]), color=colour, visible=there and y > FOOT)
            rim = "black" if slot == (owners >= 0).sum() - 1 else "none"
            stone.set(center=(x, y), facecolor=colour, edgecolor=rim, visible=there and y <= FOOT)
