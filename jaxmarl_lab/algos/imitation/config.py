"""The keys of behaviour cloning and of multi-agent GAIL."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from envs_native.settings import Count, RawSettings
from jaxmarl_lab.algos.common.team_config import TeamConfig
from jaxmarl_lab.algos.on_policy.ppo_config import PPOConfig
from jaxmarl_lab.networks.agents import RECURRENT, Kind


class ImitationConfig(TeamConfig):
    has_memory = False
    size_keys = (*TeamConfig.size_keys, "expert_episodes", "batch_size")

    network: Kind = "mlp"
    """The agents' network: mlp; dgn, with messages; or module:Class. It can have no memory."""
    last_action: bool = False
    """Must stay false: a copy that sees the expert's last action learns to repeat it."""
    expert_episodes: Count = Field(256, ge=1, le=1_000_000)
    """The latest demonstrations that are kept to learn from."""
    cloning_updates: Count = Field(32, ge=1, le=100_000)
    """Gradient steps of cloning for each batch of fresh demonstrations."""
    batch_size: Count = Field(128, ge=1, le=1_000_000)
    """Steps, each with all its agents, in a gradient step of cloning or on each side of the discriminator's."""

    @classmethod
    def migrate(cls, stored: RawSettings, run_format: int) -> RawSettings:
        return {"entity_width": 0} | super().migrate(stored, run_format)

    @model_validator(mode="after")
    def _without_memory(self) -> Self:
        if self.network in RECURRENT or self.last_action:
            raise ValueError(
                "imitation learns from single steps: it needs a memoryless algo.network, and algo.last_action=false"
            )
        return self


class CloningConfig(ImitationConfig):
    traced = ("lr", "lr_decay", "max_grad_norm")

    num_envs: Count = Field(32, ge=1, le=1_000_000)
    """Fresh demonstrations between rounds of updates."""
    rollout_steps: Count = Field(0, ge=0, le=100_000)
    """Steps in a demonstration, which the env decides; 0 to take its word."""

    def unused(self) -> dict[str, str]:
        of_rewards = "gamma", "td_lambda", "reward", "reward_scale", "shaping_fraction"
        return super().unused() | dict.fromkeys(of_rewards, "an algorithm that learns from rewards")

    @model_validator(mode="after")
    def _kept(self) -> Self:
        if self.expert_episodes < self.num_envs:
            raise ValueError(
                f"algo.expert_episodes={self.expert_episodes} should be at least algo.num_envs={self.num_envs}"
            )
        return self


class MAGAILConfig(ImitationConfig, PPOConfig):
    traced: ClassVar[Any] = (
        *PPOConfig.traced,
        *("env_reward", "cloning_lr"),
        *("discriminator_lr", "gradient_penalty", "weight_penalty"),
    )

    num_envs: Count = Field(64, ge=1, le=1_000_000)
    """Env copies that each seed steps together."""
    rollout_steps: Count = Field(32, ge=0, le=100_001)
    """Steps that each copy takes between rounds of updates; 0 for one episode and its reset, up to 128."""
    reward: Literal["team", "own"] = "own"
    """Whose reward an agent learns from."""
    env_reward: float = Field(0.0, ge=0)
    """Weight of the env's own reward, such as its penalties, beside the discriminator's."""
    fresh_episodes: Count = Field(16, ge=1, le=1_000_000)
    """Fresh demonstrations for each round of updates."""

    cloning_share: float = Field(0.0, ge=0, lt=1)
    """Share of the schedule that is spent on cloning before the discriminator comes in; 0 to start from scratch."""
    cloning_lr: float = Field(1e-3, gt=0)
    """Learning rate of cloning at the start. It falls to lr_decay of that by the end of the schedule."""
    anchor_updates: Count = Field(0, ge=0, le=100_000)
    """Gradient steps of cloning that go on beside each round of PPO, and hold the policy near the expert."""

    discriminate: Literal["next_state", "action"] = "next_state"
    """What the discriminator reads beside an agent's features: how they change, or the action."""
    discriminator: Literal["agent", "attention"] = "agent"
    """It scores each agent alone, or attends over all agents of the step with algo.heads heads."""
    discriminator_entities: bool = True
    """Where the env lists entities, it reads those too. They may change places from one step to the next."""
    discriminator_hidden: Count = Field(64, ge=1, le=8192)
    """Width of its layers."""
    discriminator_updates: Count = Field(16, ge=1, le=100_000)
    """Its gradient steps for each rollout."""
    discriminator_lr: float = Field(1e-3, gt=0)
    """Its learning rate."""
    gradient_penalty: float = Field(0.1, ge=0)
    """Weight of the squared gradient of its logits at the expert's inputs."""
    weight_penalty: float = Field(0.0, ge=0)
    """Weight of the squared norm of its weights."""

    @classmethod
    def migrate(cls, stored: RawSettings, run_format: int) -> RawSettings:
        return ({"discriminator_entities": True} if run_format < 6 else {}) | super().migrate(stored, run_format)

    def unused(self) -> dict[str, str]:
        needs = super().unused()
        if self.discriminator == "attention":
            needs.pop("heads", None)
        if not self.cloning_share:
            needs["cloning_updates"] = "algo.cloning_share above 0"
        if not self.cloning_share and not self.anchor_updates:
            needs["cloning_lr"] = "algo.cloning_share or algo.anchor_updates above 0"
        return needs

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.discriminator == "attention" and self.discriminator_hidden % self.heads:
            raise ValueError(
                f"algo.discriminator_hidden={self.discriminator_hidden} should be a multiple of algo.heads={self.heads}"
            )
        if self.fresh_episodes > self.expert_episodes:
            raise ValueError(f"algo.fresh_episodes should be at most algo.expert_episodes={self.expert_episodes}")
        if self.normalise_observations:
            raise ValueError(
                "algo.normalise_observations must be false: cloning and the discriminator read raw features"
            )
        return self
