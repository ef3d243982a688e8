"""The update schedule of the learners without a replay: passes over one rollout, in minibatches of env copies."""

from collections.abc import Callable
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array
from pydantic import Field, model_validator

from envs_native.settings import Count, InputError
from jaxmarl_lab.algos.base import Hyper
from jaxmarl_lab.algos.common import team_parts
from jaxmarl_lab.algos.common.team import TeamAlgorithm
from jaxmarl_lab.algos.common.team_config import TeamConfig
from jaxmarl_lab.networks.agents import Kind
from jaxmarl_lab.trees import Batch, Logs, OptState, Params, take

Trained = tuple[Params, OptState]
Loss = Callable[[Params, Batch, Hyper], tuple[Array, Logs]]


class EpochsConfig(TeamConfig):
    num_envs: Count = Field(64, ge=1, le=1_000_000)
    """Env copies that each seed steps together."""
    rollout_steps: Count = Field(32, ge=0, le=100_001)
    """Steps that each copy takes between rounds of updates; 0 for one episode and its reset, up to 128."""
    network: Kind = "mlp"
    """The agents' network: mlp; gru, with memory; commnet, g2anet or dgn, with messages; or module:Class."""
    epochs: Count = Field(4, ge=1, le=1000)
    """Passes over each rollout."""
    minibatches: Count = Field(4, ge=1, le=100_000)
    """Gradient steps per pass; the env copies are divided between them."""
    normalise_observations: bool = False
    """Give each feature, and the global state, a running mean of 0 and deviation of 1; the policy keeps these."""

    @model_validator(mode="after")
    def _minibatches_fit(self) -> Self:
        if self.num_envs % self.minibatches:
            raise ValueError(
                f"algo.num_envs={self.num_envs} should be a multiple of algo.minibatches={self.minibatches}"
            )
        return self

    def check_split(self, devices: int) -> None:
        if self.num_envs % (devices * self.minibatches):
            raise InputError(
                f"algo.num_envs={self.num_envs} should be a multiple of "
                f"devices × algo.minibatches = {devices * self.minibatches}"
            )


class EpochsAlgorithm(TeamAlgorithm):
    config: EpochsConfig

    @property
    def gains_from_split(self) -> bool:
        return team_parts.gains_from_split(self.config, self.env.spec, self.config.num_envs // self.config.minibatches)

    def run_epochs(
        self, loss: Loss, first: Trained, key: Array, batch: Batch, hyper: Hyper, rate: Array
    ) -> tuple[Trained, Logs]:
        """A gradient step on each minibatch of `batch`, whose leaves are [time, copies, ...]; and the mean logs."""

        def update(trained: Trained, chosen: Array) -> tuple[Trained, Logs]:
            gradient, logs = self.gradient(loss, trained[0], take(batch, (slice(None), chosen)), hyper)
            return self.optimiser.descend(*trained, gradient, rate, hyper.get("max_grad_norm")), logs

        last, logs = jax.lax.scan(update, first, self._minibatches(key))
        return last, {name: values.mean() for name, values in logs.items()}

    def _minibatches(self, key: Array) -> Array:
        """[epochs × minibatches, size] this device's copies in each.

        Each run of `minibatches` neighbouring copies is dealt out at random, so any number of devices gives the same.
        """
        config = self.config
        shape = config.num_envs // config.minibatches, config.epochs, config.minibatches
        dealt = self.devices.own(jax.random.uniform(key, shape)).argsort(-1)
        return (dealt.reshape(len(dealt), -1) + config.minibatches * jnp.arange(len(dealt))[:, None]).T
