"""Self-play: PPO learns one team's part, in either seat, and earlier versions of it play the other."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Env, EnvSpec, TimeStep
from jaxmarl_lab import sides
from jaxmarl_lab.algos.base import Algorithm, Clock, Hyper, Portable, loss_defaults
from jaxmarl_lab.algos.on_policy.ppo import PPO, PPOBatch, PPOState
from jaxmarl_lab.algos.selfplay import pools
from jaxmarl_lab.algos.selfplay.config import SelfPlayConfig
from jaxmarl_lab.losses import masked_mean
from jaxmarl_lab.trees import Carry, Logs, Params, PyTree, select, take, without


class Opponents(NamedTuple):
    """The opponent whom new games meet, and the one before it, who stays until its games have ended."""

    policies: Params  # [2]
    origin: Array  # [2] as in `pools.GameResults`
    current: Array
    pool: PyTree


class SelfPlayState(NamedTuple):
    ppo: PPOState
    opponents: Opponents | None  # None against the mirror
    key: Array

    @property
    def params(self) -> Params:
        return self.ppo.params


# For the learner that only acts, and needs its env for the shapes.
_NOBODY = sides.Opponent(lambda key: None, lambda which, key, carry, view: (carry, view.reward))


class SelfPlay(Algorithm):
    Config = SelfPlayConfig
    config: SelfPlayConfig
    plays_matches = True

    def __init__(self, config: SelfPlayConfig, env: Env) -> None:
        self._sides = sides.Sides(env.spec)
        self._ppo = PPO(config, sides.single_team(env, _NOBODY))
        self._rule = pools.RULES[config.opponents](config) if config.opponents in pools.RULES else None
        super().__init__(self._ppo.config, env)
        self.actions = config.actions

    @classmethod
    def misfit(cls, config: SelfPlayConfig, spec: EnvSpec) -> str | None:
        if spec.num_teams != 2:
            return f"it plays one team against another, and this env has {spec.num_teams}"
        if config.network == "dgn":
            return "one team's view has no graph for algo.network=dgn"
        return PPO.misfit(config, sides.Sides(spec).spec)

    def init_params(self, key: Array) -> Params:
        return self._ppo.init_params(key)

    def init(self, key: Array, params: Params, hyper: Hyper) -> SelfPlayState:
        key, ppo_key = jax.random.split(key)
        policy = without(params, "critic")
        origin = jnp.full(2, pools.FROM_LEARNER, jnp.int32)
        opponents = self._rule and Opponents(pools.repeated(policy, 2), origin, jnp.int32(0), self._rule.init(policy))
        return SelfPlayState(self._ppo.init(ppo_key, params, hyper, self._against(params, opponents)), opponents, key)

    def iterate(self, state: SelfPlayState, hyper: Hyper, clock: Clock) -> tuple[SelfPlayState, Logs]:
        against = self._against(state.params, state.opponents)
        opponents = state.opponents
        key, pool_key = jax.random.split(state.key)
        ppo, logs, segment = self._ppo.collect_and_learn(
            state.ppo,
            hyper,
            clock,
            watch=lambda game: (game.opponent, against.metrics(game)["match_score"]),
            env=against,
        )
        games = self.devices.joined((segment.done[:-1], *segment.watched), axis=1)
        ended, opponent, score = (part.reshape(-1) for part in games)
        logs["match_score"] = jnp.where(ended.any(), masked_mean(score, ended), jnp.nan)
        if self._rule and opponents:
            results = pools.GameResults(ended, opponents.origin[opponent], opponent == opponents.current, score)
            opponents = opponents._replace(pool=self._rule.note(opponents.pool, results))
            busy = self.devices.sum((ppo.copies.state.opponent != opponents.current).sum()) > 0
            opponents = select(busy, opponents, self._rotate(opponents, pool_key, ppo.params, clock))
            logs |= self._rule.logs(opponents.pool)
        return SelfPlayState(ppo, opponents, key), logs

    def collect_batch(self, params: Params, key: Array, size: int) -> PPOBatch:
        """Of games against itself."""
        return self._ppo.first_batch(params, *self._ppo.first_rollout(params, key, size, self._against(params, None)))

    @loss_defaults
    def loss(self, params: Params, batch: PPOBatch, hyper: Hyper, target: Params) -> tuple[Array, Logs]:
        """PPO's."""
        return self._ppo.loss(params, batch, hyper)

    def initial_carry(self, key: Array) -> Carry:
        return pools.repeated(self._ppo.initial_carry(key), 2)

    def act(self, params: Params, key: Array, carry: Carry, timestep: TimeStep) -> tuple[Carry, Array]:
        """Plays both teams, each from its own view and carry."""
        views = jax.vmap(self._sides.view, (None, 0))(timestep, jnp.arange(2))
        carry, actions = self._ppo.act_batch(params, jax.random.split(key), carry, views)
        return carry, self._sides.join(actions)

    def copy_axes(self, state: SelfPlayState, devices: int) -> PyTree:
        return SelfPlayState(self._ppo.copy_axes(state.ppo, devices), None, None)  # type: ignore[arg-type]

    def portable(self, params: Params) -> Portable:
        from jaxmarl_lab.algos.selfplay.portable import describe

        return describe(self._ppo, params)

    def _against(self, params: Params, opponents: Opponents | None) -> sides.SingleTeamEnv:
        """An env in which these opponents play the other team. They sample their actions."""

        def act(which: Array, key: Array, carry: Carry, view: TimeStep) -> tuple[Carry, Array]:
            def play(policy: Params) -> tuple[Carry, Array]:
                return take(self._ppo.decide(policy, None, *take((key, carry, view), None))[:2], 0)

            # Both answer in every game, so that each one's weights serve the whole batch.
            if opponents is None:
                return play(params)
            return select(which == 0, play(take(opponents.policies, 0)), play(take(opponents.policies, 1)))

        return sides.single_team(
            self.env, sides.Opponent(self._ppo.initial_carry, act, opponents.current if opponents else 0)
        )

    def _rotate(self, opponents: Opponents, key: Array, params: Params, clock: Clock) -> Opponents:
        """Ask the rule for the next opponent, and put it in the place that no game is using."""
        assert self._rule
        outgoing = pools.Choice(
            jnp.bool_(False), take(opponents.policies, opponents.current), opponents.origin[opponents.current]
        )
        pool, choice = self._rule.choose(
            opponents.pool, key, without(params, "critic"), outgoing, clock.step / clock.horizon
        )
        free = 1 - opponents.current
        policies = pools.stored(opponents.policies, free, choice.policy, choice.due)
        origin = pools.stored(opponents.origin, free, choice.origin, choice.due)
        return Opponents(policies, origin, jnp.where(choice.due, free, opponents.current), pool)
