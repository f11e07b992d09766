PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PARALLEL := --numprocesses 2 --dist worksteal
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: install demo test rehearse lint constraints

install: .venv/installed

.venv/installed: pyproject.toml infra/constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint infra/constraints.txt --editable '.[dev,deepspeed,onnx,parse,tune]'
	touch $@

# The oldest torch that pyproject.toml allows, with everything else at its pinned version.
OLDEST = $(shell sed -nE 's/^ *"(torch|torchvision)>=([0-9.]+)",/\1==\2.0/p' pyproject.toml)

.venv-oldest/installed: pyproject.toml infra/constraints.txt
	$(PYTHON) -m venv .venv-oldest
	grep -vE '^(torch|triton|cuda-|nvidia-|setuptools)' infra/constraints.txt > .venv-oldest/constraints.txt
	.venv-oldest/bin/pip install --quiet --constraint .venv-oldest/constraints.txt \
		--editable '.[deepspeed]' $(OLDEST) hypothesis pytest pytest-xdist
	touch $@

demo: install
	$(BIN)/scnet demo

test: install
	$(BIN)/pytest $(PARALLEL) -m 'not rehearsal'

rehearse: install .venv-oldest/installed
	$(BIN)/pytest $(PARALLEL) tests/rehearsal
	.venv-oldest/bin/pytest $(PARALLEL) tests/rehearsal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins what .venv holds now.
constraints:
	$(BIN)/pip freeze --exclude-editable > infra/constraints.txt
