PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: install demo test lint constraints

install: .venv/installed

.venv/installed: pyproject.toml infra/constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint infra/constraints.txt --editable '.[dev,deepspeed,onnx,parse,tune]'
	touch $@

demo: install
	$(BIN)/scnet demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins what .venv holds now.
constraints:
	$(BIN)/pip freeze --exclude-editable > infra/constraints.txt
