"""Pictures of other libraries' envs."""

import json

import jax
import numpy as np
import pytest
from PIL import Image

from bridges.drawing import kitchen
from envs_native import InputError
from envs_native.capabilities import Renders
from jaxmarl_lab import evaluate, make_env
from jaxmarl_lab.trees import take

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
KEY = jax.random.key(0)


def starts(env):
    """Two different states, as if they were an episode."""
    return jax.device_get(jax.jit(jax.vmap(env.reset))(jax.random.split(KEY))[0])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("smax", {}),
        ("jaxmarl", {"id": "MPE_simple_speaker_listener_v4"}),
        ("jaxmarl", {"id": "overcooked_v2", "kwargs": {"random_agent_positions": True}}),
        ("lbf", {}),
        ("rware", {}),
    ],
)
def test_each_state_is_drawn_as_itself_in_silence(name, settings, tmp_path, capsys):
    env = make_env(name, **settings)
    states = starts(env)
    pictures = []
    for place in (0, 1):
        env.render(take(states, slice(place, place + 1)), tmp_path / "still.png", "$ a title")
        pictures.append(np.array(Image.open(tmp_path / "still.png")))
    assert not np.array_equal(*pictures)
    env.render(states, tmp_path / "film.gif")
    assert Image.open(tmp_path / "film.gif").n_frames == 2
    assert not capsys.readouterr().out


@pytest.mark.slow
def test_a_classic_kitchen_is_read_as_its_agents_see_it(monkeypatch):
    env = make_env("jaxmarl", id="overcooked", kwargs={"random_reset": True})
    states, steps = jax.device_get(jax.jit(jax.vmap(env.reset))(jax.random.split(KEY, 64)))
    drawn = []
    monkeypatch.setattr(kitchen, "_draw", lambda episode, *_: drawn.append(episode))
    env.render(states, None)
    seen = steps.obs.image[:, 0]
    pots = drawn[0].tiles == kitchen.POT
    np.testing.assert_array_equal(pots, seen[..., 10])
    np.testing.assert_array_equal(drawn[0].timers, seen[..., 20])
    np.testing.assert_array_equal(drawn[0].items[pots] // kitchen.ONION, (seen[..., 16] + seen[..., 18])[pots])


def test_an_env_with_no_drawing_says_so():
    assert not isinstance(make_env("jaxmarl", id="switch_riddle"), Renders)
    assert not isinstance(make_env("pettingzoo", id="tests.zoo:Plain", workers=0), Renders)


@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_a_simulator_draws_the_episode_that_was_played(workers, tmp_path):
    """Its picture is as red as the team's reward so far."""
    env = make_env("gymnasium", id="tests.zoo:Tuples-v0", workers=workers)
    states = [jax.jit(env.reset)(KEY)[0]]
    for action in ([1, 1], [0, 1], [1, 1]):
        states.append(jax.jit(env.step)(KEY, states[-1], np.array(action))[0])
    env.close()
    states = jax.tree.map(lambda *leaves: np.stack(leaves), *states)
    env.render(states, tmp_path / "film.gif")
    reds = []
    with Image.open(tmp_path / "film.gif") as film:
        for frame in range(film.n_frames):
            film.seek(frame)
            reds.append(film.convert("RGB").getpixel((film.width // 2, film.height // 2))[0])
    assert reds == pytest.approx([0, 80, 120, 200], abs=4)
    with pytest.raises(InputError, match="give another episode"):
        env.render(states._replace(action=np.ones_like(states.action)), tmp_path / "other.gif")


@pytest.mark.slow
def test_evaluate_draws_a_turn_based_game_and_gives_each_teams_return(tmp_path):
    keys = ["env=pettingzoo", "env.id=pettingzoo.classic.tictactoe_v3", "env.workers=0", "policy=random", "episodes=8"]
    assert evaluate.main([*keys, f"render={tmp_path}/game.png", f"out={tmp_path}/game.json"]) == 0
    assert np.array(Image.open(tmp_path / "game.png").convert("L")).std() > 10
    means = {
        name: figure["mean"] for name, figure in json.loads((tmp_path / "game.json").read_text())["metrics"].items()
    }
    assert means["return"] == means["return_team_0"] == -means["return_team_1"] != 0
