"""Every command in an `sh` block of the docs is run, in its page's order, at small sizes."""

import argparse
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from importlib import import_module
from pathlib import Path

import pytest

import jaxmarl_lab
from envs_native.driving import write_synthetic
from jaxmarl_lab.evaluation.matches import Evaluator
from tests.bridges.test_routing_simulators import install
from tests.helpers import ROOT

PAGES = {path.stem: path for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))}
STORIES = [  # pages that use each other's runs
    ("README", "reports", "sweeps", "export"),
    ("configuration", "airspace", "scaling"),
    ("curling", "selfplay"),
    ("routing", "routing-simulators", "ddpg"),
    ("driving",),
    ("environments",),
]
SMALLER = {"seeds": "2", "steps": "64", "episodes": "2", "refine": "2", "env.num_aircraft": "8", "env.workers": "1"}
ALWAYS = {"steps": "32", "episodes": "2", "validation_episodes": "2", "snapshots": "0"}
BY_ALGO = {
    "dgn": {"env.num_aircraft": "8", "env.max_steps": "20", "algo.replay_frames": "4096"},
    "selfplay": {"algo.num_envs": "16"},
    "magail": {"env.synthetic_scenes": "1", "algo.num_envs": "4", "algo.fresh_episodes": "4"},
    "qmix": {"algo.replay_steps": "1"},
}


def commands(page):
    """Each as its words, with the page's variables filled in."""
    variables = {}
    for block in re.findall(r"```sh\n(.*?)```", PAGES[page].read_text("utf-8"), re.DOTALL):
        for line in block.replace("\\\n", " ").splitlines():
            words = shlex.split(re.sub(r"\$(\w+)", lambda name: variables[name[1]], line), comments=True)
            if len(words) == 1 and "=" in words[0]:
                variables.update([words[0].split("=", 1)])
            elif words:
                yield words


def ours(words):
    return any(word.startswith(("jaxmarl_lab.", "bridges.")) for word in words[1:4])


def smaller(command, words):
    keys = dict(word.split("=", 1) for word in words if "=" in word)
    keys |= {key: value for key, value in SMALLER.items() if key in keys}
    if command == "train" and "algo" in keys:
        keys = ALWAYS | BY_ALGO.get(keys["algo"], {}) | keys
        keys["steps"] = ALWAYS["steps"]
    elif command == "evaluate":
        keys = {"episodes": "2"} | keys
    return [word for word in words if "=" not in word] + [f"{key}={value}" for key, value in keys.items()]


def build_model(folder):
    if shutil.which("opp_makemake"):
        subprocess.run(
            [sys.executable, "-m", "bridges.omnet", folder], check=True, env={**os.environ, "PYTHONPATH": ROOT}
        )
    else:
        install(Path(folder), f'PYTHONPATH="{ROOT}" exec "{sys.executable}" -m bridges.packet "$@"')


@pytest.mark.slow
@pytest.mark.parametrize("pages", STORIES, ids=lambda pages: pages[0])
def test_the_commands_work(pages, monkeypatch):
    shutil.copytree(ROOT / "examples", "examples")
    Path("their_entry").mkdir()
    Path("their_entry/submission.py").write_text("def my_controller(*_, **__):\n    return [[100.0], [0.0]]\n")
    for folder in ("my_scenes", "unseen_scenes") * ("driving" in pages):
        write_synthetic(folder, 1)
    Path("my_game.py").write_text("from tests.probes import Outguess as Game\n")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(Evaluator, "references", lambda *_: {})  # each baseline takes seconds to compile
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for words in dict.fromkeys(tuple(words) for page in pages for words in commands(page) if ours(words)):
        start = words.index("python")
        for setting in words[:start]:
            monkeypatch.setenv(*setting.split("=", 1))
        module, arguments = words[start + 2], words[start + 3 :]
        if module == "bridges.omnet":
            build_model(*arguments)
        else:
            assert import_module(module).main(smaller(module.partition(".")[2], arguments)) == 0, words
    if "export" in pages:
        program = re.search(r"```python\n(.*?)```", PAGES["export"].read_text("utf-8"), re.DOTALL)[1]
        assert subprocess.check_output([sys.executable, "-c", f"{program}print(action.shape)"], text=True) == "(3,)\n"
        assert jaxmarl_lab.load("runs/three/2_algo=ippo").seeds == [0, 1]
        sys.modules["wandb"].teardown()


@pytest.mark.slow
def test_the_page_on_python_runs():
    program = "".join(re.findall(r"```python\n(.*?)```", PAGES["python"].read_text("utf-8"), re.DOTALL))
    shown = 'print(result.metrics["value_loss"].shape, len(batch.done[0]), algorithm.config.network)'
    found = subprocess.check_output(
        [sys.executable, "-c", program.replace("1e5", "4096") + shown],
        text=True,
        env={**os.environ, "PYTHONPATH": ROOT},
    )
    assert found == "(4, 2) 5 __main__:Normed\n"


@pytest.mark.parametrize("page", [page for page in PAGES if any(commands(page))])
def test_the_other_commands_exist(page, monkeypatch):
    """Benchmarks only have their arguments parsed, since they take long by design."""
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    parse = argparse.ArgumentParser.parse_args
    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", lambda self: parse(self) and sys.exit("parsed"))
    for words in commands(page):
        if ours(words):
            assert any(page in story for story in STORIES)
        elif words[0] == "make":
            assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text()
        elif words[:2] == ["pip", "install"]:
            assert words[2] == "." or words[2].strip(".[]") in extras
        else:
            monkeypatch.setattr(sys, "argv", words[2:])
            monkeypatch.delitem(sys.modules, words[2], raising=False)
            with pytest.raises(SystemExit, match="parsed"):
                runpy.run_module(words[2], run_name="__main__")
