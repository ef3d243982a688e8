"""Q-learning from replayed segments. IQL, VDN, QMIX and the two QTRANs differ by their mixer alone."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from envs_native.api import Discrete, Env, EnvSpec
from jaxmarl_lab import buffers, losses, rollout
from jaxmarl_lab.algos.base import NEEDS_DISCRETE, NEEDS_ONE_TEAM, Clock, Hyper
from jaxmarl_lab.algos.distributions import NEVER, Categorical
from jaxmarl_lab.algos.q_config import QConfig
from jaxmarl_lab.algos.segments import Segment, View
from jaxmarl_lab.algos.team import Acted, TeamAlgorithm
from jaxmarl_lab.networks import fresh_params, mixers
from jaxmarl_lab.networks.mixers import Team
from jaxmarl_lab.trees import take


class QState(NamedTuple):
    params: Any
    target: Any
    optimiser: Any
    updates: Array
    replay: buffers.Ring  # of segments, [capacity, time, ...]
    copies: rollout.Copies
    key: Array
    extra: Any = None  # for a subclass


def _swap_time_and_copies(segment: Segment) -> Segment:
    return jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), segment)


class QLearning(TeamAlgorithm):
    Config = QConfig
    config: QConfig

    def __init__(self, config: QConfig, env: Env[Any], **network: Any) -> None:
        super().__init__(config, env, **network)
        choices: dict[str, nn.Module] = {
            "none": mixers.Independent(),
            "vdn": mixers.Sum(),
            "qmix": mixers.Monotonic(config.mixer_embedding, config.mixer_hidden),
            "qtran": mixers.Joint(config.mixer_hidden),
            "qtran_alt": mixers.Counterfactual(config.mixer_hidden),
        }
        self.mixer: Any = choices[config.mixer]
        self.state_value: Any = mixers.StateValue(config.mixer_hidden) if config.mixer.startswith("qtran") else None
        self._capacity = max(config.num_envs, config.replay_steps // self.config.rollout_steps)

    @classmethod
    def misfit(cls, config: QConfig, spec: EnvSpec) -> str | None:
        if not isinstance(spec.action, Discrete):
            return NEEDS_DISCRETE
        return NEEDS_ONE_TEAM if config.mixer != "none" and spec.num_teams > 1 else super().misfit(config, spec)

    def policy(self, params: Any, head: Array, view: View, epsilon: Array | None) -> Categorical:
        assert view.available is not None
        best = losses.greedy_action(head, view.available)[..., None] == jnp.arange(head.shape[-1])
        return Categorical.of(jnp.where(best, 0.0, NEVER), view.available, epsilon)

    def team(self, params: Any, hidden: Array | None, view: View) -> Team:
        """All that a mixer may read."""
        outputs = self.forward(params, hidden, view)
        return Team(outputs.head, outputs.states, view.present, view.state)

    def init_params(self, key: Array) -> Any:
        agents_key, mixer_key, value_key = jax.random.split(key, 3)
        params, view = self.agent_params(agents_key), self.blank_view()
        team = jax.eval_shape(self.team, params, take(self.blank_hidden(), None), view)
        params["mixer"] = fresh_params(self.mixer, mixer_key, team, view.previous)
        if self.state_value:
            params["state_value"] = fresh_params(self.state_value, value_key, team)
        return params

    def init(self, key: Array, params: Any, hyper: Hyper) -> QState:
        key, env_key = jax.random.split(key)
        copies = rollout.start(self.env, self.initial_carry, env_key, self.config.num_envs)
        example = jax.eval_shape(lambda: take(self.collect(params, key, copies)[1], (slice(None), 0)))
        replay = buffers.init(example, self._capacity)
        return QState(params, params, self.optimiser.init(params), jnp.int32(0), replay, copies, key)

    def iterate(self, state: QState, hyper: Hyper, clock: Clock) -> tuple[QState, dict[str, Array]]:
        config = self.config
        epsilon, rate = self.epsilon(hyper, clock), hyper["lr"] * self.decay(hyper, clock)
        key, collect_key, sample_key = jax.random.split(state.key, 3)
        copies, segment, acted = self.collect(state.params, collect_key, state.copies, epsilon)
        replay = buffers.add(state.replay, _swap_time_and_copies(segment), jnp.ones(config.num_envs, bool))
        filled = jnp.minimum(replay.written, replay.capacity).astype(jnp.int32)
        slots = jax.random.randint(sample_key, (config.updates, config.batch_size), 0, filled)

        def update(number: Array, carry: tuple[Any, ...]) -> tuple[Any, ...]:
            params, target, optimiser, totals = carry
            batch = _swap_time_and_copies(take(replay.items, slots[number]))
            gradient, logs = jax.grad(self.loss, has_aux=True)(params, target, batch, hyper)
            params, optimiser = self.optimiser.descend(params, optimiser, gradient, rate, hyper.get("max_grad_norm"))
            due = (state.updates + number + 1) % config.target_every == 0
            target = optax.incremental_update(params, target, due * hyper["tau"])
            return params, target, optimiser, {name: totals[name] + logs[name] for name in totals}

        updates = jnp.where(clock.step + config.steps_per_iteration >= config.warmup_steps, config.updates, 0)
        totals = dict.fromkeys(self.log_names(), jnp.zeros(()))
        params, target, optimiser, totals = jax.lax.fori_loop(
            0, updates, update, (state.params, state.target, state.optimiser, totals)
        )
        state = QState(params, target, optimiser, state.updates + updates, replay, copies, key, state.extra)
        state, fresh = self.learn_from_fresh(state, segment, acted, hyper)
        logs = {name: totals[name] / updates for name in self.log_names()}  # NaN, so not logged, during the warm-up
        return state, logs | fresh | {"epsilon": epsilon, "lr": rate}

    def learn_from_fresh(self, state: QState, segment: Segment, acted: Acted, hyper: Hyper) -> tuple[QState, Any]:
        """A place for on-policy learning from the rollout just made: the new state, and logs."""
        return state, {}

    def log_names(self) -> tuple[str, ...]:
        return ("td_loss", "q", "opt_loss", "nopt_loss") if self.state_value else ("td_loss", "q")

    def loss(self, params: Any, target: Any, batch: Segment, hyper: Hyper) -> tuple[Array, dict[str, Array]]:
        online, lagging = (self.team(weights, batch.hidden, batch.view) for weights in (params, target))
        return self.value_loss(params, target, online, lagging, batch, hyper)

    def value_loss(
        self, params: Any, target: Any, online: Team, lagging: Team, batch: Segment, hyper: Hyper
    ) -> tuple[Array, dict[str, Array]]:
        """`online` and `lagging` are the agents under `params` and `target`, over all T + 1 timesteps."""
        assert batch.view.available is not None
        credit, now, available = self.credit(batch, hyper), take(online, slice(-1)), batch.view.available
        best = losses.greedy_action((online if self.config.double_q else lagging).q[1:], available[1:])
        next_value = self.mixer.apply(target["mixer"], take(lagging, slice(1, None)), best)
        goal = credit.targets(next_value, hyper["gamma"], hyper["td_lambda"])
        logs = {"q": losses.masked_mean(losses.chosen(now.q, batch.action), credit.counted)}
        if not self.state_value:
            value = self.mixer.apply(params["mixer"], now, batch.action)
            loss = losses.td_loss(value, goal, credit.mask_for(value))
            return loss, logs | {"td_loss": loss}

        moves = batch.action, losses.greedy_action(now.q, available[:-1])
        if self.config.mixer == "qtran":
            joint, greedy = (self.mixer.apply(params["mixer"], now, move)[..., 0] for move in moves)
            three_losses, goal = losses.qtran_losses, goal[..., 0]
        else:
            joint, greedy = (self.mixer.apply(params["mixer"], now, move, method="alternatives") for move in moves)
            three_losses = losses.qtran_alt_losses
        gap = self.state_value.apply(params["state_value"], now)
        td, opt, nopt = three_losses(now.q, available[:-1], batch.action, joint, greedy, gap, goal, credit.counted)
        loss = td + hyper["opt_weight"] * opt + hyper["nopt_weight"] * nopt
        return loss, logs | {"td_loss": td, "opt_loss": opt, "nopt_loss": nopt}

    def footprint(self) -> dict[str, int]:
        (stored, working), config = self.slot_bytes(), self.config
        memory = 4 * self.env.spec.num_agents * config.hidden
        return super().footprint() | {
            "replay_steps": self._capacity * ((config.rollout_steps + 1) * stored + memory),
            "batch_size": config.batch_size * ((config.rollout_steps + 1) * working + 4 * config.updates),
        }
