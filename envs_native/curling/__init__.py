"""The curling game of the Jidi Olympics competition."""

from envs_native.curling.config import CurlingConfig
from envs_native.curling.env import Curling
from envs_native.curling.rules import Game, new_game, tick
from envs_native.curling.view import raster

__all__ = ["Curling", "CurlingConfig", "Game", "new_game", "raster", "tick"]
