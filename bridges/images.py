"""The pictures and grids in gymnasium's spaces, and how they are shrunk. Workers import it."""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image

from bridges.aliases import Space

LARGEST_GRID = 24  # cells on a side; Go has 19
BRIGHTEST = 255


def is_picture(box: Space) -> bool:
    """It holds bytes up to 255, on two axes or more."""
    return bool(box.dtype == np.uint8 and len(box.shape) > 1 and box.high.max() == BRIGHTEST)


def is_image(box: Space) -> bool:
    return len(box.shape) == 3 or (len(box.shape) == 2 and is_picture(box))


def channels_last(array: np.ndarray) -> np.ndarray:
    """[height, width, channels]. Channels come first if only the last two axes are equal, or if there are few."""
    if array.ndim == 2:
        return array[..., None]
    first, middle, last = array.shape
    leading = first != middle == last or (first <= 4 and min(middle, last) > LARGEST_GRID)
    return np.moveaxis(array, 0, -1) if leading else array


def shrunk(image: np.ndarray, side: int) -> np.ndarray:
    """`image` [height, width, channels] with no side above `side`, by the means of the smallest squares that do it."""
    factor = math.ceil(max(image.shape[:2]) / side)
    if factor == 1:
        return image
    if abs(image.strides[0]) < abs(image.strides[1]):  # pygame's are stored by column, and slow to read by row
        return shrunk(image.swapaxes(0, 1), side).swapaxes(0, 1)
    if image.dtype == np.uint8 and image.shape[-1] == 3:
        return np.asarray(Image.fromarray(image).reduce(factor))
    planes = np.moveaxis(image if image.dtype == np.uint8 else image.astype(np.float32), -1, 0)
    return np.stack([np.asarray(Image.fromarray(plane).reduce(factor)) for plane in planes], -1)


class ImageLayout(NamedTuple):
    """An agent's image, as the learners get it."""

    shape: tuple[int, int, int]
    dtype: str
    scale: float
    grid: bool
    side: int  # that it is shrunk to
    about: str

    @classmethod
    def of(cls, box: Space, side: int) -> "ImageLayout":
        """A small one is a grid, which is never shrunk."""
        whole = channels_last(np.zeros(box.shape, box.dtype))
        grid = max(whole.shape[:2]) <= LARGEST_GRID
        side = LARGEST_GRID if grid else side
        height, width, channels = shrunk(whole, side).shape
        kept = (height, width) == whole.shape[:2]
        dtype = box.dtype.name if is_picture(box) or (kept and box.dtype in (np.uint8, np.int8)) else "float32"
        about = "" if kept else f"pictures of {whole.shape[0]} × {whole.shape[1]} are shrunk to {height} × {width}"
        return cls((height, width, channels), dtype, BRIGHTEST if is_picture(box) else 1.0, grid, side, about)

    def read(self, array: np.ndarray) -> np.ndarray:
        return shrunk(channels_last(array), self.side)
