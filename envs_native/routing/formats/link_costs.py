"""A link's present OSPF weight and its propagation delay, from the columns or attributes that hold them."""

import logging
import re
from collections.abc import Mapping, Sequence

from envs_native.routing.formats.listing import ListedLink, ReadOptions
from envs_native.routing.formats.unread import BACK
from envs_native.routing.topology import HEAVIEST_COST
from envs_native.settings import InputError
from envs_native.tables.columns import BRACKETS, is_ignored, key, words
from envs_native.tables.numbers import Numbers, split_unit

WEIGHT = re.compile(r"(present|current)?(link|ospf|isis|igp|interface|admin)?(weight|cost|metric)|ospf|isis|igp")
VAGUE_WEIGHTS = ("weight", "cost", "linkweight", "linkcost")  # which may as well be a length or a price
OTHER_WEIGHT = re.compile(rf"\b(weight|metric|(ospf|isis|igp|{BACK}|ab|az) cost|cost (ospf|isis|igp|{BACK}|ab|az))\b")
LENGTH = re.compile(r"(link|fibre|fiber|propagation|oneway)?(length|distance|dist|delay|latency)(in)?(?P<unit>.*)")
IN_FIBRE = 5e-6  # seconds for each km
SECONDS_IN = {"km": IN_FIBRE, "m": IN_FIBRE / 1000, "s": 1.0, "ms": 1e-3, "msec": 1e-3, "us": 1e-6, "μs": 1e-6}
SECONDS_IN |= dict.fromkeys(("mi", "miles"), 1.609344 * IN_FIBRE) | dict.fromkeys(
    ("kilometres", "kilometers"), IN_FIBRE
)

logger = logging.getLogger("jaxmarl_lab")


def with_costs(
    links: Sequence[ListedLink], columns: Mapping[str, Sequence[str]], delimiter: str, reading: ReadOptions
) -> list[ListedLink]:
    """`columns` have a cell for each of `links`."""
    if not reading.by_direction:
        return list(links)
    columns = {name: cells for name, cells in columns.items() if not is_ignored(name, reading.ignore) and any(cells)}
    weights = _weights(links, columns, delimiter) or [None] * len(links)
    delays = _propagation(columns, delimiter) or [None] * len(links)
    return [
        link._replace(weight=weight, propagation=delay)
        for link, weight, delay in zip(links, weights, delays, strict=True)
    ]


def is_read(name: str, reading: ReadOptions) -> bool:
    return reading.by_direction and bool(WEIGHT.fullmatch(key(name)) or LENGTH.fullmatch(key(name)))


class Weights:
    """Reads the `cells` of a column of OSPF costs."""

    def __init__(self, cells: Sequence[str], delimiter: str) -> None:
        self._numbers = Numbers(cells, delimiter)
        # Costs are whole, so these are thousands. But 3,000 may be a 3 in a column that all has three decimals.
        mark = "," if delimiter == "," else "[.,]"
        self._grouped = rf"[1-9]\d?{mark}\d{{3}}" if any(map(str.isdigit, cells)) else rf"[1-9]\d?{mark}(?!000)\d{{3}}"
        self._has_points = delimiter == ","

    def read(self, cell: str) -> int:
        """An error's message continues "the weight ... "."""
        if re.fullmatch(self._grouped, cell):
            weight = float(re.sub("[.,]", "", cell))
        elif self._has_points and re.fullmatch(r"\d+\.\d+", cell):
            weight = float(cell)
        else:
            weight = self._numbers.read(cell, HEAVIEST_COST)
        if not weight.is_integer() or not 1 <= weight <= HEAVIEST_COST:
            raise InputError(f"is {cell[:40]}, and an OSPF cost is a whole number from 1 to {HEAVIEST_COST}")
        return int(weight)


def _is_weight(name: str) -> bool:
    """`cost (EUR)` is not."""
    remark = BRACKETS.search(name)
    is_vague = key(name) in VAGUE_WEIGHTS
    return bool(WEIGHT.fullmatch(key(name))) and not (is_vague and remark and not WEIGHT.fullmatch(key(remark[1])))


def _weights(
    links: Sequence[ListedLink], columns: Mapping[str, Sequence[str]], delimiter: str
) -> Sequence[int | None] | None:
    for name in columns:
        if not WEIGHT.fullmatch(key(name)) and OTHER_WEIGHT.search(" ".join(words(name))):
            raise InputError(
                f"{name!r} seems to hold weights, and cannot be read. Give each direction a row, with its weight under "
                f"ospf, or set env.ignore_columns={key(name)}."
            )
    named = list(filter(_is_weight, columns))
    named = [name for name in named if key(name) not in VAGUE_WEIGHTS] or named
    if len(named) > 1:
        raise InputError(f"both {named[0]!r} and {named[1]!r} could be the weight. Put one in env.ignore_columns.")
    if not named:
        return None
    (name,) = named
    is_vague = key(name) in VAGUE_WEIGHTS
    reader = Weights(columns[name], delimiter)
    weights = []
    for link, cell in zip(links, columns[name], strict=True):
        try:
            if is_vague and re.fullmatch(r"\d+\.(?!0+$)\d+", cell):
                raise InputError("has a fraction")
            weights.append(reader.read(cell))
        except InputError as error:
            fault = f"from {link.source!r} to {link.target!r}, {name!r} {error}"
            if not is_vague:
                raise InputError(f"{fault}. Mend it, or set env.ignore_columns={key(name)}.") from None
            logger.warning("The links' %r is not taken for their present weight: %s.", name, fault)
            return None
    return weights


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
            logger.warning("The links' %r is not read, since one %s.", name, error)
            continue
        if all(0 <= delay < 10 for delay in filter(None, delays)):
            return delays
        logger.warning("The links' %r is not read, since one is negative or takes 10 s or more.", name)
    return None
