"""DDPG (Lillicrap et al., 2016) with one actor shared by all agents. With a central critic it is MADDPG."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Box, Discrete, Env, EnvSpec, TimeStep
from jaxmarl_lab import losses
from jaxmarl_lab.algos.base import Clock, Hyper, loss_defaults
from jaxmarl_lab.algos.common import actions
from jaxmarl_lab.algos.common.actor import Actor, Sampled
from jaxmarl_lab.algos.common.credit import DecisionCredit
from jaxmarl_lab.algos.common.distributions import Categorical, Deterministic
from jaxmarl_lab.algos.common.experience import Behaviour, Rollout
from jaxmarl_lab.algos.common.inputs import Observer, PolicyCarry, View
from jaxmarl_lab.algos.common.moments import Moments
from jaxmarl_lab.algos.common.off_policy import OffPolicy, OffPolicyState
from jaxmarl_lab.algos.common.replay import DecisionBatch, DecisionReplay
from jaxmarl_lab.algos.off_policy import noise
from jaxmarl_lab.algos.off_policy.ddpg_config import DDPGConfig
from jaxmarl_lab.networks import fresh_params, statistics
from jaxmarl_lab.networks.agents import FeedForward
from jaxmarl_lab.networks.critics import ActionCritic, Others
from jaxmarl_lab.networks.custom import load_torso
from jaxmarl_lab.networks.interface import Inputs, Network
from jaxmarl_lab.trees import Logs, OptState, Params, take

RATES = {"actor": "lr", "critic": "critic_lr"}


class DDPGBatch(NamedTuple):
    decisions: DecisionBatch  # with normalised views
    unit: Array  # [] of the rewards, in which the critic learns


class DDPG(OffPolicy):
    """Its params are the "actor", the "critic", and the running "moments" that they were trained with."""

    Config = DDPGConfig
    config: DDPGConfig
    replay: DecisionReplay

    def __init__(self, config: DDPGConfig, env: Env) -> None:
        super().__init__(config, env)
        spec = env.spec
        observer = Observer(
            env=env,
            segments=False,
            flatten_image=True,
            agent_index=spec.num_agents > 1,
            global_state=config.critic == "central" and not spec.anonymous,
            normalise=True,
            compress=config.compress_features,
            read_edges=config.read_edges,
        )
        network = FeedForward(config.hidden, actions.width(spec.action), load_torso(config.network))
        self.actor = Actor(network, observer, self.policy, name="actor")
        self.critic: Network = ActionCritic(config.critic_hidden, 1 + config.twin_critics)
        own_reward = config.reward == "own"
        self.replay = DecisionReplay(
            self.actor, config.replay_frames, config.num_envs, own_reward, config.hand_over, joint_actions=True
        )

    @classmethod
    def misfit(cls, config: DDPGConfig, spec: EnvSpec) -> str | None:
        if isinstance(spec.action, Discrete) and config.critic == "local":
            return "it needs continuous actions, and these are discrete"
        return None

    def unused(self) -> dict[str, str]:
        graph = self.actor.observer.timestep_shapes.obs.graph
        edges = {"read_edges": "an env whose graph has edge features"} if graph is None or graph.edges is None else {}
        return super().unused() | edges

    def policy(self, params: Params, head: Array, view: View, epsilon: Array | None) -> Categorical | Deterministic:
        if isinstance(self.actor.space, Box):
            return Deterministic(jnp.tanh(head))
        return Categorical.of(head, view.available)

    def init_params(self, key: Array) -> Params:
        actor_key, critic_key = jax.random.split(key)
        view = take(self.actor.observer.blank_view(), 0)
        view = view._replace(action=jnp.zeros((*view.acting.shape, actions.width(self.actor.space))))
        own, others = self._focus(view, jnp.zeros(1, int))
        params = self.actor.init(actor_key)
        params["critic"] = fresh_params(self.critic, critic_key, own.features, own.action, others)
        params["moments"]["reward"] = Moments.start()
        return params

    def behaviour(self, params: Params, hyper: Hyper, epsilon: Array) -> Behaviour:
        """A discrete action is drawn. A continuous one gets Ornstein-Uhlenbeck noise, which `carry.episode` holds."""
        if isinstance(self.actor.space, Discrete):
            return super().behaviour(params, hyper, epsilon)
        theta = hyper["noise_theta"]
        sigma = hyper["noise_sigma"]

        def initial_carry(key: Array) -> PolicyCarry:
            carry = self.initial_carry(key)
            return carry._replace(episode=noise.stationary_noise(key, carry.previous.shape, theta, sigma))

        def sample(keys: Array, carry: PolicyCarry, timestep: TimeStep) -> Sampled:
            carry, view = self.actor.observe(params, None, carry, timestep)
            carry = carry._replace(
                episode=jax.vmap(noise.next_noise, (0, 0, None, None))(keys, carry.episode, theta, sigma)
            )
            _, output = self.actor.choose(params, None, None, carry, view)
            action = noise.perturbed(output.action, 2 * epsilon * carry.episode)
            return self.actor.commit(carry, view, output._replace(action=action))

        return Behaviour(initial_carry, sample)

    def iterate(self, state: OffPolicyState, hyper: Hyper, clock: Clock) -> tuple[OffPolicyState, Logs]:
        state, logs = super().iterate(state, hyper, clock)
        if isinstance(self.actor.space, Discrete):
            del logs["epsilon"]
        return state, logs

    def learn_from_fresh(self, state: OffPolicyState, fresh: Rollout, hyper: Hyper) -> tuple[OffPolicyState, Logs]:
        reward = self.replay.reward(fresh, hyper)
        moments = state.params["moments"]
        moments = moments | {"reward": moments["reward"].updated(reward, reward != 0)}
        return state._replace(params=state.params | {"moments": moments}), {}

    def prepare(self, params: Params, batch: DecisionBatch) -> DDPGBatch:
        rewards = params["moments"]["reward"]
        unit = rewards.rms if self.config.reward_unit == "rms" else rewards.deviation
        return DDPGBatch(super().prepare(params, batch), unit)

    def init_optimiser(self, weights: Params) -> OptState:
        return {name: self.optimiser.init(weights[name]) for name in RATES}

    def descend(
        self, weights: Params, state: OptState, gradient: Params, hyper: Hyper, decay: Array
    ) -> tuple[Params, OptState]:
        rates = {name: decay * hyper[key] for name, key in RATES.items()}
        return self.optimiser.descend_each(weights, state, gradient, rates, hyper.get("max_grad_norm"))

    @loss_defaults
    def loss(self, params: Params, batch: DDPGBatch, hyper: Hyper, target: Params) -> tuple[Array, Logs]:
        """The critic's loss plus the actor's; neither has a gradient in the other's weights."""
        before, after, agent, heir, decision = batch.decisions
        next_policy = self.policy(target, self.actor.forward(target, None, after).head, after, None)
        after = after._replace(action=actions.encode(self.actor.space, next_policy.mode(), after.acting))
        next_value = self._values(target, *self._focus(after, heir)).min(-1, keepdims=True)
        returns = DecisionCredit(decision, 1 / batch.unit).targets(next_value, hyper["gamma"])
        own, others = self._focus(before, agent)
        values = self._values(params, own, others)
        error = losses.td_loss(values, jnp.broadcast_to(returns, values.shape), decision.valid)

        def value_of(action: Array) -> Array:
            return self._values(jax.lax.stop_gradient(params), own._replace(action=action), others)[:, 0]

        head = statistics.apply(self.actor.network, params["actor"], None, own, mode="train").head
        policy = self.policy(params, head, take(before._replace(global_state=None, raw=None), _rows(agent)), None)
        if isinstance(policy, Deterministic):
            q = value_of(policy.action)
        else:  # a critic's slope at a one-hot corner says little, so every action is put to it
            each = jnp.broadcast_to(jnp.eye(head.shape[-1])[:, None], (head.shape[-1], *head.shape))
            q = (jnp.exp(policy.log_p) * jax.vmap(value_of, out_axes=1)(each)).sum(-1)
        weight = self.devices.weight(decision.valid)
        error *= weight
        q = weight * losses.masked_mean(q, decision.valid)
        saturation = weight * losses.masked_mean(head**2, decision.valid)
        loss = error - q + hyper["saturation_weight"] * saturation
        return loss, {"td_loss": error, "q": q * batch.unit, "saturation": saturation}

    def _values(self, params: Params, own: Inputs, others: Others | None) -> Array:
        """[decisions, critics]"""
        return self.critic.apply(params["critic"], own.features, own.action, others).T

    def _focus(self, views: View, agent: Array) -> tuple[Inputs, Others | None]:
        """One agent's inputs in each of a batch of views, and what its critic sees of the rest."""
        inputs = self.actor.observer.inputs(views)
        own = take(inputs, _rows(agent))
        if self.config.critic == "local":
            return own, None
        assert views.action is not None
        mask = views.present & (jnp.arange(self.env.spec.num_agents) != agent[:, None])
        return own, Others(inputs.features, views.action, mask, views.global_state)


def _rows(agent: Array) -> tuple[Array, Array]:
    return jnp.arange(len(agent)), agent
