"""What is shown is what was learned, on every episode, with all its noise."""

import shutil
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxmarl_lab
from envs_native import Discrete, EnvSpec, InputError, Observation, Settings, check_env, team_step
from jaxmarl_lab import evaluate, rollout, train
from jaxmarl_lab.analysis.statistics import crossed_mean_and_stderr
from jaxmarl_lab.config import building, compose
from jaxmarl_lab.evaluation.episodes import baseline_named, reference_runners
from jaxmarl_lab.evaluation.matches import Evaluator
from jaxmarl_lab.runtime.errors import RunError
from jaxmarl_lab.storage.tables import read_table
from jaxmarl_lab.training import launch
from tests.helpers import DATA, TOY, words
from tests.probes import Dial, Drifter, DrifterConfig
from tests.training.test_runner import dial, fit


class FlawConfig(Settings):
    flaw: str = "none"
    chance: float = 0.02
    metric: str = "steps_taken"
    length: int = 2


class Flawed:
    """Its state and features are a number that is drawn for the episode. It claims that episodes are long."""

    Config = FlawConfig

    def __init__(self, config):
        self.config, self.spec = config, EnvSpec(2, (1,), Discrete(2), max_steps=100, min_steps=100, pooling="mean")

    def reset(self, key):
        luck = jax.random.uniform(key)
        return (luck, jnp.int32(0)), team_step(Observation(jnp.full((2, 1), luck)))

    def step(self, key, state, action):
        luck, time = state[0], state[1] + 1
        reward, seen = {"nan": (jnp.nan, 0.0), "inf": (-jnp.inf, 0.0), "blind": (0.0, jnp.nan)}.get(
            self.config.flaw, (0, 0)
        )
        unlucky = luck > 1 - self.config.chance
        features = jnp.full((2, 1), luck + jnp.where(unlucky, seen, 0.0))
        reward = action.mean() + jnp.where(unlucky, reward, 0.0)
        return (luck, time), team_step(Observation(features), reward, time >= self.config.length)

    def metrics(self, state):
        return {self.config.metric: 7.0 * state[1]}


FLAWED = {"env": "custom", "env.target": f"{__name__}:Flawed"}


class WarmingConfig(DrifterConfig):
    warmup_steps: int = 5


class Warming(Drifter):
    Config = WarmingConfig


class Rehearsed(Dial):
    spec = replace(Dial.spec, tests_on_training_data=True)


def test_the_last_weights_stand_beside_the_best_and_its_step(capsys):
    assert train.main([*words(TOY), "out=run"]) == 0
    summary, shown = jaxmarl_lab.load("run").summary, capsys.readouterr().out
    assert summary["best_step"] == [10] and summary["metrics"]["return"]["mean"] == pytest.approx(0, abs=0.02)
    assert summary["latest"]["return"]["mean"] == pytest.approx(-1, abs=0.02)
    assert read_table(Path("run/latest_episodes.csv"))["return"] == pytest.approx([-1] * 4, abs=0.02)
    assert "custom, last" in shown and "custom, best" in shown and "of step 10 of 20" in shown
    assert "training data" not in shown


@pytest.mark.parametrize(("algorithm", "step"), [("tests.probes:Drifter", 2), (f"{__name__}:Warming", 6)])
def test_untrained_weights_are_never_the_best(algorithm, step):
    run = fit(**{"algo.target": algorithm, "algo.rate": -0.1})  # which only gets worse
    assert run.summary["best_step"] == [step] and dial(run) == pytest.approx(-0.1 * step, abs=0.01)


def test_scores_on_training_data_are_headed_so(capsys):
    assert train.main([*words(TOY | {"env.target": f"{__name__}:Rehearsed"}), "out=run"]) == 0
    assert "Scores on training data" in capsys.readouterr().out
    assert jaxmarl_lab.load("run").evaluate()["on_training_data"]
    assert not jaxmarl_lab.load("run").evaluate(policy="random")["on_training_data"]


def series(name, seed=0, count=10):
    """The keys for a ring of three and a file of `count` matrices."""
    Path("ring.csv").write_text("a,b\nb,c\nc,a\n")
    matrices = np.random.default_rng(seed).integers(1, 99, (count, 3, 3)) * ~np.eye(3, dtype=bool)
    np.savetxt(name, matrices.reshape(count, 9), "%d", ",")
    return {"env.topology": "ring.csv", "env.traffic": name}


@pytest.mark.slow
def test_a_run_is_scored_on_the_latest_of_its_matrices_and_on_all_of_any_others(monkeypatch):
    def scored(keys):
        summary = run.evaluate(overrides=keys)
        return summary["episodes"], summary["on_training_data"]

    monkeypatch.setattr(Evaluator, "references", lambda *_: {})
    small = {"algo.num_envs": 2, "algo.rollout_steps": 4}
    run = jaxmarl_lab.fit("ddpg", steps=8, overrides=series("own.csv") | small, quiet=True)
    assert (run.summary["episodes"], run.summary["on_training_data"]) == (2, False)
    assert scored(series("copy.csv")) == (2, False)
    assert scored({"env.score_on": "all"}) == (10, True)
    assert scored(series("longer.csv", count=11)) == (11, True)
    assert scored(series("other.csv", seed=1)) == (10, False)


def test_cases_that_the_run_behind_init_trained_on_are_known_again(monkeypatch):
    monkeypatch.setattr(launch, "_run", lambda config, batches, folder, quiet: jaxmarl_lab.load(folder.path))
    stored = jaxmarl_lab.load(DATA / "runs" / "format-1" / "ddpg")
    files = {key: stored.config["env"][key] for key in ("topology", "traffic", "units")}
    its_own = jaxmarl_lab.make_env("routing", **files, load=3).case_digests(testing=True)
    keys = {"config": stored.path / "config.yaml", "overrides": {"env.traffic": "EXP"}}
    assert len(its_own) == 2 and not jaxmarl_lab.fit(**keys).seen_cases()
    assert jaxmarl_lab.fit(**keys, init=stored.path).seen_cases() == its_own


@pytest.mark.parametrize(("literal", "peak"), [("data/*.csv", 2.0), ("inputs/*/*", 2000.0)])
def test_a_run_reads_its_copy_of_a_file_as_it_read_the_file(literal, peak, monkeypatch):
    monkeypatch.setattr(launch, "_run", lambda config, batches, folder, quiet: (batches.algorithm.env, folder))
    Path("data").mkdir()
    Path("data/ring.csv").write_text("a,b\nb,c\nc,a\n")
    Path("data/t[1].csv").write_text("Traffic (Mbit/s)\n,a,b,c\na,0,1,2\nb,1,0,1\nc,1,1,0\n")
    files = {"env.topology": "data/ring.csv", "env.traffic": "data/t[1].csv", "env.literal": [literal]}
    trained_in, folder = jaxmarl_lab.fit("ddpg", overrides=files)
    reopened = building.build_env(compose.check(folder.read_config()).env, {})[0]
    assert trained_in.traffic.matrices.max() == reopened.traffic.matrices.max() == pytest.approx(peak, rel=1e-3)


def test_the_config_of_a_stored_run_reads_another_env_as_today():
    stored = DATA / "runs" / "format-1" / "ippo_tag" / "config.yaml"
    assert compose.compose({"config": stored}).env.settings.adapter_version == 1
    other = compose.compose({"config": stored, "env.id": "hanabi"}).env.settings
    assert (other.adapter_version, other.pooling) == (3, None)


def test_columns_that_a_stored_run_ignored_are_not_ignored_in_another_file():
    stored = Path(shutil.copytree(DATA / "runs" / "format-1" / "dgn", "stored"))
    (stored / "own.csv").write_text("start_x,start_y,goal_x,goal_y,level\n-20,0,20,0,310\n20,0,-20,0,390\n")
    (stored / "config.yaml").write_text(
        (stored / "config.yaml").read_text().replace("scenario: null", "scenario: own.csv")
    )
    assert jaxmarl_lab.load(stored).policy().algorithm.env.spec.num_agents == 2
    Path("other.csv").write_text((stored / "own.csv").read_text().replace("390", "370"))
    with pytest.raises(InputError, match="level"):
        jaxmarl_lab.load(stored).evaluate(overrides={"env.scenario": "other.csv"})


def test_on_a_large_network_a_search_is_played_only_on_request():
    env = jaxmarl_lab.make_env("routing", topology="gabriel/100/0")
    assert "search" not in reference_runners(env, 1) and baseline_named(env, "search")


@pytest.mark.parametrize(("by_seed", "by_episode"), [(0.3, 8.0), (1.0, 0.0), (0.0, 3.0)])
def test_the_standard_error_is_the_scatter_of_repeated_experiments(by_seed, by_episode):
    normal = np.random.default_rng(0).normal
    experiments = normal(0, by_seed, (2000, 5, 1)) + normal(0, by_episode, (2000, 1, 50)) + normal(0, 2, (2000, 5, 50))
    means, errors = np.array([crossed_mean_and_stderr(values) for values in experiments]).T
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(means.std(), rel=0.06)


@pytest.mark.parametrize(("flaw", "named"), [("nan", "a reward"), ("inf", "a reward"), ("blind", "an observation")])
def test_no_episode_vanishes_because_the_env_is_not_finite(flaw, named, capsys):
    assert evaluate.main([*words(FLAWED), f"env.flaw={flaw}", "policy=random", "episodes=1000"]) == 1
    assert f"The env gave {named} that is not finite" in capsys.readouterr().err


@pytest.mark.parametrize("flaw", ["nan", "inf"])
def test_a_reward_that_only_training_meets_is_named_and_not_blamed_on_the_rate(flaw):
    few = {"validation_episodes": 1, "episodes": 1, "algo.network": "mlp", "algo.warmup_steps": 100}
    with pytest.raises(RunError, match=r"a reward that is not finite .* in training"):
        jaxmarl_lab.fit("vdn", steps=3000, overrides=FLAWED | few | {"env.flaw": flaw}, quiet=True)


@pytest.mark.parametrize("name", ["step", "seed", "episode", "return", "length", "truncated"])
def test_a_metric_cannot_overwrite_a_column(name):
    with pytest.raises(InputError, match=f"metric '{name}'"):
        check_env(Flawed(FlawConfig(metric=name)))


@jax.jit
def first_features(key, length):
    env = Flawed(FlawConfig.model_construct(length=length))
    copies = rollout.start(env, jax.random.uniform, key, 3)
    _, trajectory = rollout.collect(
        env, jax.random.uniform, lambda keys, carry, timestep: (carry, jnp.zeros((3, 2), int), carry), copies, 40
    )
    return trajectory.timestep.obs.features[:, :, 0, 0], trajectory.record


@given(st.integers(0, 1000), st.integers(1, 12))
def test_every_episode_has_a_fresh_start_however_short(seed, length):
    for drawn in first_features(jax.random.key(seed), length):
        starts = np.asarray(drawn)[:: length + 1]
        assert len(np.unique(starts)) == starts.size
