"""What `export` writes: the policy itself, and beside it a competition's submission or the env's answers."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from envs_native import Env, InputError
from jaxmarl_lab import keys
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.config.schema import ExportSettings
from jaxmarl_lab.evaluation.episodes import Controller, EpisodeRunner, cases, learned, refined
from jaxmarl_lab.exporting.artefacts import write_policy
from jaxmarl_lab.exporting.submissions import Exports, write_submission
from jaxmarl_lab.runtime import cache
from jaxmarl_lab.runtime.simulators import logged, simulator_session
from jaxmarl_lab.storage.files import new_folder
from jaxmarl_lab.trees import Params, PyTree, take

logger = logging.getLogger("jaxmarl_lab")


@runtime_checkable
class WritesAnswers(Protocol):
    """Optional in an env: what a policy answers is itself the product, and `export` writes it."""

    def write_answers(self, episodes: Iterable[PyTree], folder: Path) -> None:
        """Each of `episodes` holds states as `render` takes them."""


def export_trained(algorithm: Algorithm, params: Params, options: ExportSettings, about: Mapping[str, Any]) -> None:
    """`params` are one seed's; `about` says whose they are."""
    env = algorithm.env
    with new_folder(options.folder):
        if options.refine or (isinstance(env, WritesAnswers) and cases(env, True)):
            export_answers(env, learned(algorithm), take(params, None), options)
        elif isinstance(env, WritesAnswers):
            logger.warning("%s Only the policy is written.", _no_cases(env))
        elif isinstance(env, Exports):
            try:
                write_submission(algorithm, params, options.folder, "A submission")
            except InputError as error:
                logger.warning("%s Only the policy is written.", error)
        write_policy(algorithm, params, options.folder, about)


def export_answers(env: Env, actor: Controller, params: Params, options: ExportSettings) -> None:
    """Play each of the env's cases once. `params` are one seed's, [1, ...]."""
    episodes = cases(env, True)
    if not isinstance(env, WritesAnswers):
        raise InputError("This env has no answers to write or to refine.")
    if not episodes:
        raise InputError(_no_cases(env))
    runner = EpisodeRunner(env, refined(env, actor, options.refine), episodes)
    with cache.cached(), new_folder(options.folder), simulator_session(env), logged(env):
        env.write_answers(runner.answers(params, keys.TEST, 0, episodes), options.folder)
    if env.spec.about:
        print(f"The answers are for {env.spec.about}.")


def _no_cases(env: Env) -> str:
    config = getattr(env, "config", None)
    keys = [*getattr(config, "data_keys", ()), *getattr(config, "reading_keys", {}).values()]
    advice = f" Give env.{keys[0]}=FILE, the cases that you want answers for." if keys else ""
    return f"This env's cases are drawn at random, so there are no answers to write.{advice}"
