"""The bridge from the routing envs to a packet simulator: one host call per step, served by a few threads."""

import hashlib
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from bridges.callback import batched_host_call
from bridges.processes import SimulatorError
from bridges.routing_logs import RoutingLogs
from envs_native.routing.base import NetworkEnv, Request
from envs_native.routing.costs import Outcome, measured
from envs_native.routing.engineering.figures import Simulated
from envs_native.routing.topology import DURATION, LEAST_RATE
from envs_native.routing.traffic import ListedTraffic, RandomTraffic
from envs_native.settings import InputError

MAX_PACKETS = 500_000_000  # in one simulation: it takes minutes
CACHE_BYTES = 50_000_000
TOTAL_RATE = 1000.0  # packets/s to which the operator's traffic is slowed down, with its links
PAIR_RATE = 0.2  # or on a large network, for each pair


class Job(NamedTuple):
    rates: np.ndarray  # [N, N] as a simulator is given them
    route: np.ndarray
    seed: int
    spread: bool = False  # flows start at different moments, and not as in the original
    speed: float | None = None  # for ECMP, the factor on all capacities; the route is then [arcs, N] next hops

    @property
    def digest(self) -> bytes:
        return hashlib.blake2b(b"%b%b%a" % (self.rates.tobytes(), self.route.tobytes(), self[2:])).digest()


class Observed(NamedTuple):
    delay: np.ndarray  # [N, N]
    lost: float  # packets/s
    offered: np.ndarray | None = None  # [arcs] bit/s, under ECMP


def as_sent(traffic: ArrayLike, spread: bool) -> np.ndarray:
    """Rates as Traffic.txt holds them: three decimals, none below 0.001, and -1 on the diagonal.

    With `spread` timing, a pair that has nothing to send keeps its 0.
    """
    traffic = np.asarray(traffic, float)
    rates = np.maximum(np.char.mod("%.3f", traffic).astype(float), LEAST_RATE)
    if spread:
        rates[traffic == 0] = 0
    np.fill_diagonal(rates, -1)
    return rates


def too_many_packets(rates: np.ndarray) -> str | None:
    if (packets := DURATION * np.maximum(rates, 0).sum()) <= MAX_PACKETS:
        return None
    return (
        f"a simulation would send {packets:.2g} packets, and the limit is {MAX_PACKETS:.0e}. "
        "env.units=same scales the links to 9000 bit/s and the traffic with them, which changes no utilisation."
    )


class HostBackend(ABC):
    """A simulation is a function of its rates, route and seed, so one that has been run is not run again."""

    name: str

    def __init__(self, env: Any) -> None:
        """`env` is a NetworkEnv, which calls this, or TrafficEngineering, which asks it to `judge`."""
        self._env = env
        self._threads: ThreadPoolExecutor | None = None
        self._cache: dict[bytes, Observed] = {}
        if not isinstance(env, NetworkEnv):
            return
        self._logs = RoutingLogs(env, env.config.logs) if env.config.logs else None
        if fault := too_many_packets(_heavy_matrix(env.traffic, env.topology.size)):
            raise InputError(f"With env.simulator={self.name}, {fault}")
        shapes = (2, *env.topology.arc.shape), (2,)
        self._call = batched_host_call(self._serve, tuple(jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes))

    @abstractmethod
    def simulate(self, job: Job) -> Observed:
        """Several threads call it at once. Raises SimulatorError."""

    def __call__(self, request: Request) -> tuple[Outcome, Outcome]:
        delay, lost = self._call(request)
        return measured(delay[0], lost[0]), measured(delay[1], lost[1])

    def judge(self, traffic: np.ndarray, next_hops: np.ndarray, seeds: np.ndarray) -> list[Simulated]:
        """Queues behave alike at every line rate, so a slower network is simulated, and its times are scaled back."""
        speeds = np.maximum(TOTAL_RATE, PAIR_RATE * (traffic > 0).sum((1, 2))) / traffic.sum((1, 2), float)
        cases = zip(traffic, next_hops, seeds, speeds, strict=True)
        try:
            found = self._run_all(
                [Job(as_sent(own * by, True), hops, int(seed), True, by) for own, hops, seed, by in cases]
            )
        except (SimulatorError, OSError) as error:
            self._env.failure = str(error)
            raise
        capacity = self._env.topology.arc_capacity
        return [
            Simulated(measured(own.delay * speed, own.lost / speed), own.offered / (capacity * speed))
            for own, speed in zip(found, speeds, strict=True)
        ]

    def close(self) -> None:
        threads = self._threads
        self._threads = None
        if threads:
            threads.shutdown(cancel_futures=True)

    def _serve(self, requests: Request) -> tuple[np.ndarray, np.ndarray]:
        delay = np.ones((len(requests.seed), 2, *self._env.topology.arc.shape))
        lost = np.zeros((len(requests.seed), 2))
        wanted = np.flatnonzero(requests.wanted)
        asked = {copy: Request(*(field[copy] for field in requests)) for copy in wanted}
        jobs = {}
        spread = self._env.config.timing == "spread"
        for copy, request in asked.items():
            rates = as_sent(request.traffic, spread)
            for side, route in enumerate((request.route, self._env.hop_route)):
                sent = np.array(route, float).round(3) if self._env.kind == "balancer" else np.array(route, int)
                jobs[copy, side] = Job(rates, sent, int(request.seed), spread)
        try:
            for place, found in zip(jobs, self._run_all(list(jobs.values())), strict=True):
                delay[place], lost[place] = found.delay, found.lost
            if self._logs and self._env.logging:
                for copy, request in asked.items():
                    self._logs.add(request, measured(delay[copy, 0], lost[copy, 0]))
        except (SimulatorError, OSError) as error:
            self._env.failure = str(error)  # JAX wraps the error in one of its own
            self.close()
            if self._logs and self._env.logging and isinstance(error, SimulatorError):
                self._logs.add_failure(self._env.failure)
            raise
        return delay, lost

    def _run_all(self, jobs: list[Job]) -> list[Observed]:
        if len(self._cache) * 8 * self._env.topology.arc.size > CACHE_BYTES:
            self._cache.clear()
        digests = [job.digest for job in jobs]
        new = {digest: job for digest, job in zip(digests, jobs, strict=True) if digest not in self._cache}
        for job in new.values():
            if fault := too_many_packets(job.rates):
                raise SimulatorError(fault)
        self._threads = self._threads or ThreadPoolExecutor(self._env.config.workers)
        self._cache.update(zip(new, self._threads.map(self.simulate, new.values()), strict=True))
        return [self._cache[digest] for digest in digests]


def _heavy_matrix(traffic: ListedTraffic | RandomTraffic, size: int) -> np.ndarray:
    if isinstance(traffic, ListedTraffic):
        return traffic.matrices[traffic.matrices.sum((1, 2)).argmax()]
    return np.full((size, size), traffic.scale)
