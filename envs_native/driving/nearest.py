"""The smallest few of many distances, by plain minima. Sorting and `argmin` are several times slower on a CPU."""

import jax
import jax.numpy as jnp
from jax import Array

NOTHING = 0x7F800000  # the bits of infinity


def smallest(values: Array, count: int) -> tuple[Array, Array]:
    """The places [..., count] of the smallest `values`, which are at least 0, and which of those are finite.

    Such floats have the order of their bits. The last bits give way to the place, so near ties go to the first.
    """
    mask = (1 << (values.shape[-1] - 1).bit_length()) - 1
    bits = jax.lax.bitcast_convert_type(jax.lax.stop_gradient(values).astype(jnp.float32), jnp.int32)
    packed = bits & ~mask | jnp.arange(values.shape[-1], dtype=jnp.int32)
    found = [packed.min(-1)]
    for _ in range(count - 1):
        found.append(jnp.where(packed > found[-1][..., None], packed, NOTHING).min(-1))
    ordered = jnp.stack(found, -1)
    return ordered & mask, ordered < NOTHING
