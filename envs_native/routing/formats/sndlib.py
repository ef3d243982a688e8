"""SNDlib's networks and demand matrices: its native text, its XML, and JSON with the native format's field names."""

import logging
import re
from collections.abc import Hashable
from typing import NamedTuple
from xml.etree import ElementTree

from envs_native.routing.formats.graphs import Attributes
from envs_native.routing.formats.listing import ListedLink, ListedNode, Listing, ReadOptions
from envs_native.routing.formats.rates import Rate, spelled_unit
from envs_native.settings import InputError

NATIVE = re.compile(r"\A\s*\?SNDlib native format|^(NODES|LINKS|DEMANDS) \($", re.MULTILINE)
XML = re.compile(r"sndlib\.zib\.de|<networkStructure\b")

logger = logging.getLogger("jaxmarl_lab")


class DesignLink(NamedTuple):
    source: str
    target: str
    installed: float
    modules: list[float]  # capacities that can be built


class SndlibFile(NamedTuple):
    nodes: dict[Hashable, ListedNode]
    links: list[DesignLink]
    demands: list[tuple[Hashable, Hashable, float]]
    unit: float | None


def parse(text: str) -> SndlibFile | None:
    """None if the text is in neither of SNDlib's formats."""
    start = text[:10_000].replace("\r\n", "\n")
    if start.lstrip().startswith("<"):
        instance = _parse_xml(text) if XML.search(start) else None
    else:
        instance = _parse_native(text) if NATIVE.search(start) else None
    if instance and not (instance.nodes or instance.demands):
        raise InputError("this SNDlib file holds no network. A model or a solution cannot be read.")
    return instance


def from_json(content: Attributes) -> SndlibFile | None:
    try:
        if "pre_installed_capacity" not in content["links"][0]:
            return None
    except (KeyError, IndexError, TypeError):
        return None
    try:
        nodes = {
            node["id"]: _node(node["id"], node.get("longitude"), node.get("latitude")) for node in content["nodes"]
        }
        links = []
        for link in content["links"]:
            modules = [float(module["module_capacity"]) for module in link.get("modules", [])]
            links.append(DesignLink(link["source"], link["target"], float(link["pre_installed_capacity"]), modules))
        demands = [(row["source"], row["target"], float(row["demand_value"])) for row in content.get("demands", [])]
        return SndlibFile(nodes, links, demands, _unit((content.get("meta") or {}).get("unit")))
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"it cannot be read as SNDlib's JSON ({error!r:.100}).") from None


def read_instance(instance: SndlibFile, reading: ReadOptions) -> Listing:
    """Capacities are those installed. Among such links, one with none has `reading.capacity` or its smallest module."""
    is_built = any(link.installed for link in instance.links)
    links = []
    unbuilt = 0
    for link in instance.links:
        capacity = link.installed
        if not capacity and is_built and link.modules and not reading.capacity:
            capacity = min(link.modules)
            unbuilt = unbuilt + 1
        links.append(ListedLink(link.source, link.target, Rate(capacity, instance.unit) if capacity else None))
    if unbuilt:
        logger.warning("%d links have no capacity installed, and get their smallest module's.", unbuilt)
    arcs = {link[:2] for link in links}
    directed = all((target, source) in arcs for source, target in arcs)
    return Listing(instance.nodes, links, directed, instance.demands, instance.unit)


def _parse_native(text: str) -> SndlibFile:
    nodes: dict[Hashable, ListedNode] = {}
    links: list[DesignLink] = []
    demands: list[tuple[Hashable, Hashable, float]] = []
    section = ""
    depth = 0
    unit = None
    for line, content in enumerate(text.splitlines(), 1):
        content = content.partition("#")[0].strip()
        words = content.replace("(", " ").replace(")", " ").split()
        inside = depth
        depth = depth + content.count("(") - content.count(")")
        if not words or content.startswith("?"):
            continue
        try:
            if not inside:
                section = words[0]
            elif section == "META" and (stated := re.fullmatch(r"unit\s*=\s*(\S+)", content)):
                unit = stated[1]
            elif section == "NODES":
                nodes[words[0]] = _node(*words)
            elif section == "LINKS":
                modules = [float(word) for word in words[7::2]]  # each is followed by its cost
                links.append(DesignLink(words[1], words[2], float(words[3]), modules))
            elif section == "DEMANDS":
                demands.append((words[1], words[2], float(words[4])))  # after the routing unit
        except (IndexError, TypeError, ValueError):
            raise InputError(f"line {line} is no entry of SNDlib's section {section}: {content[:80]!r}.") from None
    if depth > 0:
        raise InputError(f"its section {section} is never closed. Is the file whole?")
    return SndlibFile(nodes, links, demands, _unit(unit))


def _parse_xml(text: str) -> SndlibFile:
    def field(element: ElementTree.Element, name: str) -> str:
        if not (found := element.findtext(f"{{*}}{name}")):
            raise ValueError(f"{element.get('id')} has no {name}")
        return found.strip()

    try:
        root = ElementTree.fromstring(text.lstrip())
        nodes: dict[Hashable, ListedNode] = {}
        for node in root.iterfind(".//{*}nodes/{*}node"):
            name = node.attrib["id"]
            nodes[name] = _node(name, node.findtext(".//{*}x"), node.findtext(".//{*}y"))
        links = []
        for link in root.iterfind(".//{*}links/{*}link"):
            installed = float(link.findtext("{*}preInstalledModule/{*}capacity") or 0)
            modules = [float(field(module, "capacity")) for module in link.iterfind(".//{*}addModule")]
            links.append(DesignLink(field(link, "source"), field(link, "target"), installed, modules))
        demands: list[tuple[Hashable, Hashable, float]] = [
            (field(demand, "source"), field(demand, "target"), float(field(demand, "demandValue")))
            for demand in root.iterfind("{*}demands/{*}demand")
        ]
    except (ElementTree.ParseError, KeyError, ValueError) as error:
        raise InputError(f"it cannot be read as SNDlib's XML: {str(error)[:200]}.") from None
    return SndlibFile(nodes, links, demands, _unit(root.findtext("{*}meta/{*}unit")))


def _node(name: str, x: str | float | None = None, y: str | float | None = None) -> ListedNode:
    return ListedNode(str(name), None if x is None or y is None else (float(x), float(y)))


def _unit(spelled: str | None) -> float | None:
    try:
        return spelled_unit(spelled.strip()) if spelled else None
    except InputError as error:
        raise InputError(f"it {error}.") from None
