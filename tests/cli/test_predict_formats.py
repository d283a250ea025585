from datetime import datetime

import openpyxl
import pandas as pd
import pytest

import leastwise as lw
from leastwise import limits

ROWS = """id;when;x;note;code
=1+1;31.12.2023;1,5;<r><t>x</t></r>;00123
@a;01.02.2024;1.002,25;"a\x01b";12345678901234567890
-b;15.02.1850;k.A.;;7
"""


@pytest.fixture
def model(tmp_path):
    lw.fit({"x": [1, 2, 3], "y": [3, 5, 7]}).save(tmp_path / "model.json")
    return tmp_path / "model.json"


def test_a_workbook_has_numbers_dates_and_text_that_is_no_formula(model, cli, write, tmp_path):
    done = cli("predict", model, write(ROWS), "-o", out := tmp_path / "out.XLSX")
    assert done.status == 0 and "opens cleanly" not in done.err
    sheet = openpyxl.load_workbook(out).active
    header, first, second, third = sheet.iter_rows(values_only=True)
    assert header == ("id", "when", "x", "note", "code", "prediction", "prediction_status")
    assert first == ("=1+1", datetime(2023, 12, 31), 1.5, "<r><t>x</t></r>", "00123", 4, "ok")
    assert second[2::2] == (1002.25, "12345678901234567890", "extrapolated: x")
    assert third[1:6] == ("1850-02-15 00:00:00", "k.A.", None, 7, None)
    assert {cell.data_type for row in sheet for cell in row} <= {"s", "n", "d"}


def test_a_long_typed_table_as_a_workbook(model, cli, tmp_path, small_parts, monkeypatch):
    moments = pd.date_range("2024-01-01", periods=500, freq="h", tz="Europe/Oslo")
    rows = pd.DataFrame({"x": range(500), "at": moments, "on": True})
    rows.to_parquet(tmp_path / "a.parquet", row_group_size=70)
    rows.to_csv(tmp_path / "a.csv", index=False)
    for name in ("a.parquet", "a.csv"):
        cli("predict", model, tmp_path / name, "-o", out := tmp_path / "out.xlsx")
        found = pd.read_excel(out, engine="openpyxl")
        assert (found.x == rows.x).all() and (found.prediction == 2 * rows.x + 1).all()
        assert (found["at"] == moments.tz_localize(None)).all()
    before = out.read_bytes()
    monkeypatch.setattr(limits, "SHEET_ROWS", limits.Limit(100, "rows"))
    assert ".csv" in cli("predict", model, tmp_path / "a.csv", "-o", out).err
    assert out.read_bytes() == before


def test_the_ending_chooses_the_format(model, cli, write, tmp_path):
    for name, separator in [("a.tsv", "\t"), ("a.txt", ","), ("a.v2", ","), ("a", ",")]:
        done = cli("predict", model, write(ROWS), "-o", tmp_path / name)
        assert (tmp_path / name).read_text().startswith(f"id{separator}when")
        assert ".xlsx opens cleanly" in " ".join(done.err.split())
    for name in ("a.json", "a.csv.gz", "a.dta", "a.xls"):
        assert cli("predict", model, write(ROWS), "-o", tmp_path / name).status == 2
        assert not (tmp_path / name).exists()


def test_the_files_of_a_folder_may_order_their_columns_differently(model, cli, write, tmp_path):
    (tmp_path / "rows").mkdir()
    write("x,z\n1,9\n", "rows/1.csv"), write("z,x\n8,2\n", "rows/2.csv")
    assert cli("predict", model, tmp_path / "rows").out.splitlines()[1:] == ["1,9,3,ok", "2,8,5,ok"]
