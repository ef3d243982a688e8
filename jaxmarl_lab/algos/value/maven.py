"""MAVEN (Mahajan et al., 2019): Q-learning in which a latent, drawn once per episode, selects a way of playing."""

from dataclasses import dataclass
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Env, EnvSpec, TimeStep
from jaxmarl_lab import losses
from jaxmarl_lab.algos.base import NEEDS_ONE_TEAM, Hyper
from jaxmarl_lab.algos.common import actions, team_parts
from jaxmarl_lab.algos.common.actor import Actor
from jaxmarl_lab.algos.common.distributions import Categorical
from jaxmarl_lab.algos.common.experience import Rollout, Segment
from jaxmarl_lab.algos.common.inputs import Observer, PolicyCarry, View
from jaxmarl_lab.algos.common.off_policy import OffPolicyState
from jaxmarl_lab.algos.value.q_config import MavenConfig, QConfig
from jaxmarl_lab.algos.value.q_learning import Backup, QLearning, epsilon_greedy
from jaxmarl_lab.networks import fresh_params
from jaxmarl_lab.networks.gru import GRU
from jaxmarl_lab.networks.interface import Network
from jaxmarl_lab.networks.layers import MLP
from jaxmarl_lab.networks.mixers import Team
from jaxmarl_lab.trees import Hidden, Logs, Params, select, take


class LatentEpisode(NamedTuple):
    latent: Array
    opening: Array  # the state that it was drawn in
    earned: Array  # the team's return so far


@dataclass(frozen=True, kw_only=True)
class LatentObserver(Observer):
    """Draws the latent from `chooser` when an episode begins, and shows it in every view."""

    chooser: Network

    def initial_carry(self) -> PolicyCarry:
        carry = super().initial_carry()
        state = jax.eval_shape(lambda first: self.view(None, carry, first).state, self.timestep_shapes)
        return carry._replace(episode=LatentEpisode(jnp.int32(0), jnp.zeros(state.shape), jnp.zeros(())))

    def blank_view(self) -> View:
        return super().blank_view()._replace(latent=jnp.zeros((1, 1), jnp.int32))

    def perceive(
        self, params: Params, key: Array | None, carry: PolicyCarry, timestep: TimeStep
    ) -> tuple[PolicyCarry, View]:
        view_key, latent_key = (None, None) if key is None else jax.random.split(key)
        view = self.view(view_key, carry, timestep)
        choice = Categorical.of(self.chooser.apply(params["chooser"], view.state), None)
        latent = choice.mode() if latent_key is None else choice.sample(latent_key)
        going_on = carry.episode._replace(earned=carry.episode.earned + self.env.spec.team_reward(timestep.reward))
        episode = select(carry.age == 0, LatentEpisode(latent, view.state, jnp.zeros(())), going_on)
        return carry._replace(episode=episode), view._replace(latent=episode.latent)


class LatentDiscriminator(nn.Module):
    """Guesses the latent from an episode so far, or from as much of it as the segment holds."""

    width: int
    latents: int

    @nn.compact
    def __call__(self, q: Array, view: View) -> Array:
        """It reads every agent's softmax over its values, and the state."""
        assert view.available is not None and view.age is not None
        probability = losses.masked_policy(q, view.available & view.present[..., None])
        behaviour = jnp.concatenate([probability.reshape(*q.shape[:2], -1), view.state], -1)
        states = GRU(self.width)(jnp.zeros((behaviour.shape[1], self.width)), behaviour, view.age == 0)
        return MLP((32, self.latents))(states)


class Maven(QLearning):
    Config = MavenConfig
    config: MavenConfig

    def __init__(self, config: MavenConfig, env: Env) -> None:
        self.chooser: Network = MLP((128, config.latents), starts_at_zero=True)
        self.discriminator: Network = LatentDiscriminator(config.hidden, config.latents)
        identities = env.spec.num_agents if config.agent_index and not env.spec.anonymous else 0
        network = team_parts.network(config, env.spec, latents=config.latents, identities=identities)
        observer = team_parts.observer(config, env, LatentObserver, chooser=self.chooser)
        super().__init__(config, env, Actor(network, observer, epsilon_greedy))

    @classmethod
    def misfit(cls, config: QConfig, spec: EnvSpec) -> str | None:
        return NEEDS_ONE_TEAM if spec.num_teams > 1 else super().misfit(config, spec)

    def team(self, params: Params, hidden: Hidden, view: View) -> Team:
        state = jnp.concatenate([view.state, jax.nn.one_hot(view.latent, self.config.latents)], -1)
        return super().team(params, hidden, view)._replace(state=state)

    def init_params(self, key: Array) -> Params:
        key, chooser_key, discriminator_key = jax.random.split(key, 3)
        view = self.actor.observer.blank_view()
        q = jnp.zeros((*view.present.shape, actions.width(self.actor.space)))
        return super().init_params(key) | {
            "chooser": fresh_params(self.chooser, chooser_key, view.state),
            "discriminator": fresh_params(self.discriminator, discriminator_key, q, view),
        }

    def init(self, key: Array, params: Params, hyper: Hyper) -> OffPolicyState:
        return super().init(key, params, hyper)._replace(extra=self.optimiser.init(params["chooser"]))

    def terms(self, params: Params, batch: Segment, backup: Backup, hyper: Hyper) -> tuple[Array, Logs]:
        """It adds the discriminator's loss."""
        loss, logs = super().terms(params, batch, backup, hyper)
        view = take(batch.view, slice(-1))
        assert view.latent is not None
        logits = self.discriminator.apply(params["discriminator"], backup.now.q, view)
        last_steps = ~batch.done[:-1] & batch.done.at[-1].set(True)[1:]
        error = self.devices.weight(last_steps) * losses.discriminator_loss(logits, view.latent, last_steps)
        return loss + hyper["diversity_weight"] * error, logs | {"discriminator_loss": error}

    def learn_from_fresh(self, state: OffPolicyState, fresh: Rollout, hyper: Hyper) -> tuple[OffPolicyState, Logs]:
        """One step of REINFORCE for the latent policy, on the episodes that have just ended."""
        state, logs = super().learn_from_fresh(state, fresh, hyper)
        ended, episodes = take((fresh.timestep.done, fresh.output.episode), slice(-1))

        def loss(weights: Params) -> tuple[Array, Array]:
            logits = self.chooser.apply(weights, episodes.opening)
            earned = hyper["reward_scale"] * episodes.earned
            return losses.latent_policy_loss(logits, episodes.latent, earned, ended, hyper["latent_entropy"]), logits

        gradient, logits = jax.grad(loss, has_aux=True)(state.params["chooser"])
        before = state.params["chooser"], state.extra
        after = self.optimiser.descend(*before, gradient, hyper["latent_lr"], hyper.get("max_grad_norm"))
        weights, optimiser = select(ended.any(), after, before)
        state = state._replace(params=state.params | {"chooser": weights}, extra=optimiser)
        return state, logs | {"latent_entropy": Categorical.of(logits, None).entropy().mean()}
