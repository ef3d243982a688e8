"""Behaviour cloning: the policy that makes the expert's actions most likely. It never acts while it learns."""

import copy
from typing import Any, NamedTuple

import jax
from jax import Array

from envs_native.api import Env, EnvSpec
from envs_native.capabilities import practice_of
from envs_native.settings import InputError
from jaxmarl_lab.algos.base import Clock, Hyper
from jaxmarl_lab.algos.demonstrations import Demonstrations, Store, lacks_expert
from jaxmarl_lab.algos.imitation_config import CloningConfig
from jaxmarl_lab.algos.team import TeamAlgorithm


class CloningState(NamedTuple):
    params: Any
    optimiser: Any
    store: Store
    key: Array


class Cloning(TeamAlgorithm):
    """Its env steps are the expert's."""

    Config = CloningConfig
    config: CloningConfig
    imitates = True

    def __init__(self, config: CloningConfig, env: Env[Any]) -> None:
        super().__init__(config, env, starts_at_zero=True)
        pupil = copy.copy(self)
        pupil.env = practice_of(env)
        self._expert = Demonstrations(config, env, pupil)
        if config.rollout_steps not in (0, length := self._expert.length):
            raise InputError(
                f"algo.rollout_steps={config.rollout_steps} should be 0, or the {length} of a demonstration."
            )
        self.config = config.model_copy(update={"rollout_steps": length})

    @classmethod
    def misfit(cls, config: Any, spec: EnvSpec) -> str | None:
        return lacks_expert(spec) or super().misfit(config, spec)

    def init_params(self, key: Array) -> Any:
        return self.agent_params(key)

    def init(self, key: Array, params: Any, hyper: Hyper) -> CloningState:
        return CloningState(params, self.optimiser.init(params), self._expert.empty(), key)

    def iterate(self, state: CloningState, hyper: Hyper, clock: Clock) -> tuple[CloningState, dict[str, Array]]:
        config, rate = self.config, hyper["lr"] * clock.decay(hyper["lr_decay"])
        key, expert_key, clone_key = jax.random.split(state.key, 3)
        store = self._expert.refreshed(state.store, expert_key, config.num_envs)
        params, optimiser, loss = self._expert.clone(
            state.params, state.optimiser, store, clone_key, config.cloning_updates, rate, hyper.get("max_grad_norm")
        )
        return CloningState(params, optimiser, store, key), {"cloning_loss": loss, "lr": rate}

    def footprint(self) -> dict[str, int]:
        batch = self.config.batch_size * self.slot_bytes()[1]
        return {"expert_episodes": 3 * self._expert.size_in_bytes, "batch_size": batch}
