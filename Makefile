PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bench

demo: .venv/.core
	$(BIN)/leastwise fit examples/houses.csv -y price

test: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check src tests benchmarks examples/*.py
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n 2

# pip byte-compiles the peers, but not an editable install.
bench: .venv/.bench
	$(BIN)/python -m compileall -q src
	$(BIN)/python benchmarks/run.py $(ONLY)

# Dependency groups need pip 25.1.
.venv/.core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q "pip>=25.1"
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/.test .venv/.bench: .venv/.%: .venv/.core
	$(BIN)/python -m pip install -q -e ".[sklearn,dask]" --group $*
	touch $@
