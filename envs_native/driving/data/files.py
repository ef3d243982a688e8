"""Finding and unpickling ScenarioNet files, without running any code that they name."""

import io
import pickle
from collections import OrderedDict, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy._core.multiarray import scalar
from numpy._core.numeric import _frombuffer  # type: ignore[attr-defined]

from envs_native.settings import InputError, read_bytes

MAX_FILE_BYTES = 200_000_000
MAX_SCENES = 1_000_000
SUMMARY = "dataset_summary.pkl"
MAPPING = "dataset_mapping.pkl"
NAMES = "sd_*.pkl or NUMBER.pkl"  # the files that MetaDrive takes for scenes


def _blank_array(*_: object) -> np.ndarray:
    """What numpy's own pickles begin an array with. Its shape and bytes follow, so none is allocated on trust."""
    return np.empty(0)


_ALLOWED = {
    "numpy._core.multiarray._reconstruct": _blank_array,
    "numpy._core.multiarray.scalar": scalar,
    "numpy._core.numeric._frombuffer": _frombuffer,
    "numpy.ndarray": "ndarray",  # only ever an argument of _reconstruct, so it need not be callable
    "numpy.dtype": np.dtype,
    "collections.defaultdict": defaultdict,
    "collections.OrderedDict": OrderedDict,
    "metadrive.scenario.scenario_description.ScenarioDescription": dict,  # which it is, with some methods
    **{f"builtins.{kind.__name__}": kind for kind in (int, float, bool, list, tuple, dict, set, frozenset)},
}


class _Refused(Exception):
    pass


class _Unpickler(pickle._Unpickler):
    """The Python unpickler. The C one sizes its memo by an index in the file, so one bad bit can cost gigabytes."""

    def find_class(self, module: str, name: str) -> object:
        spelled = f"{module}.{name}".replace("numpy.core.", "numpy._core.")
        if spelled not in _ALLOWED:
            raise _Refused(f"{module}.{name}")
        return _ALLOWED[spelled]


def read_pickle(path: Path) -> dict[Any, Any]:
    """The dict in a file that holds only plain values and numpy arrays."""
    data = read_bytes(path, MAX_FILE_BYTES)
    try:
        content = _Unpickler(io.BytesIO(data)).load()
    except _Refused as error:
        raise InputError(
            f"{path}: it names {str(error)[:100]!r}, which is refused. "
            "A scenario may hold only plain values and numpy arrays, pickled with protocol 3 or later."
        ) from None
    except Exception as error:  # damaged bytes can make pickle or numpy raise nearly anything
        cause = "it ends too soon" if isinstance(error, EOFError) else f"{type(error).__name__}: {str(error)[:100]}"
        raise InputError(f"{path}: this is damaged, or is no pickle ({cause}).") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: this is no ScenarioNet file: it holds a {type(content).__name__}, not a dict.")
    return content


def _scene_names(folder: Path) -> list[str]:
    return [path.name for path in folder.glob("*.pkl") if path.name.startswith("sd_") or path.stem.isdecimal()]


def _order(name: object) -> tuple[float, str]:
    """Numbered files by their number, and then the others by name."""
    stem = str(name).removesuffix(".pkl")
    return int(stem) if stem.isdecimal() else np.inf, str(name)


def scene_files(dataset: Path) -> list[Path]:
    """The scenes of a dataset, in its order. `dataset` is a folder, or one scene's file."""
    if dataset.is_file():
        return [dataset]
    if not dataset.is_dir():
        raise InputError(f"{dataset}: there is no such folder.")
    folders = read_pickle(dataset / MAPPING) if (dataset / MAPPING).exists() else {}
    if (dataset / SUMMARY).exists():
        if not (names := list(read_pickle(dataset / SUMMARY))):
            raise InputError(f"{dataset / SUMMARY} lists no scenes. Without it, all {NAMES} would be read.")
    else:
        names = sorted({*folders, *_scene_names(dataset)}, key=_order)
    if not names:
        raise InputError(f"{dataset} holds no scenes: expected files named {NAMES}, or a {SUMMARY} that lists them.")
    if len(names) > MAX_SCENES:
        raise InputError(f"{dataset} holds {len(names):,} scenes, and the limit is {MAX_SCENES:,}. Use a part of it.")
    if not all(isinstance(text, str) for text in (*names, *folders.values())):
        raise InputError(f"{dataset}: {SUMMARY} and {MAPPING} should name files and folders, as text.")
    return [dataset / folders.get(name, "") / name for name in names]
