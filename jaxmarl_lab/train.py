"""python -m jaxmarl_lab.train [-m] algo=NAME [KEY=VALUE ...]"""

import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from jaxmarl_lab.cli import run_command

MULTIRUN = ("-m", "--multirun")


def _train(given: dict[str, Any], multirun: bool) -> None:
    from jaxmarl_lab.config.grid import split_sweeps
    from jaxmarl_lab.runner.folder import RunFolder
    from jaxmarl_lab.runner.launch import train
    from jaxmarl_lab.runner.sweeps import sweep

    grid, given = split_sweeps(given) if multirun else ({}, given)
    if grid or ("resume" in given and RunFolder(Path(os.path.expanduser(given["resume"]))).sweep.is_file()):  # noqa: PTH111
        sweep(grid, overrides=given)
    else:
        train(given)


def main(words: Sequence[str]) -> int:
    others = [word for word in words if word not in MULTIRUN]
    return run_command(partial(_train, multirun=len(others) < len(words)), "train", others)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
