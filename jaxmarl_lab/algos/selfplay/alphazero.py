"""AlphaZero (Silver et al., 2018) for a game with a model: the networks guide a search, and learn from its choices.

The search judges afterstates, which hold what the mover knows. Their values are learned from returns, which a critic of
the global state makes less noisy. The next mover's own estimate would not serve for that, since it may know less.
"""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native import hardware
from envs_native.api import Discrete, Env
from envs_native.capabilities import HasModel, Spars
from envs_native.settings import InputError
from jaxmarl_lab import losses
from jaxmarl_lab.algos.base import Clock, Hyper, loss_defaults
from jaxmarl_lab.algos.common.actions import to_env
from jaxmarl_lab.algos.common.distributions import Categorical, Gaussian
from jaxmarl_lab.algos.selfplay.config import SelfPlayConfig
from jaxmarl_lab.algos.selfplay.search import Searched, mixture_of, most_draws, search
from jaxmarl_lab.algos.selfplay.turns import Played, Turn, TurnState, TurnTaking
from jaxmarl_lab.networks.layers import MLP
from jaxmarl_lab.trees import Logs, Params, PyTree, select, take

GAUSSIANS = 6  # in the policy, where actions are continuous
TARGETS = 8  # the most candidates of a search that the policy learns from
STRAY_STD = 0.3
CPU_SIMULATIONS = 6144  # of the searches that run together, so that each round stays within the cache


class SearchBatch(NamedTuple):
    """Leaves are [time, copies, ...]."""

    features: Array
    available: Array | None
    candidates: Array
    weights: Array  # of the candidates; zero where the learner did not search
    afterstate: Array  # of the move that was made
    remainder: Array  # that move's return, less the model's reward for it
    state: Array
    own: Array
    target: Array  # the mover's return
    counted: Array  # the move did not stray


class _Stock:
    """At most `count` random numbers from one key. They are drawn together, which is much quicker."""

    def __init__(self, key: Array, count: int) -> None:
        self._left = jax.random.uniform(key, (count,), minval=1e-6)

    def standard_normal(self, size: tuple[int, ...]) -> Array:
        return math.sqrt(2) * jax.lax.erf_inv(2 * self.random(size) - 1)

    def random(self, size: tuple[int, ...]) -> Array:
        taken, self._left = jnp.split(self._left, [math.prod(size)])
        return taken.reshape(size)


class AlphaZero(TurnTaking):
    actions = "sampled"

    def __init__(self, config: SelfPlayConfig, env: Env) -> None:
        if not isinstance(env, HasModel):
            raise InputError(f"{type(env).__name__} sets spec.modelled, and has no model().")
        space = env.spec.action
        super().__init__(config, env, env, space.n if isinstance(space, Discrete) else GAUSSIANS * (1 + 2 * space.size))
        self._model = env.model()
        self.sparring = config.sparring
        if config.sparring and not isinstance(env, Spars):
            raise InputError("algo.sparring needs an env with a sparring_partner().")
        self._afterstate = MLP((*self.layers, 1), starts_at_zero=True)
        self._scale = np.broadcast_to(env.spec.feature_scale or 1.0, env.spec.features).reshape(-1)
        self._width = self._afterstate_width()

    def _afterstate_width(self) -> int:
        """Raises InputError if the env's model has other shapes than `capabilities.Model`."""
        name = f"The model() of {type(self.env).__name__}"
        if not isinstance(getattr(self._model, "noise_size", None), int):
            raise InputError(f"{name} needs a whole number `noise_size`, which may be 0.")
        actions = jnp.zeros((3, self.size)) if self.size else jnp.zeros(3, jnp.int32)
        found = jax.eval_shape(self._model.__call__, 1.0 * self._scale, actions, jnp.zeros((3, self._model.noise_size)))
        shapes = [like.shape for like in jax.tree.leaves(found)]
        if [(len(shape), *shape[:1]) for shape in shapes] != [(2, 3), (1, 3)]:
            raise InputError(f"{name} should give afterstates [3, A] and rewards [3] for 3 actions, not {shapes}.")
        return shapes[0][1]

    def init_params(self, key: Array) -> Params:
        key, afterstate_key = jax.random.split(key)
        afterstate = self._afterstate.init(afterstate_key, jnp.zeros(self._width))
        return super().init_params(key) | {"afterstate": afterstate}

    def init(self, key: Array, params: Params, hyper: Hyper, frozen: Params = None) -> TurnState:
        config = self.config
        shapes = jax.eval_shape(lambda: self.collect_batch(params, key, config.num_envs))
        slots = config.replay_rollouts * config.rollout_steps
        replay = jax.tree.map(lambda like: jnp.zeros((slots, *like.shape[1:]), like.dtype), shapes)
        return super().init(key, params, hyper, frozen)._replace(replay=replay)

    def search(self, params: Params, keys: Array, turn: Turn, simulations: int) -> Searched:
        """In a batch of games."""

        def one(game: tuple[Array, Turn, Array]) -> Searched:
            key, turn, head = game

            def evaluate(actions: Array, noise: Array) -> Array:
                afterstates, reward = self._model(
                    turn.features * self._scale, to_env(self.env.spec.action, actions), noise
                )
                return reward + self._remainder(params, afterstates)

            sizes = self.size, self._model.noise_size, simulations
            return search(evaluate, head, turn.available, *sizes, _Stock(key, most_draws(len(head), *sizes)))

        games = keys, turn, self.head(params, turn.features)
        most = len(keys) if hardware.on_gpu() else max(1, CPU_SIMULATIONS // simulations)
        at_once = max(size for size in range(1, most + 1) if len(keys) % size == 0)
        return jax.lax.map(one, games, batch_size=at_once)

    def play(self, params: Params, keys: Array, turn: Turn) -> Array:
        return self.search(params, keys, turn, self.config.play_simulations).action

    def explore(self, params: Params, hyper: Hyper, keys: Array, turn: Turn) -> tuple[Array, PyTree]:
        """Now and then it makes any move, so that the critic also learns what the search rejects."""
        search_keys, choice_keys, move_keys = jax.vmap(partial(jax.random.split, num=3), out_axes=1)(keys)
        searched = self.search(params, search_keys, turn, self.config.simulations)
        strays = jax.vmap(jax.random.uniform)(choice_keys) < hyper["stray"]
        action = select(strays, jax.vmap(self._stray)(move_keys, searched.action, turn.available), searched.action)
        values, best = jax.lax.top_k(searched.values, min(TARGETS, searched.values.shape[-1]))
        candidates = jax.vmap(take)(searched.candidates, best)
        return action, (candidates, values, action, strays)

    def iterate(self, state: TurnState, hyper: Hyper, clock: Clock) -> tuple[TurnState, Logs]:
        config = self.config
        steps = config.rollout_steps
        place = state.rollouts % config.replay_rollouts * steps
        state, played = self.collect(state, hyper)
        batch = self._batch(state.params, played, hyper)
        replay = jax.tree.map(
            lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, place, 0), state.replay, batch
        )

        key, order_key = jax.random.split(state.key)
        shape = config.num_envs, config.epochs * config.minibatches, -(-steps // config.minibatches)
        filled = jnp.minimum(state.rollouts, config.replay_rollouts) * steps
        slots = jnp.moveaxis(self.devices.own(jax.random.randint(order_key, shape, 0, filled)), 0, -1)

        rate = hyper["lr"] * clock.decay(hyper["lr_decay"])
        state, logs = self.learn(
            state._replace(key=key, replay=replay), self.loss, replay, slots, hyper, dict.fromkeys(state.params, rate)
        )
        return state, logs | {"decisions": self.devices.sum((played.counted & played.own[:-1]).sum())}

    def collect_batch(self, params: Params, key: Array, size: int) -> SearchBatch:
        """Of games against itself."""
        return self._batch(params, self.first_rollout(params, key, size), self.config.hyper())

    @loss_defaults
    def loss(self, params: Params, batch: SearchBatch, hyper: Hyper, target: Params) -> tuple[Array, Logs]:
        """The policy's cross-entropy to the search's weighted candidates, plus the squared errors of both values."""
        log_prob = self._log_prob(self.head(params, batch.features), batch.available, batch.candidates)
        searched = batch.weights.sum(-1) > 0
        policy_loss = self.devices.weight(searched) * losses.masked_mean(-(batch.weights * log_prob).sum(-1), searched)
        remainder = self._remainder(params, batch.afterstate)
        afterstate_loss = self.devices.weight(searched) * losses.td_loss(remainder, batch.remainder, searched)
        value = self.value(params, batch.state, batch.own)
        value_loss = self.devices.weight(batch.counted) * losses.td_loss(value, batch.target, batch.counted)
        logs = {"policy_loss": policy_loss, "afterstate_loss": afterstate_loss, "value_loss": value_loss}
        return policy_loss + afterstate_loss + value_loss, logs

    def _batch(self, params: Params, played: Played, hyper: Hyper) -> SearchBatch:
        candidates, values, action, strays = played.record
        own = played.own[:-1]
        strays &= own
        turn = take(played.turn, slice(-1))
        state = self.state_of(played.timestep)
        follows_policy = jnp.concatenate([~strays[1:], jnp.ones_like(strays[:1])])
        target = self.returns(played, self.value(params, state, played.own), hyper, follows_policy)
        afterstate, reward = jax.vmap(jax.vmap(self._typical))(turn.features, action)
        return SearchBatch(
            features=turn.features,
            available=turn.available,
            candidates=candidates,
            weights=jax.nn.softmax(values / hyper["temperature"]) * (own & played.counted)[..., None],
            afterstate=afterstate,
            remainder=target - reward,
            state=state[:-1],
            own=own,
            target=target,
            counted=played.counted & ~strays,
        )

    def _typical(self, features: Array, action: Array) -> tuple[Array, Array]:
        noise = jnp.zeros((1, self._model.noise_size))
        return take(self._model(features * self._scale, to_env(self.env.spec.action, action)[None], noise), 0)

    def _remainder(self, params: Params, afterstates: Array) -> Array:
        return jnp.asarray(self._afterstate.apply(params["afterstate"], afterstates))[..., 0]

    def _stray(self, key: Array, action: Array, available: Array | None) -> Array:
        """Any discrete action, or a continuous one that is widely off the search's."""
        space = self.env.spec.action
        if isinstance(space, Discrete):
            return Categorical.of(jnp.zeros(space.n), available).sample(key).astype(action.dtype)
        return action + STRAY_STD * jax.random.normal(key, action.shape)

    def _log_prob(self, head: Array, available: Array | None, candidates: Array) -> Array:
        if not self.size:
            log_p = Categorical.of(head, available).log_p
            return losses.chosen(log_p[..., None, :], candidates)
        logits, means, deviations = (part[:, :, None] for part in mixture_of(head, self.size))
        each = Gaussian(means, jnp.log(deviations)).log_prob(candidates[..., None, :])
        return jax.nn.logsumexp(jax.nn.log_softmax(logits) + each, -1)
