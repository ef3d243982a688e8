"""Learners: losses, networks and buffers joined into pure `init`, `iterate` and `act`."""

from jaxmarl_lab.algos.actor import Actor
from jaxmarl_lab.algos.base import Algorithm, AlgorithmConfig, Clock
from jaxmarl_lab.algos.cloning import Cloning
from jaxmarl_lab.algos.ddpg import DDPG
from jaxmarl_lab.algos.dgn import DGN
from jaxmarl_lab.algos.link_pg import LinkPG
from jaxmarl_lab.algos.magail import MAGAIL
from jaxmarl_lab.algos.maven import Maven
from jaxmarl_lab.algos.policy_gradient import PolicyGradient
from jaxmarl_lab.algos.ppo import PPO
from jaxmarl_lab.algos.q_learning import QLearning
from jaxmarl_lab.algos.segments import Credit, Segment, View
from jaxmarl_lab.algos.selfplay import SelfPlay
from jaxmarl_lab.algos.team import TeamAlgorithm
from jaxmarl_lab.algos.team_config import TeamConfig

__all__ = [
    "DDPG",
    "DGN",
    "MAGAIL",
    "PPO",
    "Actor",
    "Algorithm",
    "AlgorithmConfig",
    "Clock",
    "Cloning",
    "Credit",
    "LinkPG",
    "Maven",
    "PolicyGradient",
    "QLearning",
    "Segment",
    "SelfPlay",
    "TeamAlgorithm",
    "TeamConfig",
    "View",
]
