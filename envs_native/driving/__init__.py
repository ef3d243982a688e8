"""Cars that imitate logged traffic. Units: metres, seconds, radians; headings go counter-clockwise from +x."""

from envs_native.driving.config import DrivingConfig
from envs_native.driving.env import Driving
from envs_native.driving.state import DrivingState
from envs_native.driving.synthetic.scenarios import write_synthetic

__all__ = ["Driving", "DrivingConfig", "DrivingState", "write_synthetic"]
