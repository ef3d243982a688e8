"""Starting MetaDrive 0.4.3 without a display or assets, and giving each episode its own world in the one engine."""

import sys
import tempfile
import types
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

GROUND_FRICTION = 0.9
BOX_HEIGHT = 1.5
BOX_MASS = 50_000.0
EngineObject = Any  # of MetaDrive or Bullet, which have no type hints


@cache
def engine() -> EngineObject:
    """The engine of this process; MetaDrive allows only one. It must be used from the main thread."""
    # MetaDrive needs OpenCV only to draw, and OpenCV cannot be imported on a server without libGL.
    sys.modules.setdefault("cv2", types.ModuleType("cv2"))
    from metadrive.engine.base_engine import BaseEngine
    from metadrive.envs.scenario_env import ScenarioOnlineEnv
    from metadrive.scenario import ScenarioDescription

    BaseEngine.try_pull_asset = staticmethod(lambda: None)  # physics reads no asset, and no key stops the download
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sd_none.pkl").touch()  # it has to exist, and is never opened
        settings = {"no_traffic": True, "no_light": True, "num_scenarios": 1, "log_level": 50, "store_map": False}
        env = ScenarioOnlineEnv({**settings, "data_directory": folder})
        env.set_scenario(ScenarioDescription(_empty_road()))
        env.reset(seed=0)
    return env.engine


def new_world() -> EngineObject:
    """Level ground. Episodes that shared a world would collide, and a paused one would roll on."""
    from metadrive.constants import CollisionGroup, MetaDriveType
    from metadrive.engine.core.physics_world import PhysicsWorld
    from panda3d.bullet import BulletPlaneShape, BulletRigidBodyNode
    from panda3d.core import Vec3

    world = PhysicsWorld()
    ground = BulletRigidBodyNode(MetaDriveType.GROUND)
    ground.addShape(BulletPlaneShape(Vec3(0, 0, 1), 0))
    ground.setFriction(GROUND_FRICTION)
    ground.setIntoCollideMask(CollisionGroup.Terrain)
    world.dynamic_world.attach(ground)
    return world


def new_box(length: float, width: float) -> EngineObject:
    """The body of a replayed vehicle. It slides level, and is too heavy for a car to push far within a step."""
    from metadrive.constants import CollisionGroup, MetaDriveType
    from panda3d.bullet import BulletBoxShape, BulletRigidBodyNode
    from panda3d.core import Vec3

    box = BulletRigidBodyNode(MetaDriveType.VEHICLE)
    box.addShape(BulletBoxShape(Vec3(length / 2, width / 2, BOX_HEIGHT / 2)))
    box.setMass(BOX_MASS)
    box.setLinearFactor(Vec3(1, 1, 0))
    box.setAngularFactor(Vec3(0, 0, 0))
    box.setDeactivationEnabled(False)
    box.setIntoCollideMask(CollisionGroup.Vehicle)
    return box


def _empty_road() -> dict[str, Any]:
    """The least that an engine starts with: a lane, and a recording car, which stays in the engine's first world."""
    frames = 20
    line = np.c_[np.arange(frames), np.zeros((frames, 2))]
    state = {"position": line.copy(), "heading": np.zeros(frames), "velocity": np.zeros((frames, 2))}
    state |= {"valid": np.ones(frames, bool), **{size: np.full(frames, 2.0) for size in ("length", "width", "height")}}
    about = {"object_id": "0", "type": "VEHICLE", "track_length": frames}
    return {
        "id": "empty",
        "version": "0.4.3",
        "length": frames,
        "metadata": {
            "dataset": "none",
            "id": "empty",
            "scenario_id": "empty",
            "sdc_id": "0",
            "ts": np.arange(frames) / 10,
            "coordinate": "metadrive",
            "metadrive_processed": False,
        },
        "tracks": {"0": {"type": "VEHICLE", "state": state, "metadata": about}},
        "map_features": {"lane": {"type": "LANE_SURFACE_STREET", "polyline": line[:, :2].copy()}},
        "dynamic_map_states": {},
    }
