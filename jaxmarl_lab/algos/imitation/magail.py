"""Multi-agent GAIL with shared weights (Bhattacharyya et al., 2018): PPO, on a reward for passing as the expert."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Env, EnvSpec, TimeStep
from envs_native.capabilities import is_hosted, practice_of
from jaxmarl_lab import buffers
from jaxmarl_lab.algos.base import Algorithm, Clock, Hyper, loss_defaults
from jaxmarl_lab.algos.common.experience import Segment
from jaxmarl_lab.algos.imitation.adversary import Adversary
from jaxmarl_lab.algos.imitation.config import MAGAILConfig
from jaxmarl_lab.algos.imitation.demonstrations import (
    Demonstrations,
    Steps,
    Transitions,
    lacks_expert,
    policy_of,
)
from jaxmarl_lab.algos.imitation.loops import repeat
from jaxmarl_lab.algos.on_policy.ppo import PPO, PPOBatch, PPOState
from jaxmarl_lab.losses import masked_mean
from jaxmarl_lab.trees import Carry, Logs, OptState, Params, take

LOGS = (
    *("imitation_reward", "env_reward", "discriminator_loss", "policy_accuracy", "expert_accuracy"),
    *("policy_loss", "value_loss", "entropy", "kl", "lr", "decisions"),
)


class Adversaries(NamedTuple):
    """The two that learn against each other."""

    ppo: PPOState
    discriminator: Params
    optimiser: OptState  # the discriminator's


class MAGAILBatch(NamedTuple):
    ppo: PPOBatch  # on the discriminator's reward
    policy: Transitions
    expert: Transitions


class MAGAILState(NamedTuple):
    contest: Adversaries
    cloning_optimiser: OptState
    store: buffers.Ring
    key: Array

    @property
    def params(self) -> Params:
        return {"ppo": self.contest.ppo.params, "discriminator": self.contest.discriminator}


class MAGAIL(Algorithm):
    Config = MAGAILConfig
    config: MAGAILConfig
    imitates = True
    practises = True

    def __init__(self, config: MAGAILConfig, env: Env) -> None:
        self._ppo = PPO(config, practice_of(env))
        self._scored = PPO(config, env)  # which only acts
        self._expert = Demonstrations(config, env, self._ppo.actor, self.gradient)
        self._adversary = Adversary(config, env.spec, self.gradient)
        super().__init__(self._ppo.config, env)
        self.actions = config.actions

    @classmethod
    def misfit(cls, config: MAGAILConfig, spec: EnvSpec) -> str | None:
        return lacks_expert(spec) or PPO.misfit(config, spec)

    def init_params(self, key: Array) -> Params:
        ppo_key, key = jax.random.split(key)
        example = jax.eval_shape(lambda: self._expert.sample(self._expert.empty(), key))
        example = jax.tree.map(jnp.zeros_like, example)
        return {"ppo": self._ppo.init_params(ppo_key), "discriminator": self._adversary.init_params(key, example)}

    def init(self, key: Array, params: Params, hyper: Hyper) -> MAGAILState:
        key, ppo_key = jax.random.split(key)
        ppo = self._ppo.init(ppo_key, params["ppo"], hyper)
        discriminator = params["discriminator"]
        contest = Adversaries(ppo, discriminator, self._adversary.init_optimiser(discriminator))
        return MAGAILState(contest, self._ppo.optimiser.init(policy_of(ppo.params)), self._expert.empty(), key)

    def iterate(self, state: MAGAILState, hyper: Hyper, clock: Clock) -> tuple[MAGAILState, Logs]:
        config = self.config
        contest = state.contest
        optimiser = state.cloning_optimiser
        key, expert_key, contest_key, clone_key = jax.random.split(state.key, 4)
        store = self._expert.refreshed(state.store, expert_key, config.fresh_episodes)
        cloning = clock.step / clock.horizon < config.cloning_share

        def round_of_gail(_: Array, carry: tuple[Adversaries, Logs]) -> tuple[Adversaries, Logs]:
            return self._compete(carry[0], store, contest_key, hyper, clock)

        # A loop of one round or none, because under `vmap` a `cond` cannot hold a call to a simulator on the host.
        # Nor may such a simulator take steps that are then dropped.
        logs = dict.fromkeys(LOGS, jnp.full((), jnp.nan, float))
        rounds = jnp.where(cloning, 0, 1)
        if is_hosted(self.env):
            contest, logs = jax.lax.fori_loop(0, rounds, round_of_gail, (contest, logs))
        else:
            contest, logs = repeat(round_of_gail, (contest, logs), rounds, 1)
        if config.cloning_share or config.anchor_updates:
            updates = jnp.where(cloning, config.cloning_updates, config.anchor_updates)
            most = max(config.cloning_updates if config.cloning_share else 0, config.anchor_updates)
            rate = hyper["cloning_lr"] * clock.decay(hyper["lr_decay"])
            params, optimiser, logs["cloning_loss"] = self._expert.clone(
                contest.ppo.params, optimiser, store, clone_key, updates, most, rate, hyper.get("max_grad_norm")
            )
            contest = contest._replace(ppo=contest.ppo._replace(params=params))
        return MAGAILState(contest, optimiser, store, key), logs

    def collect_batch(self, params: Params, key: Array, size: int) -> MAGAILBatch:
        """The rollouts of `size` env copies, and as many single steps of theirs and of the expert's."""
        rollout_key, own_key, expert_key = jax.random.split(key, 3)
        hyper = self.config.hyper()
        segment, acted = self._ppo.first_rollout(params["ppo"], rollout_key, size)
        steps = self._steps(segment, hyper)
        batch = self._ppo.first_batch(params["ppo"], self._rewarded(params["discriminator"], segment, hyper)[0], acted)
        return MAGAILBatch(batch, steps.sample(own_key, size), self._expert.fresh_batch(expert_key, size))

    @loss_defaults
    def loss(self, params: Params, batch: MAGAILBatch, hyper: Hyper, target: Params) -> tuple[Array, Logs]:
        """PPO's loss plus the discriminator's; neither has a gradient in the other's weights."""
        ppo_loss, ppo_logs = self._ppo.loss(params["ppo"], batch.ppo, hyper)
        loss, logs = self._adversary.loss(params["discriminator"], batch.policy, batch.expert, hyper)
        return ppo_loss + loss, ppo_logs | logs

    def initial_carry(self, key: Array) -> Carry:
        return self._scored.initial_carry(key)

    def act(self, params: Params, key: Array, carry: Carry, timestep: TimeStep) -> tuple[Carry, Array]:
        return self._scored.act(params["ppo"], key, carry, timestep)

    def act_batch(self, params: Params, keys: Array, carry: Carry, timestep: TimeStep) -> tuple[Carry, Array]:
        return self._scored.act_batch(params["ppo"], keys, carry, timestep)

    def _compete(
        self, contest: Adversaries, store: buffers.Ring, key: Array, hyper: Hyper, clock: Clock
    ) -> tuple[Adversaries, Logs]:
        """One rollout, the discriminator's updates, and then PPO's on its reward."""
        config = self.config
        ppo = contest.ppo
        adversary = self._adversary
        collect_key, discriminator_key, order_key = jax.random.split(key, 3)
        copies, segment, acted = self._ppo.collect(ppo.params, collect_key, ppo.copies)
        own = partial(self._steps(segment, hyper).sample, size=config.batch_size)
        discriminator, optimiser, logs = adversary.learn(
            contest.discriminator, contest.optimiser, discriminator_key, own, partial(self._expert.sample, store), hyper
        )
        segment, reward_logs = self._rewarded(discriminator, segment, hyper)
        ppo, ppo_logs = self._ppo.learn(ppo._replace(copies=copies), order_key, segment, acted, hyper, clock)
        logs |= reward_logs | ppo_logs
        return Adversaries(ppo, discriminator, optimiser), {name: logs[name].astype(float) for name in LOGS}

    def _steps(self, segment: Segment, hyper: Hyper) -> Steps:
        steps = Steps(segment.view, segment.action, self._ppo.credit(segment, hyper).decided)
        return jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), steps)

    def _rewarded(self, discriminator: Params, segment: Segment, hyper: Hyper) -> tuple[Segment, Logs]:
        """`segment` with the discriminator's reward."""
        decided = self._ppo.credit(segment, hyper).decided
        steps = Transitions(take(segment.view, slice(-1)), segment.action, decided, segment.view.features[1:])
        reward = self._adversary.reward(discriminator, steps)
        logs = {"imitation_reward": masked_mean(reward, decided), "env_reward": masked_mean(segment.reward, decided)}
        return segment._replace(reward=reward + hyper["env_reward"] * segment.reward), logs
