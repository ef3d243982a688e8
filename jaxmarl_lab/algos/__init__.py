"""Learners: losses, networks and buffers joined into pure `init`, `iterate` and `act`."""

from jaxmarl_lab.algos.base import Algorithm, AlgorithmConfig, Clock, loss_defaults
from jaxmarl_lab.algos.common.actor import Actor
from jaxmarl_lab.algos.common.credit import Credit
from jaxmarl_lab.algos.common.distributions import Categorical, Gaussian
from jaxmarl_lab.algos.common.epochs import EpochsAlgorithm, EpochsConfig
from jaxmarl_lab.algos.common.experience import Segment
from jaxmarl_lab.algos.common.inputs import Observer, View
from jaxmarl_lab.algos.common.off_policy import OffPolicy
from jaxmarl_lab.algos.common.off_policy_config import OffPolicyConfig
from jaxmarl_lab.algos.common.optim import Optimiser
from jaxmarl_lab.algos.common.replay import DecisionReplay, SegmentReplay
from jaxmarl_lab.algos.common.team import TeamAlgorithm
from jaxmarl_lab.algos.common.team_config import TeamConfig
from jaxmarl_lab.algos.imitation.cloning import Cloning
from jaxmarl_lab.algos.imitation.magail import MAGAIL
from jaxmarl_lab.algos.off_policy.ddpg import DDPG
from jaxmarl_lab.algos.off_policy.sac import SAC
from jaxmarl_lab.algos.on_policy.happo import HAPPO
from jaxmarl_lab.algos.on_policy.link_pg import LinkPG
from jaxmarl_lab.algos.on_policy.mat import MAT
from jaxmarl_lab.algos.on_policy.policy_gradient import PolicyGradient
from jaxmarl_lab.algos.on_policy.ppo import PPO
from jaxmarl_lab.algos.selfplay.learner import SelfPlay
from jaxmarl_lab.algos.value.dgn import DGN
from jaxmarl_lab.algos.value.maven import Maven
from jaxmarl_lab.algos.value.pqn import PQN
from jaxmarl_lab.algos.value.q_learning import QLearner, QLearning

__all__ = [
    "DDPG",
    "DGN",
    "HAPPO",
    "MAGAIL",
    "MAT",
    "PPO",
    "PQN",
    "SAC",
    "Actor",
    "Algorithm",
    "AlgorithmConfig",
    "Categorical",
    "Clock",
    "Cloning",
    "Credit",
    "DecisionReplay",
    "EpochsAlgorithm",
    "EpochsConfig",
    "Gaussian",
    "LinkPG",
    "Maven",
    "Observer",
    "OffPolicy",
    "OffPolicyConfig",
    "Optimiser",
    "PolicyGradient",
    "QLearner",
    "QLearning",
    "Segment",
    "SegmentReplay",
    "SelfPlay",
    "TeamAlgorithm",
    "TeamConfig",
    "View",
    "loss_defaults",
]
