"""Checking values against a set of keys, with one short message for the first fault."""

import os
import re
import reprlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from pydantic import ValidationError

from envs_native.settings import InputError, Settings, user_path
from jaxmarl_lab.config.labels import OWN_GRAMMAR
from jaxmarl_lab.config.sources import FileText
from jaxmarl_lab.registry import nearest

S = TypeVar("S", bound=Settings)


def refuse_unknown(keys: Iterable[str], known: list[str]) -> None:
    for key in keys:
        if key not in known:
            last = key.rpartition(".")[2]
            elsewhere = [other for other in known if other.rpartition(".")[2] == last]
            hint = f" Did you mean {elsewhere[0]}?" if elsewhere else nearest(key, known)
            if not hint:
                by_last = {other.rpartition(".")[2]: other for other in known}
                hint = next((f" Did you mean {full}?" for end, full in by_last.items() if nearest(last, [end])), "")
            raise InputError(f"There is no key {key}.{hint or ' --help lists the keys.'}")


def keys_of(schema: type[Settings], prefix: str = "") -> list[str]:
    return [prefix + name for name in schema.model_fields]


def validate(schema: type[S], values: Mapping[str, Any], prefix: str = "") -> S:
    """Build `schema` from those of `values` that are its keys behind `prefix`."""
    typed = {
        name: values[prefix + name]
        if OWN_GRAMMAR in field.metadata
        else _interpret(prefix + name, values[prefix + name], field.annotation)
        for name, field in schema.model_fields.items()
        if prefix + name in values
    }
    try:
        return schema(**typed)
    except ValidationError as error:
        fault = error.errors()[0]
        reason = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if not fault["loc"]:
            raise InputError(f"{reason}.") from None
        key = f"{prefix}{fault['loc'][0]}"
        if key not in values:
            raise InputError(f"{key} needs a value.") from None
        shown = values[key] if isinstance(values[key], str) else reprlib.repr(values[key])
        raise InputError(f"{key}={shown[:80]}: {reason}.") from None


def _interpret(key: str, value: Any, annotation: Any) -> Any:
    """Paths and words are taken literally; other text goes through Hydra's grammar."""
    is_mapping = get_origin(annotation) is dict
    kinds = () if is_mapping else (annotation, *get_args(annotation))
    nulls = ("null", "", "~") if isinstance(value, FileText) else ("null",)
    if isinstance(value, str) and type(None) in kinds and value.lower() in nulls:
        return None
    if Path in kinds and isinstance(value, str | os.PathLike):
        if value == "":
            raise InputError(f"{key}= needs a path.")
        path = user_path(value)
        return value.folder / path if isinstance(value, FileText) else path.absolute()
    if not isinstance(value, str):
        return _typed(value) if is_mapping else value
    if str in kinds:
        return value  # a key that takes a name or a path reads a FileText's folder
    if _is_choice_of_words(annotation) or _is_text(annotation):
        return str(value)
    if _is_whole(annotation) and re.fullmatch(r"\s*[1-9]\d{0,2}(\.\d{3})+\s*", value):
        raise InputError(f"{key}={value}: a fraction or thousands? Write a whole number with no separator.")
    try:
        override = OverridesParser.create().parse_override(f"key={value}")
    except HydraException:
        return value  # for pydantic to say what was expected
    if override.is_sweep_override():
        raise InputError(
            f"{key}={value}: should be one value, with a point for decimals and no thousands separator. "
            "To train a run for each of several, add -m."
        )
    return override.value()


def _is_choice_of_words(annotation: Any) -> bool:
    return get_origin(annotation) is Literal and all(isinstance(choice, str) for choice in get_args(annotation))


def _is_text(annotation: Any) -> bool:
    return any(get_origin(kind) is Annotated and get_args(kind)[0] is str for kind in get_args(annotation))


def _is_whole(annotation: Any) -> bool:
    return annotation is int or any(map(_is_whole, get_args(annotation)))


def _typed(value: Any) -> Any:
    """Free-form values from a file have no key to give them a type, so they are read as on the command line."""
    if isinstance(value, dict):
        return {str(key): _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item) for item in value]
    if not isinstance(value, FileText):
        return value
    with suppress(HydraException):
        parsed = OverridesParser.create().parse_override(f"key={value}").value()
        if not value.quoted and (parsed is None or isinstance(parsed, int | float)):
            return parsed
    return str(value)
