"""Two processes on loopback."""

import atexit
import errno
import json
import os
import re
import signal
import socket
import sys
import tempfile
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import jax
import numpy as np
import psutil
import pytest

import jaxmarl_lab
from jaxmarl_lab import train
from jaxmarl_lab.config.schema import ClusterSettings
from jaxmarl_lab.runs.seed_runner import SeedRunner
from jaxmarl_lab.storage import pytrees
from jaxmarl_lab.storage.checkpoints import Checkpoints
from jaxmarl_lab.training import cluster
from jaxmarl_lab.training.seed_batches import SeedBatches
from tests.helpers import TOY, assert_same_run, saved_step, start_command, wait_until, words
from tests.probes import Drifter

ENDLESS = TOY | {"steps": 10**9, "eval_every": 10**8, "seeds": 2}
SMALL_VDN = {
    "algo": "vdn",
    "env": "two_step",
    "seeds": 2,
    "steps": 256,
    "schedule_steps": 256,
    "eval_every": 128,
    "episodes": 2,
    "validation_episodes": 2,
    "algo.network": "mlp",
    "algo.hidden": 8,
    "algo.num_envs": 4,
    "algo.rollout_steps": 4,
    "algo.batch_size": 8,
    "algo.warmup_steps": 32,
}


def trained(batches):
    return np.concatenate([state.log_sums for state in batches._states])


class Watched(Drifter):
    """Its process prints at its end how many seeds it had in hand, each time that it had any."""

    counts = defaultdict(list)  # noqa: RUF012

    def __init__(self, *arguments):
        super().__init__(*arguments)
        if "SLURM_PROCID" in os.environ and not self.counts:
            atexit.register(lambda: print(json.dumps(self.counts)))
            self.watch("trained", SeedBatches, "advance", lambda result, batches, *_: trained(batches))
            self.watch("played", SeedRunner, "play", lambda result, *_: result)
            self.watch("written", Checkpoints, "save", lambda result, _, step, weights, state, *rest: (weights, state))
            self.watch("restored", Checkpoints, "restore", lambda result, *_: (result.weights, result.learner))

    def watch(self, name, owner, method, pick):
        call, counts = getattr(owner, method), self.counts[name]

        def watched(*arguments, **options):
            result = call(*arguments, **options)
            counts.append(max(map(len, jax.tree.leaves(pick(result, *arguments)))))
            return result

        setattr(owner, method, watched)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def two_hosts(*arguments, slurm=False, second=(), apart=False):
    port, processes = free_port(), []
    for rank, own in enumerate((arguments, (*arguments, *second))):
        if apart:  # each in a working folder of its own
            os.chdir(tempfile.mkdtemp(dir=Path.cwd()))
        if slurm:
            job = {"JOB_ID": "1", "STEP_NODELIST": "127.0.0.1", "NTASKS": "2", "PROCID": str(rank), "LOCALID": "0"}
            address = {"JAX_COORDINATOR_PORT": str(port)}
            processes.append(start_command("train", *own, **{f"SLURM_{key}": job[key] for key in job}, **address))
        else:
            processes.append(start_command("train", *own, f"coordinator=127.0.0.1:{port}", "hosts=2", f"host={rank}"))
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def finish(*arguments, status=0, **options):
    with two_hosts(*arguments, **options) as processes:
        outputs = [process.communicate(timeout=400) for process in processes]
        assert [process.returncode for process in processes] == [status] * 2, outputs
    return outputs


@pytest.mark.slow
def test_each_host_has_only_its_share_and_the_runs_are_those_of_one_process():
    """Nine seeds in all, so that the hosts' shares differ and one point lies on both. They begin in this process."""
    settings = TOY | {"steps": 4, "schedule_steps": 4, "seeds": 3, "algo.target": f"{__name__}:Watched"}
    grid = {"algo.rate": [0.05, 0.1, 0.2]}
    jaxmarl_lab.sweep(grid, overrides=settings | {"steps": 2}, out="two", quiet=True)
    outputs = finish("resume=two", "steps=4", slurm=True)
    for (out, _), share in zip(outputs, ([3, 2, 0], [0, 1, 3]), strict=True):
        counts = json.loads(out.splitlines()[-1])
        assert counts["restored"] == counts["written"] == share
        assert set(counts["trained"] + counts["played"]) == {sum(share)}
    for run in jaxmarl_lab.sweep(grid, overrides=settings, out="one", quiet=True):
        assert_same_run(run, jaxmarl_lab.load(Path("two", run.path.name)))


@pytest.mark.slow
def test_one_learner_over_two_hosts_agrees_with_one_device():
    """It begins in this process, so the hosts also have to spread a checkpoint over their devices."""
    whole = jaxmarl_lab.fit(overrides=SMALL_VDN, out="whole", quiet=True)
    jaxmarl_lab.fit(overrides=SMALL_VDN | {"steps": 128}, out="run", quiet=True)
    finish("resume=run", "steps=256", "devices=4")
    for seed in whole.seeds:
        split, unsplit = (run.policy(seed, "latest").params for run in (jaxmarl_lab.load("run"), whole))
        jax.tree.map(lambda left, right: np.testing.assert_allclose(left, right, atol=1e-5), split, unsplit)


class Unlucky(Drifter):
    """On host 1 the disk fills at step 3."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        write = pytrees._RowsHandler._write

        async def failing(handler, rows, info):
            if "/3.new-tmp" in str(info.parent_dir):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            await write(handler, rows, info)

        if "host=1" in sys.argv:
            pytrees._RowsHandler._write = failing


@pytest.mark.slow
def test_a_write_that_fails_on_one_host_ends_both_and_the_last_checkpoint_stands():
    settings = TOY | {"algo.target": f"{__name__}:Unlucky", "checkpoint_seconds": 0}
    for _, err in finish("-m", *words(settings), "algo.rate=0.1,0.2", "out=out", status=1):
        assert re.search(r"Host 1 cannot write.*No space left on device. Continue the sweep", err), err
    assert [saved_step(run) for run in Path("out").glob("?_*")] == [2, 2]


def kill_one(processes, victim):
    """Once the run has gone on. The other host has to fail soon after; return its message."""
    goal = max(saved_step("run"), 50)
    wait_until(lambda: saved_step("run") > goal, processes[0])
    processes[victim].kill()
    other = processes[1 - victim]
    err = other.communicate(timeout=30)[1]
    assert other.returncode
    return err


@pytest.mark.slow
def test_a_run_outlives_a_kill_of_either_host_and_a_signal_bit_for_bit():
    settings = ENDLESS | {"schedule_steps": 10**9, "eval_every": 50, "checkpoint_seconds": 0}
    with two_hosts(*words(settings), "out=run") as processes:
        err = kill_one(processes, 1)
    assert re.search(r"lost contact.*saved at step.*resume=", err, re.DOTALL), err
    with two_hosts("resume=run") as processes:
        kill_one(processes, 0)

    goal = saved_step("run")
    with two_hosts("resume=run", slurm=True) as processes:
        wait_until(lambda: saved_step("run") > goal, processes[0])
        connections = psutil.Process(processes[0].pid).net_connections()
        listening = {own.laddr.ip for own in connections if own.status == "LISTEN"}
        assert listening and not {"0.0.0.0", "::"} & listening
        processes[1].send_signal(signal.SIGTERM)
        errors = [process.communicate(timeout=60)[1] for process in processes]
        assert [process.returncode for process in processes] == [143, 143], errors
    assert all(f"saved at step {saved_step('run'):,}" in err for err in errors)

    steps = (saved_step("run") // 50 + 2) * 50
    resumed = jaxmarl_lab.fit(resume="run", steps=steps, checkpoint_seconds=60, quiet=True)
    unbroken = jaxmarl_lab.fit(overrides=settings | {"steps": steps, "checkpoint_seconds": 60}, quiet=True)
    assert_same_run(resumed, unbroken)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("both", "second", "message"), [("algo.rat=1", [], "no key"), ("seed=1", ["seeds=2"], "differ")]
)
def test_bad_input_ends_both_with_its_message(both, second, message):
    assert all(message in err for _, err in finish(*words(TOY), both, second=second, status=2))
    assert not list(Path().iterdir())


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it needs a path that is another folder in each process")
def test_a_folder_that_the_hosts_do_not_share_is_refused(tmp_path):
    outputs = finish(*words(TOY), "out=/proc/self/cwd/run", apart=True, status=2)
    assert all("Host 1 does not see" in err and "file system that all share" in err for _, err in outputs)
    assert all(path.name.startswith("tmp") for path in tmp_path.rglob("*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("hosts=2", "needs coordinator="),
        ("hosts=2 host=0", "needed together"),
        ("hosts=2 host=2 coordinator=127.0.0.1:1", "below hosts=2"),
        ("hosts=2 host=0 coordinator=127.0.0.1", "should be ADDRESS:PORT"),
        ("hosts=2 host=0 coordinator=127.0.0.1:{taken}", "cannot listen"),
        ("hosts=2 host=0 coordinator=0.0.0.0:1", "every interface"),
    ],
)
def test_an_incomplete_cluster_is_refused_at_once(arguments, message, capsys):
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert train.main([*words(TOY), *arguments.format(taken=server.getsockname()[1]).split()]) == 2
    assert message in capsys.readouterr().err and not list(Path().iterdir())


@pytest.mark.parametrize(
    ("variables", "count"),
    [
        ("NTASKS=4", 1),  # a batch script without srun
        ("NTASKS=4 STEP_NODELIST=node", 4),
        ("NTASKS=4 STEP_NODELIST=node STEP_NUM_TASKS=2", 2),
        ("NTASKS=4 STEP_NODELIST=node PTY_PORT=1", 1),
    ],
)
def test_only_the_tasks_that_srun_starts_count_as_hosts(variables, count, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(f"SLURM_{variable}".split("=") for variable in variables.split()))
    assert cluster.expected(ClusterSettings()) == count
    assert cluster.expected(ClusterSettings(hosts=1)) == 1


@pytest.mark.parametrize(
    ("nodes", "first"),
    [("n1", "n1"), ("a,b[1-2]", "a"), ("node[007-015,020],b", "node007"), ("r[1-2]n[03,09]", "r1n03")],
)
def test_under_slurm_host_0_listens_on_the_address_of_the_first_node_only(nodes, first, monkeypatch):
    def initialize(coordinator, *_, coordinator_bind_address, **__):
        raise SystemExit((coordinator, coordinator_bind_address))

    variables = {"JOB_ID": "4097", "STEP_NODELIST": nodes, "NTASKS": "2", "PROCID": "0"}
    monkeypatch.setattr(os, "environ", {f"SLURM_{key}": value for key, value in variables.items()})
    monkeypatch.setattr(cluster, "_refuse_if_unusable", lambda coordinator: None)
    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    with pytest.raises(SystemExit) as stopped:
        cluster.join(ClusterSettings())
    assert stopped.value.code == (f"{first}:61441",) * 2
