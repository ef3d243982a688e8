"""A policy that was trained with jaxmarl_lab. It needs jax and flatbuffers, and the files policy.* beside this one.

    policy = Policy()
    memory = policy.init()  # at the start of each episode
    memory, action = policy.act(memory, features=...)

policy.json gives the shape and the meaning of each input. One call serves all agents of one env; for a batch of
envs use jax.lax.map, since an exported function cannot be vmapped.
"""

import json
from pathlib import Path
from typing import Any

import jax
import jax.export
import numpy as np


class Policy:
    def __init__(self, folder: str | Path = Path(__file__).parent) -> None:
        self.about = json.loads(Path(folder, "policy.json").read_text("utf-8"))
        self._init, self._act = (
            jax.jit(jax.export.deserialize(bytearray(Path(folder, f"policy.{name}.jaxexport").read_bytes())).call)
            for name in ("init", "act")
        )

    def init(self, seed: int = 0) -> Any:
        """The memory at the start of an episode. `seed` matters only to a policy that draws."""
        key, init_key = jax.random.split(jax.random.key(seed))
        return key, self._init(jax.random.key_data(init_key))

    def act(self, memory: Any, **inputs: Any) -> tuple[Any, Any]:
        """The new memory, and an action for each agent. It takes any field of the env's TimeStep."""
        key, act_key = jax.random.split(memory[0])
        if unknown := inputs.keys() - self.about["inputs"].keys() - set(self.about["ignored"]):
            raise ValueError(f"There is no input {min(unknown)}. This policy reads {', '.join(self.about['inputs'])}.")
        arrays = {}
        for name, wanted in self.about["inputs"].items():
            if name not in inputs and "default" not in wanted:
                raise ValueError(f"This policy needs {name}, of shape {wanted['shape']}: {wanted['meaning']}.")
            value = inputs[name] if name in inputs else np.full(wanted["shape"], wanted["default"])
            arrays[name] = jax.numpy.asarray(value, wanted["dtype"])
            if list(arrays[name].shape) != wanted["shape"]:
                raise ValueError(f"{name} should have shape {wanted['shape']}, not {list(arrays[name].shape)}.")
        carry, action = self._act(jax.random.key_data(act_key), memory[1], arrays)
        return (key, carry), action
