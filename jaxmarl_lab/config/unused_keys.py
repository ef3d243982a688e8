"""A key that the user chose is never accepted and then ignored."""

from collections.abc import Collection, Mapping

from envs_native import InputError
from envs_native.settings import user_path
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.config import sources
from jaxmarl_lab.config.schema import Config, Part
from jaxmarl_lab.config.sources import Values


def chosen(given: Values, config: Config) -> Values:
    """The keys that the user chose, on the command line or in the file under `config`. None may be overruled.

    A run's config.yaml lists every key. Of those only the numbers of episodes count, unless the data is another.
    """
    if given.get("config") is None:
        return given
    file = sources.read_file(user_path(given["config"]))
    if not file.of_run:
        return file.values | given
    if any(f"env.{key}" in given for key in config.env.settings.data_keys):
        return given
    return {key: file.values[key] for key in ("episodes", "validation_episodes") if key in file.values} | given


def find(keys: Collection[str], env: Part, algorithm: Algorithm | None = None) -> dict[str, str]:
    """Those of `keys` that have no effect, each with what it needs. A user's algorithm may read any key of its own."""
    needs = {f"env.{key}": need for key, need in env.settings.unused().items()}
    is_ours = type(algorithm).__module__.startswith("jaxmarl_lab.")
    imitates = bool(algorithm and (algorithm.imitates or not is_ours))
    practises = bool(algorithm and (algorithm.practises or not is_ours))
    for served, own, need in (
        (algorithm, env.settings.training_keys, "training"),
        (imitates or practises, env.settings.imitation_keys, "training by imitation or through a model"),
        (imitates, env.settings.expert_keys, "an algorithm that learns from demonstrations"),
        (practises, env.settings.practice_keys, "an algorithm that plays practice episodes"),
    ):
        needs |= {f"env.{key}": need for key in own if not served}
    if algorithm and is_ours and any(key.startswith("algo.") and key != "algo.name" for key in keys):
        needs |= {f"algo.{key}": need for key, need in algorithm.unused().items()}
    return {key: needs[key] for key in keys if key in needs}


def refuse(needs: Mapping[str, str]) -> None:
    if needs:
        raise InputError(" ".join(f"{key} has no effect here: it needs {need}." for key, need in needs.items()))
