"""What the traces do not cover of the flat world: safe resume, layouts, observations, weather, metrics, baselines."""

from functools import cache

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from envs_native import InputError, check_env
from envs_native.airspace import layouts
from envs_native.airspace.draw import CONFLICT_COLOUR
from envs_native.api import random_action
from jaxmarl_lab import make_env

KEY = jax.random.key(0)
HEAD_ON = [[-31.5, 0.0], [31.5, 0.05]], [[40.0, 0.0], [-40.0, 0.05]]


def flat(**settings):
    return make_env("airspace", **{"rules": "safe"} | settings)


@cache
def airspace(num_aircraft=2, **settings):
    return flat(num_aircraft=num_aircraft, **settings)


@cache
def flight(env):
    @jax.jit
    def run(start, goal, action):
        def step(state, key):
            state, timestep = env.step(key, state, action)
            return state, (state, timestep, env.metrics(state))

        return jax.lax.scan(step, env.reset_from(start, goal)[0], jax.random.split(KEY, 60))[1]

    return run


def fly(env, start, goal, action=2, steps=30):
    """States and timesteps after each step, and the metrics after the last."""
    results = flight(env)(np.float32(start), np.float32(goal), np.broadcast_to(action, len(start)))
    states, timesteps, metrics = jax.tree.map(lambda leaf: leaf[:steps], jax.device_get(results))
    return states, timesteps, {name: float(values[-1]) for name, values in metrics.items()}


@pytest.mark.slow
def test_follows_the_interface():
    check_env(airspace(4, size=30, wind=50, position_noise=1))
    check_env(airspace(observation="raw", rules="original"), play=False)


def test_safe_resume_holds_the_alert_until_the_way_home_is_clear():
    lost = {}
    alerts = {}
    for rules in ("corrected", "safe"):
        env = airspace() if rules == "safe" else airspace(rules=rules)
        _, steps, metrics = fly(env, *HEAD_ON, action=[0, 2])
        lost[rules] = metrics["conflicts"]
        alerts[rules] = int((np.diff(steps.acting[:, 0].astype(int), prepend=0) == 1).sum())
    assert alerts["safe"] == 1 < alerts["corrected"]
    assert lost["safe"] == 0 < lost["corrected"]


def test_closest_approach_finds_the_near_collision_between_samples():
    env = airspace()
    metrics = fly(env, *HEAD_ON)[2]
    # They close by 6 NM a step from 63, so the samples either side of the pass are 3 NM apart.
    assert (metrics["conflicts"], metrics["conflict_pairs"], metrics["conflict_free"]) == (2, 1, 0)
    assert (metrics["nmac"], metrics["nmac_pairs"]) == (0, 1)
    assert metrics["min_separation"] == pytest.approx(0.05, abs=1e-3)
    assert metrics["route_deviation"] == pytest.approx(1 / 71.5, abs=1e-5)  # 72 NM flown, and 0.5 back to the goal


@pytest.mark.parametrize(("separation", "free"), [("continuous", 0), ("sampled", 1)])
def test_a_loss_between_two_samples_spoils_the_episode(separation, free):
    env = airspace(separation=separation) if free else airspace()
    metrics = fly(env, [[-31.5, 0.0], [31.5, 4.5]], [[40.0, 0.0], [-40.0, 4.5]])[2]
    # They pass at 4.5 NM, and are 5.4 NM apart at the samples either side.
    assert (metrics["conflicts"], metrics["conflict_pairs"], metrics["conflict_free"]) == (0, 1, free)
    assert (env.spec.headline[0], env.spec.score) == (
        ("conflicts", "return") if free else ("conflict_pairs", "incidents")
    )


def test_flying_everybody_out_is_no_way_to_be_the_best():
    env = airspace()
    metrics = fly(env, [[-10.0, 159.0], [10.0, 159.0]], [[44.0, 159.0], [-44.0, 159.0]], [0, 4])[2]
    assert (metrics["exit_rate"], metrics["incidents"] - metrics["conflict_pairs"]) == (1, 2)


@pytest.mark.parametrize("angle", [0, 0.3, 2.0])
@pytest.mark.parametrize(("gap", "pairs"), [(5.0, 0), (4.99, 1)])
def test_exactly_five_miles_is_separated(angle, gap, pairs):
    env = airspace()
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    _, steps, metrics = fly(
        env, np.array([[-60, 0], [-60, gap]]) @ turn, np.array([[60, 0], [60, gap]]) @ turn, steps=40
    )
    assert (metrics["conflict_pairs"], metrics["conflicts"] > 0, metrics["conflict_free"]) == (pairs, pairs, 1 - pairs)
    assert steps.acting[0].all() and steps.reward[0] == pytest.approx([-10, -10])  # within the margin


def test_the_published_rules_have_no_margin_and_count_five_miles_as_lost():
    env = flat(num_aircraft=2, rules="original")
    assert fly(env, [[-60, 0], [-60, 5]], [[60, 0], [60, 5]], steps=40)[2]["conflicts"] == 39
    assert not fly(env, [[-60, 0], [-60, 5.2]], [[60, 0], [60, 5.2]])[1].acting.any()


def test_a_lone_straight_flight_deviates_by_nothing_and_has_no_separation():
    env = flat(num_aircraft=1)
    metrics = fly(env, [[0.0, 0.0]], [[31.0, 0.0]])[2]
    assert metrics["route_deviation"] == pytest.approx(0, abs=1e-6)
    assert metrics["route_deviation_original"] == pytest.approx(-1 / 31, abs=1e-6)
    assert np.isnan(metrics["min_separation"])


def test_the_episode_limit_truncates_and_terminates_nobody():
    env = flat(num_aircraft=2, max_steps=3)
    _, steps, metrics = fly(env, *HEAD_ON, steps=3)
    assert steps.truncated.tolist() == [False, False, True]
    assert not steps.terminated.any()
    assert np.isnan(metrics["route_deviation"])


def test_equal_positions_and_velocities_stay_finite():
    twins = fly(airspace(), [[0.0, 0.0], [0.0, 0.0]], [[50.0, 0.0], [50.0, 0.0]])[1]
    at_its_goal = fly(airspace(), [[0.0, 0.0], [9.0, 9.0]], [[50.0, 0.0], [9.0, 9.0]])[1]
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((twins, at_its_goal)))
    assert (twins.reward[0].tolist(), at_its_goal.reward[0].tolist()) == ([-10, -10], [0, 0])


def test_wind_carries_aircraft_at_its_speed():
    env = flat(num_aircraft=1, wind=60)
    states, _, metrics = fly(env, [[0.0, 0.0]], [[100.0, 0.0]], steps=60)
    assert np.linalg.norm(states.position[0, 0] - np.array([3, 0])) == pytest.approx(0.4, abs=1e-5)  # 1 NM a minute
    assert metrics["arrival_rate"] == 1


def test_noise_changes_what_is_seen_and_not_what_happens():
    clean, noisy = (fly(env, *HEAD_ON) for env in (airspace(), airspace(observation="raw", position_noise=2)))
    np.testing.assert_allclose(noisy[0].position, clean[0].position, atol=1e-4)
    np.testing.assert_allclose(noisy[1].reward, clean[1].reward, atol=1e-4)
    assert np.std(noisy[1].obs.features[..., :2] - noisy[0].position) == pytest.approx(2, rel=0.2)
    assert not np.allclose(noisy[1].obs.graph.weight[:, 0, 1], clean[1].obs.graph.weight[:, 0, 0], atol=0.01)


@pytest.mark.parametrize(("count", "size"), [(456, 160), (7, 20)])
def test_random_layout_keeps_its_distances_up_to_capacity(count, size):
    config = flat(num_aircraft=count, size=size).config
    start, goal, failed = jax.device_get(
        jax.jit(jax.vmap(lambda k: layouts.spawn(k, config)))(jax.random.split(KEY, 16))
    )
    assert not failed.any()
    assert (start[..., 0] * goal[..., 0] <= 0).all()
    assert 0.35 < (start[..., 0] > 0).mean() < 0.65
    for points in (start, goal):
        assert 0.9 * size < np.abs(points).max() <= size
        gaps = np.linalg.norm(points[:, :, None] - points[:, None], axis=-1) + 99 * np.eye(count)
        assert gaps.min() >= 10 - 1e-3


def test_a_spawn_with_no_room_is_reported():
    config = flat().config.model_copy(update={"size": 10.0})
    assert jax.jit(layouts.spawn, static_argnums=1)(KEY, config)[2]


def test_circle_layout():
    start, goal, _ = layouts.spawn(KEY, flat(num_aircraft=4, layout="circle").config)
    np.testing.assert_allclose(start, [[156, 0], [0, 156], [-156, 0], [0, -156]], atol=2)
    np.testing.assert_array_equal(goal, -start)


def test_reset_from_refuses_the_wrong_count():
    with pytest.raises(InputError, match=r"shape \(30, 2\)"):
        flat().reset_from(*HEAD_ON)


@cache
def first_view():
    env = flat(num_aircraft=5, size=1000, margin=0, neighbours=3)
    return jax.jit(lambda start, goal: env.reset_from(start, goal)[1].obs)


@given(st.integers(0, 2**32 - 1), st.floats(0, 6.28), st.floats(-100, 100))
def test_local_observation_ignores_where_the_traffic_is_and_which_way_it_faces(seed, angle, shift):
    points = np.random.default_rng(seed).uniform(-40, 40, (2, 5, 2))
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    views = first_view()(*points), first_view()(*(points @ turn + shift))
    for here, there in zip(*map(jax.tree.leaves, views), strict=True):
        np.testing.assert_allclose(np.asarray(here, float), np.asarray(there, float), atol=5e-3)


def test_neighbours_are_threats_first_then_close_passes_and_never_the_distant():
    start = [[0, 0], [-12, 0], [50, 0], [300, 300], [30, 1]]
    goal = [[99, 0], [-99, 0], [-99, 0], [400, 300], [-99, 1]]
    graph = first_view()(np.array(start, float), np.array(goal, float)).graph
    assert graph.neighbours[0].tolist() == [4, 2, 1]
    assert (graph.neighbours[3].tolist(), graph.mask[3].tolist()) == ([3] * 3, [False] * 3)
    np.testing.assert_allclose(graph.weight[0, 1:], [np.exp(-45 / 15), 0], atol=1e-6)
    np.testing.assert_allclose(graph.edges[0, 1], [1, 0, 2.5, 0, -1, 0, 1, *[0, 0, 50 / 15 / 3, 2] * 3], atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rules", "policy", "conflicts"),
    [("original", "random", 31.4), ("original", "look_ahead", 8.0), ("safe", "look_ahead", 1.65)],
)
def test_baselines_agree_with_an_independent_simulator(rules, policy, conflicts):
    env = flat(rules=rules, margin=0, observation="raw")
    policies = {"random": lambda key, state, now: random_action(key, env.spec, now.obs), **env.baselines()}

    def step(now, key):
        return env.step(key, now[0], policies[policy](key, *now)), None

    def episode(key):
        (state, _), _ = jax.lax.scan(step, env.reset(key), jax.random.split(key, env.spec.max_steps))
        return env.metrics(state)["conflicts"]

    found = np.asarray(jax.jit(jax.vmap(episode))(jax.random.split(KEY, 64)), float)
    assert found.mean() == pytest.approx(conflicts, abs=3.5 * found.std() / 8)


def has_conflict_mark(image):
    colour = [int(CONFLICT_COLOUR[at : at + 2], 16) for at in (1, 3, 5)]
    pixels = np.asarray(image.convert("RGB"), int)[: int(0.9 * image.height)]  # above the legend
    return (np.abs(pixels - colour).sum(-1) < 40).any()


def test_pictures_mark_conflicts_when_they_happen(tmp_path):
    env = airspace()
    states = fly(env, [[-31.5, 0.0], [31.5, 4.5]], [[40.0, 0.0], [-40.0, 4.5]], steps=14)[0]  # between two samples
    env.render(states, tmp_path / "crash.png", r"$\not math")
    env.render(states, tmp_path / "crash.gif")
    env.render(jax.tree.map(lambda x: x[:5], states), tmp_path / "calm.png")
    assert has_conflict_mark(Image.open(tmp_path / "crash.png"))
    assert not has_conflict_mark(Image.open(tmp_path / "calm.png"))
    with Image.open(tmp_path / "crash.gif") as film:
        assert film.n_frames == 14
        assert not has_conflict_mark(film)
        film.seek(13)
        assert has_conflict_mark(film)
