"""Joining modules of ours into one program that needs only numpy, and runs on Python 3.7 or later."""

import ast
import inspect
import pprint
from importlib import import_module

from envs_native.capabilities import Submission
from jaxmarl_lab.algos.base import Portable

WEIGHTS = "weights.npz"
OPENING = '''"""A policy that was trained with jaxmarl_lab. It needs numpy, and {weights} beside this file."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np


class _ThisFile:
    def __getattr__(self, name):
        return globals()[name]


# In the library, the parts below are modules of these names, and run on jax.numpy.
{modules} = _ThisFile()
jnp = np'''
CLOSING = """with np.load(Path(__file__).resolve().parent / "{weights}") as file:
    STORED = dict(file)

{entry} = Entrant(lambda: Network(STORED, NETWORK), ENV)
"""


def bundle(submission: Submission, policy: Portable) -> str:
    modules = [*submission.modules, *policy.helpers, policy.module]
    tables = {"ENV": submission.settings, "NETWORK": policy.settings}
    parts = [
        OPENING.format(weights=WEIGHTS, modules=" = ".join(name.rpartition(".")[2] for name in submission.modules)),
        *map(_after_imports, modules),
        "\n".join(f"{name} = {pprint.pformat(dict(table))}" for name, table in tables.items()),
        CLOSING.format(weights=WEIGHTS, entry=submission.entry),
    ]
    return "\n\n\n".join(parts)


def _after_imports(module: str) -> str:
    source = inspect.getsource(import_module(module))
    tree = ast.parse(source)
    opening = [tree.body[0], *(node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom))]
    body = "\n".join(source.splitlines()[opening[-1].end_lineno :]).strip()
    return f"# {str(ast.get_docstring(tree)).splitlines()[0]}\n\n{body}"
