"""Analytic policy gradients: backpropagate the reward through a differentiable model (Nachkov et al., 2024)."""

from dataclasses import replace
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from pydantic import Field

from envs_native.api import Box, Env, EnvSpec, EnvState, TimeStep
from envs_native.capabilities import Differentiable
from envs_native.settings import Count, InputError
from jaxmarl_lab import rollout
from jaxmarl_lab.algos.base import Clock, Hyper, loss_defaults
from jaxmarl_lab.algos.common import team_parts
from jaxmarl_lab.algos.common.actor import Actor
from jaxmarl_lab.algos.common.learner import ActorAlgorithm
from jaxmarl_lab.algos.common.optim import OPTIMISERS
from jaxmarl_lab.algos.common.team_config import TeamConfig
from jaxmarl_lab.networks.agents import Kind
from jaxmarl_lab.trees import Carry, Logs, OptState, Params, PyTree


class APGConfig(TeamConfig):
    traced: ClassVar[tuple[str, ...]] = ("lr", "lr_decay", "max_grad_norm", "gamma", "weight_decay")

    rollout_steps: Count = Field(50, ge=1, le=100_000)
    """Steps that a gradient runs through. Episodes go on from one rollout to the next."""
    network: Kind = "mlp"
    """The agents' network: mlp; gru, with memory; commnet, g2anet or dgn, with messages; or module:Class."""
    last_action: bool = False
    """Show each agent its previous action."""
    first_log_std: float = Field(-3.0, ge=-5, le=1)
    """The logarithm of the deviation of the noise on the actions in training. It is not learned."""
    gamma: float = Field(1.0, ge=0, le=1)
    """Factor on a gradient for each step that it goes back."""
    max_grad_norm: float | None = Field(1.0, gt=0)
    """Limit on the gradient's norm; null for none."""
    weight_decay: float = Field(0.0, ge=0)
    """Each update takes this share of the learning rate off every weight, as in AdamW."""

    def unused(self) -> dict[str, str]:
        of_values = "td_lambda", "reward", "reward_scale", "shaping_fraction"
        return super().unused() | dict.fromkeys(of_values, "an algorithm that learns values")


class APGState(NamedTuple):
    params: Params
    optimiser: OptState
    copies: rollout.Copies
    key: Array


class _Discounted:
    """`env`, with every gradient multiplied by `gamma` for each step that it goes back."""

    def __init__(self, env: Env, gamma: Array) -> None:
        self.env = env
        self.gamma = gamma
        self.spec = env.spec
        self.reset = env.reset
        self.metrics = env.metrics

    def step(self, key: Array, state: EnvState, action: Array) -> tuple[EnvState, TimeStep]:
        def discounted(leaf: Array) -> Array:
            if not jnp.issubdtype(leaf.dtype, jnp.floating):
                return leaf
            fixed = jax.lax.stop_gradient(leaf)
            return fixed + self.gamma * (leaf - fixed)

        return self.env.step(key, *jax.tree.map(discounted, (state, action)))


class APG(ActorAlgorithm):
    """It learns in the env's model, and acts in the env."""

    Config = APGConfig
    config: APGConfig
    practises = True

    def __init__(self, config: APGConfig, env: Env) -> None:
        if not isinstance(env, Differentiable):
            raise InputError(f"{type(env).__name__} sets spec.differentiable, and has no differentiable().")
        super().__init__(config, env)
        self._model = env.differentiable()
        self._policy = team_parts.StochasticPolicy(config, env.spec)
        network = team_parts.network(config, env.spec, starts_at_zero=True)
        self.actor = Actor(network, team_parts.observer(config, env), self._policy)
        self._in_model = replace(self.actor, observer=team_parts.observer(config, self._model))
        self._optimiser = OPTIMISERS[config.optimiser]
        self.actions = config.actions

    @classmethod
    def misfit(cls, config: APGConfig, spec: EnvSpec) -> str | None:
        if not (spec.differentiable and isinstance(spec.action, Box)):
            return "it follows the gradient of a model of the env, and with these settings the env has none"
        if config.norm == "batch":
            return "it learns as it acts, and so gathers no statistics for algo.norm=batch"
        return team_parts.misfit(config, spec)

    def init_params(self, key: Array) -> Params:
        return self.actor.init(key) | self._policy.init()

    def init(self, key: Array, params: Params, hyper: Hyper) -> APGState:
        key, env_key = jax.random.split(key)
        copies = self.collect_batch(params, env_key, self.config.num_envs)
        return APGState(params, self._optimiser.init(params), copies, key)

    def iterate(self, state: APGState, hyper: Hyper, clock: Clock) -> tuple[APGState, Logs]:
        rate = hyper["lr"] * clock.decay(hyper["lr_decay"])
        key, restart_key = jax.random.split(state.key)
        copies = rollout.restart(self._model, self._in_model.initial_carry, restart_key, state.copies)
        played: PyTree
        gradient, played = self.gradient(self._rolled_out, state.params, copies, hyper)
        logs, copies = played
        size = optax.tree.norm(gradient)
        params, optimiser = self._optimiser.descend(
            state.params, state.optimiser, gradient, rate, hyper.get("max_grad_norm")
        )
        params["agents"] = optax.tree.scale(1 - rate * hyper["weight_decay"], params["agents"])
        return APGState(params, optimiser, copies, key), logs | {"gradient_norm": size, "lr": rate}

    def collect_batch(self, params: Params, key: Array, size: int) -> rollout.Copies:
        """The starts of `size` episodes. The loss plays them."""
        return rollout.start(self._model, self._in_model.initial_carry, key, size)

    @loss_defaults
    def loss(self, params: Params, batch: rollout.Copies, hyper: Hyper, target: Params) -> tuple[Array, Logs]:
        """Minus the mean reward for an agent's step, in a rollout from `batch`."""
        loss, (logs, _) = self._rolled_out(params, batch, hyper)
        return loss, logs

    def _rolled_out(self, params: Params, copies: rollout.Copies, hyper: Hyper) -> tuple[Array, tuple[Logs, PyTree]]:
        params = params | {"log_std": jax.lax.stop_gradient(params["log_std"])}

        def act(keys: Array, carry: Carry, timestep: TimeStep) -> tuple[Carry, Array, None]:
            return *self._in_model.sample(params, None, keys, carry, timestep)[:2], None

        model = _Discounted(self._model, hyper["gamma"])
        copies, trajectory = rollout.collect(model, None, act, copies, self.config.rollout_steps)
        steps = trajectory.timestep
        decided = steps.acting & ~steps.done[..., None]
        reward = jnp.concatenate([steps.reward[1:], copies.timestep.reward[None]])
        loss = -jnp.where(steps.done[..., None], 0.0, reward).sum() / jnp.maximum(decided.sum(), 1)
        return loss, ({"policy_loss": loss, "decisions": decided.sum().astype(float)}, copies)
