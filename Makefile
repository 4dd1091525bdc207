# Each target does its own set-up. ARGS is passed on, as in `make run ARGS="--port 9000"`.

PYTHON ?= python3
UV := $(shell uv --version >/dev/null 2>&1 && command -v uv || echo $(CURDIR)/.tools/uv/bin/uv)
RUN := "$(UV)" run --frozen
PYTEST := pytest --numprocesses auto --maxprocesses 8
FAST_TESTS := $(PYTEST) --dist worksteal -m "not system"
LOWEST := .tools/lowest

# For the scripts below, which call uv themselves.
export PATH := $(PATH):$(CURDIR)/.tools/uv/bin

.PHONY: run demo tutorial test test-postgres test-system test-lowest test-client test-tutorial test-live lint bench uv

run: uv
	$(RUN) observe serve $(ARGS)

demo: uv
	$(RUN) observe demo $(ARGS)

# What docs/tutorial.md needs: the server with its DuckDB driver, and dbt in an environment of its own.
tutorial: uv
	"$(UV)" sync --quiet --frozen --inexact --extra duckdb
	client/build-env dbt

test: uv
	$(RUN) $(FAST_TESTS) -m "not system and not slow" $(ARGS)

test-postgres: uv
	TEST_DATABASE=postgresql $(RUN) $(FAST_TESTS) $(ARGS)

# The tests of one file can share a server, so each file stays in one process.
test-system: uv
	$(RUN) $(PYTEST) --dist loadfile -m system $(ARGS)

# The oldest Python and direct dependencies that pyproject.toml allows. Only the test tools come from uv.lock.
test-lowest: uv
	"$(UV)" venv --quiet --clear --python 3.11 $(LOWEST)
	"$(UV)" export --quiet --frozen --only-group test --no-hashes --output-file $(LOWEST)/test-tools.txt
	"$(UV)" pip install --quiet --python $(LOWEST) --resolution lowest-direct \
		--requirements pyproject.toml --requirements $(LOWEST)/test-tools.txt --editable .
	$(LOWEST)/bin/$(FAST_TESTS) $(ARGS)

test-client: uv
	client/run-tests $(ARGS)

test-tutorial: uv
	$(RUN) pytest -c pyproject.toml tests/live/test_tutorial.py $(ARGS)

test-live: uv
	tests/live/run $(ARGS)

lint: uv
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) lint-imports
	$(RUN) mypy
	$(RUN) python -m django makemigrations --check --dry-run --settings tests.settings

bench: uv
	$(RUN) python -m tests.benchmarks.speed $(ARGS)

# Debian and Ubuntu can have pip without venv, or venv without pip.
uv:
	@test -x "$(UV)" \
		|| { $(PYTHON) -m venv .tools/uv && .tools/uv/bin/python -m pip install --quiet uv; } \
		|| { rm -rf .tools/uv && $(PYTHON) -m pip install --quiet --target .tools/uv uv; } \
		|| { echo "Could not fetch uv. Install it, or Python's venv module (apt install python3-venv)." >&2; exit 1; }
