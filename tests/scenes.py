"""Small scenarios with known answers, in the two dialects of ScenarioNet, and the real ones if there are any."""

import os
import pickle

import numpy as np
import pytest

FRAMES = 60
REAL = os.environ.get("JAXMARL_LAB_SCENES")
needs_real = pytest.mark.skipif(not REAL, reason="JAXMARL_LAB_SCENES does not name the three nuScenes scenes")


def vehicle(x, y, speed=0.0, frames=range(FRAMES), heading=0.0, size=(4.0, 2.0), acceleration=0.0):
    """It is at (x, y) on frame 0, and drives straight."""
    time = np.arange(FRAMES) / 10
    travel = speed * time + acceleration * time**2 / 2
    return {"x": x + travel * np.cos(heading), "y": y + travel * np.sin(heading), "heading": heading} | {
        "size": size,
        "valid": np.isin(np.arange(FRAMES), frames),
    }


def scenario(vehicles, lines=(), dialect="waymo", origin=(0.0, 0.0), light=None):
    """The first of `vehicles` records. One lane runs along the x axis, and one back along y = 4."""
    waymo = dialect == "waymo"
    kind = np.float32 if waymo else np.float64

    def polyline(points):
        points = np.asarray(points, float) + origin
        return np.c_[points, np.full(len(points), 7.0)].astype(kind) if waymo else points.tolist()

    tracks = {}
    for number, (name, car) in enumerate(vehicles.items()):
        valid = car["valid"]
        size = car["size"] if waymo or number else car["size"][::-1]
        sizes = [(value * valid).astype(kind).reshape((-1,) if waymo else (-1, 1)) for value in (*size, 1.5)]
        position = np.c_[car["x"] + origin[0], car["y"] + origin[1], np.ones(FRAMES)]
        state = dict(zip(("length", "width", "height"), sizes, strict=True)) | {
            "position": (position * valid[:, None]).astype(kind),
            "heading": ((car["heading"] + 4 * np.pi * waymo) * valid).astype(kind),
            "velocity": np.zeros((FRAMES, 2), kind),
            "valid": valid if waymo else valid.astype(float),
        }
        tracks[name] = {"type": car.get("type", "VEHICLE"), "state": state, "metadata": {"object_id": name}}
    features = {
        "east": {"type": "LANE_SURFACE_STREET", "polyline": polyline([(-50, 0), (150, 0)])},
        "west": {"type": "LANE_SURFACE_STREET", "polyline": polyline([(150, 4), (-50, 4)])},
        "sign": {"type": "STOP_SIGN", "position": np.zeros(3)},
    } | {f"line{at}": {"type": name, "polyline": polyline(points)} for at, (name, points) in enumerate(lines)}
    return {
        "id": "test",
        "length": FRAMES,
        "metadata": {"sdc_id": next(iter(vehicles)), "ts": np.arange(FRAMES) / 10},
        "tracks": tracks,
        "map_features": features,
        "dynamic_map_states": {"east": {"type": "TRAFFIC_LIGHT", "state": {"object_state": light}}} if light else {},
    }


def write(folder, *scenarios):
    folder.mkdir(parents=True, exist_ok=True)
    for number, content in enumerate(scenarios):
        (folder / f"sd_{number}.pkl").write_bytes(pickle.dumps(content, protocol=4))
    return folder


def two_scenes(folder):
    """Three cars in one, of which the last comes late, and one car in the other."""
    cars = {"a": vehicle(0, 0, 5, acceleration=1), "b": vehicle(90, 4, 8, heading=np.pi)}
    cars["c"] = vehicle(-30, 0, 6, range(10, 50))
    return write(folder, scenario(cars), scenario({"a": vehicle(0, 0, 10, acceleration=-1)}))
