"""The keys of the off-policy schedule."""

from typing import ClassVar

from pydantic import Field

from envs_native.settings import Count
from jaxmarl_lab.algos.base import AlgorithmConfig
from jaxmarl_lab.algos.common.priorities import PRIORITY_TRACED, PriorityKeys


class ReplayConfig(AlgorithmConfig, PriorityKeys):
    """The keys that `OffPolicy` reads. A subclass may add `reward_scale`, which is else 1."""

    traced: ClassVar[tuple[str, ...]] = ("lr", "lr_decay", "max_grad_norm", "gamma", "tau", *PRIORITY_TRACED)
    size_keys: ClassVar[tuple[str, ...]] = (*AlgorithmConfig.size_keys, "batch_size", "updates")

    warmup_steps: Count = Field(4096, ge=0, le=2_000_000_000)
    """Env steps before the first update."""
    updates: Count = Field(16, ge=1, le=100_000)
    """Gradient steps after each rollout."""
    batch_size: Count = Field(128, ge=1, le=10_000_000)
    """Items of the replay per gradient step."""
    lr: float = Field(1e-3, gt=0)
    """Adam's learning rate at the start."""
    lr_decay: float = Field(0.1, gt=0, le=1)
    """Share of a learning rate that is left from the schedule's end on; it falls linearly."""
    max_grad_norm: float | None = Field(10.0, gt=0)
    """Limit on a gradient's norm; null for none."""
    gamma: float = Field(0.9, ge=0, le=1)
    """Discount per env step."""
    tau: float = Field(0.02, gt=0, le=1)
    """How far the target networks move towards the online ones after each gradient step."""


class OffPolicyConfig(ReplayConfig):
    """With exploration that falls over the schedule. A subclass may add `epsilon_start`, which is else 1."""

    traced: ClassVar[tuple[str, ...]] = (*ReplayConfig.traced, "epsilon_end", "epsilon_fraction")

    epsilon_end: float = Field(0.05, ge=0, le=1)
    """Probability of a random action once it has fallen."""
    epsilon_fraction: float = Field(0.4, gt=0, le=1)
    """Share of the schedule over which it falls."""
