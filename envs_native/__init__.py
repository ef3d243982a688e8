"""Environments in jax.numpy, and the interface that every environment follows."""

from envs_native.api import Box, Discrete, Entities, Env, EnvSpec, Graph, Observation, TimeStep, team_step
from envs_native.check import check_env
from envs_native.settings import InputError, Settings

__all__ = [
    "Box",
    "Discrete",
    "Entities",
    "Env",
    "EnvSpec",
    "Graph",
    "InputError",
    "Observation",
    "Settings",
    "TimeStep",
    "check_env",
    "team_step",
]
