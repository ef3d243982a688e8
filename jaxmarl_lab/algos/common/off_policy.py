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
from jaxmarl_lab.algos.common import experience, optim, priorities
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
    priorities: Array | None = None  # of the replay's items


class _Weights(NamedTuple):
    """What a gradient step changes."""

    online: Params
    target: Params
    optimiser: OptState
    updates: Array


class _Draws(NamedTuple):
    """Leaves are [updates, batch]."""

    items: PyTree  # as the replay's `gather` takes them
    keys: Array
    by_priority: priorities.Drawn | None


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

    def unused(self) -> dict[str, str]:
        return super().unused() | self.config.unused_priorities()

    def behaviour(self, params: Params, hyper: Hyper, epsilon: Array | None) -> Behaviour:
        """The policy that collects."""
        return Behaviour(self.initial_carry, partial(self.decide, params, epsilon))

    def learn_from_fresh(self, state: OffPolicyState, fresh: Rollout, hyper: Hyper) -> tuple[OffPolicyState, Logs]:
        """A place for what is learned from each rollout before it is replayed: the new state, and logs."""
        return state, {}

    def prepare(self, params: Params, batch: Batch, keys: Array) -> Batch:
        """From the replay's batch to the one that `loss` takes. `keys` has one for each item."""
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
        initial_carry = self.behaviour(params, hyper, hyper.get("epsilon_end")).initial_carry
        copies = rollout.start(self.env, initial_carry, env_key, self.config.num_envs)
        weights = without(params, "moments")
        replay = self.replay.init()
        state = OffPolicyState(params, weights, self.init_optimiser(weights), jnp.int32(0), replay, copies, key)
        if self.config.prioritised:
            return state._replace(priorities=jnp.zeros(self.replay.occupancy(replay)[1].shape))
        return state

    def iterate(self, state: OffPolicyState, hyper: Hyper, clock: Clock) -> tuple[OffPolicyState, Logs]:
        key, draw_key, collect_key = jax.random.split(state.key, 3)
        epsilon = self.epsilon(hyper, clock) if "epsilon_end" in hyper else None
        decay = clock.decay(hyper["lr_decay"])
        behaviour = self.behaviour(state.params, hyper, epsilon)
        copies, fresh = experience.collect(self.env, behaviour, collect_key, state.copies, self.config.rollout_steps)
        fresh = self.devices.joined(fresh, axis=1)
        state = self._with_experience(state, fresh, hyper)._replace(copies=copies, key=key)
        if self.actor.observer.normalise:
            view, done = take((fresh.view, fresh.timestep.done), slice(-1))
            moments = self.actor.observer.updated_moments(state.params, view, view.present, ~done)
            state = state._replace(params=state.params | {"moments": moments})
        state, fresh_logs = self.learn_from_fresh(state, fresh, hyper)
        state, logs = self._update_round(state, draw_key, hyper, decay, clock)
        exploration = {} if epsilon is None else {"epsilon": epsilon}
        return state, logs | exploration | {"lr": decay * hyper["lr"]} | fresh_logs

    def collect_batch(self, params: Params, key: Array, size: int) -> Batch:
        """`size` of the replay's items, from one rollout that explores as at the end of training."""
        start_key, collect_key, draw_key = jax.random.split(key, 3)
        hyper = self.config.hyper()
        behaviour = self.behaviour(params, hyper, hyper.get("epsilon_end"))

        def collect(count: int) -> Rollout:
            copies = rollout.start(self.env, behaviour.initial_carry, start_key, count)
            return experience.collect(self.env, behaviour, collect_key, copies, self.config.rollout_steps)[1]

        batch = self.replay.fresh_batch(collect, draw_key, size, hyper)
        return self.prepare(params, batch, _item_keys(draw_key, (size,)))

    def copy_axes(self, state: OffPolicyState, devices: int) -> PyTree:
        for key in ("num_envs", "batch_size"):
            if getattr(self.config, key) % devices:
                raise InputError(f"algo.{key}={getattr(self.config, key)} should be a multiple of {devices}")
        return OffPolicyState._make(0 if name == "copies" else None for name in state._fields)

    def _with_experience(self, state: OffPolicyState, fresh: Rollout, hyper: Hyper) -> OffPolicyState:
        replay = self.replay.add(state.replay, fresh, hyper)
        if state.priorities is None:
            return state._replace(replay=replay)
        before, _ = self.replay.occupancy(state.replay)
        admitted = priorities.admit(state.priorities, before, *self.replay.occupancy(replay))
        return state._replace(replay=replay, priorities=admitted)

    def _draw(self, state: OffPolicyState, key: Array, hyper: Hyper, clock: Clock) -> _Draws:
        """For a whole round."""
        shape = self.config.updates, self.config.batch_size
        if state.priorities is None:
            return _Draws(self.replay.draw(state.replay, key, shape), _item_keys(key, shape), None)
        exponent = optim.ramp(hyper["importance_exponent"], 1.0, clock.step / clock.horizon)
        drawn = priorities.draw(state.priorities, key, shape, exponent)
        return _Draws(self.replay.at(state.replay, drawn.slot, drawn.entry), _item_keys(key, shape), drawn)

    def _gradient_and_errors(self, weights: _Weights, batch: Batch, hyper: Hyper) -> tuple[Params, Logs, Array | None]:
        """The errors are those of each item on all devices, where the replay is prioritised."""

        def loss(*arguments: PyTree) -> tuple[Array, Logs]:
            value, logs = self.loss(*arguments)
            if not self.config.prioritised:
                return value, logs
            if priorities.ERRORS not in logs:
                raise InputError(f"algo.prioritised=true needs a loss that logs {priorities.ERRORS!r}.")
            errors = self.devices.joined(jax.lax.stop_gradient(logs[priorities.ERRORS]), axis=0)
            return value, logs | {priorities.ERRORS: errors}

        gradient, logs = self.gradient(loss, weights.online, batch, hyper, weights.target)
        return gradient, logs, logs.pop(priorities.ERRORS, None)

    def _update_round(
        self, state: OffPolicyState, key: Array, hyper: Hyper, decay: Array, clock: Clock
    ) -> tuple[OffPolicyState, Logs]:
        """Until the warm-up is over nothing changes, and the logs are NaN."""

        def update(weights: _Weights, draws: _Draws) -> tuple[_Weights, tuple[Logs, PyTree]]:
            items, keys, drawn = self.devices.own(draws)
            batch = self.replay.gather(state.replay, items)._replace(importance=drawn and drawn.importance)
            gradient, logs, errors = self._gradient_and_errors(weights, self.prepare(state.params, batch, keys), hyper)
            online, optimiser = self.descend(weights.online, weights.optimiser, gradient, hyper, decay)
            due = (weights.updates + 1) % self.target_every == 0
            target = optax.incremental_update(online, weights.target, due * hyper["tau"])
            return _Weights(online, target, optimiser, weights.updates + 1), (logs, errors)

        @partial(jax.jit, inline=True)  # so that it is traced once
        def learn(weights: _Weights, ranks: Array | None) -> tuple[_Weights, Array | None, Logs]:
            draws = self._draw(state, key, hyper, clock)
            weights, of_each = jax.lax.scan(update, weights, draws)
            logs, errors = of_each
            if ranks is not None and draws.by_priority:
                ranks = priorities.update(ranks, draws.by_priority, errors, hyper["priority_exponent"])
            return weights, ranks, {name: values.mean() for name, values in logs.items()}

        first = (
            _Weights(without(state.params, "moments"), state.target, state.optimiser, state.updates),
            state.priorities,
        )
        no_logs = optax.tree.full_like(learn.eval_shape(*first)[2], jnp.nan)
        warm = clock.step + self.config.steps_per_iteration >= self.config.warmup_steps
        if hardware.on_gpu():  # where a branch would make the host wait in every iteration
            last, ranks, logs = select(warm, learn(*first), (*first, no_logs))
        else:
            last, ranks, logs = jax.lax.cond(warm, learn, lambda *unchanged: (*unchanged, no_logs), *first)
        state = state._replace(params=state.params | last.online, target=last.target, priorities=ranks)
        return state._replace(optimiser=last.optimiser, updates=last.updates), logs


def _item_keys(key: Array, shape: tuple[int, ...]) -> Array:
    return jax.random.split(jax.random.fold_in(key, 2), shape)
