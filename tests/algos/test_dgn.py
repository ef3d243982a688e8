"""DGN on envs with known answers. These also show that the interfaces carry more than aircraft."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmarl_lab
from jaxmarl_lab.algos import Actor
from jaxmarl_lab.algos.value.dgn import DGN
from jaxmarl_lab.algos.value.dgn_config import DGNConfig
from jaxmarl_lab.training.program import Program
from jaxmarl_lab.trees import size_in_bytes
from tests import probes
from tests.algos.helpers import KEY, mean_return, train

SMALL = {
    "hidden": 16,
    "heads": 2,
    "num_envs": 8,
    "rollout_steps": 8,
    "updates": 8,
    "batch_size": 32,
    "replay_frames": 1024,
    "warmup_steps": 0,
    "lr": 0.01,
    "gamma": 0.5,
    "tau": 0.1,
}


def trained_on(env, **settings):
    dgn = DGN(DGNConfig(**SMALL | settings), env)
    return dgn, jax.jit(lambda: train(dgn, 100)[0].params)()


def first_view(dgn, timestep):
    return dgn.actor.observer.perceive(None, None, dgn.initial_carry(KEY), timestep)[1]


def first_q(dgn, params):
    return dgn.actor.forward(params, None, first_view(dgn, dgn.env.reset(KEY)[1])).head


def test_a_time_limit_bootstraps_and_unavailable_actions_are_never_tried():
    dgn, params = trained_on(probes.Endless(), layers=0, double_q=False)
    assert first_q(dgn, params)[0, 1] == pytest.approx(2.0, abs=0.02)


def test_turn_taking_credits_a_late_reward_and_stops_at_termination():
    dgn, params = trained_on(probes.TakeTurns(), layers=0)
    # The first move is paid one step late (0.5), and the second comes two steps on (0.25 * 0.5).
    np.testing.assert_allclose(np.sort(first_q(dgn, params)[0]), [0.125, 0.625], atol=0.03)
    assert mean_return(dgn, params) == 2  # of team 0 alone


@pytest.mark.parametrize(("layers", "expected"), [pytest.param(0, 1.0, marks=pytest.mark.slow), (1, 2.0)])
def test_only_attention_hears_the_other_agent(layers, expected):
    dgn, params = trained_on(probes.Whisper(), layers=layers)
    assert mean_return(dgn, params, 256) == pytest.approx(expected, abs=0.15)


@pytest.mark.slow
def test_two_learning_rates_under_one_vmap_equal_two_runs():
    dgn = DGN(DGNConfig(**SMALL, layers=0), probes.Endless())

    @jax.jit
    def value_after(lr):
        return first_q(dgn, train(dgn, 30, {"lr": lr})[0].params)[0, 1]

    slow, fast = jax.vmap(value_after)(jnp.array([1e-5, 1e-2]))
    assert abs(fast - 2) < 0.05 < 1 < abs(slow - 2)
    np.testing.assert_allclose([slow, fast], [value_after(1e-5), value_after(1e-2)], atol=1e-3)


@pytest.mark.slow
def test_the_runner_trains_several_seeds_behind_one_host_call_a_step():
    overrides = {f"algo.{key}": value for key, value in SMALL.items() if key != "heads"}
    overrides["env.target"] = "tests.probes:Hosted"
    probes.Hosted.batches.clear()
    run = jaxmarl_lab.fit(
        "dqn", "custom", overrides=overrides, seeds=3, steps=1280, episodes=5, validation_episodes=5, quiet=True
    )
    assert run.summary["metrics"]["return"]["per_seed"] == [3, 3, 3]
    assert probes.Hosted.batches.count(3 * 8) == 1 + 1280 // 8


@pytest.mark.slow
def test_the_regulariser_steadies_attention():
    env = jaxmarl_lab.make_env("airspace", num_aircraft=8, size=30)
    dgn = DGN(DGNConfig(**SMALL, regularise_attention=True, reward_scale=0.1), env)
    divergence = jax.jit(lambda weight: train(dgn, 100, {"attention_weight": weight})[1]["attention_kl"])
    assert 0 < divergence(1.0)[-20:].mean() < 0.2 * divergence(0.0)[-20:].mean()


@pytest.mark.parametrize("epsilon", [pytest.param(None, marks=pytest.mark.slow), 0.3])
def test_running_the_network_for_the_greedy_alone_equals_running_it_for_everybody(epsilon):
    env = jaxmarl_lab.make_env("airspace", num_aircraft=20, size=40)
    sparse = DGN(DGNConfig(**SMALL), env).actor
    dense = Actor(sparse.network, sparse.observer, sparse.policy, sparse.name)
    keys = jax.random.split(KEY, 8)

    @jax.jit
    def both():
        timestep = jax.vmap(env.reset)(keys)[1]
        params = jax.tree.map(lambda leaf: leaf - leaf.mean(0), sparse.init(KEY))  # or all would choose alike
        arguments = params, epsilon, epsilon and keys, jax.vmap(sparse.initial_carry)(keys), timestep
        return sparse.sample(*arguments)[1], dense.sample(*arguments)[1], timestep.acting

    few, everybody, acting = jax.device_get(both())
    assert 32 < acting.sum() < acting.size and len(set(few[acting])) > 1  # more than one block
    np.testing.assert_array_equal(few[acting], everybody[acting])


def test_a_binary_graph_keeps_only_whether_a_link_has_weight():
    env = jaxmarl_lab.make_env("airspace", num_aircraft=20, size=40)
    timestep = jax.jit(env.reset)(KEY)[1]
    dgn = DGN(DGNConfig(graph="binary"), env)
    weight = first_view(dgn, timestep).graph.weight
    np.testing.assert_array_equal(weight, timestep.obs.graph.weight > 0)
    assert 0 < weight.mean() < 1


@pytest.mark.slow
def test_replay_is_updated_in_place_and_the_program_calls_no_host():
    config = DGNConfig(**SMALL | {"replay_frames": 200_000, "layers": 1})
    program = Program(DGN(config, jaxmarl_lab.make_env("airspace", num_aircraft=8)), [0, 1], 1000)
    compiled = program.trace_advance().lower().compile()
    assert compiled.memory_analysis().temp_size_in_bytes < size_in_bytes(program.shapes) / 50
    assert "python_cpu_callback" not in compiled.as_text()
