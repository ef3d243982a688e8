"""A user's own flax module, named as module:Class, as the torso of a learner's network."""

import inspect
from importlib import import_module
from typing import Annotated, Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import errors
from jax import Array
from pydantic import BeforeValidator, Field

from envs_native.settings import InputError
from jaxmarl_lab.targets import target_of
from jaxmarl_lab.trees import Hidden, PyTree

CLASS_NAME = r"\w+(\.\w+)*:\w+"

Named = BeforeValidator(lambda value: target_of(value) if isinstance(value, type) else value)
"""From Python, the class itself may stand for its name."""
TorsoName = Annotated[str, Field(pattern=f"^{CLASS_NAME}$"), Named]
TorsoClass = type[nn.Module]


def load_torso(name: str | None, recurrent: bool = False) -> TorsoClass | None:
    """The class that `algo.network` names, or None for one of ours. `recurrent` says that it may be a cell."""
    module, colon, attribute = (name or "").partition(":")
    if not colon:
        return None
    try:
        torso = getattr(import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise InputError(f"algo.network={name} cannot be imported: {error}.") from None
    if not (isinstance(torso, type) and issubclass(torso, nn.Module)):
        raise InputError(f"algo.network={name} should be a subclass of flax.linen.Module.")
    if is_cell(torso) and not recurrent:
        raise InputError(f"algo.network={name} is recurrent, and this algorithm learns from single steps.")
    try:
        torso(parent=None)
    except TypeError as error:
        advice = "is built with no arguments, so give its fields defaults"
        raise InputError(f"algo.network={name} {advice}: {error}.") from None
    return torso


def is_cell(torso: TorsoClass | None) -> bool:
    return torso is not None and issubclass(torso, nn.RNNCellBase)


def first_carry(cell: TorsoClass, agents: int) -> Hidden:
    """A cell's carry at the start of an episode; every leaf is [agents, ...]."""
    return cell(parent=None).initialize_carry(jax.random.key(0), (agents, 1))


class Torso(nn.Module):
    """Runs the user's module from [..., F] to [..., W]. With `agents`, each row of axis -2 has weights of its own."""

    module: TorsoClass
    agents: int = 0

    @nn.compact
    def __call__(
        self, features: Array, present: Array | None, carry: Hidden = None, first: Array | None = None
    ) -> PyTree:
        """A cell takes `features` [T, copies, agents, F], its `carry`, and where episodes begin, `first` [T, copies].

        It returns its carry after each step, and its outputs.
        """
        training = False
        if self.is_initializing():
            _check(self.module, *([features] if first is None else [carry, features[0]]))
        else:
            training = any(self.is_mutable_collection(name) for name in self.variables)
        if training and present is not None:
            pad = jax.vmap(_padded_with_others, (-2, -1), -2) if self.agents else _padded_with_others
            features = pad(features, present)

        def call(own: nn.Module, *arguments: PyTree) -> PyTree:
            return own(*arguments, **_mode(self.module, training))

        if self.agents:
            axis = features.ndim - 2 if first is None else 1
            call = nn.vmap(call, {True: 0}, {"params": True}, axis, axis)
        if first is None:
            return call(self.module(name="own"), features)
        blank = first_carry(self.module, features.shape[-2])

        def step(cell: nn.Module, carry: Hidden, now: tuple[Array, Array]) -> tuple[Hidden, tuple[Hidden, Array]]:
            features, first = now
            carry = jax.tree.map(lambda new, old: jnp.where(first.reshape(-1, *[1] * new.ndim), new, old), blank, carry)
            carry, outputs = call(cell, carry, features)
            return carry, (carry, outputs)

        unroll = nn.scan(step, variable_broadcast="params", split_rngs={"params": False})
        return unroll(self.module(name="own"), carry, (features, first))[1]


def _padded_with_others(features: Array, present: Array) -> Array:
    """The rows of the absent become copies of present ones, or their zeros would enter the batch statistics."""
    rows = features.reshape(-1, features.shape[-1])
    present = present.reshape(-1)
    (donors,) = jnp.nonzero(present, size=len(rows))
    donated = rows[donors[jnp.cumsum(~present) % jnp.maximum(present.sum(), 1)]]
    return jnp.where(present[:, None], rows, donated).reshape(features.shape)


def _mode(torso: TorsoClass, training: bool) -> dict[str, Any]:
    return dict.fromkeys(inspect.signature(torso.__call__).parameters.keys() & {"train", "training"}, training)


def _check(torso: TorsoClass, *arguments: PyTree) -> None:
    """Trace the module alone, as it will act and as it will learn."""
    name = f"algo.network={torso.__name__}"
    module = torso(parent=None)

    def trial(*arguments: PyTree) -> tuple[PyTree, PyTree]:
        variables = module.init(jax.random.key(0), *arguments, **_mode(torso, False))
        module.apply(variables, *arguments, mutable=True, **_mode(torso, True))
        return variables, module.apply(variables, *arguments, **_mode(torso, False))

    try:
        variables, result = jax.eval_shape(trial, *arguments)
    except errors.InvalidRngError:
        raise InputError(f"{name} draws random numbers, as dropout does, and is given no key.") from None
    except errors.ModifyScopeVariableError:
        advice = "Let it take `train`, and give BatchNorm use_running_average=not train"
        raise InputError(f"{name} changes its variables while it acts. {advice}.") from None
    given = arguments[-1].shape
    found = getattr(result[1] if is_cell(torso) else result, "shape", ())
    if found[:-1] != given[:-1]:
        raise InputError(f"{name} should map [..., F] to [..., W], not {given} to {found}.")
    if is_cell(torso) and (others := variables.keys() - {"params"}):
        raise InputError(f"{name} keeps {min(others)}, which a recurrent cell cannot. Use LayerNorm.")
    if not all(jnp.issubdtype(leaf.dtype, jnp.floating) for leaf in jax.tree.leaves(variables)):
        raise InputError(f"{name} has a variable of whole numbers. Keep it as a float.")
