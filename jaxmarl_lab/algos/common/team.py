"""What the cooperative learners and PPO share: an actor, collecting segments with it, and their credit."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Env, EnvSpec
from envs_native.capabilities import PoolsMetrics
from jaxmarl_lab import rollout
from jaxmarl_lab.algos.base import Algorithm, Clock, Hyper
from jaxmarl_lab.algos.common import optim
from jaxmarl_lab.algos.common.actor import Actor, PolicyOutput
from jaxmarl_lab.algos.common.segments import Credit, Segment
from jaxmarl_lab.algos.common.team_config import TeamConfig
from jaxmarl_lab.trees import take

LONGEST_DEFAULT_ROLLOUT = 128


class TeamAlgorithm(Actor, Algorithm):
    """A subclass adds `init_params`, `init` and `iterate`."""

    config: TeamConfig

    def __init__(self, config: TeamConfig, env: Env[Any], **network: Any) -> None:
        steps = config.rollout_steps or min(env.spec.max_steps + 1, LONGEST_DEFAULT_ROLLOUT)
        super().__init__(config.model_copy(update={"rollout_steps": steps}), env, **network)
        self.optimiser = optim.OPTIMISERS[config.optimiser]

    @classmethod
    def misfit(cls, config: Any, spec: EnvSpec) -> str | None:
        if config.network == "g2anet" and spec.num_agents < 2:
            return "g2anet needs two agents or more"
        if config.network in ("commnet", "g2anet", "dgn") and spec.num_teams > 1:
            return f"the messages of algo.network={config.network} would reach the other teams"
        if not config.share_parameters and spec.anonymous:
            return "its agents are anonymous, so algo.share_parameters must be true"
        return None

    def collect(
        self,
        params: Any,
        key: Array,
        copies: rollout.Copies,
        epsilon: Array | None = None,
        watch: Any = None,
        env: Env[Any] | None = None,
    ) -> tuple[rollout.Copies, Segment, PolicyOutput]:
        """One rollout: the copies after it, its segment, and what was chosen on each of its T + 1 timesteps.

        `env` may stand in for the learner's own, if it has the same spec.
        """
        decide, played = partial(self.decide, params, epsilon), self.env if env is None else env

        def noted(state: Any) -> tuple[Any, Array | None]:
            scored = played.spec.score != "return" and not isinstance(played, PoolsMetrics)
            return watch and watch(state), played.metrics(state).get(played.spec.score) if scored else None

        after, (timestep, _, record, (watched, score)) = rollout.collect(
            played, self.initial_carry, decide, copies, self.config.rollout_steps, noted
        )
        last_keys = self.devices.own(jax.random.split(key, len(copies.key) * self.devices.count))
        last = decide(last_keys, after.carry, after.timestep)[2]
        (view, acted), timestep = jax.tree.map(
            lambda slots, final: jnp.concatenate([slots, final[None]]), (record, timestep), (last, after.timestep)
        )
        hidden, ends = take(copies.carry.hidden, None), (timestep.terminated, timestep.done)
        shaping = take(timestep.shaping, slice(1, None))
        segment = Segment(hidden, view, acted.action[:-1], timestep.reward[1:], *ends, watched, shaping)
        return after, segment, acted._replace(score=score)

    def collect_batch(self, params: Any, key: Array, size: int) -> Any:
        """A `Segment` of `size` env copies, which explore as at the end of training."""
        return self.first_rollout(params, key, size)[0]

    def first_rollout(
        self, params: Any, key: Array, size: int, env: Env[Any] | None = None
    ) -> tuple[Segment, PolicyOutput]:
        start_key, key = jax.random.split(key)
        copies = rollout.start(self.env if env is None else env, self.initial_carry, start_key, size)
        return self.collect(params, key, copies, self.config.hyper().get("epsilon_end"), env=env)[1:]

    def episode_logs(self, segment: Segment, acted: PolicyOutput) -> dict[str, Array]:
        """The mean score of the training episodes that ended in a rollout; NaN if none did."""
        if acted.score is None:
            return {}
        total, count = self.devices.sum((jnp.where(segment.done[:-1], acted.score, 0.0).sum(), segment.done[:-1].sum()))
        return {self.env.spec.score: total / count}

    def credit(self, segment: Segment, hyper: Hyper) -> Credit:
        """What each agent learns from in `segment`."""
        if segment.shaping is not None:
            segment = segment._replace(reward=segment.reward + hyper.get("shaping_weight", 0.0) * segment.shaping)
        return Credit(self.env.spec, segment, self.config.reward == "own", hyper["reward_scale"])

    def epsilon(self, hyper: Hyper, clock: Clock) -> Array:
        progress = clock.step / (hyper["epsilon_fraction"] * clock.horizon)
        return optim.ramp(hyper["epsilon_start"], hyper["epsilon_end"], progress)

    def footprint(self) -> dict[str, int]:
        config = self.config
        world = rollout.copy_bytes(self.env, config.rollout_steps)
        return {
            "num_envs": config.num_envs * world + 3 * config.steps_per_iteration * self.slot_bytes()[0],
            "hidden": 10 * self.weight_bytes(),
        }
