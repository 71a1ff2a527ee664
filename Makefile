PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test test-demo test-slurm lint reference

demo: $(INSTALLED)
	$(BIN)/snakemake all_figures --config study=demo

test: $(INSTALLED)
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadgroup -m "not demo and not slurm"

test-demo: $(INSTALLED)
	$(BIN)/pytest -m demo tests/workflow/test_demo.py

test-slurm: $(INSTALLED)
	$(BIN)/pytest -m slurm tests/slurm

reference: $(INSTALLED)
	$(BIN)/python -m divnorm.spec.reference

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakemake --lint --config study=demo

$(INSTALLED): pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
