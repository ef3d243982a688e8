"""The state of a routing episode."""

from typing import NamedTuple

from jax import Array

from envs_native.routing.traffic import Flow
from envs_native.routing.twin import Loads


class Problem(NamedTuple):
    """One instance: a traffic matrix, and how hop-count routing does on it."""

    flow: Flow
    seed: Array  # for the packet simulator
    hop_cost: Array  # by the twin
    hop_offered: Array  # [2E]
    first_look: Loads  # the loads under the setting that an episode starts with


class StepResult(NamedTuple):
    """The routing that the last action gave, and its metrics."""

    counts: Array  # this was the last round of its matrix, so it enters the episode's metrics
    number: Array  # of that matrix
    route: Array
    offered: Array  # [2E] each arc's traffic over its capacity
    hop_offered: Array
    figures: dict[str, Array]


class NetworkState(NamedTuple):
    problem: Problem
    setting: Array  # the action in force, before any softmax
    step: Array
    over: Array
    verdict: StepResult
    totals: dict[str, Array]  # of the metrics of the steps that count
