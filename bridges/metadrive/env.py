"""The driving env with MetaDrive moving its cars. Observations, lights and metrics stay in JAX, as in the twin."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bridges.callback import batched_host_call
from bridges.metadrive.simulator import POSE, Command, Replayed
from bridges.processes import SimulatorError
from bridges.workers import Pool
from envs_native.api import TimeStep
from envs_native.driving import Driving, DrivingState, contacts
from envs_native.driving.data.vocabulary import VEHICLE
from envs_native.driving.vehicle import DT, Cars, Controls, wrapped
from envs_native.settings import InputError, require
from envs_native.trees import select

REACH = 8.0  # metres between two boxes' circles, within which a replayed vehicle gets its body


def join(twin: Driving) -> "MetaDrive":
    if sys.version_info >= (3, 12):
        raise InputError("env.simulator=metadrive needs Python 3.11, the last for which MetaDrive 0.4.3 is released.")
    require("metadrive", "metadrive", "env.simulator=metadrive")
    return MetaDrive(twin)


class MetaDrive(Driving):
    """The host learns of an episode on its first step. One that it has lost, as on a resume, goes on from its poses."""

    def __init__(self, twin: Driving) -> None:
        super().__init__(twin.config, self._drive, twin.split)
        config = self.config
        self.failure: str | None = None
        self._slots = max(self.spec.num_agents, config.practice_cars)
        rows = {"slots": self._slots, "replayed": self.data_stream.largest.crowd * config.solid_traffic}
        self._pool = Pool("bridges.metadrive.simulator:Bodies", rows, config.workers, config.timeout)

    def step_or_reset(
        self, key: Array, state: DrivingState, action: Array, reset: Array
    ) -> tuple[DrivingState, TimeStep]:
        stepped = self.step(key, state._replace(end=jnp.where(reset, state.frame, state.end)), action)
        return select(reset, self.reset(key), stepped)

    def close(self) -> None:
        """Stop the workers. The next step starts them again."""
        self._pool.close()

    def _drive(self, state: DrivingState, controls: Controls) -> tuple[Cars, Array, Array]:
        cars = state.cars
        count = len(state.cast.car)
        over = jnp.full(count, state._replace(frame=state.frame + 1).done)
        sizes = self.library.size(state.cast.car)
        command = jnp.stack(Command(state.acting & ~state.done, *controls, *cars[:4], *sizes, over), -1)
        answer = jax.ShapeDtypeStruct((2,), np.uint32), jax.ShapeDtypeStruct((self._slots, POSE), np.float32)
        padded = jnp.pad(command.astype(np.float32), ((0, self._slots - count), (0, 0)))
        if self.config.solid_traffic:
            padded = jnp.concatenate([padded, self._replayed(state).astype(np.float32)])
        ticket, poses = batched_host_call(self._serve, answer)(state.ticket, padded)
        x, y, heading, speed, bumped = poses[:count].T
        return Cars(x, y, heading, speed, wrapped(heading - cars.heading) / DT), ticket, bumped > 0

    def _replayed(self, state: DrivingState) -> Array:
        traffic, track = contacts.replayed(self.library, state)
        boxes = traffic.boxes
        distance = jnp.hypot(boxes.x - state.cars.x[:, None], boxes.y - state.cars.y[:, None])
        gap = distance - (boxes.length + self.library.size(state.cast.car)[0][:, None]) / 2
        near = ((gap < REACH) & (state.acting & ~state.done)[:, None]).any(0)
        solid = traffic.real & near & (traffic.kind == VEHICLE)
        return jnp.stack(Replayed(solid, track, *boxes[:3], traffic.vx, traffic.vy, *boxes[3:], 0 * track), -1)

    def _serve(self, halves: np.ndarray, commands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tickets = np.ascontiguousarray(halves).view(np.int64)[:, 0].copy()
        nobody = np.zeros(len(tickets), bool)
        seeds = np.zeros(len(tickets), int)
        try:
            rows = self._pool.serve(tickets, nobody, seeds, commands)[1]
            unknown = np.logical_and(~rows.any(-1), commands[..., 0].any(-1))
            if unknown.any():
                fresh = self._pool.serve(np.zeros_like(tickets), unknown, seeds, commands)[0]
                tickets[unknown] = fresh[unknown]
                rows[unknown] = self._pool.serve(fresh, nobody, seeds, commands)[1][unknown]
        except SimulatorError as error:
            self.failure = str(error)  # JAX wraps the error in one of its own
            raise
        poses = rows[:, : self._slots * POSE].reshape(-1, self._slots, POSE)  # a row begins with its features
        return tickets.view(np.uint32).reshape(-1, 2), poses
