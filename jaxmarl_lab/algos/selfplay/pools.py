"""Whom a self-play learner meets next. A rule keeps frozen policies in arrays, so it runs inside the jitted loop."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmarl_lab.algos.selfplay.config import SelfPlayConfig
from jaxmarl_lab.trees import Logs, Params, select, take

FROM_LEARNER = -1
PRIOR_GAMES = 10.0  # drawn games behind pfsp's first estimate of the score against a member
MEMORY_GAMES = 2000.0  # over which older results fade


class GameResults(NamedTuple):
    """The slots of a rollout in order of time. Leaves are [slots]."""

    ended: Array  # a game ended here
    origin: Array  # of its opponent: the rule's name for a member, or FROM_LEARNER
    current: Array  # it was played against the opponent whom new games meet
    score: Array  # the learner's: 1, a half or 0


class Choice(NamedTuple):
    due: Array  # the opponent is to change
    policy: Params
    origin: Array


def repeated(policy: Params, count: int) -> Params:
    return jax.tree.map(lambda leaf: jnp.repeat(leaf[None], count, 0), policy)


def stored(members: Params, place: Array, policy: Params, wanted: Array) -> Params:
    return jax.tree.map(lambda pool, leaf: pool.at[place].set(jnp.where(wanted, leaf, pool[place])), members, policy)


class TenurePool(NamedTuple):
    members: Params
    tenure: Array  # [size] games for which each held out; 0 for an empty place
    serial: Array  # [size] the promotion that stored it
    wins: Array  # [window] a ring of the last games
    games: Array  # since the last promotion
    promotions: Array


class Tenure:
    """The original's rule. An opponent stays until it is beaten, and the pool keeps those that held out longest."""

    def __init__(self, config: SelfPlayConfig) -> None:
        self._config = config

    def init(self, policy: Params) -> TenurePool:
        size = self._config.pool_size
        zero = jnp.int32(0)
        empty = jnp.zeros(size, jnp.int32)
        return TenurePool(repeated(policy, size), empty, empty, jnp.zeros(self._config.window, bool), zero, zero)

    def note(self, pool: TenurePool, results: GameResults) -> TenurePool:
        counts = results.ended & results.current
        window = self._config.window
        number = pool.games + jnp.cumsum(counts) - 1
        games = pool.games + counts.sum(dtype=jnp.int32)
        place = jnp.where(counts & (number >= games - window), number % window, window)
        return pool._replace(wins=pool.wins.at[place].set(results.score == 1, mode="drop"), games=games)

    def choose(
        self, pool: TenurePool, key: Array, learner: Params, outgoing: Choice, progress: Array
    ) -> tuple[TenurePool, Choice]:
        config = self._config
        source_key, place_key = jax.random.split(key)
        due = (pool.games >= config.window) & (pool.wins.sum() > int(config.promotion * config.window + 1e-6))
        weakest = jnp.where(pool.tenure == pool.tenure.min(), pool.serial, pool.promotions + 1).argmin()
        kept = due & (outgoing.origin == FROM_LEARNER) & (pool.games > pool.tenure[weakest])
        here = kept & (jnp.arange(config.pool_size) == weakest)
        pool = TenurePool(
            stored(pool.members, weakest, outgoing.policy, kept),
            jnp.where(here, pool.games, pool.tenure),
            jnp.where(here, pool.promotions, pool.serial),
            pool.wins & ~due,
            jnp.where(due, 0, pool.games),
            pool.promotions + due,
        )
        place = jax.random.categorical(place_key, jnp.where(pool.tenure > 0, 0.0, -jnp.inf))
        return pool, _learner_or_member(source_key, config, due, learner, take(pool.members, place), place)

    def logs(self, pool: TenurePool) -> Logs:
        return {"pool": (pool.tenure > 0).sum(), "promotions": pool.promotions}


class PrioritisedPool(NamedTuple):
    members: Params
    points: Array  # [size] the learner's against each, with older games fading
    games: Array  # [size]
    snapshots: Array  # taken so far; the newest take the places of the oldest


class Prioritised:
    """Prioritised fictitious self-play (Vinyals et al., 2019): a member is met in proportion to (1 - score)²."""

    def __init__(self, config: SelfPlayConfig) -> None:
        self._config = config

    def init(self, policy: Params) -> PrioritisedPool:
        empty = jnp.zeros(self._config.pool_size)
        return PrioritisedPool(repeated(policy, len(empty)), empty, empty, jnp.int32(1))

    def note(self, pool: PrioritisedPool, results: GameResults) -> PrioritisedPool:
        against = results.ended & (results.origin == self._names(pool)[:, None])
        games = against.sum(-1)
        points = jnp.where(against, results.score, 0.0).sum(-1)
        fade = jnp.exp(-games / MEMORY_GAMES)
        return pool._replace(points=fade * pool.points + points, games=fade * pool.games + games)

    def probabilities(self, pool: PrioritisedPool) -> Array:
        score = (pool.points + PRIOR_GAMES / 2) / (pool.games + PRIOR_GAMES)
        weight = jnp.where(jnp.arange(len(score)) < pool.snapshots, (1 - score) ** 2, 0.0)
        return weight / weight.sum()

    def choose(
        self, pool: PrioritisedPool, key: Array, learner: Params, outgoing: Choice, progress: Array
    ) -> tuple[PrioritisedPool, Choice]:
        config = self._config
        source_key, place_key = jax.random.split(key)
        due = progress * config.pool_additions >= pool.snapshots
        oldest = pool.snapshots % config.pool_size
        known = ~due | (jnp.arange(config.pool_size) != oldest)
        members = stored(pool.members, oldest, learner, due)
        pool = PrioritisedPool(members, pool.points * known, pool.games * known, pool.snapshots + due)
        place = jax.random.categorical(place_key, jnp.log(self.probabilities(pool)))
        member = take(members, place), self._names(pool)[place]
        return pool, _learner_or_member(source_key, config, jnp.bool_(True), learner, *member)

    def logs(self, pool: PrioritisedPool) -> Logs:
        return {"pool": jnp.minimum(pool.snapshots, self._config.pool_size)}

    def _names(self, pool: PrioritisedPool) -> Array:
        """Which snapshot each place holds, or will first hold. A game against one that has left counts for nobody."""
        places = jnp.arange(self._config.pool_size)
        return places + jnp.maximum(pool.snapshots - 1 - places, 0) // len(places) * len(places)


def _learner_or_member(
    key: Array, config: SelfPlayConfig, due: Array, learner: Params, member: Params, name: Array
) -> Choice:
    fresh = jax.random.bernoulli(key, config.learner_share)
    origin = jnp.where(fresh, FROM_LEARNER, name).astype(jnp.int32)
    return Choice(due, select(fresh, learner, member), origin)


RULES: dict[str, Any] = {"tenure": Tenure, "pfsp": Prioritised}
