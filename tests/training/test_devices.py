"""What matters on accelerators, run on the CPU: splitting a learner, staying on the device, and bfloat16."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmarl_lab
from envs_native.games.spread import Spread
from jaxmarl_lab import InputError
from jaxmarl_lab.config import compose, sources
from jaxmarl_lab.networks.layers import Dense, Linear
from jaxmarl_lab.runtime import machine
from jaxmarl_lab.training import launch
from jaxmarl_lab.trees import size_in_bytes
from tests.algos.helpers import mean_return
from tests.helpers import SMALL_DGN, TOY

REPLAY = {"algo.num_envs": 4, "algo.batch_size": 6, "algo.updates": 2, "algo.warmup_steps": 0, "algo.rollout_steps": 7}
TEAM = {"algo.hidden": 8, "algo.lr": 0.01, "env": "m_step", "seeds": 2}
Q = REPLAY | TEAM | {"algo.mixer_hidden": 8, "algo.replay_steps": 56}
PPO = TEAM | {"algo.num_envs": 8, "algo.rollout_steps": 7, "algo.minibatches": 2, "algo.epochs": 2}
NIM = {"env": "custom", "env.target": "tests.probes:Nim"}
LEARNERS = {
    "custom": TOY | {"seeds": 2},
    "vdn": Q,
    "maven": Q | {"algo.latents": 2, "algo.mixer": "qtran_alt"},
    "dgn_r": SMALL_DGN | {"algo.layers": 1, "algo.lr": 0.01},
    "maddpg": REPLAY | {"algo.hidden": [8], "algo.critic_hidden": [8], "algo.replay_frames": 64, "algo.lr": 0.01},
    "ippo": PPO | {"algo.network": "gru", "algo.normalise_observations": True},
    "happo": PPO | {"algo.epochs": 1, "env": "spread"},  # in m_step Adam scales up gradients that cancel
    "pqn": PPO | {"algo.normalise_observations": True},
    "masac": REPLAY
    | {"algo.hidden": [8], "algo.critic_hidden": [8], "algo.replay_frames": 64, "algo.lr": 0.01}
    | {"algo.prioritised": True},
    "selfplay search": PPO | NIM | {"algo.method": "search", "algo.simulations": 32},
    "selfplay imitation": PPO | NIM | {"algo.method": "imitation", "algo.imitation_fraction": 3e-4},
    "selfplay": PPO
    | {"env": "custom", "env.target": "tests.probes:Outguess"}
    | {"algo.opponents": "tenure", "algo.window": 10, "algo.promotion": 0.1},
}


def batches_of(algo, **changes):
    config = compose.compose(sources.flatten(LEARNERS.get(algo, {}) | {"algo": algo.split()[0]} | changes))
    return launch.prepare([config], {}, Path.cwd())[1]


@pytest.mark.slow
@pytest.mark.parametrize("algo", [name for name in LEARNERS if name not in ("custom", "vdn")])
def test_two_devices_equal_one_on_the_joined_batch(algo):
    one, two = batches_of(algo, vmap_seeds=2), batches_of(algo, devices=2)
    one.start(None)
    before = jax.tree.map(np.array, one.params(0))
    two.restore([one.snapshot(final=True)(0)])
    for batches in (one, two):
        batches.advance(0, 5)
    split = jax.tree.leaves(two._states)
    assert {len(leaf.sharding.device_set) for leaf in split} == {2} and not all(x.is_fully_replicated for x in split)
    jax.tree.map(
        lambda left, right: np.testing.assert_allclose(left, right, 1e-4, 2e-4),
        one.snapshot(final=True)(0),
        two.snapshot(final=True)(0),
    )
    assert max(jax.tree.leaves(jax.tree.map(lambda old, new: np.abs(new - old).max(), before, one.params(0)))) > 0.01


class QuietSpread(Spread):
    pass


class PrintingSpread(Spread):
    def step(self, key, state, action):
        jax.debug.print("{}", state.time, ordered=True)
        return super().step(key, state, action)


LARGE_GRU = {"algo.network": "gru", "algo.hidden": 128, "algo.rollout_steps": 32, "algo.epochs": 1, "env": "spread"}


@pytest.mark.parametrize(
    ("changes", "split"),
    [
        ({}, True),
        ({"devices": 1}, False),
        ({"vmap_seeds": 2}, False),
        ({"hardware": "gpu"}, False),
        ({"algo.network": "mlp"}, False),
        ({"algo.hidden": 8}, False),
        ({"algo.num_envs": 10}, False),
        ({"env": QuietSpread}, True),
        ({"env": PrintingSpread}, False),
    ],
)
def test_only_a_large_recurrent_learner_is_split_unasked(changes, split):
    assert (batches_of("ippo", **LARGE_GRU | changes)._program._split is not None) == split


def test_a_learner_that_is_too_large_for_a_split_nobody_asked_for_is_told_of_devices(monkeypatch):
    monkeypatch.setattr(machine, "free_memory", lambda: 10**6)
    with pytest.raises(machine.TooLarge, match="With devices=1"):
        batches_of("ippo", **LARGE_GRU)


@pytest.mark.parametrize(
    ("algo", "changes", "message"),
    [
        ("coma", {"devices": 2}, "cannot be split"),
        ("vdn", {"devices": 4}, "algo.batch_size=6 should be a multiple of 4"),
        ("ippo", {"devices": 3}, "multiple of devices × algo.minibatches = 6"),
        ("ippo", {"devices": 4}, "JAX has 2"),
    ],
)
def test_a_split_that_cannot_work_is_refused(algo, changes, message):
    with pytest.raises(InputError, match=message):
        batches_of(algo, **changes)


def test_seeds_of_the_routing_twin_get_a_core_each_and_a_host_simulator_is_not_split():
    def seed_batches(**keys):
        return launch.prepare([compose.compose({"algo.name": "ddpg", "seeds": 2, **keys})], {}, Path.cwd())[1]

    assert seed_batches()._blocks.tolist() == [[0], [1]]
    with pytest.raises(InputError, match="devices=2 needs an env in JAX"):
        seed_batches(**{"env.simulator": "packet", "devices": 2})


def test_a_chunk_moves_nothing_between_host_and_device_and_uses_up_its_state():
    batches = batches_of("custom", vmap_seeds=2)
    batches.start(None)
    batches.advance(0, 1)
    given = jax.tree.leaves(batches._states)
    with jax.transfer_guard("disallow"):
        batches.advance(1, 2)
    assert all(leaf.is_deleted() for leaf in given)


@pytest.mark.parametrize("layer", [Linear(1), Linear(1, agents=2), Dense(1)], ids=["shared", "own", "flax"])
def test_bfloat16_rounds_the_factors_of_an_update_and_not_its_sums(layer):
    def loss(weights, inputs):
        output = layer.apply(weights, inputs).sum()
        return output, {"output": output}

    def output(precision):
        weights = layer.init(jax.random.key(0), jnp.zeros((2, 4095)))
        weights["params"]["kernel"] = jnp.ones_like(weights["params"]["kernel"])
        algorithm = batches_of("vdn", **{"algo.precision": precision}).algorithm
        gradient, logs = jax.jit(lambda *given: algorithm.gradient(loss, *given))(weights, jnp.full((2, 4095), 1.01))
        assert gradient["params"]["kernel"].dtype == jnp.float32
        return logs["output"]

    np.testing.assert_allclose(output("float32"), 8190 * 1.01, rtol=1e-4)
    np.testing.assert_allclose(output("bfloat16"), 8190 * float(jnp.bfloat16(1.01)), rtol=1e-5)


@pytest.mark.slow
def test_qmix_solves_the_two_step_game_in_16_bits():
    halved = {"algo.precision": "bfloat16", "algo.replay_precision": "float16"}
    params = jax.jit(jaxmarl_lab.make_train("qmix", "two_step", overrides=halved))(jax.random.key(0)).params
    assert mean_return(jaxmarl_lab.make_algorithm("qmix", "two_step"), params) == 8


@pytest.mark.slow
def test_a_replay_in_float16_is_smaller_and_holds_what_was_seen():
    both = [
        batches_of("vdn", env="spread", seeds=1, **{"algo.replay_precision": kind}) for kind in ("float32", "float16")
    ]
    for batches in both:
        batches.start(None)
        batches.advance(0, 1)
    full, half = (batches.snapshot(final=True)(0).learner.replay.items.view for batches in both)
    assert size_in_bytes(half) < 0.6 * size_in_bytes(full) and np.abs(full.features).max() > 0.5
    np.testing.assert_allclose(half.features, full.features, rtol=1e-3, atol=1e-7)
