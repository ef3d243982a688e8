"""What the adapter makes of each env of the jaxmarl package."""

from types import SimpleNamespace
from unittest.mock import Mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from bridges import jaxmarl as adapter
from bridges.jaxmarl import JaxMarl, JaxMarlConfig, Smax, SmaxConfig
from bridges.jaxmarl_loading import imported, load
from bridges.jaxmarl_metadata import BRAX, first_version_metadata, metadata_of
from bridges.storm import Storm
from envs_native import InputError
from envs_native.api import random_action
from jaxmarl_lab import make_env
from tests.envs_native.test_games import episodes

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
KEY = jax.random.key(0)
ALONE = (0, 1)
KNOWN = {  # agents, teams, pooling, steps
    "MPE_simple_v3": (1, None, "sum", 26),
    "MPE_simple_spread_v3": (3, None, "sum", 26),
    "MPE_simple_reference_v3": (2, None, "sum", 26),
    "MPE_simple_speaker_listener_v4": (2, None, "mean", 26),
    "MPE_simple_push_v3": (2, ALONE, "sum", 26),
    "MPE_simple_adversary_v3": (3, (0, 1, 1), "mean", 26),
    "MPE_simple_crypto_v3": (3, (0, 1, 1), "mean", 26),
    "MPE_simple_tag_v3": (4, (0, 0, 0, 1), "mean", 26),
    "MPE_simple_world_comm_v3": (6, (0, 0, 0, 0, 1, 1), "mean", 26),
    "MPE_simple_facmac_v1": (3, None, "mean", 26),
    "MPE_simple_facmac_3a_v1": (3, None, "mean", 26),
    "MPE_simple_facmac_6a_v1": (6, None, "mean", 26),
    "MPE_simple_facmac_9a_v1": (9, None, "mean", 26),
    "switch_riddle": (3, None, "mean", 6),
    "SMAX": (10, (0,) * 5 + (1,) * 5, "mean", 101),
    "HeuristicEnemySMAX": (5, None, "mean", 101),
    "storm": (2, ALONE, "sum", 152),
    "storm_2p": (2, ALONE, "sum", 152),
    "storm_np": (2, ALONE, "sum", 152),
    "hanabi": (2, None, "mean", 91),
    "overcooked": (2, None, "mean", 400),
    "overcooked_v2": (2, None, "mean", 400),
    "coin_game": (2, ALONE, "sum", 100),
    "jaxnav": (2, None, "sum", 500),
}


def at_random(env, count=16):
    return episodes(env, lambda key, now: random_action(jax.random.fold_in(key, 1), env.spec, now.obs), count)


def stored(name, **kwargs):
    """As a run of format 1 has it."""
    keys = {"id": name, "kwargs": kwargs, "pooling": "sum", "teams": None, "max_steps": None}
    return JaxMarl(JaxMarlConfig(**JaxMarlConfig.migrate(keys, run_format=1)))


def test_every_registered_id_is_known():
    others = set(imported("jaxmarl").registered_envs) - set(KNOWN) - {"LearnedPolicyEnemySMAX"}
    needs_another_package = SimpleNamespace(agents=["a", "b"], episode_length=1000, action_repeat=3)
    metadata = {name: metadata_of(name, needs_another_package, {}) for name in others}
    assert [name for name in others if metadata[name].teams.pooling != "mean"] == ["JaxRobotarium_navigation"]
    assert {metadata[name].longest for name in BRAX} == {334}


@pytest.mark.slow
@pytest.mark.parametrize("name", KNOWN)
def test_each_env_has_its_teams_pooling_and_limit(name):
    metadata = metadata_of(name, load(name, {}), {})
    assert (len(metadata.agents), *metadata.teams, metadata.longest) == KNOWN[name]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["MPE_simple_world_comm_v3", "SMAX", "storm", "storm_np"])  # built by no other test
def test_the_spec_has_the_envs_metadata(name):
    env = make_env("jaxmarl", id=name)
    assert (env.spec.num_agents, env.spec.teams, env.spec.pooling, env.spec.max_steps) == KNOWN[name]
    assert env.config.teams is env.config.pooling is None  # so they follow other env.kwargs in a later evaluation


@pytest.mark.parametrize(
    ("name", "kwargs", "expected"),
    [
        ("coin_game", {"shared_rewards": True}, (None, "mean")),
        ("MPE_simple_spread_v3", {"local_ratio": 0}, (None, "mean")),
        ("MPE_simple_tag_v3", {"num_good_agents": 2, "num_adversaries": 1}, ((0, 1, 1), "mean")),
        ("SMAX", {"scenario": "5m_vs_6m"}, ((0,) * 5 + (1,) * 6, "mean")),
    ],
)
def test_teams_follow_the_arguments(name, kwargs, expected):
    assert metadata_of(name, load(name, kwargs), kwargs).teams == expected


@pytest.mark.slow
def test_hanabis_return_is_its_score():
    env = make_env("jaxmarl", id="hanabi")
    states, steps, last = at_random(env)
    assert steps.acting[:, :2].tolist() == [[[False, True], [True, False]]] * 16  # after the first two moves
    assert (steps.obs.action_mask[:, 0].sum(-1) > 1).tolist() == steps.acting[:, 0].tolist()
    playing = np.arange(env.spec.max_steps) <= last[:, None]
    assert states.inner.score[playing].max() > 0
    np.testing.assert_array_equal(env.spec.team_reward(steps.reward).cumsum(1)[playing], states.inner.score[playing])


@pytest.mark.slow
def test_the_longest_game_of_hanabi_ends_within_the_limit():
    env = make_env("jaxmarl", id="hanabi")

    def hint_or_else_discard(key, now):
        preference = jnp.zeros(21).at[:5].set(1).at[10:].set(2)
        return jnp.where(now.obs.action_mask, preference, -1).argmax(-1)

    _, steps, last = episodes(env, hint_or_else_discard, 4)
    assert last.min() >= 85
    assert steps.terminated[np.arange(4), last].all()


@pytest.mark.parametrize(
    ("name", "kwargs", "truncated"),
    [("coin_game", {"num_outer_steps": 1}, True), ("MPE_simple_facmac_v1", {}, True), ("switch_riddle", {}, False)],
)
def test_an_idle_episode_ends_on_the_envs_own_last_step(name, kwargs, truncated):
    env = make_env("jaxmarl", id=name, kwargs=kwargs)
    idle = jnp.zeros_like(jax.eval_shape(lambda: random_action(KEY, env.spec, env.reset(KEY)[1].obs)))
    states, steps, last = episodes(env, lambda key, now: idle, 1)
    assert states.inner.done[0].argmax() == last[0] == env.spec.max_steps - 1
    assert steps.truncated[0, -1] == truncated


@pytest.mark.slow
def test_discrete_jaxnav_can_move_and_prints_nothing(capsys):
    env = make_env("jaxmarl", id="jaxnav", kwargs={"act_type": "Discrete", "max_steps": 3})
    states, steps, _ = episodes(env, lambda key, now: jnp.full(2, 12), 2)
    assert steps.obs.action_mask.all()
    assert (states.inner.vel[:, 0, :, 0] > 0).all()
    assert not capsys.readouterr().out
    old = stored("jaxnav", act_type="Discrete")
    assert jax.jit(lambda: old.reset(KEY)[1].obs.action_mask)().sum(-1).tolist() == [2, 2]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["overcooked", "overcooked_v2"])
def test_overcooked_hands_each_agent_the_teams_shaped_reward_apart_from_the_reward(name):
    env = make_env("jaxmarl", id=name, kwargs={"max_steps": 60})
    _, steps, last = at_random(env, 32)
    assert jax.jit(lambda: env.reset(KEY)[1].shaping)().tolist() == [0, 0]
    assert 3 in env.spec.team_reward(steps.shaping)  # for an onion in a pot
    assert set(env.spec.team_reward(steps.shaping).ravel()) <= {0, 3, 5, 6, 8}
    assert set(steps.reward.ravel()) <= {0, 20}
    assert set(last) == {59} and steps.truncated[:, -1].all()


def test_overcooked_takes_layouts_by_name_and_its_shaping_can_be_switched_off():
    env = make_env("jaxmarl", id="overcooked", kwargs={"layout": "coord_ring"}, shaping=False)
    assert (env.spec.image, jax.eval_shape(env.reset, KEY)[1].shaping) == ((5, 5, 26), None)
    assert load("overcooked_v2", {"layout": "asymm_advantages"}).width == 9
    assert [list(JaxMarlConfig(id=name).unused()) for name in ("overcooked", "hanabi")] == [[], ["shaping"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "kwargs"),
    [("overcooked", {}), ("overcooked_v2", {"agent_view_size": 1, "indicate_successful_delivery": True})],
)
def test_a_grid_is_an_image_of_bytes_that_holds_what_version_2_flattened(name, kwargs):
    kwargs = {**kwargs, "random_reset": True}
    env, earlier = (make_env("jaxmarl", id=name, kwargs=kwargs, adapter_version=version) for version in (3, 2))
    keys = jax.random.split(KEY, 64)
    obs, flat = (jax.jit(jax.vmap(own.reset))(keys)[1].obs for own in (env, earlier))
    assert (env.spec.grid, obs.image.dtype, obs.features.shape[-1], flat.image) == (True, np.uint8, 0, None)
    np.testing.assert_array_equal(obs.image.reshape(flat.features.shape), flat.features)
    assert obs.image.max() > 10  # a pot's timer
    assert (obs.image / np.array(env.spec.image_scale)).max() <= 3


@pytest.mark.slow
def test_storm_hands_each_agent_its_own_action_and_ends_on_time():
    env = make_env("jaxmarl", id="storm_2p", kwargs={"num_inner_steps": 4})
    left = 0
    stay = 4
    states, steps, last = episodes(env, lambda key, now: jnp.array([left, stay]), 2)
    turns = [np.diff(pose[:, :3, 2]) % 4 for pose in (states.inner.red_pos, states.inner.blue_pos)]
    assert (turns[0].all(), turns[1].any()) == (True, False)
    assert (set(last), steps.truncated[:, -1].all()) == ({3}, True)


def test_storm_shows_each_agent_its_own_view_and_inventory():
    obs = {"observations": np.array([[[1, 2]], [[3, 4]]]), "inventory": np.array([[5, 6], [7, 8], [9, 10]])}
    env = Storm(Mock(reset=lambda key: (obs, None)))
    assert [view.tolist() for view in env.reset(KEY)[0].values()] == [[1, 2, 5, 7, 9], [3, 4, 6, 8, 10]]
    obs["observations"] = obs["observations"][..., None]
    env = Storm(Mock(reset=lambda key: (obs, None)), grids=True)
    assert env.reset(KEY)[0][1].tolist() == [[[3, 6, 8, 10], [4, 6, 8, 10]]]


@pytest.mark.parametrize(
    ("name", "kwargs", "message"),
    [
        ("MPE_simple_spread_v3", {"max_cycles": 50}, "no argument max_cycles, and would ignore it"),
        ("MPE_simple_tag_v3", {"local_ratio": 0.3}, "no argument local_ratio"),
        ("overcooked", {"layout": "cramped"}, "Did you mean cramped_room"),
        ("overcooked_v2", {"layout": "cramped"}, "Did you mean cramped_room"),
        ("jaxnav", {"act_type": "discrete"}, "Did you mean Discrete"),
        ("storm_np", {"cnn": False}, "ignores env.kwargs.cnn"),
        ("SMAX", {"scenario": "3m", "num_allies": 7}, "ignores env.kwargs.num_allies"),
        ("HeuristicEnemySMAX", {"max_cycles": 5}, "unexpected keyword argument 'max_cycles'"),
        ("LearnedPolicyEnemySMAX", {}, "needs the enemy's network"),
        ("JaxRobotarium_rware", {}, "requires the jaxrobotarium package"),
    ],
)
def test_what_cannot_be_honoured_is_refused_for_its_reason(name, kwargs, message):
    with pytest.raises(InputError, match=message):
        make_env("jaxmarl", id=name, kwargs=kwargs)


def test_an_argument_that_is_read_from_kwargs_is_passed():
    assert load("MPE_simple_spread_v3", {"damping": 0.5}).damping == 0.5


def test_a_guess_at_an_unknown_env_is_checked(monkeypatch):
    unknown = lambda name, env, kwargs: first_version_metadata(name, env)._replace(teams=None)  # noqa: E731
    monkeypatch.setattr(adapter, "metadata_of", unknown)
    with pytest.raises(InputError, match=r"Give env\.pooling=mean"):
        make_env("jaxmarl", id="switch_riddle")
    assert make_env("jaxmarl", id="switch_riddle", pooling="mean").spec.pooling == "mean"


def test_a_run_of_format_1_keeps_its_agents_teams_limit_and_timestep():
    spec = stored("MPE_simple_facmac_v1", max_cycles=50).spec
    assert (spec.num_agents, spec.teams, spec.pooling) == (4, None, "sum")
    env = stored("overcooked")
    assert (env.spec.max_steps, jax.eval_shape(env.reset, KEY)[1].shaping) == (401, None)
    keys = SmaxConfig.migrate({"map": "3m", "kwargs": {"num_allies": 7, "max_steps": 9}}, run_format=1)
    spec = Smax(SmaxConfig(**keys)).spec
    assert (spec.num_agents, spec.max_steps) == (3, 10)
