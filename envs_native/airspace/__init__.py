"""Air-traffic conflict resolution in a flat airspace. Units: nautical miles, minutes, radians."""

from envs_native.airspace.config import AirspaceConfig
from envs_native.airspace.env import Airspace
from envs_native.airspace.rules import AirspaceState

__all__ = ["Airspace", "AirspaceConfig", "AirspaceState"]
