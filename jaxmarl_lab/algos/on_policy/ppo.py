"""PPO (Schulman et al., 2017) for many agents. IPPO and MAPPO differ by what their critic sees."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Env
from jaxmarl_lab import losses, rollout
from jaxmarl_lab.algos.base import Clock, Hyper, loss_defaults
from jaxmarl_lab.algos.common import team_parts
from jaxmarl_lab.algos.common.actor import Evaluated, PolicyOutput
from jaxmarl_lab.algos.common.epochs import EpochsAlgorithm, Trained
from jaxmarl_lab.algos.common.experience import Segment
from jaxmarl_lab.algos.common.inputs import View
from jaxmarl_lab.algos.common.moments import Moments, standardised
from jaxmarl_lab.algos.on_policy.critics import value_critic
from jaxmarl_lab.algos.on_policy.ppo_config import PPOConfig
from jaxmarl_lab.trees import Hidden, Logs, OptState, Params, PyTree, take, without


class PPOState(NamedTuple):
    params: Params  # the weights, and under "moments" the running statistics that they were trained with
    optimiser: OptState
    critic_hidden: Hidden  # [1, copies, agents, width]
    copies: rollout.Copies
    key: Array


class PPOBatch(NamedTuple):
    """Leaves are [time, copies, ...]."""

    hidden: tuple[Hidden, Hidden]  # of the agents, and of the critic
    view: View
    action: Array
    log_prob: Array
    value: Array
    target: Array
    advantage: Array
    counted: Array
    decided: Array


class PPO(EpochsAlgorithm):
    Config = PPOConfig
    config: PPOConfig

    def __init__(self, config: PPOConfig, env: Env, network: nn.Module | None = None) -> None:
        """A subclass may hand in the agents' `network`."""
        observer = team_parts.observer(config, env, normalise=config.normalise_observations)
        super().__init__(config, env, network, observer, starts_at_zero=True)
        self.critic = value_critic(config, observer)

    def init_params(self, key: Array) -> Params:
        agents_key, critic_key = jax.random.split(key)
        params = self.agent_params(agents_key)
        view = self.blank_view()
        hidden = take(self.actor.blank_hidden(), None)
        action = take(self.initial_carry(None).previous, (None, None))
        states = jax.eval_shape(self.actor.evaluate, params, hidden, view, action).outputs.states
        moments = params.get("moments", {}) | {"value": Moments.start()}
        return params | {"critic": self.critic.init(critic_key, view, states), "moments": moments}

    def init(self, key: Array, params: Params, hyper: Hyper, env: Env | None = None) -> PPOState:
        key, env_key = jax.random.split(key)
        copies = rollout.start(self.env if env is None else env, self.initial_carry, env_key, self.config.num_envs)
        hidden = self.critic.blank_hidden(self.config.num_envs)
        return PPOState(params, self.init_optimiser(without(params, "moments")), hidden, copies, key)

    def init_optimiser(self, weights: Params) -> OptState:
        return self.optimiser.init(weights)

    def iterate(self, state: PPOState, hyper: Hyper, clock: Clock) -> tuple[PPOState, Logs]:
        return self.collect_and_learn(state, hyper, clock)[:2]

    def collect_and_learn(
        self, state: PPOState, hyper: Hyper, clock: Clock, watch: rollout.Watch | None = None, env: Env | None = None
    ) -> tuple[PPOState, Logs, Segment]:
        key, collect_key, order_key = jax.random.split(state.key, 3)
        copies, segment, acted = self.collect(state.params, collect_key, state.copies, watch=watch, env=env)
        state, logs = self.learn(state._replace(copies=copies, key=key), order_key, segment, acted, hyper, clock)
        return state, logs, segment

    def learn(
        self, state: PPOState, order_key: Array, segment: Segment, acted: PolicyOutput, hyper: Hyper, clock: Clock
    ) -> tuple[PPOState, Logs]:
        """The updates from one rollout of `state.params`."""
        rate = hyper["lr"] * clock.decay(hyper["lr_decay"])
        batch, moments, critic_hidden = self.prepare(state.params, state.critic_hidden, segment, acted, hyper)
        first = without(state.params, "moments"), state.optimiser
        (weights, optimiser), logs = self.improve(first, order_key, batch, hyper, rate)
        logs["lr"] = rate
        logs |= self.episode_logs(segment, acted)
        logs["decisions"] = self.devices.sum(batch.decided.sum())
        return PPOState(weights | {"moments": moments}, optimiser, critic_hidden, state.copies, state.key), logs

    def improve(self, first: Trained, key: Array, batch: PPOBatch, hyper: Hyper, rate: Array) -> tuple[Trained, Logs]:
        """All epochs over one `batch`."""
        return self.run_epochs(self.loss, first, key, batch, hyper, rate)

    def copy_axes(self, state: PPOState, devices: int) -> PyTree:
        self.config.check_split(devices)
        return PPOState(params=None, optimiser=None, critic_hidden=1, copies=0, key=None)  # type: ignore[arg-type]

    def prepare(
        self, params: Params, hidden: Hidden, segment: Segment, acted: PolicyOutput, hyper: Hyper
    ) -> tuple[PPOBatch, dict[str, Moments], Hidden]:
        """What the updates read, the statistics with this rollout in them, and the critic's `hidden` after it."""
        config = self.config
        credit = self.credit(segment, hyper)
        view = take(segment.view, slice(-1))
        moments = self.actor.observer.updated_moments(params, view, credit.counted, ~segment.done[:-1], self.devices)
        value, critic_hidden = self.critic.values(params["critic"], hidden, segment.view, acted.states, mode="act")
        in_rewards = moments["value"].restore(value) if config.normalise_values else value
        target = credit.targets(in_rewards[1:], hyper["gamma"], hyper["td_lambda"], hyper["waiting_lambda"])
        advantage = target - in_rewards[:-1]
        if config.normalise_advantages:
            advantage = standardised(advantage, credit.decided, self.devices)
        if config.normalise_values:
            moments["value"] = moments["value"].updated(target, credit.counted, self.devices)
            target = moments["value"].normalise(target)
        assert acted.log_prob is not None
        batch = PPOBatch(
            hidden=(segment.hidden, hidden),
            view=view,
            action=segment.action,
            log_prob=acted.log_prob[:-1],
            value=value[:-1],
            target=target,
            advantage=advantage,
            counted=credit.counted,
            decided=credit.decided,
        )
        return batch, moments, take(critic_hidden, slice(-2, -1))

    def collect_batch(self, params: Params, key: Array, size: int) -> PPOBatch:
        return self.first_batch(params, *self.first_rollout(params, key, size))

    def first_batch(self, params: Params, segment: Segment, acted: PolicyOutput) -> PPOBatch:
        """Of a rollout from fresh starts, where the critic's recurrent state is blank."""
        hidden = self.critic.blank_hidden(segment.done.shape[1])
        return self.prepare(params, hidden, segment, acted, self.config.hyper())[0]

    @loss_defaults
    def loss(self, params: Params, batch: PPOBatch, hyper: Hyper, target: Params) -> tuple[Array, Logs]:
        """The clipped surrogate, plus the critic's loss, less the entropy. It needs no `target`."""
        evaluated = self.actor.evaluate(params, batch.hidden[0], batch.view, batch.action)
        policy_loss, logs = self.policy_loss(evaluated, batch, hyper)
        error = self.value_loss(params, evaluated.outputs.states, batch, hyper)
        return policy_loss + hyper["value_weight"] * error, logs | {"value_loss": error}

    def policy_loss(self, evaluated: Evaluated, batch: PPOBatch, hyper: Hyper) -> tuple[Array, Logs]:
        """The clipped surrogate, less the entropy."""
        surrogate = losses.ppo_loss(evaluated.log_prob, batch.log_prob, batch.advantage, batch.decided, hyper["clip"])
        entropy = losses.masked_mean(evaluated.policy.entropy(), batch.decided)
        change = evaluated.log_prob - batch.log_prob
        kl = losses.masked_mean(jnp.expm1(change) - change, batch.decided)
        decided = self.devices.weight(batch.decided)
        logs = {"policy_loss": decided * surrogate, "entropy": decided * entropy, "kl": decided * kl}
        return logs["policy_loss"] - hyper["entropy_weight"] * logs["entropy"], logs

    def value_loss(self, params: Params, states: Array | None, batch: PPOBatch, hyper: Hyper) -> Array:
        """`states` are those of the agents' network, for a critic that is a head on it."""
        value = self.critic.values(params["critic"], batch.hidden[1], batch.view, states)[0]
        if "value_clip" in hyper:
            error = losses.clipped_value_loss(value, batch.value, batch.target, batch.counted, hyper["value_clip"])
        else:
            error = losses.td_loss(value, batch.target, batch.counted)
        return self.devices.weight(batch.counted) * error
