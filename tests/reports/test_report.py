"""The statistics of a report, its grouping of runs, and its files."""

import csv
import json
import re
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import trim_mean

import jaxmarl_lab
from envs_native import Discrete, EnvSpec
from jaxmarl_lab import report
from jaxmarl_lab.analysis import statistics
from jaxmarl_lab.config import compose
from jaxmarl_lab.reports.figures import mean_curve
from jaxmarl_lab.reports.loading import load_runs
from jaxmarl_lab.reports.marl_eval import as_marl_eval
from jaxmarl_lab.storage.folder import RunFolder
from tests.helpers import DATA
from tests.probes import Dial  # noqa: F401 (the same class under another target)

SPEC = EnvSpec(1, (1,), Discrete(1), 1, lower_is_better=("cost",), headline=("cost", "return"))
samples = arrays(float, st.integers(1, 9), elements=st.integers(-5, 5))


def made_up(name, finals, *, reached=1000, seed=0, tested=None, **settings):
    """A run folder whose seeds' cost falls in a straight line from 10 to `finals`, and on test is that or `tested`."""
    seeds, folder = list(range(seed, seed + len(finals))), RunFolder(Path("runs", name))
    folder.path.mkdir(parents=True)
    given = {"algo.name": "vdn", "steps": 1000, "seed": seed, "seeds": len(seeds)} | settings
    folder.write_config(compose.compose(given))
    folder.write_measures(SPEC)
    steps = range(0, reached + 1, 250)
    rows = [
        f"{one},{step},{10 + (end - 10) * step / 1000},1\n"
        for step in steps
        for one, end in zip(seeds, finals, strict=True)
    ]
    (folder.path / "metrics.csv").write_text("seed,step,cost,return\n" + "".join(rows))
    (folder.path / "timing.csv").write_text(
        "step,train_seconds\n" + "".join(f"{step},{step / 100}\n" for step in steps)
    )
    if reached == 1000:
        figures = {
            "latest": {"cost": {"per_seed": tested or finals}},
            "metrics": {"cost": {"per_seed": [0] * len(finals)}},
        }
        summary = {"seeds": seeds, **figures, "timing": {"env_steps": 1000}}
        folder.summary.write_text(json.dumps(summary | {"baselines": {"idle": {"cost": {"mean": 9}}}, "diverged": []}))


@given(samples, samples)
def test_the_statistics_agree_with_scipys(ours, theirs):
    assert statistics.interquartile_mean([ours]) == pytest.approx(trim_mean(ours.repeat(4), 0.25))
    balanced = np.r_[ours.repeat(4 * len(theirs)), theirs.repeat(4 * len(ours))]
    assert statistics.interquartile_mean([ours, theirs]) == pytest.approx(trim_mean(balanced, 0.25))
    wins = (np.sign(ours[:, None] - theirs) + 1) / 2
    assert statistics.probability_of_improvement([ours, theirs]) == pytest.approx(wins.mean())


def test_the_bootstrap_keeps_to_its_strata():
    steady = statistics.bootstrap(statistics.interquartile_mean, [np.zeros(5), np.ones(9)])
    np.testing.assert_allclose(steady, 0.5)
    values = np.random.default_rng(0).normal(size=400)
    found = statistics.bootstrap(lambda strata: strata[0].mean(-1), [values])
    assert found.high - found.low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)
    assert found == statistics.bootstrap(lambda strata: strata[0].mean(-1), [values])  # it is seeded
    assert np.isnan(statistics.bootstrap(statistics.interquartile_mean, [np.ones(1)]).low)
    profile = statistics.performance_profile([np.array([1, 2]), np.array([3])], np.array([1, 2, 4]))
    assert profile.tolist() == [1, 0.75, 0]


def test_runs_are_grouped_by_what_differs_and_doubts_are_noted():
    made_up("a", [1, 2, 3])
    made_up("b", [30, 4, 5], seed=2)
    made_up("c", [6, 7], **{"algo.lr": 0.5})
    made_up("d", [0], seed=2, reached=500, **{"algo.lr": 0.5})
    made_up("e", [1], **{"algo.name": "ddpg", "env.name": "spread"})  # whose preset makes the actions continuous
    made_up("f", [1], **{"env.neighbours": 1})
    results = load_runs([Path("runs"), Path("runs/a")], None)
    results.note_small_samples()
    (task, other), usual = results.tasks, next(iter(results.tasks[0].methods))
    assert (task.label, other.label) == ("spread neighbours=2", "spread neighbours=1") and list(other.methods) == [
        usual
    ]
    assert {name: values.tolist() for name, values in task.finals.items()} == {
        usual: [1, 2, 3, 4, 5],
        "vdn lr=0.5": [6, 7],
        "ddpg": [1],
    }
    assert [note.partition(".")[0] for note in results.notes[:2]] == [
        f"a and b both hold seed 2 of {usual}".partition(".")[0],
        "d is unfinished, at step 500 of 1,000",
    ]
    assert "vdn lr=0.5 has 2; ddpg has 1" in results.notes[2] and usual not in results.notes[2]
    assert "presets differ in env.actions" in " ".join(results.terms)
    first = results.comparisons()[0]
    assert list(first.scores) == ["ddpg", usual, "vdn lr=0.5"] and first.improvement[usual, "vdn lr=0.5"].value == 1
    _, mean, _, whole = mean_curve(task.methods["vdn lr=0.5"], "seconds")
    assert whole.tolist() == [True] * 3 + [False] * 2 and mean[[2, 4]] == pytest.approx([(8 + 8.5 + 5) / 3, 6.5])


def test_routings_two_problems_are_never_ranked_together():
    made_up("a", [1], **{"algo.name": "ddpg"})
    made_up("b", [1], **{"algo.name": "link_pg"})
    tasks = load_runs([Path("runs")], None).tasks
    assert {task.label: list(task.methods) for task in tasks} == {
        "routing problem=original": ["ddpg"],
        "routing problem=operator": ["link_pg"],
    }


def test_a_method_means_the_same_on_every_env():
    made_up("a", [1], **{"algo.lr": 0.1})
    made_up("b", [1], **{"algo.lr": 0.1}, schedule_steps=500)
    made_up("c", [1], **{"algo.lr": 0.2, "env.name": "matrix"})
    for name, module in (("d", "tests.probes"), ("e", __name__)):
        made_up(name, [1], **{"algo.lr": 0.1, "env.name": "custom", "env.target": f"{module}:Dial"})
    usual = "vdn lr=0.1 schedule_steps=null"
    assert {task.label: list(task.methods) for task in load_runs([Path("runs")], None).tasks} == {
        "spread": [usual, "vdn lr=0.1 schedule_steps=500"],
        "matrix": ["vdn lr=0.2 schedule_steps=null"],
        "Dial target=tests.probes:Dial": [usual],
        f"Dial target={__name__}:Dial": [usual],
    }


def test_a_diverged_seed_stays_in_the_curves_at_its_last_good_level():
    made_up("a", [2, 4])
    logged, summary = Path("runs/a/metrics.csv"), Path("runs/a/summary.json")
    logged.write_text(re.sub(r"(?m)^1,(500|750|1000),.*\n", "", logged.read_text()))
    summary.write_text(json.dumps(json.loads(summary.read_text()) | {"diverged": [{"seed": 1, "step": 300}]}))
    runs = as_marl_eval(load_runs([Path("runs")], None))[0]["spread"]["spread"]["vdn"]
    assert [run["step_4"]["minus_cost"] for run in runs.values()] == [[-2], [-8.5]]


def test_marl_eval_gets_equal_shapes_and_scores_that_should_rise():
    made_up("a", [1, 2, 3], **{"algo.channels": [4, 4]})
    made_up("b", [4, 5])
    content, notes = as_marl_eval(load_runs([Path("runs")], None))
    methods = content["spread"]["spread"]
    assert list(methods) == ["vdn channels=[4;4]", "vdn channels=[16;16]"] and "first 2" in notes[0]
    for runs in methods.values():
        assert [list(run) for run in runs.values()] == [[*(f"step_{at}" for at in range(5)), "absolute_metrics"]] * 2
    assert runs["seed_1"]["step_2"] == {"step_count": 500, "minus_cost": [-7.5], "score": [-7.5]}
    assert runs["seed_1"]["absolute_metrics"] == {"minus_cost": [-5], "score": [-5]}
    counts = [entry["step_count"] for entry in runs["seed_1"].values() if "step_count" in entry]
    assert np.diff(counts, prepend=0).mean() * 4 == 1000  # where its reader draws the fifth point


def table(*arguments):
    with mock.patch("jaxmarl_lab.reports.figures.figures", return_value=[]):  # drawing takes seconds
        assert report.main(["runs=runs", "out=out", *arguments]) == 0
    return list(csv.DictReader(Path("out/table.csv").read_text().splitlines())), Path("out/table.md").read_text()


@pytest.mark.parametrize(("arguments", "mean"), [([], 2), (["checkpoint=best"], 0)])
def test_last_weights_are_compared_unless_the_best_are_asked_for(arguments, mean):
    made_up("a", [1, 3])
    rows, text = table(*arguments)
    assert float(rows[0]["mean"]) == mean and f"{'best' if arguments else 'last'} weights" in text


def test_unequal_steps_and_the_noise_that_seeds_share_are_shown():
    made_up("a", [1, 1])
    made_up("b", [2, 2], steps=500, **{"algo.name": "qmix"})
    rows = [f"{seed},1000,{episode},{cost}\n" for seed in (0, 1) for episode, cost in enumerate([-2, 4])]
    Path("runs/a/latest_episodes.csv").write_text("seed,step,episode,cost\n" + "".join(rows))
    rows, text = table()
    assert [(row["steps"], float(row["stderr"])) for row in rows] == [("1000", 3), ("500", 0)]
    assert float(rows[0]["iqm_high"]) - 1 == pytest.approx(1.96 * 3, rel=0.1)
    assert "| 1,000 |" in text and "different numbers of steps" in text


def test_the_command_writes_every_file_and_names_stay_text(tmp_path, capsys):
    odd = "<b>$x_1$|50%&"
    for name, algo, shift in (("a, [1]", "vdn", 0), (odd, "qmix", 1)):
        for place, at in ((odd, 0), ("plain", 5)):
            settings = {"algo.name": algo, "env.name": "smax", "env.map": place}
            made_up(f"{name}{at}", [at + shift, at + 0.5, at + 2], **settings)
    assert report.main([f"runs=[{','.join(map(str, sorted(Path('runs').iterdir())))}]", "out=out"]) == 0
    assert "Too few seeds" in capsys.readouterr().out
    drawn = {
        f"{name}.{kind}"
        for name in ("curves", "curves_time", "iqm", "profiles", "improvement")
        for kind in ("png", "pdf")
    }
    texts = {path.name: path.read_text() for path in Path("out").iterdir() if path.name not in drawn}
    assert len(list(Path("out").iterdir())) == len(drawn) + len(texts) and len(texts) == 9
    rows = list(csv.DictReader(texts["table.csv"].splitlines()))
    assert [(row["task"], row["method"]) for row in rows[::2]] == [
        (f"smax map={odd}", "vdn"),
        ("smax map=plain", "vdn"),
        ("all 2 tasks", "vdn"),
    ]
    assert float(rows[0]["mean"]) == pytest.approx(2.5 / 3) and float(rows[4]["mean"]) == pytest.approx(1 - 2.5 / 6)
    assert "<b>$" not in texts["report.html"] and not re.search(r'(src|href)="(?!data:)', texts["report.html"])
    for name in ("table", "scores"):
        assert r"\<b\>\$x\_1\$\|50%\&" in texts[f"{name}.md"]
        assert r"\textless{}b\textgreater{}\$x\_1\$\textbar{}50\%\&" in texts[f"{name}.tex"]


@pytest.mark.slow
def test_a_real_run_is_reported_beside_the_stored_one(trained):
    page = jaxmarl_lab.compare([DATA / "runs" / "format-1" / "dgn", trained], "out", quiet=True)
    rows = list(csv.DictReader((page.parent / "table.csv").open()))
    assert {row["metric"] for row in rows} == {"conflicts (lower is better)", "conflict_pairs (lower is better)"}
    assert "holds only the figures of its best weights" in page.read_text()
    assert pytest.approx(trained.summary["latest"]["conflict_pairs"]["mean"]) in [float(row["mean"]) for row in rows]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("runs=runs", "and out=DIR"),
        ("runs=[] out=out", "holds 0 runs"),
        ("runs=[runs/a,runs/b] out=out", "runs/b is not a run folder: it does not exist"),
        ("runs=runs out=runs", "exists already"),
        ("runs=runs out=out metric=cots", "Did you mean cost?"),
        ("runs=runs out=out metric=step", "has no metric 'step'"),
        ("run=runs out=out", "Did you mean runs?"),
        ("runs=runs out=out names={vnd:x}", "no method here. Did you mean vdn?"),
        ("runs=runs out=out names=[vdn]", "should be as in {a:b,c:d}"),
        ("runs=runs out=out names={vdn:x,vdn:y}", "one key twice"),
        ("runs=runs out=out order=[qmix]", "order= names 'qmix'"),
        ("runs=runs out=out colours={vdn:rde}", "'rde', which is no colour"),
        ("runs=runs out=out baselines=published:game", "Did you mean games?"),
        ("runs=runs out=out baselines=published:games", "none of these runs' tasks. It has: two_step; matrix"),
        ("runs=runs/a/summary.json out=out", "is not a results file: results_format"),
        ("runs=runs/a/metrics.csv out=out", "is not a results file: Invalid JSON"),
    ],
)
def test_bad_input_is_refused(arguments, message, capsys):
    made_up("a", [1])
    assert report.main(arguments.split()) == 2
    assert message in capsys.readouterr().err and not Path("out").exists()
