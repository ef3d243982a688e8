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
from jaxmarl_lab.algos.common import replaying
from jaxmarl_lab.algos.common.actor import PolicyOutput
from jaxmarl_lab.algos.common.distributions import NEVER, Categorical
from jaxmarl_lab.algos.common.segments import Segment, View
from jaxmarl_lab.algos.common.team import TeamAlgorithm
from jaxmarl_lab.algos.value.q_config import QConfig
from jaxmarl_lab.networks import fresh_params, mixers
from jaxmarl_lab.networks.mixers import Team
from jaxmarl_lab.trees import size_in_bytes, take


class QState(NamedTuple):
    params: Any
    target: Any
    optimiser: Any
    updates: Array
    replay: buffers.Ring  # of segments, [capacity, time, ...]
    copies: rollout.Copies
    key: Array
    extra: Any = None  # for a subclass


def _recast(segment: Segment, kind: Any) -> Segment:
    """Between a batch and the replay's items: time and copies change places, and what was observed becomes `kind`."""

    def cast(values: Array) -> Array:
        most = jnp.finfo(kind).max
        return (jnp.clip(values, -most, most) if most < jnp.finfo(values.dtype).max else values).astype(kind)

    view = segment.view
    features, state = jax.tree.map(cast, (view.features, view.global_state))
    segment = segment._replace(view=view._replace(features=features, global_state=state))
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
        replay = buffers.init(self._stored_shapes(), self._capacity)
        return QState(params, params, self.optimiser.init(params), jnp.int32(0), replay, copies, key)

    def iterate(self, state: QState, hyper: Hyper, clock: Clock) -> tuple[QState, dict[str, Array]]:
        config = self.config
        epsilon, rate = self.epsilon(hyper, clock), hyper["lr"] * clock.decay(hyper["lr_decay"])
        key, collect_key, sample_key = jax.random.split(state.key, 3)
        copies, segment, acted = self.collect(state.params, collect_key, state.copies, epsilon)
        scores = self.episode_logs(segment, acted)
        segment, acted = self.devices.joined((segment, acted), 1)
        replay = buffers.add(state.replay, _recast(segment, config.replay_precision), jnp.ones(config.num_envs, bool))
        filled = jnp.minimum(replay.written, replay.capacity).astype(jnp.int32)
        slots = jax.random.randint(sample_key, (config.updates, config.batch_size), 0, filled)

        def update(number: Array, learner: tuple[Any, ...]) -> tuple[tuple[Any, ...], dict[str, Array]]:
            params, target, optimiser = learner
            batch = _recast(take(replay.items, self.devices.own(slots[number])), "float32")
            gradient, logs = self.gradient(self.loss, params, batch, hyper, target)
            params, optimiser = self.optimiser.descend(params, optimiser, gradient, rate, hyper.get("max_grad_norm"))
            due = (state.updates + number + 1) % config.target_every == 0
            return (params, optax.incremental_update(params, target, due * hyper["tau"]), optimiser), logs

        (params, target, optimiser), logs, updates = replaying.update_round(
            config, clock, self.log_names(), update, state[:3]
        )
        state = QState(params, target, optimiser, state.updates + updates, replay, copies, key, state.extra)
        state, fresh = self.learn_from_fresh(state, segment, acted, hyper)
        return state, logs | fresh | scores | {"epsilon": epsilon, "lr": rate}

    def copy_axes(self, state: QState, devices: int) -> Any:
        return replaying.copy_axes(self.config, state, devices)

    def learn_from_fresh(
        self, state: QState, segment: Segment, acted: PolicyOutput, hyper: Hyper
    ) -> tuple[QState, Any]:
        """A place for on-policy learning from the rollout just made: the new state, and logs."""
        return state, {}

    def log_names(self) -> tuple[str, ...]:
        return ("td_loss", "q", "opt_loss", "nopt_loss") if self.state_value else ("td_loss", "q")

    def loss(
        self, params: Any, batch: Segment, hyper: Hyper | None = None, target: Any = None
    ) -> tuple[Array, dict[str, Array]]:
        """The TD error of the mixed value, against λ-returns from `target`."""
        hyper = hyper or self.config.hyper()
        target = jax.lax.stop_gradient(params) if target is None else target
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
        logs = {"q": self.devices.masked_mean(losses.chosen(now.q, batch.action), credit.counted)}
        mask = credit.mask_for(goal)
        weight = self.devices.weight(mask)
        if not self.state_value:
            value = self.mixer.apply(params["mixer"], now, batch.action)
            loss = weight * losses.td_loss(value, goal, mask)
            return loss, logs | {"td_loss": loss}

        moves = batch.action, losses.greedy_action(now.q, available[:-1])
        if self.config.mixer == "qtran":
            joint, greedy = (self.mixer.apply(params["mixer"], now, move)[..., 0] for move in moves)
            three_losses, goal = losses.qtran_losses, goal[..., 0]
        else:
            joint, greedy = (self.mixer.apply(params["mixer"], now, move, method="alternatives") for move in moves)
            three_losses = losses.qtran_alt_losses
        gap = self.state_value.apply(params["state_value"], now)
        terms = three_losses(now.q, available[:-1], batch.action, joint, greedy, gap, goal, credit.counted)
        td, opt, nopt = (weight * term for term in terms)
        loss = td + hyper["opt_weight"] * opt + hyper["nopt_weight"] * nopt
        return loss, logs | {"td_loss": td, "opt_loss": opt, "nopt_loss": nopt}

    def _stored_shapes(self) -> Segment:
        """Of one copy's rollout in the replay. Tracing `collect` for them would cost a second."""

        def blank() -> Segment:
            steps, view = self.config.rollout_steps, self.blank_view()
            view = jax.tree.map(lambda leaf: jnp.repeat(leaf, steps + 1, 0), view)
            action, hidden = view.previous[1:], take(self.blank_hidden(), None)
            segment = Segment(hidden, view, action, jnp.zeros(action.shape), view.present, view.age > 0)
            if self._start[1].shaping is not None:
                segment = segment._replace(shaping=segment.reward)
            return take(_recast(segment, self.config.replay_precision), 0)

        return jax.eval_shape(blank)

    def footprint(self) -> dict[str, int]:
        working, config = self.slot_bytes()[1], self.config
        return super().footprint() | {
            "replay_steps": self._capacity * size_in_bytes(self._stored_shapes()),
            "batch_size": config.batch_size * ((config.rollout_steps + 1) * working + 4 * config.updates),
        }
