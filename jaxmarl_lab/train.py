"""python -m jaxmarl_lab.train algo=NAME [KEY=VALUE ...]"""

import sys
from collections.abc import Sequence
from typing import Any

from jaxmarl_lab.cli import run_command


def _train(given: dict[str, Any]) -> None:
    from jaxmarl_lab.runner.launch import train

    train(given)


def main(words: Sequence[str]) -> int:
    return run_command(_train, "train", words)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
