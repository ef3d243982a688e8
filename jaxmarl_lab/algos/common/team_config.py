"""The keys that the cooperative learners and PPO share."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from envs_native.settings import Count
from jaxmarl_lab.algos.base import AlgorithmConfig
from jaxmarl_lab.networks.agents import KINDS, Kind
from jaxmarl_lab.networks.norms import Norm

TRACED = ("lr", "lr_decay", "max_grad_norm", "gamma", "td_lambda", "reward_scale")


class TeamConfig(AlgorithmConfig):
    """The keys of a `TeamAlgorithm`. A subclass adds its own, and lists the numeric ones in `traced`."""

    traced: ClassVar[tuple[str, ...]] = TRACED
    has_memory: ClassVar[bool] = True
    """The learner reads whole segments, so its network may be recurrent."""
    size_keys: ClassVar[tuple[str, ...]] = (*AlgorithmConfig.size_keys, "hidden")
    continuous_keys = ("first_log_std", "min_std")

    rollout_steps: Count = Field(0, ge=0, le=300_003)
    """Steps that each copy takes between rounds of updates; 0 for one episode and its reset, up to 128."""

    network: Kind = "gru"
    """The agents' network: mlp; gru, with memory; commnet, g2anet or dgn, with messages; or module:Class."""
    hidden: Count = Field(64, ge=1, le=8192)
    """Width of its layers."""
    channels: tuple[Annotated[int, Field(ge=1, le=1024)], ...] = Field((16, 16), max_length=6)
    """Channels of each convolution, where the env shows an image."""
    head_layers: Count = Field(0, ge=0, le=8)
    """Further hidden layers before its output."""
    entity_width: Count = Field(0, ge=0, le=8192)
    """Where the env lists entities, such as units, the width of each one's embedding; 0 reads the features flat."""
    norm: Norm = "none"
    """Normalise the layers before the head: over each layer's units, or over the batch, and then the inputs too."""
    exchanges: Count = Field(1, ge=0, le=8)
    """Rounds of messages in commnet, and layers of attention in dgn."""
    heads: Count = Field(4, ge=1, le=64)
    """Attention heads in dgn."""
    hard_gates: bool = True
    """Whether g2anet gates each message before it attends."""
    attention_limit: float | None = Field(None, ge=0.001, le=1000)
    """Keeps g2anet's attention logits within ± this. About 1 stops them saturating; null for no limit."""
    share_parameters: bool = True
    """One network for all agents; if false each has its own, apart from the layers that pass messages."""
    agent_index: bool = True
    """Tell a shared network which agent it serves, unless the env is anonymous."""
    last_action: bool = True
    """Show each agent its previous action."""
    first_log_std: float = Field(-0.5, ge=-5, le=1)
    """With continuous actions, the logarithm of the policy's deviation at the start."""
    min_std: float = Field(0.0, ge=0, le=0.5)
    """With continuous actions, a floor under the policy's deviation, in units in which the env's range is ±1."""
    actions: Literal["greedy", "sampled"] = "greedy"
    """How evaluation chooses: the best action, or as at the end of training."""

    reward: Literal["team", "own"] = "team"
    """Whose reward an agent learns from."""
    reward_scale: float = Field(1.0, gt=0)
    """Factor on rewards, for learning only."""
    gamma: float = Field(0.99, ge=0, le=1)
    """Discount per env step."""
    td_lambda: float = Field(0.0, ge=0, le=1)
    """λ of the value targets: 0 looks one step ahead, 1 to the end."""
    optimiser: Literal["adam", "rmsprop"] = "adam"
    """RMSprop is that of the papers: decay 0.99, and 1e-8 outside the root."""
    lr: float = Field(1e-3, gt=0)
    """Learning rate at the start."""
    lr_decay: float = Field(0.1, gt=0, le=1)
    """Share of that rate that is left from the schedule's end on; it falls linearly."""
    max_grad_norm: float | None = Field(10.0, gt=0)
    """Limit on the gradient's norm; null for none."""

    def unused(self) -> dict[str, str]:
        needs = {}
        if self.network not in ("commnet", "dgn"):
            needs["exchanges"] = "algo.network=commnet or dgn"
        if self.network != "dgn":
            needs["heads"] = "algo.network=dgn"
        if self.network != "g2anet":
            needs |= dict.fromkeys(("hard_gates", "attention_limit"), "algo.network=g2anet")
        if self.network not in KINDS and not self.head_layers:
            needs["hidden"] = "one of our networks, or algo.head_layers above 0"
        if self.network not in KINDS:
            needs["norm"] = "one of our networks"
        if not self.share_parameters:
            needs["agent_index"] = "algo.share_parameters=true"
        return needs

    def sweepable(self) -> set[str]:
        return super().sweepable() - ({"epsilon_end"} if self.actions == "sampled" else set())  # `act` then reads it

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.network == "dgn" and self.hidden % self.heads:
            raise ValueError(f"algo.hidden={self.hidden} should be a multiple of algo.heads={self.heads}")
        return self
