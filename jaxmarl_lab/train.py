"""python -m jaxmarl_lab.train [-m] algo=NAME [KEY=VALUE ...]"""

import gc
import sys
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from jaxmarl_lab.cli import run_command

MULTIRUN = ("-m", "--multirun")


def _on_hosts(given: dict[str, Any], multirun: bool, started_ns: int) -> None:
    from jaxmarl_lab.config.schema import ClusterSettings
    from jaxmarl_lab.config.validate import validate
    from jaxmarl_lab.runner import crew, hosts, splitting, traces

    if started_ns:
        traces.enable(started_ns)
    settings = validate(ClusterSettings, given)
    given = {key: value for key, value in given.items() if key not in ClusterSettings.model_fields}
    if (count := hosts.expected(settings)) == 1:
        return _train(given, multirun)
    splitting.request_devices(min(crew.devices_wanted(given) // count, 256))
    crew.work(settings, given | {"-m": multirun}, partial(_train, given, multirun))


def _train(given: dict[str, Any], multirun: bool) -> None:
    from envs_native.settings import user_path
    from jaxmarl_lab.config.grid import split_sweeps
    from jaxmarl_lab.runner.folder import RunFolder
    from jaxmarl_lab.runner.launch import train
    from jaxmarl_lab.runner.sweeps import sweep

    grid, given = split_sweeps(given) if multirun else ({}, given)
    if grid or ("resume" in given and RunFolder(user_path(given["resume"])).sweep.is_file()):
        sweep(grid, overrides=given)
    else:
        train(given)


def main(words: Sequence[str], started_ns: int = 0) -> int:
    others = [word for word in words if word not in MULTIRUN]
    status = run_command(partial(_on_hosts, multirun=len(others) < len(words), started_ns=started_ns), "train", others)
    if hosts := sys.modules.get("jaxmarl_lab.runner.hosts"):
        hosts.leave(status)
    return status


if __name__ == "__main__":
    gc.set_threshold(100_000)  # imports and tracing make millions of objects that stay, and collecting takes seconds
    sys.exit(main(sys.argv[1:], started_ns=time.time_ns()))
