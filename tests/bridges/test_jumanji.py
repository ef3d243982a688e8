"""Level-Based Foraging and the warehouse, through Jumanji."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from bridges.jumanji import foraging, warehouse
from envs_native import InputError, check_env
from jaxmarl_lab import make_env

KEY = jax.random.key(0)
LOAD = 5
FORWARD = 1


@pytest.mark.parametrize(
    ("kind", "name", "expected"),
    [
        (foraging, "8x8-2p-2f-coop", (8, 8, 2, 2, True)),
        (foraging, "2s-10x10-3p-4f", (10, 2, 3, 4, False)),
        (warehouse, "tiny-2ag", (1, 3, 2, 2)),
        (warehouse, "small-4ag-easy", (2, 3, 4, 8)),
        (warehouse, "medium-5ag-hard", (2, 5, 5, 2)),
    ],
)
def test_scenarios_are_named_as_in_papers(kind, name, expected):
    assert kind.Scenario.named(name) == expected


@pytest.mark.parametrize(
    ("env", "name", "message"),
    [
        ("lbf", "8x9-2p-2f", "like 8x8-2p-2f"),
        ("lbf", "4x4-2p-1f", "from 5x5"),
        ("lbf", "9s-8x8-2p-2f", "sight from 1 to 8"),
        ("lbf", "8x8-0p-2f", "1 to 16 agents"),
        ("lbf", "5x5-2p-2f", "room to keep the foods apart"),
        ("rware", "huge-2ag", "tiny, small, medium, large"),
        ("rware", "tiny-1ag-hard", "request 0 shelves"),
        ("rware", "tiny-16ag-easy", "1 to 31"),
    ],
)
def test_a_scenario_that_cannot_be_built_is_refused(env, name, message):
    with pytest.raises(InputError, match=message):
        make_env(env, scenario=name)


def test_foraging_returns_one_for_all_the_food_and_tells_that_from_its_time_limit():
    env = make_env("lbf", max_steps=2)
    state, _ = jax.jit(env.reset)(KEY)
    agents = state.agents.replace(position=jnp.array([[2, 3], [4, 3]]), level=jnp.array([1, 2]))
    foods = state.food_items.replace(position=jnp.array([[3, 3], [6, 6]]), level=jnp.array([3, 3]))
    step = jax.jit(env.step)
    load = jnp.full(2, LOAD)

    state, half = step(KEY, state.replace(agents=agents, food_items=foods), load)
    np.testing.assert_allclose(half.reward, [1 / 6, 1 / 3])
    assert (env.metrics(state)["food_eaten"], half.done) == (0.5, False)
    assert half.obs.state.tolist() == [-1, -1, 0, 6, 6, 3, 2, 3, 1, 4, 3, 2]
    assert not half.obs.action_mask[:, LOAD].any()

    _, late = step(KEY, state, load)
    assert (late.truncated, late.terminated.any()) == (True, False)
    state, full = step(KEY, state.replace(agents=agents.replace(position=jnp.array([[5, 6], [6, 5]]))), load)
    assert (full.truncated, full.terminated.all(), env.metrics(state)["food_eaten"]) == (False, True, 1)
    assert env.spec.team_reward(half.reward + full.reward) == pytest.approx(1)


@pytest.mark.slow
def test_the_warehouse_counts_a_delivery_once_and_tells_a_collision_from_its_time_limit():
    env = make_env("rware", max_steps=1)
    check_env(env, play=False)
    start, first = jax.jit(env.reset)(KEY)
    assert first.obs.state[14:].reshape(2, -1).sum(-1).tolist() == [32, 2]
    step = jax.jit(env.step)

    def facing_down(rows, columns, carrying):
        position = start.agents.position._make(jnp.array([rows, columns]))
        agents = start.agents._make((position, jnp.full(2, 2), jnp.array(carrying)))
        grid = start.grid.at[1].set(0).at[1, position.x, position.y].set(jnp.array([1, 2]))
        return start.replace(agents=agents, grid=grid, action_mask=jnp.ones((2, 5), bool))

    loaded = facing_down([9, 0], [4, 0], [1, 0])
    loaded = loaded.replace(grid=loaded.grid.at[0, 9, 4].set(start.request_queue[0] + 1))
    _, delivered = step(KEY, loaded, jnp.array([FORWARD, 0]))
    assert (env.spec.team_reward(delivered.reward), delivered.truncated, delivered.terminated.any()) == (1, True, False)

    state, crash = step(KEY, facing_down([0, 1], [0, 0], [0, 0]), jnp.array([FORWARD, 0]))
    assert (crash.truncated, crash.terminated.all(), env.metrics(state)["collision_rate"]) == (False, True, 1)
