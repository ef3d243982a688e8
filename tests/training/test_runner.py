"""The loop, its checkpoints and its guards, on a toy algorithm whose every figure is known."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import yaml

import jaxmarl_lab
from jaxmarl_lab import InputError
from jaxmarl_lab.config.migrations import FORMAT
from jaxmarl_lab.runtime import machine
from jaxmarl_lab.runtime.errors import Interrupted, RunError
from jaxmarl_lab.storage import pytrees
from jaxmarl_lab.storage.folder import RunFolder
from jaxmarl_lab.storage.tables import read_table
from jaxmarl_lab.training.program import Program
from tests.helpers import ROOT, TOY, assert_same_bits, assert_same_run, at_step, crash
from tests.probes import Drifter


def fit(**changes):
    return jaxmarl_lab.fit(overrides=TOY | changes, quiet=True)


def resume(path, **changes):
    return jaxmarl_lab.fit(resume=path, overrides=changes, quiet=True)


def dial(run, seed=0, checkpoint="best"):
    return float(run.policy(seed, checkpoint).params["dial"])


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return fit(seeds=2, out=tmp_path_factory.mktemp("unbroken"), checkpoint_seconds=0)


def test_best_is_chosen_on_validation_and_latest_is_kept_too(unbroken):
    assert dial(unbroken) == pytest.approx(1.0, abs=0.02)
    assert dial(unbroken, checkpoint="latest") == pytest.approx(2.0, abs=0.02)
    assert unbroken.metrics["step"].tolist() == [step for step in range(0, 21, 2) for _ in range(2)]
    assert unbroken.evaluate(checkpoint="latest")["metrics"]["return"]["mean"] == pytest.approx(-1.0, abs=0.02)
    assert sorted(path.name for path in (unbroken.path / "checkpoints").iterdir()) == ["19", "20"]


def test_test_episodes_are_apart_from_validation_and_shared_with_the_baseline(unbroken):
    validation, final = (read_table(unbroken.path / name) for name in ("episodes.csv", "final_episodes.csv"))
    assert len(set(final["luck"])) == 4
    assert not set(final["luck"]) & set(validation["luck"])
    summary = unbroken.summary
    assert summary["baselines"]["random"]["luck"]["mean"] == summary["metrics"]["luck"]["mean"]
    assert unbroken.evaluate(seed=1)["metrics"]["luck"] != summary["metrics"]["luck"]
    assert unbroken.evaluate()["metrics"] == summary["metrics"]


def test_stderr_is_over_the_seeds_and_over_the_episodes_that_they_share(unbroken):
    figure = unbroken.summary["metrics"]["return"]
    assert unbroken.summary["stderr_over"] == "seeds and episodes"
    assert figure["stderr"] == pytest.approx(abs(np.diff(figure["per_seed"])[0]) / 2)
    alone = fit(seed=1)
    luck = read_table(alone.path / "final_episodes.csv")["luck"]
    assert alone.summary["stderr_over"] == "episodes"
    assert alone.summary["metrics"]["luck"]["stderr"] == pytest.approx(luck.std(ddof=1) / 2)
    assert unbroken.summary["metrics"]["luck"]["stderr"] == pytest.approx(luck.std(ddof=1) / 2)  # all seeds agree
    assert alone.path.parent == Path.cwd() / "runs"
    assert_same_bits(alone.policy(1).params, unbroken.policy(1).params)  # a seed does not depend on its company


@pytest.mark.parametrize("checkpoint_seconds", [pytest.param(0, marks=pytest.mark.slow), 1000])
def test_a_crashed_and_moved_run_resumes_exactly(unbroken, monkeypatch, checkpoint_seconds):
    at_step(monkeypatch, 13, crash)
    with pytest.raises(SystemExit):
        fit(seeds=2, out="broken", checkpoint_seconds=checkpoint_seconds)
    with Path("broken/metrics.csv").open("a") as log:
        log.write("0,1")
    Path("broken/checkpoints/14.orbax-checkpoint-tmp").mkdir()
    assert jaxmarl_lab.load("broken").summary is None
    assert_same_run(resume(shutil.move("broken", "moved")), unbroken)
    assert not list(Path("moved/checkpoints").glob("*tmp"))


@pytest.mark.parametrize("number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)])
def test_a_signal_saves_and_says_how_to_resume(unbroken, monkeypatch, number):
    before = signal.getsignal(number)
    at_step(monkeypatch, 6, lambda: os.kill(os.getpid(), number))
    with pytest.raises(Interrupted, match=r"saved at step 7. Continue with:\n.*train 'resume=.*/my run'") as stopped:
        fit(seeds=2, out="my run")
    assert (stopped.value.signal, signal.getsignal(number)) == (number, before)
    assert_same_run(resume("my run"), unbroken)


def test_a_longer_run_keeps_the_length_of_its_schedules(unbroken):
    longer = resume(shutil.copytree(unbroken.path, "longer"), steps="3e1")
    assert read_table(longer.path / "train.csv")["progress"][-1] == pytest.approx(29 / 20)
    assert (longer.config["steps"], longer.config["schedule_steps"]) == (30, 20)
    assert_same_run(fit(config=longer.path / "config.yaml", steps=30), longer)
    with pytest.raises(InputError, match="steps=10 is behind this run"):
        resume("longer", steps=10)


def truncate(path):
    path.write_bytes(path.read_bytes()[:10])


@pytest.mark.parametrize("damage", [truncate, pytest.param(Path.unlink, marks=pytest.mark.slow)])
def test_a_damaged_checkpoint_falls_back_and_says_so(unbroken, caplog, damage):
    run = jaxmarl_lab.load(shutil.copytree(unbroken.path, "hurt"))
    for file in [file for file in Path("hurt/checkpoints/20").rglob("d/*") if file.is_file()]:
        damage(file)
    assert dial(run, checkpoint="latest") == pytest.approx(1.9, abs=0.02)
    assert "20 is damaged" in caplog.text
    assert "Falling back to the one at step 19" in caplog.text
    assert_same_run(resume("hurt"), unbroken)
    assert Path("hurt/checkpoints/20.damaged").is_dir()


def test_with_no_sound_checkpoint_nothing_is_thrown_away(unbroken):
    shutil.copytree(unbroken.path, "hurt")
    for step in ("19", "20"):
        shutil.rmtree(f"hurt/checkpoints/{step}/policy")
    with pytest.raises(InputError, match="No checkpoint can be read"):
        resume("hurt")
    assert Path("hurt/metrics.csv").read_bytes() == (unbroken.path / "metrics.csv").read_bytes()


def test_resume_leaves_alone_a_folder_that_it_cannot_continue(unbroken):
    shutil.rmtree(shutil.copytree(unbroken.path, "bare") / Path("checkpoints"))
    with pytest.raises(InputError, match="logs up to step 20 and no checkpoint"):
        resume("bare")
    assert Path("bare/metrics.csv").read_bytes() == (unbroken.path / "metrics.csv").read_bytes()
    Path("config.yaml").write_text(yaml.safe_dump(TOY))
    with pytest.raises(InputError, match="not a run folder"):
        resume(".")


def test_one_flipped_bit_is_noticed():
    tree = {"noise": np.random.default_rng(0).integers(256, size=(1, 100_000), dtype=np.uint8)}
    pytrees.save(Path("saved"), {"part": tree}, {})
    assert_same_bits(pytrees.load(Path("saved"), {"part": tree})[0]["part"], tree)
    largest = max(Path("saved").rglob("*"), key=lambda file: file.stat().st_size)
    data = bytearray(largest.read_bytes())
    data[len(data) // 2] ^= 1
    largest.write_bytes(data)
    with pytest.raises(pytrees.Damaged):
        pytrees.load(Path("saved"), {"part": tree})


def test_a_policy_loads_without_the_learner(unbroken):
    shutil.copytree(unbroken.path, "light")
    shutil.rmtree("light/checkpoints/20/learner")
    assert dial(jaxmarl_lab.load("light"), checkpoint="latest") == dial(unbroken, checkpoint="latest")


def test_a_full_disk_leaves_the_last_good_checkpoint(unbroken, monkeypatch):
    save = pytrees.orbax.Checkpointer.save

    def half_save(checkpointer, path, *args, **kwargs):
        if path.stem != "10":
            return save(checkpointer, path, *args, **kwargs)
        path.with_suffix(".orbax-checkpoint-tmp").mkdir()
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(pytrees.orbax.Checkpointer, "save", half_save)
        with pytest.raises(RunError, match=r"No space left on device. The run is saved at step 9"):
            fit(seeds=2, out="full", checkpoint_seconds=0)
    assert sorted(path.name for path in Path("full/checkpoints").iterdir()) == ["8", "9"]
    assert_same_run(resume("full"), unbroken)


def test_a_diverged_seed_is_named_and_kept_while_the_other_goes_on(unbroken, caplog):
    fates = [float(unbroken.policy(seed).params["fate"]) for seed in (0, 1)]
    lucky, doomed = (int(seed) for seed in np.argsort(fates))
    run = fit(seeds=2, **{"algo.explode_above": np.mean(fates)})
    assert f"Seed {doomed} diverged by step 7" in caplog.text
    assert run.summary["diverged"] == [{"seed": doomed, "step": 7}]
    assert dial(run, doomed, "latest") == dial(run, doomed) == pytest.approx(0.6, abs=0.01)
    assert dial(run, lucky, "latest") == dial(unbroken, lucky, "latest")
    assert run.metrics["step"][run.metrics["seed"] == doomed].max() == 6
    with pytest.raises(RunError, match="Every seed has diverged"):
        fit(seeds=2, **{"algo.explode_above": -1})


def test_init_starts_from_the_best_weights_and_needs_its_source_no_longer(unbroken, monkeypatch):
    shutil.copytree(unbroken.path, "source")
    with monkeypatch.context() as patch:
        patch.setattr(Program, "trace_advance", lambda self: crash())
        with pytest.raises(SystemExit):
            fit(seeds=3, init="source", out="child", steps=2)
    shutil.rmtree("source")
    child = resume("child")  # whose first weights are trained, so they may be its best
    assert [dial(child, seed) for seed in range(3)] == [dial(unbroken, seed) for seed in (0, 1, 0)]


def test_a_taken_folder_is_refused_and_untouched(unbroken):
    Path("notes").mkdir()
    Path("notes/thesis.txt").write_text("mine")
    for taken in ("notes", "notes/thesis.txt", unbroken.path):
        with pytest.raises(InputError, match="never overwritten"):
            fit(out=taken)
    assert [path.name for path in Path("notes").iterdir()] == ["thesis.txt"]
    with RunFolder(unbroken.path).locked(), pytest.raises(InputError, match="Another process"):
        resume(unbroken.path)


def test_too_little_disk_is_refused_with_the_estimate(monkeypatch):
    usage = shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=10**8))
    with pytest.raises(InputError, match=r"about 3.0 GB of disk.*100.0 MB is free. Lower algo.replay or seeds"):
        monkeypatch.setattr(machine, "free_memory", lambda: 10**12)
        machine.refuse_if_too_large(10**9, 10**9, "Lower algo.replay or seeds.", Path.cwd() / "new")


class Greedy(Drifter):
    """Its state is tiny, and each iteration sorts `num_envs` thousand numbers."""

    def iterate(self, state, hyper, clock):
        state, logs = super().iterate(state, hyper, clock)
        return state, logs | {"median": jnp.median(jax.random.uniform(state.key, (1000 * self.config.num_envs,)))}


def test_memory_is_judged_from_the_compiled_program(monkeypatch):
    monkeypatch.setattr(machine, "free_memory", lambda: 10**8)
    with pytest.raises(InputError, match=r"MB of memory, and 100.0 MB is free. Lower algo.num_envs\."):
        fit(**{"algo.target": f"{__name__}:Greedy", "algo.num_envs": 30_000})
    assert not list(Path().iterdir())


def test_a_restored_state_is_not_counted_twice(unbroken, monkeypatch):
    needs = []
    monkeypatch.setattr(Program, "state_bytes", 10**9)
    monkeypatch.setattr(machine, "refuse_if_too_large", lambda state, working, *_: needs.append(working // 10**9))
    resume(shutil.copytree(unbroken.path, "run"), steps=22)
    assert needs == [2, 0]  # before its two seeds are in memory, and after


@pytest.mark.slow
def test_a_write_that_fails_gives_its_cause_and_nothing_else():
    program = (
        "import pathlib, resource, signal, numpy; from jaxmarl_lab.storage import pytrees\n"
        "signal.signal(signal.SIGXFSZ, signal.SIG_IGN); resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5))\n"
        "try: pytrees.save(pathlib.Path('full'), {'part': list(numpy.random.rand(20, 1, 10**5))}, {})\n"
        "except OSError as error: print(error)"
    )
    ended = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, env=os.environ | {"PYTHONPATH": str(ROOT)}
    )
    assert (ended.stdout, ended.stderr) == ("File too large\n", "")


def test_a_run_compiles_once_and_the_next_is_served_by_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    events = []

    def listen(name, **_):
        events.append(name.rpartition("/")[2])

    jax.monitoring.register_event_listener(listen)
    fit(**{"algo.explode_above": 3.25}, seeds=5)
    misses = events.count("cache_misses")
    events.clear()
    fit(**{"algo.explode_above": 3.25, "algo.rate": 0.2}, seeds=5, seed=9, steps=50)
    jax.monitoring.unregister_event_listener(listen)
    assert misses > 0 == events.count("cache_misses")
    # A start and a loop each: training, the policy's episodes, and the baseline's.
    assert events.count("cache_hits") == 6


def test_the_folder_describes_itself(unbroken):
    config = yaml.safe_load((unbroken.path / "config.yaml").read_text())
    assert (config["format"], config["versions"]["jax"], config["algo"]["rate"]) == (FORMAT, jax.__version__, 0.1)
    assert json.loads((unbroken.path / "summary.json").read_text())["timing"]["env_steps"] == 20
    assert read_table(unbroken.path / "timing.csv")["train_seconds"][-1] > 0
    for seed in (0, 1):
        (events,) = (unbroken.path / "tensorboard" / f"seed_{seed}").iterdir()
        assert events.read_bytes().count(b"evaluation/return") == 11
