"""The en-route twin: motion, separation, slots, detection, layouts and MVP."""

import math
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from envs_native import InputError, check_env, hardware
from envs_native.airspace import AirspaceConfig, tracks
from envs_native.airspace.enroute import baselines, motion, pairs, separation, traffic
from envs_native.airspace.enroute.autopilot import RESUME
from envs_native.airspace.enroute.flights import NEVER
from envs_native.airspace.vector import Vector
from jaxmarl_lab import make_env
from tests.envs_native.flying import KEY, compiled, fly, scenario, steering
from tests.envs_native.test_flat_airspace import has_conflict_mark

HEADER = "start_x,start_y,goal_x,goal_y,entry_time (s),flight_level,exit_level,speed\n"
LEFT_25, STRAIGHT, FASTER, SLOWER, UP = 5, 2, 8, 9, 10


def aircraft(speed=7.5, altitude=35_000.0):
    one = jnp.ones(1)
    return motion.Aircraft(Vector(0 * one, 0 * one), Vector(one, 0 * one), speed * one, altitude * one, 0 * one)


def flown(start, steps, heading=(1.0, 0.0), speed=7.5, level=35_000.0):
    clearance = motion.Clearance(Vector(*map(jnp.asarray, heading)), jnp.asarray(speed), jnp.asarray(level), 1500.0)
    step = jax.jit(lambda now: motion.fly_step(now, clearance, Vector(0.0, 0.0), False)[0])
    for _ in range(steps):
        start = step(start)
    return start


def test_a_turn_follows_the_circle_of_25_degrees_of_bank():
    radius = 231.5**2 / (9.80665 * math.tan(math.radians(25))) / 1852
    after = flown(aircraft(), 2, heading=(0.0, 1.0))
    angle = 6 / radius
    assert after.heading.bearing() == pytest.approx(angle, abs=1e-4)
    assert after.place.stacked()[0] == pytest.approx(
        [radius * math.sin(angle), radius * (1 - math.cos(angle))], abs=1e-3
    )
    assert flown(aircraft(), 5, heading=(0.0, 1.0)).place.stacked()[0] == pytest.approx(
        [radius, radius + 15 - radius * math.pi / 2], abs=1e-3
    )


def test_speeds_and_levels_take_time_and_are_met_exactly():
    soon, later = (flown(aircraft(), steps, speed=8.5, level=37_000.0) for steps in (1, 4))
    assert 60 * soon.speed == pytest.approx(450 + 24 * 0.5 * 3600 / 1852, abs=1e-2)
    assert soon.altitude == pytest.approx(35_000 + 25 * (24 - 2.5), abs=0.1)  # 5 s to reach 1,500 ft a minute
    assert (later.speed, later.altitude, later.climb) == (8.5, 37_000, 0)


@cache
def measured(count, all_pairs):
    def measure(x, y, altitude, flying, enters):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(pairs, "ALL_PAIRS_UP_TO", 10**6 * all_pairs)
            return separation.measure(motion.Path(Vector(x, y), altitude), flying, enters, False)

    return jax.jit(measure)


@pytest.mark.parametrize("all_pairs", [True, False])
@settings(max_examples=10)
@given(st.integers(0, 2**32 - 1), st.floats(5, 120))
def test_separation_is_that_of_looking_at_every_pair_at_every_moment(all_pairs, seed, size):
    random = np.random.default_rng(seed)
    count = 45
    moves = np.cumsum(random.uniform(-1, 1, (3, 4, count)), 1)
    x, y = random.uniform(-size, size, (2, 1, count)) + moves[:2]
    altitude = random.choice([35_000, 36_000], count) + 300 * moves[2] * (random.random(count) < 0.5)
    flying = random.random(count) < 0.9
    enters = np.where(random.random(count) < 0.3, random.random(count), -1.0)
    found = measured(count, all_pairs)(x, y, altitude, flying, enters)

    moments = np.linspace(0, 1, 601)
    fine = np.array(
        [[np.interp(moments, np.linspace(0, 1, 4), own) for own in values.T] for values in (x, y, altitude)]
    )
    gap = fine[:, :, None] - fine[:, None]
    there = flying[:, None] & (moments >= enters[:, None])
    counted = there[:, None] & there & ~np.eye(count, dtype=bool)[..., None]
    distance = np.where(counted, np.hypot(gap[0], gap[1]), np.inf)
    surely, maybe = (((distance < 5 + 0.03 * side) & (np.abs(gap[2]) < 999.5 + 0.4 * side)).any(-1) for side in (-1, 1))
    maybe |= ((distance < 5.03) & (np.abs(gap[2]) < 1004) & (np.abs(np.diff(gap[2], append=gap[2][..., -1:])) > 0)).any(
        -1
    )
    marks = (
        np.unpackbits(np.ascontiguousarray(found.marks.T).view(np.uint8), axis=1, count=count, bitorder="little") > 0
    )
    assert (marks >= surely).all() and (marks <= maybe).all()


@pytest.mark.slow
def test_sorting_into_cells_and_a_gpus_path_see_what_all_pairs_see(monkeypatch):
    def first_steps():
        env = make_env("airspace", num_aircraft=50, size=120, levels=2)
        return fly(env, baselines.look_ahead, steps=3)[1]

    expected = first_steps()
    with hardware.using("gpu"):
        on_gpu = first_steps()
    monkeypatch.setattr(pairs, "ALL_PAIRS_UP_TO", 0)
    assert expected.acting.any()
    for found in (on_gpu, first_steps()):
        jax.tree.map(lambda *both: np.testing.assert_allclose(*map(np.float32, both), atol=2e-3), found, expected)


def test_the_state_grows_about_as_the_aircraft_do():
    def size(count):
        env = make_env("airspace", num_aircraft=count, size=160 * math.sqrt(count / 30))
        return sum(leaf.size for leaf in jax.tree.leaves(jax.eval_shape(env.reset, KEY)))

    assert size(300) < 11 * size(30) and size(2000) < 14 * size(200)


def test_each_pair_loses_separation_just_where_times_and_levels_bring_it_together():
    pairs_of_flights = [
        ("0,350,,450", "0,350,,450", 4.9),
        ("0,350,,450", "0,350,,450", 5.0),
        ("0,350,,450", "0,360,,450", 0),  # a level apart
        ("0,350,,450", "0,340,380,450", 0),  # has climbed through before they meet
        ("0,350,,450", "0,300,380,450", 0),  # climbs through as they meet
        ("0,350,,450", "500,350,,450", 0),  # enters after the other has arrived
        ("0,350,,450", "400,350,,450", 0),  # enters on top of it
    ]
    rows = "".join(
        f"-25,{40 * at - 120},29,{40 * at - 120},{one}\n25,{40 * at - 120 + gap},-29,{40 * at - 120 + gap},{other}\n"
        for at, (one, other, gap) in enumerate(pairs_of_flights)
    )
    env = scenario(HEADER + rows)
    states, timesteps, metrics = fly(env)
    assert sorted(loss.numbers for loss in tracks.losses_of(states, 5)) == [(0, 1), (8, 9), (12, 13)]
    assert (metrics["conflict_pairs"], metrics["entry_pairs"], metrics["arrival_rate"]) == (3, 1, 1)
    assert metrics["flight_hours"] == pytest.approx(14 * 54 / 450, rel=0.03)
    assert metrics["losses_per_flight_hour"] == pytest.approx(3 / metrics["flight_hours"])
    assert [metrics[name] for name in ("route_deviation", "delay", "manoeuvres")] == pytest.approx([0, 0, 0], abs=5e-3)
    assert metrics["off_level_rate"] == 0
    # Only those are alerted, and the one that will be entered on top of is warned before that.
    assert np.flatnonzero(timesteps.acting.any(0)).tolist() == [0, 1, 2, 3, 8, 9, 12, 13]
    assert timesteps.acting[:12, 12].any() and not states.flying[:16, 13].any()
    assert "1 of the pairs had no separation" in env.warnings(metrics)[0]


def test_a_detour_is_counted_in_distance_time_and_manoeuvres():
    env = scenario(HEADER + "-60,0,60,0,0,350,,450\n", manoeuvres=["speed", "level"])
    states, _, metrics = fly(env, steering(LEFT_25, *[STRAIGHT] * 9, RESUME), in_alert=True)
    path = np.linalg.norm(np.diff([*states.position[:-1, 0], [60, 0]], axis=0), axis=1).sum()
    assert metrics["route_deviation"] == pytest.approx(path / 120 - 1, abs=1e-3) and path > 123
    assert metrics["delay"] == pytest.approx(metrics["route_deviation"] * 120 / 450 * 3600, rel=1e-2)
    assert metrics["manoeuvres"] == 2  # out and back

    states, _, metrics = fly(env, steering(SLOWER, SLOWER, SLOWER, UP, *[STRAIGHT] * 16, RESUME), in_alert=True)
    assert (60 * states.aircraft.speed.min(), states.altitude.max(), states.altitude[-1, 0]) == (420, 36_000, 35_000)
    assert metrics["delay"] == pytest.approx(20 * 24 * 30 / 450, rel=0.05) and metrics["manoeuvres"] == 4

    metrics = fly(env, steering(LEFT_25, STRAIGHT), in_alert=True)[2]
    assert (metrics["exit_rate"], metrics["incidents"]) == (1, 1)


def test_waypoints_are_flown_by_in_any_wind_and_a_goal_inside_the_turn_is_reached():
    env = scenario("start_x,start_y,goal_x,goal_y,via\n-60,0,60,0,-30 40; 30 -40\n-60,90,-20,95,-20 90\n", wind=100)
    states, _, metrics = fly(env)
    assert metrics["arrival_rate"] == 1 and metrics["manoeuvres"] == 0
    for waypoint in ([-30, 40], [30, -40]):
        assert np.linalg.norm(states.position[:, 0] - np.array(waypoint), axis=1).min() < 6
    assert np.cross([30, 40, 0], [*(states.position[5, 0] + np.array([60, 0])), 0])[2] == pytest.approx(0, abs=0.1)


def test_flights_pass_through_few_slots_and_a_new_pair_in_old_slots_counts_again():
    rows = "".join(f"-20,0,20,0,{900 * at + 7},350,,450\n20,1,-20,1,{900 * at},350,,450\n" for at in range(9))
    env = scenario(HEADER + rows)
    states, timesteps, metrics = fly(env)
    assert env.spec.num_agents == 4
    assert [metrics[name] for name in ("flights", "conflict_pairs", "arrival_rate", "late_entries")] == [18, 9, 1, 0]
    assert (np.diff(timesteps.terminated.astype(int), axis=0) >= 0).all() and not metrics["truncated"]
    assert [track.entry for track in tracks.tracks_of(states)] == [900 * (at // 2) + 7 * (at % 2) for at in range(18)]

    env.render(states, "day.png", r"$\not math")
    env.render(jax.tree.map(lambda leaf: leaf[:4], states), "calm.gif")
    assert has_conflict_mark(Image.open("day.png")) and not has_conflict_mark(Image.open("calm.gif"))

    # With all slots held by flights that never arrive, the next ones wait, and are counted.
    circling = fly(env, steering(LEFT_25), steps=100, in_alert=True)[0]
    last = jax.tree.map(lambda leaf: leaf[-1], (circling, timesteps))
    metrics = fly(env, first=last[:1] + compiled(env)[0](KEY)[1:])[2]
    assert metrics["late_entries"] >= 2 and metrics["flights"] == 18


def test_density_lays_the_later_flights_over_the_first():
    rows = "".join(f"-20,{at},20,{at},{100 * at},350,,450\n" for at in range(7))
    env = scenario(HEADER + rows, density=3)
    assert jax.jit(env.reset)(KEY)[0].flights.entry.tolist() == [0, 100, 200, 176, 75, 51, 151]
    with pytest.raises(InputError, match="different times"):
        scenario(HEADER + "-20,0,20,0,0,350,,450\n", density=2)


def test_a_flow_has_no_end():
    env = make_env("airspace", layout="flow", num_aircraft=6, size=30, max_steps=150)
    _, timesteps, metrics = fly(env)
    assert not timesteps.terminated.any() and metrics["truncated"] == 1
    assert metrics["flights"] > 24 and metrics["arrival_rate"] == 1 and metrics["entry_pairs"] == 0


@pytest.mark.parametrize("layout", ["mixed", "wall", "crossing", "merge", "flow"])
@pytest.mark.parametrize("count", [2, 30])
def test_no_layout_starts_two_flights_without_separation(layout, count):
    config = AirspaceConfig(layout=layout, num_aircraft=count)
    flights, conditions = jax.device_get(
        jax.jit(jax.vmap(partial(traffic.of_layout, config=config)))(jax.random.split(KEY, 200))
    )
    used = flights.entry < NEVER
    assert (used.sum(1) >= 2).all() and (layout == "flow" or (used.sum(1) == conditions.flights).all())
    start = flights.start.stacked()
    apart = np.linalg.norm(start[:, :, None] - start[:, None], axis=-1)
    apart += np.abs(flights.entry[:, :, None] - flights.entry[:, None]) / 60 * flights.stages.speed[..., :1]
    assert apart[used[:, :, None] & used[:, None] & ~np.eye(count, dtype=bool)].min() > 5


def test_training_sees_the_mix_and_evaluation_the_layout():
    env = make_env("airspace", num_aircraft=8)
    keys = jax.random.split(KEY, 100)
    mixed, plain = (
        jax.jit(jax.vmap(lambda key, reset=reset: reset(key)[0].flights))(keys)
        for reset in (env.reset_training, env.reset)
    )
    for flights, varies in ((mixed, True), (plain, False)):
        assert [bool(np.ptp(values)) for values in (flights.entry, flights.altitude, flights.stages.speed)] == [
            varies
        ] * 3
    flat = make_env("airspace", num_aircraft=8, rules="safe")
    np.testing.assert_array_equal(plain.start.stacked(), jax.jit(jax.vmap(lambda key: flat.reset(key)[0].start))(keys))


@cache
def first_view():
    env = make_env("airspace", num_aircraft=5, size=1000, neighbours=3, mix=False)
    return jax.jit(lambda start, goal: env.reset_from(start, goal)[1].obs)


@given(st.integers(0, 2**32 - 1), st.floats(0, 6.28), st.floats(-100, 100))
def test_the_observation_ignores_where_the_traffic_is_and_which_way_it_faces(seed, angle, shift):
    points = np.random.default_rng(seed).uniform(-40, 40, (2, 5, 2))
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    views = first_view()(*points), first_view()(*(points @ turn + shift))
    for here, there in zip(*map(jax.tree.leaves, views), strict=True):
        np.testing.assert_allclose(np.asarray(here, float), np.asarray(there, float), atol=2e-2)


@pytest.mark.parametrize("name", ["look_ahead", "mvp"])
def test_the_baselines_resolve_a_head_on_pair(name):
    env = make_env("airspace", num_aircraft=2)
    first = jax.jit(env.reset_from)(np.array([[-50.0, 0], [50, 0]]), np.array([[50.0, 0], [-50, 0]]))
    states, _, metrics = fly(env, env.baselines()[name], first=first)
    assert (metrics["conflict_pairs"], metrics["arrival_rate"]) == (0, 1) and 0 < metrics["route_deviation"] < 0.03
    assert metrics["manoeuvres"] >= 2 and (name != "mvp" or states.position[12, 0, 1] > 0.3)  # to the left


@pytest.mark.slow
def test_follows_the_interface():
    check_env(make_env("airspace", num_aircraft=4, size=30, layout="mixed", manoeuvres=["speed", "level"], wind=50))


def test_the_papers_keys_choose_the_flat_world_unless_the_rules_say_otherwise():
    assert AirspaceConfig(observation="raw").rules == AirspaceConfig(separation="sampled").rules == "safe"
    with pytest.raises(InputError, match=r"env.observation=raw needs env.rules=original"):
        make_env("airspace", observation="raw", rules="enroute")
    with pytest.raises(InputError, match=r"env.simulator=bluesky needs env.rules=enroute"):
        make_env("airspace", simulator="bluesky", rules="safe")


def test_a_turn_widens_as_the_aircraft_gains_speed():
    one = np.ones(1)
    aircraft = motion.Aircraft(Vector(0 * one, 0 * one), Vector(one, 0 * one), 7 * one, 35e3 * one, 0 * one)
    clearance = motion.Clearance(Vector(0 * one, one), 8 * one, 35e3 * one, 1500 * one)
    after = jax.jit(lambda: motion.fly_step(aircraft, clearance, Vector(0.0, 0.0), False)[0])()
    turn = motion.SIDEWAYS / motion.ACCELERATION * np.log(after.speed / 7)
    np.testing.assert_allclose(after.heading.bearing(), turn, rtol=1e-4)
