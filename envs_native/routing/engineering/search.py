"""Iterated local search over weights. Its moves are chosen by a policy, or by their `moves.promise`.

A *leg* lowers one smooth cost until it gets no further. The next begins from the best weights, with a few redrawn.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.routing.engineering import ecmp, moves, objectives, queues
from envs_native.routing.engineering.moves import Flows, Moves
from envs_native.routing.engineering.network import Network
from envs_native.routing.engineering.objectives import Objective
from envs_native.routing.topology import HEAVIEST_COST
from envs_native.trees import select

FIRST_NORM = 8.0
KICK = 0.1  # the share of weights that are redrawn for a new leg
MOST_KICKED = 10
PROGRESS = 1e-3  # the share by which a cost has to fall to be a new low
NORMS = (4.0, 24.0)  # between which each leg's is drawn
PATIENCE = 60  # calls without a new low that end a leg
TOLERANCE = 0.02  # the mean rise in the smooth cost that is accepted, as a share
REMEMBERED = 4  # weights that each arc has lately had or tried
MEMORY = 30.0  # calls, in which the memory of one fades by a factor e
NOTICEABLE = 1e-5  # share of a cost, below which a difference may be rounding
FAILURES_AT_ONCE = 8
EXPLORE = 0.3  # of the mean promise, that every move has besides its own


class Problem(NamedTuple):
    network: Network
    matrices: Array  # [M, N, N] that one set of weights has to serve


class Point(NamedTuple):
    weights: Array
    cost: Array
    smooth: Array


class Leg(NamedTuple):
    norm: Array
    lowest: Array  # smooth cost
    lowest_at: Array  # the call that found it


class Progress(NamedTuple):
    now: Point
    flows: Flows  # of `now`, in the scenario at which the moves aim
    best: Point
    moves: Moves  # from `now`
    tried: Array  # [arcs, REMEMBERED] weights
    tried_at: Array
    calls: Array  # of the twin, so far
    leg: Leg


@dataclass(frozen=True)
class Search:
    objective: str = "MLU"
    failures: bool = False
    """A matrix costs what it does in the worst case: with all links, or without any one."""
    max_changes: int | None = None
    """Of the present weights."""

    def assess(
        self, key: Array, problem: Problem, weights: Array, norm: Array | float = FIRST_NORM
    ) -> tuple[Point, Flows]:
        """One call of the twin. The flows are of a matrix drawn at random, in the case that is worst for it."""
        focus = jax.random.randint(key, (), 0, len(problem.matrices)) if len(problem.matrices) > 1 else 0
        if self.failures:
            cases = self.failure_costs(problem, weights, norm)
            worst = cases.smooth.max(0)
            spread = ((cases.smooth / (worst + 1e-30)) ** norm).mean(0) ** (1 / norm)
            costs = objectives.Costs(cases.exact.max(0), worst * spread)
            flows = self._without(problem, weights, norm, focus, cases.smooth[:, focus].argmax() - 1)[1]
        else:
            costs, flows = self._without(problem, weights, norm, focus, -1)
        # The geometric mean, or a few matrices with spikes would decide for all.
        return Point(weights, costs.exact.mean(), jnp.exp(jnp.log(costs.smooth + 1e-30).mean())), flows

    def failure_costs(self, problem: Problem, weights: Array, norm: Array | float = FIRST_NORM) -> objectives.Costs:
        """[1 + links, matrices] with all links up, and then without each."""
        without = partial(self._without, problem, weights, norm, 0)
        return jax.lax.map(
            lambda link: without(link)[0], jnp.arange(-1, len(weights) // 2), batch_size=FAILURES_AT_ONCE
        )

    def begin(self, key: Array, problem: Problem, weights: Array, norm: float = FIRST_NORM) -> Progress:
        focus_key, move_key = jax.random.split(key)
        now, flows = self.assess(focus_key, problem, weights, norm)
        proposed = moves.propose(move_key, Objective(self.objective, norm), problem.network, weights, flows)
        blank = jnp.zeros((len(weights), REMEMBERED), jnp.int32)
        leg = Leg(jnp.asarray(norm, float), now.smooth, jnp.int32(1))
        return Progress(now, flows, now, proposed, blank, blank, jnp.int32(1), leg)

    def begin_again(self, key: Array, problem: Problem, progress: Progress, weights: Array) -> Progress:
        """From other `weights`, as far as the limit on changes allows, and with the best so far kept."""
        fresh = self.begin(key, problem, self._within_limit(key, problem.network, weights, weights))
        return fresh._replace(best=better(problem.network, progress.best, fresh.best))

    def attempt(
        self, key: Array, problem: Problem, progress: Progress, weights: Array, patience: int
    ) -> tuple[Progress, Array]:
        """Go on from `weights`, unless they cost much more. Also gives the log of the factor that they save.

        Where the leg has run out of `patience`, this call begins the next instead.
        """
        kick_key, limit_key, focus_key, move_key, key = jax.random.split(key, 5)
        for_norm, for_tolerance = jax.random.uniform(key, (2,), minval=1e-9)
        network = problem.network
        before = progress.now
        leg = progress.leg
        calls = progress.calls + 1
        kicks = calls - leg.lowest_at > patience
        norm = jnp.where(kicks, NORMS[0] * (NORMS[1] / NORMS[0]) ** for_norm, leg.norm)
        weights = jnp.where(kicks, _kicked(kick_key, network, progress.best.weights), weights)
        weights = self._within_limit(limit_key, network, before.weights, weights)
        tried, flows = self.assess(focus_key, problem, weights, norm)

        saving = jnp.log(before.smooth / tried.smooth)
        matters = (jnp.abs(saving) > NOTICEABLE) | (changes(network, weights) < changes(network, before.weights))
        accepted = kicks | (matters & (saving > TOLERANCE * jnp.log(for_tolerance)))
        now, flows = select(accepted, (tried, flows), (before, progress.flows))
        is_low = kicks | (tried.smooth < leg.lowest * (1 - PROGRESS))
        left_behind = jnp.where(accepted, before.weights, weights)
        slot = (weights != before.weights)[:, None] & (jnp.arange(REMEMBERED) == progress.tried_at.argmin(1)[:, None])
        return Progress(
            now=now,
            flows=flows,
            best=better(network, progress.best, tried),
            moves=moves.propose(move_key, Objective(self.objective, norm), network, now.weights, flows),
            tried=jnp.where(slot, left_behind[:, None], progress.tried),
            tried_at=jnp.where(slot, calls, progress.tried_at),
            calls=calls,
            leg=select(is_low, Leg(norm, tried.smooth, calls), leg),
        ), saving * ~kicks

    def run(self, key: Array, problem: Problem, progress: Progress, calls: Array | int) -> Progress:
        """Each of these `calls` tries a move that is drawn in proportion to its promise."""

        def call(number: Array, progress: Progress) -> Progress:
            draw_key, attempt_key = jax.random.split(jax.random.fold_in(key, number))
            proposed = progress.moves
            is_open = (proposed.weight != progress.now.weights[:, None]) * (1.001 - recency(progress))
            appeal = moves.promise(proposed)
            running = jnp.cumsum(is_open * (appeal + EXPLORE * appeal.mean() + 1e-12))
            place = (running > jax.random.uniform(draw_key) * running[-1]).argmax()
            arc = jnp.arange(len(is_open)) == place // moves.MOVES
            weights = jnp.where(arc, proposed.weight.reshape(-1)[place], progress.now.weights)
            return self.attempt(attempt_key, problem, progress, weights, PATIENCE)[0]

        return jax.lax.fori_loop(0, calls, call, progress)

    def tidied(self, key: Array, problem: Problem, point: Point, wanted: Array | bool = True) -> Point:
        """Take back each change that the cost does not need, with one call for each. The smallest go first."""
        network = problem.network
        size = jnp.abs(jnp.log(point.weights / network.present))
        order = jnp.where(point.weights != network.present, size, jnp.inf).argsort()

        def take_back(place: Array, point: Point) -> Point:
            weights = jnp.where(jnp.arange(len(order)) == order[place], network.present, point.weights)
            return better(network, point, self.assess(key, problem, weights)[0])

        return jax.lax.fori_loop(0, changes(network, point.weights) * wanted, take_back, point)

    def _without(
        self, problem: Problem, weights: Array, norm: Array | float, focus: Array | int, link: Array | int
    ) -> tuple[objectives.Costs, Flows]:
        """Each matrix's costs, and the flows of the one in `focus`, with this link down, unless it is a bridge."""
        network, matrices = problem
        is_spared = jnp.arange(len(weights)) % (len(weights) // 2) != link
        left = network._replace(up=network.up & (is_spared | network.bridge))
        paths = ecmp.shortest_paths(left, weights, matrices.shape[-1])
        passing = jax.vmap(ecmp.throughput, (None, None, 0))(left, paths.share, matrices)
        load = jax.vmap(ecmp.loads, (None, None, 0))(left, paths.share, passing)
        costs = jax.vmap(partial(_costs, Objective(self.objective, norm), left, paths.share))(matrices, load)
        return costs, Flows(left.up, paths, passing[focus], load[focus])

    def _within_limit(self, key: Array, network: Network, before: Array, weights: Array) -> Array:
        """Where a move is one change too many, an earlier one is taken back."""
        if self.max_changes is None:
            return weights
        priority = (weights != network.present) * (1 + jax.random.uniform(key, weights.shape) + (weights != before))
        return jnp.where((-priority).argsort().argsort() < self.max_changes, weights, network.present)


def _costs(objective: Objective, network: Network, share: Array, traffic: Array, load: Array) -> objectives.Costs:
    return objectives.costs_of(objective, network, traffic, load, partial(queues.predict, network, share, traffic))


def _kicked(key: Array, network: Network, weights: Array) -> Array:
    """Some are multiplied or divided by up to 4, and as many go back to the present ones."""
    fate, factor = jax.random.uniform(key, (2, len(weights)))
    share = jnp.minimum(KICK, MOST_KICKED / (~network.bridge).sum())
    redrawn = jnp.clip(jnp.round(weights * 4 ** (2 * factor - 1)), 1, HEAVIEST_COST).astype(weights.dtype)
    return jnp.where((fate < share) & ~network.bridge, redrawn, jnp.where(fate > 1 - share, network.present, weights))


def changes(network: Network, weights: Array) -> Array:
    return (weights != network.present).sum()


def better(network: Network, held: Point, other: Point) -> Point:
    """The one that costs less; of equals, that with fewer changes."""
    is_simpler = (other.cost <= held.cost) & (changes(network, other.weights) < changes(network, held.weights))
    return select(is_simpler | (other.cost < held.cost * (1 - NOTICEABLE)), other, held)


def recency(progress: Progress) -> Array:
    """[arcs, MOVES] 1 for a move to a weight that has just been tried or left, and falling to 0."""
    is_same = progress.moves.weight[..., None] == progress.tried[:, None]
    return (is_same * jnp.exp((progress.tried_at - progress.calls) / MEMORY)[:, None]).max(-1)
