PYTHON ?= python3
# In a new .venv, `make test LOCK=` installs and tests the newest versions, and `make lock` then keeps them.
LOCK ?= envs/lock.txt
BIN := .venv/bin
INSTALLED := .venv/installed
NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 11))'
# Not if it was half made, moved or copied, or has lost its Python.
VENV_WORKS := $(shell .venv/bin/python $(NEW_ENOUGH) 2>/dev/null && \
	test "$$(.venv/bin/pip --version 2>/dev/null | sed 's,^pip [^ ]* from ,,; s,\(.*\)/lib[0-9]*/python.*,\1,')" -ef .venv && echo yes)

.PHONY: demo recorded recorded-pairs recorded-full test test-demo test-slurm lint lock reference findings venv

demo: recorded-long
	$(BIN)/snakemake all_figures --config study=demo
	@echo "Real results: results/redrawn/long/report.html. The demo on generated data: results/demo/report.html."

recorded: recorded-laptop
recorded-pairs: recorded-batch-pairs
recorded-full: recorded-full-width
# The paper draws these figures on ImageNet, which this study leaves out.
recorded-long: ALSO = $(patsubst %,fig%_cifar100,02 03 04 05 13 14 15 16 20 21 22 23 24 25 26 28 29 30 31)
recorded-%: $(INSTALLED)
	$(BIN)/python tools/recorded.py redraw $* $(ALSO)

test: $(INSTALLED)
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadgroup -m "not demo and not slurm"

test-demo: $(INSTALLED)
	$(BIN)/pytest -m demo tests/workflow

test-slurm: $(INSTALLED)
	$(BIN)/pytest -m slurm tests/slurm

reference: $(INSTALLED)
	$(BIN)/python tools/settings_reference.py

findings: $(INSTALLED)
	$(BIN)/python tools/findings.py

lock:
	$(BIN)/python tools/lock.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakemake --lint --config study=demo

venv:
	@$(PYTHON) $(NEW_ENOUGH) || { echo "divnorm needs Python 3.11 or newer. Name one: make PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv

$(INSTALLED): pyproject.toml $(LOCK) $(if $(VENV_WORKS),,venv)
	$(BIN)/pip install --quiet $(LOCK:%=--constraint %) --editable '.[dev]'
	touch $@
