"""What curling offers a learner besides the game: the model of a throw, random starts, sightings and the coach."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from envs_native.curling import CurlingConfig, features, model, raster, sheet, sight, starts
from tests.envs_native.test_curling import KEY, env_for, seeds


@cache
def crowded_start():
    return jax.jit(lambda key: starts.for_training(key, CurlingConfig(crowded=1.0)))


@given(seeds)
def test_a_crowded_start_is_a_position_that_the_rules_allow(seed):
    game = jax.device_get(crowded_start()(jax.random.key(seed)))
    thrown = (game.owner >= 0).sum() - 1
    assert game.owner[: thrown + 1].tolist() == [(game.end + slot) % 2 for slot in range(thrown + 1)]
    assert thrown > 0 and game.team == game.owner[thrown] and game.throws_left.sum() == 7 - thrown
    assert tuple(game.position[thrown]) == sheet.SPAWN and game.score.any() == game.end
    lying = game.position[:thrown]
    assert (np.abs(lying[:, 0] - 300) < 135).all() and (lying[:, 1] > 365).all()
    assert (np.linalg.norm(lying[:, None] - lying, axis=-1) + 30 * np.eye(thrown) >= 30).all()


def test_only_training_games_are_crowded():
    assert (jax.jit(env_for(control="throw", crowded=1.0).reset)(KEY)[0].game.owner >= 0).sum() == 1


def test_a_last_stone_that_hits_and_stays_scores_with_one_that_lay_behind(monkeypatch):
    """Stored weights depend on this layout of an afterstate."""
    for module in (model, features, model.pilot):
        monkeypatch.setattr(module, "jnp", np)
    board = features.Board(np.array(0), np.array(False), np.array(1), np.zeros(2, int), np.array([0, 1]))
    position = np.array([[-60.0, 0.0], [-120.0, 90.0]] + [[0.0, 0.0]] * 6) + sheet.BUTTON
    stones = features.stone_features(position, np.array([1, 0] + [-1] * 6), 0)
    throw = model.ThrowModel(0.25)
    afterstate, reward = throw(features.shown(board, 0, stones), np.array([[0.0, 0.0, 1.0]]), np.zeros((1, 17)))
    assert reward.tolist() == [1 + 2 * 0.25]
    assert afterstate[0, :16].tolist() == [0, 0, 0, 0, 1, 1, 0.25, 1, 0, 0, 0, 0, 0, 0, 1, 0]
    rows = np.zeros((8, 6))
    rows[[0, 1, 4]] = [1, 1, -0.5, 1.25**0.5, 1, 1], [1, 2, 1.5, 2.5, 1, 1], [1, 1, 5, 5, 0, 0]  # mirrored
    np.testing.assert_allclose(afterstate[0, 16:].reshape(8, 6), rows, atol=1e-3)


@cache
def tried_and_thrown():
    env = env_for(control="throw", crowded=1.0)

    def one(key):
        state, timestep = env.reset_training(key)
        team = state.game.team
        action = jax.random.uniform(jax.random.fold_in(key, 9), (3,), minval=-1.0)
        seen = timestep.obs.features[team]
        afterstate, reward = env.model()(seen, action[None], jnp.zeros((1, model.ThrowModel.noise_size)))
        after, real = env.step(key, state, jnp.tile(action, (2, 1)))
        rows = features.stone_features(after.game.position, jnp.where(after.game.current, -1, after.game.owner), team)
        return state, seen, action, afterstate[0, 16:].reshape(8, 6), reward[0], rows.reshape(8, 5), real.reward[team]

    return jax.device_get(jax.jit(jax.vmap(one))(jax.random.split(KEY, 512)))


@pytest.mark.slow
def test_the_model_foresees_where_the_stones_stop_and_what_they_score():
    state, seen, _, foreseen, reward, real, real_reward = tried_and_thrown()
    closes = state.game.throws_left.sum(-1) == 0
    assert closes.sum() > 50 and (reward == real_reward)[closes].mean() > 0.85 and not reward[~closes].any()
    sighted = ~closes & (seen[:, 16::5].sum(-1) == (state.game.owner >= 0).sum(-1) - 1)
    error = np.abs(foreseen[sighted, :, 3] - np.minimum(real[sighted, :, 3], 5)).max(-1) * features.LENGTH
    assert np.median(error) < 1.5 and np.quantile(error, 0.8) < 5


@pytest.mark.slow
def test_the_model_gives_the_same_in_numpy(monkeypatch):
    _, seen, action, foreseen, reward = tried_and_thrown()[:5]
    for module in (model, features, model.pilot):
        monkeypatch.setattr(module, "jnp", np)
    with np.errstate(all="raise"):
        found = [model.ThrowModel(0.25)(seen[n], action[n, None], np.zeros((1, 17))) for n in range(100)]
    assert [own[1][0] for own in found] == reward[:100].tolist()
    np.testing.assert_allclose([own[0][0, 16:].reshape(8, 6) for own in found], foreseen[:100], atol=0.02)


@cache
def coached_throw(actions):
    env = env_for(actions=actions, rasters="stones", opening=1)
    coach = env.baselines_on_request()["coach"]

    def throw(place):
        game = env.reset(KEY)[0].game
        first = env.begin(KEY, game._replace(position=game.position.at[0].set(place)))
        states = jax.lax.scan(lambda now, key: (env.step(key, now[0], coach(key, *now)), now[0]), first, KEYS)[1]
        return states, jax.vmap(raster)(states.game)

    return jax.jit(throw)


KEYS = jax.random.split(KEY, 130)


@pytest.mark.slow
@pytest.mark.parametrize("actions", ["table", "continuous"])
@given(st.floats(240, 360), st.floats(440, 550))
def test_the_coach_sights_a_stone_as_its_rasters_show_it_and_takes_it_out(actions, x, y):
    states, rasters = jax.device_get(coached_throw(actions)(jnp.array([x, y])))
    held = np.flatnonzero(~states.game.released)
    stone = states.reckoning
    views = [(rasters[tick], stone.position[tick], stone.heading[tick]) for tick in held[:: features.GLANCE]]
    position, owner = sight.cluster(views)
    sighted = states.sightings.total[held[-1], 0] / states.sightings.points[held[-1], 0]
    assert owner.tolist() == [0] + [-1] * 7
    np.testing.assert_allclose(position[0], sighted, atol=0.3)
    np.testing.assert_allclose(sighted, [x, y], atol=3)
    assert np.hypot(*(states.game.position[-1, 0] - sheet.BUTTON)) > 200
