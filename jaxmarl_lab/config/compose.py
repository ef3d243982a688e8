"""Layering the sources into a Config."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from envs_native import InputError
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
    given = over_file(given)
    if "algo.name" not in given:
        refuse_unknown([key for key in given if "." not in key], keys_of(TrainSettings) + COMMAND_KEYS)
        raise InputError(f"Name an algorithm with algo=NAME: {', '.join(registry.ALGORITHMS)}.")
    algo = _learner(given)
    env = given.setdefault("env.name", registry.entry("algo", algo).default_env)
    if env is None:
        raise InputError(f"algo={algo} has no default env. Name one with env=NAME: {', '.join(registry.ENVS)}.")
    registry.entry("env", env)
    given = with_hardware(given)
    return check(presets_for(env, given) | given)


def devices_of(given: Values) -> int | None:
    """The key `devices`. A CPU must be told of it before `compose`, which asks JAX for its kind of device."""
    return validate(TrainSettings, over_file(given)).devices


def out_of(given: Values) -> Path | None:
    """The key `out`, whatever is wrong with the others."""
    values = over_file({key: given[key] for key in ("config", "out") if key in given})
    return validate(TrainSettings, {"out": values.get("out")}).out


def with_hardware(given: Values) -> Values:
    """With hardware=cpu or gpu, where that was left to the device."""
    return given | {"hardware": validate(TrainSettings, given).chosen_hardware}


def over_file(given: Values) -> Values:
    """`given`, on top of the file under its key `config`."""
    given = dict(given)
    if (path := given.pop("config", None)) is None:
        return given
    from_file, of_run = sources.read_file(user_path(path))
    from_file = without_stale(from_file, given) if of_run else from_file
    for section in registry.SECTIONS:
        name = f"{section}.name"
        has_settings = any(key.startswith(f"{section}.") and key != name for key in from_file)
        if has_settings and name in from_file and given.get(name, from_file[name]) != from_file[name]:
            raise InputError(f"{path} holds settings for {section}={from_file[name]}, not {given[name]}.")
    return from_file | given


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


def presets_for(env: str, given: Values) -> Values:
    """A default that a user's subclass states for itself wins over a preset."""
    learner = _learner(given)
    values = sources.presets(learner, env, given)
    implied = _schema(_class("algo", given)).implied(_algo_keys(given), _algo_keys(values))
    if implied:
        values = sources.presets(learner, env, {f"algo.{key}": value for key, value in implied.items()} | given)
        values |= {f"algo.{key}": value for key, value in implied.items()}
    if learner != registry.CUSTOM and given.get("algo.target"):
        ours = _schema(registry.find_class("algo", learner))
        theirs = (kind for kind in _schema(_class("algo", given)).__mro__ if kind not in ours.__mro__)
        stated = {f"algo.{key}" for kind in theirs for key in inspect.get_annotations(kind)}
        return {key: value for key, value in values.items() if key not in stated}
    return values


def _algo_keys(values: Values) -> Values:
    return {key.removeprefix("algo."): value for key, value in values.items() if key.startswith("algo.")}


def scripted_presets(given: Values) -> Values:
    """For an env that a scripted policy plays, with no run."""
    own = {f"env.{key}": value for key, value in _schema(_class("env", given)).scripted_defaults.items()}
    return sources.presets(registry.CUSTOM, given["env.name"], given) | own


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
    kind = _class(section, values)
    target = values.get(f"{section}.target")
    settings = validate(_schema(kind), values, f"{section}.")
    return Part(str(values[f"{section}.name"]), target and str(target), kind, settings)


def _class(section: str, values: Mapping[str, Any]) -> Any:
    kind = registry.find_class(section, values.get(f"{section}.name", ""), values.get(f"{section}.target"))
    if section == "algo" and not issubclass(kind, Algorithm):
        raise InputError(f"algo.target={values['algo.target']} should be a subclass of jaxmarl_lab.algos.Algorithm.")
    return kind


def _schema(kind: Any) -> type[Settings]:
    return getattr(kind, "Config", Settings)
