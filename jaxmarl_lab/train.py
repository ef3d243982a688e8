"""python -m jaxmarl_lab.train [-m] algo=NAME [KEY=VALUE ...]"""

import gc
import os
import sys
import time
from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

from jaxmarl_lab.cli import run_command

MULTIRUN = ("-m", "--multirun")


def _on_hosts(given: dict[str, Any], multirun: bool) -> None:
    from jaxmarl_lab.config.schema import ClusterSettings
    from jaxmarl_lab.config.validate import validate
    from jaxmarl_lab.training import cluster

    settings = validate(ClusterSettings, given)
    given = {key: value for key, value in given.items() if key not in ClusterSettings.model_fields}
    if cluster.expected(settings) == 1:
        return _train(given, multirun)
    cluster.run(settings, given, multirun, partial(_train, multirun=multirun))


def _train(given: dict[str, Any], multirun: bool) -> None:
    from envs_native.settings import user_path
    from jaxmarl_lab.config.grid import split_sweeps
    from jaxmarl_lab.config.schema import SearchSettings
    from jaxmarl_lab.config.space import split_search
    from jaxmarl_lab.storage.folder import RunFolder
    from jaxmarl_lab.training import slurm
    from jaxmarl_lab.training.launch import train
    from jaxmarl_lab.training.search import search
    from jaxmarl_lab.training.sweeps import sweep

    resumed = RunFolder(user_path(given["resume"])) if "resume" in given else None
    if given.keys() & SearchSettings.model_fields.keys() or (resumed and resumed.search.is_file()):
        space, given = split_search(given) if multirun else ({}, given)
        search(space, overrides=given)
        return
    grid, given = split_sweeps(given) if multirun else ({}, given)
    resumes_sweep = resumed and resumed.sweep.is_file()
    launcher, of_the_run = slurm.split_keys(given)
    if grid or resumes_sweep or launcher:
        sweep(grid, overrides=given)
    else:
        train(of_the_run)


def main(words: Sequence[str]) -> int:
    others = [word for word in words if word not in MULTIRUN]
    return run_command(partial(_on_hosts, multirun=len(others) < len(words)), "train", others)


def _leave(status: int) -> NoReturn:
    """A normal exit would wait for hosts that will not come, or for a checkpoint that was given up."""
    hosts, saving = (sys.modules.get(f"jaxmarl_lab.training.{name}") for name in ("hosts", "saving"))
    if status and hosts and (hosts.HERE.cut_off or (saving and saving.abandoned())):
        sys.stdout.flush()
        sys.stderr.flush()
        if hosts.HERE.count > 1 and not hosts.HERE.rank:
            time.sleep(1)  # JAX aborts the others as soon as host 0 is gone, and they may have yet to say why they end
        os._exit(status)
    sys.exit(status)


if __name__ == "__main__":
    gc.set_threshold(100_000)  # imports and tracing make millions of objects that stay, and collecting takes seconds
    os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")  # source lines take a tenth of the tracing
    _leave(main(sys.argv[1:]))
