"""A link's present OSPF weight and its propagation delay, from the columns or attributes that hold them."""

import logging
import re
from collections.abc import Mapping, Sequence

from envs_native.routing.formats.listing import ListedLink, ReadOptions
from envs_native.routing.topology import HEAVIEST_COST
from envs_native.settings import InputError
from envs_native.tables.columns import is_ignored, key
from envs_native.tables.numbers import Numbers, split_unit

WEIGHT = re.compile(r"(present|current)?(link|ospf|isis|igp)?(weight|cost|metric)|ospf|isis|igp")
VAGUE_WEIGHTS = ("weight", "cost", "linkweight", "linkcost")  # which may as well be a length or a price
LENGTH = re.compile(r"(link|fibre|fiber|propagation|oneway)?(length|distance|dist|delay|latency)(in)?(?P<unit>.*)")
IN_FIBRE = 5e-6  # seconds for each km
SECONDS_IN = {"km": IN_FIBRE, "m": IN_FIBRE / 1000, "s": 1.0, "ms": 1e-3, "msec": 1e-3, "us": 1e-6, "μs": 1e-6}
SECONDS_IN |= dict.fromkeys(("mi", "miles"), 1.609344 * IN_FIBRE)

logger = logging.getLogger("jaxmarl_lab")


def with_costs(
    links: Sequence[ListedLink], columns: Mapping[str, Sequence[str]], delimiter: str, reading: ReadOptions
) -> list[ListedLink]:
    """`columns` have a cell for each of `links`."""
    if not reading.by_direction:
        return list(links)
    columns = {name: cells for name, cells in columns.items() if not is_ignored(name, reading.ignore) and any(cells)}
    weights = _weights(columns, delimiter) or [None] * len(links)
    delays = _propagation(columns, delimiter) or [None] * len(links)
    return [
        link._replace(weight=weight, propagation=delay)
        for link, weight, delay in zip(links, weights, delays, strict=True)
    ]


def is_read(name: str, reading: ReadOptions) -> bool:
    return reading.by_direction and bool(WEIGHT.fullmatch(key(name)) or LENGTH.fullmatch(key(name)))


def read_weight(cell: str, numbers: Numbers) -> int:
    """An error's message continues "the weight ... "."""
    is_grouped = re.fullmatch(r"[1-9]\d?[.,](?!000)\d{3}", cell)  # it is whole, so that is no fraction
    weight = float(re.sub("[.,]", "", cell)) if is_grouped else numbers.read(cell, HEAVIEST_COST)
    if not weight.is_integer() or not 1 <= weight <= HEAVIEST_COST:
        raise InputError(f"is {cell[:40]}, and an OSPF cost is a whole number from 1 to {HEAVIEST_COST}")
    return int(weight)


def _weights(columns: Mapping[str, Sequence[str]], delimiter: str) -> list[int | None] | None:
    named = [name for name in columns if WEIGHT.fullmatch(key(name))]
    named = [name for name in named if key(name) not in VAGUE_WEIGHTS] or named
    if len(named) > 1:
        raise InputError(f"both {named[0]!r} and {named[1]!r} could be the weight. Put one in env.ignore_columns.")
    if not named:
        return None
    (name,) = named
    numbers = Numbers(columns[name], delimiter)
    is_vague = key(name) in VAGUE_WEIGHTS
    try:
        if is_vague and any(re.fullmatch(r"\d+\.(?!0+$)\d+", cell) for cell in columns[name]):
            raise InputError("has a fraction")
        return [read_weight(cell, numbers) for cell in columns[name]]
    except InputError as error:
        if not is_vague:
            raise InputError(f"a link's {name!r} {error}.") from None
        logger.warning("The links' %r is not taken for their present weight, since one %s.", name, error)
        return None


def _propagation(columns: Mapping[str, Sequence[str]], delimiter: str) -> list[float | None] | None:
    """From a delay if there is one, and else from a length."""
    named = [name for name in columns if LENGTH.fullmatch(key(name))]
    for name in sorted(named, key=lambda name: not re.search("delay|latency", key(name))):
        stated = re.search(r"[(\[](.*)[)\]]", name)
        spelled = stated[1] if stated else LENGTH.sub(r"\g<unit>", key(name))
        cells = [split_unit(cell) for cell in columns[name]]
        units = [SECONDS_IN.get(key(unit or spelled)) for _, unit in cells]
        if None in units:
            logger.warning("The links' %r is not read, for want of a unit such as (km) or (ms).", name)
            continue
        numbers = Numbers(columns[name], delimiter)
        try:
            delays = [
                numbers.read(cell) * unit if cell and unit else None
                for (cell, _), unit in zip(cells, units, strict=True)
            ]
        except InputError as error:
            raise InputError(f"a link's {name!r} {error}.") from None
        if not all(0 <= delay < 10 for delay in filter(None, delays)):
            raise InputError(f"a link's {name!r} should not be negative, nor take 10 s or more.")
        return delays
    return None
