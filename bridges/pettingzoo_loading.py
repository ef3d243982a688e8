"""Making the PettingZoo env that `env.id` names, with the parallel API whichever it has."""

import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType

from pettingzoo.utils import conversions

from bridges.aliases import ExternalEnv, Kwargs
from bridges.kwargs import unread_argument
from bridges.pettingzoo_metadata import unwrapped
from bridges.processes import InterfaceError

BASE_PACKAGES = ("builtins", "typing", "abc", "gymnasium", "pettingzoo")  # of base classes, which read no arguments


def load(name: str, kwargs: Kwargs, check_kwargs: bool) -> ExternalEnv:
    make = _factory(name)
    env = make(**kwargs)
    if check_kwargs and (reason := unread_argument(make, kwargs, _modules_of(name, env))):
        raise InterfaceError(reason)
    if not hasattr(env, "agent_iter"):
        return env
    if getattr(env, "metadata", {}).get("is_parallelizable"):
        return conversions.aec_to_parallel(env)
    return conversions.turn_based_aec_to_parallel(env)


def takes_turns(env: ExternalEnv) -> bool:
    """A step of such an env is one move, by `env.aec_env.agent_selection`."""
    return isinstance(env, conversions.turn_based_aec_to_parallel_wrapper)


def _factory(name: str) -> Callable[..., ExternalEnv]:
    path, _, function = name.partition(":")
    try:
        module = import_module(path)
    except ModuleNotFoundError as error:
        library, _, rest = path.partition(".")
        if library != "pettingzoo" or str(error.name).startswith(library):
            raise
        family = rest.partition(".")[0]
        raise InterfaceError(f'it needs {error.name}. Install it with: pip install "pettingzoo[{family}]"') from None
    for candidate in [function] if function else ["parallel_env", "env"]:
        if callable(make := getattr(module, candidate, None)):
            return make
    raise InterfaceError(f"{path} has no function {function or 'parallel_env or env'}")


def _modules_of(name: str, env: ExternalEnv) -> list[ModuleType]:
    """The loaded modules from the packages of the env's factory and classes."""
    classes = {*type(env).__mro__, *type(unwrapped(env)).__mro__}
    homes = {name.partition(":")[0], *(kind.__module__ for kind in classes)}
    packages = {home.partition(".")[0] for home in homes} - set(BASE_PACKAGES)
    return [module for path, module in list(sys.modules.items()) if path.partition(".")[0] in packages]
