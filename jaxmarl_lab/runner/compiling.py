"""Compiling the runner's programs quickly, and only once."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
from jax.experimental.compilation_cache import compilation_cache

# These halve the compile time of a training program on a CPU, at the same speed.
CPU_OPTIONS = {"xla_backend_optimization_level": 2, "xla_llvm_disable_expensive_passes": True}


def jit(function: Callable[..., Any], **options: Any) -> Any:
    return jax.jit(function, compiler_options=CPU_OPTIONS if jax.default_backend() == "cpu" else None, **options)


def compile_all(programs: Iterable[jax.stages.Lowered]) -> None:
    """Compile each program in a thread while the next is traced. The jitted functions then find them ready."""
    pool = ThreadPoolExecutor()
    try:
        for job in [pool.submit(program.compile) for program in programs]:
            job.result()
    finally:
        pool.shutdown(wait=False)


def use_cache() -> None:
    """Keep compiled programs in the user's cache folder, unless JAX has been given a folder already."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        try:
            folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jaxmarl_lab")
            folder.mkdir(parents=True, exist_ok=True)
        except (OSError, RuntimeError):
            return  # with nowhere to write, every run compiles
        compilation_cache.set_cache_dir(str(folder))
        compilation_cache.reset_cache()
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
