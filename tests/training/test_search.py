"""A search, on a dial that its `rate` turns to 20 times that, and which is best at 1."""

import json
import math
from dataclasses import replace
from pathlib import Path

import pytest

import jaxmarl_lab
from jaxmarl_lab import InputError, train
from jaxmarl_lab.config import compose
from jaxmarl_lab.config.space import read_space
from jaxmarl_lab.training import final_results
from jaxmarl_lab.training.search_state import SearchState
from jaxmarl_lab.training.trials import Trials
from tests.helpers import TOY, at_step, compilations, crash, words
from tests.probes import Dial, Drifter

RATE = {"algo.rate": "tag(log,interval(0.01,0.2))"}
QUICK = TOY | {"eval_every": 10}


class Miss(Dial):
    """Its score should fall, and is best where the dial is at 2."""

    spec = replace(Dial.spec, score="miss", headline=("miss", "return"), lower_is_better=("miss",))

    def step(self, key, state, action):
        return abs(action[0, 0] - 2), super().step(key, state, action)[1]

    def metrics(self, state):
        return {"miss": state}


class Stubborn(Drifter):
    def iterate(self, state, hyper, clock):
        return super().iterate(state, {"rate": self.config.rate}, clock)


def search(space, keys=None, **settings):
    return jaxmarl_lab.search(space, overrides=QUICK | (keys or {}), quiet=True, **settings)


def assert_scores_follow_the_rates(found):
    rates = [float(row["algo.rate"]) for row in found.trials]
    expected = [-abs(20 * rate - 1) for rate in rates]
    assert [row["validation_return"] for row in found.trials] == pytest.approx(expected, abs=0.02)
    assert len(set(rates)) == len(rates)
    assert found.best.config["algo"]["rate"] == rates[expected.index(max(expected))]


@pytest.mark.slow
def test_one_program_serves_all_trials_and_a_search_that_was_killed_ends_the_same(monkeypatch, capsys):
    with compilations() as compiled:
        whole = search(RATE, trials=3, random_trials=2, out="whole")
    assert sum("_iterate" in name for name in compiled) == 1
    assert sum("_advance_all" in name for name in compiled) == 2  # the policy's, and that of random play
    assert_scores_follow_the_rates(whole)
    again = compose.compose({"config": whole.config})
    assert again.as_dict() == whole.best.config

    command = ["-m", *words(QUICK | RATE), "trials=2", "random_trials=2", "out=parts"]
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        at_step(patch, 12, crash)
        train.main(command)
    assert train.main(command) == 2 and "resume=" in capsys.readouterr().err
    assert train.main(["resume=parts", "trials=3"]) == 0
    assert Path("parts/trials.csv").read_text() == Path("whole/trials.csv").read_text()
    out = capsys.readouterr().out
    assert ", from step " in out and "best.yaml seed=1" in out
    for keys, message in (({"trials": 2}, "has begun 3"), ({"steps": 40}, "only trials can")):
        with pytest.raises(InputError, match=message):
            jaxmarl_lab.search(resume="parts", **keys)


@pytest.mark.slow
def test_a_score_may_have_to_fall_and_neither_test_figures_nor_a_diverged_seed_help(monkeypatch):
    def upside_down(summarise):
        return lambda best, *rest, latest, **keys: summarise(
            *({name: -values for name, values in best.items()}, *rest),
            latest={name: -values for name, values in latest.items()},
            **keys,
        )

    monkeypatch.setattr(final_results, "summarise", upside_down(final_results.summarise))
    space = {"algo.rate": [0.05, 0.09], "algo.explode_above": [-1.0, 2.0]}
    found = search(space, {"env.target": f"{__name__}:Miss"}, trials=9)
    outcomes = {(row["algo.rate"], row["algo.explode_above"]): row for row in found.trials}
    assert len(found.trials) == len(outcomes) == 4
    assert {outcomes[rate, -1.0]["state"] for rate in space["algo.rate"]} == {"diverged"}
    assert [outcomes[rate, 2.0]["validation_miss"] for rate in (0.05, 0.09)] == pytest.approx([1, 0.2], abs=0.02)
    assert (found.best.config["algo"]["rate"], found.best.config["algo"]["explode_above"]) == (0.09, 2)


@pytest.mark.slow
def test_an_algorithm_that_reads_a_traced_key_from_its_config_gets_each_trials():
    assert_scores_follow_the_rates(search(RATE, {"algo.target": f"{__name__}:Stubborn"}, trials=2))


def test_a_trial_that_cannot_be_trained_is_the_worst_and_is_tried_again_on_resuming(monkeypatch):
    def refuse(*arguments):
        attempts.append(arguments)
        raise InputError("no room")

    attempts = []
    monkeypatch.setattr(Trials, "_create", refuse)
    for start in (lambda: search(RATE, trials=2, out="run"), lambda: jaxmarl_lab.search(resume="run", quiet=True)):
        with pytest.raises(RuntimeError, match=r"No trial in .* has a score"):
            start()
    assert len(attempts) == 4 and Path("run/trials.csv").read_text().count("refused") == 2
    assert not Path("run/best.yaml").exists()


@pytest.mark.parametrize("lower_is_better", [False, True])
def test_the_proposals_close_in_on_the_best_and_keep_to_the_space(lower_is_better):
    space = {"x": "tag(log,interval(1e-4,1))", "n": "int(interval(1,3))", "r": "range(2,9,3)", "c": "[1,2],b"}
    about = {"fixed": {}, "chosen": [], "metric": "m", "seed": 0, "random_trials": 8, "wanted": 30}
    state = SearchState(space=read_space(space), lower_is_better=lower_is_better, **about)
    misses = []
    for _ in range(30):
        trial = state.propose()
        misses.append(abs(math.log10(trial.values["x"]) + 3))
        trial.score = None if trial.values["x"] > 0.1 else misses[-1] * (1 if lower_is_better else -1)
        state.trials.append(trial)
        state = SearchState.model_validate_json(json.dumps(state.model_dump(mode="json")))
    assert sorted(misses[15:])[7] < 0.5  # of random draws, the median miss is 1
    assert state.ranked[0].number == misses.index(min(misses))
    drawn = [{trial.values[key] for trial in state.trials} for key in "nrc"]
    assert drawn == [{1, 2, 3}, {"2", "5", "8"}, {"[1,2]", "b"}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-m algo.lr=interval(0.1,1)", "add trials=N"),
        ("trials=3", "needs -m, and a key with several values"),
        ("-m algo.lr=0.1,1 search_seed=1", "Give trials=N"),
        ("-m algo.lr=interval(1,0.1) trials=3", "low end below its high end"),
        ("-m algo.lr=tag(log,interval(0,1)) trials=3", "above 0"),
        ("-m algo.lr=tag(lin,interval(1,2)) trials=3", "should be interval(LOW,HIGH)"),
        ("-m algo.lr=tag(log,range(1,4)) trials=3", "only an interval takes a tag"),
        ("-m algo.lr=1,1 trials=3", "each only once"),
        ("-m algo.gamma=interval(0.5,2) trials=3", "algo.gamma=2.0"),
        ("-m algo.hidden=interval(8,64) trials=3", "int(interval"),
        ("-m algo.rl=interval(0.1,1) trials=3", "no key algo.rl"),
        ("-m algo.mixer_hidden=8,16 trials=3", "has no effect"),
        ("-m seed=0,1 trials=3", "cannot be searched"),
        ("-m algo.lr=0.1,1 trials=3,4", "takes one value"),
        ("-m algo.lr=0.1,1 trials=3 launcher=local", "no launcher"),
        ("-m algo.lr=0.1,1 trials=3 search_metric=retrun", "Did you mean return?"),
    ],
)
def test_a_bad_search_is_refused_before_anything_is_written(arguments, message, capsys):
    assert train.main(["algo=vdn", "env=matrix", "out=out", *arguments.split()]) == 2
    assert message in capsys.readouterr().err and not Path("out").exists()
