"""One copy of a PettingZoo env."""

from typing import Any

from bridges.aliases import Kwargs
from bridges.parallel import Facts, ParallelSimulator
from bridges.pettingzoo_loading import load, takes_turns
from bridges.pettingzoo_metadata import needed_arguments, own_limit, own_teams, state_is_broken, unwrapped
from bridges.teams import Teams


def simulator(id: str, kwargs: Kwargs, adapter_version: int, **keys: Any) -> ParallelSimulator:
    """Its arguments are the keys of `env=pettingzoo`."""
    current = adapter_version > 1
    env = load(id, {**needed_arguments(id, adapter_version), **kwargs}, check_kwargs=current)
    raw = unwrapped(env)
    turn_based = current and takes_turns(env)
    facts = Facts(
        teams=own_teams(env) if current else Teams(),
        limit=own_limit(env, turn_based) if current else getattr(raw, "max_cycles", None),
        limit_argument="max_cycles" if current and not turn_based else None,
        turn_based=turn_based,
        has_state=not state_is_broken(env),
        draws="rgb_array" in getattr(env, "metadata", {}).get("render_modes", ()),
    )
    return ParallelSimulator(env, facts, adapter_version=adapter_version, **keys)
