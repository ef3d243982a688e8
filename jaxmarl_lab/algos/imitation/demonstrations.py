"""What the learners that imitate share: a replay of the expert's latest episodes, and cloning from it."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Env, EnvSpec
from envs_native.capabilities import Demonstration, HasExpert
from envs_native.settings import InputError
from jaxmarl_lab import buffers
from jaxmarl_lab.algos.common import actions
from jaxmarl_lab.algos.common.actor import Actor
from jaxmarl_lab.algos.common.inputs import View
from jaxmarl_lab.algos.common.optim import OPTIMISERS
from jaxmarl_lab.algos.imitation.config import ImitationConfig
from jaxmarl_lab.algos.imitation.loops import repeat
from jaxmarl_lab.losses.masks import masked_mean, spread_over
from jaxmarl_lab.trees import Logs, OptState, Params, take

POLICY = ("agents", "log_std")  # the weights that cloning trains
Gradient = Callable[..., tuple[Params, Logs]]
"""`Algorithm.gradient`."""


class Transitions(NamedTuple):
    view: View
    action: Array
    decided: Array
    next_features: Array


class Steps(NamedTuple):
    """Episodes or rollouts, in the same form whoever played them. Leaves are [copies, time, ...]."""

    view: View  # [T + 1]
    action: Array  # [T] a continuous one is from -1 to 1
    decided: Array  # [copies, T, agents]

    def sample(self, key: Array, size: int, copies: Array | None = None) -> Transitions:
        """`size` steps, from among the first `copies` if that is given."""
        room, length = self.decided.shape[:2]
        time, copy = jax.random.randint(key, (2, size), 0, jnp.array([[length], [room if copies is None else copies]]))
        return Transitions(*take(self, (copy, time)), self.view.features[copy, time + 1])


def lacks_expert(spec: EnvSpec) -> str | None:
    return None if spec.expert else "it imitates an expert, and this env has none"


def policy_of(params: Params) -> Params:
    return {name: params[name] for name in POLICY if name in params}


class Demonstrations:
    """Those of `env`'s expert, as `actor` would have seen them."""

    def __init__(self, config: ImitationConfig, env: Env, actor: Actor, gradient: Gradient) -> None:
        if not isinstance(env, HasExpert):
            raise InputError(f"{type(env).__name__} sets spec.expert, and has no demonstrate(key).")
        self._config = config
        self._env = env
        self._actor = actor
        self._gradient = gradient
        self.optimiser = OPTIMISERS[config.optimiser]
        shown = jax.eval_shape(lambda: env.demonstrate(jax.random.key(0)))
        self.length = len(shown.action)
        agents = actor.observer.env.spec.num_agents
        if shown.timestep.acting.shape != (self.length + 1, agents) or shown.action.shape[1:2] != (agents,):
            raise InputError(
                f"{type(env).__name__}.demonstrate should give T + 1 timesteps and T actions of {agents} agents, not "
                f"{shown.timestep.acting.shape} and {shown.action.shape}."
            )
        self._episode = jax.eval_shape(self._steps, shown)

    def empty(self) -> buffers.Ring:
        return buffers.init(self._episode, self._config.expert_episodes)

    def refreshed(self, store: buffers.Ring, key: Array, count: int) -> buffers.Ring:
        """With `count` new episodes in the place of the oldest."""
        return buffers.add(store, self._fresh(key, count), jnp.ones(count, bool))

    def sample(self, store: buffers.Ring, key: Array) -> Transitions:
        return store.items.sample(key, self._config.batch_size, store.size)

    def fresh_batch(self, key: Array, size: int) -> Transitions:
        """`size` steps of as many new episodes as the replay holds, or fewer."""
        episodes_key, key = jax.random.split(key)
        return self._fresh(episodes_key, min(size, self._config.expert_episodes)).sample(key, size)

    def loss(self, params: Params, batch: Transitions) -> tuple[Array, Logs]:
        """The mean negative log-likelihood of the expert's actions."""
        log_prob = self._actor.evaluate(params, None, *take((batch.view, batch.action), None)).log_prob[0]
        loss = -masked_mean(log_prob, batch.decided)
        return loss, {"cloning_loss": loss}

    def clone(
        self,
        params: Params,
        optimiser: OptState,
        store: buffers.Ring,
        key: Array,
        updates: Array | int,
        most: int,
        rate: Array,
        limit: Array | None,
    ) -> tuple[Params, OptState, Array]:
        """Raise the likelihood of the expert's actions: the weights, the optimiser's state, and the mean loss.

        It takes `updates` steps, a number that may be traced, and is at most `most`.
        """

        def update(number: Array, carry: tuple[Params, OptState, Array]) -> tuple[Params, OptState, Array]:
            weights, optimiser, total = carry
            gradient, logs = self._gradient(self.loss, weights, self.sample(store, jax.random.fold_in(key, number)))
            return *self.optimiser.descend(weights, optimiser, gradient, rate, limit), total + logs["cloning_loss"]

        weights, optimiser, total = repeat(update, (policy_of(params), optimiser, jnp.zeros(())), updates, most)
        return params | weights, optimiser, total / updates

    def _fresh(self, key: Array, count: int) -> Steps:
        return jax.vmap(lambda key: self._steps(self._env.demonstrate(key)))(jax.random.split(key, count))

    def _steps(self, shown: Demonstration) -> Steps:
        timestep, action = shown
        observer = self._actor.observer
        view = jax.vmap(lambda now: observer.view(None, observer.initial_carry(), now))(timestep)
        decided = (view.acting & ~timestep.terminated & ~timestep.done[:, None])[:-1]
        action = actions.from_env(self._actor.space, action)
        return Steps(view, jnp.where(spread_over(decided, action), action, 0), decided)
