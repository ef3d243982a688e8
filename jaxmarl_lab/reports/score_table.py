"""The table of tasks by methods: means with their standard errors, and each row's best in bold."""

import html
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from jaxmarl_lab.reports import documents
from jaxmarl_lab.reports.comparison import FEW_SEEDS, Comparison
from jaxmarl_lab.reports.documents import ScoreRow

LABELS = ("task", "metric")
CAPTION = "Mean ± standard error. The best mean of each row is in bold, however small its lead."


class TaskRow(NamedTuple):
    task: str
    metric: str
    cells: dict[str, ScoreRow]  # by method
    best: list[str]  # none where there is nothing to compare


class ScoreTable(NamedTuple):
    methods: list[str]
    rows: list[TaskRow]

    @classmethod
    def of(cls, methods: Sequence[str], comparisons: Iterable[Comparison]) -> "ScoreTable":
        rows = []
        for each in comparisons:
            cells = {line.method: line for line in documents.table_rows([each])}
            top = max(each.sign * line.mean for line in cells.values())
            best = [name for name, line in cells.items() if math.isclose(each.sign * line.mean, top)]
            rows.append(TaskRow(each.label, each.axis, cells, best if len(cells) > 1 else []))
        return cls([name for name in methods if any(name in row.cells for row in rows)], rows)

    @property
    def caption(self) -> str:
        few = any(line.too_few_seeds for row in self.rows for line in row.cells.values())
        return f"{CAPTION} {FEW_SEEDS}." if few else CAPTION

    def as_markdown(self) -> str:
        cells = self._cells(documents.markdown_text, documents.markdown_text, "**{}**".format)
        return f"{documents.markdown_table(cells, len(LABELS))}\n{self.caption}\n"

    def as_latex(self) -> str:
        cells = self._cells(documents.latex_text, documents.latex_figure, r"{{\bfseries\boldmath {}}}".format)
        return f"{documents.latex_table(cells, len(LABELS))}% {self.caption}\n"

    def as_html(self) -> str:
        header, *rows = self._cells(html.escape, html.escape, "<b>{}</b>".format)
        tagged = [("th", header), *(("td", row) for row in rows)]
        lines = ["<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in row) + "</tr>" for tag, row in tagged]
        return "\n".join(['<table class="scores">', *lines, "</table>", f"<p>{html.escape(self.caption)}</p>"])

    def as_csv(self) -> str:
        """The means, and the names of the methods that the other forms mark."""
        lines: list[list[str | float]] = []
        for row in self.rows:
            means = [row.cells[name].mean if name in row.cells else math.nan for name in self.methods]
            few = [name for name in self.methods if name in row.cells and row.cells[name].too_few_seeds]
            lines.append([row.task, row.metric, *means, "; ".join(row.best), "; ".join(few)])
        return documents.csv_table([[*LABELS, *self.methods, "best", "too_few_seeds"], *lines])

    def _cells(
        self, text: Callable[[str], str], figure: Callable[[str], str], bold: Callable[[str], str]
    ) -> list[list[str]]:
        """With the header first."""

        def cell(row: TaskRow, method: str) -> str:
            shown = figure(documents.shown(row.cells[method])[-1]) if method in row.cells else ""
            return bold(shown) if method in row.best else shown

        rows = [[text(row.task), text(row.metric), *(cell(row, name) for name in self.methods)] for row in self.rows]
        return [[text(name) for name in (*LABELS, *self.methods)], *rows]
