"""Digits that are codes or dates, --numeric, and NA among countries."""

import sqlite3
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import leastwise as lw
from leastwise.estimators import LinearRegression

INPUTS = Path(__file__).with_name("inputs")
ZIPS = {"01810": 0.0, "02139": 5.0, "10027": -3.0}


@pytest.fixture
def frame(rng):
    days = pd.date_range("2023-12-01", periods=60)
    frame = pd.DataFrame({"zip": list(ZIPS) * 20, "day": days.strftime("%Y%m%d").astype(int)})
    return frame.assign(y=frame.zip.map(ZIPS) + 0.5 * np.arange(60) + rng.normal(size=60))


def saved(frame, folder, kind):
    path = folder / f"rows.{kind}"
    if kind == "frame":
        return frame
    getattr(frame, f"to_{kind.replace('xlsx', 'excel')}")(path, index=False)
    return path


def least_squares(y, *columns):
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), *columns]).astype(float), y)[0]


def chosen(model, topic="numeric"):
    return {
        tuple(each["columns"]): each["message"]
        for each in model.to_dict()["choices"]
        if each["topic"] == topic
    }


@pytest.mark.parametrize("kind", ["frame", "csv", "parquet", "xlsx"])
def test_codes_and_dates_are_read_as_such_unless_named(kind, frame, tmp_path):
    data = saved(frame, tmp_path, kind)
    model = lw.fit(data, "y")
    right = least_squares(frame.y, frame.zip == "02139", frame.zip == "10027", np.arange(60))
    assert [model.coef[n] for n in ("zip[02139]", "zip[10027]", "day")] == pytest.approx(right[1:])
    assert "01810" in chosen(model)["zip",] and "--numeric day" in chosen(model)["day",]
    assert 'numeric="day"' in " ".join(model.summary().split())
    assert "reading" not in [each["code"] for each in model.findings]

    plain = lw.fit(data, "y", numeric="zip,day")
    right = least_squares(frame.y, frame.zip.astype(int), frame.day - 20231201)
    assert [plain.coef["zip"], plain.coef["day"]] == pytest.approx(right[1:])
    assert not chosen(plain) and "reading" not in [each["code"] for each in plain.findings]


@pytest.mark.parametrize("numeric", [None, "zip,day"])
@pytest.mark.parametrize("kind", ["frame", "csv", "parquet"])
def test_a_saved_model_reads_new_rows_as_it_read_the_old(kind, numeric, frame, tmp_path):
    lw.fit(saved(frame, tmp_path, "csv"), "y", numeric=numeric).save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    right = model.predict(frame)
    stripped = frame.assign(zip=frame.zip.astype(int))  # as pandas and Excel read such codes
    for rows in (frame, stripped, stripped[:1], frame[2:3], frame.assign(day=frame.day * 1.0)):
        assert model.predict(saved(rows, tmp_path, kind)) == pytest.approx(right[rows.index])
    with sqlite3.connect(":memory:") as database:
        for rows in (frame, stripped, frame.assign(day=frame.day * 1.0)):
            rows.to_sql("rows", database, if_exists="replace")
            found = database.execute(f"SELECT {model.to_sql('sqlite')} FROM rows").fetchall()
            assert np.ravel(found) == pytest.approx(right)


def test_digits_as_people_and_spreadsheets_leave_them(frame, write):
    right = lw.fit(frame, "y").coef["day"]
    for style in ("{:,}", "{:,.2f}", "{:.1f}"):
        path = write(frame.assign(day=frame.day.map(style.format)).to_csv(index=False))
        assert lw.fit(path, "y").coef["day"] == pytest.approx(right)
    frame.loc[0, "zip"] = "01810-1234"
    assert "zip[10027]" in lw.fit(write(frame.to_csv(index=False)), "y").coef


def test_arithmetic_on_a_code_makes_it_a_number(frame, tmp_path):
    model = lw.fit(saved(frame, tmp_path, "csv"), formula="y ~ poly(zip, 2)")
    assert list(model.coef) == ["intercept", "zip", "zip^2"]


def test_a_code_can_be_tested_for(frame, tmp_path):
    path = saved(frame, tmp_path, "csv")
    assert lw.fit(path, "y", where="zip != '01810'").to_dict()["rows"]["used"] == 40
    model = lw.fit(path, formula="y ~ zip + I(zip == '01810'):day")
    assert "zip" not in model.coef and not np.isnan(model.predict(path)).any()


def test_codes_that_one_file_has_stripped_are_pointed_out(frame, write):
    halves = frame[:30], frame[30:].astype({"zip": int})
    files = [write(rows.to_csv(index=False), name) for rows, name in zip(halves, "ab", strict=True)]
    assert "similar-levels" in [each["code"] for each in lw.fit(files, "y").findings]


def test_codes_show_in_any_file_and_identifiers_stay_out(frame, write):
    frame = frame.assign(key=[f"{n:04}" for n in range(60)])
    far = frame.zip == "10027"
    files = [
        write(rows.to_csv(index=False), n) for rows, n in [(frame[far], "a"), (frame[~far], "b")]
    ]
    model = lw.fit(files, "y")
    assert list(model.coef) == ["intercept", "zip[02139]", "zip[10027]", "day"]
    assert "numeric" in next(f["message"] for f in model.findings if f["code"] == "identifier")


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("day >= 20240101", 29),
        ("day > 20240000", 29),
        ("20231299 > day", 31),
        ("day != 20231205", 59),
        ("day < '2024-01-01' & day > 20231210", 21),
    ],
)
def test_dates_of_digits_compare_with_digits(where, rows, frame):
    assert lw.fit(frame, "y", where=where).to_dict()["rows"]["used"] == rows


def test_arithmetic_on_the_digits_of_dates_needs_numeric(frame):
    with pytest.raises(lw.UsageError, match="numeric="):
        lw.fit(frame, "y", where="day / 10000 < 2024")
    model = lw.fit(frame, "y", where="day / 10000 < 2024", numeric="day")
    assert model.to_dict()["rows"]["used"] == 31


def test_one_invalid_date_does_not_turn_the_others_into_numbers(frame, write):
    frame.loc[7, "day"] = 99999999
    for data in (frame, write(frame.to_csv(index=False))):
        with pytest.raises(lw.DataError, match="'99999999', which is not a date"):
            lw.fit(data, "y")
        assert ("day",) in chosen(lw.fit(data, "y", na_values="99999999"))


@pytest.mark.parametrize(
    ("values", "dates"),
    [
        ([y * 100 + m for y in (2020, 2021) for m in range(1, 13)], True),
        ([y * 100 + q for y in range(2010, 2016) for q in range(1, 5)], False),
        ([y * 100 + w for y in (2020, 2021) for w in range(1, 53)], False),
        (list(range(19_000_000, 21_000_000, 77_777)), False),
    ],
)
def test_which_digits_are_dates(values, dates, rng):
    assert bool(chosen(lw.fit({"x": values, "y": rng.normal(size=len(values))}, "y"))) == dates


def test_labelled_values_as_numbers(cli):
    path = INPUTS / "labelled_scale.dta"
    with pytest.raises(lw.DataError, match="numeric="):
        lw.fit(path, "agree", family="linear")
    assert lw.fit(path, "agree", numeric="agree").coef["age"] == pytest.approx(0.0656595, abs=1e-7)
    assert cli("fit", path, "-y", "agree", "--numeric", "agree", "--where", "agree > 1").status == 0


def test_numeric_and_categorical_exclude_each_other(frame):
    with pytest.raises(lw.UsageError, match="not to both"):
        lw.fit(frame, "y", numeric="zip", categorical="zip")


def test_the_estimators_choose_nothing(frame):
    x = frame[["day"]].assign(id=range(60))
    assert LinearRegression().fit(x, frame.day).coef_ == pytest.approx([1.0, 0.0], abs=1e-6)


@pytest.mark.parametrize(
    ("codes", "level"),
    [
        ("DE NA ZA", True),
        ("EU NA AS", True),
        ("de NA ZA", True),
        ("CA NA GA", False),
        ("NY NA DE", False),
    ],
)
def test_na_among_countries_is_a_level(codes, level, write, rng):
    frame = pd.DataFrame({"place": codes.split() * 10, "y": rng.normal(size=30)})
    path = write(frame.to_csv(index=False))
    model = lw.fit(path, "y", missing="drop")
    assert model.to_dict()["rows"]["used"] == (30 if level else 20)
    assert bool(chosen(model, "na-values")) == level
    assert lw.fit(path, "y", na_values="NA", missing="drop").to_dict()["rows"]["used"] == 20
    if level:
        alone = write("place,y\nNA,0\n", "new.csv")
        for each in (model, lw.fit(frame, "y")):
            assert each.predict(alone) == pytest.approx([frame.y[1::3].mean()])


def test_a_model_that_took_na_for_a_gap_still_does(write, rng):
    frame = pd.DataFrame({"place": ["DE", "DE", "FR", "XX"] * 10, "y": rng.normal(size=40)})
    model = lw.fit(write(frame.to_csv(index=False)), "y", missing="impute")
    found = model.predict(write("place,y\nDE,0\nNA,0\nFR,0\n", "new.csv"))
    assert found[1] == found[0]


@pytest.mark.parametrize(
    ("name", "left_out"),
    [
        ("rownames", True),
        ("Unnamed: 0", True),
        ("user_id", True),
        ("PassengerId", True),
        ("paid", False),
    ],
)
def test_row_numbers_are_no_predictor(name, left_out, rng):
    rows = {name: range(30), "x": rng.normal(size=30), "y": np.sort(rng.normal(size=30))}
    assert (name not in lw.fit(rows, "y").coef) == left_out
    assert name in lw.fit(rows, "y", numeric=name).coef
