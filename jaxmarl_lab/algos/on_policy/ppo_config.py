"""The keys of PPO."""

from typing import Literal, Self

from pydantic import Field, model_validator

from envs_native.settings import Count
from jaxmarl_lab.algos.common.team_config import TRACED, TeamConfig
from jaxmarl_lab.networks.agents import Kind


class PPOConfig(TeamConfig):
    traced = (*TRACED, "clip", "value_clip", "value_weight", "entropy_weight", "waiting_lambda")

    num_envs: Count = Field(64, ge=1, le=1_000_000)
    """Env copies that each seed steps together."""
    rollout_steps: Count = Field(32, ge=0, le=100_001)
    """Steps that each copy takes between rounds of updates; 0 for one episode and its reset, up to 128."""
    network: Kind = "mlp"
    """The agents' network: mlp; gru, with memory; commnet, g2anet or dgn, with messages; or module:Class."""
    critic: Literal["head", "local", "central"] = "local"
    """A second head on the agents' network; a network of its own; or one that also sees the global state."""
    epochs: Count = Field(4, ge=1, le=1000)
    """Passes over each rollout."""
    minibatches: Count = Field(4, ge=1, le=100_000)
    """Gradient steps per pass; the env copies are divided between them."""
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
    normalise_observations: bool = False
    """Likewise for each feature, and for the global state; the statistics are saved with the policy."""

    @model_validator(mode="after")
    def _minibatches_fit(self) -> Self:
        if self.num_envs % self.minibatches:
            raise ValueError(
                f"algo.num_envs={self.num_envs} should be a multiple of algo.minibatches={self.minibatches}"
            )
        return self
