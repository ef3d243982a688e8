"""Sweeps through submitit: in its local executor, and as far as a stand-in for sbatch."""

import json
import os
import shlex
import signal
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import submitit

import jaxmarl_lab
from envs_native import hardware
from jaxmarl_lab import InputError, train
from jaxmarl_lab.config import schema, sources
from jaxmarl_lab.runtime import machine
from tests.helpers import ROOT, TOY, assert_same_run, saved_step, wait_until, words
from tests.probes import Drifter

SHORT = TOY | {"steps": 8, "eval_every": 4}


@pytest.fixture(autouse=True)
def jobs_import_this_code(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


@pytest.fixture
def command(tmp_path_factory, monkeypatch):
    """Puts a shell script on the PATH. At first sbatch accepts anything, and copies it to submitted.sh."""
    folder = tmp_path_factory.mktemp("bin")
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    def install(name, script):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
        submitit.SlurmJob.watcher.clear()

    install("sbatch", 'cp "$1" submitted.sh; echo Submitted batch job 7')
    install("srun", "exit 1")
    install("sacct", "true")
    return install


def submit(*arguments):
    return train.main(["-m", "launcher=slurm", "slurm.wait=false", *arguments])


def test_sbatch_gets_one_array_with_a_job_for_each_program(command, monkeypatch, capsys):
    monkeypatch.delattr(machine, "refuse_if_too_large")  # the memory of the login node does not count
    out = "my 'sweep' $(touch x)"
    asked = "partition=long minutes=90 gpus=2 gpu_type=h100 memory_gb=64 parallel=1 options={qos:high,exclusive:true}"
    grid = "algo.explode_above=2,3", "algo.rate=0.1,0.2"
    assert submit(*words(SHORT), *grid, f"out={out}", *(f"slurm.{word}" for word in asked.split())) == 0
    lines = [shlex.split(line) for line in Path("submitted.sh").read_text().splitlines() if line]
    options = {line[1] for line in lines if line[0] == "#SBATCH"}
    expected = "array=0-1%1 partition=long time=90 gres=gpu:h100:2 mem=64G qos=high exclusive requeue signal=USR2@180"
    assert options >= {f"--{option}" for option in (*expected.split(), f"job-name={out}")}
    assert lines[-1][-1] == str(Path(out, "slurm").absolute())
    assert "Job 7_1: explode_above=3 rate=0.1; explode_above=3 rate=0.2" in capsys.readouterr().out
    assert {jaxmarl_lab.load(path.parent).config["hardware"] for path in Path(out).glob("*/config.yaml")} == {"gpu"}

    (error,) = set(submitit.SlurmJob(Path(out, "slurm"), "7_0").submission().function.work().values())
    assert "slurm.gpus=2, and JAX finds no GPU" in error
    command("sacct", "printf 'JobID|State|NodeList\\n7_0|FAILED|a\\n7_1|PENDING|b\\n'")
    assert submit(f"resume={out}") == 2
    assert capsys.readouterr().err.endswith("scancel 7_1\n")


def test_auto_is_resolved_where_the_job_runs_and_the_users_keys_win(command, monkeypatch):
    presets, for_a_gpu = sources.presets, {"algo.rate": 0.25, "steps": 4}
    monkeypatch.setattr(
        sources, "presets", lambda *names: presets(*names) | (for_a_gpu if names[2].get("hardware") == "gpu" else {})
    )
    assert submit(*words(SHORT), "hardware=auto,cpu", "seed=1", "out=out", "slurm.gpus=1") == 0
    jaxmarl_lab.sweep({"seed": [1]}, overrides=SHORT | {"slurm.wait": False}, launcher="slurm", out="plain", quiet=True)
    assert [path.parent.name for path in Path("out").glob("*/undecided.json")] == ["0_hardware=auto"]
    assert jaxmarl_lab.load("plain/0_seed=1").config["algo"]["rate"] == 0.1

    for module in (hardware, schema):  # a partition that has GPUs without being asked
        monkeypatch.setattr(module, "of_device", lambda: "gpu")
    assert submitit.SlurmJob("plain/slurm", "7").submission().function.work() == {}
    run = jaxmarl_lab.load("plain/0_seed=1")
    assert (run.config["hardware"], run.config["steps"], run.seeds) == ("gpu", 8, [1])
    assert float(run.policy(1, "latest").params["dial"]) == pytest.approx(8 * 0.25, abs=0.02)


def test_what_slurm_refuses_or_ends_is_reported(command, capsys, caplog, monkeypatch):
    command("sbatch", "echo 'invalid partition specified' >&2; exit 1")
    assert submit(*words(SHORT), "seed=0,1", "out=out") == 1
    assert "invalid partition specified\nThe runs are set up" in capsys.readouterr().err
    command("sbatch", "echo oom-kill > out/slurm/8_0_0_log.out; echo Submitted batch job 8")
    command("sacct", "printf 'JobID|State|NodeList\\n8_0|OUT_OF_MEMORY|a\\n8_1|CANCELLED|a\\n'")
    monkeypatch.setattr(submitit.Job, "_results_timeout_s", 0)
    assert train.main(["resume=out", "launcher=slurm"]) == 1
    assert "Job 8_0 failed: its state is OUT_OF_MEMORY. oom-kill" in caplog.text
    assert "failed, as said above: seed=0; seed=1." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("slurm.gpus=1", "slurm.gpus has no effect here: it needs launcher=slurm"),
        ("launcher=local slurm.partition=a", "slurm.partition has no effect"),
        ("launcher=slurm slurm.gpu_type=h100", "it needs slurm.gpus"),
        ("launcher=slurm slurm.partiton=a", "Did you mean slurm.partition"),
        ("launcher=slurm slurm.partition=a\nreboot", "should match"),
        ("launcher=slurm slurm.options={comment:'a\nreboot'}", "slurm.options"),
        ("launcher=slurm slurm.options={nodes:2}", "cannot set nodes"),
        ("launcher=slurm slurm.minutes=2", "leaves nothing"),
        ("-m launcher=slurm slurm.gpus=1,2", "cannot be swept"),
        ("launcher=slurm out=100%j", "SLURM cannot write logs"),
        ("-m launcher=local seed=range(17)", "These are 17"),
    ],
)
def test_a_bad_request_is_refused_before_anything_is_written(arguments, message, command, capsys):
    assert train.main([*words(SHORT), *arguments.split(" ")]) == 2
    assert message in capsys.readouterr().err and not list(Path().iterdir())


def test_the_one_run_of_a_command_that_sweeps_nothing_has_a_label(command, capsys):
    assert submit(*words(SHORT)) == 0
    assert "Job 7: Drifter on Dial" in capsys.readouterr().out


def test_a_class_that_no_job_could_import_is_refused(monkeypatch):
    monkeypatch.setattr("__main__.Mine", Drifter, raising=False)
    with pytest.raises(InputError, match="Move it to a module"):
        jaxmarl_lab.sweep({"seed": [0]}, overrides=SHORT | {"algo.target": "__main__:Mine"}, launcher="local")


@pytest.mark.slow
def test_local_jobs_give_the_runs_of_one_process_and_report_a_failure(capsys, caplog):
    grid = "algo.explode_above=-1,2", "algo.rate=0.1,0.2"
    assert train.main(["-m", *words(SHORT), *grid, "launcher=local", "out=out"]) == 1
    out, err = capsys.readouterr()
    assert "explode_above=-1 rate=0.1; explode_above=-1 rate=0.2." in err and "explode_above=2 rate=0.2" in out
    assert "failed: Every seed has diverged" in caplog.text and len(list(Path("out/local").glob("*_log.out"))) == 2
    last = json.loads(Path("out/sweep.json").read_text())["runs"][-1]["folder"]
    alone = jaxmarl_lab.fit(overrides=SHORT | {"algo.rate": 0.2}, quiet=True)
    assert_same_run(jaxmarl_lab.load(Path("out", last)), alone)


@pytest.mark.slow
def test_a_job_saves_when_its_time_is_up_and_goes_on_when_it_is_requeued():
    endless = TOY | {"steps": 10**9, "eval_every": 50, "slurm.wait": False}
    (run,) = jaxmarl_lab.sweep(overrides=endless, launcher="local", out="out", quiet=True)
    (pickled,) = Path("out/local").glob("*_submitted.pkl")
    controller = psutil.Process(int(pickled.name.partition("_")[0]))
    log = submitit.LocalJob("out/local", str(controller.pid))
    alive = SimpleNamespace(poll=lambda: controller.status() == psutil.STATUS_ZOMBIE or None, communicate=log.stdout)

    def stop_after(step, number):
        wait_until(lambda: f"step {step + 100 - step % 50:>13,}/" in (log.stdout() or ""), alive)
        controller.children()[0].send_signal(number)

    try:
        stop_after(0, signal.SIGUSR2)
        wait_until(lambda: "Requeued job" in log.stdout(), alive)
        warned_at = saved_step(run.path)
        stop_after(warned_at, signal.SIGTERM)
        controller.wait(60)
    finally:
        for process in [*controller.children(), controller] if controller.is_running() else ():
            process.kill()
    assert 100 <= warned_at < saved_step(run.path) and f"from step {warned_at:,}" in log.stdout()
    assert "Requeued job" not in log.stdout().partition("from step")[2]
