"""Writing a policy as a competition's program."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np

from envs_native import InputError
from envs_native.api import Exports, Submission
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.algos.base import Portable
from jaxmarl_lab.runner.bundle import WEIGHTS, bundle
from jaxmarl_lab.runner.files import write_text


def parts(algorithm: Algorithm, params: Any, what: str) -> tuple[Submission, Portable]:
    """The env's half and the algorithm's, for one seed's `params`. `what` opens an error's message."""
    try:
        if not isinstance(algorithm.env, Exports):
            raise InputError("its env has no competition to enter; curling has")
        return algorithm.env.submission(), algorithm.portable(params)
    except InputError as error:
        raise InputError(f"{what} cannot be exported: {error}.") from None


def write_submission(algorithm: Algorithm, params: Any, folder: Path, what: str) -> Path:
    """Into a new or empty folder. Returns the program."""
    submission, policy = parts(algorithm, params, what)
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
