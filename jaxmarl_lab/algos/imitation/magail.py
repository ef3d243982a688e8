"""Multi-agent GAIL with shared weights (Bhattacharyya et al., 2018): PPO, on a reward for passing as the expert."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Env, EnvSpec, TimeStep
from envs_native.capabilities import practice_of
from jaxmarl_lab.algos.base import Algorithm, Clock, Hyper
from jaxmarl_lab.algos.imitation.adversary import Adversary
from jaxmarl_lab.algos.imitation.config import MAGAILConfig
from jaxmarl_lab.algos.imitation.demonstrations import (
    Demonstrations,
    Steps,
    Store,
    Transitions,
    lacks_expert,
    policy_of,
)
from jaxmarl_lab.algos.on_policy.ppo import PPO, Batch, PPOState
from jaxmarl_lab.losses import masked_mean

LOGS = (
    *("imitation_reward", "env_reward", "discriminator_loss", "policy_accuracy", "expert_accuracy"),
    *("policy_loss", "value_loss", "entropy", "kl", "lr", "decisions"),
)


class Adversaries(NamedTuple):
    """The two that learn against each other."""

    ppo: PPOState
    discriminator: Any
    optimiser: Any  # the discriminator's


class MAGAILBatch(NamedTuple):
    ppo: Batch  # on the discriminator's reward
    policy: Transitions
    expert: Transitions


class MAGAILState(NamedTuple):
    contest: Adversaries
    cloning_optimiser: Any
    store: Store
    key: Array

    @property
    def params(self) -> Any:
        return {"ppo": self.contest.ppo.params, "discriminator": self.contest.discriminator}


class MAGAIL(Algorithm):
    Config = MAGAILConfig
    config: MAGAILConfig
    imitates = True

    def __init__(self, config: MAGAILConfig, env: Env[Any]) -> None:
        self._ppo, self._actor = PPO(config, practice_of(env)), PPO(config, env)
        self._expert, self._adversary = (
            Demonstrations(config, env, self._ppo, self.gradient),
            Adversary(config, self.gradient),
        )
        super().__init__(self._ppo.config, env)
        self.actions = config.actions

    @classmethod
    def misfit(cls, config: Any, spec: EnvSpec) -> str | None:
        return lacks_expert(spec) or PPO.misfit(config, spec)

    def init_params(self, key: Array) -> Any:
        ppo_key, key = jax.random.split(key)
        example = jax.eval_shape(lambda: self._expert.sample(self._expert.empty(), key))
        example = jax.tree.map(jnp.zeros_like, example)
        return {"ppo": self._ppo.init_params(ppo_key), "discriminator": self._adversary.init_params(key, example)}

    def init(self, key: Array, params: Any, hyper: Hyper) -> MAGAILState:
        key, ppo_key = jax.random.split(key)
        ppo, discriminator = self._ppo.init(ppo_key, params["ppo"], hyper), params["discriminator"]
        contest = Adversaries(ppo, discriminator, self._adversary.init_optimiser(discriminator))
        return MAGAILState(contest, self._ppo.optimiser.init(policy_of(ppo.params)), self._expert.empty(), key)

    def iterate(self, state: MAGAILState, hyper: Hyper, clock: Clock) -> tuple[MAGAILState, dict[str, Array]]:
        config, contest, optimiser = self.config, state.contest, state.cloning_optimiser
        key, expert_key, contest_key, clone_key = jax.random.split(state.key, 4)
        store = self._expert.refreshed(state.store, expert_key, config.fresh_episodes)
        cloning = clock.step / clock.horizon < config.cloning_share

        def round_of_gail(_: Array, carry: tuple[Adversaries, Any]) -> tuple[Adversaries, dict[str, Array]]:
            return self._compete(carry[0], store, contest_key, hyper, clock)

        # A loop of one round or none, because under `vmap` a `cond` cannot hold a call to a simulator on the host.
        logs = dict.fromkeys(LOGS, jnp.full((), jnp.nan, float))
        contest, logs = jax.lax.fori_loop(0, jnp.where(cloning, 0, 1), round_of_gail, (contest, logs))
        if config.cloning_share or config.anchor_updates:
            updates = jnp.where(cloning, config.cloning_updates, config.anchor_updates)
            rate = hyper["cloning_lr"] * clock.decay(hyper["lr_decay"])
            params, optimiser, logs["cloning_loss"] = self._expert.clone(
                contest.ppo.params, optimiser, store, clone_key, updates, rate, hyper.get("max_grad_norm")
            )
            contest = contest._replace(ppo=contest.ppo._replace(params=params))
        return MAGAILState(contest, optimiser, store, key), logs

    def collect_batch(self, params: Any, key: Array, size: int) -> MAGAILBatch:
        """The rollouts of `size` env copies, and as many single steps of theirs and of the expert's."""
        rollout_key, own_key, expert_key = jax.random.split(key, 3)
        hyper = self.config.hyper()
        segment, acted = self._ppo.first_rollout(params["ppo"], rollout_key, size)
        steps = Steps(segment.view, segment.action, self._ppo.credit(segment, hyper).decided)
        paid = self._adversary.reward(params["discriminator"], steps.transitions())
        batch = self._ppo.first_batch(
            params["ppo"], segment._replace(reward=paid + hyper["env_reward"] * segment.reward), acted
        )
        return MAGAILBatch(batch, steps.sample(own_key, size), self._expert.fresh_batch(expert_key, size))

    def loss(
        self, params: Any, batch: MAGAILBatch, hyper: Hyper | None = None, target: Any = None
    ) -> tuple[Array, dict[str, Array]]:
        """PPO's loss plus the discriminator's; neither has a gradient in the other's weights."""
        hyper = hyper or self.config.hyper()
        ppo_loss, ppo_logs = self._ppo.loss(params["ppo"], batch.ppo, hyper)
        loss, logs = self._adversary.loss(params["discriminator"], batch.policy, batch.expert, hyper)
        return ppo_loss + loss, ppo_logs | logs

    def initial_carry(self, key: Array) -> Any:
        return self._actor.initial_carry(key)

    def act(self, params: Any, key: Array, carry: Any, timestep: TimeStep) -> tuple[Any, Array]:
        return self._actor.act(params["ppo"], key, carry, timestep)

    def act_batch(self, params: Any, keys: Array, carry: Any, timestep: TimeStep) -> tuple[Any, Array]:
        return self._actor.act_batch(params["ppo"], keys, carry, timestep)

    def footprint(self) -> dict[str, int]:
        batch = 2 * self.config.batch_size * self._ppo.slot_bytes()[1]
        return self._ppo.footprint() | {"expert_episodes": 3 * self._expert.size_in_bytes, "batch_size": batch}

    def _compete(
        self, contest: Adversaries, store: Store, key: Array, hyper: Hyper, clock: Clock
    ) -> tuple[Adversaries, Any]:
        """One rollout, the discriminator's updates, and then PPO's on what it pays."""
        config, ppo, adversary = self.config, contest.ppo, self._adversary
        collect_key, judge_key, order_key = jax.random.split(key, 3)
        copies, segment, acted = self._ppo.collect(ppo.params, collect_key, ppo.copies)
        decided = self._ppo.credit(segment, hyper).decided
        steps = Steps(segment.view, segment.action, decided)
        own = partial(steps.sample, size=config.batch_size)
        discriminator, optimiser, logs = adversary.learn(
            contest.discriminator, contest.optimiser, judge_key, own, partial(self._expert.sample, store), hyper
        )
        paid = adversary.reward(discriminator, steps.transitions())
        logs |= {"imitation_reward": masked_mean(paid, decided), "env_reward": masked_mean(segment.reward, decided)}
        segment = segment._replace(reward=paid + hyper["env_reward"] * segment.reward)
        ppo, ppo_logs = self._ppo.learn(ppo._replace(copies=copies), order_key, segment, acted, hyper, clock)
        logs |= ppo_logs
        return Adversaries(ppo, discriminator, optimiser), {name: logs[name].astype(float) for name in LOGS}
