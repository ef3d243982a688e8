"""The airspace in BlueSky, and the twin against it."""

import json
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import psutil
import pytest

import jaxmarl_lab
from envs_native.airspace import tracks
from envs_native.airspace.enroute import baselines
from envs_native.airspace.files import reading
from envs_native.airspace.files.projection import sphere
from tests.envs_native.flying import KEY, fly, scenario
from tests.helpers import ROOT, SMALL_DGN

pytest.importorskip("bluesky")
pytestmark = pytest.mark.slow

FLIGHTS = """callsign,start_lat,start_lon,goal_lat,goal_lon,entry_time (s),flight_level,exit_level,speed,via
EAST,60,8,60,12,0,350,,450,
WEST,60.02,12,60.02,8,7,350,,470,
NORTH,59,10.3,61,10.3,31,330,350,430,
SOUTH,61,9,59,11,50,430,350,480,60.5 10.5
"""
REPLAY = """
import json, pathlib, sys, tempfile, bluesky
folder = pathlib.Path(tempfile.mkdtemp(dir=".")).absolute()
defaults = (pathlib.Path(bluesky.__file__).parent / "resources/default.cfg").read_text()
(folder / "settings.cfg").write_text(defaults + "\\nenabled_plugins = []\\n")
bluesky.init(mode="sim", detached=True, workdir=str(folder), configfile=str(folder / "settings.cfg"))
bluesky.stack.stack(f"IC {sys.argv[1]}")
bluesky.sim.step()
while bluesky.sim.simt < 600 - 1e-6:
    bluesky.sim.step()
traffic = bluesky.traf
print(json.dumps(dict(zip(traffic.id, zip(traffic.lat, traffic.lon, traffic.alt / 0.3048)))))
"""
ROUTED = """00:00:00.00>DT 1
00:00:00.00>CRE A,B744,52,4,90,FL200,280
00:00:00.00>ADDWPT A 52 4.6 FL200 280
00:00:00.00>ADDWPT A 52.2 5.2 FL250 280
00:00:00.00>ADDWPT A 52.2 7 FL250 280
00:00:00.00>VNAV A ON
00:01:00.00>CRE B,B744,52.5,4,100,FL300,M0.8
00:03:00.00>ALT B FL260
00:05:00.00>HDG B 110
00:06:00.00>SPD B 280
"""


def after_ten_minutes(path):
    """In a BlueSky as it is installed, with nothing of ours: each aircraft's latitude, longitude and altitude."""
    printed = subprocess.check_output([sys.executable, "-c", REPLAY, Path(path).absolute()], text=True)
    return json.loads(printed.splitlines()[-1])


def gaps(env, states, step, found):
    """Between the twin's aircraft and BlueSky's: NM and ft."""
    positions = env.projection.to_earth(states.position[step])
    there = np.array(list(found.values()))
    miles = sphere().inv(*positions.T[::-1], there[:, 1], there[:, 0])[2] / 1852
    return miles.max(), np.abs(there[:, 2] - states.altitude[step]).max()


@pytest.fixture(scope="module")
def twin_and_judge(tmp_path_factory):
    path = tmp_path_factory.mktemp("bluesky") / "flights.csv"
    path.write_text(FLIGHTS)
    keys = {"scenario": path, "wind": 60, "manoeuvres": ["level"]}
    judge = jaxmarl_lab.make_env("airspace", simulator="bluesky", workers=1, **keys)
    yield jaxmarl_lab.make_env("airspace", **keys), judge
    judge.close()


def at_random(key, state, timestep):
    return np.random.default_rng(int(state.step)).integers(0, 10, 4)


def test_after_ten_minutes_of_equal_actions_the_twin_is_where_bluesky_is(twin_and_judge):
    twin, judge = (fly(env, at_random, steps=25, in_alert=True)[0] for env in twin_and_judge)
    assert twin.flying[-1].all() and np.ptp(twin.heading, axis=0).min() > 0.3
    assert 0 < np.linalg.norm(twin.position - judge.position, axis=-1)[twin.flying].max() < 0.2
    assert np.abs(twin.altitude - judge.altitude).max() < 50
    workers = [child for child in psutil.Process().children() if "bridges.bluesky.worker" in child.cmdline()]
    assert workers and not any(worker.net_connections("inet") for worker in workers)


def test_both_count_the_same_losses_and_mvp_resolves_them_alike(twin_and_judge):
    twin, judge = (fly(env) for env in twin_and_judge)
    assert twin[2]["conflict_pairs"] == judge[2]["conflict_pairs"] > 0
    assert [loss.numbers for loss in tracks.losses_of(twin[0], 5)] == [
        loss.numbers for loss in tracks.losses_of(judge[0], 5)
    ]
    assert twin[2]["min_separation"] == pytest.approx(judge[2]["min_separation"], abs=0.05)

    twin, judge = (fly(env, baselines.mvp) for env in twin_and_judge)
    assert twin[2]["conflict_pairs"] == judge[2]["conflict_pairs"] == 0 and judge[2]["arrival_rate"] == 1
    assert twin[2]["route_deviation"] == pytest.approx(judge[2]["route_deviation"], rel=0.3)
    assert np.linalg.norm(twin[0].position[25] - judge[0].position[25], axis=-1).max() < 1


def test_mvp_leaves_levels_and_climbs_alone_sees_who_is_coming_and_works_across_the_date_line():
    flights = """callsign,start_lat,start_lon,goal_lat,goal_lon,entry_time (s),flight_level,exit_level
LOW,71,178,71,-178,0,330,
HIGH,71,-178,71,178,0,340,
CLIMBS,70,179,70,-179,0,350,390
LATE,70,179.9,70,178,110,380,
"""
    judge = scenario(flights, simulator="bluesky", workers=1)
    twin = scenario(flights)
    assert fly(twin)[2]["conflict_pairs"] == 1
    (ours, _, our_figures), (theirs, _, their_figures) = (fly(env, baselines.mvp) for env in (twin, judge))
    judge.close()
    assert our_figures["conflict_pairs"] == their_figures["conflict_pairs"] == 0
    for states in (ours, theirs):
        assert states.progress.steered[:4].any(0).tolist()[:3] == [False, False, True]
        assert not states.progress.steered[:, :2].any()
    assert np.abs(ours.altitude[:10] - theirs.altitude[:10]).max() < 50
    assert np.linalg.norm(ours.position[10] - theirs.position[10], axis=-1).max() < 1


def test_an_episode_is_the_same_alone_in_a_batch_and_after_an_interruption(twin_and_judge):
    judge = twin_and_judge[1]
    alone = fly(judge, baselines.mvp, steps=16)[0]
    states = jax.jit(jax.vmap(lambda key: judge.reset(key)[0]))(jax.numpy.stack([KEY, KEY, jax.random.key(1)]))
    step = jax.jit(jax.vmap(lambda state: judge.step(KEY, state, baselines.mvp(KEY, state, None))[0]))
    for number in range(16):
        states = step(states)
        if number == 2:
            judge.close()
    assert alone.progress.steered.any()
    np.testing.assert_allclose(states.position[:2], [alone.position[-1]] * 2, atol=0.01)


def test_bluesky_flies_the_exported_scenario_as_it_was_resolved_and_a_read_one_as_we_do():
    typed = FLIGHTS.replace("\n", ",A321\n").replace("via,A321", "via,type")  # which BlueSky would hold to FL260
    env = scenario(typed, manoeuvres=["speed", "level"])
    states = fly(
        env, lambda key, state, now: np.where(state.step < 12, at_random(key, state, now) + 2, 7), in_alert=True
    )[0]
    env.write_answers([states], Path())
    assert len(reading.read_scenario(env.config.model_copy(update={"scenario": Path("resolved.scn")})).plans) == 4
    routed = scenario(ROUTED, "routed.scn")
    exported, as_read = map(after_ten_minutes, ("resolved.scn", "routed.scn"))
    assert np.less(gaps(env, states, 25, exported), (0.3, 100)).all()
    assert np.less(gaps(routed, fly(routed, steps=25)[0], 25, as_read), (1.0, 100)).all()


def test_a_policy_is_fine_tuned_and_judged_there(monkeypatch):
    monkeypatch.setattr("envs_native.airspace.Airspace.baselines", lambda env: {"hold": baselines.hold})
    small = {key: value for key, value in SMALL_DGN.items() if "." in key} | {"env.simulator": "bluesky"}
    small |= {"env.scenario": ROOT / "examples" / "crossing.csv", "env.max_steps": 12, "algo.warmup_steps": 64}
    del small["env.num_aircraft"], small["env.size"]
    run = jaxmarl_lab.fit(algo="dgn", steps=192, eval_every=192, quiet=True, overrides=small)
    assert (run.summary["simulator"], run.summary["episodes"]) == ("bluesky", 1)
    assert run.summary["metrics"]["flight_hours"]["mean"] == pytest.approx(6 * 12 * 24 / 3600, rel=1e-4)
