"""Evaluation on request: of a run's weights or of a scripted baseline, with a picture and a file if they are wanted."""

import logging
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from bridges.processes import SimulatorError
from envs_native import Env, InputError
from envs_native.api import Renders
from jaxmarl_lab import registry
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.config import compose, sources
from jaxmarl_lab.config.schema import EvaluateSettings, Part, TrainSettings
from jaxmarl_lab.config.validate import keys_of, refuse_unknown, validate
from jaxmarl_lab.runner import compiling, keys, submissions
from jaxmarl_lab.runner.episodes import all_baselines, learned, scripted
from jaxmarl_lab.runner.errors import RunError
from jaxmarl_lab.runner.files import replacing, write_json
from jaxmarl_lab.runner.matches import Contender, Examiner, baseline_contenders
from jaxmarl_lab.runner.simulators import attending
from jaxmarl_lab.runner.summary import Summary, summarise
from jaxmarl_lab.trees import take

REFEREED_GAMES = 100
logger = logging.getLogger("jaxmarl_lab")


class Trained(NamedTuple):
    """A run's weights, with the algorithm and the env that they are for."""

    path: Path
    algorithm: Algorithm
    env_part: Part
    params: Any  # [seeds, ...]


OpenRun = Callable[[Path], Trained]


def evaluate_without_run(given: sources.Values, open_run: OpenRun) -> Summary:
    """`evaluate env=NAME policy=NAME`."""
    if "env.name" not in given:
        refuse_unknown([key for key in given if "." not in key], [*keys_of(EvaluateSettings), "env"])
        raise InputError("Give run=DIR for a trained policy, or env=NAME policy=NAME for a scripted one.")
    refuse_unknown(given, compose.known_keys(given, "env") + keys_of(EvaluateSettings))
    values = sources.presets(registry.CUSTOM, given["env.name"], given) | given
    options = validate(EvaluateSettings, values)
    env, env_part = compose.build_env(compose.part("env", values), given)
    return Evaluation(env, env_part, options, TrainSettings().episodes, open_run).of_baseline()


class Evaluation:
    def __init__(
        self, env: Env[Any], env_part: Part, options: EvaluateSettings, episodes: int, open_run: OpenRun
    ) -> None:
        """`episodes` applies unless the options have their own."""
        self._env, self._env_part, self._options = env, env_part, options
        self._episodes, self._open_run = options.episodes or episodes, open_run

    def of_baseline(self) -> Summary:
        known, name = all_baselines(self._env), self._options.policy
        if name not in known:
            wrong = f"There is no policy {name!r}.{registry.nearest(name, known)} " if name else ""
            raise InputError(f"{wrong}Give policy=NAME, one of {', '.join(known)}.")
        return self.of(name, algo=name, actions="scripted", seeds=[self._options.seed])

    def of(self, subject: Trained | str, **about: Any) -> Summary:
        """`subject` is a run's weights or the name of a baseline; `about` describes it, as `summarise` takes it."""
        options, opponent = self._options, self._opponent()
        if options.render and not isinstance(self._env, Renders):
            raise InputError(
                f"render= needs an env that can draw itself, and env={self._env_part.name} has no `render`."
            )
        for path in filter(None, (options.render, options.out)):
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise InputError(f"Cannot create the folder {path.parent}: {error.strerror}.") from None
            if not os.access(path.parent, os.W_OK):
                raise InputError(f"Cannot write to {path.parent}.")
        compiling.use_cache()
        if isinstance(opponent, Path | Trained):
            return self._through_referee(subject, opponent, about)
        return self._in_env(subject, opponent, about)

    def _opponent(self) -> Contender | Trained | Path | None:
        """A Contender can play in this env. The others can only be met as submissions."""
        name, env_name, baselines = self._options.opponent, self._env_part.name, baseline_contenders(self._env)
        if name is None:
            return None
        if self._env.spec.num_teams != 2:
            raise InputError(f"opponent= needs an env of two teams, and env={env_name} has {self._env.spec.num_teams}.")
        if name in baselines:
            return baselines[name]
        path = Path(os.path.expanduser(name)).absolute()  # noqa: PTH111
        if (path / "config.yaml").is_file() and not (path / "submission.py").is_file():
            return self._fitted(name, self._open_run(path))
        program = path / "submission.py" if path.is_dir() else path
        if registry.ENVS[env_name].referee and program.suffix == ".py" and program.is_file():
            return program
        outside = ", a folder with a submission.py" * bool(registry.ENVS[env_name].referee)
        raise InputError(
            f"opponent={name} is none of these: a run folder{outside}, or one of {', '.join(baselines)}."
            + registry.nearest(name, baselines)
        )

    def _fitted(self, name: str, other: Trained) -> Contender | Trained:
        own, theirs = self._env_part, other.env_part
        if (own.name, own.target) != (theirs.name, theirs.target):
            raise InputError(f"opponent={name} was trained on env={theirs.target or theirs.name}.")
        differences = ", ".join(
            f"env.{key}={value}" for key, value in theirs.settings if getattr(own.settings, key) != value
        )
        if other.algorithm.env.spec == self._env.spec:
            if differences:
                logger.warning("The opponent was trained with %s, and plays with this run's settings.", differences)
            return Contender(name, learned(other.algorithm), other.params)
        if registry.ENVS[own.name].referee:
            return other
        raise InputError(f"opponent={name} sees or acts differently, because it was trained with {differences}.")

    def _in_env(self, subject: Trained | str, opponent: Contender | None, about: dict[str, Any]) -> Summary:
        env, options = self._env, self._options
        if isinstance(subject, Trained):
            examiner, actor, params = (
                Examiner(env, subject.algorithm, opponent),
                learned(subject.algorithm),
                subject.params,
            )
        else:
            examiner, actor, params = Examiner(env, None, opponent), scripted(all_baselines(env)[subject]), None
        player, against = examiner.player(actor, self._episodes, len(about["seeds"])), examiner.opponent
        with attending(env):
            results = player.play(params, keys.TEST, options.seed, self._episodes)
            summary = self._report(results, examiner.references(self._episodes), against and against.name, about)
            if options.render and isinstance(env, Renders):
                title = f"{about['algo']} on {self._env_part.name}" + (f" against {against.name}" if against else "")
                with replacing(options.render) as draft:
                    env.render(player.record(params, keys.TEST, options.seed), draft, title)
        return summary

    def _through_referee(self, subject: Trained | str, opponent: Trained | Path, about: dict[str, Any]) -> Summary:
        """Each seed is exported, and plays as the competition would have it."""
        options, played = self._options, []
        if options.render:
            raise InputError(
                f"render= cannot draw a game against opponent={options.opponent}, which plays as a program."
            )
        numbers = np.arange(options.episodes or REFEREED_GAMES)
        game_keys = jax.vmap(jax.random.fold_in, (None, 0))(keys.stream(keys.TEST, options.seed), numbers)
        for place in range(len(about["seeds"])):
            with tempfile.TemporaryDirectory() as folder:
                entrants = [_entrant(who, place, Path(folder, side)) for side, who in (("a", subject), ("b", opponent))]
                try:
                    played.append(submissions.referee(self._env_part.name)(entrants, game_keys))
                except SimulatorError as error:
                    raise RunError(str(error)) from None
        results = {name: np.stack([games[name] for games in played]) for name in played[0]}
        return self._report(results, {}, options.opponent, about | {"simulator": "referee"})

    def _report(self, results: Any, references: Any, opponent: str | None, about: dict[str, Any]) -> Summary:
        env, options = self._env, self._options
        summary = summarise(
            results, references, env, self._env_part, episode_seed=options.seed, opponent=opponent, **about
        )
        if options.out:
            write_json(options.out, summary)
        return summary


def _entrant(who: Trained | Path | str, place: int, folder: Path) -> Path | str:
    if not isinstance(who, Trained):
        return who
    params = take(who.params, place % len(jax.tree.leaves(who.params)[0]))
    return submissions.write_submission(
        who.algorithm, params, folder, f"This match is between submissions, and the run in {who.path}"
    )
