"""Soft actor-critic (Haarnoja et al., 2018) for many agents. ISAC and MASAC differ by what their critics see."""

from collections.abc import Mapping
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Box, Env
from jaxmarl_lab import losses
from jaxmarl_lab.algos.base import Hyper, loss_defaults
from jaxmarl_lab.algos.common import actions
from jaxmarl_lab.algos.common.distributions import Categorical, Distribution, Gaussian, SquashedGaussian
from jaxmarl_lab.algos.common.inputs import View
from jaxmarl_lab.algos.off_policy.actor_critic import ActorCritic, CriticBatch, Focus
from jaxmarl_lab.algos.off_policy.config import SACConfig
from jaxmarl_lab.trees import Logs, Params, take

LOG_STD_RANGE = -5.0, 1.0
FIRST_LEANING = 1.0  # within that range, as a logit: a deviation of about 0.5

Policy = Categorical | SquashedGaussian


class SAC(ActorCritic):
    """`params["temperature"]` is the logarithm of the temperature over `first_temperature`."""

    Config = SACConfig
    config: SACConfig
    rates: ClassVar[Mapping[str, str]] = {**ActorCritic.rates, "temperature": "temperature_lr"}

    def __init__(self, config: SACConfig, env: Env) -> None:
        space = env.spec.action
        super().__init__(config, env, 2 * space.size if isinstance(space, Box) else space.n)

    def policy(self, params: Params, head: Array, view: View, epsilon: Array | None) -> Policy:
        if not isinstance(self.actor.space, Box):
            return Categorical.of(head, view.available)
        mean, leaning = jnp.split(head, 2, -1)
        least, most = LOG_STD_RANGE
        return SquashedGaussian(Gaussian(mean, least + (most - least) * jax.nn.sigmoid(FIRST_LEANING + leaning)))

    def init_params(self, key: Array) -> Params:
        return super().init_params(key) | {"temperature": jnp.zeros(())}

    @loss_defaults
    def loss(self, params: Params, batch: CriticBatch, hyper: Hyper, target: Params) -> tuple[Array, Logs]:
        """The critics' loss, the actor's and the temperature's. None has a gradient in the others' weights."""
        before, after, agent, heir, decision, _ = batch.decisions
        fixed = jax.lax.stop_gradient(params)
        temperature = hyper["first_temperature"] * jnp.exp(fixed["temperature"])
        next_keys, keys = jax.vmap(jax.random.split, out_axes=1)(batch.keys)

        next_policy = self.policy(fixed, self.actor.forward(fixed, None, after, "act").head, after, None)
        after = after._replace(action=actions.encode(self.actor.space, _sample(next_policy, next_keys), after.acting))
        of_heir = take(next_policy, (jnp.arange(len(heir)), heir))
        next_value = self._value(target, self.focus(after, heir), of_heir) + temperature * of_heir.entropy()
        error, logs = self.critic_loss(params, batch, next_value, hyper)

        focus = self.focus(before, agent)
        policy = self.policy(params, self.head(params, focus), focus.view, None)
        if isinstance(policy, SquashedGaussian):
            focus = focus.doing(_sample(policy, keys))
        weight = self.devices.weight(decision.valid)
        q = weight * losses.masked_mean(self._value(fixed, focus, policy), decision.valid)
        entropy = weight * losses.masked_mean(policy.entropy(), decision.valid)
        wanted = self._target_entropy(focus.view, hyper)
        steering = weight * losses.temperature_loss(params["temperature"], policy.entropy(), wanted, decision.valid)
        logs |= {"q": q * batch.unit, "entropy": entropy, "temperature": temperature * batch.unit}
        return error - q - temperature * entropy + steering, logs

    def _value(self, params: Params, focus: Focus, policy: Policy) -> Array:
        """The lower of the critics': at the action in `focus`, or over all that are discrete."""
        if isinstance(policy, Categorical):
            return self.expected_values(params, focus, policy).min(-1)
        return self.values(params, focus).min(-1)

    def _target_entropy(self, view: View, hyper: Hyper) -> Array:
        space = self.actor.space
        if isinstance(space, Box):
            return hyper["target_entropy"] * space.size
        choices = space.n if view.available is None else jnp.maximum(view.available.sum(-1), 1)
        return hyper["target_entropy_share"] * jnp.log(choices)


def _sample(policy: Distribution, keys: Array) -> Array:
    return jax.vmap(type(policy).sample)(policy, keys)
