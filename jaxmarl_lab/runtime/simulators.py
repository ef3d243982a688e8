"""Running an env whose simulators run outside JAX."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from envs_native.api import Env
from envs_native.capabilities import RunsOnHost
from jaxmarl_lab.runtime.errors import RunError


@contextmanager
def simulator_session(env: Env, advice: Callable[[], str] = str) -> Iterator[None]:
    """Stop the simulators after the block, and turn their failure into a RunError that ends with `advice()`."""
    if not isinstance(env, RunsOnHost):
        yield
        return
    env.failure = None
    try:
        yield
    except Exception as error:
        if env.failure is None:
            raise
        raise RunError(f"The simulator failed: {env.failure}\n{advice()}".strip()) from error
    finally:
        env.close()


@contextmanager
def logged(env: Env) -> Iterator[None]:
    """Let the steps within the block into the simulator's own logs, if it keeps any."""
    if not hasattr(env, "logging"):
        yield
        return
    env.logging = True
    try:
        yield
    finally:
        env.logging = False
