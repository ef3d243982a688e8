"""DDPG (Lillicrap et al., 2016) with one actor shared by all agents. With a central critic it is MADDPG."""

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Box, Discrete, Env, EnvSpec, TimeStep
from jaxmarl_lab import losses
from jaxmarl_lab.algos.base import Clock, Hyper, loss_defaults
from jaxmarl_lab.algos.common import actions
from jaxmarl_lab.algos.common.actor import Sampled
from jaxmarl_lab.algos.common.distributions import Categorical, Deterministic
from jaxmarl_lab.algos.common.experience import Behaviour
from jaxmarl_lab.algos.common.inputs import PolicyCarry, View
from jaxmarl_lab.algos.common.off_policy import OffPolicyState
from jaxmarl_lab.algos.off_policy import noise
from jaxmarl_lab.algos.off_policy.actor_critic import ActorCritic, CriticBatch
from jaxmarl_lab.algos.off_policy.config import DDPGConfig
from jaxmarl_lab.trees import Logs, Params


class DDPG(ActorCritic):
    Config = DDPGConfig
    config: DDPGConfig

    def __init__(self, config: DDPGConfig, env: Env) -> None:
        super().__init__(config, env, actions.width(env.spec.action))

    @classmethod
    def misfit(cls, config: DDPGConfig, spec: EnvSpec) -> str | None:
        if isinstance(spec.action, Discrete) and config.critic == "local":
            return "it needs continuous actions, and these are discrete"
        return None

    def policy(self, params: Params, head: Array, view: View, epsilon: Array | None) -> Categorical | Deterministic:
        if isinstance(self.actor.space, Box):
            return Deterministic(jnp.tanh(head))
        return Categorical.of(head, view.available)

    def behaviour(self, params: Params, hyper: Hyper, epsilon: Array | None) -> Behaviour:
        """A discrete action is drawn. A continuous one gets Ornstein-Uhlenbeck noise, which `carry.episode` holds."""
        if isinstance(self.actor.space, Discrete) or epsilon is None:
            return super().behaviour(params, hyper, epsilon)
        theta = hyper["noise_theta"]
        sigma = hyper["noise_sigma"]

        def initial_carry(key: Array) -> PolicyCarry:
            carry = self.initial_carry(key)
            return carry._replace(episode=noise.stationary_noise(key, carry.previous.shape, theta, sigma))

        def sample(keys: Array, carry: PolicyCarry, timestep: TimeStep) -> Sampled:
            carry, view = self.actor.observe(params, None, carry, timestep)
            carry = carry._replace(
                episode=jax.vmap(noise.next_noise, (0, 0, None, None))(keys, carry.episode, theta, sigma)
            )
            _, output = self.actor.choose(params, None, None, carry, view)
            action = noise.perturbed(output.action, 2 * epsilon * carry.episode)
            return self.actor.commit(carry, view, output._replace(action=action))

        return Behaviour(initial_carry, sample)

    def iterate(self, state: OffPolicyState, hyper: Hyper, clock: Clock) -> tuple[OffPolicyState, Logs]:
        state, logs = super().iterate(state, hyper, clock)
        if isinstance(self.actor.space, Discrete):
            del logs["epsilon"]
        return state, logs

    @loss_defaults
    def loss(self, params: Params, batch: CriticBatch, hyper: Hyper, target: Params) -> tuple[Array, Logs]:
        """The critic's loss plus the actor's; neither has a gradient in the other's weights."""
        before, after, agent, heir, decision, _ = batch.decisions
        next_policy = self.policy(target, self.actor.forward(target, None, after).head, after, None)
        after = after._replace(action=actions.encode(self.actor.space, next_policy.mode(), after.acting))
        error, logs = self.critic_loss(params, batch, self.values(target, self.focus(after, heir)).min(-1), hyper)

        focus = self.focus(before, agent)
        head = self.head(params, focus)
        policy = self.policy(params, head, focus.view, None)
        fixed = jax.lax.stop_gradient(params)
        if isinstance(policy, Deterministic):
            values = self.values(fixed, focus.doing(policy.action))
        else:
            values = self.expected_values(fixed, focus, policy)
        weight = self.devices.weight(decision.valid)
        q = weight * losses.masked_mean(values[:, 0], decision.valid)
        saturation = weight * losses.masked_mean(head**2, decision.valid)
        loss = error - q + hyper["saturation_weight"] * saturation
        return loss, logs | {"q": q * batch.unit, "saturation": saturation}
