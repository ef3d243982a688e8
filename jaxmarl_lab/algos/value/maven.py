"""MAVEN (Mahajan et al., 2019): Q-learning in which a latent, drawn once per episode, selects a way of playing."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Env, EnvSpec, TimeStep
from jaxmarl_lab import losses
from jaxmarl_lab.algos.base import NEEDS_ONE_TEAM, Hyper
from jaxmarl_lab.algos.common.actor import PolicyCarry, PolicyOutput
from jaxmarl_lab.algos.common.segments import Segment, View
from jaxmarl_lab.algos.value.q_config import MavenConfig, QConfig
from jaxmarl_lab.algos.value.q_learning import QLearning, QState
from jaxmarl_lab.networks import fresh_params
from jaxmarl_lab.networks.gru import GRU
from jaxmarl_lab.networks.layers import MLP
from jaxmarl_lab.networks.mixers import Team
from jaxmarl_lab.trees import select, take


class LatentEpisode(NamedTuple):
    latent: Array
    opening: Array  # the state that it was drawn in
    earned: Array  # the team's return so far


class LatentDiscriminator(nn.Module):
    """Guesses the latent from an episode so far, or from as much of it as the segment holds."""

    width: int
    latents: int

    @nn.compact
    def __call__(self, behaviour: Array, first: Array) -> Array:
        states = GRU(self.width)(jnp.zeros((behaviour.shape[1], self.width)), behaviour, first)
        return MLP((32, self.latents))(states)


class Maven(QLearning):
    Config = MavenConfig
    config: MavenConfig

    def __init__(self, config: MavenConfig, env: Env[Any]) -> None:
        identities = env.spec.num_agents if config.agent_index and not env.spec.anonymous else 0
        super().__init__(config, env, latents=config.latents, identities=identities)
        self.chooser: Any = MLP((128, config.latents), starts_at_zero=True)
        self.discriminator: Any = LatentDiscriminator(config.hidden, config.latents)
        plain = super().initial_carry
        self._state_size = jax.eval_shape(lambda first: self.view(None, plain(None), first).state, self._start[1]).size

    @classmethod
    def misfit(cls, config: QConfig, spec: EnvSpec) -> str | None:
        return NEEDS_ONE_TEAM if spec.num_teams > 1 else super().misfit(config, spec)

    def initial_carry(self, key: Array | None) -> PolicyCarry:
        episode = LatentEpisode(jnp.int32(0), jnp.zeros(self._state_size), jnp.zeros(()))
        return super().initial_carry(key)._replace(episode=episode)

    def blank_view(self) -> View:
        return super().blank_view()._replace(latent=jnp.zeros((1, 1), jnp.int32))

    def perceive(
        self, params: Any, key: Array | None, memory: PolicyCarry, timestep: TimeStep
    ) -> tuple[PolicyCarry, View]:
        view_key, latent_key = (None, None) if key is None else jax.random.split(key)
        view = self.view(view_key, memory, timestep)
        logits = self.chooser.apply(params["chooser"], view.state)
        latent = logits.argmax() if latent_key is None else jax.random.categorical(latent_key, logits)
        going_on = memory.episode._replace(earned=memory.episode.earned + self.env.spec.team_reward(timestep.reward))
        episode = select(memory.age == 0, LatentEpisode(latent, view.state, jnp.zeros(())), going_on)
        return memory._replace(episode=episode), view._replace(latent=episode.latent)

    def team(self, params: Any, hidden: Array | None, view: View) -> Team:
        assert view.latent is not None
        state = jnp.concatenate([view.state, jax.nn.one_hot(view.latent, self.config.latents)], -1)
        return super().team(params, hidden, view)._replace(state=state)

    def init_params(self, key: Array) -> Any:
        key, chooser_key, discriminator_key = jax.random.split(key, 3)
        view = self.blank_view()
        behaviour = self._behaviour(jnp.zeros((*view.present.shape, self.network.outputs)), view)
        return super().init_params(key) | {
            "chooser": fresh_params(self.chooser, chooser_key, view.state),
            "discriminator": fresh_params(self.discriminator, discriminator_key, behaviour, view.age == 0),
        }

    def init(self, key: Array, params: Any, hyper: Hyper) -> QState:
        return super().init(key, params, hyper)._replace(extra=self.optimiser.init(params["chooser"]))

    def log_names(self) -> tuple[str, ...]:
        return (*super().log_names(), "discriminator_loss")

    def loss(
        self, params: Any, batch: Segment, hyper: Hyper | None = None, target: Any = None
    ) -> tuple[Array, dict[str, Array]]:
        """Q-learning's loss, plus the discriminator's."""
        hyper = hyper or self.config.hyper()
        target = jax.lax.stop_gradient(params) if target is None else target
        online, lagging = (self.team(weights, batch.hidden, batch.view) for weights in (params, target))
        loss, logs = self.value_loss(params, target, online, lagging, batch, hyper)
        view = take(batch.view, slice(-1))
        assert view.latent is not None
        logits = self.discriminator.apply(params["discriminator"], self._behaviour(online.q[:-1], view), view.age == 0)
        last_steps = ~batch.done[:-1] & batch.done.at[-1].set(True)[1:]
        surprise = losses.discriminator_loss(logits, view.latent, last_steps)
        logs["discriminator_loss"] = self.devices.weight(last_steps) * surprise
        return loss + hyper["diversity_weight"] * logs["discriminator_loss"], logs

    def learn_from_fresh(
        self, state: QState, segment: Segment, acted: PolicyOutput, hyper: Hyper
    ) -> tuple[QState, Any]:
        """One step of REINFORCE for the latent policy, on the episodes that have just ended."""
        ended, episodes = segment.done[:-1], take(acted.episode, slice(-1))

        def loss(weights: Any) -> tuple[Array, Array]:
            logits = self.chooser.apply(weights, episodes.opening)
            earned = hyper["reward_scale"] * episodes.earned
            return losses.latent_policy_loss(logits, episodes.latent, earned, ended, hyper["latent_entropy"]), logits

        gradient, logits = jax.grad(loss, has_aux=True)(state.params["chooser"])
        before = state.params["chooser"], state.extra
        after = self.optimiser.descend(*before, gradient, hyper["latent_lr"], hyper.get("max_grad_norm"))
        weights, optimiser = select(ended.any(), after, before)
        entropy = -(jax.nn.softmax(logits) * jax.nn.log_softmax(logits)).sum(-1).mean()
        return state._replace(params=state.params | {"chooser": weights}, extra=optimiser), {"latent_entropy": entropy}

    def _behaviour(self, q: Array, view: View) -> Array:
        """What the discriminator reads: every agent's softmax over its values, and the state."""
        assert view.available is not None
        chances = losses.masked_policy(q, view.available & view.present[..., None])
        return jnp.concatenate([chances.reshape(*view.age.shape, -1), view.state], -1)
