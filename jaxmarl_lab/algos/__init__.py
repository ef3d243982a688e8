"""Learners: losses, networks and buffers joined into pure `init`, `iterate` and `act`."""

from jaxmarl_lab.algos.base import Algorithm, AlgorithmConfig, Clock
from jaxmarl_lab.algos.segments import Credit, Segment, View
from jaxmarl_lab.algos.team import TeamAlgorithm
from jaxmarl_lab.algos.team_config import TeamConfig

__all__ = ["Algorithm", "AlgorithmConfig", "Clock", "Credit", "Segment", "TeamAlgorithm", "TeamConfig", "View"]
