"""Any PettingZoo env, parallel or turn-based."""

from bridges.library_env import LibraryEnv, LibrarySettings
from envs_native.settings import require

SIMULATOR = "bridges.pettingzoo_simulator:simulator"


class PettingZooConfig(LibrarySettings):
    id: str = "mpe2.simple_spread_v4"
    """A module with a parallel_env or env function, or module:function."""


class PettingZoo(LibraryEnv):
    Config = PettingZooConfig

    def __init__(self, config: PettingZooConfig) -> None:
        require("pettingzoo", "pettingzoo")
        super().__init__(SIMULATOR, config, "pettingzoo")
