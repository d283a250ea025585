"""More terms than rows, at the penalties and scales where rounding does most harm."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import coefs, digits, findings
from scipy import sparse
from scipy.special import expit

import leastwise as lw
from leastwise import estimators, limits
from leastwise.numerics.operator import Operator


def wide(seed, rows, width):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, width))
    return x, 3 * x[:, 1] + rng.normal(size=rows)


def assert_optimal(x, residual, coef, alpha):
    gradient = x.T @ residual / len(x)
    assert np.abs(gradient).max() <= alpha * (1 + 1e-5) and 0 < np.count_nonzero(coef) < len(x)
    assert_allclose(gradient[coef != 0], alpha * np.sign(coef[coef != 0]), rtol=1e-5)


@pytest.mark.parametrize("alpha", [1e-2, 1e-3, 1e-6])
@pytest.mark.parametrize("shape", [(60, 1000), (40, 300), (15, 40)])
@pytest.mark.parametrize("seed", range(3))
def test_a_weak_lasso_meets_the_optimality_conditions(seed, shape, alpha):
    x, y = wide(seed, *shape)
    model = lw.fit(x, y, penalty="lasso", alpha=alpha, standardize=False)
    assert_optimal(x, y - model.predict(x), coefs(model)[1:], alpha)
    assert "not-converged" not in findings(model)


def test_long_strides_along_a_path():
    x, y = wide(5, 40, 520)
    model = estimators.LassoCV(alphas=[1, 0.1, 0.01, 0.001]).fit(x, y)
    assert np.isfinite(model.mse_path_).all()
    assert_optimal(x, y - model.predict(x), model.coef_, model.alpha_)


def test_a_weak_logistic_lasso():
    x, y = wide(0, 60, 1000)
    model = estimators.LogisticRegression(C=100, l1_ratio=1).fit(x, y > 0)
    assert_optimal(x, (y > 0) - expit(model.decision_function(x)), model.coef_[0], 1 / 6000)


@mpmath.workdps(90)
def exact_ridge(x, y, strength):
    x, y = (np.vectorize(mpmath.mpf)(each) for each in (x, y))
    x, y = x - x.mean(axis=0), y - y.mean()
    kernel = mpmath.matrix((x @ x.T).tolist()) + mpmath.eye(len(y)) * (strength or 1e-40)
    return (x.T @ np.array(list(mpmath.lu_solve(kernel, y.tolist())))).astype(float)


@pytest.mark.parametrize("strength", [0.0, 1.0])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "sizes", [[1e8], [1e15, 1, 1e6, 1e-9], [1e5] * 40, np.geomspace(1e12, 1, 9)]
)
def test_columns_of_very_different_sizes(sizes, form, strength):
    x, y = wide(0, 14, 520)
    x[:, : len(sizes)] *= sizes
    penalty = {"penalty": "ridge", "alpha": strength / 14} if strength else {}
    model = lw.fit(form(x), y, standardize=False, **penalty)
    correct = digits(coefs(model)[1:], exact_ridge(x, y, strength), x.std(axis=0))
    assert correct > 10 and model.to_dict()["solver"]["digits"] <= correct


@pytest.mark.parametrize("width", [40, 520])
def test_leave_one_out_in_large_units(width):
    x, y = wide(1, 12, width)
    x *= 1e6
    errors = []
    for row in range(12):
        others = np.delete(x, row, 0), np.delete(y, row)
        guess = others[1].mean() + (x[row] - others[0].mean(axis=0)) @ exact_ridge(*others, 0.1)
        errors.append((y[row] - guess) ** 2)
    assert_allclose(estimators.RidgeCV([0.1]).fit(x, y).best_score_, -np.mean(errors), rtol=1e-9)


@pytest.mark.parametrize("penalty", ["none", "ridge"])
def test_lsmr_solves_the_normal_equations_of_a_large_sparse_model(penalty, rng):
    x = sparse.random_array((16_000, 5200), density=2e-3, format="csr", random_state=rng)
    y = x @ rng.normal(size=5200) + rng.normal(size=16_000)
    alpha = 1e-4 if penalty == "ridge" else None
    model = lw.fit(x, y, penalty=penalty, alpha=alpha, standardize=False)
    solver, residual = model.to_dict()["solver"], y - model.predict(x)
    assert (solver["name"], solver["converged"]) == ("lsmr", True)
    assert_allclose(x.T @ residual / 16_000, (alpha or 0) * coefs(model)[1:], atol=1e-12)
    assert abs(residual.mean()) < 1e-12


def test_a_path_by_lsmr_equals_one_by_eigenvectors(rng, monkeypatch):
    x, y = wide(2, 200, 30)
    expected = lw.fit(x, y, penalty="ridge", cv=3).to_dict()
    monkeypatch.setattr("leastwise.fitting.sample.planner._NARROW", 5)
    monkeypatch.setattr(limits, "SUMMARY_TERMS", limits.Limit(5, "terms"))
    found = lw.fit(x, y, penalty="ridge", cv=3).to_dict()
    assert (found["solver"]["name"], found["alpha"]) == ("lsmr", pytest.approx(expected["alpha"]))
    assert_allclose(found["validation"]["loss"], expected["validation"]["loss"], rtol=1e-5)


@pytest.mark.parametrize(("alpha", "quick"), [(1e-2, True), (1e-4, True), (1e-13, False)])
def test_a_sparse_ridge_needs_the_kernel_only_if_its_error_is_not_bounded(
    alpha, quick, rng, monkeypatch
):
    x = sparse.random_array((320, 1500), density=0.02, format="csr", random_state=rng)
    y, weights = x @ rng.normal(size=1500) + rng.normal(size=320), rng.uniform(0.5, 2, 320)
    kernels, kernel = [], Operator.kernel
    monkeypatch.setattr(Operator, "kernel", lambda *given: kernels.append(1) or kernel(*given))
    model = lw.fit(x, y, weights=weights, penalty="ridge", alpha=alpha, standardize=False)
    root = np.sqrt(weights / weights.sum())
    centred = (x.toarray() - np.average(x.toarray(), axis=0, weights=weights)) * root[:, None]
    left, sizes, right = np.linalg.svd(centred, full_matrices=False)
    shrunk = np.where(sizes > 1e-9, sizes / (sizes**2 + alpha), 0.0)
    expected = right.T @ (shrunk * (left.T @ (root * (y - np.average(y, weights=weights)))))
    assert_allclose(coefs(model)[1:], expected, atol=1e-11)
    assert bool(kernels) != quick
