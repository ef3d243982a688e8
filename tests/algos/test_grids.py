"""Every kind of learner on an env that shows a grid, and no features."""

import jax
import numpy as np
import pytest

import jaxmarl_lab
from envs_native.api import team_step
from jaxmarl_lab.algos import Observer
from jaxmarl_lab.networks.convolutions import Convolutions
from jaxmarl_lab.runs.run import Policy
from tests import probes
from tests.algos.helpers import KEY, build, mean_return, train


def test_a_grids_layers_are_convolutions_of_stride_one():
    grid = jax.random.normal(KEY, (2, 4, 5, 3))
    network = Convolutions((6, 7), grid=True)
    params = jax.jit(network.init)(KEY, grid)
    first, second = (layer["kernel"] for layer in params["params"].values())
    axes = ("NHWC", "HWIO", "NHWC")
    embedded = jax.nn.relu(grid @ first)
    expected = jax.lax.conv_general_dilated(embedded, second.reshape(3, 3, 6, 7), (1, 1), "SAME", None, None, axes)
    np.testing.assert_allclose(jax.jit(network.apply)(params, grid), jax.nn.relu(expected).reshape(2, -1), atol=1e-5)


def test_a_view_keeps_the_bytes_and_stands_in_for_the_state_and_for_the_features():
    env = probes.Cells()
    observer = Observer(env=env, flatten_image=True)
    view = observer.view(None, observer.initial_carry(), team_step(env.observation(0)))
    inputs = observer.inputs(view)
    assert (view.image.dtype, view.features.size, inputs.image) == (np.uint8, 0, None)
    assert inputs.features.tolist() == [[0, 1] + [0] * 10] * 2
    np.testing.assert_allclose(view.state, ([0, np.log(21)] + [0] * 10) * 2, rtol=1e-6)


def test_a_policy_refuses_a_grid_of_another_shape():
    env = probes.Cells()
    obs = env.observation(0)
    with pytest.raises(jaxmarl_lab.InputError, match=r"image of shape \(2, 3, 2\), not \(1, 3, 2\)"):
        Policy(build("ippo", env), None)(KEY, None, team_step(obs._replace(image=obs.image[:, :1])))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [("ippo", {"network": "mlp", "channels": [4], "minibatches": 1}), ("dqn", {"warmup_steps": 0, "updates": 1})],
)
def test_the_spots_column_is_learned(name, settings):
    algorithm = build(name, probes.Cells(), hidden=16, num_envs=16, rollout_steps=2, lr=0.01, **settings)
    state, _ = jax.jit(lambda: train(algorithm, 150))()
    assert mean_return(algorithm, state.params) == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mappo", "coma", "maven", "maddpg"])
def test_the_other_learners_take_it_too(name):
    algorithm = jaxmarl_lab.make_algorithm(name, probes.Cells())
    state, _ = jax.eval_shape(lambda: train(algorithm, 1))
    assert any(leaf.shape[-2:-1] in ((14,), (6 * 16,)) for leaf in jax.tree.leaves(state.params))  # reads each cell
