"""What the adapters of Jumanji's envs share."""

import builtins
from abc import ABC, abstractmethod
from importlib import import_module
from pathlib import Path
from types import ModuleType
from unittest.mock import patch

import jax
import jax.numpy as jnp
from jax import Array

from bridges.aliases import ExternalEnv, ExternalState
from envs_native.api import EnvSpec, Observation, PyTree, TimeStep, team_step
from envs_native.settings import require


def imported(module: str) -> ModuleType:
    """One of Jumanji's routing envs. In a notebook, importing it would switch matplotlib to another backend."""
    require("jumanji", "jumanji")
    with patch.object(builtins, "__IPYTHON__", False, create=True):
        return import_module(f"jumanji.environments.routing.{module}")


class JumanjiEnv(ABC):
    """One team, whose agents end together. The state is Jumanji's, less its key.

    Jumanji's discount is not read, since its warehouse reports the time limit as a termination.
    """

    spec: EnvSpec
    background = "white"
    _env: ExternalEnv

    def reset(self, key: Array) -> tuple[ExternalState, TimeStep]:
        state, timestep = self._env.reset(key)
        state = state.replace(key=None)
        state = jax.tree.map(lambda leaf: jnp.asarray(leaf, leaf.dtype), state)  # no weak types
        return state, team_step(self._observation(state, timestep.observation))

    def step(self, key: Array, state: ExternalState, action: Array) -> tuple[ExternalState, TimeStep]:
        after, timestep = self._env.step(state.replace(key=key), action)
        after = jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), after.replace(key=None), state)
        terminated = self._terminated(after)
        truncated = ~terminated & (after.step_count >= self.spec.max_steps)
        return after, team_step(self._observation(after, timestep.observation), timestep.reward, terminated, truncated)

    def render(self, states: ExternalState, path: Path, title: str = "") -> None:
        """Jumanji's drawing, on a figure of ours: its `render` would open one of pyplot's."""
        from matplotlib.patches import Rectangle

        from envs_native.rendering import save_episode, titled_axes

        viewer = self._env._viewer
        figure, axes = titled_axes(title, viewer.height / viewer.width)

        def show(step: int, moving: bool) -> None:
            axes.clear()
            viewer._prepare_figure(axes)
            axes.add_artist(Rectangle((0, 0), viewer.width, viewer.height, color=self.background, zorder=-1))
            viewer._draw_state(axes, jax.tree.map(lambda leaf: leaf[step], states))
            axes.set_title(f"step {step}", fontsize=10)

        save_episode(figure, show, len(states.step_count) - 1, path, milliseconds=200)

    def _observation(self, state: ExternalState, seen: PyTree) -> Observation:
        """Without the step count: a time limit is no part of the task, and learners bootstrap through it."""
        return Observation(seen.agents_view.astype(float), seen.action_mask, self._global_state(state).astype(float))

    @abstractmethod
    def _terminated(self, state: ExternalState) -> Array: ...

    @abstractmethod
    def _global_state(self, state: ExternalState) -> Array: ...
