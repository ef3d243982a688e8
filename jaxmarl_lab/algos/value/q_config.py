"""The keys of the value-based learners."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from envs_native.settings import Count
from jaxmarl_lab.algos.common.priorities import PRIORITY_TRACED, PriorityKeys
from jaxmarl_lab.algos.common.team_config import TRACED, TeamConfig


class QConfig(TeamConfig, PriorityKeys):
    traced: ClassVar[tuple[str, ...]] = (
        *TRACED,
        "tau",
        "epsilon_start",
        "epsilon_end",
        "epsilon_fraction",
        "opt_weight",
        "nopt_weight",
        *PRIORITY_TRACED,
    )
    size_keys = (*TeamConfig.size_keys, "replay_steps", "batch_size", "updates", "mixer_hidden")

    num_envs: Count = Field(16, ge=1, le=1_000_000)
    """Env copies that each seed steps together."""
    td_lambda: float = Field(0.6, ge=0, le=1)
    """λ of the targets. Above 0 a late reward travels back sooner, but the values include exploration's mistakes."""
    mixer: Literal["none", "vdn", "qmix", "qplex", "qtran", "qtran_alt"] = "qmix"
    """How the agents' values make the team's; with none, each learns alone."""
    mixer_embedding: Count = Field(32, ge=1, le=8192)
    """Width of qmix's mixing layer."""
    mixer_hidden: Count = Field(64, ge=0, le=8192)
    """Hidden width of qmix's hypernetworks (0 makes them linear), and of qplex's and qtran's networks."""
    opt_weight: float = Field(1.0, ge=0)
    """Weight of qtran's loss at the greedy actions."""
    nopt_weight: float = Field(1.0, ge=0)
    """Weight of qtran's loss at the other actions."""
    double_q: bool = True
    """Choose the next action with the online network and value it with the target."""

    replay_steps: Count = Field(130_000, ge=1, le=2_000_000_000)
    """Replay capacity, in env steps; at least one rollout is kept."""
    replay_precision: Literal["float32", "float16"] = "float32"
    """Of the observations in it. float16 halves its size, and keeps three digits of values up to 65,504."""
    warmup_steps: Count = Field(2000, ge=0, le=2_000_000_000)
    """Env steps before the first update."""
    updates: Count = Field(2, ge=1, le=100_000)
    """Gradient steps after each rollout."""
    batch_size: Count = Field(32, ge=1, le=1_000_000)
    """Segments per gradient step; a segment is one copy's rollout."""
    target_every: Count = Field(1, ge=1, le=1_000_000)
    """Gradient steps between moves of the target network."""
    tau: float = Field(0.05, gt=0, le=1)
    """How far it then moves towards the online network; 1 copies."""
    epsilon_start: float = Field(1.0, ge=0, le=1)
    """Probability of a random action at the start."""
    epsilon_end: float = Field(0.05, ge=0, le=1)
    """Probability of a random action once it has fallen."""
    epsilon_fraction: float = Field(0.2, gt=0, le=1)
    """Share of the schedule over which it falls."""

    def unused(self) -> dict[str, str]:
        needs = super().unused()
        if self.mixer != "qmix":
            needs["mixer_embedding"] = "algo.mixer=qmix"
        if self.mixer in ("none", "vdn"):
            needs["mixer_hidden"] = "algo.mixer=qmix, qplex, qtran or qtran_alt"
        if not self.mixer.startswith("qtran"):
            needs |= dict.fromkeys(("opt_weight", "nopt_weight"), "algo.mixer=qtran or qtran_alt")
        return needs

    @model_validator(mode="after")
    def _mixer_fits(self) -> Self:
        if self.reward == "own" and self.mixer != "none":
            raise ValueError(f"algo.mixer={self.mixer} learns a team's value, so algo.reward should be team")
        if self.mixer in ("qplex", "qtran", "qtran_alt") and not self.mixer_hidden:
            raise ValueError(f"algo.mixer={self.mixer} needs algo.mixer_hidden above 0")
        return self


class MavenConfig(QConfig):
    traced = (*QConfig.traced, "diversity_weight", "latent_lr", "latent_entropy")

    latents: Count = Field(16, ge=2, le=1024)
    """Ways of playing, of which one is drawn for each episode."""
    diversity_weight: float = Field(0.01, ge=0)
    """Weight of the discriminator's loss, which makes those ways differ."""
    latent_lr: float = Field(1e-3, ge=0)
    """Learning rate of the policy that draws them."""
    latent_entropy: float = Field(1e-3, ge=0)
    """Weight of that policy's entropy."""

    def unused(self) -> dict[str, str]:
        """Its last layer always reads the agent's index, and its discriminator is `hidden` wide."""
        return {key: need for key, need in super().unused().items() if key not in ("agent_index", "hidden")}
