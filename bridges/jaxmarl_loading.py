"""Making the env of the jaxmarl package that `env.id` names, from arguments that a command line can hold."""

import difflib
import io
import sys
from collections.abc import Collection, Mapping
from functools import partial
from importlib import import_module
from types import ModuleType

from bridges.aliases import ExternalEnv, Kwargs
from bridges.jaxmarl_metadata import BRAX, SMAX, STORM
from bridges.kwargs import unread_argument
from bridges.storm import Storm
from envs_native.settings import InputError, require

SET_BY_A_MAP = ("num_allies", "num_enemies", "smacv2_position_generation", "smacv2_unit_type_generation")
WORDS = {"act_type": ("Continuous", "Discrete"), "attack_mode": ("closest", "random")}  # others pass for the first


def imported(module: str) -> ModuleType:
    """Importing jaxmarl prints, and resets sys.stdout and sys.stderr to the process's own. This undoes both."""
    require("jaxmarl", "smax")
    streams = {name: getattr(sys, name) for name in ("stdout", "stderr", "__stdout__")}
    vars(sys).update(dict.fromkeys(("stdout", "__stdout__"), io.StringIO()))
    try:
        return import_module(module)
    finally:
        vars(sys).update(streams)


def refuse_unknown(key: str, name: object, known: Collection[str]) -> None:
    if not isinstance(name, str) or name not in known:
        like = difflib.get_close_matches(str(name), list(known), 1)
        hint = f"Did you mean {like[0]}?" if like else f"Choose from {', '.join(known)}."
        raise InputError(f"There is no {key}={name}. {hint}")


def smax_maps() -> Mapping[str, object]:
    return imported("jaxmarl.environments.smax.smax_env").MAP_NAME_TO_SCENARIO


def load(name: str, kwargs: Kwargs, grids: bool = False) -> ExternalEnv:
    """Raises InputError for an argument that would have no effect, and whatever jaxmarl raises for a bad one."""
    if name == "LearnedPolicyEnemySMAX":
        raise InputError(
            f"env.id={name} needs the enemy's network and weights, which env.kwargs cannot hold. "
            "To train both sides, use env.id=SMAX."
        )
    for key in kwargs.keys() & WORDS.keys():
        refuse_unknown(f"env.kwargs.{key}", kwargs[key], WORDS[key])
    if ignored := [key for key in _ignored(name, kwargs) if key in kwargs]:
        raise InputError(f"jaxmarl's {name} ignores env.kwargs.{ignored[0]} with these settings. Leave it out.")
    if name == "jaxnav":  # which prints its discrete actions whenever it is traced
        vars(imported("jaxmarl.environments.jaxnav.jaxnav_env"))["print"] = lambda *values: None
    arguments = _arguments(name, kwargs)
    make = partial(imported("jaxmarl").make, name)
    env = make(**arguments)
    constructors = [vars(kind)["__init__"] for kind in type(env).__mro__ if "__init__" in vars(kind)]
    if reason := unread_argument(make, arguments, constructors):
        raise InputError(f"jaxmarl's {name} cannot be used with env.kwargs={kwargs}: {reason}")
    return Storm(env, grids) if name in STORM else env


def _ignored(name: str, kwargs: Kwargs) -> tuple[str, ...]:
    """Arguments that the env has, and that change nothing."""
    if name in SMAX and kwargs.get("scenario"):
        return SET_BY_A_MAP
    if name == "jaxnav":
        return ("info_by_agent", "lambda_range") if kwargs.get("fixed_lambda", True) else ("info_by_agent",)
    return ("cnn", "fixed_coin_location") if name == "storm_np" else ()


def _arguments(name: str, kwargs: Kwargs) -> Kwargs:
    """With layouts and scenarios in place of their names."""
    envs = imported("jaxmarl.environments")
    if name in BRAX:
        return {"auto_reset": False, **kwargs}  # which would hide an episode's last observation
    layouts = {"overcooked": envs.overcooked_layouts, "overcooked_v2": envs.overcooked_v2_layouts}
    key = "scenario" if name in SMAX else "layout"
    named = smax_maps() if name in SMAX else layouts.get(name)
    if named is None or kwargs.get(key) is None:
        return dict(kwargs)
    refuse_unknown(f"env.kwargs.{key}", kwargs[key], named)
    return {**kwargs, key: named[kwargs[key]]}
