"""Names for the objects of other libraries, which share no base class. Workers import this, so it has no JAX."""

from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias

AgentID: TypeAlias = Hashable
ExternalEnv: TypeAlias = Any  # of jaxmarl or PettingZoo
ExternalState: TypeAlias = Any  # of a jaxmarl env
Space: TypeAlias = Any  # gymnasium's or jaxmarl's
SpaceValue: TypeAlias = Any  # an element of a space: a number, an array, or a tuple or dict of them
Message: TypeAlias = Any  # anything that can be pickled to or from a worker
HostArray: TypeAlias = Any  # a numpy array on the host, and a JAX array in traced code
Kwargs: TypeAlias = Mapping[str, Any]
