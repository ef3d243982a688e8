"""A network as a file lists it, and the way from there to a Topology."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import networkx as nx
import numpy as np

from envs_native.routing.formats.rates import Rate, units_of
from envs_native.routing.topology import CAPACITY, MAX_LINKS, Topology
from envs_native.settings import InputError

Arc = tuple[Hashable, Hashable]

logger = logging.getLogger("jaxmarl_lab")


class ListedNode(NamedTuple):
    name: str
    position: tuple[float, float] | None = None


class ListedLink(NamedTuple):
    source: Hashable  # a key of `Listing.nodes`
    target: Hashable
    capacity: Rate | None = None
    weight: int | None = None  # its present OSPF cost
    propagation: float | None = None  # seconds


@dataclass
class Listing:
    nodes: dict[Hashable, ListedNode]
    links: list[ListedLink]
    directed: bool = False  # a link may be listed once in each direction
    demands: list[tuple[Hashable, Hashable, float]] = field(default_factory=list)  # in the capacities' unit
    unit: float | None = None  # that the file states for capacities, whether or not it gives any
    ordered: bool = False  # other files count its nodes, so they keep their order
    unread: str | None = None  # an attribute that seems to speak of capacity, and gives none


class ReadOptions(NamedTuple):
    """The user's keys that say how a file is read."""

    capacity: float | None = None  # for links that state none
    ignore: Sequence[str] = ()
    literal: bool = False
    largest_component: bool = False
    by_direction: bool = False  # the two ways of a link may differ, and weights and lengths are read


class LoadedNetwork(NamedTuple):
    topology: Topology
    listed: tuple[str, ...]  # the file's nodes, with any that were left out
    units: frozenset[float] = frozenset()  # that its capacities were written in
    has_capacities: bool = False
    demands_lost: bool = False  # it should have come with some


def build_network(listing: Listing, reading: ReadOptions) -> LoadedNetwork:
    if len(listing.links) > 8 * MAX_LINKS:
        raise InputError(f"it has {len(listing.links)} links, and may have {MAX_LINKS}.")
    for end in (end for entry in (*listing.links, *listing.demands) for end in entry[:2]):
        if end not in listing.nodes:
            raise InputError(f"a link or a demand ends at {end!r}, which is not among its nodes.")
    names = _names(listing, reading.literal)
    links = [link for link in listing.links if link.source != link.target]
    kept = _largest_component(names, links) if reading.largest_component else list(names)
    place = {node: at for at, node in enumerate(kept)}
    links = [link for link in links if link.source in place]
    stated = [link.capacity for link in links if link.capacity]
    units = units_of(stated, "capacity")
    if not stated and reading.capacity and listing.unit:
        units = frozenset({listing.unit})
    default = _default_capacity(listing, links, names, units, reading.capacity)
    capacities = _capacities(links, listing.directed, default, names)
    if not reading.by_direction:
        _refuse_unequal(capacities, names)
    elif idle := [own for own in _both_ways(links, listing.directed).values() if len(_in_use(own)) < len(own)]:
        logger.warning(
            "Routers leave a parallel link of higher weight idle, so it is left out, as beside %s. Keep it heavier.",
            _label(idle[0][0], names),
        )
    once = [(source, target) for source, target in capacities if place[source] < place[target]]
    positions = [listing.nodes[node].position for node in kept]
    is_drawable = None not in positions and len(set(positions)) == len(positions)
    topology = Topology.of(
        [names[node] for node in kept],
        [(place[source], place[target]) for source, target in once],
        [capacities[arc] for arc in once],
        np.array(positions) if is_drawable else None,
        _demands(listing, place),
    )
    if reading.by_direction:
        arcs = [(kept[tail], kept[head]) for tail, head in zip(topology.tail, topology.head, strict=True)]
        topology = replace(
            topology,
            back_capacity=np.array([capacities[arc] for arc in arcs[len(once) :]]),
            weights=_by_arc(links, listing.directed, arcs, "weight", names),
            propagation=_by_arc(links, listing.directed, arcs, "propagation", names),
        )
    return LoadedNetwork(topology, tuple(names.values()), units, bool(stated))


def _names(listing: Listing, literal: bool) -> dict[Hashable, str]:
    """In the nodes' order. Nodes of the same name are told apart by their ids, as `Dale #3` and `Dale #4`."""
    counts = Counter(node.name for node in listing.nodes.values())
    ids = {key: str(key) for key in listing.nodes}
    names = {
        key: (node.name if counts[node.name] == 1 else f"{node.name} #{key}") if node.name else ids[key]
        for key, node in listing.nodes.items()
    }
    are_distinct = len(counts) == len(names) and "" not in counts
    if len(set(names.values())) < len(names) or (literal and not are_distinct):
        names = ids
    numbers = names if are_distinct else ids
    if listing.ordered or not all(re.fullmatch(r"\d{1,9}", number) for number in numbers.values()):
        return names
    return {key: names[key] for key in sorted(names, key=lambda key: int(numbers[key]))}


def _largest_component(names: dict[Hashable, str], links: list[ListedLink]) -> list[Hashable]:
    graph = nx.Graph(link[:2] for link in links)
    largest: set[Hashable] = max(nx.connected_components(graph), key=len, default=set())
    if left_out := [name for node, name in names.items() if node not in largest]:
        shown = ", ".join(left_out[:5]) + ", ..." * (len(left_out) > 5)
        logger.warning("%d of %d nodes are left out, with any traffic of theirs: %s.", len(left_out), len(names), shown)
    return [node for node in names if node in largest]


def _default_capacity(
    listing: Listing, links: list[ListedLink], names: dict[Hashable, str], units: frozenset[float], given: float | None
) -> float:
    """`given` is in the file's unit, or in bit/s if that has several."""
    unit = min(units) if len(units) == 1 else 1.0
    bare = [link for link in links if link.capacity is None]
    if given and not bare:
        logger.warning("Every link states its capacity, so env.capacity has no effect.")
    if given:
        return given * unit
    if bare and len(bare) < len(links):
        in_unit = f", in units of {unit:g} bit/s" if unit != 1 else ", in bit/s" * bool(units)
        raise InputError(
            f"{_label(bare[0], names)} has no capacity, and others have. Give it one, or set env.capacity{in_unit}."
        )
    if bare and listing.unread:
        raise InputError(f"no capacity can be read from {listing.unread}. Give links a capacity, or set env.capacity.")
    return CAPACITY


def _both_ways(links: list[ListedLink], directed: bool) -> dict[Arc, list[ListedLink]]:
    """The parallel links of each arc. Where they are `directed`, one that is listed one way only serves for both."""
    listed = defaultdict[Arc, list[ListedLink]](list)
    for link in links:
        listed[link.source, link.target].append(link)
        if not directed:
            listed[link.target, link.source].append(link)
    return {**listed, **{(target, source): own for (source, target), own in listed.items()}, **listed}


def _capacities(
    links: list[ListedLink], directed: bool, default: float, names: dict[Hashable, str]
) -> dict[Arc, float]:
    """Parallel links add up. Under a weight, routers fill them evenly, so each carries no more than the slowest."""

    def amount(link: ListedLink) -> float:
        bits = link.capacity.value * (link.capacity.unit or 1.0) if link.capacity else default
        if not 0 < bits < np.inf:
            raise InputError(f"{_label(link, names)} has capacity {bits:g}, which should be above 0.")
        return bits

    def total(parallel: list[ListedLink]) -> float:
        amounts = [amount(link) for link in _in_use(parallel)]
        return len(amounts) * min(amounts) if all(link.weight for link in parallel) else sum(amounts)

    return {arc: total(own) for arc, own in _both_ways(links, directed).items()}


def _in_use(parallel: list[ListedLink]) -> list[ListedLink]:
    least = min(link.weight or 0 for link in parallel)
    return [link for link in parallel if not least or link.weight == least]


def _refuse_unequal(capacities: dict[Arc, float], names: dict[Hashable, str]) -> None:
    for (source, target), back in capacities.items():
        if not np.isclose(amount := capacities[target, source], back, rtol=1e-9, atol=0):
            raise InputError(
                f"{_label(ListedLink(target, source), names)} has capacity {amount:g} one way and {back:g} the other, "
                "which needs env.problem=operator. List parallel links in the same direction."
            )


def _by_arc(
    links: list[ListedLink], directed: bool, arcs: list[Arc], what: str, names: dict[Hashable, str]
) -> np.ndarray | None:
    """Each arc's weight or propagation, if links have one. Of parallel links, the least."""
    bare = [link for link in links if getattr(link, what) is None]
    if len(bare) == len(links):
        return None
    if bare:
        logger.warning("No link's %s is used, since %s has none.", what, _label(bare[0], names))
        return None
    parallel = _both_ways(links, directed)
    return np.array([min(getattr(link, what) for link in parallel[arc]) for arc in arcs])


def _demands(listing: Listing, place: dict[Hashable, int]) -> np.ndarray | None:
    matrix = np.zeros((len(place), len(place)))
    for source, target, rate in listing.demands:
        if not 0 <= rate < np.inf:
            raise InputError(f"the demand from {source!r} to {target!r} is {rate:g}, and cannot be negative.")
        if source in place and target in place and source != target:
            matrix[place[source], place[target]] += rate
    if not (matrix * matrix.T).any():  # an undirected instance, which lists each pair once
        matrix = matrix + matrix.T
    return matrix if matrix.any() else None


def _label(link: ListedLink, names: dict[Hashable, str]) -> str:
    return f"the link from {names[link.source]!r} to {names[link.target]!r}"
