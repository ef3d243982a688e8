"""Playing whole episodes to measure a policy. Episode i of a stream is the same whoever plays it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native import hardware
from envs_native.api import Env, TimeStep, random_action
from envs_native.capabilities import (
    AnswersInMetrics,
    Baseline,
    Contest,
    HasBaselines,
    HasCases,
    HasLayout,
    PoolsMetrics,
    is_hosted,
)
from envs_native.settings import InputError
from envs_native.streams import stream_of
from jaxmarl_lab import keys, rollout, sides
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.analysis.ratings import distinct_shares
from jaxmarl_lab.registry import nearest
from jaxmarl_lab.runtime import compiling, machine
from jaxmarl_lab.runtime.errors import RunError
from jaxmarl_lab.trees import Carry, Params, PyTree, select, size_in_bytes, take, to_host

CPU_EPISODES = 64  # in play at once, for each seed
CPU_BYTES = 50_000_000  # of env state in play at once
GPU_BYTES = 500_000_000
GPU_STRETCH = 16  # steps between looks at whether all episodes are over, for each of which the host has to wait

DISTINCT = "distinct_share"  # beside a match score, the result whose sum counts the distinct games

Results = dict[str, np.ndarray]
"""Each metric's value in each episode: [seeds, episodes]."""


@runtime_checkable
class Refines(Protocol):
    """Optional in an env: a search that improves on a policy's answer."""

    def refiner(self, calls: int) -> Callable[[Array, PyTree, Array], Array]:
        """(key, state, action) to an action that is no worse, by `calls` of the env's model. May raise InputError."""


class FaultyEnv(RunError):
    def __init__(self, fault: int, when: str) -> None:
        super().__init__(
            f"The env gave {rollout.FAULTS[fault]} that is not finite (NaN or infinity) {when}. "
            "No figure can be trusted until the env is mended."
        )


class Controller(NamedTuple):
    initial_carry: Callable[[Array], Carry]
    act: Callable[[Params, Array, Carry, PyTree, TimeStep], tuple[Carry, Array]]
    """(params, keys, carry, env state, timestep) to (carry, action), batched over episodes."""


def learned(algorithm: Algorithm) -> Controller:
    return Controller(
        algorithm.initial_carry,
        lambda params, keys, carry, state, timestep: algorithm.act_batch(params, keys, carry, timestep),
    )


def scripted(baseline: Baseline) -> Controller:
    return Controller(lambda key: None, lambda params, keys, carry, *seen: (None, jax.vmap(baseline)(keys, *seen)))


def refined(env: Env, actor: Controller, calls: int) -> Controller:
    """`actor`, with each action improved by the env's search."""
    if not calls:
        return actor
    if not isinstance(env, Refines):
        raise InputError("refine= needs an env that can search for better actions.")
    refine = env.refiner(calls)

    def act(params: Params, keys: Array, carry: Carry, state: PyTree, timestep: TimeStep) -> tuple[Carry, Array]:
        carry, action = actor.act(params, keys, carry, state, timestep)
        return carry, jax.vmap(refine)(jax.vmap(jax.random.fold_in, (0, None))(keys, 2), state, action)

    return Controller(actor.initial_carry, act)


def cases(env: Env, testing: bool) -> int | None:
    """The number of episodes that the env asks to be measured on, if it does."""
    return env.cases(testing) if isinstance(env, HasCases) else None


def all_baselines(env: Env) -> dict[str, Baseline]:
    own = env.baselines() if isinstance(env, HasBaselines) else {}
    return {"random": lambda key, state, timestep: random_action(key, env.spec, timestep.obs), **own}


def baseline_named(env: Env, name: str | None) -> Controller:
    known = all_baselines(env) | dict(getattr(env, "baselines_on_request", dict)())
    if name not in known:
        wrong = f"There is no policy {name!r}.{nearest(name, known)} " if name else ""
        raise InputError(f"{wrong}Give policy=NAME, one of {', '.join(known)}.")
    return scripted(known[name])


def reference_runners(env: Env, episodes: int) -> dict[str, "EpisodeRunner"]:
    """What a result is set beside: the env's own baselines, or random play where it has none."""
    baselines = env.baselines() if isinstance(env, HasBaselines) else all_baselines(env)
    return {name: EpisodeRunner(env, scripted(baseline), episodes) for name, baseline in baselines.items()}


def _plays_wide(env: Env) -> bool:
    """A simulator outside JAX needs a copy for each episode in play, and gains nothing from more."""
    return hardware.on_gpu() and not is_hosted(env)


def batch_size(env: Env, episodes: int, seeds: int) -> int:
    """How many episodes each seed plays at once. Raises InputError if the states of one each do not fit in memory."""
    each = seeds * size_in_bytes(jax.eval_shape(lambda: env.reset(jax.random.key(0))))
    _refuse_if_short(each)
    most = GPU_BYTES // each if _plays_wide(env) else min(CPU_EPISODES, CPU_BYTES // each)
    most = min(most, stream_of(env).cases_at_once or most)
    return -(-episodes // -(-episodes // max(1, most)))  # as many batches, but even ones


def _refuse_if_short(needed: int) -> None:
    machine.refuse_if_short("memory to evaluate", needed, machine.free_on_device(), "Use fewer agents or seeds.")


def _team_names(env: Env) -> list[str]:
    return [f"return_team_{team}" for team in range(env.spec.num_teams)]


class _Game(NamedTuple):
    key: Array
    state: PyTree
    timestep: TimeStep
    carry: tuple[Carry, ...]  # the actor's, and the opponent's if there is one
    team: Array  # the actor's
    returns: Array  # [teams]
    length: Array
    fault: Array  # as in `rollout.Copies`


class EpisodeRunner:
    """Plays one actor, with a set of weights for each of `seeds`, a batch of episodes at a time.

    With an `opponent` the actor plays the first team in even episodes and the second in odd ones, and weights are
    pairs: the actor's and the opponent's.
    """

    def __init__(
        self, env: Env, actor: Controller, episodes: int, seeds: int = 1, opponent: Controller | None = None
    ) -> None:
        self._env = env
        self._actor = actor
        self._opponent = opponent
        self.seeds = seeds
        self._episodes = episodes
        self._batch = batch_size(env, episodes, seeds)
        self._fits = False
        self._answered: dict[tuple[object, ...], Results] = {}
        self._stretch = GPU_STRETCH if _plays_wide(env) else 1
        self._stream = stream_of(env)
        self._begin = compiling.jit(self._on_data(self._begin_all), hot=False, static_argnums=1)
        self._advance = compiling.jit(self._on_data(self._advance_all), static_argnums=1)

    def lower(self, params: Params) -> Iterator[jax.stages.Lowered]:
        """The programs that `play` runs for weights shaped like `params`."""
        data = self._stream.for_cases(range(self._batch), False)
        begin = self._begin.lower(data, (self.seeds, self._batch), *[np.int32(0)] * 4)
        yield begin
        yield self._advance.lower(data, self._stretch, params, begin.out_info, np.int32(0))

    def play(self, params: Params, purpose: int, seed: int, episodes: int) -> Results:
        played = self._unpooled(params, purpose, seed, episodes)
        if self._opponent and isinstance(self._env, HasLayout):
            played[DISTINCT] = distinct_shares(played.pop("layout"))
        order = ("match_score", "win_rate", "draw_rate", "margin") if self._opponent else self._env.spec.headline
        if self._env.spec.num_teams > 1 and not self._opponent:
            order = (*order[:1], *_team_names(self._env), *order[1:])
        if isinstance(self._env, PoolsMetrics) and not self._opponent:
            played = self._env.pool_metrics(played)
        return {name: played[name] for name in sorted(played, key=lambda name: (*order, name).index(name))}

    def record(self, params: Params, purpose: int, seed: int) -> PyTree:
        """What the env renders: its states through the first episode of the first seed, stacked over time."""
        if isinstance(self._env, AnswersInMetrics):
            return self.answers(params, purpose, seed, min(self._episodes, cases(self._env, True) or self._episodes))
        return next(self.trace(params, purpose, seed, 1))

    def answers(self, params: Params, purpose: int, seed: int, episodes: int) -> PyTree:
        """What the env writes as the first seed's answers."""
        if isinstance(self._env, AnswersInMetrics):
            return take(self._unpooled(params, purpose, seed, episodes), 0)
        return self.trace(params, purpose, seed, episodes)

    def trace(self, params: Params, purpose: int, seed: int, episodes: int) -> Iterator[PyTree]:
        """For each episode of the first seed, the env's states stacked over time."""
        return self._traced(params, purpose, seed, episodes, lambda games: games.state)

    def trace_games(self, params: Params, purpose: int, seed: int, episodes: int) -> Iterator[_Game]:
        """Likewise all that a game holds. Random keys come as their data."""
        return self._traced(params, purpose, seed, episodes, lambda games: games)

    def _unpooled(self, params: Params, purpose: int, seed: int, episodes: int) -> Results:
        """Answers are asked for again for their picture, and can take minutes to find, so the last are kept."""
        if not isinstance(self._env, AnswersInMetrics):
            return self._played(params, purpose, seed, episodes)
        asked = (purpose, seed, episodes, *(to_host(leaf).tobytes() for leaf in jax.tree.leaves(params)))
        if asked not in self._answered:
            self._answered = {asked: self._played(params, purpose, seed, episodes)}
        return self._answered[asked]

    def _played(self, params: Params, purpose: int, seed: int, episodes: int) -> Results:
        self._fit_memory(params)
        batches = []
        for first in range(0, episodes, self._batch):
            data, games = self._begun((self.seeds, self._batch), purpose, seed, first, episodes)
            games, metrics = self._advance(data, self._stretch, params, games, np.int32(self._env.spec.max_steps))
            if (faults := np.asarray(games.fault)[:, : episodes - first].max(0)).any():
                raise FaultyEnv(int(faults[faults > 0][0]), f"in episode {first + np.flatnonzero(faults)[0]}")
            batches.append(jax.device_get(metrics))
        return jax.tree.map(lambda *parts: np.concatenate(parts, 1)[:, :episodes].astype(float), *batches)

    def _traced(
        self, params: Params, purpose: int, seed: int, episodes: int, pick: Callable[[_Game], PyTree]
    ) -> Iterator[PyTree]:
        seeds, batch = self.seeds, self._batch
        if self._stretch > 1:  # every step's states go to the host, so a narrow program is worth its compiling
            seeds, batch = 1, min(batch, episodes, CPU_EPISODES)
            params = take(params, slice(1))
        for first in range(0, episodes, batch):
            data, games = self._begun((seeds, batch), purpose, seed, first, episodes)
            moments = []
            wanted = (0, slice(episodes - first))
            while True:
                moment, done, lengths = take(
                    jax.tree.map(to_host, (pick(games), games.timestep.done, games.length)), wanted
                )
                moments.append(jax.tree.map(np.array, moment))
                if done.all() or len(moments) > self._env.spec.max_steps:
                    break
                games = self._advance(data, 1, params, games, np.int32(1))[0]
            stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *moments)
            yield from (take(stacked, (slice(length + 1), place)) for place, length in enumerate(lengths))

    def _begun(
        self, shape: tuple[int, int], purpose: int, seed: int, first: int, episodes: int
    ) -> tuple[PyTree, _Game]:
        """The env's data for a batch of episodes, and their starts."""
        data = jax.device_put(self._stream.for_cases(range(first, first + shape[1]), purpose == keys.TEST))
        return data, self._begin(data, shape, *np.array([purpose, seed, first, episodes], np.int32))

    def _on_data(self, program: Callable[..., PyTree]) -> Callable[..., PyTree]:
        """`program`, with the env's data for a first argument."""

        def play(data: PyTree, *arguments: PyTree) -> PyTree:
            with self._stream.reading(data):
                return program(*arguments)

        play.__name__ = program.__name__  # which profiles and logs show
        return hardware.pinned(play)

    def _fit_memory(self, params: Params) -> None:
        """Halve the batch until its compiled programs fit the device."""
        while not self._fits:
            needed = sum(machine.program_bytes(program.compile()) for program in self.lower(params))
            if self._batch == 1:
                _refuse_if_short(needed)
            self._fits = self._batch == 1 or needed <= machine.free_on_device()
            if not self._fits:
                self._batch //= 2

    def _begin_all(self, shape: tuple[int, int], purpose: Array, seed: Array, first: Array, episodes: Array) -> _Game:
        def begin(episode: Array) -> _Game:
            key, reset_key, carry_key = jax.random.split(jax.random.fold_in(keys.stream(purpose, seed), episode), 3)
            carry = [self._actor.initial_carry(carry_key)]
            if self._opponent:
                carry.append(self._opponent.initial_carry(jax.random.fold_in(carry_key, 1)))
            team = episode % len(carry)
            returns = jnp.zeros(self._env.spec.num_teams)
            if isinstance(self._env, HasCases):
                number = jnp.where(episode < episodes, episode, -1)
                start = self._env.reset_case(reset_key, number, purpose == keys.TEST)
            else:
                start = self._env.reset(reset_key)
            return _Game(key, *start, tuple(carry), team, returns, jnp.int32(0), rollout.fault_in(start[1]))

        # Each seed resets for itself, since a simulator outside JAX needs a copy for each.
        return jax.vmap(jax.vmap(begin))(jnp.broadcast_to(first + jnp.arange(shape[1]), shape))

    def _advance_all(self, stretch: int, params: Params, games: _Game, steps: Array) -> tuple[_Game, dict[str, Array]]:
        def unfinished(loop: tuple[_Game, Array]) -> Array:
            return ~loop[0].timestep.done.all() & (loop[1] < steps)

        def step(loop: tuple[_Game, Array]) -> tuple[_Game, Array]:
            after = jax.vmap(self._step)(params, loop[0])
            return after if stretch == 1 else select(loop[1] < steps, after, loop[0]), loop[1] + 1

        several = partial(jax.lax.fori_loop, 0, stretch, lambda _, loop: step(loop))
        # The loop stands outside `vmap`, so it can stop early and still hold a call to the host.
        last, _ = jax.lax.while_loop(unfinished, step if stretch == 1 else several, (games, jnp.int32(0)))
        metrics = jax.vmap(jax.vmap(self._metrics))(last)
        if self._opponent and isinstance(self._env, HasLayout):
            layout = jax.vmap(jax.vmap(self._env.layout))
            metrics["layout"] = jnp.concatenate([layout(games.state), layout(last.state)], -1)
        return last, metrics

    def _metrics(self, game: _Game) -> dict[str, Array]:
        general = {"return": game.returns[game.team], "length": game.length, "truncated": game.timestep.truncated}
        general |= self._team_returns(game)
        if self._opponent:
            return sides.outcome(self._env, game.state, game.returns, game.team) | general
        return {**self._env.metrics(game.state), **general}

    def _team_returns(self, game: _Game) -> dict[str, Array]:
        """Of each team that the actor plays, unless the env keeps its own score. In a match that is one of the two."""
        teams = self._env.spec.num_teams
        if teams == 1 or isinstance(self._env, Contest):
            return {}
        returns = jnp.where(jnp.arange(teams) == game.team, game.returns, jnp.nan) if self._opponent else game.returns
        return dict(zip(_team_names(self._env), returns, strict=True))

    def _step(self, params: Params, games: _Game) -> _Game:
        key, act_key, step_key = jax.vmap(lambda key: jax.random.split(key, 3), out_axes=1)(games.key)
        carry, action = self._act(params, act_key, games)
        state, timestep = jax.vmap(self._env.step)(step_key, games.state, action)
        returns = games.returns + sides.team_rewards(self._env.spec, timestep.reward)
        fault = jax.vmap(rollout.first_fault)(games.fault, action if isinstance(action, Array) else None, timestep)
        after = _Game(key, state, timestep, carry, games.team, returns, games.length + 1, fault)
        return select(games.timestep.done, games, after)

    def _act(self, params: Params, keys: Array, games: _Game) -> tuple[tuple[Carry, ...], Array]:
        seen = games.state, games.timestep
        if not self._opponent:
            carry, action = self._actor.act(params, keys, games.carry[0], *seen)
            return (carry,), action
        own_keys, other_keys = jax.vmap(jax.random.split, out_axes=1)(keys)
        carry, action = self._actor.act(params[0], own_keys, games.carry[0], *seen)
        other, answer = self._opponent.act(params[1], other_keys, games.carry[1], *seen)
        return (carry, other), select(games.team[:, None] == np.array(self._env.spec.teams), action, answer)
