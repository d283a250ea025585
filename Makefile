PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-sklearn bench

demo: .venv/.core
	$(BIN)/leastwise fit examples/houses.csv -y price

# Many tests start the command anew, and Python may be set never to keep what it compiles.
# Two workers fill two cores, so the peers' own threads would only spin.
test: .venv/.test
	$(BIN)/python -m compileall -q src
	$(BIN)/ruff check .
	$(BIN)/ruff format --check src tests benchmarks examples/*.py hatch_build.py
	$(BIN)/mypy
	$(BIN)/lint-imports
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal

# scikit-learn's own tests, from its installed wheel, on our classes.
UPSTREAM := base ridge coordinate_descent sparse_coordinate_descent logistic ransac common
test-sklearn: .venv/.test
	PYTHONPATH=tests/estimators $(BIN)/pytest -q -n 2 -p upstream --pyargs \
		$(UPSTREAM:%=sklearn.linear_model.tests.test_%) sklearn.linear_model._glm.tests.test_glm

# pip byte-compiles the peers, but not an editable install.
bench: .venv/.bench
	$(BIN)/python -m compileall -q src
	$(BIN)/python benchmarks/run.py $(ONLY)

# Installing compiles the core. Dependency groups need pip 25.1.
.venv/.core: pyproject.toml hatch_build.py $(wildcard src/leastwise/numerics/core/source/*)
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q "pip>=25.1"
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/.test .venv/.bench: .venv/.%: .venv/.core
	$(BIN)/python -m pip install -q -e ".[sklearn,dask,stats]" --group $*
	touch $@
