"""Air-traffic conflict resolution. Units: nautical miles, feet, minutes, radians."""

from envs_native.airspace.config import AirspaceConfig
from envs_native.airspace.enroute.state import EnrouteState
from envs_native.airspace.env import Airspace
from envs_native.airspace.flat.rules import AirspaceState

__all__ = ["Airspace", "AirspaceConfig", "AirspaceState", "EnrouteState"]
