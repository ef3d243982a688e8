"""Compiling for an H100 with no card present, and counting what the program would do. It needs the `cuda` extra."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import jax
from jax.experimental import topologies

from envs_native.api import PyTree
from envs_native.settings import require
from jaxmarl_lab.runtime.machine import program_bytes

# Each of these would ask a real card, or needs one to choose its tiles.
_FLAGS = "--xla_gpu_autotune_level=0 --xla_gpu_enable_cub_radix_sort=false --xla_gpu_enable_triton_gemm=false"

_LIMITS = {  # of the SXM card, as NVIDIA publishes them
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 1024,
    "shared_memory_per_block_optin": 227 * 1024,
    "shared_memory_per_core": 228 * 1024,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "l2_cache_size": 50 * 2**20,
    "device_memory_size": 84_929_347_584,
    "memory_bandwidth": 3_352_320_000_000,
    "cuda_compute_capability": "{major: 9}",
}
_LAUNCHED = frozenset(
    {"fusion", "custom-call", "copy", "sort", "scatter", "dot", "convolution", "dynamic-update-slice"}
)


def leave_cards_alone() -> None:
    """Call it before JAX starts a device."""
    require("jax_plugins", "cuda", "Compiling for a GPU")
    os.environ["XLA_FLAGS"] = _FLAGS
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_compilation_cache", False)


def compile_for_card(function: Callable[..., Any], *shapes: PyTree) -> jax.stages.Compiled:
    limits = " ".join(f"{name}: {value}" for name, value in _LIMITS.items())
    target = (
        f'gpu_device_info {{{limits}}} platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3" '
        "dnn_version_info {major: 9 minor: 12} runtime_version {major: 13}"
    )
    card = topologies.get_topology_desc(platform="cuda", target_config=target, topology="1x1x1").devices[0]
    sharding = jax.sharding.SingleDeviceSharding(card)
    placed = jax.tree.map(lambda like: jax.ShapeDtypeStruct(like.shape, like.dtype, sharding=sharding), shapes)
    return jax.jit(function).lower(*placed).compile()


@dataclass
class Counts:
    """Of one call. A loop of unknown length counts as one pass, and a branch as its dearer side."""

    kernels: Counter[str] = field(default_factory=Counter)
    """By the loops that they stand in."""
    waits: int = 0
    """Branches, and loops of unknown length: the host has to fetch a value before it can go on."""
    open_loops: set[str] = field(default_factory=set)
    """JAX's names for those loops."""
    scatter_adds: set[str] = field(default_factory=set)
    """Of floats, whose order on a GPU changes from one call to the next."""

    def add(self, inner: "Counts", times: int = 1, place: str = "") -> None:
        self.kernels.update({place + name: times * count for name, count in inner.kernels.items()})
        self.waits += times * inner.waits
        self.open_loops |= inner.open_loops
        self.scatter_adds |= inner.scatter_adds


class _Instruction(NamedTuple):
    name: str
    shape: str
    opcode: str
    rest: str

    def attribute(self, key: str) -> list[str]:
        """The computations that it names under `key`."""
        found = re.search(rf"\b{key}=(\{{[^}}]*\}}|%[\w.-]+)", self.rest)
        return re.findall(r"%([\w.-]+)", found[1]) if found else []

    @property
    def origin(self) -> str:
        found = re.search(r'op_name="([^"]*)"', self.rest)
        return found[1] if found else self.name


def count(hlo: str) -> Counts:
    """From the text of a compiled program."""
    computations = dict(_computations(hlo))

    @cache
    def of(name: str) -> Counts:
        counts = Counts()
        for instruction in computations[name]:
            if instruction.opcode == "while":
                known = re.search(r'"known_trip_count":\{"n":"(\d+)"', instruction.rest)
                passes = int(known[1]) if known else 1
                counts.add(of(*instruction.attribute("body")), passes, f"/{instruction.name}×{passes}")
                if not known:
                    counts.add(Counts(waits=1, open_loops={instruction.origin}))
            elif instruction.opcode == "conditional":
                sides = instruction.attribute("branch_computations")
                sides += instruction.attribute("true_computation") + instruction.attribute("false_computation")
                counts.add(max(map(of, sides), key=lambda side: side.kernels.total()))
                counts.waits += 1
            elif instruction.opcode == "call":
                counts.add(of(*instruction.attribute("to_apply")))
            elif instruction.opcode in _LAUNCHED:
                counts.kernels[""] += 1
                counts.scatter_adds.update(scatter_adds(instruction))
        return counts

    def scatter_adds(instruction: _Instruction) -> Iterator[str]:
        for fused in instruction.attribute("calls"):
            for inner in computations[fused]:
                yield from scatter_adds(inner)
        if instruction.opcode == "scatter" and re.match("b?f", instruction.shape):
            combining = computations[instruction.attribute("to_apply")[0]]
            if any(step.opcode == "add" for step in combining) and "unique_indices=true" not in instruction.rest:
                yield instruction.origin

    return of("ENTRY")


def device_bytes(program: jax.stages.Compiled) -> int:
    memory: Any = program.memory_analysis()
    return memory.argument_size_in_bytes + program_bytes(program)


def _computations(hlo: str) -> Iterator[tuple[str, list[_Instruction]]]:
    for block in re.finditer(r"^(ENTRY)? ?%([\w.-]+) [^\n]*\{\n(.*?)^\}", hlo, re.MULTILINE | re.DOTALL):
        lines = re.findall(r"^ +(?:ROOT )?%([\w.-]+) = (.+?) ([a-z][a-z-]*)\((.*)$", block[3], re.MULTILINE)
        yield block[1] or block[2], [_Instruction(*line) for line in lines]
