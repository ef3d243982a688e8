"""python -m jaxmarl_lab.report runs=[DIR,DIR] out=DIR [metric=NAME]"""

import sys
from collections.abc import Sequence
from typing import Any

from jaxmarl_lab.cli import run_command


def _report(given: dict[str, Any]) -> None:
    from envs_native import InputError
    from jaxmarl_lab.config.labels import paths_in
    from jaxmarl_lab.config.schema import ReportSettings
    from jaxmarl_lab.config.validate import keys_of, refuse_unknown, validate
    from jaxmarl_lab.reports.writing import compare

    refuse_unknown(given, keys_of(ReportSettings))
    options = validate(ReportSettings, given)
    if options.runs is None or options.out is None:
        raise InputError("Give runs=[DIR,DIR], or a folder that holds runs, and out=DIR, a new folder for the report.")
    baselines = paths_in(options.baselines) if options.baselines else []
    compare(paths_in(options.runs), baselines=baselines, **options.model_dump(exclude={"runs", "baselines"}))


def main(words: Sequence[str]) -> int:
    return run_command(_report, "report", words)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
