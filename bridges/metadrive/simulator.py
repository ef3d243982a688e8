"""The worker's side: one episode's cars, as bodies in MetaDrive."""

import math
from typing import NamedTuple

import numpy as np

from bridges.aliases import HostArray
from bridges.metadrive.engine import EngineObject, engine, new_box, new_world
from bridges.simulator import Description, StepArrays

SUBSTEPS = 5  # of 0.02 s
RESTING_HEIGHT = 0.537
BOX_CENTRE = 0.85  # so that a replayed vehicle clears the ground
POSE = 5  # x, y, heading, speed, and whether it touched another body in this step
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


class Replayed(NamedTuple):
    """What is sent for each replayed vehicle, in the rows after the slots'. It is as wide as a Command."""

    solid: HostArray
    track: HostArray
    x: HostArray
    y: HostArray
    heading: HostArray
    vx: HostArray
    vy: HostArray
    length: HostArray
    width: HostArray
    spare: HostArray


class Bodies:
    """A Simulator whose actions are Commands and then the Replayed, and whose features are poses."""

    def __init__(self, slots: int, replayed: int = 0) -> None:
        self._slots = slots
        self._boxes = dict[float, EngineObject]()
        self.description = Description(
            slots + replayed, POSE, len(Command._fields), continuous=True, state=0, max_steps=2**31
        )
        self._engine = engine()
        self._world: EngineObject = None
        self._cars = dict[int, EngineObject]()

    def reset(self, seed: int, frame: StepArrays) -> None:
        self.close()
        self._world = new_world()  # a used one remembers its contacts

    def step(self, action: np.ndarray, frame: StepArrays) -> bool:
        self._engine.physics_world = self._world
        self._replay([Replayed(*row) for row in action[self._slots :].tolist() if row[0]])
        driving = np.flatnonzero(action[: self._slots, 0]).tolist()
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
        self._replay([])

    def _replay(self, vehicles: list[Replayed]) -> None:
        """Put each on its log, at its velocity, whatever has hit it."""
        from panda3d.core import TransformState, Vec3

        for track in sorted(self._boxes.keys() - {vehicle.track for vehicle in vehicles}):
            self._world.dynamic_world.remove(self._boxes.pop(track))
        for vehicle in vehicles:
            if is_new := vehicle.track not in self._boxes:
                self._boxes[vehicle.track] = new_box(vehicle.length, vehicle.width)
            box = self._boxes[vehicle.track]
            place = Vec3(vehicle.x, vehicle.y, BOX_CENTRE)
            box.set_transform(TransformState.make_pos_hpr(place, Vec3(math.degrees(vehicle.heading), 0, 0)))
            box.set_linear_velocity(Vec3(vehicle.vx, vehicle.vy, 0))
            if is_new:
                self._world.dynamic_world.attach(box)

    def _touching(self) -> set[int]:
        """Bodies that collide are pushed apart, so their boxes may never be seen to overlap."""
        world = self._engine.physics_world.dynamic_world
        slots = {car.body.this: slot for slot, car in self._cars.items()}
        bodies = slots.keys() | {box.this for box in self._boxes.values()}
        found = set()
        for pair in world.get_manifolds():
            both = {pair.get_node0().this, pair.get_node1().this}
            if both <= bodies and any(point.applied_impulse > 0 for point in pair.get_manifold_points()):
                found |= {slots[body] for body in both & slots.keys()}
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
