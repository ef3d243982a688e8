from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.stats import wasserstein_distance

import jaxmarl_lab
from envs_native import check_env
from envs_native.driving import contacts, metrics, ray_view, sensors, strips
from envs_native.driving.baselines import stand_still
from envs_native.driving.data.scene import LINE_REACH
from envs_native.driving.library import Boxes, Traffic
from envs_native.driving.vehicle import Cars, Controls, advance
from jaxmarl_lab.runs.evaluations import evaluate_without_run
from tests.scenes import FRAMES, REAL, needs_real, scenario, two_scenes, vehicle, write

KEY = jax.random.key(0)
local_features = jax.jit(ray_view.local_features)
sense_vehicles = jax.jit(sensors.sense_vehicles)


def driving(folder, **settings):
    return jaxmarl_lab.make_env("driving", scenarios=folder, synthetic_scenes=0, **settings)


def episode_sums(env, policy):
    def episode(number):
        def step(now, _):
            return env.step(KEY, now[0], env.baselines()[policy](KEY, *now)), None

        (state, _), _ = jax.lax.scan(step, env.reset_case(KEY, number, True), length=env.spec.max_steps)
        return env.metrics(state)

    return jax.jit(jax.vmap(episode))(np.arange(env.cases(True)))


def figures(env, policy):
    sums = episode_sums(env, policy)
    pooled = env.pool_metrics({name: np.asarray(values)[None] for name, values in sums.items()})
    return {name: values.mean() for name, values in pooled.items()}


@jax.jit
def after_a_second(speed, steering, pedal):
    start = Cars(*[jnp.zeros_like(speed)] * 3, speed, jnp.zeros_like(speed))
    return jax.lax.fori_loop(0, 10, lambda _, cars: advance(cars, Controls(steering, pedal)), start)


def test_the_twin_answers_as_metadrive_was_measured_to():
    pedals = after_a_second(jnp.array([10.0, 10, 10, 10, 23, 1]), jnp.zeros(6), jnp.array([1, 0, -0.25, -1, 1, -1]))
    np.testing.assert_allclose(pedals.speed, [12.909, 9.64, 3.1825, 1, 22.64, 0], atol=1e-3)
    speed = jnp.array([5.0, 5, 10, 10, 15, 15])
    steering = jnp.array([0.05, 0.25, 0.1, 0.25, 0.05, 0.5])
    turns = after_a_second(speed, steering, jnp.full(6, 1e-6))
    np.testing.assert_allclose(turns.yaw_rate, [0.070, 0.342, 0.274, 0.671, 0.204, 0.607], rtol=0.07)
    assert (turns.y > 0).all()


def hits(origin, angles, starts, ends):
    """The distance along each ray to the nearest segment, by solving for each pair."""
    found = np.full(len(angles), np.inf)
    for start, end in zip(starts, ends, strict=True):
        systems = np.stack([np.c_[np.cos(angles), np.sin(angles)], np.tile(start - end, (len(angles), 1))], -1)
        distance, share = np.linalg.solve(systems, start - origin).T
        found = np.where((distance >= 0) & (share >= 0) & (share <= 1), np.minimum(found, distance), found)
    return found


def corners(x, y, heading, length, width):
    points = (
        x
        + 1j * y
        + np.exp(1j * heading) * (length * np.array([1, 1, -1, -1]) + 1j * width * np.array([1, -1, -1, 1])) / 2
    )
    return np.c_[points.real, points.imag]


@given(st.integers(0, 10_000), st.sampled_from([1.0, -1.0]), st.sampled_from([6, sensors.NEAREST + 6]))
def test_vehicle_rays_equal_a_plain_ray_cast(seed, hand, count):
    rng = np.random.default_rng(seed)
    places = rng.uniform(5, 35, count) * np.exp(1j * rng.uniform(0, 7, count))
    boxes = np.c_[places.real, places.imag, rng.uniform([-4, 3, 1.5], [4, 8, 2.5], (count, 3))]
    heading = rng.uniform(-4, 4)
    visible = rng.random(count) < 5 / count
    rays = sense_vehicles(Boxes(0.0, 0.0, heading, 4.0, 2.0), hand, Boxes(*boxes.T), visible)
    outlines = np.array([corners(*box) for box in boxes[visible]]).reshape(-1, 4, 2)
    angles = heading + hand * 2 * np.pi * np.arange(80) / 80
    expected = hits(np.zeros(2), angles, outlines.reshape(-1, 2), np.roll(outlines, 1, 1).reshape(-1, 2))
    np.testing.assert_allclose(rays, np.minimum(expected / 30, 1), atol=1e-3)


@pytest.mark.parametrize(
    ("other", "overlaps"),
    [((3.9, 0, 0), True), ((4.1, 0, 0), False), ((0, 2.9, 1.571), True), ((2.9, 1.9, -0.785), False)],
)
def test_boxes_collide_only_where_they_overlap(other, overlaps):
    others = Traffic(Boxes(*np.tile([*other, 4.0, 2.0], (6, 1)).T), *np.zeros((3, 6)), np.arange(6) == 0)
    assert contacts.contact(Boxes(0.0, 0.0, 0.0, 4.0, 2.0), others).overlaps == overlaps


@cache
def random_maps():
    rng = np.random.default_rng(0)
    maps = [
        np.c_[rng.uniform(-40, 40, (n, 2)), rng.uniform(-2.8, 2.8, (n, 2)), rng.random(n) < 0.5].T
        for n in (300, 9, 200)
    ]
    ordered = [strips.ordered(lines, LINE_REACH) for lines in maps]
    index = strips.Strips.of(ordered, LINE_REACH, max(strips.slice_width(own, LINE_REACH) for own in ordered), 300, 600)
    return maps, jax.jit(lambda scene, own, hand: sensors.sense_lines(own, hand, *index.near(scene, own.x, own.y)))


@given(st.integers(0, 10_000), st.integers(0, 2), st.sampled_from([1.0, -1.0]))
def test_side_rays_through_the_index_equal_a_ray_cast_on_the_whole_map(seed, scene, hand):
    maps, sense = random_maps()
    x, y, heading = np.random.default_rng(seed).uniform(-48, 48, 3)
    angles = heading + hand * (np.pi / 2 + 2 * np.pi * np.arange(10) / 10)
    found = sense(scene, Boxes(x, y, heading, 4.0, 2.0), hand)
    for rays, lines, reach in zip(found, (maps[scene][:, maps[scene][4] > 0], maps[scene]), (8, 3), strict=True):
        expected = hits(np.array([x, y]), angles, lines[:2].T, (lines[:2] + lines[2:4]).T)
        np.testing.assert_allclose(rays, np.minimum(expected / reach, 1), atol=1e-3)


def test_the_108_numbers_and_the_life_of_a_car(tmp_path):
    cars = {"a": vehicle(0, 0, 5), "late": vehicle(-12, 0, 5, range(2, 40)), "parked": vehicle(27, 0)}
    lines = [("ROAD_EDGE_BOUNDARY", [(-9, -2), (60, -2)]), ("ROAD_LINE_BROKEN_SINGLE_WHITE", [(-1, 1.5), (60, 1.5)])]
    content = scenario(cars, lines, light=["LANE_STATE_STOP"] + ["LANE_STATE_GO"] * (FRAMES - 1))
    env = driving(write(tmp_path, content), observation="original", collision_penalty=2.0)

    @jax.jit
    def play():
        def step(state, _):
            state, timestep = env.step(KEY, state, jnp.array([[0.0, 1e-6], [jnp.nan, 1e-6]]))
            return state, timestep

        state, first = env.reset(KEY)
        later = jax.lax.scan(step, state, length=FRAMES - 1)[1]
        return jax.tree.map(lambda one, rest: jnp.concatenate([one[None], rest]), first, later)

    steps = jax.device_get(play())
    first, third = steps.obs.features[[0, 2], 0]
    np.testing.assert_allclose(first[[0, 1, 2, 3, 4, 105, 106, 107]], [0, 0, 5, 0, 0, 3, 29.5, 0], atol=1e-4)
    np.testing.assert_allclose(first[[5, 45, 85, 90, 95, 100]], [25 / 30, 1, 1, 2 / 8, 1.5 / 3, 2 / 3], atol=1e-4)
    np.testing.assert_allclose(third[[0, 45, 105]], [1, 10 / 30, 1], atol=1e-4)
    assert np.flatnonzero(steps.acting[:, 1]).tolist() == list(range(2, 39))
    assert np.flatnonzero(steps.present[:, 1]).tolist() == list(range(2, 40))
    assert steps.terminated.argmax(0).tolist() == [59, 39] and steps.done.argmax() == 59
    assert steps.obs.features[40, 0, 45] == 1  # it has left
    assert steps.reward[[45, 47, 59], 0].tolist() == [0, -2, -2]  # and the episode goes on


@given(st.integers(0, 10_000))
def test_local_features_do_not_depend_on_where_the_world_is(seed):
    rng = np.random.default_rng(seed)
    numbers = rng.uniform(0, 1, (1, 108))
    shift = rng.uniform(-99, 99) * (1 + 1j)
    turn = rng.uniform(-3, 3)
    numbers[:, [0, 1, 106, 107]] *= 80
    moved = numbers.copy()
    for at, offset in ((0, shift), (2, 0), (106, shift)):
        point = (numbers[0, at] + 1j * numbers[0, at + 1]) * np.exp(1j * turn) + offset
        moved[0, at : at + 2] = point.real, point.imag
    moved[0, 4] += turn
    one, other = (local_features(values, np.array([0.1]), np.array([5.0])) for values in (numbers, moved))
    np.testing.assert_allclose(one, other, atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("observation", ["local", "route"])
def test_the_policy_sees_nothing_of_its_future_log_but_the_goal(observation, tmp_path):
    even = vehicle(0, 0, 5)
    uneven = vehicle(0, 0, 5)
    uneven["x"][10:50] += np.sin(np.linspace(0, np.pi, 40))
    uneven["y"][10:50] += np.sin(np.linspace(0, np.pi, 40))
    env = driving(write(tmp_path, scenario({"a": even}), scenario({"a": uneven})), observation=observation)

    def play(scene):
        return jax.lax.scan(
            lambda state, _: env.step(KEY, state, jnp.full((1, 2), 0.01)), env.reset_scene(scene)[0], length=59
        )[1]

    one, other = jax.jit(jax.vmap(play))(jnp.arange(2)).obs.features
    np.testing.assert_array_equal(one, other)


def test_metrics_are_means_over_the_cars_of_all_scenes(tmp_path):
    env = driving(two_scenes(tmp_path))
    found = figures(env, "constant_velocity")
    time = np.arange(1, FRAMES) / 10
    error = np.abs(time**2 / 2 - 0.1 * time)  # two of the four cars change speed, at 1 m/s²
    assert found["ade"] == pytest.approx(error.mean() / 2, abs=1e-3)
    assert found["fde"] == pytest.approx(error[-1] / 2, abs=1e-3)
    assert (found["cars"], found["collision_rate"], found["offroad_rate"]) == (2, 0, 0)
    assert found["mean_speed"] == pytest.approx((5.1 + 8 + 6 + 9.9) / 4, abs=1e-3)
    logged = np.concatenate([scene.load().paths[3] for scene in env.split.scenes])
    driven = np.repeat([5.1, 8, 6, 9.9], [60, 60, 40, 60])
    later = np.delete(np.arange(220), [0, 60, 120, 160])
    assert found["speed_distance"] == pytest.approx(wasserstein_distance(driven[later], logged[later]), abs=0.01)
    assert env.warnings(found) == []
    assert "STAND STILL" in metrics.warnings(found | {"mean_speed": 0.3})[0]
    assert "env.max_cars" in metrics.warnings(found | {"dropped_no_slot": 0.5})[0]


def test_collisions_faults_people_lights_and_goals_are_counted(tmp_path):
    brief = range(20, 45)  # too short to be controlled
    red, green = (scenario({"a": vehicle(0, 0, 5)}, light=[f"LANE_STATE_{name}"] * FRAMES) for name in ("STOP", "GO"))
    for lit in (red, green):
        lit["dynamic_map_states"]["east"]["stop_point"] = np.array([20.0, 0, 0])
    scenes = {
        "collision_rate at_fault_rate goal_rate": scenario({"a": vehicle(0, 0, 5), "parked": vehicle(20, 0)}),
        "collision_rate goal_rate": scenario({"a": vehicle(0, 0, 5), "fast": vehicle(-30, 0, 15, brief)}),
        "collision_rate at_fault_rate person_collision_rate goal_rate": scenario(
            {"a": vehicle(0, 0, 5), "p": vehicle(20, -4, 1, heading=np.pi / 2, size=(1, 1)) | {"type": "PEDESTRIAN"}}
        ),
        "red_light_rate goal_rate": red,
        "goal_rate": green,
        "": scenario({"a": vehicle(0, 0, 5, acceleration=1)}),
    }
    env = driving(write(tmp_path, *scenes.values()), score_on="all")
    names = "collision_rate", "at_fault_rate", "person_collision_rate", "red_light_rate", "goal_rate"
    sums = episode_sums(env, "constant_velocity")
    assert [" ".join(name for name in names if sums[name][at]) for at in range(len(scenes))] == list(scenes)


@pytest.mark.slow
def test_the_tracker_follows_synthetic_traffic_that_is_safe():
    found = figures(jaxmarl_lab.make_env("driving", synthetic_scenes=8, score_on="training"), "tracker")
    assert found["ade"] < 0.3 and found["collision_rate"] < 0.03 and found["offroad_rate"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"observation": "route", "practice_cast": "clip", "time_warp": 0.2}], ids=str)
def test_a_demonstration_replays_from_its_actions_in_either_mirror(settings):
    calm = {"action": "balanced", "expert_noise": 0, "start_noise": 0}
    env = jaxmarl_lab.make_env("driving", synthetic_scenes=2, **calm, **settings)
    practice = env.practice()
    check_env(practice, play=False)

    @jax.jit
    @jax.vmap
    def both(key):
        shown = env.demonstrate(key)
        state = practice.reset(jax.random.split(key)[0])[0]
        after, steps = jax.lax.scan(lambda now, action: practice.step(key, now, action), state, shown.action)
        return shown.timestep.obs.features[1:], steps.obs.features, after.hand, practice.metrics(after)

    shown, replayed, hand, sums = both(jax.random.split(KEY, 8))
    assert np.isfinite(shown).all()
    assert set(hand.tolist()) == {-1, 1}
    np.testing.assert_allclose(shown[..., :15], replayed[..., :15], atol=0.05)
    assert sums["ade"].sum() / sums["cars"].sum() < 0.3


@pytest.mark.slow
def test_evaluation_draws_and_says_that_cars_stand_still(tmp_path, monkeypatch):
    monkeypatch.setattr("envs_native.driving.env.BASELINES", (stand_still,))  # each takes seconds to compile
    monkeypatch.setattr("envs_native.driving.draw.GIF_FRAMES", 5)
    folder = two_scenes(tmp_path / "my scenes")
    (folder / "sd_0.pkl").rename(folder / "sd_$\\bad{$.pkl")
    given = {"env.name": "driving", "env.scenarios": folder, "env.synthetic_scenes": 0, "env.max_cars": 2}
    summary = evaluate_without_run(given | {"policy": "stand_still", "episodes": 2, "render": "still.gif"}, None)
    standing, replayed = summary["warnings"]
    assert "THE CARS STAND STILL" in standing and "Raise env.max_cars" in replayed
    with Image.open("still.gif") as film:
        assert film.n_frames == 5


@needs_real
@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("stand_still", (39.59, 78.18, 0.406, 0, 8.68)),
        ("constant_velocity", (9.17, 24.44, 0.333, 0.261, 0.68)),
        ("straight_line", (4.35, 0, 0.174, 0.159, 0.53)),
    ],
)
def test_the_known_figures_of_the_real_scenes(policy, expected):
    found = figures(driving(REAL, reader_version=2), policy)
    names = "ade", "fde", "collision_rate", "offroad_rate", "speed_distance"
    np.testing.assert_allclose([found[name] for name in names], expected, atol=0.01)


def test_evaluations_in_training_take_an_even_sample_of_many_scenes(tmp_path, monkeypatch):
    for module in ("data.datasets", "env"):
        monkeypatch.setattr(f"envs_native.driving.{module}.VALIDATED", 2)
    write(tmp_path / "six", *(scenario({"a": vehicle(0, 0, speed)}) for speed in range(4, 10)))
    env = driving(tmp_path / "six", test_share=0, validation_share=0)
    assert (env.cases(testing=False), env.cases(testing=True)) == (2, 6)
    scenes = jax.jit(jax.vmap(lambda number: env.reset_case(KEY, number, False)[0].scene))(np.arange(6))
    assert scenes.tolist() == [2, 5, 0, 1, 3, 4]
