"""The two commands and the Python surface, on a short DGN run."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

import jaxmarl_lab
from jaxmarl_lab import InputError, evaluate, train
from tests.helpers import ROOT, TOY, words


def refusal(command, arguments, capsys):
    before = set(Path().iterdir())
    assert command.main(arguments) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n"), set(Path().iterdir())) == ("", 1, before)
    return err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Name an algorithm with algo=NAME"),
        ("dgn", "Expected key=value"),
        ("alg=dgn", "Did you mean algo?"),
        ("algo=DGN", "Did you mean dgn?"),
        ("algo=dgn env=airspac", "Did you mean airspace?"),
        ("algo=dgn algo.hiden=8", "There is no key algo.hiden. Did you mean algo.hidden?"),
        ("algo=dgn lr=0.1", "Did you mean algo.lr?"),
        ("algo=dgn +algo.zzz=1", "There is no key algo.zzz"),
        ("algo=dgn algo.gamma=1.5", "algo.gamma=1.5: should be less than or equal to 1"),
        ("algo=dgn algo.lr=nan", "algo.lr=nan: should be a finite number"),
        ("algo=dgn algo.lr=0,1", "should be one value"),
        ("algo=dgn steps=2.5", "steps=2.5: should be a valid integer"),
        ("algo=dgn seeds=true", "should not be true or false"),
        ("algo=dgn env.wind=true", "should not be true or false"),
        ("algo=dgn env=custom env.target=jaxmarl_lab:Run", "cannot be built from ()"),
        ("algo=custom env=airspace algo.target=jaxmarl_lab.algos:Algorithm", "lacks act, init"),
        ("algo=dgn seeds=1 seeds=2", "seeds is given twice"),
        ("algo=dgn env.rules=new", "should be 'enroute', 'original', 'corrected' or 'safe'"),
        ("algo=dgn algo.heads=5", "should be a multiple of algo.heads=5"),
        ("algo=dgn_r algo.layers=0", "needs attention"),
        ("algo=dgn env.num_aircraft=457", "too many for the airspace: the random layout has room for 456"),
        ("algo=dgn env.scenario=none.csv", "none.csv: there is no such file"),
        ("algo=dgn algo.replay_frames=1e9", "is free. Lower algo.replay_frames."),
        ("algo=dgn algo.replay_frames=1e8 seeds=99", "Lower algo.replay_frames or seeds."),
        ("algo=dgn env=custom env.target=tests.probes:Dial", "cannot learn env=custom: it needs discrete actions"),
        ("algo=dgn env=custom env.target=nowhere:Env", "cannot be imported"),
        ("algo=dgn init=nowhere", "is not a run folder"),
        ("resume=nowhere", "is not a run folder"),
    ],
)
def test_train_refuses_with_one_line_and_writes_nothing(arguments, message, capsys):
    assert message in refusal(train, arguments.split(), capsys)


@pytest.mark.parametrize(
    ("command", "arguments", "message"),
    [
        (train, "resume=RUN algo.hidden=16", "algo.hidden cannot change from 8 to 16 on resume"),
        (train, "resume=RUN out=elsewhere", "out cannot change on resume"),
        (train, "algo=dgn init=RUN", "algo.hidden=8"),
        (train, "config=RUN/config.yaml algo=dqn", "holds settings for algo=dgn, not dqn"),
        (evaluate, "", "Give run=DIR"),
        (evaluate, "env=airspace", "one of random, hold, look_ahead"),
        (evaluate, "env=airspace policy=lookahead", "Did you mean look_ahead?"),
        (evaluate, "run=RUN episode=3", "Did you mean episodes?"),
        (evaluate, "run=RUN algo.hidden=16", "algo.hidden is fixed by the run"),
        (evaluate, "run=RUN env.manoeuvres=level", "Its run differs in env.manoeuvres="),
        (evaluate, "run=RUN render=film.mp4", "should end in .png or .gif"),
        (evaluate, "run=RUN out=RUN/summary.json", "never overwritten"),
    ],
)
def test_misuse_of_a_run_is_refused(trained, command, arguments, message, capsys):
    assert message in refusal(command, [word.replace("RUN", str(trained.path)) for word in arguments.split()], capsys)


def test_an_edited_network_size_is_refused_on_resume(trained_copy, capsys):
    config = trained_copy / "config.yaml"
    config.write_text(config.read_text().replace("hidden: 8", "hidden: 16"))
    assert "was trained with algo.hidden=8" in refusal(train, [f"resume={trained_copy}"], capsys)


@pytest.mark.parametrize(
    ("command", "expected"), [(train, ["dgn_dense", "algo.lr=", "steps="]), (evaluate, ["render="])]
)
def test_help_explains_every_key(command, expected, capsys):
    assert command.main(["--help"]) == 0
    out = capsys.readouterr().out
    assert all(word in out for word in [*expected, "airspace", "env.rules=enroute"])
    assert "None" not in out


def test_piped_training_prints_plain_lines_and_a_table(capsys):
    assert train.main([*words(TOY), "out=é [b]=1"]) == 0
    out = capsys.readouterr().out
    assert ("\x1b" not in out, out.count("\nstep "), "é [b]=1" in out) == (True, 11, True)
    assert ["metric", "custom,", "last", "custom,", "best", "random"] in [line.split() for line in out.splitlines()]


def test_a_run_folder_holds_its_pictures_and_baselines(trained):
    for name in ("curves.png", "trajectory.png"):
        assert np.asarray(Image.open(trained.path / name).convert("L")).std() > 10
    summary = trained.summary
    assert (summary["seeds"], summary["episodes"], list(summary["baselines"])) == (
        [5, 6],
        6,
        ["hold", "look_ahead", "mvp"],
    )
    assert list(trained.metrics)[:3] == ["seed", "step", "conflict_pairs"]
    assert {"return", "conflict_free", "nmac", "arrival_rate", "exit_rate", "route_deviation"} < set(summary["metrics"])


def test_a_baseline_flies_a_scenario_file(capsys):
    scenario = ROOT / "examples" / "crossing.csv"
    assert evaluate.main(["env=airspace", "policy=hold", f"env.scenario={scenario}", "episodes=1", "out=a.json"]) == 0
    result = json.loads(Path("a.json").read_text())
    assert result["metrics"]["conflict_pairs"]["mean"] >= 10
    assert (result["algo"], result["metrics"]["conflicts"]["stderr"]) == ("hold", None)
    assert "look_ahead" in capsys.readouterr().out


def test_a_policy_is_pure_jittable_and_chosen_by_seed_value(trained):
    env, key = jaxmarl_lab.make_env("airspace", num_aircraft=7), jax.random.key(0)
    timestep = jax.jit(env.reset)(key)[1]
    policy = trained.policy(seed=6, env=env)
    carry, action = jax.jit(policy)(key, policy.init(key), timestep)
    assert (action.shape, carry.history.filled.tolist()) == ((7,), [True, False])
    assert not np.array_equal(*(trained.policy(seed).params["params"]["head"]["kernel"] for seed in (5, 6)))
    with pytest.raises(InputError, match=r"run.policy\(env=env\)"):
        trained.policy()(key, carry, timestep)
    with pytest.raises(InputError, match="no seed 0; its seeds are 5 to 6"):
        trained.policy(seed=0)
