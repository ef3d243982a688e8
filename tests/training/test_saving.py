"""Checkpoints that are written while training goes on."""

import os
import shutil
import signal
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import jaxmarl_lab
from jaxmarl_lab.runtime.errors import Interrupted
from jaxmarl_lab.storage import pytrees
from jaxmarl_lab.storage.checkpoints import Checkpoints
from jaxmarl_lab.storage.pytrees import Share
from jaxmarl_lab.storage.tables import read_table
from jaxmarl_lab.training import final_results, saving
from jaxmarl_lab.training.seed_batches import SeedBatches
from tests.helpers import DATA, assert_same_bits, assert_same_run, at_step, saved_step
from tests.training.test_devices import batches_of
from tests.training.test_runner import fit, resume


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return fit(seeds=2, out=tmp_path_factory.mktemp("unbroken"))


@pytest.fixture
def gate(monkeypatch):
    """No checkpoint is written until it is set."""
    opened, save = threading.Event(), Checkpoints.save

    def gated(*arguments):
        assert opened.wait(100), "training has waited for the writer"
        save(*arguments)

    monkeypatch.setattr(Checkpoints, "save", gated)
    yield opened
    opened.set()


def test_training_goes_on_during_a_write_and_a_kill_then_loses_nothing(unbroken, gate, monkeypatch):
    def copy_and_let_it_write():
        shutil.copytree("run", "during")
        gate.set()
        for writer in saving.abandoned():
            writer.join()
        shutil.copytree("run", "after")

    at_step(monkeypatch, 15, copy_and_let_it_write)
    assert_same_run(fit(seeds=2, out="run"), unbroken)
    assert (saved_step("during"), saved_step("after")) == (-1, 1)
    for killed in ("during", "after"):
        assert jaxmarl_lab.load(killed).metrics["step"].max() == 14
        assert_same_run(resume(killed), unbroken)


def test_a_second_ctrl_c_does_not_wait_for_the_write(unbroken, gate, monkeypatch):
    at_step(monkeypatch, 6, lambda: [os.kill(os.getpid(), signal.SIGINT) for _ in range(2)])
    with pytest.raises(Interrupted, match="Nothing has been saved yet"):
        fit(seeds=2, out="run")
    gate.set()
    assert_same_run(resume("run"), unbroken)


def test_a_signal_in_the_final_evaluation_waits_for_the_last_checkpoint(gate, monkeypatch):
    def interrupt(*_, **__):
        threading.Timer(0.2, gate.set).start()
        os.kill(os.getpid(), signal.SIGTERM)

    monkeypatch.setattr(saving, "CHEAP_BYTES", 0)  # so that the last checkpoint is the only one
    monkeypatch.setattr(final_results, "summarise", interrupt)
    with pytest.raises(Interrupted, match="saved at step 20"):
        fit(seeds=2, out="run")
    assert [path.name for path in Path("run/checkpoints").iterdir()] == ["20"]


def test_the_summary_counts_the_final_evaluation_and_the_wait_for_the_last_checkpoint(gate, monkeypatch):
    summarise = final_results.summarise

    def slow(*arguments, **options):
        time.sleep(0.3)
        threading.Timer(0.6, gate.set).start()
        return summarise(*arguments, **options)

    monkeypatch.setattr(saving, "CHEAP_BYTES", 0)
    monkeypatch.setattr(final_results, "summarise", slow)
    run = fit(seeds=2)
    before = read_table(run.path / "timing.csv")
    for name in ("evaluate_seconds", "checkpoint_seconds"):
        assert run.summary["timing"][name] >= before[name][-1] + 0.25


@pytest.mark.parametrize("on_device", [False, True])
def test_a_snapshot_outlives_the_donation_of_its_state(on_device, monkeypatch):
    monkeypatch.setattr(SeedBatches, "_has_room", lambda self: on_device)
    batches = batches_of("custom", vmap_seeds=2)
    batches.start(None)
    before, snapshot, given = (
        batches.snapshot(final=True)(0),
        batches.snapshot(final=False),
        jax.tree.leaves(batches._states),
    )
    batches.advance(0, 3)
    assert all(leaf.is_deleted() for leaf in given)
    assert_same_bits(snapshot(0), before)


@pytest.mark.parametrize(
    ("backend", "given", "held", "writing", "interval"),
    [("cpu", None, 0.1, 1, 60), ("cpu", None, 3, 27, 1000), ("gpu", None, 3, 27, 100), ("cpu", 10, 3, 27, 10)],
)
def test_checkpoints_are_spaced_by_what_the_last_one_cost(backend, given, held, writing, interval, monkeypatch):
    clock = [0.0]

    def spend(seconds):
        clock.append(clock[-1] + seconds)

    monkeypatch.setattr(saving, "time", SimpleNamespace(monotonic=lambda: clock[-1], sleep=time.sleep))
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    saver = saving.Saver(given, 1)
    saver.save(lambda: spend(held) or [lambda: spend(writing)])
    saver.wait()
    spend(interval - 1)
    assert not saver.is_due()
    spend(2)
    assert saver.is_due()


def test_a_share_is_read_and_checked_by_itself(monkeypatch):
    monkeypatch.setattr(pytrees, "CHUNK_BYTES", 100_000)
    monkeypatch.setattr(pytrees, "PIECE_BYTES", 200_000)
    tree = {"noise": np.random.default_rng(0).integers(256, size=(5, 100_000), dtype=np.uint8), "none": np.ones((5, 0))}
    pytrees.save(Path("saved"), {"part": tree}, {})

    def load(rows, seeds=5):
        return pytrees.load(Path("saved"), {"part": tree}, Share(rows, seeds))[0]["part"]

    assert_same_bits(load(range(1, 3)), {name: leaf[1:3] for name, leaf in tree.items()})
    assert [leaf.shape for leaf in load(range(0)).values()] == [(0, 100_000), (0, 0)]
    with pytest.raises(pytrees.Misfit, match="it has 5 seeds"):
        load(range(2), seeds=4)
    last = tree["noise"][4, :99].tobytes()  # noise is stored as it is
    (file,) = (path for path in Path("saved").rglob("d/*") if last in path.read_bytes())
    file.write_bytes(file.read_bytes().replace(last, last[::-1]))
    assert_same_bits(load(range(4))["noise"], tree["noise"][:4])
    with pytest.raises(pytrees.Damaged):
        load(range(4, 5))


def test_a_checkpoint_with_one_checksum_for_all_seeds_is_shared_out_too():
    (path,) = (DATA / "runs/format-3/vdn/checkpoints").iterdir()
    like = pytrees._read(path, ["policy"])[0]
    seeds = len(like["policy"]["selection.best_step"])
    assert_same_bits(pytrees.load(path, like, Share(range(seeds), seeds))[0], like)
    assert {len(leaf) for leaf in jax.tree.leaves(pytrees.load(path, like, Share(range(0), seeds))[0])} == {0}
