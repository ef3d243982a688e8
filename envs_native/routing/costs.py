"""The outcome of a simulation, and the costs and metrics that follow from it, in numpy or in JAX."""

from typing import NamedTuple

import numpy as np

from envs_native.api import AnyArray
from envs_native.routing.topology import QUEUE

REWARDS = ("AVG", "MAX", "AXM", "GEO", "LOST")


class Outcome(NamedTuple):
    delay: AnyArray  # [N, N] mean seconds from the row's node to the column's; infinite if none arrived; diagonal -1
    lost: AnyArray  # [] packets dropped per second
    starved: AnyArray  # [N, N] the probability that none arrived; in a packet simulation, 0 or 1


def measured(delay: AnyArray, lost: AnyArray) -> Outcome:
    """The outcome of a packet simulation."""
    return Outcome(delay, lost, (delay == np.inf).astype(delay.dtype))


def wanted_pairs(traffic: AnyArray) -> AnyArray:
    """[N, N] the pairs that count: those with something to send."""
    return (traffic > 0) & ~np.eye(len(traffic), dtype=bool)


def charged_delays(service_rate: AnyArray, traffic: AnyArray, outcome: Outcome) -> tuple[AnyArray, AnyArray]:
    """Each pair's delay if it is served, and what it is charged if it starves: N times the longest delay.

    If all starve, the longest delay is taken to be that of N full queues.
    """
    xp = outcome.delay.__array_namespace__()
    served = wanted_pairs(traffic) & (outcome.delay < np.inf)
    full_queues = len(traffic) * QUEUE / service_rate.min()
    longest = xp.where(served.any(), xp.where(served, outcome.delay, 0.0).max(), full_queues)
    return xp.where(served, outcome.delay, longest), len(traffic) * longest


def costs(service_rate: AnyArray, traffic: AnyArray, outcome: Outcome) -> dict[str, AnyArray]:
    """Minus each of the five rewards. Where starving has a probability, they are taken in expectation."""
    xp = outcome.delay.__array_namespace__()
    wanted = wanted_pairs(traffic)
    delay, penalty = charged_delays(service_rate, traffic, outcome)
    probability = xp.where(wanted, outcome.starved, 0.0)
    count = xp.maximum(wanted.sum(), 1)

    def mean(served: AnyArray, starved: AnyArray) -> AnyArray:
        return xp.where(wanted, served + probability * (starved - served), 0.0).sum() / count

    average = mean(delay, penalty)
    none_starves = (1 - probability).prod()
    worst = none_starves * penalty / len(traffic) + (1 - none_starves) * penalty
    log_delay = xp.log(xp.maximum(delay, 1e-30))
    log_penalty = xp.log(xp.maximum(penalty, 1e-30))
    geometric = xp.exp(mean(log_delay, log_penalty))
    return dict(zip(REWARDS, (average, worst, (average + worst) / 2, geometric, outcome.lost), strict=True))


def side_metrics(service_rate: AnyArray, traffic: AnyArray, outcome: Outcome) -> dict[str, AnyArray]:
    """What the rewards hide: drops, starved pairs, and the delay of the served pairs, weighted by their traffic."""
    xp = outcome.delay.__array_namespace__()
    wanted = wanted_pairs(traffic)
    weight = xp.where(wanted, traffic * (1 - outcome.starved), 0.0)
    delay, _ = charged_delays(service_rate, traffic, outcome)
    return {
        "lost": outcome.lost,
        "starved_pairs": xp.where(wanted, outcome.starved, 0.0).sum(),
        "weighted_delay": (weight * delay).sum() / xp.maximum(weight.sum(), 1e-30),
    }
