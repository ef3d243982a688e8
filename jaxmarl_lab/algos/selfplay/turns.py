"""Self-play where two agents take turns: one network serves whoever moves, and learns from both seats."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import traverse_util
from jax import Array

from envs_native.api import Box, Env, EnvSpec, TimeStep
from jaxmarl_lab import losses, rollout
from jaxmarl_lab.algos.base import Algorithm, Hyper, Portable
from jaxmarl_lab.algos.common import team_parts
from jaxmarl_lab.algos.common.actions import to_env
from jaxmarl_lab.algos.common.epochs import Loss
from jaxmarl_lab.algos.common.optim import OPTIMISERS
from jaxmarl_lab.algos.selfplay.config import SelfPlayConfig
from jaxmarl_lab.algos.selfplay.seating import BOTH, Seated, Seating
from jaxmarl_lab.networks.layers import MLP
from jaxmarl_lab.trees import Carry, Logs, OptState, Params, PyTree, select, take, without


class Turn(NamedTuple):
    """What the agent who moves is shown."""

    features: Array
    available: Array | None
    seat: Array


class TurnState(NamedTuple):
    params: Params
    optimiser: OptState
    copies: rollout.Copies  # whose carry is the learner's seat against frozen weights
    key: Array
    rollouts: Array  # so far
    replay: PyTree  # [slots, copies, ...], if the method keeps one
    frozen: Params  # the opponent of a best response, or None


class Played(NamedTuple):
    """A rollout. `timestep` and `turn` are [T + 1, copies, ...], and the others [T, copies, ...]."""

    timestep: TimeStep
    turn: Turn
    own: Array  # [T + 1, copies] it is the learner's turn
    record: PyTree
    watched: PyTree

    @property
    def counted(self) -> Array:
        return ~self.timestep.done[:-1]


def turn_of(spec: EnvSpec, timestep: TimeStep) -> Turn:
    """Over any leading axes."""
    second = timestep.acting[..., 1]

    def movers(rows: Array) -> Array:
        first, other = jnp.moveaxis(rows.reshape(*second.shape, 2, -1), -2, 0)
        return select(second, other, first)

    features = movers(timestep.obs.features / jnp.asarray(spec.feature_scale or 1.0))
    return Turn(features, jax.tree.map(movers, timestep.obs.action_mask), second.astype(jnp.int32))


class TurnTaking(Algorithm):
    """A subclass says how a move is chosen, in training and in play, and how the networks learn."""

    Config = SelfPlayConfig
    config: SelfPlayConfig
    plays_matches = True
    responds = True
    sparring = 0.0
    """The share of its training games that are against the env's sparring partner."""

    def __init__(self, config: SelfPlayConfig, env: Env, arena: Env, outputs: int) -> None:
        """It trains in `arena`, and its policy has so many `outputs`."""
        steps = team_parts.rollout_steps(config, arena.spec)
        super().__init__(config.model_copy(update={"rollout_steps": steps}), env)
        self.arena = arena
        self.optimiser = OPTIMISERS[config.optimiser]
        self.layers = layers = (config.hidden,) * (2 + config.head_layers)
        self.policy = MLP((*layers, outputs))
        self.critic = MLP((*layers, 2), starts_at_zero=True)  # for the mover, if that is the learner and if it is not
        self.size = env.spec.action.size if isinstance(env.spec.action, Box) else 0

    @classmethod
    def misfit(cls, config: SelfPlayConfig, spec: EnvSpec) -> str | None:
        method = f"with algo.method={config.method} it"
        if spec.num_agents != 2 or spec.image:
            return f"{method} is for two agents who take turns, and reads no image"
        if not (spec.modelled if config.method == "search" else spec.taught):
            needed = "a model of a move" if config.method == "search" else "a teacher"
            return f"{method} needs {needed}, and with these settings the env has none. Leave that key out"
        return None

    @abstractmethod
    def explore(self, params: Params, hyper: Hyper, keys: Array, turn: Turn) -> tuple[Array, PyTree]:
        """In a batch of training games: the actions, continuous ones from -1 to 1, and what to record."""

    @abstractmethod
    def play(self, params: Params, keys: Array, turn: Turn) -> Array:
        """In a batch of games that are measured."""

    def init_params(self, key: Array) -> Params:
        policy_key, critic_key = jax.random.split(key)
        first = optax.tree.zeros_like(jax.eval_shape(self.env.reset, key)[1])
        policy = self.policy.init(policy_key, turn_of(self.env.spec, first).features)
        return {"policy": policy, "critic": self.critic.init(critic_key, self.state_of(first))}

    def state_of(self, timestep: TimeStep) -> Array:
        """What the critic sees: the global state, or without one the mover's features."""
        if timestep.obs.state is None:
            return turn_of(self.env.spec, timestep).features
        state = timestep.obs.state / jnp.asarray(self.env.spec.state_scale or 1.0)
        return state.reshape(*timestep.truncated.shape, -1)

    def init(self, key: Array, params: Params, hyper: Hyper, frozen: Params = None) -> TurnState:
        """Against `frozen` weights it learns a best response."""
        key, env_key = jax.random.split(key)
        copies = self._start(env_key, self.config.num_envs, frozen)
        optimiser = {name: self.optimiser.init(weights) for name, weights in params.items()}
        return TurnState(params, optimiser, copies, key, jnp.int32(0), None, frozen)

    def collect(self, state: TurnState, hyper: Hyper, watch: rollout.Watch | None = None) -> tuple[TurnState, Played]:
        seat = state.rollouts % 2

        def act(keys: Array, seats: Array, timestep: TimeStep) -> tuple[Array, Array, PyTree]:
            turn = turn_of(self.env.spec, timestep)
            if state.frozen is None:
                action, record = self.explore(state.params, hyper, keys, turn)
                return seats, self._for_env(action), record
            own = turn.seat == seats
            action, record = _if_any(own & ~timestep.done, lambda: self.explore(state.params, hyper, keys, turn))
            answer = _if_any(~own & ~timestep.done, lambda: self.play(state.frozen, keys, turn))
            return seats, self._for_env(select(own, action, answer)), record

        def watch_both(game: Seated) -> tuple[Array, PyTree]:
            return game.seat, watch and watch(game.world)

        arena = self._seating(state.frozen, 1 - seat)
        copies, trajectory = rollout.collect(
            arena, lambda key: 1 - seat, act, state.copies, self.config.rollout_steps, watch_both
        )
        seats, watched = trajectory.watched
        timestep, seats = jax.tree.map(
            lambda early, last: jnp.concatenate([early, last[None]]),
            (trajectory.timestep, seats),
            (copies.timestep, copies.state.seat),
        )
        timestep, seats = jax.lax.optimization_barrier((timestep, seats))  # XLA's GPU tiling fails on a fused join
        turn = turn_of(self.env.spec, timestep)
        played = Played(timestep, turn, (seats == BOTH) | (seats == turn.seat), trajectory.record, watched)
        return state._replace(copies=copies, rollouts=state.rollouts + 1), played

    def first_rollout(self, params: Params, key: Array, size: int, watch: rollout.Watch | None = None) -> Played:
        state = TurnState(params, None, self._start(key, size, None), key, jnp.int32(0), None, None)
        return self.collect(state, self.config.hyper(), watch)[1]

    def returns(self, played: Played, values: Array, hyper: Hyper, trace: Array | float = 1.0) -> Array:
        """λ-returns [T, copies] for the mover, from each mover's `values` [T + 1, copies]. `trace` scales λ."""
        timestep = played.timestep
        sign = 1.0 - 2 * played.turn.seat  # so that all is reckoned for the first seat
        reward = (timestep.reward[1:, :, 0] - timestep.reward[1:, :, 1]) / 2
        ended = timestep.terminated[1:].all(-1)
        later = (sign * values)[1:]
        lam = hyper["td_lambda"] * trace
        return sign[:-1] * losses.lambda_returns(reward, ended, played.counted, later, hyper["gamma"], lam)

    def value(self, params: Params, inputs: Array, own: Array) -> Array:
        values = jnp.asarray(self.critic.apply(params["critic"], inputs))
        return jnp.where(own, values[..., 0], values[..., 1])

    def head(self, params: Params, features: Array) -> Array:
        return jnp.asarray(self.policy.apply(params["policy"], features))

    def learn(
        self, state: TurnState, loss: Loss, data: PyTree, slots: Array, hyper: Hyper, rates: dict[str, Array]
    ) -> tuple[TurnState, Logs]:
        """Gradient steps in the networks that have `rates`, on `slots` [steps, size, copies] of each copy's `data`."""

        def update(trained: tuple[Params, OptState], chosen: Array) -> tuple[tuple[Params, OptState], Logs]:
            batch = take(data, (chosen, jnp.arange(chosen.shape[-1])))
            gradient, logs = self.gradient(loss, {name: trained[0][name] for name in rates}, batch, hyper)
            return self.optimiser.descend_each(*trained, gradient, rates, hyper.get("max_grad_norm")), logs

        (params, optimiser), logs = jax.lax.scan(update, (state.params, state.optimiser), slots)
        logs = {name: values.mean() for name, values in logs.items()} | {"lr": rates["policy"]}
        return state._replace(params=params, optimiser=optimiser), logs

    def act(self, params: Params, key: Array, carry: Carry, timestep: TimeStep) -> tuple[Carry, Array]:
        return take(self.act_batch(params, *take((key, carry, timestep), None)), 0)

    def act_batch(self, params: Params, keys: Array, carry: Carry, timestep: TimeStep) -> tuple[Carry, Array]:
        """Both agents get the mover's action."""
        return carry, self._for_env(self.play(params, keys, turn_of(self.env.spec, timestep)))

    def copy_axes(self, state: TurnState, devices: int) -> PyTree:
        self.config.check_split(devices)
        return TurnState(None, None, 0, None, None, 1, None)  # type: ignore[arg-type]

    @property
    def gains_from_split(self) -> bool:
        config = self.config
        return config.num_envs >= 64 and not config.num_envs % (2 * config.minibatches)

    @property
    def has_short_sums(self) -> bool:
        return True

    def portable(self, params: Params) -> Portable:
        config = self.config
        spec = self.env.spec
        weights = {
            f"{name}/{layer.removeprefix('Linear_')}/{part.removeprefix('zero_')}": np.asarray(leaf)
            for (name, _, layer, part), leaf in traverse_util.flatten_dict(without(params, "critic")).items()
        }
        settings = {
            "box": [spec.action.low, spec.action.high] if isinstance(spec.action, Box) else None,
            "size": self.size,
            "scale": spec.feature_scale or 1.0,
            "layers": 3 + config.head_layers,
            "simulations": config.entry_simulations if config.method == "search" else 0,
            "sampled": config.actions == "sampled",
            "deviation": math.exp(config.first_log_std),
        }
        return Portable(f"{__package__}.numpy_mover", weights, settings, (f"{__package__}.search",))

    def _for_env(self, action: Array) -> Array:
        return jnp.repeat(to_env(self.env.spec.action, action)[:, None], 2, 1)

    def _start(self, key: Array, count: int, frozen: Params) -> rollout.Copies:
        seat = jnp.int32(0)
        return rollout.start(self._seating(frozen, seat), lambda key: seat, key, count)

    def _seating(self, frozen: Params, seat: Array) -> Env:
        """Against `frozen` weights, all games that begin in one rollout have the learner in one `seat`.

        If they keep in step, only one side then has to think on each.
        """
        return Seating(self.arena, self.sparring, None if frozen is None else seat)


def _if_any(wanted: Array, compute: Callable[[], PyTree]) -> PyTree:
    """Zeros if nothing is `wanted`."""
    return jax.lax.cond(wanted.any(), compute, partial(optax.tree.zeros_like, jax.eval_shape(compute)))
