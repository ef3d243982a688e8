"""The space of a search: for each key an interval or a list of values, in the grammar of Hydra's sweeps."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep
from hydra.errors import HydraException
from pydantic import BaseModel

from envs_native import InputError
from jaxmarl_lab.config import grid, sources
from jaxmarl_lab.config.sources import Values

NEVER_SEARCHED = ("seed", "seeds", "episodes", "validation_episodes", "env.name", "env.target", "config")
DIGITS = 6


class Interval(BaseModel):
    """With both ends. If they are whole numbers, so are its values."""

    low: int | float
    high: int | float
    log: bool

    @property
    def is_whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    @property
    def size(self) -> float:
        return self.high - self.low + 1 if self.is_whole else math.inf

    @property
    def extremes(self) -> list[Any]:
        return [self.low, self.high]

    def value(self, drawn: float) -> float:
        return int(drawn) if self.is_whole else min(self.high, max(self.low, float(f"{drawn:.{DIGITS}g}")))


class Choice(BaseModel):
    """Drawn by their place in the list."""

    values: list[Any]
    ordered: bool  # neighbours are alike, as in a range

    @property
    def size(self) -> float:
        return len(self.values)

    @property
    def extremes(self) -> list[Any]:
        return [self.values[0], self.values[-1]] if self.ordered else self.values

    def value(self, drawn: float) -> Any:
        return self.values[int(drawn)]


Space = dict[str, Interval | Choice]


def split_search(given: Values) -> tuple[dict[str, str], Values]:
    """The words of a command with -m: those that are searched, and the others."""
    intervals = {key: text for key, text in given.items() if _is_interval(text)}
    lists, fixed = grid.split_sweeps({key: text for key, text in given.items() if key not in intervals})
    return {key: text for key, text in given.items() if key in intervals or key in lists}, fixed


def read_space(searched: Mapping[str, Any]) -> Space:
    """Each key has a list, a `range`, or a text as on the command line."""
    if not searched:
        raise InputError("A search needs -m, and a key with several values, such as 'algo.lr=interval(1e-4,1e-2)'.")
    space: Space = {}
    for word, values in searched.items():
        key = f"{word}.name" if word in ("algo", "env") else word
        if key in (*NEVER_SEARCHED, *grid.NEVER_SWEPT):
            raise InputError(f"{key.removesuffix('.name')} cannot be searched, since the scores would not compare.")
        space[key] = _interval(key, values) if _is_interval(values) else _choice(key, values)
    return space


def corners(space: Space, fixed: Values) -> Iterator[grid.Point]:
    """A few points that between them have every choice, and both ends of every interval."""
    extremes = {key: dimension.extremes for key, dimension in space.items()}
    for at in range(max(map(len, extremes.values()))):
        yield from grid.points({key: [values[at % len(values)]] for key, values in extremes.items()}, fixed)


def _is_interval(text: Any) -> bool:
    return isinstance(text, str) and bool(re.fullmatch(r"((tag|int|float)\((.*,)?\s*)*interval\(.*\)", text))


def _interval(key: str, text: str) -> Interval:
    try:
        sweep = OverridesParser.create().parse_override(f"key={text}").value()
    except HydraException:
        sweep = None
    if not isinstance(sweep, IntervalSweep) or sweep.start is None or sweep.end is None or sweep.tags - {"log"}:
        raise InputError(f"{key}={text} should be interval(LOW,HIGH), alone or within tag(log,...) or int(...).")
    log = "log" in sweep.tags
    if not -math.inf < sweep.start < sweep.end < math.inf or (log and sweep.start <= 0):
        raise InputError(f"{key}={text} needs a low end below its high end, and on a log scale above 0.")
    return Interval(low=sweep.start, high=sweep.end, log=log)


def _choice(key: str, given: Any) -> Choice:
    ordered = isinstance(given, range) or (isinstance(given, str) and given.startswith("range("))
    if isinstance(given, str) and given.startswith("tag("):
        raise InputError(
            f"{key}={given}: only an interval takes a tag. For whole numbers, tag(log,int(interval(A,B)))."
        )
    values: Iterable[Any] = grid.split_sweeps({key: given})[0].get(key, ()) if isinstance(given, str) else given
    listed = [sources.flatten(point.values)[key] for point in grid.points({key: values}, {})] if values != () else []
    if len({repr(value) for value in listed}) < max(2, len(listed)):
        raise InputError(f"A search needs two or more values of {key}, and each only once.")
    if any(isinstance(value, type) for value in listed):
        raise InputError(f"A search takes names for {key.removesuffix('.name')}, and cannot choose among classes.")
    return Choice(values=listed, ordered=ordered)
