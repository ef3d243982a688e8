"""Seeing to an env whose simulators run outside JAX."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from envs_native.api import Env
from envs_native.capabilities import KeepsLogs, RunsOnHost
from jaxmarl_lab.runtime.errors import RunError


@contextmanager
def simulator_session(env: Env[Any], advice: Callable[[], str] = str) -> Iterator[None]:
    """Stop the simulators after the block, and turn their failure into a RunError that ends with `advice()`."""
    if not isinstance(env, RunsOnHost):
        yield
        return

    def unexplained(record: logging.LogRecord) -> bool:
        return env.failure is None

    env.failure, traceback_log = None, logging.getLogger("jax._src.callback")
    traceback_log.addFilter(unexplained)
    try:
        yield
    except Exception as error:
        if env.failure is None:
            raise
        raise RunError(f"The simulator failed: {env.failure}\n{advice()}".strip()) from error
    finally:
        traceback_log.removeFilter(unexplained)
        env.close()


@contextmanager
def logged(env: Env[Any]) -> Iterator[None]:
    """Let the steps within the block into the simulator's own logs, if it keeps any."""
    if not isinstance(env, KeepsLogs):
        yield
        return
    env.logging = True
    try:
        yield
    finally:
        env.logging = False
