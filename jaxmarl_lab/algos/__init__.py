"""Learners: losses, networks and buffers joined into pure `init`, `iterate` and `act`."""

from jaxmarl_lab.algos.base import Algorithm, AlgorithmConfig, Clock

__all__ = ["Algorithm", "AlgorithmConfig", "Clock"]
