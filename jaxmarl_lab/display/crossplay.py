"""A cross-play table in the terminal."""

from collections.abc import Mapping
from typing import Any

from jaxmarl_lab.display.terminal import Display

MOST_SHOWN = 16  # policies
FIGURES = ("pairs", "mean", "std", "min", "max")


def show_cross_play(found: Mapping[str, Any], display: Display) -> None:
    def shown(value: float | None) -> str:
        return "n/a" if value is None else f"{value:.4g}"

    labels = found["labels"]
    if len(labels) <= MOST_SHOWN:
        rows = zip(labels, found["metrics"][found["metric"]]["mean"], strict=True)
        display.rows([found["metric"], *labels], ([label, *map(shown, row)] for label, row in rows), 1)
    else:
        display.say(f"For the table of all {len(labels)} seeds, give out= or render=.")
    agents = ", ".join(map(str, found["row_agents"]))
    display.say(
        f"The row's {found['checkpoint']} weights play agent{'s' * (',' in agents)} {agents}, and the column's the "
        f"rest; each pair plays the same {found['episodes']} test episodes of {found['env']}."
    )
    lines = [
        [" with ".join(line["runs"]), line["play"], *(shown(line[name]) for name in FIGURES)]
        for line in found["summary"]
    ]
    display.rows(["run", "play", *FIGURES], lines, 2)
    display.say("std is the standard deviation over pairs, and no standard error: pairs share their seeds.")
