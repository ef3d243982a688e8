"""The event loop, compiled by numba.

Its arithmetic is that of the recorded OMNeT++ runs: time in whole picoseconds, MT19937 words in the order of packet
creation, and at equal times departures first, then creations, then arrivals in the order in which they were sent.
"""

import heapq
import math
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numba
import numpy as np

from envs_native.routing.topology import DURATION, LEAST_RATE, QUEUE, WARM_UP

PICO = 1e12
LARGEST_BITS = 50_000
NEVER = np.iinfo(np.int64).max
SPLIT_HOPS = 10_000  # split forwarding has no hop limit, but a packet of no length would circle for ever in no time
PAIR, BORN, BITS, HOPS_LEFT = range(4)  # a packet's fields
WORDS = 624
SHIFT = 397
GOLDEN = 0.6180339887498949  # its multiples fall evenly between whole numbers


Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _compiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    try:
        return numba.njit(nogil=True, cache=True)(function)
    except RuntimeError:  # there is nowhere to keep compiled code
        return numba.njit(nogil=True)(function)


@_compiled
def _uniform(twister: np.ndarray) -> float:
    """The next word over 2³². The last entry of `twister` is the place in it."""
    at = twister[WORDS]
    after = twister[WORDS] = (at + 1) % WORDS
    mixed = (twister[at] & 0x80000000) | (twister[after] & 0x7FFFFFFF)
    word = twister[at] = twister[(at + SHIFT) % WORDS] ^ (mixed >> 1) ^ (0x9908B0DF * (mixed & 1))
    word ^= word >> 11
    word ^= (word << 7) & 0x9D2C5680
    word ^= (word << 15) & 0xEFC60000
    return (word ^ (word >> 18)) / 2.0**32


@_compiled
def _seeded(seed: int, skipped: int) -> np.ndarray:
    twister = np.zeros(WORDS + 1, np.int64)
    twister[0] = seed
    for at in range(1, WORDS):
        twister[at] = (1812433253 * (twister[at - 1] ^ (twister[at - 1] >> 30)) + at) & 0xFFFFFFFF
    for _ in range(skipped):
        _uniform(twister)
    return twister


@_compiled
def _first_packet(pair: int, rate: float, spread: bool) -> int:
    """When a flow starts: at 1 / rate, or spread over a span as long. A slow flow's span begins after the warm-up."""
    period = 1 / rate
    if not spread:
        return int(period * PICO)
    begin = WARM_UP if period >= WARM_UP else 0.0
    span = min(period, 1 / LEAST_RATE - WARM_UP)
    return int((begin + span * (pair * GOLDEN % 1)) * PICO)


@_compiled
def run(
    rate: np.ndarray,
    arcs: np.ndarray,
    probability: np.ndarray | None,
    choices: np.ndarray | None,
    head: np.ndarray,
    capacity: np.ndarray,
    seed: int,
    spread: bool,
) -> tuple[np.ndarray, int, np.ndarray]:
    """Mean delays [N, N], the packets that were dropped, and the bits that each arc was offered.

    A node sends on `arcs[node, destination, 0]`; given `probability` [N, N], with it, and else on entry 1. Given
    `choices` [N, N], it draws one of so many entries for each packet.
    """
    size = len(rate)
    twister = _seeded(seed, size)
    pairs = [pair for pair in range(size * size) if pair // size != pair % size and rate.flat[pair] > 0]
    # time, serial number, pair
    creations = [(_first_packet(pair, rate.flat[pair], spread), pair, pair) for pair in pairs]
    heapq.heapify(creations)
    departures = [(NEVER, 0, 0)]  # time, serial number, arc
    landed = [(0, 0, 0, 0, 0) for _ in range(0)]  # node and packet, for those that left an arc at this instant
    queues = np.zeros((len(head), QUEUE, 4), np.int64)
    front = np.zeros_like(head)
    length = np.zeros_like(head)
    total = np.zeros(size * size)
    delivered = np.zeros(size * size)
    offered = np.zeros(len(head))
    now = 0
    serial = size * size
    dropped = 0
    last = len(pairs) == 0
    while not last:
        serial += 1
        if departures[0][0] <= (now if landed else creations[0][0]):
            now, _, arc = heapq.heappop(departures)
            sent = queues[arc, front[arc]]
            landed.append((head[arc], sent[PAIR], sent[BORN], sent[BITS], sent[HOPS_LEFT]))
            front[arc] = (front[arc] + 1) % QUEUE
            length[arc] = length[arc] - 1
            if length[arc]:
                sending = int(queues[arc, front[arc], BITS] / capacity[arc] * PICO)
                heapq.heappush(departures, (now + sending, serial, arc))
            continue
        if landed and creations[0][0] > now:
            node, pair, born, bits, hops = landed.pop(0)
        else:
            now, _, pair = creations[0]
            bits = min(int(-1000 * math.log(1 - _uniform(twister))), LARGEST_BITS)
            gap = -(1 / rate.flat[pair]) * math.log(1 - _uniform(twister))
            since = max(now, int(1 / rate.flat[pair] * PICO))  # an early first packet brings no others forward
            heapq.heapreplace(creations, (since + int(gap * PICO), serial, pair))
            node = pair // size
            born = now
            hops = size if probability is None else SPLIT_HOPS
            last = now > DURATION * PICO
            if probability is not None:  # its port is drawn after the sizes of all that are created at this instant
                landed.append((node, pair, born, bits, hops))
                continue
        goal = pair % size
        counts = now > WARM_UP * PICO
        if node == goal:
            total[pair] += counts * (now - born) / PICO
            delivered[pair] += counts
            continue
        entry = 0 if probability is None or _uniform(twister) < probability[node, goal] else 1
        if choices is not None and choices[node, goal] > 1:
            entry = int(_uniform(twister) * choices[node, goal])
        arc = arcs[node, goal, entry]
        offered[arc] += counts * bits
        if not hops or length[arc] == QUEUE:
            dropped += counts
            continue
        slot = queues[arc, (front[arc] + length[arc]) % QUEUE]
        slot[PAIR] = pair
        slot[BORN] = born
        slot[BITS] = bits
        slot[HOPS_LEFT] = hops - 1
        length[arc] += 1
        if length[arc] == 1:
            heapq.heappush(departures, (now + int(bits / capacity[arc] * PICO), serial, arc))
    delay = np.where(delivered > 0, total / np.maximum(delivered, 1), np.inf).reshape(size, size)
    np.fill_diagonal(delay, -1)
    return delay, dropped, offered
