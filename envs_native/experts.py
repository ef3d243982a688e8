"""What an env offers to learners that imitate. One that has an expert also sets `spec.expert`."""

from typing import Any, NamedTuple, Protocol, runtime_checkable

from jax import Array

from envs_native.api import Env, TimeStep


class Demonstration(NamedTuple):
    """T steps of one episode. An agent's step counts if it was acting, and the episode was not over."""

    timestep: TimeStep  # [T + 1, ...]
    action: Array  # [T, agents, ...]


@runtime_checkable
class HasExpert(Protocol):
    def demonstrate(self, key: Array) -> Demonstration:
        """A random stretch of the expert's play, recorded or made on the spot. It is jitted and vmapped."""


@runtime_checkable
class HasPractice(Protocol):
    """Optional: other episodes to learn from than those that are scored."""

    def practice(self) -> Env[Any]:
        """An env with the same features and actions, and as many agents as the demonstrations have."""


def practice_of(env: Env[Any]) -> Env[Any]:
    return env.practice() if isinstance(env, HasPractice) else env
