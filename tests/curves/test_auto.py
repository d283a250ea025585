"""--auto on tables whose truth is known. benchmarks/automatic.py has real ones."""

import numpy as np
import pandas as pd
import pytest
from databases import assert_sql_gives
from numpy.testing import assert_allclose
from oracles import HOUSES, stderrs, table_for

import leastwise as lw


def homes(rng, rows=1200):
    frame = pd.DataFrame(rng.uniform(0, 1, (rows, 4)), columns=["a", "b", "c", "idle"])
    frame["g"] = rng.choice(list("pqrs"), rows)
    mean = np.exp(
        3 + np.sin(5 * frame.a) + 3 * (frame.b - 0.5) * (frame.c - 0.5) + (frame.g == "q")
    )
    return frame.assign(y=mean * np.exp(rng.normal(-0.045, 0.3, rows))), mean


def test_it_finds_the_log_the_curve_and_the_pair_and_predicts_the_mean(rng):
    model, (new, mean) = lw.fit(homes(rng)[0], "y", auto=True), homes(rng)
    chosen = model.to_dict()["auto"]
    assert chosen["log_target"] and chosen["pairs"] == ["b:c"]
    assert chosen["error"] < 0.7 * chosen["plain_error"] and chosen["held_out"] == 240
    ratios = model.predict(new) / mean
    assert abs(ratios.mean() - 1) < 0.03 and ratios.std() < 0.1
    assert np.isnan(stderrs(model)).all() and model.to_dict()["rows"]["used"] == 1200
    assert "b:c" in model.summary() and len(model.summary().splitlines()) < 40


def test_noise_stays_near_the_mean_and_a_line_is_found(rng):
    x, noise = rng.normal(size=(600, 12)), rng.normal(size=600)
    assert lw.fit(x[:400], noise[:400], auto=True).predict(x[400:]).std() < 0.25
    line = lw.fit(x, 3 * x[:, 0] + noise / 100, auto=True)
    assert_allclose(line.predict(x / 2), 1.5 * x[:, 0], atol=0.01)
    exact = lw.fit({"x": np.arange(50), "y": 2 * np.arange(50) + 1}, auto=True)
    assert_allclose(exact.predict({"x": [0.5, 20.25]}), [2, 41.5], rtol=1e-4)


def test_every_row_gets_a_prediction_and_none_a_wild_one(rng, cli, tmp_path):
    frame = homes(rng)[0]
    frame.loc[:50, "a"], frame.loc[40:80, "g"] = np.nan, None
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(frame.index, "D")
    frame["y"] *= 1 + frame.index / 2000 + 0.3 * (frame.day.dt.month == 12)
    (model := lw.fit(frame, "y", auto=True)).save(tmp_path / "m.json")
    rows = frame.tail(4).assign(
        a=[np.nan, 1e9, 0.5, 0.5], b=[0, -1e9, np.nan, 1], g=["new", "q", None, "p"]
    )
    assert np.all((model.predict(rows) > 0) & (model.predict(rows) < 2 * frame.y.max()))
    rows.to_csv(tmp_path / "new.csv", index=False)
    assert "Held back 1 of 4" in cli("predict", tmp_path / "m.json", tmp_path / "new.csv").err
    rows, saved = pd.concat([frame[:90], rows]), lw.load(tmp_path / "m.json")
    assert_sql_gives(model.predict(rows), saved, rows)


def test_a_curve_does_not_run_through_the_few_rows_of_a_column_that_is_mostly_zero(rng):
    x, pool, noise = rng.normal(size=1000), np.zeros(1000), rng.normal(0, 0.1, 1000)
    pool[:8], noise[4] = np.arange(100, 900, 100), 5
    model = lw.fit({"x": x, "pool": pool, "y": x + noise}, auto=True)
    assert abs(model.predict({"x": [0], "pool": [500]})[0]) < 1.5  # pools have no effect


def test_choices_never_see_held_out_rows(rng):
    frame, options = homes(rng, 500)[0], {"auto": True, "test_size": 0.2, "split": "ordered"}
    spoilt = pd.concat([frame[:400], frame[400:].assign(y=-5.0, a=7.0, g="late")])
    assert lw.fit(spoilt, "y", **options).coef == lw.fit(frame, "y", **options).coef


@pytest.mark.parametrize("family", ["logistic", "poisson", "negative-binomial", "gamma", "tweedie"])
def test_other_families_do_about_as_well_as_the_true_model(rng, family):
    chosen = lw.fit(table_for(family, rng, 800), "y", family=family, auto=True).to_dict()["auto"]
    assert chosen["error"] < 1.06 * chosen["plain_error"]


@pytest.mark.parametrize("rows", [2, 5, 25])
def test_tiny_and_odd_tables(rng, rows):
    frame = homes(rng, rows)[0].assign(same=1.0, flag=np.arange(rows) == 0).drop(columns="g")
    assert np.isfinite(lw.fit(frame, "y", auto=True).predict(frame)).all()
    assert_allclose(lw.fit(frame, "same", auto=True).predict(frame), 1)


def test_what_it_chooses_cannot_be_given(rng):
    with pytest.raises(lw.UsageError, match="leave out penalty"):
        lw.fit(homes(rng)[0], "y", auto=True, penalty="ridge")


def test_its_residuals_are_checked_within_its_limits():
    houses = pd.read_csv(HOUSES)
    model = lw.fit(houses, "price", auto=True, diagnose=True)
    residuals = (houses.price - model.predict(houses)).to_numpy()
    found = model.to_dict()["diagnostics"]["tests"]["durbin_watson"]["statistic"]
    assert found == pytest.approx(np.sum(np.diff(residuals) ** 2) / (residuals @ residuals))


def test_monthly_rows_have_no_weekday_and_a_forecast_is_tested_on_the_last_rows(rng):
    months = pd.date_range("2010-01-01", periods=120, freq="MS")
    sales = (
        np.arange(120) + 20 * np.sin(months.month) + 3 * months.day_of_week + rng.normal(size=120)
    )
    table = pd.DataFrame({"month": months, "sales": sales})
    model = lw.fit(table, auto=True)
    assert "weekday" not in model.summary() and "Held out the last rows" in model.summary()
    ahead = lw.fit(table, auto=True, split="ordered")
    assert ahead.to_dict()["auto"]["error"] == pytest.approx(model.to_dict()["auto"]["error"])
    by_the_mean = np.sqrt(np.mean((table.sales[96:] - table.sales[:96].mean()) ** 2))
    assert ahead.to_dict()["auto"]["baseline_error"] == pytest.approx(by_the_mean)
    with pytest.raises(lw.UsageError, match="as a formula"):
        model.interval(table, kind="confidence")


def test_a_few_wild_targets_buy_no_pair_and_hide_none(rng):
    x = pd.DataFrame(rng.normal(size=(3000, 6)), columns=list("abcdef"))
    truth = x.a + x.b + x.c + 0.3 * x.a * x.b
    y = truth + 0.5 * rng.normal(size=3000)
    y[(x.d * x.e).nlargest(6).index] += [60, 80, 70, 90, 60, 70]
    model = lw.fit(x, y, auto=True)
    assert model.to_dict()["auto"]["pairs"] == ["a:b"]
    assert np.std(model.predict(x) - truth) < 0.15
    assert model.predict(x).mean() == pytest.approx(y.mean(), abs=0.01)


def test_it_finds_the_square_root(rng):
    x = rng.uniform(1, 9, (1500, 2))
    model = lw.fit(x, (x.sum(axis=1) + 0.3 * rng.normal(size=1500)) ** 2, auto=True)
    assert "square root of the target" in model.summary()
    assert_allclose(model.predict([[3, 4], [8, 7]]), [49.09, 225.09], rtol=0.01)


def test_the_margin_of_its_error_holds_the_error_on_new_rows(rng):
    def rows(count):
        x = rng.uniform(-1, 1, (count, 2))
        return x, np.sin(3 * x[:, 0]) + x[:, 1] + rng.standard_t(8, count)

    held, margins = 0, []
    for _ in range(20):
        model, (x, y) = lw.fit(*rows(1000), auto=True), rows(20_000)
        stated = model.to_dict()["auto"]
        held += (
            abs(np.sqrt(np.mean((model.predict(x) - y) ** 2)) - stated["error"]) < stated["margin"]
        )
        margins.append(stated["margin"])
    # The RMSE of 200 rows of t on 8 df has the standard error sqrt(4/3) * sqrt(3.5 / 200) / 2.
    assert held >= 16 and np.mean(margins) == pytest.approx(1.97 * 0.0764, rel=0.15)
    assert " ± " in model.summary(all=True) and "give or take" in " ".join(model.summary().split())


def test_threads_change_nothing(rng):
    frame = homes(rng, 5000)[0]
    one, two = (lw.fit(frame, "y", auto=True, threads=count).to_dict() for count in (1, 2))
    assert one == two


def test_the_square_of_a_root_is_made_the_mean_at_low_predictions_too(rng):
    x = rng.uniform(size=5000)
    model = lw.fit({"x": x, "y": (2.5 + 8 * x + rng.normal(size=len(x))) ** 2}, "y", auto=True)
    new = np.array([0.05, 0.2, 0.9])
    assert model.to_dict()["root_variance"] == pytest.approx(1, abs=0.15)
    assert model.predict({"x": new}) == pytest.approx((2.5 + 8 * new) ** 2 + 1, rel=0.04)
