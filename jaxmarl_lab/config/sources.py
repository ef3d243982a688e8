"""Where values come from: our presets, a user's file, and overrides. Each gives a flat dict of dotted keys."""

import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from omegaconf import OmegaConf

from envs_native.settings import InputError, read_text
from jaxmarl_lab.config.migrations import FORMAT, migrate
from jaxmarl_lab.registry import ALGORITHMS, CUSTOM, SECTIONS, task_of
from jaxmarl_lab.targets import target_of

RECORD_KEYS = ("format", "versions")  # what a run's config.yaml holds besides settings
MAX_FILE_BYTES = 200_000
MAX_VALUES = 100_000  # in a file, once its aliases are written out

Values = dict[str, Any]


class FileText(str):
    """A value from a YAML file. If it turns out to be a path, it is relative to the file's folder."""

    folder: Path
    quoted: bool


def flatten(values: Mapping[str, Any]) -> Values:
    """Nested sections to dotted keys. `algo: dgn` and `algo: {name: dgn}` both give algo.name; a class is custom."""
    flat: Values = {}
    for key, value in values.items():
        if key not in SECTIONS:
            entries = {str(key): value}
        elif isinstance(value, type):
            entries = {f"{key}.name": CUSTOM, f"{key}.target": target_of(value)}
        elif isinstance(value, Mapping):
            entries = {f"{key}.{inner}": item for inner, item in value.items()}
        else:
            entries = {} if value in (None, "") else {f"{key}.name": value}
        if twice := flat.keys() & entries.keys():
            raise InputError(f"{min(twice)} is given twice.")
        flat |= entries
    return flat


def presets(algo: str, env: str, given: Mapping[str, Any] | None = None) -> Values:
    """configs/env/ENV.yaml, family/FAMILY-TASK.yaml, algo/ALGO.yaml, then pair/ALGO-TASK.yaml, as far as they exist.

    TASK is the env's name, or the task that the registry lists for its env.id. With hardware=gpu among `given`,
    gpu/ALGO-TASK.yaml follows. Last come their sections under `when`, in order. Each is named by one KEY=VALUE or
    several, which must be given or have been set before it.
    """
    package = Path(__file__).resolve().parents[1]
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"  # wheel or clone
    given = given or {}
    task = task_of(env, given.get("env.id"))
    names = [f"env/{env}", f"family/{ALGORITHMS[algo].family}-{task}", f"algo/{algo}", f"pair/{algo}-{task}"]
    if given.get("hardware") == "gpu":
        names.append(f"gpu/{algo}-{task}")
    plain: Any = OmegaConf.to_container(OmegaConf.merge(*(_preset(folder / f"{name}.yaml") for name in names)))
    cases = plain.pop("when", {})
    values = flatten(plain)
    for conditions, section in cases.items():
        holding = {f"{key}={value}".lower() for key, value in {**values, **given}.items()}
        values |= flatten(section) if holding.issuperset(conditions.lower().split()) else {}
    return values


def _preset(path: Path) -> Any:
    """It holds what differs from the defaults, or from the preset beside it that it `extends`."""
    own: Any = OmegaConf.load(path) if path.is_file() else OmegaConf.create()
    return OmegaConf.merge(_preset(path.with_stem(own.pop("extends"))), own) if "extends" in own else own


class File(NamedTuple):
    values: Values
    of_run: bool  # a run wrote it, so it lists every key, and not just those that somebody chose


def read_file(path: Path) -> File:
    """A user's preset or a run's config.yaml. Scalars stay text until the type of their key is known."""
    folder = path.absolute().parent

    class Loader(yaml.BaseLoader):
        def construct_scalar(self, node: Any) -> FileText:
            text = FileText(super().construct_scalar(node))
            text.folder = folder
            text.quoted = bool(node.style)
            return text

        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            seen = set()
            for key, _ in node.value:
                if str(key.value) in seen:
                    raise InputError(f"{path}: line {key.start_mark.line + 1} repeats the key {key.value}.")
                seen.add(str(key.value))
            return super().construct_mapping(node, deep)

    try:
        content = yaml.load(read_text(path, MAX_FILE_BYTES), Loader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" on line {mark.line + 1}" if mark else ""
        raise InputError(f"{path}: not valid YAML{place}: {getattr(error, 'problem', error)}.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected lines of `key: value`, such as `algo: dgn`.")
    if next(itertools.islice(_nodes(content), MAX_VALUES, None), None) is not None:
        raise InputError(f"{path}: its aliases (*name) stand for more than the limit of {MAX_VALUES:,} values.")
    for key in content.keys() & {"config", "resume"}:
        raise InputError(f"{path}: {key} belongs on the command line, not in a file.")
    written = content.get("format", str(FORMAT))
    if written not in map(str, range(1, FORMAT + 1)):
        raise InputError(f"{path} has format {written}, and this version reads 1 to {FORMAT}. Upgrade jaxmarl_lab.")
    values = flatten({key: value for key, value in content.items() if key not in RECORD_KEYS})
    of_run = all(key in content for key in RECORD_KEYS)
    return File(migrate(values, int(written)) if of_run else values, of_run)


def _nodes(content: Any) -> Iterator[Any]:
    waiting = [content]
    while waiting:
        yield (node := waiting.pop())
        waiting.extend(node.values() if isinstance(node, dict) else node if isinstance(node, list) else ())
