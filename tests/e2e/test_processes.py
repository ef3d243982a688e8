"""Real processes: kill -9, signals, other devices, write limits and the wheel."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import pytest

import jaxmarl_lab
from jaxmarl_lab import registry, train
from jaxmarl_lab.config import compose
from tests.helpers import ROOT, TOY, assert_same_bits, assert_same_run, saved_step, start_command, wait_until, words
from tests.probes import Drifter

pytestmark = pytest.mark.slow
ENDLESS = TOY | {"steps": 10**9, "schedule_steps": 10**9, "eval_every": 50, "seeds": 2}
WITH_A_FILE_LIMIT = """
import resource, signal, sys
from jaxmarl_lab import train
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))
sys.exit(train.main(sys.argv[1:]))
"""
WITH_CORES = """
import os, sys
from jaxmarl_lab import train
from jaxmarl_lab.runtime import machine
if sys.argv[1] == "1" and hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
machine.cores = lambda: int(sys.argv[1])
sys.exit(train.main(sys.argv[2:]))
"""
FROM_THE_WHEEL = """
import json, sys
from jaxmarl_lab import train
from jaxmarl_lab.config import compose
print(train.__file__)
print(json.dumps([compose.compose({"algo.name": name}).as_dict() for name in sys.argv[1].split()]))
sys.exit(train.main(sys.argv[2:]))
"""


class Heavy(Drifter):
    """Its checkpoint is its only large file."""

    def init_params(self, key):
        return super().init_params(key) | {"ballast": jax.random.uniform(key, (20_000,))}


def test_kill_9_at_any_moment_resumes_bit_for_bit():
    process = start_command("train", *words(ENDLESS), "out=run0", "checkpoint_seconds=0")
    delays = random.Random(0)
    try:
        wait_until(Path("run0/config.yaml").exists, process)  # the first kill comes before any checkpoint
        for number in (1, 2):
            process.kill()
            process.communicate()
            folder = shutil.move(f"run{number - 1}", f"run{number}")
            goal = saved_step(folder) + 50
            process = start_command("train", f"resume={folder}")
            wait_until(lambda: saved_step(folder) > goal, process)  # noqa: B023
            time.sleep(delays.uniform(0, 0.3))  # it does little but save
    finally:
        process.kill()
        process.communicate()
    steps = (saved_step(folder) // 50 + 2) * 50
    resumed = jaxmarl_lab.fit(resume=folder, steps=steps, checkpoint_seconds=60, quiet=True)
    assert_same_run(resumed, jaxmarl_lab.fit(overrides=ENDLESS | {"steps": steps}, quiet=True))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_running_folder_is_locked_and_a_signal_prints_the_resume_command(number, capsys):
    process = start_command("train", *words(ENDLESS), "out=run")
    try:
        wait_until(lambda: saved_step("run") > 0, process)
        assert train.main(["resume=run"]) == 2
        assert "Another process" in capsys.readouterr().err
        process.send_signal(number)
        err = process.communicate(timeout=60)[1]
    finally:
        process.kill()
    assert process.returncode == 128 + number
    assert f"saved at step {saved_step('run'):,}" in err
    assert err.endswith(f"python -m jaxmarl_lab.train resume={Path('run').absolute()}\n")


def test_a_run_outlives_a_closed_pipe_and_resumes_on_another_number_of_devices(capsys):
    process = start_command("train", *words(TOY), "out=run", JAX_NUM_CPU_DEVICES="3")
    process.stdout.readline()
    process.stdout.close()
    assert process.wait(120) == 0
    assert jaxmarl_lab.load("run").summary["timing"]["env_steps"] == 20

    assert jax.device_count() != 3
    assert train.main(["resume=run", "steps=30"]) == 0
    assert "from step 20" in capsys.readouterr().out
    assert jaxmarl_lab.load("run").summary["timing"]["env_steps"] == 30


def test_a_write_that_the_system_refuses_leaves_a_run_that_resumes(capsys):
    run = jaxmarl_lab.fit(overrides=TOY | {"algo.target": f"{__name__}:Heavy"}, out="run", quiet=True)
    arguments = [f"resume={run.path.absolute()}", "steps=22"]
    environment = {**os.environ, "JAX_ENABLE_COMPILATION_CACHE": "0"}
    result = subprocess.run(
        [sys.executable, "-c", WITH_A_FILE_LIMIT, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert (result.returncode, "Traceback" in result.stderr) == (1, False), result.stderr
    assert "File too large. The run is saved at step 20" in result.stderr
    assert train.main(arguments) == 0
    assert "from step 20" in capsys.readouterr().out


def test_the_wheel_has_every_preset_and_trains_in_an_empty_folder():
    """With the compiler's usual options, which the other tests lower."""
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", ".", ROOT], check=True)
    site = Path("site").absolute()
    shutil.unpack_archive(next(Path().glob("*.whl")), site, "zip")
    assert not (site / "configs").exists()

    names = [name for name, entry in registry.ALGORITHMS.items() if entry.default_env]
    small = {"algo": "reinforce", "env": "two_step", "steps": 12, "episodes": 2, "validation_episodes": 2}
    small |= {"algo.hidden": 8, "algo.num_envs": 4, "algo.network": "mlp"}
    environment = {**os.environ, "PYTHONPATH": str(site), "XLA_FLAGS": ""}
    command = [sys.executable, "-c", FROM_THE_WHEEL, " ".join(names), *words(small)]
    source, presets, *_ = subprocess.check_output(command, env=environment, text=True).splitlines()

    assert source.startswith(str(site))
    assert presets == json.dumps([compose.compose({"algo.name": name}).as_dict() for name in names])
    (run,) = map(jaxmarl_lab.load, Path("runs").iterdir())
    assert run.summary["algo"] == "reinforce" and run.summary["latest"]["return"]["mean"] in (0, 1, 7, 8)


def test_a_seed_that_is_split_unasked_depends_on_neither_the_cores_nor_the_other_seeds_nor_a_resume():
    def trained(cores, keys):
        command = [sys.executable, "-c", WITH_CORES, str(cores), *words(keys)]
        done = subprocess.run(command, env={**os.environ, "PYTHONPATH": str(ROOT)}, capture_output=True, text=True)
        assert done.returncode == 0 and "one CPU device" not in done.stderr, done.stderr
        run = jaxmarl_lab.load(keys.get("out") or keys["resume"])
        assert run.policy().algorithm.gains_from_split
        return run.policy(1, "latest").params

    keys = {"algo": "ippo", "env": "m_step", "algo.network": "gru", "algo.hidden": 128, "algo.minibatches": 1}
    keys |= {"algo.num_envs": 4, "steps": 384, "schedule_steps": 384, "episodes": 2, "validation_episodes": 2}
    trained(1, keys | {"seed": 1, "steps": 128, "out": "alone"})
    assert_same_bits(trained(1, {"resume": "alone", "steps": 384}), trained(4, keys | {"seeds": 3, "out": "three"}))
