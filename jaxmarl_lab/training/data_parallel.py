"""One learner whose env copies are split over devices: for `devices=N`, or by default over a pair of a CPU's cores."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from envs_native import InputError
from envs_native.api import Env, random_action
from envs_native.capabilities import is_hosted
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.algos.common.devices import AXIS
from jaxmarl_lab.config.schema import TrainSettings
from jaxmarl_lab.runtime import compiling, machine
from jaxmarl_lab.training.hosts import HERE
from jaxmarl_lab.trees import PyTree, is_key, size_in_bytes, to_host

SEEDS = "seeds"  # the mesh's other axis

logger = logging.getLogger("jaxmarl_lab")


def request_devices(*counts: int | None) -> None:
    """Have the CPU appear as enough devices for runs with these values of `devices`, if JAX has not started yet.

    None asks for one for each core and at least a pair, unless the user has chosen a number.
    """
    already = jax.config.values["jax_num_cpu_devices"]
    is_chosen = already > 0 or "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    count = max((count or (1 if is_chosen else 2 * _pairs_of_cores()) for count in counts), default=1)
    if count > max(1, already):
        with suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", count)


def default_mesh(algorithm: Algorithm, settings: TrainSettings, seeds: int) -> np.ndarray | None:
    """The CPU devices [seeds at once, 2] of a learner that is split though nobody asked, or None.

    Whether it is depends on its settings alone, and each seed has a pair to itself. So neither the number of cores nor
    that of seeds changes a bit of its result. A user's subclass is never split, since its loss may not expect it.
    """
    is_ours = type(algorithm).__module__.startswith("jaxmarl_lab.")
    on_cpu = jax.default_backend() == settings.chosen_hardware == "cpu"
    is_free = settings.devices is None and settings.vmap_seeds is None and not is_hosted(algorithm.env)
    if not (is_ours and on_cpu and is_free and algorithm.gains_from_split) or _has_effects(algorithm.env):
        return None
    devices = jax.local_devices()
    if len(devices) < 2:
        logger.warning(
            "JAX has started with one CPU device, so this run is slower than from the command line, and rounds "
            "differently. Set JAX_NUM_CPU_DEVICES=%d before JAX starts.",
            2 * _pairs_of_cores(),
        )
        return None
    pairs = max(1, min(seeds, len(devices) // 2, _pairs_of_cores()))
    return np.reshape(devices[: 2 * pairs], (pairs, 2))


def _has_effects(env: Env) -> bool:
    """A user's env may print or call back, which JAX does not allow in order on two devices. Ours do not."""

    def begin(key: jax.Array) -> PyTree:
        state, timestep = env.reset(key)
        return env.step(key, state, random_action(key, env.spec, timestep.obs))

    is_ours = type(env).__module__.startswith(("envs_native.", "bridges."))
    return not is_ours and bool(jax.make_jaxpr(begin)(jax.random.key(0)).effects)


def _pairs_of_cores() -> int:
    return -(-machine.cores() // 2)


class Split:
    """Arrays keep the shapes that they have on one device, so a checkpoint does not depend on the split."""

    def __init__(self, algorithm: Algorithm, state: PyTree, devices: int | np.ndarray) -> None:
        """`state` is the shapes of a TrainState. `devices` is how many share all its seeds, or a row for each seed."""
        count = devices if isinstance(devices, int) else devices.shape[1]
        try:
            axes = algorithm.copy_axes(state.learner, count)
        except InputError as error:
            raise InputError(f"devices={count} does not suit this algorithm: {error}.") from None
        if is_hosted(algorithm.env):
            raise InputError(f"devices={count} needs an env in JAX, and this one runs on the host.")
        self._mesh = Mesh([_chosen(count)] if isinstance(devices, int) else devices, (SEEDS, AXIS))

        def spec(axis: int | None) -> PartitionSpec:
            return PartitionSpec(SEEDS) if axis is None else PartitionSpec(SEEDS, *[None] * axis, AXIS)

        self._specs = jax.tree.map(spec, type(state)(axes, None, None), is_leaf=lambda leaf: leaf is None)
        self.layout = jax.tree.broadcast(jax.tree.map(lambda spec: NamedSharding(self._mesh, spec), self._specs), state)
        self._whole = compiling.jit(
            lambda tree: tree, hot=False, out_shardings=NamedSharding(self._mesh, PartitionSpec())
        )

    def bytes_here(self, state: PyTree) -> int:
        """That this host's devices hold of a state with these shapes. Each has a copy of what is not split."""
        shards = jax.tree.map(lambda like, own: like.update(shape=own.shard_shape(like.shape)), state, self.layout)
        return len(self._mesh.local_devices) * size_in_bytes(shards)

    def run(self, iterate: Callable[..., Any]) -> Callable[..., Any]:
        """`iterate(state, hyper, *shared)` on every device, each with its own copies."""

        def split(state: PyTree, hyper: PyTree, *shared: Any) -> PyTree:
            specs = self._specs, PartitionSpec(SEEDS), *[PartitionSpec()] * len(shared)
            mapped = jax.shard_map(iterate, mesh=self._mesh, in_specs=specs, out_specs=self._specs, check_vma=False)
            return mapped(state, hyper, *shared)

        return split

    def spread(self, state: PyTree) -> PyTree:
        """Lay out those leaves that are not yet; every host must hold them whole."""

        def place(leaf: PyTree, sharding: NamedSharding) -> PyTree:
            if isinstance(getattr(leaf, "sharding", None), NamedSharding):
                return leaf
            if isinstance(leaf, jax.Array) and sharding.is_fully_addressable:
                return jax.device_put(leaf, sharding)  # whose first device keeps the buffer that it has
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
