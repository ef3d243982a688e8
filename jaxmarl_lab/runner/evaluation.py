"""Evaluation on request: of a run's weights or of a scripted baseline, with a picture and a file if they are wanted."""

import os
from typing import Any

from envs_native import Env, InputError
from envs_native.api import Renders
from jaxmarl_lab import registry
from jaxmarl_lab.config import compose, sources
from jaxmarl_lab.config.schema import EvaluateSettings, Part, TrainSettings
from jaxmarl_lab.config.validate import keys_of, refuse_unknown, validate
from jaxmarl_lab.runner import compiling, keys
from jaxmarl_lab.runner.episodes import Actor, Player, all_baselines, reference_players, scripted
from jaxmarl_lab.runner.files import replacing, write_json
from jaxmarl_lab.runner.simulators import attending
from jaxmarl_lab.runner.summary import Summary, summarise


def evaluate_without_run(given: sources.Values) -> Summary:
    """`evaluate env=NAME policy=NAME`."""
    if "env.name" not in given:
        refuse_unknown([key for key in given if "." not in key], [*keys_of(EvaluateSettings), "env"])
        raise InputError("Give run=DIR for a trained policy, or env=NAME policy=NAME for a scripted one.")
    refuse_unknown(given, compose.known_keys(given, "env") + keys_of(EvaluateSettings))
    values = sources.presets(registry.CUSTOM, given["env.name"]) | given
    options = validate(EvaluateSettings, values)
    options = options.model_copy(update={"episodes": options.episodes or TrainSettings().episodes})
    return evaluate_baseline(*compose.build_env(compose.part("env", values), given), options)


def evaluate_baseline(env: Env[Any], env_part: Part, options: EvaluateSettings) -> Summary:
    known = all_baselines(env)
    if options.policy not in known:
        wrong = (
            f"There is no policy {options.policy!r}.{registry.nearest(options.policy, known)} "
            if options.policy
            else ""
        )
        raise InputError(f"{wrong}Give policy=NAME, one of {', '.join(known)}.")
    actor = scripted(known[options.policy])
    return evaluate_actor(
        env, env_part, options, actor, None, algo=options.policy, actions="scripted", seeds=[options.seed]
    )


def evaluate_actor(
    env: Env[Any], env_part: Part, options: EvaluateSettings, actor: Actor, params: Any, **about: Any
) -> Summary:
    """`about` describes the actor, as `summarise` takes it."""
    assert options.episodes
    if options.render and not isinstance(env, Renders):
        raise InputError(f"render= needs an env that can draw itself, and env={env_part.name} has no `render`.")
    for path in filter(None, (options.render, options.out)):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot create the folder {path.parent}: {error.strerror}.") from None
        if not os.access(path.parent, os.W_OK):
            raise InputError(f"Cannot write to {path.parent}.")
    compiling.use_cache()
    player = Player(env, actor, options.episodes, len(about["seeds"]))
    with attending(env):
        results = player.play(params, keys.TEST, options.seed, options.episodes)
        references = reference_players(env, options.episodes)
        summary = summarise(results, references, env, env_part, episode_seed=options.seed, **about)
        if options.out:
            write_json(options.out, summary)
        if options.render and isinstance(env, Renders):
            with replacing(options.render) as draft:
                env.render(player.record(params, keys.TEST, options.seed), draft, f"{about['algo']} on {env_part.name}")
    return summary
