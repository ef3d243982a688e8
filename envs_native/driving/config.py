"""The keys of driving."""

from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from envs_native.driving.data.files import SUMMARY, scene_files
from envs_native.driving.data.vocabulary import LATEST
from envs_native.settings import Count, RawSettings, Settings


class DrivingConfig(Settings):
    convention_keys = ("action",)
    data_keys = ("scenarios",)
    linked_keys = ("scenarios", "validation_scenarios")
    reading_keys: ClassVar = {"reader_version": "scenarios"}
    expert_keys = ("expert_noise",)
    practice_keys = ("self_play",)
    imitation_keys = (
        *("practice_cars", "practice_steps", "practice_cast", "hidden_deadlines", "mirror", "random_goals"),
        *("time_warp", "detours", "start_noise", *expert_keys, *practice_keys),
    )

    scenarios: Path | None = None
    """A ScenarioNet dataset, or one of its files; null for synthetic scenes."""
    test_share: float = Field(0.2, ge=0, le=0.9)
    """Share of its scenes, the last and rounded down, that is held out from training and validation."""
    validation_scenarios: Path | None = None
    """Another dataset, on which the best checkpoint is chosen; null to set aside validation_share of the first."""
    validation_share: float = Field(0.2, ge=0, le=0.9)
    """Share of the scenes, rounded down, held out for validation; if that is none, training scenes are used."""
    score_on: Literal["test", "all", "training", "validation"] = "test"
    """The scenes of the final evaluation; all is those of env.scenarios, also used if there is no test scene."""
    reader_version: Count = Field(LATEST, ge=1, le=LATEST)
    """How scenes are read; a run keeps its own. 2 misses people and stop lines, and 1 also nuPlan's lights."""
    synthetic_scenes: Count = Field(8, ge=0, le=2000)
    """Synthetic scenes to train on, alone or beside a dataset."""
    synthetic_share: float = Field(0.5, ge=0, le=1)
    """Beside a dataset, the share of training episodes that is synthetic."""
    bucket_scenes: Count = Field(256, ge=2, le=1_000_000)
    """The most scenes that are in memory for training. More are streamed from disk, a bucket at a time."""
    max_cars: Count = Field(128, ge=1, le=1024)
    """The most cars that are controlled in a scene; later ones replay their logs."""

    simulator: Literal["twin", "metadrive"] = "twin"
    """What moves the cars: the model in JAX, or MetaDrive (the metadrive extra)."""
    workers: Count = Field(2, ge=1, le=256)
    """With MetaDrive, the processes that share the episodes; each has one engine."""
    timeout: float = Field(120.0, gt=0, le=86_400)
    """With MetaDrive, seconds that a worker may take for one step of all its episodes."""
    solid_traffic: bool = True
    """With MetaDrive, replayed vehicles have bodies, which stop and push the controlled cars."""
    observation: Literal["route", "local", "original"] = "local"
    """The way to the goal and a list of road users; rays, in the car's own frame; or the original's 108 numbers."""
    deadline: bool = True
    """With observation=route, tell each car when its log ends."""
    action: Literal["original", "balanced"] = "original"
    """MetaDrive's steering and pedal; or steering that narrows with speed, and an acceleration of up to 5 m/s²."""
    collision_penalty: float = Field(1.0, ge=0, le=1000)
    """Subtracted from a car's reward on each step on which it overlaps a road user."""
    offroad_penalty: float = Field(1.0, ge=0, le=1000)
    """Subtracted on each step on which it is off the road."""

    practice_cars: Count = Field(4, ge=1, le=1024)
    """Cars that are controlled together in the short episodes that apg, magail and bc learn from."""
    practice_steps: Count = Field(48, ge=2, le=1000)
    """Length of those episodes, which begin at a random frame."""
    practice_cast: Literal["clip", "scattered"] = "scattered"
    """Their cars are neighbours, which may enter later and share an end; or any, each with an end of its own."""
    hidden_deadlines: float = Field(0.0, ge=0, le=1)
    """Share of them in which no car is told when its log ends, so that one policy can drive either way."""
    mirror: bool = True
    """Mirror half of those episodes."""
    random_goals: float = Field(0.5, ge=0, le=1)
    """Share of their cars whose goal is an earlier point of the log."""
    time_warp: float = Field(0.0, ge=0, le=1)
    """To the policy, each of them runs up to e to this power times as fast, or as slow."""
    detours: float = Field(0.0, ge=0, le=1)
    """Share of their cars that are shown a route which swerves by a lane, so that they learn not to follow blindly."""
    self_play: float = Field(0.0, ge=0, le=1)
    """Share of them in which each car's log is shifted by up to 3 s, so that cars meet which never did."""
    start_noise: float = Field(1.0, ge=0, le=10)
    """How far their cars start from the log; at 1, up to about 1 m, 0.5 m/s and 3°."""
    expert_noise: float = Field(0.05, ge=0, le=1)
    """Standard deviation of the noise on the expert's driving, in balanced actions; not in the recorded action."""

    @classmethod
    def migrate(cls, stored: RawSettings, run_format: int) -> RawSettings:
        first = {"score_on": "all", "test_share": 0.0, "reader_version": 1} if run_format < 2 else {}
        unstreamed = {"bucket_scenes": 1_000_000, "solid_traffic": False, "deadline": True}
        practice = {"practice_cast": "scattered", "hidden_deadlines": 0.0, "time_warp": 0.0}
        practice |= {"detours": 0.0, "self_play": 0.0}
        return first | (unstreamed | practice if run_format < 6 else {}) | stored

    def unused(self) -> dict[str, str]:
        needs: dict[str, str] = {}
        if self.simulator != "metadrive":
            needs |= dict.fromkeys(("workers", "timeout", "solid_traffic"), "env.simulator=metadrive")
        if self.validation_scenarios:
            needs["validation_share"] = "env.validation_scenarios=null"
        if not self.scenarios:
            needs |= dict.fromkeys(("test_share", "validation_share", "synthetic_share"), "env.scenarios")
        elif self.synthetic_share and not self.synthetic_scenes:
            needs["synthetic_share"] = "env.synthetic_scenes above 0"
        elif self.synthetic_scenes and not self.synthetic_share:
            needs["synthetic_scenes"] = "env.synthetic_share above 0"
        if self.practice_cast != "clip":
            needs["self_play"] = "env.practice_cast=clip"
        if self.action != "balanced":
            needs["time_warp"] = "env.action=balanced"
        if self.observation != "route":
            needs |= dict.fromkeys(("deadline", "hidden_deadlines", "detours"), "env.observation=route")
        elif not self.deadline:
            needs["hidden_deadlines"] = "env.deadline=true"
        return needs

    def untrained_for(self, other: Self) -> list[str]:
        hidden = self.hidden_deadlines if self.deadline else 1.0
        if self.observation != "route" or hidden != float(other.deadline):
            return []
        return [f"env.deadline={str(other.deadline).lower()} (see env.hidden_deadlines)"]

    @model_validator(mode="after")
    def _deadline_can_be_hidden(self) -> Self:
        if not self.deadline and self.observation == "local":
            raise ValueError(
                "env.deadline=false needs env.observation=route, since the local features include the time"
            )
        return self

    def inputs(self) -> dict[str, list[Path]]:
        """The scenes in their order, and any summary."""
        named = {key: path for key, path in self if isinstance(path, Path)}
        return {key: scene_files(path) + list(path.glob(SUMMARY)) for key, path in named.items()}
