"""How a run can end early. Bad input is `envs_native.InputError`."""


class RunError(RuntimeError):
    """A run could not go on. The message says why, and what is left of it."""


class HostLost(RunError):
    """One of several hosts has failed or gone, so no further job can run either."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run. The message says how to resume it."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.signal = signal
