"""`devices=N`: one learner whose env copies are split over devices."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from envs_native import InputError
from envs_native.api import ResetsInPlace
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.algos.devices import AXIS, Devices


def request_devices(count: int) -> None:
    """Have the CPU appear as `count` devices, if JAX has not started yet."""
    if count > 1:
        with suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", count)


class Split:
    """Arrays keep the shapes that they have on one device, so a checkpoint does not depend on the split."""

    def __init__(self, algorithm: Algorithm, state: Any, count: int) -> None:
        """`state` is the shapes of a TrainState. From here on `algorithm.iterate` must run inside `run`."""
        try:
            axes = algorithm.copy_axes(state.learner, count)
        except InputError as error:
            raise InputError(f"devices={count} does not suit this algorithm: {error}.") from None
        if isinstance(algorithm.env, ResetsInPlace):
            raise InputError(f"devices={count} needs an env in JAX, and this one runs on the host.")
        if count > len(found := jax.local_devices()):
            hint = f" Set JAX_NUM_CPU_DEVICES={count} before JAX starts." if found[0].platform == "cpu" else ""
            raise InputError(f"devices={count}, and JAX has {len(found)}.{hint}")
        algorithm.devices, self._mesh = Devices(count), Mesh(found[:count], (AXIS,))

        def spec(axis: int | None) -> PartitionSpec:
            return PartitionSpec() if axis is None else PartitionSpec(*[None] * (1 + axis), AXIS)  # seeds come first

        self._specs = jax.tree.map(spec, type(state)(axes, None, None), is_leaf=lambda leaf: leaf is None)
        self.layout = jax.tree.map(lambda spec: NamedSharding(self._mesh, spec), self._specs)

    def run(self, iterate: Callable[..., Any]) -> Callable[..., Any]:
        """`iterate(state, *shared)` on every device, each with its own copies."""

        def split(state: Any, *shared: Any) -> Any:
            specs = self._specs, *[PartitionSpec()] * len(shared)
            mapped = jax.shard_map(iterate, mesh=self._mesh, in_specs=specs, out_specs=self._specs, check_vma=False)
            return mapped(state, *shared)

        return split
