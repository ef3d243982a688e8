"""The airspace with BlueSky flying its aircraft. Alerts, observations and the count of losses stay in JAX."""

import secrets
import weakref
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bridges.bluesky.messages import Orders, Report, Request, Setup
from bridges.callback import batched_host_call
from bridges.processes import START_SECONDS, SimulatorError, Worker, gather, stop_all
from bridges.workers import HINT
from envs_native.airspace import Airspace, EnrouteState
from envs_native.airspace.enroute import mvp
from envs_native.airspace.enroute.motion import Aircraft, Clearance, Path
from envs_native.airspace.enroute.rules import Flown
from envs_native.airspace.enroute.state import EMPTY
from envs_native.airspace.geometry import STEP_SECONDS
from envs_native.airspace.vector import Vector
from envs_native.api import TimeStep
from envs_native.settings import require
from envs_native.trees import select

EPISODES = {True: 100, False: 16}  # by default, for the final figures and for choosing the best weights


def join(twin: Airspace) -> "BlueSky":
    require("bluesky", "bluesky", "env.simulator=bluesky")
    return BlueSky(twin)


class BlueSky(Airspace):
    """Each state has a ticket. BlueSky goes on from a state that it led to last, and sets any other up anew."""

    def __init__(self, twin: Airspace) -> None:
        vars(self).update(vars(twin))  # a day of tracks is read once
        self.flown_by(self._fly)
        self.spec = replace(twin.spec, simulator="bluesky")
        self.failure: str | None = None
        self._workers: list[Worker] = []
        self._tickets = np.zeros(0, np.uint32)
        self._issued = secrets.randbits(31)  # so that no ticket in a checkpoint names a state of this process
        weakref.finalize(self, stop_all, self._workers)

    def cases(self, testing: bool) -> int | None:
        return super().cases(testing) or EPISODES[testing]

    def reset_case(self, key: Array, number: Array, testing: Array) -> tuple[EnrouteState, TimeStep]:
        state, timestep = self.reset(key)
        assert isinstance(state, EnrouteState)
        return _emptied(state, number < 0), timestep._replace(terminated=timestep.terminated | (number < 0))

    def step_or_reset(
        self, key: Array, state: EnrouteState, action: Array, reset: Array
    ) -> tuple[EnrouteState, TimeStep]:
        return select(reset, self.reset_training(key), self.step(key, _emptied(state, reset), action))  # type: ignore[return-value]

    def close(self) -> None:
        """Stop the workers. The next step starts them again."""
        stop_all(self._workers)

    def _fly(self, state: EnrouteState, clearance: Clearance, by_mvp: bool) -> Flown:
        count = len(state.status)
        wind = state.conditions.wind.map(lambda speed: jnp.full(count, speed))
        goes_on = state.step < self.spec.max_steps
        moving = goes_on & state.moving
        flown = goes_on & mvp.noticed(self.config, state) if by_mvp else moving
        orders = jnp.stack(jax.tree.leaves((flown, state.flying, state.aircraft, clearance, wind))).astype(np.float32)
        shapes = [(STEP_SECONDS + 1, count)] * 3 + [(count,)] * (len(Report._fields) - 3)
        answer = (
            jax.ShapeDtypeStruct((), np.uint32),
            Report(*(jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes)),
        )
        ticket, report = batched_host_call(partial(self._serve, by_mvp), answer)(state.ticket, orders)
        path = Path(Vector(report.x, report.y), report.altitude)
        heading = Vector(report.heading_x, report.heading_y)
        aircraft = Aircraft(path.place[-1], heading, report.speed, report.altitude[-1], report.climb)
        return Flown(select(moving, aircraft, state.aircraft), path, report.resolving, ticket)

    def _serve(self, by_mvp: bool, tickets: np.ndarray, orders: np.ndarray) -> tuple[np.ndarray, Report]:
        """Episode i of a batch goes to worker i modulo their number."""
        continues = tickets == self._tickets if tickets.shape == self._tickets.shape else np.zeros(len(tickets), bool)
        count = min(self.config.workers, len(tickets))
        shares = [np.arange(first, len(tickets), count) for first in range(count)]
        try:
            self._start(count)
            for worker, own in zip(self._workers, shares, strict=False):
                worker.send(Request(Orders(*orders[own].swapaxes(0, 1)), continues[own], by_mvp))
            reports = gather(self._workers[:count], self.config.timeout, HINT)
        except BaseException as error:
            self.close()
            if isinstance(error, SimulatorError):
                self.failure = str(error)  # JAX wraps the error in one of its own
            raise
        self._tickets = (1 + (self._issued + np.arange(len(tickets))) % (2**32 - 1)).astype(np.uint32)
        self._issued += len(tickets)
        order = np.concatenate(shares).argsort()
        return self._tickets, Report(*(np.concatenate(parts)[order] for parts in zip(*reports, strict=True)))

    def _start(self, count: int) -> None:
        config = self.config
        setup = Setup(self.projection.latitude, config.mvp_radius, config.mvp_factor, config.mvp_minutes)
        new = [Worker("bridges.bluesky.worker") for _ in range(count - len(self._workers))]
        self._workers += new
        for worker in new:
            worker.send((setup,))
        gather(new, max(START_SECONDS, config.timeout), HINT)


def _emptied(state: EnrouteState, idle: Array) -> EnrouteState:
    """With nobody for BlueSky to fly, if `idle` [] is set."""
    return state._replace(status=jnp.where(idle, EMPTY, state.status))
