"""From an image to one flat axis. Each layer is one matrix product, also where `vmap` gives each seed its weights."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxmarl_lab.networks.layers import Linear


class Convolutions(nn.Module):
    """A layer for each of `channels`, with ReLU.

    A picture shrinks: its first layer is 3 × 3 and the others 2 × 2, each with that stride. A `grid` keeps every
    cell: its first layer is 1 × 1 and the others 3 × 3, with a stride of 1.
    """

    channels: tuple[int, ...]
    grid: bool = False

    @nn.compact
    def __call__(self, image: Array) -> Array:
        """`image` is [..., height, width, channels], and is padded with zeros as needed."""
        leading = image.shape[:-3]
        image = image.reshape(-1, *image.shape[-3:])
        for layer, width in enumerate(self.channels):
            if not self.grid:
                image = patches(image, 2 if layer else 3)
            elif layer:
                image = neighbourhoods(image)
            image = nn.relu(Linear(width)(image))
        return image.reshape(*leading, -1)


def patches(image: Array, side: int) -> Array:
    """[count, height / side, width / side, side² × channels] of squares that do not overlap."""
    image = jnp.pad(image, [(0, 0), (0, -image.shape[1] % side), (0, -image.shape[2] % side), (0, 0)])
    count = len(image)
    rows = image.shape[1] // side
    columns = image.shape[2] // side
    return image.reshape(count, rows, side, columns, -1).swapaxes(2, 3).reshape(count, rows, columns, -1)


def neighbourhoods(image: Array) -> Array:
    """[count, height, width, 9 × channels] of the 3 × 3 cells around each."""
    _, height, width, _ = image.shape
    padded = jnp.pad(image, [(0, 0), (1, 1), (1, 1), (0, 0)])
    shifted = [padded[:, row : row + height, column : column + width] for row in range(3) for column in range(3)]
    return jnp.concatenate(shifted, -1)
