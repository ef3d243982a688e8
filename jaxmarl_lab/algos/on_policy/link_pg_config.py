"""The keys of link_pg."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from envs_native.settings import Count
from jaxmarl_lab.algos.base import AlgorithmConfig
from jaxmarl_lab.networks.custom import TorsoName


class LinkPGConfig(AlgorithmConfig):
    traced = ("lr", "lr_decay", "max_grad_norm", "optimism", "entropy_weight")
    continuous_keys = ("keep_best", "optimism", "min_std")
    size_keys = ("num_envs", "hidden")

    num_envs: Count = Field(256, ge=2, le=1_000_000)
    """Actions tried in each step; each group of them shares an env copy."""
    rollout_steps: Count = Field(0, ge=0, le=1000)
    """Steps between updates; 0 for 4. With continuous actions they are always the env's rounds."""
    group: Count = Field(8, ge=2, le=4096, multiple_of=2)
    """Actions tried from one state; continuous ones in mirrored pairs."""
    network: TorsoName | None = None
    """Your own flax module, as module:Class, which reads each link's features before the messages."""
    hidden: Count = Field(48, ge=1, le=8192)
    """Width of every layer."""
    layers: Count = Field(3, ge=0, le=16)
    """Rounds of messages between neighbouring links."""
    scale_features: bool = True
    """Divide the features by the env's feature_scale, as the other learners do."""
    keep_best: bool = True
    """In the last round, repeat the answer with the best reward, and do not try another."""
    actions: Literal["greedy", "sampled"] = "sampled"
    """How evaluation chooses each attempt: the mean, or a draw as in training."""
    optimism: float = Field(1.0, ge=0, le=1)
    """The share that is forgiven of what an attempt falls short of the best so far, which can be gone back to."""
    min_std: float = Field(0.17, gt=0, le=1)
    """A floor under the policy's deviation, in units in which the env's range is ±1."""
    entropy_weight: float = Field(0.0, ge=0)
    """Weight of the policy's entropy."""
    lr: float = Field(1.5e-3, gt=0)
    """Adam's learning rate at the start."""
    lr_decay: float = Field(0.03, gt=0, le=1)
    """Share of that rate that is left from the schedule's end on; it falls linearly."""
    max_grad_norm: float | None = Field(1.0, gt=0)
    """Limit on the gradient's norm; null for none."""

    @classmethod
    def migrate(cls, stored: dict[str, Any], run_format: int) -> dict[str, Any]:
        return stored if run_format > 2 else stored | {"scale_features": False}

    @model_validator(mode="after")
    def _whole_groups(self) -> Self:
        if self.num_envs % self.group:
            raise ValueError(f"algo.num_envs={self.num_envs} should be a multiple of algo.group={self.group}")
        return self
