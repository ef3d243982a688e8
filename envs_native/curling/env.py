"""The env `curling`."""

from typing import Any

from envs_native.curling.by_throw import CurlingByThrow
from envs_native.curling.by_tick import CurlingByTick
from envs_native.curling.config import CurlingConfig


class Curling:
    """Two teams of one agent each play a game of two ends. Calling this gives the env for `config.control`."""

    Config = CurlingConfig

    def __new__(cls, config: CurlingConfig | None = None) -> Any:
        config = config or CurlingConfig()
        return CurlingByThrow(config) if config.control == "throw" else CurlingByTick(config)
