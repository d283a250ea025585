import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from leastwise import estimators

TIGHT = {"tol": 1e-13, "max_iter": 10**6}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", estimators.__all__)
def test_check_estimator(name):
    results = check_estimator(getattr(estimators, name)(), on_fail=None, on_skip=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert len(results) > 50


def problem(rng, rows=90, width=6):
    x = rng.normal(1, 2, (rows, width)) * (rng.random((rows, width)) < 0.6)
    return (
        x,
        x[:, :3] @ rng.normal(size=(3, 2)) + rng.normal(size=(rows, 2)),
        rng.uniform(0.5, 2, rows),
    )


def assert_same(ours, peer, x, *attributes):
    for name in ("coef_", "intercept_", *attributes):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(peer, name)), name
        assert_allclose(getattr(ours, name), getattr(peer, name), atol=2e-7, err_msg=name)
    assert ours.predict(x).shape == peer.predict(x).shape


@pytest.mark.parametrize("convert", [np.asarray, sparse.csc_matrix])
@pytest.mark.parametrize("targets", [0, slice(1), slice(2)], ids=str)
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("LinearRegression", {}),
        ("LinearRegression", {"positive": True}),
        ("LinearRegression", {"fit_intercept": False}),
        ("Ridge", {"alpha": 3.0}),
        ("RidgeCV", {"alphas": [0.1, 5, 50, 500]}),
        ("RidgeCV", {"alphas": [0.1, 5, 50], "cv": 3}),
        ("Lasso", {"alpha": 0.1, **TIGHT}),
        ("ElasticNet", {"alpha": 0.1, "positive": True, **TIGHT}),
    ],
    ids=str,
)
def test_changing_the_import_is_enough(name, settings, targets, convert, rng):
    x, y, weights = problem(rng)
    peer = getattr(linear_model, name)(**settings).fit(x, y[:, targets], weights)
    ours = getattr(estimators, name)(**settings).fit(convert(x), y[:, targets], weights)
    assert_same(ours, peer, x)
    assert "Linear regression of y" in ours.summary()


def test_minimum_norm_and_positive_ridge(rng):
    x, y, _ = problem(rng, 10, 30)
    assert_same(
        estimators.LinearRegression().fit(x, y),
        linear_model.LinearRegression().fit(x, y),
        x,
        "rank_",
    )
    peer = linear_model.ElasticNet(0.3, l1_ratio=1e-12, positive=True, **TIGHT).fit(x, y)
    assert_same(estimators.Ridge(3.0, positive=True).fit(x, y), peer, x)


@pytest.mark.parametrize("settings", [{"alpha_per_target": True}, {"scoring": "r2"}, {}], ids=str)
def test_ridge_cv_scores(settings, rng):
    x, y, _ = problem(rng)
    settings = {"alphas": [0.1, 5, 50], "store_cv_results": True, **settings}
    ours, peer = (module.RidgeCV(**settings).fit(x, y) for module in (estimators, linear_model))
    assert_same(ours, peer, x, "alpha_", "best_score_", "cv_results_")


@pytest.mark.parametrize("cv", [4, ShuffleSplit(3, random_state=0)], ids=["folds", "overlapping"])
@pytest.mark.parametrize(
    ("name", "settings"),
    [("LassoCV", {}), ("ElasticNetCV", {"l1_ratio": [0.3, 0.9], "alphas": 20})],
)
def test_lasso_cv(name, settings, cv, rng):
    x, y, weights = problem(rng)
    ours, peer = (
        getattr(m, name)(cv=cv, **settings, **TIGHT).fit(x, y[:, 0], weights)
        for m in (estimators, linear_model)
    )
    assert_same(ours, peer, x, "alpha_", "alphas_", "mse_path_")


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {"solver": "newton-cg", "class_weight": "balanced"},
        {"solver": "newton-cg", "C": np.inf, "fit_intercept": False},
        {"solver": "saga", "C": 0.1, "l1_ratio": 0.7, "random_state": 0},
    ],
    ids=str,
)
def test_logistic(settings, classes, convert, rng):
    x, y, weights = problem(rng, 150)
    labels = pd.qcut(y[:, 0] + rng.normal(0, 2, 150), classes, labels=list("abc"[:classes])).astype(
        str
    )
    peer = linear_model.LogisticRegression(**settings, tol=1e-11, max_iter=10**5).fit(
        x, labels, weights
    )
    ours = estimators.LogisticRegression(**settings).fit(convert(x), labels, weights)
    assert_same(ours, peer, x)
    assert_allclose(ours.predict_proba(x), peer.predict_proba(x), atol=1e-7)
    assert "ogistic regression" in ours.summary()


@pytest.mark.parametrize("model", [estimators.LinearRegression, estimators.Ridge])
def test_partial_fit_is_exact(model, rng):
    x, y, weights = problem(rng)
    x[:, 1] = x[:, 0] + 1e-6 * x[:, 1] + 1e4
    whole, pieces = model().fit(x, y, weights), model()
    for rows in np.split(np.arange(90), [1, 3, 50]):
        pieces.partial_fit(x[rows], y[rows], weights[rows])
    assert_allclose(pieces.coef_, whole.coef_, rtol=1e-11)
    assert "90 used" in pieces.summary()


def test_in_a_pipeline_and_a_search(rng):
    x, y, _ = problem(rng)
    frame = pd.DataFrame(x, columns=[*"abcde", "y"])
    pipeline = make_pipeline(
        StandardScaler().set_output(transform="pandas"), estimators.GradientDescentRegressor()
    )
    search = GridSearchCV(pipeline, {"gradientdescentregressor__alpha": [0.0, 50.0]}, cv=3).fit(
        frame, y[:, 0]
    )
    assert_allclose(
        search.predict(frame), linear_model.LinearRegression().fit(x, y[:, 0]).predict(x), atol=1e-6
    )


def test_iterative_fits_give_the_minimum_norm(rng):
    x = rng.normal(2, 1, (200, 2))
    y, doubled = x[:, 0] + rng.normal(size=200), np.column_stack([x, 10 * x[:, 0]])
    ours = estimators.GradientDescentRegressor().fit(doubled, y)
    peer = linear_model.LinearRegression().fit(doubled, y)
    assert_allclose([*ours.coef_, ours.intercept_], [*peer.coef_, peer.intercept_], atol=1e-6)
    ours = estimators.LogisticRegression(C=np.inf).fit(doubled, y > 2)
    peer = linear_model.LogisticRegression(C=np.inf, **TIGHT).fit(x, y > 2)
    first, second = peer.coef_[0]
    assert_allclose(ours.coef_[0], [first / 101, second, first * 10 / 101], atol=1e-6)
    assert_allclose(ours.intercept_, peer.intercept_, atol=1e-6)


@pytest.mark.filterwarnings("error")
def test_a_far_out_row_is_not_separation(rng):
    x = np.append(rng.normal(size=300), 80)
    y = np.digitize(x + rng.normal(size=301), [-0.5, 0.5])
    assert np.abs(estimators.LogisticRegression(C=np.inf).fit(x[:, None], y).coef_).max() < 3
    with pytest.warns(match="separated"):
        estimators.LogisticRegression(C=np.inf).fit(x[:, None], np.where(x > 1, 2, y > 0))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("PoissonRegressor", {"alpha": 0.1}),
        ("GammaRegressor", {"alpha": 0, "fit_intercept": False}),
        ("TweedieRegressor", {}),
        ("TweedieRegressor", {"power": 1.5, "alpha": 0.3}),
        ("TweedieRegressor", {"link": "log"}),
    ],
    ids=str,
)
def test_generalised_linear_models(name, settings, rng):
    x, y, weights = problem(rng)
    y, settings = np.exp(y[:, 0] / 5), settings | {"solver": "newton-cholesky", "tol": 1e-13}
    peer = getattr(linear_model, name)(**settings).fit(x, y, weights)
    ours = getattr(estimators, name)(**settings).fit(x, y, weights)
    assert_same(ours, peer, x)
    assert ours.score(x, y, weights) == pytest.approx(peer.score(x, y, weights))
