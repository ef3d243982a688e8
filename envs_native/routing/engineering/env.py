"""The operator's problem behind the Env interface. An episode answers one traffic matrix."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.api import AnyArray, Env, TimeStep
from envs_native.capabilities import Baseline
from envs_native.routing.cases import MatrixCases
from envs_native.routing.config import OPERATOR_COSTS, RoutingConfig
from envs_native.routing.engineering import answers
from envs_native.routing.engineering.figures import Judge, MultipathBackend
from envs_native.routing.engineering.network import network_of
from envs_native.routing.engineering.results import FIGURES, Results
from envs_native.routing.engineering.rounds import MixedPractice, OwnPractice, Rounds, SearchState, usual_rounds
from envs_native.routing.engineering.search import Problem, Search, better
from envs_native.routing.engineering.series import SAMPLE, static_weights
from envs_native.routing.matrix_files import read_next_hops
from envs_native.routing.scaling import open_network
from envs_native.routing.traffic import one_or_each, open_traffic
from envs_native.settings import InputError

USUAL_EPISODES = 64  # of random traffic
QUICK_SEARCH = 100_000_000  # calls × arcs × nodes of a baseline that runs unasked: some ten seconds on a CPU
SEARCH_CALLS = (100, 2000)  # the usual number, on the largest networks and on small ones
LONG_SEARCH = 300_000_000  # the same product for the usual calls on a large network: a few minutes
QUICK_OPTIMUM = 60.0  # seconds
NEEDS = {
    "present": "a column of weights, such as ospf, in env.topology",
    "weights": "env.weights=FILE",
    "table": "env.table=FILE",
}


class Answer(NamedTuple):
    """In place of an action: weights that end the episode."""

    weights: Array
    by_table: AnyArray = False


class Refined(NamedTuple):
    """In place of an action: after the last round, the search goes on for so many calls."""

    action: Array | Answer
    calls: Array


class TrafficEngineering(MatrixCases[SearchState]):
    """Each direction of each link has an agent. They search from the present weights, and answer with the best."""

    config: RoutingConfig
    kind = "multipath"
    answers_in_metrics = True
    failure: str | None  # only with a backend, which marks it as an env that runs on the host

    def __init__(self, config: RoutingConfig) -> None:
        self.config = config
        scaled = open_network(config)
        self.traffic = traffic = open_traffic(config, scaled, fitted=True)
        speed_up = scaled.speed_up(traffic.units)
        traffic.multiply(speed_up or 1.0)
        self.topology = topology = scaled.topology.faster(speed_up or 1.0)
        self.network = network_of(topology)
        self._search = Search(config.reward, config.failures, config.max_changes)
        self._rounds = Rounds(self._search, len(topology.tail), config.rounds or usual_rounds(topology))
        self._judge = Judge(topology, self.network, self._search)
        self._tables: np.ndarray | None = None
        self._weights: np.ndarray | None = None
        if config.table:
            self._tables = one_or_each(config.table, read_next_hops(config.table, topology), traffic)
        if config.weights:
            self._weights = one_or_each(config.weights, answers.read_weights(config.weights, topology), traffic)
        about = [
            topology.summary + _extras(topology.weights is not None, topology.propagation is not None),
            traffic.summary,
        ]
        if speed_up is None:
            about.append("no file states a unit, so delays are those of these slow links")
        if config.optimum is None and not self._has_optimum:
            about.append("the optimum would take long, and needs env.optimum=true")
        self.spec = replace(
            self._rounds.spec,
            lower_is_better=("over_optimum", "optimum", "cost_ratio", "changes", *FIGURES),
            headline=(*["over_optimum"] * self._has_optimum, "cost_ratio", "peak_utilisation", "changes"),
            simulator="twin",
            about="; ".join(about),
            tests_on_training_data=bool(traffic.split and traffic.split.scores_training_data),
        )

    def step(self, key: Array, state: SearchState, action: Array | Answer | Refined) -> tuple[SearchState, TimeStep]:
        key, refine_key = jax.random.split(key)
        action, calls = action if isinstance(action, Refined) else (action, None)
        # As a constant, which all episodes of a batch share, the network is indexed several times sooner.
        state = state._replace(problem=state.problem._replace(network=jax.tree.map(jnp.asarray, self.network)))
        reward: Array | float = 0.0
        if isinstance(action, Answer):
            if calls is None:
                progress = self._search.begin(key, state.problem, action.weights)
            else:
                progress = self._search.begin_again(key, state.problem, state.progress, action.weights)
            state = state._replace(progress=progress, left=0 * state.left, by_table=jnp.asarray(action.by_table))
        else:
            state, reward = self._rounds.moved(key, state, action)
        progress = state.progress
        is_last = state.left == 0
        if calls is not None:
            progress = self._search.run(refine_key, state.problem, progress, calls * is_last)
        if calls is not None or not isinstance(action, Answer):
            progress = progress._replace(best=self._search.tidied(key, state.problem, progress.best, is_last))
        state = state._replace(progress=progress)
        return state, self._rounds.timestep(state, reward)

    def metrics(self, state: SearchState) -> dict[str, Array]:
        """The answer. Its figures are worked out on the host, by `pool_metrics`."""
        best = state.progress.best
        drawn = {} if self.traffic.count else {"traffic": state.problem.matrices[0]}
        return drawn | {
            "cost": best.cost,
            "weights": best.weights,
            "by_table": state.by_table,
            "number": state.number,
            "seed": state.seed,
        }

    def pool_metrics(self, played: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        seeds = range(len(played["number"]))
        each = [self._results({name: values[seed] for name, values in played.items()}).metrics for seed in seeds]
        pooled = {name: np.stack([own[name] for own in each]) for name in each[0]}
        return pooled | {name: played[name] for name in ("return", "length") if name in played}

    def practice(self) -> Env:
        return MixedPractice(self._search) if self.config.mixes else OwnPractice(self._search, self)

    def baselines(self) -> Mapping[str, Baseline]:
        network = self.network
        known = {
            "inverse_capacity": _answering(network.default[None]),
            "hop_count": _answering(np.ones_like(network.default)[None]),
        }
        if self.topology.weights is not None:
            known["present"] = _answering(network.present[None])
        if self._weights is not None:
            known["weights"] = _answering(self._weights)
        if self._tables is not None:
            known["table"] = lambda key, state, timestep: Answer(network.present, True)
        return known | {name: own for name, own in self._searches().items() if self._runs_unasked(name)}

    def baselines_on_request(self) -> Mapping[str, Baseline]:
        given = self.baselines()
        return self._searches() | {name: partial(_refuse, name) for name in NEEDS if name not in given}

    def _searches(self) -> dict[str, Baseline]:
        def search(key: Array, state: SearchState, timestep: TimeStep) -> Answer:
            found = self._search.run(key, state.problem, state.progress, self._search_calls)
            return Answer(self._search.tidied(key, state.problem, found.best).weights)

        return {"static": lambda key, state, timestep: Answer(jnp.asarray(self._static)), "search": search}

    def refiner(self, calls: int) -> Callable[[Array, SearchState, Any], Any]:
        if self._tables is not None:
            raise InputError("refine= searches over link weights, so it goes with no env.table.")
        return lambda key, state, action: Refined(action, jnp.int32(calls))

    def write_answers(self, played: Mapping[str, np.ndarray], folder: Path) -> None:
        answers.write_answers(self.topology, self._results(played), self.spec.simulator, folder)

    def render(self, played: Mapping[str, np.ndarray], path: Path, title: str = "") -> None:
        from envs_native.routing.engineering.draw import draw_results  # matplotlib takes a second to import

        draw_results(
            self.topology, self._results(played), Path(path), f"{title}, by the {self.spec.simulator} simulator"
        )

    def use_backend(self, backend: MultipathBackend) -> None:
        self._judge.backend = backend
        self.spec = replace(self.spec, simulator=backend.name)
        self.failure = None

    def close(self) -> None:
        if self._judge.backend:
            self._judge.backend.close()

    def _begin(self, key: Array, first: Array, idle: Array) -> tuple[SearchState, TimeStep]:
        traffic_key, search_key = jax.random.split(key)
        flow = self.traffic.first(traffic_key, jnp.asarray(first, jnp.int32))
        problem = Problem(jax.tree.map(jnp.asarray, self.network), flow.matrix[None])
        state = self._rounds.begin(search_key, problem, self.spec.max_steps * ~idle)
        progress = state.progress
        if self.config.max_changes is None and (self.network.present != self.network.default).any():
            default = self._search.assess(search_key, problem, problem.network.default)[0]
            progress = progress._replace(best=better(problem.network, progress.best, default))
        state = state._replace(progress=progress, number=flow.number, seed=self._simulator_seed(key))
        return state, self._rounds.timestep(state)

    def _results(self, played: Mapping[str, np.ndarray]) -> Results:
        return Results(played, self.network, self.traffic, self._tables, self._judge, self._has_optimum)

    @property
    def _entries(self) -> int:
        return len(self.topology.tail) * self.topology.size

    @property
    def _search_calls(self) -> int:
        return self.config.search_calls or int(np.clip(LONG_SEARCH // self._entries, *SEARCH_CALLS))

    @property
    def _has_optimum(self) -> bool:
        if self.config.optimum is not None:
            return self.config.optimum
        seconds = 0.004 + self._entries / 1e5 + 0.3 * (self._entries / 1e4) ** 2  # about what HiGHS takes
        return (self.cases(True) or USUAL_EPISODES) * seconds <= QUICK_OPTIMUM

    def _runs_unasked(self, name: str) -> bool:
        """`static` does so only where it is judged on later matrices than it is chosen on."""
        if self.config.failures or self.config.reward not in OPERATOR_COSTS:
            return False
        split = self.traffic.split
        if name == "static" and split and split.scores_training_data:
            return False
        matrices = SAMPLE // 4 if name == "static" else self.cases(True) or USUAL_EPISODES
        return matrices * self._search_calls * self._entries <= QUICK_SEARCH

    @cached_property
    def _static(self) -> np.ndarray:
        with jax.core.eval_context():  # it is first asked for while a baseline is traced
            return static_weights(self._search, self.network, self.traffic, self.topology.size, self._search_calls)


def _answering(weights: np.ndarray) -> Baseline:
    """`weights` are [1 or matrices, arcs]."""
    return lambda key, state, timestep: Answer(jnp.asarray(weights).at[state.number].get(mode="clip"))


def _refuse(policy: str, *seen: object) -> NoReturn:
    raise InputError(f"policy={policy} needs {NEEDS[policy]}.")


def _extras(has_weights: bool, has_lengths: bool) -> str:
    read = ["present weights"] * has_weights + ["propagation delays"] * has_lengths
    return f", with {' and '.join(read)}" if read else ""
