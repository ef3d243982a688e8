"""DGN: Q-learning with one graph attention network shared by all agents. Without layers it is DQN."""

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Discrete, Env, EnvSpec, TimeStep
from jaxmarl_lab import losses
from jaxmarl_lab.algos.base import NEEDS_DISCRETE, Clock, Hyper
from jaxmarl_lab.algos.common import actions
from jaxmarl_lab.algos.common.experience import Rollout
from jaxmarl_lab.algos.common.inputs import Observer, PolicyCarry, View
from jaxmarl_lab.algos.common.off_policy import OffPolicyState
from jaxmarl_lab.algos.common.replay import DecisionBatch, DecisionReplay
from jaxmarl_lab.algos.value.dgn_config import DGNConfig
from jaxmarl_lab.algos.value.graph_actor import GraphActor
from jaxmarl_lab.algos.value.q_learning import Backup, QLearner, epsilon_greedy
from jaxmarl_lab.networks import graphs, mixers
from jaxmarl_lab.networks.attention import GraphAgents, attention_weights
from jaxmarl_lab.networks.custom import load_torso
from jaxmarl_lab.networks.mixers import Team
from jaxmarl_lab.trees import Hidden, Logs, Params, PyTree, take


class DGN(QLearner):
    """Each agent learns its own values, from single decisions and the receptive field in which it made them."""

    Config = DGNConfig
    config: DGNConfig
    actor: GraphActor

    def __init__(self, config: DGNConfig, env: Env) -> None:
        outputs = actions.width(env.spec.action)
        network = GraphAgents(outputs, config.hidden, config.heads, config.layers, load_torso(config.network))
        observer = Observer(
            env=env,
            segments=False,
            flatten_image=True,
            global_state=False,
            graph=config.graph if config.layers else None,
            window=config.window,
            window_decay=config.window_decay,
        )
        actor = GraphActor(network, observer, epsilon_greedy, name=None)
        replay = DecisionReplay(actor, config.replay_frames, config.num_envs)
        super().__init__(config, env, actor, replay, mixers.Independent())

    @classmethod
    def misfit(cls, config: DGNConfig, spec: EnvSpec) -> str | None:
        return None if isinstance(spec.action, Discrete) else NEEDS_DISCRETE

    def init_params(self, key: Array) -> Params:
        return self.actor.init(key)

    def epsilon(self, hyper: Hyper, clock: Clock) -> Array:
        """It only begins to fall after the warm-up."""
        return super().epsilon(hyper, clock._replace(step=clock.step - self.config.warmup_steps))

    def learn_from_fresh(self, state: OffPolicyState, fresh: Rollout, hyper: Hyper) -> tuple[OffPolicyState, Logs]:
        return state, {"acting_share": fresh.timestep.acting[:-1].mean()}

    def prepare(self, params: Params, batch: DecisionBatch, keys: Array) -> DecisionBatch:
        return batch.map_views(lambda view: jax.vmap(self.actor.focus)(view, batch.agent))

    def team(self, params: Params, hidden: Hidden, view: View) -> Team:
        outputs = self.actor.forward_focused(params, view)
        return Team(outputs.head, outputs.states, view.present, view.state, view.available, outputs.attention)

    def terms(self, params: Params, batch: DecisionBatch, backup: Backup, hyper: Hyper) -> tuple[Array, Logs]:
        """If asked for, it adds the KL between an agent's attention at one decision and at its next."""
        loss, logs = super().terms(params, batch, backup, hyper)
        if not self.config.regularise_attention:
            return loss, logs
        in_focus = (slice(None), 0)
        logits: PyTree = take(backup.now.attention, in_focus)
        later: PyTree = take((batch.before.graph, batch.after.graph, backup.lagging.attention), in_focus)
        next_logits, common = jax.vmap(graphs.align_slots)(*later)
        goes_on = batch.decision.valid & (batch.decision.discount > 0)
        common = jnp.broadcast_to((common & goes_on[:, None])[..., None], next_logits.shape)
        divergence = losses.attention_kl(
            *jax.tree.map(lambda slots: slots.swapaxes(1, 2), (logits, next_logits, common))
        )
        divergence *= self.devices.weight(common.any(1))
        return loss + hyper["attention_weight"] * divergence, logs | {"attention_kl": divergence}

    def attention(self, params: Params, carry: PolicyCarry, timestep: TimeStep) -> Array | None:
        _, view = self.actor.observer.perceive(params, None, carry, timestep)
        if view.graph is None:
            return None
        return attention_weights(self.actor.network, params, self.actor.observer.inputs(view))
