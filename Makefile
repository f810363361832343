PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo app test lint benchmark calibrate

demo: .venv/has-sewall
	$(BIN)/sewall demo

app: .venv/has-app
	$(BIN)/sewall app

test: .venv/has-test
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/has-sewall
	$(BIN)/python benchmarks/speed.py

calibrate: .venv/has-test
	$(BIN)/python -m pytest benchmarks/calibration

.venv/has-sewall: pyproject.toml .python-version
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/has-app .venv/has-test .venv/has-lint: .venv/has-%: .venv/has-sewall
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
