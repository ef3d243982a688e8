"""Building the env and the algorithm that a Config describes."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from envs_native import Env, EnvSpec, InputError, check_env
from envs_native.settings import Settings
from jaxmarl_lab import registry
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.config import sources, unused_keys
from jaxmarl_lab.config.compose import compose, known_keys, part, presets_for, with_hardware
from jaxmarl_lab.config.schema import Part
from jaxmarl_lab.config.sources import Values
from jaxmarl_lab.config.validate import refuse_unknown


def with_all_cases(env: Part, given: Values) -> Part:
    """For data that no policy was trained on, so that nothing need be kept apart; unless `given` picks a part."""
    if not env.settings.data_keys or "env.score_on" in given or env.settings.learns(str(given.get("policy"))):
        return env
    return replace(env, settings=env.settings.model_copy(update={"score_on": "all"}))


def build_env(env: Part, given: Values) -> tuple[Env, Part]:
    """The env, and its settings as it completed them. A key in `given` that it had to overrule is an error."""
    built = _construct("env", env, *[env.settings] * hasattr(env.kind, "Config"))
    if env.name == registry.CUSTOM:
        check_env(built)
    if join := registry.find_bridge(env.name, getattr(env.settings, "simulator", None)):
        built = join(built)
    completed = getattr(built, "config", env.settings) if hasattr(env.kind, "Config") else env.settings
    for name, value in env.settings:
        if f"env.{name}" in given and getattr(completed, name) != value:
            raise InputError(f"env.{name}={value} cannot apply: the env's other settings, such as a file, decide it.")
    return built, replace(env, settings=completed)


def build_algorithm(algo: Part, env: Env, env_name: str) -> Algorithm:
    if reason := algo.kind.misfit(algo.settings, env.spec):
        others = ", ".join(algorithms_for(env.spec)) or "none of ours"
        raise InputError(f"algo={algo.name} cannot learn env={env_name}: {reason}. Algorithms that can: {others}.")
    return _construct("algo", algo, algo.settings, env)


def algorithms_for(spec: EnvSpec) -> list[str]:
    """The names of our algorithms that can learn such an env."""
    return [algo.name for algo in _our_algorithms() if not algo.kind.misfit(algo.settings, spec)]


@cache
def _our_algorithms() -> list[Part]:
    names = (name for name in registry.ALGORITHMS if name != registry.CUSTOM)
    return [part("algo", sources.presets(name, registry.CUSTOM) | {"algo.name": name}) for name in names]


def make_env(name: str | type, /, **settings: Any) -> Any:
    """An env by name or class, with its keys as keyword arguments: `make_env(NAME, KEY=VALUE)`."""
    values = sources.flatten({"env": name, **{f"env.{key}": value for key, value in settings.items()}})
    refuse_unknown(values, known_keys(values, "env"))
    return build_env(part("env", values), values)[0]


def make_algorithm(name: str | type, env: Any, overrides: Mapping[str, Any] | None = None) -> Any:
    """An algorithm by name or class with its presets for `env`, and no run.

    `env` is a name, a class, or an env that is built already. `overrides` has dotted keys, as for `fit`,
    and may have `hardware`, for whose presets.
    """
    if isinstance(env, str | type):
        given = sources.flatten({"algo": name, "env": env, **(overrides or {})})
        config = compose(given)
        algo = config.algo
        env, env_part = build_env(config.env, given)
    else:
        given = sources.flatten({"algo": name, **(overrides or {})})
        env_part = Part(registry.env_name_of(env), None, type(env), Settings())
        settings = (
            {f"env.{key}": value for key, value in getattr(env, "config", ())}
            if env_part.name != registry.CUSTOM
            else {}
        )
        refuse_unknown(given, [*known_keys(given, "algo"), "hardware"])
        algo = part("algo", presets_for(env_part.name, with_hardware(given) | settings) | given)
    algorithm = build_algorithm(algo, env, env_part.name)
    of_a_run = {key: "fit or make_train" for key in given if "." not in key and key != "hardware"}
    unused_keys.refuse(of_a_run | unused_keys.find(given, env_part, algorithm))
    return algorithm


def _construct(section: str, part: Part, *arguments: Any) -> Any:
    if inspect.isabstract(part.kind):
        raise InputError(f"{section}.target={part.target} lacks {', '.join(sorted(part.kind.__abstractmethods__))}.")
    try:
        inspect.signature(part.kind).bind(*arguments)
    except (TypeError, ValueError) as error:
        expected = ", ".join(type(argument).__name__ for argument in arguments)
        raise InputError(f"{section}.target={part.target} cannot be built from ({expected}): {error}.") from None
    return part.kind(*arguments)
