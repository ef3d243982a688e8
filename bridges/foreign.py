"""The keys of an env from another library, which does not say all that our spec does."""

from typing import Any, Literal

from pydantic import Field, JsonValue, field_validator

from envs_native.settings import Count, InputError, Settings


class Arguments(Settings):
    kwargs: dict[str, JsonValue] = Field({})
    """Arguments for the env's constructor, as in {local_ratio:0.3}."""


class ForeignSettings(Arguments):
    max_steps: Count | None = Field(None, ge=1, le=100_000)
    """Episode limit; null for the env's own, or 1000 if it states none."""
    pooling: Literal["sum", "mean"] = "sum"
    """How agents' rewards make their team's: mean if each is handed the whole of it, as in hanabi and overcooked."""
    teams: tuple[Count, ...] | None = None
    """Each agent's team, as in [0,0,1]; null for one team. The return is that of team 0."""

    @field_validator("teams")
    @classmethod
    def _counted_from_zero(cls, teams: Any) -> Any:
        if teams is not None and set(teams) != set(range(len(set(teams)))):
            raise ValueError("should count the teams from 0, with no gap")
        return teams

    def check_teams(self, agents: int) -> None:
        if self.teams is not None and len(self.teams) != agents:
            raise InputError(f"env.teams has {len(self.teams)} entries, and the env has {agents} agents.")
