"""The tables of docs/results.md, their results files and their commands agree."""

import re
import shlex
import sys
from pathlib import Path

import pytest

import jaxmarl_lab
from benchmarks import layouts, results
from benchmarks.tables import TABLES, Cell, Table
from jaxmarl_lab.reports import folders
from jaxmarl_lab.reports.loading import same_task
from jaxmarl_lab.reports.results_file import PUBLISHED, read_results
from tests.helpers import TOY, words


def test_each_table_in_the_docs_is_that_of_its_results_file():
    page = results.PAGE.read_text("utf-8")
    assert set(re.findall(r"<!-- results: (\w+)", page)) == {path.stem for path in PUBLISHED.iterdir()} == set(TABLES)
    for name, table in TABLES.items():
        stored = read_results(PUBLISHED / f"{name}.json")
        assert [run.seeds for run in stored] == [list(cell.seeds) for cell in table.cells], name
        assert results.with_table(page, name, results.markdown(table, stored)) == page, name
        assert f"python -m benchmarks.results {name}\n" in page


@pytest.mark.slow
def test_a_run_that_is_trained_today_is_on_the_task_of_its_published_baseline():
    for name, table in TABLES.items():
        rows = zip(table.cells, read_results(PUBLISHED / f"{name}.json"), strict=True)
        for cell, stored in {cell.row: (cell, stored) for cell, stored in rows}.values():
            config = results.config_of(shlex.split(f"{cell.arguments} {cell.evaluated_with}"))
            today = {"settings": folders.settings_of(config), "chosen": folders.chosen_in(config)}
            assert same_task(stored, stored.model_copy(update=today)), (name, cell)


@pytest.mark.slow
def test_the_command_trains_what_is_missing_and_rewrites_the_file_and_the_page(monkeypatch, capsys, tmp_path):
    def command(*flags):
        monkeypatch.setattr(sys, "argv", ["results", "toy", "--out", "runs", *flags])
        results.main()
        return capsys.readouterr().out

    def train(folder, *arguments, environment):
        trained.append(folder.name)
        jaxmarl_lab.fit(overrides=dict(word.split("=") for word in arguments), out=folder, quiet=True)

    trained = []
    cell = Cell("dial", "drifter", shlex.join(words(TOY)))
    monkeypatch.setitem(TABLES, "toy", Table([cell], layouts.by_task("return", ".1f")))
    monkeypatch.setattr(results.common, "train", train)
    monkeypatch.setattr(results, "PUBLISHED", tmp_path)
    monkeypatch.setattr(results, "PAGE", Path("page.md"))
    results.PAGE.write_text("before\n<!-- results: toy -->\n\n| old |\n| --- |\n\nafter\n")
    first, _ = command("--missing").splitlines()
    jaxmarl_lab.fit(overrides=dict(word.split("=") for word in shlex.split(first)[3:]), quiet=True)
    table = "| task | `drifter` | million steps |\n| --- | --- | --- |\n| dial | -1.0 (-1.0, -1.0) | 2e-05 |\n"
    assert command("--write") == command("--stored") == f"{table}\n" and trained == ["dial-drifter-1"]
    assert results.PAGE.read_text() == f"before\n<!-- results: toy -->\n\n{table}\nafter\n"
    assert len(read_results(Path("toy.json"))[0].curves[1]["return"]) == 11 and not command("--missing")
    TABLES["toy"].cells[0] = cell._replace(arguments=f"{cell.arguments} algo.rate=0.2")
    with pytest.raises(SystemExit, match=r"it has algo.rate=0.1, not 0.2"):
        command()
