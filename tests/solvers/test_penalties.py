"""Ridge, lasso and elastic net on tall, wide and sparse data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import coefs, conditioned, correlated, mixed_frame
from scipy import sparse
from sklearn import linear_model

import leastwise as lw
from leastwise import estimators, limits
from leastwise.numerics.solvers import coordinate, dual


@pytest.fixture
def narrow_summaries(monkeypatch):
    """Send small problems down the routes that are meant for huge ones."""
    monkeypatch.setattr("leastwise.fitting.sample.planner._NARROW", 5)
    monkeypatch.setattr(limits, "SUMMARY_TERMS", limits.Limit(5, "terms"))
    monkeypatch.setattr(dual, "MOST_ROWS", 5)
    monkeypatch.setattr(coordinate, "_GRAM_TERMS", 3)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("ratio", [0.0, 0.3, 1.0])
@pytest.mark.parametrize(
    ("rows", "width", "density"), [(200, 15, 1), (40, 700, 1), (300, 60, 0.1), (60, 600, 0.1)]
)
def test_against_scikit_learn(rows, width, density, ratio, intercept, rng):
    (x, y), weights = correlated(rng, rows, width, density), rng.uniform(0.5, 2, rows)
    x = x[:, x.any(axis=0)]
    scale = np.sqrt(np.cov(x.T, aweights=weights, ddof=0).diagonal())
    peer = linear_model.ElasticNet(0.2, l1_ratio=ratio, tol=1e-14, max_iter=10**6)
    if ratio == 0:
        peer = linear_model.Ridge(0.2 * weights.sum(), solver="svd")
    peer.set_params(fit_intercept=intercept).fit(x / scale, y, weights)
    given = x if density == 1 else sparse.csr_array(x)
    options = {"penalty": "elastic-net", "alpha": 0.2, "l1_ratio": ratio, "intercept": intercept}
    model = lw.fit(given, y, weights=weights, **options)
    found = coefs(model)[intercept:]
    assert_allclose(found, peer.coef_ / scale, atol=1e-8)
    assert ((found == 0) == (peer.coef_ == 0)).all()
    assert_allclose(model.predict(given), peer.predict(x / scale), atol=1e-7)
    assert model.to_dict()["solver"]["converged"]
    assert np.isnan(list(model.stderr.values())).all()


@pytest.mark.parametrize("family", ["linear", "logistic"])
@pytest.mark.parametrize("penalty", ["none", "ridge", "lasso"])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_the_matrix_route_gives_the_summarys_answer(convert, penalty, family, rng, request):
    x, y = correlated(rng, 400, 20, 0.3)
    y = y + rng.normal(0, 9, 400) > 1 if family == "logistic" else y
    options = {
        "penalty": penalty,
        "family": family,
        "alpha": None if penalty == "none" else 0.02,
        "cv": 3,
    }
    summarised = lw.fit(x, y, **options)
    request.getfixturevalue("narrow_summaries")
    model = lw.fit(convert(x), y, **options)
    assert "matrix itself" in model.to_dict()["solver"]["route"]
    assert_allclose(coefs(model), coefs(summarised), atol=1e-8)
    assert model.to_dict()["metrics"]["cv"] == pytest.approx(summarised.to_dict()["metrics"]["cv"])


@pytest.mark.parametrize("seed", range(8))
def test_the_lasso_meets_its_optimality_conditions(seed):
    rng = np.random.default_rng(seed)
    x, y = conditioned(rng, 30 + 40 * (seed % 2), 50, 10.0**seed, noise=0.1)
    x[:, 1], alpha = x[:, 0], 10 ** rng.uniform(-5, -2)
    model = lw.fit(x, y, penalty="lasso", alpha=alpha)
    pull = (x / x.std(axis=0)).T @ (y - model.predict(x)) / len(y)
    active = coefs(model)[1:] != 0
    assert_allclose(pull[active], alpha * np.sign(coefs(model)[1:][active]), atol=1e-11)
    assert np.abs(pull).max() <= alpha + 1e-11


def test_of_two_levels_the_lasso_takes_one(rng):
    frame = mixed_frame(rng).assign(city=lambda f: f.city == "Rome")
    model = lw.fit(frame, "y", penalty="lasso", alpha=0.01)
    assert [model.coef["city[false]"] == 0, model.coef["city[true]"] == 0].count(True) == 1


def test_a_penalised_fit_keeps_every_level(rng):
    model = lw.fit(mixed_frame(rng), "y", penalty="ridge", alpha=0.1, features="city")
    assert list(model.coef) == ["intercept", "city[Oslo]", "city[Paris]", "city[Rome]"]


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_coordinate_descent_agrees_with_a_peer_run_to_rounding(seed, positive):
    from sklearn.linear_model import ElasticNet

    rng = np.random.default_rng(seed)
    x, y = correlated(rng, 80, int(rng.integers(2, 40)))
    options = {"alpha": 10 ** rng.uniform(-4, -1), "l1_ratio": rng.choice([0.3, 1.0])}
    estimator = estimators.ElasticNet(positive=positive, **options)
    small = ElasticNet(positive=positive, tol=1e-15, max_iter=10**6, **options).fit(x, y).coef_
    assert_allclose(small, estimator.fit(x, y).coef_, atol=1e-9)
    assert np.array_equal(small == 0, estimator.coef_ == 0)
