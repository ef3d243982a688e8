"""The update schedule of every learner with a replay: a rollout, and then a round of gradient steps.

Split over devices, each steps its share of the copies and files everybody's experience, so all hold the same replay.
Each then takes its share of one batch. Results and checkpoints are therefore those of a single device.
"""

from abc import abstractmethod
from functools import partial
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from envs_native import hardware
from envs_native.settings import InputError
from jaxmarl_lab import rollout
from jaxmarl_lab.algos.base import AlgorithmConfig, Clock, Hyper
from jaxmarl_lab.algos.common import experience, optim
from jaxmarl_lab.algos.common.experience import Behaviour, Rollout
from jaxmarl_lab.algos.common.learner import ActorAlgorithm
from jaxmarl_lab.algos.common.off_policy_config import OffPolicyConfig
from jaxmarl_lab.algos.common.replay import Replay
from jaxmarl_lab.trees import Batch, Logs, OptState, Params, PyTree, select, take, without


class OffPolicyState(NamedTuple):
    params: Params
    target: Params  # the lagging weights
    optimiser: OptState
    updates: Array  # gradient steps so far
    replay: PyTree
    copies: rollout.Copies
    key: Array
    extra: PyTree = None  # for a subclass


class _Weights(NamedTuple):
    """What a gradient step changes."""

    online: Params
    target: Params
    optimiser: OptState
    updates: Array


class OffPolicy(ActorAlgorithm):
    """A subclass sets `actor` and `replay`, and adds `init_params` and `loss`.

    Running statistics under `params["moments"]` get no gradient. Those of the observer are kept up, and batches come
    normalised by them.
    """

    Config: ClassVar[type[AlgorithmConfig]] = OffPolicyConfig
    replay: Replay
    optimiser = optim.ADAM
    target_every = 1
    """Gradient steps between moves of the target network."""

    @abstractmethod
    def loss(
        self, params: Params, batch: Batch, hyper: Hyper | None = None, target: Params | None = None
    ) -> tuple[Array, Logs]:
        """A scalar to lower, and its logs."""

    def behaviour(self, params: Params, hyper: Hyper, epsilon: Array) -> Behaviour:
        """The policy that collects."""
        return Behaviour(self.initial_carry, partial(self.decide, params, epsilon))

    def learn_from_fresh(self, state: OffPolicyState, fresh: Rollout, hyper: Hyper) -> tuple[OffPolicyState, Logs]:
        """A place for what is learned from each rollout before it is replayed: the new state, and logs."""
        return state, {}

    def prepare(self, params: Params, batch: Batch) -> Batch:
        """From the replay's batch to the one that `loss` takes."""
        return batch.map_views(lambda view: self.actor.observer.normalised(params, view.unnormalised()))

    def init_optimiser(self, weights: Params) -> OptState:
        return self.optimiser.init(weights)

    def descend(
        self, weights: Params, state: OptState, gradient: Params, hyper: Hyper, decay: Array
    ) -> tuple[Params, OptState]:
        """One step, at `decay` times the first learning rate."""
        return self.optimiser.descend(weights, state, gradient, decay * hyper["lr"], hyper.get("max_grad_norm"))

    def init(self, key: Array, params: Params, hyper: Hyper) -> OffPolicyState:
        key, env_key = jax.random.split(key)
        initial_carry = self.behaviour(params, hyper, hyper["epsilon_end"]).initial_carry
        copies = rollout.start(self.env, initial_carry, env_key, self.config.num_envs)
        weights = without(params, "moments")
        return OffPolicyState(
            params, weights, self.init_optimiser(weights), jnp.int32(0), self.replay.init(), copies, key
        )

    def iterate(self, state: OffPolicyState, hyper: Hyper, clock: Clock) -> tuple[OffPolicyState, Logs]:
        key, draw_key, collect_key = jax.random.split(state.key, 3)
        epsilon = self.epsilon(hyper, clock)
        decay = clock.decay(hyper["lr_decay"])
        behaviour = self.behaviour(state.params, hyper, epsilon)
        copies, fresh = experience.collect(self.env, behaviour, collect_key, state.copies, self.config.rollout_steps)
        fresh = self.devices.joined(fresh, axis=1)
        state = state._replace(replay=self.replay.add(state.replay, fresh, hyper), copies=copies, key=key)
        if self.actor.observer.normalise:
            view, done = take((fresh.view, fresh.timestep.done), slice(-1))
            moments = self.actor.observer.updated_moments(state.params, view, view.present, ~done)
            state = state._replace(params=state.params | {"moments": moments})
        state, fresh_logs = self.learn_from_fresh(state, fresh, hyper)
        warm = clock.step + self.config.steps_per_iteration >= self.config.warmup_steps
        state, logs = self._update_round(state, draw_key, hyper, decay, warm)
        return state, logs | {"epsilon": epsilon, "lr": decay * hyper["lr"]} | fresh_logs

    def collect_batch(self, params: Params, key: Array, size: int) -> Batch:
        """`size` of the replay's items, from one rollout that explores as at the end of training."""
        start_key, collect_key, draw_key = jax.random.split(key, 3)
        hyper = self.config.hyper()
        behaviour = self.behaviour(params, hyper, hyper["epsilon_end"])

        def collect(count: int) -> Rollout:
            copies = rollout.start(self.env, behaviour.initial_carry, start_key, count)
            return experience.collect(self.env, behaviour, collect_key, copies, self.config.rollout_steps)[1]

        return self.prepare(params, self.replay.fresh_batch(collect, draw_key, size, hyper))

    def copy_axes(self, state: OffPolicyState, devices: int) -> PyTree:
        for key in ("num_envs", "batch_size"):
            if getattr(self.config, key) % devices:
                raise InputError(f"algo.{key}={getattr(self.config, key)} should be a multiple of {devices}")
        return OffPolicyState._make(0 if name == "copies" else None for name in state._fields)

    def _update_round(
        self, state: OffPolicyState, key: Array, hyper: Hyper, decay: Array, warm: Array
    ) -> tuple[OffPolicyState, Logs]:
        """Until the replay is `warm` nothing changes, and the logs are NaN."""

        def update(weights: _Weights, drawn: PyTree) -> tuple[_Weights, Logs]:
            batch = self.prepare(state.params, self.replay.gather(state.replay, self.devices.own(drawn)))
            gradient, logs = self.gradient(self.loss, weights.online, batch, hyper, weights.target)
            online, optimiser = self.descend(weights.online, weights.optimiser, gradient, hyper, decay)
            due = (weights.updates + 1) % self.target_every == 0
            target = optax.incremental_update(online, weights.target, due * hyper["tau"])
            return _Weights(online, target, optimiser, weights.updates + 1), logs

        @partial(jax.jit, inline=True)  # so that it is traced once
        def learn(weights: _Weights) -> tuple[_Weights, Logs]:
            drawn = self.replay.draw(state.replay, key, (self.config.updates, self.config.batch_size))
            weights, logs = jax.lax.scan(update, weights, drawn)
            return weights, {name: values.mean() for name, values in logs.items()}

        first = _Weights(without(state.params, "moments"), state.target, state.optimiser, state.updates)
        no_logs = optax.tree.full_like(learn.eval_shape(first)[1], jnp.nan)
        if hardware.on_gpu():  # where a branch would make the host wait in every iteration
            last, logs = select(warm, learn(first), (first, no_logs))
        else:
            last, logs = jax.lax.cond(warm, learn, lambda weights: (weights, no_logs), first)
        params = state.params | last.online
        return state._replace(params=params, target=last.target, optimiser=last.optimiser, updates=last.updates), logs
