"""Self-play: PPO learns one team's part, in either seat, and earlier versions of it play the other."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Env, EnvSpec, TimeStep
from envs_native.settings import InputError
from jaxmarl_lab import sides
from jaxmarl_lab.algos.base import Algorithm, Clock, Hyper, Portable, loss_defaults
from jaxmarl_lab.algos.on_policy.ppo import PPO, PPOBatch, PPOState
from jaxmarl_lab.algos.selfplay import pools
from jaxmarl_lab.algos.selfplay.alphazero import AlphaZero
from jaxmarl_lab.algos.selfplay.config import SelfPlayConfig
from jaxmarl_lab.algos.selfplay.kickstart import Kickstart
from jaxmarl_lab.losses import masked_mean
from jaxmarl_lab.trees import Carry, Logs, Params, PyTree, select, take, without


class Opponents(NamedTuple):
    """The opponent whom new games meet, and the one before it, who stays until its games have ended."""

    policies: Params  # [2]
    origin: Array  # [2] as in `pools.GameResults`
    current: Array
    pool: PyTree  # None against a frozen policy


class SelfPlayState(NamedTuple):
    ppo: PPOState
    opponents: Opponents | None  # None against the mirror
    key: Array

    @property
    def params(self) -> Params:
        return self.ppo.params


# For the learner that only acts, and needs its env for the shapes.
_NOBODY = sides.Opponent(lambda key: None, lambda which, key, carry, view: (carry, view.reward))


METHODS: dict[str, type[Algorithm]] = {"search": AlphaZero, "imitation": Kickstart}


class SelfPlay(Algorithm):
    """With `config.method` other than ppo, calling this gives the learner for that method."""

    Config = SelfPlayConfig
    config: SelfPlayConfig
    plays_matches = True
    responds = True

    def __new__(cls, config: SelfPlayConfig | None = None, env: Env | None = None, *more: Any, **named: Any) -> Any:
        if not (config and env and config.method in METHODS):
            return super().__new__(cls)
        if cls is not SelfPlay:
            raise InputError(f"{cls.__name__} subclasses PPO against a pool, so it needs algo.method=ppo.")
        return METHODS[config.method](config, env)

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
        if config.method != "ppo":
            return METHODS[config.method].misfit(config, spec)
        if config.network == "dgn":
            return "one team's view has no graph for algo.network=dgn"
        return PPO.misfit(config, sides.Sides(spec).spec)

    def init_params(self, key: Array) -> Params:
        return self._ppo.init_params(key)

    def init(self, key: Array, params: Params, hyper: Hyper, frozen: Params = None) -> SelfPlayState:
        """Against `frozen` weights it learns a best response."""
        key, ppo_key = jax.random.split(key)
        policy = without(params if frozen is None else frozen, "critic")
        origin = jnp.full(2, pools.FROM_LEARNER, jnp.int32)
        pool = self._rule.init(policy) if self._rule and frozen is None else None
        is_mirror = not self._rule and frozen is None
        opponents = None if is_mirror else Opponents(pools.repeated(policy, 2), origin, jnp.int32(0), pool)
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
        if self._rule and opponents and opponents.pool:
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
        """An env in which these opponents play the other team. They sample, but a frozen policy plays as in a match."""
        is_frozen = bool(opponents and not opponents.pool)

        def act(which: Array, key: Array, carry: Carry, view: TimeStep) -> tuple[Carry, Array]:
            def play(policy: Params) -> tuple[Carry, Array]:
                return take(self._ppo.decide(policy, None, *take((key, carry, view), None))[:2], 0)

            if opponents and is_frozen:
                return self._ppo.act(take(opponents.policies, 0), key, carry, view)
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
