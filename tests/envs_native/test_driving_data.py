import os
import pickle
import runpy
from collections import OrderedDict, defaultdict
from importlib.util import find_spec
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from envs_native import InputError
from envs_native.driving import DrivingConfig, write_synthetic
from envs_native.driving.data import cache, datasets, files
from envs_native.driving.data.datasets import split_scenes
from envs_native.driving.data.scene import parse_scene
from envs_native.driving.data.tracks import log_velocity
from envs_native.driving.data.vocabulary import CYCLIST, LATEST, OBJECTS, PEDESTRIAN, STOP, VEHICLE, VOCABULARIES
from envs_native.driving.synthetic import roads
from envs_native.driving.synthetic.scenarios import synthetic_scenario
from envs_native.driving.synthetic.traffic import TrafficModel
from jaxmarl_lab.config import building
from tests.helpers import assert_same_bits
from tests.scenes import FRAMES, REAL, needs_real, scenario, vehicle, write

ONE_CAR = {"a": vehicle(0, 0, 5)}


def load_dataset(path):
    return [entry.load() for entry in datasets.load_dataset(path)]


def test_both_dialects_give_one_scene_wherever_it_lies():
    cars = {"a": vehicle(0, 0, 5, heading=0.01), "b": vehicle(90, 4, 8, range(5, 50), heading=3.1)}
    lines = [("ROAD_LINE_SOLID_SINGLE_WHITE", [(0.3, -2.2), (31.3, -2.2)])]
    waymo = parse_scene(scenario(cars, lines, "waymo", origin=(3000, -2000)), "")
    nuscenes = parse_scene(scenario(cars, lines, "nuscenes"), "")
    for name in ("runs", "sizes", "paths", "traffic", "crowd", "lines"):
        np.testing.assert_allclose(getattr(waymo, name), getattr(nuscenes, name), atol=3e-3, err_msg=name)
    np.testing.assert_allclose(nuscenes.paths[:, 0], [0, 0, 0.01, 5], atol=1e-6)
    assert nuscenes.sizes.T.tolist() == [[4, 2], [4, 2]]


def test_eligibility_order_and_the_count_of_each_rule():
    cars = {
        "recorder": vehicle(0, 0, 5, range(2, FRAMES)),
        "z": vehicle(20, 0, 5, range(31)),
        "y": vehicle(40, 2.9, 5, [*range(31), *range(35, 50)]),
        "longest": vehicle(60, 0, 5, range(40)),
        "brief": vehicle(70, 0, 5, [*range(30), *range(31, FRAMES)]),
        "creeps": vehicle(80, 0, 0.8),
        "parked": vehicle(90, -9),
        "in a field": vehicle(0, -3.1, 5),
        "never seen": vehicle(0, 0, 5, []),
        "flat": vehicle(0, 0, 5, size=(4.0, 0.0)),
        "walker": vehicle(0, 0, 5) | {"type": "PEDESTRIAN"},
    }
    scene = parse_scene(scenario(cars), "")
    assert scene.runs.T.tolist() == [[0, 39], [0, 30], [0, 30], [2, 59]]
    assert scene.paths[0, [0, 40, 71]].tolist() == [59, 39, 19]  # from the recorder's first valid place
    assert scene.dropped.tolist() == [1, 2, 1]
    assert scene.crowd[[0, 2, 32]].tolist() == [8, 9, 7]


def test_people_are_replayed_from_reader_version_3_on_and_leave_the_digest_alone(tmp_path):
    people = {"p": vehicle(9, 5, 1) | {"type": "PEDESTRIAN"}, "c": vehicle(0, 6, 4) | {"type": "CYCLIST"}}
    write(tmp_path, scenario(ONE_CAR | people | {"cone": vehicle(0, 9) | {"type": "TRAFFIC_CONE"}}))
    today, earlier = (cache.from_file(tmp_path / "sd_0.pkl", version) for version in (3, 2))
    first_frame = today.load().traffic[:, :3]
    assert first_frame[6].tolist() == [VEHICLE, CYCLIST, PEDESTRIAN]
    np.testing.assert_allclose(first_frame[8], [5, 4, 1], atol=1e-4)
    assert (today.size.crowd, earlier.size.crowd, today.size.cars) == (3, 1, 1)
    assert today.digest == earlier.digest


def test_a_replayed_velocity_tells_nothing_of_later_frames():
    stops = vehicle(20, 0, 5)
    stops["x"] = np.minimum(stops["x"], stops["x"][30])
    speeds = parse_scene(scenario({"a": stops}), "").traffic[8]
    np.testing.assert_allclose(speeds[[0, 29, 30, 33]], [5, 5, 5, 0], atol=1e-4)


def test_log_velocity_is_clamped_to_the_run():
    positions = np.c_[np.arange(6.0) ** 2, np.zeros(6)]
    np.testing.assert_allclose(log_velocity(positions)[:, 0], [20, 30, 40, 60, 70, 80])


def test_lines_are_resampled_and_broken_ones_keep_every_other_segment_but_the_last():
    def starts(kind, length):
        return sorted(parse_scene(scenario(ONE_CAR, [(kind, [(0, -2), (length, -2)])]), "").lines[0].tolist())

    assert starts("ROAD_EDGE_BOUNDARY", 11) == [0, 2, 4, 6, 8]
    assert starts("ROAD_LINE_BROKEN_SINGLE_WHITE", 11) == [0, 4]
    assert starts("ROAD_LINE_SOLID_SINGLE_YELLOW", 3.5) == [0]


def test_light_states():
    names = ["GO", "ARROW_GO", "CAUTION", "FLASHING_CAUTION", "STOP", "ARROW_STOP", "FLASHING_STOP", "UNKNOWN"]
    states = [f"LANE_STATE_{name}" for name in names] + [None] * (FRAMES - len(names))
    assert parse_scene(scenario(ONE_CAR, light=states), "").lights[0, :9].tolist() == [1, 1, 2, 2, 3, 3, 0, 0, 0]


def test_nuplans_lights_and_unclassified_lines_are_read_but_not_for_a_run_of_format_1(tmp_path):
    states = [f"TRAFFIC_LIGHT_{name}" for name in ("GREEN", "YELLOW", "RED", "UNKNOWN")] * (FRAMES // 4)
    lines = [("UNKNOWN_LINE", [(0, -2), (3, -2)]), ("UNKNOWN", [(0, 6), (3, 6)])]
    write(tmp_path, scenario(ONE_CAR, lines, light=states))
    today, stored = (
        split_scenes(DrivingConfig(scenarios=tmp_path, synthetic_scenes=0, **settings)).scenes[0].load()
        for settings in ({}, DrivingConfig.migrate({}, run_format=1))
    )
    assert (today.lights[0, :4].tolist(), today.lines[4].tolist()) == ([1, 2, 3, 0], [1, 1])
    assert (stored.lights.any(), stored.lines.size) == (False, 0)


def test_every_word_of_metadrives_means_what_it_means_there():
    pytest.importorskip("metadrive")
    program = runpy.run_path(str(Path(find_spec("metadrive").origin).with_name("type.py")))
    types = program["MetaDriveType"]
    ours = VOCABULARIES[LATEST]
    words = [word for name, word in vars(types).items() if name.isupper()]
    colours = [types.LIGHT_UNKNOWN, types.LIGHT_GREEN, types.LIGHT_YELLOW, types.LIGHT_RED]
    states = [word for word in words if word.startswith(("LANE_STATE_", "TRAFFIC_LIGHT_"))]
    assert ours.lights == {state: colours.index(types.simplify_light_status(state)) for state in states}
    for word in set(words) - set(states) - {types.BOUNDARY_SIDEWALK}:  # which is a polygon
        scene = parse_scene(scenario(ONE_CAR, [(word, [(0, 9), (11, 9)])]), "")
        is_line = types.is_road_line(word) or types.is_road_boundary_line(word)
        assert set(scene.lines[4]) == ({not types.is_broken_line(word)} if is_line else set()), word
        assert (scene.lanes[1] == 9).any() == types.is_lane(word), word
        assert word in OBJECTS or not (types.is_participant(word) or types.is_traffic_object(word))


@pytest.mark.parametrize("protocol", [3, 4])
def test_numbered_scenes_with_sets_and_ordered_dicts_are_read_in_order(protocol, tmp_path):
    content = OrderedDict(scenario(ONE_CAR))
    content["metadata"] |= {"types": {"VEHICLE"}, "lanes": frozenset({"east"}), "by_type": defaultdict(list)}
    for name in ("10", "2", "sd_a", "notes"):
        (tmp_path / f"{name}.pkl").write_bytes(pickle.dumps(content, protocol=protocol))
    assert [scene.name for scene in load_dataset(tmp_path)] == ["2", "10", "sd_a"]


def test_index_files_give_the_order_and_the_folders(tmp_path):
    write(tmp_path / "part", *[scenario(ONE_CAR)] * 3)
    summary = {"sd_2.pkl": {"counts": defaultdict(int), "length": np.float32(1)}, "sd_0.pkl": {}}
    (tmp_path / files.SUMMARY).write_bytes(pickle.dumps(summary, protocol=4))
    (tmp_path / files.MAPPING).write_bytes(pickle.dumps(dict.fromkeys(summary, "part"), protocol=4))
    assert [scene.name for scene in load_dataset(tmp_path)] == ["sd_2", "sd_0"]
    assert [scene.name for scene in load_dataset(tmp_path / "part")] == ["sd_0", "sd_1", "sd_2"]
    (tmp_path / "part" / "sd_0.pkl").unlink()
    with pytest.raises(InputError, match=r"sd_0\.pkl: No such file"):
        load_dataset(tmp_path)


def test_files_from_numpy_1_are_read(tmp_path):
    old = pickle.dumps({"a": np.arange(3)}, protocol=3).replace(b"numpy._core.", b"numpy.core.")
    assert b"numpy.core.multiarray" in old
    (tmp_path / "old.pkl").write_bytes(old)
    assert files.read_pickle(tmp_path / "old.pkl")["a"].tolist() == [0, 1, 2]


def test_protocol_5_is_read_and_a_wild_memo_index_costs_nothing(tmp_path):
    (tmp_path / "new.pkl").write_bytes(pickle.dumps({"a": np.arange(3)}, protocol=5))
    assert files.read_pickle(tmp_path / "new.pkl")["a"].tolist() == [0, 1, 2]
    (tmp_path / "wild.pkl").write_bytes(b"\x80\x04}r\xff\xff\xff\x7f.")
    assert files.read_pickle(tmp_path / "wild.pkl") == {}


def test_training_and_practice_draw_only_on_training_scenes(tmp_path):
    write(tmp_path, *(scenario({"a": vehicle(0, 0, 5 + at)}) for at in range(5)))
    env = building.make_env("driving", scenarios=tmp_path, synthetic_scenes=0)
    env._begin = lambda scene, *_: scene  # the first observation would only cost time
    practice = env.practice()
    practice._begin = env._begin
    keys = jax.random.split(jax.random.key(0), 99)
    scenes = jax.jit(jax.vmap(practice.reset))(keys)
    assert (set(scenes.tolist()), env.split.validation, env.split.test) == ({0, 1, 2}, [3], [4])
    scenes = jax.jit(jax.vmap(env.reset))(keys)
    assert set(scenes.tolist()) == {0, 1, 2}
    assert (env.spec.tests_on_training_data, env.cases(testing=True)) == (False, 1)
    assert building.make_env("driving", scenarios=tmp_path / "sd_0.pkl").spec.tests_on_training_data


def test_no_code_in_a_file_is_run(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    write(tmp_path, {"tracks": Maker()})
    with pytest.raises(InputError, match=r"sd_0\.pkl: it names 'posix.mkdir', which is refused"):
        load_dataset(tmp_path)
    assert not (tmp_path / "made").exists()


def changed(*path, to):
    content = part = scenario(ONE_CAR, light=[None] * FRAMES)
    for key in path[:-1]:
        part = part[key]
    part[path[-1]] = to
    return pickle.dumps(content, protocol=4)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "damaged, or is no pickle"),
        (pickle.dumps(scenario(ONE_CAR), protocol=4)[:900], "damaged"),
        (pickle.dumps([1, 2]), "holds a list"),
        (pickle.dumps({"weights": 1}), "no ScenarioNet scenario"),
        (changed("length", to=10**9), "from 2 to 1,000"),
        (changed("metadata", "ts", to=np.arange(FRAMES) / 2), "0.5 s apart"),
        (changed("tracks", "a", "state", "heading", to=np.zeros(7)), r"heading of track 'a' has shape \(7,\)"),
        (changed("tracks", "a", "state", "position", to=np.full((FRAMES, 3), np.nan)), "track 'a' holds NaN"),
        (changed("tracks", "a", "state", "valid", to="yes"), "not an array of numbers"),
        (changed("map_features", "east", "polyline", to=[1, 2, 3]), "polyline of map feature 'east'"),
        (changed("map_features", "east", "polyline", to=[[0, 0], [5e7, 0]]), "1,000 km"),
        (changed("dynamic_map_states", "east", "state", "object_state", to=[None]), "light of lane 'east'"),
        (changed("dynamic_map_states", "east", "state", "object_state", to=["RED"] * FRAMES), "the state 'RED'"),
        (changed("dynamic_map_states", "east", "stop_point", to=[np.nan, 0]), "stop_point of the light"),
        (changed("map_features", "east", "speed_limit_kmh", to="fast"), "speed_limit_kmh of map feature 'east'"),
        (changed("tracks", "a", "type", to="BUS"), "track 'a' has the type 'BUS'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_the_cause(data, cause, tmp_path):
    (write(tmp_path, scenario(ONE_CAR)) / "sd_bad.pkl").write_bytes(data)
    with pytest.raises(InputError, match=rf"sd_bad\.pkl: .*{cause}"):
        load_dataset(tmp_path)


@given(st.sampled_from(["length", "metadata", "tracks", "map_features", "dynamic_map_states"]), st.data())
def test_any_odd_value_gives_a_scene_or_a_clear_error(tmp_path_factory, key, data):
    path = [key]
    part = scenario(ONE_CAR, light=[None] * FRAMES)[key]
    while isinstance(part, dict) and data.draw(st.integers(0, 4)):
        path.append(data.draw(st.sampled_from(sorted(part))))
        part = part[path[-1]]
    odd = data.draw(st.sampled_from([None, "x", -1, [], {}, [[1], [1, 2]], np.zeros((FRAMES, 0)), np.zeros(FRAMES)]))
    file = tmp_path_factory.mktemp("odd") / "sd_odd.pkl"
    file.write_bytes(changed(*path, to=odd))
    try:
        assert load_dataset(file)[0].runs.T.tolist() == [[0, FRAMES - 1]]
    except InputError as error:
        assert str(file) in str(error)


def test_datasets_without_a_car_or_past_a_limit(tmp_path, monkeypatch, caplog):
    with pytest.raises(InputError, match="no such folder"):
        load_dataset(tmp_path / "nothing")
    with pytest.raises(InputError, match="holds no scenes"):
        load_dataset(tmp_path)
    parked = scenario({"a": vehicle(0, 0)})
    with pytest.raises(InputError, match="0 short, 1 parked, 0 off_lane"):
        load_dataset(write(tmp_path, parked))
    assert len(load_dataset(write(tmp_path, parked, scenario(ONE_CAR)))) == 1
    assert "left out: 1, such as sd_0" in caplog.text
    monkeypatch.setattr(files, "MAX_SCENES", 1)
    with pytest.raises(InputError, match="holds 2 scenes, and the limit is 1"):
        load_dataset(tmp_path)


def test_the_cache_saves_parsing_and_follows_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    first = load_dataset(write(tmp_path, scenario(ONE_CAR)))
    with monkeypatch.context() as patch:
        patch.setattr(cache, "read_pickle", None)
        assert_same_bits(load_dataset(tmp_path), first)
    (entry,) = tmp_path.glob("cache/**/*.npz")
    entry.write_bytes(entry.read_bytes()[:500])
    assert_same_bits(load_dataset(tmp_path), first)
    assert load_dataset(write(tmp_path, scenario(ONE_CAR | {"b": vehicle(9, 0, 5)})))[0].runs.shape == (2, 2)


def test_a_scene_whose_file_changes_during_a_run_is_not_swapped_in(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (entry,) = datasets.load_dataset(write(tmp_path, scenario(ONE_CAR)))
    write(tmp_path, scenario({"a": vehicle(0, 0, 6)}))
    assert entry.load().paths[3, 0] == pytest.approx(5)
    next(tmp_path.glob("cache/**/*.npz")).unlink()
    with pytest.raises(InputError, match="sd_0 has changed"):
        entry.load()


def test_splits(tmp_path, caplog):
    def names(**settings):
        split = split_scenes(DrivingConfig(scenarios=tmp_path / "ten", synthetic_scenes=0, **settings))
        return ["".join(str(split.scenes[at].name)[-1] for at in use) for use in (split.training, *split[-2:])]

    write(tmp_path / "ten", *(scenario({"a": vehicle(0, 0, 6 + at)}) for at in range(10)))
    other = write(tmp_path / "other", scenario(ONE_CAR))
    assert names() == ["012456", "37", "89"]
    assert names(**DrivingConfig.migrate({}, run_format=1)) == ["01235678", "49", "0123456789"]
    assert [names(score_on=part)[2] for part in ("validation", "training", "all")] == ["37", "012456", "0123456789"]
    assert names(validation_share=0.05, test_share=0.05) == ["0123456789"] * 3
    assert names(validation_share=0.9) == ["6", "0123457", "89"]
    assert names(validation_scenarios=other) == ["01234567", "0", "89"]
    assert names(validation_scenarios=tmp_path / "ten" / "sd_9.pkl") == ["0123456", "9", "78"]
    assert not caplog.text and names(validation_share=0, score_on="validation") and "the trained ones" in caplog.text
    write_synthetic(tmp_path / "made", 1, first=1)
    split = split_scenes(DrivingConfig(scenarios=other, validation_scenarios=tmp_path / "made", synthetic_scenes=2))
    assert [str(split.scenes[at].name) for at in split.extra] == ["junction-0"]
    synthetic = split_scenes(DrivingConfig(synthetic_scenes=1))
    assert len({str(synthetic.scenes[use[0]].name) for use in (synthetic.training, *synthetic[-2:])}) == 3
    with pytest.raises(InputError, match="There are no scenes"):
        split_scenes(DrivingConfig(synthetic_scenes=0))


@given(
    st.lists(st.integers(0, 7), min_size=1, max_size=12),
    st.floats(0, 0.9),
    st.floats(0, 0.9),
    st.sampled_from(["test", "all", "training", "validation"]),
)
def test_a_split_says_whether_a_scored_scene_was_seen_under_any_name(tmp_path_factory, speeds, test, validation, part):
    folder = write(tmp_path_factory.mktemp("scenes"), *(scenario({"a": vehicle(0, 0, 5 + at)}) for at in speeds))
    shares = {"test_share": test, "validation_share": validation}
    split = split_scenes(DrivingConfig(scenarios=folder, synthetic_scenes=0, score_on=part, **shares))
    trained, chosen_on, scored = (
        {round(float(split.scenes[at].load().paths[3, 0])) for at in use}
        for use in (split.training, split.validation, split.test)
    )
    assert trained and chosen_on and scored
    assert split.tests_on_training_data == bool(scored & (trained | chosen_on))
    if part == "test" and len(set(speeds)) > len(speeds) * test >= 1:
        assert not split.tests_on_training_data


@pytest.mark.parametrize(
    ("settings", "unused"),
    [
        ({}, "workers timeout solid_traffic test_share validation_share synthetic_share"),
        ({"scenarios": "a", "simulator": "metadrive"}, ""),
        ({"scenarios": "a", "validation_scenarios": "b"}, "workers timeout solid_traffic validation_share"),
        ({"scenarios": "a", "synthetic_scenes": 0}, "workers timeout solid_traffic synthetic_share"),
        ({"scenarios": "a", "synthetic_share": 0}, "workers timeout solid_traffic synthetic_scenes"),
        ({"scenarios": "a", "simulator": "metadrive", "deadline": False}, "hidden_deadlines"),
        ({"scenarios": "a", "simulator": "metadrive", "observation": "local"}, "deadline hidden_deadlines detours"),
        ({"scenarios": "a", "simulator": "metadrive", "action": "original"}, "time_warp"),
        ({"scenarios": "a", "simulator": "metadrive", "practice_cast": "scattered"}, "self_play"),
    ],
)
def test_keys_without_effect_are_named(settings, unused):
    usual = {"observation": "route", "action": "balanced", "practice_cast": "clip"}
    assert set(DrivingConfig(**usual | settings).unused()) == set(unused.split())


def test_synthetic_scenes_are_a_dataset_of_cars_that_turn_and_stop(tmp_path):
    write_synthetic(tmp_path, 4, first=0)
    scenes = load_dataset(tmp_path)
    assert_same_bits(scenes[3][1:], parse_scene(synthetic_scenario(3), "")[1:])
    assert not any(scene.dropped[2] for scene in scenes)
    runs = [
        run for scene in scenes for run in np.split(scene.paths, np.cumsum(np.diff(scene.runs, axis=0) + 1), 1)[:-1]
    ]
    assert any(np.ptp(np.unwrap(run[2])) > 1.2 for run in runs)
    assert any(run[3].min() < 0.3 and run[3].max() > 5 for run in runs)
    assert any((scene.traffic[6] == PEDESTRIAN).any() for scene in scenes)
    assert any({1, 2, 3} <= set(scene.lights.ravel()) for scene in scenes)
    with pytest.raises(InputError, match="never overwritten"):
        write_synthetic(tmp_path, 1, first=0)


def test_synthetic_drivers_change_lanes_obey_lights_and_yield():
    rng = np.random.default_rng(1)
    traffic = TrafficModel(roads.bends(rng), rng)
    before = traffic.route.copy()
    for _ in range(200):
        traffic.step()
    assert (traffic.route != before).any()

    road = roads.junction(rng)
    traffic = TrafficModel(road, rng)
    crossed = []
    yielded = 0
    stops, phases, minor = np.array([(r.stop, r.phase, bool(r.yields_to)) for r in road.routes])[traffic.route].T
    for _ in range(700):
        behind = traffic.along < stops
        traffic.step()
        lights = traffic.lights()[phases.astype(int)]
        crossed += lights[behind & (traffic.along >= stops)].tolist()
        yielded += ((minor > 0) & (lights == 1) & (np.abs(stops - traffic.along) < 6) & (traffic.speed < 0.3)).sum()
    assert len(crossed) > 10 and STOP not in crossed
    assert yielded > 30


@needs_real
def test_the_real_scenes_have_their_known_cars():
    scenes = load_dataset(Path(REAL))
    assert [scene.runs.shape[1] for scene in scenes] == [13, 43, 13]
    assert sum(np.diff(scene.runs, axis=0).sum() for scene in scenes) == 6320
