"""Files as people save them give the clean file's answer, or a message that names the cause."""

import csv
import gzip
import io
import re
import subprocess
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlwt
from numpy.testing import assert_allclose
from oracles import COMMAND, coefs, findings, mixed_frame

import leastwise as lw

FRAME = mixed_frame(np.random.default_rng(1), 60).assign(a=lambda f: (f.a * 400).round(1))
CLEAN = FRAME.to_csv(index=False)
HEADER, *LINES = CLEAN.splitlines()
EXPECTED = lw.fit(FRAME, "y")


def lines(each, header=None):
    return "\n".join([each(HEADER) if header is None else header, *map(each, LINES)]) + "\n"


def grouped(separator, thousands, decimal):
    swap = str.maketrans({",": thousands, ".": decimal})
    frame = FRAME.assign(a=[f"{value:,.1f}".translate(swap) for value in FRAME.a])
    return frame.to_csv(index=False, sep=separator, decimal=decimal)


FORMS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned": FRAME.to_string(index=False),
    "aligned with row labels": FRAME.to_string(),
    "aligned with quotes": FRAME.to_csv(index=False, sep=" ", quoting=csv.QUOTE_NONNUMERIC),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "aligned decimal commas": FRAME.to_string(index=False, decimal=","),
    "thousands commas": grouped(",", ",", "."),
    "thousands points": grouped(";", ".", ","),
    "thousands spaces": grouped(";", "\u202f", ","),
    "thousands apostrophes": grouped(";", "'", "."),
    "currency": FRAME.assign(a=[f"${value:,.2f}" for value in FRAME.a]).to_csv(index=False),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "bom": "\ufeff" + CLEAN,
    "titles": "Sales report\nExported by: finance, 2024\n\n" + CLEAN,
    "padded titles": "Sales report,,,,\nYear,2024,,,\n,,,,\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": CLEAN.replace("\n", "\n\n") + "\n  \n",
    "spaces-only rows": lines(lambda line: line + "\n  "),
    "rows of separators": lines(lambda line: line + "\n,,,,"),
    "trailing separator": lines(lambda line: line + ","),
    "trailing separator in rows": lines(lambda line: line + ",", HEADER),
    "trailing separator in header": lines(str, HEADER + ","),
    "leading empty column": lines(lambda line: "," + line),
    "spaces": lines(lambda line: " " + line.replace(",", " , ") + " "),
    "all quoted": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "spaced quotes": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "pandas index": FRAME.to_csv(),
    "quoted line breaks": FRAME.assign(n=[f'#{i},\n"x"\n1,2' for i in FRAME.index]).to_csv(
        index=False
    ),
    "stray quotes": "\n".join([HEADER + ",n", *(f'{x},{i}" x{i}y' for i, x in enumerate(LINES))]),
    "gzip": gzip.compress(CLEAN.encode()),
}


def same_as_clean(model):
    assert list(model.coef) == list(EXPECTED.coef)
    assert_allclose(coefs(model), coefs(EXPECTED), rtol=1e-11)
    assert model.to_dict()["rows"] == EXPECTED.to_dict()["rows"]


@pytest.mark.parametrize("cut", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_form(form, cut, write, request):
    if cut:
        request.getfixturevalue("small_parts")
    path = write(FORMS[form])
    same_as_clean(lw.fit(path, "y"))
    if "line breaks" not in form and "stray" not in form:
        same_as_clean(lw.fit(path))
    assert_allclose(EXPECTED.predict(path), EXPECTED.predict(FRAME), rtol=1e-13)


@pytest.mark.parametrize(
    "name", ["d[1].csv", "my data.CSV", "房价.csv", "T.PARQUET", "b.XLSX", "b.ods"]
)
def test_names_and_formats(name, tmp_path):
    suffix, buffer = name.rpartition(".")[2].lower(), io.BytesIO()
    if suffix in ("xlsx", "ods"):
        FRAME.to_excel(
            buffer, index=False, startrow=2, engine="odf" if suffix == "ods" else "openpyxl"
        )
    else:
        getattr(FRAME, f"to_{suffix}")(buffer, index=False)
    (tmp_path / name).write_bytes(buffer.getvalue())
    same_as_clean(lw.fit(tmp_path / name, "y"))


def test_sheets_of_an_old_workbook(tmp_path):
    book = xlwt.Workbook()
    book.add_sheet("Notes").write(0, 0, "See the next sheet")
    for name, spoilt in (("Data", False), ("Spoilt", True)):
        sheet = book.add_sheet(name)
        for row, cells in enumerate([FRAME.columns, *FRAME.to_numpy()]):
            for column, cell in enumerate(cells):
                sheet.write(row + 1, column, "1O" if spoilt and (row, column) == (7, 1) else cell)
    book.save(path := tmp_path / "book.xls")
    for sheet in (None, "data", 2):
        same_as_clean(lw.fit(path, "y", sheet=sheet))
    with pytest.raises(lw.DataError, match=r"row 9: column 'b' holds '1O'"):
        lw.fit(path, "y", sheet="Spoilt")
    with pytest.raises(lw.DataError, match="Did you mean 'Data'"):
        lw.fit(path, "y", sheet="Date")


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.table,
        lambda f: f.to_dict("list"),
        lambda f: f.to_dict("records"),
        lambda f: f.convert_dtypes(),
        lambda f: f.astype({"city": "category"}),
    ],
)
def test_frames(convert):
    same_as_clean(lw.fit(convert(FRAME), "y"))
    assert_allclose(EXPECTED.predict(convert(FRAME)), EXPECTED.predict(FRAME), rtol=1e-13)


def test_several_files_in_different_forms(write):
    first = write(FRAME[:25].to_csv(index=False), "1.csv")
    second = write(FRAME.iloc[25:, ::-1].to_csv(index=False, sep=";", decimal=","), "2.csv")
    same_as_clean(lw.fit([first, second], "y"))
    with pytest.raises(lw.DataError, match=r"3\.csv lacks 'b'"):
        lw.fit([first, write(FRAME.drop(columns="b").to_csv(index=False), "3.csv")], "y")


def test_standard_input_can_be_read_twice():
    command = [*COMMAND, "fit", "-", "-y", "y", "--se", "hc1"]
    done = subprocess.run(command, input=CLEAN.encode(), capture_output=True, check=True)
    assert "60 read, 60 used" in done.stdout.decode()


@pytest.mark.parametrize("header", [True, False])
def test_no_header(header, write):
    model = lw.fit(write("\n".join(LINES)), header=header)
    assert_allclose(coefs(model), coefs(EXPECTED), rtol=1e-11)
    assert "no header" in model.summary()


@pytest.mark.parametrize("encoding", ["gbk", "cp1252", "utf-16", "utf-16-le"])
def test_encodings_are_named_and_never_guessed(encoding, write):
    level = "北京" if encoding == "gbk" else "Zürich"
    path = write(CLEAN.replace("Rome", level).encode(encoding))
    with pytest.raises(lw.DataError, match="encoding="):
        lw.fit(path, "y")
    assert (
        lw.fit(path, "y", encoding=encoding).coef[f"city[{level}]"] == EXPECTED.coef["city[Rome]"]
    )


LONG = "x,y\n" + "".join(f"{i % 97},{i % 89}\n" for i in range(60_000))
REFUSED = {
    "": "is empty",
    "x,y\n": "header but no rows",
    "x,x,y\n1,2,3\n": "duplicate column name: columns 1 and 2",
    "x,y\n1,2\n\n3\n4,5\n": "line 4: the row has 1 cell where the table has 2",
    "x,y\n1,2\n2,3,4\n4,5\n": "line 3: the row has 3 cells",
    "x,z,y\n1,2\n2,3\n4,5\n": "line 2: the row has 2 cells",
    "x,y\n1O,2\n2,3\n4,5\n7,1\n": "line 2: column 'x' holds '1O'",
    "x,y\n1,2\ninf,3\n4,5\n": "line 3: column 'x' holds infinity",
    "x,y\n1,2\n1e999,3\n4,5\n": "line 3: column 'x' holds infinity",
    'n,x,y\n"a\nb",1,2\r\n\r\na,oops,3\nb,4,5\nb,5,5\n': "line 5: column 'x' holds 'oops'",
    'x,y,n\n1,2,a\n2,3,"a\n3,5,a\n': "line 3: a quote opens",
    'x,y,n\n1,2,"a\n2,3,b\n3,5,"b\n4,4,b\n': "line 2: a quote opens",
    "x;y\n1.234;2\n1,234;3\n5;4\n": "ambiguous.*--decimal",
    "x;y\n1.234;2\n2.500;3\n5;4\n": "ambiguous.*--decimal",
    'x,y\n1.5,2\n"1,234",3\n2.25,4\n': "line 3.*'1,234'.*--thousands",
    "x,y\n6-Aug-09,1\n17-Sep-09,2\n2-Jan-10,4\n": "--date-format, such as '%d-%b-%y'",
    "x,y\n6/13/09,1\n9/17/09,2\n1/2/10,4\n": "--date-format, such as '%m/%d/%y'",
    "x,y\n01/02/2024,1\n03/04/2024,2\n05/06/2024,4\n": "day or month first.*--date-format",
    "x,y\n12 kg,1\n15 kg,2\n19 kg,4\n": "'x' holds numbers with a unit, such as '12 kg'",
    "x,y\n12%,1\n15%,2\n19%,4\n": "'x' holds numbers with a unit",
    "x,y\n$12,1\n$15,2\n€19,4\n": "line 4: column 'x' holds '€19'",
    "x,y\nm2,USD\n1,2\n2,3\n4,4\n": "line 2: column 'x' holds 'm2'",
    "g,x,y\na,1,2\nb,2,3\na,4,4\nb,5,5\nTotal,12,14\n": "line 6: .*totals",
    "0,1,2\n.5,.2,.1\n.3,.7,.9\n": "could be the header or data",
    LONG + "oops,3\n": "line 60002: column 'x' holds 'oops'",
}


@pytest.mark.parametrize("content", REFUSED, ids=REFUSED.values())
def test_refusals_name_the_cause(content, write, cli):
    done = cli("fit", write(content), "-y", "y")
    assert done.status == 1 and re.search(REFUSED[content], done.err)


def test_lines_are_counted_across_parts(write, small_parts):
    rows = [f'"a\r\nb",{i},{i % 7}' for i in range(9000)]
    rows[8000] = "a,bad,1"
    with pytest.raises(lw.DataError, match="line 16002: column 'x'"):
        lw.fit(write("\r\n".join(["n,x,y", *rows])), "y")


@pytest.mark.parametrize(("separator", "cell"), [(",", "0.5"), (";", "0,5"), (";", "0.5")])
def test_whole_numbers_may_turn_fractional_late(separator, cell, write):
    model = lw.fit(write(LONG.replace(",", separator) + f"{cell}{separator}3\n"), "y")
    frame = pd.read_csv(io.StringIO(LONG + "0.5,3\n"))
    assert_allclose(coefs(model), coefs(lw.fit(frame, "y")), rtol=1e-11)


def test_a_column_may_start_with_a_long_gap(write):
    rows = [f"{i % 5},{'ab'[i % 2] * (i > 3000)},{i % 7}" for i in range(4000)]
    assert "g[b]" in lw.fit(write("\n".join(["x,g,y", *rows])), "y", missing="drop").coef


def test_bad_rows_can_be_skipped_and_are_counted(write, small_parts):
    spoilt = [HEADER, *LINES[:9], "1,2", *LINES[9:], "x,1,Oslo,1,1", "1,inf,Oslo,1,1"]
    model = lw.fit(write("\n".join(spoilt)), "y", skip_bad_rows=True)
    assert_allclose(coefs(model), coefs(EXPECTED), rtol=1e-11)
    assert model.to_dict()["rows"]["dropped"] == 3
    assert "3 bad rows: line 11" in findings(model)["bad-rows"]["message"]


@pytest.mark.parametrize(
    "style", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%Y-%m-%dT%H:%M:%S+00:00"]
)
def test_dates_are_days_since_1970(style, write):
    days = np.arange(19_000, 19_040)
    dates = pd.to_datetime(days, unit="D")
    path = write(
        pd.DataFrame({"d": dates.strftime(style), "y": 2.0 * days + 1}).to_csv(index=False)
    )
    model = lw.fit(path, "y")
    assert dict(model.coef) == {"intercept": 1.0, "d": 2.0}
    assert_allclose(model.predict(pd.DataFrame({"d": dates})), 2.0 * days + 1)


def test_options_settle_what_is_ambiguous(write):
    assert lw.fit(write("x;y\n1.000;1\n2.000;2\n4.000;4\n"), thousands=".").coef["x"] == 0.001
    assert lw.fit(write("x;y\n1.000;1\n2.000;2\n4.000;4\n"), decimal=".").coef["x"] == 1
    dates = write("d,y\n01/02/2024,1\n02/02/2024,2\n04/02/2024,4\n")
    assert lw.fit(dates, date_format="%d/%m/%Y").coef["d"] == 1
    assert list(lw.fit(write("0,1\n.5,.2\n.3,.7\n.1,.1\n"), skip_rows=0).coef) == ["intercept", "0"]


def test_levels_are_trimmed_and_normalised(write):
    spellings = ["Zürich", unicodedata.normalize("NFD", " Zürich "), "Bern", "bern"]
    path = write("c,y\n" + "".join(f"{spellings[i % 4]},{i}\n" for i in range(20)))
    model = lw.fit(path, "y")
    assert list(model.coef) == ["intercept", "c[Zürich]", "c[bern]"]
    assert findings(model)["similar-levels"]["columns"] == ["c"]


@pytest.mark.parametrize("twin", ["oslo", "Oslo.", "Ｏｓｌｏ", "Oslo\0"])
def test_levels_that_look_alike_are_pointed_out(twin):
    assert "similar-levels" in findings(lw.fit({"c": ["Oslo", twin] * 3, "y": range(6)}))


@pytest.mark.parametrize("name", ["cut.csv.gz", "cut.parquet", "cut.xlsx"])
def test_a_truncated_file_is_never_a_smaller_fit(name, tmp_path):
    path = tmp_path / name
    getattr(FRAME, {"gz": "to_csv", "parquet": "to_parquet", "xlsx": "to_excel"}[path.suffix[1:]])(
        path
    )
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(lw.DataError, match="damaged"):
        lw.fit(path, "y")
