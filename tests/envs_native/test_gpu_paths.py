"""The gpu paths of routing, curling and driving give what the cpu paths do, and no env's physics depends on TF32."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params

from envs_native import hardware
from envs_native.api import random_action
from envs_native.curling import pilot, rules, sheet, steering
from envs_native.driving import observe
from envs_native.routing import Topology, load_topology, next_hops, twin
from envs_native.routing.topology import ring
from jaxmarl_lab import make_env, registry
from tests.envs_native.test_curling import sheet_of
from tests.helpers import DATA

KEY = jax.random.key(0)
NSFNET = load_topology("nsfnet")
LINE = Topology.of("abcdefg", [(node, node + 1) for node in range(6)])  # whose longest path takes N - 1 hops
NATIVE = [name for name, entry in registry.ENVS.items() if (entry.target or "").startswith("envs_native")]


def on(path, function, *arguments):
    with hardware.using(path):
        return jax.device_get(jax.jit(function)(*arguments))


def assert_close(left, right, **tolerance):
    jax.tree.map(partial(np.testing.assert_allclose, **tolerance), left, right)


def assert_paths_agree(function, *arguments, **tolerance):
    """Returns what the cpu path gives."""
    expected = on("cpu", function, *arguments)
    assert_close(on("gpu", function, *arguments), expected, **tolerance)
    return expected


def equations(jaxpr):
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from equations(inner)


@pytest.mark.parametrize(
    ("name", "settings"),
    [*((name, {}) for name in NATIVE), ("curling", {"control": "throw"}), ("routing", {"control": "links"})],
)
def test_an_env_has_no_rounded_product_no_open_loop_and_no_float_scatter_add(name, settings):
    env = make_env(name, **settings)

    def play(key):
        state, timestep = env.reset(key)
        state, timestep = env.step(key, state, random_action(key, env.spec, timestep.obs))
        return timestep, env.metrics(state), env.spec.expert and env.demonstrate(key)

    with hardware.using("gpu"), jax.default_matmul_precision(None):
        found = list(equations(jax.make_jaxpr(play)(KEY).jaxpr))
    assert "while" not in {equation.primitive.name for equation in found}
    for equation in found:
        if any(jnp.issubdtype(result.aval.dtype, jnp.floating) for result in equation.outvars):
            if equation.primitive.name in ("dot_general", "conv_general_dilated"):
                assert equation.params["precision"] == (jax.lax.Precision.HIGHEST,) * 2, equation
            assert equation.primitive.name != "scatter-add" or equation.params["unique_indices"], equation


def test_a_vmap_outside_the_block_keeps_the_path():
    def table(weights):
        with hardware.using("gpu"):
            return next_hops(LINE, weights)

    found = {equation.primitive.name for equation in equations(jax.make_jaxpr(jax.vmap(table))(np.ones((2, 6))).jaxpr)}
    assert "optimization_barrier" in found  # which only the dense products have


@pytest.mark.parametrize("topology", [NSFNET, LINE])
def test_both_paths_find_the_same_next_hops_among_ties(topology):
    weights = np.random.default_rng(0).integers(1, 4, (32, len(topology.links)))
    assert_paths_agree(jax.vmap(partial(next_hops, topology)), weights, rtol=0)


def test_both_twins_agree_also_where_the_table_loops_or_leads_nowhere():
    cases, loops = (np.load(DATA / "routing" / f"{name}.npz") for name in ("cases", "loops"))
    traffic, table = (np.concatenate([cases[name][::12], loops[name]]) for name in ("traffic", "next_hop"))
    table[0, 0, 1:4] = -1, 13, 99
    outcome, _ = assert_paths_agree(jax.vmap(partial(twin.by_table, NSFNET)), traffic, table, rtol=2e-3, atol=1e-4)
    assert np.isinf(outcome.delay[0, 0, 1:4]).all() and np.isinf(outcome.delay[-1]).any()


def test_both_twins_follow_the_longest_path():
    table = next_hops(LINE, np.ones(6))
    outcome, _ = assert_paths_agree(partial(twin.by_table, LINE), np.ones((7, 7)), table, rtol=1e-4, atol=1e-6)
    assert np.isfinite(outcome.delay).all()


def test_dense_routing_of_a_large_network_keeps_its_memory_bounded():
    large = ring(128)
    shapes = jax.ShapeDtypeStruct((2048, 128, 128), "float32"), jax.ShapeDtypeStruct((2048, 128), "float32")

    def delays(traffic, weights):
        return twin.by_table(large, traffic, next_hops(large, weights))[0].delay

    with hardware.using("gpu"):
        found = equations(jax.make_jaxpr(jax.vmap(delays))(*shapes).jaxpr)
    assert (
        max(result.aval.size for equation in found for result in equation.outvars) <= 2 * shapes[0].size
    )  # by arc, and never N³


def test_both_balancers_agree():
    traffic, first_port = np.random.default_rng(0).random((2, 5, 5))
    assert_paths_agree(partial(twin.by_probability, ring(5)), traffic, first_port, rtol=1e-4, atol=1e-6)


def crowded_sheets(count):
    """Stones all over the sheet, so that a held one meets some."""
    games = jax.tree.map(lambda *leaves: np.stack(leaves), *(sheet_of(seed, seed % 8) for seed in range(count)))
    lying = (games.owner >= 0) & (games.position[..., 1] > 340)
    position = games.position - lying[..., None] * np.array([0.0, 155.0]) * (np.arange(count) % 2)[:, None, None]
    return games._replace(position=position, velocity=np.zeros((count, 8, 2)), heading=np.float64(games.heading))


@pytest.mark.parametrize("close_jump", [True, False])
def test_a_throw_from_contact_to_contact_is_the_throw_tick_by_tick(close_jump):
    random = np.random.default_rng(0)
    controls = random.uniform([-100, -30], [200, 30], (64, sheet.DECISIONS, 2))
    noise = random.uniform(-1, 1, (64, sheet.LONGEST_ROLL))

    def throw(game, controls, noise):
        held = steering.deliver(game, controls, close_jump)
        return held._replace(contacts=None), rules.roll(held, noise)._replace(contacts=None)

    with jax.enable_x64():
        games = crowded_sheets(64)
        games.velocity[np.arange(16), np.arange(16) % 8, 1] = np.linspace(300, 750, 16)  # of which some jump
        games = games._replace(tick=np.int32(np.arange(64) % 3 * 5), reward=np.zeros((64, 2)))
        held, _ = assert_paths_agree(jax.vmap(throw), games, controls, noise, atol=1e-6)
    assert held.jumps.any() and 0 < held.released.mean() < 1
    assert (np.abs(held.position - games.position).max(-1) > 1).sum(-1).max() > 2  # it moved other stones


def test_both_looks_see_the_same():
    def look(game):
        controls = jax.vmap(pilot.steer, (None, 0))(pilot.plan_look(pilot.FAR), jnp.arange(pilot.LOOK_TICKS))
        game, offsets, headings = steering.slide(game, controls, len(pilot.LOOK_HEADINGS))
        return game._replace(contacts=None), offsets * (game.owner >= 0)[:, None], headings

    games = jax.tree.map(jnp.asarray, crowded_sheets(32))
    after, *_ = assert_paths_agree(jax.vmap(look), games, atol=0.02)
    assert (np.abs(after.position - games.position).max(-1) > 1).sum(-1).max() > 1


def test_both_ticks_resolve_the_same_contacts():
    games = jax.tree.map(jnp.asarray, crowded_sheets(32))
    games = games._replace(velocity=np.random.default_rng(0).normal(0, 600, (32, 8, 2)) * (games.owner >= 0)[..., None])
    after = assert_paths_agree(jax.vmap(lambda game: rules.tick(game, np.zeros(2), 0.0)), games, atol=0.02)
    assert after.contacts.sum(-1).max() > 2


def test_both_paths_demonstrate_and_sense_the_same():
    env = make_env("driving", synthetic_scenes=2, practice_steps=6)
    shown = assert_paths_agree(jax.vmap(env.demonstrate), jax.random.split(KEY, 8), atol=1e-3)
    assert shown.timestep.obs.features[..., 18:98].any() and shown.timestep.obs.features[..., 98:].any()


@pytest.mark.parametrize("observation", ["original", "route"])
def test_sensing_only_the_cars_on_the_road_changes_nothing_for_them(observation):
    env = make_env("driving", synthetic_scenes=2)

    def sensed(scene, frame, sparse):
        state = env.reset_scene(scene)[0]._replace(frame=frame)
        found = observe.sense(env.library, state, state.cars.yaw_rate, observation, sparse)
        return jax.tree.map(lambda leaf: (leaf.T * state.present).T, found), state.present

    scenes, frames = np.int32([[0, 1, 2], [3, 2, 0]]), np.int32([[0, 50, 100], [150, 20, 999]])
    found, expected = (on("cpu", jax.vmap(jax.vmap(partial(sensed, sparse=flag))), scenes, frames) for flag in (1, 0))
    assert_close(found, expected, atol=1e-5)
    assert 32 < found[1].sum() < 0.8 * found[1].size
