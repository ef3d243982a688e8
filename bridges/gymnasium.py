"""Any Gymnasium env whose observations and actions are tuples, with an entry for each agent."""

from pydantic import Field

from bridges.library_env import LibraryEnv, LibrarySettings
from envs_native.settings import Count, require


class GymnasiumConfig(LibrarySettings):
    id: str = "lbforaging:Foraging-8x8-2p-2f-coop-v3"
    """PACKAGE:ID, where importing the package registers that id."""
    adapter_version: Count = Field(3, ge=3, le=3)
    """How the env is read. A run keeps the version that it began with."""


class Gymnasium(LibraryEnv):
    Config = GymnasiumConfig

    def __init__(self, config: GymnasiumConfig) -> None:
        require("gymnasium", "gymnasium")
        super().__init__("bridges.gymnasium_simulator:simulator", config, "gymnasium")
