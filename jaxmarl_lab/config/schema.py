"""The keys of the commands, and a run's whole config. Algorithms and envs keep their own keys beside their code."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from envs_native.hardware import Hardware, of_device
from envs_native.settings import Count, InputError, Settings
from jaxmarl_lab.config.labels import LabelList, Labels

MAX_STEPS = 2_000_000_000  # step counters are int32
MAX_EPISODES = 1_000_000
MAX_SEED = 2**31 - 1
WORD = r"^[\w.,+@-]+$"
SET_BY_US = r"partition|account|time|gres|gpus.*|cpus-per-task|mem|array|signal|output|error|nodes|ntasks.*"  # sbatch's


class TrainSettings(Settings):
    seeds: Count = Field(1, ge=1, le=100_000)
    """Independent runs, trained together."""
    seed: Count = Field(0, ge=0, le=MAX_SEED)
    """The first seed; the others follow it."""
    steps: Count = Field(400_000, ge=1, le=MAX_STEPS)
    """Env steps per seed, rounded up to whole rollouts."""
    schedule_steps: Count | None = Field(None, ge=1, le=MAX_STEPS)
    """Length of the exploration and learning-rate schedules; null for steps."""
    eval_every: Count | None = Field(None, ge=1, le=MAX_STEPS)
    """Env steps between evaluations; null for a twentieth of the schedule."""
    validation_episodes: Count = Field(64, ge=1, le=MAX_EPISODES)
    """Episodes in each evaluation during training, which picks the best checkpoint."""
    episodes: Count = Field(128, ge=1, le=MAX_EPISODES)
    """Fresh episodes behind the final table."""
    snapshots: Count = Field(8, ge=0, le=50)
    """Where matches are played, the policies from along the run that meet in its closing round robin; 0 for none."""
    hardware: Literal["auto", "cpu", "gpu"] = "auto"
    """Whose presets and code paths; auto follows the device. Both run anywhere, and the run records which it took."""
    devices: Count | None = Field(None, ge=1, le=256)
    """Devices that share each seed's env copies; null for 1, or on a CPU 2 for a large recurrent learner."""
    vmap_seeds: Count | None = Field(None, ge=1, le=100_000)
    """Seeds in one call of the program; null for 1 on a CPU, whose cores take a call each, else a share per device."""
    wandb: str | None = Field(None, pattern=r"^([^/\\#?%:]+/)?[^/\\#?%:]{1,128}$")
    """A Weights & Biases PROJECT or TEAM/PROJECT, which gets a run for each seed (the wandb extra)."""
    checkpoint_seconds: float | None = Field(None, ge=0)
    """Least time between checkpoints; null for a minute, or as much more as keeps their cost to 3% of the run."""
    init: Path | None = None
    """A run folder whose best weights this run starts from."""
    out: Path | None = None
    """The run folder to create; null for runs/<algo>-<env>-<time>."""

    @property
    def seed_values(self) -> list[int]:
        return list(range(self.seed, self.seed + self.seeds))

    @property
    def chosen_hardware(self) -> Hardware:
        """For auto it starts JAX's devices."""
        return of_device() if self.hardware == "auto" else self.hardware

    @property
    def horizon(self) -> int:
        return self.schedule_steps or self.steps


class ClusterSettings(Settings):
    """How this process was started, which is no part of a run's config."""

    hosts: Count | None = Field(None, ge=1, le=4096)
    """Processes that run this command together; null for the tasks of srun, or else 1."""
    host: Count | None = Field(None, ge=0)
    """Which of them this is, from 0. Host 0 writes the logs, and prints."""
    coordinator: str | None = None
    """ADDRESS:PORT of host 0."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.host is not None or self.coordinator) and None in (self.hosts, self.host, self.coordinator):
            raise ValueError("coordinator=ADDRESS:PORT, hosts=N and host=K are needed together")
        if self.host is not None and self.hosts and self.host >= self.hosts:
            raise ValueError(f"host={self.host} counts from 0, so it should be below hosts={self.hosts}")
        port = re.fullmatch(r"(?:[\w.-]+|\[[0-9a-fA-F:]+\]):(\d{1,5})", self.coordinator or "", re.ASCII)
        if self.coordinator and not (port and 0 < int(port[1]) < 65536):
            raise ValueError(f"coordinator={self.coordinator} should be ADDRESS:PORT, such as node1:8476")
        return self


class LauncherSettings(Settings):
    """Where the jobs of a sweep run, which is no part of a run's config."""

    launcher: Literal["none", "slurm", "local"] = "none"
    """Run a sweep's jobs in this process, submit them to SLURM, or try that in local processes (the slurm extra)."""


class SearchSettings(Settings):
    """How a search chooses its trials, which is no part of a run's config."""

    trials: Count | None = Field(None, ge=1, le=1000)
    """With -m, let Optuna try so many settings in all, in place of every combination (the optuna extra)."""
    random_trials: Count = Field(10, ge=1, le=1000)
    """The first so many are random, and the others follow the scores so far."""
    search_metric: str | None = None
    """What the trials are judged by on the validation episodes; null for the env's score."""
    search_seed: Count = Field(0, ge=0, le=MAX_SEED)
    """Of Optuna's draws."""


class SlurmSettings(Settings):
    """What each job asks for."""

    partition: str | None = Field(None, pattern=WORD)
    """The partition; null for the cluster's default."""
    account: str | None = Field(None, pattern=WORD)
    """The account to charge."""
    minutes: Count = Field(240, ge=1, le=1_000_000)
    """The time limit."""
    gpus: Count = Field(0, ge=0, le=256)
    """GPUs, all on one node."""
    gpu_type: str | None = Field(None, pattern=WORD)
    """Their kind, as the cluster names it, such as h100."""
    cpus: Count = Field(4, ge=1, le=4096)
    """Cores."""
    memory_gb: Count | None = Field(None, ge=1, le=100_000)
    """Host memory; null for the cluster's default."""
    parallel: Count = Field(256, ge=1)
    """The most jobs that run at once."""
    requeues: Count = Field(5, ge=0)
    """How often a job that runs out of time is queued again, to go on from its checkpoint."""
    save_seconds: Count = Field(180, ge=1, le=65_535)
    """How long before its time limit a job begins to save."""
    options: dict[str, str | int | bool] = {}  # noqa: RUF012 (pydantic copies it)
    """More options of sbatch, as in {qos:high,mail-type:FAIL,exclusive:true}."""
    wait: bool = True
    """Wait for the jobs and report on them; false to end once they are submitted."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.save_seconds >= 60 * self.minutes:
            raise ValueError(f"slurm.save_seconds={self.save_seconds} leaves nothing of slurm.minutes={self.minutes}")
        for name, value in self.options.items():
            if not re.fullmatch(r"[a-z][a-z-]*", name) or value is False or not str(value).isprintable():
                raise ValueError(
                    f"slurm.options: {name!r} should be a long option of sbatch, with true or a line of text"
                )
            if re.fullmatch(SET_BY_US, name):
                raise ValueError(
                    f"slurm.options cannot set {name}, which follows from the other slurm. keys or the sweep"
                )
        return self


class EvaluateSettings(Settings):
    run: Path | None = None
    """The run folder to evaluate."""
    policy: str | None = None
    """A scripted baseline to evaluate in place of a trained policy."""
    opponent: str | None = None
    """With two teams, who plays the other: a baseline, a run folder, or a submission's folder, whose code is run."""
    checkpoint: Literal["best", "latest"] = "best"
    """Which weights of each seed."""
    episodes: Count | None = Field(None, ge=1, le=MAX_EPISODES)
    """Episodes per seed; null for each case that the env's files hold, or as many as a final table has."""
    refine: Count = Field(0, ge=0, le=1_000_000)
    """Where the env has a local search, the calls of its model that it spends on improving each answer."""
    seed: Count = Field(0, ge=0, le=MAX_SEED)
    """Picks the set of episodes; 0 is the set of the final table."""
    render: Path | None = None
    """A new .png or .gif file in which to draw the first episode."""
    out: Path | None = None
    """A new .json file for the figures."""

    @model_validator(mode="after")
    def _writable(self) -> Self:
        _check_new_file("render", self.render, ".png", ".gif")
        _check_new_file("out", self.out, ".json")
        return self


class BestResponseSettings(Settings):
    best_response: bool = False
    """For a run of self-play, train a fresh learner against its frozen weights, and measure that learner."""
    response_steps: Count | None = Field(None, ge=1, le=MAX_STEPS)
    """Env steps for which it trains; null for the run's own steps."""


class CrossPlaySettings(Settings):
    crossplay: bool = False
    """Play every seed's agents with every other's, in an env of one team."""
    partners: str | None = None
    """More runs on the same task whose seeds join in, as in [runs/a,runs/b]."""
    row_agents: tuple[Count, ...] | None = None
    """The agents that the row's seed plays, as in [0,2], while the column's plays the rest; null for the first half."""
    metric: str | None = None
    """What the table and the picture show; null for the env's most telling metric."""
    checkpoint: Literal["best", "latest"] = "best"
    """Which weights of each seed."""
    episodes: Count | None = Field(None, ge=1, le=MAX_EPISODES)
    """Episodes per pair; null as without cross-play."""
    seed: Count = Field(0, ge=0, le=MAX_SEED)
    """Picks the set of episodes; 0 is the set of the final table."""
    render: Path | None = None
    """A new .png or .pdf file for the heat map."""
    out: Path | None = None
    """A new .json or .csv file for all metrics of all pairs."""

    @model_validator(mode="after")
    def _writable(self) -> Self:
        _check_new_file("render", self.render, ".png", ".pdf")
        _check_new_file("out", self.out, ".json", ".csv")
        return self


def _check_new_file(key: str, path: Path | None, *suffixes: str) -> None:
    if path and path.suffix.lower() not in suffixes:
        raise ValueError(f"{key}={path} should end in {' or '.join(suffixes)}")
    if path and path.exists():
        raise ValueError(f"{key}={path} exists already, and is never overwritten. Choose another name")


class ExportSettings(Settings):
    run: Path | None = None
    """The run folder to export."""
    out: Path | None = None
    """A new folder for what is written."""
    policy: str | None = None
    """Where the env writes answers, a scripted baseline whose answers are written in place of a trained policy's."""
    refine: Count = Field(0, ge=0, le=1_000_000)
    """Where the env has a local search, the calls of its model that it spends on improving each answer."""
    checkpoint: Literal["best", "latest"] = "best"
    """Which weights."""
    seed: Count | None = Field(None, ge=0, le=MAX_SEED)
    """Whose weights; null for the seed with the best validation score."""

    @property
    def folder(self) -> Path:
        if self.out is None:
            raise InputError("Give out=DIR, a new folder for what is exported.")
        return self.out


class ReportSettings(Settings):
    runs: str | None = None
    """Run folders, folders that hold some, or results files, as in [runs/a,runs/b]."""
    baselines: str | None = None
    """More of those, shown only on the tasks of runs=; published for ours, or published:TABLE for one table."""
    out: Path | None = None
    """A new folder for the report."""
    metric: str | None = None
    """What is compared; null for each env's most telling metric."""
    checkpoint: Literal["best", "latest"] = "latest"
    """Which weights of each seed give its final score."""
    keep: Literal["all", "best"] = "all"
    """All settings of an algorithm, or on each task its best on the validation episodes."""
    names: Labels = {}  # noqa: RUF012 (pydantic copies it)
    """New names of methods, algorithms or tasks, as in {vdn:VDN,qmix lr=0.001:Ours}."""
    order: LabelList = ()
    """The methods that come first in every table and figure, as in [Ours,vdn]."""
    colours: Labels = {}  # noqa: RUF012
    """Their colours, as in {Ours:red,vdn:#0072b2}."""


@dataclass(frozen=True)
class Part:
    """A chosen algorithm or env, with its settings."""

    name: str
    target: str | None
    kind: Any  # the class
    settings: Any

    @property
    def label(self) -> str:
        """Its name, or that of a user's class."""
        return self.target.rpartition(":")[2] if self.target else self.name

    def as_dict(self) -> dict[str, Any]:
        target = {"target": self.target} if self.target else {}
        return {"name": self.name, **target, **self.settings.model_dump(mode="json")}


@dataclass(frozen=True)
class Config:
    algo: Part
    env: Part
    train: TrainSettings

    @property
    def title(self) -> str:
        return f"{self.algo.label} on {self.env.label}"

    def as_dict(self) -> dict[str, Any]:
        train = self.train.model_dump(mode="json", exclude={"out"})
        return {"algo": self.algo.as_dict(), "env": self.env.as_dict(), **train}
