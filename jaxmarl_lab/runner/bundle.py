"""Joining modules of ours into one program that needs only numpy, and runs on Python 3.7 or later."""

import ast
import inspect
import pprint
from collections.abc import Iterable
from importlib import import_module

from envs_native.api import Submission
from jaxmarl_lab.algos.base import Portable

WEIGHTS = "weights.npz"
OPENING = '''"""A policy that was trained with jaxmarl_lab. It needs numpy, and {weights} beside this file."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np

jnp = np  # the library runs the same code on jax.numpy'''
CLOSING = """with np.load(Path(__file__).resolve().parent / "{weights}") as stored:
    WEIGHTS = dict(stored)

{entry} = Entrant(lambda: Network(WEIGHTS, NETWORK), ENV)
"""


def bundle(submission: Submission, policy: Portable) -> str:
    modules = [*submission.modules, policy.module]
    tables = {"ENV": submission.settings, "NETWORK": policy.settings}
    parts = [
        OPENING.format(weights=WEIGHTS),
        *(_inline(name, [other.rpartition(".")[2] for other in modules]) for name in modules),
        "\n".join(f"{name} = {pprint.pformat(dict(table))}" for name, table in tables.items()),
        CLOSING.format(weights=WEIGHTS, entry=submission.entry),
    ]
    return "\n\n\n".join(parts)


def _inline(module: str, siblings: Iterable[str]) -> str:
    """A module's source after its imports, with `sibling.name` shortened to `name`."""
    source = inspect.getsource(import_module(module))
    tree, lines = ast.parse(source), [line.encode() for line in source.splitlines()]  # columns count bytes
    prefixes = [
        node.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in siblings
    ]
    for name in sorted(prefixes, key=lambda name: -name.col_offset):
        line = lines[name.lineno - 1]
        lines[name.lineno - 1] = line[: name.col_offset] + line[name.col_offset + len(name.id) + 1 :]
    opening = [tree.body[0], *(node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom))]
    body = b"\n".join(lines[opening[-1].end_lineno :]).decode().strip()
    return f"# {str(ast.get_docstring(tree)).splitlines()[0]}\n\n{body}"
