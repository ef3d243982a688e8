"""What `export` writes of a scenario: the resolved flights for BlueSky, and the losses that remain."""

import csv
from collections.abc import Sequence
from pathlib import Path

from envs_native.airspace import geometry as geo
from envs_native.airspace import tracks
from envs_native.airspace.enroute.state import EnrouteState
from envs_native.airspace.files.plans import Plan
from envs_native.airspace.files.projection import Projection
from envs_native.airspace.files.scn_writer import scn_text
from envs_native.tables.rows import as_text


def write(states: EnrouteState, plans: Sequence[Plan], projection: Projection, folder: Path) -> None:
    """`states` is stacked over time."""
    flown = {track.number: track for track in tracks.tracks_of(states)}
    (folder / "resolved.scn").write_text(scn_text(states, list(flown.values()), plans, projection), "ascii")
    with (folder / "losses.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(
            ["minutes", "first", "second", "latitude", "longitude", "flight_level", "least_nm", "feet_apart"]
        )
        for loss in tracks.losses_of(states, geo.SEPARATION):
            names = [as_text(plans[number].name or f"flight {number + 1}") for number in loss.numbers]
            place = [f"{degrees:.3f}" for degrees in projection.to_earth(loss.point)]
            miles, feet = tracks.closest(flown[loss.numbers[0]], flown[loss.numbers[1]], loss.step)
            figures = f"{loss.altitude / 100:.0f}", f"{miles:.2f}", f"{feet:.0f}"
            table.writerow([f"{loss.step * geo.STEP_MINUTES:.1f}", *names, *place, *figures])
