"""Writing the report on some runs."""

import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib

from envs_native.settings import user_path
from jaxmarl_lab.config.schema import ReportSettings
from jaxmarl_lab.config.validate import validate
from jaxmarl_lab.display.terminal import Display
from jaxmarl_lab.reports import arranging, documents, figures
from jaxmarl_lab.reports.folders import for_a_file
from jaxmarl_lab.reports.loading import load_runs
from jaxmarl_lab.reports.marl_eval import as_marl_eval
from jaxmarl_lab.reports.results_file import write_results
from jaxmarl_lab.reports.score_table import ScoreTable
from jaxmarl_lab.runs.run import Run
from jaxmarl_lab.storage.files import new_folder, write_json, write_text
from jaxmarl_lab.storage.folder import claim_default

PRINT_DPI = 200
SCREEN_DPI = 110

Place = Run | str | os.PathLike[str]


def compare(
    runs: Sequence[Place] | Place,
    out: Place | None = None,
    metric: str | None = None,
    quiet: bool = False,
    checkpoint: str = "latest",
    *,
    baselines: Sequence[Place] | Place = (),
    keep: str = "all",
    names: Mapping[str, str] | str | None = None,
    order: Sequence[str] | str = (),
    colours: Mapping[str, str] | str | None = None,
) -> Path:
    """Write what `python -m jaxmarl_lab.report` does into the new folder `out`, and return its page.

    Without `out` it is runs/report-<time>. `metric` is by default each env's most telling one. The final scores are
    those of each seed's last weights, or with `checkpoint="best"` of its best. `runs` may hold results files, and
    `baselines="published"` adds ours on the same tasks. `keep="best"` keeps each algorithm's best setting on the
    validation episodes. `names`, `order` and `colours` are those of the methods.
    """
    given = {"out": out, "checkpoint": checkpoint, "keep": keep}
    options = validate(ReportSettings, given | {"names": names or {}, "order": order, "colours": colours or {}})
    folder = options.out
    results = load_runs([user_path(name) for name in _listed(runs)], metric, checkpoint, _listed(baselines))
    if keep == "best":
        arranging.keep_best(results)
    arranging.arrange(results, options.names, options.order, options.colours)
    results.note_small_samples()
    pictures = []
    comparisons = results.comparisons()
    exchanged, notes = as_marl_eval(results)
    lines = documents.table_rows(comparisons)
    scores = ScoreTable.of(results.methods, comparisons)
    folder = folder or claim_default("report").path
    results.notes += [
        *results.terms,
        *notes,
        f"Final scores are those of each seed's {results.weights} weights on the test episodes.",
    ]
    with new_folder(folder), matplotlib.rc_context(figures.STYLE):
        for name, caption, figure in figures.figures(results, comparisons):
            figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
            figure.savefig(png := io.BytesIO(), format="png", dpi=PRINT_DPI)
            (folder / f"{name}.png").write_bytes(png.getvalue())
            pictures.append((caption, png.getvalue(), round(SCREEN_DPI * figure.get_figwidth())))
        write_text(folder / "table.csv", documents.as_csv(lines))
        write_text(folder / "table.md", documents.as_markdown(lines, results.notes))
        write_text(folder / "table.tex", documents.as_latex(lines))
        write_text(folder / "scores.csv", scores.as_csv())
        write_text(folder / "scores.md", scores.as_markdown())
        write_text(folder / "scores.tex", scores.as_latex())
        write_text(folder / "report.html", documents.as_page(results, scores.as_html(), lines, pictures))
        write_results(folder / "results.json", for_a_file(results.runs, [metric] if metric else ()))
        write_json(folder / "marl_eval.json", exchanged)
    display = Display(quiet)
    display.rows(documents.HEADER, map(documents.shown, lines), documents.NUMERIC)
    for line in (*results.notes, f"Figures, tables and report.html are in {folder}"):
        display.say(line)
    return folder / "report.html"


def _listed(places: Sequence[Place] | Place) -> list[str]:
    listed = [places] if isinstance(places, Run | str | os.PathLike) else places
    return [os.fspath(place.path if isinstance(place, Run) else place) for place in listed]
