"""Measuring in an env of two opposed teams, where a result means something only against a named opponent."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from envs_native.api import Env, EnvSpec
from envs_native.capabilities import Contest
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.evaluation.episodes import (
    DISTINCT,
    Controller,
    EpisodeRunner,
    Results,
    all_baselines,
    reference_runners,
    scripted,
)
from jaxmarl_lab.trees import Params, PyTree, take

VS_BEST = "match_score_vs_best"  # in validation, against the best weights so far


class Contender(NamedTuple):
    name: str
    actor: Controller
    params: Params  # [seeds, ...]; seed k of one contender meets seed k of the other, going round again if it has fewer


def any_baseline(env: Env) -> Controller:
    """Its weights are the baseline's number, so one compiled program serves them all."""
    actors = [scripted(baseline).act for baseline in all_baselines(env).values()]
    return Controller(lambda key: None, lambda number, *seen: jax.lax.switch(number, actors, None, *seen))


def baseline_contenders(env: Env) -> dict[str, Contender]:
    actor = any_baseline(env)
    return {
        name: Contender(name, actor, np.array([number], np.int32)) for number, name in enumerate(all_baselines(env))
    }


class Matches:
    """Stands in for an `EpisodeRunner`: the metrics against `opponent`, and the match score against each of `others`.

    `runner` plays the actor against their common one. `own` are the actor's weights, if they are always the same.
    """

    def __init__(self, runner: EpisodeRunner, opponent: Contender, others: list[Contender], own: Params = None) -> None:
        self._runner = runner
        self._opponent = opponent
        self._others = others
        self._own = own

    def lower(self, params: Params) -> Iterator[jax.stages.Lowered]:
        return self._runner.lower(self._pair(params, self._opponent))

    def play(self, params: Params, purpose: int, seed: int, episodes: int) -> Results:
        played = {
            other.name: self._runner.play(self._pair(params, other), purpose, seed, episodes)
            for other in self._others or [self._opponent]
        }
        results = played[self._opponent.name]
        for metric in [name for name in ("match_score", DISTINCT) if name in results and self._others]:
            each = {f"{metric}_vs_{other.name}": played[other.name][metric] for other in self._others}
            results = results | each | {f"{metric}_vs_all": np.mean(list(each.values()), 0)}
        return results

    def record(self, params: Params, purpose: int, seed: int) -> PyTree:
        return self._runner.record(self._pair(params, self._opponent), purpose, seed)

    def _pair(self, params: Params, other: Contender) -> tuple[Params, Params]:
        own = params if self._own is None else self._own
        return own, take(other.params, np.arange(self._runner.seeds) % len(jax.tree.leaves(other.params)[0]))


class Evaluator:
    """How policies are measured in one env: alone, or in matches.

    Matches are against `opponent`. Without one they are against every baseline, of which the last counts as the
    strongest and gives the metrics.
    """

    def __init__(self, env: Env, algorithm: Algorithm | None = None, opponent: Contender | None = None) -> None:
        self._env = env
        self.opponent = opponent
        self._baselines = baseline_contenders(env)
        self._others = [] if opponent else list(self._baselines.values())
        if not opponent and (isinstance(env, Contest) or (algorithm and algorithm.plays_matches)):
            self.opponent = self._others[-1]

    @property
    def spec(self) -> EnvSpec:
        """The env's, with the score and the headline that apply in training."""
        if not self.opponent:
            return self._env.spec
        scores = [f"match_score_vs_{other.name}" for other in self._others[:-1]]
        return replace(self._env.spec, score="match_score_vs_all", headline=("match_score", "margin", *scores))

    def runner(self, actor: Controller, episodes: int, seeds: int) -> EpisodeRunner | Matches:
        if not self.opponent:
            return EpisodeRunner(self._env, actor, episodes, seeds)
        return Matches(
            EpisodeRunner(self._env, actor, episodes, seeds, self.opponent.actor), self.opponent, self._others
        )

    def edge(self, means: Mapping[str, np.ndarray]) -> np.ndarray | float:
        """What the match against the best weights so far adds to a score, as one more opponent beside the baselines.

        Those weights score a half against themselves. So this opponent still tells when every baseline is beaten.
        """
        return (means[VS_BEST] - 0.5) / len(self._others) if VS_BEST in means else 0.0

    def references(self, episodes: int) -> dict[str, Any]:
        """A runner for each baseline that a result is set beside."""
        if not self.opponent:
            return reference_runners(self._env, episodes)
        runner = EpisodeRunner(self._env, any_baseline(self._env), episodes, opponent=self.opponent.actor)
        return {name: Matches(runner, self.opponent, self._others, own.params) for name, own in self._baselines.items()}
