"""lag() and diff(): against fixest, against pandas on every calendar, and what they must not do."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import coefs, stderrs

import leastwise as lw

ANSWERS = Path(__file__).with_name("answers")
FIXEST = json.loads((ANSWERS / "answers.json").read_text())
PANEL = {"time": "year", "unit": "firm", "se": "classical"}
CALENDARS = {
    "a step of 5": np.arange(1700, 2000, 5),
    "a month": pd.date_range("2019-01-31", periods=60, freq="ME"),
    "a quarter": pd.date_range("2001-01-01", periods=60, freq="QS"),
    "a year": pd.date_range("1960-07-01", periods=60, freq="YS"),
    "a week": pd.date_range("2020-01-03", periods=60, freq="7D"),
    "a day": pd.date_range("2024-03-01", periods=60, tz="Europe/Paris"),
    "a trading day": pd.bdate_range("2024-01-01", periods=60),
    "an hour": pd.date_range("2024-03-30", periods=60, freq="h", tz="Europe/Paris"),
    "900 seconds": pd.date_range("2024-03-30", periods=60, freq="15min"),
    "a quarter ": [10 * year + part for year in range(2001, 2016) for part in range(1, 5)],
    "a month ": pd.date_range("2019-01-01", periods=60, freq="MS").strftime("%Y-%m"),
    "a month  ": pd.date_range("2018-06-01", periods=60, freq="MS") + pd.Timedelta(days=27),
    "a month   ": pd.date_range("2019-01-01", periods=60, freq="BME"),
    "a half month": pd.date_range("2019-01-01", periods=60, freq="SMS"),
    **{f"{n} days": pd.date_range("2021-01-15", periods=60, freq=f"{n}D") for n in (30, 45, 91)},
    "a day ": pd.Categorical(pd.date_range("2024-03-01", periods=60)),
    "a step of 0.083": (2020 + np.arange(60) / 12).round(3),
}


@pytest.fixture
def panel():
    return pd.read_csv(ANSWERS / "panel.csv")


@pytest.mark.parametrize("formula", FIXEST)
def test_lags_are_fixests_on_an_unbalanced_shuffled_panel(formula, small_parts):
    model = lw.fit(ANSWERS / "panel.csv", formula=formula, **PANEL)
    assert model.to_dict()["rows"]["used"] == FIXEST[formula]["rows"]
    assert_allclose(coefs(model), FIXEST[formula]["coef"], rtol=1e-10)
    assert_allclose(stderrs(model), FIXEST[formula]["stderr"], rtol=1e-10)


def test_terms_have_one_name_however_they_are_written(panel):
    formula = "y ~ lag(x) + lag(x,k=2) + lag(lag(x, 2)) + lag(log(x),1:2) + diff(x, 4) + diff(x)"
    assert list(lw.fit(panel, formula=formula, **PANEL).coef)[1:] == [
        "lag(x, 1)", "lag(x, 2)", "lag(x, 3)", "lag(log(x), 1)", "lag(log(x), 2)",
        "diff(x, 4)", "diff(x)",
    ]  # fmt: skip


@pytest.mark.parametrize("period", CALENDARS)
def test_a_skipped_period_is_a_gap_on_every_calendar(period, rng):
    frame = pd.DataFrame(
        {"t": CALENDARS[period], "y": rng.normal(size=60), "c": rng.choice(list("ab"), 60)}
    )
    frame.loc[[20, 41, 42], ["y", "c"]] = None
    expected = lw.fit(frame.assign(a=frame.y.shift(), b=frame.c.shift(2)), formula="y ~ a + b")
    shuffled = frame[:-3].dropna().sample(frac=1, random_state=0)
    model = lw.fit(pd.concat([shuffled, frame[-3:]]), formula="y ~ lag(y) + lag(c, 2)", time="t")
    assert_allclose(coefs(model), coefs(expected), rtol=1e-12)
    assert f"each {period.strip()}" in model.summary()
    ahead = lw.fit(shuffled, formula="y ~ lag(y)", time="t").forecast(3)["t"]
    if isinstance(ahead[0], int | float):
        assert_allclose(ahead, frame.t[-3:], atol=2e-3)
    else:
        clock = (lambda t: t) if period == "an hour" else (lambda t: t.tz_localize(None))
        assert list(map(pd.Timestamp, ahead)) == [clock(pd.Timestamp(t)) for t in frame.t[-3:]]


def test_week_codes_follow_a_53rd_week(rng):
    days = pd.date_range("2019-06-03", periods=120, freq="7D").isocalendar()
    frame = pd.DataFrame(
        {"week": (100 * days.year + days.week).to_numpy(int), "y": rng.normal(size=120)}
    )
    model = lw.fit(frame[:100], formula="y ~ lag(y)", time="week")
    assert model.to_dict()["rows"]["used"] == 99
    assert model.forecast(20)["week"] == frame.week[100:].tolist()


def test_rows_that_where_leaves_out_still_give_lags_but_other_series_never_do(panel):
    formula = "y ~ lag(x)"
    earlier = panel.assign(year=panel.year + 1).rename(columns={"x": "before"}).drop(columns="y")
    by_hand = panel.merge(earlier, how="left")
    late = lw.fit(panel, formula=formula, where="year >= 2010", **PANEL)
    assert_allclose(coefs(late), coefs(lw.fit(by_hand.query("year >= 2010"), formula="y ~ before")))
    one = lw.fit(panel, formula=formula, where="firm == 3", time="year")
    assert_allclose(coefs(one), coefs(lw.fit(by_hand.query("firm == 3"), formula="y ~ before")))
    assert_allclose(lw.fit_each(panel, formula=formula, by="firm", time="year").coef[2], coefs(one))


@pytest.mark.parametrize(
    "more", [{}, {"split": "ordered"}, {"penalty": "ridge"}, {"cluster": "firm"}]
)
def test_held_out_rows_reach_no_training_row(panel, more):
    options = {"formula": "y ~ lag(y) + diff(x)", "time": "year", "unit": "firm", **more}
    model = lw.fit(panel, test_size=0.25, **options)
    rows = model.to_dict()["rows"]
    last = next(
        y
        for y in range(2010, 2019)
        if lw.fit(panel[panel.year <= y], **options).to_dict()["rows"]["used"] == rows["used"]
    )
    spoilt = panel.copy()
    spoilt.loc[spoilt.year > last, ["x", "y"]] *= 1.7
    assert rows["held_out"] and lw.fit(spoilt, test_size=0.25, **options).coef == model.coef


def test_folds_are_checked_by_fits_to_earlier_periods(rng):
    y = rng.normal(size=41)
    frame = pd.DataFrame({"t": np.arange(41), "y": y}).sample(frac=1, random_state=0)
    errors = []
    for stop in (11, 21, 31):
        slope, constant = np.polyfit(y[: stop - 1], y[1:stop], 1)
        errors += list(y[stop : stop + 10] - constant - slope * y[stop - 1 : stop + 9])
    result = lw.fit(frame, formula="y ~ lag(y)", time="t", cv=3).to_dict()
    assert result["metrics"]["cv"]["mse"] == pytest.approx(np.mean(np.square(errors)))


@pytest.mark.parametrize(
    "options, message",
    [
        ({"time": None, "unit": None}, "name the column of dates or periods with time="),
        ({"unit": None}, "another row has the same 'year'.*unit="),
        ({"unit": "year"}, "No unit has two periods"),
        ({"time": "noise"}, "not evenly spaced"),
        ({"test_size": 0.2, "split": "random"}, "would train on the rows that test"),
        ({"cv": "loo"}, "would train on the rows that test"),
        ({"updatable": True}, "does not take updatable=True"),
        ({"formula": "y ~ lag(x, -1)"}, "not negative"),
        ({"formula": "y ~ lag(x, 99999)"}, "limit of 1,000"),
        ({"formula": "y ~ log(lag(x, 1:2))"}, "stands by itself"),
        ({"formula": "y ~ diff(y)"}, "is the target"),
        ({"formula": "y ~ lag(x, 30)"}, "340 have no earlier value"),
    ],
)
def test_refusals(panel, options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit(
            panel.assign(noise=np.sqrt(panel.index)),
            **{"formula": "y ~ lag(y)", **PANEL, **options},
        )


def test_an_unreadable_cell_behind_a_lag_is_no_silent_gap(write):
    lines = [f"{t},{'oops' if t == 30 else t % 7},{t % 5}" for t in range(60)]
    with pytest.raises(lw.DataError, match=r"line 32.*oops"):
        lw.fit(write("\n".join(["t,x,y", *lines])), formula="y ~ lag(x)", time="t")


def test_new_rows_take_lags_from_each_other_and_from_the_training_rows(panel, tmp_path, client):
    options = {"formula": "y ~ lag(y) + lag(x, 2)", **PANEL}
    model = lw.fit(panel[panel.year < 2012], **options)
    assert lw.fit(panel[panel.year < 2012], scheduler=client, **options).coef == model.coef
    model.save(tmp_path / "model.json")
    known = panel.set_index(["firm", "year"])
    new = panel[panel.year >= 2012]
    lags = [
        known[name].reindex(list(zip(new.firm, new.year - k, strict=True)))
        for name, k in (("y", 1), ("x", 2))
    ]
    expected = coefs(model)[0] + np.column_stack(lags) @ coefs(model)[1:]
    assert_allclose(lw.load(tmp_path / "model.json").predict(new), expected)
    assert model.evaluate(new)["rows"] == np.isfinite(expected).sum()
    assert model.predict({"lag(y, 1)": 1, "lag(x, 2)": 0})[0] == pytest.approx(
        coefs(model)[:2].sum()
    )


def test_a_lag_can_be_dropped_and_tested_as_it_was_written(panel):
    model = lw.fit(panel, formula="y ~ x + lag(x, 1:2)", **PANEL)
    for written, name in (("lag(x)", "lag(x, 1)"), ("lag(x,2)", "lag(x, 2)")):
        t = model.coef[name] / model.stderr[name]
        assert model.test(f"{written} = 0")["statistic"] == pytest.approx(t**2)
    fewer = lw.fit(panel, formula="y ~ x + lag(x, 1:2)", drop=["lag(x, 2)"], **PANEL)
    assert fewer.coef == lw.fit(panel, formula="y ~ x + lag(x)", **PANEL).coef
