"""Each source gives the model that the same table gives as CSV."""

import bz2
import gzip
import json

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.feather
import pyreadstat
import pytest
from oracles import findings, mixed_frame
from writers import WRITERS

import leastwise as lw
from leastwise import limits
from leastwise.tables.files.labelled import table as labelled
from leastwise.tables.memory import stream


@pytest.fixture
def rows(rng, monkeypatch):
    monkeypatch.setattr(stream, "_RUN_ROWS", (50, 50))
    monkeypatch.setattr(labelled, "_CHUNK_CELLS", 6 * 39)
    rows = mixed_frame(rng).assign(day=pd.to_datetime(rng.integers(19e3, 2e4, 120), unit="D"))
    rows.loc[3, "a"], rows.loc[110, "city"] = np.nan, None
    return rows


def assert_same(data, rows, tmp_path, **options):
    rows.to_csv(plain := tmp_path / "plain.csv", index=False)
    found, expected = lw.fit(data, "y", **options), lw.fit(plain, "y", **options)
    assert dict(found.coef) == pytest.approx(dict(expected.coef), rel=1e-11)
    assert dict(found.stderr) == pytest.approx(dict(expected.stderr), rel=1e-9)
    assert found.to_dict()["rows"] == expected.to_dict()["rows"]
    return found


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_of_each_kind(kind, rows, tmp_path, cli):
    WRITERS[kind](rows, path := tmp_path / "table")
    model = assert_same(path, rows, tmp_path, test_size=0.2, se="hc1")
    model.save(tmp_path / "model.json")
    assert cli("predict", tmp_path / "model.json", path).out.count(",ok\n") == 118


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("share", [0.03, 0.51, 0.93])
def test_a_file_that_is_cut_short_is_an_error(kind, share, rows, tmp_path):
    WRITERS[kind](rows, path := tmp_path / "table")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size) | 1])
    with pytest.raises(lw.DataError, match=f"(?s){kind.split()[0]}.*(cut short|one object)"):
        lw.fit(path, "y")


STREAMS = {
    "reader": lambda table: table.to_reader(7),
    "lazy": lambda table: pl.from_arrow(table).lazy(),
    "dataset": pyarrow.dataset.dataset,
    "scanner": lambda table: pyarrow.dataset.dataset(table).scanner(),
    "duckdb": lambda table: duckdb.connect().from_arrow(table),
}


@pytest.mark.parametrize("kind", STREAMS)
def test_a_stream_is_read_once_however_many_passes_follow(kind, rows, tmp_path):
    table = pa.table(rows)
    model = assert_same(STREAMS[kind](table), rows, tmp_path, cv=3, diagnose=True)
    np.testing.assert_allclose(model.predict(STREAMS[kind](table)), model.predict(rows))
    beside = lw.fit(STREAMS[kind](table.drop_columns("y")), rows.y.to_numpy())
    assert dict(beside.coef) == pytest.approx(dict(model.coef))
    with pytest.raises(lw.DataError, match="no rows"):
        lw.fit(STREAMS[kind](table[:0]), "y")


def test_the_bits_do_not_depend_on_the_batches(rows):
    first, second = (lw.fit(pa.table(rows).to_reader(size), "y") for size in (7, 1000))
    assert first.to_dict() == second.to_dict()


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_a_folder_with_partitions(ending, rows, tmp_path):
    lake, table = tmp_path / "lake", pa.table(rows[["a", "b", "city", "y"]])
    pyarrow.dataset.write_dataset(
        table, lake, format=ending, partitioning=["city"], partitioning_flavor="hive"
    )
    (lake / "_SUCCESS").touch(), (lake / "notes.md").write_text("notes")
    getattr(rows[["a", "b", "y"]][:0], f"to_{ending}")(lake / "city=Oslo" / f"empty.{ending}")
    model = assert_same(lake, table.to_pandas(), tmp_path)
    assert "passed over notes.md" in " ".join(model.summary().split())
    assert lw.fit(lake).to_dict()["target"] == "y"
    (lake / "_delta_log").mkdir(), (lake / "_delta_log" / "0.json").touch()
    with pytest.raises(lw.DataError, match="Delta"):
        lw.fit(lake)


def test_labels_are_levels_in_their_order_and_declared_gaps_are_missing(rng, tmp_path):
    rows = mixed_frame(rng).assign(
        size=rng.choice([1.0, 2, 3, 9], 120), age=rng.integers(88, 91, 120)
    )
    rows.loc[:4, "a"] = -9
    labels = {
        "size": {1: "small", 2: "medium", 3: "large", 9: "refused"},
        "age": {90: "90 or more"},
    }
    gaps = {"size": [9], "a": [{"lo": -9, "hi": -1}]}
    pyreadstat.write_sav(
        rows, path := tmp_path / "a.sav", variable_value_labels=labels, missing_ranges=gaps
    )
    sizes = pd.Categorical(
        rows["size"].map({1: "small", 2: "medium", 3: "large"}), ["small", "medium", "large"]
    )
    found, expected = lw.fit(path, "y"), lw.fit(rows.assign(size=sizes)[5:], "y")
    rows = rows[5:]
    sizes = sizes[5:]
    assert list(found.coef) == list(expected.coef) and "size[large]" in found.coef
    assert dict(found.coef) == pytest.approx(dict(expected.coef))
    assert "90 '90 or more'" in findings(found)["reading"]["message"]
    rows.assign(size=sizes).to_stata(path := tmp_path / "a.dta", write_index=False)
    assert [n for n in lw.fit(path, "y").coef if "size" in n] == ["size[medium]", "size[large]"]


def test_labels_mean_the_same_in_a_file_that_also_has_other_values(rng, tmp_path, cli):
    def saved(name, values):
        rows = pd.DataFrame({"q": values, "y": np.add(values, rng.normal(0, 0.01, len(values)))})
        labels = {"q": {1: "low", 2: "None", 3: "high"}}
        pyreadstat.write_dta(rows, tmp_path / name, variable_value_labels=labels)
        return tmp_path / name

    whole, partly = saved("whole.dta", [1, 2, 3] * 9), saved("partly.dta", [1, 2, 3, 9] * 2)
    assert list(lw.fit([whole, partly], "y").coef) == ["intercept", "q[None]", "q[high]", "q[9]"]
    by_level = lw.fit(whole, "y")
    assert by_level.predict(partly)[:4] == pytest.approx([1, 2, 3, np.nan], 0.02, nan_ok=True)
    for options in ({}, {"categorical": "q"}, {"where": "q < 9"}):
        model = lw.fit(partly, "y", **options)
        assert model.predict(whole)[:3] == pytest.approx([1, 2, 3], 0.03)
    assert lw.fit(whole, formula="y ~ 1", where="q == 'high'").coef["intercept"] > 2.9
    by_level.save(tmp_path / "model.json")
    assert cli("predict", tmp_path / "model.json", whole).out.splitlines()[1].startswith("low,")


def test_a_named_index_in_feather_is_no_data(rng, tmp_path):
    rows = mixed_frame(rng).set_axis(pd.Index(rng.permutation(120), name="key"))
    pyarrow.feather.write_feather(rows, path := tmp_path / "a.feather")
    assert dict(lw.fit(path).coef) == pytest.approx(dict(lw.fit(rows).coef))


def test_a_folder_s_rows_do_not_count_twice(rows, tmp_path):
    (tmp_path / "2024").mkdir()
    rows.to_csv(tmp_path / "2024" / "a.csv", index=False)
    (tmp_path / "latest").symlink_to("2024")
    (tmp_path / "2024" / "loop").symlink_to(tmp_path)
    assert lw.fit(tmp_path, "y").to_dict()["rows"]["read"] == len(rows)
    rows.to_parquet(tmp_path / "2024" / "a.parquet")
    with pytest.raises(lw.DataError, match=r"a.csv and .*a.parquet.*count twice"):
        lw.fit(tmp_path, "y")


def test_without_the_extra_the_message_says_how_to_get_it(rows, tmp_path, monkeypatch, cli):
    WRITERS["Stata"](rows, path := tmp_path / "a.dta")
    monkeypatch.setattr(labelled, "find_spec", lambda name: None)
    assert 'pip install ".[stats]"' in cli("fit", path).err


def test_json_lines_may_gain_keys_and_change_types(rows, write, tmp_path):
    rows = rows.drop(columns="day").assign(n=[*range(119), 0.5])
    rows.loc[:69, "b"] = np.nan
    records = [
        {k: v for k, v in row.items() if v == v or k == "a"} for row in rows.to_dict("records")
    ]
    records = [each | {"n": int(each["n"])} for each in records[:-1]] + records[-1:]
    assert_same(write("\r\n".join(map(json.dumps, records)), "a.jsonl"), rows, tmp_path)
    records[100]["w"] = "heavy"
    with pytest.raises(lw.DataError, match="row 101: column 'w' holds 'heavy'"):
        lw.fit(write("\n".join(map(json.dumps, records)), "a.jsonl"), "y")


@pytest.mark.parametrize("options", [{}, {"orient": "records"}, {"orient": "split", "indent": 1}])
def test_a_json_document_gets_advice(options, rows, write):
    with pytest.raises(lw.DataError, match="one object on each line"):
        lw.fit(write(rows.drop(columns="day").to_json(**options)))


def test_unpacking_has_a_limit(write, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", limits.Limit(10_000, "bytes"))
    text = b"x,y\n" + b"1,2\n" * 500_000
    with pytest.raises(lw.DataError, match="past the limit"):
        lw.fit(write(bz2.compress(text)))
    with pytest.raises(lw.DataError, match="over and over"):
        lw.fit(write(gzip.compress(gzip.compress(gzip.compress(text)))))
