"""python -m jaxmarl_lab.export run=DIR out=DIR [KEY=VALUE ...]"""

import sys
from collections.abc import Sequence
from typing import Any

from jaxmarl_lab.cli import run_command


def _export(given: dict[str, Any]) -> None:
    from envs_native import InputError
    from jaxmarl_lab.config.schema import ExportSettings
    from jaxmarl_lab.config.validate import keys_of, refuse_unknown
    from jaxmarl_lab.runner.run import Run

    refuse_unknown(given, keys_of(ExportSettings))
    if not {"run", "out"} <= given.keys():
        raise InputError("Give run=DIR, the run to export, and out=DIR, a new folder for its submission.")
    seed = Run(given.pop("run")).export(**given)
    print(f"Wrote the {given.get('checkpoint', 'best')} weights of seed {seed} to {given['out']}")


def main(words: Sequence[str]) -> int:
    return run_command(_export, "export", words)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
