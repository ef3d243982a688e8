"""The keys of DDPG and SAC."""

import math
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from envs_native.settings import Count
from jaxmarl_lab.algos.common.off_policy_config import OffPolicyConfig, ReplayConfig
from jaxmarl_lab.networks.custom import TorsoName

Widths = tuple[Annotated[int, Field(ge=1, le=8192)], ...]


class ActorCriticConfig(ReplayConfig):
    size_keys = (*ReplayConfig.size_keys, "replay_frames", "hidden", "critic_hidden")

    critic: Literal["local", "central"] = "local"
    """A critic sees its own agent's features and action, or also the other agents' and the global state."""
    twin_critics: bool = False
    """Train two critics, and take the lower of their targets."""
    network: TorsoName | None = None
    """Your own flax module, as module:Class, in place of the actor's hidden layers."""
    hidden: Widths = Field((64, 64), min_length=1, max_length=8)
    """Width of each hidden layer of the actor."""
    critic_hidden: Widths = Field((64, 64), min_length=1, max_length=8)
    """Likewise for a critic."""
    gated_critic: bool = False
    """In a critic the features scale an embedding of the action, and layers are normalised."""
    reward: Literal["team", "own"] = "team"
    """Whose reward an agent learns from."""
    hand_over: bool = True
    """With the team's reward, an agent that leaves takes the value of a teammate; if false, zero."""
    reward_unit: Literal["rms", "deviation"] = "rms"
    """Values are learned in units of this statistic of the rewards that are not zero."""
    reward_knee: float | None = Field(None, gt=0)
    """Beyond so many of those units a reward counts only by its logarithm; null for rewards as they are."""
    read_edges: bool = False
    """Append to an agent's features those of its edges in the env's graph, slot by slot."""
    compress_features: bool = False
    """Take sign(x) ln(1 + |x|) of features with a long tail, before they are normalised."""

    replay_frames: Count = Field(100_000, ge=1, le=1_000_000_000)
    """Replay capacity, in env steps on which some agent's decision began or ended."""

    critic_lr: float = Field(2e-3, gt=0)
    """The critic's learning rate at the start; algo.lr is the actor's."""

    def unused(self) -> dict[str, str]:
        needs = {} if self.reward == "team" else {"hand_over": "algo.reward=team"}
        return needs | ({"hidden": "algo.network=null"} if self.network else {})

    @model_validator(mode="after")
    def _replay_fits(self) -> Self:
        self.check_replay(self.replay_frames)
        return self


class DDPGConfig(ActorCriticConfig, OffPolicyConfig):
    traced = (*OffPolicyConfig.traced, "critic_lr", "saturation_weight", "noise_theta", "noise_sigma")
    continuous_keys = ("noise_theta", "noise_sigma", "epsilon_end", "epsilon_fraction")

    saturation_weight: float = Field(1e-3, ge=0)
    """Weight of the actor's squared outputs before tanh or softmax, which keeps their gradients alive."""
    noise_theta: float = Field(0.2, gt=0, le=10)
    """With continuous actions, how fast the Ornstein-Uhlenbeck noise returns to 0: x += 0.1 (sigma z − theta x)."""
    noise_sigma: float = Field(0.4, ge=0)
    """Its sigma, in widths of the action's range. With these defaults the noise's deviation is 0.2."""
    epsilon_end: float = Field(0.3, ge=0, le=1)
    """Share of the noise that is left once it has fallen."""
    epsilon_fraction: float = Field(0.8, gt=0, le=1)
    """Share of the schedule over which it falls."""

    @classmethod
    def migrate(cls, stored: dict[str, Any], run_format: int) -> dict[str, Any]:
        stored = {"gated_critic": False, "reward_knee": None} | stored
        return stored if run_format > 1 else stored | {"hand_over": False, "reward_unit": "deviation"}


class SACConfig(ActorCriticConfig):
    traced: ClassVar[tuple[str, ...]] = (
        *ReplayConfig.traced,
        "critic_lr",
        "temperature_lr",
        "first_temperature",
        "target_entropy",
        "target_entropy_share",
    )
    continuous_keys = ("target_entropy",)
    discrete_keys = ("target_entropy_share",)

    twin_critics: bool = True
    """Train two critics, and take the lower of their values."""
    first_temperature: float = Field(0.02, gt=0)
    """Weight of the entropy at the start, in the unit of algo.reward_unit."""
    temperature_lr: float = Field(3e-3, ge=0)
    """Learning rate of that weight's logarithm at the start; 0 keeps it fixed."""
    target_entropy: float = Field(-1.0, lt=math.log(2))
    """With continuous actions, the entropy that the temperature steers to, per number of an action from -1 to 1."""
    target_entropy_share: float = Field(0.3, gt=0, lt=1)
    """With discrete actions it is this share of the greatest, the logarithm of the number of available actions."""
