PYTHON ?= python3
# In a new .venv, `make test LOCK=` installs and tests the newest versions, and `make lock` then keeps them.
LOCK ?= envs/lock.txt
BIN := .venv/bin
INSTALLED := .venv/installed
REDRAWN := results/redrawn
NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 11))'
# Not if it was half made, moved or copied, or has lost its Python.
VENV_WORKS := $(shell .venv/bin/python $(NEW_ENOUGH) 2>/dev/null && \
	test "$$(.venv/bin/pip --version 2>/dev/null | sed 's,^pip [^ ]* from ,,; s,\(.*\)/lib[0-9]*/python.*,\1,')" -ef .venv && echo yes)

.PHONY: demo recorded recorded-pairs recorded-long recorded-full test test-demo test-slurm lint lock reference venv

demo: recorded-long
	$(BIN)/snakemake all_figures --config study=demo
	@echo "Real results: $(REDRAWN)/long/report.html. The demo on generated data: results/demo/report.html."

# From a copy, so that the recorded runs, which have no weights, do not stand in for runs of your own.
REDRAW = mkdir -p $(REDRAWN) && cp -Rp results/recorded/runs $(REDRAWN)/ && gunzip -rf $(REDRAWN)/runs && \
	$(BIN)/snakemake all_figures $(ALSO) --quiet rules --config results_dir=$(REDRAWN) data_dir=$(REDRAWN)/data \
	'sources={cifar100: null, imagenette: null}'

recorded: $(INSTALLED)
	$(REDRAW) study=laptop
	@echo "The report of the laptop study is ready: $(REDRAWN)/laptop/report.html"

recorded-pairs: $(INSTALLED)
	$(REDRAW) study=results/recorded/batch-pairs/batch-pairs.yaml
	@echo "The report of the five pairs is ready: $(REDRAWN)/batch-pairs/report.html"

# The paper draws these figures on ImageNet, which this study leaves out.
recorded-long: ALSO = compare_gratings compare_corruptions \
	$(patsubst %,fig%_cifar100,02 03 04 05 13 14 15 16 20 21 22 23 24 25 26 28 29 30 31)
recorded-long: $(INSTALLED)
	$(REDRAW) study=long
	@echo "The report of the long study is ready: $(REDRAWN)/long/report.html"

# Partial, since these runs lack the attacks and two of the measurements of manifolds.
recorded-full: $(INSTALLED)
	$(REDRAW) study=results/recorded/long/full-width.yaml partial=true
	@echo "The report of the runs at full width is ready: $(REDRAWN)/full-width/partial/report.html"

test: $(INSTALLED)
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadgroup -m "not demo and not slurm"

test-demo: $(INSTALLED)
	$(BIN)/pytest -m demo tests/workflow

test-slurm: $(INSTALLED)
	$(BIN)/pytest -m slurm tests/slurm

reference: $(INSTALLED)
	$(BIN)/python tools/settings_reference.py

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
