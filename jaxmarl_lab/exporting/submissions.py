"""Writing a policy as a competition's program."""

from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

from envs_native import InputError
from envs_native.capabilities import Submission
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.algos.base import Portable
from jaxmarl_lab.exporting.bundle import WEIGHTS, bundle
from jaxmarl_lab.storage.files import new_folder, write_text
from jaxmarl_lab.trees import Params


@runtime_checkable
class Exports(Protocol):
    """Optional in an env: a competition that a policy can be handed in to."""

    def submission(self) -> Submission:
        """Raises InputError, with the reason, if a policy for these settings cannot enter."""


def parts(algorithm: Algorithm, params: Params, what: str) -> tuple[Submission, Portable]:
    """The env's half and the algorithm's, for one seed's `params`. `what` opens an error's message."""
    try:
        if not isinstance(algorithm.env, Exports):
            raise InputError("its env has no competition to enter")
        return algorithm.env.submission(), algorithm.portable(params)
    except InputError as error:
        raise InputError(f"{what} cannot be exported: {error}.") from None


def write_submission(algorithm: Algorithm, params: Params, folder: Path, what: str) -> Path:
    """Into a new or empty folder. Returns the program."""
    submission, policy = parts(algorithm, params, what)
    with new_folder(folder):
        np.savez(folder / WEIGHTS, **policy.weights)
        write_text(folder / submission.file_name, bundle(submission, policy))
    return folder / submission.file_name
