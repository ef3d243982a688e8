"""Rendering an episode: its last step as a PNG, or its steps as a GIF."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from envs_native.settings import InputError

MAX_FRAMES = 200
FRAME_MILLISECONDS = 80
SIDE_INCHES = 5.4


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


def titled_axes(title: str, aspect: float) -> tuple[Figure, Axes]:
    """A figure under `title`, with bare axes `aspect` times as high as wide, and room above them for their own."""
    width = SIDE_INCHES / max(1.0, aspect)
    height = width * aspect
    whole_width = max(width + 0.4, 4.5)
    whole_height = height + 1.0
    figure = Figure(figsize=(whole_width, whole_height), dpi=90)
    figure.suptitle(title, y=1 - 0.12 / whole_height, parse_math=False, fontsize=11)
    left = (1 - width / whole_width) / 2
    place = (left, 0.2 / whole_height, width / whole_width, height / whole_height)
    return figure, figure.add_axes(place, xticks=[], yticks=[])


def save_pictures(picture: Callable[[int], np.ndarray], last: int, path: Path, title: str) -> None:
    """`picture(step)` is [height, width, 3], and is asked for steps in rising order, from 0 on."""
    first = picture(0)
    figure, axes = titled_axes(title, first.shape[0] / first.shape[1])
    shown = axes.imshow(first)

    def show(step: int, moving: bool) -> None:
        shown.set_data(picture(step))
        axes.set_title(f"step {step}", fontsize=10)

    save_episode(figure, show, last, path)
