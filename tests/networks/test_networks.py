from functools import cache

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from envs_native import Graph
from jaxmarl_lab.networks import MLP, GraphNetwork, fresh_params, graphs
from jaxmarl_lab.networks.gru import GRU
from jaxmarl_lab.networks.norms import BatchNorm
from tests.helpers import DATA

AGENTS = 6
seeds = st.integers(0, 2**32 - 1)


def random_input(seed, kind):
    random = np.random.default_rng(seed)
    slots = 2 if kind == "sparse" else AGENTS
    mask, neighbours = random.random((AGENTS, slots)) < 0.7, None
    if kind == "sparse":
        others = np.stack([random.permutation(np.delete(np.arange(AGENTS), agent))[:2] for agent in range(AGENTS)])
        neighbours = np.where(mask, others, np.arange(AGENTS)[:, None])
    else:
        mask &= ~np.eye(AGENTS, dtype=bool)
    edges = None if kind == "dense" else random.normal(size=(AGENTS, slots, 3))
    return jax.device_put(
        (random.normal(size=(AGENTS, 4)), Graph(mask, random.random(mask.shape) * mask, neighbours, edges))
    )


@cache
def network(kind):
    """Jitted functions for all agents at once, and for each through its own receptive field."""
    module = GraphNetwork(outputs=3, hidden=8, heads=2, layers=2)
    params = fresh_params(module, jax.random.key(0), *random_input(0, kind))

    def one(features, graph, agent):
        return module.apply(params, *graphs.focus(features, graph, agent, 2), focused=True)[0][0]

    def whole(params, features, graph):
        return module.apply(params, features, graph)[0]

    return params, jax.jit(whole), jax.jit(lambda *view: jax.vmap(one, (None, None, 0))(*view, jnp.arange(AGENTS)))


kinds = pytest.mark.parametrize("kind", ["sparse", "dense", "dense with edges"])


@kinds
@given(seed=seeds)
def test_a_receptive_field_gives_what_the_whole_graph_does(kind, seed):
    params, whole, each = network(kind)
    view = random_input(seed, kind)
    np.testing.assert_allclose(each(*view), whole(params, *view), atol=1e-5)


@kinds
@given(seed=seeds)
def test_an_agent_hears_two_hops_and_no_further(kind, seed):
    params, whole, _ = network(kind)
    features, graph = random_input(seed, kind)
    links = np.eye(AGENTS, dtype=bool)
    targets = np.tile(np.arange(AGENTS), (AGENTS, 1)) if graph.neighbours is None else np.asarray(graph.neighbours)
    links[np.nonzero(graph.mask)[0], targets[np.asarray(graph.mask)]] = True
    change = np.abs(whole(params, features.at[0].add(3.0), graph) - whole(params, features, graph)).max(-1)
    np.testing.assert_array_equal(change > 0, (links @ links)[:, 0])


@kinds
def test_every_weight_gets_a_gradient(kind):
    """In the published network, queries and keys get none."""
    params, whole, _ = network(kind)
    gradient = jax.grad(lambda params: (whole(params, *random_input(1, kind)) ** 2).sum())(params)
    assert min(np.abs(leaf).max() for leaf in jax.tree.leaves(gradient)) > 1e-5


def windowed(sequence, window=3, present=None):
    history, results = graphs.empty_history(sequence[0], window), []
    for graph in sequence:
        here = jnp.ones(len(graph.mask), bool) if present is None else present
        history, result = graphs.apply_window(history, graph, here, 0.8)
        results.append(result)
    return results


def test_the_window_is_a_weighted_mean_and_does_not_blow_up_as_the_published_one_does():
    recorded = np.load(DATA / "airspace" / "dgn_update.npz")
    c = recorded["window_in"]
    found = np.stack([graph.weight for graph in windowed([Graph(weight > 0, weight) for weight in c])])
    np.testing.assert_allclose(found[0], c[0], atol=1e-6)
    np.testing.assert_allclose(found[1], (c[1] + 0.8 * c[0]) / 1.8, atol=1e-6)
    np.testing.assert_allclose(found[2:], (c[2:] + 0.8 * c[1:-1] + 0.64 * c[:-2]) / 2.44, atol=1e-6)
    np.testing.assert_allclose(found[2] * 2.44 / 3, recorded["window_original"][2], atol=1e-6)  # before it feeds back
    assert found.max() <= 1 + 1e-6 < 100 < recorded["window_original"].max()


def test_the_window_follows_a_neighbour_from_slot_to_slot():
    def graph(neighbours, weight):
        return Graph(
            jnp.ones((4, 2), bool), jnp.tile(jnp.array(weight), (4, 1)), jnp.tile(jnp.array(neighbours), (4, 1))
        )

    sequence = [graph([1, 2], [0.9, 0.45]), graph([2, 3], [0.0, 0.9])]
    np.testing.assert_allclose(windowed(sequence)[1].weight[0], [0.8 * 0.45 / 1.8, 0.9 / 1.8], atol=1e-6)
    np.testing.assert_allclose(windowed(sequence, window=1)[1].weight[0], [0.0, 0.9])
    gone = windowed(sequence, present=jnp.array([True, True, False, True]))[1]
    assert (gone.mask[0].tolist(), gone.weight[0, 0]) == ([False, True], 0)


def test_attention_is_compared_neighbour_by_neighbour():
    before = Graph(jnp.array([True, True, False]), jnp.zeros(3), jnp.array([7, 4, 0]))
    after = Graph(jnp.array([True, True, False]), jnp.zeros(3), jnp.array([9, 7, 0]))
    logits, common = graphs.align_slots(before, after, jnp.array([[0.5], [9.0], [7.0], [-1.0]]))
    assert common.tolist() == [True, True, False, False]
    assert logits[:2, 0].tolist() == [0.5, 7.0]


@pytest.mark.parametrize("agents", [0, 3])
def test_the_grus_values_and_written_gradient_are_those_of_its_equations(agents):
    random, cell = np.random.default_rng(0), GRU(4, agents)
    hidden, inputs, first = random.normal(size=(2, 3, 4)), random.normal(size=(5, 2, 3, 6)), random.random((5, 2)) < 0.3
    shapes = jax.eval_shape(cell.init, jax.random.key(0), hidden, inputs)
    params = jax.tree.map(lambda like: random.normal(size=like.shape) / 2, shapes)

    def by_equations(params, hidden, inputs, first):
        def affine(name, x):
            return (x[..., None] * params["params"][f"{name}_kernel"]).sum(-2) + params["params"][f"{name}_bias"]

        def advance(hidden, now):
            hidden = jnp.where(now[1][:, None, None], 0.0, hidden)
            x, h = jnp.split(affine("input", now[0]), 3, -1), jnp.split(affine("state", hidden), 3, -1)
            keep = jax.nn.sigmoid(x[1] + h[1])
            return ((1 - keep) * jnp.tanh(x[2] + jax.nn.sigmoid(x[0] + h[0]) * h[2]) + keep * hidden,) * 2

        return jax.lax.scan(advance, hidden, (inputs, first))[1]

    def with_gradient(function):
        loss = jax.value_and_grad(lambda *arguments: jnp.sin(3 * function(*arguments, first)).sum(), (0, 1, 2))
        return jax.tree.leaves(jax.jit(loss)(params, hidden, inputs))

    for ours, expected in zip(with_gradient(cell.apply), with_gradient(by_equations), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-4)


class Mine(nn.Module):
    @nn.compact
    def __call__(self, features, index):
        states = nn.Dense(4, kernel_init=nn.initializers.orthogonal(), bias_init=nn.initializers.ones)(features)
        states = nn.BatchNorm(use_running_average=True)(nn.LayerNorm()(states + nn.Embed(3, 4)(index)))
        return MLP((2,))(states) * self.param("gain", nn.initializers.constant(0.5), ())


@pytest.mark.parametrize("as_shapes", [False, True])
def test_fresh_weights_follow_the_initialisers_of_a_users_module(as_shapes):
    inputs = jnp.arange(4.0), jnp.int32(1)
    found = fresh_params(Mine(), jax.random.key(0), *(jax.eval_shape(lambda: inputs) if as_shapes else inputs))
    params, kernel = found["params"], found["params"]["Dense_0"]["kernel"]
    np.testing.assert_allclose(kernel.T @ kernel, np.eye(4), atol=1e-5)
    for ones in (params["LayerNorm_0"]["scale"], params["Dense_0"]["bias"], found["batch_stats"]["BatchNorm_0"]["var"]):
        assert (ones == 1).all()
    assert params["gain"] == 0.5 and params["Embed_0"]["embedding"].all() and Mine().apply(found, *inputs).all()


def test_batch_norm_learns_from_the_present_rows_and_acts_with_its_running_statistics():
    rows, present = jnp.array([[1.0], [3.0], [99.0]]), jnp.array([True, True, False])
    norm = BatchNorm()
    variables = norm.init(jax.random.key(0), rows, present)
    learning, moved = norm.apply(variables, rows, present, mutable=["batch_stats"])
    np.testing.assert_allclose(learning[:2, 0], [-1, 1], atol=1e-3)
    np.testing.assert_allclose(norm.apply(variables | moved, rows, present), rows - 0.02, rtol=1e-3)
    _, unmoved = norm.apply(variables, rows, ~jnp.ones(3, bool), mutable=["batch_stats"])
    assert unmoved["batch_stats"] == variables["batch_stats"]
