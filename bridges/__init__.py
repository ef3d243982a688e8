"""External simulators, behind the same Env. Worker processes import this package, and must not import JAX."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bridges.callback import batched_host_call

__all__ = ["batched_host_call"]


def __getattr__(name: str) -> object:
    if name != "batched_host_call":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module("bridges.callback").batched_host_call
