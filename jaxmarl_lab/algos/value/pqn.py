"""PQN (Gallici et al., 2024): Q(λ) over many envs, with normalised layers in place of a replay and a target network."""

from typing import ClassVar, Literal, NamedTuple, Self

import jax
from jax import Array
from pydantic import Field, model_validator

from envs_native.api import Discrete, Env, EnvSpec
from envs_native.settings import Count
from jaxmarl_lab import losses, rollout
from jaxmarl_lab.algos.base import NEEDS_DISCRETE, NEEDS_ONE_TEAM, Clock, Hyper, loss_defaults
from jaxmarl_lab.algos.common import team_parts
from jaxmarl_lab.algos.common.distributions import EpsilonGreedy
from jaxmarl_lab.algos.common.epochs import EpochsAlgorithm, EpochsConfig
from jaxmarl_lab.algos.common.experience import Segment
from jaxmarl_lab.algos.common.inputs import View
from jaxmarl_lab.algos.common.team_config import TRACED
from jaxmarl_lab.networks import mixers
from jaxmarl_lab.networks.interface import Network
from jaxmarl_lab.networks.mixers import Team
from jaxmarl_lab.networks.norms import Norm
from jaxmarl_lab.trees import Logs, OptState, Params, PyTree, take, without


class PQNConfig(EpochsConfig):
    traced: ClassVar[tuple[str, ...]] = (*TRACED, "epsilon_start", "epsilon_end", "epsilon_fraction")

    mixer: Literal["none", "vdn"] = "vdn"
    """The team's value is the sum of the agents'; with none, each learns alone."""
    norm: Norm = "layer"
    """Normalise the layers, which keeps the values from running away: over their units, or over the batch."""
    dueling: bool = True
    """Learn an action's value as one that all actions share, plus its advantage."""
    epochs: Count = Field(2, ge=1, le=1000)
    """Passes over each rollout."""
    minibatches: Count = Field(8, ge=1, le=100_000)
    """Gradient steps per pass; the env copies are divided between them."""
    td_lambda: float = Field(0.7, ge=0, le=1)
    """λ of the targets. Above 0 a late reward travels back sooner, but the values include exploration's mistakes."""
    max_grad_norm: float | None = Field(1.0, gt=0)
    """Limit on the gradient's norm; null for none."""
    epsilon_start: float = Field(1.0, ge=0, le=1)
    """Probability of a random action at the start."""
    epsilon_end: float = Field(0.05, ge=0, le=1)
    """Probability of a random action once it has fallen."""
    epsilon_fraction: float = Field(0.1, gt=0, le=1)
    """Share of the schedule over which it falls."""

    @model_validator(mode="after")
    def _mixer_fits(self) -> Self:
        if self.reward == "own" and self.mixer != "none":
            raise ValueError(f"algo.mixer={self.mixer} learns a team's value, so algo.reward should be team")
        return self


class PQNState(NamedTuple):
    params: Params
    optimiser: OptState
    copies: rollout.Copies
    key: Array


class PQN(EpochsAlgorithm):
    Config = PQNConfig
    config: PQNConfig

    def __init__(self, config: PQNConfig, env: Env) -> None:
        observer = team_parts.observer(config, env, normalise=config.normalise_observations)
        super().__init__(config, env, observer=observer, starts_at_zero=True, dueling=config.dueling)
        self.mixer: Network = mixers.Sum() if config.mixer == "vdn" else mixers.Independent()

    @classmethod
    def misfit(cls, config: PQNConfig, spec: EnvSpec) -> str | None:
        if not isinstance(spec.action, Discrete):
            return NEEDS_DISCRETE
        return NEEDS_ONE_TEAM if config.mixer != "none" and spec.num_teams > 1 else super().misfit(config, spec)

    def policy(self, params: Params, head: Array, view: View, epsilon: Array | None) -> EpsilonGreedy:
        return EpsilonGreedy.of(head, view.available, epsilon)

    def init_params(self, key: Array) -> Params:
        return self.agent_params(key)

    def init(self, key: Array, params: Params, hyper: Hyper) -> PQNState:
        key, env_key = jax.random.split(key)
        copies = rollout.start(self.env, self.initial_carry, env_key, self.config.num_envs)
        return PQNState(params, self.optimiser.init(without(params, "moments")), copies, key)

    def iterate(self, state: PQNState, hyper: Hyper, clock: Clock) -> tuple[PQNState, Logs]:
        key, collect_key, order_key = jax.random.split(state.key, 3)
        epsilon = self.epsilon(hyper, clock)
        rate = hyper["lr"] * clock.decay(hyper["lr_decay"])
        copies, segment, acted = self.collect(state.params, collect_key, state.copies, epsilon)
        first = without(state.params, "moments"), state.optimiser
        (params, optimiser), logs = self.run_epochs(self.loss, first, order_key, segment, hyper, rate)
        if self.config.normalise_observations:
            view, done = take((segment.view, segment.done), slice(-1))
            params["moments"] = self.actor.observer.updated_moments(
                state.params, view, view.present, ~done, self.devices
            )
        logs |= {"epsilon": epsilon, "lr": rate} | self.episode_logs(segment, acted)
        return PQNState(params, optimiser, copies, key), logs

    def copy_axes(self, state: PQNState, devices: int) -> PyTree:
        self.config.check_split(devices)
        return PQNState._make(0 if name == "copies" else None for name in state._fields)

    @loss_defaults
    def loss(self, params: Params, batch: Segment, hyper: Hyper, target: Params) -> tuple[Array, Logs]:
        """The TD error of the mixed value. Its Q(λ) targets come from the same pass, so it needs no `target`."""
        view = batch.view
        outputs = self.actor.forward(params, batch.hidden, view)
        team = Team(outputs.head, outputs.states, view.present, view.state, view.available)
        now = take(team, slice(-1))
        following = take(team, slice(1, None))
        best = losses.greedy_action(following.q, following.available)
        credit = self.credit(batch, hyper)
        returns = credit.targets(self.mixer.apply({}, following, best), hyper["gamma"], hyper["td_lambda"])
        value = self.mixer.apply({}, now, batch.action)
        mask = credit.mask_for(value)
        error = self.devices.weight(mask) * losses.td_loss(value, returns, mask)
        return error, {
            "td_loss": error,
            "q": self.devices.masked_mean(losses.chosen(now.q, batch.action), credit.counted),
        }
