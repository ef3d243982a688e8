"""A user's own flax module, named as module:Class, as the torso of a learner's network."""

from importlib import import_module
from typing import Annotated, Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from pydantic import BeforeValidator, Field

from envs_native.settings import InputError
from jaxmarl_lab.networks.layers import Linear
from jaxmarl_lab.targets import target_of

CLASS_NAME = r"\w+(\.\w+)*:\w+"

Named = BeforeValidator(lambda value: target_of(value) if isinstance(value, type) else value)
"""From Python, the class itself may stand for its name."""
TorsoName = Annotated[str, Field(pattern=f"^{CLASS_NAME}$"), Named]


def load_torso(name: str | None, recurrent: bool = False) -> Any:
    """The class that `algo.network` names, or None for one of ours. `recurrent` says that the learner has a memory."""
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
        raise InputError(
            f"algo.network={name} is built with no arguments, so give its fields defaults: {error}."
        ) from None
    return torso


def is_cell(torso: Any) -> bool:
    return torso is not None and issubclass(torso, nn.RNNCellBase)


def first_carry(cell: Any, agents: int) -> Any:
    """A cell's memory at the start of an episode; every leaf is [agents, ...]."""
    return cell(parent=None).initialize_carry(jax.random.key(0), (agents, 1))


class Torso(nn.Module):
    """Runs the user's module from [..., F] to [..., W]. With `agents`, each row of axis -2 has weights of its own."""

    module: Any
    agents: int = 0

    @nn.compact
    def __call__(self, features: Array, carry: Any = None, first: Array | None = None) -> Any:
        """A cell takes `features` [T, copies, agents, F], its `carry`, and where episodes begin, `first` [T, copies].

        It returns its carry after each step, and its outputs.
        """
        module = self.module
        if self.agents:
            axis = 1 if is_cell(module) else features.ndim - 2
            module = nn.vmap(module, {"params": 0}, {"params": True}, axis, axis)
        own = module(name="own")
        result = own(features) if first is None else self._unroll(own, carry, features, first)
        outputs = result if first is None else result[1]
        if self.is_initializing():
            self._check(features, outputs)
        return result

    def _unroll(self, cell: nn.Module, carry: Any, features: Array, first: Array) -> tuple[Any, Array]:
        blank = first_carry(self.module, features.shape[-2])

        def step(cell: Any, carry: Any, now: tuple[Array, Array]) -> tuple[Any, tuple[Any, Array]]:
            def restarted(new: Array, old: Array) -> Array:
                return jnp.where(now[1].reshape(-1, *[1] * new.ndim), new, old)

            carry, outputs = cell(jax.tree.map(restarted, blank, carry), now[0])
            return carry, (carry, outputs)

        return nn.scan(step, variable_broadcast="params", split_rngs={"params": False})(cell, carry, (features, first))[
            1
        ]

    def _check(self, features: Array, outputs: Any) -> None:
        name = f"algo.network={self.module.__name__}"
        if jnp.shape(outputs)[:-1] != features.shape[:-1]:
            raise InputError(f"{name} should map [..., F] to [..., W], not {features.shape} to {jnp.shape(outputs)}.")
        if others := self.variables.keys() - {"params"}:
            raise InputError(f"{name} keeps {min(others)}, and only params are supported. Use LayerNorm for BatchNorm.")


class WithHead(nn.Module):
    """A user's module, and a linear head that starts at zero."""

    module: Any
    outputs: int

    @nn.compact
    def __call__(self, features: Array) -> Array:
        return Linear(self.outputs, starts_at_zero=True, name="head")(Torso(self.module, name="torso")(features))
