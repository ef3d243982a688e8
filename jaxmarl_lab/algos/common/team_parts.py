"""The observer, the network and the policy that the keys of a `TeamConfig` describe."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array

from envs_native.api import Discrete, Env, EnvSpec
from jaxmarl_lab.algos.common import actions
from jaxmarl_lab.algos.common.distributions import Categorical, Distribution, Gaussian
from jaxmarl_lab.algos.common.inputs import Observer, View
from jaxmarl_lab.algos.common.team_config import TeamConfig
from jaxmarl_lab.networks.agents import RECURRENT, AgentNetwork
from jaxmarl_lab.networks.custom import load_torso
from jaxmarl_lab.trees import Params

LONGEST_DEFAULT_ROLLOUT = 128
LEAST_SPLIT_WORK = 2**22  # multiplications in one layer of one update, which then takes milliseconds


def rollout_steps(config: TeamConfig, spec: EnvSpec) -> int:
    return config.rollout_steps or min(spec.max_steps + 1, LONGEST_DEFAULT_ROLLOUT)


def gains_from_split(config: TeamConfig, spec: EnvSpec, segments: int) -> bool:
    """For updates on so many segments. XLA cannot spread a recurrent layer's chain of small products over cores."""
    work = segments * config.rollout_steps * spec.num_agents * config.hidden**2
    return config.network in RECURRENT and work >= LEAST_SPLIT_WORK and not (segments % 2 or config.num_envs % 2)


def misfit(config: TeamConfig, spec: EnvSpec) -> str | None:
    if config.network == "g2anet" and spec.num_agents < 2:
        return "g2anet needs two agents or more"
    if config.network in ("commnet", "g2anet", "dgn") and spec.num_teams > 1:
        return f"the messages of algo.network={config.network} would reach the other teams"
    if config.entity_width and spec.entities and getattr(config, "normalise_observations", False):
        return (
            "algo.normalise_observations would hide which entities are unseen. "
            "Use algo.norm=batch, or algo.entity_width=0"
        )
    if not config.share_parameters and spec.anonymous:
        return "its agents are anonymous, so algo.share_parameters must be true"
    return None


def observer(config: TeamConfig, env: Env, kind: type[Observer] = Observer, **fields: Any) -> Observer:
    return kind(
        env=env,
        last_action=config.last_action,
        agent_index=config.agent_index and config.share_parameters,
        graph="weighted" if config.network == "dgn" else None,
        gate_noise=config.network == "g2anet" and config.hard_gates,
        **fields,
    )


def network(config: TeamConfig, spec: EnvSpec, **fields: Any) -> AgentNetwork:
    return AgentNetwork(
        kind=config.network,
        outputs=actions.width(spec.action),
        width=config.hidden,
        channels=config.channels,
        grid=spec.grid,
        head_layers=config.head_layers,
        exchanges=config.exchanges,
        heads=config.heads,
        hard_gates=config.hard_gates,
        attention_limit=config.attention_limit,
        agents=0 if config.share_parameters else spec.num_agents,
        torso=load_torso(config.network, config.has_memory),
        entities=spec.entities if config.entity_width else (),
        entity_width=config.entity_width,
        norm=config.norm,
        **fields,
    )


@dataclass(frozen=True)
class StochasticPolicy:
    """The network's head gives logits, or the mean of a Gaussian whose deviation is a weight, `params["log_std"]`."""

    config: TeamConfig
    spec: EnvSpec

    def init(self) -> Params:
        if isinstance(self.spec.action, Discrete):
            return {}
        agents = () if self.config.share_parameters else (self.spec.num_agents,)
        return {"log_std": jnp.full((*agents, self.spec.action.size), self.config.first_log_std, float)}

    def log_std(self, params: Params) -> Array:
        """The floor is added and not clipped to, so that the gradient never stops."""
        floor = self.config.min_std
        return jnp.log(floor + jnp.exp(params["log_std"])) if floor else params["log_std"]

    def __call__(
        self,
        params: Params,
        head: Array,
        view: View,
        epsilon: Array | None,
        log_std: Callable[[Params], Array] | None = None,
    ) -> Distribution:
        if isinstance(self.spec.action, Discrete):
            return Categorical.of(head, view.available, epsilon)
        return Gaussian(head, jnp.broadcast_to((log_std or self.log_std)(params), head.shape))
