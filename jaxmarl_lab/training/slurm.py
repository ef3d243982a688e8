"""Sending the jobs of a sweep to SLURM, or to local processes in its place. Only this file knows submitit."""

import logging
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envs_native.settings import InputError, require
from jaxmarl_lab.config import unused_keys
from jaxmarl_lab.config.schema import LauncherSettings, SlurmSettings
from jaxmarl_lab.config.sources import Values
from jaxmarl_lab.config.validate import keys_of, refuse_unknown, validate
from jaxmarl_lab.display.terminal import Display
from jaxmarl_lab.runtime.errors import Interrupted, RunError
from jaxmarl_lab.runtime.signals import stop_requests
from jaxmarl_lab.training.hosts import HERE

LOCAL_KEYS = ("minutes", "gpus", "requeues", "save_seconds", "wait")  # those that launcher=local honours
MAX_LOCAL_JOBS = 16  # they all start at once
QUEUED = ("PENDING", "CONFIGURING", "RUNNING", "SUSPENDED", "REQUEUED", "COMPLETING")

Work = Callable[[], dict[str, str]]
"""Trains a job's runs, and returns the error of each that failed, by its label. It is pickled."""

logger = logging.getLogger("jaxmarl_lab")


def is_key(key: str) -> bool:
    return key == "launcher" or key.startswith("slurm.")


def split_keys(given: Values) -> tuple["Launcher | None", Values]:
    """The launcher that `given` asks for, and the other keys."""
    own = {key: value for key, value in given.items() if is_key(key)}
    others = {key: value for key, value in given.items() if key not in own}
    refuse_unknown(own, ["launcher", *keys_of(SlurmSettings, "slurm.")])
    name = validate(LauncherSettings, own).launcher
    settings = validate(SlurmSettings, own, "slurm.")
    honoured = {"none": (), "local": LOCAL_KEYS, "slurm": SlurmSettings.model_fields}[name]
    needs = {f"slurm.{key}": "launcher=slurm" for key in settings.model_fields_set if key not in honoured}
    unused_keys.refuse(needs | ({"slurm.gpu_type": "slurm.gpus"} if settings.gpu_type and not settings.gpus else {}))
    return None if name == "none" else Launcher(name, settings), others


class Launcher:
    def __init__(self, name: str, settings: SlurmSettings) -> None:
        require("submitit", "slurm", f"launcher={name}")
        if HERE.count > 1:
            raise InputError(f"launcher={name} submits jobs from one process. Start it without srun, or give hosts=1.")
        if name == "slurm" and not (shutil.which("sbatch") and shutil.which("srun")):
            raise InputError(
                "launcher=slurm needs SLURM's sbatch and srun on the PATH. To try it, give launcher=local."
            )
        self.name = name
        self.settings = settings

    def refuse_if_unusable(self, root: Path, values: Values, jobs: int) -> None:
        """For a sweep in `root`, of which a run has these `values`."""
        if "%" in str(root) or not str(root).isprintable():
            raise InputError(f"SLURM cannot write logs under {str(root)!r}, for its % or a control character.")
        if self.name == "local" and jobs > MAX_LOCAL_JOBS:
            raise InputError(f"launcher=local starts all jobs at once, and takes {MAX_LOCAL_JOBS}. These are {jobs}.")
        for key, value in values.items():
            if str(value).startswith("__main__:"):
                raise InputError(f"A job cannot import {key}={value} from a script or a notebook. Move it to a module.")

    def submit(self, root: Path, works: Sequence[Work]) -> list[Any]:
        """As one job array, with its scripts and logs in a folder under `root`. Returns submitit's jobs."""
        import submitit

        folder = root / self.name
        if self.name == "slurm":
            earlier = [
                submitit.SlurmJob[Any](folder, path.name.removesuffix("_submitted.pkl"))
                for path in sorted(folder.glob("*_submitted.pkl"))
            ]
            if queued := [job.job_id for job in earlier if job.state in QUEUED]:
                raise InputError(f"This sweep has jobs in the queue. Wait for them, or: scancel {' '.join(queued)}")
        kind = submitit.SlurmExecutor if self.name == "slurm" else submitit.LocalExecutor
        executor = kind(folder, max_num_timeout=self.settings.requeues)
        if self.name == "local":  # its jobs share this machine's cards, of which each would take three quarters
            os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        executor.update_parameters(**self._parameters(root.name))
        try:
            with _outside_any_job():
                return executor.submit_array([_Job(work, list(sys.path)) for work in works])
        except submitit.core.utils.FailedJobError as error:
            raise RunError(f"SLURM refused the jobs: {str(error).strip()}") from None

    def wait(self, jobs: Mapping[Any, Sequence[str]], display: Display) -> list[str]:
        """For submitit's `jobs`, each with the labels of its runs. Says how each ends, and returns the failed runs."""
        failures: list[str] = []
        waiting = dict(jobs)
        try:
            while waiting:
                time.sleep(1)
                for job in [job for job in waiting if job.done()]:
                    labels = waiting.pop(job)
                    errors = dict.fromkeys(labels, _ending(job)) if job.exception() else job.result()
                    for error in dict.fromkeys(errors.values()):
                        logger.warning("Job %s failed: %s\nIts log is %s", job.job_id, error, job.paths.stdout)
                    failures += errors
                    display.say(f"Job {job.job_id} has ended, and {len(waiting)} of {len(jobs)} are left.")
        except KeyboardInterrupt:
            ids = " ".join(job.job_id for job in waiting)
            going_on = f"Stopped waiting. The jobs go on; to save and end them:\n  scancel {ids}"
            raise Interrupted(going_on if self.name == "slurm" else "", signal.SIGINT) from None
        return failures

    def _parameters(self, name: str) -> dict[str, Any]:
        settings = self.settings
        common = {"signal_delay_s": settings.save_seconds, "stderr_to_stdout": True}
        if self.name == "local":
            return common | {"timeout_min": settings.minutes, "gpus_per_node": settings.gpus}
        gpus = ":".join(filter(None, ["gpu", settings.gpu_type, str(settings.gpus)]))
        return common | {
            "job_name": name,
            "partition": settings.partition,
            "account": settings.account,
            "time": settings.minutes,
            "ntasks_per_node": 1,
            "gres": gpus if settings.gpus else None,
            "cpus_per_task": settings.cpus,
            "srun_args": [f"--cpus-per-task={settings.cpus}"],  # some versions of srun do not inherit it
            "mem": settings.memory_gb and f"{settings.memory_gb}G",
            "array_parallelism": settings.parallel,
            "wckey": None,
            "additional_parameters": {"requeue": True, **settings.options},
        }


@dataclass
class _Job:
    """What runs on the node."""

    work: Work
    import_path: list[str]  # of the process that submitted it, for a user's own classes

    def __call__(self) -> dict[str, str]:
        """submitit would requeue at SLURM's warning, and ignore SIGTERM. We save first, in both cases."""
        import submitit

        sys.path += [entry for entry in self.import_path if entry not in sys.path]
        warning = signal.Signals[f"SIG{submitit.JobEnvironment.USR_SIG}"]
        warned = []

        def on_warning(*_: object) -> None:
            warned.append(True)
            signal.raise_signal(signal.SIGTERM)

        try:
            with stop_requests():
                requeue: Any = signal.signal(warning, on_warning)
                return self.work()
        except KeyboardInterrupt as interrupt:
            print(interrupt, flush=True)
            if warned:
                requeue(warning, None)
            sys.exit(128 + signal.SIGTERM)  # with no result, since SLURM may yet requeue a job that it has preempted

    def checkpoint(self) -> Any:
        """submitit asks what to requeue. The run folders have all the state."""
        import submitit

        return submitit.helpers.DelayedSubmission(self)


@contextmanager
def _outside_any_job() -> Iterator[None]:
    """If we are within a job ourselves, the new ones must not inherit its layout."""
    inherited = [name for name in os.environ if name.startswith("SLURM_") and name != "SLURM_CONF"]
    hidden = {name: os.environ.pop(name) for name in inherited if "SLURM_JOB_ID" in inherited}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _ending(job: Any) -> str:
    """Of a job that has given no result."""
    last_line = (job.stdout() or "").strip().rpartition("\n")[2]
    return f"its state is {job.state}. {last_line}"
