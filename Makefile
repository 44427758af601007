PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench gpu-check

demo: $(VENV)/base
	$(BIN)/gpu-dr demo -o out/demo --overwrite

test: $(VENV)/dev
	$(BIN)/pytest -n auto --maxprocesses 8

lint: $(VENV)/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Settings that pin BLAS to an older processor would slow our code and its peers unequally.
bench: $(VENV)/bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m bench $(SUITES)

# Installs nothing, so that it works offline: it uses the environment that is there.
gpu-check:
	$(firstword $(wildcard $(BIN)/python) $(PYTHON)) -m tests.cuda.gpu_check

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/dev $(VENV)/bench: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$(@F)]'
	touch $@
