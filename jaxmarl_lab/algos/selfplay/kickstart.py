"""Imitation, then self-play: DAgger (Ross et al., 2011) on the env's teacher, and from there PPO against itself.

The teacher's advice stays in PPO's loss with a small weight, as in kickstarting (Schmitt et al., 2018).
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Env
from envs_native.capabilities import HasTeacher, practice_of
from envs_native.settings import InputError
from jaxmarl_lab import losses
from jaxmarl_lab.algos.base import Clock, Hyper, loss_defaults
from jaxmarl_lab.algos.common.actions import width
from jaxmarl_lab.algos.common.distributions import Categorical, Distribution, Gaussian
from jaxmarl_lab.algos.common.epochs import Loss
from jaxmarl_lab.algos.common.moments import standardised
from jaxmarl_lab.algos.common.optim import ramp
from jaxmarl_lab.algos.selfplay.config import SelfPlayConfig
from jaxmarl_lab.algos.selfplay.turns import Played, Turn, TurnState, TurnTaking
from jaxmarl_lab.trees import Logs, Params, PyTree, take

WARM_UP = 0.1  # the share of PPO's time over which its rate rises from 0, while the critic catches up


class KickstartBatch(NamedTuple):
    """Leaves are [time, copies, ...]."""

    turn: Turn
    advice: Array
    decided: Array  # by the learner
    action: Array
    log_prob: Array
    state: Array  # what the critic sees
    own: Array
    counted: Array
    target: Array
    advantage: Array


class Kickstart(TurnTaking):
    practises = True

    def __init__(self, config: SelfPlayConfig, env: Env) -> None:
        arena = practice_of(env)
        if not isinstance(arena, HasTeacher):
            raise InputError(f"{type(env).__name__} sets spec.taught, and has no advice().")
        outputs = width(env.spec.action)
        super().__init__(config, env, arena, outputs)
        shape = jax.eval_shape(lambda: arena.advice(arena.reset(jax.random.key(0))[0])).shape
        if shape != (outputs,):
            raise InputError(f"The advice() of {type(env).__name__} should have shape {(outputs,)}, not {shape}.")
        self._advice = arena.advice
        self.actions = config.actions

    def play(self, params: Params, keys: Array, turn: Turn) -> Array:
        policy = self._distribution(params, turn)
        return jax.vmap(type(policy).sample)(policy, keys) if self.actions == "sampled" else policy.mode()

    def explore(self, params: Params, hyper: Hyper, keys: Array, turn: Turn) -> tuple[Array, PyTree]:
        policy = self._distribution(params, turn)
        action = jax.vmap(type(policy).sample)(policy, keys)
        return action, (action, policy.log_prob(action))

    def iterate(self, state: TurnState, hyper: Hyper, clock: Clock) -> tuple[TurnState, Logs]:
        state, played = self.collect(state, hyper, self._advice)
        key, order_key = jax.random.split(state.key)
        state = state._replace(key=key)
        slots = self._minibatches(order_key)
        progress = clock.step / clock.horizon
        share = hyper["imitation_fraction"]

        def learn(loss: Loss, rates: dict[str, Array]) -> tuple[TurnState, Logs]:
            batch = self._batch(state.params, played, hyper)
            after, logs = self.learn(state, loss, batch, slots, hyper, rates)
            return after, dict.fromkeys(("policy_loss", "value_loss"), jnp.float32(jnp.nan)) | logs

        along = (progress - share) / jnp.maximum(1 - share, 1e-6)
        fading = ramp(1.0, hyper["lr_decay"], along)
        rates = {
            "policy": hyper["ppo_lr"] * ramp(0.0, 1.0, along / WARM_UP) * fading,
            "critic": hyper["lr"] * fading / 2,
        }
        imitating = {"policy": hyper["lr"] * ramp(1.0, hyper["lr_decay"], progress / share)}
        state, logs = jax.lax.cond(
            (progress < share) | (share == 1),
            partial(learn, self.imitation_loss, imitating),
            partial(learn, self.loss, rates),
        )
        return state, logs | {"decisions": self.devices.sum((played.counted & played.own[:-1]).sum())}

    def collect_batch(self, params: Params, key: Array, size: int) -> KickstartBatch:
        """Of games against itself."""
        return self._batch(params, self.first_rollout(params, key, size, self._advice), self.config.hyper())

    def imitation_loss(self, params: Params, batch: KickstartBatch, hyper: Hyper) -> tuple[Array, Logs]:
        """The policy's KL divergence from the advice. For continuous actions, that of two Gaussians of one width."""
        return self._imitation(self._distribution(params, batch.turn), batch)

    @loss_defaults
    def loss(self, params: Params, batch: KickstartBatch, hyper: Hyper, target: Params) -> tuple[Array, Logs]:
        """PPO's clipped surrogate and the critic's squared error, plus a little of `imitation_loss`."""
        policy = self._distribution(params, batch.turn)
        imitation, logs = self._imitation(policy, batch)
        log_prob = policy.log_prob(batch.action)
        surrogate = losses.ppo_loss(log_prob, batch.log_prob, batch.advantage, batch.decided, hyper["clip"])
        surrogate *= self.devices.weight(batch.decided)
        error = losses.td_loss(self.value(params, batch.state, batch.own), batch.target, batch.counted)
        error *= self.devices.weight(batch.counted)
        total = surrogate + error + hyper["imitation_weight"] * imitation
        return total, logs | {"policy_loss": surrogate, "value_loss": error}

    def _imitation(self, policy: Distribution, batch: KickstartBatch) -> tuple[Array, Logs]:
        if isinstance(policy, Categorical):
            divergence = (jax.scipy.special.xlogy(batch.advice, batch.advice) - batch.advice * policy.log_p).sum(-1)
        else:
            divergence = policy.log_prob(policy.mode()) - policy.log_prob(batch.advice)
        loss = self.devices.weight(batch.decided) * losses.masked_mean(divergence, batch.decided)
        return loss, {"imitation_loss": loss}

    def _distribution(self, params: Params, turn: Turn) -> Distribution:
        head = self.head(params, turn.features)
        if self.size:
            return Gaussian(head, jnp.full_like(head, self.config.first_log_std))
        return Categorical.of(head, turn.available)

    def _batch(self, params: Params, played: Played, hyper: Hyper) -> KickstartBatch:
        state = self.state_of(played.timestep)
        values = self.value(params, state, played.own)
        target = self.returns(played, values, hyper)
        own = played.own[:-1]
        decided = played.counted & own
        advantage = standardised(target - values[:-1], decided, self.devices)
        turn = take(played.turn, slice(-1))
        action, log_prob = played.record
        return KickstartBatch(
            turn, played.watched, decided, action, log_prob, state[:-1], own, played.counted, target, advantage
        )

    def _minibatches(self, key: Array) -> Array:
        """[epochs × minibatches, size, copies] the slots of each copy, whose steps are dealt out at random."""
        config = self.config
        size = -(-config.rollout_steps // config.minibatches)
        offsets = self.devices.own(jax.random.randint(key, (config.num_envs, config.epochs), 0, config.rollout_steps))
        order = jnp.arange(size * config.minibatches).reshape(size, -1).T
        slots = (offsets.T[:, None, None] + order[..., None]) % config.rollout_steps
        return slots.reshape(-1, *slots.shape[2:])
