"""How link_pg proposes an attempt: every agent a continuous action, or one agent one of its moves."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Env, TimeStep
from jaxmarl_lab.algos.base import Hyper
from jaxmarl_lab.algos.common import actions
from jaxmarl_lab.algos.common.actor import Actor
from jaxmarl_lab.algos.common.distributions import Gaussian, OneMoves
from jaxmarl_lab.algos.common.inputs import Observer, PolicyCarry, View
from jaxmarl_lab.algos.on_policy.link_pg_config import LinkPGConfig
from jaxmarl_lab.networks.custom import load_torso
from jaxmarl_lab.networks.relations import MoveNetwork, RelationalNetwork
from jaxmarl_lab.trees import Params, select

FIRST_SPREAD = -1.5  # before the sigmoid
USUAL_ROLLOUT = 4


class Attempt(NamedTuple):
    action: Array  # [agents, size] in units in which the env's range is ±1
    features: Array  # [agents, F] that it led to
    reward: Array


@dataclass(frozen=True, kw_only=True)
class SearchObserver(Observer):
    """Shows the best attempt on this instance, which `carry.episode` holds, and how the last one differed from it.

    A view's `previous` is that best action, and its `age` the round.
    """

    rounds: int

    def initial_carry(self) -> PolicyCarry:
        carry = super().initial_carry()
        features = jnp.zeros((self.env.spec.num_agents, *self.env.spec.features))
        return carry._replace(episode=Attempt(carry.previous, features, jnp.zeros(())))

    def blank_view(self) -> View:
        return self.blank_of(lambda first: self.perceive(None, None, self.initial_carry(), first)[1])

    def perceive(
        self, params: Params, key: Array | None, carry: PolicyCarry, timestep: TimeStep
    ) -> tuple[PolicyCarry, View]:
        view = self.view(key, carry, timestep)
        number = carry.age % self.rounds
        tried = number > 0
        last = Attempt(carry.previous * tried, view.features, self.env.spec.team_reward(timestep.reward))
        change = (number > 1) * (last.reward - carry.episode.reward) / (jnp.abs(carry.episode.reward) + 1e-30)
        best = select((number <= 1) | (change >= 0), last, carry.episode)
        moved = tried * (last.action - carry.episode.action)
        shared = jnp.array([tried, number / self.rounds, jnp.tanh(20 * change), jnp.sign(change)])
        own = [best.features, last.features - best.features, moved, moved * jnp.sign(change)]
        features = jnp.concatenate([*own, jnp.broadcast_to(shared, (len(moved), len(shared)))], -1)
        view = view._replace(features=features, previous=best.action, age=number, graph=timestep.obs.graph)
        return carry._replace(episode=best), view


class Perturbations:
    """All agents draw about the best attempt so far, which the policy itself keeps."""

    def __init__(self, config: LinkPGConfig, env: Env) -> None:
        assert env.spec.rounds
        self._config = config
        self.rollout_steps = env.spec.rounds
        outputs = 2 * actions.width(env.spec.action)
        network = RelationalNetwork(outputs, config.hidden, config.layers, load_torso(config.network))
        observer = SearchObserver(env=env, global_state=False, scale=config.scale_features, rounds=env.spec.rounds)
        self.actor = Actor(network, observer, self._policy, name=None)

    def unused(self) -> dict[str, str]:
        needs = {"rollout_steps": "discrete actions, since with others an update follows env.rounds steps"}
        if self.rollout_steps == 1:
            needs |= dict.fromkeys(("keep_best", "optimism"), "env.rounds above 1")
        return needs

    def group(self, policy: Gaussian, key: Array) -> Array:
        """In mirrored pairs."""
        noise = jax.random.normal(key, (self._config.group // 2, *policy.mean.shape))
        return policy.mean + jnp.exp(policy.log_std) * jnp.concatenate([noise, -noise])

    def credited(self, rewards: Array, carry: PolicyCarry, hyper: Hyper) -> Array:
        """What the group's `rewards` [..., group] count for, from the `carry` with which it was drawn."""
        has_best = (carry.age % self.rollout_steps > 0)[..., None]
        return rewards + hyper["optimism"] * has_best * jnp.maximum(carry.episode.reward[..., None] - rewards, 0.0)

    def answer(self, carry: PolicyCarry, action: Array) -> Array:
        if not self._config.keep_best or self.rollout_steps == 1:
            return action
        is_last_round = carry.age % self.rollout_steps == 0
        return select(is_last_round, actions.to_env(self.actor.space, carry.episode.action), action)

    def logs(self, policy: Gaussian) -> dict[str, Array]:
        return {"deviation": jnp.exp(policy.log_std).mean()}

    def _policy(self, params: Params, head: Array, view: View, epsilon: Array | None) -> Gaussian:
        assert view.previous is not None
        change, spread = jnp.split(head, 2, -1)
        return Gaussian(change + view.previous, jnp.log(self._config.min_std + jax.nn.sigmoid(spread + FIRST_SPREAD)))


class Moves:
    """One agent makes one of its moves, and the others take action 0. The env keeps the best attempt."""

    def __init__(self, config: LinkPGConfig, env: Env) -> None:
        self._config = config
        self.rollout_steps = config.rollout_steps or USUAL_ROLLOUT
        network = MoveNetwork(env.spec.entities[0], config.hidden, config.layers, load_torso(config.network))
        observer = Observer(env=env, global_state=False, scale=config.scale_features, graph="weighted")
        self.actor = Actor(
            network, observer, lambda params, head, view, epsilon: OneMoves.of(head, view.available), None
        )

    def unused(self) -> dict[str, str]:
        return {}

    def group(self, policy: OneMoves, key: Array) -> Array:
        return jax.vmap(policy.sample)(jax.random.split(key, self._config.group))

    def credited(self, rewards: Array, carry: PolicyCarry, hyper: Hyper) -> Array:
        return rewards

    def answer(self, carry: PolicyCarry, action: Array) -> Array:
        return action

    def logs(self, policy: OneMoves) -> dict[str, Array]:
        return {"entropy": policy.entropy().sum(-1).mean()}
