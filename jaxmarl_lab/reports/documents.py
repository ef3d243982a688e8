"""A study's table as CSV, Markdown and LaTeX, and its page. Names come from users, and stay text in each."""

import base64
import csv
import html
import io
import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from envs_native.tables.rows import as_text
from jaxmarl_lab.analysis.statistics import mean_and_stderr
from jaxmarl_lab.reports.study import Comparison, Study

HEADER = ("task", "metric", "method", "steps", "seeds", "IQM", "95% interval", "mean ± s.e.")
NUMERIC = 3  # the first column of figures
LATEX = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {"[": "{[}", "*": "{*}", "±": r"$\pm$"}
LATEX |= {
    sign: f"\\text{name}{{}}"
    for sign, name in zip("\\~^<>|", ("backslash", "asciitilde", "asciicircum", "less", "greater", "bar"), strict=True)
}
PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Comparison of runs</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; }}
table {{ border-collapse: collapse; display: block; overflow-x: auto; font-variant-numeric: tabular-nums; }}
th, td {{ padding: .25rem .7rem; border-bottom: 1px solid #ddd; text-align: left; }}
.figures :is(th, td):nth-child(n+4) {{ text-align: right; white-space: nowrap; }}
figure {{ margin: 2rem 0; }} img {{ max-width: 100%; }} figcaption {{ color: #555; }}
.note {{ background: #fff4d6; border-left: 4px solid #e69f00; padding: .4rem .8rem; }}
</style>
<h1>Comparison of runs</h1>
{notes}
<p>Each seed counts once, with its {weights} weights on the test episodes. IQM: the mean of the middle half.</p>
{table}
{figures}
<h2>Runs</h2>
{runs}
</html>
"""


class Line(NamedTuple):
    task: str
    metric: str
    method: str
    seeds: int
    iqm: float
    iqm_low: float
    iqm_high: float
    mean: float
    stderr: float
    steps: str  # over several tasks, the least and the most


def table_lines(comparisons: Iterable[Comparison]) -> list[Line]:
    """In each task, the best method first."""
    lines = []
    for each in comparisons:
        for method, strata in each.scores.items():
            means, errors = zip(*map(mean_and_stderr, strata), strict=True)
            iqm, low, high = map(float, each.iqm[method])
            mean, stderr = float(sum(means)) / len(strata), math.hypot(*errors, *each.noise[method]) / len(strata)
            steps = " to ".join(map(str, sorted({min(each.steps[method]), max(each.steps[method])})))
            lines.append(
                Line(each.label, each.axis, method, sum(map(len, strata)), iqm, low, high, mean, stderr, steps)
            )
    return lines


def shown(line: Line) -> list[str]:
    """Its cells, to the digits that its error allows."""
    digits = f"z.{min(6, max(0, 1 - math.floor(math.log10(line.stderr))))}f" if line.stderr > 1e-9 else ".4g"
    interval = "n/a" if math.isnan(line.iqm_low) else f"{line.iqm_low:{digits}} to {line.iqm_high:{digits}}"
    error = "" if math.isnan(line.stderr) else f" ± {line.stderr:{digits}}"
    steps = re.sub(r"\d+", lambda number: f"{int(number[0]):,}", line.steps)
    figures = f"{line.iqm:{digits}}", interval, f"{line.mean:{digits}}{error}"
    return [line.task, line.metric, line.method, steps, str(line.seeds), *figures]


def as_csv(lines: Iterable[Line]) -> str:
    def cell(value: str | float) -> str:
        return as_text(value) if isinstance(value, str) else "" if math.isnan(value) else f"{value:.8g}"

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([Line._fields, *(map(cell, line) for line in lines)])  # type: ignore[arg-type]
    return text.getvalue()


def as_markdown(lines: Iterable[Line], notes: Iterable[str]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|#$&~!])", r"\\\1", " ".join(text.split()))

    rule = ["---"] * NUMERIC + ["---:"] * (len(HEADER) - NUMERIC)
    rows = [HEADER, rule, *([escaped(cell) for cell in shown(line)] for line in lines)]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + "".join(f"\n{escaped(note)}\n" for note in notes)


def as_latex(lines: Iterable[Line]) -> str:
    def row(cells: Sequence[str]) -> str:
        texts = ["".join(LATEX.get(sign, sign) for sign in " ".join(cell.split())) for cell in cells]
        return " & ".join(texts[:NUMERIC] + [text.replace("-", "$-$") for text in texts[NUMERIC:]]) + r" \\"

    opening = [r"% Needs \usepackage{booktabs}.", r"\begin{tabular}{lllrrrrr}", r"\toprule", row(HEADER), r"\midrule"]
    return "\n".join([*opening, *(row(shown(line)) for line in lines), r"\bottomrule", r"\end{tabular}", ""])


def as_page(study: Study, lines: Iterable[Line], pictures: Iterable[tuple[str, bytes, int]]) -> str:
    """`pictures` are captions, PNG files, and the widths to show them at."""

    def table(kind: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
        tagged = [("th", header), *(("td", row) for row in rows)]
        body = ("".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) for tag, row in tagged)
        return f'<table class="{kind}">\n' + "".join(f"<tr>{row}</tr>\n" for row in body) + "</table>"

    runs = [
        (task.label, method, run, ", ".join(str(trial.seed) for trial in trials if trial.run == run))
        for task in study.tasks
        for method, trials in task.methods.items()
        for run in dict.fromkeys(trial.run for trial in trials)
    ]
    return PAGE.format(
        weights=study.weights,
        notes="\n".join(f'<p class="note">{html.escape(note)}</p>' for note in study.notes),
        table=table("figures", HEADER, map(shown, lines)),
        figures="\n".join(
            f'<figure><img width="{width}" alt="{html.escape(caption)}" src="data:image/png;base64,'
            f'{base64.b64encode(png).decode()}"><figcaption>{html.escape(caption)}</figcaption></figure>'
            for caption, png, width in pictures
        ),
        runs=table("runs", ("task", "method", "run", "seeds"), runs),
    )
