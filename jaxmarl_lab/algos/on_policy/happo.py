"""HAPPO (Kuba et al., 2022): each agent has its own policy, and improves it given the changes of those before it."""

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Env, EnvSpec
from jaxmarl_lab import losses
from jaxmarl_lab.algos.base import NEEDS_ONE_TEAM, Hyper
from jaxmarl_lab.algos.common import team_parts
from jaxmarl_lab.algos.common.actor import Evaluated
from jaxmarl_lab.algos.common.epochs import Trained
from jaxmarl_lab.algos.on_policy.ppo import PPO, PPOBatch
from jaxmarl_lab.algos.on_policy.ppo_config import HAPPOConfig
from jaxmarl_lab.networks.per_agent import PerAgent
from jaxmarl_lab.trees import Logs, OptState, Params, PyTree, take, without


class HAPPO(PPO):
    """Its `loss` is PPO's. The turns, and the weight that they put on the advantages, are in `improve`."""

    Config = HAPPOConfig
    config: HAPPOConfig

    def __init__(self, config: HAPPOConfig, env: Env) -> None:
        network = team_parts.network(config, env.spec, starts_at_zero=True)
        super().__init__(config, env, PerAgent(network.clone(agents=0)))

    @classmethod
    def misfit(cls, config: HAPPOConfig, spec: EnvSpec) -> str | None:
        if config.network in ("commnet", "g2anet", "dgn"):
            return f"its agents learn one at a time, and those of algo.network={config.network} read each other"
        if spec.anonymous:
            return "each of its agents has a policy of its own, and these are anonymous"
        return NEEDS_ONE_TEAM if spec.num_teams > 1 else super().misfit(config, spec)

    def init_optimiser(self, weights: Params) -> OptState:
        """Each agent has its own, and so has the critic."""
        return {
            "policies": jax.vmap(self.optimiser.init)(without(weights, "critic")),
            "critic": self.optimiser.init({"critic": weights["critic"]}),
        }

    def improve(self, first: Trained, key: Array, batch: PPOBatch, hyper: Hyper, rate: Array) -> tuple[Trained, Logs]:
        """All epochs of one agent after another, in a random order, and then those of the critic."""
        weights, optimiser = first
        order_key, agents_key, critic_key = jax.random.split(key, 3)
        agents = self.env.spec.num_agents

        def take_turn(carry: tuple[Trained, Array], turn: tuple[Array, Array]) -> tuple[tuple[Trained, Array], Logs]:
            everybody, factor = carry
            agent, key = turn
            own = _of_agent(batch, agent)
            own = own._replace(advantage=factor * own.advantage)
            trained, logs = self.run_epochs(self._agent_loss, take(everybody, agent), key, own, hyper, rate)
            factor *= losses.probability_ratio(self._evaluate(trained[0], own).log_prob, own.log_prob, own.decided)
            return (jax.tree.map(lambda leaf, new: leaf.at[agent].set(new), everybody, trained), factor), logs

        start = (without(weights, "critic"), optimiser["policies"]), jnp.ones((*batch.advantage.shape[:2], 1))
        turns = jax.random.permutation(order_key, agents), jax.random.split(agents_key, agents)
        ((policies, policies_state), _), logs = jax.lax.scan(take_turn, start, turns)

        critic = {"critic": weights["critic"]}, optimiser["critic"]
        (critic, critic_state), critic_logs = self.run_epochs(self._critic_loss, critic, critic_key, batch, hyper, rate)
        logs = {name: values.mean() for name, values in logs.items()} | critic_logs
        return (policies | critic, {"policies": policies_state, "critic": critic_state}), logs

    def _evaluate(self, policy: Params, own: PPOBatch) -> Evaluated:
        return self.actor.evaluate(take(policy, None), own.hidden[0], own.view, own.action)

    def _agent_loss(self, policy: Params, own: PPOBatch, hyper: Hyper) -> tuple[Array, Logs]:
        return self.policy_loss(self._evaluate(policy, own), own, hyper)

    def _critic_loss(self, weights: Params, batch: PPOBatch, hyper: Hyper) -> tuple[Array, Logs]:
        error = self.value_loss(weights, None, batch, hyper)
        return hyper["value_weight"] * error, {"value_loss": error}


def _of_agent(batch: PPOBatch, agent: Array) -> PPOBatch:
    """As if the team were this one agent."""

    def own(tree: PyTree) -> PyTree:
        return jax.tree.map(lambda leaf: jax.lax.dynamic_index_in_dim(leaf, agent, 2), tree)

    view = batch.view._replace(age=None, global_state=None, raw=None)
    sliced = own(batch._replace(view=view))
    return sliced._replace(view=sliced.view._replace(age=batch.view.age))
