"""A little random play of a simulator on the host, before anything compiles, to see how it rewards its agents."""

import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice

import numpy as np

from bridges.aliases import Kwargs
from bridges.hosted import HostSettings
from bridges.processes import InterfaceError, SimulatorError
from bridges.simulator import Description, StepArrays
from bridges.workers import Pool
from envs_native.settings import InputError

STEPS = 1000
MAX_SECONDS = 10.0


def random_rewards(target: str, arguments: Kwargs, layout: Description, host: HostSettings, name: str) -> np.ndarray:
    """[steps, agents], with NaN for an agent that was not present. Arguments are as for `HostedEnv`."""
    rewards = []
    deadline = None
    with closing(Pool(target, arguments, min(1, host.workers), host.timeout)) as pool:
        try:
            for reward in islice(_play(pool, layout), STEPS):
                rewards.append(reward)
                deadline = deadline or time.monotonic() + MAX_SECONDS
                if time.monotonic() > deadline:
                    break
        except InterfaceError as error:
            raise InputError(f"{name} cannot be used: {error}.") from None
        except SimulatorError:  # a crash is no fault of the input: a run reports it, with the command that resumes
            pass
    return np.reshape(rewards, (-1, layout.agents))


def _play(pool: Pool, layout: Description) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(0)
    tickets = np.zeros(1, np.int64)

    def advance(action: np.ndarray, reset: bool) -> StepArrays:
        tickets[:], rows = pool.serve(tickets, np.array([reset]), rng.integers(2**31, size=1), action[None])
        return layout.frame(rows[0])

    while True:
        frame = advance(np.zeros(layout.agents), reset=True)
        while not (frame.truncated[0] or frame.terminated.all()):
            present = frame.present > 0
            frame = advance(_random_action(rng, layout, frame), reset=False)
            yield np.where(present, frame.reward, np.nan)


def _random_action(rng: np.random.Generator, layout: Description, frame: StepArrays) -> np.ndarray:
    draws = rng.random((layout.agents, layout.actions), np.float32)
    return 2 * draws - 1 if layout.continuous else (draws + frame.available).argmax(-1).astype(np.int32)
