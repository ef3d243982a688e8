"""python -m jaxmarl_lab.train [-m] algo=NAME [KEY=VALUE ...]"""

import gc
import os
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

from jaxmarl_lab.cli import run_command

MULTIRUN = ("-m", "--multirun")


def _on_hosts(given: dict[str, Any], multirun: bool) -> None:
    from jaxmarl_lab.config.schema import ClusterSettings
    from jaxmarl_lab.config.validate import validate
    from jaxmarl_lab.training import data_parallel, hosts, multi_host

    settings = validate(ClusterSettings, given)
    given = {key: value for key, value in given.items() if key not in ClusterSettings.model_fields}
    if (count := hosts.expected(settings)) == 1:
        return _train(given, multirun)
    data_parallel.request_devices(min(multi_host.devices_wanted(given) // count, 256))
    multi_host.work(settings, given | {"-m": multirun}, partial(_train, given, multirun))


def _train(given: dict[str, Any], multirun: bool) -> None:
    from envs_native.settings import user_path
    from jaxmarl_lab.config.grid import split_sweeps
    from jaxmarl_lab.storage.folder import RunFolder
    from jaxmarl_lab.training.launch import train
    from jaxmarl_lab.training.sweeps import sweep

    grid, given = split_sweeps(given) if multirun else ({}, given)
    if grid or ("resume" in given and RunFolder(user_path(given["resume"])).sweep.is_file()):
        sweep(grid, overrides=given)
    else:
        train(given)


def main(words: Sequence[str]) -> int:
    others = [word for word in words if word not in MULTIRUN]
    status = run_command(partial(_on_hosts, multirun=len(others) < len(words)), "train", others)
    if hosts := sys.modules.get("jaxmarl_lab.training.hosts"):
        hosts.leave(status)
    return status


if __name__ == "__main__":
    gc.set_threshold(100_000)  # imports and tracing make millions of objects that stay, and collecting takes seconds
    os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")  # source lines take a tenth of the tracing
    sys.exit(main(sys.argv[1:]))
