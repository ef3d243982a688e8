"""The keys of driving."""

from pathlib import Path
from typing import ClassVar, Literal

from pydantic import Field

from envs_native.driving.data.files import SUMMARY, scene_files
from envs_native.driving.data.vocabulary import LATEST
from envs_native.settings import Count, RawSettings, Settings


class DrivingConfig(Settings):
    convention_keys = ("action",)
    data_keys = ("scenarios",)
    reading_keys: ClassVar = {"reader_version": "scenarios"}
    imitation_keys = ("practice_cars", "practice_steps", "mirror", "random_goals", "start_noise", "expert_noise")
    imitation_keys += ("practice_cast", "hidden_deadlines")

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
    """How scenes are read. Runs of format 1 keep version 1, which misses nuPlan's lights and unclassified lines."""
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
    """Subtracted from a car's reward on each step on which it overlaps a vehicle."""
    offroad_penalty: float = Field(1.0, ge=0, le=1000)
    """Subtracted on each step on which it is off the road."""

    practice_cars: Count = Field(4, ge=1, le=1024)
    """Cars that are controlled together in the short episodes that magail and bc learn from."""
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
    start_noise: float = Field(1.0, ge=0, le=10)
    """How far their cars start from the log; at 1, up to about 1 m, 0.5 m/s and 3°."""
    expert_noise: float = Field(0.05, ge=0, le=1)
    """Standard deviation of the noise on the expert's driving, in balanced actions; not in the recorded action."""

    @classmethod
    def migrate(cls, stored: RawSettings, run_format: int) -> RawSettings:
        if run_format > 1:
            return stored
        return {"score_on": "all", "test_share": 0.0, "reader_version": 1} | stored

    def unused(self) -> dict[str, str]:
        needs: dict[str, str] = {}
        if self.simulator != "metadrive":
            needs |= dict.fromkeys(("workers", "timeout"), "env.simulator=metadrive")
        if self.validation_scenarios:
            needs["validation_share"] = "env.validation_scenarios=null"
        if not self.scenarios:
            needs |= dict.fromkeys(("test_share", "validation_share", "synthetic_share"), "env.scenarios")
        elif self.synthetic_share and not self.synthetic_scenes:
            needs["synthetic_share"] = "env.synthetic_scenes above 0"
        elif self.synthetic_scenes and not self.synthetic_share:
            needs["synthetic_scenes"] = "env.synthetic_share above 0"
        if not (self.scenarios or self.validation_scenarios):
            needs["reader_version"] = "env.scenarios"
        return needs

    def inputs(self) -> dict[str, list[Path]]:
        """A copy has no subfolders, so it takes the summary for its order, and no mapping."""
        named = {key: path for key, path in self if isinstance(path, Path)}
        return {key: scene_files(path) + list(path.glob(SUMMARY)) for key, path in named.items()}
