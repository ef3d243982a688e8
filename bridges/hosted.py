"""An Env whose copies are simulators on the host."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import Field

from bridges.aliases import Kwargs
from bridges.callback import batched_host_call
from bridges.camera import filming
from bridges.processes import InterfaceError, SimulatorError
from bridges.workers import Pool
from envs_native.api import Box, Discrete, EnvSpec, Observation, PyTree, TimeStep
from envs_native.settings import Count, InputError, Settings


class HostSettings(Settings):
    workers: Count = Field(2, ge=0, le=256)
    """Processes that share the simulators; with 0 they run in this one, where a stall or a crash is not caught."""
    timeout: float = Field(60.0, gt=0, le=86_400)
    """Seconds that a worker may take for one step of all its copies."""

    def unused(self) -> dict[str, str]:
        return {} if self.workers else {"timeout": "env.workers above 0"}


class HostedState(NamedTuple):
    ticket: Array  # [2] the episode's id on the host, as two halves
    row: Array  # the host's last output for it
    seed: Array | None = None  # these two replay the episode, where the simulator can draw it
    action: Array | None = None  # that led here


class HostedEnv:
    """All seeds and copies share one host call per step. `target` is the `module:Class` of a Simulator.

    The simulators' state is in no checkpoint. An episode that the host does not know, as after a resume, is truncated.
    """

    def __init__(self, target: str, arguments: Kwargs, host: HostSettings, name: str, **spec_fields: Any) -> None:
        """`name` says what is being started, for errors, and `spec_fields` are further fields of the spec."""
        self._pool = Pool(target, arguments, host.workers, host.timeout)
        try:
            self._layout = layout = self._pool.describe()
        except SimulatorError as error:
            raise InputError(f"{name} cannot be started: {error}") from None
        action = Box(layout.actions) if layout.continuous else Discrete(layout.actions)
        if image := layout.image:
            spec_fields |= {"image": image.shape, "image_scale": image.scale, "grid": image.grid}
        self.spec = EnvSpec(
            layout.agents,
            (layout.features,),
            action,
            layout.max_steps,
            feature_scale=layout.feature_scale,
            **spec_fields,
        )
        self._filming = partial(filming, target, arguments, timeout=host.timeout if host.workers else None)
        self._name = name
        if layout.draws:
            self.render = self._render
        self.failure: str | None = None
        answer = jax.ShapeDtypeStruct((2,), np.uint32), jax.ShapeDtypeStruct((layout.width,), np.float32)
        self._call = batched_host_call(self._serve, answer)

    def reset(self, key: Array) -> tuple[HostedState, TimeStep]:
        layout = self._layout
        idle = jnp.zeros((layout.agents, layout.actions)) if layout.continuous else jnp.zeros(layout.agents, jnp.int32)
        state = HostedState(jnp.zeros(2, jnp.uint32), jnp.zeros(layout.width))
        if layout.draws:
            state = state._replace(seed=jnp.uint32(0), action=idle)
        return self.step_or_reset(key, state, idle, True)

    def step(self, key: Array, state: HostedState, action: Array) -> tuple[HostedState, TimeStep]:
        return self.step_or_reset(key, state, action, False)

    def step_or_reset(
        self, key: Array, state: HostedState, action: Array, reset: Array | bool
    ) -> tuple[HostedState, TimeStep]:
        seed = jax.random.key_data(key)[-1] >> 1
        order = jnp.append(state.ticket, jnp.array([jnp.uint32(reset), seed]))
        ticket, row = self._call(order, action)
        live = self._layout.frame(row).live[0] > 0
        row = jnp.where(live, row, state.row)
        frame = self._layout.frame(row)
        available = None if self._layout.continuous else frame.available > 0
        image = frame.image.astype(self._layout.image.dtype) if self._layout.image else None
        obs = Observation(frame.features, available, frame.state if self._layout.state else None, image=image)
        present = frame.present > 0
        reward = jnp.where(live, frame.reward, 0.0)
        acting = present & (frame.waiting == 0) if self._layout.turn_based else present
        truncated = (frame.truncated[0] > 0) | ~live
        timestep = TimeStep(obs, reward, present, acting, frame.terminated > 0, truncated)
        if state.seed is None or state.action is None:
            return HostedState(ticket, row), timestep
        return HostedState(ticket, row, jnp.where(reset, seed, state.seed), action.astype(state.action.dtype)), timestep

    def metrics(self, state: HostedState) -> dict[str, Array]:
        return {}

    def close(self) -> None:
        """Stop the simulators. The next reset starts them again."""
        self._pool.close()

    def _render(self, states: PyTree, path: Path, title: str = "") -> None:
        """The episode is played again from its seed, in a simulator that draws."""
        from envs_native.rendering import save_pictures

        played = 0

        def picture(step: int) -> np.ndarray:
            nonlocal played
            pixels, replayed = shoot(states.action[played + 1 : step + 1])
            played = step
            then, now = (self._layout.frame(row) for row in (states.row[step], replayed))
            if not (np.allclose(then.features, now.features) and np.allclose(then.reward, now.reward)):
                raise InterfaceError("the same seed and actions give another episode")
            return pixels

        try:
            with self._filming(int(states.seed[0])) as shoot:
                save_pictures(picture, len(states.row) - 1, path, title)
        except SimulatorError as error:
            raise InputError(f"{self._name} cannot be drawn: {error}.") from None

    def _serve(self, orders: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tickets = np.ascontiguousarray(orders[:, :2]).view(np.int64)[:, 0]
        try:
            tickets, rows = self._pool.serve(tickets, orders[:, 2] > 0, orders[:, 3], actions)
        except SimulatorError as error:
            self.failure = str(error)  # JAX wraps the error in one of its own
            raise
        return tickets.view(np.uint32).reshape(-1, 2), rows
