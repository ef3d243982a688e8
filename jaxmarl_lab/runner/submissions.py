"""Submissions: writing a policy as a competition's program, and playing such programs against each other."""

import shutil
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from envs_native import InputError
from envs_native.api import Exports
from jaxmarl_lab import registry
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.runner.bundle import WEIGHTS, bundle
from jaxmarl_lab.runner.files import write_text


def write_submission(algorithm: Algorithm, params: Any, folder: Path, what: str) -> Path:
    """Into a new or empty folder, from one seed's `params`; returns the program. `what` opens an error's message."""
    try:
        if not isinstance(algorithm.env, Exports):
            raise InputError("its env has no competition to enter; curling has")
        submission, policy = algorithm.env.submission(), algorithm.portable(params)
    except InputError as error:
        raise InputError(f"{what} cannot be exported: {error}.") from None
    try:
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise InputError(f"out={folder} exists already, and is never overwritten. Choose another.")
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    try:
        np.savez(folder / WEIGHTS, **policy.weights)
        write_text(folder / submission.file_name, bundle(submission, policy))
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return folder / submission.file_name


def referee(env_name: str) -> Any:
    """The function that plays this env's submissions."""
    module, _, name = str(registry.ENVS[env_name].referee).partition(":")
    return getattr(import_module(module), name)
