"""A value means one thing in every container, at fitting and at prediction."""

import datetime as dt
import pickle
import sqlite3
from decimal import Decimal

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from oracles import coefs, findings

import leastwise as lw


def workbook(path, rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(list(row))
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path)
    return path


def marked(value, decimal, thousands, places):
    return f"{value:,.{places}f}".translate(str.maketrans({",": thousands, ".": decimal}))


def written(frame, form, rng, folder):
    """The frame in one form, with the options that a user would then give."""
    path = folder / f"table.{form.split()[-1]}"
    if form == "parquet":
        frame.to_parquet(path)
    elif form == "xlsx":
        frame.to_excel(path, index=False)
    elif form in ("polars", "arrow"):
        return pl.from_pandas(frame) if form == "polars" else pa.table(frame), {}
    else:
        decimal, thousands = (",", ".") if form == "german csv" else (".", ",")
        style = str(rng.choice(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%Y%m%d", "%d %b %Y"]))
        profit = [marked(abs(value), decimal, thousands, 2) for value in frame.profit]
        text = frame.assign(
            units=[marked(value, decimal, thousands, 0) for value in frame.units],
            profit=np.where(frame.profit < 0, [f"({each})" for each in profit], profit),
            day=frame.day.dt.strftime(style),
        )
        text.to_csv(path, index=False, sep=str(rng.choice(list(";\t|"))), decimal=decimal)
        return path, {"decimal": decimal, "thousands": thousands, "date_format": style}
    return path, {}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("form", ["csv", "german csv", "parquet", "xlsx", "polars", "arrow"])
def test_any_form_fitted_saved_loaded_and_scored_is_the_frame(form, seed, tmp_path):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "units": rng.integers(900, 4000, 40),
            "profit": rng.normal(0, 2000, 40).round(2),
            "day": pd.to_datetime(rng.integers(15_000, 19_000, 40), unit="D"),
            "city": rng.choice(["Oslo", "São Paulo", "1,5"], 40, p=[0.4, 0.4, 0.2]),
            "y": rng.normal(size=40).round(3),
        }
    )
    expected = lw.fit(frame).predict(frame)
    source, options = written(frame, form, np.random.default_rng(seed), tmp_path)
    lw.fit(source, **options).save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    assert_allclose(model.predict(source), expected, atol=1e-9)
    assert_allclose(model.predict(frame), expected, atol=1e-9)
    # One row shows too little to settle its own marks, or whether its day or month comes first.
    row, _ = written(frame[:1], form, np.random.default_rng(seed), tmp_path)
    assert_allclose(model.predict(row), expected[:1], atol=1e-9)
    if options:
        source, _ = written(frame, form, np.random.default_rng(seed), tmp_path)
        text = pd.read_csv(source, sep=None, engine="python", dtype=str)
        text.to_sql("t", connection := sqlite3.connect(":memory:"), index=False)
        by_sqlite = connection.execute(f"SELECT {model.to_sql('sqlite')} FROM t").fetchall()
        connection.close()
        by_duckdb = duckdb.sql(f"SELECT {model.to_sql()} FROM text").fetchall()
        assert_allclose(np.ravel(by_duckdb), expected, atol=1e-9)
        if "%y" not in options["date_format"]:  # which SQLite cannot parse
            assert_allclose(np.ravel(by_sqlite), expected, atol=1e-9)


def test_remembered_marks_give_way_to_a_file_that_settles_its_own(write):
    model = lw.fit(write("x;z;y\n997;0,5;997\n1.004;1,5;1004\n2.999;0,25;2999\n5;1;5\n"), drop="z")
    assert_allclose(model.predict(write("x\n1.500\n")), [1500])
    assert_allclose(model.predict(write("x\n1.500\n2.25\n")), [1.5, 2.25])
    assert_allclose(model.predict(write("x,other\n1.500,0.5\n")), [1.5])
    assert_allclose(model.predict(write("x\n1.500\n"), decimal="."), [1.5])
    assert_allclose(model.predict({"x": [1.5]}), [1.5])


def test_currencies_are_not_mixed(write):
    dollars, euros = write("x,y\n$1,2\n$2,4\n$4,9\n"), write("x,y\n€1,2\n€3,5\n", "euros.csv")
    with pytest.raises(lw.DataError, match=r"\$ in .* and € in .*euros.csv"):
        lw.fit([dollars, euros])
    assert np.isnan(lw.fit(dollars).predict(euros)).all()


@pytest.mark.parametrize("options", [{}, {"thousands": "."}, {"decimal": ","}], ids=str)
def test_typed_numbers_are_never_read_as_text(options, tmp_path):
    x = [1.459, 1.529, 1.609, 1.719]
    rows = [["x", "note", "y"], *([value, "1,5", 2 * value] for value in x)]
    path = workbook(tmp_path / "t.xlsx", rows)
    assert lw.fit(path, "y", features="x", **options).predict({"x": [1]}) == pytest.approx([2])
    objects = pd.DataFrame({"x": pd.Series([*x, "n/a"], dtype=object), "y": [*x, 9]})
    assert lw.fit(objects, **options).coef["x"] == pytest.approx(1)


def test_workbook_durations_and_times_are_numbers(tmp_path, rng):
    spans = [dt.timedelta(hours=int(hours)) for hours in rng.integers(1, 90, 12)]
    times = [dt.time(int(hour), 30) for hour in rng.integers(0, 24, 12)]
    frame = pd.DataFrame({"span": spans, "at": times, "y": rng.normal(size=12)})
    rows = [frame.columns, *zip(spans, times, frame.y, strict=True)]
    model = lw.fit(workbook(tmp_path / "t.xlsx", rows))
    assert_allclose(coefs(model), coefs(lw.fit(frame)), rtol=1e-8)
    by_sql = duckdb.sql(f"SELECT {model.to_sql()} FROM frame").fetchall()
    assert_allclose(np.ravel(by_sql), model.predict(frame))


def test_merged_cells_below_a_title_and_beside_a_margin(tmp_path):
    body = [["a", 1, 3], [None, 2, 5], [None, 4, 9], ["b", 1, 13], [None, 3, 17]]
    rows = [["Trial"], [], *([None, *row] for row in [["g", "x", "y"], *body])]
    model = lw.fit(workbook(tmp_path / "t.xlsx", rows, merged=["B4:B6", "B7:B8"]))
    assert model.coef == pytest.approx({"intercept": 1, "g[b]": 10, "x": 2})


def test_a_workbook_names_its_rows(tmp_path):
    rows = [[], ["x", "y"], [1, 2], [], [2, 4], [dt.date(2024, 1, 2), 5], [7, 7]]
    with pytest.raises(lw.DataError, match="row 6: column 'x' holds '2024-01-02"):
        lw.fit(workbook(tmp_path / "t.xlsx", rows))
    rows = [["g", "x", "y"], ["a", 1, 2], ["b", 2, 4], ["a", 3, 5], ["Total", 1, 1]]
    with pytest.raises(lw.DataError, match=r"row 5: .*totals"):
        lw.fit(workbook(tmp_path / "t.xlsx", rows))


def test_old_parquet_timestamps_reach_the_year_9999(tmp_path):
    days = [dt.datetime(year, 12, 31) for year in (2020, 2021, 2023, 9999)]
    table = pa.table({"day": days, "y": [(day - days[0]).days for day in days]})
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    assert lw.fit(tmp_path / "t.parquet").coef["day"] == pytest.approx(1)


def test_categories_survive_parquet(tmp_path, rng):
    frame = pd.DataFrame(
        {
            "n": pd.Categorical(rng.choice([2, 10, 30], 60)),
            "g": pd.Categorical(rng.choice(list("abc"), 60)),
            "y": rng.normal(size=60),
        }
    )
    frame.to_parquet(path := tmp_path / "t.parquet", row_group_size=25)
    assert lw.fit(path).coef == pytest.approx(lw.fit(frame).coef)
    chunked = pd.read_parquet(path, dtype_backend="pyarrow")[["g", "y"]]
    assert lw.fit(chunked).coef == pytest.approx(lw.fit(frame, drop="n").coef)


def test_a_folder_names_its_partition(tmp_path, rng, cli):
    frame = pd.DataFrame({"x": rng.normal(size=60), "y": rng.normal(size=60)})
    frame = frame.assign(
        origin=rng.choice(["New York", "EWR"], 60), year=rng.integers(2020, 2023, 60)
    )
    frame.to_parquet(tmp_path / "lake", partition_cols=["origin", "year"])
    files = sorted((tmp_path / "lake").rglob("*.parquet"))
    model = lw.fit(files)
    assert model.coef == pytest.approx(lw.fit(frame, "y").coef)
    model.save(tmp_path / "m.json")
    header, row, *_ = cli("predict", tmp_path / "m.json", files[0]).out.splitlines()
    assert header.startswith("x,y,origin,year,") and ",EWR,2020," in row and row.endswith("ok")


def test_objects_keep_their_gaps_and_their_times():
    y = [1.0, 2, 4, 3, 7, 5]
    gaps = pd.DataFrame({"g": pd.Series(["a", 1, pd.NA, "a", pd.NaT, 1], dtype=object), "y": y})
    assert list(lw.fit(gaps).coef) == ["intercept", "g[a]"]
    moments = [dt.date(2024, 1, 1), *(dt.datetime(2024, 1, 1, hour) for hour in (6, 12, 18))]
    times = pd.DataFrame({"t": pd.Series(moments, dtype=object), "y": [0, 1, 2, 3]})
    assert lw.fit(times).coef["t"] == pytest.approx(4)


def test_rare_types_fit():
    y = [2.0, 4, 8, 6]
    wide = pl.DataFrame({"x": pl.Series([1, 2, 4, 3], dtype=pl.Int128), "y": y})
    assert lw.fit(wide).coef["x"] == pytest.approx(2)
    coded = pl.DataFrame({"x": pl.Series(list("1243"), dtype=pl.Categorical), "y": y})
    assert_allclose(lw.fit(wide).predict(coded), y)
    spans = duckdb.sql("SELECT to_hours(12 * i) AS x, i AS y FROM range(6) t(i)").to_arrow_table()
    assert lw.fit(spans).coef["x"] == pytest.approx(2)
    exact = pa.table({"x": [Decimal(text) for text in ("0.1", "0.2", "0.4", "0.3")], "y": y})
    assert lw.fit(exact).coef["x"] == pytest.approx(20)


def test_a_target_that_is_the_tables_own_column_is_no_predictor(rng):
    frame = pd.DataFrame(rng.normal(size=(30, 3)))
    assert list(lw.fit(frame, frame[1]).coef) == ["intercept", "0", "2"]
    assert list(lw.fit(frame, 2, drop=0).coef) == ["intercept", "1"]
    assert list(lw.fit(frame, 2, drop=1).coef) == ["intercept", "0"]
    frame.columns = ["a", "price", "b"]
    table, polars = pa.table(frame), pl.from_pandas(frame)
    for data, target in [
        (frame, frame[["price"]]),
        (frame, frame.price.to_numpy()),
        (table, table["price"]),
        (polars, polars[["price"]]),
    ]:
        model = lw.fit(data, target)
        assert (list(model.coef), model.findings) == (["intercept", "a", "b"], [])
    with pytest.raises(lw.UsageError, match="one column as the cluster"):
        lw.fit(frame, "price", cluster=frame[["a", "b"]])


def test_one_row_of_a_frame_and_a_pickled_mapping(rng):
    frame = pd.DataFrame({"a": rng.normal(size=9), "g": list("pqr" * 3), "y": rng.normal(size=9)})
    model = lw.fit(frame)
    assert model.predict(frame.iloc[4]) == model.predict(frame)[4:5]
    assert pickle.loads(pickle.dumps(model.coef)) == model.coef
    with pytest.raises(TypeError):
        model.coef["a"] = 0


def test_clusters_that_differ_in_a_trailing_zero_stay_apart(write, rng):
    rows = [
        f"{key},{rng.normal():.3f},{rng.normal():.3f}" for key in ["1.1", "1.10", "3", "3.0"] * 5
    ]
    path = write("\n".join(["key,x,y", *rows]))
    assert lw.fit(path, cluster="key").to_dict()["standard_errors"]["clusters"] == 3
    assert "1.1 and 1.10" in findings(lw.fit(path, categorical="key"))["reading"]["message"]


@pytest.mark.parametrize("kind", ["datetime64[us]", "int64"])
def test_digits_count_the_rounding_of_times(kind, rng):
    ticks = rng.integers(0, 10**6, 50)
    start, a_unit = (1_700_000_000 * 10**9, 1) if kind == "int64" else (17 * 10**14, 86_400e6)
    model = lw.fit({"t": (start + ticks).astype(kind), "y": ticks})
    correct = -np.log10(abs(model.coef["t"] / a_unit - 1))
    assert model.to_dict()["solver"]["digits"] <= correct < 13
