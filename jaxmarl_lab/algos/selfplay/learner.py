"""Self-play: PPO learns one team's part, in either seat, and earlier versions of it play the other."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Env, EnvSpec, TimeStep
from jaxmarl_lab import sides
from jaxmarl_lab.algos.base import Algorithm, Clock, Hyper, Portable
from jaxmarl_lab.algos.on_policy.ppo import PPO, Batch, PPOState
from jaxmarl_lab.algos.selfplay import pools
from jaxmarl_lab.algos.selfplay.config import SelfPlayConfig
from jaxmarl_lab.losses import masked_mean
from jaxmarl_lab.trees import select, size_in_bytes, take


class Opponents(NamedTuple):
    """The opponent whom new games meet, and the one before it, who stays until its games have ended."""

    policies: Any  # [2]
    origin: Array  # [2] as in `pools.GameResults`
    current: Array
    pool: Any


class SelfPlayState(NamedTuple):
    ppo: PPOState
    rivals: Opponents | None  # None against the mirror
    key: Array

    @property
    def params(self) -> Any:
        return self.ppo.params


def _policy(params: Any) -> Any:
    return {name: weights for name, weights in params.items() if name != "critic"}


# For the learner that only acts, and needs its env for the shapes.
_NOBODY = sides.Opponent(lambda key: None, lambda which, key, carry, view: (carry, view.reward))


class SelfPlay(Algorithm):
    Config = SelfPlayConfig
    config: SelfPlayConfig
    plays_matches = True

    def __init__(self, config: SelfPlayConfig, env: Env[Any]) -> None:
        self._sides = sides.Sides(env.spec)
        self._ppo = PPO(config, sides.duel(env, _NOBODY))
        self._rule = pools.RULES[config.opponents](config) if config.opponents in pools.RULES else None
        super().__init__(self._ppo.config, env)
        self.actions = config.actions

    @classmethod
    def misfit(cls, config: Any, spec: EnvSpec) -> str | None:
        if spec.num_teams != 2:
            return f"it plays one team against another, and this env has {spec.num_teams}"
        if config.network == "dgn":
            return "one team's view has no graph for algo.network=dgn"
        return PPO.misfit(config, sides.Sides(spec).spec)

    def init_params(self, key: Array) -> Any:
        return self._ppo.init_params(key)

    def init(self, key: Array, params: Any, hyper: Hyper) -> SelfPlayState:
        key, ppo_key = jax.random.split(key)
        policy, origin = _policy(params), jnp.full(2, pools.FROM_LEARNER, jnp.int32)
        rivals = self._rule and Opponents(pools.repeated(policy, 2), origin, jnp.int32(0), self._rule.init(policy))
        return SelfPlayState(self._ppo.init(ppo_key, params, hyper, self._against(params, rivals)), rivals, key)

    def iterate(self, state: SelfPlayState, hyper: Hyper, clock: Clock) -> tuple[SelfPlayState, dict[str, Array]]:
        duel, rivals = self._against(state.params, state.rivals), state.rivals
        key, pool_key = jax.random.split(state.key)
        ppo, logs, segment = self._ppo.collect_and_learn(
            state.ppo, hyper, clock, watch=lambda game: (game.rival, duel.metrics(game)["match_score"]), env=duel
        )
        games = self.devices.joined((segment.done[:-1], *segment.watched), axis=1)
        ended, rival, score = (part.reshape(-1) for part in games)
        logs["match_score"] = jnp.where(ended.any(), masked_mean(score, ended), jnp.nan)
        if self._rule and rivals:
            results = pools.GameResults(ended, rivals.origin[rival], rival == rivals.current, score)
            rivals = rivals._replace(pool=self._rule.note(rivals.pool, results))
            busy = self.devices.sum((ppo.copies.state.rival != rivals.current).sum()) > 0
            rivals = select(busy, rivals, self._rotate(rivals, pool_key, ppo.params, clock))
            logs |= self._rule.logs(rivals.pool)
        return SelfPlayState(ppo, rivals, key), logs

    def collect_batch(self, params: Any, key: Array, size: int) -> Batch:
        """Of games against itself."""
        return self._ppo.first_batch(params, *self._ppo.first_rollout(params, key, size, self._against(params, None)))

    def loss(
        self, params: Any, batch: Batch, hyper: Hyper | None = None, target: Any = None
    ) -> tuple[Array, dict[str, Array]]:
        """PPO's."""
        return self._ppo.loss(params, batch, hyper)

    def initial_carry(self, key: Array) -> Any:
        return pools.repeated(self._ppo.initial_carry(key), 2)

    def act(self, params: Any, key: Array, carry: Any, timestep: TimeStep) -> tuple[Any, Array]:
        """Plays both teams, each from its own view and memory."""
        views = jax.vmap(self._sides.view, (None, 0))(timestep, jnp.arange(2))
        carry, actions = self._ppo.act_batch(params, jax.random.split(key), carry, views)
        return carry, self._sides.join(actions)

    def copy_axes(self, state: SelfPlayState, devices: int) -> Any:
        return SelfPlayState(self._ppo.copy_axes(state.ppo, devices), None, None)  # type: ignore[arg-type]

    def portable(self, params: Any) -> Portable:
        from jaxmarl_lab.algos.selfplay.portable import describe

        return describe(self._ppo, params)

    def footprint(self) -> dict[str, int]:
        policy = size_in_bytes(jax.eval_shape(lambda: _policy(self.init_params(jax.random.key(0)))))
        return self._ppo.footprint() | {"pool_size": 3 * (self.config.pool_size + 2) * policy}

    def _against(self, params: Any, rivals: Opponents | None) -> sides.SingleTeamEnv:
        """An env in which these opponents play the other team. They sample their actions."""

        def act(which: Array, key: Array, carry: Any, view: TimeStep) -> tuple[Any, Array]:
            def play(policy: Any) -> tuple[Any, Array]:
                return take(self._ppo.decide(policy, None, *take((key, carry, view), None))[:2], 0)

            # Both answer in every game, so that each one's weights serve the whole batch.
            if rivals is None:
                return play(params)
            return select(which == 0, play(take(rivals.policies, 0)), play(take(rivals.policies, 1)))

        return sides.duel(self.env, sides.Opponent(self._ppo.initial_carry, act, rivals.current if rivals else 0))

    def _rotate(self, rivals: Opponents, key: Array, params: Any, clock: Clock) -> Opponents:
        """Ask the rule for the next opponent, and put it in the place that no game is using."""
        assert self._rule
        outgoing = pools.Choice(jnp.bool_(False), take(rivals.policies, rivals.current), rivals.origin[rivals.current])
        pool, choice = self._rule.choose(rivals.pool, key, _policy(params), outgoing, clock.step / clock.horizon)
        free = 1 - rivals.current
        policies = pools.stored(rivals.policies, free, choice.policy, choice.due)
        origin = pools.stored(rivals.origin, free, choice.origin, choice.due)
        return Opponents(policies, origin, jnp.where(choice.due, free, rivals.current), pool)
