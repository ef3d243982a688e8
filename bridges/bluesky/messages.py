"""What passes between the env and the workers for one step."""

from typing import NamedTuple

from bridges.aliases import HostArray


class Orders(NamedTuple):
    """For each slot, [episodes, N], in the airspace's units. BlueSky creates any aircraft that it lacks from them."""

    moving: HostArray
    entered: HostArray  # so MVP may steer it
    x: HostArray
    y: HostArray
    heading_x: HostArray
    heading_y: HostArray
    speed: HostArray
    altitude: HostArray
    climb: HostArray
    cleared_x: HostArray
    cleared_y: HostArray
    cleared_speed: HostArray
    cleared_level: HostArray
    cleared_rate: HostArray
    wind_x: HostArray
    wind_y: HostArray


class Report(NamedTuple):
    """For each slot, [episodes, N] unless marked. It is zero where nothing moved."""

    x: HostArray  # [episodes, seconds + 1, N]
    y: HostArray
    altitude: HostArray
    heading_x: HostArray  # at the end
    heading_y: HostArray
    speed: HostArray
    climb: HostArray
    resolving: HostArray


class Request(NamedTuple):
    orders: Orders
    continues: HostArray  # [episodes] this is the state that the last request's episode at this place led to
    by_mvp: bool


class Setup(NamedTuple):
    """Of a worker."""

    latitude: float  # of the map's centre
    mvp_radius: float
    mvp_factor: float
    mvp_minutes: float
