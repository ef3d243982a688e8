"""The discriminator's side of GAIL: what it reads, how it learns, and what it pays."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxmarl_lab import losses
from jaxmarl_lab.algos.base import Hyper
from jaxmarl_lab.algos.common.moments import Moments
from jaxmarl_lab.algos.common.optim import ADAM
from jaxmarl_lab.algos.imitation.config import MAGAILConfig
from jaxmarl_lab.algos.imitation.demonstrations import Transitions
from jaxmarl_lab.algos.on_policy.ppo import FEATURE_LIMIT
from jaxmarl_lab.networks import fresh_params
from jaxmarl_lab.networks.discriminator import Discriminator

Draw = Callable[[Array], Transitions]


class Adversary:
    """Its params are the network's "weights", and the running "moments" of its inputs."""

    def __init__(self, config: MAGAILConfig, gradient: Callable[..., Any]) -> None:
        self._config, self._gradient = config, gradient
        heads = config.heads if config.discriminator == "attention" else 0
        self._network = Discriminator(config.discriminator_hidden, heads)

    def init_params(self, key: Array, example: Transitions) -> Any:
        inputs = self._inputs(example)
        weights = fresh_params(self._network, key, inputs, example.decided)
        return {"weights": weights, "moments": Moments.start(inputs.shape[-1:])}

    def init_optimiser(self, params: Any) -> Any:
        return ADAM.init(params["weights"])

    def reward(self, params: Any, steps: Transitions) -> Array:
        logits = self._logits(params["weights"], self._scaled(params["moments"], steps), steps.decided)
        return jnp.where(steps.decided, losses.gail_reward(logits), 0.0)

    def learn(
        self, params: Any, optimiser: Any, key: Array, policy: Draw, expert: Draw, hyper: Hyper
    ) -> tuple[Any, Any, dict[str, Array]]:
        keys = jax.random.split(key, (1 + self._config.discriminator_updates, 2))
        both = jax.tree.map(lambda *sides: jnp.concatenate(sides), policy(keys[0, 0]), expert(keys[0, 1]))
        moments = params["moments"].updated(self._inputs(both), both.decided)

        def update(carry: tuple[Any, Any], keys: Array) -> tuple[tuple[Any, Any], dict[str, Array]]:
            gradient, logs = self._gradient(self._loss, carry[0], moments, policy(keys[0]), expert(keys[1]), hyper)
            return ADAM.descend(*carry, gradient, hyper["discriminator_lr"]), logs

        (weights, optimiser), logs = jax.lax.scan(update, (params["weights"], optimiser), keys[1:])
        return {"weights": weights, "moments": moments}, optimiser, jax.tree.map(jnp.mean, logs)

    def loss(
        self, params: Any, policy: Transitions, expert: Transitions, hyper: Hyper
    ) -> tuple[Array, dict[str, Array]]:
        return self._loss(params["weights"], jax.lax.stop_gradient(params["moments"]), policy, expert, hyper)

    def _loss(
        self, weights: Any, moments: Moments, policy: Transitions, expert: Transitions, hyper: Hyper
    ) -> tuple[Array, dict[str, Array]]:
        fake = self._logits(weights, self._scaled(moments, policy), policy.decided)
        real, back = jax.vjp(
            lambda inputs: self._logits(weights, inputs, expert.decided), self._scaled(moments, expert)
        )
        error = losses.gail_loss(fake, policy.decided, real, expert.decided)
        steepness = losses.gradient_penalty(back(expert.decided.astype(real.dtype))[0], expert.decided)
        size = optax.tree.norm(weights, squared=True)
        return error + hyper["gradient_penalty"] * steepness + hyper["weight_penalty"] * size, {
            "discriminator_loss": error,
            "policy_accuracy": losses.masked_mean(fake <= 0, policy.decided),
            "expert_accuracy": losses.masked_mean(real > 0, expert.decided),
        }

    def _logits(self, weights: Any, inputs: Array, mask: Array) -> Array:
        logits: Any = self._network.apply(weights, inputs, mask)
        return logits

    def _scaled(self, moments: Moments, steps: Transitions) -> Array:
        return jnp.clip(moments.normalise(self._inputs(steps)), -FEATURE_LIMIT, FEATURE_LIMIT)

    def _inputs(self, steps: Transitions) -> Array:
        """The next state comes as a change, which the normaliser can then bring up to the size of the rest."""
        features, available = steps.view.features, steps.view.available
        if self._config.discriminate == "next_state":
            return jnp.concatenate([features, steps.next_features - features], -1)
        action = (
            jnp.clip(steps.action, -1, 1) if available is None else jax.nn.one_hot(steps.action, available.shape[-1])
        )
        return jnp.concatenate([features, action], -1)
