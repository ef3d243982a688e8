"""Cross-play, on games whose tables are known."""

import csv
import json
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

import jaxmarl_lab
from jaxmarl_lab import InputError, evaluate
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.evaluation.crossplay import coupling
from tests.helpers import compilations
from tests.probes import Cells, DrifterState

COORDINATION = [[3, 0, -1], [0, 2, 0], [-5, 0, 1]]
SHORT = {"steps": 1, "episodes": 4, "validation_episodes": 2, "quiet": True}


class Habit(Algorithm):
    """All agents of a seed always take one action."""

    independent_agents = True

    def init_params(self, key):
        return jax.random.randint(key, (), 0, self.env.spec.action.n).astype(float)

    def init(self, key, params, hyper):
        return DrifterState(params, key)

    def iterate(self, state, hyper, clock):
        return state, {"loss": 0.0}

    def act(self, params, key, carry, timestep):
        return carry, jnp.full(self.env.spec.num_agents, params, jnp.int32)


class Last(Habit):
    def act(self, params, key, carry, timestep):
        return carry, jnp.full(self.env.spec.num_agents, self.env.spec.action.n - 1, jnp.int32)


class Undeclared(Last):
    independent_agents = False


class Gossip(nn.Module):
    def __call__(self, features):
        return features + 0 * features.mean(-2, keepdims=True)


def fit(algo, out, payoff=COORDINATION, **keys):
    return jaxmarl_lab.fit(algo, "matrix", out=out, overrides={"env.payoff": payoff}, **SHORT, **keys)


def habits(run):
    return [int(run.policy(seed).params) for seed in run.seeds]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crossplay")
    return fit(Habit, folder / "=habit", seeds=5), fit(Last, folder / "last")


def test_the_table_of_a_coordination_game_is_its_payoffs_by_one_program(runs, capsys):
    actions = [*habits(runs[0]), 2]
    assert len(set(actions[:5])) > 1
    expected = np.array(COORDINATION)[np.ix_(actions, actions)]
    words = [f"run={runs[0].path}", "crossplay=true", f"partners=[{runs[1].path}]", "out=a/x.json", "render=x.png"]
    with compilations() as compiled:
        assert evaluate.main(words) == 0
    assert sum("_advance_all" in name for name in compiled) == 1
    found = json.loads(Path("a/x.json").read_text())
    assert found["metrics"]["return"]["mean"] == expected.tolist()
    own, within = expected.diagonal()[:5], expected[:5, :5][~np.eye(5, dtype=bool)]
    between = np.r_[expected[5, :5], expected[:5, 5]]
    lines = found["summary"]
    assert [(line["play"], line["pairs"]) for line in lines] == [
        ("self-play", 5),
        ("cross-play", 20),
        ("cross-play", 10),
        ("self-play", 1),
    ]
    for line, values in zip(lines, (own, within, between), strict=False):
        assert (line["mean"], line["std"]) == pytest.approx((values.mean(), values.std(ddof=1)))
    printed = capsys.readouterr().out
    assert ["last", "0", *map(str, expected[5])] in [line.split() for line in printed.splitlines()]
    assert np.asarray(Image.open("x.png").convert("L")).std() > 5

    swapped = runs[0].crossplay(runs[1], row_agents=[1], out="x.csv")
    assert swapped["metrics"]["return"]["mean"] == expected.T.tolist()
    rows = list(csv.DictReader(Path("x.csv").read_text().splitlines()))
    assert [float(row["return"]) for row in rows] == expected.T.ravel().tolist() and rows[0]["row_run"] == "'=habit"


@pytest.mark.slow
def test_the_diagonal_is_the_ordinary_evaluation_and_no_other_cell_is():
    """Of three agents with memory, their previous actions and random choices."""
    keys = {"algo.hidden": 4, "algo.num_envs": 2, "algo.actions": "sampled", "algo.network": "gru", "algo.lr": 0.3}
    run = jaxmarl_lab.fit("reinforce", "spread", seeds=2, overrides=keys, **SHORT)
    found = run.crossplay()
    table = np.array(found["metrics"]["return"]["mean"])
    assert table.diagonal() == pytest.approx(run.summary["metrics"]["return"]["per_seed"], rel=1e-6)
    assert found["row_agents"] == [0] and len(set(table.ravel())) == 4


@pytest.mark.parametrize(
    ("algo", "keys", "reason"),
    [
        ("commnet", {}, "messages"),
        ("g2anet", {}, "messages"),
        ("dgn", {}, "messages"),
        ("ippo", {"algo.network": f"{__name__}:Gossip"}, "messages"),
        ("maven", {}, "latent"),
        ("mat", {}, "decoder"),
        ("pqn", {}, None),
        ("happo", {}, None),
        (Undeclared, {}, "independent_agents"),
        ("commnet", {"algo.exchanges": 0}, None),
        ("dqn", {}, None),
        ("maddpg", {}, None),
        ("qmix", {"algo.share_parameters": False}, None),
    ],
)
def test_agents_that_act_as_one_are_told_from_those_that_do_not(algo, keys, reason):
    algorithm = jaxmarl_lab.make_algorithm(algo, "spread", keys)
    shapes = jax.eval_shape(algorithm.init_params, jax.random.key(0))
    params = jax.tree.map(lambda like: np.ones(like.shape, like.dtype), shapes)
    found = coupling(algorithm, params, np.array([True, False, False]))
    assert reason in found if reason else found is None


@pytest.mark.parametrize(("algo", "is_coupled"), [("commnet", True), ("ippo", False)])
def test_messages_are_found_where_agents_see_only_an_image(algo, is_coupled):
    algorithm = jaxmarl_lab.make_algorithm(algo, Cells())
    params = algorithm.init_params(jax.random.key(0))
    assert bool(coupling(algorithm, params, np.array([True, False]))) == is_coupled


def test_what_cannot_be_played_is_refused(runs, capsys):
    habit, last = runs
    for message, call in {
        "2 to 64 seeds": last.crossplay,
        "there twice": lambda: habit.crossplay(habit.path),
        "some of the agents 0 to 1": lambda: habit.crossplay(row_agents=[0, 1]),
        "Did you mean return": lambda: habit.crossplay(metric="retrun"),
        "no key opponent": lambda: habit.crossplay(opponent="random"),
        "should end in .png or .pdf": lambda: habit.crossplay(render="x.gif"),
        "another task .* env.payoff": lambda: habit.crossplay(fit(Undeclared, "other", np.eye(3).tolist()).path),
        "algo=Undeclared in .* cannot cross-play": lambda: fit(Undeclared, "joint").crossplay(last),
    }.items():
        with pytest.raises(InputError, match=message):
            call()
    assert evaluate.main([f"run={habit.path}", f"partners={last.path}"]) == 2
    assert "need crossplay=true" in capsys.readouterr().err
