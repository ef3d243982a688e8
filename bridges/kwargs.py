"""Finding the arguments that an env takes into its `**kwargs` and never reads. Workers import it."""

import ast
import difflib
import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

UNKNOWN_ARGUMENT = "no_env_has_this_argument"


def unread_argument(make: Callable[..., Any], kwargs: Mapping[str, Any], sources: Iterable[Any]) -> str | None:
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
    return f"it has no argument {unread[0]}, and would ignore it{f'. Did you mean {like[0]}?' if like else ''}"


def _is_strict(make: Callable[..., Any], kwargs: Mapping[str, Any]) -> bool:
    """An env that refuses nonsense has handed its arguments on to code that knows them."""
    try:
        env = make(**kwargs, **{UNKNOWN_ARGUMENT: 0})
    except Exception:  # each env refuses in its own way
        return True
    if hasattr(env, "close"):
        env.close()
    return False


@cache
def _names_in(source: Any) -> frozenset[str]:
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
