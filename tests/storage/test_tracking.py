"""Weights & Biases, in its offline mode."""

import json
import struct
from pathlib import Path

import pytest

import jaxmarl_lab
from jaxmarl_lab import train
from tests.helpers import TOY, words

wandb = pytest.importorskip("wandb")


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    for name in ("CONFIG_DIR", "CACHE_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path / "home"))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    yield
    wandb.teardown()


def read(path):
    """The run's description and its rows, from a log in LevelDB's framing."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, records, pending = path.read_bytes(), 7, [], b""
    while at + 7 <= len(data):
        if (left := -at % 32768) and left < 7:
            at += left
            continue
        _, size, kind = struct.unpack_from("<IHB", data, at)
        pending, at = pending + data[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):  # whole, or the last piece
            records, pending = [*records, Record.FromString(pending)], b""
    rows = [
        {item.key or item.nested_key[0]: json.loads(item.value_json) for item in record.history.item}
        for record in records
    ]
    return next(record.run for record in records if record.HasField("run")), rows


def test_each_seed_is_a_run_in_one_group_and_a_resumed_run_goes_on_there():
    jaxmarl_lab.fit(overrides=TOY, seeds=2, seed=3, wandb="team/my project", out="run", quiet=True)
    run = jaxmarl_lab.fit(resume="run", steps=24, quiet=True)
    for seed in run.seeds:
        parts = [read(path) for path in sorted(Path("run/wandb").glob(f"offline-run-*/*-{seed}.wandb"))]
        token = Path("run/wandb/group.txt").read_text()
        assert {(about.entity, about.project, about.run_group, about.run_id) for about, _ in parts} == {
            ("team", "my project", f"run-{token}", f"{token}-{seed}")
        }
        rows = [row for _, rows in parts for row in rows if "evaluation/return" in row]
        own = run.metrics["seed"] == seed
        assert [row["env_steps"] for row in rows] == run.metrics["step"][own].tolist()
        assert [row["evaluation/return"] for row in rows] == pytest.approx(run.metrics["return"][own])


def test_a_failure_there_does_not_end_the_run(monkeypatch, caplog):
    def refuse(**_):
        raise wandb.Error("no route")

    monkeypatch.setattr(wandb, "init", refuse)
    assert jaxmarl_lab.fit(overrides=TOY, wandb="project", quiet=True).summary["timing"]["env_steps"] == 20
    assert caplog.text.count("Weights & Biases failed") == 1


def test_without_a_login_nothing_is_written(monkeypatch, capsys):
    monkeypatch.setenv("WANDB_MODE", "online")
    monkeypatch.setattr(wandb, "login", lambda **_: False)
    assert train.main([*words(TOY), "wandb=project"]) == 2
    assert "wandb login" in capsys.readouterr().err and not Path("runs").exists()
