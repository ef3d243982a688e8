"""The worker's side: one episode's cars, as bodies in MetaDrive."""

import math
from typing import NamedTuple

import numpy as np

from bridges.aliases import HostArray
from bridges.metadrive.engine import EngineObject, engine, new_world
from bridges.simulator import Description, StepArrays

SUBSTEPS = 5  # of 0.02 s
RESTING_HEIGHT = 0.537
POSE = 5  # x, y, heading, speed, and whether it touched another car in this step
VEHICLE = {
    "navigation_module": None,
    "spawn_velocity": None,
    "height": 1.5,
    "mass": 1100,
    "max_engine_force": 800,  # these two are drawn at random unless they are given
    "max_brake_force": 150,
    "max_steering": 40,
    "wheel_friction": 0.9,
}


class Command(NamedTuple):
    """What is sent for each slot. A car that drives and has no body yet is given one, at this pose."""

    drives: HostArray
    steering: HostArray
    pedal: HostArray
    x: HostArray
    y: HostArray
    heading: HostArray
    speed: HostArray
    length: HostArray
    width: HostArray
    over: HostArray  # the episode ends with this step


class Bodies:
    """A Simulator whose actions are Commands, and whose features are poses."""

    def __init__(self, slots: int) -> None:
        self.description = Description(slots, POSE, len(Command._fields), continuous=True, state=0, max_steps=2**31)
        self._engine = engine()
        self._world = None
        self._cars = dict[int, EngineObject]()

    def reset(self, seed: int, frame: StepArrays) -> None:
        self.close()
        self._world = new_world()  # a used one remembers its contacts

    def step(self, action: np.ndarray, frame: StepArrays) -> bool:
        self._engine.physics_world = self._world
        driving = np.flatnonzero(action[:, 0]).tolist()
        self._remove(self._cars.keys() - driving)
        for slot in driving:
            command = Command(*action[slot].tolist())
            if slot not in self._cars:
                self._cars[slot] = self._spawn(command)
            # `before_step` would also keep a history that nothing here reads.
            self._cars[slot]._set_action([min(1.0, max(-1.0, value)) for value in (command.steering, command.pedal)])
        bumped = set()
        for _ in range(SUBSTEPS):
            self._engine.step_physics_world()
            bumped |= self._touching()
        for slot, car in self._cars.items():
            frame.features[slot] = *car.position, car.heading_theta, math.hypot(*car.velocity), slot in bumped
        if over := bool(Command(*action[0]).over):
            self.close()
        return over

    def close(self) -> None:
        self._remove(set(self._cars))

    def _touching(self) -> set[int]:
        """Bodies that collide are pushed apart, so their boxes may never be seen to overlap."""
        world = self._engine.physics_world.dynamic_world
        if world.get_num_manifolds() <= len(self._cars):  # each has one with the ground
            return set()
        slots = {car.body.this: slot for slot, car in self._cars.items()}
        found = set()
        for pair in world.get_manifolds():
            both = {pair.get_node0().this, pair.get_node1().this}
            if both <= slots.keys() and any(point.applied_impulse > 0 for point in pair.get_manifold_points()):
                found |= {slots[body] for body in both}
        return found

    def _spawn(self, command: Command) -> EngineObject:
        from metadrive.component.vehicle.vehicle_type import VaryingDynamicsVehicle

        car = self._engine.spawn_object(
            VaryingDynamicsVehicle,
            vehicle_config=VEHICLE | {"length": command.length, "width": command.width},
            position=[command.x, command.y, RESTING_HEIGHT],
            heading=command.heading,
            random_seed=0,
        )
        car.set_velocity([command.speed * math.cos(command.heading), command.speed * math.sin(command.heading)])
        return car

    def _remove(self, slots: set[int]) -> None:
        if slots:
            self._engine.physics_world = self._world
            self._engine.clear_objects([self._cars.pop(slot).id for slot in sorted(slots)], force_destroy=True)
