"""Exported policies, and matches against programs."""

import ast
import runpy
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmarl_lab
from bridges.curling import referee
from envs_native.curling import by_throw, features, new_game, pilot, raster
from jaxmarl_lab import InputError, evaluate
from jaxmarl_lab.algos.selfplay.config import SelfPlayConfig
from jaxmarl_lab.algos.selfplay.learner import SelfPlay
from jaxmarl_lab.exporting.submissions import write_submission
from jaxmarl_lab.trees import take

KEY = jax.random.key(0)
PUSHER = "def my_controller(observation, action_space, is_act_continuous):\n    return [[30], [0]]\n"


def shaken(env, **settings):
    """An algorithm with random weights throughout."""
    algorithm = SelfPlay(SelfPlayConfig(hidden=16, **settings), jaxmarl_lab.make_env("curling", **env))
    shapes, random = jax.eval_shape(algorithm.init_params, KEY), np.random.default_rng(0)
    params = jax.tree.map(lambda like: np.float32(random.normal(0, 0.12, like.shape)), shapes)
    if "moments" in params:
        params["moments"] = jax.tree.map(lambda leaf: 0.5 + np.abs(leaf), params["moments"])
    return algorithm, params


def against_itself(algorithm, params, steps):
    def step(now, key):
        state, timestep, carry = now
        carry, action = algorithm.act(params, key, carry, timestep)
        return (*algorithm.env.step(key, state, action), carry), (state, action[state.game.team])

    def play():
        first = *algorithm.env.reset(KEY), algorithm.initial_carry(KEY)
        return jax.lax.scan(step, first, jax.random.split(KEY, steps))[1]

    return jax.device_get(jax.jit(play)())


def answers(program, games):
    """What the thrower's copy of the program says on each tick, if both copies are shown the whole game."""
    seats = [runpy.run_path(str(program))["my_controller"] for _ in range(2)]
    said, pictures = [], np.asarray(jax.jit(jax.vmap(raster))(games))
    for now, picture in enumerate(pictures):
        game = take(games, now)
        said.append([seat(referee.observation(game, picture, team), None, True) for team, seat in enumerate(seats)])
    return np.array(said)[np.arange(len(said)), games.team, :, 0]


@pytest.mark.parametrize(
    ("actions", "settings"),
    [
        ("continuous", {"head_layers": 1}),
        pytest.param("table", {"network": "mlp", "normalise_observations": True}, marks=pytest.mark.slow),
        pytest.param("table", {"method": "imitation"}, marks=pytest.mark.slow),
        pytest.param("continuous", {"method": "imitation"}, marks=pytest.mark.slow),
    ],
)
def test_a_policy_of_ticks_acts_as_in_jax(actions, settings, tmp_path):
    algorithm, params = shaken(
        {"actions": actions, "rasters": "stones" if "method" in settings else "image"}, **settings
    )
    if settings.get("method") and actions == "table":
        first, second, head = params["policy"]["params"].values()
        first["kernel"][20, 0] = second["kernel"][0, 0] = head["kernel"][0, 21] = (
            10  # it steers by its heading's cosine
        )
        head["bias"][[20, 21]] = 50, 20
    states, chosen = against_itself(algorithm, params, 700)
    said = answers(write_submission(algorithm, params, tmp_path / "out", ""), states.game)
    expected = jax.vmap(features.from_box if actions == "continuous" else features.from_table)(chosen)
    held = ~states.game.released
    assert len(np.unique(expected[held], axis=0)) > 1 and (states.game.tick == 0).sum() > 3
    np.testing.assert_allclose(said[held], expected[held], atol=0.01)


@pytest.mark.slow
def test_a_policy_of_throws_acts_as_in_jax(tmp_path):
    algorithm, params = shaken({"control": "throw"})
    states, chosen = against_itself(algorithm, params, 17)
    games = algorithm.env.ticks(states)
    said = answers(write_submission(algorithm, params, tmp_path / "out", ""), games)
    throw = np.cumsum(games.tick == 0) - 1
    plans = jax.vmap(by_throw.plan)(states.look, chosen)
    expected = jax.vmap(pilot.steer)(plans[throw], jnp.asarray(games.tick))
    assert throw[-1] == 15 and np.ptp(chosen, axis=0).min() > 0.01
    np.testing.assert_allclose(said[~games.released], expected[~games.released], atol=0.5)


def test_a_network_that_numpy_cannot_follow_is_refused(tmp_path):
    with pytest.raises(InputError, match="no normalised layers"):
        write_submission(*shaken({"control": "throw"}, norm="layer"), tmp_path / "out", "")


@pytest.mark.slow
def test_an_exported_search_that_has_learned_nothing_still_makes_the_most_of_its_last_stone(tmp_path):
    algorithm = SelfPlay(SelfPlayConfig(method="search", hidden=8), jaxmarl_lab.make_env("curling", control="throw"))
    program = write_submission(algorithm, algorithm.init_params(KEY), tmp_path / "out", "")
    games = list(referee.play([program, "push"], jax.random.split(KEY, 2)))
    assert all(game["points"] >= 1 and not game["forfeits"] for game in games)


@pytest.mark.parametrize("method", ["ppo", "search"])
def test_a_submission_needs_only_numpy_and_old_syntax(method, tmp_path):
    program = write_submission(*shaken({"control": "throw"}, method=method), tmp_path / "out", "")
    tree = ast.parse(program.read_text("utf-8"), feature_version=(3, 7))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert {getattr(node, "module", node.names[0].name) for node in imports} == {
        "__future__",
        "pathlib",
        "typing",
        "numpy",
    }
    names = [node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    statements = [*tree.body, *tree.body[-2].body]
    assigned = (target for node in statements if isinstance(node, ast.Assign) for target in node.targets)
    names += [node.id for target in assigned for node in ast.walk(target) if isinstance(node, ast.Name)]
    assert len(names) == len(set(names))  # its parts share one namespace
    subprocess.run([sys.executable, "-I", program], check=True)
    with pytest.raises(InputError, match="never overwritten"):
        write_submission(*shaken({"control": "throw"}), tmp_path / "out", "")


@pytest.mark.parametrize(
    ("env", "settings", "reason"),
    [({"observation": "state"}, {}, "shows no positions"), ({}, {"network": "commnet"}, "algo.network=mlp or gru")],
)
def test_what_cannot_be_exported_says_why(env, settings, reason, tmp_path):
    with pytest.raises(InputError, match=reason):
        write_submission(*shaken(env, **settings), tmp_path / "out", "It")
    assert not list(tmp_path.iterdir())


def test_a_sampling_policy_follows_the_referees_seed(tmp_path):
    program = write_submission(*shaken({}, actions="sampled"), tmp_path / "out", "")
    seen, said = referee.observation(jax.device_get(new_game()), np.zeros((30, 30)), 0), []
    for seed in (1, 1, 2):
        np.random.seed(seed)
        said.append(runpy.run_path(str(program))["my_controller"](seen, None, True))
    assert said[0] == said[1] != said[2]


def outsider(source):
    Path("their entry").mkdir()
    Path("their entry/submission.py").write_text(source)
    return "opponent=their entry"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("raise KeyError('no weights')", "no weights"),
        (PUSHER.replace("[[30], [0]]", "[[float('nan')], [0]]"), "should return [[force], [turn]]"),
        (PUSHER.replace("return", "while True:"), "no answer in 1 s"),
    ],
)
def test_a_program_that_fails_is_reported(source, message, capsys, monkeypatch):
    monkeypatch.setattr(referee, "CALL_SECONDS", 1)
    assert evaluate.main(["env=curling", "policy=push", outsider(source)]) == 1
    error = capsys.readouterr().err
    assert message in error and "their entry" in error
