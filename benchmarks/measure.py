"""One part of one case, measured in this process and printed as JSON. `python -m benchmarks` calls it."""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.cases import CASES, CommandCase, EnvCase, RaceCase, TrainingCase
from benchmarks.common import EFFORTS, Figures


def measure(name: str, effort: str, part: str, seeds: str | None = None) -> Figures:
    case = CASES[name]
    if seeds and isinstance(case, TrainingCase):
        case = replace(case, keys={**case.keys, "seeds": seeds})
    if isinstance(case, CommandCase | RaceCase):
        from benchmarks import commands  # and no device here, which the command will want

        if isinstance(case, RaceCase):
            return commands.race(case, EFFORTS[effort])
        return commands.command(case, EFFORTS[effort], Path(os.environ["JAX_COMPILATION_CACHE_DIR"]))

    from benchmarks import programs

    if isinstance(case, TrainingCase) and part == "cached":
        return {"cached_compile_s": programs.compile_seconds(case)}
    if isinstance(case, EnvCase):
        return programs.stepping(case, EFFORTS[effort]) | {"device": programs.device()}
    return programs.training(case, EFFORTS[effort]) | {"device": programs.device()}


if __name__ == "__main__":
    from envs_native import InputError

    try:
        print(json.dumps(measure(*sys.argv[1:])))
    except (InputError, RuntimeError) as error:
        sys.exit(str(error))
