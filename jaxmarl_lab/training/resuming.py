"""The settings with which a stored run goes on, and whether it may."""

from dataclasses import replace

from envs_native import InputError
from jaxmarl_lab.config import compose, fingerprints, sources
from jaxmarl_lab.config.fingerprints import FREE_ON_RESUME
from jaxmarl_lab.config.schema import Config
from jaxmarl_lab.config.sources import Values
from jaxmarl_lab.storage.folder import RunFolder

ADVICE = f"only {', '.join(FREE_ON_RESUME)} can. To start a new run from these weights, use init=DIR."


def reopen(folder: RunFolder, given: Values) -> Config:
    """The config with which a run goes on, after the changes in `given`."""
    values = folder.read_config()
    if given.get("hardware") == "auto":  # which the run has resolved already
        given = given | {"hardware": values["hardware"]}
    logged = folder.read_log("metrics.csv")
    last = max(logged.get("step", ()), default=0)
    if last and not (folder.checkpoints.none_yet.exists() or folder.checkpoints.steps()):
        raise InputError(
            f"{folder.path} has logs up to step {last} and no checkpoint, so it cannot go on. "
            f"To repeat the run in a new folder, use config={folder.config}"
        )
    linked = compose.part("env", values).settings.linked_keys
    moved = {f"env.{key}" for key in folder.links.read()} & given.keys()
    stored = compose.check(values | {key: given[key] for key in moved})
    folder.links.refuse_if_changed(stored.env, linked)
    config = compose.check(values | given)
    _refuse_changes(stored, config, given)
    horizon = _horizon_if_unedited(folder, stored)
    if folder.checkpoints.steps() and (others := set(logged.get("seed", ())) - set(stored.train.seed_values)):
        raise InputError(f"{folder.path} has trained seed {min(others)}, and its config.yaml has other seeds.")
    if config.train.horizon != horizon:
        config = replace(config, train=config.train.model_copy(update={"schedule_steps": horizon}))
    reached = max(folder.checkpoints.steps(), default=0)
    if reached and config.train.steps <= reached - config.algo.settings.steps_per_iteration:
        raise InputError(f"steps={config.train.steps} is behind this run, which has reached step {reached}.")
    return config


def _refuse_changes(stored: Config, config: Config, given: Values) -> None:
    before = sources.flatten(stored.as_dict())
    after = sources.flatten(config.as_dict())
    for key in given:
        if key not in FREE_ON_RESUME and (key not in before or before[key] != after[key]):
            was = f" from {before[key]} to {after[key]}" if key in before else ""
            raise InputError(f"{key.removesuffix('.name')} cannot change{was} on resume; {ADVICE}")


def _horizon_if_unedited(folder: RunFolder, stored: Config) -> int:
    """The length of the schedules. Raises InputError if config.yaml or an input is not what trained the checkpoint."""
    trained = folder.checkpoints.settings()
    now = fingerprints.of_training(stored)
    if stored.train.schedule_steps is None:  # so it follows `steps`, which may be edited
        del now["schedule_steps"]
    for key, text in now.items():
        if trained.get(key, text) != text:
            raise InputError(
                f"{folder.path} was trained with {key.removesuffix('.name')}={trained[key]}, and now has {text}. "
                f"Restore that, since it cannot change on resume; {ADVICE}"
            )
    return int(trained.get("schedule_steps", stored.train.horizon))
