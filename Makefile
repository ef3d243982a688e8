# Each target sets up .venv first, so a fresh clone needs only Python 3.11+ and make.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: gpu-counts gpu-report train test test-slow test-core test-lowest lint docs

train: $(VENV)/.core
	$(BIN)/python -m jaxmarl_lab.train algo=dgn $(ARGS)

test: $(VENV)/.dev
	$(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

test-slow: $(VENV)/.dev
	$(BIN)/python -m pytest -n 2 --dist worksteal -m slow $(ARGS)

# For a second Python, with another jax: the learners' shared parts, the runner, checkpoints and export.
CORE_TESTS := tests/losses tests/algos/test_parts.py tests/algos/test_replay.py tests/training/test_devices.py \
	tests/training/test_runner.py tests/exporting/test_export.py

test-core: $(VENV)/.dev
	$(BIN)/python -m pytest -n 2 --dist loadfile $(CORE_TESTS) $(ARGS)

# A few tests that between them use every dependency, each at the lowest version that pyproject.toml allows.
LOWEST := .venv-lowest
LOWEST_TESTS := tests/envs_native/test_tables.py tests/envs_native/test_routing_formats.py tests/storage/test_tracking.py tests/bridges/test_pettingzoo.py \
	tests/bridges/test_gymnasium.py \
	tests/reports/test_report.py::test_a_real_run_is_reported_beside_the_stored_one \
	tests/training/test_search.py::test_the_proposals_close_in_on_the_best_and_keep_to_the_space \
	tests/reports/test_report.py::test_the_statistics_agree_with_scipys \
	tests/exporting/test_export.py::test_the_command_writes_a_policy_that_acts_where_the_project_cannot_be_imported \
	tests/bridges/test_routing_simulators.py::test_a_certain_loop_ends \
	tests/envs_native/test_games.py::test_spread_draws_a_baseline \
	tests/e2e/test_slurm.py::test_sbatch_gets_one_array_with_a_job_for_each_program \
	tests/bridges/test_jumanji.py::test_foraging_returns_one_for_all_the_food_and_tells_that_from_its_time_limit \
	tests/bridges/test_jaxmarl.py::test_an_idle_episode_ends_on_the_envs_own_last_step

test-lowest: $(LOWEST)/.dev
	$(LOWEST)/bin/python .ci/check_lower_bounds.py
	$(LOWEST)/bin/python -m pytest -n 2 --dist loadfile -m "" --disable-warnings $(LOWEST_TESTS)
	$(LOWEST)/bin/sphinx-build --quiet --fail-on-warning --fresh-env docs build/site-lowest

# It compiles for an H100 and needs no card, but NVIDIA's compiler and libraries: 5 GB.
CUDA := .venv-cuda

gpu-counts: $(CUDA)/.cuda
	$(CUDA)/bin/python -m benchmarks.gpu_counts $(ARGS)

# JAXMARL is a checkout of JaxMARL, whose baseline scripts are then timed beside ours.
gpu-report: $(CUDA)/.cuda $(if $(JAXMARL),$(CUDA)/.peer)
	$(CUDA)/bin/python -m benchmarks.gpu_report $(if $(JAXMARL),--jaxmarl "$(JAXMARL)") $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/site

$(VENV)/.created:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	touch $@

$(LOWEST)/.dev: pyproject.toml .ci/constraints-lowest.txt
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet --constraint .ci/constraints-lowest.txt uv
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST)/bin/python --resolution lowest-direct \
		--constraint .ci/constraints-lowest.txt --editable ".[dev]"
	touch $@

$(CUDA)/.cuda: pyproject.toml
	$(PYTHON) -m venv $(CUDA)
	$(CUDA)/bin/python -m pip install --quiet uv
	$(CUDA)/bin/uv pip install --quiet --python $(CUDA)/bin/python $(PIP_ARGS) --editable ".[cuda,smax]"
	touch $@

$(CUDA)/.peer: $(CUDA)/.cuda
	$(CUDA)/bin/uv pip install --quiet --python $(CUDA)/bin/python $(PIP_ARGS) distrax flashbax wandb
	touch $@

$(VENV)/.core: pyproject.toml | $(VENV)/.created
	$(BIN)/python -m pip install --quiet $(PIP_ARGS) -e .
	touch $@

$(VENV)/.dev: pyproject.toml | $(VENV)/.created
	$(BIN)/python -m pip install --quiet $(PIP_ARGS) -e ".[dev]"
	touch $@ $(VENV)/.core
