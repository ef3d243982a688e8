"""Airspeeds in the ICAO standard atmosphere, up to 20 km. Speeds are in knots and altitudes in feet."""

import math

SEA_LEVEL_SOUND = 661.4786
TROPOPAUSE = 36_089.24


def speed_of_sound(altitude: float) -> float:
    return SEA_LEVEL_SOUND * math.sqrt(_temperature_ratio(altitude))


def true_from_calibrated(calibrated: float, altitude: float) -> float:
    return _mach(_impact(calibrated / SEA_LEVEL_SOUND) / _pressure_ratio(altitude)) * speed_of_sound(altitude)


def calibrated_from_true(true: float, altitude: float) -> float:
    return _mach(_impact(true / speed_of_sound(altitude)) * _pressure_ratio(altitude)) * SEA_LEVEL_SOUND


def _impact(mach: float) -> float:
    """The impact pressure over the static one."""
    return (1 + 0.2 * mach**2) ** 3.5 - 1


def _mach(impact: float) -> float:
    return math.sqrt(5 * ((1 + impact) ** (1 / 3.5) - 1))


def _temperature_ratio(altitude: float) -> float:
    return 1 - 6.875586e-6 * min(altitude, TROPOPAUSE)


def _pressure_ratio(altitude: float) -> float:
    return _temperature_ratio(altitude) ** 5.25588 * math.exp(-max(altitude - TROPOPAUSE, 0.0) / 20_805.8)
