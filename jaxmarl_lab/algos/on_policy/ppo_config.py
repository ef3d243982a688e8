"""The keys of PPO, HAPPO and MAT."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from envs_native.settings import Count
from jaxmarl_lab.algos.common.epochs import EpochsConfig
from jaxmarl_lab.algos.common.team_config import TRACED

Critic = Literal["head", "central_head", "local", "central"]


class PPOConfig(EpochsConfig):
    traced: ClassVar[tuple[str, ...]] = (
        *TRACED,
        "clip",
        "value_clip",
        "value_weight",
        "entropy_weight",
        "waiting_lambda",
    )

    critic: Critic = "local"
    """A second head on the agents' network, or a network of its own; the central kinds also see the global state."""
    td_lambda: float = Field(0.95, ge=0, le=1)
    """λ of the generalised advantage estimate."""
    waiting_lambda: float = Field(1.0, ge=0, le=1)
    """λ across steps in which the agent does not act; at 1, all their reward goes to the decision before them."""
    max_grad_norm: float | None = Field(0.5, gt=0)
    """Limit on the gradient's norm; null for none."""
    clip: float = Field(0.2, gt=0)
    """How far the ratio of new to old probabilities may usefully move from 1."""
    value_clip: float | None = Field(0.2, gt=0)
    """How far a value may usefully move in one round; null for no limit."""
    value_weight: float = Field(0.5, ge=0)
    """Weight of the critic's loss."""
    entropy_weight: float = Field(0.01, ge=0)
    """Weight of the policy's entropy."""
    normalise_advantages: bool = True
    """Give each rollout's advantages mean 0 and deviation 1."""
    normalise_values: bool = True
    """Let the critic learn returns in units of their running mean and deviation."""


class HAPPOConfig(PPOConfig):
    critic: Literal["local", "central"] = "central"
    """A network of its own for each agent; the central kind also sees the global state."""
    share_parameters: Literal[False] = False
    """Each agent has its own network, as the method needs."""


class MATConfig(PPOConfig):
    size_keys: ClassVar[tuple[str, ...]] = (*PPOConfig.size_keys, "blocks")

    critic: Critic = "head"
    """A head on the transformer's encoder, or a network of its own; the central kinds also see the global state."""
    blocks: Count = Field(1, ge=1, le=16)
    """Blocks of the transformer's encoder, and of its decoder."""
    heads: Count = Field(1, ge=1, le=64)
    """Attention heads in the transformer, and in dgn."""

    def unused(self) -> dict[str, str]:
        return {key: need for key, need in super().unused().items() if key not in ("heads", "hidden")}

    @model_validator(mode="after")
    def _heads_divide(self) -> Self:
        if self.hidden % self.heads:
            raise ValueError(f"algo.hidden={self.hidden} should be a multiple of algo.heads={self.heads}")
        return self
