"""What the learners take from rewards: their unit, a team's future, and an env's shaping."""

import jax
import jax.numpy as jnp
import pytest

from jaxmarl_lab.algos import Clock
from jaxmarl_lab.evaluation.episodes import EpisodeRunner, scripted
from tests import probes
from tests.algos.helpers import KEY, SMALL_DDPG, build, learn, slow_but, train

SMALL = {
    "ippo": {"hidden": 8, "num_envs": 16, "rollout_steps": 4, "lr": 0.003, "lr_decay": 1, "entropy_weight": 0.3},
    "vdn": {"mixer": "vdn", "network": "mlp", "hidden": 8, "lr": 0.01, "warmup_steps": 0, "replay_steps": 500},
    "dqn": {"layers": 0, "hidden": 8, "rollout_steps": 4, "warmup_steps": 0, "replay_frames": 500, "batch_size": 16},
    "maddpg": SMALL_DDPG | {"critic": "central", "saturation_weight": 0.05},
}


def test_a_constant_reward_is_one_unit_to_ddpg_and_not_a_hundred():
    algorithm = build("maddpg", probes.Endless(), **SMALL["maddpg"] | {"updates": 1})
    assert jax.jit(lambda: train(algorithm, 1)[1])()["td_loss"] == pytest.approx(1)  # the critic starts at zero


@pytest.mark.slow
@pytest.mark.parametrize(("reward", "value"), [("team", 2.0), ("own", 1.75)])
def test_a_dead_agent_keeps_the_future_of_its_team(reward, value):
    """Of every four decisions, one is the last of the agent that dies: its value is 2 to the team, and 1 to itself."""
    logs = learn(build("maddpg", probes.Casualty(), **SMALL["maddpg"], reward=reward))[1]
    assert logs["q"] == pytest.approx(value, abs=0.05)


@pytest.mark.parametrize("name", slow_but(SMALL, "ippo"))
def test_a_shaped_reward_is_learned_from_until_it_fades(name):
    algorithm = build(name, probes.Lure(), **SMALL[name], shaping_fraction=0.2)
    fading = algorithm.config.shaping_weight

    @jax.jit
    def action(lasts):
        def iterate(state, number):
            clock = Clock(number * algorithm.config.steps_per_iteration, 300 * algorithm.config.steps_per_iteration)
            return algorithm.iterate(state, hyper | {"shaping_weight": jnp.maximum(lasts, fading(clock))}, clock)

        hyper = algorithm.config.hyper()
        state, _ = jax.lax.scan(iterate, algorithm.init(KEY, algorithm.init_params(KEY), hyper), jnp.arange(300))
        return algorithm.act(state.params, KEY, algorithm.initial_carry(KEY), algorithm.env.reset(KEY)[1])[1]

    assert (action(1.0), action(0.0)) == (1, 0)


def test_a_shaped_reward_is_in_no_figure():
    luring = scripted(lambda key, state, timestep: jnp.ones(1, int))
    assert not EpisodeRunner(probes.Lure(), luring, 4).play(None, 0, 0, 4)["return"].any()
