"""Compiling the runner's programs quickly, and only once."""

import ctypes
import os
import platform
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import takewhile
from threading import Event
from typing import Any

import jax

from envs_native import hardware


def jit(function: Callable[..., Any], *, hot: bool = True, short_sums: bool = False, **options: Any) -> Any:
    """`jax.jit`, which on a CPU compiles in half the time and uses AVX-512. What is not `hot` is left unoptimised.

    A program with many `short_sums` is spared XLA's library of reductions, which is quick only on long axes.
    """
    cpu: dict[str, Any] = {
        "xla_backend_optimization_level": 2 if hot else 0,
        "xla_llvm_disable_expensive_passes": True,
        "xla_cpu_prefer_vector_width": 512,
    }
    if not hot and jax.__version_info__ < (0, 11):
        cpu["xla_cpu_use_fusion_emitters"] = False  # the older ones compile sooner, and vectorise less
    if short_sums and jax.__version_info__ < (0, 11):
        cpu["xla_cpu_experimental_ynn_fusion_type"] = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
    cpu = {flag: value for flag, value in cpu.items() if flag not in os.environ.get("XLA_FLAGS", "")}  # a user's win
    return jax.jit(function, compiler_options=cpu if jax.default_backend() == "cpu" else None, **options)


def compile_all(programs: Iterable[jax.stages.Lowered]) -> list[jax.stages.Compiled]:
    """Compile each program while the next is traced. The jitted functions then find them ready."""
    pool = ThreadPoolExecutor(max_workers=1)  # XLA has threads of its own, and each compile takes much memory
    try:
        jobs = [pool.submit(_compile, program) for program in programs]
        return [job.result() for job in jobs]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def in_background(*groups: Iterable[jax.stages.Lowered]) -> Iterator[list[Future[None]]]:
    """Trace and compile one group after another while the block runs. Yields a job to wait on for each."""
    pool = ThreadPoolExecutor(max_workers=1)
    abandoned = Event()

    def prepare(programs: Iterable[jax.stages.Lowered]) -> None:
        for program in takewhile(lambda _: not abandoned.is_set(), programs):
            _compile(program)

    try:
        jobs = [pool.submit(hardware.pinned(prepare), programs) for programs in groups]
        yield jobs
        for job in jobs:
            job.result()
    finally:
        abandoned.set()
        pool.shutdown(wait=False, cancel_futures=True)


def _compile(program: jax.stages.Lowered) -> jax.stages.Compiled:
    compiled = program.compile()
    if platform.libc_ver()[0] == "glibc":  # which would hold on to the compiler's freed memory for the whole run
        ctypes.CDLL(None).malloc_trim(0)
    return compiled
