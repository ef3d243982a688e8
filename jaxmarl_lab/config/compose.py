"""Layering the sources into a Config, and building the env and the algorithm that it describes."""

import inspect
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from envs_native import Env, EnvSpec, InputError, check_env
from envs_native.settings import Settings, user_path
from jaxmarl_lab import registry
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.config import sources
from jaxmarl_lab.config.schema import Config, Part, TrainSettings
from jaxmarl_lab.config.sources import Values
from jaxmarl_lab.config.validate import keys_of, refuse_unknown, validate

COMMAND_KEYS = ["algo", "env", "config", "resume"]


def compose(given: Values) -> Config:
    """Defaults, then our presets, then the file under the key `config`, then the rest of `given`."""
    given = dict(given)
    if (path := given.pop("config", None)) is not None:
        from_file, of_run = sources.read_file(user_path(path))
        from_file = without_stale(from_file, given) if of_run else from_file
        for section in registry.SECTIONS:
            name = f"{section}.name"
            has_settings = any(key.startswith(f"{section}.") and key != name for key in from_file)
            if has_settings and name in from_file and given.get(name, from_file[name]) != from_file[name]:
                raise InputError(f"{path} holds settings for {section}={from_file[name]}, not {given[name]}.")
        given = from_file | given
    if "algo.name" not in given:
        refuse_unknown([key for key in given if "." not in key], keys_of(TrainSettings) + COMMAND_KEYS)
        raise InputError(f"Name an algorithm with algo=NAME: {', '.join(registry.ALGORITHMS)}.")
    algo = _learner(given)
    env = given.setdefault("env.name", registry.entry("algo", algo).default_env)
    if env is None:
        raise InputError(f"algo={algo} has no default env. Name one with env=NAME: {', '.join(registry.ENVS)}.")
    registry.entry("env", env)
    return check(_presets(env, given) | given)


def without_stale(stored: Values, given: Values) -> Values:
    """A run's values, less those that say how to read a file or an env for which `given` names another."""
    sources_of = _schema(_class("env", stored)).reading_keys if "env.target" not in given else {}
    changed = {key for key in given if str(given[key]) != str(stored.get(key))}
    stale = {f"env.{key}" for key, source in sources_of.items() if f"env.{source}" in changed}
    return {key: value for key, value in stored.items() if key not in stale}


def _learner(given: Values) -> str:
    """The name whose presets apply. A user's subclass of a learner keeps that learner's."""
    name = given["algo.name"]
    return registry.learner_of(_class("algo", given)) if name == registry.CUSTOM else name


def _presets(env: str, given: Values) -> Values:
    """A default that a user's subclass states for itself wins over a preset."""
    learner = _learner(given)
    values = sources.presets(learner, env, given)
    if learner != registry.CUSTOM and given.get("algo.target"):
        ours = _schema(registry.find_class("algo", learner))
        theirs = (kind for kind in _schema(_class("algo", given)).__mro__ if kind not in ours.__mro__)
        stated = {f"algo.{key}" for kind in theirs for key in inspect.get_annotations(kind)}
        return {key: value for key, value in values.items() if key not in stated}
    return values


def chosen(given: Values, config: Config) -> Values:
    """The keys that the user chose, on the command line or in the file under `config`. None may be overruled.

    A run's config.yaml lists every key. Of those only the numbers of episodes count, unless the data is another.
    """
    if given.get("config") is None:
        return given
    file = sources.read_file(user_path(given["config"]))
    if not file.of_run:
        return file.values | given
    if any(f"env.{key}" in given for key in config.env.settings.data_keys):
        return given
    return {key: file.values[key] for key in ("episodes", "validation_episodes") if key in file.values} | given


def unused(keys: Collection[str], env: Part, algorithm: Algorithm | None = None) -> dict[str, str]:
    """Those of `keys` that have no effect, each with what it needs. A user's algorithm may read any key of its own."""
    needs = {f"env.{key}": need for key, need in env.settings.unused().items()}
    is_ours = type(algorithm).__module__.startswith("jaxmarl_lab.")
    if not algorithm or (is_ours and not algorithm.imitates):
        needs |= {f"env.{key}": "training by imitation" for key in env.settings.imitation_keys}
    if algorithm and is_ours and any(key.startswith("algo.") and key != "algo.name" for key in keys):
        needs |= {f"algo.{key}": need for key, need in algorithm.unused().items()}
    return {key: needs[key] for key in keys if key in needs}


def refuse_unused(needs: Mapping[str, str]) -> None:
    if needs:
        raise InputError(" ".join(f"{key} has no effect here: it needs {need}." for key, need in needs.items()))


def check(values: Values) -> Config:
    """A Config from exactly these values and the defaults."""
    refuse_unknown(values, known_keys(values, "algo", "env") + keys_of(TrainSettings) + COMMAND_KEYS)
    return Config(part("algo", values), part("env", values), validate(TrainSettings, values))


def as_written(values: Values) -> Config:
    """Like `check`, for reading a run only: where a user's class is not at hand, its settings stay text."""

    def lenient(section: str) -> Part:
        try:
            return part(section, values)
        except registry.Unimportable:
            own = {key.partition(".")[2]: value for key, value in values.items() if key.startswith(f"{section}.")}
            return Part(str(own.pop("name")), str(own.pop("target")), None, _Unchecked(**own))

    return Config(lenient("algo"), lenient("env"), validate(TrainSettings, values))


class _Unchecked(Settings, extra="allow", frozen=True):
    pass


def known_keys(values: Values, *sections: str) -> list[str]:
    return [
        key
        for section in sections
        for key in (f"{section}.name", f"{section}.target", *keys_of(_schema(_class(section, values)), f"{section}."))
    ]


def part(section: str, values: Values) -> Part:
    kind, target = _class(section, values), values.get(f"{section}.target")
    settings = validate(_schema(kind), values, f"{section}.")
    return Part(str(values[f"{section}.name"]), target and str(target), kind, settings)


def with_all_cases(env: Part, given: Values) -> Part:
    """For data that no policy was trained on, so that nothing need be kept apart; unless `given` picks a part."""
    if not env.settings.data_keys or "env.score_on" in given:
        return env
    return replace(env, settings=env.settings.model_copy(update={"score_on": "all"}))


def build_env(env: Part, given: Values) -> tuple[Env[Any], Part]:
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


def build_algorithm(algo: Part, env: Env[Any], env_name: str) -> Algorithm:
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
    """An env by name or class, with its keys as keyword arguments: `make_env("airspace", num_aircraft=7)`."""
    values = sources.flatten({"env": name, **{f"env.{key}": value for key, value in settings.items()}})
    refuse_unknown(values, known_keys(values, "env"))
    return build_env(part("env", values), values)[0]


def make_algorithm(name: str | type, env: Any, overrides: Mapping[str, Any] | None = None) -> Any:
    """An algorithm by name or class with its presets for `env`, and no run: `make_algorithm("qmix", "spread")`.

    `env` is a name, a class, or an env that is built already. `overrides` has dotted keys, as for `fit`.
    """
    if isinstance(env, str | type):
        given = sources.flatten({"algo": name, "env": env, **(overrides or {})})
        config = compose(given)
        algo, (env, env_part) = config.algo, build_env(config.env, given)
    else:
        given = sources.flatten({"algo": name, **(overrides or {})})
        env_part = Part(registry.env_name_of(env), None, type(env), Settings())
        settings = (
            {f"env.{key}": value for key, value in getattr(env, "config", ())}
            if env_part.name != registry.CUSTOM
            else {}
        )
        refuse_unknown(given, known_keys(given, "algo"))
        algo = part("algo", _presets(env_part.name, given | settings) | given)
    algorithm = build_algorithm(algo, env, env_part.name)
    refuse_unused({key: "fit or make_train" for key in given if "." not in key} | unused(given, env_part, algorithm))
    return algorithm


def _class(section: str, values: Mapping[str, Any]) -> Any:
    kind = registry.find_class(section, values.get(f"{section}.name", ""), values.get(f"{section}.target"))
    if section == "algo" and not issubclass(kind, Algorithm):
        raise InputError(f"algo.target={values['algo.target']} should be a subclass of jaxmarl_lab.algos.Algorithm.")
    return kind


def _construct(section: str, part: Part, *arguments: Any) -> Any:
    if inspect.isabstract(part.kind):
        raise InputError(f"{section}.target={part.target} lacks {', '.join(sorted(part.kind.__abstractmethods__))}.")
    try:
        inspect.signature(part.kind).bind(*arguments)
    except (TypeError, ValueError) as error:
        expected = ", ".join(type(argument).__name__ for argument in arguments)
        raise InputError(f"{section}.target={part.target} cannot be built from ({expected}): {error}.") from None
    return part.kind(*arguments)


def _schema(kind: Any) -> type[Settings]:
    return getattr(kind, "Config", Settings)
