"""Small cooperative games: four with known answers, and cooperative navigation."""

from envs_native.games.levers import Levers
from envs_native.games.spread import Spread
from envs_native.games.staged import Matrix, MStep, TwoStep

__all__ = ["Levers", "MStep", "Matrix", "Spread", "TwoStep"]
