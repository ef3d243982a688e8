"""The notebooks in examples/ run in a real kernel, at small sizes."""

import re
from pathlib import Path

import nbclient
import nbformat
import pytest

from tests.helpers import ROOT

pytestmark = pytest.mark.slow
NO_BASELINES = """
from jaxmarl_lab.evaluation.matches import Evaluator
Evaluator.references = lambda *_: {}  # each takes seconds to compile
import gc; gc.set_threshold(100_000)  # tracing makes many small objects
"""
SMALLER = {
    r"(?m)^STEPS = .*": "STEPS = 2048" + NO_BASELINES,
    r'fit\("dgn", ': 'fit("dgn", overrides={"env.num_aircraft": 8, "env.size": 40, "env.max_steps": 40}, ',
    r"steps=STEPS(, episodes=\d+)?(?=[,)])": "steps=STEPS, eval_every=STEPS, episodes=2, validation_episodes=2",
}
EXPECTED = {  # how often each text is among the outputs
    "1_losses": {"[1.5, 1. , 2. , 0. ]": 1, "Array(9., dtype=float32)": 1},
    "2_eight_seeds": {"<progress": 1, "<table>": 1, "image/png": 2, "image/gif": 1},
    "3_your_env": {"<progress": 3, "on Posts, 5 seeds": 3, "image/png": 1},
    "4_your_algorithm": {"<progress": 1, "Job 1 of 1": 1, "image/png": 1},
    "5_attention": {"<progress": 1, "image/png": 1},
}


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_shows_its_results(path):
    notebook = nbformat.read(path, 4)
    for cell in notebook.cells:
        for pattern, smaller in SMALLER.items():
            cell.source = re.sub(pattern, smaller, cell.source)
    nbclient.execute(notebook, cwd=Path.cwd(), timeout=600)
    shown = str([out.get("data") or out.get("text") for cell in notebook.cells for out in cell.get("outputs", ())])
    assert {text: shown.count(text) for text in EXPECTED[path.stem]} == EXPECTED[path.stem]
