"""Standard errors, intervals and diagnostics, against statsmodels and on planted faults."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from oracles import coefs, conditioned, findings, planted, stderrs

import leastwise as lw

TERMS = ["educ", "exper", "expersq", "union", "married"]


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["classical", "hc0", "hc1", "hc2", "hc3", "cluster"])
def test_weighted_wages_against_statsmodels(kind, intercept, large, wages, request):
    if large:
        request.getfixturevalue("as_if_large")
    ours = {"cluster": "nr"} if kind == "cluster" else {"se": kind}
    theirs = {"classical": {}, "cluster": {"cov_type": kind, "cov_kwds": {"groups": wages.nr}}}
    model = lw.fit(wages, "lwage", features=TERMS, weights="hours", intercept=intercept, **ours)
    design = sm.add_constant(wages[TERMS]) if intercept else wages[TERMS]
    peer = sm.WLS(wages.lwage, design, wages.hours)
    peer = peer.fit(use_t=True, **theirs.get(kind, {"cov_type": kind.upper()}))
    table, result = pd.DataFrame(model.table()), model.to_dict()
    expected = [peer.params, peer.bse, peer.tvalues, peer.pvalues, *peer.conf_int().T.to_numpy()]
    assert_allclose(table.drop(columns=["name", "std_coef"]).T, expected, rtol=1e-8)
    figures = [peer.rsquared_adj, peer.fvalue, peer.f_pvalue, peer.llf, peer.aic, peer.bic]
    assert_allclose(list(result["statistics"].values()), figures, rtol=1e-8)
    assert result["metrics"]["train"]["r2"] == pytest.approx(peer.rsquared, rel=1e-10)
    predicted = peer.get_prediction(design[:9], weights=wages.hours[:9])
    if kind == "cluster":  # here alone statsmodels forgets that clusters set the degrees of freedom
        predicted.dist_args = (peer.df_resid_inference,)
    # Wages are far from normal, so only classical errors keep the textbook's interval for a row.
    for name in ("confidence", "prediction") if kind == "classical" else ("confidence",):
        found = np.transpose(model.interval(wages[:9], 0.9, name))
        assert_allclose(found, predicted.conf_int(obs=name == "prediction", alpha=0.1), rtol=1e-8)


@pytest.mark.parametrize("kind", ["hc0", "hc1", "hc2", "hc3", "cluster"])
def test_robust_logistic_errors_follow_the_textbook(kind, wages):
    ours = {"cluster": "nr"} if kind == "cluster" else {"se": kind}
    model = lw.fit(wages, "union", features=TERMS[:3], weights="hours", family="logistic", **ours)
    x, w, p = (
        sm.add_constant(wages[TERMS[:3]]).to_numpy(),
        wages.hours.to_numpy(),
        model.predict(wages),
    )
    bread = np.linalg.inv(x.T * (w * p * (1 - p)) @ x)
    leverage, (n, k) = w * p * (1 - p) * np.sum(x @ bread * x, axis=1), x.shape
    residual = (
        w * (wages.union.to_numpy() - p) / (1 - leverage) ** {"hc2": 0.5, "hc3": 1}.get(kind, 0)
    )
    scores, factor = x * residual[:, None], n / (n - k) if kind == "hc1" else 1
    if kind == "cluster":
        scores = pd.DataFrame(scores).groupby(wages.nr).sum().to_numpy()
        factor = len(scores) / (len(scores) - 1) * (n - 1) / (n - k)
    assert_allclose(
        stderrs(model), np.sqrt(factor * np.diag(bread @ scores.T @ scores @ bread)), rtol=1e-8
    )


@pytest.mark.parametrize("errors", [{"se": "hc3"}, {"cluster": "year", "se": "hc1"}], ids=str)
def test_robust_errors_with_a_large_category(errors, wages):
    frame = wages[:320].assign(nr=lambda f: f.nr.map("{:05}".format))
    model = lw.fit(frame, formula="lwage ~ C(nr) + hours", **errors)
    dummies = pd.get_dummies(frame.nr, drop_first=True, dtype=float).join(
        frame[["hours", "lwage", "year"]]
    )
    assert_allclose(
        stderrs(model), stderrs(lw.fit(dummies, "lwage", drop="year", **errors)), rtol=1e-7
    )
    assert ("few-clusters" in findings(model)) == ("cluster" in errors)


def test_robust_errors_survive_bad_conditioning(rng):
    x, y = conditioned(rng, 200, 4, 1e7)
    q, r = np.linalg.qr(sm.add_constant(x))
    root = np.linalg.solve(r, q.T * (y - q @ (q.T @ y)))
    assert_allclose(stderrs(lw.fit(x, y, se="hc0")), np.linalg.norm(root, axis=1), rtol=1e-7)


def test_prostate(data, published):
    known, frame = published["prostate"], pd.read_csv(data / "prostate.csv")
    names = known["terms"][1:]
    frame[names] = (frame[names] - frame[names].mean()) / frame[names].std()
    model, test = (
        lw.fit(frame[frame.train == "T"], "lpsa", features=names),
        frame[frame.train == "F"],
    )
    assert_allclose(coefs(model), known["recomputed"]["coef"], rtol=1e-8)
    assert_allclose(stderrs(model), known["recomputed"]["stderr"], rtol=1e-8)
    assert np.mean((model.predict(test) - test.lpsa) ** 2) == pytest.approx(
        known["test_mse"], abs=5e-4
    )


def test_intervals_cover_95_percent(rng):
    covered = []
    for _ in range(400):
        x, y = planted(None, rng, 13)
        model = lw.fit(x[1:], y[1:])
        table, (low, high) = model.table(), model.interval(x[:1])
        covered.append([table["ci_low"][2] < 2 < table["ci_high"][2], low[0] < y[0] < high[0]])
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.03)


def test_a_clustered_error_that_is_only_rounding_is_not_reported(rng):
    group = np.arange(400) % 40
    frame = pd.DataFrame({"c": group, "x": rng.normal(size=400), "y": rng.normal(size=400)})
    model = lw.fit(frame, formula="y ~ C(c)", cluster="c")
    assert np.isnan(stderrs(model)).all() and "no-standard-errors" in findings(model)
    assert model.to_dict()["statistics"]["f_statistic"] is None
    within = lw.fit(frame, formula="y ~ x + C(c)", cluster="c")
    peer = sm.formula.ols("y ~ x + C(c)", frame).fit(cov_type="cluster", cov_kwds={"groups": group})
    assert_allclose(within.stderr["x"], peer.bse["x"])


def test_logistic_weights_that_are_not_counts_get_a_finding(rng):
    x, y, weights = rng.normal(size=200), rng.random(200) < 0.5, rng.uniform(500, 900, 200)
    for options, expected in (({"se": "classical"}, True), ({}, False)):
        model = lw.fit(x, y, weights=weights, family="logistic", **options)
        assert ("weights-as-counts" in findings(model)) == expected


def test_an_interval_that_reaches_a_pole_is_open(rng):
    x = rng.uniform(0, 1, 60)
    inverse = 2 - 1.5 * x + rng.normal(0, 0.2, 60)
    model, new = lw.fit({"x": x, "y": 1 / inverse}, formula="I(1/y) ~ x"), {"x": [0.0, 1.25]}
    low, high = lw.fit({"x": x, "y": inverse}, "y").interval(new)
    assert low[1] < 0 < model.predict(new)[1]
    assert_allclose(model.interval(new), [1 / high, [1 / low[0], np.inf]])
