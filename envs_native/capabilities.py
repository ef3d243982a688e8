"""What an env may offer besides `Env`. The runner and the algorithms ask for these, and never for an env's name."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.api import Env, TimeStep

Baseline = Callable[[Array, Any, TimeStep], Any]
"""A scripted policy: (key, env state, timestep) to actions, or to whatever else its env's `step` takes."""


@runtime_checkable
class HasBaselines(Protocol):
    """Optional: scripted policies that every result is set beside.

    Those that are too slow for that may come from `baselines_on_request()`, and are played only for `policy=NAME`.
    """

    def baselines(self) -> Mapping[str, Baseline]: ...


@runtime_checkable
class HasCases(Protocol):
    """Optional: episodes to be measured on that are not drawn at random, such as a user's files.

    With `case_digests(testing)`, a set of digests of their contents, a case that training saw is known again in any
    other file or run. That takes the place of `spec.tests_on_training_data`.
    """

    def cases(self, testing: bool) -> int | None:
        """How many there are for the final figures, or else for choosing the best checkpoint. None is no end."""

    def reset_case(self, key: Array, number: Array, testing: Array) -> tuple[Any, TimeStep]:
        """Begin episode `number` [], going round again after the last. With -1 it only fills a batch, and may idle."""


@runtime_checkable
class VariesTraining(Protocol):
    """Optional: training draws its episodes from a wider range than `reset`, which is what is measured."""

    def reset_training(self, key: Array) -> tuple[Any, TimeStep]: ...


def training_reset(env: Env) -> Callable[[Array], tuple[Any, TimeStep]]:
    return env.reset_training if isinstance(env, VariesTraining) else env.reset


def practice_of(env: Env) -> Env:
    """What imitation and link_pg train in: the env's `practice()`, which may have another number of agents."""
    return env.practice() if hasattr(env, "practice") else env


@runtime_checkable
class AnswersInMetrics(Protocol):
    """Optional: only the end of an episode matters, and `metrics` holds the answer that it came to.

    `render` and `write_answers` then get the metrics of all episodes, [episodes, ...], in place of states.
    """

    answers_in_metrics: bool


@runtime_checkable
class PoolsMetrics(Protocol):
    """Optional, for figures that are no plain mean over episodes. `metrics` may then hold arrays for it to reduce."""

    def pool_metrics(self, played: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """From every metric [seeds, episodes, ...] to values [seeds, episodes] whose means are the figures."""


def ratio_of_means(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """Values [..., episodes] with the mean and, to first order, the standard error of mean(top) / mean(bottom)."""
    with np.errstate(divide="ignore", invalid="ignore"):
        scale = bottom.mean(-1, keepdims=True)
        ratio = top.mean(-1, keepdims=True) / scale
        return ratio + (top - ratio * bottom) / scale


@runtime_checkable
class Warns(Protocol):
    """Optional: what a user must not overlook in a result."""

    def warnings(self, means: Mapping[str, float]) -> list[str]:
        """Sentences about one seed's mean of each metric."""


@runtime_checkable
class Contest(Protocol):
    """Optional, for two teams that play against each other. Whatever is measured there plays matches, in both seats."""

    def metrics_for(self, state: Any, team: Array) -> dict[str, Array]:
        """The metrics as `team` sees them, those of `match_metrics` among them."""


def match_metrics(margin: Array) -> dict[str, Array]:
    """The result for the team that leads by `margin`. In the match score a draw counts a half."""
    return {
        "match_score": (1 + jnp.sign(margin)) / 2,
        "win_rate": margin > 0,
        "draw_rate": margin == 0,
        "margin": margin,
    }


class Submission(NamedTuple):
    """The env's half of a program that needs only numpy. The algorithm's half defines the class `Network`."""

    file_name: str
    entry: str  # the name under which the competition calls it
    modules: tuple[str, ...]  # whose source it carries, in order; the last defines `Entrant(new_network, settings)`
    settings: Mapping[str, Any]


@runtime_checkable
class Renders(Protocol):
    """Optional: pictures of an episode."""

    def render(self, states: Any, path: Path, title: str = "") -> None:
        """Draw `states`, stacked over time from the reset to the last step, to a .png or .gif file."""


@runtime_checkable
class ResetsInPlace(Protocol):
    """Optional, for simulators whose state lives outside JAX, where a start cannot be prepared and set aside."""

    def step_or_reset(self, key: Array, state: Any, action: Array, reset: Array) -> tuple[Any, TimeStep]:
        """Begin a new episode in this copy if `reset` [] is set, else step it."""


@runtime_checkable
class RunsOnHost(Protocol):
    """Optional, for simulators outside JAX. The runner closes them when it is done, and reports their `failure`.

    If one keeps log files and has an attribute `logging`, that is set for a policy's steps, and not for a baseline's.
    """

    failure: str | None

    def close(self) -> None: ...


def is_hosted(env: Env) -> bool:
    """Its simulator runs outside JAX."""
    return isinstance(env, ResetsInPlace | RunsOnHost)


@runtime_checkable
class Differentiable(Protocol):
    """Optional: a model to follow gradients through. The env also sets `spec.differentiable`."""

    def differentiable(self) -> Env:
        """An env with the same features and actions, whose reward has a useful gradient in all earlier actions."""


class Model(Protocol):
    """What one move leads to, as far as the agent who makes it can tell. What one agent gains, the other loses."""

    noise_size: int

    def __call__(self, features: Array, actions: Array, noise: Array) -> tuple[Array, Array]:
        """From the mover's `features` [F], K `actions`, and standard normal `noise` [K, noise_size].

        Returns the afterstates [K, A], which are any features of about unit size that describe the game after the
        move; and the mover's reward [K] for it. Noise of zero gives the typical outcome.
        """


@runtime_checkable
class HasModel(Protocol):
    """Optional, for two agents of which one acts on each step. The env also sets `spec.modelled`."""

    def model(self) -> Model: ...


@runtime_checkable
class Spars(Protocol):
    """Optional, beside a model: scripted play of another style than a learner's own, for some of its training games."""

    def sparring_partner(self) -> Baseline:
        """Its key stays the same throughout a game, so it may draw a character for that game."""


@runtime_checkable
class HasTeacher(Protocol):
    """Optional, for two agents of which one acts on each step of its `practice()`. The env also sets `spec.taught`."""

    def advice(self, state: Any) -> Array:
        """For the agent who acts in `state`: a probability for each discrete action, or a continuous action."""


@runtime_checkable
class HasLayout(Protocol):
    """Optional in a `Contest`: how to tell when a match repeats a game."""

    def layout(self, state: Any) -> Array:
        """[L] Two games count as one if none of these numbers differs by more than 1, at their start or their end."""


class Demonstration(NamedTuple):
    """T steps of one episode. An agent's step counts if it was acting, and the episode was not over."""

    timestep: TimeStep  # [T + 1, ...]
    action: Array  # [T, agents, ...]


@runtime_checkable
class HasExpert(Protocol):
    """Optional: an expert to imitate. The env also sets `spec.expert`.

    To learn from other episodes than those that are scored, add `practice()`. It returns an env with the same features
    and actions, and as many agents as the demonstrations have.
    """

    def demonstrate(self, key: Array) -> Demonstration:
        """A random stretch of the expert's play, recorded or made on the spot. It is jitted and vmapped."""
