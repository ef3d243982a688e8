"""What a search has asked and found, in search.json, and the next setting that Optuna proposes from that."""

import math
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from envs_native import InputError
from jaxmarl_lab.config.migrations import FORMAT
from jaxmarl_lab.config.sources import Values
from jaxmarl_lab.config.space import Choice, Interval, Space
from jaxmarl_lab.storage.files import write_json

MODELLED_DRAWS = 3  # that may repeat an earlier trial, before the next are random
MOST_DRAWS = 10_000


class Trial(BaseModel):
    number: int
    drawn: dict[str, int | float]  # as Optuna has it
    values: Values
    state: Literal["running", "finished", "diverged", "refused"] = "running"
    score: float | None = None  # on the validation episodes, if it has finished and the metric is defined

    @property
    def folder(self) -> str:
        return f"trial_{self.number:03}"


class SearchState(BaseModel):
    format: int = FORMAT
    space: Space
    fixed: Values
    chosen: list[str]  # the keys that the user chose
    metric: str
    lower_is_better: bool
    seed: int
    random_trials: int
    wanted: int
    trials: list[Trial] = []

    @classmethod
    def read(cls, path: Path) -> "SearchState":
        try:
            return cls.model_validate_json(path.read_text("utf-8-sig"))
        except ValidationError as error:
            raise InputError(f"{path} is not as it was written ({error.errors()[0]['msg']}). Restore it.") from None

    def write(self, path: Path) -> None:
        write_json(path, self.model_dump(mode="json"))

    def merit(self, trial: Trial) -> float:
        """Higher is better. A trial without a score is worse than any other."""
        return -math.inf if trial.score is None else -trial.score if self.lower_is_better else trial.score

    @property
    def ranked(self) -> list[Trial]:
        """Of equal ones, the earlier first."""
        return sorted(self.trials, key=lambda trial: -self.merit(trial))

    def propose(self) -> Trial | None:
        """A setting that has not been tried, if any is left.

        It follows from the seed and the earlier trials alone, so a resumed search goes on as an unbroken one would.
        """
        import optuna

        if len(self.trials) >= math.prod(dimension.size for dimension in self.space.values()):
            return None
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        distributions = {key: _distribution(dimension) for key, dimension in self.space.items()}
        seed = int(np.random.SeedSequence([self.seed, len(self.trials)]).generate_state(1)[0])
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=self.random_trials)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.add_trials(
            optuna.trial.create_trial(params=trial.drawn, distributions=distributions, value=self.merit(trial))
            for trial in self.trials
        )
        for attempt in range(MOST_DRAWS):
            if attempt == MODELLED_DRAWS:
                study.sampler = optuna.samplers.RandomSampler(seed)
            drawn = study.ask(distributions).params
            values = {key: dimension.value(drawn[key]) for key, dimension in self.space.items()}
            if all(values != trial.values for trial in self.trials):
                return Trial(number=len(self.trials), drawn=drawn, values=values)
        return None


def _distribution(dimension: Interval | Choice) -> Any:
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    if isinstance(dimension, Choice):
        count = len(dimension.values)
        return IntDistribution(0, count - 1) if dimension.ordered else CategoricalDistribution(range(count))
    if dimension.is_whole:
        return IntDistribution(int(dimension.low), int(dimension.high), log=dimension.log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log)
