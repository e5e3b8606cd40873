PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

# An editable install, unlike any other, comes without it. That doubles the time to start.
bytecode = $(BIN)/python -m compileall -q glassnet graph codegen runtime tools

.PHONY: demo test fuzz fuzz-narrow fuzz-files digest lint types release-check bench test-gpu tune-gpu bench-gpu visit-gpu clean

demo: $(VENV)/.installed
	$(BIN)/python examples/demo.py

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile

MINUTES ?= 60
JOBS ?= 2
SEED ?= 0
fuzz: $(VENV)/.installed-dev
	PYTHONPATH=tests:tests/support:tests/graph/operators $(BIN)/python -m fuzzing \
		--minutes $(MINUTES) --jobs $(JOBS) --seed $(SEED) $(ARGS)

fuzz-narrow: $(VENV)/.installed-dev
	PYTHONPATH=tests:tests/support:tests/graph/operators $(BIN)/python -m fuzzing.narrow $(MINUTES)

fuzz-files: $(VENV)/.installed-dev
	PYTHONPATH=tests:tests/support:tests/graph/operators $(BIN)/python -m fuzzing.files $(ARGS)

digest: $(VENV)/.installed
	@$(BIN)/python tests/support/digest.py $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

types: $(VENV)/.installed-dev
	$(BIN)/mypy glassnet $(ARGS)

release-check: $(VENV)/.installed-dev
	.ci/release

bench: $(VENV)/.installed-bench
	$(bytecode)
	PYTHON=$(PYTHON) benchmarks/install_peers.sh
	$(BIN)/python benchmarks/run.py $(ARGS)

# On a machine with a GPU. These install nothing: PYTHON must have what docs/gpu.md lists.
test-gpu:
	GLASSNET_TEST_HARDWARE=1 PYTHONPATH="$(CURDIR)" $(PYTHON) -m pytest -q tests/gpu $(ARGS)

tune-gpu:
	PYTHONPATH="$(CURDIR)" $(PYTHON) benchmarks/gpu_tuning.py $(ARGS)

bench-gpu:
	PYTHONPATH="$(CURDIR)" $(PYTHON) benchmarks/gpu.py $(ARGS)

visit-gpu:
	@$(MAKE) test-gpu
	@$(MAKE) tune-gpu
	@$(MAKE) bench-gpu

clean:
	rm -rf $(VENV) build dist *.egg-info

$(VENV)/.installed: setup.py
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e .
	$(bytecode)
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install -q -e '.[dev]'
	touch $@

$(VENV)/.installed-bench: $(VENV)/.installed
	$(BIN)/pip install -q -e '.[bench]'
	touch $@
