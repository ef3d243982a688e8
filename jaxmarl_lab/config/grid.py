"""The points of a sweep: reading `key=a,b` as several values, and crossing the keys."""

import itertools
import math
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from envs_native import InputError
from jaxmarl_lab.config.labels import split_at, unquoted
from jaxmarl_lab.config.sources import Values, flatten

MAX_POINTS = 1000
NEVER_SWEPT = ("out", "resume")


class Point(NamedTuple):
    label: str  # the swept keys, with this point's values
    values: Values


def split_sweeps(given: Values) -> tuple[dict[str, list[str]], Values]:
    """The words of a command with -m: those that hold several values, and the others."""
    choices = {key: [text] if key in NEVER_SWEPT else _choices(key, text) for key, text in given.items()}
    return (
        {key: values for key, values in choices.items() if len(values) > 1},
        {key: values[0] for key, values in choices.items() if len(values) == 1},
    )


def points(grid: Mapping[str, Iterable[Any]], fixed: Values) -> list[Point]:
    """Every combination of the values in `grid`; the last key changes fastest."""
    axes = {}
    for key, values in grid.items():
        if key in NEVER_SWEPT:
            raise InputError(f"{key} cannot be swept.")
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise InputError(f"The values of {key} should be a list, not {values!r}.")
        axes[key] = [_plain(value) for value in itertools.islice(values, MAX_POINTS + 1)]
    if not 0 < math.prod(map(len, axes.values())) <= MAX_POINTS:
        raise InputError(f"A sweep should have 1 to {MAX_POINTS} points, and every key at least one value.")
    short = {key: key.removesuffix(".name").rpartition(".")[2] for key in axes}
    names = {key: name if list(short.values()).count(name) == 1 else key for key, name in short.items()}
    found = []
    for values in itertools.product(*axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        label = " ".join(f"{names[key]}={getattr(value, '__name__', value)}" for key, value in chosen.items())
        if twice := (own := flatten(chosen)).keys() & fixed.keys():
            raise InputError(f"{min(twice).removesuffix('.name')} is both swept and given one value.")
        found.append(Point(label, fixed | own))
    return found


def _plain(value: Any) -> Any:
    """A number from numpy or JAX as Python's."""
    return value.item() if getattr(value, "shape", None) == () else value


def _choices(key: str, text: str) -> list[str]:
    """Hydra reads its functions, such as range(1,4). Lists are only cut at their commas, so that paths stay literal."""
    if os.path.exists(os.path.expanduser(text)):  # noqa: PTH110, PTH111 (these take any text)
        return [text]
    if re.fullmatch(r"(range|choice|sort|interval|glob|shuffle|tag|int|float)\(.*\)", text):
        return _by_hydra(key, text)
    parts = split_at(",", text)
    if "" in parts or any(re.fullmatch(r"0\d+", part) for part in parts[1:]):
        raise InputError(f"{key}={text}: with -m a comma parts two values. Write decimals with a point.")
    return [unquoted(part) for part in parts]


def _by_hydra(key: str, text: str) -> list[str]:
    try:
        override = OverridesParser.create().parse_override(f"key={text}")
        if not override.is_sweep_override():
            return [text]
        values = list(itertools.islice(override.sweep_string_iterator(), MAX_POINTS + 1))
    except (HydraException, AssertionError):
        values = []
    if not values:
        hint = " To search an interval, add trials=N." * ("interval(" in text)
        raise InputError(f"{key}={text} gives no list of values. Write a,b,c or range(START,STOP,STEP).{hint}")
    return values
