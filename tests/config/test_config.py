import subprocess
import sys
from pathlib import Path

import jax.numpy as jnp
import pytest
from hydra import compose as hydra_compose
from hydra import initialize_config_dir
from hypothesis import given
from hypothesis import strategies as st

from envs_native import InputError, check_env
from jaxmarl_lab import registry
from jaxmarl_lab.config import compose, sources
from jaxmarl_lab.storage.folder import RunFolder
from tests import probes
from tests.helpers import ROOT

PRESETS = [name for name in registry.ALGORITHMS if name != registry.CUSTOM]


def composed(**values):
    return compose.compose(sources.flatten(values))


def test_presets_differ_from_dgn_by_their_one_part():
    dgn = composed(algo="dgn").algo.as_dict().items()
    assert dict(composed(algo="dqn").algo.as_dict().items() - dgn) == {"name": "dqn", "layers": 0}
    assert dict(composed(algo="dgn_r").algo.as_dict().items() - dgn) == {"name": "dgn_r", "regularise_attention": True}
    dense = composed(algo="dgn_dense")
    assert (dense.env.settings.observation, dense.algo.settings.hidden, dense.algo.settings.lr) == ("raw", 128, 1e-4)


@pytest.mark.parametrize("name", PRESETS)
def test_no_preset_repeats_a_default(name):
    bare = compose.check({"algo.name": name, "env.name": "airspace"})
    defaults = sources.flatten(bare.as_dict())
    assert [key for key, value in sources.presets(name, "airspace").items() if defaults[key] == value] == []


def read_back(config):
    folder = RunFolder(Path("run"))
    folder.path.mkdir()
    folder.write_config(config)
    return compose.check(folder.read_config())


@pytest.mark.parametrize("name", PRESETS)
def test_every_learners_config_reads_back_from_its_run(name):
    config = composed(algo=name)
    assert read_back(config).algo.as_dict() == config.algo.as_dict()


@pytest.mark.parametrize("name", [name for name in registry.ENVS if name != registry.CUSTOM])
def test_every_envs_config_reads_back_from_its_run(name):
    config = composed(algo="ippo", env=name)
    assert read_back(config).env.as_dict() == config.env.as_dict()


def test_the_command_line_beats_the_file_which_beats_the_preset():
    Path("mine").mkdir()
    Path("mine/a.yaml").write_text(
        "algo: dgn_dense\nsteps: 1e4\nalgo.lr: 3e-4\nseeds: 2\nenv:\n  scenario: 2026_01_05\n"
    )
    config = composed(config="mine/a.yaml", seeds="3")
    assert (config.train.steps, config.train.seeds) == (10_000, 3)
    assert (config.algo.settings.lr, config.algo.settings.hidden) == (3e-4, 128)
    assert config.env.settings.scenario == Path.cwd() / "mine" / "2026_01_05"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("algo: dgn\nsteps: 1\nsteps: 2\n", "line 3 repeats the key steps"),
        ("algo: dgn\n  steps: 1\n", "not valid YAML on line 2"),
        ("algo: dgn\nresume: x\n", "belongs on the command line"),
        ("algo=dgn\n", "expected lines of `key: value`"),
        ("format: 99\nalgo: dgn\n", "has format 99"),
        ("algo: dgn\nsteps: ${oc.env:HOME}\n", "steps=.*should be"),
        ("algo: {name: dgn, lr: 1}\nalgo.lr: 2\n", "algo.lr is given twice"),
    ],
)
def test_faults_in_a_file_are_named(text, message):
    Path("a.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        composed(config="a.yaml")


@given(st.text("aé =[]{}$,'\"#:*\\-_.0", min_size=1, max_size=12).filter(lambda name: name.strip(".")))
def test_a_path_survives_the_command_line_and_config_yaml(tmp_path_factory, name):
    base = tmp_path_factory.mktemp("paths")
    (base / name).write_text("content")
    config = compose.check({"algo.name": "dgn", "env.name": "airspace", "env.scenario": str(base / name), "out": name})
    assert config.train.out == Path.cwd() / name
    folder = RunFolder(tmp_path_factory.mktemp("run"))
    folder.write_config(config)
    copy = compose.check(folder.read_config()).env.settings.scenario
    assert (copy.name, copy.read_text(), copy.is_relative_to(folder.path)) == (name, "content", True)


def test_a_hydra_application_can_call_us_and_go_on():
    Path("theirs.yaml").write_text("x: 1")
    with initialize_config_dir(str(Path.cwd()), version_base="1.3"):
        assert composed(algo="dqn").algo.settings.layers == 0
        assert hydra_compose("theirs").x == 1


def test_the_env_check_lists_what_is_wrong():
    class Careless(probes.Whisper):
        def reset(self, key):
            state, timestep = super().reset(key)
            return state, timestep._replace(reward=jnp.zeros(()))

    with pytest.raises(InputError, match=r"reward is float32\[\] and should be floating\[2\].*after step"):
        check_env(Careless())


def test_importing_starts_no_device_and_changes_no_setting():
    program = (
        "import jax, pkgutil, importlib; before = dict(jax.config.values)\n"
        "for name in ('jaxmarl_lab', 'envs_native', 'bridges'):\n"
        "    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, name + '.'):\n"
        "        importlib.import_module(module.name)\n"
        "print(before.items() <= jax.config.values.items())\n"
        "jax.config.update('jax_num_cpu_devices', 3); print(len(jax.devices()))"  # refused once a device has started
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).split() == ["True", "3"]
