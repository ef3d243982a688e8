"""What `export` writes: the policy itself, and beside it a competition's submission or the env's answers."""

import logging
from collections.abc import Mapping
from typing import Any

from envs_native import InputError
from envs_native.capabilities import Exports, WritesAnswers
from jaxmarl_lab import keys
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.config.schema import ExportSettings
from jaxmarl_lab.evaluation.episodes import Controller, EpisodeRunner, cases, learned, refined
from jaxmarl_lab.exporting.artefacts import write_policy
from jaxmarl_lab.exporting.submissions import write_submission
from jaxmarl_lab.runtime import cache
from jaxmarl_lab.runtime.simulators import logged, simulator_session
from jaxmarl_lab.storage.files import new_folder
from jaxmarl_lab.trees import take

logger = logging.getLogger("jaxmarl_lab")


def export_trained(algorithm: Algorithm, params: Any, options: ExportSettings, about: Mapping[str, Any]) -> None:
    """`params` are one seed's; `about` says whose they are."""
    env = algorithm.env
    with new_folder(options.folder):
        if options.refine or (isinstance(env, WritesAnswers) and cases(env, True)):
            export_answers(env, learned(algorithm), take(params, None), options)
        elif isinstance(env, WritesAnswers):
            logger.warning("This traffic is random, so no link weights are written. For those, give env.traffic=FILE.")
        elif isinstance(env, Exports):
            try:
                write_submission(algorithm, params, options.folder, "A submission")
            except InputError as error:
                logger.warning("%s Only the policy is written.", error)
        write_policy(algorithm, params, options.folder, about)


def export_answers(env: Any, actor: Controller, params: Any, options: ExportSettings) -> None:
    """Play each of the env's cases once. `params` are one seed's, [1, ...]."""
    episodes, writes = cases(env, True), isinstance(env, WritesAnswers)
    if not writes:
        raise InputError("This env has no answers to write or to refine; routing has.")
    if not episodes:
        raise InputError("This traffic is random. Give env.traffic=FILE, the matrices that you want weights for.")
    player = EpisodeRunner(env, refined(env, actor, options.refine), episodes)
    with cache.cached(), new_folder(options.folder), simulator_session(env), logged(env):
        env.write_answers(player.trace(params, keys.TEST, 0, episodes), options.folder)
