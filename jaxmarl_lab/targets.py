"""How a run folder names a user's class."""

import sys

from envs_native import InputError


def target_of(kind: type) -> str:
    """The `module:Class` by which a run folder names a user's class."""
    if getattr(sys.modules.get(kind.__module__), kind.__qualname__, None) is not kind:
        raise InputError(
            f"A run names its classes, so {kind.__qualname__} must be the one of that name at the top level of a "
            "module or a notebook."
        )
    return f"{kind.__module__}:{kind.__qualname__}"
