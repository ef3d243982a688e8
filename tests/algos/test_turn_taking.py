"""Self-play where two agents take turns: the search, AlphaZero, imitation, and best responses."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxmarl_lab
from jaxmarl_lab import InputError, evaluate
from jaxmarl_lab.algos import SelfPlay
from jaxmarl_lab.algos.selfplay import search
from jaxmarl_lab.algos.selfplay.config import SelfPlayConfig
from jaxmarl_lab.algos.selfplay.numpy_mover import Network
from jaxmarl_lab.algos.selfplay.seating import Seating
from jaxmarl_lab.algos.selfplay.turns import Played, turn_of
from jaxmarl_lab.config import compose
from jaxmarl_lab.storage.checkpoints import Weights
from tests import probes
from tests.helpers import assert_same_run, read_json

KEY = jax.random.key(0)
NIM = {"algo": "selfplay", "env": "custom", "env.target": "tests.probes:Nim", "snapshots": 0, "episodes": 256}
NIM |= {"algo.hidden": 16, "algo.num_envs": 32, "algo.rollout_steps": 8, "algo.minibatches": 2, "algo.lr": 0.01}
NIM |= {"schedule_steps": 10240, "eval_every": 2560}
SEARCH = NIM | {"algo.method": "search", "algo.simulations": 32, "algo.play_simulations": 32, "algo.stray": 0.2}
IMITATION = NIM | {"algo.method": "imitation"}


class Counting:
    def __init__(self, seed):
        self.generator, self.drawn = np.random.default_rng(seed), 0

    def standard_normal(self, size):
        self.drawn += np.prod(size)
        return self.generator.standard_normal(size)

    def random(self, size):
        self.drawn += np.prod(size)
        return self.generator.random(size)


def in_numpy(*arguments):
    """The search as submissions run it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "jnp", np)
        return search.search(*arguments)


@given(st.integers(32, 3000), st.integers(0, 3), st.integers(0, 5))
def test_the_search_keeps_to_its_budget_and_to_the_range_of_actions(simulations, size, noise_size):
    tried, draws = [], Counting(simulations)

    def evaluate(actions, noise):
        assert noise.shape == (len(actions), noise_size)
        tried.extend(actions)
        return np.sin(7.0 * actions.reshape(len(actions), -1).sum(-1))

    head = draws.generator.normal(size=6 * (1 + 2 * size))
    available = None if size else np.array([0, 1, 0, 0, 1, 0], bool)
    in_numpy(evaluate, head, available, size, noise_size, simulations, draws)
    assert len(tried) <= simulations and draws.drawn <= search.most_draws(len(head), size, noise_size, simulations)
    assert np.abs(tried).max() <= 1 if size else set(tried) == {1, 4}


@pytest.mark.parametrize("available", [None, np.arange(36) < 3])
def test_the_search_prefers_a_sure_thing_to_a_better_one_that_noise_would_spoil(available):
    def evaluate(actions, noise):
        return np.select([actions == 0, actions == 1], [1.0 - 5 * noise[:, 0] ** 2, 0.8], 0.0)

    chosen = [in_numpy(evaluate, 3 * np.eye(36)[0], available, 0, 1, 256, Counting(seed)).action for seed in range(10)]
    assert chosen == [1] * 10


def test_the_search_finds_a_peak_that_the_policy_does_not_know():
    def evaluate(actions, noise):
        return -np.abs(actions - [0.7, -0.6]).max(-1)

    head = np.tile([0.0, -0.5, 0.5, -3.0, -3.0], 6)
    assert in_numpy(evaluate, head, None, 2, 0, 1024, Counting(0)).value > -0.05


def test_a_return_changes_sign_with_the_mover_and_not_when_one_moves_twice():
    env = probes.Nim()
    algorithm = SelfPlay(SelfPlayConfig(method="search", gamma=1.0, td_lambda=0.5), env)
    rewards = jnp.array([[0.0, 0.0], [0.0, 0.0], [0.5, -0.5], [-1.0, 1.0]])
    steps = jax.vmap(env.show)(jnp.array([6, 4, 2, 0]), jnp.array([0, 1, 1, 0]), rewards)[1]
    steps = jax.tree.map(lambda leaf: leaf[:, None], steps)
    played = Played(steps, turn_of(env.spec, steps), None, None, None)
    returns = algorithm.returns(played, jnp.array([[9.0], [0.2], [0.6], [9.0]]), algorithm.config.hyper())
    np.testing.assert_allclose(returns[:, 0], [-(0.2 + 0.3) / 2, -0.5 + (0.6 + 1) / 2, 1.0], atol=1e-6)


def moves(run):
    """How many it takes from each pile from which it can win."""
    policy = run.policy(checkpoint="latest")
    piles = jnp.array([1, 2, 3, 5, 6, 7, 9, 10])
    act = jax.vmap(lambda pile: policy(KEY, None, policy.algorithm.env.show(pile, 1, 0.0)[1])[1][1])
    return (jax.jit(act)(piles) + 1).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("settings", [SEARCH, IMITATION], ids=["search", "imitation"])
def test_it_masters_nim_resumes_exactly_and_leaves_nothing_to_exploit(settings):
    run = jaxmarl_lab.fit(overrides=settings, steps=10240, out="run", quiet=True)
    assert moves(run) == [1, 2, 3, 1, 2, 3, 1, 2]
    jaxmarl_lab.fit(overrides=settings, steps=5120, out="halves", quiet=True)
    assert_same_run(jaxmarl_lab.fit(resume="halves", steps=10240, quiet=True), run)
    assert jaxmarl_lab.best_response(run)["metrics"]["match_score"]["mean"] == pytest.approx(0.5, abs=0.08)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [SEARCH, NIM | {"algo.network": "mlp"}], ids=["search", "ppo"])
def test_a_best_response_beats_a_policy_that_has_learned_nothing(settings, capsys, monkeypatch):
    jaxmarl_lab.fit(overrides=settings, steps=256, out="run", quiet=True)
    monkeypatch.setattr(Weights, "choose", lambda self, which: jax.tree.map(np.zeros_like, self.selection.best))
    assert evaluate.main(["run=run", "best_response=true", "response_steps=2e4", "out=response.json"]) == 0
    assert "Against" in capsys.readouterr().out
    assert read_json("response.json")["metrics"]["match_score"]["interval"][0] > 0.65
    for wrong, message in (("opponent=random", "against the run itself"), ("crossplay=true", "cross-play")):
        assert evaluate.main(["run=run", "best_response=true", wrong]) == 2
        assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("given", "method"),
    [
        ({}, "search"),
        ({"algo.lr": 0.1, "algo.simulations": 64}, "search"),
        ({"algo.opponents": "mirror"}, "ppo"),
        ({"algo.network": "mlp"}, "ppo"),
        ({"algo.opponents": "tenure"}, "ppo"),
        ({"algo.network": "gru"}, "ppo"),
        ({"algo.clip": 0.1}, "ppo"),
        ({"env.observation": "state"}, "ppo"),
        ({"env.control": "tick", "algo.clip": 0.1}, "imitation"),
        ({"env.control": "tick", "algo.waiting_lambda": 1}, "ppo"),
        ({"env.control": "tick", "env.reward": "shaped"}, "ppo"),
        ({"env.control": "tick", "env.rasters": "image"}, "ppo"),
    ],
)
@pytest.mark.parametrize("algo", ["selfplay", "selfplay_long"])
def test_the_method_follows_from_the_keys_that_are_given(algo, given, method):
    config = compose.compose({"algo.name": algo} | given)
    assert config.algo.settings.method == method
    assert (config.env.settings.crowded > 0) == (method != "ppo")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"algo.method": "search", "algo.clip": 0.1}, "algo.clip has no effect"),
        ({"algo.opponents": "tenure", "algo.simulations": 64}, "needs algo.method=search"),
        ({"algo.method": "search", "env.control": "tick", "env.rasters": "stones"}, "needs a model"),
        ({"algo.method": "imitation"}, "needs a teacher"),
    ],
)
def test_what_a_method_cannot_honour_is_refused(overrides, message):
    with pytest.raises(InputError, match=message):
        jaxmarl_lab.make_algorithm("selfplay", "curling", overrides)


class Together(probes.Nim):
    def show(self, pile, mover, reward):
        state, timestep = super().show(pile, mover, reward)
        return state, timestep._replace(acting=timestep.present)


class Misshapen(probes.Nim):
    class Model(probes.Nim.Model):
        def __call__(self, *arguments):
            afterstates, rewards = super().__call__(*arguments)
            return afterstates, rewards[:, None]

    def advice(self, state):
        return state[0] % 4


@pytest.mark.parametrize(
    ("env", "method", "message"),
    [
        (Together, "search", "one agent should be acting"),
        (Misshapen, "search", r"rewards \[3\]"),
        (Misshapen, "imitation", r"should have shape \(3,\)"),
    ],
)
def test_an_env_that_does_not_keep_its_promise_is_told_how(env, method, message):
    with pytest.raises(InputError, match=message):
        jaxmarl_lab.make_algorithm("selfplay", env, {"algo.method": method})


class Sparred(probes.Nim):
    def sparring_partner(self):
        return lambda key, state, timestep: jnp.full(2, 2)


def test_a_sparring_partner_takes_one_seat_in_its_share_of_the_games():
    arena = Seating(Sparred(), 0.4)

    def first_move(key):
        state = arena.reset(key)[0]
        return state.seat, state.world[0] - arena.step(key, state, jnp.zeros(2, jnp.int32))[0].world[0]

    seat, taken = jax.jit(jax.vmap(first_move))(jax.random.split(KEY, 20_000))
    np.testing.assert_allclose(np.bincount(seat + 1) / 20_000, [0.6, 0.2, 0.2], atol=0.015)
    assert (taken == np.where(seat == 1, 3, 1)).all()


def test_the_numpy_search_values_afterstates_by_the_learned_network(monkeypatch):
    env = probes.Nim()
    algorithm = SelfPlay(SelfPlayConfig(method="search", hidden=8, play_simulations=64, entry_simulations=64), env)
    random = np.random.default_rng(0)
    params = jax.tree.map(lambda like: np.float32(random.normal(size=like.shape)), algorithm.init_params(KEY))
    steps = jax.vmap(env.show, (0, None, None))(jnp.arange(3, 11), 0, 0.0)[1]
    expected = jax.jit(algorithm.act_batch)(params, jax.random.split(KEY, 8), None, steps)[1][:, 0]
    portable = algorithm.portable(params)
    network = Network(portable.weights, portable.settings)
    network.model = env.model()
    monkeypatch.setattr(search, "jnp", np)
    assert [network(seen[0], None, 0, True) for seen in steps.obs.features] == expected.tolist()
    assert len(set(expected.tolist())) > 1
