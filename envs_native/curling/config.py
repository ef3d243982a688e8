"""The keys of curling."""

from typing import Literal, Self

from pydantic import Field, model_validator

from envs_native.settings import Count, RawSettings, Settings


class CurlingConfig(Settings):
    training_keys = ("crowded",)

    control: Literal["tick", "throw"] = "tick"
    """A force and a turn on every tick; or a line and a weight for each stone, which a controller delivers."""
    actions: Literal["continuous", "table"] = "continuous"
    """Numbers from -1 to 1, or with control=tick one of the competition's 36 pairs."""
    observation: Literal["competition", "state"] = "competition"
    """What a submission can see and work out, or the whole state of the game."""
    rasters: Literal["image", "stones"] = "image"
    """With control=tick, the last four rasters as an image; or the stones found in the rasters of this throw."""
    opening: Count = Field(0, ge=0, le=7)
    """Stones that lie at random about the house when a game begins, as if thrown; the competition has none."""
    crowded: float = Field(0.0, ge=0, le=1)
    """Share of the training games that begin at a later throw, among stones that lie at random."""
    reward: Literal["score", "shaped", "competition"] = "score"
    """Points and the result; the original trainer's shaping, with control=tick; or the competition's own."""
    point_reward: float = Field(0.25, ge=0, le=100)
    """With reward=score, the reward for a point, beside 1 for a win and -1 for a loss."""
    close_jump: bool = False
    """Release a stone that steps over the release band in one tick; the competition leaves it under control."""
    fair_end_reward: bool = False
    """With reward=competition, reward the team that scored in the first end; the competition always rewards green."""

    @classmethod
    def migrate(cls, stored: RawSettings, run_format: int) -> RawSettings:
        return {"rasters": "image", "crowded": 0.0, **stored} if run_format < 7 else stored

    def unused(self) -> dict[str, str]:
        if self.control == "tick" and self.observation == "competition":
            return {}
        return {"rasters": "env.control=tick and env.observation=competition"}

    @model_validator(mode="after")
    def _needs_ticks(self) -> Self:
        for key, value in (("actions", "table"), ("reward", "shaped")):
            if self.control == "throw" and getattr(self, key) == value:
                raise ValueError(f"env.{key}={value} works tick by tick, so it needs env.control=tick")
        return self
