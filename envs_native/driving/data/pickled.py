"""Taking the parts of an unpickled scenario, with an error that names any which is missing or of the wrong kind."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

Pickled = Mapping[Any, Any]  # a dict from a scenario file, not yet checked
HUGE = 1e8


class MalformedScenario(ValueError):
    """A scenario cannot be parsed. The caller adds the file's name."""


def part(whole: Pickled, key: Hashable, owner: str) -> Pickled:
    if not isinstance(whole.get(key), Mapping):
        raise MalformedScenario(f"this is no ScenarioNet scenario: {owner} has no dict under {str(key)[:40]!r}")
    return whole[key]


def numbers(whole: Pickled, key: str, owner: str) -> np.ndarray:
    try:
        return np.asarray(whole[key], np.float64)
    except KeyError:
        raise MalformedScenario(f"{owner} has no {key}") from None
    except (TypeError, ValueError, OverflowError):
        raise MalformedScenario(f"the {key} of {owner} is not an array of numbers") from None


def point(whole: Pickled, key: str, owner: str) -> np.ndarray:
    """x and y."""
    found = numbers(whole, key, owner).ravel()[:2]
    if len(found) < 2 or not (np.abs(found) < HUGE).all():
        raise MalformedScenario(f"the {key} of {owner} should be a finite x and y")
    return found
