"""Folds that share their passes must score as folds that are fitted one by one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import leastwise as lw
from leastwise.fitting.selection import fold_paths


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("logistic", {"penalty": "lasso"}),
        ("logistic", {"penalty": "ridge", "split": "ordered", "test_size": 0.1}),
        ("poisson", {"penalty": "elastic-net", "weights": "w"}),
    ],
)
def test_shared_passes_choose_the_same_alpha(family, options, rng, monkeypatch):
    rows = 60_000
    a, b, c = rng.normal(size=(3, rows))
    eta = a + 0.02 * b + np.linspace(-1, 0, rows)
    y = rng.random(rows) < expit(eta) if family == "logistic" else rng.poisson(np.exp(eta))
    table = {"a": a, "b": b, "c": c, "w": rng.uniform(0.5, 2, rows), "y": y}

    def fit(**more):
        return lw.fit(table, "y", family=family, cv=3, **options, **more).to_dict()

    shared = fit()
    assert shared["path"] == fit(threads=1)["path"]
    monkeypatch.setattr(fold_paths, "_MANY_ROWS", 10 * rows)
    apart = fit()
    assert_allclose(shared["validation"]["loss"], apart["validation"]["loss"], rtol=2e-4)
    places = [each["path"]["alphas"].index(each["alpha"]) for each in (shared, apart)]
    losses = [apart["validation"]["loss"][place] for place in places]
    assert losses[0] == pytest.approx(losses[1], rel=1e-6)
