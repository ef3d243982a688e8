"""Q-learning. IQL, VDN, QMIX, QPLEX and QTRAN differ by their mixer; DGN also by its actor and its replay."""

from functools import partial
from typing import NamedTuple

import jax
import optax
from jax import Array

from envs_native.api import Discrete, Env, EnvSpec
from jaxmarl_lab import losses
from jaxmarl_lab.algos.base import NEEDS_DISCRETE, NEEDS_ONE_TEAM, AlgorithmConfig, Hyper, loss_defaults
from jaxmarl_lab.algos.common import experience, optim, team_parts
from jaxmarl_lab.algos.common.actor import Actor
from jaxmarl_lab.algos.common.credit import Credit, DecisionCredit
from jaxmarl_lab.algos.common.distributions import EpsilonGreedy
from jaxmarl_lab.algos.common.experience import Rollout
from jaxmarl_lab.algos.common.inputs import View
from jaxmarl_lab.algos.common.off_policy import OffPolicy, OffPolicyState
from jaxmarl_lab.algos.common.priorities import ERRORS
from jaxmarl_lab.algos.common.replay import Replay, SegmentReplay
from jaxmarl_lab.algos.value.q_config import QConfig
from jaxmarl_lab.losses.masks import spread_over
from jaxmarl_lab.networks import fresh_params, mixers
from jaxmarl_lab.networks.interface import Network
from jaxmarl_lab.networks.mixers import Team
from jaxmarl_lab.trees import Batch, Hidden, Logs, Params, take


def epsilon_greedy(params: Params, head: Array, view: View, epsilon: Array | None) -> EpsilonGreedy:
    return EpsilonGreedy.of(head, view.available, epsilon)


class Backup(NamedTuple):
    """All that the terms of a loss read of one batch."""

    now: Team  # before each action, under the online weights
    lagging: Team  # after it, under the target's
    target: Array  # of the mixed value
    credit: Credit | DecisionCredit


class QLearner(OffPolicy):
    """The loss of Q-learning, over the parts that it is handed. Its config has `double_q`."""

    def __init__(self, config: AlgorithmConfig, env: Env, actor: Actor, replay: Replay, mixer: Network) -> None:
        super().__init__(config, env)
        self.actor = actor
        self.replay = replay
        self.mixer = mixer

    def team(self, params: Params, hidden: Hidden, view: View) -> Team:
        """All that a mixer may read."""
        outputs = self.actor.forward(params, hidden, view)
        return Team(outputs.head, outputs.states, view.present, view.state, view.available)

    def mixed(self, params: Params, team: Team, action: Array) -> Array:
        return self.mixer.apply(params.get("mixer", {}), team, action)

    @loss_defaults
    def loss(self, params: Params, batch: Batch, hyper: Hyper, target: Params) -> tuple[Array, Logs]:
        """The TD error of the mixed value, against returns that bootstrap from `target`."""
        now, following = batch.before_and_after(partial(self.team, params))
        _, lagging = batch.before_and_after(partial(self.team, target))
        best = losses.greedy_action((following if self.config.double_q else lagging).q, lagging.available)
        credit = self.replay.credit(batch, hyper)
        returns = credit.targets(self.mixed(target, lagging, best), hyper["gamma"], hyper.get("td_lambda", 0.0))
        loss, logs = self.terms(params, batch, Backup(now, lagging, returns, credit), hyper)
        if batch.importance is not None:
            logs[ERRORS] = credit.item_errors(returns - self.mixed(params, now, batch.action))
        return loss, logs | {"q": self.devices.masked_mean(losses.chosen(now.q, batch.action), credit.counted)}

    def terms(self, params: Params, batch: Batch, backup: Backup, hyper: Hyper) -> tuple[Array, Logs]:
        """The loss, given the targets. A variant adds its terms here."""
        value = self.mixed(params, backup.now, batch.action)
        mask = backup.credit.mask_for(value)
        weight = None if batch.importance is None else batch.importance[:, None]
        error = losses.td_loss(value, backup.target, mask, hyper.get("huber_delta"), hyper.get("pessimism"), weight)
        error *= self.devices.weight(mask)
        return error, {"td_loss": error}


class QLearning(QLearner):
    """From replayed segments, with any of the agents' networks. A subclass may hand in an `actor` of its own."""

    Config = QConfig
    config: QConfig

    def __init__(self, config: QConfig, env: Env, actor: Actor | None = None) -> None:
        steps = team_parts.rollout_steps(config, env.spec)
        actor = actor or Actor(team_parts.network(config, env.spec), team_parts.observer(config, env), epsilon_greedy)
        capacity = max(config.num_envs, config.replay_steps // steps)
        replay = SegmentReplay(actor, capacity, steps, config.reward == "own", config.replay_precision)
        mixer = {
            "none": mixers.Independent(),
            "vdn": mixers.Sum(),
            "qmix": mixers.Monotonic(config.mixer_embedding, config.mixer_hidden),
            "qplex": mixers.Duplex(config.mixer_hidden),
            "qtran": mixers.Joint(config.mixer_hidden),
            "qtran_alt": mixers.Counterfactual(config.mixer_hidden),
        }[config.mixer]
        super().__init__(config.model_copy(update={"rollout_steps": steps}), env, actor, replay, mixer)
        self.state_value: Network = mixers.StateValue(config.mixer_hidden) if config.mixer.startswith("qtran") else None
        self.actions = config.actions
        self.optimiser = optim.OPTIMISERS[config.optimiser]
        self.target_every = config.target_every

    @classmethod
    def misfit(cls, config: QConfig, spec: EnvSpec) -> str | None:
        if not isinstance(spec.action, Discrete):
            return NEEDS_DISCRETE
        return NEEDS_ONE_TEAM if config.mixer != "none" and spec.num_teams > 1 else team_parts.misfit(config, spec)

    @property
    def gains_from_split(self) -> bool:
        return team_parts.gains_from_split(self.config, self.env.spec, self.config.batch_size)

    def init_params(self, key: Array) -> Params:
        agents_key, mixer_key, value_key = jax.random.split(key, 3)
        params = self.actor.init(agents_key)
        view = self.actor.observer.blank_view()
        team = jax.eval_shape(self.team, params, take(self.actor.blank_hidden(), None), view)
        params["mixer"] = fresh_params(self.mixer, mixer_key, team, view.previous)
        if self.state_value:
            params["state_value"] = fresh_params(self.state_value, value_key, team)
        return params

    def learn_from_fresh(self, state: OffPolicyState, fresh: Rollout, hyper: Hyper) -> tuple[OffPolicyState, Logs]:
        return state, experience.episode_logs(self.env, fresh.segment, fresh.output)

    def terms(self, params: Params, batch: Batch, backup: Backup, hyper: Hyper) -> tuple[Array, Logs]:
        """QTRAN adds two, which make the agents' greedy actions those of its joint value."""
        if not self.state_value:
            return super().terms(params, batch, backup, hyper)
        now, _, target, credit = backup
        assert now.available is not None
        moves = batch.action, losses.greedy_action(now.q, now.available)
        if self.config.mixer == "qtran":
            joint, greedy = (self.mixed(params, now, move)[..., 0] for move in moves)
            three_losses = partial(losses.qtran_losses, target=target[..., 0])
        else:
            joint, greedy = (self.mixer.apply(params["mixer"], now, move, method="alternatives") for move in moves)
            three_losses = partial(losses.qtran_alt_losses, target=target)
        if batch.importance is not None:  # only the TD term has a gradient in `joint`
            joint = optax.scale_gradient(joint, spread_over(batch.importance[None], joint))
        gap = self.state_value.apply(params["state_value"], now)
        terms = three_losses(now.q, now.available, batch.action, joint, greedy, gap, present=credit.counted)
        td, opt, nopt = (self.devices.weight(credit.mask_for(target)) * term for term in terms)
        loss = td + hyper["opt_weight"] * opt + hyper["nopt_weight"] * nopt
        return loss, {"td_loss": td, "opt_loss": opt, "nopt_loss": nopt}
