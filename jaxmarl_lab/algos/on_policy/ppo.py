"""PPO (Schulman et al., 2017) for many agents. IPPO and MAPPO differ by what their critic sees."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Env, TimeStep
from envs_native.settings import InputError
from jaxmarl_lab import losses, rollout
from jaxmarl_lab.algos.base import Clock, Hyper
from jaxmarl_lab.algos.common.actor import PolicyCarry, PolicyOutput
from jaxmarl_lab.algos.common.moments import Moments, standardised
from jaxmarl_lab.algos.common.segments import Segment, View
from jaxmarl_lab.algos.common.team import TeamAlgorithm
from jaxmarl_lab.algos.on_policy.ppo_config import PPOConfig
from jaxmarl_lab.networks import fresh_params
from jaxmarl_lab.networks.agents import Inputs, beside
from jaxmarl_lab.networks.layers import MLP
from jaxmarl_lab.trees import take

FEATURE_LIMIT = 10.0  # deviations


class PPOState(NamedTuple):
    params: Any  # the weights, and under "moments" the running statistics that they were trained with
    optimiser: Any
    critic_hidden: Array | None  # [1, copies, agents, width]
    copies: rollout.Copies
    key: Array


class Batch(NamedTuple):
    """Leaves are [time, copies, ...]."""

    hidden: tuple[Array | None, Array | None]  # of the agents, and of the critic
    view: View
    action: Array
    log_prob: Array
    value: Array
    target: Array
    advantage: Array
    counted: Array
    decided: Array


def _weights(params: Any) -> Any:
    return {name: weights for name, weights in params.items() if name != "moments"}


class PPO(TeamAlgorithm):
    Config = PPOConfig
    config: PPOConfig

    def __init__(self, config: PPOConfig, env: Env[Any]) -> None:
        super().__init__(config, env, starts_at_zero=True)
        self.critic: Any = self.network.clone(outputs=1)
        if config.critic == "head":
            self.critic = MLP((*[config.hidden] * config.head_layers, 1), self.network.owners, starts_at_zero=True)

    def perceive(
        self, params: Any, key: Array | None, memory: PolicyCarry, timestep: TimeStep
    ) -> tuple[PolicyCarry, View]:
        view, moments = self.view(key, memory, timestep), params["moments"]
        if not self.config.normalise_observations:
            return memory, view
        raw = {name: getattr(view, name) for name in self._observed(view)}
        scaled: dict[str, Any] = {
            name: jnp.clip(moments[name].normalise(raw[name]), -FEATURE_LIMIT, FEATURE_LIMIT) for name in raw
        }
        scaled["features"] *= view.present[:, None]
        return memory, view._replace(**scaled, raw=raw)

    def init_params(self, key: Array) -> Any:
        agents_key, critic_key = jax.random.split(key)
        params, view, hidden = self.agent_params(agents_key), self.blank_view(), self.blank_hidden()
        if self.config.critic == "head":
            inputs: Any = [jax.eval_shape(self.forward, params, take(hidden, None), view).states]
        else:
            inputs = [hidden, self._critic_inputs(view)]
        moments = {name: Moments.start(getattr(view, name).shape[-1:]) for name in self._observed(view)}
        moments["value"] = Moments.start()
        return params | {"critic": fresh_params(self.critic, critic_key, *inputs), "moments": moments}

    def init(self, key: Array, params: Any, hyper: Hyper, env: Env[Any] | None = None) -> PPOState:
        key, env_key = jax.random.split(key)
        copies = rollout.start(self.env if env is None else env, self.initial_carry, env_key, self.config.num_envs)
        hidden = None if self.config.critic == "head" else take(copies.carry.hidden, None)
        return PPOState(params, self.optimiser.init(_weights(params)), hidden, copies, key)

    def iterate(self, state: PPOState, hyper: Hyper, clock: Clock) -> tuple[PPOState, dict[str, Array]]:
        return self.collect_and_learn(state, hyper, clock)[:2]

    def collect_and_learn(
        self, state: PPOState, hyper: Hyper, clock: Clock, watch: Any = None, env: Env[Any] | None = None
    ) -> tuple[PPOState, dict[str, Array], Segment]:
        key, collect_key, order_key = jax.random.split(state.key, 3)
        copies, segment, acted = self.collect(state.params, collect_key, state.copies, watch=watch, env=env)
        return *self.learn(state._replace(copies=copies, key=key), order_key, segment, acted, hyper, clock), segment

    def learn(
        self, state: PPOState, order_key: Array, segment: Segment, acted: PolicyOutput, hyper: Hyper, clock: Clock
    ) -> tuple[PPOState, dict[str, Array]]:
        """The updates from one rollout of `state.params`."""
        rate = hyper["lr"] * clock.decay(hyper["lr_decay"])
        batch, moments, critic_hidden = self.prepare(state.params, state.critic_hidden, segment, acted, hyper)

        def update(carry: tuple[Any, Any], chosen: Array) -> tuple[tuple[Any, Any], dict[str, Array]]:
            gradient, logs = self.gradient(self.loss, carry[0], take(batch, (slice(None), chosen)), hyper)
            return self.optimiser.descend(*carry, gradient, rate, hyper.get("max_grad_norm")), logs

        order = self._minibatches(order_key)
        (weights, optimiser), logs = jax.lax.scan(update, (_weights(state.params), state.optimiser), order)
        logs = {name: values.mean() for name, values in logs.items()} | {"lr": rate}
        logs |= self.episode_logs(segment, acted)
        logs["decisions"] = self.devices.sum(batch.decided.sum())
        return PPOState(weights | {"moments": moments}, optimiser, critic_hidden, state.copies, state.key), logs

    def copy_axes(self, state: PPOState, devices: int) -> Any:
        if self.config.num_envs % (devices * self.config.minibatches):
            raise InputError(
                f"algo.num_envs={self.config.num_envs} should be a multiple of "
                f"devices × algo.minibatches = {devices * self.config.minibatches}"
            )
        return PPOState(params=None, optimiser=None, critic_hidden=1, copies=0, key=None)  # type: ignore[arg-type]

    def value_of(self, weights: Any, hidden: Array | None, view: View, states: Array) -> tuple[Array, Array | None]:
        """The values in the critic's own units, and its memory after each step. `states` are the agents'."""
        if self.config.critic == "head":
            return self.critic.apply(weights["critic"], states)[..., 0], None
        outputs = self.critic.apply(weights["critic"], take(hidden, 0), self._critic_inputs(view))
        return outputs.head[..., 0], outputs.hidden

    def prepare(
        self, params: Any, hidden: Any, segment: Segment, acted: PolicyOutput, hyper: Hyper
    ) -> tuple[Batch, Any, Any]:
        """What the updates read, the statistics with this rollout, and the critic's memory `hidden` after it."""
        config, moments = self.config, dict(params["moments"])
        value, critic_hidden = self.value_of(params, hidden, segment.view, acted.states)
        credit, view = self.credit(segment, hyper), take(segment.view, slice(-1))
        worth = moments["value"].restore(value) if config.normalise_values else value
        target = credit.targets(worth[1:], hyper["gamma"], hyper["td_lambda"], hyper["waiting_lambda"])
        advantage = target - worth[:-1]
        if config.normalise_advantages:
            advantage = standardised(advantage, credit.decided, self.devices)
        if config.normalise_values:
            moments["value"] = moments["value"].updated(target, credit.counted, self.devices)
            target = moments["value"].normalise(target)
        for name, values in (view.raw or {}).items():
            mask = credit.counted if name == "features" else ~segment.done[:-1]
            moments[name] = moments[name].updated(values, mask, self.devices)
        hidden, log_prob = (segment.hidden, hidden), acted.log_prob[:-1]
        batch = Batch(
            hidden, view, segment.action, log_prob, value[:-1], target, advantage, credit.counted, credit.decided
        )
        return batch, moments, take(critic_hidden, slice(-2, -1))

    def collect_batch(self, params: Any, key: Array, size: int) -> Batch:
        return self.first_batch(params, *self.first_rollout(params, key, size))

    def first_batch(self, params: Any, segment: Segment, acted: PolicyOutput) -> Batch:
        """Of a rollout from fresh starts, where the critic's memory is as blank as the agents'."""
        hidden = None if self.config.critic == "head" else segment.hidden
        return self.prepare(params, hidden, segment, acted, self.config.hyper())[0]

    def loss(
        self, params: Any, batch: Batch, hyper: Hyper | None = None, target: Any = None
    ) -> tuple[Array, dict[str, Array]]:
        """The clipped surrogate, plus the critic's loss, less the entropy. It needs no `target`."""
        hyper = hyper or self.config.hyper()
        outputs = self.forward(params, batch.hidden[0], batch.view)
        policy = self.policy(params, outputs.head, batch.view, None)
        value = self.value_of(params, batch.hidden[1], batch.view, outputs.states)[0]
        log_prob = policy.log_prob(batch.action)
        surrogate = losses.ppo_loss(log_prob, batch.log_prob, batch.advantage, batch.decided, hyper["clip"])
        if "value_clip" in hyper:
            error = losses.clipped_value_loss(value, batch.value, batch.target, batch.counted, hyper["value_clip"])
        else:
            error = losses.td_loss(value, batch.target, batch.counted)
        entropy, change = losses.masked_mean(policy.entropy(), batch.decided), log_prob - batch.log_prob
        kl = losses.masked_mean(jnp.expm1(change) - change, batch.decided)
        decided, counted = self.devices.weight(batch.decided), self.devices.weight(batch.counted)
        surrogate, entropy, kl, error = decided * surrogate, decided * entropy, decided * kl, counted * error
        loss = surrogate + hyper["value_weight"] * error - hyper["entropy_weight"] * entropy
        return loss, {"policy_loss": surrogate, "value_loss": error, "entropy": entropy, "kl": kl}

    def footprint(self) -> dict[str, int]:
        sizes = super().footprint()
        sizes["num_envs"] += (self.config.steps_per_iteration + self.config.num_envs) * 2 * self.slot_bytes()[1]
        return sizes

    def _minibatches(self, key: Array) -> Array:
        """[epochs × minibatches, size] this device's copies in each.

        Each run of `minibatches` neighbouring copies is dealt out at random, so any number of devices gives the same.
        """
        config = self.config
        shape = config.num_envs // config.minibatches, config.epochs, config.minibatches
        dealt = self.devices.own(jax.random.uniform(key, shape)).argsort(-1)
        return (dealt.reshape(len(dealt), -1) + config.minibatches * jnp.arange(len(dealt))[:, None]).T

    def _observed(self, view: View) -> list[str]:
        """The fields of `view` that are normalised."""
        names = ("features", "global_state") if self.config.normalise_observations else ()
        return [name for name in names if getattr(view, name) is not None]

    def _critic_inputs(self, view: View) -> Inputs:
        inputs = self.inputs(view)
        if self.config.critic != "central":
            return inputs
        image = inputs.image if view.global_state is None else None  # which the state makes needless
        return inputs._replace(features=beside(view.state, inputs.features), image=image)
