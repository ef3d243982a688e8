"""python -m jaxmarl_lab.export run=DIR out=DIR [KEY=VALUE ...]"""

import sys
from collections.abc import Sequence
from typing import Any

from jaxmarl_lab.cli import run_command


def _export(given: dict[str, Any]) -> None:
    from envs_native import InputError
    from jaxmarl_lab.config.schema import ExportSettings
    from jaxmarl_lab.config.validate import keys_of, refuse_unknown, validate
    from jaxmarl_lab.evaluation.episodes import baseline_named
    from jaxmarl_lab.runs.evaluations import env_without_run
    from jaxmarl_lab.runs.exports import export_answers
    from jaxmarl_lab.runs.run import Run

    refuse_unknown([key for key in given if "." not in key], keys_of(ExportSettings))
    if "out" not in given or ("run" in given) == ("policy" in given) or not {"run", "env.name"} & given.keys():
        raise InputError("Give run=DIR, the run to export (or env=NAME policy=NAME), and out=DIR, a new folder.")
    if "run" in given:
        seed = Run(given.pop("run")).export(given["out"], given)
        print(f"Exported the {given.get('checkpoint', 'best')} weights of seed {seed} to {given['out']}")
    else:
        env = env_without_run(given, ExportSettings)[0]
        options = validate(ExportSettings, given)
        export_answers(env, baseline_named(env, options.policy), None, options)
        print(f"Exported the answers of {options.policy} to {given['out']}")


def main(words: Sequence[str]) -> int:
    return run_command(_export, "export", words)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
