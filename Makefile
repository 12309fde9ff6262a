PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint bench docs pictures oldest

demo: $(VENV)/installed-plot
	$(BIN)/python examples/demo.py

test: $(VENV)/installed-test
	$(BIN)/pytest -n 2

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/installed-bench
	$(BIN)/python benchmarks/run.py $(ONLY)

docs: $(VENV)/installed-docs
	$(BIN)/zensical build --strict

pictures: $(VENV)/installed-test
	$(BIN)/python benchmarks/pictures.py

oldest: $(VENV)/installed-lint
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(VENV)-oldest
	$(BIN)/uv pip install --quiet --python $(VENV)-oldest --resolution lowest-direct --editable ".[test]"
	$(VENV)-oldest/bin/pytest -n 2

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
