"""What the commands share: reading `key=value` words, and turning errors into a message and an exit status."""

import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any


def run_command(action: Callable[[dict[str, Any]], object], command: str, words: Sequence[str]) -> int:
    """Status 2 for bad input, 1 for a run that could not go on, and 128 plus the number of a signal."""
    try:
        # Imported here, so that Ctrl-C during these slow imports ends quietly too.
        from envs_native import InputError
        from jaxmarl_lab.cli.usage import usage
        from jaxmarl_lab.config.sources import flatten
        from jaxmarl_lab.runtime.errors import RunError

        try:
            if {"--help", "-h"} & set(words):
                print(usage(command))
            else:
                action(flatten(_pairs(words, InputError)))
        except (InputError, RunError, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt as interrupt:
        print(str(interrupt) or "Stopped.", file=sys.stderr)
        return 128 + getattr(interrupt, "signal", signal.SIGINT)
    return 0


def _pairs(words: Sequence[str], error: type[Exception]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not equals or not key or key.startswith("-"):
            raise error(f"Expected key=value, such as algo=dgn, not {word!r}. --help lists the keys.")
        key = key.lstrip("+")  # Hydra's way to add a key; every key exists here already
        if not value:
            raise error(f"{key}= needs a value.")
        if key in pairs:
            raise error(f"{key} is given twice.")
        pairs[key] = value
    return pairs
