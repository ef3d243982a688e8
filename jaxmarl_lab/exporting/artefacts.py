"""Writing any policy for use without this project: its weights, and its forward pass as `jax.export` artefacts."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import jax.export
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.config.migrations import FORMAT
from jaxmarl_lab.storage.files import write_json
from jaxmarl_lab.trees import Carry, Params, is_key, named_leaves

PLATFORMS = ("cpu", "cuda")
DEFAULTS = {"present": True, "acting": True, "terminated": False, "truncated": False}
MEANINGS = {
    "features": "each agent's observation, as the env gives it",
    "action_mask": "which actions each agent has",
    "state": "the global state",
    "image": "each agent's image",
    "graph_mask": "which of each agent's slots hold a link",
    "graph_weight": "the strength of each link, 0 to 1",
    "graph_neighbours": "the agent in each slot; in an empty one, the agent itself",
    "graph_edges": "the features of each link",
    "reward": "for the step before; zero at first",
    "present": "which agents are in the world",
    "acting": "which agents act on this step",
    "terminated": "which agents have ended",
    "shaping": "the shaped reward for the step before",
    "truncated": "whether time is up",
}


def write_policy(algorithm: Algorithm, params: Params, folder: Path, about: Mapping[str, Any]) -> None:
    """The artefacts take and return only dicts and lists of plain arrays, since a loader knows none of our classes."""
    key = jax.ShapeDtypeStruct((2,), np.uint32)
    timestep = jax.eval_shape(lambda: algorithm.env.reset(jax.random.key(0))[1])
    carry, structure = jax.tree.flatten(jax.eval_shape(lambda: algorithm.initial_carry(jax.random.key(0))))
    shapes = {name.removeprefix("obs_"): like for name, like in named_leaves(timestep, "_").items()}

    def plain(carry: Carry) -> list[Array]:
        return [
            jax.random.key_data(leaf) if is_key(leaf) else leaf for leaf in map(jnp.asarray, jax.tree.leaves(carry))
        ]

    def init(key: Array) -> list[Array]:
        return plain(algorithm.initial_carry(jax.random.wrap_key_data(key)))

    def act(key: Array, memory: list[Array], inputs: dict[str, Array]) -> tuple[list[Array], Array]:
        fields = [inputs.get(name, jnp.zeros(like.shape, like.dtype)) for name, like in shapes.items()]
        memory = [
            jax.random.wrap_key_data(own) if is_key(like) else own for own, like in zip(memory, carry, strict=True)
        ]
        after, action = algorithm.act(
            jax.tree.map(jnp.asarray, params),
            jax.random.wrap_key_data(key),
            jax.tree.unflatten(structure, memory),
            jax.tree.unflatten(jax.tree.structure(timestep), fields),
        )
        return plain(after), action

    memory = jax.eval_shape(init, key)
    kept = _exported(act, key, memory, shapes).module_kept_var_idx
    read = {name: shapes[name] for at, name in enumerate(sorted(shapes), 1 + len(memory)) if at in kept}
    for name, exported in (("init", _exported(init, key)), ("act", _exported(act, key, memory, read))):
        (folder / f"policy.{name}.jaxexport").write_bytes(exported.serialize())
    np.savez(folder / "policy.npz", **named_leaves(params, "/"))
    shutil.copyfile(Path(__file__).with_name("exported_policy.py"), folder / "policy.py")
    inputs = {
        name: {"shape": like.shape, "dtype": like.dtype.name, "meaning": MEANINGS[name]}
        | ({"default": DEFAULTS[name]} if name in DEFAULTS else {})
        for name, like in read.items()
    }
    ignored = [name for name in shapes if name not in read]
    space = algorithm.env.spec.action
    action = {"kind": type(space).__name__.lower(), **{k: np.asarray(v).item() for k, v in vars(space).items()}}
    content = {"format": FORMAT, **about, "actions": algorithm.actions, "jax": jax.__version__}
    write_json(folder / "policy.json", content | {"inputs": inputs, "ignored": ignored, "action": action})


def _exported(function: Any, *arguments: Any) -> jax.export.Exported:
    return jax.export.export(jax.jit(function), platforms=PLATFORMS)(*arguments)
