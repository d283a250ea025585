"""Parts of dates, comparisons, pooled levels and marked gaps, against columns made by pandas."""

import numpy as np
import pandas as pd
import pytest
from databases import assert_sql_gives
from numpy.testing import assert_allclose
from oracles import coefs, findings, mixed_frame

import leastwise as lw


@pytest.fixture
def frame(rng):
    days = pd.Timestamp("1968-11-03") + pd.to_timedelta(rng.integers(0, 30_000, 400), "h")
    return mixed_frame(rng, 400).assign(d=days, k=rng.choice([2, 10, 33], 400))


def assert_same_everywhere(model, rows, tmp_path):
    """After saving, and in each database."""
    model.save(tmp_path / "model.json")
    model, expected = lw.load(tmp_path / "model.json"), model.predict(rows)
    assert_allclose(model.predict(rows), expected)
    assert_sql_gives(expected, model, rows)


@pytest.mark.parametrize(
    ("written", "by_hand", "column"),
    [
        ("month(d) * a", "C(m) * a", lambda f: f.d.dt.month),
        ("quarter(d):city", "C(m):city", lambda f: f.d.dt.quarter),
        ("weekday(d)", "C(m)", lambda f: f.d.dt.day_of_week),
        ("hour(d)", "C(m)", lambda f: f.d.dt.hour),
        ("year(d)", "m", lambda f: f.d.dt.year),
        ("factor(year(d))", "C(m)", lambda f: f.d.dt.year),
        ("I(a >= 12)", "m", lambda f: f.a >= 12),
        ("I(city == 'Rome' & b < 3)", "m", lambda f: (f.city == "Rome") & (f.b < 3)),
        ("I(!(k == 2) | city != 'Oslo'):a", "m:a", lambda f: (f.k != 2) | (f.city != "Oslo")),
        ("I(d < '1970-06-01')", "m", lambda f: f.d < "1970-06-01"),
        ("(a + b + city)^2", "a + b + city + a:b + a:city + b:city", lambda f: f.a),
        ("city/a", "city + city:a", lambda f: f.a),
        (
            "spline(a) + spline(log(b), 3) * city",
            "spline(a) + spline(m, 3) * city",
            lambda f: np.log(f.b),
        ),
        ("spline(a, 2):spline(b, 2)", "spline(b, 2):spline(a, 2)", lambda f: f.a),
    ],
)
def test_a_term_is_the_column_made_by_hand(frame, tmp_path, written, by_hand, column):
    made = frame.assign(m=column(frame) * 1.0)
    model = lw.fit(frame, formula=f"y ~ {written}")
    assert_allclose(model.predict(frame), lw.fit(made, formula=f"y ~ {by_hand}").predict(made))
    gaps = frame.head(3).assign(a=[1e3, np.nan, -50], city=[None, "Rome", "new"])
    assert_same_everywhere(model, pd.concat([frame, gaps.assign(d=[*gaps.d[:2], None])]), tmp_path)


def test_levels_come_in_their_natural_order(frame):
    names = list(lw.fit(frame, formula="y ~ factor(k) + quarter(d) + C(weekday(d), 'Sun')").coef)
    assert names[1:7] == [
        "k[10]",
        "k[33]",
        *(f"quarter(d)[Q{n}]" for n in "234"),
        "weekday(d)[Mon]",
    ]


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ("a^2", "inside I"),
        ("(a)^2", "inside I"),
        ("a/b", "for a ratio"),
        ("a > 3", "comparison goes inside"),
        ("I(a = 3)", "write =="),
        ("I(city == Rome)", "in quotes"),
        ("I(city < 'Rome')", "== or !="),
        ("I(1 < a < 5)", "with &"),
        ("month(a)", "column of dates"),
        ("spline(k, 4)", "3 distinct values"),
    ],
)
def test_refusals(frame, terms, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.fit(frame, formula=f"y ~ {terms}")


def test_a_trend_and_months_forecast_next_year(rng, write):
    months = pd.date_range("2018-01-01", periods=84, freq="MS")
    true = 100 + 0.02 * (months - months[0]).days + 15 * np.sin(months.month)
    rows = pd.DataFrame({"date": months.strftime("%Y-%m"), "y": true + rng.normal(size=84)})
    past, future = (
        write(rows[:72].to_csv(index=False)),
        write(rows[["date"]][72:].to_csv(index=False), "f.csv"),
    )
    assert "month(date)" in findings(lw.fit(past, "y", diagnose=True))["seasonal"]["message"]
    model = lw.fit(past, formula="y ~ date + month(date)", diagnose=True)
    assert "seasonal" not in findings(model)
    for each in (model, lw.fit(past, "y", auto=True)):
        assert_allclose(each.predict(future), true[72:], atol=2)


@pytest.mark.parametrize("levels", [4, 30])
def test_rare_and_unseen_levels_are_pooled(frame, rng, tmp_path, levels):
    frame["g"] = [f"rare{n}" for n in range(9)] + [f"g{n % levels}" for n in range(391)]
    model = lw.fit(frame, formula="y ~ g + g:a", min_count=2)
    edited = frame.assign(g=frame.g.str.replace("rare.", "zz", regex=True))
    assert_allclose(coefs(model), coefs(lw.fit(edited, formula="y ~ g + g:a")))
    assert list(model.coef)[levels] == "g[(other)]"
    new = pd.DataFrame({"g": ["rare0", "never", None], "a": 1.0})
    assert_allclose(model.predict(new), [model.predict(new)[0]] * 2 + [np.nan])
    assert_same_everywhere(model, new, tmp_path)


@pytest.mark.parametrize("levels", [3, 30])
def test_without_such_training_rows_a_new_one_gets_the_average(frame, rng, tmp_path, levels):
    frame["g"] = [f"g{n}" for n in rng.integers(0, levels, 400)]
    model = lw.fit(frame, formula="y ~ g * a + city", min_count=1, missing="mark", test_size=None)
    average = model.predict(frame.assign(a=7.0, city="Rome")).mean()
    new = pd.DataFrame({"g": ["never", None], "a": 7.0, "city": "Rome"})
    assert_allclose(model.predict(new), average)
    assert_same_everywhere(model, new, tmp_path)
    frame.loc[:40, "g"] = [f"once{n}" for n in range(41)]
    assert "unseen-levels" not in findings(lw.fit(frame, "y", min_count=1, test_size=0.3))


def test_marked_gaps(frame, tmp_path):
    frame.loc[::7, "a"], frame.loc[::5, "city"] = np.nan, None
    model = lw.fit(frame, "y", features="a,b,city", missing="mark")
    edited = frame.fillna({"a": frame.a.mean(), "city": "zz"}).assign(gap=1.0 * frame.a.isna())
    assert_allclose(coefs(model), coefs(lw.fit(edited, "y", features="a,b,city,gap")))
    assert list(model.coef)[-2:] == ["city[(missing)]", "missing(a)"]
    assert_same_everywhere(model, frame.assign(b=frame.b.where(frame.index > 3)), tmp_path)
    assert lw.fit(frame, "y", missing="mark", cv=3).to_dict()["metrics"]["cv"]["r2"] > 0.5
