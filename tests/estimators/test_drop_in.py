"""What programs written for scikit-learn rely on, beyond the coefficients."""

import pickle

import msgspec
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import correlated
from scipy import sparse
from sklearn import linear_model as peer

from leastwise import estimators as ours
from leastwise.estimators.base import Data
from leastwise.estimators.lasso import dual_gap


def test_ransac_takes_our_line(rng):
    x, y = correlated(rng, 80, 5)
    y[:8] += 99
    found, expected = (
        peer.RANSACRegressor(each.LinearRegression(), random_state=0).fit(x, y)
        for each in (ours, peer)
    )
    assert_allclose(found.predict(x), expected.predict(x))


@pytest.mark.parametrize("shape", [(40, 6), (5, 8)])
def test_singular_values(shape, rng):
    x, y = correlated(rng, *shape)
    x[:, 1], weights = 2 * x[:, 0], rng.uniform(1, 2, len(y))
    found, expected = (
        each.LinearRegression().fit(x, y, weights).singular_ for each in (ours, peer)
    )
    assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("ratio", [1, 0.4])
def test_the_dual_gap_is_zero_at_the_optimum_and_scikit_learn_s_elsewhere(ratio, rng):
    x, y = correlated(rng, 60, 8)
    model = ours.ElasticNet(0.3, l1_ratio=ratio).fit(x, y, check_input=False)
    assert 0 <= model.dual_gap_ < 1e-10
    early = peer.ElasticNet(0.3, l1_ratio=ratio, tol=0.01).fit(x, y)
    [fit] = model._fits
    fit.predictor.coef[:] = early.coef_
    fit.result.terms[0] = msgspec.structs.replace(fit.result.terms[0], coef=early.intercept_)
    assert dual_gap(fit, Data(x, y, None, []), False) == pytest.approx(early.dual_gap_)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"penalty": None, "C": 4}, "ignore the C"),
        ({"penalty": "l2", "l1_ratio": 1}, "Inconsistent"),
    ],
)
def test_a_penalty_that_overrides_says_so(options, words, rng):
    x, y = rng.normal(size=(60, 2)), rng.integers(0, 2, 60)
    with pytest.warns(UserWarning, match=words):
        ours.LogisticRegression(**options).fit(x, y)
    with pytest.raises(ValueError, match="l1_ratio must be specified"):
        ours.LogisticRegression("elasticnet", l1_ratio=None).fit(x, y)


def test_a_scorer_that_takes_no_weights(rng):
    x, y = correlated(rng, 60, 6)
    options = {"cv": 3, "scoring": lambda model, x, y: -np.abs(model.predict(x) - y).mean()}
    weights = rng.uniform(1, 3, 60)
    with pytest.warns(UserWarning, match="sample_weight"):
        found, expected = (each.RidgeCV(**options).fit(x, y, weights) for each in (ours, peer))
    assert found.best_score_ == pytest.approx(expected.best_score_)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "Lasso"])
def test_a_column_of_vanishing_values(name, form, rng):
    x, y = correlated(rng, 60, 6)
    x[:, 2] *= 1e-170
    with pytest.warns(UserWarning, match=r"columns \[2\]"):
        found = getattr(ours, name)().fit(form(x), y)
    assert_allclose(found.predict(x), getattr(peer, name)(tol=1e-12).fit(x, y).predict(x))


def test_a_wide_ridge_pickles_small_unless_it_is_being_continued(rng):
    x, y = correlated(rng, 700, 500)
    saved = pickle.dumps(ours.Ridge().fit(x, y))
    assert len(saved) < 200_000
    with pytest.raises(ValueError, match="start with partial_fit"):
        pickle.loads(saved).partial_fit(x, y)
    later = pickle.loads(pickle.dumps(ours.Ridge().partial_fit(x[:600], y[:600])))
    assert_allclose(later.partial_fit(x[600:], y[600:]).coef_, pickle.loads(saved).coef_)
