"""Behaviour cloning: the policy that makes the expert's actions most likely. It never acts while it learns."""

from typing import Any, NamedTuple

import jax
from jax import Array

from envs_native.api import Env, EnvSpec, TimeStep
from envs_native.capabilities import practice_of
from envs_native.settings import InputError
from jaxmarl_lab.algos.base import Algorithm, Clock, Hyper
from jaxmarl_lab.algos.common.actor import Actor
from jaxmarl_lab.algos.common.team import TeamAlgorithm
from jaxmarl_lab.algos.imitation.config import CloningConfig
from jaxmarl_lab.algos.imitation.demonstrations import Demonstrations, Store, Transitions, lacks_expert


class CloningState(NamedTuple):
    params: Any
    optimiser: Any
    store: Store
    key: Array


class Cloning(Algorithm):
    """Its env steps are the expert's."""

    Config = CloningConfig
    config: CloningConfig
    imitates = True

    def __init__(self, config: CloningConfig, env: Env[Any]) -> None:
        self._actor, self._pupil = (Actor(config, own, starts_at_zero=True) for own in (env, practice_of(env)))
        self._expert = Demonstrations(config, env, self._pupil, self.gradient)
        if config.rollout_steps not in (0, length := self._expert.length):
            raise InputError(
                f"algo.rollout_steps={config.rollout_steps} should be 0, or the {length} of a demonstration."
            )
        super().__init__(config.model_copy(update={"rollout_steps": length}), env)
        self.actions = config.actions

    @classmethod
    def misfit(cls, config: Any, spec: EnvSpec) -> str | None:
        return lacks_expert(spec) or TeamAlgorithm.misfit(config, spec)

    def init_params(self, key: Array) -> Any:
        return self._actor.agent_params(key)

    def init(self, key: Array, params: Any, hyper: Hyper) -> CloningState:
        return CloningState(params, self._expert.optimiser.init(params), self._expert.empty(), key)

    def iterate(self, state: CloningState, hyper: Hyper, clock: Clock) -> tuple[CloningState, dict[str, Array]]:
        config, rate = self.config, hyper["lr"] * clock.decay(hyper["lr_decay"])
        key, expert_key, clone_key = jax.random.split(state.key, 3)
        store = self._expert.refreshed(state.store, expert_key, config.num_envs)
        params, optimiser, loss = self._expert.clone(
            state.params, state.optimiser, store, clone_key, config.cloning_updates, rate, hyper.get("max_grad_norm")
        )
        return CloningState(params, optimiser, store, key), {"cloning_loss": loss, "lr": rate}

    def collect_batch(self, params: Any, key: Array, size: int) -> Transitions:
        """`size` of the expert's steps."""
        return self._expert.fresh_batch(key, size)

    def loss(
        self, params: Any, batch: Transitions, hyper: Hyper | None = None, target: Any = None
    ) -> tuple[Array, dict[str, Array]]:
        """The mean negative log-likelihood of the expert's actions."""
        return self._expert.loss(params, batch)

    def initial_carry(self, key: Array) -> Any:
        return self._actor.initial_carry(key)

    def act(self, params: Any, key: Array, carry: Any, timestep: TimeStep) -> tuple[Any, Array]:
        return self._actor.act(params, key, carry, timestep)

    def act_batch(self, params: Any, keys: Array, carry: Any, timestep: TimeStep) -> tuple[Any, Array]:
        return self._actor.act_batch(params, keys, carry, timestep)

    def footprint(self) -> dict[str, int]:
        batch = self.config.batch_size * self._pupil.slot_bytes()[1]
        return {"expert_episodes": 3 * self._expert.size_in_bytes, "batch_size": batch}
