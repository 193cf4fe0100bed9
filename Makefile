# `make demo` and `make test` each set up .venv first. PYTHON must be 3.11 or newer.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/installed
	@$(BIN)/disbench run quickstart
	@$(BIN)/python tools/demo_page.py

test: .venv/installed
	$(BIN)/pytest -q -n auto --maxprocesses 8 --dist loadfile -m "not slow"

lint: .venv/installed
	PATH="$(CURDIR)/$(BIN):$$PATH" tools/lint

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "disbench needs Python 3.11 or newer: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[test,lint,postgres]"
	@touch $@
