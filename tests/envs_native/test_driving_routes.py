"""The planner, the observation that is made from its routes, and the gradient through both."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxmarl_lab
from envs_native import InputError, check_env
from envs_native.driving import DrivingConfig, route_view
from envs_native.driving.data.maps import SIGN, Lane
from envs_native.driving.data.planner import BEYOND, NO_STOP, POINTS, STOPS, Planner
from envs_native.driving.data.scene import parse_scene
from envs_native.driving.nearest import smallest
from tests.scenes import FRAMES, scenario, vehicle, write

KEY = jax.random.key(0)
NO_STOPS = np.zeros((6, 0))


def lane(points, limit=0.0):
    return Lane(np.c_[points.real, points.imag], limit, True)


def straight(start, end):
    return np.linspace(start, end, int(abs(end - start) / 2) + 2) + 0j


def line_of(route):
    return route.points[0] + 1j * route.points[1]


def driving(folder, **settings):
    return jaxmarl_lab.make_env(
        "driving", scenarios=folder, synthetic_scenes=0, observation="route", action="balanced", **settings
    )


@given(st.floats(-3.1, 3.1), st.floats(-500, 500))
def test_a_route_follows_the_lanes_round_a_corner_wherever_that_lies(turn, shift):
    bend = 10j + 10 * np.exp(1j * np.linspace(-np.pi / 2, 0, 9))
    lanes = straight(-60, 0), bend, straight(10 + 10j, 10 + 70j), straight(0, 60)
    way = np.exp(1j * turn)
    planner = Planner([lane(points * way + shift, 12.0) for points in lanes], NO_STOPS)
    route = planner.route(-50 * way + shift, turn, (10 + 60j) * way + shift)
    line = (line_of(route) - shift) / way
    assert route.facts[0] * (POINTS - 1) == pytest.approx(100 + 5 * np.pi + BEYOND, abs=1)
    assert np.abs(line - bend[4]).min() < 1.3 and abs(line[0] + 50) < 1e-6
    assert route.points[3].max() == pytest.approx(0.1, abs=0.02) and route.facts[1] == 12


def test_a_lane_is_changed_gently_and_about_halfway():
    planner = Planner([lane(straight(-20 + 1j * y, 240 + 1j * y)) for y in (0, 3.5)], NO_STOPS)
    route = planner.route(0j, 0.0, 200 + 3.5j)
    np.testing.assert_allclose(np.interp([50, 100, 150], *route.points[:2]), [0, 1.75, 3.5], atol=0.5)
    assert np.abs(route.points[3]).max() < 0.01


@pytest.mark.parametrize("lanes", [[], [lane(straight(50, -50))]], ids=["none", "against it"])
def test_where_no_lane_leads_the_route_is_straight(lanes):
    line = line_of(Planner(lanes, NO_STOPS).route(0j, 0.0, 40 + 0j))
    np.testing.assert_allclose(line, np.linspace(0, 40 + BEYOND, POINTS), atol=0.1)


def test_a_route_has_the_signs_and_lights_of_its_own_lane():
    content = scenario({"a": vehicle(0, 0, 10), "b": vehicle(90, 4, 10, heading=np.pi)}, light=[None] * FRAMES)
    content["dynamic_map_states"]["east"]["stop_point"] = np.array([20.0, 0, 0])
    content["map_features"]["side"] = {"type": "LANE_SURFACE_STREET", "polyline": np.array([[50.0, 4], [30, 4]])}
    content["map_features"]["sign"] |= {"lane": ["side"], "position": np.array([50.0, 7, 0])}
    east, west = parse_scene(content, "").route_facts[:, 2:].reshape(2, 2, STOPS)
    np.testing.assert_allclose(east[:, 0], [20, 0], atol=1)
    np.testing.assert_allclose(west[:, 0], [40, SIGN], atol=0.1)
    assert east[0, 1] == west[0, 1] == NO_STOP


@given(st.integers(0, 10_000), st.sampled_from([3, 70]))
def test_the_smallest_values_are_found_in_order(seed, count):
    values = np.random.default_rng(seed).permutation(count) * np.float32(0.37)
    places, found = jax.jit(smallest, static_argnums=1)(values, 8)
    assert places[found].tolist() == values.argsort()[:8].tolist()


def test_the_view_is_the_same_in_a_turned_world_and_in_the_mirror_of_a_mirrored_one(tmp_path):
    def world(turn, hand):
        cars = {"a": vehicle(0, 0.5, 8), "b": vehicle(15, 0, 5), "c": vehicle(40, 4, 6, heading=3.0)}
        content = scenario(cars | {"p": vehicle(12, -3, 1, heading=1, size=(1, 1)) | {"type": "PEDESTRIAN"}})
        rotation = np.array([[np.cos(turn), np.sin(turn)], [-hand * np.sin(turn), hand * np.cos(turn)]])
        for track in content["tracks"].values():
            track["state"]["position"] = track["state"]["position"][:, :2] @ rotation
            track["state"]["heading"] = hand * track["state"]["heading"] + turn
        for name in ("east", "west"):
            content["map_features"][name]["polyline"] = content["map_features"][name]["polyline"][:, :2] @ rotation
        return content

    env = driving(write(tmp_path, world(0, 1), world(2, 1), world(1, -1)))

    def seen(scene, hand):
        state = env.reset_scene(scene)[0]._replace(hand=hand)
        return env.step(KEY, state, jnp.full((3, 2), 0.2))[1].obs.features

    plain, turned, mirrored = jax.jit(jax.vmap(seen))(np.arange(3), np.float32([1, 1, -1]))
    np.testing.assert_allclose(turned, plain, atol=0.02)
    np.testing.assert_allclose(mirrored, plain, atol=0.02)
    rows = plain[0, route_view.OWN_FEATURES :].reshape(route_view.NEIGHBOURS.count, -1)
    assert rows[:, 0].tolist() == [1, 1, 1, 0, 0, 0, 0, 0] and rows[:, -1].sum() == 1  # one of the three is a person


@pytest.mark.parametrize("deadline", [True, False])
def test_without_its_deadline_a_car_cannot_tell_when_its_log_ends(deadline, tmp_path):
    early = vehicle(0, 0, 5, range(40))
    late = vehicle(0, 0, 5)
    late["x"] = np.minimum(late["x"], early["x"][39])
    env = driving(write(tmp_path, scenario({"a": early}), scenario({"a": late})), deadline=deadline)
    one, other = jax.jit(jax.vmap(env.reset_scene))(np.arange(2))[1].obs.features
    assert np.array_equal(one, other) != deadline


def test_the_local_features_cannot_hide_the_deadline():
    with pytest.raises(InputError, match=r"needs env\.observation=route"):
        jaxmarl_lab.make_env("driving", deadline=False)


@pytest.mark.slow
def test_the_gradient_leads_to_the_log_and_away_from_a_collision(tmp_path):
    creeping = vehicle(0, 0, 0, acceleration=1)
    write(tmp_path, scenario({"a": creeping}), scenario({"a": vehicle(0, 0, 5), "parked": vehicle(12, -1.9)}))
    env = driving(tmp_path, collision_penalty=50, practice_cars=1)
    model = env.differentiable()
    check_env(model, play=False)

    def total(action, scene):
        step = lambda state, _: model.step(KEY, state, action)  # noqa: E731
        return jax.lax.scan(step, env.reset_scene(scene)[0], length=25)[1].reward.sum()

    slopes = jax.jit(jax.vmap(jax.grad(total), (None, 0)))(jnp.array([[0.0, -0.02]]), np.arange(2))[:, 0]
    assert slopes[0, 1] > 0  # though the car stands with its brake on
    assert slopes[1, 0] > 0


def test_a_clip_has_the_cars_near_each_other_with_one_end_and_self_play_shifts_them(tmp_path):
    cars = {"a": vehicle(0, 0, 5), "b": vehicle(10, 0, 5), "late": vehicle(-10, 0, 5, range(20, FRAMES))}
    cars |= {name: vehicle(x, 4, 5, heading=np.pi) for name, x in (("x", 900), ("y", 890), ("z", 880))}
    content = scenario(cars)
    content["map_features"]["west"]["polyline"][0, 0] = 950
    settings = {"practice_cast": "clip", "practice_cars": 3, "practice_steps": 60, "random_goals": 1}
    practice = driving(write(tmp_path, content), self_play=0.5, **settings).practice()
    practice._begin = lambda scene, frame, cast, *_: (frame, cast)
    frame, cast = jax.device_get(jax.jit(jax.vmap(practice.reset))(jax.random.split(KEY, 64)))
    plain = ~cast.shift.any(1)
    used = cast.car >= 0
    assert 16 < plain.sum() < 48
    assert {frozenset(row) for row in cast.car[plain & used.all(1) & (cast.last.min(1) > 35)].tolist()} == {
        frozenset({0, 1, 5}),
        frozenset({2, 3, 4}),
    }
    assert all(len(set(last[own])) == 1 for last, own in zip(cast.last[plain], used[plain], strict=True))
    assert (cast.first > frame[:, None])[used & plain[:, None]].any()
    assert (cast.first + cast.shift)[used].min() >= 0 and (cast.last + cast.shift)[used].max() < FRAMES


@pytest.mark.parametrize("action", ["balanced", "original"])
def test_time_is_warped_only_where_the_action_can_follow(action, tmp_path):
    write(tmp_path, scenario({"a": vehicle(0, 0, 5)}))
    env = jaxmarl_lab.make_env("driving", scenarios=tmp_path, synthetic_scenes=0, action=action, time_warp=0.5)
    assert bool(jax.jit(lambda: env.practice().reset(KEY)[0].haste)()) == (action == "balanced")
    with pytest.raises(InputError, match="no scene 1"):
        env.reset_scene(1)


@pytest.mark.parametrize(
    ("trained", "known"),
    [({}, [True]), ({"hidden_deadlines": 0.1}, [True, False]), ({"deadline": False}, [False])],
)
def test_a_policy_knows_only_the_deadlines_that_it_was_trained_for(trained, known):
    own = DrivingConfig(observation="route", **trained)
    assert [told for told in (True, False) if not own.untrained_for(own.model_copy(update={"deadline": told}))] == known


def test_a_negative_speed_limit_is_unknown_and_a_sign_for_no_lane_is_not_read():
    content = scenario({"a": vehicle(0, 0, 5)})
    content["map_features"]["east"]["speed_limit_kmh"] = -1
    content["map_features"]["sign"] = {"type": "STOP_SIGN", "lane": []}
    assert parse_scene(content, "").route_facts[0, 1:3].tolist() == [0, NO_STOP]
