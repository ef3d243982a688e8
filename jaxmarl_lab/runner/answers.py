"""Exporting what a policy answers, where that is the product: in routing, link weights for a user's matrices."""

from typing import Any

from envs_native import InputError
from envs_native.api import WritesAnswers
from jaxmarl_lab.config.schema import ExportSettings
from jaxmarl_lab.runner import compiling, keys
from jaxmarl_lab.runner.episodes import Actor, Player, cases, refined
from jaxmarl_lab.runner.files import new_folder
from jaxmarl_lab.runner.simulators import attending, logged


def write_answers(env: Any, actor: Actor, params: Any, options: ExportSettings) -> None:
    """Play each of the env's cases once. `params` are one seed's, [1, ...]."""
    episodes, writes = cases(env, True), isinstance(env, WritesAnswers)
    if not writes:
        raise InputError("This env has no answers to write; routing has.")
    if not episodes:
        raise InputError("This traffic is random. Give env.traffic=FILE, the matrices that you want weights for.")
    player = Player(env, refined(env, actor, options.refine), episodes)
    compiling.use_cache()
    with new_folder(options.folder), attending(env), logged(env):
        env.write_answers(player.trace(params, keys.TEST, 0, episodes), options.folder)
