"""An actor: any flax network, with the observer that feeds it and the distribution that its head gives."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Box, TimeStep
from jaxmarl_lab.algos.common import actions
from jaxmarl_lab.algos.common.distributions import Distribution
from jaxmarl_lab.algos.common.inputs import Observer, PolicyCarry, View
from jaxmarl_lab.networks import statistics
from jaxmarl_lab.networks.interface import Outputs
from jaxmarl_lab.trees import Hidden, Params, PyTree, take

PolicyHead = Callable[[Params, Array, View, Array | None], Distribution]
"""(params, the network's head, view, epsilon) to what the agents draw their actions from."""
Perceive = Callable[[Params, Array | None, PolicyCarry, TimeStep], tuple[PolicyCarry, View]]


class PolicyOutput(NamedTuple):
    action: Array  # a continuous one in units in which the env's range is ±1, and not clipped
    log_prob: Array | None  # None where the actor takes a shorter way
    states: Array | None  # what the network's head read
    episode: PyTree  # the carry's
    score: Array | None = None  # [T] of the episode so far, where the env's score is one of its own metrics


class Evaluated(NamedTuple):
    log_prob: Array  # [..., agents]
    policy: Distribution
    outputs: Outputs


Sampled = tuple[PolicyCarry, Array, tuple[View, PolicyOutput]]
"""The new carry, the action in the env's units, and what a rollout records."""


@dataclass(frozen=True)
class Actor:
    """`network` maps `(hidden, Inputs)` to `Outputs`; see `jaxmarl_lab.networks.interface`."""

    network: nn.Module
    observer: Observer
    policy: PolicyHead
    name: str | None = "agents"
    """The key of the network's variables in `params`; None if they are all that there is."""
    perceive: Perceive | None = None
    """In place of the observer's."""

    @property
    def space(self) -> actions.Space:
        return self.observer.env.spec.action

    @property
    def autoregressive(self) -> bool:
        return getattr(self.network, "autoregressive", False)

    def init(self, key: Array, view: View | None = None) -> Params:
        """Fresh weights and any running statistics, for views like the observer's or like `view`."""
        view = self.observer.blank_view() if view is None else view
        view = self._given(view, actions.blank(self.space, view.acting.shape[-1]))
        variables = statistics.init(self.network, key, self.blank_hidden(), self.observer.inputs(view))
        params = {self.name: variables} if self.name else variables
        return params | {"moments": self.observer.initial_moments()} if self.observer.normalise else params

    def initial_carry(self, key: Array | None = None) -> PolicyCarry:
        recurrent = getattr(self.network, "initial_hidden", None)
        hidden = recurrent(self.observer.env.spec.num_agents) if recurrent else None
        return self.observer.initial_carry()._replace(hidden=hidden)

    def blank_hidden(self) -> Hidden:
        """The recurrent state of one copy, [1, agents, ...]."""
        return take(self.initial_carry().hidden, None)

    def forward(self, params: Params, hidden: Hidden, view: View, mode: statistics.Mode = "train") -> Outputs:
        """Run the network over `view` [time, copies, ...], from the recurrent state `hidden` [1, copies, ...]."""
        variables = params[self.name] if self.name else params
        return statistics.apply(self.network, variables, take(hidden, 0), self.observer.inputs(view), mode=mode)

    def evaluate(
        self, params: Params, hidden: Hidden, view: View, action: Array, epsilon: Array | None = None
    ) -> Evaluated:
        """The policy over `view`, in one pass, and the log-probability that it gives to each agent's `action`."""
        outputs = self.forward(params, hidden, self._given(view, action), "track")
        policy = self.policy(params, outputs.head, view, epsilon)
        return Evaluated(policy.log_prob(action), policy, outputs)

    def sample(
        self, params: Params, epsilon: Array | None, keys: Array | None, carry: PolicyCarry, timestep: TimeStep
    ) -> Sampled:
        """Act in a batch of copies; without `keys`, greedily."""
        carry, view = self.observe(params, keys, carry, timestep)
        hidden, output = self.choose(params, epsilon, keys, carry, view)
        return self.commit(carry._replace(hidden=hidden), view, output)

    def observe(
        self, params: Params, keys: Array | None, carry: PolicyCarry, timestep: TimeStep
    ) -> tuple[PolicyCarry, View]:
        """The first part of `sample`."""
        # Unlike a split, this costs nothing where the view draws nothing.
        keys = None if keys is None else jax.vmap(jax.random.fold_in, (0, None))(keys, 1)
        return jax.vmap(partial(self.perceive or self.observer.perceive, params))(keys, carry, timestep)

    def choose(
        self, params: Params, epsilon: Array | None, keys: Array | None, carry: PolicyCarry, view: View
    ) -> tuple[Hidden, PolicyOutput]:
        """The second: the network's new recurrent state, and the actions."""

        def draw(earlier: Array) -> tuple[Hidden, PolicyOutput]:
            step = take(self._given(view, earlier), None)
            outputs = take(self.forward(params, take(carry.hidden, None), step, mode="act"), 0)
            policy = self.policy(params, outputs.head, view, epsilon)
            action = policy.mode() if keys is None else jax.vmap(type(policy).sample)(policy, keys)
            return outputs.hidden, PolicyOutput(action, policy.log_prob(action), outputs.states, carry.episode)

        action = jnp.zeros_like(carry.previous)
        if self.autoregressive:  # every pass draws with the same keys, so pass k settles agent k for good
            action = jax.lax.fori_loop(1, view.acting.shape[-1], lambda _, action: draw(action)[1].action, action)
        return draw(action)

    def commit(self, carry: PolicyCarry, view: View, output: PolicyOutput) -> Sampled:
        """The last: remember the action, and put it in the env's units."""
        action = output.action
        if isinstance(self.space, Box):
            action = actions.encode(self.space, action, view.acting)
        carry = carry._replace(previous=action, age=carry.age + 1)
        return carry, actions.to_env(self.space, action), (view, output)

    def _given(self, view: View, action: Array) -> View:
        return view._replace(action=actions.encode(self.space, action, view.acting)) if self.autoregressive else view
