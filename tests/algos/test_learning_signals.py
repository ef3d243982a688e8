"""What the learners take from rewards: their unit, a team's future, and an env's shaping."""

import pytest

from jaxmarl_lab.training.program import Program
from tests import probes
from tests.algos.test_routing_learners import SMALL_DDPG, build, learn

SMALL = {
    "ippo": {"hidden": 8, "num_envs": 16, "rollout_steps": 4, "lr": 0.003, "lr_decay": 1, "entropy_weight": 0.3},
    "vdn": {"mixer": "vdn", "network": "mlp", "hidden": 8, "lr": 0.01, "warmup_steps": 0, "replay_steps": 500},
    "dqn": {"layers": 0, "hidden": 8, "rollout_steps": 4, "warmup_steps": 0, "replay_frames": 500, "batch_size": 16},
    "maddpg": SMALL_DDPG | {"critic": "central", "saturation_weight": 0.05},
}


def test_a_constant_reward_is_one_unit_to_ddpg_and_not_a_hundred():
    program = Program(build("maddpg", probes.Endless(), **SMALL["maddpg"] | {"updates": 1}), [0], 1000)
    logs = program.drain_logs(program.advance(program.start(), 0, 1))[1]
    assert logs[0, program.log_names.index("td_loss")] == pytest.approx(1)  # the critic starts at zero


@pytest.mark.slow
@pytest.mark.parametrize(("reward", "value"), [("team", 2.0), ("own", 1.75)])
def test_a_dead_agent_keeps_the_future_of_its_team(reward, value):
    """Of every four decisions, one is the last of the agent that dies: worth 2 to the team, and 1 to itself."""
    logs = learn(build("maddpg", probes.Casualty(), **SMALL["maddpg"], reward=reward))[1]
    assert logs["q"] == pytest.approx(value, abs=0.05)


@pytest.mark.parametrize("name", ["ippo", *(pytest.param(name, marks=pytest.mark.slow) for name in list(SMALL)[1:])])
@pytest.mark.parametrize(("fraction", "reached"), [(1000, 0.0), (0.2, 0.25)])
def test_a_shaped_reward_is_learned_from_until_it_fades_and_is_never_reported(name, fraction, reached):
    assert learn(build(name, probes.Lure(), **SMALL[name], shaping_fraction=fraction))[0] == reached
