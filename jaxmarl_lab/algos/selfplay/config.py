"""The keys of self-play: PPO's, and those of the opponent pool, of the search and of imitation."""

from typing import Literal

from pydantic import Field

from envs_native.settings import Count, RawSettings
from jaxmarl_lab.algos.on_policy.ppo_config import PPOConfig
from jaxmarl_lab.networks.agents import Kind

TURN_KEYS = (
    *("method", "num_envs", "rollout_steps", "epochs", "minibatches", "hidden", "head_layers", "precision"),
    *("optimiser", "lr", "lr_decay", "max_grad_norm", "gamma", "td_lambda"),
)
"""Those that all methods have."""
SEARCH_KEYS = (
    *("simulations", "play_simulations", "entry_simulations"),
    *("temperature", "stray", "replay_rollouts", "sparring"),
)
IMITATION_KEYS = ("imitation_fraction", "imitation_weight", "ppo_lr")
METHOD_KEYS = {"search": SEARCH_KEYS, "imitation": (*IMITATION_KEYS, "clip", "actions", "first_log_std")}
ALWAYS = {"network": "mlp", "opponents": "mirror"}
"""What those two methods always use."""


class SelfPlayConfig(PPOConfig):
    size_keys = (*PPOConfig.size_keys, "pool_size", "simulations", "play_simulations", "replay_rollouts")
    traced = (*PPOConfig.traced, "stray", "temperature", "imitation_fraction", "imitation_weight", "ppo_lr")

    method: Literal["ppo", "search", "imitation"] = "ppo"
    """PPO against a pool; AlphaZero's search in the env's model; or imitation of the env's teacher, and then PPO."""
    simulations: Count = Field(128, ge=32, le=65_536)
    """With search, the moves that are tried in the model for each decision in training."""
    play_simulations: Count = Field(256, ge=32, le=16_384)
    """Those for each decision in a match."""
    entry_simulations: Count = Field(2048, ge=32, le=16_384)
    """Those for each decision of a submission, which has the time for more."""
    temperature: float = Field(0.05, gt=0)
    """With search, the policy learns each candidate in proportion to exp(its value / this)."""
    sparring: float = Field(0.0, ge=0, le=1)
    """With search, the share of the training games in which the env's scripted sparring partner takes one seat."""
    stray: float = Field(0.05, ge=0, le=1)
    """With search, the share of the moves in training that stray from its choice."""
    replay_rollouts: Count = Field(16, ge=1, le=10_000)
    """With search, the last rollouts that updates draw from."""
    imitation_fraction: float = Field(0.75, gt=0, le=1)
    """With imitation, the share of the schedule before PPO begins."""
    imitation_weight: float = Field(0.03, ge=0)
    """Weight of the teacher's advice beside PPO's loss."""
    ppo_lr: float = Field(1e-4, gt=0)
    """With imitation, the learning rate at which PPO begins."""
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

    @classmethod
    def migrate(cls, stored: RawSettings, run_format: int) -> RawSettings:
        stored = super().migrate(stored, run_format)
        return {"method": "ppo", **stored} if run_format < 7 else stored

    @classmethod
    def implied(cls, given: RawSettings, presets: RawSettings) -> RawSettings:
        """Whoever sets a key that only PPO against a pool has, or subclasses it, asks for that method."""
        own = METHOD_KEYS.get(presets.get("method", "ppo"), ())
        of_ppo = {"target", *cls.model_fields} - {*TURN_KEYS, *own, *SEARCH_KEYS, *IMITATION_KEYS}
        return {"method": "ppo"} if own and "method" not in given and of_ppo & given.keys() else {}

    def unused(self) -> dict[str, str]:
        needs = dict.fromkeys(SEARCH_KEYS, "algo.method=search, and so no key that only ppo has") | dict.fromkeys(
            IMITATION_KEYS, "algo.method=imitation, and so no key that only ppo has"
        )
        if self.method != "ppo":
            used = {
                *TURN_KEYS,
                *METHOD_KEYS[self.method],
                *(key for key in ALWAYS if getattr(self, key) == ALWAYS[key]),
            }
            if self.method == "imitation" and self.imitation_fraction == 1:
                later = {"imitation_weight", "ppo_lr", "clip", "gamma", "td_lambda"}
                needs |= dict.fromkeys(later, "algo.imitation_fraction below 1")
                used -= later
            return {key: needs.get(key, "algo.method=ppo") for key in type(self).model_fields if key not in used}
        needs |= super().unused()
        if self.opponents == "mirror":
            needs |= dict.fromkeys(("pool_size", "learner_share"), "algo.opponents=tenure or pfsp")
        if self.opponents != "tenure":
            needs |= dict.fromkeys(("window", "promotion"), "algo.opponents=tenure")
        if self.opponents != "pfsp":
            needs["pool_additions"] = "algo.opponents=pfsp"
        return needs
