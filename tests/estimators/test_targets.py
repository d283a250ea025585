"""Several targets from one pass equal each target's own fit."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.base import clone

from leastwise.estimators import ElasticNet, Lasso, LinearRegression, Ridge, RidgeCV
from leastwise.numerics import targets

ESTIMATORS = [
    LinearRegression(),
    LinearRegression(fit_intercept=False),
    LinearRegression(positive=True),
    Ridge(30.0),
    Lasso(0.05),
    ElasticNet(0.05, fit_intercept=False),
    RidgeCV([3.0]),
]


@pytest.mark.parametrize("twist", ["none", "weights", "near twins", "twins", "perfect"])
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_each_target_is_its_own_fit(estimator, twist, rng):
    x = rng.normal(size=(9000, 4)) * [1, 10, 0.1, 1] + [0, 100, 0, 5]
    if "twins" in twist:
        x[:, 3] = x[:, 0] + (twist == "near twins") * 1e-5 * x[:, 3]
    y = x @ rng.normal(size=(4, 20)) + (twist != "perfect") * rng.normal(size=(9000, 20))
    weights = rng.integers(0, 4, 9000) if twist == "weights" else None
    together = clone(estimator).fit(x, y, weights)
    for target in (0, 19):
        alone = clone(estimator).fit(x, y[:, target], weights)
        assert_allclose(together.coef_[target], alone.coef_, rtol=1e-9, atol=1e-11)
        assert_allclose(together.predict(x[:9])[:, target], alone.predict(x[:9]), rtol=1e-10)


def test_the_rows_are_summed_once_and_the_fit_can_still_be_described_and_continued(
    rng, monkeypatch
):
    x, y = rng.normal(size=(5000, 20)), rng.normal(size=(5000, 20))
    passes, summarise = [], targets.summarise
    monkeypatch.setattr(
        targets, "summarise", lambda m, *a, **k: passes.append(m.rows) or summarise(m, *a, **k)
    )
    model = pickle.loads(pickle.dumps(LinearRegression().fit(x[:4000], y[:4000])))
    assert passes == [4000] and len(pickle.dumps(model)) < x.nbytes / 10
    alone = LinearRegression().fit(x[:4000], y[:4000, 0])
    [line] = (each for each in alone.summary().splitlines() if each.startswith("x7 "))
    assert line in model.summary() and model.rank_ == 20
    assert_allclose(model.singular_, alone.singular_)
    whole = np.linalg.lstsq(np.column_stack([x, np.ones(5000)]), y, rcond=None)[0]
    assert_allclose(model.partial_fit(x[4000:], y[4000:]).coef_, whole[:-1].T, atol=1e-13)


@pytest.mark.parametrize("intercept", [True, False])
def test_ridge_cv_leaves_out_each_row_for_all_targets_as_scikit_learn_does(rng, intercept):
    x = rng.normal(size=(200, 6)) + 3
    y = x @ rng.normal(size=(6, 9)) + rng.normal(size=(200, 9)) * np.geomspace(1, 99, 9)
    settings = {"fit_intercept": intercept, "alpha_per_target": True, "store_cv_results": True}
    weights = rng.uniform(0.5, 2, 200)
    ours = RidgeCV([0.1, 10, 1000], **settings).fit(x, y, weights)
    theirs = linear_model.RidgeCV([0.1, 10, 1000], **settings).fit(x, y, weights)
    assert_allclose(ours.cv_results_, theirs.cv_results_, rtol=1e-6)
    assert_allclose(ours.coef_, theirs.coef_, rtol=1e-8)
