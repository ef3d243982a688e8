"""What Jupyter shows: one progress bar that is updated in place, and a Run as a table with its curves."""

import base64
import sys
import time
from collections.abc import Iterable, Mapping
from html import escape
from typing import Self

from jaxmarl_lab.display.terminal import Display, alarms, heading, in_notebook, remarks, tabulate
from jaxmarl_lab.evaluation.summary import Summary
from jaxmarl_lab.storage.folder import RunFolder

REFRESH_SECONDS = 0.5


def display_here(quiet: bool) -> Display:
    return NotebookDisplay() if in_notebook() and not quiet else Display(quiet)


class NotebookDisplay(Display):
    """Plain HTML, which needs no widget extension and survives in a saved notebook."""

    def __init__(self) -> None:
        super().__init__()
        self._phase = ""
        self._figures = ""
        self._share = 0.0
        self._shown_at = 0.0

    def __enter__(self) -> Self:
        self._handle = sys.modules["IPython"].display.display(self._content(), raw=True, display_id=True)
        return self

    def __exit__(self, kind: object = None, *error: object) -> None:
        self.phase("stopped" if kind else "done")

    def phase(self, name: str) -> None:
        self._phase = name
        self._show()

    def advance(self, step: int, total: int) -> None:
        self._share = step / total
        if time.monotonic() - self._shown_at > REFRESH_SECONDS:
            self._show()

    def evaluated(self, step: int, total: int, seconds: float, figures: Mapping[str, float]) -> None:
        parts = [f"step {step:,} of {total:,}", f"{seconds:.0f} s"]
        self._figures = ", ".join(parts + [f"{name} {value:.4g}" for name, value in figures.items()])
        self.advance(step, total)

    def table(self, summary: Summary) -> None:
        """The Run that is returned shows it, so only what must not be missed."""
        for line in filter(None, [heading(summary), *alarms(summary)]):
            self.say(line)

    def _show(self) -> None:
        self._handle.update(self._content(), raw=True)
        self._shown_at = time.monotonic()

    def _content(self) -> dict[str, str]:
        text = f"{self._phase}: {self._figures}" if self._figures else self._phase
        return {"text/plain": text, "text/html": f'<progress value="{self._share:.3f}"></progress> {escape(text)}'}


def run_as_html(title: str, folder: RunFolder) -> str:
    parts = [f"<p><b>{escape(title)}</b> in <code>{escape(str(folder.path))}</code></p>"]
    if summary := folder.read_summary():
        if line := heading(summary):
            parts.append(f"<p><b>{line}</b></p>")
        header, rows = tabulate(summary)
        lines = [html_row("th", header), *(html_row("td", row) for row in rows)]
        parts += [f"<table>{''.join(lines)}</table>", *(f"<p>{escape(line)}</p>" for line in remarks(summary))]
    else:
        parts.append(f"<p>Unfinished; saved at step {max(folder.checkpoints.steps(), default=0):,}.</p>")
    if (curves := folder.path / "curves.png").is_file():
        picture = base64.b64encode(curves.read_bytes()).decode()
        parts.append(f'<img alt="Learning curves" style="max-width:100%" src="data:image/png;base64,{picture}">')
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def html_row(tag: str, cells: Iterable[str]) -> str:
    tagged = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells)
    return f"<tr>{tagged}</tr>"
