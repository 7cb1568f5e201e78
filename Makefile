PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: demo setup test check bench faults

demo: .venv/.core
	scripts/programs redis
	$(BIN)/commissure demo $(ARGS)

setup: .venv/.everything
	scripts/programs redis postgresql chromium
	$(BIN)/python -m compileall -q computations consortia portal workers

test: check
	$(BIN)/pytest -n 2 --dist loadgroup -q
	$(BIN)/pytest -n 2 --dist loadgroup -q --postgresql -m django_db

check: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(BIN)/python -m benchmarks $(ARGS)

faults: setup
	$(BIN)/python -m tests.faults.campaign $(ARGS)

.venv/.made:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q --upgrade pip
	touch $@

.venv/.core: pyproject.toml | .venv/.made
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/.everything: pyproject.toml constraints.txt | .venv/.made
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[learning,imaging,dicom,s3,dev]"
	touch $@ .venv/.core
