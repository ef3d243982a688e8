"""What DDPG and SAC share: one actor for all agents, and critics of an agent's action, from single decisions."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Env
from jaxmarl_lab import losses
from jaxmarl_lab.algos.base import Hyper
from jaxmarl_lab.algos.common import actions
from jaxmarl_lab.algos.common.actor import Actor
from jaxmarl_lab.algos.common.credit import DecisionCredit
from jaxmarl_lab.algos.common.distributions import Categorical, Distribution
from jaxmarl_lab.algos.common.experience import Rollout
from jaxmarl_lab.algos.common.inputs import Observer, View, signed_log
from jaxmarl_lab.algos.common.moments import Moments
from jaxmarl_lab.algos.common.off_policy import OffPolicy, OffPolicyState
from jaxmarl_lab.algos.common.priorities import ERRORS
from jaxmarl_lab.algos.common.replay import DecisionBatch, DecisionReplay
from jaxmarl_lab.algos.off_policy.config import ActorCriticConfig
from jaxmarl_lab.networks import fresh_params, statistics
from jaxmarl_lab.networks.agents import FeedForward
from jaxmarl_lab.networks.critics import ActionCritic, Others
from jaxmarl_lab.networks.custom import load_torso
from jaxmarl_lab.networks.interface import Inputs, Network
from jaxmarl_lab.trees import Logs, OptState, Params, take


class CriticBatch(NamedTuple):
    decisions: DecisionBatch  # with normalised views
    unit: Array  # [] of the rewards, in which the critic learns
    keys: Array  # [decisions] for a loss that draws actions


class Focus(NamedTuple):
    """One agent in each of a batch of views."""

    own: Inputs
    others: Others | None  # what its critic sees of the rest
    view: View  # its rows of that

    def doing(self, action: Array) -> "Focus":
        return self._replace(own=self.own._replace(action=action))


class ActorCritic(OffPolicy):
    """Its params are the "actor", the "critic", and the running "moments" that they were trained with."""

    config: ActorCriticConfig
    replay: DecisionReplay
    rates: ClassVar[Mapping[str, str]] = {"actor": "lr", "critic": "critic_lr"}
    """The key of each part's learning rate."""

    def __init__(self, config: ActorCriticConfig, env: Env, outputs: int) -> None:
        """`outputs` is the width of the actor's head."""
        super().__init__(config, env)
        spec = env.spec
        observer = Observer(
            env=env,
            segments=False,
            agent_index=spec.num_agents > 1,
            global_state=config.critic == "central" and not spec.anonymous,
            normalise=True,
            compress=config.compress_features,
            read_edges=config.read_edges,
            flatten_image=True,
        )
        network = FeedForward(config.hidden, outputs, load_torso(config.network))
        self.actor = Actor(network, observer, self.policy, name="actor")
        self.critic: Network = ActionCritic(config.critic_hidden, 1 + config.twin_critics, config.gated_critic)
        own_reward = config.reward == "own"
        self.replay = DecisionReplay(
            self.actor, config.replay_frames, config.num_envs, own_reward, config.hand_over, joint_actions=True
        )

    @property
    def has_short_sums(self) -> bool:
        return self.config.gated_critic or super().has_short_sums

    def unused(self) -> dict[str, str]:
        graph = self.actor.observer.timestep_shapes.obs.graph
        edges = {"read_edges": "an env whose graph has edge features"} if graph is None or graph.edges is None else {}
        return super().unused() | edges

    @abstractmethod
    def policy(self, params: Params, head: Array, view: View, epsilon: Array | None) -> Distribution: ...

    def init_params(self, key: Array) -> Params:
        actor_key, critic_key = jax.random.split(key)
        view = take(self.actor.observer.blank_view(), 0)
        view = view._replace(action=jnp.zeros((*view.acting.shape, actions.width(self.actor.space))))
        own, others, _ = self.focus(view, jnp.zeros(1, int))
        params = self.actor.init(actor_key)
        params["critic"] = fresh_params(self.critic, critic_key, own.features, own.action, others)
        params["moments"]["reward"] = Moments.start()
        return params

    def learn_from_fresh(self, state: OffPolicyState, fresh: Rollout, hyper: Hyper) -> tuple[OffPolicyState, Logs]:
        reward = self.replay.reward(fresh, hyper)
        moments = state.params["moments"]
        moments = moments | {"reward": moments["reward"].updated(reward, reward != 0)}
        return state._replace(params=state.params | {"moments": moments}), {}

    def prepare(self, params: Params, batch: DecisionBatch, keys: Array) -> CriticBatch:
        rewards = params["moments"]["reward"]
        unit = rewards.rms if self.config.reward_unit == "rms" else rewards.deviation
        if self.config.reward_knee:
            knee = self.config.reward_knee * unit
            reward = knee * signed_log(batch.decision.reward / knee)
            batch = batch._replace(decision=batch.decision._replace(reward=reward))
        return CriticBatch(super().prepare(params, batch, keys), unit, keys)

    def init_optimiser(self, weights: Params) -> OptState:
        return {name: self.optimiser.init(weights[name]) for name in self.rates}

    def descend(
        self, weights: Params, state: OptState, gradient: Params, hyper: Hyper, decay: Array
    ) -> tuple[Params, OptState]:
        rates = {name: decay * hyper[key] for name, key in self.rates.items()}
        return self.optimiser.descend_each(weights, state, gradient, rates, hyper.get("max_grad_norm"))

    def critic_loss(self, params: Params, batch: CriticBatch, next_value: Array, hyper: Hyper) -> tuple[Array, Logs]:
        """The critics' TD error, where `next_value` [decisions] follows each decision."""
        decisions = batch.decisions
        credit = DecisionCredit(decisions.decision, 1 / batch.unit)
        values = self.values(params, self.focus(decisions.before, decisions.agent))
        returns = jnp.broadcast_to(credit.targets(next_value[:, None], hyper["gamma"]), values.shape)
        weight = None if decisions.importance is None else decisions.importance[:, None]
        valid = decisions.decision.valid
        error = self.devices.weight(valid) * losses.td_loss(values, returns, valid, weight=weight)
        return error, {"td_loss": error} | ({} if weight is None else {ERRORS: credit.item_errors(returns - values)})

    def head(self, params: Params, focus: Focus) -> Array:
        """The actor's, for the agents in focus alone."""
        return statistics.apply(self.actor.network, params["actor"], None, focus.own, mode="train").head

    def values(self, params: Params, focus: Focus) -> Array:
        """[decisions, critics]"""
        return self.critic.apply(params["critic"], focus.own.features, focus.own.action, focus.others).T

    def expected_values(self, params: Params, focus: Focus, policy: Categorical) -> Array:
        """Their means under `policy`. A critic's slope at a one-hot corner says little, so each action is put to it."""
        count = policy.log_p.shape[-1]
        each = jnp.broadcast_to(jnp.eye(count)[:, None], (count, *policy.log_p.shape))
        values = jax.vmap(lambda action: self.values(params, focus.doing(action)), out_axes=1)(each)
        return (jnp.exp(policy.log_p)[..., None] * values).sum(1)

    def focus(self, views: View, agent: Array) -> Focus:
        rows = jnp.arange(len(agent)), agent
        inputs = self.actor.observer.inputs(views)
        others = None
        if self.config.critic == "central":
            assert views.action is not None
            mask = views.present & (jnp.arange(self.env.spec.num_agents) != agent[:, None])
            others = Others(inputs.features, views.action, mask, views.global_state)
        return Focus(take(inputs, rows), others, take(views._replace(global_state=None, raw=None), rows))
