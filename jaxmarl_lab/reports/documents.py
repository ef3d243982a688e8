"""A report's table as CSV, Markdown and LaTeX, and its page. Names come from users, and stay text in each."""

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
from jaxmarl_lab.display.notebook import html_row
from jaxmarl_lab.reports.comparison import FEW_SEEDS, MARK, Comparison, Results, marked

HEADER = ("task", "metric", "method", "steps", "seeds", "IQM", "95% interval", "mean ± s.e.")
NUMERIC = 3  # the first column of figures
LATEX = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {"[": "{[}", "*": "{*}", "±": r"$\pm$"}
LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", MARK: r"\dag{}"}
PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Comparison of runs</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; }}
table {{ border-collapse: collapse; display: block; overflow-x: auto; font-variant-numeric: tabular-nums; }}
th, td {{ padding: .25rem .7rem; border-bottom: 1px solid #ddd; text-align: left; }}
.figures :is(th, td):nth-child(n+4), .scores :is(th, td):nth-child(n+3) {{ text-align: right; white-space: nowrap; }}
figure {{ margin: 2rem 0; }} img {{ max-width: 100%; }} figcaption {{ color: #555; }}
.note {{ background: #fff4d6; border-left: 4px solid #e69f00; padding: .4rem .8rem; }}
</style>
<h1>Comparison of runs</h1>
{notes}
<p>Each seed counts once, with its {weights} weights on the test episodes. IQM: the mean of the middle half.</p>
{scores}
{table}
{figures}
<h2>Runs</h2>
{runs}
</html>
"""


class ScoreRow(NamedTuple):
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
    too_few_seeds: bool


def table_rows(comparisons: Iterable[Comparison]) -> list[ScoreRow]:
    """In each task the best method first, unless an order was given."""
    lines = []
    for each in comparisons:
        for method, strata in each.scores.items():
            means, errors = zip(*map(mean_and_stderr, strata), strict=True)
            iqm, low, high = map(float, each.iqm[method])
            mean = float(sum(means)) / len(strata)
            stderr = math.hypot(*errors, *each.noise[method]) / len(strata)
            steps = " to ".join(map(str, sorted({min(each.steps[method]), max(each.steps[method])})))
            seeds = sum(map(len, strata))
            few = each.too_few_seeds(method)
            lines.append(ScoreRow(each.label, each.axis, method, seeds, iqm, low, high, mean, stderr, steps, few))
    return lines


def shown(line: ScoreRow) -> list[str]:
    """Its cells, to the digits that its error allows."""
    digits = f"z.{min(6, max(0, 1 - math.floor(math.log10(line.stderr))))}f" if line.stderr > 1e-9 else ".4g"
    interval = "n/a" if math.isnan(line.iqm_low) else f"{line.iqm_low:{digits}} to {line.iqm_high:{digits}}"
    error = "" if math.isnan(line.stderr) else f" ± {line.stderr:{digits}}"
    steps = re.sub(r"\d+", lambda number: f"{int(number[0]):,}", line.steps)
    iqm, mean = (marked(text, line.too_few_seeds) for text in (f"{line.iqm:{digits}}", f"{line.mean:{digits}}{error}"))
    return [line.task, line.metric, line.method, steps, str(line.seeds), iqm, interval, mean]


def csv_table(rows: Iterable[Sequence[str | float]]) -> str:
    def cell(value: str | float) -> str:
        if isinstance(value, str):
            return as_text(value)
        return "" if math.isnan(value) else f"{value:.8g}"

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([cell(value) for value in row] for row in rows)
    return text.getvalue()


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#$&~!])", r"\\\1", " ".join(text.split()))


def markdown_table(cells: Sequence[Sequence[str]], first_figure: int) -> str:
    """Of `cells` that are Markdown already, with the header first."""
    header, *rows = cells
    rule = ["---"] * first_figure + ["---:"] * (len(header) - first_figure)
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))


def latex_text(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(LATEX))


def latex_figure(text: str) -> str:
    return latex_text(text).replace("-", "$-$")


def latex_table(cells: Sequence[Sequence[str]], first_figure: int) -> str:
    """Of `cells` that are LaTeX already, with the header first."""
    header, *rows = (" & ".join(row) + r" \\" for row in cells)
    columns = "l" * first_figure + "r" * (len(cells[0]) - first_figure)
    opening = [r"% Needs \usepackage{booktabs}.", rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule"]
    return "\n".join([*opening, *rows, r"\bottomrule", r"\end{tabular}", ""])


def as_csv(lines: Iterable[ScoreRow]) -> str:
    return csv_table([ScoreRow._fields, *lines])


def as_markdown(lines: Iterable[ScoreRow], notes: Iterable[str]) -> str:
    rows = [[markdown_text(cell) for cell in shown(line)] for line in lines]
    return markdown_table([HEADER, *rows], NUMERIC) + "".join(f"\n{markdown_text(note)}\n" for note in notes)


def as_latex(lines: Sequence[ScoreRow]) -> str:
    rows = [
        [*map(latex_text, row[:NUMERIC]), *map(latex_figure, row[NUMERIC:])] for row in (HEADER, *map(shown, lines))
    ]
    return latex_table(rows, NUMERIC) + f"% {FEW_SEEDS}.\n" * any(line.too_few_seeds for line in lines)


def as_page(
    results: Results, scores: str, lines: Iterable[ScoreRow], pictures: Iterable[tuple[str, bytes, int]]
) -> str:
    """`scores` is HTML. `pictures` are captions, PNG files, and the widths to show them at."""

    def table(kind: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
        body = [html_row("th", header), *(html_row("td", row) for row in rows)]
        return "\n".join([f'<table class="{kind}">', *body, "</table>"])

    runs = [
        (task.label, method, run, ", ".join(str(result.seed) for result in seeds if result.run == run))
        for task in results.tasks
        for method, seeds in task.methods.items()
        for run in dict.fromkeys(result.run for result in seeds)
    ]
    return PAGE.format(
        weights=results.weights,
        scores=scores,
        notes="\n".join(f'<p class="note">{html.escape(note)}</p>' for note in results.notes),
        table=table("figures", HEADER, map(shown, lines)),
        figures="\n".join(
            f'<figure><img width="{width}" alt="{html.escape(caption)}" src="data:image/png;base64,'
            f'{base64.b64encode(png).decode()}"><figcaption>{html.escape(caption)}</figcaption></figure>'
            for caption, png, width in pictures
        ),
        runs=table("runs", ("task", "method", "run", "seeds"), runs),
    )
