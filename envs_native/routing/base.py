"""What `routing` and `balancer` share: matrices come one after another, and a simulator scores the routing of each."""

from abc import abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.api import AnyArray, Box, EnvSpec, Observation, TimeStep, team_step
from envs_native.capabilities import ratio_of_means
from envs_native.routing.cases import MatrixCases
from envs_native.routing.config import NetworkConfig
from envs_native.routing.costs import Outcome, costs, side_metrics
from envs_native.routing.state import NetworkState, Problem, StepResult
from envs_native.routing.topology import LEAST_RATE, Topology
from envs_native.routing.traffic import Flow, Traffic
from envs_native.routing.twin import Loads
from envs_native.trees import select

METRICS = ("cost", "hop_count_cost", "lost", "starved_pairs", "weighted_delay", "peak_utilisation")


class Request(NamedTuple):
    """A traffic matrix and its routing, for a packet simulator."""

    wanted: Array  # [] if not, nothing is simulated
    seed: Array
    traffic: Array  # [N, N]
    route: Array  # [N, N] next hops, or in the balancer the probabilities of port 0
    setting: Array  # for the logs, as is the action
    action: Array


class RoutingBackend(Protocol):
    """A packet simulator, behind a bridge."""

    name: str

    def __call__(self, request: Request) -> tuple[Outcome, Outcome]:
        """The outcome of the request's route, and that of hop count's on the same packets."""

    def close(self) -> None: ...


class NetworkEnv(MatrixCases[NetworkState]):
    """A *setting* is the action in force. A subclass gives its first value, and the routing that it leads to."""

    kind: ClassVar[Literal["weights", "table", "balancer"]]
    hop_route: np.ndarray
    first_setting: np.ndarray
    rounds = 1
    # Only an env that has a backend has these two, which mark it as one that runs on the host and keeps logs.
    failure: str | None
    logging: bool

    def __init__(self, config: NetworkConfig, topology: Topology, traffic: Traffic) -> None:
        self.config = config
        self.topology = topology
        self.traffic = traffic
        self._backend: RoutingBackend | None = None
        pairs = len(topology.pairs[0])
        size = len(self.first_setting)
        self.spec = EnvSpec(
            num_agents=1,
            features=(pairs + size * (config.state == "RT"),),
            action=Box(size, -1.0 if config.actions == "DELTA" else 0.0, 1.0),
            max_steps=config.episode_matrices * self.rounds,
            min_steps=config.episode_matrices * self.rounds,
            pooling="mean",
            score="cost",
            lower_is_better=("cost_ratio", *METRICS),
            headline=("cost_ratio", "cost", "lost", "peak_utilisation"),
            simulator="twin",
            about=f"{topology.summary}; {traffic.summary}",
            tests_on_training_data=bool(traffic.split and traffic.split.scores_training_data),
        )

    @abstractmethod
    def route(self, setting: Array) -> Array: ...

    @abstractmethod
    def twin(self, traffic: Array, route: AnyArray) -> tuple[Outcome, Loads]: ...

    def cost(self, traffic: Array, outcome: Outcome) -> Array:
        return costs(self.topology.service_rate, traffic, outcome)[self.config.reward]

    @property
    def least_rate(self) -> float:
        """What the twin takes every pair to send at least, in packets/s."""
        return LEAST_RATE if self.config.timing == "original" else 0.0

    def _begin(self, key: Array, first: Array, idle: Array) -> tuple[NetworkState, TimeStep]:
        flow = self.traffic.first(key, jnp.asarray(first, jnp.int32))
        problem = self._new_problem(key, flow)
        zeros = dict.fromkeys(METRICS, jnp.zeros(()))
        setting = jnp.asarray(self.first_setting, float)
        offered = problem.first_look.offered, problem.hop_offered
        verdict = StepResult(jnp.asarray(False), problem.flow.number, jnp.asarray(self.hop_route), *offered, zeros)
        state = NetworkState(problem, setting, jnp.int32(0), jnp.asarray(idle), verdict, zeros)
        return state, team_step(self.observe(state, problem.first_look), terminated=state.over)

    def step(self, key: Array, state: NetworkState, action: Array) -> tuple[NetworkState, TimeStep]:
        problem = state.problem
        action = action.reshape(-1)
        step = state.step + 1
        setting = self.apply(state.setting, action)
        traffic = problem.flow.matrix
        route = self.route(setting)
        counts = (step % self.rounds == 0) & ~state.over
        outcome, loads = self.twin(traffic, route)
        hop_cost = problem.hop_cost
        if self._backend:
            request = Request(counts, problem.seed, traffic, route, setting, action)
            simulated, by_hops = self._backend(request)
            outcome = select(counts, simulated, outcome)
            hop_cost = jnp.where(counts, self.cost(traffic, by_hops), hop_cost)
        cost = self.cost(traffic, outcome)
        figures = side_metrics(self.topology.service_rate, traffic, outcome)
        figures |= {"cost": cost, "hop_count_cost": hop_cost, "peak_utilisation": loads.offered.max()}
        verdict = StepResult(counts, problem.flow.number, route, loads.offered, problem.hop_offered, figures)
        totals = {name: total + jnp.where(counts, figures[name], 0.0) for name, total in state.totals.items()}
        over = state.over | (step >= self.spec.max_steps)
        single_matrix = self.config.episode_matrices == 1
        if not single_matrix:
            if (count := self.traffic.count or 1) > 1:
                over |= counts & (problem.flow.number + 1 >= count)
            next_flow = self.traffic.next(key, problem.flow)
            problem = select(counts, self._new_problem(key, next_flow), problem)
            loads = select(counts, problem.first_look, loads)
        state = NetworkState(problem, setting, step, over, verdict, totals)
        reward = self.config.relative * hop_cost - cost
        obs = self.observe(state, loads)
        return state, team_step(obs, reward, terminated=over & single_matrix, truncated=over & (not single_matrix))

    def apply(self, setting: Array, action: Array) -> Array:
        if self.config.actions == "NEW":
            return action.astype(setting.dtype)
        return jnp.clip(setting + self.config.max_delta * jnp.clip(action, -1, 1), 0, 1)

    def towards(self, state: NetworkState, setting: AnyArray) -> Array:
        """The action that leads to `setting`, or under DELTA as near as one step can."""
        if self.config.actions == "DELTA":
            setting = jnp.clip((setting - state.setting) / self.config.max_delta, -1, 1)
        return jnp.asarray(setting, float).reshape(self.spec.num_agents, -1)

    def observe(self, state: NetworkState, loads: Loads) -> Observation:
        traffic = state.problem.flow.matrix[self.topology.pairs]
        features = jnp.append(state.setting, traffic) if self.config.state == "RT" else traffic
        return Observation(features[None])

    def metrics(self, state: NetworkState) -> dict[str, Array]:
        return {name: total / (state.step // self.rounds) for name, total in state.totals.items()}

    def pool_metrics(self, played: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        ratio = ratio_of_means(played["cost"], played["hop_count_cost"])
        return {name: values for name, values in played.items() if name != "truncated"} | {"cost_ratio": ratio}

    def render(self, states: NetworkState, path: Path, title: str = "") -> None:
        from envs_native.routing.draw import draw_episode  # matplotlib takes a second to import

        matrix = self.traffic.names[int(states.verdict.number[-1])] if self.traffic.names else "random traffic"
        title = f"{title}: {matrix}, cost by the {self.spec.simulator} simulator"
        draw_episode(self.topology, states.verdict, Path(path), title, f"{self.config.reward} cost")

    def use_backend(self, backend: RoutingBackend) -> None:
        self._backend = backend
        self.spec = replace(self.spec, simulator=backend.name)
        self.failure = None
        self.logging = False

    def close(self) -> None:
        if self._backend:
            self._backend.close()

    def first_look(self, traffic: Array, by_hops: Loads) -> Loads:
        return by_hops

    def _new_problem(self, key: Array, flow: Flow) -> Problem:
        outcome, loads = self.twin(flow.matrix, self.hop_route)
        seed = self._simulator_seed(key)
        return Problem(flow, seed, self.cost(flow.matrix, outcome), loads.offered, self.first_look(flow.matrix, loads))
