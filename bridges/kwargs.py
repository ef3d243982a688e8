"""Finding the arguments that an env takes into its `**kwargs` and never reads. Workers import it."""

import ast
import difflib
import inspect
import textwrap
from collections.abc import Callable, Iterable
from functools import cache
from types import ModuleType

from bridges.aliases import ExternalEnv, Kwargs

UNKNOWN_ARGUMENT = "no_env_has_this_argument"
Source = ModuleType | Callable[..., object]


def unread_argument(make: Callable[..., ExternalEnv], kwargs: Kwargs, sources: Iterable[Source]) -> str | None:
    """A sentence about the first of `kwargs` that `make` accepts, though none of `sources` names it.

    `sources` are the modules, classes or functions that the env is made of.
    """
    if not kwargs:
        return None
    known = set[str]().union(*map(_names_in, sources))
    unread = [key for key in kwargs if key not in known]
    if not unread or not known or _is_strict(make, kwargs):
        return None
    like = difflib.get_close_matches(unread[0], sorted(known), 1)
    hint = f". Did you mean {like[0]}?" if like else ""
    return f"it has no argument {unread[0]}, and would ignore it{hint}"


def _is_strict(make: Callable[..., ExternalEnv], kwargs: Kwargs) -> bool:
    """Whether the env refuses an unknown argument. If so, it passes its arguments on to code that checks them."""
    try:
        env = make(**kwargs, **{UNKNOWN_ARGUMENT: 0})
    except Exception:  # each env refuses in its own way
        return True
    if hasattr(env, "close"):
        env.close()
    return False


@cache
def _names_in(source: Source) -> frozenset[str]:
    """The names by which code can read an argument: parameters, keys and, in a module, attributes."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(source)))
    except (OSError, TypeError, SyntaxError):  # compiled, or defined in a notebook
        return frozenset()
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.isidentifier():
            names.add(node.value)
        elif isinstance(node, ast.Attribute) and inspect.ismodule(source):
            names.add(node.attr)
    return frozenset(names)
