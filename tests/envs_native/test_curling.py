"""The options of curling, its throw controller, and its envs."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import jaxmarl_lab
from envs_native import InputError, check_env
from envs_native.curling import features, pilot, raster, rules, sheet, sight, tick
from envs_native.curling.by_tick import SCRIPTS
from envs_native.curling.look import look
from envs_native.trees import select
from jaxmarl_lab.trees import take

KEY = jax.random.key(0)
to_throw = jax.jit(features.to_throw)
new_game = jax.jit(rules.new_game)
seeds = st.integers(0, 2**31 - 1)
units = st.floats(-1, 1)


def sheet_of(seed, count=7, spread=75):
    """A game whose last stone is on the spawn, with `count` others that do not overlap, some of them touching."""
    random = np.random.default_rng(seed)
    places = []
    while len(places) < count:
        place = random.normal(sheet.BUTTON, spread)
        angle = random.uniform(0, 7)
        if places and random.random() < 0.3:
            place = places[-1] + 30.1 * np.array([np.cos(angle), np.sin(angle)])
        if abs(place[0] - 300) < 134 and place[1] > 340 and all(np.hypot(*(place - p)) > 30 for p in places):
            places.append(place)
    position = np.zeros((8, 2), np.float32)
    position[: count + 1] = [*places, sheet.SPAWN]
    owner = np.where(np.arange(8) <= count, np.arange(8) % 2, -1).astype(np.int32)
    return new_game()._replace(position=position, owner=owner, team=owner[count])


@cache
def env_for(**settings):
    return jaxmarl_lab.make_env("curling", **settings)


@cache
def player(env):
    """A jitted function from a key and two baselines' places in SCRIPTS to the states and timesteps of a game."""

    def play(key, scripts):
        def step(now, key):
            choices = jnp.stack([env.baselines()[name](key, *now) for name in SCRIPTS])
            return env.step(jax.random.fold_in(key, 7), now[0], choices[scripts, jnp.arange(2)]), now

        return jax.lax.scan(step, env.reset(key), jax.random.split(key, env.spec.max_steps + 1))[1]

    return jax.jit(play)


def game_between(env, purple, green):
    scripts = np.array([SCRIPTS.index(purple), SCRIPTS.index(green)])
    states, steps = jax.device_get(player(env)(KEY, scripts))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(steps))
    assert (steps.present | ~steps.acting).all()
    assert steps.terminated[steps.done.argmax() :].all()
    return states, steps


@jax.jit
def roll_both_ways(game, noise):
    def step(game, noise):
        going = ((game.velocity**2).sum(-1) >= sheet.REST).any()
        moved = rules.move(game, jnp.zeros(2), noise, False)
        return select(going, moved, game), going * moved.contacts
        return select(going, moved, game), going * moved.contacts

    stepped, contacts = jax.lax.scan(step, game, noise)
    return rules.roll(game, noise), stepped._replace(contacts=contacts.sum(0))


@given(seeds, st.floats(20, 900), st.floats(0.3, 2.8))
def test_a_roll_from_contact_to_contact_is_the_roll_tick_by_tick(seed, speed, angle):
    with jax.enable_x64():
        game = sheet_of(seed, spread=110)
        velocity = np.zeros((8, 2))
        velocity[7] = speed * np.cos(angle), speed * np.sin(angle)
        game = game._replace(position=np.float64(game.position), velocity=velocity, released=np.True_)
        at_once, stepped = roll_both_ways(game, np.random.default_rng(seed).uniform(-1, 1, sheet.LONGEST_ROLL))
        np.testing.assert_allclose(at_once.position, stepped.position, atol=1e-6)
        np.testing.assert_allclose(at_once.velocity, stepped.velocity, atol=1e-6)
        assert (at_once.tick, at_once.contacts.tolist()) == (stepped.tick, stepped.contacts.tolist())


@jax.jit
def deliver(throw, lookout):
    """The controls of a throw on an empty sheet, and the game when its stone has stopped."""
    controls = jax.vmap(pilot.steer, (None, 0))(pilot.plan_throw(throw, lookout), jnp.arange(sheet.DECISIONS))

    def step(game, control):
        return select(game.released, game, rules.move(game, control, jnp.zeros(()), False)), None

    return controls, rules.roll(jax.lax.scan(step, new_game(), controls)[0], jnp.zeros(sheet.LONGEST_ROLL))


@given(st.tuples(units, units, units), units, units, st.sampled_from([pilot.NEAR, pilot.FAR]))
def test_every_action_is_delivered_within_the_limits(action, x, y, lookout):
    controls, game = deliver(to_throw(np.float32(action), np.float32([135 * x, 170 * y])), lookout)
    assert (controls >= np.array([-100, -30])).all() and (controls <= np.array([200, 30])).all()
    assert game.released and not game.jumps.any()


@given(units, units, units)
def test_a_draw_stops_where_it_is_aimed(x, y, slope):
    game = deliver(pilot.Throw(*np.float32([100 * x, 100 * y, 0.6 * slope, 100 * y])), pilot.FAR)[1]
    np.testing.assert_allclose(game.place, [300 + 100 * x, 500 + 100 * y], atol=0.8)  # it has 0.6 left to creep


@jax.jit
def look_with_rasters(game):
    def step(game, control):
        game = tick(game, control, 0.0)
        return game, raster(game)

    seen = look(game)
    controls = jnp.asarray(pilot.COURSE[: pilot.LOOK_TICKS]) @ pilot.plan_look(seen.lookout)
    return seen, jax.lax.scan(step, game, controls)[1][-len(pilot.LOOK_HEADINGS) :]


@given(seeds, st.integers(0, 7))
def test_the_look_reports_what_its_rasters_show(seed, count):
    game = sheet_of(seed, count)
    seen, rasters = jax.device_get(look_with_rasters(game))
    found = sight.locate(rasters, seen.lookout)
    np.testing.assert_allclose(seen.game.place, [300, seen.lookout], atol=0.01)  # so it touched nothing
    for team in (0, 1):
        told, shown = (position[owner == team] for position, owner in (seen[2:], found))
        assert len(told) == len(shown)
        assert all(np.linalg.norm(shown - place, axis=-1).min() < 0.7 for place in told)
    in_house = np.linalg.norm(game.position - sheet.BUTTON, axis=-1) < 85
    np.testing.assert_allclose(seen.position[in_house], game.position[in_house], atol=2.5)


@given(units, st.floats(335, 366))
def test_the_look_stops_short_of_a_stone_in_its_way(x, y):
    game = sheet_of(0, 1)
    game.position[0] = 300 + 30 * x, y
    assert look_with_rasters(game)[0].lookout == pilot.NEAR
    game.position[0] += 80
    assert look_with_rasters(game)[0].lookout == pilot.FAR


def test_stone_features_put_each_teams_nearest_first():
    position = np.array(sheet.BUTTON) + np.array([[0, 120], [60, 0], [0, -30], [0, 0], *[[9, 9]] * 4])
    rows = jax.jit(features.stone_features)(position, np.array([0, 1, 0, -1, -1, -1, -1, -1]), 1).reshape(8, 5)
    expected = np.zeros((8, 5))
    expected[[0, 4, 5]] = [1, 1, 0, 1, 0], [1, 0, -0.5, 0.5, 1], [1, 0, 2, 2, 0]
    np.testing.assert_allclose(rows, expected)


@jax.jit
def one_tick(game, action, close_jump):
    return tick(game, action, 0.0, close_jump=close_jump)


def test_a_jump_is_counted_and_can_be_closed():
    game = new_game()
    game = game._replace(position=game.position.at[0, 1].set(334), velocity=game.velocity.at[0, 1].set(320))
    for close_jump in (False, True):
        after = one_tick(game, np.zeros(2), close_jump)
        assert (after.released, after.jumps.tolist()) == (close_jump, [1, 0])


def test_the_first_ends_reward_can_go_to_the_scorer():
    game = sheet_of(0, 2)._replace(throws_left=jnp.zeros(2, jnp.int32), owner=jnp.array([0, 0, 0, *[-1] * 5]))
    finish = jax.jit(rules.finish_throw, static_argnums=1)
    assert finish(game, False).reward.tolist() == [0, 10]
    assert (finish(game, True).reward.tolist(), finish(game, True).score.tolist()) == ([10, 0], [2, 0])


def test_actions_are_clipped_and_nan_does_nothing():
    games = [one_tick(new_game(), np.array(action), False) for action in ([999.0, 0], [np.nan, -999], [10, np.nan])]
    np.testing.assert_allclose([game.velocity[0] for game in games], [[0, 20], [0, 0], [0, 1]], atol=1e-5)
    assert [game.heading for game in games] == [90, 60, 90]
    assert features.from_table(jnp.array([0, 7, 35])).T.tolist() == [[-100, -30], [-40, -18], [200, 30]]


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"reward": "shaped"},
        {"actions": "table", "observation": "state", "reward": "competition"},
        {"control": "throw", "observation": "state"},
    ],
)
def test_it_follows_the_interface(settings):
    check_env(env_for(**settings), play=False)  # `game_between` checks whole games


@pytest.mark.parametrize("setting", [{"actions": "table"}, {"reward": "shaped"}])
def test_what_needs_ticks_is_refused_for_throws(setting):
    with pytest.raises(InputError, match=r"needs env\.control=tick"):
        env_for(control="throw", **setting)


@pytest.mark.slow
def test_each_team_is_shown_only_what_the_competition_shows():
    states, steps = game_between(env_for(), "random", "skip")
    game = states.game
    ticks = np.flatnonzero(~states.game.done)
    pictures = np.asarray(jax.jit(jax.vmap(raster))(game))
    for age in range(4):
        shown = steps.obs.image[ticks, game.team[ticks], ..., 3 - age]
        np.testing.assert_array_equal(shown, pictures[ticks - np.minimum(age, game.tick[ticks])])
    assert (steps.obs.image[ticks, 1 - game.team[ticks]] == -1).all()
    assert not steps.obs.features[~steps.acting][:, 16:].any()
    np.testing.assert_array_equal(steps.acting.any(-1), ~game.released & ~game.done)
    first = slice(np.argmax(game.released | (game.tick == 100)))  # it meets walls, and no stone
    assert game.contacts[first].any()
    np.testing.assert_allclose(states.reckoning.position[first], game.position[first, 0], atol=1e-2)
    lead = game.score[-1, 0] - game.score[-1, 1]
    assert lead < 0
    assert steps.reward.sum(0).tolist() == [0.25 * lead - 1, 1 - 0.25 * lead]


@pytest.mark.slow
def test_a_throw_is_its_ticks_and_can_be_drawn(tmp_path):
    env = env_for(control="throw")
    states = game_between(env, "skip", "random")[0]
    games = env.ticks(states)
    starts = np.flatnonzero(games.tick == 0)
    assert len(starts) == 16 and np.abs(np.diff(games.heading[starts[1] : starts[1] + 9])).min() > 0
    rested = games.position[starts[1:] - 1]
    following = games.position[starts[1:]]
    lying = (games.owner[starts[1:]] >= 0) & ~jax.vmap(lambda game: game.current)(take(games, starts[1:]))
    np.testing.assert_allclose(rested[lying], following[lying], atol=0.2)
    env.render(states, tmp_path / "throws.png", "$a title$")
    assert len(Image.open(tmp_path / "throws.png").getcolors(10**6)) > 50


@pytest.mark.slow
def test_the_baselines_are_the_same_players_under_every_control(tmp_path):
    envs = env_for(control="throw"), env_for(), env_for(actions="table")
    for purple, green, throws in (("push", "push", 3), ("skip", "push", 2)):
        lies = []
        for env in envs:
            game = game_between(env, purple, green)[0].game
            lies.append(game.position[np.flatnonzero(game.tick == 0)[throws]])
        np.testing.assert_allclose(lies[1:], [lies[0]] * 2, atol=6)  # only the noise of the roll differs
    states = game_between(envs[1], "skip", "push")[0]
    envs[1].render(take(states, slice(30)), tmp_path / "game.gif")
    assert Image.open(tmp_path / "game.gif").n_frames > 20
