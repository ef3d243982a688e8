"""Synthetic scenes in ScenarioNet's format."""

import pickle
from pathlib import Path

import numpy as np

from envs_native.driving.data.pickled import Pickled
from envs_native.driving.data.vocabulary import CAUTION, GO, STOP
from envs_native.driving.synthetic import pedestrians, roads
from envs_native.driving.synthetic.traffic import TrafficModel
from envs_native.driving.vehicle import DT
from envs_native.settings import InputError

FRAMES = 201
WARM_UP = 120
LAYOUTS = (roads.junction, roads.bends, roads.junction, roads.merge)
MAP_RADIUS = 170.0
LIGHT_NAMES = {GO: "LANE_STATE_GO", CAUTION: "LANE_STATE_CAUTION", STOP: "LANE_STATE_STOP"}


def synthetic_scenario(number: int) -> Pickled:
    """The scene with this number, which is its seed. The layouts take turns."""
    rng = np.random.default_rng(number)
    layout = LAYOUTS[number % len(LAYOUTS)]
    road = layout(rng)
    traffic = TrafficModel(road, rng)
    history = []
    for _ in range(WARM_UP + FRAMES):
        traffic.step()
        history.append((traffic.positions(), traffic.headings(), traffic.driving, traffic.lights()))
    position, heading, driving, lights = map(np.array, zip(*history[WARM_UP:], strict=True))
    # As in a real log, a car is recorded only while it is within sight, and one car may be hidden sooner than another.
    sight = rng.uniform(80, 155) * rng.uniform(0.5, 1.0, position.shape[1])
    valid = driving & (np.linalg.norm(position, axis=-1) < sight)
    tracks = {
        str(car): _track(str(car), position[:, car], heading[:, car], valid[:, car], size)
        for car, size in enumerate(zip(traffic.length, traffic.width, strict=True))
        if valid[:, car].any()
    }
    name = f"{layout.__name__}-{number}"
    features = {f"lane_{at}": ("LANE_SURFACE_STREET", points) for at, (points, _) in enumerate(road.lanes)}
    features |= {f"line_{at}": line for at, line in enumerate(road.lines)}
    features = {key: (kind, line[np.linalg.norm(line, axis=1) < MAP_RADIUS]) for key, (kind, line) in features.items()}
    recorded = rng.random() < 0.5  # some datasets have no record of the lights that their drivers obey
    recorder = max(tracks, key=lambda key: tracks[key]["state"]["valid"].argmin() or FRAMES, default="")
    walks = pedestrians.crossings(position, heading, valid, np.c_[traffic.length, traffic.width], rng)
    tracks |= {f"p{at}": _track(f"p{at}", *walk, pedestrians.SIZE, "PEDESTRIAN") for at, walk in enumerate(walks)}
    return {
        "id": name,
        "version": "jaxmarl_lab",
        "length": FRAMES,
        "metadata": {
            "dataset": "synthetic",
            "scenario_id": name,
            "coordinate": "metadrive",
            "metadrive_processed": False,
            "sdc_id": recorder,
            "ts": np.arange(FRAMES) * DT,
        },
        "tracks": tracks,
        "map_features": {
            key: {"type": kind, "polyline": line} for key, (kind, line) in features.items() if len(line) > 1
        },
        "dynamic_map_states": {
            f"lane_{at}": {
                "type": "TRAFFIC_LIGHT",
                "stop_point": np.r_[points[-1], 0.0],
                "state": {"object_state": [LIGHT_NAMES[code] for code in lights[:, phase]]},
            }
            for at, (points, phase) in enumerate(road.lanes)
            if phase >= 0 and recorded
        },
    }


def write_synthetic(folder: str | Path, count: int, first: int = 3_000_000) -> list[Path]:
    """Write the scenes from number `first` on as a dataset; by default, none that the env makes for itself."""
    paths = [Path(folder, f"sd_synthetic_{number:07}.pkl") for number in range(first, first + count)]
    if taken := [path for path in paths if path.exists()]:
        raise InputError(f"{taken[0]} exists already, and is never overwritten.")
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, path in enumerate(paths, first):
        path.write_bytes(pickle.dumps(synthetic_scenario(number), protocol=4))
    return paths


def _track(
    name: str,
    position: np.ndarray,
    heading: np.ndarray,
    valid: np.ndarray,
    size: tuple[float, float],
    kind: str = "VEHICLE",
) -> Pickled:
    state = {
        "position": np.c_[position, np.zeros(FRAMES)] * valid[:, None],
        "velocity": np.gradient(position, DT, axis=0) * valid[:, None],
        "heading": heading * valid,
        "length": size[0] * valid,
        "width": size[1] * valid,
        "height": 1.5 * valid,
    }
    return {
        "type": kind,
        "metadata": {"object_id": name, "type": kind, "track_length": FRAMES},
        "state": {key: values.astype(np.float32) for key, values in state.items()} | {"valid": valid.copy()},
    }
