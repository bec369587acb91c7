PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
STAMP := $(shell date +%Y%m%d-%H%M%S)

# A local copy of the data sets, if there is one, stands in for their download.
ifneq ($(wildcard ../shared/data/xquad),)
export PARL_LITE_DATA ?= $(abspath ../shared/data)
endif

.PHONY: run reading test lint book bugs lab bench

# On the CPU, because a GPU is no faster for so small a network.
run: .venv/.base
	$(BIN)/parl-lite sweep --preset outcome-only --preset parl --seeds 3 --device cpu --out runs/search-$(STAMP)

reading: .venv/.base
	$(BIN)/parl-lite train --world reading --out runs/reading-$(STAMP)

# Two files at a time. A thread each, or their idle threads would spin on each other's cores.
test: book
	@command -v chromium >/dev/null || $(BIN)/playwright install chromium
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

book: .venv/.all
	$(BIN)/python -m tools.build_book $(ARGS)

bugs: .venv/.all
	$(BIN)/python -m tools.plant_bugs $(ARGS)

lab: .venv/.all
	$(BIN)/jupyter lab --ip 127.0.0.1 $(if $(filter 0,$(shell id -u)),--allow-root) notebooks

bench: .venv/.all
	$(BIN)/python -m benchmarks.table $(addprefix --prototype ,$(wildcard ../shared/prototype/swarm.py)) $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("parl-lite needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[models]"
	@touch $@

.venv/.all: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[llm,book,cluster,dev]"
	@touch .venv/.base $@
