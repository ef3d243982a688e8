"""Flights with levels, speeds and times: from tables, BlueSky scenarios and ADS-B tracks."""

import csv
import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from envs_native import InputError
from envs_native.airspace import AirspaceConfig
from envs_native.airspace.files import atmosphere, reading
from envs_native.airspace.files.plans import route_length
from envs_native.airspace.files.projection import Projection, sphere
from tests.helpers import DATA

CASES = DATA / "cases" / "airspace"
ENDS = "start_x,start_y,goal_x,goal_y"
CRE = "00:00:00.00>CRE A,A320,0,0,90,FL350,M0.8\n"


def read(content, name="traffic.csv", **settings):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return reading.read_scenario(AirspaceConfig(scenario=Path(name), **settings))


def facts(plan):
    return plan.entry, plan.altitude, plan.stages[-1].level, 60 * plan.stages[0].speed


@pytest.mark.parametrize(
    ("names", "first", "second"),
    [
        ("entry_time,flight_level,exit_level,speed", "0,350,,450", "1.5,310,330,400"),
        ("Start time (s),Altitude (ft),XFL,TAS", "30,35000,350,450", "120,31000,FL330,400"),
        ("time,altitude_m,exit_altitude_m,speed_kmh", "10:00,10668,10668,833.4", "10:01:30,9448.8,10058.4,740.8"),
        (
            "timestamp,level,goal level,gs (m/s)",
            "2024-12-31T23:59:00Z,F350,-,231.5",
            "2025-01-01 01:00:30+01:00,31000,33000,205.78",
        ),
        ("time,FL,exit FL,speed", "2024/01/31 10:00,350,350,450", "2024/01/31 10:01:30,310,330,400"),
        ("time,EFL,XFL,speed", "202401311000,350,350,450", "20240131100130,310,330,400"),
        ("t,altitude (m),exit_altitude,speed", "0,10668,10668,450", "1.5,9449,10058,400"),
        ("t,level (m),exit level (m),speed", "0,10700,10700,450", "1.5,9500,10100,400"),
        ("entry,FL,exit FL,mach", "1700000000,350,350,0.7807", "1700000090,310,330,0.6817"),
        ("etd,height,final altitude,cas", "0 s,35000 ft,,264.7", "90 s,FL310,33000,249.9"),
    ],
)
def test_every_form_of_times_levels_and_speeds_gives_the_same_flights(names, first, second):
    plans = read(f"{ENDS},{names}\n-90,0,90,0,{first}\n0,-90,0,90,{second}\n").plans
    np.testing.assert_allclose([facts(plan) for plan in plans], [[0, 35e3, 35e3, 450], [90, 31e3, 33e3, 400]], atol=0.3)


def test_the_shared_case_of_levels_and_times():
    assert (
        str(read((CASES / "levels_and_times.csv").read_text()))
        == "6 flights, FL300 to FL350, 300 kt, entering over 25 min"
    )


@pytest.mark.parametrize(
    ("names", "cells", "message"),
    [
        ("altitude", "350", "may be flight levels or feet"),
        ("altitude (yd)", "350", "unit of column 'altitude \\(yd\\)'"),
        ("level", "high", "line 2: level is 'high'"),
        ("level", "95000", "line 2: its altitude is 95,000 ft"),
        ("exit_level", "350", "no flight_level"),
        ("speed", "20", "line 2: its speed is 20 kt"),
        ("speed,mach", "450,0.8", "both 'speed' and 'mach'"),
        ("time", "03/04/2024 10:00", "year first"),
        ("time", "0930", "a time of day or a number"),
        ("route", "DCT ABC", "pairs of coordinates.*ignore_columns=route"),
        ("via", "500 0", "outside the airspace"),
        ("vs", "1000", "'vs' cannot be flown"),
    ],
)
def test_faults_in_a_flights_columns_are_named(names, cells, message):
    with pytest.raises(InputError, match=message):
        read(f"{ENDS},{names}\n-90,0,90,0,{cells}\n")


@pytest.mark.parametrize(
    ("one", "other", "message"),
    [("23:55", "00:05", "past midnight"), ("10:00", "5", "mixes"), ("45322.4167", "45322.4306", "spreadsheet's dates")],
)
def test_times_that_leave_a_doubt_are_refused(one, other, message):
    with pytest.raises(InputError, match=message):
        read(f"{ENDS},time\n-90,0,90,0,{one}\n0,-90,0,90,{other}\n")


@pytest.mark.parametrize(
    "content",
    [
        "start_lat,start_lon,goal_lat,goal_lon,waypoints\n-17,179,-17,-179,-16 180\n",
        "Entry Latitude (deg);Entry Longitude;Exit Latitude;Exit Longitude;Via\n17,0 S;E179;17°S;179 W;-16 -180\n",
        'lat1,lon1,lat2,lon2,route\n-17.000,179.000,-17.000,181.000,"-16,180"\n',
    ],
)
def test_a_route_on_the_earth_keeps_its_length_across_the_date_line(content):
    (plan,) = read(content).plans
    assert route_length(plan.points) == pytest.approx(
        sphere().line_length([179, 180, 181], [-17, -16, -17]) / 1852, rel=1e-4
    )


@given(st.floats(-80, 80), st.floats(-180, 180), st.floats(-400, 400), st.floats(-400, 400), st.floats(0, 6.28))
def test_directions_on_the_map_are_those_on_the_earth(latitude, longitude, x, y, angle):
    projection = Projection(latitude, longitude)
    way = np.array([[np.cos(angle), np.sin(angle)]])
    here, there = projection.to_earth([[x, y], [x, y] + 0.01 * way[0]])
    bearing = projection.to_true(way, here[None])
    assert (bearing - sphere().inv(*here[::-1], *there[::-1])[0] + 180) % 360 == pytest.approx(180, abs=1e-2)
    np.testing.assert_allclose(projection.from_true(bearing, here[None]), way, atol=1e-6)


def test_the_standard_atmosphere():
    assert atmosphere.speed_of_sound(40_000) == pytest.approx(573.6, abs=0.1)
    assert atmosphere.true_from_calibrated(250, 10_000) == pytest.approx(288.7, abs=0.1)
    assert atmosphere.calibrated_from_true(atmosphere.true_from_calibrated(240, 41_000), 41_000) == pytest.approx(240)


def samples():
    """Two aircraft at 450 kt. The first has a wild altitude, and comes back an hour later under another callsign."""
    for icao24, callsign, begins, latitude, top in [
        ("a1", "ONE", 0, 0, 35_025),
        ("b2", "TWO", 60, 1, 37_000),
        ("a1", "BACK", 3600, 0.5, 34_975),
    ]:
        for second in range(0, 610, 10):
            altitude = 900 if (callsign, second) == ("ONE", 0) else min(top, 34_975 + 25 * max(second - 100, 0))
            longitude = second / 480 / 1.000675 / np.cos(np.radians(latitude))
            yield 1_700_000_000 + begins + second, icao24, callsign, latitude, longitude, altitude


def as_opensky():
    rows = [
        f"{t},{icao},{lat},{lon},231.5,{name:8},False,{feet * 0.3048},{feet * 0.31}\n"
        for t, icao, name, lat, lon, feet in samples()
    ]
    rows += ["1700000005,a1,,,,,False,,\n", "1700000000,c3,1,1,5,TAXI,True,400,400\n"]
    return "time,icao24,lat,lon,velocity,callsign,onground,baroaltitude,geoaltitude\n" + "".join(sorted(rows))


def as_records():
    names = ["timestamp", "icao24", "callsign", "latitude", "longitude", "altitude"]
    return [dict(zip(names, (1000 * second, *rest), strict=True)) for second, *rest in samples()]


def saved_by_pandas(name, **options):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(as_records())
    frame["timestamp"] = pandas.to_datetime(frame["timestamp"], unit="ms", utc=True)
    getattr(frame, f"to_{name.split('.')[1].removesuffix('l')}")(name, **options)
    return Path(name).read_bytes()


TRACKS = {
    "states.csv": as_opensky,
    "day.json.gz": lambda: gzip.compress(json.dumps(as_records()[::-1]).encode()),
    "day.csv.gz": lambda: saved_by_pandas("day.csv.gz"),
    "day.json": lambda: saved_by_pandas("day.json", date_format="iso"),
    "day.jsonl": lambda: saved_by_pandas("day.jsonl", orient="records", lines=True, date_format="iso"),
    "day.parquet": lambda: saved_by_pandas("day.parquet"),
}


@pytest.mark.parametrize("name", TRACKS)
def test_tracks_are_flown_from_their_entry_to_their_exit(name):
    plans = read(TRACKS[name](), name).plans
    assert [plan.name for plan in plans] == ["ONE", "TWO", "BACK"]
    expected = [[0, 35e3, 35e3, 450], [60, 35e3, 37e3, 450], [3600, 35e3, 35e3, 450]]
    np.testing.assert_allclose([facts(plan) for plan in plans], expected, atol=0.1)
    assert [route_length(plan.points) for plan in plans] == pytest.approx([75] * 3, abs=0.02)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", (CASES / "adsb.csv").read_text(), "none of its 2 tracks can be flown"),
        ("a.csv", as_opensky().replace("baroaltitude", "altitude"), r"Name the column 'altitude \(m\)'"),
        ("a.csv", "icao24,lat,lon,altitude\na,1,2,3\n", "no column of time"),
        ("a.pkl.gz", "x", "a pickle can run any code"),
        ("a.csv.gz", "x", "cannot be unpacked"),
        ("a.json", "[1]", "list of records"),
        ("a.json", "[{", "cannot be read as JSON"),
        ("a.parquet", "x", "cannot be read as Parquet"),
    ],
    ids=lambda value: value[:20],
)
def test_faults_in_tracks_are_named(name, content, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_a_scenarios_commands_amount_to_plans():
    text = (
        "# a comment\r0:00:00.00>ASAS ON;+++;reso mvp\r00:00:00.00>DEFWPT FIX N0'30' E1\r"
        "00:02:00.00>cre b b744 0 0 90 35000 .8\r00:02:00.00>B ADDWPT FIX\r00:02:00.00>ADDWPT B,0,2 # its last\r"
        f"00:05:00.00>ALT B FL370 1000\r{CRE}00:04:00.00>HDG A 0\r00:06:00.00>DEL A\r"
    )
    scenario = read(text, "a.scn")
    first, second = scenario.plans
    knots = 0.8 * atmosphere.speed_of_sound(35_000)
    assert (first.name, first.kind, *facts(first)) == ("A", "A320", 0, 35e3, 35e3, pytest.approx(knots))
    np.testing.assert_allclose(np.diff(first.points, axis=0), [[knots / 15, 0], [0, knots / 30]], atol=0.02)
    np.testing.assert_allclose(scenario.projection.to_earth(second.points), [[0, 0], [0.5, 1], [0, 2]], atol=1e-6)
    assert (second.entry, *second.stages[1][:3]) == (120, pytest.approx(3), 37_000, 1000)
    assert second.first_track == pytest.approx([1, 0], abs=1e-3)


def test_an_aircraft_with_no_route_flies_through_the_traffic_or_to_the_areas_edge():
    assert [
        route_length(plan.points) for plan in read((CASES / "two.scn").read_text(), "a.txt").plans
    ] == pytest.approx([150, 150], abs=0.1)
    assert route_length(read(f"{CRE}00:00:00.00>AREA 1 1 -1 -1\n", "a.scn").plans[0].points) == pytest.approx(64, abs=4)


def test_commands_that_are_not_understood_are_named_until_they_are_ignored():
    text = f"{CRE}00:00:00.00>WIND 0 0 270 50\n00:01:00.00>A BANK 10\n"
    with pytest.raises(InputError, match=r"WIND \(line 2\), BANK \(line 3\).*ignore_commands=\[WIND,BANK\]"):
        read(text, "a.scn")
    assert len(read(text, "a.scn", ignore_commands=["wind", "BANK"]).plans) == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("00:00:00.00>DEST A EHAM", "line 2: the place 'EHAM' is not known"),
        ("00:00:00.00>ALT B FL100", "line 2: ALT is for 'B'"),
        ("00:00:00.00>CRE B A320 0 0 90", "line 2: CRE should have"),
        ("00:00:00.00>CRE B A320 0 0 90 0 0", "line 2: its speed is 0 kt"),
        ("00:00:00.00>SPD A fast", "line 2: 'FAST' should be a number"),
        ("00:00:00.00>CRE B A320 0 120 90 FL350 250", "more than 2,000 NM"),
        ("99:00:00.00>DEL A", "more than a day"),
        (CRE, "line 2: A is created again"),
        ("CRE B", "line 2 should begin with a time"),
    ],
)
def test_faults_in_a_scenario_are_named(line, message):
    with pytest.raises(InputError, match=f"a.scn: .*{message}"):
        read(CRE + line, "a.scn")


@pytest.mark.slow
def test_exported_names_stay_names():
    from tests.envs_native.flying import fly, scenario

    env = scenario(f'callsign,{ENDS}\n"=x;QUIT",-20,0,20,0\n=X QUIT,20,0,-20,0\n,0,50,20,50\n')
    env.write_answers([fly(env)[0]], Path())
    assert [plan.name for plan in read(Path("resolved.scn").read_text(), "a.scn").plans] == ["XQUIT", "XQUIT_2", "AC3"]
    with Path("losses.csv").open() as file:
        (loss,) = csv.DictReader(file)
    assert (loss["first"], loss["second"], loss["feet_apart"]) == ("'=x;QUIT", "'=X QUIT", "0")
    assert float(loss["least_nm"]) < 0.15


@pytest.mark.parametrize(
    ("name", "first", "second", "message"),
    [
        ("time", 1000, 1105, "may be times of day"),
        ("time", 101500, 101630, "may be times of day"),
        ("altitude", 10668, 10973, "too low for its speeds"),
        ("mach", 78, 80, "should be a Mach number"),
        ("date", "2024-01-31", "2024-02-01", "date and time in one column"),
    ],
)
def test_numbers_that_could_mean_something_else_are_refused(name, first, second, message):
    with pytest.raises(InputError, match=message):
        read(f"{ENDS},{name}\n-90,0,90,0,{first}\n0,-90,0,90,{second}\n")


def test_an_exit_level_of_ground_is_not_taken_for_none():
    with pytest.raises(InputError, match="exit_level is 'ground'"):
        read(f"{ENDS},flight_level,exit_level\n-90,0,90,0,350,ground\n")


def test_ignoring_all_other_columns_keeps_those_that_are_flown():
    plans = read(f"{ENDS},flight_level,heading\n-90,0,90,0,300,90\n0,-90,0,90,390,0\n", ignore_columns="*").plans
    assert [plan.altitude for plan in plans] == [30_000, 39_000]


def test_waypoints_may_name_their_hemispheres():
    header = "start_lat,start_lon,goal_lat,goal_lon,via\n"
    named, signed = (read(f"{header}-46,6,-46,9,{via}\n").plans[0].points for via in ("46.5S 7E", "-46.5 7"))
    np.testing.assert_array_equal(named, signed)


def test_wild_positions_at_the_ends_of_a_track_and_rows_on_the_ground_are_passed_over():
    rows = [f"a,{10 * at},46,{7 + 0.03 * at:.2f},35000\n" for at in range(2, 40)]
    header = "icao24,time,lat,lon,altitude\n"
    clean = read(header + "".join(rows))
    wild = read(f"{header}a,0,46,7,ground\na,10,0,0,35000\n{''.join(rows)}a,400,50,8,35000\n")
    np.testing.assert_array_equal(wild.plans[0].points, clean.plans[0].points)


@pytest.mark.parametrize(
    ("lines", "minutes"),
    [
        ("00:05:00.00>DEL *", 5),
        ("00:00:00.00>ADDWPT A 0 0.5\n00:20:00.00>DEL A", 20),
        ("00:03:00.00>BOX S 1 1 2 2\n00:04:00.00>DEL S\n00:05:00.00>DEL A\n00:06:00.00>DEL A", 5),
        ("00:00:00.00>BOX S -1 -1 1 0.5\n00:00:00.00>AREA S", 4),
        ("00:00:00.00>AREA -1 -1 1 0.5\n00:01:00.00>AREA OFF\n00:09:00.00>DEL A", 9),
        ("00:05:00.00>DEL A\n00:06:00.00>QUIT\n00:07:00.00>CRE B,A320,1,0,90,FL350,M0.8", 5),
    ],
)
def test_a_flight_ends_where_bluesky_would_end_it(lines, minutes):
    (plan,) = read(CRE + lines, "a.scn").plans
    assert plan.minutes(0) == pytest.approx(minutes, abs=0.05)


def test_a_mistyped_deletion_is_refused_and_another_zone_is_named(caplog):
    with pytest.raises(InputError, match="DEL is for 'AA'"):
        read(CRE + "00:05:00.00>DEL AA", "a.scn")
    read(CRE + "00:00:00.00>ZONER 5\n00:00:00.00>ZONEDH 2000", "a.scn")
    assert "ZONEDH 2000 is not used" in caplog.text and "ZONER" not in caplog.text
