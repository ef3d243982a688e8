"""What ScenarioNet's words for lights, lines and objects mean. They are MetaDrive's, which every converter writes."""

from collections.abc import Mapping
from typing import NamedTuple

NONE, GO, CAUTION, STOP = range(4)
VEHICLE, CYCLIST, PEDESTRIAN = range(3)
_WAYMO_LIGHTS = {
    "LANE_STATE_UNKNOWN": NONE,
    "LANE_STATE_FLASHING_STOP": NONE,
    "LANE_STATE_GO": GO,
    "LANE_STATE_ARROW_GO": GO,
    "LANE_STATE_CAUTION": CAUTION,
    "LANE_STATE_ARROW_CAUTION": CAUTION,
    "LANE_STATE_FLASHING_CAUTION": CAUTION,
    "LANE_STATE_STOP": STOP,
    "LANE_STATE_ARROW_STOP": STOP,
}
_NUPLAN_LIGHTS = {
    "TRAFFIC_LIGHT_UNKNOWN": NONE,
    "TRAFFIC_LIGHT_GREEN": GO,
    "TRAFFIC_LIGHT_YELLOW": CAUTION,
    "TRAFFIC_LIGHT_RED": STOP,
}
_PARTICIPANTS = ("VEHICLE", "PEDESTRIAN", "CYCLIST", "OTHER", "UNSET")
_THINGS = ("TRAFFIC_LIGHT", "TRAFFIC_BARRIER", "TRAFFIC_CONE", "TRAFFIC_OBJECT", "GROUND", "INVISIBLE_WALL", "BUILDING")
OBJECTS = _PARTICIPANTS + _THINGS


class Vocabulary(NamedTuple):
    lights: Mapping[str, int]
    unclassified_lines: tuple[str, ...]  # types without the prefix of a line, which MetaDrive builds as solid ones
    strict: bool  # a light's state or an object's type that is not known is refused
    road_users: Mapping[str, int]
    signs: bool  # stop lines and speed limits are read

    def is_line(self, kind: str) -> bool:
        return kind.startswith(("ROAD_LINE_", "ROAD_EDGE_")) or kind in self.unclassified_lines


_VEHICLES = {"VEHICLE": VEHICLE}
_ROAD_USERS = _VEHICLES | {"CYCLIST": CYCLIST, "PEDESTRIAN": PEDESTRIAN}
_UNCLASSIFIED = ("UNKNOWN_LINE", "UNKNOWN")
VOCABULARIES = {
    1: Vocabulary(_WAYMO_LIGHTS, (), strict=False, road_users=_VEHICLES, signs=False),
    2: Vocabulary(_WAYMO_LIGHTS | _NUPLAN_LIGHTS, _UNCLASSIFIED, strict=True, road_users=_VEHICLES, signs=False),
    3: Vocabulary(_WAYMO_LIGHTS | _NUPLAN_LIGHTS, _UNCLASSIFIED, strict=True, road_users=_ROAD_USERS, signs=True),
}
"""By `env.reader_version`."""
LATEST = max(VOCABULARIES)
