"""A stored run of each format opens whole: its logs, its policy, and its learner."""

import shutil

import pytest

import jaxmarl_lab
from jaxmarl_lab.config.sources import FORMAT
from tests.helpers import DATA

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_stored_run_gives_its_figures_and_resumes(number):
    run = jaxmarl_lab.load(shutil.copytree(DATA / "runs" / f"format-{number}", "stored"))
    stored, rows = run.summary, run.metrics["step"].tolist()
    again = run.evaluate()
    assert again["metrics"]["return"]["mean"] == pytest.approx(stored["metrics"]["return"]["mean"], rel=1e-3)
    assert stored["metrics"]["return"]["mean"] != stored["baselines"]["hold"]["return"]["mean"]

    steps = 2 * run.config["steps"]
    longer = jaxmarl_lab.fit(resume=run.path, steps=steps, quiet=True).metrics["step"].tolist()
    assert (longer[: len(rows)], longer[-1]) == (rows, steps)
