"""Train the runs that share one compiled program, resuming where a checkpoint exists, then evaluate them."""

import signal
from collections.abc import Callable, Sequence

import numpy as np

from envs_native import InputError, hardware
from envs_native.capabilities import Renders
from jaxmarl_lab import keys
from jaxmarl_lab.display.terminal import Display
from jaxmarl_lab.evaluation.summary import Summary, seen_by_training, summarise
from jaxmarl_lab.evaluation.tournament import hold_round_robin
from jaxmarl_lab.runtime import cache
from jaxmarl_lab.runtime.errors import HostLost, Interrupted, RunError
from jaxmarl_lab.runtime.signals import stop_requests
from jaxmarl_lab.runtime.simulators import simulator_session
from jaxmarl_lab.storage import pytrees
from jaxmarl_lab.storage.checkpoints import Restored
from jaxmarl_lab.storage.files import replacing, write_json, write_text
from jaxmarl_lab.storage.folder import RunFolder
from jaxmarl_lab.storage.logs import as_csv, episode_rows
from jaxmarl_lab.storage.tables import read_table
from jaxmarl_lab.training.hosts import HERE
from jaxmarl_lab.training.loop import Training
from jaxmarl_lab.training.records import Record
from jaxmarl_lab.training.seed_batches import SeedBatches
from jaxmarl_lab.trees import Params, PyTree


class OutOfStep(Exception):
    """The runs of a job stand at different steps, because one has fallen back from a damaged checkpoint."""


def run_training(
    batches: SeedBatches, records: Sequence[Record], display: Display, place: str, resume_hint: Callable[[], str]
) -> list[Summary]:
    """`place` says where the runs are, and `resume_hint()` how to continue them. Their folders must be locked."""
    config = records[0].config
    with cache.cached(), hardware.using(config.train.chosen_hardware), stop_requests() as stop:
        try:
            training = Training(batches, records, display)
            if (count := len(records) * config.train.seeds) < HERE.count and not batches.spans_hosts:
                display.say(f"Only {count} of {HERE.count} hosts will have work. Give more seeds, or devices=N.")
            initial_params = _restore(training)
            for record in records:
                record.folder.update_config(record.config)
                record.folder.write_measures(training.evaluator.spec)
            seeds = f"{config.train.seeds} seeds" if config.train.seeds > 1 else f"seed {config.train.seed}"
            origin = f", from step {training.step:,}" if training.restored else ""
            display.say(f"{config.title}, {seeds}{origin}, in {place}")
            if config.train.steps > config.train.horizon:
                display.say(f"The schedules end at step {config.train.horizon:,}, and keep their last values after it.")
            with display, simulator_session(batches.algorithm.env, resume_hint):
                training.run(stop, initial_params)
                display.phase("evaluating")
                summaries = [
                    _conclude(training, *point, display) for point in zip(records, training.latest, strict=True)
                ]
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
    healthy = next(record for record in records if record.selection.healthy.any())
    losses = read_table(healthy.folder.path / "train.csv")
    if idle := [name for name, values in losses.items() if np.isnan(values).all()]:
        display.say(f"The run ended within its warm-up: train.csv has no value of {idle[0]}. Give it more steps.")
    return summaries


def _restore(training: Training) -> list[Params] | None:
    """Put `training` at its newest sound checkpoints. If there are none yet, return any weights to start from."""
    found = [_stored(record.folder, training.batches.shapes) for record in training.records]
    if len({stored.step if isinstance(stored, Restored) else None for stored in found}) > 1:
        raise OutOfStep
    if isinstance(found[0], Restored):
        training.restore(found)
        return None
    return None if found[0] is None else found


def _stored(folder: RunFolder, shapes: PyTree) -> PyTree:
    """A checkpoint, or else the weights from `init=`, or else None."""
    params = shapes.learner.params
    try:
        if folder.checkpoints.steps():
            restored = folder.checkpoints.restore(params, shapes)
            if len(restored.learner.log_sums) != len(shapes.log_sums):
                raise pytrees.Misfit(f"it has {len(restored.learner.log_sums)} seeds")
            folder.checkpoints.set_aside_after(restored.step)
            return restored
        if folder.initial_weights.exists():
            return pytrees.load(folder.initial_weights, {"policy": params})[0]["policy"]
    except pytrees.Misfit as error:
        raise InputError(f"The checkpoint does not fit {folder.config}: {error}. Was that file edited?") from None
    except pytrees.Damaged as error:
        raise InputError(f"{folder.initial_weights} is damaged ({error}).") from None
    return None


def _conclude(training: Training, record: Record, last: Params, display: Display) -> Summary:
    """Measure each seed's best and `last` weights on the test episodes, and draw the pictures."""
    from jaxmarl_lab.analysis.curves import draw_curves  # matplotlib would hold up every start

    algorithm = training.batches.algorithm
    config = record.config
    folder = record.folder
    selection = record.selection
    env = algorithm.env
    seeds = config.train.seed_values
    opponent = training.evaluator.opponent
    title = config.title
    results = training.runner.play(selection.best, keys.TEST, 0, config.train.episodes)
    latest = results
    if (selection.best_step < training.step).any():
        latest = training.runner.play(last, keys.TEST, 0, config.train.episodes)
    summary = summarise(
        results,
        training.references,
        env,
        config.env,
        algo=config.algo.name,
        actions=algorithm.actions,
        episode_seed=0,
        seeds=seeds,
        checkpoint="best",
        selection=selection,
        timing=record.timing(training.step),
        opponent=opponent and opponent.name,
        latest=latest,
        seen=folder.read_seen() or seen_by_training(env),
    )
    places = dict(enumerate(seeds))
    last_step = np.where(selection.healthy, training.step, selection.diverged_at)
    write_text(folder.episodes["best"], as_csv(episode_rows(places, selection.best_step, results)))
    write_text(folder.episodes["latest"], as_csv(episode_rows(places, last_step, latest)))
    if opponent:
        display.phase("playing the round robin")
        hold_round_robin(algorithm, training.batches.shapes.learner.params, config.train, folder, title)
        title += f" against {opponent.name}"
    write_json(folder.summary, summary)
    with replacing(folder.path / "curves.png") as draft:
        metrics, losses = (read_table(folder.path / name) for name in ("metrics.csv", "train.csv"))
        draw_curves(metrics, losses, training.evaluator.spec.headline, summary["baselines"], title, draft)
    if isinstance(env, Renders):
        with replacing(folder.path / "trajectory.png") as draft:
            env.render(training.runner.record(selection.best, keys.TEST, 0), draft, f"{title}, seed {seeds[0]}")
    return summary
