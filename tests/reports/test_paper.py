"""What a paper needs of a report: results files, baselines, best settings, names, and the table of tasks by methods."""

import csv
import json
import re
from pathlib import Path
from unittest import mock

import matplotlib
import pytest

import jaxmarl_lab
from jaxmarl_lab import InputError
from jaxmarl_lab.reports import arranging, figures
from jaxmarl_lab.reports.loading import load_runs
from jaxmarl_lab.reports.results_file import read_results
from tests.helpers import ROOT
from tests.reports.test_report import made_up, table

QMIX = {"algo.name": "qmix"}
MATRIX = {"env.name": "matrix"}


def compare(runs, out="out", **keys):
    with mock.patch("jaxmarl_lab.reports.figures.figures", return_value=[]):  # drawing takes seconds
        jaxmarl_lab.compare(runs, out, quiet=True, **keys)
    return list(csv.DictReader(Path(out, "table.csv").read_text().splitlines()))


def means(rows):
    return {(row["task"], row["method"]): float(row["mean"]) for row in rows}


@pytest.mark.parametrize("checkpoint", ["latest", "best"])
def test_a_results_file_gives_the_report_of_its_runs(checkpoint):
    for seed, costs in enumerate([[-2, 4], [-1, 7]]):  # in a folder each, whose shared noise neither knows alone
        made_up(f"a{seed}", [sum(costs) / 2], seed=seed)
        rows = "".join(f"{seed},1000,{episode},{cost}\n" for episode, cost in enumerate(costs))
        Path(f"runs/a{seed}/latest_episodes.csv").write_text("seed,step,episode,cost\n" + rows)
    made_up("b", [2, 5], **{"algo.lr": 0.5})
    made_up("c", [3], reached=500, **QMIX)
    made_up("d", [3, 4], **MATRIX)
    first = compare("runs", checkpoint=checkpoint)
    assert compare("out/results.json", "again", checkpoint=checkpoint) == first
    for name in ("results.json", "marl_eval.json", "scores.md"):
        assert Path("again", name).read_text() == Path("out", name).read_text()
    pooled = read_results(Path("out/results.json"))[0]
    assert (pooled.seeds, pooled.latest["cost"].stderr) == ([0, 1], pytest.approx((1 + 12) ** 0.5))
    assert Path("out/results.json").stat().st_size < 4 * 3000


def test_baselines_are_shown_on_the_same_tasks_only_and_are_never_pooled():
    made_up("theirs/a", [5, 7])
    made_up("theirs/b", [8], **{"env.neighbours": 1})
    made_up("theirs/c", [9], **MATRIX)
    compare("runs/theirs", "old")
    content = json.loads(Path("old/results.json").read_text())
    del content["runs"][0]["settings"]["env.neighbours"]  # as if it were from before there was this key
    Path("smith.json").write_text(json.dumps(content))
    made_up("mine/a", [1, 2])
    found = means(compare("runs/mine", baselines="smith.json"))
    assert found == {("spread", "vdn"): 1.5, ("spread", "vdn (smith)"): 6}
    renamed = means(compare("runs/mine", "renamed", baselines="smith.json", names={"vdn": "Ours"}))
    assert [method for _, method in renamed] == ["Ours", "vdn (smith)"]
    made_up("other/a", [3], **{"env.neighbours": 1})
    assert list(means(compare("runs/other", "next", baselines="smith.json")).values()) == [3, 8]


def test_the_documented_file_meets_a_run_on_its_map_and_can_be_drawn():
    (example,) = re.findall(r"```json\n(.*?)```", (ROOT / "docs/reports.md").read_text(), re.DOTALL)
    Path("theirs.json").write_text(example.replace("win_rate", "cost").replace("latest", "best"))
    made_up("a", [1, 2, 3, 4, 5], **{"env.name": "smax"})
    made_up("b", [1, 2, 3, 4, 5], **{"env.name": "smax", "env.map": "2s3z"})
    results = load_runs([Path("runs")], None, baselines=["theirs.json"])
    assert [list(task.methods) for task in results.tasks] == [["vdn", "their method (theirs)"], ["vdn"]]
    assert "holds only the figures of its best weights" in results.notes[0]
    arranging.arrange(results, {"their method (theirs)": "X"}, ["X"], {"vdn": "#0072b2"})
    with matplotlib.rc_context(figures.STYLE):
        drawn = {name: figure for name, _, figure in figures.figures(results, results.comparisons())}
    (legend,) = drawn["curves"].legends
    assert [text.get_text() for text in legend.texts] == ["X †", "vdn"]
    assert [line.get_color() for line in legend.legend_handles] == ["#d55e00", "#0072b2"]
    assert [axes.get_title() for axes in drawn["profiles"].axes] == ["smax map=3m †", "smax map=2s3z"]
    assert [text.get_text() for text in drawn["curves_time"].legends[0].texts] == ["vdn"]
    assert [label.get_text() for label in drawn["iqm"].axes[0].get_yticklabels()] == ["X †", "vdn"]
    assert drawn["improvement"].axes[0].get_yticklabels()[0].get_text() == "X beats vdn †"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seeds": [0, 0]}, "a seed is there twice"),
        ({"seeds": [0]}, "an entry for each of 1 seeds"),
        ({"latest": {}}, "needs latest, best or curves"),
        ({"curves": [{"step": [2, 1]}] * 2}, "a rising list"),
        ({"lastest": {}}, "runs.0.lastest"),
    ],
)
def test_a_faulty_results_file_is_refused(change, message):
    run = {"name": "a", "algo": "b", "env": "c", "seeds": [0, 1], "steps": 1, "headline": ["x"]}
    content = {"results_format": 1, "runs": [run | {"latest": {"x": {"per_seed": [1, 2]}}} | change]}
    Path("file.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=message):
        compare("file.json")


def test_the_best_setting_is_chosen_on_validation_and_on_each_task():
    made_up("a", [1, 2], tested=[8, 9], **{"algo.lr": 0.1})
    made_up("b", [3, 4], tested=[0.5, 0.5], **{"algo.lr": 0.2})
    made_up("c", [-99], reached=500, **{"algo.lr": 0.3})
    made_up("d", [6], **{"algo.lr": 0.1}, **MATRIX)
    made_up("e", [5], **{"algo.lr": 0.2}, **MATRIX)
    rows, text = table("keep=best")
    assert means(rows) == {("spread", "vdn"): 8.5, ("matrix", "vdn"): 5}
    assert "On spread, vdn is vdn lr=0.1: the best of 2" in text and "On matrix, vdn is vdn lr=0.2" in text


def test_the_table_of_tasks_by_methods_has_the_names_the_order_and_the_marks():
    made_up("a", [1, 1, 2, 3, 3], **{"algo.lr": 0.1})
    made_up("b", [4, 6], **QMIX)
    made_up("c", [7] * 5, **{"algo.lr": 0.2}, **MATRIX)
    made_up("d", [6] * 5, **QMIX, **MATRIX)
    rows, _ = table("names={vdn lr=0.1:'a, b: c',qmix:Q,matrix:M}", "order=[Q]", "colours={Q:#ff0000}")
    assert [(row["method"], row["too_few_seeds"]) for row in rows[:2]] == [("Q", "1"), ("a, b: c", "0")]
    assert Path("out/scores.md").read_text().splitlines()[:4] == [
        "| task | metric | Q | a, b: c | vdn lr=0.2 |",
        "| --- | --- | ---: | ---: | ---: |",
        "| spread | cost (lower is better) | 5.0 ± 1.0 † | **2.00 ± 0.45** |  |",
        "| M | cost (lower is better) | **6 ± 0** |  | 7 ± 0 |",
    ]
    assert Path("out/scores.csv").read_text().splitlines()[1] == 'spread,cost (lower is better),5,2,,"a, b: c",Q'
    assert r"5.0 $\pm$ 1.0 \dag{} & {\bfseries\boldmath 2.00 $\pm$ 0.45}" in Path("out/scores.tex").read_text()
    assert "<td>5.0 ± 1.0 †</td><td><b>2.00 ± 0.45</b></td>" in Path("out/report.html").read_text()
    with pytest.raises(InputError, match="two methods the name 'Q'"):
        compare("runs", "other", names={"qmix": "Q", "vdn lr=0.1": "Q"})


def test_a_method_keeps_its_name_over_tasks_whose_episodes_differ_in_length():
    made_up("a", [1], **{"algo.rollout_steps": 3, "env.name": "two_step"})  # as the learner completes it
    made_up("b", [1], **{"algo.rollout_steps": 2}, **MATRIX)
    assert load_runs([Path("runs")], None).methods == ["vdn"]
