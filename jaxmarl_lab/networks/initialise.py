"""Starting weights."""

import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxmarl_lab.trees import Params, PyTree


def fresh_params(network: nn.Module, key: Array, *inputs: PyTree) -> Params:
    """Weights as the module's own initialisers give them. `inputs` may be shapes from `jax.eval_shape`.

    The layers of this package start with kernels that are uniform with variance 1 / fan-in, and all else zero. Theirs
    all come from one draw, because `network.init` makes one for each array, and those take seconds to compile.
    """
    ours: set[tuple[str, ...]] = set()

    def note(call: Callable[..., Any], arguments: Any, keywords: Any, context: Any) -> Any:
        if context.module.scope is not None and type(context.module).__module__.startswith("jaxmarl_lab."):
            ours.add(context.module.path)
        return call(*arguments, **keywords)

    with nn.intercept_methods(note):
        shapes, structure = jax.tree.flatten_with_path(jax.eval_shape(network.init, key, *inputs))
    names = [tuple(getattr(part, "key", "") for part in path) for path, _ in shapes]
    is_ours = [name[0] == "params" and name[1:-1] in ours for name in names]
    declared = [] if all(is_ours) else _declared(network, jax.random.fold_in(key, 1), inputs)

    noise = jax.random.uniform(key, (sum(like.size for _, like in shapes),), minval=-1.0)
    leaves = []
    used = 0
    for at, (_, like) in enumerate(shapes):
        drawn = noise[used : used + like.size].reshape(like.shape)
        leaves.append(_scaled(drawn, names[at][-1]).astype(like.dtype) if is_ours[at] else declared[at])
        used += like.size
    return jax.tree.unflatten(structure, leaves)


def _scaled(noise: Array, name: str) -> Array:
    is_random = name.endswith("kernel") and name != "zero_kernel" and noise.size
    return noise * (math.sqrt(3 / noise.shape[-2]) if is_random else 0.0)


def _declared(network: nn.Module, key: Array, inputs: PyTree) -> list[Array]:
    def concrete(leaf: PyTree) -> PyTree:
        return jnp.zeros(leaf.shape, leaf.dtype) if isinstance(leaf, jax.ShapeDtypeStruct) else leaf

    return jax.tree.leaves(network.init(key, *jax.tree.map(concrete, inputs)))
