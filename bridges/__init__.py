"""Simulators outside JAX, behind the same Env."""

from bridges.callback import batched_host_call

__all__ = ["batched_host_call"]
