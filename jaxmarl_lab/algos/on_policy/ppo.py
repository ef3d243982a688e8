"""PPO (Schulman et al., 2017) for many agents. IPPO and MAPPO differ by what their critic sees."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Env
from envs_native.settings import InputError
from jaxmarl_lab import losses, rollout
from jaxmarl_lab.algos.base import Clock, Hyper, loss_defaults
from jaxmarl_lab.algos.common import team_parts
from jaxmarl_lab.algos.common.actor import PolicyOutput
from jaxmarl_lab.algos.common.experience import Segment
from jaxmarl_lab.algos.common.inputs import View
from jaxmarl_lab.algos.common.moments import Moments, standardised
from jaxmarl_lab.algos.common.team import TeamAlgorithm
from jaxmarl_lab.algos.on_policy.ppo_config import PPOConfig
from jaxmarl_lab.networks import statistics
from jaxmarl_lab.networks.interface import Inputs, Network, beside
from jaxmarl_lab.networks.layers import MLP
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


class PPO(TeamAlgorithm):
    Config = PPOConfig
    config: PPOConfig

    def __init__(self, config: PPOConfig, env: Env, network: nn.Module | None = None) -> None:
        """A subclass may hand in the agents' `network`."""
        observer = team_parts.observer(config, env, normalise=config.normalise_observations)
        super().__init__(config, env, network, observer, starts_at_zero=True)
        ours = team_parts.network(config, env.spec, starts_at_zero=True)
        self.critic: Network = ours.clone(outputs=1)
        self._critic_hidden = ours.initial_hidden
        if config.critic == "head":
            self.critic = MLP((*[config.hidden] * config.head_layers, 1), ours.agents, starts_at_zero=True)

    def init_params(self, key: Array) -> Params:
        agents_key, critic_key = jax.random.split(key)
        params = self.agent_params(agents_key)
        view = self.blank_view()
        if self.config.critic == "head":
            hidden = take(self.actor.blank_hidden(), None)
            action = take(self.initial_carry(None).previous, (None, None))
            inputs = [jax.eval_shape(self.actor.evaluate, params, hidden, view, action).outputs.states]
        else:
            inputs = [take(self.blank_critic_hidden(1), 0), self._critic_inputs(view)]
        moments = params.get("moments", {}) | {"value": Moments.start()}
        return params | {"critic": statistics.init(self.critic, critic_key, *inputs), "moments": moments}

    def blank_critic_hidden(self, copies: int) -> Hidden:
        """The critic's recurrent state at the start of an episode, [1, copies, agents, ...]."""
        hidden = None if self.config.critic == "head" else self._critic_hidden(self.env.spec.num_agents)
        return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (1, copies, *leaf.shape)), hidden)

    def init(self, key: Array, params: Params, hyper: Hyper, env: Env | None = None) -> PPOState:
        key, env_key = jax.random.split(key)
        copies = rollout.start(self.env if env is None else env, self.initial_carry, env_key, self.config.num_envs)
        hidden = self.blank_critic_hidden(self.config.num_envs)
        return PPOState(params, self.optimiser.init(without(params, "moments")), hidden, copies, key)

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

        def update(carry: tuple[Params, OptState], chosen: Array) -> tuple[tuple[Params, OptState], Logs]:
            gradient, logs = self.gradient(self.loss, carry[0], take(batch, (slice(None), chosen)), hyper)
            return self.optimiser.descend(*carry, gradient, rate, hyper.get("max_grad_norm")), logs

        order = self._minibatches(order_key)
        (weights, optimiser), logs = jax.lax.scan(update, (without(state.params, "moments"), state.optimiser), order)
        logs = {name: values.mean() for name, values in logs.items()} | {"lr": rate}
        logs |= self.episode_logs(segment, acted)
        logs["decisions"] = self.devices.sum(batch.decided.sum())
        return PPOState(weights | {"moments": moments}, optimiser, critic_hidden, state.copies, state.key), logs

    @property
    def gains_from_split(self) -> bool:
        return team_parts.gains_from_split(self.config, self.env.spec, self.config.num_envs // self.config.minibatches)

    def copy_axes(self, state: PPOState, devices: int) -> PyTree:
        if self.config.num_envs % (devices * self.config.minibatches):
            raise InputError(
                f"algo.num_envs={self.config.num_envs} should be a multiple of "
                f"devices × algo.minibatches = {devices * self.config.minibatches}"
            )
        return PPOState(params=None, optimiser=None, critic_hidden=1, copies=0, key=None)  # type: ignore[arg-type]

    def value_of(
        self, weights: Params, hidden: Hidden, view: View, states: Array | None, mode: statistics.Mode = "track"
    ) -> tuple[Array, Hidden]:
        """The values in the critic's own units, and its recurrent state after each step. `states` are the agents'."""
        if self.config.critic == "head":
            return self.critic.apply(weights["critic"], states)[..., 0], None
        outputs = statistics.apply(
            self.critic, weights["critic"], take(hidden, 0), self._critic_inputs(view), mode=mode
        )
        return outputs.head[..., 0], outputs.hidden

    def prepare(
        self, params: Params, hidden: Hidden, segment: Segment, acted: PolicyOutput, hyper: Hyper
    ) -> tuple[PPOBatch, dict[str, Moments], Hidden]:
        """What the updates read, the statistics with this rollout in them, and the critic's `hidden` after it."""
        config = self.config
        credit = self.credit(segment, hyper)
        view = take(segment.view, slice(-1))
        moments = self.actor.observer.updated_moments(params, view, credit.counted, ~segment.done[:-1], self.devices)
        value, critic_hidden = self.value_of(params, hidden, segment.view, acted.states, mode="act")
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
        hidden = self.blank_critic_hidden(segment.done.shape[1])
        return self.prepare(params, hidden, segment, acted, self.config.hyper())[0]

    @loss_defaults
    def loss(self, params: Params, batch: PPOBatch, hyper: Hyper, target: Params) -> tuple[Array, Logs]:
        """The clipped surrogate, plus the critic's loss, less the entropy. It needs no `target`."""
        log_prob, policy, outputs = self.actor.evaluate(params, batch.hidden[0], batch.view, batch.action)
        value = self.value_of(params, batch.hidden[1], batch.view, outputs.states)[0]
        surrogate = losses.ppo_loss(log_prob, batch.log_prob, batch.advantage, batch.decided, hyper["clip"])
        if "value_clip" in hyper:
            error = losses.clipped_value_loss(value, batch.value, batch.target, batch.counted, hyper["value_clip"])
        else:
            error = losses.td_loss(value, batch.target, batch.counted)
        entropy = losses.masked_mean(policy.entropy(), batch.decided)
        change = log_prob - batch.log_prob
        kl = losses.masked_mean(jnp.expm1(change) - change, batch.decided)
        decided = self.devices.weight(batch.decided)
        logs = {"policy_loss": decided * surrogate, "entropy": decided * entropy, "kl": decided * kl}
        logs["value_loss"] = self.devices.weight(batch.counted) * error
        critic_loss = hyper["value_weight"] * logs["value_loss"]
        return logs["policy_loss"] + critic_loss - hyper["entropy_weight"] * logs["entropy"], logs

    def _minibatches(self, key: Array) -> Array:
        """[epochs × minibatches, size] this device's copies in each.

        Each run of `minibatches` neighbouring copies is dealt out at random, so any number of devices gives the same.
        """
        config = self.config
        shape = config.num_envs // config.minibatches, config.epochs, config.minibatches
        dealt = self.devices.own(jax.random.uniform(key, shape)).argsort(-1)
        return (dealt.reshape(len(dealt), -1) + config.minibatches * jnp.arange(len(dealt))[:, None]).T

    def _critic_inputs(self, view: View) -> Inputs:
        inputs = self.actor.observer.inputs(view)
        if self.config.critic != "central":
            return inputs
        image = inputs.image if view.global_state is None else None  # which the state makes needless
        return inputs._replace(features=beside(view.state, inputs.features), image=image)
