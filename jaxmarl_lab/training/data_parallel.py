"""`devices=N`: one learner whose env copies are split over devices, an equal number of them from each host."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from envs_native import InputError
from envs_native.capabilities import is_hosted
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.algos.common.devices import AXIS
from jaxmarl_lab.runtime import compiling
from jaxmarl_lab.training.hosts import HERE
from jaxmarl_lab.trees import PyTree, is_key, to_host


def request_devices(count: int) -> None:
    """Have the CPU appear as `count` devices, if JAX has not started yet."""
    if count > max(1, jax.config.values["jax_num_cpu_devices"]):
        with suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", count)


class Split:
    """Arrays keep the shapes that they have on one device, so a checkpoint does not depend on the split."""

    def __init__(self, algorithm: Algorithm, state: PyTree, count: int) -> None:
        """`state` is the shapes of a TrainState."""
        try:
            axes = algorithm.copy_axes(state.learner, count)
        except InputError as error:
            raise InputError(f"devices={count} does not suit this algorithm: {error}.") from None
        if is_hosted(algorithm.env):
            raise InputError(f"devices={count} needs an env in JAX, and this one runs on the host.")
        self._mesh = Mesh(_chosen(count), (AXIS,))

        def spec(axis: int | None) -> PartitionSpec:
            return PartitionSpec() if axis is None else PartitionSpec(*[None] * (1 + axis), AXIS)  # seeds come first

        self._specs = jax.tree.map(spec, type(state)(axes, None, None), is_leaf=lambda leaf: leaf is None)
        self.layout = jax.tree.broadcast(jax.tree.map(lambda spec: NamedSharding(self._mesh, spec), self._specs), state)
        self._whole = compiling.jit(
            lambda tree: tree, hot=False, out_shardings=NamedSharding(self._mesh, PartitionSpec())
        )

    def run(self, iterate: Callable[..., Any]) -> Callable[..., Any]:
        """`iterate(state, *shared)` on every device, each with its own copies."""

        def split(state: PyTree, *shared: Any) -> PyTree:
            specs = self._specs, *[PartitionSpec()] * len(shared)
            mapped = jax.shard_map(iterate, mesh=self._mesh, in_specs=specs, out_specs=self._specs, check_vma=False)
            return mapped(state, *shared)

        return split

    def spread(self, state: PyTree) -> PyTree:
        """Lay out those leaves that are not yet; every host must hold them whole."""

        def place(leaf: PyTree, sharding: NamedSharding) -> PyTree:
            if isinstance(getattr(leaf, "sharding", None), NamedSharding):
                return leaf
            whole = to_host(leaf)
            placed = jax.make_array_from_callback(whole.shape, sharding, lambda index: whole[index].copy())
            return jax.random.wrap_key_data(placed) if is_key(leaf) else placed

        return jax.tree.map(place, state, self.layout)

    def readable(self, tree: PyTree) -> PyTree:
        """With the parts that lie on other hosts fetched. All hosts must call it."""
        leaves, structure = jax.tree.flatten(tree)
        apart = {
            at: leaf for at, leaf in enumerate(leaves) if not (leaf.is_fully_addressable or leaf.is_fully_replicated)
        }
        fetched = self._whole(apart) if apart else {}
        return jax.tree.unflatten(structure, [fetched.get(at, leaf) for at, leaf in enumerate(leaves)])


def _chosen(count: int) -> list[Any]:
    if count % HERE.count:
        raise InputError(f"devices={count} counts those of all {HERE.count} hosts, and should be a multiple of that.")
    each = count // HERE.count
    found = [jax.local_devices(rank) for rank in range(HERE.count)] if HERE.count > 1 else [jax.local_devices()]
    if each > (fewest := min(map(len, found))):
        hint = f" Set JAX_NUM_CPU_DEVICES={each} before JAX starts." if jax.default_backend() == "cpu" else ""
        raise InputError(f"devices={count}, and JAX has {fewest}{' on one of the hosts' * (HERE.count > 1)}.{hint}")
    return [device for own in found for device in own[:each]]
