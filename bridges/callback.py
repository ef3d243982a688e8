"""One call to the host per step, however many seeds and envs are vmapped around it."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback
from jax.experimental.buffer_callback import buffer_callback

from envs_native.api import PyTree


def batched_host_call(host: Callable[..., PyTree], result: PyTree) -> Callable[..., PyTree]:
    """Wrap `host` so that jitted code written for one env copy can call it.

    `host` takes and returns numpy arrays with one leading axis over all copies. `result` is a pytree of
    `jax.ShapeDtypeStruct` for one copy. Some argument must differ by copy, such as a handle or the data of a key, or
    `vmap` makes one call for all. Under `vmap` the call cannot stand inside `lax.cond`.
    """
    layout: PyTree = jax.tree.structure(result)

    def on_host(*args: PyTree) -> PyTree:
        answer = host(*jax.tree.map(np.asarray, args))  # jax operations inside a callback can hang
        return jax.tree.map(lambda like, value: np.asarray(value, like.dtype), result, answer)

    def in_place(_: PyTree, outputs: PyTree, *args: PyTree) -> None:
        answer = host(*jax.tree.map(lambda buffer: np.asarray(buffer).copy(), args))  # XLA will reuse the buffers
        for output, value in zip(layout.flatten_up_to(outputs), layout.flatten_up_to(answer), strict=True):
            view = np.asarray(output)
            if np.shape(value) != view.shape:
                raise ValueError(
                    f"the host returned an array of shape {np.shape(value)} where {view.shape} is expected"
                )
            view[...] = value

    @jax.custom_batching.custom_vmap
    def call(*args: PyTree) -> PyTree:
        copies = len(jax.tree.leaves(args)[0])
        shapes = jax.tree.map(lambda like: jax.ShapeDtypeStruct((copies, *like.shape), like.dtype), result)
        if jax.default_backend() == "cpu":  # most of an `io_callback` goes on wrapping its arguments as jax arrays
            return buffer_callback(in_place, shapes, has_side_effect=True)(*args)
        return io_callback(on_host, shapes, *args)  # `pure_callback` may be dropped, or hoisted out of a scan

    @call.def_vmap
    def fold_axis(size: int, batched: PyTree, *args: PyTree) -> tuple[PyTree, PyTree]:
        def fold(is_batched: bool, value: jax.Array) -> jax.Array:
            value = value if is_batched else jnp.broadcast_to(value, (size, *value.shape))
            return value.reshape(-1, *value.shape[2:])

        answer = call(*jax.tree.map(fold, tuple(batched), args))
        unfolded = jax.tree.map(lambda x: x.reshape(size, -1, *x.shape[1:]), answer)
        return unfolded, jax.tree.map(lambda _: True, answer)

    def one_copy(*args: PyTree) -> PyTree:
        batch_of_one = jax.tree.map(lambda x: jnp.asarray(x)[None], args)
        return jax.tree.map(lambda x: x[0], call(*batch_of_one))

    return one_copy
