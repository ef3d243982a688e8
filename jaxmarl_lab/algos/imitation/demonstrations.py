"""What the learners that imitate share: a store of the expert's latest episodes, and cloning from it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Box, Env, EnvSpec
from envs_native.capabilities import HasExpert
from envs_native.settings import InputError
from jaxmarl_lab.algos.common.actor import Actor
from jaxmarl_lab.algos.common.optim import OPTIMISERS
from jaxmarl_lab.algos.common.segments import View
from jaxmarl_lab.algos.imitation.config import ImitationConfig
from jaxmarl_lab.losses import masked_mean
from jaxmarl_lab.trees import size_in_bytes, take

POLICY = ("agents", "log_std")  # the weights that cloning trains


class Steps(NamedTuple):
    """Episodes or rollouts, in the same form whoever played them. Leaves are [time, copies, ...]."""

    view: View  # [T + 1]
    action: Array  # [T] a continuous one is from -1 to 1
    decided: Array  # [T, copies, agents]

    def sample(self, key: Array, size: int, copies: Array | None = None) -> "Transitions":
        """`size` steps, from among the first `copies` if that is given."""
        length, room = self.decided.shape[:2]
        time, copy = jax.random.randint(key, (2, size), 0, jnp.array([[length], [room if copies is None else copies]]))
        return Transitions(*take(self, (time, copy)), self.view.features[time + 1, copy])

    def transitions(self) -> "Transitions":
        return Transitions(take(self.view, slice(-1)), self.action, self.decided, self.view.features[1:])


class Transitions(NamedTuple):
    view: View
    action: Array
    decided: Array
    next_features: Array


class Store(NamedTuple):
    steps: Steps
    added: Array  # episodes so far


def lacks_expert(spec: EnvSpec) -> str | None:
    return None if spec.expert else "it imitates an expert, and this env has none"


def policy_of(params: Any) -> Any:
    return {name: params[name] for name in POLICY if name in params}


class Demonstrations:
    """Those of `env`'s expert, as `actor` would have seen them."""

    def __init__(self, config: ImitationConfig, env: Env[Any], actor: Actor, gradient: Callable[..., Any]) -> None:
        if not isinstance(env, HasExpert):
            raise InputError(f"{type(env).__name__} sets spec.expert, and has no demonstrate(key).")
        self._config, self._env, self._actor = config, env, actor
        self._gradient, self.optimiser = gradient, OPTIMISERS[config.optimiser]
        shown = jax.eval_shape(lambda: env.demonstrate(jax.random.key(0)))
        self.length, agents = len(shown.action), actor.env.spec.num_agents
        if shown.timestep.acting.shape != (self.length + 1, agents) or shown.action.shape[1:2] != (agents,):
            raise InputError(
                f"{type(env).__name__}.demonstrate should give T + 1 timesteps and T actions of {agents} agents, not "
                f"{shown.timestep.acting.shape} and {shown.action.shape}."
            )
        self._episode = jax.eval_shape(self._steps, shown)

    @property
    def size_in_bytes(self) -> int:
        return self._config.expert_episodes * size_in_bytes(self._episode)

    def empty(self) -> Store:
        room = self._config.expert_episodes
        steps = jax.tree.map(lambda like: jnp.zeros((len(like), room, *like.shape[1:]), like.dtype), self._episode)
        return Store(steps, jnp.int32(0))

    def refreshed(self, store: Store, key: Array, count: int) -> Store:
        """With `count` new episodes in the place of the oldest."""
        fresh = jax.vmap(lambda key: self._steps(self._env.demonstrate(key)), out_axes=1)(jax.random.split(key, count))
        places = (store.added + jnp.arange(count)) % self._config.expert_episodes
        return Store(jax.tree.map(lambda old, new: old.at[:, places].set(new), store.steps, fresh), store.added + count)

    def sample(self, store: Store, key: Array) -> Transitions:
        return store.steps.sample(key, self._config.batch_size, jnp.minimum(store.added, self._config.expert_episodes))

    def fresh_batch(self, key: Array, size: int) -> Transitions:
        """`size` steps of as many new episodes as the store holds, or fewer."""
        store_key, key = jax.random.split(key)
        store = self.refreshed(self.empty(), store_key, min(size, self._config.expert_episodes))
        return store.steps.sample(key, size, store.added)

    def loss(self, params: Any, batch: Transitions) -> tuple[Array, dict[str, Array]]:
        """The mean negative log-likelihood of the expert's actions."""
        head = self._actor.forward(params, None, take(batch.view, None)).head[0]
        policy = self._actor.policy(params, head, batch.view, None)
        loss = -masked_mean(policy.log_prob(batch.action), batch.decided)
        return loss, {"cloning_loss": loss}

    def clone(
        self,
        params: Any,
        optimiser: Any,
        store: Store,
        key: Array,
        updates: Array | int,
        rate: Array,
        limit: Array | None,
    ) -> tuple[Any, Any, Array]:
        """Raise the likelihood of the expert's actions: the weights, the optimiser's state, and the mean loss."""

        def update(number: Array, carry: tuple[Any, Any, Array]) -> tuple[Any, Any, Array]:
            gradient, logs = self._gradient(self.loss, carry[0], self.sample(store, jax.random.fold_in(key, number)))
            return *self.optimiser.descend(*carry[:2], gradient, rate, limit), carry[2] + logs["cloning_loss"]

        weights, optimiser, total = jax.lax.fori_loop(0, updates, update, (policy_of(params), optimiser, jnp.zeros(())))
        return params | weights, optimiser, total / updates

    def _steps(self, shown: Any) -> Steps:
        actor, (timestep, action) = self._actor, shown
        view = jax.vmap(lambda now: actor.view(None, actor.initial_carry(None), now))(timestep)
        decided = (view.acting & ~timestep.terminated & ~timestep.done[:, None])[:-1]
        if isinstance(box := actor.env.spec.action, Box):
            action = 2 * (action - box.low) / (box.high - box.low) - 1
        return Steps(view, jnp.where(decided.reshape(decided.shape + (1,) * (action.ndim - 2)), action, 0), decided)
