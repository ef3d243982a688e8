import gc
import os
import shutil

import jax
import pytest
from hypothesis import settings

import jaxmarl_lab
from tests.helpers import SMALL_DGN

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")
# Tests spend their time compiling, not running, and these halve it. One of the wheel's tests runs without them.
OLD_EMITTERS = " --xla_cpu_use_fusion_emitters=false" if jax.__version_info__ < (0, 11) else ""
os.environ.setdefault("XLA_FLAGS", f"--xla_backend_optimization_level=0{OLD_EMITTERS}")
gc.set_threshold(100_000)  # tracing makes many small objects
jax.config.update("jax_default_matmul_precision", "highest")
jax.config.update("jax_num_cpu_devices", 2)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Compiled programs go to a folder of this test run's own, which its workers and commands share."""
    own = tmp_path_factory.getbasetemp()
    os.environ["XDG_CACHE_HOME"] = str((own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cache")


@pytest.fixture(autouse=True)
def empty_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def optimised(monkeypatch):
    """For a test that runs longer than it compiles: the runner's programs get their usual options."""
    jax.devices()  # XLA reads the flags once
    monkeypatch.delenv("XLA_FLAGS")


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A short DGN run on a small airspace. Tests that change it take `trained_copy`."""
    return jaxmarl_lab.fit(overrides=SMALL_DGN, out=tmp_path_factory.mktemp("trained") / "run", quiet=True)


@pytest.fixture
def trained_copy(trained, tmp_path):
    return shutil.copytree(trained.path, tmp_path / "copy")
