"""JaxMARL's three STORM envs, which each depart from its interface in their own way, behind that interface."""

from collections.abc import Mapping

import jax.numpy as jnp
from jax import Array

from bridges.aliases import ExternalEnv, ExternalState
from envs_native.api import PyTree


class Storm:
    """They return arrays and tuples in place of dicts, and do not say when each agent is done."""

    def __init__(self, env: ExternalEnv, grids: bool = False) -> None:
        """With `grids` an agent's inventory becomes further channels of its view, which is otherwise flattened."""
        self._env = env
        self._grids = grids
        self.agents = env.agents
        self.action_space = env.action_space
        self.num_inner_steps = env.num_inner_steps
        self.num_outer_steps = env.num_outer_steps

    def reset(self, key: Array) -> tuple[dict[int, Array], ExternalState]:
        obs, state = self._env.reset(key)
        return self._by_agent(obs), state

    def step_env(self, key: Array, state: ExternalState, actions: Mapping[int, Array]) -> tuple[PyTree, ...]:
        obs, state, rewards, dones, info = self._env.step_env(key, state, tuple(actions.values()))
        dones = dict.fromkeys([*self.agents, "__all__"], dones["__all__"])
        return self._by_agent(obs), state, dict(enumerate(rewards)), dones, info

    def _by_agent(self, obs: PyTree) -> dict[int, Array]:
        """Each agent's view of the grid, and then its inventory where that is apart."""
        if isinstance(obs, tuple):  # storm_2p
            views = [(own["observation"], own["inventory"]) for own in obs]
        elif isinstance(obs, Mapping):  # storm
            views = list(zip(obs["observations"], obs["inventory"].T, strict=True))
        else:
            return dict(enumerate(obs))
        return {agent: self._joined(*view) for agent, view in enumerate(views)}

    def _joined(self, grid: Array, inventory: Array) -> Array:
        if not self._grids:
            return jnp.append(grid.ravel(), inventory)
        return jnp.concatenate([grid, jnp.broadcast_to(inventory, (*grid.shape[:2], len(inventory)))], -1)
