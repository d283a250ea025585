"""Splits, folds, leave-one-out, and the choice of alpha and degree."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import coefs, correlated, findings, mixed_frame
from sklearn import linear_model
from sklearn.model_selection import TimeSeriesSplit

import leastwise as lw
from leastwise.passes.dealing import deal_groups
from leastwise.passes.split import shuffled


@pytest.mark.parametrize("count", [1, 17, 300_001, 1 << 19])
def test_the_shuffle_is_a_permutation(count):
    assert sorted(shuffled(np.arange(count), count, seed=3)) == list(range(count))


def test_the_shuffle_of_many_rows_has_no_pattern():
    chosen = shuffled(np.arange(600_000), 600_000, seed=1) < 180_000
    for pattern in (chosen.reshape(100, -1).mean(axis=1), chosen.reshape(-1, 64).mean(axis=0)):
        assert_allclose(pattern, 0.3, atol=0.025)
    assert np.mean(chosen[1:] & chosen[:-1]) == pytest.approx(0.09, abs=0.002)


def refitted(frame, pairs, **options):
    """The error of a plain loop that refits on each fold."""
    errors, weights = [], []
    for train, test in pairs:
        predicted, rows = (
            lw.fit(frame.iloc[train], "y", **options).predict(frame.iloc[test]),
            frame.iloc[test],
        )
        errors.append((predicted - rows.y) ** 2)
        weights.append(rows.w)
    return np.average(np.concatenate(errors), weights=np.concatenate(weights))


@pytest.mark.parametrize("scheme", ["shuffled", "ordered", "groups"])
@pytest.mark.parametrize(
    "model",
    [
        {},
        {"penalty": "ridge"},
        {"penalty": "lasso"},
        {"solver": "gd", "max_iter": 5},
        {"family": "logistic", "penalty": "ridge", "alpha": 0.1},
    ],
    ids=str,
)
def test_folds_equal_a_refit_loop(model, scheme, rng, small_parts):
    frame = mixed_frame(rng, 203).assign(g=rng.integers(0, 12, 203).astype(str))
    frame.loc[::9, "a"] = np.nan
    if "family" in model:
        frame["y"] = (frame.y > frame.y.median()) * 1
    options = {"weights": "w", "missing": "impute", "drop": "g", **model}
    extra = {"ordered": {"split": "ordered"}, "groups": {"groups": "g"}}.get(scheme, {})
    result = lw.fit(frame, "y", cv=4, seed=2, **options, **extra).to_dict()
    folds = shuffled(np.arange(203), 203, 2) * 4 // 203
    if scheme == "groups":
        folds = frame.g.map(deal_groups(frame.g.value_counts().to_dict(), 4, 2))
    pairs = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(4)]
    pairs = TimeSeriesSplit(4).split(frame) if scheme == "ordered" else pairs
    expected = refitted(frame, pairs, **options | {"alpha": result["alpha"]})
    assert result["metrics"]["cv"]["mse"] == pytest.approx(expected, rel=1e-7)


def test_leave_one_out_equals_a_refit_loop(rng):
    frame = mixed_frame(rng, 30)
    pairs = [(np.delete(np.arange(30), row), [row]) for row in range(30)]
    result = lw.fit(frame, "y", weights="w", cv="loo").to_dict()
    assert result["metrics"]["cv"]["mse"] == pytest.approx(refitted(frame, pairs, weights="w"))


@pytest.mark.parametrize("width", [8, 600])
def test_leave_one_out_ridge(width, rng):
    x, y = correlated(rng, 40, width)
    result = lw.fit(x, y, penalty="ridge", cv="loo").to_dict()
    peer = linear_model.RidgeCV(40 * np.array(result["validation"]["alphas"])).fit(
        x / x.std(axis=0), y
    )
    assert result["alpha"] == pytest.approx(peer.alpha_ / 40)
    assert result["metrics"]["cv"]["mse"] == pytest.approx(-peer.best_score_)


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_the_grid_follows_the_units(penalty, rng):
    x, y = correlated(rng, 80, 30)
    plain, tiny = (lw.fit(x * s, y * s, penalty=penalty, standardize=False) for s in (1, 1e-7))
    assert_allclose(coefs(tiny)[1:], coefs(plain)[1:], atol=1e-8)
    assert not findings(plain)


def test_the_rule_the_edge_and_the_path(rng):
    x, y = correlated(rng, 80, 30)
    least, simplest = (
        lw.fit(x, y, penalty="lasso", rule=rule).to_dict() for rule in ("min", "1se")
    )
    curve, path = simplest["validation"], least["path"]
    best, chosen = (curve["alphas"].index(each["alpha"]) for each in (least, simplest))
    assert (
        curve["loss"][chosen]
        <= curve["loss"][best] + curve["stderr"][best]
        < curve["loss"][chosen - 1]
    )
    assert (len(path["alphas"]), path["nonzero"][0]) == (100, 0)
    assert path["coef"]["x0"][best] == pytest.approx(least["terms"][1]["coef"])
    assert "alpha-at-edge" in findings(lw.fit(x, x[:, 0], penalty="ridge"))


def test_cross_validation_chooses_the_degree(rng):
    x = np.sort(rng.uniform(-2, 2, 150))
    result = lw.fit(x, x**2 + rng.normal(0, 0.3, 150), degree=[1, 2, 9], rule="1se").to_dict()
    assert (result["degree"], len(result["terms"])) == (2, 3)


def test_folds_that_cannot_settle_a_coefficient_are_reported(rng):
    frame = mixed_frame(rng)
    assert not lw.fit(frame, "y", cv=5).findings
    frame.loc[7, "city"] = "Quito"
    assert "In 1 fold " in findings(lw.fit(frame, "y", cv=5))["unseen-levels"]["message"]
    x = np.arange(40.0)
    model = lw.fit(x, (x > 20) != (x == 3), family="logistic", cv=5)
    assert "in 1 fold," in findings(model)["not-converged"]["message"]


@pytest.mark.parametrize("size", [1e5, 1e9, 1e14])
def test_an_unscaled_ridge_path_with_one_huge_column(size, rng):
    x, y = correlated(rng, 90, 40)
    x[:, 7] *= size
    x[:, 20] = x[:, 1]
    options = {"penalty": "ridge", "standardize": False, "cv": 3}
    found = lw.fit(x, y, **options).to_dict()["validation"]
    for at in (20, 70, 90):
        alone = lw.fit(x, y, alpha=found["alphas"][at], **options).to_dict()["metrics"]["cv"]
        assert_allclose(found["loss"][at], alone["mse"], rtol=1e-7)
