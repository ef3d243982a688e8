"""These step the real MetaDrive."""

import sys
from contextlib import closing

import jax
import numpy as np
import psutil
import pytest

import jaxmarl_lab
from benchmarks.driving import twin_gaps
from bridges.metadrive import env as bridge
from envs_native import InputError
from envs_native.capabilities import RunsOnHost
from jaxmarl_lab import keys
from jaxmarl_lab.evaluation.episodes import EpisodeRunner, scripted
from tests.scenes import REAL, needs_real, scenario, two_scenes, vehicle, write

KEY = jax.random.key(0)
pytestmark = pytest.mark.skipif(sys.version_info >= (3, 12), reason="MetaDrive 0.4.3 needs Python 3.11")


def metadrive(folder, **settings):
    settings |= {"synthetic_scenes": 0, "simulator": "metadrive", "workers": 1}
    return jaxmarl_lab.make_env("driving", scenarios=folder, **settings)


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    built = metadrive(two_scenes(tmp_path_factory.mktemp("scenes")))
    yield built
    built.close()


@pytest.fixture(scope="module")
def step(env):
    return jax.jit(env.step)


@pytest.fixture(scope="module")
def start(env):
    return jax.device_get(jax.jit(env.reset_scene)(1)[0])


def workers():
    return {child.pid for child in psutil.Process().children() if "bridges.worker" in child.cmdline()}


def test_a_missing_extra_gives_the_install_command(monkeypatch, tmp_path):
    monkeypatch.setattr("envs_native.settings.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r'pip install "jaxmarl_lab\[metadrive\]"'):
        metadrive(two_scenes(tmp_path))


@pytest.mark.slow
def test_one_engine_serves_every_episode_alike(env):
    assert isinstance(env, bridge.MetaDrive) and isinstance(env, RunsOnHost) and env.spec.simulator == "metadrive"
    player = EpisodeRunner(env, scripted(env.baselines()["tracker"]), 4, seeds=2)
    first = player.play(None, keys.TEST, 0, 4)
    engines = workers()
    again = player.play(None, keys.TEST, 0, 4)
    assert 0 < first["ade"].mean() < 0.3 and not first["collision_rate"].any()
    np.testing.assert_array_equal(first["fde"], np.tile(again["fde"][0, :2], (2, 2)))
    assert workers() == engines and len(engines) == 1


@pytest.mark.slow
def test_an_episode_waits_while_others_run_and_outlives_its_worker(env, step, start):
    action = np.tile(np.float32([0, 1e-3]), (3, 1))
    paused = other = step(KEY, start, action)[0]
    other = other._replace(ticket=0 * other.ticket)
    for _ in range(5):
        other = step(KEY, other, action)[0]
    paused = step(KEY, paused, action)[0]
    assert paused.cars.x[0] == pytest.approx(1.8, abs=0.05)  # at 10 m/s; MetaDrive reports a substep late
    env.close()
    assert step(KEY, paused, action)[0].cars.x[0] == pytest.approx(2.6, abs=0.05)


@pytest.mark.slow
def test_a_gentle_bump_counts_though_the_boxes_never_overlap(step, start):
    state = start
    cast = state.cast._replace(car=np.zeros(3, np.int32), first=np.zeros(3, np.int32), last=np.full(3, 50, np.int32))
    cars = jax.tree.map(np.zeros_like, state.cars)._replace(
        x=np.float32([0, 4.3, 0]), y=np.float32([40, 40, 42.3]), speed=np.float32([3.5, 3, 3])
    )
    state = state._replace(cast=cast, cars=cars)
    for _ in range(15):
        state = step(KEY, state, np.tile(np.float32([0, 1e-3]), (3, 1)))[0]
    assert state.collided.tolist() == [True, True, False]


@pytest.mark.slow
@pytest.mark.parametrize("solid", [True, False])
def test_a_replayed_vehicle_has_a_body_of_its_shape_that_moves(solid, tmp_path):
    others = (
        vehicle(15, 0),
        vehicle(15, 3, size=(12, 2)),
        vehicle(15, 3, heading=np.pi / 2, size=(12, 2)),
        vehicle(-8, 0, 9, range(30)),
    )
    write(tmp_path, *(scenario({"a": vehicle(0, 0, 5), "other": other}) for other in others))
    with closing(metadrive(tmp_path, solid_traffic=solid)) as env:
        coast = scripted(lambda key, state, timestep: np.float32([[0, 1e-3]]))
        played = list(EpisodeRunner(env, coast, 4).trace(None, keys.TEST, 0, 4))
    blocked, beside, across, pushed = (float(states.cars.x[-1, 0]) for states in played)
    assert [bool(states.collided[-1, 0]) for states in played] == [True, False, True, True]
    assert [bool(states.at_fault[-1, 0]) for states in played] == [True, False, True, False]
    assert beside == pytest.approx(29.5, abs=1)
    if solid:
        assert blocked < 11.3 and across < 12.3 and pushed > 35
    else:
        assert blocked == across == pushed == beside


@pytest.mark.slow
def test_the_twin_stays_near_metadrive():
    assert 0 < twin_gaps(runs=12).mean() < 0.4


@pytest.mark.slow
def test_practice_episodes_of_several_seeds_have_worlds_of_their_own(env):
    practice = env.practice()
    throttle = np.tile(np.float32([0, 1]), (practice.spec.num_agents, 1))

    def drive(key):
        before = practice.reset(key)[0]
        return before, practice.step(key, before, throttle)[0]

    before, after = jax.device_get(jax.jit(jax.vmap(jax.vmap(drive)))(jax.random.split(KEY, (2, 2))))
    assert (after.cars.speed > before.cars.speed)[before.cast.car >= 0].all()
    assert len(np.unique(after.ticket.reshape(4, 2), axis=0)) == 4


@needs_real
@pytest.mark.slow
def test_the_tracker_on_the_real_scenes():
    env = metadrive(REAL)
    try:
        played = EpisodeRunner(env, scripted(env.baselines()["tracker"]), 3).play(None, keys.TEST, 0, 3)
    finally:
        env.close()
    assert played["ade"].mean() == pytest.approx(0.20, abs=0.03)
