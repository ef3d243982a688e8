"""Multi-agent reinforcement learning in pure JAX."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from envs_native import InputError
    from jaxmarl_lab import losses
    from jaxmarl_lab.config.building import make_algorithm, make_env
    from jaxmarl_lab.evaluation.trajectories import Episode
    from jaxmarl_lab.reports.writing import compare
    from jaxmarl_lab.runs.run import Policy, Run, load
    from jaxmarl_lab.training.best_response import best_response
    from jaxmarl_lab.training.launch import fit
    from jaxmarl_lab.training.pure import TrainResult, make_train
    from jaxmarl_lab.training.search import SearchResult, search
    from jaxmarl_lab.training.sweeps import sweep

__all__ = [
    "Episode",
    "InputError",
    "Policy",
    "Run",
    "SearchResult",
    "TrainResult",
    "best_response",
    "compare",
    "fit",
    "load",
    "losses",
    "make_algorithm",
    "make_env",
    "make_train",
    "search",
    "sweep",
]

# Imported on first use, so that a notebook which wants a loss does not wait for Hydra, Orbax and matplotlib.
_HOMES = {
    "Episode": "jaxmarl_lab.evaluation.trajectories",
    "InputError": "envs_native",
    "Policy": "jaxmarl_lab.runs.run",
    "Run": "jaxmarl_lab.runs.run",
    "SearchResult": "jaxmarl_lab.training.search",
    "TrainResult": "jaxmarl_lab.training.pure",
    "best_response": "jaxmarl_lab.training.best_response",
    "compare": "jaxmarl_lab.reports.writing",
    "fit": "jaxmarl_lab.training.launch",
    "load": "jaxmarl_lab.runs.run",
    "make_algorithm": "jaxmarl_lab.config.building",
    "make_env": "jaxmarl_lab.config.building",
    "make_train": "jaxmarl_lab.training.pure",
    "search": "jaxmarl_lab.training.search",
    "sweep": "jaxmarl_lab.training.sweeps",
}


def __getattr__(name: str) -> Any:
    if name == "losses":
        return import_module("jaxmarl_lab.losses")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
