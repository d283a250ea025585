"""Clusters in several ways, and errors over time."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from oracles import findings, stderrs, table_for
from scipy.signal import fftconvolve

import leastwise as lw
from leastwise.inference.covariances.hac import _long_run

FAMILIES = ["poisson", "logistic", "gamma", "multinomial", "huber", "quantile"]


def by_definition(frame, related):
    """The sandwich of y ~ x, given how much each pair of rows counts, without any factor."""
    x = np.column_stack([np.ones(len(frame)), frame.x])
    bread = np.linalg.inv(x.T @ x)
    scores = x * (frame.y - x @ bread @ x.T @ frame.y).to_numpy()[:, None]
    return np.diag(bread @ scores.T @ related @ scores @ bread)


def series(rng, rows=300, memory=0.6):
    noise = np.zeros((rows, 2))
    for at in range(1, rows):
        noise[at] = memory * noise[at - 1] + rng.normal(size=2)
    return pd.DataFrame({"t": np.arange(rows), "x": noise[:, 0], "y": noise.sum(axis=1)})


@pytest.mark.parametrize("ways", [["a", "b"], "a,b,c"])
def test_rows_are_related_if_they_share_any_cluster(rng, small_parts, ways):
    frame = series(rng).assign(**{name: rng.integers(0, 45, 300) for name in "abc"})
    frame["b"] = "b" + frame.b.mod(35).astype(str)
    frame["y"] += rng.normal(size=45)[frame.a] * (1 + frame.x)
    model = lw.fit(frame, formula="y ~ x", cluster=ways)
    names = list("abc" if isinstance(ways, str) else ways)
    related = np.any([np.equal.outer(*[frame[n].to_numpy()] * 2) for n in names], axis=0)
    assert_allclose(stderrs(model) ** 2, by_definition(frame, related) * 35 / 34 * 299 / 298)
    assert model.to_dict()["standard_errors"]["df"] == 34
    assert "b (35)" in model.summary()


def test_a_column_with_a_comma_in_its_name_comes_first(rng):
    frame = series(rng).assign(a=1, b=2, **{"a,b": np.arange(300) // 6})
    assert lw.fit(frame, formula="y ~ x", cluster="a,b").to_dict()["standard_errors"]["df"] == 49


def test_a_negative_variance_is_repaired_and_said(rng):
    frame = table_for("linear", rng).assign(u=np.arange(400) % 3, v=np.arange(400) % 4)
    model = lw.fit(frame, formula="y ~ a + g + w + k", cluster=["u", "v"])
    assert any("negative variance" in each["message"] for each in model.findings)
    assert np.all(stderrs(model) > 0)


@pytest.mark.parametrize(("treated", "said"), [(1, True), (3, True), (25, False)])
def test_few_treated_clusters_among_many(rng, treated, said):
    state, year = np.divmod(np.arange(500), 10)
    frame = pd.DataFrame({"state": state, "year": year, "y": rng.normal(size=500)})
    frame["law"] = (state < treated) * (year > 4) * 1.0
    model = lw.fit(frame, formula="y ~ law + C(state) + C(year)", cluster="state")
    assert ("law" in findings(model).get("few-clusters", {}).get("columns", [])) == said


def test_newey_west_agrees_with_statsmodels_in_any_order_of_rows(rng, small_parts):
    frame = series(rng)
    peer = smf.ols("y ~ x", frame).fit(
        cov_type="HAC", cov_kwds={"maxlags": 4, "use_correction": True}
    )
    model = lw.fit(frame.sample(frac=1, random_state=1), "y", se="hac", time="t", lags=4)
    assert_allclose(stderrs(model), peer.bse, rtol=1e-10)
    assert model.to_dict()["standard_errors"]["time"]["lags"] == 4


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("ME", "a month"),
        ("BME", "a month"),
        ("QS", "a quarter"),
        ("YS", "a year"),
        ("4W", "28 days"),
        ("B", "a trading day"),
        ("D", "a day"),
        ("W", "a week"),
        ("h", "an hour"),
    ],
)
def test_periods_follow_the_calendar_and_a_skipped_one_is_a_lag(rng, write, step, words):
    kept = np.delete(np.arange(60), [7, 20, 21])
    frame = series(rng, 171).assign(t=np.tile(kept, 3))
    frame["day"] = pd.date_range("2001-01-01", periods=60, freq=step)[frame.t]
    path = write(frame.to_csv(index=False))
    model = lw.fit(path, formula="y ~ x", se="hac", time="day", lags=3)
    related = np.maximum(1 - np.abs(np.subtract.outer(*[frame.t.to_numpy()] * 2)) / 4, 0)
    assert_allclose(stderrs(model) ** 2, by_definition(frame, related) * 57 / 56 * 170 / 169)
    assert model.to_dict()["standard_errors"]["time"]["period"] == words


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_takes_them(rng, family):
    """Without lags, a period is a cluster; and so is a column crossed with itself."""
    frame, options = table_for(family, rng), {"formula": "y ~ a + g", "family": family}
    one_way = stderrs(lw.fit(frame, cluster="k", **options))
    assert_allclose(stderrs(lw.fit(frame, se="hac", time="k", lags=0, **options)), one_way)
    assert_allclose(stderrs(lw.fit(frame.assign(j=-frame.k), cluster="k,j", **options)), one_way)


def test_the_finding_stays_until_the_errors_allow_for_it(rng):
    frame = series(rng, 1200, memory=0.8).assign(apart=lambda f: f.t % 40, run=lambda f: f.t // 40)

    def said(**options):
        model = lw.fit(frame, formula="y ~ x", diagnose=True, **options)
        return findings(model).get("autocorrelated", {}).get("message")

    assert not said() and "--se hac" in said(se="classical")
    assert said(se="hc1") and said(cluster="apart")
    assert not said(cluster="run") and not said(cluster=["apart", "run"])
    lags = int(said(se="hac", time="t", lags=1).split("--lags ")[-1].rstrip("."))
    assert not said(se="hac", time="t", lags=lags)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"se": "hc1", "lags": 2}, "hac"),
        ({"se": "hac", "time": "t", "lags": 300}, "too few periods"),
        ({"se": "hac", "time": "word"}, "numbers or dates"),
        ({"cluster": ["t", "nope"]}, "no column 'nope'"),
    ],
)
def test_refusals(rng, options, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.fit(series(rng).assign(word="w"), formula="y ~ x", **options)


@pytest.mark.parametrize(("periods", "lags"), [(300_000, 10_000), (300_000, 2), (500, 499)])
def test_sums_over_windows_equal_the_sum_over_lags(rng, periods, lags):
    """With gaps, and with scores that wander, which is the worst case for running totals."""
    places = np.cumsum(rng.choice([1, 1, 1, 2, 7], periods)) - 1
    scores = rng.normal(size=(periods, 2))
    scores[:, 1] = np.cumsum(scores[:, 1])
    scores -= scores.mean(axis=0)
    filled = np.zeros((places[-1] + 1, 2))
    filled[places] = scores
    bartlett = 1 - np.abs(np.arange(-lags, lags + 1)) / (lags + 1)
    expected = filled.T @ fftconvolve(filled, bartlett[:, None], mode="same")
    sizes = np.sqrt(np.outer(*[np.diag(expected)] * 2))
    assert_allclose(_long_run(scores, places, lags) / sizes, expected / sizes, rtol=0, atol=1e-12)


def test_long_lags_with_gaps_and_several_rows_a_period_follow_the_definition(rng):
    frame = series(rng, 900).assign(t=rng.integers(0, 1500, 900))
    model = lw.fit(frame, formula="y ~ x", se="hac", time="t", lags=400)
    apart = np.abs(np.subtract.outer(*[frame.t.to_numpy()] * 2))
    count = frame.t.nunique()
    expected = by_definition(frame, np.maximum(1 - apart / 401, 0))
    assert_allclose(stderrs(model) ** 2, expected * count / (count - 1) * 899 / 898, rtol=1e-12)
