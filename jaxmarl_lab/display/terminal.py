"""What the terminal shows: progress, and the table of figures."""

import math
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from jaxmarl_lab.evaluation.summary import Summary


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
        force = False if in_notebook() else None
        self._console = _Console(
            quiet=quiet, markup=False, highlight=False, emoji=False, force_jupyter=force, force_terminal=force
        )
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
            width = len(f"{total:,}")
            self.say(f"step {step:>{width},}/{total:,}  {seconds:5.0f} s  {'  '.join(parts)}")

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
        if line := heading(summary):
            self.say(f"\n{line}")
        self.rows(*tabulate(summary), 1)
        for line in remarks(summary):
            self._console.print(line, style="bold red" if line.startswith("WARNING") else None, soft_wrap=True)

    def side_by_side(self, runs: Mapping[str, tuple[Summary, Sequence[str]]]) -> None:
        """A row for each run, by its label, with its metrics of these names."""
        names = list(dict.fromkeys(name for _, names in runs.values() for name in names))
        rows = []
        for label, (summary, _) in runs.items():
            weights = summary.get("latest", {}), summary["metrics"]
            figures = [_figure(own[name]) if name in own else "" for name in names for own in weights]
            rows.append([label, *figures, _best_step(summary)])
        columns = [f"{name}, {which}" for name in names for which in ("last", "best")]
        self.rows(["run", *columns, "best's step"], rows, 1)
        self.say("The last and the best weights on the test episodes: mean ± standard error over seeds and episodes.")
        for label, (summary, _) in runs.items():
            for line in filter(None, [heading(summary), *alarms(summary)]):
                self.say(f"{label}: {line}")


def heading(summary: Summary) -> str:
    """What stands above the final table, if anything."""
    seen = "Scores on training data: training or the choice of weights saw some of these cases."
    return seen if summary.get("on_training_data") else ""


def tabulate(summary: Summary) -> tuple[list[str], list[list[str]]]:
    """The header and the rows of the final table."""
    name = summary["algo"] + " refined" * ("refine" in summary)
    own = {name: summary["metrics"]}
    if "latest" in summary:
        own = {f"{name}, last": summary["latest"], f"{name}, best": summary["metrics"]}
    columns = own | summary["baselines"]
    rows = [[metric, *(_figure(figures[metric]) for figures in columns.values())] for metric in summary["metrics"]]
    return ["metric", *columns], rows


def remarks(summary: Summary) -> list[str]:
    """What stands under that table."""
    lines = [_method(summary)]
    if "best_step" in summary:
        trained = summary["timing"]["env_steps"]
        lines.append(
            f"The best weights, chosen on validation episodes, are of step {_best_step(summary)} of {trained:,}."
        )
    if "opponent" in summary:
        lines.append(_verdict(summary))
    return lines + alarms(summary)


def alarms(summary: Summary) -> list[str]:
    return [
        f"Seed {case['seed']} diverged by step {case['step']:,}, and counts with its weights from before."
        for case in summary["diverged"]
    ] + [f"WARNING: {warning}" for warning in summary.get("warnings", ())]


def _figure(figure: Mapping[str, float | None]) -> str:
    mean = figure["mean"]
    stderr = figure["stderr"]
    if mean is None:
        return "n/a"
    if not stderr:
        return f"{mean:.4g}"
    if max(abs(mean), stderr) < 1e-3:
        return f"{mean:z.3g} ± {stderr:.2g}"
    decimals = min(5, max(0, 1 - math.floor(math.log10(stderr))))
    return f"{mean:z.{decimals}f} ± {stderr:.{decimals}f}"


def _best_step(summary: Summary) -> str:
    """Over several seeds, the range."""
    steps = summary.get("best_step", ())
    return " to ".join(f"{step:,}" for step in sorted({min(steps), max(steps)})) if steps else ""


def _verdict(summary: Summary) -> str:
    score = summary["metrics"]["match_score"]
    low, high = score["interval"]
    whose = "the best weights' " * ("latest" in summary)
    games = summary["episodes"] * len(summary["seeds"])
    distinct = f", from {score['distinct_games']} distinct games of {games}" if "distinct_games" in score else ""
    return (
        f"Against {summary['opponent']}, in both seats: {whose}match score {score['mean']:.3f} "
        f"(a draw is a half), 95% interval {low:.3f} to {high:.3f}{distinct}."
    )


def _method(summary: Summary) -> str:
    seeds = len(summary["seeds"])
    spread = f"{seeds} {summary['stderr_over']} (baselines: over episodes)" if seeds > 1 else "episodes"
    weights = f"{summary['checkpoint']} checkpoint, " if summary["checkpoint"] and "latest" not in summary else ""
    about = f" ({summary['about']})" if "about" in summary else ""
    refined = f", refined with {summary['refine']} search steps" if "refine" in summary else ""
    episodes = f"{summary['episodes']} episodes" if summary["episodes"] > 1 else "episode"
    return (
        f"Mean ± standard error over {spread}; the same {episodes} in each column.\n"
        f"{summary['env']}{about}, {summary['simulator']} simulator; {weights}{summary['actions']} actions{refined}."
    )
