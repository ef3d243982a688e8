"""What the benchmark command counts and prints. Nothing here asserts a time."""

import json
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks import arithmetic, cases, commands, gpu_report, programs
from jaxmarl_lab import registry
from tests.helpers import ROOT


def test_products_are_counted_through_loops_and_gradients():
    def loss(weights):
        return jax.lax.scan(lambda state, _: (state @ weights, None), jnp.ones((3, 4)), length=5)[0].sum()

    flops = [arithmetic.product_flops(jax.make_jaxpr(f)(jnp.ones((4, 4))).jaxpr) for f in (loss, jax.grad(loss))]
    assert flops == [5 * 2 * 3 * 4 * 4, 3 * 5 * 2 * 3 * 4 * 4]


@pytest.mark.slow
@pytest.mark.parametrize("name", registry.BASE_LEARNERS)
def test_every_learners_update_can_be_timed_by_itself(name):
    config = programs._config(cases.CASES[name])
    function, shapes, flops = arithmetic.largest_gradient(lambda: programs._algorithm(config))
    captured = jax.make_jaxpr(function)(*shapes).consts
    assert flops > 0 and not any(isinstance(value, jax.core.Tracer) for value in captured)


def test_a_race_is_won_by_a_window_and_not_by_one_lucky_row():
    steps = np.arange(1, 9) * commands.WINDOW // 2
    rates = np.array([1.0, 0.0, 0.9, 0.1, np.nan, 0.7, 0.9, 0.9])
    assert commands.first_reached(steps, rates, 0.8) == steps[6]
    assert commands.first_reached(steps, rates, 0.95) is None


@pytest.mark.slow
def test_every_training_case_is_a_valid_config():
    training = {name: case for name, case in cases.CASES.items() if isinstance(case, cases.TrainingCase)}
    assert len({json.dumps(programs._config(case).as_dict()) for case in training.values()}) == len(training) > 30
    assert set(cases.QUICK) < set(cases.CASES) and not set(cases.GROUPS) & set(cases.CASES)


@pytest.mark.slow
def test_the_command_prints_a_line_of_json_for_each_case():
    command = [sys.executable, "-m", "benchmarks", "env_spread", "reinforce", "--json", "--quick"]
    env, learner = map(json.loads, subprocess.check_output(command, cwd=ROOT, text=True).splitlines())
    for line in (env, learner):
        assert 0 < line["env_steps_per_s_range"][0] <= line["env_steps_per_s"] <= line["env_steps_per_s_range"][1]
    assert {"compile_s", "cached_compile_s", "peak_mb", "update_share"} < learner.keys()


def test_the_gpu_report_has_a_row_for_a_check_that_fails_and_one_place_in_the_docs(tmp_path, monkeypatch):
    def failing(report):
        yield gpu_report.Row("first", "1", report.python("-c", "print(1, end='')"), True)
        report.python("-c", "raise SystemExit('a | b')")

    monkeypatch.setattr(gpu_report, "CHECKS", {"second": failing})
    rows = list(gpu_report.rows_of(gpu_report.Report(tmp_path, None, True, None)))
    assert rows == [("first", "1", "1", True), ("second", "", "not measured: a / b", None)]
    page = gpu_report.with_table(gpu_report.with_table(gpu_report.PAGE.read_text("utf-8"), "| old |"), "| new |")
    assert page.count("| new |") == 1 and "| old |" not in page


@pytest.mark.parametrize(
    ("met", "checkout", "rehearsal", "passed"),
    [
        (True, False, False, True),
        (True, True, False, False),
        (False, False, False, False),
        (False, False, True, True),
        (None, False, True, False),
    ],
)
def test_the_gpu_report_fails_only_for_what_was_asked(met, checkout, rehearsal, passed, tmp_path):
    rows = [gpu_report.Row("seeds", "", "", met), gpu_report.Row("peers", "", "not measured", None)]
    assert (
        gpu_report.passed(rows, gpu_report.Report(tmp_path, tmp_path if checkout else None, rehearsal, None)) == passed
    )
