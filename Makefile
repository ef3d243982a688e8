# Each target sets up .venv first, so a fresh clone needs only Python 3.11+ and make.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: train test test-slow lint docs

train: .venv/.core
	$(BIN)/python -m jaxmarl_lab.train algo=dgn $(ARGS)

test: .venv/.dev
	$(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

test-slow: .venv/.dev
	$(BIN)/python -m pytest -n 2 -m slow $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/site

.venv/.created:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	touch $@

.venv/.core: pyproject.toml | .venv/.created
	$(BIN)/python -m pip install --quiet $(PIP_ARGS) -e .
	touch $@

.venv/.dev: pyproject.toml | .venv/.created
	$(BIN)/python -m pip install --quiet $(PIP_ARGS) -e ".[dev]"
	touch $@ .venv/.core
