"""The commands in the docs' `sh` blocks give what their pages say, at small sizes.

A story runs one train command for each learner class and kind of env, and the commands that use its run. Commands
like those are taken as far as they go without compiling.
"""

import argparse
import csv
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from PIL import Image

import jaxmarl_lab
from bridges.omnet import own_model
from envs_native.driving import write_synthetic
from jaxmarl_lab import InputError
from jaxmarl_lab.config import building, compose, grid, sources, unused_keys
from jaxmarl_lab.evaluation.episodes import EpisodeRunner
from jaxmarl_lab.evaluation.matches import Evaluator
from jaxmarl_lab.training import slurm
from tests.helpers import ROOT, SMALL_DGN, read_json
from tests.helpers import words as as_words

PAGES = {path.stem: path for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))}
STORIES = {  # pages whose commands use each other's runs
    "airspace": ("configuration", "airspace", "README"),
    "sweeps": ("sweeps", "search", "reports", "cross-play", "export", "scaling"),
    "curling": ("curling", "selfplay"),
    "routing": ("routing", "routing-simulators", "routing-original", "ddpg"),
    "driving": ("driving",),
    "environments": ("environments",),
}
SHORT = {"steps": 32, "episodes": 2, "validation_episodes": 2}
TINY = SHORT | {"algo.hidden": 8, "algo.num_envs": 4}
ENTRY = """from parts import notes
def my_controller(observation, action_space, is_act_continuous):
    notes.note(observation)
    return [[30], [0]]
"""
NOTES = """seen = []
def note(observation):
    if not seen:
        print(observation['team color'], file=open('../seats', 'a'))
    seen.append(1)
"""


def commands(page):
    """Each as its words, with the page's variables filled in."""
    variables = {}
    for block in re.findall(r"```sh\n(.*?)```", PAGES[page].read_text("utf-8"), re.DOTALL):
        for line in block.replace("\\\n", " ").splitlines():
            words = shlex.split(re.sub(r"\$(\w+)", lambda name: variables[name[1]], line), comments=True)
            if len(words) == 1 and "=" in words[0]:
                variables.update([words[0].split("=", 1)])
            elif words:
                yield tuple(words)


def program(page):
    return "".join(re.findall(r"```python\n(.*?)```", PAGES[page].read_text("utf-8"), re.DOTALL))


def ours(words):
    return any(word.startswith(("jaxmarl_lab.", "bridges.")) for word in words[1:4])


def keys_of(words):
    return dict(word.split("=", 1) for word in words[words.index("python") :] if "=" in word)


def starts_a_run(words):
    return "jaxmarl_lab.train" in words and "resume" not in keys_of(words)


def configs_of(words):
    """Of each run that a train command would start."""
    given = sources.flatten(keys_of(words))
    axes, fixed = grid.split_sweeps(given) if "-m" in words[3:] else ({}, given)
    return [(point.values, compose.compose(point.values)) for point in grid.points(axes, fixed)]


class Story:
    """The commands of some pages. Each is taken once, by a part of its text."""

    def __init__(self, name, capsys):
        self.left = list(dict.fromkeys(words for page in STORIES[name] for words in commands(page) if ours(words)))
        self.capsys = capsys

    def take(self, text):
        (words,) = [words for words in self.left if text in " ".join(words) + "$"]
        self.left.remove(words)
        return words

    def run(self, text, smaller=None):
        """Run it in this process, with the keys in `smaller` on top, and return what it printed."""
        words = self.take(text)
        flags = [word for word in words[3:] if "=" not in word]
        arguments = [f"{key}={value}" for key, value in (keys_of(words) | (smaller or {})).items()]
        self.capsys.readouterr()
        assert import_module(words[2]).main(flags + arguments) == 0, self.capsys.readouterr().err
        return self.capsys.readouterr().out

    def reach_first_episode(self, text, smaller=None):
        """Run an evaluate command up to where it would compile, and return the env that it is about to play."""
        stop = mock.patch.object(EpisodeRunner, "__init__", autospec=True, side_effect=SystemExit)
        with stop as start, pytest.raises(SystemExit):
            self.run(text, smaller)
        return start.call_args.args[1]

    def configs(self, text):
        return [config.as_dict() for _, config in configs_of(self.take(text))]

    def build(self, text):
        """Build the env and the learner of a train command, all of whose keys must have an effect."""
        configs = []
        for values, config in configs_of(self.take(text)):
            chosen = unused_keys.chosen(values, config)
            env, env_part = building.build_env(config.env, chosen)
            algorithm = building.build_algorithm(config.algo, env, config.env.name)
            assert not unused_keys.find(chosen, env_part, algorithm)
            getattr(env, "close", lambda: None)()
            configs.append(config.as_dict())
        return configs


@pytest.fixture
def story(request, capsys):
    """Named by the test's last word. A command that the test leaves out fails it."""
    shutil.copytree(ROOT / "examples", "examples")
    failed = request.session.testsfailed
    story = Story(request.node.name.rpartition("_")[2], capsys)
    yield story
    assert request.session.testsfailed > failed or not story.left


@pytest.fixture
def no_baselines(monkeypatch):
    """Each takes seconds to compile."""
    monkeypatch.setattr(Evaluator, "references", lambda *_: {})


def read_rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def printed_table(out):
    """The means in a command's last table, by column and metric."""
    lines = out[out.rindex("\nmetric ") + 1 :].partition("\n\n")[0].splitlines()
    header, _, *rows = (re.split(r"\s{2,}", line.strip()) for line in lines)
    return {name: {row[0]: row[at].partition(" ±")[0] for row in rows} for at, name in enumerate(header) if at}


def assert_prints(out, column, figures):
    """The column has every metric of `figures`, right to the digits that it shows."""
    shown = printed_table(out)[column]
    assert shown.keys() == figures.keys()
    for metric, text in shown.items():
        mean = figures[metric]["mean"]
        if mean is None:
            assert text == "n/a"
        else:
            last_digit = 10.0 ** -len(text.partition(".")[2])
            assert float(text) == pytest.approx(mean, rel=1e-3, abs=0.51 * last_digit), metric


def assert_picture(path, frames=1):
    with Image.open(path) as picture:
        assert getattr(picture, "n_frames", 1) >= frames
        assert np.asarray(picture.convert("L")).std() > 5


def assert_trained(folder, algo, env, out=None):
    """The run has the files and columns of run-folder.md, and its summary is of its episodes."""
    run = jaxmarl_lab.load(folder)
    summary = run.summary
    assert (summary["algo"], summary["env"], summary["diverged"]) == (algo, env, [])
    assert summary["timing"]["env_steps"] >= run.config["steps"]
    assert list(run.metrics) == [
        "seed",
        "step",
        *summary["metrics"],
        *["match_score_vs_best"] * ("opponent" in summary),
    ]
    assert run.metrics["step"].max() == summary["timing"]["env_steps"]
    for name in ("episodes.csv", "train.csv", "timing.csv", "measures.json", f"tensorboard/seed_{run.seeds[0]}"):
        assert (run.path / name).exists(), name
    for name, weights in (("final_episodes.csv", "metrics"), ("latest_episodes.csv", "latest")):
        returns = [float(row["return"]) for row in read_rows(run.path / name)]
        assert len(returns) == len(run.seeds) * summary["episodes"]
        assert np.mean(returns) == pytest.approx(summary[weights]["return"]["mean"], rel=1e-4, abs=1e-5)
    assert_picture(run.path / "curves.png")
    if out:
        assert_prints(out, f"{algo}, last", summary["latest"])
        assert_prints(out, f"{algo}, best", summary["metrics"])
    return run


def newest_run():
    return max(Path("runs").iterdir(), key=lambda folder: (folder / "config.yaml").stat().st_mtime)


@pytest.mark.slow
def test_the_story_of_the_airspace(story):
    out = story.run("out=runs/mine", SMALL_DGN)
    run = assert_trained("runs/mine", "dgn", "airspace", out)
    assert list(printed_table(out))[2:] == ["hold", "look_ahead", "mvp"]
    assert (run.config["algo"]["lr"], run.seeds) == (1e-3, [5, 6])
    assert_picture("runs/mine/trajectory.png")
    before = run.policy(checkpoint="latest").params["params"]["head"]["kernel"]

    (again,) = story.build("config=runs/mine")
    assert (again["algo"], again["env"], again["seed"]) == (run.config["algo"], run.config["env"], 10)
    (windy,) = story.configs("init=runs/mine")
    assert (windy["env"]["wind"], Path(windy["init"]).name) == (50, "mine")

    out = story.run("resume=runs/mine", {"steps": 1280})
    run = assert_trained("runs/mine", "dgn", "airspace", out)
    assert "from step 1,024" in out and "The schedules end at step 1,024" in out
    assert not np.array_equal(before, run.policy(checkpoint="latest").params["params"]["head"]["kernel"])

    busier = {"env.num_aircraft": 20, "episodes": 3}
    out = story.run("out=busy.json", busier | {"render": "busy.gif"})
    busy = read_json("busy.json")
    assert (busy.keys(), busy["episodes"]) == (run.summary.keys() - {"latest"}, 3)
    held, usual = (summary["baselines"]["hold"]["conflicts"]["mean"] for summary in (busy, run.summary))
    assert held > 3 * usual
    assert_prints(out, "dgn", busy["metrics"])
    assert_picture("busy.gif", frames=10)

    (first,) = story.build("out=runs/first")
    assert (first["algo"]["name"], first["seeds"]) == ("dgn", 4)
    shutil.copytree("runs/mine", "runs/first")
    assert story.reach_first_episode("render=busy.gif", {"env.size": 160, "render": "new.gif"}).spec.num_agents == 100

    story.build("out=runs/atc")
    shutil.copytree("runs/mine", "runs/atc")
    out = story.run("render=flights.png", {"env.max_steps": 100})
    assert "7 flights, FL310 to FL370, 430 to 470 kt, entering over 6 min, around 46.9°N 8.2°E" in " ".join(out.split())
    assert_picture("flights.png")
    if find_spec("bluesky"):
        assert story.reach_first_episode("env.simulator=bluesky").spec.simulator == "bluesky"
    else:
        story.take("env.simulator=bluesky")
    story.run("out=resolved", {"env.max_steps": 100})
    assert Path("resolved/resolved.scn").read_text().count(">CRE ") == len(read_rows("examples/flights.csv"))

    small = {key: value for key, value in SMALL_DGN.items() if key.startswith(("env.", "episodes"))}
    out = story.run("policy=look_ahead", small)
    assert_prints(out, "look_ahead", run.summary["baselines"]["look_ahead"])  # the same test episodes

    for text in ("-m algo=vdn,qmix,ippo", "runs=runs/three"):  # as in reports.md, whose story has them
        assert story.take(text) in commands("reports")


@pytest.mark.slow
def test_the_story_of_sweeps(story, no_baselines):
    out = story.run("out=runs/study", TINY | {"seeds": 2, "algo.network": "mlp"})
    listed = read_json("runs/study/sweep.json")["runs"]
    assert [entry["job"] for entry in listed] == [0, 0, 1, 1]  # the learning rates share a program
    runs = [
        assert_trained(Path("runs/study", entry["folder"]), algo, "spread")
        for entry, algo in zip(listed, ("vdn", "vdn", "ippo", "ippo"), strict=True)
    ]
    assert [run.config["algo"]["lr"] for run in runs] == [1e-3, 3e-3] * 2
    assert all(entry["label"] in out for entry in listed)

    finished = [run.summary for run in runs]
    story.run("resume=runs/study")
    assert [jaxmarl_lab.load(run.path).summary for run in runs] == finished

    assert_prints(story.run("episodes=500", {"episodes": 2}), "vdn", runs[0].summary["metrics"])

    out = story.run("out=study")
    rows = read_rows("study/table.csv")
    assert {row["method"] for row in rows} == {f"{algo} lr={lr}" for algo in ("vdn", "ippo") for lr in (0.001, 0.003)}
    means = [run.summary["latest"]["return"]["mean"] for run in runs]
    assert sorted(float(row["mean"]) for row in rows) == pytest.approx(sorted(means))
    assert all(row["method"] in out for row in rows)

    with mock.patch("jaxmarl_lab.reports.figures.figures", return_value=[]):  # drawing takes seconds
        story.run("out=tidy")
    assert [row["method"] for row in read_rows("tidy/table.csv")] == ["Ours", "VDN"]

    three = story.build("out=runs/three")
    assert [(config["algo"]["name"], config["seeds"]) for config in three] == [("vdn", 8), ("qmix", 8), ("ippo", 8)]
    shutil.copytree(runs[0].path, "runs/three/vdn")
    story.run("out=paper")
    for name in ("curves", "curves_time", "iqm", "profiles"):
        assert_picture(f"paper/{name}.png")
    assert "<table" in Path("paper/report.html").read_text()
    with mock.patch("jaxmarl_lab.reports.figures.figures", return_value=[]):
        story.run("out=beside")
    assert {"vdn", "qmix (published)"} < {row["method"] for row in read_rows("beside/table.csv")}

    for text in ("out=runs/grid", "resume=runs/grid"):  # test_slurm.py submits such commands
        with mock.patch("shutil.which", return_value="found"):
            launcher, keys = slurm.split_keys(keys_of(story.take(text)))
        assert (launcher.name, launcher.settings.gpus) == ("slurm", 1)
        assert "resume" in keys or len(configs_of(("python", "-m", "train", "-m", *as_words(keys)))) == 4

    story.run("out=runs/search", TINY | {"algo.network": "mlp", "trials": 1})
    assert "best.yaml seed=2" in story.run("resume=runs/search", {"trials": 2})
    best = max(read_rows("runs/search/trials.csv"), key=lambda row: float(row["validation_return"]))
    (final,) = story.build("out=runs/final")
    assert (final["algo"]["lr"], final["seed"]) == (float(best["algo.lr"]), 100)

    assert story.build("wandb=my_project")[0]["wandb"] == "my_project"
    assert story.build("devices=2")[0]["devices"] == 2

    story.build("out=runs/team")
    shutil.copytree(runs[2].path, "runs/team")
    story.run("out=pairs.json")
    table = np.array(read_json("pairs.json")["metrics"]["return"]["mean"])
    assert table.diagonal() == pytest.approx(runs[2].summary["metrics"]["return"]["per_seed"])
    assert_picture("pairs.png")
    assert story.reach_first_episode("out=pairs.csv").spec.num_agents == 3
    assert "Exported the best weights" in story.run("out=team")
    documented = re.findall(r"`(policy\.[a-z.]+)`", PAGES["export"].read_text("utf-8"))
    assert {path.name for path in Path("team").iterdir()} == set(documented)
    acted = subprocess.check_output([sys.executable, "-c", program("export") + "print(action.shape)"], text=True)
    assert acted == "(3,)\n"


@pytest.mark.slow
def test_the_story_of_curling(story, no_baselines, monkeypatch):
    out = story.run("out=runs/curl", TINY | {"algo.minibatches": 1, "algo.play_simulations": 32, "snapshots": 0})
    run = assert_trained("runs/curl", "selfplay", "curling", out)
    assert run.config["env"]["close_jump"] and "Against skip, in both seats" in out
    against_push = run.summary["metrics"]["match_score_vs_push"]["mean"]

    out = story.run("opponent=push render=game.gif", {"render": "game.png"})  # a GIF has 1,800 ticks to draw
    assert float(printed_table(out)["selfplay"]["match_score"]) == pytest.approx(against_push, abs=0.01)
    assert "Against push" in out
    assert_picture("game.png")
    story.take("run=runs/curl opponent=push$")
    assert story.build("env.actions=table")[0]["algo"]["method"] == "imitation"

    (other,) = story.build("out=runs/other")
    assert other["algo"]["opponents"] == "tenure"
    shutil.copytree("runs/curl", "runs/other")
    story.reach_first_episode("opponent=runs/other")
    story.reach_first_episode("policy=skip")
    story.take("best_response=true")  # tests/algos/test_turn_taking.py runs it, on a quicker game

    story.run("out=entry")
    assert {"submission.py", "weights.npz", "policy.json"} < {path.name for path in Path("entry").iterdir()}

    Path("their_entry/parts").mkdir(parents=True)
    Path("their_entry/submission.py").write_text(ENTRY)
    Path("their_entry/parts/notes.py").write_text(NOTES)
    story.run("opponent=their_entry", {"episodes": 2, "out": "match.json"})
    match = read_json("match.json")
    assert (match["simulator"], match["episodes"], match["metrics"]["forfeits"]["mean"]) == ("referee", 2, 0)
    assert not match["env_settings"]["close_jump"]
    assert Path("seats").read_text().split() == ["green", "purple"]  # loaded afresh for each game, in each seat
    with pytest.raises(InputError, match="the competition's rules"):
        run.evaluate(opponent="their_entry", overrides={"env.close_jump": True})
    by_tick = ["env=curling", "policy=random", "opponent=runs/curl", "episodes=1", "out=other.json"]
    assert import_module("jaxmarl_lab.evaluate").main(by_tick) == 0
    assert read_json("other.json")["simulator"] == "referee"  # since the two differ in env.control

    Path("my_game.py").write_text("from tests.probes import Outguess as Game\n")
    monkeypatch.syspath_prepend(Path.cwd())
    story.build("my_game:Game")


@pytest.mark.slow
def test_the_story_of_routing(story, no_baselines):
    out = story.run("out=runs/links", SHORT | {"algo.hidden": 8, "env.rounds": 4})
    assert_trained("runs/links", "link_pg", "routing", out)

    story.run("out=weights", {"refine": 2})
    weights, results = read_rows("weights/weights.csv"), read_rows("weights/results.csv")
    assert list(weights[0]) == ["matrix", "name", "from", "to", "weight"]
    assert len(weights) % (2 * len(read_rows("examples/backbone.csv"))) == 0
    assert [row["simulator"] for row in results] == ["twin"] * 2 and Path("weights/next_hops/0001.csv").exists()

    out = story.run("policy=weights")
    assert "packet simulator" in out and "the same 2 episodes" in out
    predicted = np.mean([float(row["cost"]) for row in results])
    assert float(printed_table(out)["weights"]["cost"]) == pytest.approx(predicted, rel=0.03)
    assert_picture("load.png")

    story.run("out=fixed", {"env.search_calls": 50})
    assert 0 < len(read_rows("fixed/changes.csv")) <= 4

    build = story.take("bridges.omnet")
    if shutil.which("opp_makemake"):
        subprocess.run([sys.executable, *build[1:]], check=True, env={**os.environ, "PYTHONPATH": str(ROOT)})
    else:
        Path(build[-1]).mkdir()
        shutil.copy(own_model.SOURCE, binary := Path(build[-1], own_model.BINARY))  # it is not run
        binary.chmod(0o755)
    assert story.reach_first_episode("env.simulator=omnet").spec.simulator == "omnet"

    assert story.build("algo=ddpg")[0]["env"]["name"] == "routing"
    (soft,) = story.build("algo=masac")
    assert (soft["env"]["actions"], soft["algo"]["critic"]) == ("continuous", "central")
    out = story.run("algo=maddpg", SHORT)
    assert_trained(newest_run(), "maddpg", "spread", out)


@pytest.mark.slow
def test_the_story_of_driving(story, no_baselines):
    for folder in ("my_scenes", "unseen_scenes"):
        write_synthetic(folder, 1)
    assert story.configs("algo=apg$")[0]["env"]["scenarios"] is None
    small = {"env.synthetic_scenes": 0, "env.max_cars": 4, "episodes": 1}
    out = story.run("out=runs/drive", TINY | small)
    run = assert_trained("runs/drive", "apg", "driving", out)
    assert "Scores on training data" in out  # one scene is too few to split
    assert not any(Path("runs/drive").rglob("*.pkl"))

    unseen = story.reach_first_episode("env.scenarios=unseen_scenes").config
    assert (unseen.scenarios.name, unseen.deadline) == ("unseen_scenes", False)

    assert story.configs("steps=2e4")[0]["env"]["simulator"] == "metadrive"
    if not find_spec("metadrive"):
        story.take("render=drive.gif")
        return
    out = story.run("render=drive.gif", {"env.workers": 1, "render": "drive.png"})
    assert "metadrive simulator" in out
    assert printed_table(out)["apg"].keys() == run.summary["metrics"].keys()
    assert_picture("drive.png")


@pytest.mark.slow
def test_the_story_of_environments(story, no_baselines):
    out = story.run("examples.relay:Relay", TINY | {"algo.replay_steps": 1024})
    assert assert_trained(newest_run(), "qmix", "custom", out).config["env"]["length"] == 4

    assert story.build("env=smax")[0]["env"]["map"] == "3m"
    assert story.build("env.id=overcooked")[0]["env"]["kwargs"] == {"layout": "coord_ring"}
    out = story.run("MPE_simple_spread_v3", TINY | {"algo.rollout_steps": 8})
    assert assert_trained(newest_run(), "mappo", "jaxmarl", out).summary["metrics"]["length"]["mean"] == 26

    assert story.build("env=lbf")[0]["env"]["scenario"] == "2s-8x8-2p-2f-coop"
    assert story.build("env=rware ")[0]["env"]["scenario"] == "small-4ag"
    for package in ("lbforaging", "rware"):
        assert story.build(f"env.id={package}:")[0]["env"]["name"] == "gymnasium"

    assert story.configs("mpe2.simple_spread_v4")[0]["env"]["workers"] == 4
    out = story.run("tictactoe_v3", TINY | {"algo.rollout_steps": 8, "env.workers": 1})
    figures = assert_trained(newest_run(), "ippo", "pettingzoo", out).summary["metrics"]
    assert 5 <= figures["length"]["mean"] <= 9
    assert figures["return_team_1"]["mean"] == -figures["return"]["mean"]


@pytest.mark.slow
def test_the_page_on_python_runs():
    shown = 'print(result.metrics["value_loss"].shape, len(batch.done[0]), algorithm.config.network)'
    found = subprocess.check_output(
        [sys.executable, "-c", program("python").replace("1e5", "4096") + shown],
        text=True,
        env={**os.environ, "PYTHONPATH": ROOT},
    )
    assert found == "(4, 2) 5 __main__:Normed\n"


@pytest.mark.slow
def test_the_learner_on_the_page_about_new_ones_learns():
    shown = 'print(run.summary["latest"]["return"]["mean"])'
    found = subprocess.check_output(
        [sys.executable, "-c", program("new-algorithm") + shown], text=True, env={**os.environ, "PYTHONPATH": ROOT}
    )
    assert float(found.split()[-1]) >= 7  # random play gets 5


@pytest.mark.parametrize("page", [page for page in PAGES if any(commands(page))])
def test_the_other_commands_exist(page, monkeypatch):
    """Benchmarks only have their arguments parsed, since they take long by design."""
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    parse = argparse.ArgumentParser.parse_args
    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", lambda self: parse(self) and sys.exit("parsed"))
    for words in commands(page):
        if ours(words):
            assert any(page in pages for pages in STORIES.values()) or (starts_a_run(words) and configs_of(words))
        elif words[0] == "make":
            assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text()
        elif words[:2] == ("pip", "install"):
            assert words[2] == "." or words[2].strip(".[]") in extras
        else:
            monkeypatch.setattr(sys, "argv", list(words[2:]))
            monkeypatch.delitem(sys.modules, words[2], raising=False)
            with pytest.raises(SystemExit, match="parsed"):
                runpy.run_module(words[2], run_name="__main__")
