"""Real processes: kill -9, signals, other devices, write limits and the wheel."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import jaxmarl_lab
from tests.helpers import (
    ROOT,
    SMALL_DGN,
    TOY,
    assert_same_run,
    run_command,
    saved_step,
    start_command,
    wait_until,
    words,
)

pytestmark = pytest.mark.slow
LONGER = SMALL_DGN | {"steps": 4096}


def test_kill_9_at_any_moment_resumes_bit_for_bit():
    run_command("train", *words(LONGER), "out=unbroken")
    process = start_command("train", *words(LONGER), "out=run0", "checkpoint_seconds=0")
    wait_until(Path("run0/config.yaml").exists, process)  # the first kill comes before any checkpoint
    chance = random.Random(0)
    for number in range(1, 4):
        process.kill()
        process.communicate()
        folder = shutil.move(f"run{number - 1}", f"run{number}")
        goal = saved_step(folder) + 300
        process = start_command("train", f"resume={folder}")
        wait_until(lambda: saved_step(folder) > goal, process)  # noqa: B023
        time.sleep(chance.uniform(0, 0.3))
    assert saved_step(folder) < LONGER["steps"]
    assert process.wait(400) == 0
    assert_same_run(jaxmarl_lab.load(folder), jaxmarl_lab.load("unbroken"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_running_folder_is_locked_and_a_signal_prints_the_resume_command(number):
    process = start_command("train", *words(TOY | {"steps": 10**9, "eval_every": 1000}), "out=run")
    try:
        wait_until(lambda: saved_step("run") > 0, process)
        second = start_command("train", "resume=run")
        assert "Another process" in second.communicate(timeout=120)[1]
        assert second.returncode == 2
        process.send_signal(number)
        err = process.communicate(timeout=60)[1]
    finally:
        process.kill()
    assert process.returncode == 128 + number
    assert f"saved at step {saved_step('run'):,}" in err
    assert saved_step("run") > 0
    assert err.endswith(f"python -m jaxmarl_lab.train resume={Path('run').absolute()}\n")


def test_a_closed_pipe_does_not_end_the_run():
    process = start_command("train", *words(TOY), "out=run")
    process.stdout.readline()
    process.stdout.close()
    assert process.wait(120) == 0
    assert jaxmarl_lab.load("run").summary["timing"]["env_steps"] == 20


def test_a_checkpoint_opens_with_another_number_of_devices():
    run_command("train", *words(TOY), "out=run", JAX_NUM_CPU_DEVICES="3")
    assert "from step 20" in run_command("train", "resume=run", "steps=30", JAX_NUM_CPU_DEVICES="1")
    assert jaxmarl_lab.load("run").summary["timing"]["env_steps"] == 30


def test_a_write_that_the_system_refuses_leaves_a_run_that_resumes(trained_copy):
    limited = (
        "import resource, signal, sys; from jaxmarl_lab import train; signal.signal(signal.SIGXFSZ, signal.SIG_IGN);"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000)); sys.exit(train.main(sys.argv[1:]))"
    )
    arguments = [f"resume={trained_copy}", "steps=1280"]
    environment = {**os.environ, "JAX_ENABLE_COMPILATION_CACHE": "0"}
    result = subprocess.run(
        [sys.executable, "-c", limited, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert (result.returncode, "Traceback" in result.stderr) == (1, False), result.stderr
    assert "File too large. The run is saved at step 1,024" in result.stderr
    assert "from step 1,024" in run_command("train", *arguments)


@pytest.mark.parametrize("algo", ["dgn_r", "dgn_dense", "dqn"])
def test_every_preset_trains_from_the_wheel_in_an_empty_folder(algo, wheel_contents):
    keys = SMALL_DGN | {"algo": algo, "seeds": 1}
    settings = words({key: value for key, value in keys.items() if (algo, key) != ("dqn", "algo.heads")})
    program = "import sys, jaxmarl_lab.train as train; print(train.__file__); sys.exit(train.main(sys.argv[1:]))"
    environment = {**os.environ, "PYTHONPATH": str(wheel_contents)} | ({"XLA_FLAGS": ""} if algo == "dgn_r" else {})
    out = subprocess.check_output([sys.executable, "-c", program, *settings], env=environment, text=True)
    assert out.startswith(str(wheel_contents))
    assert not (wheel_contents / "configs").exists()
    (run,) = map(jaxmarl_lab.load, Path("runs").iterdir())
    assert (run.summary["algo"], run.config["env"]["observation"]) == (algo, "raw" if algo == "dgn_dense" else "local")


@pytest.fixture(scope="module")
def wheel_contents(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT], check=True)
    shutil.unpack_archive(next(folder.glob("*.whl")), folder / "site", "zip")
    return folder / "site"
