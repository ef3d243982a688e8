"""A stored run of each format opens whole: its logs, its policies, and its learner, which goes on as it would have.

figures.json has what each run's own version gave, the first row of train.csv after resuming among it. It leaves out
the columns that follow from random draws which Q-learning and link_pg have made otherwise since format 3.
"""

import json
import shutil

import jax
import numpy as np
import optax
import pytest

import jaxmarl_lab
from jaxmarl_lab import registry
from jaxmarl_lab.config import compose
from jaxmarl_lab.config.migrations import FORMAT, migrate
from jaxmarl_lab.evaluation.matches import Evaluator
from jaxmarl_lab.storage import pytrees
from jaxmarl_lab.storage.folder import RunFolder
from jaxmarl_lab.storage.tables import read_table
from jaxmarl_lab.training import jobs
from jaxmarl_lab.trees import named_leaves, take
from tests.helpers import DATA

STORED = sorted(path.parent for path in (DATA / "runs").glob("*/*/config.yaml"))


def test_every_format_and_every_family_of_learners_is_stored():
    assert {path.parent.name for path in STORED} == {f"format-{number}" for number in range(1, FORMAT + 1)}
    stored = {registry.ALGORITHMS[jaxmarl_lab.load(path).config["algo"]["name"]].target for path in STORED}
    assert stored == {entry.target for entry in registry.ALGORITHMS.values()} - {None}


def test_only_format_1_has_other_defaults():
    values = {"algo.name": "ddpg", "env.name": "airspace"}
    assert migrate(values, 1)["env.separation"] == "sampled" and migrate(values, 1)["algo.hand_over"] is False
    later_keys = {"algo.gated_critic": False, "algo.reward_knee": None}
    assert migrate(values, 2) == values | later_keys | {"hardware": "cpu"}
    assert migrate(values | {"hardware": "gpu"}, 3) == values | later_keys | {"hardware": "gpu"}


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_stored_config_is_repeated_whatever_the_presets_have_become(path):
    stored = jaxmarl_lab.load(path).config
    again = compose.compose({"config": path / "config.yaml"}).as_dict()
    assert (again["algo"], again["env"]) == (stored["algo"], stored["env"])


@pytest.mark.parametrize("weights", [np.zeros(()), {"b": np.zeros(2), "a": [np.zeros((2, 3)), np.zeros(())]}])
def test_a_flattened_adam_becomes_the_plain_one(weights):
    gradient = jax.tree.map(lambda leaf: np.random.default_rng(leaf.size).normal(size=leaf.shape), weights)
    flat, plain = (
        take({"optimiser": adam.update(gradient, adam.init(weights))[1]}, None)
        for adam in (optax.flatten(optax.scale_by_adam()), optax.scale_by_adam())
    )
    migrated = pytrees.rebuild(plain, jax.device_get(named_leaves(flat, ".")), run_format=1)
    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, rtol=1e-5), migrated, plain)


@pytest.mark.slow
@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_stored_run_gives_its_figures_and_resumes(path, monkeypatch):
    monkeypatch.setattr(Evaluator, "references", lambda *_: {})  # each baseline takes seconds to compile
    monkeypatch.setattr(jobs, "conclude", lambda *_: [])  # so do the pictures and a tournament
    expected = json.loads((path.parent / "figures.json").read_text())[path.name]
    run = jaxmarl_lab.load(shutil.copytree(path, "stored"))
    stored, logged, again = run.summary, run.metrics, run.evaluate()
    for name, figure in stored["metrics"].items():
        assert again["metrics"][name]["per_seed"] == pytest.approx(figure["per_seed"], rel=2e-3, abs=1e-4), name
    if set(again["best_step"]) != {stored["timing"]["env_steps"]}:
        again = run.evaluate(checkpoint="latest")
    assert again["metrics"]["return"]["per_seed"] == pytest.approx(expected["latest_return"], rel=2e-3, abs=1e-4)

    steps = 2 * run.config["steps"]
    longer = jaxmarl_lab.fit(resume=run.path, steps=steps, quiet=True)
    assert longer.metrics["step"][-1] == steps == RunFolder(run.path).checkpoints.steps()[0]
    for name, column in logged.items():
        assert longer.metrics[name][: len(column)] == pytest.approx(column, nan_ok=True), name
    losses = read_table(run.path / "train.csv")
    row = losses["step"].tolist().index(expected["resumed"]["step"])
    found = {name: losses[name][row] for name in expected["resumed"]}
    assert found == pytest.approx(expected["resumed"], rel=5e-3, abs=1e-4)
    if run.config["algo"]["name"] != "bc" and stored["format"] < 4:
        assert np.isnan(losses["return"][:row]).all()  # the column is new
