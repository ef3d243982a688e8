"""A stored trace spares the tracing, and is never used once it may be out of date."""

import re
import sys
import time
import types

import jax
import numpy as np
import pytest

from jaxmarl_lab.config import compose
from jaxmarl_lab.runner import compiling, launch, traces


@pytest.fixture
def scaler(tmp_path, monkeypatch):
    """Calls a function by way of its stored trace. Returns the result, the notes, and whether it was traced."""
    source = tmp_path / "loaded.py"
    source.write_text("")
    monkeypatch.setitem(sys.modules, "loaded", types.SimpleNamespace(__file__=str(source)))
    monkeypatch.setattr(traces, "_started_ns", time.time_ns() + 10**10)
    before = jax.config.values["jax_compilation_cache_dir"]
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))

    def call(name="a", size=2):
        notes, traced, state = [], [], {"x": np.ones(size, np.float32)}

        def double(state):
            notes.append("loss")
            traced.append(True)
            return {"x": 2 * state["x"]}

        return traces.kept(double, [state], name, notes)(state)["x"].tolist(), notes, bool(traced)

    yield call
    jax.config.update("jax_compilation_cache_dir", before)


def test_a_trace_serves_the_same_name_and_shapes_only(scaler):
    assert scaler() == ([2, 2], ["loss"], True)
    assert scaler() == ([2, 2], ["loss"], False)
    assert scaler(name="b")[2] and scaler(size=3)[2]
    with jax.default_matmul_precision("bfloat16"):
        assert scaler()[2]


def test_an_edited_module_or_a_damaged_file_means_tracing_again(scaler, tmp_path):
    scaler()
    (tmp_path / "loaded.py").write_text("edited = True")
    assert [scaler()[2], scaler()[2]] == [True, False]
    (stored,) = (tmp_path / "traces").iterdir()
    stored.write_bytes(stored.read_bytes()[:-9])
    assert scaler() == ([2, 2], ["loss"], True)


def test_nothing_is_stored_if_a_module_changed_after_the_process_began(scaler, monkeypatch):
    monkeypatch.setattr(traces, "_started_ns", time.time_ns() - 10**10)
    assert [scaler()[2], scaler()[2]] == [True, True]


def test_only_our_own_parts_without_input_files_have_an_identity(tmp_path, monkeypatch):
    def identity(**keys):
        return traces.identity(compose.compose({"algo.name": "ddpg", **keys}))

    assert identity() is None
    monkeypatch.setattr(traces, "_started_ns", 1)
    assert identity() == identity(seed=3) == identity(**{"algo.lr": 0.5}) != identity(**{"algo.batch_size": 7})
    (tmp_path / "net.txt").write_text("0 1\n1 2\n2 0\n")
    assert identity(**{"env.topology": str(tmp_path / "net.txt")}) is None


def test_training_from_a_stored_trace_compiles_once_and_changes_no_bit(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(traces, "_started_ns", time.time_ns() + 10**12)
    config = compose.compose({"algo.name": "reinforce", "env.name": "two_step"})
    compiling.use_cache()

    def trained(identity):
        lanes = launch.prepare([config], {}, tmp_path)[1]
        caplog.clear()
        with jax.log_compiles():
            compiling.compile_all([lanes.lower_advance(identity)])
            lanes.start(None)
            for done in range(3):
                lanes.advance(done, 1)
                logs = lanes.drain_logs() if done else None
        return (lanes.params(0), logs), len(re.findall(r"Compiling jit\((_iterate|recalled)\)", caplog.text))

    plain, once = trained(None)
    for _ in range(2):
        stored, compiles = trained(traces.identity(config))
        np.testing.assert_equal(stored, plain)
        assert compiles == once == 1
