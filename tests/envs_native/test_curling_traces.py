"""The rules against games recorded from the competition's engine."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from envs_native.curling import new_game, raster, tick
from envs_native.curling.rewards import shaped
from jaxmarl_lab.trees import take
from tests.helpers import DATA

FIELDS = ("owner", "team", "released", "tick", "end", "throws_left", "score", "done")


def load(name):
    with np.load(DATA / "curling" / f"{name}.npz") as file:
        return dict(file)


def recorded(trace, rows):
    """The games at `rows`, which must be among those with stones."""
    blank = jax.jit(new_game)()
    stones = np.searchsorted(trace["state_row"], rows)
    games = jax.tree.map(lambda leaf: np.broadcast_to(leaf, (len(rows), *leaf.shape)), blank)._asdict()
    games |= {name: trace[name][rows] for name in (*FIELDS, "heading")}
    games |= {"position": trace["pos"][stones], "velocity": trace["vel"][stones]}
    return jax.tree.map(lambda like, leaf: np.asarray(leaf, like.dtype), blank, type(blank)(**games))


def replay(trace, first, last):
    """From the games at rows `first` to those at `last`: the game at each row after a first, and those rows."""
    rows = first + np.arange(1, (last - first).max() + 1)[:, None]
    inputs = [trace["action"][np.minimum(rows, last)] * 1.0, trace["noise"][np.minimum(rows, last)] / 127]

    def step(games, given):
        return (jax.vmap(tick)(games, *given),) * 2

    games = jax.jit(lambda *given: jax.lax.scan(step, *given)[1])(recorded(trace, first), inputs)
    order = np.argsort(rows[rows <= last])
    return jax.tree.map(lambda leaf: np.asarray(leaf)[rows <= last][order], games), rows[rows <= last][order]


def assert_same_course(games, trace, rows):
    for name in (*FIELDS, "reward"):
        np.testing.assert_array_equal(getattr(games, name), trace[name][rows], name)


def position_errors(games, trace, rows):
    known = np.isin(rows, trace["state_row"])
    return np.abs(games.position[known] - trace["pos"][np.searchsorted(trace["state_row"], rows[known])]).max((1, 2))


@pytest.mark.parametrize(("name", "tolerance"), [pytest.param("games", 1e-4, marks=pytest.mark.slow), ("ticks", 1e-3)])
def test_whole_games_in_float64(name, tolerance):
    trace = load(name)
    with jax.enable_x64():
        games, rows = replay(trace, trace["start"][:-1], trace["start"][1:] - 1)
        if "obs" in trace:
            shown = np.isin(trace["obs_row"], rows)
            pictures = jax.jit(jax.vmap(raster))(take(games, np.searchsorted(rows, trace["obs_row"][shown])))
            np.testing.assert_array_equal(pictures, trace["obs"][shown])
    assert_same_course(games, trace, rows)
    np.testing.assert_array_equal(games.contacts, trace["events"][rows])
    np.testing.assert_allclose(games.heading[~games.done], trace["heading"][rows][~games.done], atol=1e-3)
    assert position_errors(games, trace, rows).max() < tolerance


def test_one_tick_and_its_shaped_reward_in_float32():
    trace = load("ticks")
    first = np.flatnonzero(~trace["done"].astype(bool))
    games, rows = replay(trace, first, first + 1)
    assert_same_course(games, trace, rows)
    np.testing.assert_allclose(games.position, trace["pos"][rows], atol=1e-3)
    np.testing.assert_allclose(games.velocity, trace["vel"][rows], atol=5e-3)
    earned = np.asarray(jax.jit(jax.vmap(shaped))(recorded(trace, first)))
    np.testing.assert_allclose(earned[np.arange(len(first)), trace["team"][first]], trace["shaped"][rows], atol=1e-5)
    assert not earned[np.arange(len(first)), 1 - trace["team"][first]].any()


@pytest.mark.slow
def test_one_throw_in_float32():
    trace = load("games")
    bounds = np.flatnonzero((trace["tick"] == 0) | trace["done"].astype(bool))
    begins = ~trace["done"][bounds[:-1]].astype(bool)
    games, rows = replay(trace, bounds[:-1][begins], bounds[1:][begins])
    assert_same_course(games, trace, rows)
    assert np.quantile(position_errors(games, trace, rows), 0.99) < 0.05


def test_rasters_in_float32():
    trace = load("ticks")
    pictures = jax.jit(jax.vmap(raster))(recorded(trace, trace["obs_row"]))
    assert (pictures == trace["obs"]).mean() >= 0.999
    assert jnp.isin(
        jax.jit(lambda: raster(new_game()))()[10:13], jnp.array([7, 4])
    ).all()  # three rows show the release line
