"""Data that is too large to be a constant of a compiled program, and is its argument instead."""

from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

from envs_native.api import Env, PyTree


class DataStream(Protocol):
    """An env's optional attribute `data_stream`. All its training buckets have the same shapes.

    When a bucket gives way to the next, the runner truncates the episodes that are under way.
    """

    buckets: int
    bucket_steps: int
    """Env steps that use up a bucket."""
    cases_at_once: int | None
    """The most cases that `for_cases` can hold."""
    advice: str
    """How to have all data in one bucket."""

    def for_training(self, number: int) -> PyTree:
        """A bucket, as numpy arrays."""

    def for_cases(self, numbers: range, testing: bool) -> PyTree:
        """What `reset_case` needs for these episodes. Its shapes follow from their count alone."""

    def reading(self, data: PyTree) -> AbstractContextManager[None]:
        """Within the block, in this thread, the env and its practice envs read `data`, which may be traced."""


class NoStream:
    buckets = 1
    bucket_steps = 1
    cases_at_once: int | None = None
    advice = ""

    def for_training(self, number: int) -> None:
        return None

    def for_cases(self, numbers: range, testing: bool) -> None:
        return None

    def reading(self, data: None) -> AbstractContextManager[None]:
        return nullcontext()


def stream_of(env: Env) -> DataStream:
    return getattr(env, "data_stream", NoStream())
