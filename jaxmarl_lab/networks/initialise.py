"""Starting weights."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array


def fresh_params(network: nn.Module, key: Array, *inputs: Any) -> Any:
    """Kernels uniform with variance 1 / fan-in, and a `zero_kernel` and all else zero, whatever the module says.

    All come from one draw. `network.init` makes a draw for each array, and those take seconds to compile.
    """
    shapes, structure = jax.tree.flatten_with_path(jax.eval_shape(network.init, key, *inputs))
    noise = jax.random.uniform(key, (sum(like.size for _, like in shapes),), minval=-1.0)
    leaves, used = [], 0
    for path, like in shapes:
        drawn = path[-1].key.endswith("kernel") and path[-1].key != "zero_kernel"
        scale = math.sqrt(3 / like.shape[-2]) if drawn else 0.0
        leaves.append(jnp.asarray(scale * noise[used : used + like.size].reshape(like.shape), like.dtype))
        used += like.size
    return jax.tree.unflatten(structure, leaves)
