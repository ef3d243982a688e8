"""The rules of our games, the adapter for jaxmarl, and the check that every env passes."""

import itertools
import sys
from dataclasses import replace
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

import jaxmarl_lab
from envs_native import InputError, check_env, team_step
from envs_native.api import random_action
from jaxmarl_lab import evaluate, make_env, registry
from jaxmarl_lab.trees import take
from tests import probes

KEY = jax.random.key(0)
jitted = cache(jax.jit)


def play(env, *moves):
    """The team's rewards until the episode ends."""
    state, timestep = jitted(env.reset)(KEY)
    rewards = []
    for move in moves:
        state, timestep = jitted(env.step)(KEY, state, np.array(move))
        rewards.append(float(env.spec.team_reward(timestep.reward)))
        if timestep.done:
            break
    assert timestep.terminated.all()
    assert not timestep.truncated
    return rewards


def episodes(env, policy, count=32):
    """(states, timesteps) [episode, time] over `max_steps` steps, and each episode's last index."""

    def one(key):
        def step(now, key):
            now = env.step(key, now[0], policy(key, now[1]))
            return now, now

        return jax.lax.scan(step, env.reset(key), jax.random.split(key, env.spec.max_steps))[1]

    states, timesteps = jax.device_get(jax.jit(jax.vmap(one))(jax.random.split(KEY, count)))
    assert timesteps.done.any(1).all()
    return states, timesteps, timesteps.done.argmax(1)


@pytest.mark.parametrize("name", [name for name in registry.ENVS if name != "custom"])
def test_every_env_of_ours_passes_the_check(name):
    check_env(make_env(name), play=name in ("matrix", "two_step", "m_step", "levers", "spread"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda step: step._replace(truncated=jnp.array(False)), "has not ended after spec.max_steps=2"),
        (lambda step: step._replace(reward=step.reward * jnp.nan), "reward is not finite on step 1"),
        (lambda step: step._replace(present=~step.present), "is acting and not present"),
        (lambda step: step._replace(obs=step.obs._replace(action_mask=jnp.zeros((1, 2), bool))), "no available action"),
        (lambda step: team_step(step.obs) if step.truncated else step, "cannot be traced"),
        (lambda step: team_step(step.obs)._replace(reward=jnp.zeros(2)), "timestep.reward is float32"),
    ],
)
def test_the_check_explains_what_is_wrong(change, message):
    class Faulty(probes.Endless):
        def step(self, key, state, action):
            state, timestep = super().step(key, state, action)
            return state, change(timestep)

    with pytest.raises(InputError, match=message):
        check_env(Faulty())


@pytest.mark.parametrize(
    "change",
    [
        {"features": 2},
        {"action": 3},
        {"pooling": "total"},
        {"min_steps": 0},
        {"feature_scale": (1, 2)},
        {"state_scale": (0,)},
    ],
)
def test_a_wrong_spec_names_its_field(change):
    with pytest.raises(InputError, match=f"{min(change)} should"):
        replace(probes.Endless.spec, **change)


@pytest.mark.parametrize(
    ("method", "wrong", "message"),
    [
        ("step", lambda state, action: None, r"step should take \(key, state, action\)"),
        ("reset", lambda key: probes.timestep([[1.0]], 0.0), "reset should return"),
        ("metrics", lambda state: None, "metrics should return a dict"),
    ],
)
def test_a_wrong_method_is_named(method, wrong, message):
    env = probes.Endless()
    setattr(env, method, wrong)
    with pytest.raises(InputError, match=message):
        check_env(env)


def test_the_two_step_game():
    env = make_env("two_step")
    joint = list(itertools.product((0, 1), repeat=2))
    assert [play(env, (0, 1), move) for move in joint] == [[0, 7]] * 4
    assert [play(env, (1, 0), move) for move in joint] == [[0, 0], [0, 1], [0, 1], [0, 8]]


def test_the_m_step_game():
    env = make_env("m_step", length=4)
    assert play(env, *[(0, 0)] * 3, (1, 1)) == [1, 1, 1, 4]
    assert play(env, *[(0, 0)] * 3, (0, 1)) == play(env, *[(1, 1)] * 4) == [1, 1, 1, 1]
    assert play(env, *[(1, 1)] * 3, (0, 0)) == [1, 1, 1, 0]
    assert (play(env, (0, 1)), play(env, (0, 0), (1, 1))) == ([0], [1, 0])


def test_any_payoff_table():
    assert play(make_env("matrix"), (0, 0)) == [8]
    env = make_env("matrix", payoff="[[[1,2,3]],[[4,5,6.5]]]")
    assert (env.spec.num_agents, play(env, (1, 0, 2))) == (3, [6.5])
    assert env.reset(KEY)[1].obs.action_mask.sum(-1).tolist() == [2, 1, 3]


@pytest.mark.parametrize("payoff", ["[[1,2],[3]]", "[]", "3", "[[1,x]]", "[[1,nan]]", [[0] * 101] * 100])
def test_a_bad_payoff_table_is_refused(payoff):
    with pytest.raises(InputError, match=r"env.payoff=.*should"):
        make_env("matrix", payoff=payoff)


def test_levers_draws_distinct_agents_and_rewards_the_share_pulled():
    env = make_env("levers")
    assert [play(env, move)[0] for move in ((0, 0, 0), (2, 0, 2), (1, 2, 0))] == pytest.approx([1 / 3, 2 / 3, 1])
    seen = jax.jit(jax.vmap(env.reset))(jax.random.split(KEY, 500))[1].obs.features.sum(1)
    assert seen.max() == 1
    np.testing.assert_allclose(seen.mean(0), 0.3, atol=0.07)


@pytest.mark.parametrize("pool", [3, 500])
def test_the_levers_identities_reach_a_network_at_unit_size(pool):
    env = make_env("levers", pool=pool)
    scaled = jax.jit(env.reset)(KEY)[1].obs.features / np.asarray(env.spec.feature_scale)
    np.testing.assert_allclose((scaled**2).mean(), 1, rtol=1e-5)


@pytest.mark.slow
def test_our_spread_moves_and_rewards_as_jaxmarls_does():
    ours = make_env("spread")
    theirs = make_env("jaxmarl")
    states, steps, last = episodes(theirs, lambda key, now: random_action(key, theirs.spec, now.obs))
    assert set(last) == {25}
    assert steps.truncated[:, -1].all()
    assert not steps.terminated.any()

    before = take(states, (slice(None), 5))
    start = jax.jit(jax.vmap(ours.reset))(jax.random.split(KEY, 32))[0]._replace(
        position=before.inner.p_pos[:, :3], velocity=before.inner.p_vel[:, :3], landmarks=before.inner.p_pos[:, 3:]
    )
    action = jax.random.randint(KEY, (32, 3), 0, 5)
    mine, other = (
        jax.jit(jax.vmap(env.step, (None, 0, 0)))(KEY, state, action)
        for env, state in ((ours, start), (theirs, before))
    )
    assert mine[0].collisions.any()
    np.testing.assert_allclose(mine[1].obs.features, other[1].obs.features[..., :14], atol=1e-4)
    np.testing.assert_allclose(mine[1].reward, other[1].reward, atol=1e-4)


def test_spread_links_the_nearest_and_takes_continuous_pushes():
    env = make_env("spread", num_agents=4, neighbours=1, actions="continuous")
    state = jax.jit(env.reset)(KEY)[0]._replace(position=jnp.array([[0.0, 0], [1, 0], [3, 0], [7, 0]]))
    state, timestep = jax.jit(env.step)(KEY, state, jnp.tile(jnp.array([9.0, -0.5]), (4, 1)))
    assert timestep.obs.graph.neighbours[:, 0].tolist() == [1, 0, 1, 2]
    assert timestep.obs.graph.edges[:, 0, 0].tolist() == [1, -1, -2, -4]
    np.testing.assert_allclose(state.velocity, [[0.5, -0.25]] * 4, atol=1e-6)


def test_spread_draws_a_baseline():
    assert evaluate.main(["env=spread", "policy=nearest", "env.max_steps=5", "episodes=2", "render=a.gif"]) == 0
    assert Image.open("a.gif").n_frames == 6


@pytest.mark.slow
def test_smax_tells_wins_losses_and_time_limits_apart():
    env = make_env("smax", kwargs={"max_steps": 14})

    def charge(key, now):
        targets = now.obs.action_mask[:, 5:]
        return jnp.where(targets.any(-1), 5 + targets.argmax(-1), jnp.where(now.present, 1, 4))

    states, steps, last = episodes(env, charge, 256)
    state, final = take((states, steps), (np.arange(256), last))
    alive = state.inner.state.unit_alive
    allies = alive[:, :3].any(-1)
    enemies = alive[:, 3:].any(-1)
    won = np.asarray(jax.vmap(env.metrics)(state)["win_rate"]) > 0
    assert min(won.sum(), (~allies).sum(), (allies & enemies).sum()) > 0
    np.testing.assert_array_equal(won, env.spec.team_reward(final.reward) >= 1)
    np.testing.assert_array_equal(final.truncated, allies & enemies)
    np.testing.assert_array_equal(final.terminated, ~alive[:, :3] | ~enemies[:, None])
    np.testing.assert_array_equal(final.obs.state, jax.jit(jax.vmap(env._env.get_world_state))(state.inner))


def test_jaxmarls_agents_of_different_sizes_are_padded_and_its_import_is_silent(capfd):
    streams = sys.stdout, sys.stderr
    env = make_env("jaxmarl", id="MPE_simple_speaker_listener_v4")
    obs = jax.jit(env.reset)(KEY)[1].obs
    assert (obs.features.shape, obs.action_mask.sum(-1).tolist()) == ((2, 11), [3, 5])
    assert ((sys.stdout, sys.stderr), capfd.readouterr().out) == (streams, "")


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("smax", {"map": "2s3y"}, "Did you mean 2s3z"),
        ("jaxmarl", {"id": "MPE_simple_spread"}, "Did you mean MPE_simple_spread_v3"),
        ("jaxmarl", {"kwargs": {"local_ratio": 7}}, "cannot be used with env.kwargs"),
        ("jaxmarl", {"teams": [0, 1]}, "2 entries, and the env has 3 agents"),
        ("jaxmarl", {"teams": [0, 2, 2]}, "with no gap"),
        ("jaxmarl", {"max_steps": 100}, "can only shorten its 26 steps"),
        ("levers", {"levers": 11}, "env.pool=10 should be at least"),
    ],
)
def test_bad_settings_are_refused(name, settings, message):
    with pytest.raises(InputError, match=message):
        make_env(name, **settings)


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "jaxmarl", None)
    with pytest.raises(InputError, match=r"pip install .*\[smax\]"):
        jaxmarl_lab.fit("qmix", "smax")
