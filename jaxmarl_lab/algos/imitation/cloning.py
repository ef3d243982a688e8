"""Behaviour cloning: the policy that makes the expert's actions most likely. It never acts while it learns."""

from dataclasses import replace
from typing import NamedTuple

import jax
from jax import Array

from envs_native.api import Env, EnvSpec
from envs_native.capabilities import practice_of
from envs_native.settings import InputError
from jaxmarl_lab import buffers
from jaxmarl_lab.algos.base import Clock, Hyper, loss_defaults
from jaxmarl_lab.algos.common import team_parts
from jaxmarl_lab.algos.common.actor import Actor
from jaxmarl_lab.algos.common.learner import ActorAlgorithm
from jaxmarl_lab.algos.imitation.config import CloningConfig
from jaxmarl_lab.algos.imitation.demonstrations import Demonstrations, Transitions, lacks_expert
from jaxmarl_lab.trees import Logs, OptState, Params


class CloningState(NamedTuple):
    params: Params
    optimiser: OptState
    store: buffers.Ring
    key: Array


class Cloning(ActorAlgorithm):
    """Its env steps are the expert's."""

    Config = CloningConfig
    config: CloningConfig
    imitates = True

    def __init__(self, config: CloningConfig, env: Env) -> None:
        self._policy = team_parts.StochasticPolicy(config, env.spec)
        network = team_parts.network(config, env.spec, starts_at_zero=True)
        self.actor = Actor(network, team_parts.observer(config, env), self._policy)
        in_practice = replace(self.actor, observer=team_parts.observer(config, practice_of(env)))
        self._expert = Demonstrations(config, env, in_practice, self.gradient)
        self._asked_steps = config.rollout_steps
        super().__init__(config.model_copy(update={"rollout_steps": self._expert.length}), env)
        self.actions = config.actions

    @classmethod
    def misfit(cls, config: CloningConfig, spec: EnvSpec) -> str | None:
        return lacks_expert(spec) or team_parts.misfit(config, spec)

    def init_params(self, key: Array) -> Params:
        return self.actor.init(key) | self._policy.init()

    def init(self, key: Array, params: Params, hyper: Hyper) -> CloningState:
        if self._asked_steps not in (0, length := self._expert.length):  # only to learn: it acts in any env
            raise InputError(f"algo.rollout_steps={self._asked_steps} should be 0, or the {length} of a demonstration.")
        return CloningState(params, self._expert.optimiser.init(params), self._expert.empty(), key)

    def iterate(self, state: CloningState, hyper: Hyper, clock: Clock) -> tuple[CloningState, Logs]:
        config = self.config
        rate = hyper["lr"] * clock.decay(hyper["lr_decay"])
        key, expert_key, clone_key = jax.random.split(state.key, 3)
        store = self._expert.refreshed(state.store, expert_key, config.num_envs)
        updates = config.cloning_updates
        params, optimiser, loss = self._expert.clone(
            state.params, state.optimiser, store, clone_key, updates, updates, rate, hyper.get("max_grad_norm")
        )
        return CloningState(params, optimiser, store, key), {"cloning_loss": loss, "lr": rate}

    def collect_batch(self, params: Params, key: Array, size: int) -> Transitions:
        """`size` of the expert's steps."""
        return self._expert.fresh_batch(key, size)

    @loss_defaults
    def loss(self, params: Params, batch: Transitions, hyper: Hyper, target: Params) -> tuple[Array, Logs]:
        """The mean negative log-likelihood of the expert's actions."""
        return self._expert.loss(params, batch)
