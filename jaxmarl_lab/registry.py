"""Names to algorithms and envs. Classes are imported only when they are asked for."""

import difflib
from collections.abc import Iterable
from importlib import import_module
from typing import Any, NamedTuple

from envs_native import EnvSpec, InputError

CUSTOM = "custom"


class Entry(NamedTuple):
    target: str | None  # module:Class
    meaning: str
    default_env: str | None = None


_DGN = "jaxmarl_lab.algos.dgn:DGN"

ALGORITHMS = {
    "dgn": Entry(_DGN, "Q-learning with graph attention over each agent's neighbours", "airspace"),
    "dgn_r": Entry(_DGN, "dgn with the temporal attention regulariser", "airspace"),
    "dgn_dense": Entry(_DGN, "dgn at the published sizes and schedule, on the raw observation", "airspace"),
    "dqn": Entry(_DGN, "the same learner without neighbours", "airspace"),
    CUSTOM: Entry(None, "your own Algorithm, named by algo.target=module:Class"),
}
ENVS = {
    "airspace": Entry("envs_native.airspace:Airspace", "aircraft keep their separation on the way to their goals"),
    CUSTOM: Entry(None, "your own Env, named by env.target=module:Class"),
}
SECTIONS = {"algo": ALGORITHMS, "env": ENVS}


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that suggests the choice most like `word`, or nothing."""
    found = difflib.get_close_matches(word.lower(), list(choices), 1)
    return f" Did you mean {found[0]}?" if found else ""


def entry(section: str, name: Any) -> Entry:
    known = SECTIONS[section]
    if not isinstance(name, str) or name not in known:
        raise InputError(f"There is no {section} {name!r}.{nearest(str(name), known)} Choose from {', '.join(known)}.")
    return known[name]


def find_class(section: str, name: str, target: str | None = None) -> Any:
    """The class behind `algo=NAME` or `env=NAME`; `target` names it where NAME is custom."""
    if (own := entry(section, name).target) is not None:
        if target is not None:
            raise InputError(f"{section}.target goes with {section}={CUSTOM}, not with {section}={name}.")
        target = own
    module, _, attribute = str(target).partition(":")
    if not module or module.startswith(".") or not attribute:
        raise InputError(f"{section}={CUSTOM} needs {section}.target=module:Class.")
    try:
        found = getattr(import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise InputError(f"{section}.target={target} cannot be imported: {error}.") from None
    if not isinstance(found, type):
        raise InputError(f"{section}.target={target} is not a class.")
    return found


def algorithms_for(spec: EnvSpec) -> list[str]:
    """The names of our algorithms that can learn such an env."""
    return [name for name in ALGORITHMS if name != CUSTOM and not find_class("algo", name).misfit(spec)]
