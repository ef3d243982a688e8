"""No path, re-saved file, edit or interruption loses work or mixes it up."""

import csv
import os
import shutil
from pathlib import Path

import jax
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxmarl_lab
from jaxmarl_lab import InputError
from jaxmarl_lab.runtime import cache
from jaxmarl_lab.runtime.errors import RunError
from jaxmarl_lab.storage import pytrees
from jaxmarl_lab.storage.folder import RunFolder
from jaxmarl_lab.storage.tables import read_table
from jaxmarl_lab.training import launch
from tests.helpers import TOY, assert_same_run, crash
from tests.training.test_runner import dial, fit, resume


@pytest.fixture(scope="module")
def halves(tmp_path_factory):
    """A run that is half done, and the whole of it."""
    folder = tmp_path_factory.mktemp("halves")
    return fit(seeds=2, steps=10, schedule_steps=20, out=folder / "half"), fit(seeds=2, out=folder / "whole")


@pytest.fixture
def half(halves):
    return Path(shutil.copytree(halves[0].path, "half"))


def test_a_run_in_a_folder_with_brackets_opens_and_resumes(halves):
    fit(seeds=2, steps=10, schedule_steps=20, out="runs/try[1]")
    assert_same_run(resume("runs/try[1]", steps=20), halves[1])


@settings(max_examples=10)
@given(
    st.lists(
        st.sampled_from([*"[]*?%#: é\\\n", "**", "[a]", "gs:", ".__lock", "-tmp", "\udcff"]), min_size=2, max_size=8
    )
)
def test_a_checkpoint_opens_under_any_legal_name(tmp_path_factory, parts):
    path, tree = tmp_path_factory.mktemp("any") / "".join(parts) / "7", {"x": jax.numpy.arange(3)[None]}
    pytrees.save(path, {"part": tree}, {})
    assert pytrees.load(path, {"part": tree})[0]["part"]["x"].tolist() == [[0, 1, 2]]


def test_a_save_that_does_not_open_neither_counts_nor_deletes(monkeypatch):
    save = pytrees.orbax.Checkpointer.save

    def lossy(checkpointer, path, *arguments, **options):
        save(checkpointer, path, *arguments, **options)
        if path.stem == "10":
            (path / "learner" / "manifest.ocdbt").unlink()

    monkeypatch.setattr(pytrees.orbax.Checkpointer, "save", lossy)
    with pytest.raises(RunError, match=r"does not open.*saved at step 9"):
        fit(out="run", checkpoint_seconds=0)
    assert sorted(path.name for path in Path("run/checkpoints").iterdir()) == ["8", "9"]


def as_text(rows, end="\n"):
    return "".join(",".join(row) + end for row in rows)


RESAVED = {
    "columns reordered": lambda rows: as_text(row[::-1] for row in rows),
    "no final newline": lambda rows: as_text(rows).rstrip(),
    "by a spreadsheet": lambda rows: "\ufeff" + as_text([*rows, [""] * len(rows[0])], "\r\n"),
    "with empty columns": lambda rows: as_text([*row, "", ""] for row in rows),
    "rows sorted": lambda rows: as_text([rows[0], *rows[:0:-1]]),
    "by pandas": lambda rows: as_text([str(at - 1) if at else "", *row] for at, row in enumerate(rows)),
}


@pytest.mark.parametrize("how", RESAVED)
def test_logs_that_were_saved_again_lose_no_row_and_swap_no_column(half, halves, how):
    for path in half.glob("*.csv"):
        path.write_text(RESAVED[how](list(csv.reader(path.read_text().splitlines()))), "utf-8", newline="")
    assert jaxmarl_lab.load(half).metrics["return"].tolist() == halves[0].metrics["return"].tolist()
    assert_same_run(resume(half, steps=20), halves[1])


def test_a_row_that_a_crash_cut_short_is_not_read():
    Path("log.csv").write_text("step,loss\n1,0.25\n2,0.1")
    assert read_table(Path("log.csv"), whole_until=1)["loss"].tolist() == [0.25]


@pytest.mark.parametrize(
    ("old", "new"), [("seed: 0", "seed: 1"), ("rate: 0.1", "rate: 0.2"), ("schedule_steps: 20", "schedule_steps: 9")]
)
def test_an_edited_config_does_not_continue_the_weights(half, old, new):
    config, logged = half / "config.yaml", (half / "metrics.csv").read_bytes()
    config.write_text(config.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"was trained with .*{old.replace(': ', '=')}, and now has"):
        resume(half, steps=20)
    assert (half / "metrics.csv").read_bytes() == logged
    if old.startswith("seed"):
        with pytest.raises(InputError, match="was trained with seed=0"):
            jaxmarl_lab.load(half).evaluate()


def test_steps_that_are_edited_leave_the_schedules_as_they_were(halves):
    config = Path(shutil.copytree(halves[1].path, "run"), "config.yaml")
    config.write_text(config.read_text().replace("\nsteps: 20", "\nsteps: 30"))
    assert read_table(resume("run").path / "train.csv")["progress"][-1] == pytest.approx(29 / 20)


def sweep(**keys):
    return jaxmarl_lab.sweep({"algo.rate": [0.05, 0.1]}, overrides=TOY, quiet=True, **keys)


@pytest.mark.slow
def test_a_sweep_that_is_stopped_while_its_folders_are_written_begins_again(monkeypatch):
    create = launch.create
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(launch, "create", lambda *arguments: (create(*arguments), crash()))
        sweep(out="grid")
    with pytest.raises(InputError, match="Give the first command again"):
        jaxmarl_lab.sweep(resume="grid")
    assert [dial(run, checkpoint="latest") for run in sweep(out="grid")] == pytest.approx([1, 2], abs=0.02)


@pytest.mark.slow
def test_a_sweep_that_is_stopped_while_its_folders_are_moved_resumes(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(RunFolder, "_move_in", lambda self: self.sweep.exists() and crash())
        sweep(out="grid")
    runs = jaxmarl_lab.sweep(resume="grid", quiet=True)
    assert [dial(run, checkpoint="latest") for run in runs] == pytest.approx([1, 2], abs=0.02)


@pytest.mark.slow
def test_training_leaves_the_cache_of_other_programs_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    before = dict(jax.config.values)
    fit().evaluate()
    kept = set((tmp_path / "jaxmarl_lab").iterdir())
    jax.jit(lambda x: x * 3.125)(1.0)
    assert kept and set((tmp_path / "jaxmarl_lab").iterdir()) == kept and jax.config.values == before


@pytest.mark.filterwarnings("error")
def test_a_damaged_cache_entry_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def compiled():
        with cache.cached():
            assert jax.jit(lambda x: x * 3.25)(2.0) == 6.5
        (entry,) = (tmp_path / "jaxmarl_lab").glob("*lambda*")
        return entry

    compiled().write_bytes(b"damaged")
    assert compiled().read_bytes() != b"damaged"


def test_the_cache_sheds_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_BYTES", 25)
    monkeypatch.setattr(cache, "MAX_DATA_BYTES", 15)
    (tmp_path / "jaxmarl_lab" / "scenes").mkdir(parents=True)
    programs = {"read lately": (9, 1), "old": (2, 2), "new": (3, 3)}
    for name, times in (programs | {"scenes/oldest": (0, 0), "scenes/older": (1, 1)}).items():
        (tmp_path / "jaxmarl_lab" / name).write_bytes(bytes(10))
        os.utime(tmp_path / "jaxmarl_lab" / name, times)
    with cache.cached():
        assert {path.name for path in tmp_path.rglob("*") if path.is_file()} == {"read lately", "new", "older"}
