"""Gymnasium envs with a tuple of agents: lbforaging, rware, and users' own."""

import numpy as np
import pytest

from bridges.gymnasium_simulator import simulator
from envs_native import InputError
from envs_native.capabilities import Renders
from jaxmarl_lab import make_env
from tests.bridges.test_pettingzoo import played

FORAGING = "lbforaging:Foraging-8x8-2p-2f-coop-v3"
WAREHOUSE = "rware:rware-tiny-2ag-v2"
LOAD = 5


def made(name, **settings):
    return make_env("gymnasium", id=name, workers=0, **settings)


def on_the_host(name):
    own = simulator(name, {}, max_steps=None, teams=None, pooling=None, adapter_version=3, image_size=64)
    return own, own.description.frame(np.zeros(own.description.width, np.float32))


@pytest.mark.parametrize(
    ("name", "argument", "limit"), [(FORAGING, "max_episode_steps", 50), (WAREHOUSE, "max_steps", 500)]
)
def test_the_two_benchmarks_are_known_and_their_time_limit_is_a_truncation(name, argument, limit):
    env = made(name)
    assert (env.spec.about, env.spec.max_steps, isinstance(env, Renders)) == ("one team, pooling sum", limit, False)
    assert made(name, kwargs={argument: 600}).spec.max_steps == 600
    with pytest.raises(InputError, match=rf"try env.kwargs=\{{{argument}:600\}}"):
        made(name, max_steps=600)
    short = made(name, kwargs={argument: 2})
    steps = played(short, [0, 0], [0, 0])
    assert (steps.truncated.tolist(), steps.terminated.any()) == ([False, False, True], False)
    assert np.abs(steps.obs.features / np.array(short.spec.feature_scale)).max() <= 3


def test_foraging_masks_loading_and_terminates_with_a_return_of_one():
    own, frame = on_the_host(FORAGING)
    own.reset(0, frame)
    raw = own._env._env.unwrapped
    raw.field[:] = 0
    raw.field[3, 3] = raw._food_spawned = sum(player.level for player in raw.players)
    raw.players[0].position, raw.players[1].position = (2, 3), (5, 3)
    own.step(np.zeros(2, int), frame)
    assert frame.available.tolist() == [[1, 1, 0, 1, 1, 1], [1, 1, 1, 1, 1, 0]]
    own.step(np.array([0, 1]), frame)
    assert own.step(np.full(2, LOAD), frame)
    assert (frame.reward.sum(), frame.terminated.all(), frame.truncated[0]) == (pytest.approx(1), True, 0)


def test_a_foraging_episode_depends_on_its_seed_alone():
    own, frame = on_the_host(FORAGING)
    starts = []
    for _ in range(2):
        own.reset(7, frame)
        starts.append(frame.features.tolist())
    assert starts[0] == starts[1]


def test_one_reward_is_the_teams_and_each_agent_may_end_by_itself():
    env = made("tests.zoo:Tuples-v0")
    steps = played(env, [1, 1], [1, 0], [0, 0])
    assert (env.spec.about, env.spec.max_steps) == ("one team, pooling mean", 3)
    assert env.spec.team_reward(steps.reward).tolist() == [0, 2, 2, 1]  # the second repeats its last move
    assert (steps.present[:, 1].tolist(), steps.truncated.tolist()) == ([1, 0, 0, 0], [0, 0, 0, 1])
    assert steps.obs.action_mask[0].tolist() == [[1, 1], [0, 1]]
    assert (env.spec.image, env.spec.grid) == ((4, 4, 2), True)  # its channels come first


@pytest.mark.parametrize(
    ("name", "kwargs", "message"),
    [
        ("CartPole-v1", {}, "it has a single agent.*Discrete and Box"),
        ("Blackjack-v1", {}, "it has a single agent"),
        ("Harvest-v0", {}, "give env.id=PACKAGE:ID"),
        ("harvest:Harvest-v0", {}, "needs the module harvest"),
        (FORAGING, {"sigth": 2}, "sigth"),
    ],
)
def test_what_cannot_be_used_is_refused_for_its_reason(name, kwargs, message):
    with pytest.raises(InputError, match=message):
        made(name, kwargs=kwargs)
