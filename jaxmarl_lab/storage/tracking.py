"""A copy of a run's curves in Weights & Biases: a run there for each seed, in one group. Only this file knows it."""

import logging
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from envs_native.settings import InputError, require
from jaxmarl_lab.config.schema import Config
from jaxmarl_lab.storage.files import write_text

MAX_RUNS = 256  # at once; each has threads and files of its own
STEP = "env_steps"

logger = logging.getLogger("jaxmarl_lab")


def refuse_if_unusable(runs: int) -> None:
    require("wandb", "wandb", "wandb=")
    import wandb

    if runs > MAX_RUNS:
        raise InputError(f"wandb= can follow {MAX_RUNS} seeds at once, and these are {runs}.")
    try:
        ready = wandb.setup().settings.mode not in ("online", "shared") or wandb.login(prompt=False, verify=False)
    except (wandb.Error, ValueError) as error:
        raise InputError(f"wandb= cannot be used: {' '.join(str(error).split())}") from None
    if not ready:
        raise InputError("wandb= needs `wandb login` first, or WANDB_MODE=offline to log into the run folder.")


class Tracker:
    """The run folder has everything, so a failure here is a warning and training goes on."""

    def __init__(self, config: Config, folder: Path) -> None:
        self._config = config
        self._folder = folder / "wandb"
        self._name = folder.name
        self._runs: dict[int, Any] = {}
        self._failed = False
        mark = self._folder / "group.txt"
        self.is_new = not mark.exists()
        if self.is_new:
            self._folder.mkdir(exist_ok=True)
            write_text(mark, secrets.token_hex(4))  # so that a resumed run goes on in the same place
        self._token = mark.read_text("utf-8").strip()

    def log(self, seed: int, step: int, scalars: Mapping[str, float]) -> None:
        if not self._failed:
            with self._forgiving():
                if seed not in self._runs:
                    self._runs[seed] = self._open(seed)
                self._runs[seed].log({STEP: step, **scalars})

    def close(self) -> None:
        for run in self._runs.values():
            with self._forgiving():
                run.finish()

    def _open(self, seed: int) -> Any:
        import wandb

        team, _, project = str(self._config.train.wandb).rpartition("/")
        run = wandb.init(
            entity=team or None,
            project=project,
            dir=self._folder.parent,
            id=f"{self._token}-{seed}",
            group=f"{self._name[:100]}-{self._token}",
            name=f"{self._name[:100]} seed {seed}",
            config=self._config.as_dict() | {"seed": seed},
            resume=None if self.is_new else "allow",
            reinit="create_new",
            settings=wandb.Settings(console="off", silent=True, x_disable_stats=True),
        )
        run.define_metric("*", step_metric=STEP)  # its own step may not go back, as ours does on a resume
        return run

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # its client raises many kinds
            if not self._failed:
                logger.warning("Weights & Biases failed, and gets no more of this run: %s", error)
            self._failed = True
