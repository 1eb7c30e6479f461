# `make help` lists the targets. Each sets up what it needs.
NOTEBOOKS := $(basename $(notdir $(wildcard notebooks/*.ipynb)))
.PHONY: help reproduce $(NOTEBOOKS) published-logs setup lab test test-slow lint fit validate docs bench test-local pins
.NOTPARALLEL:

# An active conda environment is used if it was made from environment.yml. Otherwise .venv is.
ifeq ($(shell test -n "$$CONDA_PREFIX" && ls "$$CONDA_PREFIX/bin/papermill" "$$CONDA_PREFIX/bin/escape-room" >/dev/null 2>&1 && echo yes),yes)
PY := "$$CONDA_PREFIX/bin/python"
else
PY := .venv/bin/python
BASE := .venv/.base
DEV := .venv/.dev
endif
PYTHON ?= python3
UV := $(shell command -v uv 2>/dev/null)
INSTALL := $(if $(UV),uv pip install --quiet --python $(PY),$(PY) -m pip install --quiet --disable-pip-version-check)

export PYTHONPATH := $(CURDIR)/src
export JUPYTER_PREFER_ENV_PATH := 1
# What the user typed reaches the commands through the environment, so neither make nor the shell runs it.
$(foreach name,STUDY PARAMS FROM BUDGET MAX_CALLS CONCURRENCY ECONOMY,$(eval override export $(name) := $$(value $(name))))
OPTIONS := $${STUDY:+"--study=$$STUDY"} $${PARAMS:+"--params=$$PARAMS"} $${BUDGET:+"--budget=$$BUDGET"} \
	$${MAX_CALLS:+"--max-calls=$$MAX_CALLS"} $${CONCURRENCY:+"--concurrency=$$CONCURRENCY"} \
	$$(case "$$ECONOMY" in ""|0|no|false|False|off) ;; *) echo --economy ;; esac)

help:
	@echo 'make reproduce [STUDY=name|file.toml] [BUDGET=usd] [ECONOMY=1]   the five notebooks of the paper'
	@echo 'make 03_perturb [STUDY=...] [PARAMS="runs=20 seed=7"] one of: $(NOTEBOOKS)'
	@echo 'make published-logs [FROM=folder|archive]            get and import the logs of the paper'
	@echo 'make setup, make lab                                 install; open JupyterLab'
	@echo 'make test, make lint                                 check the code'
	@echo 'make test-slow, make test-local, make bench          the longer checks'
	@echo 'make fit, make validate, make docs, make pins        rebuild what is generated'

reproduce: $(BASE)
	@$(PY) -m escape_room reproduce $(OPTIONS)

$(NOTEBOOKS): $(BASE)
	@$(PY) -m escape_room reproduce $@ $(OPTIONS)

published-logs: $(BASE)
	@$(PY) -m escape_room import $${FROM:+"$$FROM"}

setup: $(BASE)
	@echo Ready: $(dir $(subst ",,$(PY)))escape-room

lab: $(BASE)
	$(PY) -m jupyterlab --allow-root --notebook-dir=. --FileContentsManager.preferred_dir=notebooks

# The tests start many interpreters. Without cached bytecode, each would spend seconds on compiling the libraries.
PYTEST := PYTHONDONTWRITEBYTECODE= $(PY) -m pytest -n auto --maxprocesses 4 --dist worksteal

test: $(DEV)
	$(PYTEST) -m "not slow"

test-slow: $(DEV)
	$(PYTEST) -m slow

lint: $(DEV)
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy src

test-local: $(DEV)
	$(PY) -m pytest -s tests/local_model/test_smollm.py

bench: $(DEV)
	@PYTHONPATH=src:tests $(PY) scripts/bench.py

fit: $(BASE)
	@$(PY) scripts/fit.py
	@$(PY) scripts/typical.py

validate: $(BASE)
	@$(PY) scripts/validate.py
	@$(PY) scripts/gate.py
	@$(PY) scripts/pairing.py

docs: $(BASE)
	@$(PY) scripts/compare.py

pins:
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --all-extras pyproject.toml -o requirements-dev.txt
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --extra notebooks -c requirements-dev.txt pyproject.toml -o requirements.txt

.venv/.base: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Name one with PYTHON=python3.11")'
	@echo 'Installing the pinned packages into .venv. With pip this takes a few minutes, once.'
	@test -x $(PY) || $(if $(UV),uv venv --quiet --python $(PYTHON),$(PYTHON) -m venv) .venv
	@$(if $(UV),,$(PY) -m pip --version >/dev/null 2>&1 || $(PY) -m ensurepip >/dev/null)
	@$(INSTALL) -r requirements.txt
	@$(INSTALL) --no-deps -e .
	@touch $@

.venv/.dev: requirements-dev.txt .venv/.base
	@echo 'Installing the test tools and the optional extras.'
	@$(INSTALL) -r requirements-dev.txt
	@touch $@
