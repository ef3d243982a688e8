"""Rendering an episode: its last step as a PNG, or its steps as a GIF."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from envs_native.settings import InputError

MAX_FRAMES = 200
FRAME_MILLISECONDS = 80


def save_episode(
    figure: Figure,
    show: Callable[[int, bool], None],
    last: int,
    path: Path,
    most: int = MAX_FRAMES,
    milliseconds: int = FRAME_MILLISECONDS,
) -> None:
    """`show(step, moving)` sets `figure` to a step from 0 to `last`; `moving` says that it is a frame of a GIF."""
    if path.suffix.lower() not in (".png", ".gif"):
        raise InputError(f"{path} should end in .png or .gif.")
    canvas = FigureCanvasAgg(figure)
    if path.suffix.lower() == ".png":
        show(last, False)
        figure.savefig(path, dpi=130, format="png")
        return
    frames = []
    for step in np.unique(np.linspace(0, last, most).round().astype(int)):
        show(step, True)
        canvas.draw()
        pixels = np.asarray(canvas.buffer_rgba())
        frames.append(Image.fromarray(pixels).convert("RGB").quantize(128))
    durations = [milliseconds] * (len(frames) - 1) + [2000]
    frames[0].save(path, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
