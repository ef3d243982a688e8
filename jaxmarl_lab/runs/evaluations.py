"""Evaluation on request: of a run's weights or of a scripted baseline, with a picture and a file if they are wanted."""

import logging
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from envs_native import Env, InputError, Settings
from envs_native.capabilities import Renders
from envs_native.settings import user_path
from jaxmarl_lab import keys, registry
from jaxmarl_lab.config import building, compose, sources, unused_keys
from jaxmarl_lab.config.schema import EvaluateSettings, Part, TrainSettings
from jaxmarl_lab.config.validate import keys_of, refuse_unknown, validate
from jaxmarl_lab.evaluation import refereed
from jaxmarl_lab.evaluation.episodes import baseline_named, cases, learned, refined
from jaxmarl_lab.evaluation.matches import Contender, Evaluator, baseline_contenders
from jaxmarl_lab.evaluation.refereed import Trained
from jaxmarl_lab.evaluation.summary import Summary, summarise
from jaxmarl_lab.exporting import submissions
from jaxmarl_lab.runs.seed_runner import SeedRunner, width_for
from jaxmarl_lab.runtime import cache
from jaxmarl_lab.runtime.simulators import logged, simulator_session
from jaxmarl_lab.storage.files import replacing, write_json
from jaxmarl_lab.trees import Params, take

REFEREED_GAMES = 100
logger = logging.getLogger("jaxmarl_lab")


OpenRun = Callable[[Path], Trained]


def evaluate_without_run(given: sources.Values, open_run: OpenRun) -> Summary:
    """`evaluate env=NAME policy=NAME`."""
    if "env.name" not in given:
        refuse_unknown([key for key in given if "." not in key], [*keys_of(EvaluateSettings), "env"])
        raise InputError("Give run=DIR for a trained policy, or env=NAME policy=NAME for a scripted one.")
    return Evaluation(
        *env_without_run(given, EvaluateSettings), given, TrainSettings().episodes, open_run
    ).of_baseline()


def env_without_run(given: sources.Values, command: type[Settings]) -> tuple[Env, Part]:
    """`given` holds env keys and those of `command`."""
    refuse_unknown(given, compose.known_keys(given, "env") + keys_of(command))
    values = compose.scripted_presets(given) | given
    part = building.with_all_cases(compose.part("env", values), given)
    unused_keys.refuse(unused_keys.find(given, part))
    return building.build_env(part, given)


def make_room_for(*paths: Path | None) -> None:
    """Create the folders of these files, before any time is spent on their content."""
    for path in filter(None, paths):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot create the folder {path.parent}: {error.strerror}.") from None
        if not os.access(path.parent, os.W_OK):
            raise InputError(f"Cannot write to {path.parent}.")


class Evaluation:
    def __init__(self, env: Env, env_part: Part, given: sources.Values, episodes: int, open_run: OpenRun) -> None:
        """`given` holds the user's keys; `episodes` applies unless that is among them."""
        self._env = env
        self._env_part = env_part
        self._given = given
        self._open_run = open_run
        self._options = validate(EvaluateSettings, given)
        self._episodes = self._options.episodes or cases(env, True) or episodes

    def of_baseline(self) -> Summary:
        baseline_named(self._env, name := self._options.policy)
        return self.of(str(name), algo=name, actions="scripted", seeds=[self._options.seed])

    def of(self, subject: Trained | str, **about: Any) -> Summary:
        """`subject` is a run's weights or the name of a baseline; `about` describes it, as `summarise` takes it."""
        options = self._options
        opponent = self._opponent()
        self._refuse_render()
        if options.render and isinstance(opponent, Path | Trained):
            why = f"was trained with {self._differences(opponent)}" if isinstance(opponent, Trained) else "is a program"
            raise InputError(f"render= draws only games within one env, and opponent={options.opponent} {why}.")
        make_room_for(options.render, options.out)
        with cache.cached():
            if isinstance(opponent, Path | Trained):
                return self._through_referee(subject, opponent, about)
            return self._in_env(subject, opponent, about)

    def of_challenger(self, frozen: Trained, name: str, challenger: Callable[[], Params], **about: Any) -> Summary:
        """Of the weights that `challenger` makes, against a run's of the same kind, which go by `name`."""
        options = self._options
        if options.policy or options.opponent:
            raise InputError("A best response plays against the run itself, so it takes no policy= or opponent=.")
        self._refuse_render()
        make_room_for(options.render, options.out)
        with cache.cached():
            with simulator_session(self._env):
                subject = frozen._replace(params=challenger())
            return self._in_env(subject, Contender(name, learned(frozen.algorithm), frozen.params), about)

    def _refuse_render(self) -> None:
        if self._options.render and not isinstance(self._env, Renders):
            raise InputError(
                f"render= needs an env that can draw itself, and env={self._env_part.name} has no `render`."
            )

    def _opponent(self) -> Contender | Trained | Path | None:
        """A Contender can play in this env. The others can only be met as submissions."""
        name = self._options.opponent
        env_name = self._env_part.name
        baselines = baseline_contenders(self._env)
        if name is None:
            return None
        if self._env.spec.num_teams != 2:
            raise InputError(f"opponent= needs an env of two teams, and env={env_name} has {self._env.spec.num_teams}.")
        if name in baselines:
            return baselines[name]
        path = user_path(name).absolute()
        file_name = registry.ENVS[env_name].program
        program = path / file_name if file_name and path.is_dir() else path
        if file_name and program.suffix == Path(file_name).suffix and program.is_file():
            return program
        if (path / "config.yaml").is_file():
            return self._fitted(name, self._open_run(path))
        outside = f", a folder with a {file_name}" if file_name else ""
        raise InputError(
            f"opponent={name} is none of these: a run folder{outside}, or one of {', '.join(baselines)}."
            + registry.nearest(name, baselines)
        )

    def _fitted(self, name: str, other: Trained) -> Contender | Trained:
        own = self._env_part
        theirs = other.env_part
        if (own.name, own.target) != (theirs.name, theirs.target):
            raise InputError(f"opponent={name} was trained on env={theirs.target or theirs.name}.")
        differences = self._differences(other)
        of_training: dict[str, Any] = {key: getattr(self._env.spec, key) for key in ("min_steps", "modelled", "taught")}
        if replace(other.algorithm.env.spec, **of_training) == self._env.spec:
            if differences:
                logger.warning("The opponent was trained with %s, and plays with this run's settings.", differences)
            return Contender(name, learned(other.algorithm), other.params)
        if registry.ENVS[own.name].referee:
            logger.warning("The opponent was trained with %s, so the two meet as submissions.", differences)
            return other
        raise InputError(f"opponent={name} sees or acts differently, because it was trained with {differences}.")

    def _differences(self, other: Trained) -> str:
        own = self._env_part.settings
        return ", ".join(
            f"env.{key}={value}"
            for key, value in other.env_part.settings
            if getattr(own, key) != value and key not in own.training_keys
        )

    def _in_env(self, subject: Trained | str, opponent: Contender | None, about: dict[str, Any]) -> Summary:
        env = self._env
        options = self._options
        if isinstance(subject, Trained):
            evaluator = Evaluator(env, subject.algorithm, opponent)
            actor = learned(subject.algorithm)
            params = subject.params
        else:
            evaluator = Evaluator(env, None, opponent)
            actor = baseline_named(env, subject)
            params = None
        actor = refined(env, actor, options.refine)
        seeds = len(about["seeds"])
        runner: Any
        if isinstance(subject, Trained) and not opponent:  # as in training, so that it gives the run's own figures
            runner = SeedRunner(env, evaluator, actor, self._episodes, width_for(env, seeds, seeds))
        else:
            runner = evaluator.runner(actor, self._episodes, seeds)
        against = evaluator.opponent
        with simulator_session(env):
            with logged(env):
                results = runner.play(params, keys.TEST, options.seed, self._episodes)
            summary = self._report(results, evaluator.references(self._episodes), against and against.name, about)
            if options.render and isinstance(env, Renders):
                title = f"{about['algo']} on {self._env_part.name}" + (f" against {against.name}" if against else "")
                with replacing(options.render) as draft:
                    env.render(runner.record(params, keys.TEST, options.seed), draft, title)
        return summary

    def _through_referee(self, subject: Trained | str, opponent: Trained | Path, about: dict[str, Any]) -> Summary:
        """Each seed is exported, and plays as the competition would have it."""
        options = self._options
        part = self._env_part
        used = part.kind.Config()
        if isinstance(subject, Trained):
            used = part.kind.Config(
                **submissions.parts(subject.algorithm, take(subject.params, 0), subject.refusal)[0].settings
            )
        if "algo.play_simulations" in self._given:
            raise InputError("algo.play_simulations cannot apply: a submission has algo.entry_simulations.")
        for key, value in used:
            if f"env.{key}" in self._given and getattr(part.settings, key) != value:
                raise InputError(f"env.{key} cannot apply: a match between submissions has the competition's rules.")
        results = refereed.match(
            part.name, subject, opponent, len(about["seeds"]), options.seed, options.episodes or REFEREED_GAMES
        )
        self._env_part = replace(part, settings=used)
        return self._report(results, {}, options.opponent, about | {"simulator": "referee"})

    def _report(self, results: Any, references: Any, opponent: str | None, about: dict[str, Any]) -> Summary:
        env = self._env
        options = self._options
        summary = summarise(
            results,
            references,
            env,
            self._env_part,
            episode_seed=options.seed,
            opponent=opponent,
            refine=options.refine,
            **about,
        )
        if options.out:
            write_json(options.out, summary)
        return summary
