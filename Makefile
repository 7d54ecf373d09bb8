# Needs only Python 3.11 or later and make. Choose the interpreter with PYTHON=python3.13.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable
PYTEST = -m pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: demo test test-slow lowest lint surface setup

demo: $(VENV)/.core
	@$(BIN)/python examples/demo.py

# Tests whose data or programs are absent skip, and say why. REQUIRE_ALL_TESTS=1 fails them.
# TESTS=tests/journal runs a part.
test: setup
	$(BIN)/python $(PYTEST) -m "not slow" $(TESTS)

# The tests that start a coding agent, a browser, a large model or many processes.
test-slow: setup
	$(BIN)/python $(PYTEST) -m slow $(TESTS)

# The tests at the oldest versions that pyproject.toml allows, in an environment of their own.
# The Agents SDK needs a newer openai than the library does, so the oldest gets a second run.
lowest: export VIRTUAL_ENV = $(abspath $(VENV))/lowest
lowest: EXTRAS = openai anthropic postgres otel mcp http langgraph langchain pydantic-ai agents
lowest: EXTRAS += notebook testing
lowest: OLDEST = --quiet --resolution lowest-direct --only-binary :all:
lowest: $(VENV)/.made
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(VIRTUAL_ENV)
	$(BIN)/uv pip compile $(OLDEST) pyproject.toml $(EXTRAS:%=--extra %) > $(VIRTUAL_ENV)/pins.txt
	$(BIN)/uv pip install --quiet --constraint $(VIRTUAL_ENV)/pins.txt --editable ".[dev]"
	$(VIRTUAL_ENV)/bin/python $(PYTEST) -m "not slow" $(TESTS)
	$(BIN)/uv pip install $(OLDEST) --upgrade-package openai -r pyproject.toml --extra openai
	$(VIRTUAL_ENV)/bin/python $(PYTEST) tests/models/llm

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Accepts a change to the public names and signatures, which a test pins.
surface: setup
	$(BIN)/python -m tests.manual.surface

setup: $(VENV)/.dev

$(VENV)/.made:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("This needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	@touch $@

$(VENV)/.core: pyproject.toml $(VENV)/.made
	@echo "Installing the library in $(VENV). This takes a minute, once."
	@$(INSTALL) .
	@touch $@

$(VENV)/.dev: pyproject.toml $(VENV)/.made
	@echo "Installing the library, its extras and the test tools in $(VENV). This takes a few minutes, once."
	@$(INSTALL) ".[dev]"
	@touch $@ $(VENV)/.core
