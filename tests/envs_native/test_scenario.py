"""Tables of starts and goals in the plane."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from envs_native import InputError
from envs_native.airspace import AirspaceConfig
from envs_native.airspace.files import reading
from jaxmarl_lab import make_env
from tests.helpers import DATA, ROOT

CASES = DATA / "cases" / "airspace"
HEADER = "start_x,start_y,goal_x,goal_y\n"
FORMS = {
    "clean": HEADER + "-10.5,0,100,2\n3,4,-50,-60\n",
    "no header": "-10.5,0,100,2\n3,4,-50,-60",
    "semicolons and decimal commas": "start_x;start_y;goal_x;goal_y\r\n-10,5;0;100;2\r\n3;4;-50;-60\r\n",
    "quoted decimal commas": HEADER + '"-10,5",0,100,2\n3,4,-50,-60\n',
    "tabs": "start_x\tstart_y\tgoal_x\tgoal_y\r-10.5\t0\t100\t2\r3\t4\t-50\t-60\r",
    "aligned": "start_x  start_y  goal_x  goal_y\n  -10.5        0     100       2\n      3        4     -50     -60\n",
    "title, blanks, comment": "Monday, sector 7\n\n,,,\n"
    + HEADER
    + "-10.5,0,100,2,,\n,,,\n# late, 2026\n3,4,-50,-60\n",
    "typed names": "\ufeffGoal Y (NM), Goal-X ,Note,START X,starty\n2,1e2,a,−10.5,+0\n-60,-50,b,3,4\n",
    "one level for all": "FL," + HEADER + "350,-10.5,0,100,2\n350,3,4,-50,-60\n",
}


def read_scenario(path, size, ignore=(), rules="enroute"):
    plans = reading.read_scenario(AirspaceConfig(scenario=path, size=size, ignore_columns=ignore, rules=rules)).plans
    start, goal = np.array([plan.points for plan in plans]).swapaxes(0, 1)
    return SimpleNamespace(start=start, goal=goal, names=tuple(plan.name for plan in plans))


def read(tmp_path, content, size=160):
    path = tmp_path / "traffic.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_scenario(path, size)


@pytest.mark.parametrize("content", [*FORMS.values(), FORMS["tabs"].encode("utf-16")], ids=[*FORMS, "utf-16"])
def test_every_form_gives_the_same_traffic(tmp_path, content):
    scenario = read(tmp_path, content)
    assert (scenario.start.tolist(), scenario.goal.tolist()) == ([[-10.5, 0], [3, 4]], [[100, 2], [-50, -60]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (HEADER, "lists 0 aircraft"),
        ("start_x,start_y,goal_x\n1,2,3\n", "line 1 has no column goal_y"),
        ("start_x," + HEADER + "1,1,2,30,4\n", "start_x twice"),
        ("7,1,2,30,4\n", "no header"),
        ("1,2,30,x\n5,6,70,8\n", "no header"),
        (HEADER.replace("start_x", "start_x (km)") + "1,2,30,4\n", "'start_y' states no unit, and others do"),
        (HEADER.replace("start_x", "start_x (deg)") + "1,2,30,4\n", "should be in NM, km"),
        ("unit," + HEADER + "furlong,1,2,30,4\n", "line 2: the unit of start_x is 'furlong'"),
        ("Climb (ft)," + HEADER + "31000,1,2,30,4\n39000,5,2,30,4\n", r"'Climb \(ft\)' cannot be flown"),
        (HEADER + "1,2,30,4\n1,nan,30,4\n", "line 3: start_y is 'nan'"),
        ("id," + HEADER + "a,1,2,30,4\n# b,5,2,30,4\n", "line 3 is an aircraft behind a '#'"),
        ("id," + HEADER + "a,1,2,30,4\nTotal,5,2,30,4\n", "line 3 is a row of 'Total'"),
        ("id," + HEADER + '"a,1,2,30,4\nb,5,2,30,4\n', "line 2 opens a quotation mark"),
        (HEADER + "1,2,30,4\n" + HEADER + "3,4,50,6\n", "line 3 has the header again"),
        ("Positions in miles\n" + HEADER + "1,2,30,4\n", "are in 'miles'"),
        ("Positions (100 km)\n" + HEADER + "1,2,30,4\n", "State the unit by itself"),
        ("# Air Malta KM flights\n" + HEADER + "1,2,30,4\n", "State their unit in the header"),
        ("# flight plan distances (km) are in the last column\n" + HEADER + "1,2,30,4\n", "line 1 mentions 'km'"),
        *[
            (f"{name},{HEADER}{one},1,2,30,4\n{other},5,2,30,4\n", f"'{name}' cannot be flown")
            for name, one, other in [
                ("cruise", "FL310", "FL390"),
                ("heading", 90, 90),
                ("EOBT", 1000, 1030),
                ("start", "10:00", "10:30"),
                ("scenario", "A", "B"),
            ]
        ],
        (HEADER + "-100 km,0,100,0\n", "line 2: goal_x has no unit"),
        (HEADER + "1,2,30\n", "line 2: goal_y is empty"),
        (HEADER + "1,5,2,30,4\n", "line 2 has 5 cells for 4 columns"),
        (HEADER + "1,2,300,4\n", "line 2: goal_x is 300, outside the airspace.*env.size"),
        (HEADER + "1,2,1,3\n", "line 2: the goal is within 2 NM"),
        (HEADER + "1,2,30,4\n1,2,50,4\n", "lines 2 and 3 start at the same point"),
        (HEADER + "1,2,30,4\n" * 50_001, "lists 50001 aircraft"),
        (HEADER + "\n" * 3_000_000, "the limit is 3,000,000"),
        (b"PK\x03\x04\xff\xfe", "not plain text"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_faults_are_named(tmp_path, content, message):
    with pytest.raises(InputError, match=f"traffic.csv.*{message}"):
        read(tmp_path, content)


@pytest.mark.parametrize(
    "content",
    [
        "start_x (km),start_y (km),goal_x [km],goal_y [km]\n-185.2,0,92.6,0\n",
        "start_x_m;start_y_m;goal_x_m;goal_y_m\n-185.200,0;0;92.600,0;0\n",
        "Sector 7, positions in kilometres\n" + HEADER + "-185.2,0,92.6,0\n",
        HEADER + "km,km,km,km\n-185.2,0,92.6,0\n",
        HEADER + "-185.2 km,0,50 NM,0\n",
        "Positions (kms)\n" + HEADER + "-185.2,0,92.6,0\n",
        "# km\n" + HEADER + "-185.2,0,92.6,0\n",
        "# positions in km, altitude in ft\n" + HEADER + "-185.2,0,92.6,0\n",
        *[
            f"{note}\n{HEADER}-100,0,50,0\n"
            for note in (
                "# minimum separation (5 NM)",
                "Sector North (400 km wide)",
                "# converted from km",
                "# start spacing 10 NM",
                "Sector North (400 km)",
                "# speeds in km per hour",
                "Monday (altitude in ft)",
                "Sector 7 (NM)",
            )
        ],
        "Sector 7, which is 500 km wide\n" + HEADER + "-100,0,50,0\n",
    ],
)
def test_a_unit_counts_wherever_it_is_stated(tmp_path, content):
    scenario = read(tmp_path, content)
    np.testing.assert_allclose(np.c_[scenario.start, scenario.goal], [[-100, 0, 50, 0]])


def test_a_column_of_units_is_converted_unless_all_columns_are_ignored():
    assert read_scenario(CASES / "in_km.csv", 160).start[0, 0] == pytest.approx(-120 / 1.852)
    assert read_scenario(CASES / "in_km.csv", 160, ["*"]).start[0, 0] == -120


@pytest.mark.parametrize(
    ("name", "flies", "stays"), [("active", "yes", "no"), ("cancelled", "", "1"), ("status", "filed", "Cancelled")]
)
def test_an_aircraft_that_is_switched_off_is_not_flown_unasked(name, flies, stays, tmp_path):
    text = f"{name},{HEADER}{flies},-10,0,100,2\n{{}},3,4,-50,-60\n"
    assert len(read(tmp_path, text.format(flies)).start) == 2
    with pytest.raises(InputError, match=f"line 3: '{name}' is '{stays}'.*env.ignore_columns={name}"):
        read(tmp_path, text.format(stays))
    for ignore in (name, "*"):
        assert len(read_scenario(tmp_path / "traffic.csv", 160, [ignore]).start) == 2


def test_columns_that_the_flat_world_cannot_fly_are_refused_by_name_until_they_are_ignored():
    path = CASES / "levels_and_times.csv"
    with pytest.raises(InputError, match=r"env.ignore_columns=\[flight_level,start_time,speed\]"):
        read_scenario(path, 160, rules="safe")
    with pytest.raises(InputError, match=r": 'speed' cannot be flown"):
        read_scenario(path, 160, ["Flight level", "start_time"], "safe")
    assert len(read_scenario(path, 160, ["flight_level", "start_time", "speed"], "safe").start) == 6


@pytest.mark.parametrize(("name", "kind"), [("two.scn", "a BlueSky scenario"), ("adsb.csv", "ADS-B tracks")])
def test_the_flat_world_names_other_kinds_of_traffic_for_what_they_are(name, kind):
    with pytest.raises(InputError, match=f"{kind}.*env.rules=enroute"):
        read_scenario(CASES / name, 160, rules="safe")


def test_a_comma_that_may_mark_thousands_is_not_guessed(tmp_path):
    content = "start_x;start_y;goal_x;goal_y\n1,250;0;50;50\n"
    assert read(tmp_path, content).start[0, 0] == 1.25
    with pytest.raises(InputError, match="a fraction or thousands"):
        read(tmp_path, content, size=2000)


@given(st.lists(st.floats(-160, -5), min_size=1, max_size=6, unique=True), st.sampled_from(",;\t|"))
def test_written_coordinates_come_back_exactly(tmp_path_factory, xs, delimiter):
    content = HEADER + "".join(f"{x!r},1,{-x!r},2\n" for x in xs)
    assert read(tmp_path_factory.mktemp("csv"), content.replace(",", delimiter)).start[:, 0].tolist() == xs


def test_the_file_sets_the_number_of_aircraft():
    example = ROOT / "examples" / "crossing.csv"
    env = make_env("airspace", scenario=example)
    assert env.spec.num_agents == env.config.num_aircraft == 6
    assert read_scenario(example, 160).names[:2] == ("EAST1", "WEST2")
    np.testing.assert_array_equal(jax.jit(lambda key: env.reset(key)[0].position)(jax.random.key(0))[1], [120, 1.5])
    with pytest.raises(InputError, match=r"env.num_aircraft=9 cannot apply"):
        make_env("airspace", scenario=example, num_aircraft=9)
