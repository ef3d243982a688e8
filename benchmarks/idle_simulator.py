"""A simulator of the size of simple_spread that does nothing. It has its own module so that workers import no JAX."""

import numpy as np

from bridges.simulator import Description, StepArrays


class Idle:
    description = Description(agents=3, features=18, actions=5, continuous=False, state=54, max_steps=10**6)

    def reset(self, seed: int, frame: StepArrays) -> None:
        frame.present[:] = frame.available[:] = 1

    def step(self, action: np.ndarray, frame: StepArrays) -> bool:
        return False

    def close(self) -> None:
        """There is nothing to release."""
