"""Self-play: the opponent pools, learning in both seats, several devices, and the statistics of matches."""

import csv
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxmarl_lab
from jaxmarl_lab import InputError, evaluate, sides
from jaxmarl_lab.algos import Clock
from jaxmarl_lab.algos.selfplay import pools
from jaxmarl_lab.algos.selfplay.config import SelfPlayConfig
from jaxmarl_lab.algos.selfplay.learner import SelfPlay
from jaxmarl_lab.analysis.ratings import distinct_shares, elo_ratings, score_interval
from jaxmarl_lab.evaluation.matches import Evaluator
from jaxmarl_lab.storage.selection import Selection
from tests import probes
from tests.helpers import assert_same_run, read_json, run_command, words

KEY = jax.random.key(0)
SMALL = {"hidden": 8, "num_envs": 16, "rollout_steps": 4, "minibatches": 2, "epochs": 2, "lr": 0.02, "network": "mlp"}
OUTGUESS = {"algo": "selfplay", "env": "custom", "env.target": "tests.probes:Outguess", "seeds": 2}
OUTGUESS |= {f"algo.{key}": value for key, value in SMALL.items()} | {"algo.entropy_weight": 0}
OUTGUESS |= {"schedule_steps": 6400, "eval_every": 1600, "episodes": 64, "snapshots": 3}


def results(scores, origin=pools.FROM_LEARNER):
    scores = jnp.asarray(scores, float)
    return pools.GameResults(~jnp.isnan(scores), jnp.full(len(scores), origin), jnp.ones(len(scores), bool), scores)


@cache
def tenure_step():
    rule = pools.Tenure(SelfPlayConfig())

    @jax.jit
    def step(pool, key, scores, learner, outgoing):
        return rule.choose(rule.note(pool, results(scores)), key, learner, outgoing, 0.0)

    def padded(pool, scores, key=KEY, learner=0.0, outgoing=0.0, origin=pools.FROM_LEARNER):
        scores = np.pad(np.array(scores, float), (0, 1000 - len(scores)), constant_values=np.nan)
        return step(pool, key, scores, np.float32(learner), pools.Choice(False, np.float32(outgoing), origin))

    return rule.init(jnp.zeros(())), padded


@pytest.mark.parametrize(
    ("scores", "promoted"),
    [([1] * 199, False), ([1] * 110 + [0.5] * 90, False), ([0] * 389 + [1] * 111, True), ([1] * 300 + [0] * 90, False)],
)
def test_a_promotion_needs_more_than_110_wins_in_the_last_200_games(scores, promoted):
    pool, step = tenure_step()
    pool, choice = step(pool, scores)
    assert (choice.due, pool.games, pool.tenure.max()) == (
        promoted,
        len(scores) * (1 - promoted),
        len(scores) * promoted,
    )


@given(st.lists(st.tuples(st.integers(200, 204), st.booleans()), min_size=6, max_size=20))
def test_the_pool_keeps_the_five_longest_tenures(promotions):
    (pool, step), expected = tenure_step(), []
    for name, (tenure, from_pool) in enumerate(promotions, 1):
        pool = step(pool, [1] * tenure, outgoing=name, origin=0 if from_pool else pools.FROM_LEARNER)[0]
        if not from_pool and (len(expected) < 5 or tenure > min(expected)[0]):
            expected = sorted([*sorted(expected)[len(expected) == 5 :], (tenure, name)])
    held = zip(pool.tenure.tolist(), pool.members.tolist(), strict=True)
    assert sorted(entry for entry in held if entry[0]) == expected


def test_a_new_opponent_is_the_learner_four_times_in_five():
    pool, step = tenure_step()
    pool = step(pool, [1] * 200, outgoing=1)[0]
    drawn = [float(step(pool, [1] * 200, key, learner=9, outgoing=2)[1].policy) for key in jax.random.split(KEY, 600)]
    np.testing.assert_allclose([drawn.count(name) / 600 for name in (9, 1, 2)], [0.8, 0.1, 0.1], atol=0.04)


def test_pfsp_meets_the_hard_opponents_and_forgets_whom_it_replaces():
    rule = pools.Prioritised(SelfPlayConfig(pool_size=2, pool_additions=4, learner_share=0))
    choose, note = jax.jit(rule.choose), jax.jit(rule.note)
    pool = choose(rule.init(jnp.zeros(())), KEY, 1.0, None, 0.2)[0]
    assert rule.probabilities(pool).tolist() == [1, 0]
    pool = choose(pool, KEY, 1.0, None, 0.25)[0]
    pool = note(note(pool, results([0.75] * 5000, origin=0)), results([0.25] * 5000, origin=1))
    np.testing.assert_allclose(rule.probabilities(pool), [0.1, 0.9], atol=0.005)
    pool, choice = choose(pool, KEY, 2.0, None, 0.5)
    pool = note(pool, results([1] * 5000, origin=0))  # games that were under way against the one who left
    assert (pool.members.tolist(), pool.games[0], choice.policy) == ([2, 1], 0, choice.origin)
    assert note(pool, results([1] * 5000, origin=2)).games[0] == 5000


def test_a_side_sees_its_own_team_and_the_opponent_plays_the_other():
    def answer(which, key, carry, view):
        return carry, (view.obs.features[:, 0] > 0).astype(int)

    env = sides.single_team(probes.Outguess(), sides.Opponent(lambda key: None, answer))

    def play(key):
        state, first = env.reset(key)
        state, second = env.step(key, state, (first.obs.features[:, 0] < 0).astype(int))
        return state.seat, first, second.reward, env.metrics(state)["margin"]

    seat, first, reward, margin = jax.jit(jax.vmap(play))(jax.random.split(KEY, 32))
    assert 8 < seat.sum() < 24 and (first.obs.features[:, 0, 1] == seat).all()
    assert (first.present.sum(-1) == 1 + seat).all() and not reward.any() and (margin == -1).all()


@pytest.mark.slow
def test_a_game_is_played_against_one_opponent_from_start_to_end():
    algorithm = SelfPlay(SelfPlayConfig(**SMALL | {"rollout_steps": 1, "learner_share": 1}), probes.Outguess())
    hyper = algorithm.config.hyper()

    def iterate(state, _):
        game, opponents = state.ppo.copies.state, state.opponents
        seen = game.world[0][0], opponents.policies["agents"]["params"]["encoder"]["kernel"][game.opponent[0]].sum()
        return algorithm.iterate(state, hyper, Clock(jnp.int32(0), jnp.int32(1)))[0], seen

    def run():
        return jax.lax.scan(iterate, algorithm.init(KEY, algorithm.init_params(KEY), hyper), length=18)[1]

    time, opponent = (np.array(part).reshape(6, 3) for part in jax.jit(run)())
    assert (time == [0, 1, 2]).all() and (opponent == opponent[:, :1]).all() and len(set(opponent[:, 0])) >= 4


def test_an_env_of_one_team_is_refused(tmp_path):
    with pytest.raises(InputError, match="one team against another"):
        jaxmarl_lab.fit("selfplay", "spread")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_command_makes_two_devices_of_a_cpu_and_the_run_resumes_on_one():
    settings = OUTGUESS | {"algo.opponents": "mirror", "snapshots": 0}
    run_command("train", *words(settings), "devices=2", "steps=3200", "out=run")
    run = jaxmarl_lab.fit(resume="run", steps=6400, devices=1, quiet=True)
    assert run.summary["metrics"]["return"]["mean"] == 2


@pytest.mark.slow
@pytest.mark.parametrize("opponents", ["tenure", "pfsp"])
def test_it_learns_both_seats_of_any_two_sided_env_and_shows_its_progress(opponents):
    settings = OUTGUESS | {"algo.opponents": opponents} | ({"algo.window": 20} if opponents == "tenure" else {})
    run = jaxmarl_lab.fit(overrides=settings, steps=6400, out="run", quiet=True)
    score = run.summary["metrics"]["match_score"]
    assert run.summary["metrics"]["return"]["mean"] == 2 and run.summary["opponent"] == "random"
    assert 0.5 < score["interval"][0] < score["mean"] < score["interval"][1]
    with (run.path / "elo.csv").open() as file:
        elo = {row["player"]: float(row["elo"]) for row in csv.DictReader(file) if row["seed"] == "1"}
    assert list(elo) == ["random", "step_0", "step_3200", "step_6400"] and elo["step_6400"] > elo["step_0"] + 200
    if opponents == "pfsp":
        jaxmarl_lab.fit(overrides=settings, steps=3200, out="halves", quiet=True)
        resumed = jaxmarl_lab.fit(resume="halves", steps=6400, quiet=True)
        assert_same_run(resumed, run)
        assert (resumed.path / "payoff.csv").read_bytes() == (run.path / "payoff.csv").read_bytes()
        assert run.evaluate(opponent="halves")["metrics"]["draw_rate"]["mean"] == 1
        with pytest.raises(InputError, match="Did you mean random"):
            run.evaluate(opponent="randon")


@given(st.lists(st.floats(-400, 400), min_size=2, max_size=6))
def test_elo_finds_the_ratings_behind_a_payoff_matrix(ratings):
    ratings = np.array(ratings) - ratings[0]
    payoff = 1 / (1 + 10 ** ((ratings - ratings[:, None]) / 400))
    np.testing.assert_allclose(elo_ratings(payoff, 10**6), ratings, atol=0.5)


def test_intervals():
    scores = np.array([[1.0] * 55 + [0.0] * 45])
    np.testing.assert_allclose(score_interval(scores), [0.4524, 0.6439], atol=1e-4)  # Wilson's, worked by hand
    assert score_interval(np.stack([np.ones(500), np.zeros(500)])) == (0, 1)  # two seeds that disagree say nothing
    assert np.isfinite(elo_ratings(np.array([[0.5, 0], [1, 0.5]]), 10)).all()


@given(st.lists(st.integers(0, 4), min_size=1, max_size=30), st.integers(0, 99))
def test_games_that_end_alike_in_the_same_seat_count_once(kinds, seed):
    layouts = 3.0 * np.eye(5)[kinds] + np.random.default_rng(seed).uniform(0, 0.9, (2, len(kinds), 5))
    distinct = len(set(kinds[::2])) + len(set(kinds[1::2]))
    np.testing.assert_allclose(distinct_shares(layouts).sum(1), distinct)


@pytest.mark.slow
def test_a_match_that_repeats_one_game_has_a_wide_interval_until_it_is_varied():
    def score(*more):
        match = ["env=curling", "env.control=throw", "policy=push", "opponent=push", "episodes=64"]
        assert evaluate.main([*match, *more, f"out={len(more)}.json"]) == 0
        figure = read_json(f"{len(more)}.json")["metrics"]["match_score"]
        return figure["distinct_games"], np.ptp(figure["interval"])

    (few, wide), (many, narrow) = score(), score("env.opening=7")
    assert few == 2 and wide > 0.75 and many == 64 and narrow < 0.25


def test_with_every_baseline_beaten_the_match_against_the_best_weights_decides():
    evaluator = Evaluator(jaxmarl_lab.make_env("curling"))
    selection = Selection.start(np.zeros(3))
    for step, all_baselines, best in ((1, [1.0, 1.0, 0.9], [0.5] * 3), (2, [1.0, 0.99, 0.7], [0.4, 0.6, 0.6])):
        means = {"match_score_vs_all": np.array(all_baselines), "match_score_vs_best": np.array(best)}
        selection = selection.note_evaluation(np.full(3, step), means, evaluator.spec, step, evaluator.edge(means))
    assert selection.best_step.tolist() == [1, 2, 1] and selection.best_score.tolist() == [1.0, 0.99, 0.9]
