"""One policy-gradient step on each rollout. REINFORCE, Central-V and COMA differ by their critic alone."""

from typing import Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array
from pydantic import Field, model_validator

from envs_native.api import Discrete, Env, EnvSpec
from envs_native.settings import Count, InputError
from jaxmarl_lab import losses, rollout
from jaxmarl_lab.algos.base import NEEDS_DISCRETE, NEEDS_ONE_TEAM, Clock, Hyper, loss_defaults
from jaxmarl_lab.algos.common import actions
from jaxmarl_lab.algos.common.credit import Credit
from jaxmarl_lab.algos.common.distributions import Categorical, Distribution
from jaxmarl_lab.algos.common.experience import Segment
from jaxmarl_lab.algos.common.inputs import View
from jaxmarl_lab.algos.common.moments import standardised
from jaxmarl_lab.algos.common.team import TeamAlgorithm
from jaxmarl_lab.algos.common.team_config import TRACED, TeamConfig
from jaxmarl_lab.networks import fresh_params
from jaxmarl_lab.networks.interface import Network, beside, with_index
from jaxmarl_lab.networks.layers import MLP, ActionValues
from jaxmarl_lab.trees import Logs, OptState, Params, take, without


class PolicyGradientConfig(TeamConfig):
    traced = (*TRACED, "critic_lr", "tau", "entropy_weight", "epsilon_start", "epsilon_end", "epsilon_fraction")
    size_keys = (*TeamConfig.size_keys, "critic_hidden")
    discrete_keys = ("epsilon_start", "epsilon_end", "epsilon_fraction")

    critic: Literal["none", "central", "coma"] = "none"
    """What evaluates an action: the episode's return, a value of the state, or each agent's counterfactual values."""
    critic_hidden: Count = Field(128, ge=1, le=8192)
    """Width of the critic's two hidden layers."""
    critic_lr: float = Field(3e-3, gt=0)
    """The critic's learning rate at the start."""
    td_lambda: float = Field(0.8, ge=0, le=1)
    """λ of the critic's targets: 0 looks one step ahead, 1 to the end."""
    target_every: Count = Field(1, ge=1, le=1_000_000)
    """Gradient steps between moves of the target critic."""
    tau: float = Field(0.1, gt=0, le=1)
    """How far it then moves towards the online critic; 1 copies."""
    baseline: bool = True
    """Without a critic, subtract the other copies' mean return from the same slot on."""
    normalise_advantages: bool = True
    """Give each rollout's advantages mean 0 and deviation 1."""
    entropy_weight: float = Field(0.01, ge=0)
    """Weight of the policy's entropy."""
    epsilon_start: float = Field(0.1, ge=0, le=1)
    """Share of a discrete policy that is spread evenly over its actions at the start."""
    epsilon_end: float = Field(0.02, ge=0, le=1)
    """That share once it has fallen."""
    epsilon_fraction: float = Field(0.2, gt=0, le=1)
    """Share of the schedule over which it falls."""

    def unused(self) -> dict[str, str]:
        if self.critic != "none":
            return super().unused() | {"baseline": "algo.critic=none"}
        of_critic = "critic_hidden", "critic_lr", "td_lambda", "target_every", "tau"
        return super().unused() | dict.fromkeys(of_critic, "algo.critic=central or coma")

    @model_validator(mode="after")
    def _critic_fits(self) -> Self:
        if self.reward == "own" and self.critic == "central":
            raise ValueError("algo.critic=central learns a team's value, so algo.reward should be team")
        return self


class PolicyGradientState(NamedTuple):
    params: Params
    target: Params  # of the critic
    optimisers: tuple[OptState, OptState]  # of the actor, and of the critic
    copies: rollout.Copies
    key: Array


class PolicyGradientBatch(NamedTuple):
    segment: Segment
    action: Array  # [T + 1] with one drawn for the last timestep too, for COMA to bootstrap from
    epsilon: Array  # that it was collected with


class PolicyGradient(TeamAlgorithm):
    Config = PolicyGradientConfig
    config: PolicyGradientConfig

    def __init__(self, config: PolicyGradientConfig, env: Env) -> None:
        if config.critic == "none" and not config.rollout_steps:
            limits = 1 if env.spec.min_steps >= env.spec.max_steps else 3  # or few first steps would be sure to count
            config = config.model_copy(update={"rollout_steps": limits * (env.spec.max_steps + 1)})
        super().__init__(config, env, starts_at_zero=True)
        width = config.critic_hidden
        critics = {
            "none": None,
            "central": MLP((width, width, 1)),
            "coma": ActionValues(width, actions.width(env.spec.action)),
        }
        self.critic: Network = critics[config.critic]

    @classmethod
    def misfit(cls, config: PolicyGradientConfig, spec: EnvSpec) -> str | None:
        if config.critic == "coma" and not isinstance(spec.action, Discrete):
            return NEEDS_DISCRETE
        return NEEDS_ONE_TEAM if config.critic == "central" and spec.num_teams > 1 else super().misfit(config, spec)

    def init_params(self, key: Array) -> Params:
        agents_key, critic_key = jax.random.split(key)
        params = self.agent_params(agents_key)
        view = self.blank_view()
        if self.critic:
            params["critic"] = fresh_params(
                self.critic, critic_key, self.critic_inputs(view, jnp.zeros(view.acting.shape, int))
            )
        return params

    def init(self, key: Array, params: Params, hyper: Hyper) -> PolicyGradientState:
        config = self.config
        longest = self.env.spec.max_steps
        if not self.critic and config.rollout_steps <= longest:
            raise InputError(
                f"Without a critic whole episodes are needed, so algo.rollout_steps={config.rollout_steps} should be "
                f"above the env's limit of {longest} steps, or 0."
            )
        key, env_key = jax.random.split(key)
        copies = rollout.start(self.env, self.initial_carry, env_key, config.num_envs)
        optimisers = (
            self.optimiser.init(without(params, "critic")),
            self.critic and self.optimiser.init(params["critic"]),
        )
        return PolicyGradientState(params, params.get("critic"), optimisers, copies, key)

    def iterate(self, state: PolicyGradientState, hyper: Hyper, clock: Clock) -> tuple[PolicyGradientState, Logs]:
        epsilon = self.epsilon(hyper, clock)
        decay = clock.decay(hyper["lr_decay"])
        limit = hyper.get("max_grad_norm")
        key, collect_key = jax.random.split(state.key)
        copies, segment, acted = self.collect(state.params, collect_key, state.copies, epsilon)
        batch = PolicyGradientBatch(segment, acted.action, epsilon)
        gradient, logs = self.gradient(self.loss, state.params, batch, hyper, {"critic": state.target})
        for_actor, for_critic = state.optimisers
        target = state.target
        params, for_actor = self.optimiser.descend(
            without(state.params, "critic"), for_actor, without(gradient, "critic"), decay * hyper["lr"], limit
        )
        if self.critic:
            params["critic"], for_critic = self.optimiser.descend(
                state.params["critic"], for_critic, gradient["critic"], decay * hyper["critic_lr"], limit
            )
            due = (clock.step // self.config.steps_per_iteration + 1) % self.config.target_every == 0
            target = optax.incremental_update(params["critic"], target, due * hyper["tau"])
        logs |= self.episode_logs(segment, acted) | {"epsilon": epsilon, "lr": decay * hyper["lr"]}
        return PolicyGradientState(params, target, (for_actor, for_critic), copies, key), logs

    def collect_batch(self, params: Params, key: Array, size: int) -> PolicyGradientBatch:
        segment, acted = self.first_rollout(params, key, size)
        return PolicyGradientBatch(segment, acted.action, jnp.asarray(self.config.epsilon_end))

    @loss_defaults
    def loss(self, params: Params, batch: PolicyGradientBatch, hyper: Hyper, target: Params) -> tuple[Array, Logs]:
        """The policy's loss plus the critic's. `target` holds the lagging critic."""
        segment, action, epsilon = batch
        credit = self.credit(segment, hyper)
        view = segment.view
        log_prob, now, _ = self.actor.evaluate(params, segment.hidden, take(view, slice(-1)), segment.action, epsilon)
        mask = credit.decided
        logs = {}
        if self.critic:
            advantage, logs["value_loss"] = self._critic_terms(
                params["critic"], target["critic"], view, action, now, credit, hyper
            )
        else:
            advantage, mask = self._returns(view, credit, hyper)
        advantage = jnp.broadcast_to(advantage, mask.shape)
        if self.config.normalise_advantages:
            advantage = standardised(advantage, mask)
        logs["policy_loss"] = losses.policy_gradient_loss(log_prob, advantage, mask)
        logs["entropy"] = losses.masked_mean(now.entropy(), mask)
        return logs["policy_loss"] - hyper["entropy_weight"] * logs["entropy"] + logs.get("value_loss", 0.0), logs

    def critic_inputs(self, view: View, action: Array) -> Array:
        if self.config.critic == "central":
            return view.state
        assert view.previous is not None
        *lead, agents = action.shape
        previous = actions.encode(self.actor.space, view.previous, view.present)
        current = actions.encode(self.actor.space, action, view.present)
        others = (current[..., None, :, :] * (1 - jnp.eye(agents))[..., None]).reshape(*lead, agents, -1)
        shared = jnp.concatenate([view.state, previous.reshape(*lead, -1)], -1)
        return beside(shared, with_index(jnp.concatenate([view.features, others], -1)))

    def _critic_terms(
        self,
        weights: Params,
        target: Params,
        view: View,
        action: Array,
        policy: Distribution,
        credit: Credit,
        hyper: Hyper,
    ) -> tuple[Array, Array]:
        """The advantages, and the critic's loss."""
        inputs = self.critic_inputs(view, action)
        value = self.critic.apply(weights, inputs[:-1])
        next_value = self.critic.apply(target, inputs[1:])
        advantage = None
        if self.config.critic == "coma":
            assert isinstance(policy, Categorical)
            advantage = losses.counterfactual_advantage(value, jnp.exp(policy.log_p), action[:-1])
            value = losses.chosen(value, action[:-1])
            next_value = losses.chosen(next_value, action[1:])
        returns = credit.targets(next_value, hyper["gamma"], hyper["td_lambda"])
        return returns - value if advantage is None else advantage, losses.td_loss(
            value, returns, credit.mask_for(value)
        )

    def _returns(self, view: View, credit: Credit, hyper: Hyper) -> tuple[Array, Array]:
        """Monte Carlo advantages, and the steps that count: those whose episode was sure to end within the segment.

        To count the episodes that happened to end would favour the actions that shorten them.
        """
        assert view.age is not None
        steps = len(credit.reward)
        sure = jnp.arange(steps)[:, None] + self.env.spec.max_steps - view.age[:-1] <= steps
        mask = credit.decided & sure[..., None]
        returns = jnp.where(mask, credit.targets(jnp.zeros_like(credit.reward), hyper["gamma"], 1.0), 0.0)
        if self.config.baseline:
            returns -= (returns.sum(1, keepdims=True) - returns) / jnp.maximum(mask.sum(1, keepdims=True) - mask, 1)
        return returns, mask
