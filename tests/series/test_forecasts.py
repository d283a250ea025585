"""Forecasts: against statsmodels and recursions by hand, and their coverage in simulation."""

import datetime
import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import ROOT, coefs
from scipy.signal import lfilter
from statsmodels.tsa.ar_model import AutoReg

import leastwise as lw

SALES = ROOT / "examples" / "sales.csv"
SEASONAL = "log(sales) ~ month + month(month)"


def autoregression(rng, weights, *shape):
    noise = rng.normal(size=(*shape[:-1], shape[-1] + 200))
    return lfilter([1], [1, *-np.array(weights)], noise)[..., 200:]


def widths(table):
    return np.subtract(table["prediction_upper"], table["prediction_lower"])


def test_an_autoregression_is_statsmodels(rng):
    y = 50 + autoregression(rng, [1.1, -0.4], 20_000)
    model = lw.fit({"t": np.arange(20_000), "y": y}, formula="y ~ lag(y, 1:2)", time="t")
    table = model.forecast(12)
    theirs = AutoReg(y, 2).fit().get_prediction(20_000, 20_011)
    assert list(table) == ["t", "prediction", "prediction_lower", "prediction_upper"]
    assert table["t"] == list(range(20_000, 20_012))
    assert_allclose(table["prediction"], theirs.predicted_mean, rtol=1e-10)
    assert_allclose(widths(table), np.diff(theirs.conf_int(alpha=0.1)).ravel(), rtol=2e-3)


@pytest.mark.parametrize(
    "formula, weights, trend",
    [
        ("y ~ lag(y)", [0.8], 0),
        ("y ~ t + lag(y)", [0.7], 0.1),
        ("diff(y) ~ 1", [1.0], 0.1),
        ("y ~ t", [0.6], 0.1),
    ],
)
def test_90_percent_intervals_cover_at_horizons_1_and_12(formula, weights, trend, rng):
    y = autoregression(rng, weights, 250, 132) + trend * np.arange(132)
    frame = {
        "g": np.repeat(np.arange(250), 120),
        "t": np.tile(np.arange(120), 250),
        "y": y[:, :120].ravel(),
    }
    table = lw.fit_each(frame, formula=formula, by="g", time="t").forecast(12)
    actual = y[:, 120:].ravel()
    covered = (table["prediction_lower"] <= actual) & (actual <= table["prediction_upper"])
    for share in covered.reshape(250, 12).mean(axis=0)[[0, 11]]:
        assert 0.85 <= share <= 0.95
    by_horizon = widths(table).reshape(250, 12).mean(axis=0)
    assert (np.diff(by_horizon) > 0).all()


def test_counts_feed_forward_with_intervals_that_cover(rng):
    y = np.full((1500, 32), 20)
    for t in range(1, 32):
        y[:, t] = rng.poisson(np.exp(0.6 + 0.8 * np.log1p(y[:, t - 1])))
    frame = {
        "u": np.repeat(np.arange(1500), 20),
        "t": np.tile(np.arange(20), 1500),
        "y": y[:, :20].ravel(),
    }
    model = lw.fit(frame, formula="y ~ lag(log1p(y))", family="poisson", time="t", unit="u")
    table = model.forecast(12)
    actual = y[:, 20:].ravel()
    covered = (table["prediction_lower"] <= actual) & (actual <= table["prediction_upper"])
    assert_allclose(covered.reshape(1500, 12).mean(axis=0), 0.91, atol=0.04)


def test_a_logged_target_is_fed_back_as_its_log_and_forecast_as_its_mean(rng):
    y = np.exp(0.5 * autoregression(rng, [0.8], 30_000))
    model = lw.fit({"t": np.arange(30_000), "y": y}, formula="log(y) ~ lag(log(y))", time="t")
    steps = np.arange(1, 13)
    variance = 0.25 * (1 - 0.64**steps) / (1 - 0.64)
    assert_allclose(
        model.forecast(12)["prediction"], y[-1] ** 0.8**steps * np.exp(variance / 2), rtol=0.04
    )
    assert model.forecast(1)["prediction"] == pytest.approx(model.predict({"t": [30_000]}))


def test_a_differenced_target_is_forecast_in_levels(rng):
    y = np.exp(np.cumsum(rng.normal(0.01, 0.05, 80)))
    model = lw.fit(
        {"t": np.arange(80), "y": y}, formula="diff(log(y)) ~ 1", time="t", se="classical"
    )
    table, steps = model.forecast(9), np.arange(1, 10)
    changes = np.diff(np.log(y))
    assert_allclose(table["prediction"], y[-1] * np.exp(changes.mean() * steps))
    spread = changes.std(ddof=1) * np.sqrt(steps + steps**2 / 79)
    assert_allclose(
        np.log(np.divide(table["prediction_upper"], table["prediction"])), 1.66462 * spread, 1e-5
    )


def test_with_no_lags_a_forecast_is_the_prediction_of_dates_typed_by_hand(cli, tmp_path):
    cli("fit", SALES, "--formula", SEASONAL, "-o", tmp_path / "m.json")
    ahead = pd.read_csv(io.StringIO(cli("predict", tmp_path / "m.json", "--ahead", 6).out))
    typed = cli(
        "predict", tmp_path / "m.json", "--interval", 0.9, SALES.with_name("next_months.csv")
    )
    assert ahead.month.tolist() == [f"2025-0{month}-01" for month in range(1, 7)]
    assert_allclose(ahead.iloc[:, 1:], pd.read_csv(io.StringIO(typed.out)).iloc[:, 1:4], rtol=1e-12)
    cli("predict", tmp_path / "m.json", "--ahead", 6, "-o", tmp_path / "next.xlsx")
    assert pd.read_excel(tmp_path / "next.xlsx").month[0] == datetime.datetime(2025, 1, 1)


@pytest.mark.parametrize(
    "options",
    [
        {"target": "sales", "auto": True},
        {"formula": SEASONAL, "penalty": "ridge"},
        {"formula": SEASONAL, "family": "huber"},
    ],
)
def test_other_kinds_of_model_forecast_too(options):
    model = lw.fit(SALES, **options)
    table = model.forecast(6)
    assert_allclose(table["prediction"], model.predict(SALES.with_name("next_months.csv")))
    assert (widths(table) > 50).all() and model.to_dict()["backtest"]["rmse"] < 100


@pytest.fixture
def priced(rng):
    frame = pd.DataFrame({"shop": np.repeat(["a", "b"], 50), "t": np.tile(np.arange(50), 2)})
    frame = frame.assign(price=rng.normal(size=100), ads=rng.normal(size=100))
    return frame.assign(y=frame.price + 3 * (frame.shop == "b") + rng.normal(size=100))


def test_it_names_the_columns_that_it_cannot_make_and_uses_them_when_given(priced):
    past, future = priced[priced.t < 45], priced[priced.t >= 45].drop(columns="y")
    model = lw.fit(past, formula="y ~ shop + price + lag(ads, 2) + lag(y)", time="t", unit="shop")
    with pytest.raises(lw.DataError, match=r"needs 'price' for t 45 to t 46 \(2 periods\)"):
        model.forecast(2)
    with pytest.raises(lw.DataError, match=r"needs 'ads' for t 45 \(1 period\)"):
        model.forecast(3, future.drop(columns="ads"))
    expected = []
    for shop, rows in priced.set_index("t").groupby("shop"):
        y = rows.y[44]
        for t in range(45, 50):
            y = coefs(model) @ [1, shop == "b", rows.price[t], rows.ads[t - 2], y]
            expected.append(y)
    for given in (future[::-1], future.drop(columns="t"), pd.concat([past, future])):
        table = model.forecast(5, given)
        assert table["shop"] == future.shop.tolist() and table["t"] == future.t.tolist()
        assert_allclose(table["prediction"], expected)
    assert_allclose(model.forecast(5, future[5:])["prediction"], expected[5:])


def test_rows_with_a_target_are_history(priced):
    rows = priced[:50]
    model = lw.fit(rows[:30], formula="y ~ lag(y)", time="t")
    for given in (rows[30:], rows[:10]):
        table = model.forecast(1, given)
        assert table["t"] == [given.t.max() + 1]
        assert table["prediction"] == pytest.approx([coefs(model) @ [1, given.y.iloc[-1]]])


def test_a_gap_in_the_history_gives_no_forecast_and_a_warning(priced):
    model = lw.fit(priced.drop(98), formula="y ~ lag(y, 1:2)", time="t", unit="shop")
    with pytest.warns(lw.LeastwiseWarning, match=r"No forecast for 3 of 6.*lag\(y, 2\)"):
        assert np.isnan(model.forecast(3)["prediction"]).tolist() == [False] * 3 + [True] * 3


def test_refusals(priced):
    with pytest.raises(lw.UsageError, match=r"time= and.*unit="):
        lw.fit(priced, "y", time="t").forecast(3)
    series = lw.fit(priced.assign(up=priced.y > 1), formula="up ~ lag(up)", time="t", unit="shop")
    with pytest.raises(lw.UsageError, match="cannot be fed into its lags"):
        series.forecast(3)
    for periods in (0, 2.5, 10**9):
        with pytest.raises(lw.LeastwiseError, match="periods ahead"):
            series.forecast(periods)


def test_the_stated_error_is_that_of_fits_to_the_past_beside_the_seasonal_naive(cli, tmp_path):
    frame = pd.read_csv(SALES)
    errors, naive = [], []
    for origin in np.linspace(42, 71, 8).round().astype(int):
        later = frame[origin + 1 : origin + 13]
        errors += list(lw.fit(frame[: origin + 1], formula=SEASONAL).predict(later) - later.sales)
        naive += list(frame.sales.diff(12)[later.index])
    found = lw.fit(frame.sample(frac=1, random_state=0), formula=SEASONAL).to_dict()["backtest"]
    assert (found["origins"], found["horizon"], found["season"]) == (8, 12, 12)
    assert found["rmse"] == pytest.approx(np.sqrt(np.mean(np.square(errors))))
    assert found["naive_rmse"] == pytest.approx(np.sqrt(np.mean(np.square(naive))))
    cli("fit", SALES, "--formula", SEASONAL, "--report", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    lead = page.partition('<p class="lead">')[2].partition("</p>")[0]
    assert f"off by {found['rmse']:.3g} in 8 trials" in lead and "the year before" in lead
    assert "The forecast</h2>" in page and "2025-12-01" in page


def test_each_unit_has_the_mean_of_its_own_logged_forecast(rng):
    weights = {"a": 0.0, "b": 0.9}
    logs = {unit: 0.4 * autoregression(rng, [weight], 20_000) for unit, weight in weights.items()}
    frame = pd.concat(
        pd.DataFrame({"u": unit, "t": np.arange(20_000), "y": np.exp(z)})
        for unit, z in logs.items()
    )
    model = lw.fit(frame, formula="log(y) ~ u * lag(log(y))", time="t", unit="u")
    means = [
        np.exp(w**24 * logs[u][-1] + 0.08 * (1 - w**48) / (1 - w**2)) for u, w in weights.items()
    ]
    assert_allclose(model.forecast(24)["prediction"][23::24], means, rtol=0.06)


def test_intervals_beside_absorbed_effects_do_not_depend_on_the_origin_of_a_column(priced):
    options = {"formula": "y ~ t + lag(y) | shop", "time": "t", "unit": "shop"}
    dummies = lw.fit(priced, **options | {"formula": "y ~ t + lag(y) + shop"}, se="classical")
    for moved in (priced, priced.assign(t=priced.t + 2000, y=priced.y + 1000)):
        with pytest.warns(lw.LeastwiseWarning, match="only roughly"):
            table = lw.fit(moved, **options, se="classical").forecast(6)
        assert_allclose(widths(table), widths(dummies.forecast(6)), rtol=0.03)


def test_a_logged_target_beside_absorbed_effects_is_forecast(priced):
    rows = priced.assign(y=1e4 * np.exp(0.1 * priced.y))
    model = lw.fit(rows, formula="log(y) ~ lag(log(y)) | shop", time="t", unit="shop")
    assert_allclose(model.forecast(12)["prediction"][11::12], rows.groupby("shop").y.mean(), 0.02)


def test_the_last_weight_goes_on_unless_another_is_given(priced, rng):
    rows = priced[:50].assign(w=rng.uniform(50, 200, 50))
    model = lw.fit(rows, formula="y ~ t", time="t", weights="w", se="classical")
    for given, weight in ((None, rows.w.iloc[-1]), ({"t": [50], "w": [3.0]}, 3.0)):
        low, high = model.interval({"t": [50], "w": [weight]}, 0.9)
        assert_allclose(widths(model.forecast(1, given)), np.subtract(high, low))


def test_a_column_that_is_constant_in_each_unit_goes_on(rng):
    frame = pd.DataFrame({"u": np.repeat(np.arange(6), 10), "t": np.tile(np.arange(10), 6)})
    frame = frame.assign(area=frame.u**2 + 0.5, y=rng.normal(size=60))
    model = lw.fit(frame, formula="y ~ area + t", time="t", unit="u")
    expected = coefs(model) @ [np.ones(6), np.arange(6) ** 2 + 0.5, np.full(6, 10)]
    assert_allclose(model.forecast(1)["prediction"], expected)


def test_one_future_serves_every_unit_or_group(priced):
    future = pd.DataFrame({"t": [50, 51], "price": [0.5, -2.0]})
    for_each = pd.concat([future.assign(shop=shop) for shop in "ab"])
    for model in (
        lw.fit(priced, formula="y ~ shop + price", time="t", unit="shop"),
        lw.fit_each(priced, formula="y ~ price", time="t", by="shop"),
    ):
        assert_allclose(model.forecast(2, future)["prediction"], model.predict(for_each))


def test_forecasts_that_lose_to_repeating_the_past_are_a_finding(rng):
    steps = np.arange(120)
    frame = {"t": steps, "y": 50 + 20 * np.sin(steps / 12) + rng.normal(0, 0.3, 120)}
    model = lw.fit(frame, formula="y ~ t", time="t")
    assert "worse-than-naive" in [each["code"] for each in model.findings]
    with pytest.warns(lw.LeastwiseWarning, match="do not rely on them"):
        model.forecast(3)
    advised = lw.fit(frame, formula="diff(y) ~ lag(diff(y))", time="t")
    assert "worse-than-naive" not in [each["code"] for each in advised.findings]
