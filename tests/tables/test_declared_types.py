"""A value is read by the type that its container declares, and means the same in each."""

import datetime as dt
import json
import operator
import subprocess
import sys
import uuid
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from databases import assert_sql_gives, dbapi, evaluated, postgres
from numpy.testing import assert_allclose
from oracles import coefs, findings

import leastwise as lw

INPUTS = Path(__file__).parent / "inputs"
DOSES = np.array([0.1, 0.7, 0.7, 1.3, 0.1, 1.3, 0.7, 0.1], np.float32)
Y = np.array([1.0, 5, 6, 9, 2, 11, 4, 0])


def used(model):
    return model.to_dict()["rows"]["used"]


def holders(frame):
    return (
        frame,
        pl.from_pandas(frame),
        pa.table(frame),
        frame.convert_dtypes(convert_integer=False),
    )


@pytest.mark.parametrize("symbol", ["<", "<=", ">", ">=", "==", "!="])
@pytest.mark.parametrize(("side", "constant"), [("dose", 0.7), ("dose", 1.3), ("10 * dose", 7)])
def test_float32_compares_as_in_pandas(symbol, side, constant):
    frame = pd.DataFrame({"dose": DOSES, "y": Y})
    meets = eval(f"{side} {symbol} {constant}", {"dose": frame.dose}).to_numpy()
    if meets.all() or not meets.any():
        return
    expected = np.where(meets, Y[meets].mean(), Y[~meets].mean())
    condition = f"{side} {symbol} {constant}"
    for data in holders(frame):
        assert used(lw.fit(data, formula="y ~ 1", where=condition)) == meets.sum()
        model = lw.fit(data, formula=f"y ~ I({condition})")
        assert_allclose(model.predict(data), expected)
    assert_sql_gives(expected, model, frame)
    by_array = lw.fit(DOSES[:, None], Y, formula=None, where=condition.replace("dose", "x0"))
    assert used(by_array) == meets.sum()


def test_a_float32_marker_stops_the_fit_until_it_is_listed(rng):
    x = rng.normal(10, 2, 60).astype(np.float32)
    frame = pd.DataFrame({"x": np.where(np.arange(60) % 10, x, np.float32(999.9)), "y": 3.0 * x})
    for data in holders(frame):
        with pytest.raises(lw.DataError, match=r"999\.9"):
            lw.fit(data)
        model = lw.fit(data, na_values="999.9")
        assert (used(model), model.coef["x"]) == (54, pytest.approx(3))
    assert used(lw.fit(frame[["x"]].to_numpy(), frame.y, na_values=[999.9])) == 54
    assert_sql_gives(np.where(np.arange(60) % 10, frame.y, np.nan), model, frame.assign(y=0))


def test_float32_levels_are_spelt_as_they_were_typed():
    frame = pd.DataFrame({"dose": DOSES, "y": Y})
    means = frame.groupby("dose").y.transform("mean")
    for data in (*holders(frame), frame.astype({"dose": "category"})):
        model = lw.fit(data, categorical="dose")
        assert list(model.coef) == ["intercept", "dose[0.7]", "dose[1.3]"]
    assert_sql_gives(means, lw.fit(frame, categorical="dose"), frame)
    assert "x0[0.7]" in lw.fit(DOSES[:, None], Y, categorical="x0").coef
    both = lw.fit(frame.assign(z=np.arange(8)), formula="y ~ C(dose) + z:dose")
    assert "dose[0.7]" in both.coef


@pytest.fixture
def zoned(rng):
    """Rows through both of New York's changes of clock, with a step at 09:00 there."""
    moments = pd.date_range("2024-03-01", "2024-11-20", freq="7h", tz="America/New_York")
    return pd.DataFrame({"t": moments, "y": 5.0 * (moments.hour == 9) + moments.day_of_week})


def test_the_parts_of_a_time_are_those_of_its_own_clock(zoned, tmp_path):
    zoned.to_csv(path := tmp_path / "t.csv", index=False)
    objects = zoned.assign(t=pd.Series(map(dt.datetime.fromisoformat, zoned.t.astype(str))))
    naive = zoned.assign(t=zoned.t.dt.tz_localize(None))
    for data in (zoned, pl.from_pandas(zoned), path, objects):
        model = lw.fit(data, formula="y ~ hour(t) + weekday(t)")
        assert model.coef["hour(t)[9]"] == pytest.approx(5)
        for other in (zoned, path, naive):
            assert_allclose(model.predict(other), zoned.y, atol=1e-9)
    assert_sql_gives(zoned.y, model, zoned.assign(t=zoned.t.astype(str)))


@pytest.mark.parametrize("zone", ["America/New_York", "+05:30", "CET", "Australia/Lord_Howe"])
def test_a_model_keeps_the_zone_of_its_rows(zone, zoned):
    zoned["t"] = zoned.t.dt.tz_convert(zone)
    elapsed = (zoned.t - zoned.t[0]) / pd.Timedelta(days=1)
    zoned["y"] = elapsed + 5.0 * (zoned.t.dt.hour >= 9) + (zoned.t.dt.month == 4)
    model = lw.fit(zoned, formula="y ~ t + I(hour(t) >= 9) + month(t)")
    for times in (zoned.t, zoned.t.dt.tz_convert("UTC"), zoned.t.dt.tz_convert("Asia/Tokyo")):
        assert_allclose(model.predict(zoned.assign(t=times)), zoned.y, atol=1e-8)
        assert_sql_gives(zoned.y, model, zoned.assign(t=times))
    plain = zoned[~zoned.t.dt.hour.isin([1, 2])]  # since a clock may show these twice
    plain = plain.assign(t=plain.t.dt.tz_localize(None))
    assert_allclose(model.predict(plain), plain.y, atol=1e-8)
    assert_sql_gives(plain.y, model, plain)
    hours = next(each for each in model.explain(zoned)["columns"] if each["name"] == "t")
    assert hours["importance"] > 0


def test_a_date_in_a_condition_is_on_the_columns_clock(zoned):
    for written in ("2024-06-01", "2024-03-01T07:00", "2024-06-01T03:00+02:00"):
        for symbol, compare in ((">=", operator.ge), (">", operator.gt)):
            meets = zoned[compare(zoned.t, written)]
            assert used(lw.fit(zoned, where=f"t {symbol} '{written}'")) == len(meets)


def test_a_difference_of_times_in_two_zones_is_the_time_between(zoned, rng):
    hours = rng.integers(4, 9, len(zoned))
    landed = (zoned.t + pd.to_timedelta(hours, "h")).dt.tz_convert("America/Los_Angeles")
    flights = zoned.assign(landed=landed, y=hours + 2.0 * (zoned.t.dt.hour == 9))
    model = lw.fit(flights, formula="y ~ I(landed - t) + I(hour(t) == 9)")
    assert_allclose(coefs(model), [0, 24, 2], atol=1e-7)


@pytest.mark.parametrize("odd", [7, 2.5, dt.timedelta(days=1)], ids=str)
@pytest.mark.parametrize("first", [dt.datetime(2024, 1, 1), dt.date(2024, 1, 1)], ids=str)
def test_a_number_among_dates_is_an_error_that_names_its_row(first, odd):
    cells = [first + dt.timedelta(days=day) for day in range(8)]
    cells[5] = odd
    for column in (pd.Series(cells, dtype=object), cells):
        with pytest.raises(lw.DataError, match="row index 5: column 't'"):
            lw.fit({"t": column, "y": Y})


def test_a_number_among_durations_is_not_ticks():
    cells = [dt.timedelta(days=1), dt.timedelta(days=2), 3, dt.timedelta(days=5)]
    assert lw.fit({"t": cells, "y": [2, 4, 6, 10]}).coef["t"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("unit", "days"), [("D", 1), ("W", 7), ("h", 1 / 24), ("15m", 1 / 96), ("Y", 365.25)]
)
def test_numpys_units_of_time(unit, days):
    spans = np.array([1, 2, 4, 7, "NaT"], f"m8[{unit}]")
    for column in (spans, list(spans)):
        model = lw.fit({"t": column, "y": [1, 2, 4, 7, 0]})
        assert (used(model), model.coef["t"]) == (4, pytest.approx(1 / days))


@pytest.mark.parametrize("unit", ["Y", "M", "W", "h", "m"])
def test_numpys_units_of_dates(unit):
    moments = np.array([1, 2, 4, 9], f"M8[{unit}]")
    y = (moments.astype("M8[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "D")
    assert_allclose(coefs(lw.fit({"t": moments, "y": y})), [0, 1], atol=1e-9)


@pytest.mark.parametrize("cell", ["Infinity", "-Infinity"])
def test_an_infinite_decimal_names_its_row(cell):
    with pytest.raises(lw.DataError, match=r"row index 2: .*infinity"):
        lw.fit({"x": [Decimal(1), Decimal("2.5"), Decimal(cell), Decimal(4)], "y": Y[:4]})


def test_masks_are_gaps():
    x, mask = np.arange(8.0), np.arange(8) == 3
    y = np.ma.array(np.where(mask, 1e6, 2 * x), mask=mask)
    for model in (
        lw.fit(x[:, None], y[:, None]),
        lw.fit(x[:, None], y),
        lw.fit(x[:, None], y.data, weights=np.ma.array(np.ones((8, 1)), mask=mask)),
        lw.fit(y[:, None] / 2, 2 * x),
        lw.fit(list(y[:, None] / 2), 2 * x),
    ):
        assert (used(model), model.coef["x0"]) == (7, pytest.approx(2))


def test_a_date_column_with_no_values_is_missing(tmp_path):
    days = pd.to_datetime(["2024-01-01", "2024-01-03", None, "2024-01-09", "2024-01-20"])
    model = lw.fit({"x": Y[:5], "d": days, "y": Y[3:]}, "y", missing="impute")
    expected = model.predict({"x": [1.0, 1.0], "d": [None, days[0]]})[:1]
    pd.DataFrame({"x": [1.0], "d": [np.nan]}).to_parquet(tmp_path / "t.parquet")
    (tmp_path / "t.jsonl").write_text('{"x": 1, "d": null}\n')
    for row in ({"x": 1.0, "d": None}, {"x": [1.0], "d": np.array([np.nan])}, *tmp_path.iterdir()):
        assert_allclose(model.predict(row), expected)


@pytest.mark.parametrize("frequency", ["M", "Q-MAR", "W", "D", "Y"])
def test_a_period_is_its_first_day(frequency):
    periods = pd.period_range("2020-01-01", periods=6, freq=frequency)
    y = (periods.to_timestamp() - pd.Timestamp("1970-01-01")).days
    assert_allclose(coefs(lw.fit(pd.DataFrame({"t": periods, "y": y}))), [0, 1], atol=1e-7)


@pytest.mark.parametrize("ending", ["parquet", "feather"])
def test_periods_in_a_file_that_is_read_before_pandas_is_imported(ending, tmp_path):
    periods = pd.period_range("2020-01", periods=6, freq="M")
    rows = pd.DataFrame({"t": periods, "y": periods.to_timestamp().day_of_year})
    getattr(rows, f"to_{ending}")(path := tmp_path / f"t.{ending}")
    command = [sys.executable, "-m", "leastwise", "fit", path, "--json"]
    slope = json.loads(subprocess.run(command, capture_output=True).stdout)["terms"][1]["coef"]
    assert slope == pytest.approx(1)


def test_uuids_are_text(rng):
    keys = [uuid.UUID(int=int(each)) for each in rng.integers(1, 9, 40)]
    rows = {"x": rng.normal(size=40), "y": rng.normal(size=40)}
    expected = lw.fit(rows | {"key": list(map(str, keys))}, "y", cluster="key").stderr
    typed = pa.table(rows | {"key": pa.array([key.bytes for key in keys], pa.uuid())})
    for data in (typed, rows | {"key": keys}):
        assert lw.fit(data, "y", cluster="key").stderr == pytest.approx(expected)
    assert f"key[{uuid.UUID(int=2)}]" in lw.fit(typed, "y", categorical="key").coef


@pytest.mark.parametrize(
    "endless", ["'infinity'::DATE", "'-infinity'::DATE", "'infinity'::TIMESTAMP"]
)
@pytest.mark.parametrize("database", ["duckdb", "postgres"])
def test_an_endless_date_is_an_error(database, endless):
    day = f"CASE WHEN i = 3 THEN {endless} ELSE DATE '2024-01-01' + CAST(i AS INTEGER) END"
    rows = f"SELECT {day} AS d, i AS y FROM generate_series(1, 9) AS r(i)"
    with pytest.raises(lw.DataError, match="row 3: column 'd' holds infinity"):
        if database == "duckdb":
            lw.fit(duckdb.sql(rows))
        with dbapi.connect(postgres()) as connection, connection.cursor() as cursor:
            lw.fit(cursor.execute(rows))


@pytest.mark.parametrize(
    ("column", "slope"),
    [
        ("(i * 1.25)::MONEY", 0.8),
        ("i * INTERVAL '1 year'", 1 / 365.25),
        ("i * INTERVAL '1 month'", 1 / 30),
        ("(i / 4.0)::REAL", 4),
    ],
)
def test_postgresqls_types(column, slope):
    rows = f"SELECT {column} AS x, i AS y FROM generate_series(1, 9) i"
    with dbapi.connect(postgres()) as connection, connection.cursor() as cursor:
        model = lw.fit(cursor.execute(rows))
        found = cursor.execute(f"SELECT {model.to_sql('postgres')} FROM ({rows}) t").fetchall()
    assert model.coef["x"] == pytest.approx(slope)
    assert_allclose(np.ravel(found), range(1, 10))


def test_an_enum_is_text_even_if_it_is_newer_than_the_connection():
    with dbapi.connect(postgres()) as connection, connection.cursor() as cursor:
        cursor.execute("CREATE TYPE mood AS ENUM ('sad', 'glad')")
        rows = "SELECT (ARRAY['sad', 'glad'])[1 + i % 2]::mood AS m, i % 2 * 3 AS y"
        model = lw.fit(cursor.execute(f"{rows} FROM generate_series(1, 9) i"))
        assert model.coef["m[sad]"] == pytest.approx(-3)
        with pytest.raises(lw.DataError, match="inet"):
            lw.fit(cursor.execute("SELECT '10.0.0.1'::INET AS a, i FROM generate_series(1, 9) i"))


def lines(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows)


@pytest.mark.parametrize("odd", [[1, 2], {}, {"a": 1}])
def test_a_list_late_in_json_lines_names_its_row(odd, write):
    rows = [{"x": at % 17, "y": 2 * (at % 17)} for at in range(70_000)] + [{"x": odd, "y": 1}]
    path = write(lines(rows), "t.jsonl")
    with pytest.raises(lw.DataError, match="row 70001: column 'x'"):
        lw.fit(path)
    assert lw.fit(path, skip_bad_rows=True).coef["x"] == pytest.approx(2)


def test_rare_keys_and_nested_values_of_json_lines_are_left_out(write):
    rows = [{"x": at % 7, f"key {at}": 1, "tags": {at: 1}, "y": at % 7 * 2} for at in range(3000)]
    model = lw.fit(write(lines(rows), "t.jsonl"), "y")
    assert model.coef == pytest.approx({"intercept": 0, "x": 2})
    assert "key 0" in findings(model)["missing"]["message"]
    assert "lists or objects" in findings(model)["identifier"]["message"]


def test_lists_of_choices_are_no_decimals():
    model = lw.fit(INPUTS / "multi_select.csv", "score")
    assert len(model.coef) == 9 and model.coef["age"] == pytest.approx(0.0403774, rel=5e-6)
    assert "--numeric" in findings(model)["reading"]["message"].replace("numeric=", "--numeric")
    assert len(lw.fit(INPUTS / "multi_select.csv", "score", numeric="devices").coef) == 3
    assert lw.fit(pd.read_csv(INPUTS / "multi_select.csv"), "score").coef == pytest.approx(
        model.coef
    )


@pytest.mark.parametrize(
    "cells", [["3,5", "4", "4,5", "2,5"], ["12,5", "7,25", "30", "1,8"], ["1,3", "1,7", "2", "2,3"]]
)
def test_decimal_commas_beside_decimal_points_stay_numbers(cells, write):
    rows = [f'"{cell}",{2 * float(cell.replace(",", ".")) + 0.25}' for cell in cells]
    assert lw.fit(write("\n".join(["x,y", *rows]))).coef["x"] == pytest.approx(2)


@pytest.mark.parametrize("options", [{"target": "2022", "features": "2021"}, {"features": "2021"}])
def test_a_download_with_lines_of_metadata_and_a_header_of_years(options, write, rng):
    years = [str(year) for year in range(2015, 2023)]
    values = rng.normal(size=(20, 8)).round(3)
    rows = [
        ["Data Source", "World Development Indicators"],
        [],
        ["Last Updated Date", "2024-06-28"],
        [],
        ["Country Name", "Country Code", "Indicator Name", "Indicator Code", *years],
        *([f"Land {at}", f"L{at}X", "GDP", "NY.GDP", "", *v[1:]] for at, v in enumerate(values)),
    ]
    text = "\r\n".join("".join(f'"{cell}",' for cell in row) for row in rows)
    model = lw.fit(write(f"\ufeff{text}\r\n"), **options)
    assert model.coef["2021"] == pytest.approx(np.polyfit(values[:, 6], values[:, 7], 1)[0])


def test_one_row_of_a_float32_frame_is_scored_as_in_the_frame():
    frame = pd.DataFrame({"dose": DOSES, "z": np.arange(8.0) % 3, "y": Y})
    for options in ({"formula": "y ~ I(dose >= 0.7) + z"}, {"formula": "y ~ C(dose) + z"}):
        model = lw.fit(frame, **options)
        expected = model.predict(frame)
        assert_allclose([model.predict(row)[0] for _, row in frame.iterrows()], expected)
        assert_sql_gives(expected, model, frame.astype(float))


def test_a_model_of_local_times_scores_no_time_in_utc(zoned, tmp_path):
    zoned.to_csv(path := tmp_path / "t.csv", index=False)
    in_utc = zoned.assign(t=zoned.t.dt.tz_convert("UTC"))
    model = lw.fit(path, formula="y ~ hour(t) + weekday(t)")
    with pytest.warns(lw.LeastwiseWarning, match="not a local time"):
        assert np.isnan(model.predict(in_utc)).all()
    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'UTC'")
        database.register("in_utc", pa.table(in_utc))
        assert database.sql(f"SELECT count({model.to_sql()}) FROM in_utc").fetchall() == [(0,)]
    trend = lw.fit(path, formula="y ~ t")
    assert_allclose(trend.predict(in_utc), trend.predict(path))


def test_files_of_one_table_in_utc_and_in_a_zone(zoned, tmp_path):
    zoned[:400].to_parquet(tmp_path / "a.parquet")
    zoned[400:].assign(t=zoned.t.dt.tz_convert("UTC")).to_parquet(tmp_path / "b.parquet")
    with pytest.raises(lw.DataError, match="two clocks"):
        lw.fit(tmp_path, formula="y ~ hour(t)")
    assert lw.fit(tmp_path, "y").coef == pytest.approx(lw.fit(zoned).coef)
    for name in "ab":
        pd.read_parquet(tmp_path / f"{name}.parquet").to_csv(tmp_path / f"{name}.csv", index=False)
    for names in (["a.csv", "b.csv"], ["a.parquet", "b.csv"], ["a.csv", "b.parquet"]):
        with pytest.raises(lw.DataError, match="two clocks"):
            lw.fit([tmp_path / name for name in names], formula="y ~ hour(t)")


@pytest.mark.parametrize(("zone", "hour"), [("utc", 0), ("Z", 0), ("+01", 1), ("-0330", 20)])
def test_other_spellings_of_a_zone(zone, hour):
    moments = pa.array(np.arange(48) * 3600, pa.timestamp("s", zone))
    y = 1.0 * (np.arange(48) % 24 == 0) * 3 + 1
    model = lw.fit(pa.table({"t": moments, "y": y}), formula=f"y ~ I(hour(t) == {hour})")
    assert_allclose(coefs(model), [1, 3])


def test_offsets_as_databases_and_logs_write_them(zoned):
    for pattern in ("%Y-%m-%d %H:%M:%S%z", "%d/%m/%Y %H:%M %z"):
        rows = zoned.assign(t=zoned.t.dt.strftime(pattern))
        model = lw.fit(rows, formula="y ~ hour(t) + weekday(t)", date_format=pattern)
        assert_allclose(evaluated(model.to_sql(), "duckdb", rows), zoned.y, atol=1e-9)
    short = zoned.assign(t=zoned.t.astype(str).str[:-3])
    assert_sql_gives(zoned.y, lw.fit(zoned, formula="y ~ hour(t) + weekday(t)"), short)


def test_a_day_is_a_day_across_a_change_of_clock(rng):
    days = pd.date_range("2024-01-01", periods=200, tz="Europe/Berlin")
    rows = pd.DataFrame({"d": days, "x": rng.normal(size=200), "y": rng.normal(size=200)})
    assert "each a day" in " ".join(lw.fit(rows, "y", time="d", se="hac").summary().split())


def test_dates_as_a_category_or_as_periods_among_objects():
    days = pd.to_datetime(["2024-01-05", "2024-02-05"] * 4)
    model = lw.fit(
        pd.DataFrame({"d": pd.Categorical(days), "y": [1, 4] * 4}), formula="y ~ month(d)"
    )
    assert_allclose(coefs(model), [1, 3])
    fiscal = pd.DataFrame({"q": pd.period_range("2020Q1", periods=8, freq="Q-MAR"), "y": Y})
    assert_allclose(lw.fit(fiscal).predict(fiscal.astype(object)), lw.fit(fiscal).predict(fiscal))


@pytest.mark.parametrize("role", ["cluster", "time", "groups"])
def test_a_gap_in_a_column_that_is_no_term_drops_its_row(role, rng):
    rows = pd.DataFrame({"x": rng.normal(size=80), "y": rng.normal(size=80)})
    rows["c"] = np.where(np.arange(80) < 5, np.nan, np.arange(80) % (80 if role == "time" else 20))
    model, complete = (lw.fit(each, "y", **{role: "c"}) for each in (rows, rows[5:]))
    assert (used(model), model.stderr) == (75, pytest.approx(complete.stderr))


@pytest.mark.parametrize("cells", [["1", "2", "1,2"], ["1", "3", "1,2", "2,4"], ["3,1", "2", "1"]])
def test_few_lists_of_choices(cells, write):
    rows = [f'"{cells[at % len(cells)]}",{at / 4 + 0.1}' for at in range(24)]
    assert len(lw.fit(write("\n".join(["g,y", *rows]))).coef) == len(cells)


def test_a_header_of_years_is_told_from_rows_of_years(write, rng):
    rows = "".join(
        f"c{at},{a:.2f},{b:.2f},{c:.2f}\n" for at, (a, b, c) in enumerate(rng.random((9, 3)))
    )
    assert list(lw.fit(write("land,1990,2010,2023\n" + rows)).coef) == ["intercept", "1990", "2010"]
    years = "".join(f"p{at},{1950 + at},{1975 + at * at},{2060 - at % 4}\n" for at in range(9))
    assert used(lw.fit(write(years))) == 9
    meals = "Mon,1850,1920,2100\nTue,1700,1810,2230\nWed,2300,1650,1990\nThu,2250,2400,2310\n"
    assert used(lw.fit(write(meals))) == 4


def test_small_decimals_where_commas_are_decimal_marks(write):
    rows = "".join(
        f"{cell}\t{float(cell.replace(',', '.')) * 100:.0f}\n" for cell in ["1,2", "1,4", "2", "3"]
    )
    assert lw.fit(write("litres\tprice\n" + rows)).coef["litres"] == pytest.approx(100)


def test_a_condition_on_a_column_that_is_no_predictor(tmp_path, rng):
    rows = pd.DataFrame(rng.normal(size=(40, 2)), pd.Index([*range(39), 99], name="id"), ["x", "y"])
    rows.to_feather(path := tmp_path / "t.feather")
    assert lw.fit(path).evaluate(path, where="id >= 30")["rows"] == 10
