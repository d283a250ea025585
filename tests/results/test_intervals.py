"""Prediction intervals under weights and for overdispersed counts, and the smearing factor."""

import runpy

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from databases import assert_sql_gives
from numpy.testing import assert_allclose
from oracles import ROOT
from scipy import stats

import leastwise as lw

SIMULATION = runpy.run_path(str(ROOT / "benchmarks" / "prediction_intervals.py"))


@pytest.fixture
def rows(rng):
    x, w = rng.normal(size=80), np.exp(rng.uniform(0, 8, 80))
    return pd.DataFrame({"x": x, "w": w, "y": x + 50 * rng.normal(size=80) / w**0.5})


@pytest.mark.parametrize("design", SIMULATION["DESIGNS"], ids=lambda design: design.__name__)
def test_intervals_cover_rows_that_scatter_little_and_much(design):
    assert_allclose(SIMULATION["simulate"](design, 6), 0.91, atol=0.035)


def test_a_new_row_has_the_interval_of_its_own_weight(rows, cli, tmp_path):
    peer = sm.WLS(rows.y, sm.add_constant(rows.x), rows.w).fit()
    expected = peer.get_prediction(sm.add_constant(rows.x), weights=rows.w).conf_int(obs=True).T
    model = lw.fit(rows, "y", weights="w", se="classical")
    assert_allclose(model.interval(rows), expected)
    assert_allclose(model.interval(rows[["x"]], weights=rows.w), expected)
    model.save(saved := tmp_path / "m.json")
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    cli("predict", saved, path, "--interval", 0.95, "-o", out := tmp_path / "out.csv")
    assert_allclose(pd.read_csv(out)[["prediction_lower", "prediction_upper"]].T, expected)


def test_a_row_without_a_weight_is_told_of(rows):
    model = lw.fit(rows, "y", weights="w")
    with pytest.warns(lw.LeastwiseWarning, match="whose w is 1"):
        assumed = model.interval(rows[["x"]])
    assert_allclose(assumed, model.interval(rows.assign(w=1.0)))
    new = {"x": [0.0, 0.0, 0.0], "w": [4.0, 0.0, None]}
    with pytest.warns(lw.LeastwiseWarning, match="No interval for 2 of 3"):
        assert list(np.isnan(model.interval(new)[0])) == [False, True, True]
    assert np.isfinite([*model.predict(new), *model.interval(new, kind="confidence")[0]]).all()


def test_poisson_counts_keep_poisson_intervals(rng):
    model = lw.fit({"y": rng.poisson(30, 20_000)}, formula="y ~ 1", family="poisson")
    lower, upper = model.interval({"y": [0]}, 0.9)
    assert (lower[0], upper[0]) == stats.poisson.interval(0.9, 30)


def test_weights_given_as_values_serve_to_evaluate(rows):
    bare = rows[["x", "y"]]
    model = lw.fit(bare, "y", weights=rows.w.to_numpy())
    with pytest.raises(lw.DataError, match="weights="):
        model.evaluate(bare)
    named = lw.fit(rows, "y", weights="w").evaluate(rows)
    assert model.evaluate(bare, weights=rows.w.to_numpy())["metrics"] == named["metrics"]


@pytest.mark.parametrize(("target", "shift"), [("log(y)", 0), ("log1p(y)", 1), ("log(y + 3)", 3)])
def test_smearing_scales_the_mean_and_its_bounds_but_not_a_rows(rng, target, shift):
    x = rng.normal(size=300)
    rows = pd.DataFrame({"x": x, "y": np.exp(1 + x + rng.normal(size=300))})
    model = lw.fit(rows, formula=f"{target} ~ x", se="classical")
    peer = sm.OLS(np.log(rows.y + shift), sm.add_constant(x)).fit()
    factor, found = np.exp(peer.resid).mean(), peer.get_prediction()
    assert_allclose(model.predict(rows), factor * np.exp(peer.fittedvalues) - shift, atol=1e-9)
    assert_allclose(model.interval(rows), np.exp(found.conf_int(obs=True)).T - shift, atol=1e-9)
    lower, upper = model.interval(rows, kind="confidence")
    assert np.all((lower < model.predict(rows)) & (model.predict(rows) < upper))
    assert_sql_gives(model.predict(rows), model, rows)
