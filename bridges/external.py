"""The keys of an env from another library, which supply what its interface does not state."""

import logging
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from pydantic import Field, JsonValue, field_validator

from bridges.teams import Pooling, Teams, contradiction
from envs_native.settings import Count, InputError, RawSettings, Settings

logger = logging.getLogger("jaxmarl_lab")


class Arguments(Settings):
    kwargs: dict[str, JsonValue] = Field({})
    """Arguments for the env's constructor, as in {local_ratio:0.3}."""


class ExternalSettings(Arguments):
    reading_keys: ClassVar = dict.fromkeys(("adapter_version", "teams", "pooling", "shaping"), "id")

    id: str
    max_steps: Count | None = Field(None, ge=1, le=100_000)
    """Episode limit; null for the env's own, or 1000 if it states none."""
    pooling: Pooling | None = None
    """How agents' rewards make their team's: mean if each receives the whole of it; null for the env's own."""
    teams: tuple[Count, ...] | None = None
    """Each agent's team, as in [0,0,1]; null for the env's own. The return is that of team 0."""
    adapter_version: Count = Field(3, ge=1, le=3)
    """Earlier runs keep theirs. 2 flattens grids and pictures; 1 also has its own teams, limits, masks and scaling."""

    @field_validator("teams")
    @classmethod
    def _counted_from_zero(cls, teams: tuple[int, ...] | None) -> tuple[int, ...] | None:
        if teams is not None and set(teams) != set(range(len(set(teams)))):
            raise ValueError("should count the teams from 0, with no gap")
        return teams

    @classmethod
    def migrate(cls, stored: RawSettings, run_format: int) -> RawSettings:
        return stored if run_format > 1 else {"adapter_version": 1} | stored

    def headline(self, teams: int) -> tuple[str, ...]:
        """The first team's return, and beside it that of the second, which earlier runs have not logged."""
        return ("return", "return_team_1") if teams > 1 and self.adapter_version > 2 else ("return",)

    def resolve_teams(self, agents: int, known: Teams | None, random_rewards: Callable[[], np.ndarray]) -> Teams:
        """The keys, else what is `known`, else a guess that the env's rewards [steps, agents] do not contradict."""
        if self.teams is not None and len(self.teams) != agents:
            raise InputError(f"env.teams has {len(self.teams)} entries, and the env has {agents} agents.")
        guessed = known is None and agents > 1 and None in (self.teams, self.pooling)
        if guessed and (reason := contradiction(random_rewards(), self.teams, self.pooling)):
            raise InputError(f"env.id={self.id}: {reason}.")
        teams = (known or Teams()).overridden(self.teams, self.pooling)
        if known and self.adapter_version > 1 and str(teams) != str(known):
            logger.warning("env.id=%s has %s, and is run with %s.", self.id, known, teams)
        return teams
