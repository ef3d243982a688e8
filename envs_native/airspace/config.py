"""The airspace's keys."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from envs_native.settings import Count, Settings

MAX_AIRCRAFT = 2000


class AirspaceConfig(Settings):
    num_aircraft: Count = Field(30, ge=1, le=MAX_AIRCRAFT)
    """Aircraft per episode; a scenario file brings its own number."""
    size: float = Field(160.0, ge=20, le=10_000)
    """Half the side of the square airspace, in NM."""
    max_steps: Count = Field(200, ge=1, le=100_000)
    """Episode limit, in steps of 24 s."""
    layout: Literal["random", "circle"] = "random"
    """Starts and goals on opposite halves, or on opposite points of a circle."""
    scenario: Path | None = None
    """A CSV file of your own traffic (start_x, start_y, goal_x, goal_y), flown in place of the layout."""
    rules: Literal["original", "corrected", "safe"] = "safe"
    """The published simulator; with its three defects mended; or mended, with a safe return to course."""
    observation: Literal["local", "raw"] = "local"
    """Own-frame features with the most relevant neighbours, or the published row with the dense graph."""
    neighbours: Count = Field(2, ge=1, le=32)
    """Neighbours per aircraft in the local observation."""
    wind: float = Field(0.0, ge=0, le=120)
    """Wind speed in knots; its direction is drawn once per episode."""
    position_noise: float = Field(0.0, ge=0, le=20)
    """Standard deviation, in NM, of the error on observed positions."""
