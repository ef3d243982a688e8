"""Capacities and traffic with their units. The size of a unit is in bit/s."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from envs_native.routing.topology import MEAN_BITS
from envs_native.settings import InputError
from envs_native.tables.numbers import Numbers, is_number, split_unit
from envs_native.tables.units import Measure

PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "ki": 2.0**10, "mi": 2.0**20, "gi": 2.0**30}
PREFIX_WORDS = {"kilo": "k", "mega": "m", "giga": "g", "tera": "t"}
SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
UNIT = re.compile(
    r"(?P<prefix>kilo|mega|giga|tera|[kmg]i|[kmgt]|) ?(?P<what>bits?|bytes?|octets?|packets?|pkts?|b|p(?=ps|/))"
    r"( ?(/|per|p)? ?(?P<count>[1-9]\d*)?[ -]?(?P<time>s|secs?|seconds?|min|mins|minutes?|h|hours?|days?))?",
    re.IGNORECASE,
)
SHORT_UNIT = re.compile(r"(?P<prefix>[kmgt])|(?P<ethernet>gb?e|gige?)", re.IGNORECASE)
CARRIER = re.compile(r"(?P<kind>OC|STM)[- ]?(?P<level>\d{1,4})c?", re.IGNORECASE)
CARRIER_RATES = {"OC": 51.84e6, "STM": 155.52e6}
BUNDLE = re.compile(r"(?P<count>[1-9]\d?) ?[x×*] ?(?P<each>.+)")
AMOUNT = re.compile(r"(kilo|mega|giga|tera|[kmgt])?(bytes|octets|packets|pkts)|[kmgt]i?b")
NOTHING = ("", "-")


class Rate(NamedTuple):
    value: float  # as it is written
    unit: float | None = None


class TrafficMatrix(NamedTuple):
    rates: np.ndarray  # [N, N] in bit/s, or as they are written if there are no units
    units: frozenset[float] = frozenset()


def bits_per_second(unit: str, expected: bool) -> float | None:
    """The size of a unit such as Gbit/s, MB/s, kpps, `bytes per 5 min` or G."""
    if short := SHORT_UNIT.fullmatch(unit):
        return PREFIXES[(short["prefix"] or "g").lower()] if expected else None
    found = UNIT.fullmatch(unit)
    if not found or not (found["time"] or expected or re.fullmatch(r"(?i)[kmgt]bits?", unit)):
        return None
    prefix = found["prefix"].lower()
    what = found["what"]
    if what == "B" and unit.endswith("S"):  # capitals throughout
        if "/" in unit:
            raise InputError(f"{unit!r} could be bits or bytes. Write bit/s or byte/s.")
        what = "b"
    in_bytes = what == "B" or what.lower().startswith(("byte", "octet"))
    bits = 8.0 if in_bytes else MEAN_BITS if what.lower().startswith("p") else 1.0
    if not found["time"] and bits != 1:
        if unit.lower() == what.lower() and len(what) == 1:
            return None
        raise InputError(
            f"{unit!r} is an amount, and no rate. Say in what time, as in '{unit}/s' or '{unit} per 5 min'."
        )
    if not found["time"] and not prefix:
        return None
    seconds = int(found["count"] or 1) * SECONDS[(found["time"] or "s")[0].lower()]
    return PREFIXES[PREFIX_WORDS.get(prefix, prefix)] * bits / seconds


RATES = Measure(
    bits_per_second,
    subjects=re.compile(r"capacity|capacities|bandwidth|bw|speed|rates?|demands?|traffic|load|throughput|matrix|cap"),
    others=re.compile(r"upgraded?|thresholds?|mtu"),
    example="Rates (Mbit/s)",
    has_multiples=True,
    terse=AMOUNT,
)


def is_rate(cell: str) -> bool:
    if is_number(cell) or CARRIER.fullmatch(cell):
        return True
    bundle = BUNDLE.fullmatch(cell)
    unit = split_unit(bundle["each"] if bundle else cell)[1]
    return bool(UNIT.fullmatch(unit) or SHORT_UNIT.fullmatch(unit))


def read_rate(cell: str, numbers: Numbers, unit: float | None = None) -> Rate:
    """Such as 2.5, `10G`, `2x10 Gbit/s` or `OC-192`. `unit` is for a cell that states none.

    An error's message continues "the rate ... ".
    """
    if is_number(cell) or not is_rate(cell):
        return Rate(numbers.read(cell), unit)
    if carrier := CARRIER.fullmatch(cell):
        return Rate(int(carrier["level"]) * CARRIER_RATES[carrier["kind"].upper()], 1.0)
    bundle = BUNDLE.fullmatch(cell)
    number, spelled = split_unit(bundle["each"] if bundle else cell)
    count = int(bundle["count"]) if bundle else 1
    return Rate(count * numbers.read(number), spelled_unit(spelled))


def spelled_unit(spelled: str) -> float:
    """The size of a unit that fills a cell. An error's message continues "the rate ... "."""
    try:
        size = bits_per_second(spelled, True)
    except InputError as error:
        raise InputError(f"has no clear unit: {str(error).removesuffix('.')}") from None
    if size is None:
        raise InputError(f"has the unit {spelled[:40]!r}, and should have one such as Mbit/s")
    return size


def units_of(rates: Iterable[Rate], what: str) -> frozenset[float]:
    """The units that `rates` are in. Either all state one or none does; a zero needs none."""
    examples = {rate.unit: rate for rate in rates if rate.value}
    if None in examples and len(examples) > 1:
        raise InputError(f"the {what} {examples[None].value:g} has no unit, and others have. Give it one.")
    return frozenset(unit for unit in examples if unit)


def matrix_of(demands: list[tuple[int, int, Rate]], size: int) -> TrafficMatrix:
    """Demands between the same nodes add up, and a node's to itself are left out."""
    rates = np.zeros((size, size))
    between = [demand for demand in demands if demand[0] != demand[1]]
    for source, target, rate in between:
        rates[source, target] += rate.value * (rate.unit or 1.0)
    return TrafficMatrix(rates, units_of((rate for *_, rate in between), "rate"))
