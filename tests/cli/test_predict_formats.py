import datetime as dt
from datetime import datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from openpyxl.utils.escape import unescape

import leastwise as lw
from leastwise import limits
from leastwise.inference.results import prediction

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


def scored(cli, folder, source, output):
    lw.fit({"x": [1, 2, 4], "y": [2, 4, 8]}).save(folder / "doubling.json")
    done = cli("predict", folder / "doubling.json", source, "-o", folder / output)
    assert done.status == 0, done.err
    return folder / output


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (dt.date(2024, 1, 2), dt.datetime(2024, 1, 3, 9), [dt.datetime(2024, 1, 2), None]),
        (True, 7, ["true", "7"]),
        (1, 2.5, [1.0, None]),
        (None, "a", [None, None]),
        (3, "007", ["3", None]),
        (Decimal("1.5"), Decimal("12345678901234567890.25"), [Decimal("1.5"), None]),
    ],
    ids=str,
)
def test_files_whose_types_differ_lose_nothing_in_parquet(first, second, expected, tmp_path, cli):
    (folder := tmp_path / "rows").mkdir()
    for name, value in (("a", first), ("b", second)):
        pq.write_table(pa.table({"x": [1], "note": [value]}), folder / f"{name}.parquet")
    found = pq.read_table(scored(cli, tmp_path, folder, "out.parquet"))["note"].to_pylist()
    assert found == [expected[0], expected[1] or second]


def test_a_whole_number_that_no_float_holds_is_not_rounded(tmp_path, cli):
    (folder := tmp_path / "rows").mkdir()
    for name, value in (("a", 0.5), ("b", 2**62 + 1)):
        pq.write_table(pa.table({"x": [1], "key": [value]}), folder / f"{name}.parquet")
    lw.fit({"x": [1, 2, 4], "y": [2, 4, 8]}).save(model := tmp_path / "m.json")
    done = cli("predict", model, folder, "-o", tmp_path / "out.parquet")
    assert done.status == 1 and "'key'" in done.err and ".csv" in done.err
    assert str(2**62 + 1) in scored(cli, tmp_path, folder, "out.csv").read_text()


@pytest.mark.parametrize("ending", ["parquet", "csv", "xlsx"])
def test_types_that_an_output_lacks_become_text(ending, tmp_path, cli):
    span = pa.array([pa.MonthDayNano([14, 2, 1_500_000_000])])
    table = pa.table({"x": [1], "span": span, "empty": pa.array([{}], pa.struct([]))})
    pyarrow.feather.write_feather(table, source := tmp_path / "t.feather")
    read = {"parquet": pd.read_parquet, "csv": pd.read_csv, "xlsx": pd.read_excel}[ending]
    [row] = read(scored(cli, tmp_path, source, f"out.{ending}")).to_dict("records")
    assert (row["span"], row["empty"], row["prediction"]) == ("P14M2DT1.500000000S", "{}", 2)


def test_a_workbook_keeps_every_digit_and_every_letter(tmp_path, cli):
    keys = [Decimal("12345678901234567891"), Decimal(12), Decimal(10**30)]
    texts = ["=1+1", "a\x07b _x0041_", " <&> \r\n"]
    amounts = [Decimal("0.10"), Decimal("12345678901234.56"), Decimal("-7.25")]
    table = pa.table({"x": [1, 2, 3], "text": texts, "amount": amounts})
    table = table.append_column("key", pa.array(keys, pa.decimal128(38, 0)))
    pq.write_table(table, source := tmp_path / "t.parquet")
    sheet = openpyxl.load_workbook(scored(cli, tmp_path, source, "out.xlsx")).active
    _, found_texts, found_amounts, found_keys, *_ = sheet.iter_cols(min_row=2, values_only=True)
    assert sheet["B2"].data_type == "s"
    assert found_keys == (str(keys[0]), 12, str(keys[2]))
    assert found_amounts == (0.1, "12345678901234.56", -7.25)
    assert list(map(unescape, found_texts)) == texts


def test_too_many_rows_for_a_sheet_are_refused_before_any_is_scored(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(limits, "SHEET_ROWS", limits.Limit(4, "rows"))
    pd.DataFrame({"x": [1, 2, 3]}).to_csv(source := tmp_path / "t.csv", index=False)
    assert len(pd.read_excel(scored(cli, tmp_path, source, "out.xlsx"))) == 3
    pd.DataFrame({"x": [1, 2, 3, 4]}).to_csv(source, index=False)
    monkeypatch.setattr(prediction, "score", None)
    done = cli("predict", tmp_path / "doubling.json", source, "-o", tmp_path / "more.xlsx")
    assert done.status == 1 and "limit of 4 rows" in done.err


@pytest.mark.parametrize("ending", ["parquet", "csv", "xlsx"])
def test_durations_are_written_so_that_the_model_reads_them_back(ending, tmp_path, cli):
    hours = [1, 30, 80, -6]
    rows = pd.DataFrame({"d": pd.to_timedelta(hours, "h"), "y": hours})
    rows.to_parquet(source := tmp_path / "t.parquet")
    lw.fit(source).save(model := tmp_path / "m.json")
    assert cli("predict", model, source, "-o", output := tmp_path / f"o.{ending}").status == 0
    assert lw.load(model).predict(output) == pytest.approx(hours)


def test_long_keys_of_json_lines_and_bytes_keep_one_spelling(tmp_path, cli, write):
    source = write(f'{{"x": 1, "key": {2**60 + 1}}}\n{{"x": 2, "key": 0.5}}\n', "t.jsonl")
    assert f"1,{2**60 + 1}," in scored(cli, tmp_path, source, "out.csv").read_text()
    table = pa.table({"x": [1, 2, 3], "raw": [b"ab", b"ab", b"\xff"]})
    pq.write_table(table, source := tmp_path / "t.parquet", row_group_size=1)
    assert list(pd.read_csv(scored(cli, tmp_path, source, "out.csv")).raw) == ["ab", "ab", r"\xff"]
