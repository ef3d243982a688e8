"""Sweeps, and the dealing of seeds to cores and devices, on the toy algorithm."""

import json
import os
import shutil
import signal
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxmarl_lab
from jaxmarl_lab import InputError, train
from jaxmarl_lab.config import compose, sources
from jaxmarl_lab.config.grid import points, split_sweeps
from jaxmarl_lab.evaluation.episodes import EpisodeRunner
from jaxmarl_lab.reports.loading import load_runs
from jaxmarl_lab.runtime.errors import Interrupted
from jaxmarl_lab.training import launch
from tests import probes
from tests.helpers import TOY, assert_same_bits, assert_same_run, at_step, words

RATES = {"algo.rate": [0.05, 0.1, 0.2]}


def sweep(grid, **changes):
    return jaxmarl_lab.sweep(grid, overrides=TOY | {"seeds": 2} | changes, quiet=True)


def jobs(folder):
    return [run["job"] for run in json.loads(Path(folder, "sweep.json").read_text())["runs"]]


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    return sweep(RATES, out=tmp_path_factory.mktemp("swept"))


def test_points_share_a_program_and_each_is_the_run_that_it_would_be_alone(swept):
    assert jobs(swept[0].path.parent) == [0, 0, 0]
    assert [run.path.name for run in swept] == ["0_rate=0.05", "1_rate=0.1", "2_rate=0.2"]
    dials = [float(run.policy(1, "latest").params["dial"]) for run in swept]
    assert dials == pytest.approx([1, 2, 4], abs=0.02)
    assert_same_run(swept[2], jaxmarl_lab.fit(overrides=TOY | {"seeds": 2, "algo.rate": 0.2}, quiet=True))
    assert swept[0].evaluate()["metrics"] == swept[0].summary["metrics"]
    table = (jaxmarl_lab.compare(swept[0].path.parent, "report", quiet=True).parent / "table.csv").read_text()
    assert all(f"Drifter rate={rate}," in table for rate in RATES["algo.rate"])


def test_for_a_gpu_all_seeds_of_all_points_are_evaluated_in_one_call(swept, monkeypatch):
    play, widths = EpisodeRunner.play, []
    monkeypatch.setattr(EpisodeRunner, "play", lambda self, *given: widths.append(self.seeds) or play(self, *given))
    for run, seed_by_seed in zip(sweep(RATES, hardware="gpu"), swept, strict=True):
        assert run.metrics["return"] == pytest.approx(seed_by_seed.metrics["return"], abs=1e-5)
        for weights in ("metrics", "latest"):
            expected = seed_by_seed.summary[weights]["return"]["per_seed"]
            assert run.summary[weights]["return"]["per_seed"] == pytest.approx(expected, abs=1e-5)
    assert widths == [6] * (11 + 2) + [1]  # validation, the best and the last weights, and the baseline


@pytest.mark.slow
def test_the_command_gives_other_keys_a_job_each_and_goes_on_past_a_failure(capsys, caplog):
    assert train.main(["-m", *words(TOY), "algo.explode_above=-1,2", "algo.rate=0.1,0.2", "out=é 1,2"]) == 1
    out, err = capsys.readouterr()
    assert jobs("é 1,2") == [0, 0, 1, 1] and "Every seed has diverged" in caplog.text
    assert "explode_above=-1 rate=0.1; explode_above=-1 rate=0.2." in err and "explode_above=2 rate=0.2" in out
    notes = load_runs([Path("é 1,2")], None).notes
    assert sum("diverged" in note for note in notes) == 2 and not any("unfinished" in note for note in notes)


@pytest.mark.parametrize("damaged", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_stopped_sweep_resumes_exactly(swept, monkeypatch, damaged):
    with monkeypatch.context() as patch, pytest.raises(Interrupted, match=r"resume=\S*stopped$"):
        at_step(patch, 9, lambda: os.kill(os.getpid(), signal.SIGTERM))
        sweep(RATES, out="stopped")
    if damaged:
        shutil.rmtree("stopped/1_rate=0.1/checkpoints/10/learner")
    with pytest.raises(InputError, match=r"sweep\(resume=DIR\)"):
        jaxmarl_lab.fit(resume="stopped")
    assert train.main(["resume=stopped"]) == 0
    for run in swept:
        assert_same_run(run, jaxmarl_lab.load(Path("stopped", run.path.name)))


class Careless(probes.Drifter):
    def iterate(self, state, hyper, clock):
        return super().iterate(state, {"rate": self.config.rate}, clock)


@pytest.mark.slow
def test_a_key_that_is_read_from_the_config_still_gives_each_point_its_value(caplog):
    runs = sweep({"algo.rate": [0.05, 0.2]}, out="out", seeds=1, **{"algo.target": f"{__name__}:Careless"})
    assert [float(run.policy(0, "latest").params["dial"]) for run in runs] == pytest.approx([1, 4], abs=0.02)
    assert jobs("out") == [0, 1] and "not from `hyper`" in caplog.text


@pytest.mark.slow
def test_resuming_leaves_finished_runs_alone_unless_they_are_to_go_further(swept, monkeypatch):
    folder = shutil.copytree(swept[0].path.parent, Path("copy"))
    written = [file.stat().st_mtime_ns for file in folder.glob("*/summary.json")]
    jaxmarl_lab.sweep(resume=folder, quiet=True)
    assert written == [file.stat().st_mtime_ns for file in folder.glob("*/summary.json")]
    with monkeypatch.context() as patch, pytest.raises(Interrupted, match=r"copy steps=22$"):
        at_step(patch, 20, lambda: os.kill(os.getpid(), signal.SIGTERM))
        jaxmarl_lab.sweep(resume=folder, steps=22, quiet=True)
    longer = jaxmarl_lab.sweep(resume=folder, steps=22, quiet=True)
    assert [(run.summary["timing"]["env_steps"], run.config["algo"]["rate"]) for run in longer] == [
        (22, rate) for rate in RATES["algo.rate"]
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("algo=vdn algo.lr=1e-3,3e-3", "add -m"),
        ("algo=vdn,qmix", "add -m"),
        ("-m algo=vdn algo.lr=1e-3,0.001", "lr=1e-3 and lr=0.001 are the same settings"),
        ("-m algo=ippo algo.entropy_weight=0,01", "Write decimals with a point"),
        ("-m algo=vdn algo.gamma=0.9,1.5", "gamma=1.5: algo.gamma=1.5: should be less than"),
        ("-m algo=vdn,ippo algo.tau=0.1", "algo=ippo: There is no key algo.tau"),
        ("-m algo=vdn,bc env=two_step", "algo=bc cannot learn env=two_step"),
        ("-m algo=vdn seed=range(0,1000000000)", "1 to 1000 points"),
        ("-m algo=vdn algo.lr=interval(0,1)", "gives no list of values"),
        ("-m resume=nowhere steps=1,2", "no key can have several values"),
    ],
)
def test_a_bad_sweep_is_refused_before_anything_is_written(arguments, message, capsys):
    assert train.main(arguments.split()) == 2
    assert message in capsys.readouterr().err and not list(Path().iterdir())


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("[8,8],[16]", ["[8,8]", "[16]"]),
        ("2026_01_05/a b.csv, é.csv", ["2026_01_05/a b.csv", "é.csv"]),
        ("'a,b',c", ["a,b", "c"]),
        ("range(1,6,2)", ["1", "3", "5"]),
    ],
)
def test_lists_of_values_are_cut_literally(text, values):
    Path("x,y.csv").touch()
    fixed = {"env.scenario": "x,y.csv", "algo.channels": "[8,8]"}
    assert split_sweeps({"key": text, **fixed}) == ({"key": values}, fixed)


@given(
    st.dictionaries(st.sampled_from(["algo.size", "env.size", "seed"]), st.sets(st.integers(), min_size=1, max_size=4))
)
def test_every_combination_comes_once_under_a_label_of_its_own(grid):
    found = points(grid, {"steps": 1})
    count = np.prod([len(values) for values in grid.values()])
    assert len({point.label for point in found}) == len({str(point.values) for point in found}) == len(found) == count


def test_a_key_that_evaluation_reads_is_not_swept_in_one_program():
    settings = [
        compose.compose({"algo.name": "vdn", "algo.actions": way}).algo.settings for way in ("greedy", "sampled")
    ]
    assert settings[0].sweepable() - settings[1].sweepable() == {"epsilon_end"}


@pytest.mark.parametrize(("width", "devices"), [(2, 2), (4, 2), (100, 1)])
def test_blocks_on_several_devices_give_what_single_seeds_do(width, devices):
    """Three points of three seeds, so that blocks straddle the points and the last is filled up."""

    def trained(**layout):
        values = sources.flatten(TOY | {"seeds": 3, "seed": 7} | layout)
        configs = [compose.compose(values | {"algo.rate": rate}) for rate in RATES["algo.rate"]]
        batches = launch.prepare(configs, {}, Path.cwd())[1]
        batches.start(None)
        batches.advance(0, 3)
        batches.restore([jax.tree.map(np.array, batches.snapshot(final=True)(point)) for point in range(3)])
        with jax.transfer_guard_device_to_host("disallow"):
            batches.advance(3, 2)
        used = {leaf.device for leaf in jax.tree.leaves(batches._states)}
        return used, batches.drain_logs(), [batches.snapshot(final=True)(point) for point in range(3)]

    (used, *blocks), (_, *single) = trained(vmap_seeds=width, hardware="gpu"), trained()
    assert len(used) == devices
    jax.tree.map(lambda left, right: np.testing.assert_allclose(left, right, rtol=1e-5), blocks, single)


def test_on_a_cpu_a_seed_has_the_same_bits_whatever_runs_beside_it(swept):
    alone = jaxmarl_lab.fit(overrides=TOY | {"seed": 1}, quiet=True)
    assert_same_bits(alone.policy(1, "latest").params, swept[1].policy(1, "latest").params)


def test_classes_serve_as_names_and_a_report_does_without_them(monkeypatch):
    sizes = {key: value for key, value in TOY.items() if key not in ("algo", "env", "algo.target", "env.target")}
    run = jaxmarl_lab.fit(probes.Drifter, probes.Dial, overrides=sizes, quiet=True)
    assert run.path.name.startswith("Drifter-Dial-") and "<b>Drifter on Dial</b>" in run._repr_html_()
    monkeypatch.delattr(probes, "Drifter")
    assert "Drifter" in jaxmarl_lab.compare(run.path, "report", quiet=True).read_text()
    with pytest.raises(InputError, match="top level"):
        jaxmarl_lab.make_env(type("Hidden", (probes.Dial,), {}))
