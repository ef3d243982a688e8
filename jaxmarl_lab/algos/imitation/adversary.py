"""The discriminator's side of GAIL: what it reads, how it learns, and its reward."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from envs_native.api import EnvSpec
from jaxmarl_lab import losses
from jaxmarl_lab.algos.base import Hyper
from jaxmarl_lab.algos.common import actions
from jaxmarl_lab.algos.common.moments import Moments
from jaxmarl_lab.algos.common.optim import ADAM
from jaxmarl_lab.algos.imitation.config import MAGAILConfig
from jaxmarl_lab.algos.imitation.demonstrations import Gradient, Transitions
from jaxmarl_lab.networks import fresh_params
from jaxmarl_lab.networks.discriminator import Discriminator
from jaxmarl_lab.networks.entities import outside
from jaxmarl_lab.trees import Logs, OptState, Params

Draw = Callable[[Array], Transitions]


class Adversary:
    """Its params are the network's "weights", and the running "moments" of its inputs."""

    def __init__(self, config: MAGAILConfig, spec: EnvSpec, gradient: Gradient) -> None:
        self._space = spec.action
        self._unread = () if config.discriminator_entities else spec.entities
        self._config = config
        self._gradient = gradient
        heads = config.heads if config.discriminator == "attention" else 0
        self._network = Discriminator(config.discriminator_hidden, heads)

    def init_params(self, key: Array, example: Transitions) -> Params:
        inputs = self._inputs(example)
        weights = fresh_params(self._network, key, inputs, example.decided)
        return {"weights": weights, "moments": Moments.start(inputs.shape[-1:])}

    def init_optimiser(self, params: Params) -> OptState:
        return ADAM.init(params["weights"])

    def reward(self, params: Params, steps: Transitions) -> Array:
        logits = self._logits(params["weights"], self._scaled(params["moments"], steps), steps.decided)
        return jnp.where(steps.decided, losses.gail_reward(logits), 0.0)

    def learn(
        self, params: Params, optimiser: OptState, key: Array, policy: Draw, expert: Draw, hyper: Hyper
    ) -> tuple[Params, OptState, Logs]:
        keys = jax.random.split(key, (1 + self._config.discriminator_updates, 2))
        both = jax.tree.map(lambda *sides: jnp.concatenate(sides), policy(keys[0, 0]), expert(keys[0, 1]))
        moments = params["moments"].updated(self._inputs(both), both.decided)

        def update(carry: tuple[Params, OptState], keys: Array) -> tuple[tuple[Params, OptState], Logs]:
            gradient, logs = self._gradient(self._loss, carry[0], moments, policy(keys[0]), expert(keys[1]), hyper)
            return ADAM.descend(*carry, gradient, hyper["discriminator_lr"]), logs

        (weights, optimiser), logs = jax.lax.scan(update, (params["weights"], optimiser), keys[1:])
        return {"weights": weights, "moments": moments}, optimiser, jax.tree.map(jnp.mean, logs)

    def loss(self, params: Params, policy: Transitions, expert: Transitions, hyper: Hyper) -> tuple[Array, Logs]:
        return self._loss(params["weights"], jax.lax.stop_gradient(params["moments"]), policy, expert, hyper)

    def _loss(
        self, weights: Params, moments: Moments, policy: Transitions, expert: Transitions, hyper: Hyper
    ) -> tuple[Array, Logs]:
        fake = self._logits(weights, self._scaled(moments, policy), policy.decided)
        real, back = jax.vjp(
            lambda inputs: self._logits(weights, inputs, expert.decided), self._scaled(moments, expert)
        )
        error = losses.gail_loss(fake, policy.decided, real, expert.decided)
        penalty = losses.gradient_penalty(back(expert.decided.astype(real.dtype))[0], expert.decided)
        size = optax.tree.norm(weights, squared=True)
        return error + hyper["gradient_penalty"] * penalty + hyper["weight_penalty"] * size, {
            "discriminator_loss": error,
            "policy_accuracy": losses.masked_mean(fake <= 0, policy.decided),
            "expert_accuracy": losses.masked_mean(real > 0, expert.decided),
        }

    def _logits(self, weights: Params, inputs: Array, mask: Array) -> Array:
        logits: Any = self._network.apply(weights, inputs, mask)
        return logits

    def _scaled(self, moments: Moments, steps: Transitions) -> Array:
        return moments.clipped(self._inputs(steps))

    def _inputs(self, steps: Transitions) -> Array:
        """The next state comes as a change, which the normaliser can then bring up to the size of the rest."""
        features = outside(steps.view.features, self._unread)
        if self._config.discriminate == "next_state":
            return jnp.concatenate([features, outside(steps.next_features, self._unread) - features], -1)
        return jnp.concatenate([features, actions.encode(self._space, steps.action, steps.decided)], -1)
