PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test test-demo lint reference

demo: $(INSTALLED)
	$(BIN)/snakemake all_figures --config study=demo

test: $(INSTALLED)
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadgroup -m "not demo"

test-demo: $(INSTALLED)
	$(BIN)/pytest -m demo tests/workflow/test_demo.py

reference: $(INSTALLED)
	$(BIN)/python -m divnorm.config.reference

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakemake --lint --config study=demo

$(INSTALLED): pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
