"""The commands, their exit statuses, and what they write."""

import csv
import io
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import COMMAND, HOUSES, mixed_frame

import leastwise as lw


@pytest.fixture
def model(cli, tmp_path):
    cli("fit", HOUSES, "-y", "price", "-o", tmp_path / "model.json")
    return tmp_path / "model.json"


def rows_of(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def test_the_command_and_the_library_say_the_same(cli, model):
    fitted = lw.fit(str(HOUSES), "price", diagnose=True)
    for command in (("fit", HOUSES, "-y", "price"), ("show", model)):
        assert cli(*command, "--all").out == fitted.summary(all=True) + "\n"
        *lines, last = cli(*command).out.splitlines()
        assert lines == fitted.summary().splitlines()[:-1] and "show --all" in last
        assert json.loads(cli(*command, "--json").out) == fitted.to_dict()


@pytest.mark.parametrize(
    "options",
    ["--diagnose --se hc3", "--penalty lasso --degree 1,2", "--solver adam --test-size .2"],
)
def test_the_summary_fits_80_columns(options, cli):
    assert max(map(len, cli("fit", HOUSES, *options.split()).out.splitlines()[2:])) <= 80


def test_the_printed_equation_predicts_well_when_terms_cancel():
    year = np.arange(2000.0, 2024)
    y = (year - 2012) ** 3 / 64 + np.cos(year)
    fitted = lw.fit({"year": year, "y": y}, degree=3)
    equation = fitted.summary(all=True).split("\ny = ")[1].split("\n\n")[0]
    equation = equation.replace("- ", "-").replace("+ ", "")
    printed = [float(piece.partition("*")[0]) for piece in equation.split()]
    assert_allclose(np.polyval(printed[::-1], year), fitted.predict(year), atol=0.01)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("-y prise", 1, "Did you mean 'price'?"),
        ("--penalti lasso", 2, "Did you mean '--penalty'?"),
        ("--solver newton", 2, "invalid choice"),
        ("--alpha 1", 2, "Add --penalty"),
        ("--penalty lasso --alpha nan", 2, "--alpha must be"),
        ("--penalty lasso --solver gd", 2, "ridge penalty only"),
        ("--penalty ridge --se hc1", 2, "no standard errors"),
        ("--test-size 1", 2, "between 0 and 1"),
        ("--cv 1", 2, "--cv must be"),
        ("--cv 500", 1, "Lower --cv"),
        ("--cv loo --missing impute", 2, "--cv loo"),
        ("--degree 99", 1, "limit of 30"),
        ("--encoding klingon", 2, "not known"),
        ("--formula price~area -y price", 2, "leave out -y"),
        ("-o no/such/folder/model.json", 1, "Cannot write"),
        ("nothing.csv", 1, "no such file"),
    ],
)
def test_mistakes(arguments, status, words, cli):
    done = cli("fit", HOUSES, *arguments.split())
    assert (done.status, done.out) == (status, "")
    assert words in done.err


def test_an_output_is_never_an_input(cli, write, model, tmp_path):
    path = write(HOUSES.read_text())
    os.link(path, link := tmp_path / "link.csv")
    before = path.read_bytes(), model.read_bytes()
    for arguments in (
        ("fit", path, "-o", link),
        ("fit", path, "--report", path),
        ("predict", model, path, "-o", path),
        ("predict", model, path, "-o", model),
    ):
        done = cli(*arguments)
        assert done.status == 1 and "also an input" in done.err
    assert (path.read_bytes(), model.read_bytes()) == before


def test_predict_keeps_cells_as_typed_and_says_why_a_row_failed(cli, write, model):
    typed = [
        ["note", "District", "age", "bedrooms", "area"],
        ["007", "Hills", "10.50", "3", "1e2"],
        ['a,"b"\nc', "Moon", "1", "2", "80"],
        ["=1+1", "Hills", "", "2", "80"],
        ["", "Hills", "old", "2", "80"],
    ]
    buffer = io.StringIO()
    csv.writer(buffer).writerows(typed)
    done = cli("predict", model, write(buffer.getvalue()), "--interval", "0.9")
    rows = rows_of(done.out)
    assert [row[:5] for row in rows] == typed
    assert rows[0][5:] == [
        "prediction",
        "prediction_lower",
        "prediction_upper",
        "prediction_status",
    ]
    assert [row[-1] for row in rows[1:]] == [
        "ok",
        "unseen level: district",
        "missing value: age",
        "not a number: age",
    ]
    assert [row[5] for row in rows[2:]] == [""] * 3
    one = {"area": 100, "bedrooms": 3, "age": 10.5, "district": "Hills"}
    assert_allclose(np.array(rows[1][6:8], float), np.ravel(lw.load(model).interval(one, 0.9)))
    assert (done.status, "3 of 4 rows" in done.err) == (0, True)
    assert cli("predict", model, write(buffer.getvalue()), "--strict").status == 1


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\n\n"])
def test_predict_gives_one_row_for_each(ending, cli, write, model, small_parts):
    rows = rows_of(cli("predict", model, write(HOUSES.read_text().replace("\n", ending))).out)
    assert [row[:5] for row in rows] == rows_of(HOUSES.read_text())
    assert_allclose(
        [float(row[5] or "nan") for row in rows[1:]], lw.load(model).predict(HOUSES), rtol=1e-14
    )


def test_predict_with_a_ragged_row_or_one_column(cli, write, model, tmp_path):
    path = write("area,bedrooms,age,district\n90,2,1,Hills\n90,2\n80,2,1,Hills\n")
    assert "line 3" in cli("predict", model, path).err
    statuses = [row[-1] for row in rows_of(cli("predict", model, path, "--skip-bad-rows").out)]
    assert statuses[1:] == ["ok", "wrong number of cells", "ok"]
    lw.fit({"x": [1, 2, 3], "y": [2, 4, 6]}).save(model)
    rows = rows_of(cli("predict", model, write("x\n1,5\n\n2,25\n")).out)
    assert [row[:2] for row in rows[1:]] == [["1,5", "3"], ["", ""], ["2,25", "4.5"]]


@pytest.mark.parametrize("source", ["csv", "parquet"])
@pytest.mark.parametrize("output", ["csv", "parquet"])
def test_predict_between_formats(source, output, cli, model, tmp_path):
    frame = pd.read_csv(HOUSES).assign(seen=pd.Timestamp("2024-01-02"))
    getattr(frame, f"to_{source}")(path := tmp_path / f"in.{source}", index=False)
    out = tmp_path / f"out.{output}"
    assert cli("predict", model, path, "-o", out).status == 0
    written = getattr(pd, f"read_{output}")(out)
    assert list(written) == [*frame, "prediction", "prediction_status"]
    assert_allclose(written.prediction, lw.load(model).predict(frame), rtol=1e-14)
    assert "already has a column 'prediction'" in cli("predict", model, out).err


def test_no_cell_of_ours_starts_a_formula(cli, write, model, rng):
    frame = (
        mixed_frame(rng).assign(y=rng.choice(["=cmd()", "@sum"], 120)).rename(columns={"a": "=a"})
    )
    lw.fit(frame, "y", family="logistic").save(model)
    frame.loc[0, "=a"] = np.nan
    rows = rows_of(cli("predict", model, write(frame.to_csv(index=False))).out)
    assert rows[0][5:] == ["prediction", "prediction_probability", "prediction_status"]
    assert rows[1][5:] == ["", "", "missing value: =a"]
    assert all(row[5] == ("'@sum" if float(row[6]) >= 0.5 else "'=cmd()") for row in rows[2:])


def test_names_cannot_steer_the_terminal(cli, write):
    path = write("\x1b[31m[bold]x,y\n1,2\n2,3\n4,4\n")
    done = cli("fit", path)
    assert "\x1b" not in done.out + cli("fit", path, "-y", "z").err
    assert "\\x1b[31m[bold]x" in done.out


def test_an_ascii_terminal(write):
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    path = write("面积,y\n1,2\n2,3\n4,4\n")
    done = subprocess.run([*COMMAND, "fit", path], capture_output=True, env=environment, check=True)
    assert "\\u9762\\u79ef" in done.stdout.decode("ascii")


@pytest.mark.parametrize("options", ["", "penalty='lasso'", "penalty='elastic-net'"])
def test_a_small_fit_loads_nothing_heavy_and_prints_nothing(options):
    code = f"import sys, leastwise; leastwise.fit({str(HOUSES)!r}, {options}); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    heavy = {"pandas", "sklearn", "matplotlib", "dask", "rich", "jinja2", "scipy.stats"}
    assert not heavy & set(done.stdout.split())
    assert (done.stdout.count("\n"), done.stderr) == (1, "")


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ("fit FILE --lasso", "Did you mean --penalty lasso?"),
        ("fit FILE -x area age", "commas"),
        ("fit FILE price", "write -y price"),
        ("fit FILE -o out.csv", "saves the model"),
        ("fit FILE --report out.pdf", "writes HTML"),
        ("fit FILE -y price~area", "--formula"),
        ("predict FILE model.json", "model comes first"),
    ],
)
def test_likely_slips_get_their_remedy(arguments, hint, cli):
    done = cli(*(HOUSES if word == "FILE" else word for word in arguments.split()))
    assert done.status == 2 and hint in done.err


def test_a_row_of_totals_gets_a_status(cli, model, write):
    path = write("id,district,area,bedrooms,age\na,Hills,9,1,2\nb,Hills,8,1,2\nTotal,,17,2,4\n")
    assert [row[-1] for row in rows_of(cli("predict", model, path).out)[1:]] == [
        "ok",
        "ok",
        "totals",
    ]


def test_names_in_any_script_under_an_ascii_locale(write, tmp_path):
    path = write("面积,价格\n1,3\n2,5\n3,7.5\n4,9\n", "房.csv")
    model, page = tmp_path / "模.json", tmp_path / "页.html"
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    commands = [
        ["fit", path, "-y", "价格", "-o", model, "--report", page],
        ["export", model, "--to", "sql"],
        ["predict", model, path],
    ]
    done = [subprocess.run([*COMMAND, *each], env=plain, capture_output=True) for each in commands]
    assert [each.stderr for each in done] == [b""] * 3
    assert all(
        "面积".encode() in text for text in (page.read_bytes(), done[1].stdout, done[2].stdout)
    )
