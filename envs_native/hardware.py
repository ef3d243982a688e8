"""Which code path is traced. A CPU likes sparse work and loops that stop early; a GPU few, wide kernels and loops of
known length, since for any other the host has to wait for the card. Both paths run anywhere, and give the same result.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any, Literal

import jax

Hardware = Literal["cpu", "gpu"]

_chosen = jax.make_user_context(default_value=None)  # it is part of the key under which `jax.jit` keeps a trace


def of_device() -> Hardware:
    """What suits JAX's default device. Any accelerator counts as a GPU."""
    return "cpu" if jax.default_backend() == "cpu" else "gpu"


def current() -> Hardware:
    """That of the enclosing `using`, or else of the device. Ask while tracing, and not when an env is built."""
    return _chosen.value or of_device()


def on_gpu() -> bool:
    return current() == "gpu"


def using(hardware: Hardware | None) -> AbstractContextManager[None]:
    """Trace the block's code for `hardware`, or with None for the device. It holds in this thread only."""
    return _chosen(hardware)


def pinned(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` on the path that is current now, though it be traced later or in another thread."""
    hardware = current()

    @wraps(function)
    def on_its_path(*arguments: Any) -> Any:
        with using(hardware):
            return function(*arguments)

    return on_its_path
