"""JaxMARL's three STORM envs, which each depart from its interface in their own way, behind that interface."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from jax import Array


class Storm:
    """They answer in arrays and tuples where dicts are due, and do not say when each agent is done."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self.agents = env.agents
        self.action_space = env.action_space
        self.num_inner_steps = env.num_inner_steps
        self.num_outer_steps = env.num_outer_steps

    def reset(self, key: Array) -> tuple[dict[int, Array], Any]:
        obs, state = self._env.reset(key)
        return self._by_agent(obs), state

    def step_env(self, key: Array, state: Any, actions: Mapping[int, Array]) -> tuple[Any, Any, Any, Any, Any]:
        obs, state, rewards, dones, info = self._env.step_env(key, state, tuple(actions.values()))
        dones = dict.fromkeys([*self.agents, "__all__"], dones["__all__"])
        return self._by_agent(obs), state, dict(enumerate(rewards)), dones, info

    def _by_agent(self, obs: Any) -> dict[int, Array]:
        """Each agent's view of the grid, and then its inventory where that is apart."""
        if isinstance(obs, tuple):  # storm_2p
            views = [(own["observation"], own["inventory"]) for own in obs]
        elif isinstance(obs, Mapping):  # storm
            views = list(zip(obs["observations"], obs["inventory"].T, strict=True))
        else:
            return dict(enumerate(obs))
        return {agent: jnp.append(grid.ravel(), inventory) for agent, (grid, inventory) in enumerate(views)}
