"""Train the runs that share one compiled program, resuming where a checkpoint exists, then evaluate them."""

import signal
from collections.abc import Callable, Sequence

import numpy as np

from envs_native import InputError, hardware
from jaxmarl_lab.display.terminal import Display
from jaxmarl_lab.evaluation.summary import Summary
from jaxmarl_lab.runtime import cache
from jaxmarl_lab.runtime.errors import HostLost, Interrupted, RunError
from jaxmarl_lab.runtime.signals import stop_requests
from jaxmarl_lab.runtime.simulators import simulator_session
from jaxmarl_lab.storage import pytrees
from jaxmarl_lab.storage.checkpoints import Restored
from jaxmarl_lab.storage.folder import RunFolder
from jaxmarl_lab.storage.pytrees import Share
from jaxmarl_lab.storage.tables import read_table
from jaxmarl_lab.training import hosts
from jaxmarl_lab.training.final_results import conclude
from jaxmarl_lab.training.hosts import HERE
from jaxmarl_lab.training.loop import Evaluations, Training
from jaxmarl_lab.training.records import Record
from jaxmarl_lab.training.seed_batches import SeedBatches
from jaxmarl_lab.trees import Params, PyTree


class OutOfStep(Exception):
    """The runs of a job stand at different steps, because one has fallen back from a damaged checkpoint."""


def run_training(
    batches: SeedBatches,
    records: Sequence[Record],
    display: Display,
    place: str,
    resume_hint: Callable[[], str],
    evaluations: Evaluations | None = None,
) -> list[Summary]:
    """`place` says where the runs are, and `resume_hint()` how to continue them. Their folders must be locked.

    Every host calls it, and host 0 gets the summaries.
    """
    config = records[0].config
    with cache.cached(), hardware.using(config.train.chosen_hardware), stop_requests() as stop:
        try:
            training = Training(batches, records, display, evaluations)
            if (count := len(records) * config.train.seeds) < HERE.count and not batches.spans_hosts:
                display.say(f"Only {count} of {HERE.count} hosts will have work. Give more seeds, or devices=N.")
            initial_params = _restore(training)
            for record in () if HERE.rank else records:
                record.folder.update_config(record.config)
                record.folder.write_measures(training.evaluator.spec)
            seeds = f"{config.train.seeds} seeds" if config.train.seeds > 1 else f"seed {config.train.seed}"
            origin = f", from step {training.step:,}" if training.restored else ""
            display.say(f"{config.title}, {seeds}{origin}, in {place}")
            if config.train.steps > config.train.horizon:
                display.say(f"The schedules end at step {config.train.horizon:,}, and keep their last values after it.")
            with display, simulator_session(batches.algorithm.env, resume_hint), training.saver.finishing(stop):
                training.run(stop, initial_params)
                display.phase("evaluating")
                summaries = conclude(training, display)
        except KeyboardInterrupt:
            raise Interrupted(f"Stopped. {resume_hint()}", stop.signal or signal.SIGINT) from None
        except HostLost as error:
            raise HostLost(f"{error} {resume_hint()}") from None
        except OSError as error:
            raise RunError(f"Cannot write to {place}: {error.strerror or error}. {resume_hint()}") from error
    if not training.healthy:  # only now, so that a report counts this setting too
        raise RunError(
            f"Every seed has diverged by step {training.step}; their last good weights are in {place}. "
            "Try a lower learning rate."
        )
    healthy = next(record for record in records if record.standing.healthy.any())
    losses = {} if HERE.rank else read_table(healthy.folder.path / "train.csv")
    if idle := [name for name, values in losses.items() if name != "return" and np.isnan(values).all()]:
        display.say(f"The run ended within its warm-up: train.csv has no value of {idle[0]}. Give it more steps.")
    return summaries


def _restore(training: Training) -> list[Params] | None:
    """Put `training` at its newest sound checkpoints. If there are none yet, return any weights to start from."""
    batches = training.batches
    found = [_stored(record.folder, batches.shapes, batches.held(at)) for at, record in enumerate(training.records)]
    if len({stored.step if isinstance(stored, Restored) else None for stored in found}) > 1:
        raise OutOfStep
    if isinstance(found[0], Restored):
        training.restore(found)
        return None
    return None if found[0] is None else found


def _stored(folder: RunFolder, shapes: PyTree, held: Share) -> PyTree:
    """This host's rows of a checkpoint, or else of the weights from `init=`, or else None."""
    params = shapes.learner.params
    try:
        if hosts.from_first(folder.checkpoints.steps):
            restored = folder.checkpoints.restore(params, shapes, held)
            while len(steps := set(hosts.gather(restored.step))) > 1:  # the rows of some host are damaged
                restored = folder.checkpoints.restore(params, shapes, held, up_to=min(steps))
            hosts.from_first(lambda: folder.checkpoints.set_aside_after(restored.step))
            return restored
        if hosts.from_first(folder.initial_weights.exists):
            return pytrees.load(folder.initial_weights, {"policy": params}, held)[0]["policy"]
    except pytrees.Misfit as error:
        raise InputError(f"The checkpoint does not fit {folder.config}: {error}. Was that file edited?") from None
    except pytrees.Damaged as error:
        raise InputError(f"{folder.initial_weights} is damaged ({error}).") from None
    return None
