"""Where traffic matrices come from: five random modes, or a list."""

import hashlib
import logging
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.api import PyTree
from envs_native.routing.config import RANDOM_TRAFFIC, NetworkConfig
from envs_native.routing.matrix_files import Series, read_rates, read_traffic
from envs_native.routing.scaling import Scaled
from envs_native.routing.splits import SeriesSplit, split_series
from envs_native.routing.topology import LEAST_RATE, MEAN_BITS, Topology, nsfnet
from envs_native.settings import InputError

MAX_RATE = 1e15

logger = logging.getLogger("jaxmarl_lab")


class Flow(NamedTuple):
    matrix: Array  # [N, N] packets/s, with a zero diagonal
    number: Array  # [] its place in the list, or in the episodes' sequence
    memory: PyTree = None  # what CONTROLLED and OU carry from one matrix to the next


class RandomTraffic:
    count = None
    names = None
    split = None
    units = frozenset[float]()

    def __init__(self, mode: str, size: int, scale: float) -> None:
        self._mode = mode
        self._size = size
        self.scale = scale
        self.summary = f"{mode} traffic"

    def multiply(self, factor: float) -> None:
        self.scale *= factor

    def first(self, key: Array, number: Array) -> Flow:
        memory: PyTree = None
        if self._mode == "OU":
            memory = jnp.asarray(self._size**2 / 2, float), jnp.ones((self._size, self._size))
        elif self._mode == "CONTROLLED":
            key, first_key = jax.random.split(key)
            memory = self._uniform(first_key)
        return self.next(key, Flow(jnp.zeros(()), number - 1, memory))

    def next(self, key: Array, flow: Flow) -> Flow:
        one, other = jax.random.split(key)
        memory = flow.memory
        cells = self._size**2
        shape = (self._size, self._size)
        pairs = ~np.eye(self._size, dtype=bool)
        if self._mode == "EXP":
            gravity = jnp.outer(*jax.random.exponential(one, (2, self._size)))
            matrix = jax.random.exponential(other) * gravity / gravity.mean(where=pairs)
        elif self._mode == "UNI":
            matrix = self._uniform(key)
        elif self._mode == "NORM":
            matrix = cells / 2 * (1 + jax.random.normal(one)) * _shares(jax.random.normal(other, shape))
        elif self._mode == "CONTROLLED":
            matrix = memory = jnp.where(jax.random.bernoulli(one, 1 / cells, shape), self._uniform(other), memory)
        else:
            total, logits = memory
            total = total + 0.01 * (cells / 2 - total) + 0.05 * cells * jax.random.normal(one)
            logits = logits + 0.01 * (1 - logits) + 0.1 * jax.random.normal(other, shape)
            matrix = total * _shares(logits)
            memory = (total, logits)
        return Flow(jnp.maximum(self.scale * matrix, LEAST_RATE) * pairs, flow.number + 1, memory)

    def _uniform(self, key: Array) -> Array:
        one, other = jax.random.split(key)
        total = jax.random.uniform(one, maxval=1.25 * self._size**2)
        return total * _shares(jax.random.uniform(other, (self._size, self._size)))


def _shares(logits: Array) -> Array:
    return jax.nn.softmax(logits, axis=(0, 1))


class ListedTraffic:
    def __init__(self, matrices: np.ndarray, names: Sequence[str], split: SeriesSplit, units: frozenset[float]) -> None:
        self.units = units  # that they were written in
        self.matrices = matrices
        self.names = names
        self.count = len(matrices)
        self.split = split

    @property
    def summary(self) -> str:
        count = "1 matrix" if self.count == 1 else f"{self.count} matrices"
        scored = f", of which the last {self.count - self.split.scored.start} are scored" * bool(
            self.split.scored.start
        )
        bits = self.matrices.max() * MEAN_BITS
        in_bits = f" ({bits / 1e9:.4g} Gbit/s)" * bool(bits >= 1e6)
        return f"{count} with rates of up to {self.matrices.max():.4g} packets/s{in_bits}{scored}"

    def multiply(self, factor: float) -> None:
        self.matrices *= factor

    def first(self, key: Array, number: Array) -> Flow:
        return Flow(jnp.asarray(self.matrices, float)[jnp.minimum(number, self.count - 1)], number)

    def next(self, key: Array, flow: Flow) -> Flow:
        """A learner bootstraps from the matrix after an episode's last, so at the end of a part that one repeats."""
        number = flow.number + 1
        at_end = (number == self.split.training.stop) | (number == self.split.validation.stop)
        return self.first(key, number - at_end)._replace(number=number)


Traffic = RandomTraffic | ListedTraffic


def one_or_each(path: Path, answers: np.ndarray, traffic: Traffic) -> np.ndarray:
    """The `answers` of a file, if there is one for all matrices or one for each."""
    if len(answers) not in (1, traffic.count):
        matrices = f"lists {traffic.count}" if traffic.count else "draws random"
        raise InputError(
            f"{path} holds {len(answers)} answers, and env.traffic {matrices} matrices. "
            "Give one, or one for each matrix of a list."
        )
    return answers


def digest(matrix: np.ndarray) -> str:
    """A digest of the matrix that no unit and no `env.load` changes."""
    return hashlib.sha256(np.round(matrix / matrix.max(), 6).tobytes()).hexdigest()[:16]


def headroom(topology: Topology) -> float:
    """The rate for every pair at which shortest paths would fill the whole network's capacity."""
    return float(topology.service_rate.sum() / topology.hops.sum())


def open_traffic(config: NetworkConfig, scaled: Scaled, fitted: bool) -> Traffic:
    """`fitted` random traffic loads any network as it does NSFNET."""
    topology = scaled.topology
    mode, _, rest = config.traffic.partition(":")
    if mode == "AUTO":
        mode = "EXP" if topology.demands is None and not scaled.network.demands_lost else "DEMANDS"
    if mode in RANDOM_TRAFFIC:
        fit = headroom(topology) / headroom(nsfnet()) if fitted else 1.0
        return RandomTraffic(mode, topology.size, config.load * fit)
    if mode == "DEMANDS":
        demands, unit = _own_demands(scaled)
        matrices = demands[None]
        names = ["demands"]
        units = frozenset[float]()
    else:
        series = read_rates(mode, rest, topology) if mode in ("STAT", "STATEQ") else _read(config, scaled)
        matrices, names, units = series
        unit = scaled.packets_per_unit(units)
    matrices = matrices * (unit * config.load) * ~np.eye(topology.size, dtype=bool)
    has_traffic = matrices.any((1, 2))
    if has_traffic.any() and not has_traffic.all():
        gaps = [name for name, has in zip(names, has_traffic, strict=True) if not has]
        logger.warning(
            "%d of %d matrices have no traffic, and are left out: %s is the first.", len(gaps), len(names), gaps[0]
        )
        matrices = matrices[has_traffic]
        names = list(compress(names, has_traffic))
    for name, matrix in zip(names, matrices, strict=True):
        if not 0 < matrix.max() <= MAX_RATE:
            fault = f"a rate above the limit of {MAX_RATE:g} packets/s" if matrix.any() else "no traffic at all"
            raise InputError(f"env.traffic={config.traffic[:200]}: the matrix {name} has {fault}.")
    return ListedTraffic(matrices, names, split_series(len(matrices), config), units)


def _own_demands(scaled: Scaled) -> tuple[np.ndarray, float]:
    """The topology's demands and their factor to packets/s. Without capacities, they load the network by half."""
    topology = scaled.topology
    if scaled.network.demands_lost:
        raise InputError(
            "topohub has lost the demands that SNDlib lists twice for this network, some 40 to 55% of its traffic. "
            "Give SNDlib's own file as env.topology, or choose another env.traffic, such as EXP."
        )
    if topology.demands is None:
        raise InputError("env.traffic=DEMANDS: this topology comes with none. Those of SNDlib do.")
    if scaled.network.has_capacities:
        return topology.demands, scaled.packets_per_demand
    return topology.demands, topology.service_rate.sum() / 2 / (topology.demands * topology.hops).sum()


def _read(config: NetworkConfig, scaled: Scaled) -> Series:
    if not Path(config.traffic).exists():
        modes = ", ".join(RANDOM_TRAFFIC)
        raise InputError(f"{config.traffic}: there is no such file or folder. The modes are {modes} and STATEQ:RATE.")
    return read_traffic(Path(config.traffic), scaled.network, config.ignore_columns, config.literal)
