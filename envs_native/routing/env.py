"""Routing behind the Env interface: by link weights, from one agent or one for each link, or by a table."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.api import AnyArray, Box, Observation, TimeStep
from envs_native.capabilities import Baseline
from envs_native.routing import links, paths, twin
from envs_native.routing.answers import write_answers
from envs_native.routing.base import NetworkEnv
from envs_native.routing.config import RoutingConfig
from envs_native.routing.costs import Outcome
from envs_native.routing.engineering.env import TrafficEngineering
from envs_native.routing.matrix_files import read_tables
from envs_native.routing.scaling import open_network
from envs_native.routing.search import local_search
from envs_native.routing.state import NetworkState
from envs_native.routing.traffic import one_or_each, open_traffic
from envs_native.settings import InputError

MAX_NODES = 256  # see paths.HEAVIEST
MAX_LINKS = 2048
ROUNDS = 8
SEARCH_CALLS = 128
STATIC_MATRICES = 128
STATIC_CALLS = 400
STATIC_WORK = 100_000  # matrices × arcs × nodes in one call, so that large networks search on fewer matrices
LARGE_NETWORK = 20_000  # arcs × nodes, above which the searches take too long to run unasked


class Routing(NetworkEnv):
    """One agent sets every link's weight. Calling this gives the class for `env.problem` and `env.control`."""

    Config = RoutingConfig
    config: RoutingConfig
    kind = "weights"

    def __new__(cls, config: RoutingConfig) -> Any:
        if config.problem == "operator":
            return TrafficEngineering(config)
        kinds: dict[str, type[Routing]] = {"network": Routing, "links": LinkRouting, "table": TableRouting}
        return super().__new__(kinds["table" if config.table else config.control])

    def __init__(self, config: RoutingConfig) -> None:
        scaled = open_network(config)
        topology = scaled.topology
        if topology.size > MAX_NODES or len(topology.links) > MAX_LINKS:
            raise InputError(
                f"{config.topology} has {topology.summary}. The original's problem takes {MAX_NODES} nodes and "
                f"{MAX_LINKS} links, and env.problem=operator more."
            )
        self.hop_route = paths.hop_count_table(topology)
        self.first_setting = self.hop_route.reshape(-1) if self.kind == "table" else np.full(len(topology.links), 0.5)
        super().__init__(config, topology, open_traffic(config, scaled, fitted=True))

    def route(self, setting: Array) -> Array:
        return self._shortest_paths(setting)

    def twin(self, traffic: Array, route: AnyArray) -> tuple[Outcome, twin.Loads]:
        return twin.by_table(self.topology, traffic, route, self.least_rate)

    def baselines(self) -> Mapping[str, Baseline]:
        hop_count = paths.hop_count_action(self.topology)
        middle = np.full(len(self.topology.links), 0.5)
        quick = {
            "hop_count": self._as_baseline(lambda key, state: hop_count),
            "inverse_capacity": self._as_baseline(lambda key, state: middle),
            "random": self._as_baseline(lambda key, state: self._random_weights(key)),
        }
        return quick if self._is_large else quick | self._searches()

    def baselines_on_request(self) -> Mapping[str, Baseline]:
        """Baselines that are too slow on this network to run with every evaluation. `policy=NAME` runs them."""
        return self._searches() if self._is_large else {}

    def refiner(self, calls: int) -> Callable[[Array, NetworkState, Array], Array]:
        if self.kind != "weights" or self.config.actions != "NEW":
            raise InputError("refine= searches over link weights, so it needs env.actions=NEW and no next-hop table.")
        return lambda key, state, action: self.towards(state, self._search(key, state, action.reshape(-1), calls))

    def write_answers(self, episodes: Iterable[NetworkState], folder: Path) -> None:
        write_answers(self, episodes, folder)

    @property
    def _is_large(self) -> bool:
        return len(self.topology.tail) * self.topology.size > LARGE_NETWORK

    def _searches(self) -> dict[str, Baseline]:
        middle = np.full(len(self.topology.links), 0.5)
        return {
            "static": self._as_baseline(lambda key, state: self._static),
            "search": self._as_baseline(lambda key, state: self._search(key, state, middle, SEARCH_CALLS)),
        }

    def _as_baseline(self, choose: Callable[[Array, NetworkState], AnyArray]) -> Baseline:
        return lambda key, state, timestep: self._weights_as_action(state, choose(key, state))

    def _shortest_paths(self, action: Array) -> Array:
        return paths.next_hops(self.topology, paths.link_weights(self.topology, action))

    def _weights_as_action(self, state: NetworkState, action: AnyArray) -> Array:
        return self.towards(state, action)

    def _random_weights(self, key: Array) -> Array:
        return jax.random.uniform(key, (len(self.topology.links),))

    def _predicted_cost(self, traffic: Array, table: Array) -> Array:
        return self.cost(traffic, self.twin(traffic, table)[0])

    def _search(self, key: Array, state: NetworkState, start: AnyArray, calls: int) -> Array:
        """Search from `start`, but only in a matrix's last round, which is the one evaluated."""
        due = (state.step + 1) % self.rounds == 0 if self.rounds > 1 else True
        cost = partial(self._predicted_cost, state.problem.flow.matrix)
        return local_search(key, self._shortest_paths, cost, start, calls * due)

    @cached_property
    def _static(self) -> np.ndarray:
        """One action for all matrices, searched on random ones, or on an even sample of those that are listed.

        Like a learner, it does not see a test part.
        """
        split = self.traffic.split
        listed = self.traffic.count
        arcs = len(self.topology.tail)
        if split and not split.scores_training_data:
            listed = split.training.stop
        count = min(listed or STATIC_MATRICES, STATIC_MATRICES, max(4, STATIC_WORK // (arcs * self.topology.size)))

        def find() -> Array:
            key, search_key = jax.random.split(jax.random.key(2**31 - 1))
            numbers = np.linspace(0, (listed or count) - 1, count).round().astype(np.int32)
            keys = jax.random.split(key, count)
            matrices = jax.vmap(self.traffic.first)(keys, jnp.asarray(numbers)).matrix

            def mean_cost(table: Array) -> Array:
                return jax.vmap(self._predicted_cost, (0, None))(matrices, table).mean()

            start = jnp.full(arcs // 2, 0.5)
            return local_search(search_key, self._shortest_paths, mean_cost, start, STATIC_CALLS)

        with jax.core.eval_context():  # it is first asked for while a baseline is traced
            return np.asarray(jax.jit(find)())


class LinkRouting(Routing):
    """Each link has an agent. They see the loads that their weights give, and try again."""

    def __init__(self, config: RoutingConfig) -> None:
        self.rounds = config.rounds or ROUNDS
        super().__init__(config)
        self._view = links.LinkObserver(self.topology)
        self.spec = replace(
            self.spec,
            num_agents=len(self.first_setting),
            features=(links.FEATURES,),
            action=Box(1, 0.0, 1.0),
            anonymous=True,
            rounds=self.rounds,
        )

    def first_look(self, traffic: Array, by_hops: twin.Loads) -> twin.Loads:
        if np.ptp(self.topology.capacity) == 0:
            return by_hops
        return self.twin(traffic, self.route(jnp.asarray(self.first_setting)))[1]

    def observe(self, state: NetworkState, loads: twin.Loads) -> Observation:
        fresh = (state.step % self.rounds == 0) & ~state.over
        setting = jnp.where(fresh, self.first_setting, state.setting)
        problem = state.problem
        return self._view.observe(setting, loads, problem.first_look, problem.flow.matrix)


class TableRouting(Routing):
    """The action is N × N next hops. An entry that is no neighbour stands for the neighbour nearest in number."""

    kind = "table"  # type: ignore[assignment]

    def __init__(self, config: RoutingConfig) -> None:
        super().__init__(config.model_copy(update={"control": "table"}))
        self.spec = replace(self.spec, action=Box(self.topology.size**2, 0.0, self.topology.size - 1.0))
        self._tables = config.table and one_or_each(
            config.table, read_tables(config.table, self.topology), self.traffic
        )

    def route(self, setting: Array) -> Array:
        nodes = np.arange(self.topology.size)
        nearest = np.where(self.topology.adjacent[:, None], np.abs(nodes[:, None] - nodes), np.inf).argmin(-1)
        asked = jnp.clip(jnp.round(setting), 0, nodes[-1]).astype(jnp.int32).reshape(len(nodes), -1)
        return jnp.where(nodes[:, None] == nodes, -1, jnp.asarray(nearest, jnp.int32)[nodes[:, None], asked])

    def baselines(self) -> Mapping[str, Baseline]:
        def table(key: Array, state: NetworkState, timestep: TimeStep) -> Array:
            own_table = jnp.asarray(self._tables).at[state.problem.flow.number].get(mode="clip")
            return self.towards(state, own_table)

        return {**super().baselines(), **({} if self._tables is None else {"table": table})}

    def _weights_as_action(self, state: NetworkState, action: AnyArray) -> Array:
        return self.towards(state, self._shortest_paths(action))

    def _random_weights(self, key: Array) -> Array:
        """As in the original's benchmark of tables, the weights themselves are uniform."""
        return jnp.log(super()._random_weights(key))
