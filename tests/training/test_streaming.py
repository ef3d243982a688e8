"""Scenes that are streamed in buckets, and that a run links to."""

import json
import shutil
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxmarl_lab
from envs_native import InputError
from jaxmarl_lab import keys, rollout
from jaxmarl_lab.config import compose
from jaxmarl_lab.evaluation.episodes import EpisodeRunner, scripted
from jaxmarl_lab.evaluation.matches import Evaluator
from jaxmarl_lab.storage.folder import RunFolder
from jaxmarl_lab.training import final_results
from jaxmarl_lab.training.feed import Feed
from jaxmarl_lab.training.program import Program
from tests.helpers import assert_same_bits, assert_same_run
from tests.scenes import scenario, vehicle, write

TINY = {"algo.hidden": 4, "algo.num_envs": 4, "algo.rollout_steps": 8, "env.synthetic_scenes": 0}


def dataset(folder, count):
    """Scene k has 1 + k % 3 cars, and a speed of its own."""
    scenes = (
        scenario({str(car): vehicle(20 * car, 0, 4 + at / 16, acceleration=0.5) for car in range(1 + at % 3)})
        for at in range(count)
    )
    return write(Path(folder).absolute(), *scenes)


def driving(folder, **settings):
    return jaxmarl_lab.make_env("driving", scenarios=folder, **{"synthetic_scenes": 0} | settings)


@pytest.fixture(scope="module")
def thirty(tmp_path_factory):
    return dataset(tmp_path_factory.mktemp("thirty"), 30)


@pytest.fixture
def quick_end(monkeypatch):
    monkeypatch.setattr(Evaluator, "references", lambda *_: {})
    monkeypatch.setattr(final_results, "_draw_trajectories", lambda _: None)


@given(st.integers(2, 20), st.integers(0, 2))
def test_the_buckets_have_one_shape_and_between_them_every_training_scene_once(thirty, most, synthetic):
    env = driving(thirty, bucket_scenes=most, synthetic_scenes=synthetic)
    buckets = [env.data_stream.for_training(number) for number in range(env.data_stream.buckets)]
    assert len({str(jax.tree.map(np.shape, bucket)) for bucket in buckets}) == 1
    drawn = [bucket.numbers[bucket.training[: bucket.training_count]] for bucket in buckets]
    assert sorted(np.concatenate(drawn)) == env.split.training
    for bucket in buckets:
        held = set(bucket.numbers.tolist()) - {-1}
        assert len(bucket.numbers) <= most and held.isdisjoint(env.split.validation + env.split.test)
        assert held.isdisjoint(env.split.extra) == (not synthetic)
        assert bucket.numbers[bucket.car_scenes[np.isfinite(bucket.car_bounds).sum()]] in held


def test_a_program_is_the_same_size_for_three_times_the_scenes(thirty, tmp_path):
    def size(folder):
        settings = TINY | {"env.scenarios": folder, "env.bucket_scenes": 6, "env.observation": "route"}
        algorithm = jaxmarl_lab.make_algorithm("ippo", "driving", settings)
        return len(Program(algorithm, [0], 1000).trace_advance().lower().as_text())

    assert size(dataset(tmp_path, 90)) == pytest.approx(size(thirty), rel=0.01)


@pytest.mark.slow
def test_streamed_cases_have_the_figures_of_those_in_memory(thirty):
    def played(env):
        runner = EpisodeRunner(env, scripted(env.baselines()["constant_velocity"]), 30)
        return runner.play(None, keys.TEST, 0, 30), runner.play(None, keys.VALIDATION, 0, 6)

    whole, streamed = (played(driving(thirty, score_on="all", bucket_scenes=most)) for most in (30, 7))
    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, rtol=1e-5), streamed, whole)
    assert len(set(whole[0]["mean_speed"][0])) == 30


def test_what_needs_all_scenes_in_memory_says_how_to_have_them(thirty):
    with pytest.raises(InputError, match="bucket_scenes=30"):
        driving(thirty, bucket_scenes=4).reset_scene(29)
    with pytest.raises(InputError, match="cannot stream"):
        jaxmarl_lab.make_train("ippo", "driving", overrides=TINY | {"env.scenarios": thirty, "env.bucket_scenes": 4})


def test_every_bucket_has_its_turn_and_ends_the_episodes_of_the_last(thirty):
    algorithm = jaxmarl_lab.make_algorithm("ippo", "driving", TINY | {"env.scenarios": thirty, "env.bucket_scenes": 6})
    feed = Feed(algorithm, horizon=9 * 32)
    assert list(feed.stretches(1, 9)) == [(1, 2), (3, 3), (6, 3), (9, 1)]
    firsts = [int(feed.at(iteration).numbers[0]) for iteration in (0, 2, 3, 6, 9)]
    assert firsts[0] == firsts[1] == firsts[4] and len(set(firsts)) == 3
    shapes = jax.eval_shape(
        lambda: rollout.start(algorithm.env, lambda key: None, jax.random.key(0), 2)._replace(key=0)
    )
    copies = jax.tree.map(lambda like: np.zeros(like.shape, like.dtype), shapes)
    assert [bool(feed.begin(copies, np.int32(at)).timestep.done.all()) for at in (0, 2, 3)] == [False, False, True]


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["apg", "ippo"])
def test_a_streamed_run_resumes_exactly(algo, thirty, quick_end):
    settings = TINY | {"env.scenarios": thirty, "env.bucket_scenes": 6}
    shared = {"env": "driving", "overrides": settings, "schedule_steps": 9 * 32, "eval_every": 64, "quiet": True}
    whole = jaxmarl_lab.fit(algo, steps=12 * 32, out="whole", **shared)
    jaxmarl_lab.fit(algo, steps=4 * 32, out="parts", **shared)
    parts = jaxmarl_lab.fit(resume="parts", steps=12 * 32, quiet=True)
    assert_same_run(whole, parts)


def test_a_run_records_where_its_scenes_are_and_names_what_has_changed(tmp_path):
    scenes = dataset(tmp_path / "scenes", 3)
    folder = RunFolder(tmp_path / "run")
    folder.path.mkdir()
    folder.write_config(compose.compose({"algo.name": "bc", "env.scenarios": "scenes"}))
    env = compose.check(folder.read_config()).env
    assert env.settings.scenarios == scenes and not list(folder.path.rglob("*.pkl"))
    recorded = json.loads((folder.path / "inputs" / "checksums.json").read_text())["scenarios"]
    assert [name for name, _ in recorded] == ["sd_0.pkl", "sd_1.pkl", "sd_2.pkl"]
    folder.links.refuse_if_changed(env, ("scenarios",))
    for change, message in (
        (lambda: write(scenes, scenario({"a": vehicle(0, 0, 9)})), "sd_0.pkl has changed"),
        (lambda: shutil.copy(scenes / "sd_0.pkl", scenes / "sd_9.pkl"), "sd_9.pkl is new"),
        ((scenes / "sd_1.pkl").unlink, "sd_1.pkl is missing"),
        (lambda: shutil.rmtree(scenes), "no such folder.* env.scenarios=PATH"),
    ):
        change()
        with pytest.raises(InputError, match=message):
            folder.links.refuse_if_changed(env, ("scenarios",))


@pytest.mark.slow
def test_a_run_follows_its_moved_scenes_and_is_reported_without_them(quick_end):
    settings = TINY | {"env.scenarios": dataset("scenes", 5), "env.validation_scenarios": dataset("checks", 1)}
    run = jaxmarl_lab.fit("apg", overrides=settings, steps=32, out="run", quiet=True)
    Path("scenes").rename("moved")
    assert jaxmarl_lab.compare([run.path])
    resume, repeat = (partial(jaxmarl_lab.fit, **own) for own in ({"resume": "run"}, {"config": "run/config.yaml"}))
    for use in (run.evaluate, run.policy, resume, repeat):
        with pytest.raises(InputError, match="say where it is now"):
            use()
    again = run.evaluate(overrides={"env.scenarios": "moved"})
    assert_same_bits(again["metrics"]["ade"]["per_seed"], run.summary["metrics"]["ade"]["per_seed"])
    with pytest.raises(InputError, match="is not what the run trained on"):
        jaxmarl_lab.fit(resume="run", overrides={"env.scenarios": dataset("other", 4)})
    longer = jaxmarl_lab.fit(resume="run", steps=64, overrides={"env.scenarios": "moved"}, quiet=True)
    assert Path(longer.config["env"]["scenarios"]).name == "moved"
    shutil.rmtree("moved")
    shutil.rmtree("checks")
    assert longer.evaluate(overrides={"env.scenarios": "other"})["episodes"] == 4
