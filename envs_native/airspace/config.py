"""The airspace's keys."""

from pathlib import Path
from typing import ClassVar, Literal

from pydantic import Field

from envs_native.airspace.geometry import ROUNDING, SEPARATION
from envs_native.settings import Count, Names, RawSettings, Settings

MAX_AIRCRAFT = 2000


class AirspaceConfig(Settings):
    reading_keys: ClassVar = {"ignore_columns": "scenario"}

    num_aircraft: Count = Field(30, ge=1, le=MAX_AIRCRAFT)
    """Aircraft per episode; a scenario file brings its own number."""
    size: float = Field(160.0, ge=20, le=10_000)
    """Half the side of the square airspace, in NM."""
    max_steps: Count = Field(200, ge=1, le=100_000)
    """Episode limit, in steps of 24 s."""
    layout: Literal["random", "circle"] = "random"
    """Starts and goals on opposite halves, or on opposite points of a circle."""
    scenario: Path | None = None
    """A table of your own traffic (start_x, start_y, goal_x, goal_y), flown in place of the layout."""
    ignore_columns: Names = ()
    """Columns of that table to ignore, although they would change the flights; * for all."""
    rules: Literal["original", "corrected", "safe"] = "safe"
    """The published simulator; with its three defects fixed; or fixed, with a safe return to course."""
    margin: float = Field(0.5, ge=0, le=5)
    """With the safe rules, NM beyond the 5 of separation at which alerts and penalties begin."""
    separation: Literal["continuous", "sampled"] = "continuous"
    """Check separation at every moment; or as the paper does, every 24 s, choosing the best weights by return."""
    observation: Literal["local", "raw"] = "local"
    """Own-frame features with the most relevant neighbours, or the published row with the dense graph."""
    neighbours: Count = Field(2, ge=1, le=32)
    """Neighbours per aircraft in the local observation."""
    wind: float = Field(0.0, ge=0, le=120)
    """Wind speed in knots; its direction is drawn once per episode."""
    position_noise: float = Field(0.0, ge=0, le=20)
    """Standard deviation, in NM, of the error on observed positions."""

    @classmethod
    def migrate(cls, stored: RawSettings, run_format: int) -> RawSettings:
        if run_format > 1:
            return stored
        has_scenario = stored.get("scenario", "null") != "null"
        return stored | {"margin": 0.0, "separation": "sampled", "ignore_columns": ["*"] * has_scenario}

    def unused(self) -> dict[str, str]:
        needs = {"layout": "env.scenario=null"} if self.scenario else {"ignore_columns": "env.scenario"}
        if self.rules != "safe":
            needs["margin"] = "env.rules=safe"
        if self.observation != "local":
            needs["neighbours"] = "env.observation=local"
        return needs

    @property
    def alert_radius(self) -> float:
        """NM from an aircraft within which another one is penalised, and by which the conflict graph is made."""
        return SEPARATION + self.margin if self.rules == "safe" else SEPARATION

    @property
    def loss_radius(self) -> float:
        """A pair this close or closer has lost separation. Exactly 5 NM is separated, except as the paper counts."""
        return SEPARATION - ROUNDING if (self.rules, self.separation) == ("safe", "continuous") else SEPARATION
