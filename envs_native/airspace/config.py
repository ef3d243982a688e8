"""The airspace's keys."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from envs_native.airspace.geometry import ROUNDING, SEPARATION
from envs_native.settings import Count, Names, RawSettings, Settings

MAX_AIRCRAFT = 2000
MVP_KEYS = ("mvp_radius", "mvp_factor", "mvp_minutes")
VARIETY_KEYS = ("levels", "speed_spread", "entry_spread")
ENROUTE_KEYS = ("manoeuvres", "notice", "mix", "density", "ignore_commands", *VARIETY_KEYS, *MVP_KEYS)
Manoeuvres = Annotated[
    tuple[Literal["heading", "speed", "level"], ...],
    BeforeValidator(lambda value: (value,) if isinstance(value, str) else value),
]


class AirspaceConfig(Settings):
    reading_keys: ClassVar = dict.fromkeys(("ignore_columns", "ignore_commands", "density"), "scenario")

    num_aircraft: Count = Field(30, ge=1, le=MAX_AIRCRAFT)
    """Aircraft per episode, or the slots of a flow; a scenario file brings its own number."""
    size: float = Field(160.0, ge=20, le=10_000)
    """Half the side of the square airspace, in NM."""
    max_steps: Count | None = Field(None, ge=1, le=100_000)
    """Episode limit, in steps of 24 s; null is 200, or under the enroute rules more if the traffic needs it."""
    layout: Literal["random", "circle", "crossing", "merge", "wall", "flow", "mixed"] = "random"
    """The shape of the traffic. All but random and circle need the enroute rules."""
    mix: bool = True
    """With the random layout, train on the mixed one, so that the policy serves any traffic."""
    levels: Count = Field(1, ge=1, le=20)
    """Flight levels in a layout, 1,000 ft apart. With several, some flights change theirs."""
    speed_spread: float = Field(0.0, ge=0, le=150)
    """Knots by which a layout's speeds lie above or below 450."""
    entry_spread: float = Field(0.0, ge=0, le=1440)
    """Minutes over which a layout's flights enter."""
    scenario: Path | None = None
    """Your own traffic in place of the layout: a table of flights, a BlueSky .scn, or ADS-B tracks."""
    density: float = Field(1.0, ge=1, le=100)
    """Fly the scenario's flights in so many times less time."""
    ignore_columns: Names = ()
    """Columns of a table to ignore, although they would change the flights; * for all that cannot be flown."""
    ignore_commands: Names = ()
    """Likewise commands of a .scn."""
    rules: Literal["enroute", "original", "corrected", "safe"] = "enroute"
    """The twin of BlueSky; or the paper's flat world: as published, with its defects fixed, or with a safe return."""
    manoeuvres: Manoeuvres = ("heading",)
    """What a policy may change: its heading, and by choice [speed], [level] or [speed,level] as well."""
    notice: float = Field(3.0, ge=0, le=10)
    """Minutes before its entry from which a flight is seen."""
    margin: float = Field(0.5, ge=0, le=5)
    """With the enroute or safe rules, NM beyond the 5 of separation at which alerts and penalties begin."""
    separation: Literal["continuous", "sampled"] = "continuous"
    """Check separation at every moment; or in the flat world every 24 s, as the paper does, and choose by return."""
    observation: Literal["local", "raw"] = "local"
    """Own-frame features with the most relevant neighbours; or in the flat world the published row and dense graph."""
    neighbours: Count = Field(2, ge=1, le=32)
    """Neighbours per aircraft in the local observation."""
    wind: float = Field(0.0, ge=0, le=120)
    """Wind speed in knots; its direction is drawn once per episode."""
    position_noise: float = Field(0.0, ge=0, le=20)
    """Standard deviation, in NM, of the error on observed positions."""
    simulator: Literal["twin", "bluesky"] = "twin"
    """What flies the aircraft: the model in JAX, or BlueSky (the bluesky extra)."""
    workers: Count = Field(2, ge=1, le=256)
    """With BlueSky, the processes that share the episodes."""
    timeout: float = Field(120.0, gt=0, le=86_400)
    """With BlueSky, seconds that a worker may take for one step of all its episodes."""
    mvp_radius: float = Field(5.5, ge=5, le=20)
    """NM within which the mvp baseline detects a conflict: BlueSky's ZONER."""
    mvp_factor: float = Field(1.05, ge=1, le=3)
    """Times that radius at which it aims to pass: RFACH."""
    mvp_minutes: float = Field(2.0, gt=0, le=30)
    """How far it looks ahead: DTLOOK."""

    @classmethod
    def migrate(cls, stored: RawSettings, run_format: int) -> RawSettings:
        if run_format > 1:
            return stored
        has_scenario = stored.get("scenario", "null") != "null"
        return stored | {"margin": 0.0, "separation": "sampled", "ignore_columns": ["*"] * has_scenario}

    @model_validator(mode="before")
    @classmethod
    def _flat_for_the_papers_keys(cls, values: Any) -> Any:
        is_papers = values.get("observation") == "raw" or values.get("separation") == "sampled"
        return {"rules": "safe"} | values if is_papers else values

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        flat_only = {"observation": ("local",), "separation": ("continuous",)}
        enroute_only = {"simulator": ("twin",), "layout": ("random", "circle")}
        for key, allowed in (flat_only if self.is_enroute else enroute_only).items():
            if getattr(self, key) not in allowed:
                needed = "env.rules=original, corrected or safe" if self.is_enroute else "env.rules=enroute"
                raise ValueError(f"env.{key}={getattr(self, key)} needs {needed}, and the rules are {self.rules}")
        return self

    def unused(self) -> dict[str, str]:
        needs: dict[str, str] = {}
        if self.scenario:
            needs |= dict.fromkeys(("layout", "mix", *VARIETY_KEYS), "env.scenario=null")
        else:
            needs |= dict.fromkeys(("ignore_columns", "ignore_commands", "density"), "env.scenario")
        if self.layout != "random":
            needs["mix"] = "env.layout=random"
        if self.layout in ("crossing", "merge", "wall"):
            needs |= dict.fromkeys(("speed_spread", "entry_spread"), "an env.layout whose aircraft keep no formation")
        if not self.is_enroute:
            needs |= dict.fromkeys(ENROUTE_KEYS, "env.rules=enroute")
        if self.rules in ("original", "corrected"):
            needs["margin"] = "env.rules=enroute or safe"
        if self.observation != "local":
            needs["neighbours"] = "env.observation=local"
        if self.simulator != "bluesky":
            needs |= dict.fromkeys(("workers", "timeout"), "env.simulator=bluesky")
        return needs

    @property
    def is_enroute(self) -> bool:
        return self.rules == "enroute"

    @property
    def trains_on_mix(self) -> bool:
        return self.is_enroute and self.mix and self.layout == "random" and not self.scenario

    @property
    def alert_radius(self) -> float:
        """NM from an aircraft within which another one is penalised, and by which the conflict graph is made."""
        return SEPARATION + self.margin if self.rules in ("enroute", "safe") else SEPARATION

    @property
    def loss_radius(self) -> float:
        """A pair this close or closer has lost separation. Exactly 5 NM is separated, except as the paper counts."""
        is_papers = self.rules in ("original", "corrected") or self.separation == "sampled"
        return SEPARATION if is_papers else SEPARATION - ROUNDING
