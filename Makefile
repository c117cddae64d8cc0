PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: run test test-slow lint compiled

run: compiled
	$(BIN)/redquake run

# Many tests wait for real servers, so there are more workers than two cores would suggest.
test: compiled
	$(BIN)/pytest -n 4 --dist worksteal -m 'not slow'

test-slow: compiled
	$(BIN)/pytest -n 2 --dist worksteal -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Where Python is told to write no bytecode, each process that we start would compile it all anew.
compiled: $(READY)
	$(BIN)/python -m compileall -q redquake */redquake_* benchmarks testkit

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
