import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxmarl_lab import losses
from jaxmarl_lab.algos.common import optim
from jaxmarl_lab.networks.attention import MASKED, attend_dense, attend_sparse
from tests.helpers import DATA

both_ways = pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["eager", "jit"])


@both_ways
def test_q_loss_by_hand(transform):
    q, reward = jnp.array([1.0, 7.0, 2.0]), jnp.array([2.0, jnp.nan, 1.0])
    discount, next_value = jnp.array([0.5, 0.5, 0.0]), jnp.array([4.0, 4.0, jnp.inf])
    mask = jnp.array([True, False, True])
    loss, (to_q, to_next) = transform(jax.value_and_grad(losses.q_loss, (0, 3)))(q, reward, discount, next_value, mask)
    assert loss == pytest.approx(5.0)  # errors of 2 + 0.5 * 4 - 1 = 3 and 1 - 2 = -1
    assert (to_q.tolist(), to_next.tolist()) == ([-3, 0, 1], [0, 0, 0])
    assert transform(losses.q_loss)(q, reward, discount, next_value, mask, 2.0) == pytest.approx((8 + 1) / 2)
    assert transform(losses.q_loss)(q, reward, discount, next_value, mask & False) == 0
    assert transform(losses.q_loss)(q, reward, discount, next_value, mask, None, 3.0) == pytest.approx((9 + 3) / 2)


@both_ways
def test_double_q_chooses_with_one_network_and_values_with_the_other(transform):
    online, target = jnp.tile(jnp.array([1.0, 5.0, 5.0]), (3, 1)), jnp.tile(jnp.array([10.0, 20.0, 30.0]), (3, 1))
    available = jnp.array([[1, 1, 1], [1, 0, 0], [0, 0, 0]], bool)
    assert transform(losses.double_q_value)(online, target, available).tolist() == [20, 10, 0]
    assert transform(losses.double_q_value)(target, target).tolist() == [30, 30, 30]


@both_ways
def test_attention_kl_by_hand(transform):
    now = jnp.log(jnp.array([[1.0, 1.0, 9.0], [1.0, 2.0, 3.0]]))
    following = jnp.log(jnp.array([[3.0, 1.0, jnp.nan], [3.0, 2.0, 1.0]]))
    common = jnp.array([[True, True, False], [False] * 3])
    loss, (to_now, to_next) = transform(jax.value_and_grad(losses.attention_kl, (0, 1)))(now, following, common)
    assert loss == pytest.approx(0.75 * np.log(0.75 / 0.5) + 0.25 * np.log(0.25 / 0.5), abs=1e-6)
    np.testing.assert_allclose(to_now, [[-0.25, 0.25, 0], [0, 0, 0]], atol=1e-6)
    assert not to_next.any()


@given(st.integers(0, 2**32 - 1), st.sampled_from([np.nan, np.inf, 1e30]))
def test_masked_entries_change_no_loss_and_no_gradient(seed, junk):
    random = np.random.default_rng(seed)
    arrays, mask = random.normal(size=(4, 3, 5)).astype(np.float32), random.random((3, 5)) < 0.6
    for loss, count in ((losses.q_loss, 4), (losses.attention_kl, 2)):
        clean = jax.value_and_grad(loss)(*arrays[:count], mask)
        spoilt = jax.value_and_grad(loss)(*jnp.where(mask, arrays[:count], junk), mask)
        assert clean[0] == spoilt[0] >= -1e-6
        np.testing.assert_array_equal(clean[1], spoilt[1])


RECORDED = dict(np.load(DATA / "airspace" / "dgn_update.npz"))


def weights(name):
    return {key.split(".")[1]: value for key, value in RECORDED.items() if key.startswith(f"{name}.")}


def published_network(params, obs, adjacency, attend):
    def layer(name, x):
        return x @ params[f"{name}_w"] + params[f"{name}_b"]

    hidden = jax.nn.relu(layer("enc", obs))
    for at in ("l1", "l2"):
        mixed = jax.vmap(attend)(*(jax.nn.relu(layer(f"{at}_{part}", hidden)) for part in "qkv"), adjacency)
        hidden = jax.nn.relu(layer(f"{at}_o", mixed))
    return layer("head", hidden)


def published_attention(query, keys, values, weight):
    return jax.nn.softmax(query @ keys.T * weight - 9e15 * (1 - weight)) @ values


def test_our_loss_and_optimiser_repeat_the_published_update():
    online, target = weights("online"), weights("target")

    def loss(params):
        q = published_network(params, RECORDED["obs"], RECORDED["adj"], published_attention)
        next_q = published_network(target, RECORDED["next_obs"], RECORDED["next_adj"], published_attention)
        taken = jnp.take_along_axis(q, RECORDED["actions"][..., None], -1)[..., 0]
        discount = jnp.broadcast_to(0.99 * (1.0 - RECORDED["done"][:, None]), taken.shape)
        next_value, everybody = losses.double_q_value(next_q, next_q), jnp.ones(taken.shape, bool)
        return losses.q_loss(
            taken, RECORDED["reward"], discount, next_value, everybody
        ) / 5, q  # it averages over actions

    (value, q), gradient = jax.jit(jax.value_and_grad(loss, has_aux=True))(online)
    np.testing.assert_allclose(q, RECORDED["q"], atol=1e-5)
    np.testing.assert_allclose(value, RECORDED["loss"], atol=1e-5)
    after, _ = optim.ADAM.descend(online, optim.ADAM.init(online), gradient, 1e-4)
    found = {"grad": gradient, "online_after": after, "target_after": optax.incremental_update(after, target, 0.02)}
    for name, tree in found.items():
        for key, expected in weights(name).items():
            np.testing.assert_allclose(tree[key], expected, atol=1e-5, err_msg=f"{name}.{key}")


@pytest.mark.parametrize("sparse", [False, True])
def test_our_attention_is_the_recorded_masked_softmax(sparse):
    def attend(query, keys, values, linked):
        bias = jnp.where(linked | jnp.eye(len(linked), dtype=bool), 0.0, MASKED)[..., None]
        query *= np.sqrt(query.shape[-1])  # the recording does not scale its logits
        if sparse:
            return attend_sparse(query, *(jnp.tile(x, (len(x), 1, 1)) for x in (keys, values)), bias)[0]
        return attend_dense(query, keys, values, bias)[0]

    q = published_network(weights("online"), RECORDED["obs"], RECORDED["adj"] > 0, attend)
    np.testing.assert_allclose(q, RECORDED["q_binary"], atol=1e-5)


def test_gradients_are_clipped_before_adam_sees_them():
    params = {"w": jnp.zeros(2)}
    _, state = optim.ADAM.descend(params, optim.ADAM.init(params), {"w": jnp.array([30.0, 40.0])}, 1.0, max_norm=5.0)
    np.testing.assert_allclose(state.mu["w"], [0.3, 0.4], rtol=1e-5)
