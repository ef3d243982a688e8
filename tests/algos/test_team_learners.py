"""The cooperative learners and PPO, on envs with known answers."""

import itertools
import shlex
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmarl_lab
from examples import relay
from jaxmarl_lab import InputError, losses, registry
from jaxmarl_lab import train as train_command
from jaxmarl_lab.algos.common import experience
from jaxmarl_lab.algos.common.experience import Behaviour
from jaxmarl_lab.algos.on_policy.ppo import PPO
from jaxmarl_lab.algos.value.pqn import PQN
from jaxmarl_lab.algos.value.q_learning import QLearning
from jaxmarl_lab.config import building, compose, sources
from jaxmarl_lab.networks.messages import G2ANet
from jaxmarl_lab.training.program import Program
from jaxmarl_lab.trees import size_in_bytes, take
from tests import probes
from tests.algos.helpers import KEY, mean_return, slow_but, train
from tests.helpers import ROOT, assert_same_bits, assert_same_run

SMALL = {"hidden": 16, "num_envs": 32, "lr": 0.01, "lr_decay": 0.02, "gamma": 0.5, "network": "gru", "rollout_steps": 0}
SMALL_BY_FAMILY = {
    "q": {"warmup_steps": 0, "replay_steps": 2000, "tau": 0.1, "td_lambda": 0.0}
    | {"mixer_hidden": 16, "mixer_embedding": 8},
    "pg": {"critic_hidden": 16, "critic_lr": 0.01, "epsilon_end": 0.0, "entropy_weight": 0.0},
    "pqn": {"epochs": 2, "minibatches": 1, "td_lambda": 0.0},
    "ppo": {"epochs": 2, "minibatches": 1, "entropy_weight": 0.0},
}


def build(name, env, **settings):
    small = SMALL | SMALL_BY_FAMILY[registry.ALGORITHMS[name].family]
    own = {
        key: value
        for key, value in sources.presets(name, "custom").items()
        if key in ("algo.network", "algo.mixer", "algo.critic")
    }
    values = {"algo.name": name} | prefixed(small) | own | prefixed(settings)
    return building.build_algorithm(compose.part("algo", values), env, "custom")


def prefixed(settings):
    return {f"algo.{key}": value for key, value in settings.items()}


def learn(algorithm, iterations=400):
    """The final state, the last logs, and a fresh segment that was collected without exploring."""

    def run():
        state, logs = train(algorithm, iterations)
        greedy = Behaviour(algorithm.initial_carry, partial(algorithm.actor.sample, state.params, None))
        _, fresh = experience.collect(algorithm.env, greedy, KEY, state.copies, algorithm.config.rollout_steps)
        return state, take(logs, -1), fresh.segment

    return jax.jit(run)()


def first_values(algorithm, state, segment):
    """What the learner thinks the value of each copy's first slot is."""
    params, view = state.params, segment.view

    def values():
        if isinstance(algorithm, QLearning):
            team = take(algorithm.team(params, segment.hidden, view), slice(-1))
            return algorithm.mixer.apply(params["mixer"], team, segment.action)
        if isinstance(algorithm, PQN):
            q = algorithm.forward(params, segment.hidden, view).head[:-1]
            return losses.vdn_mix(losses.chosen(q, segment.action), view.present[:-1])
        if isinstance(algorithm, PPO):
            view_before = take(view, slice(-1))
            states = algorithm.actor.evaluate(params, segment.hidden, view_before, segment.action).outputs.states
            value = algorithm.critic.values(params["critic"], state.critic_hidden, view_before, states)[0]
            return params["moments"]["value"].restore(value)
        if not algorithm.critic:
            credit = algorithm.credit(segment, algorithm.config.hyper())
            return credit.targets(jnp.zeros_like(credit.reward), algorithm.config.gamma, 1.0)
        value = algorithm.critic.apply(params["critic"], algorithm.critic_inputs(take(view, slice(-1)), segment.action))
        return losses.chosen(value, segment.action) if algorithm.config.critic == "coma" else value

    assert not view.age[0].any()
    return jax.jit(values)()[0]


@pytest.mark.parametrize(
    "name",
    slow_but(["qmix", "maven", "qtran", "reinforce", "coma", "commnet", "mappo", "pqn", "happo"], "qmix", "coma"),
)
def test_every_learner_remembers_a_cue_and_knows_its_value(name):
    algorithm = build(name, probes.Recall())
    state, _, segment = learn(algorithm)
    assert mean_return(algorithm, state.params) == 1
    np.testing.assert_allclose(first_values(algorithm, state, segment).mean(), 0.25, atol=0.03)


@pytest.mark.slow
def test_without_memory_the_cue_is_lost():
    algorithm = build("ippo", probes.Recall(), network="mlp")
    assert mean_return(algorithm, learn(algorithm)[0].params) < 0.7


@pytest.mark.slow
@pytest.mark.parametrize("name", ["vdn", "ippo"])
def test_memory_passes_from_one_rollout_to_the_next(name):
    algorithm = build(name, probes.Recall(), rollout_steps=3)
    assert mean_return(algorithm, learn(algorithm)[0].params) == 1


@pytest.mark.parametrize(
    "name", slow_but(["iql", "vdn", "qtran_alt", "central_v", "coma", "ippo", "pqn", "qplex"], "ippo")
)
def test_a_time_limit_bootstraps_and_the_dead_share_in_what_follows(name):
    algorithm = build(name, probes.Casualty(np.nan), network="mlp")
    state, _, segment = learn(algorithm)
    np.testing.assert_allclose(first_values(algorithm, state, segment), 2.0, atol=0.06)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "network"), [("maven", "commnet"), ("qtran", "dgn"), ("mappo", "g2anet")])
def test_what_a_dead_agent_shows_changes_no_weight(name, network):
    trained = jax.jit(lambda junk: train(build(name, probes.Casualty(junk), network=network), 5)[0].params)
    clean, spoilt = trained(0.0), trained(np.nan)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(clean))
    assert_same_bits(clean, spoilt)


@pytest.mark.slow
@pytest.mark.parametrize("network", ["gru", "commnet", "g2anet", "dgn"])
def test_only_messages_tell_the_other_agents_cue_to_a_mixer(network):
    algorithm = build("qmix", probes.Whisper(), network=network, epsilon_end=0.5, lr=0.003)
    found = mean_return(algorithm, learn(algorithm)[0].params)
    assert found < 1.3 if network == "gru" else found == 2


@pytest.mark.parametrize(("limit", "least"), [(None, 0), (1.0, 1 / (1 + np.e**2))])
def test_a_limit_on_g2anets_attention_keeps_every_agent_audible(limit, least):
    env = jaxmarl_lab.make_env("levers")
    network = build("g2anet", env, attention_limit=limit).actor.network
    layer = G2ANet(hard=False, limit=network.attention_limit)
    states, present = np.eye(3, 6, dtype=np.float32), np.ones(3, bool)
    query, key = np.ones((6, 3)), np.outer([0, 50, -50, 0, 0, 0], np.ones(3))
    value = {"kernel": np.eye(6, 3), "bias": np.zeros(3)}  # each agent says who it is
    params = {"params": {"query": {"kernel": query}, "key": {"kernel": key}, "value": value}}
    heard = layer.apply(params, states, present, None)[0, 6:]
    np.testing.assert_allclose(heard, [0, 1 - least, least], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("shared", "expected"), [(True, 1), (False, 5)])
def test_only_separate_parameters_let_like_agents_act_unlike(shared, expected):
    env = jaxmarl_lab.make_env("matrix", payoff=[[1, 5], [0, 1]])
    algorithm = build("vdn", env, share_parameters=shared, agent_index=False, optimiser="rmsprop", double_q=False)
    assert mean_return(algorithm, learn(algorithm)[0].params) == expected


@pytest.mark.parametrize("name", slow_but(["ippo", "reinforce"], "ippo"))
def test_continuous_actions_find_the_best_setting(name):
    extra = {"normalise_observations": True, "critic": "head"} if name == "ippo" else {}
    algorithm = build(name, probes.Dial(), network="mlp", **extra)
    assert mean_return(algorithm, learn(algorithm)[0].params) > -0.1


@pytest.mark.parametrize("name", slow_but(["ippo", "iql"]))
def test_convolutions_find_the_spot(name):
    algorithm = build(name, probes.Spot(), network="mlp", lr=0.003)
    assert mean_return(algorithm, learn(algorithm)[0].params) == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["iql", "ippo"])
def test_two_teams_that_take_turns_each_learn_from_their_own_reward(name):
    algorithm = build(name, probes.TakeTurns(), network="mlp")
    segment = learn(algorithm)[2]
    np.testing.assert_allclose(segment.reward[:5].sum(0).mean(0), [2, 2], atol=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "env", "expected"),
    [
        ("vdn", "two_step", 7),
        ("qmix", "two_step", 8),
        ("qtran", "matrix", 8),
        ("qplex", "matrix", 8),
        ("pqn", "two_step", 7),
    ],
)
def test_the_known_answers_of_the_presets(name, env, expected):
    """On `matrix` QMIX's answer depends on the seed, so it has none."""
    params = jax.jit(jaxmarl_lab.make_train(name, env))(KEY).params
    assert mean_return(jaxmarl_lab.make_algorithm(name, env), params) == expected


@pytest.mark.slow
def test_ppo_learns_from_the_policy_that_acted():
    env = jaxmarl_lab.make_env("spread", max_steps=4)
    algorithm = build(
        "mappo", env, network="g2anet", epochs=1, rollout_steps=7, normalise_observations=True, num_envs=4
    )
    state, logs, segment = learn(algorithm, 6)
    assert abs(logs["kl"]) < 1e-9 < np.log(5) - 1e-3 - logs["entropy"]
    hidden = jax.jit(algorithm.forward)(state.params, segment.hidden, segment.view).hidden
    after = jax.jit(algorithm.collect)(state.params, KEY, state.copies)[0]
    assert after.carry.age.all()
    np.testing.assert_allclose(hidden[-2], after.carry.hidden, atol=1e-5)


def test_observation_statistics_come_from_the_values_before_clipping():
    algorithm = build("ippo", probes.Casualty(), network="mlp", normalise_observations=True)
    algorithm.env.spec = replace(algorithm.env.spec, feature_scale=(0.001,))
    moments = learn(algorithm, 2)[0].params["moments"]["features"]
    np.testing.assert_allclose([moments.mean, moments.deviation], 500, rtol=1e-4)  # 1000, 1000, 0 and 0 in each episode


def test_replay_is_updated_in_place():
    program = Program(build("iql", probes.Recall(), replay_steps=500_000), [0, 1], 1000)
    assert (
        program.trace_advance().lower().compile().memory_analysis().temp_size_in_bytes
        < size_in_bytes(program.shapes) / 50
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["maven", "mappo"])
def test_a_resumed_run_is_the_unbroken_one_and_evaluates_both_ways(name):
    settings = {"overrides": {"algo.num_envs": 8, "algo.hidden": 8, "algo.rollout_steps": 8, "algo.network": "gru"}}
    settings |= {
        "seeds": 2,
        "schedule_steps": 640,
        "eval_every": 320,
        "episodes": 64,
        "env": probes.Recall,
        "quiet": True,
    }
    whole = jaxmarl_lab.fit(name, steps=640, out="whole", **settings)
    jaxmarl_lab.fit(name, steps=320, out="halves", **settings)
    assert_same_run(jaxmarl_lab.fit(resume="halves", steps=640, quiet=True), whole)
    sampled = whole.evaluate(overrides={"algo.actions": "sampled"})
    assert (sampled["actions"], whole.summary["actions"]) == ("sampled", "greedy")
    assert sampled["metrics"]["return"] != whole.summary["metrics"]["return"]
    policy = whole.policy(seed=1)
    assert jax.jit(policy)(KEY, policy.init(KEY), policy.algorithm.env.reset(KEY)[1])[1].shape == (2,)


@pytest.mark.slow
def test_the_example_env_trains_with_the_command_in_its_docstring(optimised):
    command = relay.__doc__.splitlines()[-1].strip()
    assert command in (ROOT / "docs" / "environments.md").read_text()
    assert train_command.main([*shlex.split(command)[3:], "out=run"]) == 0
    assert jaxmarl_lab.load("run").summary["metrics"]["solved"]["mean"] == 1


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        (
            "qmix",
            {"env.actions": "continuous"},
            "that can: reinforce, central_v, commnet, g2anet, ippo, mappo, happo, mat, ddpg, maddpg, isac, masac",
        ),
        ("vdn", {"env": "custom", "env.target": "tests.probes:TakeTurns"}, "this env has several"),
        ("g2anet", {"env": "matrix", "env.payoff": [1, 2]}, "two agents or more"),
        ("iql", {"env": "levers", "algo.share_parameters": False}, "anonymous"),
        ("happo", {"env": "levers"}, "these are anonymous"),
        ("mat", {"env": "custom", "env.target": "tests.probes:TakeTurns"}, "would read the other teams"),
        ("qmix", {"algo.reward": "own"}, "algo.reward should be team"),
        ("reinforce", {"algo.rollout_steps": 25}, "whole episodes are needed"),
        ("ippo", {"algo.minibatches": 7}, "multiple of algo.minibatches=7"),
        ("qmix", {"algo.replay_steps": 2e9, "seeds": 99}, "Lower algo.replay_steps"),
    ],
)
def test_what_cannot_work_is_refused(name, overrides, message, tmp_path):
    with pytest.raises(InputError, match=message):
        jaxmarl_lab.fit(name, overrides=overrides)
    assert not list(tmp_path.iterdir())


def test_the_table_of_algorithms_and_envs_is_true():
    page = (ROOT / "docs" / "environments.md").read_text().partition("## Which algorithm runs where")[2]
    page = page.partition("\n## ")[0]
    header, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in page.splitlines() if line[:1] == "|"
    )
    assert {name for cell in header for name in cell.split("`")[1::2]} == set(registry.ALGORITHMS) - {"custom"}
    envs = set()
    for label, *marks in rows:
        for example in label.split("`")[1::2]:
            name, *settings = example.split()
            envs.add(name)
            spec = jaxmarl_lab.make_env(name, **dict(word[4:].split("=") for word in settings)).spec
            stated = {
                algo
                for cell, mark in zip(header[1:], marks, strict=True)
                if mark == "yes"
                for algo in cell.split("`")[1::2]
            }
            assert stated == set(building.algorithms_for(spec)), example
    assert envs == set(registry.ENVS) - {"custom"}


TRACED = {
    "airspace": ["dgn_dense", "qmix", "ippo", "maddpg", "pqn"],
    "spread": ["maven", "qtran", "coma", "g2anet", "dgn", "happo", "mat", "masac"],
    "routing": ["ddpg", "link_pg", "mappo"],
    "curling": ["selfplay"],
    "driving": ["magail", "bc", "apg"],
    "smax": ["qmix", "mappo", "dgn"],
    "pettingzoo": ["iql", "reinforce"],
}


@pytest.mark.slow
@pytest.mark.parametrize("env", TRACED)
def test_each_class_of_learner_traces_for_an_accelerator_on_each_kind_of_env(env, monkeypatch):
    """With its presets. Its state keeps its shapes and is donated, and only an outside simulator calls the host."""
    built = {}
    for name in TRACED[env]:
        config = compose.compose(
            {"algo.name": name, "env.name": env} | ({"env.synthetic_scenes": 1} if env == "driving" else {})
        )
        settings = config.env.settings.model_dump_json()
        built[settings] = built.get(settings) or building.build_env(config.env, {})[0]
        program = Program(building.build_algorithm(config.algo, built[settings], env), [0], 1000)
        with monkeypatch.context() as patch:
            patch.setattr(jax, "default_backend", lambda: "gpu")
            traced = program.trace_advance()
        before, after = (
            jax.tree.map(lambda like: (like.shape, like.dtype), own) for own in (program.shapes, traced.out_info)
        )
        assert before == after, name
        assert ("callback" in str(traced.jaxpr)) == (env == "pettingzoo"), name
        assert all(argument.donated for argument in jax.tree.leaves(traced.args_info[0][0]))


def test_every_preset_of_every_pair_is_valid():
    for name, env in itertools.product(*(set(names) - {"custom"} for names in (registry.ALGORITHMS, registry.ENVS))):
        assert compose.compose({"algo.name": name, "env.name": env}).algo.settings.num_envs > 0


@pytest.mark.slow
@pytest.mark.parametrize(("name", "settings"), [("pqn", {"norm": "batch"}), ("mappo", {"critic": "central_head"})])
def test_batch_norm_and_the_central_head_remember_the_cue_too(name, settings):
    algorithm = build(name, probes.Recall(), **settings)
    state, _, segment = learn(algorithm)
    assert mean_return(algorithm, state.params) == 1
    np.testing.assert_allclose(first_values(algorithm, state, segment).mean(), 0.25, atol=0.03)
