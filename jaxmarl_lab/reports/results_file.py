"""The results file: all that a report needs of some runs, as a little JSON. Reading one imports and runs nothing."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from envs_native.settings import InputError, read_text
from jaxmarl_lab.config.fingerprints import as_text
from jaxmarl_lab.registry import nearest
from jaxmarl_lab.storage.files import write_text

MAX_BYTES = 100_000_000
PUBLISHED = Path(__file__).with_name("published")

Name = Annotated[str, Field(min_length=1)]
Curve = dict[str, list[float | None]]
"""Of one seed on the validation episodes: `step`, perhaps `seconds` of training, and some metrics."""


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Score(_Strict):
    """One metric on the test episodes. What is undefined or was not kept is None."""

    mean: float | None = None
    stderr: float | None = None
    per_seed: list[float | None] = []
    shared_noise: float = Field(0.0, ge=0)  # the part of `stderr` that is due to the episodes that all seeds played


class RunResult(_Strict):
    """Some seeds of one method on one task."""

    name: Name
    algo: Name
    env: Name
    seeds: list[int] = Field(min_length=1)
    steps: int = Field(ge=1)  # that it was given
    env_steps: int | None = None  # that it took
    episodes: int | None = None
    headline: list[Name] = Field(min_length=1)
    lower_is_better: list[str] = []
    latest: dict[str, Score] = {}
    best: dict[str, Score] = {}
    baselines: dict[str, dict[str, Score]] = {}
    curves: list[Curve] = []
    diverged: list[int] = []
    on_training_data: bool = False
    warnings: list[str] = []
    costs: dict[str, float] = {}
    settings: dict[str, str] = {}  # every one that bears on the result
    chosen: list[str] | None = None  # those of them that depart from the presets; None for all

    @model_validator(mode="before")
    @classmethod
    def _settings_as_text(cls, given: object) -> object:
        if isinstance(given, dict) and isinstance(given.get("settings"), dict):
            return given | {"settings": {key: as_text(value) for key, value in given["settings"].items()}}
        return given

    @model_validator(mode="after")
    def _one_for_each_seed(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("a seed is there twice")
        if not (self.finished or self.curves):
            raise ValueError("it needs latest, best or curves")
        lengths = {len(score.per_seed) for score in (*self.latest.values(), *self.best.values())}
        if (lengths | {len(self.curves)}) - {0, len(self.seeds)}:
            raise ValueError(f"curves and each per_seed should have an entry for each of {len(self.seeds)} seeds")
        for curve in self.curves:
            steps = [step for step in curve.get("step", ()) if step is not None]
            if not steps or steps != sorted(steps) or any(len(values) != len(steps) for values in curve.values()):
                raise ValueError("each curve needs a rising list `step`, and as many values of everything else")
        return self

    @property
    def finished(self) -> bool:
        return bool(self.latest or self.best)

    @property
    def departures(self) -> set[str]:
        return set(self.settings if self.chosen is None else self.chosen)

    @property
    def metrics(self) -> list[str]:
        """Those that it has of each seed."""
        logged = [name for curve in self.curves for name in curve if name not in ("step", "seconds")]
        scored = [name for name, score in (*self.latest.items(), *self.best.items()) if score.per_seed]
        return list(dict.fromkeys(logged + scored))


class _File(_Strict):
    results_format: Literal[1]
    runs: list[RunResult]


def read_results(path: Path) -> list[RunResult]:
    try:
        return _File.model_validate_json(read_text(path, MAX_BYTES)).runs
    except ValidationError as error:
        faults = error.errors()
        fault = next((each for each in faults if each["loc"] == ("results_format",)), faults[0])
        place = ".".join(map(str, fault["loc"]))
        reason = fault["msg"].removeprefix("Value error, ")
        raise InputError(f"{path} is not a results file: {place}{': ' * bool(place)}{reason}.") from None


def write_results(path: Path, runs: Iterable[RunResult]) -> None:
    """With a line for each key of each run."""

    def lines(run: RunResult) -> str:
        content = run.model_dump(exclude_defaults=True)
        return ",\n".join(f'  "{key}": {json.dumps(value, separators=(",", ":"))}' for key, value in content.items())

    listed = ",\n".join(f" {{\n{lines(run)}\n }}" for run in runs)
    write_text(path, f'{{"results_format": 1, "runs": [\n{listed}\n]}}\n')


def published_files(name: str) -> list[Path] | None:
    """Ours, for `published` or `published:TABLE`; None for any other name."""
    word, _, table = name.partition(":")
    if word != "published":
        return None
    tables = {path.stem: path for path in sorted(PUBLISHED.glob("*.json"))}
    if table and table not in tables:
        raise InputError(f"No table {table!r} is published.{nearest(table, tables)} There are {', '.join(tables)}.")
    return [tables[table]] if table else list(tables.values())
