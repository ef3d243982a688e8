"""python -m jaxmarl_lab.evaluate run=DIR [KEY=VALUE ...]"""

import sys
from collections.abc import Sequence
from typing import Any

from jaxmarl_lab.cli import run_command


def _evaluate(given: dict[str, Any]) -> None:
    from jaxmarl_lab.display.terminal import Display
    from jaxmarl_lab.runs.evaluations import evaluate_without_run
    from jaxmarl_lab.runs.run import Run, open_trained

    if "run" in given:
        summary = Run(given.pop("run")).evaluate(overrides=given)
    else:
        summary = evaluate_without_run(given, open_trained)
    display = Display()
    display.table(summary)
    for key in ("render", "out"):
        if given.get(key, "null") != "null":
            display.say(f"Wrote {given[key]}")


def main(words: Sequence[str]) -> int:
    return run_command(_evaluate, "evaluate", words)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
