"""Which bucket of an env's data each iteration trains on. That follows from its number alone, so a resume is exact."""

from collections.abc import Iterator

import jax
from jax import Array

from envs_native.streams import stream_of
from jaxmarl_lab import rollout
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.trees import PyTree


class Feed:
    """The buckets take turns. Each lasts until it is used up, or less long if the schedule has no room for all."""

    def __init__(self, algorithm: Algorithm, horizon: int) -> None:
        self.stream = stream_of(algorithm.env)
        steps = min(self.stream.bucket_steps, horizon // self.stream.buckets)
        self._turn = max(1, steps // algorithm.config.steps_per_iteration)
        self._held: dict[int, PyTree] = {}
        self.shapes = jax.eval_shape(lambda data: data, self.stream.for_training(0))

    def at(self, iteration: int) -> PyTree:
        number = iteration // self._turn % self.stream.buckets
        if number not in self._held:
            self._held.clear()
            self._held[number] = jax.device_put(self.stream.for_training(number))
        return self._held[number]

    def stretches(self, done: int, iterations: int) -> Iterator[tuple[int, int]]:
        """These iterations in parts that each read one bucket: how many come before the part, and its length."""
        end = done + iterations
        while self.stream.buckets > 1 and (change := (done // self._turn + 1) * self._turn) < end:
            yield done, change - done
            done = change
        yield done, end - done

    def begin(self, learner: PyTree, iteration: Array) -> PyTree:
        """A learner's state before an iteration. No episode can go on in another bucket."""
        if self.stream.buckets == 1:
            return learner
        return rollout.truncate(learner, (iteration > 0) & (iteration % self._turn == 0))
