PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# For the examples whose libraries need older versions of what .venv has.
OLDER := .venv-redis5
OLDER_TESTS := examples/test_arq.py examples/test_rq_1_10.py examples/test_frameworks.py

.PHONY: run test test-slow lint compiled

run: compiled
	$(BIN)/redquake run

# Many tests wait for real servers, so there are more workers than two cores would suggest.
test: compiled $(OLDER)/.ready
	$(BIN)/pytest -n 4 --dist worksteal -m 'not slow'
	$(OLDER)/bin/pytest $(OLDER_TESTS) -m 'not slow'

test-slow: compiled $(OLDER)/.ready
	$(BIN)/pytest -n 2 --dist worksteal -m slow
	$(OLDER)/bin/pytest $(OLDER_TESTS) -m slow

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

$(OLDER)/.ready: pyproject.toml constraints.txt examples/requirements-redis5.txt
	$(PYTHON) -m venv $(OLDER)
	grep -v -e '^redis==' -e '^rq==' constraints.txt > $(OLDER)/constraints.txt
	$(OLDER)/bin/pip install --quiet --constraint $(OLDER)/constraints.txt --editable . \
		--requirement examples/requirements-redis5.txt
	touch $@
