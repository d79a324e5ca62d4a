# Each target creates .venv when it needs to. Pass options on with ARGS="...".
VENV ?= .venv
CHECK_VERSION = -c 'import sys; sys.exit(sys.version_info < (3, 15))' </dev/null 2>/dev/null
PYTHON ?= $(shell for python in python3.15 python3 python; do \
	$$python $(CHECK_VERSION) && echo $$python && break; done)
# Tests spend half their time waiting for servers and the disk, so each core gets two workers.
JOBS ?= $(shell expr 2 \* $$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN))
SYNAPSE_VENV ?= .venv-synapse
APP ?= examples/app.py

export SYNAPSE_VENV

PY = $(VENV)/bin/python
# Piped input is meant for the bot, not for an installer.
INSTALL = </dev/null $(PY) -m pip install -qq --disable-pip-version-check --no-compile \
	--constraint requirements-dev.txt
HAS_TOKEN = from hellig.settings import configured_platforms, load_settings; \
	raise SystemExit(not configured_platforms(load_settings()))
GET_PYTHON = Get it from https://www.python.org/downloads/ or with `uv python install 3.15`, \
	and put it on the PATH or name it with PYTHON=path.

.PHONY: help run dev test test-browser test-matrix synapse lint chaos bench bench-wide soak eval smoke lock check-venv

help:
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' Makefile

run: $(VENV)/.runtime ## Run the example bot: on the platforms that have tokens, else in the terminal.
	@if $(PY) -c '$(HAS_TOKEN)' 2>/dev/null; then command=serve; else command=chat; fi; \
	exec $(PY) -m hellig $$command $(APP) $(ARGS)

dev: $(VENV)/.dev ## Install the extras and the development tools.

test: dev ## Run the tests.
	$(PY) -m pytest -q --numprocesses=$(JOBS) --maxprocesses=8 --dist=worksteal $(ARGS)

test-browser: dev ## Run the console's and the playground's tests in Chromium, which must be installed.
	$(PY) -m pytest -q -m browser tests/browser $(ARGS)

test-matrix: dev synapse ## Run the Matrix tests, which start a real Synapse on loopback.
	$(PY) -m pytest -q --numprocesses=3 --dist=worksteal -m synapse \
		tests/matrix tests/adapters/matrix $(ARGS)

synapse: $(SYNAPSE_VENV)/.installed ## Install Synapse into an environment of its own.

lint: dev ## Check style, types and the direction of imports.
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy --strict
	$(VENV)/bin/lint-imports --no-logo

chaos: dev synapse ## Kill the bot again and again under load, and count what is lost.
	$(PY) -m tests.chaos $(ARGS)

bench: dev ## Measure Hellig beside its peers.
	$(PY) -m benchmarks $(ARGS)

bench-wide: dev ## Measure the cases beyond the main table.
	$(PY) -m benchmarks wide $(ARGS)

soak: dev ## Watch memory and speed over twenty minutes.
	$(PY) -m benchmarks soak $(ARGS)

eval: $(VENV)/.runtime ## Score a model's plans on CASES=path.
	$(if $(CASES),,$(error Name the cases: make eval CASES=cases.jsonl))
	$(PY) -m evals.bfcl "$(CASES)" $(ARGS)

smoke: dev ## Talk to stand-ins for the platforms that others wrote. Needs Node.js.
	@$(INSTALL) --no-deps --upgrade --target $(VENV)/smoke simcord==3.2.1
	@npm install --prefix tests/smoke --silent --ignore-scripts --no-package-lock --no-audit
	PYTHONPATH=$(VENV)/smoke $(PY) -m pytest -q -p no:simcord tests/smoke/smoke_*.py $(ARGS)

lock: ## Pin what pyproject.toml now needs. ARGS=--upgrade moves the other pins too.
	@test -x $(VENV)/bin/uv || $(MAKE) dev
	$(VENV)/bin/uv pip compile --quiet --universal --python-version 3.15 --all-extras --group dev \
		--no-header --no-annotate --output-file requirements-dev.txt pyproject.toml $(ARGS)

# An existing environment may hold an older Python, or a link to one that has been removed.
check-venv:
	@test ! -e $(VENV)/pyvenv.cfg || $(PY) $(CHECK_VERSION) || { \
		echo 'Hellig needs Python 3.15 or newer, which $(VENV) does not have.' \
			'Delete $(VENV) and run make again. No Python 3.15 yet? $(GET_PYTHON)' >&2; exit 1; }

$(VENV)/bin/pip: | check-venv
	@$(or $(PYTHON),false) $(CHECK_VERSION) || { \
		echo 'Hellig needs Python 3.15 or newer. $(GET_PYTHON)' >&2; exit 1; }
	@$(PYTHON) -m venv $(VENV) </dev/null

$(VENV)/.runtime: pyproject.toml requirements-dev.txt | $(VENV)/bin/pip
	@echo "Installing Hellig into $(VENV), once..." >&2
	@$(INSTALL) --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml requirements-dev.txt | $(VENV)/bin/pip
	@echo "Installing Hellig and its tools into $(VENV), once..." >&2
	@$(INSTALL) --editable '.[langgraph,matrix,mcp,openai-agents,postgres,pydantic-ai]' --group dev
	@touch $@ $(VENV)/.runtime

$(SYNAPSE_VENV)/.installed: tests/matrix/requirements.txt | $(VENV)/.dev
	@echo "Installing Synapse into $(SYNAPSE_VENV), once..." >&2
	@$(PY) -m venv --clear --without-pip $(SYNAPSE_VENV) </dev/null
	@</dev/null $(PY) -m pip --python $(SYNAPSE_VENV) install -qq --disable-pip-version-check \
		--no-compile --requirement $<
	@touch $@
