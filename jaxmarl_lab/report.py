"""python -m jaxmarl_lab.report runs=[DIR,DIR] out=DIR [metric=NAME]"""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxmarl_lab.cli import run_command


def _folders(text: str) -> list[str]:
    """Paths are taken literally, so a comma parts two only after the name of one that exists."""

    def exists(name: str) -> bool:
        return os.path.isdir(os.path.expanduser(name))  # noqa: PTH111, PTH112 (these take any text)

    if exists(text) or not (text.startswith("[") and text.endswith("]")):
        return [text]
    pieces = text[1:-1].split(",")
    found = list[str]()
    while pieces:
        joined = (",".join(pieces[:count]) for count in range(1, len(pieces) + 1))
        options = (
            (count, name) for count, whole in enumerate(joined, 1) for name in (whole, whole.strip().strip("'\""))
        )
        count, name = next((option for option in options if exists(option[1])), (1, pieces[0].strip()))
        found = found + [name] * bool(name)
        pieces = pieces[count:]
    return found


def _report(given: dict[str, Any]) -> None:
    from envs_native import InputError
    from jaxmarl_lab.config.schema import ReportSettings
    from jaxmarl_lab.config.validate import keys_of, refuse_unknown, validate
    from jaxmarl_lab.reports.writing import compare

    refuse_unknown(given, keys_of(ReportSettings))
    options = validate(ReportSettings, given)
    if options.runs is None or options.out is None:
        raise InputError("Give runs=[DIR,DIR], or a folder that holds runs, and out=DIR, a new folder for the report.")
    compare([Path(name) for name in _folders(options.runs)], options.out, options.metric, checkpoint=options.checkpoint)


def main(words: Sequence[str]) -> int:
    return run_command(_report, "report", words)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
