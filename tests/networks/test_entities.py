"""Networks over lists of entities."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxmarl_lab
from envs_native import Discrete, Entities, EnvSpec, InputError
from jaxmarl_lab.networks import Inputs, fresh_params
from jaxmarl_lab.networks.agents import AgentNetwork

KEY = jax.random.key(0)
GROUPS = (Entities(1, 2, 3), Entities(7, 4, 2, first_action=2))
NETWORK = AgentNetwork("mlp", outputs=7, width=16, entities=GROUPS, entity_width=16)
FEATURES = np.random.default_rng(0).normal(size=16).astype(np.float32)


@jax.jit
def head(features):
    inputs = Inputs(features[None], jnp.ones(1, bool), jnp.zeros(1, bool), None)
    params = fresh_params(NETWORK, KEY, None, inputs)
    return NETWORK.apply(optax.tree.add(params, optax.tree.random_like(KEY, params)), None, inputs).head[0]


@given(st.permutations(range(2)), st.permutations(range(4)))
def test_reordering_entities_reorders_only_the_actions_that_are_aimed_at_them(friends, foes):
    reordered = FEATURES.copy()
    reordered[1:7] = FEATURES[1:7].reshape(2, 3)[friends].ravel()
    reordered[7:15] = FEATURES[7:15].reshape(4, 2)[foes].ravel()
    before = np.asarray(head(FEATURES))
    assert len(np.unique(before)) == 7
    np.testing.assert_allclose(head(reordered), before[[0, 1, *(2 + np.array(foes)), 6]], rtol=1e-4, atol=1e-4)


def test_it_reads_every_feature_but_those_of_an_unseen_entity():
    hidden = FEATURES.copy()
    hidden[4] = 0
    np.testing.assert_array_equal(np.flatnonzero(~jax.jacfwd(head)(hidden).any(0)), [4, 5, 6])


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ((Entities(2, 3, 2),), "within the features"),
        ((Entities(0, 2, 2), Entities(3, 1, 2)), "without overlapping"),
        ((Entities(0, 3, 2, first_action=2),), "among its discrete actions"),
    ],
)
def test_entities_that_do_not_fit_are_refused(groups, message):
    with pytest.raises(InputError, match=message):
        EnvSpec(1, (6,), Discrete(4), 5, entities=groups)


@pytest.mark.slow
def test_smax_lists_each_enemy_where_its_attack_is():
    env = jaxmarl_lab.make_env("smax", map="smacv2_5_units")
    _, first = jax.jit(jax.vmap(env.reset))(jax.random.split(KEY, 200))
    allies, enemies = env.spec.entities
    assert (allies.count, enemies.count, env.spec.features[0] - enemies.stop) == (4, 5, 10)
    rows = np.asarray(first.obs.features)[..., enemies.start : enemies.stop].reshape(200, 5, 5, enemies.size)
    attackable = np.asarray(first.obs.action_mask)[..., enemies.first_action :]
    assert attackable.sum() > 100 and (rows[attackable][:, 0] == 1).all()
    assert not rows[rows[..., 0] == 0].any()
    units = np.asarray(first.obs.state)[:, : env.spec.state_entities[-1].stop].reshape(200, 10, -1)
    assert (units[..., 0] == 1).all() and (units[..., 4:].sum(-1) == 1).all()
