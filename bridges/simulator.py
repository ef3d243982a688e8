"""The host's side of a bridged env: simulators that write numpy arrays, and the group of them in one process."""

from contextlib import suppress
from importlib import import_module
from typing import NamedTuple, Protocol

import numpy as np

from bridges.aliases import HostArray, Kwargs
from bridges.images import ImageLayout
from bridges.teams import Teams

UNSTATED_LIMIT = 1000  # steps, for an env that does not say when it ends


class StepArrays(NamedTuple):
    """Views of one row of floats, which crosses to JAX as a single array. Flags are 0 or 1."""

    features: HostArray  # [agents, features]
    available: HostArray  # [agents, actions]; no columns if they are continuous
    state: HostArray  # [state]
    reward: HostArray  # [agents]
    present: HostArray  # [agents]
    terminated: HostArray  # [agents]
    truncated: HostArray  # [1]
    live: HostArray  # [1] a simulator wrote this row
    waiting: HostArray  # [agents] it is another's turn; no entries unless the env is turn-based
    image: HostArray  # [agents, height, width, channels]; no entries unless the env shows one


class Description(NamedTuple):
    agents: int
    features: int
    actions: int
    continuous: bool  # from -1 to 1
    state: int  # 0 for none
    max_steps: int
    turn_based: bool = False
    teams: Teams | None = None  # if they are known
    about: str = ""
    image: ImageLayout | None = None
    feature_scale: tuple[float, ...] | None = None
    draws: bool = False  # it has a `picture()`, once it is made with `render_mode="rgb_array"` among its `kwargs`

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        agents = self.agents
        masked = 0 if self.continuous else self.actions
        waiting = agents if self.turn_based else 0
        image = (agents, *self.image.shape) if self.image else (0,)
        flags = [(agents,), (agents,), (1,), (1,), (waiting,)]
        return [(agents, self.features), (agents, masked), (self.state,), (agents,), *flags, image]

    @property
    def width(self) -> int:
        return sum(int(np.prod(shape)) for shape in self.shapes)

    def frame(self, row: HostArray) -> StepArrays:
        ends = np.cumsum([0, *(np.prod(shape) for shape in self.shapes)]).tolist()
        return StepArrays(*(row[ends[at] : ends[at + 1]].reshape(shape) for at, shape in enumerate(self.shapes)))


class Simulator(Protocol):
    """One env copy. `frame` is zero before `reset`, and keeps what was last written to it between steps."""

    description: Description

    def reset(self, seed: int, frame: StepArrays) -> None:
        """Begin an episode that depends on `seed` alone."""

    def step(self, action: np.ndarray, frame: StepArrays) -> bool:
        """Return whether the episode is over."""

    def close(self) -> None: ...


class StepRequest(NamedTuple):
    """One step of some copies. A ticket is the id of an episode."""

    tickets: list[int]
    fresh: list[int]  # the ticket of an episode to begin in its place, or 0
    seeds: list[int]
    actions: np.ndarray


class _Slot:
    def __init__(self, simulator: Simulator) -> None:
        self.simulator = simulator
        self.steps = 0
        self.row = np.zeros(simulator.description.width, np.float32)
        self.frame = simulator.description.frame(self.row)


class SimulatorGroup:
    """As many simulators as there are episodes under way; one whose episode has ended serves the next."""

    def __init__(self, target: str, arguments: Kwargs) -> None:
        module, _, name = target.partition(":")
        kind = getattr(import_module(module), name)
        self._make = lambda: _Slot(kind(**arguments))
        self._idle = [self._make()]
        self._running = dict[int, _Slot]()
        self.description: Description = self._idle[0].simulator.description
        self._width = self.description.width

    def serve(self, order: StepRequest) -> np.ndarray:
        """A row for each copy. That of an unknown ticket, such as one from before a resume, is zero."""
        rows = np.zeros((len(order.tickets), self._width), np.float32)
        limit = self.description.max_steps
        for place, (ticket, fresh, seed, action) in enumerate(zip(*order, strict=True)):
            slot = self._running.get(ticket)
            if fresh:
                slot = self._running.pop(ticket, None) or (self._idle.pop() if self._idle else self._make())
                slot.row[:] = 0
                slot.steps = 0
                self._running[fresh] = slot
                slot.frame.live[0] = 1
                slot.simulator.reset(seed, slot.frame)
            elif slot is None:
                continue
            else:
                over = slot.simulator.step(action, slot.frame)
                slot.steps += 1
                if not over and slot.steps >= limit:
                    slot.frame.truncated[0] = over = True
                if over:
                    self._idle.append(self._running.pop(ticket))
            rows[place] = slot.row
        if not np.isfinite(rows).all():
            frame = self.description.frame(np.isfinite(rows).all(0))
            field = next(name for name, finite in frame._asdict().items() if not finite.all())
            raise ValueError(f"the simulator's {field} holds NaN or infinity")
        return rows

    def close(self) -> None:
        for slot in (*self._idle, *self._running.values()):
            with suppress(Exception):  # a broken simulator must not hide the error that it broke with
                slot.simulator.close()
