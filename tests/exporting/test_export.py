"""Exported policies act as the originals do, without this project."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from jaxmarl_lab import export
from jaxmarl_lab.config import building, compose
from jaxmarl_lab.exporting.artefacts import write_policy
from jaxmarl_lab.runtime import compiling
from jaxmarl_lab.trees import named_leaves

WITHOUT_US = """
import sys
sys.modules.update(dict.fromkeys(["jaxmarl_lab", "envs_native", "bridges", "flax", "optax"]))
sys.path.insert(0, "out")
import numpy as np
from policy import Policy
policy = Policy()
print(policy.act(policy.init(), **np.load("inputs.npz"))[1].tolist())
"""


def inputs_of(timestep):
    return {name.removeprefix("obs_"): leaf for name, leaf in named_leaves(timestep, "_").items()}


def test_the_command_writes_a_policy_that_acts_where_the_project_cannot_be_imported(trained):
    assert export.main([f"run={trained.path}", "out=out", "seed=6", "checkpoint=latest", "env.num_aircraft=9"]) == 0
    about = json.loads(Path("out/policy.json").read_text())
    assert (about["seed"], about["inputs"]["features"]["shape"][0], "reward" in about["inputs"]) == (6, 9, False)
    env = building.make_env("airspace", num_aircraft=9, size=40)
    policy, key = trained.policy(6, "latest", env), jax.random.key(0)
    np.testing.assert_array_equal(
        np.load("out/policy.npz")["params/head/kernel"], policy.params["params"]["head"]["kernel"]
    )
    timestep = jax.jit(env.reset)(key)[1]
    features = 9 * np.random.default_rng(0).normal(size=timestep.obs.features.shape).astype(np.float32)
    timestep = timestep._replace(obs=timestep.obs._replace(features=features))
    np.savez("inputs.npz", **inputs_of(timestep))
    action = json.loads(subprocess.check_output([sys.executable, "-c", WITHOUT_US]))
    assert action == jax.jit(policy)(key, policy.init(key), timestep)[1].tolist() and len(set(action)) > 1
    assert export.main([f"run={trained.path}", "out=out"]) == 2
    assert export.main([f"run={trained.path}", "out=other", "refine=3"]) == 2 and not Path("other").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "values",
    [
        {"algo.name": "maven", "algo.network": "gru", "algo.actions": "sampled"},
        {"algo.name": "g2anet"},
        {"algo.name": "maddpg"},
        {"algo.name": "link_pg"},
        {"algo.name": "selfplay", "env.name": "custom", "env.target": "tests.probes:Outguess"},
        {"algo.name": "magail", "env.synthetic_scenes": 1, "env.max_cars": 4},
    ],
    ids=lambda values: values["algo.name"],
)
def test_every_family_exports_with_its_memory_and_its_draws(values):
    config = compose.compose(values)
    env = building.build_env(config.env, {})[0]
    algorithm, rng = building.build_algorithm(config.algo, env, config.env.name), np.random.default_rng(0)
    shapes = jax.eval_shape(algorithm.init_params, jax.random.key(0))
    params = jax.tree.map(lambda like: rng.normal(0, 0.1, like.shape).astype(like.dtype), shapes)
    if "moments" in params:
        params["moments"] = jax.tree.map(lambda leaf: np.abs(leaf) + 1, params["moments"])
    write_policy(algorithm, params, Path.cwd(), {})
    exported = runpy.run_path(str(Path("policy.py").absolute()))["Policy"]()
    key, init_key = jax.random.split(jax.random.key(4))
    carry, memory, act = algorithm.initial_carry(init_key), exported.init(4), compiling.jit(algorithm.act, hot=False)
    # Numbers from 0 to 1, masks that are all true and indices of 0, which spares compiling the env.
    timestep = jax.tree.map(lambda like: rng.random(like.shape).astype(like.dtype), jax.eval_shape(env.reset, key)[1])
    for _ in range(3):
        key, act_key = jax.random.split(key)
        carry, expected = act(params, act_key, carry, timestep)
        memory, action = exported.act(memory, **inputs_of(timestep))
        np.testing.assert_allclose(action, expected, atol=1e-4)
    with pytest.raises(ValueError, match="no input actng"):
        exported.act(memory, **inputs_of(timestep), actng=timestep.acting)
    with pytest.raises(ValueError, match="features should have shape"):
        exported.act(memory, **inputs_of(timestep) | {"features": np.zeros(1)})
