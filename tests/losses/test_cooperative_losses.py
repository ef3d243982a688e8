"""Returns, mixers, QTRAN and policy gradients: against hand-worked numbers, the recording, and their properties."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxmarl_lab import losses
from tests.helpers import DATA

ARRAYS = {
    name: value.swapaxes(0, 1) if value.ndim > 1 else value  # time first
    for name, value in np.load(DATA / "cooperative" / "losses.npz").items()
}
INPUTS = {name: value for name, value in ARRAYS.items() if not name.startswith("out_")}
INPUTS |= {name: INPUTS[name].astype(bool) for name in ("mask", "terminated", "avail")}
INPUTS["present"] = np.repeat(INPUTS["mask"][..., None], 3, -1)
seeds = st.integers(0, 2**32 - 1)


def target(x, next_value, lam=0.0):
    return losses.lambda_returns(x.reward, x.terminated, x.mask, next_value, x.gamma, lam)


def q_methods(x):
    def mixer(prefix):
        return lambda q: losses.qmix_mix(q, *(vars(x)[prefix + w] for w in ("w1", "b1", "w2", "b2")), x.present)

    def total(q):
        return losses.vdn_mix(q, x.present)

    def loss(q, mix, y):
        return losses.td_loss(mix(losses.chosen(q[:-1], x.actions)), y, x.mask)

    plain, double = (losses.double_q_value(chooser[1:], x.q_target[1:], x.avail[1:]) for chooser in (x.q_target, x.q))
    cases = {
        "iql": (lambda q: q, plain),
        "vdn": (total, total(plain)),
        "qmix": (mixer("mix_"), mixer("mix_next_")(plain)),
        "qmix_double": (mixer("mix_"), mixer("mix_next_")(double)),
    }
    for name, (mix, next_value) in cases.items():
        y = target(x, next_value)
        yield from zip(
            (f"{name}_y", f"{name}_loss", f"{name}_grad_q"), (y, *jax.value_and_grad(loss)(x.q, mix, y)), strict=True
        )
    yield "qmix_q_tot", mixer("mix_")(losses.chosen(x.q[:-1], x.actions))
    yield "qmix_lambda_y", target(x, cases["qmix"][1], x.lam)


def qtran_methods(x):
    alt_next = losses.chosen(x.alt_joint_next, losses.greedy_action(x.q_target[1:], x.avail[1:]))
    for name, function, joint, greedy, next_value in (
        ("qtran", losses.qtran_losses, x.joint, x.joint_greedy, x.joint_next),
        ("alt", losses.qtran_alt_losses, x.alt_joint, x.alt_joint_greedy, alt_next),
    ):

        def total(q, joint, v, function=function, greedy=greedy, y=target(x, next_value)):  # noqa: B008
            three = function(q[:-1], x.avail[:-1], x.actions, joint, greedy, v, y, x.present)
            return sum(three), three

        gradients, three = jax.grad(total, (0, 1, 2), has_aux=True)(x.q, joint, x.v)
        parts = ("td", "opt", "nopt", "grad_q", "grad_joint", "grad_v")
        yield from zip((f"{name}_{part}" for part in parts), (*three, *gradients), strict=True)


def policy_methods(x):
    def policy(logits):
        return losses.masked_policy(logits, x.avail[:-1] & x.present[..., None], x.eps)

    def actor(logits, advantage):
        chance = jnp.where(x.present, losses.chosen(policy(logits), x.actions), 1.0)
        return losses.policy_gradient_loss(jnp.log(chance), advantage, x.mask)

    returns, central_y = losses.discounted_returns(x.reward, x.terminated, x.mask, x.gamma), target(x, x.v_next)
    coma = jnp.where(x.present, losses.counterfactual_advantage(x.coma_q, policy(x.logits), x.actions), 0.0)
    lambda_target = target(x, x.next_value, x.lam)
    yield from {"return": returns, "pi": policy(x.logits), "coma_adv": coma, "lambda_target": lambda_target}.items()
    for name, role, advantage in (
        ("reinforce", "", returns),
        ("coma", "_actor", coma),
        ("cv", "_actor", central_y - x.v),
    ):
        yield from zip(
            (f"{name}{role}_loss", f"{name}_grad_logits"), jax.value_and_grad(actor)(x.logits, advantage), strict=True
        )
    yield "coma_critic_loss", losses.td_loss(losses.chosen(x.coma_q, x.actions), lambda_target, x.mask)
    yield "cv_critic_loss", losses.td_loss(x.v, central_y, x.mask)


def unrecorded_methods(x):
    """PPO's and MAVEN's losses, on whichever inputs have the right shapes."""
    own, latent = losses.chosen(x.logits, x.actions), x.actions[..., 0]
    yield "ppo", jax.value_and_grad(losses.ppo_loss)(own, x.next_value, x.v, x.present, 0.2)
    yield "value", jax.value_and_grad(losses.clipped_value_loss)(own, x.next_value, x.coma_q[..., 0], x.present, 0.2)
    yield "discriminator", jax.value_and_grad(losses.discriminator_loss)(x.mix_b1, latent, x.mask)
    yield "latent", jax.value_and_grad(losses.latent_policy_loss)(x.mix_b1, latent, x.v, x.mask, 0.1)


@jax.jit
def everything(inputs):
    x = SimpleNamespace(**inputs)
    return dict([*q_methods(x), *qtran_methods(x), *policy_methods(x), *unrecorded_methods(x)])


@pytest.mark.parametrize("name", [name.removeprefix("out_") for name in ARRAYS if name.startswith("out_")])
def test_every_recorded_array(name):
    np.testing.assert_allclose(everything(INPUTS)[name], ARRAYS[f"out_{name}"], rtol=1e-5, atol=1e-5)


@given(seeds, st.sampled_from([np.nan, np.inf, -1e30]), st.booleans())
def test_padding_and_dead_agents_change_no_loss_and_no_gradient(seed, junk, deaths):
    mask, present = INPUTS["mask"], INPUTS["present"].copy()
    dead = deaths & (np.random.default_rng(seed).random(present.shape[1:]) < 0.5) & [False, True, True]
    present &= ~dead
    seen = np.concatenate([mask[:1], mask])  # the final state is no padding
    clean = INPUTS | {"present": present}
    spoilt = dict(clean)
    for name, value in INPUTS.items():
        if value.dtype.kind == "f" and value.ndim > 1:
            real = (seen if len(value) > len(mask) else mask).reshape(*value.shape[:2], *[1] * (value.ndim - 2))
            if value.shape[2:3] == (3,):
                real = real & ~dead.reshape(*dead.shape, *[1] * (value.ndim - 3))
            spoilt[name] = np.where(real, value, np.float32(junk))
    before, after = everything(clean), everything(spoilt)
    # These are handed the mask of the steps above, as in the recording, and so count every agent.
    by_step = ("iql", "reinforce", "coma_critic", "lambda_target") if deaths else ()
    for name in (name for name in before if not name.startswith(by_step)):
        for one, other in zip(*map(jax.tree.leaves, (before[name], after[name])), strict=True):
            assert np.isfinite(one).all(), name
            np.testing.assert_array_equal(one, other, name)


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_the_worked_example(transform):
    reward, mask, ten = np.array([1.0, 2, 3, 0, 0]), np.array([1, 1, 1, 0, 0]), np.full(5, 10.0)
    ended, cut = np.array([0, 0, 1, 1, 1]), np.array([0, 0, 0, 1, 1])
    returns = transform(losses.discounted_returns)(reward, ended, mask, 0.99)
    np.testing.assert_allclose(returns, [5.9203, 4.97, 3, 0, 0], rtol=1e-6)
    last = [transform(losses.lambda_returns)(reward, flags, mask, ten, 0.99, 0.0)[2] for flags in (ended, cut)]
    np.testing.assert_allclose(last, [3, 12.9], rtol=1e-6)


@given(seeds, st.integers(1, 6), st.floats(0, 1))
def test_a_time_limit_bootstraps_and_a_termination_does_not(seed, length, lam):
    reward, value = np.random.default_rng(seed).normal(size=(2, 6))
    mask, last = np.arange(6) < length, np.arange(6) == length - 1
    returns = jax.jit(losses.lambda_returns)
    ended, cut = (returns(reward, flags, mask, value, 0.9, lam) for flags in (last, ~mask))
    reach = mask * 0.9 * (0.9 * lam) ** np.maximum(length - 1 - np.arange(6), 0)
    np.testing.assert_allclose(cut - ended, reach * value[length - 1], atol=1e-5)
    np.testing.assert_array_equal(ended, returns(reward, last, mask, np.where(last, np.nan, value), 0.9, lam))


@given(seeds)
def test_qmix_is_monotonic(seed):
    random = np.random.default_rng(seed)
    q, *weights = (3 * random.normal(size=(20, *shape)) for shape in ((3,), (3, 4), (4,), (4,), ()))
    gain = losses.qmix_mix(q + random.random(q.shape), *weights) - losses.qmix_mix(q, *weights)
    assert gain.min() >= -1e-4
    assert gain.max() > 0


@given(seeds)
def test_a_row_with_no_available_action_gives_no_nan(seed):
    empty = np.random.default_rng(seed).random(INPUTS["avail"].shape[:-1]) < 0.4
    available = INPUTS["avail"] & ~empty[..., None]
    results = everything(INPUTS | {"avail": available})
    assert not results["pi"][empty[:-1]].any()
    for name in (name for name in results if not name.startswith(("reinforce", "coma", "cv"))):  # which take its log
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(results[name])), name
    assert np.isfinite(jax.grad(lambda q: (losses.masked_policy(q, available, 0.1) ** 2).sum())(INPUTS["q"])).all()


def test_ppo_by_hand():
    everybody, ratio, advantage = jnp.ones(4, bool), jnp.array([1.5, 1.5, 0.5, 0.5]), jnp.array([2.0, -2, 2, -2])
    loss, gradient = jax.value_and_grad(losses.ppo_loss)(jnp.log(ratio), jnp.zeros(4), advantage, everybody, 0.2)
    assert loss == pytest.approx(-(2.4 - 3 + 1 - 1.6) / 4)
    np.testing.assert_allclose(gradient, [0, 0.75, -0.25, 0], atol=1e-6)
    value, goal = jnp.array([0.5, -0.5]), jnp.ones(2)
    loss, gradient = jax.value_and_grad(losses.clipped_value_loss)(value, jnp.zeros(2), goal, everybody[:2], 0.2)
    assert (loss, gradient.tolist()) == (pytest.approx((0.8**2 + 1.5**2) / 2), [0, -1.5])


def test_mavens_losses_by_hand():
    logits, latent, both = jnp.log(jnp.array([[3.0, 1.0], [3.0, 1.0]])), jnp.array([0, 1]), jnp.ones(2, bool)
    assert losses.discriminator_loss(logits, latent, both) == pytest.approx(-np.log(0.75 * 0.25) / 2)
    assert losses.discriminator_loss(30 * logits, latent, latent == 0) < 1e-6  # one softmax, so no floor
    entropy = -0.75 * np.log(0.75) - 0.25 * np.log(0.25)
    expected = -(np.log(0.75) - np.log(0.25)) / 2 - 0.1 * entropy
    assert losses.latent_policy_loss(logits, latent, jnp.array([5.0, 3.0]), both, 0.1) == pytest.approx(expected)


def test_qplex_weighs_each_advantage():
    q, best, weight, bias, importance = np.array([[1, 2, 9], [3, 2, 9], [2, 1, 1], [1, 1, 1], [4, 5, 1]], float)
    mixed, slope = jax.value_and_grad(losses.qplex_mix)(q, best, weight, bias, importance, np.array([1, 1, 0], bool))
    assert mixed == (2 * 3 + 1) + (1 * 2 + 1) + 4 * 2 * (1 - 3)
    np.testing.assert_array_equal(slope, [2, 1, 0])


@given(seeds)
def test_under_qplex_no_joint_action_beats_the_greedy_one(seed):
    random = np.random.default_rng(seed)
    best, bias = random.normal(size=(2, 3))
    shortfall, weight, importance, other_importance = random.exponential(size=(4, 3))
    greedy = losses.qplex_mix(best, best, weight, bias, other_importance)
    assert losses.qplex_mix(best - shortfall, best, weight, bias, importance) <= greedy + 1e-5
