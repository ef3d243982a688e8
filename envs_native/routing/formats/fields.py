"""What the columns of a list of links, or the attributes of a graph's, stand for."""

import re
from collections.abc import Callable, Iterable

from envs_native.routing.formats.listing import ReadOptions
from envs_native.routing.formats.rates import RATES
from envs_native.settings import InputError
from envs_native.tables.columns import UNIT_WORD, is_ignored, key
from envs_native.tables.units import unit_in_name

END_NAMES = (
    *[("source", "target"), ("source", "destination"), ("origin", "destination"), ("from", "to"), ("src", "dst")],
    *[("src", "dest"), ("source", "dest"), ("node1", "node2"), ("nodea", "nodeb"), ("u", "v"), ("tail", "head")],
    *[("ingress", "egress"), ("aend", "bend"), ("aend", "zend"), ("startnode", "endnode")],
    *[("a", "z"), ("a", "b"), ("1", "2")],
)
END_NOUNS = re.compile(r"(node|router|site|device|pop|city|name|id)s?")
CAPACITY_NAMES = ("capacity", "bandwidth", "linkspeedraw", "datarate", "bitrate", "bw")
SPEED_NAME = re.compile(r".*(capacity|bandwidth|speed).*|(link|line)?(cap|rate|throughput)([kmgt]?b(ps|its?|s))?")
NOT_CAPACITY = re.compile(r"used|util|load|traffic|demand|cost|price|free|avail")


def end_columns(names: list[str]) -> tuple[int, int] | None:
    """The columns of the two end nodes. `Source node` counts as `source`."""
    keys = [key(name) for name in names]
    stems = [END_NOUNS.sub("", name) if END_NOUNS.search(name) else name * (len(name) > 1) for name in keys]
    for spelled in (keys, stems):
        for source, target in END_NAMES[: -3 if spelled is keys else None]:
            if source in spelled and target in spelled:
                return spelled.index(source), spelled.index(target)
    if any(name.startswith((*CAPACITY_NAMES, "demand", "traffic")) for name in keys):  # so this is no link
        for source, target in (("a", "z"), ("a", "b"), ("start", "end")):
            if source in keys and target in keys:
                return keys.index(source), keys.index(target)
    return None


def capacity_name(names: Iterable[str], reading: ReadOptions) -> str | None:
    """The one of these columns or attributes that holds the capacity."""
    tests: list[Callable[[str], object]] = [
        lambda name: key(name) in CAPACITY_NAMES,
        lambda name: key(name).startswith(CAPACITY_NAMES),
        lambda name: SPEED_NAME.fullmatch(key(name)),
        lambda name: re.search(r"(?i)b(ps|it|/s)", name) and unit_in_name(name, RATES),
    ]
    chosen_ignore = [name for name in reading.ignore if name != "*"]
    names = [name for name in names if not UNIT_WORD.search(key(name)) and not is_ignored(name, chosen_ignore)]
    if not reading.literal:
        names = [name for name in names if not NOT_CAPACITY.search(key(name)) and "%" not in name]
    for test in tests[: 2 if reading.literal else None]:
        if len(found := list(filter(test, names))) > 1:
            raise InputError(
                f"both {found[0]!r} and {found[1]!r} could be the capacity. Put one in env.ignore_columns."
            )
        if found:
            return found[0]
    return None
