"""One table, every container, one model: a property test against least squares by hand."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from databases import assert_sql_gives
from numpy.testing import assert_allclose

import leastwise as lw

FORMULA = "y ~ dose + I(dose >= 0.7) + wait + I(hour(at) >= 12) + weekday(at) + grade"
OPTIONS = {"formula": FORMULA, "where": "depth <= 2.3", "na_values": "999.9", "se": "classical"}
GRADES = {1: "low", 2: "mid", 3: "top"}
ZONES = ["America/New_York", "Asia/Kolkata", "Europe/London", "Pacific/Auckland"]


def table(seed):
    """Rows with float32, durations over a day, times in a zone, and labelled values."""
    rng, rows = np.random.default_rng(seed), 150
    moments = pd.to_datetime(rng.integers(1.70e9 // 60, 1.73e9 // 60, rows), unit="m", utc=True)
    return pd.DataFrame(
        {
            "key": rng.permutation(rows),
            "dose": rng.choice([0.1, 0.7, 1.3, 2.9, 999.9], rows).astype(np.float32),
            "depth": rng.choice([0.4, 1.1, 2.3, 2.4], rows).astype(np.float32),
            "wait": pd.to_timedelta(rng.integers(0, 6000, rows), "m"),
            "at": moments.tz_convert(ZONES[seed % len(ZONES)]),
            "grade": pd.Categorical.from_codes(rng.integers(0, 3, rows), list(GRADES.values())),
            "y": rng.normal(size=rows).round(3),
        }
    )


def by_hand(frame):
    """The rows that are used, and each row's prediction, by pandas and LAPACK."""
    known = frame.dose != 999.9
    numbers = [np.ones(len(frame)), frame.dose, frame.dose >= 0.7, frame.wait / pd.Timedelta("1D")]
    days, grades = pd.get_dummies(frame["at"].dt.day_of_week), pd.get_dummies(frame.grade)
    x = np.column_stack([*numbers, frame["at"].dt.hour >= 12, days.iloc[:, 1:], grades.iloc[:, 1:]])
    x, used = x.astype(float), known & (frame.depth <= 2.3)
    coef = np.linalg.lstsq(x[used], frame.y[used])[0]
    return used.sum(), np.where(known, x @ coef, np.nan)


def statistics_file(frame, path):
    """These formats have no zones, so they hold the clock."""
    is_stata, clock = path.suffix == ".dta", frame["at"].dt.tz_localize(None)
    wait = frame.wait.dt.total_seconds() * (1000 if is_stata else 1)
    if is_stata:
        own = frame.assign(at=clock, wait=wait)
        own.to_stata(path, write_index=False, convert_dates={"at": "tc"}, version=118)
        content = path.read_bytes()  # pandas cannot write the format of a duration
        start = content.index(b"<formats>") + 9 + 57 * list(frame).index("wait")
        path.write_bytes(content[:start] + b"%tcHH:MM".ljust(57, b"\0") + content[start + 57 :])
        return path
    typed = {name: frame[name].astype(str).astype(float) for name in ("dose", "depth")}
    own = frame.assign(at=clock, wait=wait, grade=frame.grade.cat.codes + 1.0, **typed)
    pyreadstat.write_sav(
        own, path, variable_format={"wait": "DTIME13"}, variable_value_labels={"grade": GRADES}
    )
    return path


def held(frame, container, folder):
    path = folder / f"table.{container}"
    in_days = frame.assign(wait=frame.wait / pd.Timedelta("1D"))  # text has no type for durations
    if container in ("parquet", "feather"):
        getattr(frame, f"to_{container}")(path)
    elif container == "csv":
        in_days.to_csv(path, index=False)
    elif container == "jsonl":
        in_days.to_csv(path, index=False)
        pd.read_csv(path).to_json(path, orient="records", lines=True, double_precision=15)
    elif container == "xlsx":
        typed = {name: frame[name].astype(str).astype(float) for name in ("dose", "depth")}
        frame.assign(at=frame["at"].dt.tz_localize(None), **typed).to_excel(path, index=False)
    elif container in ("dta", "sav"):
        statistics_file(frame, path)
    else:
        return {
            "pandas": lambda: frame,
            "polars": lambda: pl.from_pandas(frame),
            "lazy": lambda: pl.from_pandas(frame).lazy(),
            "arrow": lambda: pa.table(frame),
            "shuffled": lambda: dd.from_pandas(frame, 4).shuffle("key"),
            "merged": lambda: dd.from_pandas(frame[["key", "y"]], 3).merge(
                dd.from_pandas(frame.drop(columns="y"), 5), on="key"
            ),
        }[container]()
    return path


FILES = ["csv", "jsonl", "parquet", "feather", "xlsx", "dta", "sav"]
FRAMES = ["pandas", "polars", "lazy", "arrow", "shuffled", "merged"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("container", FILES + FRAMES)
def test_one_table_every_container_one_model(container, seed, tmp_path):
    frame = table(seed)
    rows, expected = by_hand(frame)
    source = held(frame, container, tmp_path)
    lw.fit(source, **OPTIONS).save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    assert model.to_dict()["rows"]["used"] == rows
    assert_allclose(model.predict(frame), expected, atol=2e-6)  # float32 has 7 digits
    found = lw.fit(frame, **OPTIONS).predict(source)
    in_order = np.sort if container in ("shuffled", "merged") else np.asarray
    assert_allclose(in_order(found), in_order(expected), atol=2e-6)


@pytest.mark.parametrize("seed", range(4))
def test_the_same_model_in_sql(seed):
    frame = table(seed)
    model = lw.fit(frame, **OPTIONS)
    rows = frame.assign(wait=frame.wait / pd.Timedelta("1D"), grade=frame.grade.astype(str))
    assert_sql_gives(by_hand(frame)[1], model, rows)


def reordered_each_time(partition):
    return partition.sample(frac=1)


@pytest.mark.parametrize("on_a_cluster", [False, True])
def test_a_dask_partition_is_computed_once(on_a_cluster, request, rng):
    x, kept = rng.normal(size=400), rng.random(400) < 0.5
    frame = pd.DataFrame({"x": x, "kept": 1 * kept, "y": np.where(kept, 2 * x, -2 * x)})
    data = dd.from_pandas(frame, 3).map_partitions(reordered_each_time)
    cluster = {"scheduler": request.getfixturevalue("client")} if on_a_cluster else {}
    model = lw.fit(data, formula="y ~ x", where="kept == 1", test_size=0.3, **cluster)
    assert model.coef["x"] == pytest.approx(2)
    assert model.to_dict()["metrics"]["test"]["rmse"] < 1e-12


def test_predictions_for_a_shuffled_frame_come_with_a_warning():
    frame = pd.DataFrame({"x": [1.0, 2, 3, 4], "y": [1.0, 3, 2, 5]})
    model, shuffled = lw.fit(frame), dd.from_pandas(frame, 2).shuffle("x")
    with pytest.warns(lw.LeastwiseWarning, match="another order"):
        model.predict(shuffled.assign(z=1))
    for settled in (shuffled.persist(), shuffled.sort_values("x")):
        with warnings.catch_warnings(action="error", category=lw.LeastwiseWarning):
            assert_allclose(model.predict(settled), model.predict(settled.compute()))
