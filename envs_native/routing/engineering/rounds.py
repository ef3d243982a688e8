"""A search as an env: each arc's agent may move its weight, and the twin is called once a round."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Discrete, Env, EnvSpec, TimeStep
from envs_native.routing.engineering import mix, moves, observe
from envs_native.routing.engineering.search import Problem, Progress, Search, recency
from envs_native.routing.topology import Topology

PATIENCE = 20  # a policy gets to the end of a leg sooner than a plain search
PRACTICE_ROUNDS = 192
SHORTEST_PRACTICE = 0.1  # of those
ROUNDS_PER_ARC = 8  # at least
ARCS_PER_ROUND = 5  # each arc gets a round for so many arcs, since larger networks have more local optima
FEWEST_ROUNDS = 32
MOST_WORK = 5_500_000  # rounds × arcs × nodes: a second or two on one core


def usual_rounds(topology: Topology) -> int:
    arcs = len(topology.tail)
    each = max(ROUNDS_PER_ARC, arcs // ARCS_PER_ROUND)
    return max(FEWEST_ROUNDS, min(each * arcs, MOST_WORK // (arcs * topology.size)))


class SearchState(NamedTuple):
    problem: Problem
    progress: Progress
    left: Array  # rounds
    number: Array  # of the matrix, if it is listed
    seed: Array  # for a packet simulator
    by_table: Array  # the answer is the user's table of next hops, and not `progress.best`


class Rounds:
    """The reward is the share of the smooth cost that a round saves, unless it only goes back to recent weights."""

    def __init__(self, search: Search, arcs: int, rounds: int) -> None:
        self.search = search
        self.spec = EnvSpec(
            num_agents=arcs,
            features=(observe.FEATURES,),
            action=Discrete(1 + moves.MOVES),
            max_steps=rounds,
            min_steps=rounds,
            entities=observe.ENTITIES,
            pooling="mean",
            score="cost",
            lower_is_better=("cost",),
            anonymous=True,
            rounds=rounds,
        )

    def begin(self, key: Array, problem: Problem, rounds: Array | int) -> SearchState:
        progress = self.search.begin(key, problem, problem.network.present)
        return SearchState(problem, progress, jnp.int32(rounds), jnp.int32(0), jnp.int32(0), jnp.bool_(False))

    def step(self, key: Array, state: SearchState, action: Array) -> tuple[SearchState, TimeStep]:
        state, reward = self.moved(key, state, action)
        return state, self.timestep(state, reward)

    def moved(self, key: Array, state: SearchState, action: Array) -> tuple[SearchState, Array]:
        progress = state.progress
        is_chosen = action[:, None] == 1 + jnp.arange(moves.MOVES)
        weights = jnp.where(is_chosen.any(1), (is_chosen * progress.moves.weight).sum(1), progress.now.weights)
        novelty = 1 - (is_chosen * recency(progress)).max()
        progress, saving = self.search.attempt(key, state.problem, progress, weights, PATIENCE)
        return state._replace(progress=progress, left=state.left - 1), jnp.maximum(saving, 0.0) * novelty

    def timestep(self, state: SearchState, reward: Array | float = 0.0) -> TimeStep:
        network = state.problem.network
        ended = (state.left <= 0) | ~network.up
        rewards = jnp.full(ended.shape, reward, float)
        return TimeStep(observe.observe(network, state.progress), rewards, network.up, ~ended, ended, jnp.bool_(False))

    def metrics(self, state: SearchState) -> dict[str, Array]:
        return {"cost": state.progress.best.cost}


class OwnPractice(Rounds):
    """On the network and the training matrices of `env`, without the work that it puts into an answer."""

    def __init__(self, search: Search, env: Env) -> None:
        super().__init__(search, env.spec.num_agents, env.spec.max_steps)
        self._env = env

    def reset(self, key: Array) -> tuple[SearchState, TimeStep]:
        return self._env.reset(key)


class MixedPractice(Rounds):
    """On the networks of the mix. Episodes differ in length, so that a batch has searches at every stage."""

    def __init__(self, search: Search) -> None:
        super().__init__(search, 2 * mix.LINKS, PRACTICE_ROUNDS)

    def reset(self, key: Array) -> tuple[SearchState, TimeStep]:
        problem_key, length_key, key = jax.random.split(key, 3)
        rounds = jnp.ceil(self.spec.max_steps * jax.random.uniform(length_key, minval=SHORTEST_PRACTICE))
        state = self.begin(key, mix.draw(problem_key), rounds)
        return state, self.timestep(state)
