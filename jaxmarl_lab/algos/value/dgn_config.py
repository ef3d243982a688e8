"""The keys of DGN."""

from typing import Literal, Self

from pydantic import Field, model_validator

from envs_native.settings import Count
from jaxmarl_lab.algos.common.off_policy_config import OffPolicyConfig
from jaxmarl_lab.networks.custom import TorsoName


class DGNConfig(OffPolicyConfig):
    traced = (*OffPolicyConfig.traced, "reward_scale", "huber_delta", "pessimism", "attention_weight", "epsilon_start")
    size_keys = (*OffPolicyConfig.size_keys, "replay_frames", "hidden")

    network: TorsoName | None = None
    """Your own flax module, as module:Class, which reads each agent's features before the attention."""
    hidden: Count = Field(32, ge=1, le=8192)
    """Width of every layer."""
    heads: Count = Field(4, ge=1, le=64)
    """Attention heads; they divide the width between them."""
    layers: Count = Field(2, ge=0, le=4)
    """Rounds of attention; with 0 an agent sees no neighbour."""
    window: Count = Field(3, ge=1, le=32)
    """Steps over which the graph's weights are averaged; 1 is no window."""
    window_decay: float = Field(0.8, gt=0, le=1)
    """Share of a step in the window, relative to the step after it."""
    graph: Literal["weighted", "binary"] = "weighted"
    """Whether the network reads a link's weight, or only that it is above zero."""

    replay_frames: Count = Field(30_000, ge=1, le=1_000_000_000)
    """Replay capacity, in env steps on which some agent's decision began or ended."""
    batch_size: Count = Field(256, ge=1, le=10_000_000)
    """Decisions per gradient step."""

    lr: float = Field(4e-3, gt=0)
    """Adam's learning rate at the start."""
    lr_decay: float = Field(0.02, gt=0, le=1)
    """Share of that rate that is left from the schedule's end on; it falls linearly."""
    gamma: float = Field(0.95, ge=0, le=1)
    """Discount per env step."""
    double_q: bool = True
    """Choose the next action with the online network and value it with the target."""
    reward_scale: float = Field(1.0, gt=0)
    """Factor on rewards, for learning only."""
    huber_delta: float | None = Field(3.0, gt=0)
    """TD error past which the loss grows linearly; null for the plain square."""
    pessimism: float = Field(1.0, gt=0)
    """Weight of outcomes that were worse than expected; above 1 the policy avoids risk."""
    regularise_attention: bool = False
    """Add the KL between an agent's attention at one decision and at its next."""
    attention_weight: float = Field(0.1, ge=0)
    """Weight of that KL in the loss."""
    epsilon_start: float = Field(0.85, ge=0, le=1)
    """Probability of a random action until the first update."""

    def unused(self) -> dict[str, str]:
        needs = {}
        if self.window == 1:
            needs["window_decay"] = "algo.window above 1"
        if not self.layers:
            needs |= dict.fromkeys(("heads", "window", "window_decay", "graph"), "algo.layers above 0")
        if not self.regularise_attention:
            needs["attention_weight"] = "algo.regularise_attention=true"
        return needs

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.layers and self.hidden % self.heads:
            raise ValueError(f"algo.hidden={self.hidden} should be a multiple of algo.heads={self.heads}")
        if self.regularise_attention and not self.layers:
            raise ValueError("algo.regularise_attention needs attention, and algo.layers is 0")
        self.check_replay(self.replay_frames)
        return self
