"""The end of a job: each seed's best and last weights on the test episodes, the summaries, and the pictures."""

import logging
from collections.abc import Mapping
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from envs_native.capabilities import Renders
from envs_native.settings import InputError
from jaxmarl_lab import keys
from jaxmarl_lab.display.terminal import Display
from jaxmarl_lab.evaluation.episodes import Results, learned
from jaxmarl_lab.evaluation.summary import Summary, seen_by_training, summarise
from jaxmarl_lab.evaluation.tournament import hold_round_robin
from jaxmarl_lab.runs.seed_runner import SeedRunner
from jaxmarl_lab.storage.files import replacing, write_json, write_text
from jaxmarl_lab.storage.logs import as_csv, episode_rows
from jaxmarl_lab.storage.tables import read_table
from jaxmarl_lab.training.hosts import HERE
from jaxmarl_lab.training.loop import Training
from jaxmarl_lab.training.records import Record


def conclude(training: Training, display: Display) -> list[Summary]:
    """Every host plays its own seeds. Host 0 writes the results, and alone returns any."""
    records = training.records
    episodes = records[0].config.train.episodes
    best = latest = training.play([record.selection.best for record in records], keys.TEST, episodes)
    if any((record.standing.best_step < training.step).any() for record in records):
        latest = training.play(training.latest, keys.TEST, episodes)
    # The baselines are the same for all runs of a job, and play once.
    references = {name: SimpleNamespace(play=cache(runner.play)) for name, runner in training.references.items()}
    with training.timed("evaluate"):
        written = () if HERE.rank else zip(records, best, latest, strict=True)
        summaries = [_sum_up(training, references, display, *run) for run in written]
    with training.timed("checkpoint"):
        training.saver.wait()  # a run that has a summary counts as finished
    for record, summary in zip(records, summaries, strict=False):
        summary["timing"] = record.timing(training.step)
        write_json(record.folder.summary, summary)
        _draw_curves(training, record, summary)
    _draw_trajectories(training)
    return summaries


def _sum_up(
    training: Training, references: Mapping[str, Any], display: Display, record: Record, best: Results, latest: Results
) -> Summary:
    algorithm = training.batches.algorithm
    config = record.config
    folder = record.folder
    standing = record.standing
    opponent = training.evaluator.opponent
    places = dict(enumerate(config.train.seed_values))
    last_step = np.where(standing.healthy, training.step, standing.diverged_at)
    summary = summarise(
        best,
        references,
        algorithm.env,
        config.env,
        algo=config.algo.name,
        actions=algorithm.actions,
        episode_seed=0,
        seeds=config.train.seed_values,
        checkpoint="best",
        selection=standing,
        opponent=opponent and opponent.name,
        latest=latest,
        seen=folder.read_seen() or seen_by_training(algorithm.env),
    )
    write_text(folder.episodes["best"], as_csv(episode_rows(places, standing.best_step, best)))
    write_text(folder.episodes["latest"], as_csv(episode_rows(places, last_step, latest)))
    if opponent:
        display.phase("playing the round robin")
        hold_round_robin(algorithm, training.batches.shapes.learner.params, config.train, folder, config.title)
    return summary


def _title(training: Training, record: Record) -> str:
    opponent = training.evaluator.opponent
    return record.config.title + (f" against {opponent.name}" if opponent else "")


def _draw_curves(training: Training, record: Record, summary: Summary) -> None:
    from jaxmarl_lab.analysis.curves import draw_curves  # matplotlib would hold up every start

    metrics, losses = (read_table(record.folder.path / name) for name in ("metrics.csv", "train.csv"))
    headline = training.evaluator.spec.headline
    with replacing(record.folder.path / "curves.png") as draft:
        draw_curves(metrics, losses, headline, summary["baselines"], _title(training, record), draft)


def _draw_trajectories(training: Training) -> None:
    """Of each run's first seed, on the host that has it."""
    algorithm = training.batches.algorithm
    env = algorithm.env
    if not isinstance(env, Renders):
        return
    runner = training.runner
    if runner.width > training.records[0].share.seeds:  # it would step all runs for each picture
        runner = SeedRunner(env, training.evaluator, learned(algorithm), 1, 1)
    for record in training.records:
        if 0 in record.share.rows:
            title = f"{_title(training, record)}, seed {record.config.train.seed}"
            try:
                with replacing(record.folder.path / "trajectory.png") as draft:
                    env.render(runner.record(record.selection.best, keys.TEST, 0), draft, title)
            except InputError as error:  # an outside simulator that cannot draw here; the run is complete
                logging.getLogger("jaxmarl_lab").warning("There is no trajectory.png: %s", error)
