# h5py and nvtx have no build for a later Python yet.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
VENV ?= .venv
BIN := $(VENV)/bin
# Python compiles the modules that it imports, which are few of those installed.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --editable
# Whatever environment is there, for the targets that install nothing.
ANY_PYTHON := $(firstword $(wildcard $(BIN)/python) $(PYTHON))
# The first whose CuPy has NVIDIA's libraries: that of `make dev` has only what the simulator needs.
USES_GPU := -c 'import cupy; float((cupy.eye(2) @ cupy.eye(2)).sum())' >/dev/null 2>&1
GPU_PYTHON ?= $(shell $(BIN)/python $(USES_GPU) && echo $(BIN)/python || echo python3)
FOR_PYTHON ?= 3.12
PACKAGES ?= imagecodecs natsort nvtx platformdirs typer

.PHONY: demo dev test test-long test-windows lint docs dist bench publish gpu-check wheels

demo: $(VENV)/base
	$(BIN)/gpu-dr demo -o out/demo --overwrite

dev: $(VENV)/dev

# Each core has a pytest worker already, so more BLAS threads would only spin.
PYTEST = OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 8 --dist worksteal

test: $(VENV)/dev
	$(PYTEST) -m "not long" $(TESTS)

test-long: $(VENV)/dev
	$(PYTEST) -m long $(TESTS)

test-windows: $(VENV)/dev
	PYTHON=$(BIN)/python tests/windows.sh $(TESTS)

lint: $(VENV)/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/dev
	$(BIN)/mkdocs build --strict

dist: $(VENV)/dev
	$(BIN)/python -m build --no-isolation

# Settings that pin BLAS to an older processor would slow our code and its peers unequally.
bench: $(VENV)/bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m bench $(SUITES)

publish:
	$(ANY_PYTHON) -m bench.publish

gpu-check:
	$(GPU_PYTHON) -m tests.cuda.gpu_check $(OPTIONS)

# Run where there is a network, for a GPU machine that has none and lacks these packages.
wheels:
	$(ANY_PYTHON) -m pip download --quiet --no-deps --only-binary :all: --dest gpu-check-wheels \
		--python-version $(FOR_PYTHON) $(PACKAGES)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/base: pyproject.toml | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/dev: pyproject.toml | $(BIN)/python
	$(INSTALL) '.[dev,simulator]'
	touch $@

$(VENV)/bench: pyproject.toml | $(BIN)/python
	$(INSTALL) '.[bench]'
	touch $@
