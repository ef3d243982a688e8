"""What the terminal shows: progress, and the table of figures."""

import math
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from jaxmarl_lab.runner.summary import Summary


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Train on in silence, as after `train | head`; the default is to exit."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


def in_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


class Display:
    """A live bar on a terminal, and a plain line for each evaluation anywhere else."""

    def __init__(self, quiet: bool = False) -> None:
        plain: dict[str, Any] = {"force_jupyter": False, "force_terminal": False} if in_notebook() else {}
        self._console = _Console(quiet=quiet, markup=False, highlight=False, emoji=False, **plain)
        if not self._console.is_terminal:
            self._console.width = 200
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}"),
            progress.BarColumn(bar_width=None),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(compact=True),
            progress.TextColumn("{task.fields[figures]}", markup=False),
            console=self._console,
            transient=True,
            refresh_per_second=4,
        )
        self._task = self._bar.add_task("", total=None, figures="")
        self._live = self._console.is_interactive and not quiet

    def __enter__(self) -> Self:
        if self._live:
            self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._live:
            self._bar.stop()

    def say(self, line: str) -> None:
        self._console.print(line, soft_wrap=True)

    def phase(self, name: str) -> None:
        self._bar.update(self._task, description=name)
        if not self._live:
            self.say(f"{name}...")

    def advance(self, step: int, total: int) -> None:
        self._bar.update(self._task, completed=step, total=total)

    def evaluated(self, step: int, total: int, seconds: float, figures: Mapping[str, float]) -> None:
        parts = [f"{name} {value:.4g}" for name, value in figures.items()]
        self._bar.update(self._task, figures="  ".join(parts[:2]))
        if not self._live:
            self.say(f"step {step:>{len(f'{total:,}')},}/{total:,}  {seconds:5.0f} s  {'  '.join(parts)}")

    def rows(self, header: Sequence[str], rows: Iterable[Sequence[str]], first_figure: int) -> None:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for at, name in enumerate(header):
            table.add_column(Text(name), justify="left" if at < first_figure else "right", overflow="fold")
        for row in rows:
            table.add_row(*map(Text, row))
        self.say("")
        self._console.print(table)
        self.say("")

    def table(self, summary: Summary) -> None:
        self.rows(*tabulate(summary), 1)
        for line in remarks(summary):
            self._console.print(line, style="bold red" if line.startswith("WARNING") else None, soft_wrap=True)

    def side_by_side(self, runs: Mapping[str, tuple[Summary, Sequence[str]]]) -> None:
        """A row for each run, by its label, with its metrics of these names."""
        names = list(dict.fromkeys(name for _, names in runs.values() for name in names))
        rows = (
            [label, *(_figure(summary["metrics"][name]) if name in summary["metrics"] else "" for name in names)]
            for label, (summary, _) in runs.items()
        )
        self.rows(["run", *names], rows, 1)
        self.say("Best checkpoints on the test episodes: mean ± standard error over seeds, or with one over episodes.")
        for label, (summary, _) in runs.items():
            for line in alarms(summary):
                self.say(f"{label}: {line}")


def tabulate(summary: Summary) -> tuple[list[str], list[list[str]]]:
    """The header and the rows of the final table."""
    columns = {summary["algo"] + " refined" * ("refine" in summary): summary["metrics"], **summary["baselines"]}
    rows = [[metric, *(_figure(figures[metric]) for figures in columns.values())] for metric in summary["metrics"]]
    return ["metric", *columns], rows


def remarks(summary: Summary) -> list[str]:
    """What stands under that table."""
    return [_method(summary), *([_verdict(summary)] if "opponent" in summary else []), *alarms(summary)]


def alarms(summary: Summary) -> list[str]:
    return [
        f"Seed {case['seed']} diverged by step {case['step']:,}, and counts with its weights from before."
        for case in summary["diverged"]
    ] + [f"WARNING: {warning}" for warning in summary.get("warnings", ())]


def _figure(figure: Mapping[str, Any]) -> str:
    mean, stderr = figure["mean"], figure["stderr"]
    if mean is None:
        return "n/a"
    if not stderr:
        return f"{mean:.4g}"
    decimals = min(5, max(0, 1 - math.floor(math.log10(stderr))))
    return f"{mean:z.{decimals}f} ± {stderr:.{decimals}f}"


def _verdict(summary: Summary) -> str:
    score = summary["metrics"]["match_score"]
    low, high = score["interval"]
    return (
        f"Against {summary['opponent']}, in both seats: match score {score['mean']:.3f} (a draw is a half), "
        f"95% interval {low:.3f} to {high:.3f}."
    )


def _method(summary: Summary) -> str:
    seeds = len(summary["seeds"])
    spread = f"{seeds} seeds (baselines: over episodes)" if seeds > 1 else "episodes"
    weights = f"{summary['checkpoint']} checkpoint, " if summary["checkpoint"] else ""
    about = f" ({summary['about']})" if "about" in summary else ""
    refined = f", refined with {summary['refine']} calls of the twin" if "refine" in summary else ""
    return (
        f"Mean ± standard error over {spread}; the same {summary['episodes']} episodes in each column.\n"
        f"{summary['env']}{about}, {summary['simulator']} simulator; {weights}{summary['actions']} actions{refined}."
    )
