"""python -m jaxmarl_lab.evaluate run=DIR [KEY=VALUE ...]"""

import sys
from collections.abc import Sequence
from typing import Any

from jaxmarl_lab.cli import run_command


def _evaluate(given: dict[str, Any]) -> None:
    from envs_native import InputError
    from jaxmarl_lab.config.labels import paths_in
    from jaxmarl_lab.config.schema import BestResponseSettings, CrossPlaySettings
    from jaxmarl_lab.config.validate import validate
    from jaxmarl_lab.display.crossplay import show_cross_play
    from jaxmarl_lab.display.terminal import Display
    from jaxmarl_lab.runs.evaluations import evaluate_without_run
    from jaxmarl_lab.runs.run import Run, open_trained
    from jaxmarl_lab.training.best_response import best_response
    from jaxmarl_lab.training.data_parallel import request_devices

    display = Display()
    mode = validate(CrossPlaySettings, {key: given.pop(key) for key in ("crossplay", "partners") if key in given})
    responds = validate(BestResponseSettings, {"best_response": given.pop("best_response", False)}).best_response
    if "response_steps" in given and not responds:
        raise InputError("response_steps= needs best_response=true.")
    if responds:
        if "run" not in given or mode.crossplay or mode.partners:
            raise InputError("best_response=true needs run=DIR, and does not go with cross-play.")
        request_devices(None)
        display.table(best_response(given.pop("run"), overrides=given))
    elif mode.crossplay:
        if "run" not in given:
            raise InputError("crossplay=true needs run=DIR.")
        partners = paths_in(mode.partners) if mode.partners else []
        show_cross_play(Run(given.pop("run")).crossplay(partners, overrides=given), display)
    elif mode.partners or given.keys() & {"row_agents", "metric"}:
        raise InputError("partners=, row_agents= and metric= need crossplay=true.")
    elif "run" in given:
        display.table(Run(given.pop("run")).evaluate(overrides=given))
    else:
        display.table(evaluate_without_run(given, open_trained))
    for key in ("render", "out"):
        if given.get(key, "null") != "null":
            display.say(f"Wrote {given[key]}")


def main(words: Sequence[str]) -> int:
    return run_command(_evaluate, "evaluate", words)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
