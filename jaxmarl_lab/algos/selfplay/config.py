"""The keys of self-play: PPO's, and those of the opponent pool."""

from typing import Literal

from pydantic import Field

from envs_native.settings import Count
from jaxmarl_lab.algos.on_policy.ppo_config import PPOConfig
from jaxmarl_lab.networks.agents import Kind


class SelfPlayConfig(PPOConfig):
    size_keys = (*PPOConfig.size_keys, "pool_size")

    network: Kind = "gru"
    """The agents' network: mlp; gru, with memory; commnet, g2anet or dgn, with messages; or module:Class."""
    min_std: float = Field(0.02, ge=0, le=0.5)
    """With continuous actions, a floor under the policy's deviation, in units in which the env's range is ±1."""
    opponents: Literal["mirror", "tenure", "pfsp"] = "pfsp"
    """The learner itself; a frozen one until it is beaten; or frozen ones, the harder the more often."""
    pool_size: Count = Field(5, ge=1, le=1000)
    """Frozen policies that are kept."""
    learner_share: float = Field(0.8, ge=0, le=1)
    """Probability that a new opponent is a copy of the learner, and not drawn from the pool."""
    window: Count = Field(200, ge=1, le=1_000_000)
    """With tenure, the last games by which a promotion is judged."""
    promotion: float = Field(0.55, ge=0, lt=1)
    """With tenure, the learner must win more than this share of them."""
    pool_additions: Count = Field(20, ge=1, le=1_000_000)
    """With pfsp, how often in the course of the schedule the learner joins the pool."""

    def unused(self) -> dict[str, str]:
        needs = super().unused()
        if self.opponents == "mirror":
            needs |= dict.fromkeys(("pool_size", "learner_share"), "algo.opponents=tenure or pfsp")
        if self.opponents != "tenure":
            needs |= dict.fromkeys(("window", "promotion"), "algo.opponents=tenure")
        if self.opponents != "pfsp":
            needs["pool_additions"] = "algo.opponents=pfsp"
        return needs
