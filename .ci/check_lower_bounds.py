"""Fail unless each installed dependency is of the release that its lower bound in pyproject.toml names.

The resolver passes over a bound that another package rules out, which would then go untested.
"""

import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import Specifier

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = [line for lines in project["optional-dependencies"].values() for line in lines]
faults = [
    f"{requirement} is stated, and the lowest that can be installed is {version(requirement.name)}"
    for requirement in map(Requirement, project["dependencies"] + extras)
    for bound in requirement.specifier
    if bound.operator == ">=" and version(requirement.name) not in Specifier(f"=={bound.version}.*")
]
sys.exit("\n".join(faults) or 0)
