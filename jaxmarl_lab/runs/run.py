"""A run folder, opened for use: its logs, its policies, and fresh evaluations."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array

from envs_native import Env, InputError, TimeStep, hardware
from envs_native.capabilities import Renders
from envs_native.settings import user_path
from jaxmarl_lab import keys
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.config import building, compose, fingerprints, sources, unused_keys
from jaxmarl_lab.config.schema import Config, CrossPlaySettings, EvaluateSettings, ExportSettings, Part, TrainSettings
from jaxmarl_lab.config.validate import keys_of, refuse_unknown, validate
from jaxmarl_lab.display.notebook import run_as_html
from jaxmarl_lab.evaluation.episodes import EpisodeRunner, learned
from jaxmarl_lab.evaluation.refereed import Trained
from jaxmarl_lab.evaluation.summary import Summary, seen_by_training
from jaxmarl_lab.evaluation.trajectories import Episode, record
from jaxmarl_lab.runs.crossplay import CrossPlay, Entrant, cross_play, refuse_if_unfit
from jaxmarl_lab.runs.evaluations import Evaluation
from jaxmarl_lab.runs.exports import export_trained
from jaxmarl_lab.runtime.simulators import simulator_session
from jaxmarl_lab.storage import pytrees
from jaxmarl_lab.storage.checkpoints import Restored
from jaxmarl_lab.storage.files import replacing
from jaxmarl_lab.storage.folder import RunFolder
from jaxmarl_lab.trees import Carry, Params, take

FREE_IN_PLAY = ("algo.actions", "algo.play_simulations")  # they change how the same weights act
logger = logging.getLogger("jaxmarl_lab")


@dataclass(frozen=True, eq=False)
class Policy:
    """One seed's trained policy for one env copy. Pure: `jit`, `vmap` and `scan` it."""

    algorithm: Algorithm
    params: Params

    def init(self, key: Array) -> Carry:
        """The carry at the start of an episode."""
        return self.algorithm.initial_carry(key)

    def __call__(self, key: Array, carry: Carry, timestep: TimeStep) -> tuple[Carry, Array]:
        """The new carry, and an action for each agent."""
        spec = self.algorithm.env.spec
        if timestep.obs.features.shape != (spec.num_agents, *spec.features):
            raise InputError(
                f"This policy is set up for features of shape {(spec.num_agents, *spec.features)}, not "
                f"{timestep.obs.features.shape}. For another env, use run.policy(env=env); for a batch, jax.vmap."
            )
        shown = None if timestep.obs.image is None else timestep.obs.image.shape[1:]
        if shown != spec.image:
            raise InputError(f"This policy is set up for an image of shape {spec.image}, not {shown}.")
        return self.algorithm.act(self.params, key, carry, timestep)

    def render(self, path: str | os.PathLike[str], episode_seed: int = 0, title: str = "") -> Path:
        """Play a test episode, in which this policy acts for every agent, and draw it in a new .png or .gif file."""
        env = self.algorithm.env
        options = validate(EvaluateSettings, {"render": path, "seed": episode_seed})
        if not isinstance(env, Renders) or options.render is None:
            raise InputError("This needs a file's name, and an env that can draw itself with a method `render`.")
        runner = EpisodeRunner(env, learned(self.algorithm), 1)
        options.render.parent.mkdir(parents=True, exist_ok=True)
        with simulator_session(env), replacing(options.render) as draft:
            env.render(runner.record(take(self.params, None), keys.TEST, options.seed), draft, title)
        return options.render


class Run:
    """A finished or unfinished run. Opening one changes nothing in its folder."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._folder = RunFolder(user_path(path))
        self._values = self._folder.read_config()
        self._config = compose.check(self._values)

    def __repr__(self) -> str:
        return f"<Run {self._config.title}, seeds {self.seeds}, in {self.path}>"

    def _repr_html_(self) -> str:
        return run_as_html(self._config.title, self._folder)

    @property
    def path(self) -> Path:
        """The run folder."""
        return self._folder.path

    @property
    def config(self) -> dict[str, Any]:
        """The settings, nested as in config.yaml."""
        return self._config.as_dict()

    @property
    def seeds(self) -> list[int]:
        """The seeds' values."""
        return self._config.train.seed_values

    @property
    def metrics(self) -> dict[str, np.ndarray]:
        """The columns of metrics.csv: `seed`, `step`, then each metric. `pandas.DataFrame` takes it as it is."""
        return self._folder.read_log("metrics.csv")

    @property
    def summary(self) -> Summary | None:
        """summary.json, from the last time that the run reached its end; None if it never has."""
        return self._folder.read_summary()

    def policy(self, seed: int | None = None, checkpoint: str = "best", env: Env | None = None) -> Policy:
        """The policy of the seed with this value (default: the first), for the run's env or for `env`."""
        validate(EvaluateSettings, {"checkpoint": checkpoint})
        place = self._place(seed)
        algorithm = self._algorithm(env)
        self._warn_if_foreign(algorithm.env, getattr(env, "config", None))
        params = self.restore_for(algorithm, self._config).weights.choose(checkpoint)
        return Policy(algorithm, jax.device_put(take(params, place)))

    def trajectories(
        self,
        episodes: int = 1,
        seed: int | None = None,
        checkpoint: str = "best",
        env: Env | None = None,
        episode_seed: int = 0,
    ) -> list[Episode]:
        """The first test episodes of a `policy`, step by step: states, timesteps, actions and any attention."""
        validate(EvaluateSettings, {"episodes": episodes, "seed": episode_seed})
        policy = self.policy(seed, checkpoint, env)
        return record(policy.algorithm, policy.params, episodes, episode_seed)

    def evaluate(self, *, overrides: Mapping[str, Any] | None = None, **settings: Any) -> Summary:
        """Play test episodes, as `python -m jaxmarl_lab.evaluate` does, and return the figures.

        `settings` are that command's keys, such as `episodes`, `checkpoint`, `seed`, `opponent`, `render` or `out`;
        `overrides` changes the env, by its `env.` keys, or `algo.actions` or `algo.play_simulations`.
        """
        return self.measure(sources.flatten({**settings, **(overrides or {})}))

    def measure(
        self, given: sources.Values, respond: Callable[[Trained, TrainSettings], Params] | None = None, **noted: Any
    ) -> Summary:
        """`evaluate`; or with `respond`, the figures of the weights which that trains against this run's."""
        free = [key for key in compose.known_keys(self._values, "algo") if key in FREE_IN_PLAY]
        env, env_part = self._changed_env(given, keys_of(EvaluateSettings), free)
        options = validate(EvaluateSettings, given)
        evaluation = Evaluation(env, env_part, given, self._config.train.episodes, open_trained)
        with hardware.using(self._config.train.chosen_hardware):  # so that it gives the run's own figures
            if options.policy is not None and not respond:
                return evaluation.of_baseline()
            algorithm = self._changed_algorithm(given, free, env, env_part)
            restored = self.restore_for(algorithm, replace(self._config, env=env_part))
            trained = Trained(self.path, algorithm, env_part, restored.weights.choose(options.checkpoint))
            about = {"actions": algorithm.actions, "seeds": self.seeds}
            if respond:
                name = f"the {options.checkpoint} weights of {self.path}"
                challenger = partial(respond, trained, self._config.train)
                return evaluation.of_challenger(trained, name, challenger, algo="best response", **about, **noted)
            return evaluation.of(
                trained,
                algo=self._config.algo.name,
                checkpoint=options.checkpoint,
                selection=restored.weights.selection,
                timing=restored.timing,
                seen=self.seen_cases(),
                **about,
            )

    def crossplay(
        self,
        partners: "Sequence[Run | str | os.PathLike[str]] | Run | str | os.PathLike[str]" = (),
        *,
        overrides: Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> CrossPlay:
        """Play every seed's agents with every other's, those of the runs `partners` included, and return the table.

        `settings` are the keys of `evaluate crossplay=true`, such as `episodes`, `row_agents`, `render` or `out`;
        `overrides` is as for `evaluate`.
        """
        given = sources.flatten({**settings, **(overrides or {})})
        listed = [partners] if isinstance(partners, Run | str | os.PathLike) else partners
        runs = [self, *(run if isinstance(run, Run) else Run(run) for run in listed)]
        own = [key for key in keys_of(CrossPlaySettings) if key not in ("crossplay", "partners")]
        free = ["algo.actions"] * all("algo.actions" in compose.known_keys(run._values, "algo") for run in runs)
        env, env_part = self._changed_env(given, own, free)
        options = validate(CrossPlaySettings, given)
        refuse_if_unfit([(run.path, run._config) for run in runs], env)
        entrants = []
        with hardware.using(self._config.train.chosen_hardware):
            for run in runs:
                config = replace(run._config, algo=compose.part("algo", run._values | given), env=env_part)
                algorithm = building.build_algorithm(config.algo, env, env_part.name)
                params = run.restore_for(algorithm, config).weights.choose(options.checkpoint)
                entrants.append(Entrant(run.path, config, algorithm, params))
            return cross_play(entrants, env, options)

    def export(self, out: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None, **settings: Any) -> int:
        """Write what `python -m jaxmarl_lab.export` does, with its keys as in `evaluate`. Returns the seed."""
        given = sources.flatten({"out": out, **settings, **(overrides or {})})
        free = [key for key in compose.known_keys(self._values, "algo") if key == "algo.entry_simulations"]
        env, env_part = self._changed_env(
            given, [key for key in keys_of(ExportSettings) if key != "policy"], free, True
        )
        options = validate(ExportSettings, given)
        algorithm = self._changed_algorithm(given, free, env, env_part)
        weights = self.restore_for(algorithm, replace(self._config, env=env_part)).weights
        seed = self.seeds[weights.selection.best_score.argmax()] if options.seed is None else options.seed
        params = take(weights.choose(options.checkpoint), self._place(seed))
        about = {"algo": self._config.algo.label, "env": env_part.label, "seed": seed, "checkpoint": options.checkpoint}
        export_trained(algorithm, params, options, about)
        return seed

    def restore_for(self, algorithm: Algorithm, config: Config) -> Restored:
        """This run's weights, without its replay, provided that they fit `algorithm`, which `config` describes."""
        shapes = jax.eval_shape(lambda: jax.vmap(algorithm.init_params)(jax.random.split(jax.random.key(0), 1)))
        own = sources.flatten(self.config)
        other = sources.flatten(config.as_dict())
        try:
            restored = self._folder.checkpoints.restore(shapes)
            if (stored := len(restored.weights.selection.best_step)) != len(self.seeds):
                raise pytrees.Misfit(f"it has {stored} seeds")
        except pytrees.Misfit as error:
            changed = [f"{key}={own[key]}" for key in own if "." in key and other.get(key, own[key]) != own[key]]
            hint = f" Its run differs in {', '.join(changed)}." if changed else ""
            raise InputError(f"The checkpoint in {self.path} does not fit these settings: {error}.{hint}") from None
        if (first := restored.settings.get("seed", str(self.seeds[0]))) != str(self.seeds[0]):
            raise InputError(f"{self.path} was trained with seed={first}, and now has {self.seeds[0]}. Restore that.")
        return restored

    def _place(self, seed: int | None) -> int:
        if seed is not None and seed not in self.seeds:
            raise InputError(f"This run has no seed {seed}; its seeds are {self.seeds[0]} to {self.seeds[-1]}.")
        return 0 if seed is None else self.seeds.index(seed)

    def _changed_env(
        self, given: sources.Values, own: list[str], free: list[str], all_cases: bool = False
    ) -> tuple[Env, Part]:
        """`given` may hold env keys, a command's `own`, and the algorithm's that are `free`."""
        for key in given:
            other_env = key in ("env.name", "env.target") and given[key] != self._values.get(key)
            if other_env or (key.startswith("algo.") and key not in free):
                changeable = " and ".join(["env.KEY settings", *free])
                raise InputError(f"{key.removesuffix('.name')} is fixed by the run; only {changeable} can change.")
        refuse_unknown(given, compose.known_keys(self._values, "env") + own + free)
        part = compose.part("env", compose.without_stale(self._values, given) | given)
        kept = tuple(key for key in part.settings.linked_keys if f"env.{key}" not in given)
        is_foreign = not self._trained_on(part, kept)
        if is_foreign and "env.score_on" not in given:  # so none of the run's own data is needed, and it may be gone
            part = replace(part, settings=part.settings.model_copy(update=dict.fromkeys(kept)))
        else:
            self._folder.links.refuse_if_changed(part, kept)
        if all_cases or is_foreign:
            part = building.with_all_cases(part, given)
        unused_keys.refuse(unused_keys.find(given, part))
        env, part = building.build_env(part, given)
        if "policy" not in given:
            self._warn_if_foreign(env, part.settings)
        return env, part

    def _changed_algorithm(self, given: sources.Values, free: list[str], env: Env, env_part: Part) -> Algorithm:
        algorithm = building.build_algorithm(compose.part("algo", self._values | given), env, env_part.name)
        unused_keys.refuse(unused_keys.find([key for key in free if key in given], env_part, algorithm))
        return algorithm

    def seen_cases(self) -> set[str]:
        """The digests of the listed cases that trained or chose its weights, those of any `init=` run included."""
        if not self._config.env.settings.data_keys:
            return set()
        recorded = self._folder.read_seen()
        return seen_by_training(building.build_env(self._config.env, {})[0]) if recorded is None else recorded

    def _trained_on(self, env: Part, kept: tuple[str, ...]) -> bool:
        """`env` names the run's own linked data under the keys `kept`."""
        recorded = self._folder.links.read()
        theirs = fingerprints.of_data(env, {key: files for key, files in recorded.items() if key in kept})
        return theirs == fingerprints.of_data(self._config.env, recorded)

    def _warn_if_foreign(self, env: Env, settings: Any) -> None:
        own = self._config.env.settings
        for key in own.convention_keys + (() if env.spec.anonymous else own.layout_keys):
            if (was := getattr(own, key)) != getattr(settings, key, was):
                logger.warning("This policy was trained for env.%s=%s, and means nothing on another.", key, was)
        for value in own.untrained_for(settings) if isinstance(settings, type(own)) else ():
            logger.warning("This policy was never trained for %s, so its figures mean little.", value)

    def _trained(self) -> Trained:
        algorithm = self._algorithm()
        best = self.restore_for(algorithm, self._config).weights.choose("best")
        return Trained(self.path, algorithm, self._config.env, best)

    def _algorithm(self, env: Env | None = None) -> Algorithm:
        if env is None:
            self._folder.links.refuse_if_changed(self._config.env, self._config.env.settings.linked_keys)
            env = building.build_env(self._config.env, {})[0]
        return building.build_algorithm(self._config.algo, env, self._config.env.name)


def open_trained(path: Path) -> Trained:
    """The best weights of every seed of a run, as an opponent."""
    return Run(path)._trained()


def load(path: str | os.PathLike[str]) -> Run:
    """Open a run folder."""
    return Run(path)
