import gc
import os
import shutil

import jax
import pytest
from hypothesis import settings

import jaxmarl_lab
from jaxmarl_lab.analysis.curves import draw_curves
from tests.helpers import ROOT, SMALL_DGN

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")
# Tests spend their time compiling, not running, and these halve it. One of the wheel's tests runs without them.
OLD_EMITTERS = " --xla_cpu_use_fusion_emitters=false" if jax.__version_info__ < (0, 11) else ""
UNTUNED = "--xla_backend_optimization_level=0 --xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false"
os.environ.setdefault("XLA_FLAGS", f"{UNTUNED} --xla_cpu_parallel_codegen_split_count=1{OLD_EMITTERS}")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # workers and commands share one GPU
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")  # for the processes that tests start
os.environ["XDG_CACHE_HOME"] = str(ROOT / ".compilation_cache")  # shared by workers, commands and later test runs
gc.set_threshold(100_000)  # tracing makes many small objects
jax.config.update("jax_default_matmul_precision", "highest")
jax.config.update("jax_traceback_in_locations_limit", 0)
jax.config.update("jax_num_cpu_devices", 2)


@pytest.fixture(scope="module", autouse=True)
def curves_only_end_to_end(request):
    """Drawing them is a third of a toy run's time."""
    with pytest.MonkeyPatch.context() as patch:
        if request.path.parent.name not in ("e2e", "reports"):
            patch.setattr("jaxmarl_lab.analysis.curves.draw_curves", lambda *arguments: arguments[-1].touch())
        yield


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
    with pytest.MonkeyPatch.context() as patch:  # with its curves, whichever module asks for it first
        patch.setattr("jaxmarl_lab.analysis.curves.draw_curves", draw_curves)
        return jaxmarl_lab.fit(overrides=SMALL_DGN, out=tmp_path_factory.mktemp("trained") / "run", quiet=True)


@pytest.fixture
def trained_copy(trained, tmp_path):
    return shutil.copytree(trained.path, tmp_path / "copy")
