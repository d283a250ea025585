"""The four stops: each names a remedy that works, can be allowed, and spares sound tables."""

import gzip
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles import findings, mixed_frame

import leastwise as lw

INPUTS = Path(__file__).with_name("inputs")


def refusal(code, call, *arguments, **options):
    with pytest.raises(lw.DataError, match=f'allow="{code}"') as error:
        call(*arguments, **options)
    return str(error.value)


def test_a_loggers_code_stops_the_fit(cli):
    path = INPUTS / "logger_code.csv"
    done = cli("fit", path, "-y", "probe")
    assert done.status == 1 and "--allow missing-code" in done.err
    assert "--na-values '-7999'" in done.err
    assert lw.fit(path, "probe", na_values="-7999", missing="drop").coef["panel"] == pytest.approx(
        0.890016, abs=1e-6
    )
    assert "missing-code" in findings(lw.fit(path, "probe", allow="missing-code"))


@pytest.mark.parametrize(
    ("values", "outcome"),
    [
        ([*range(20, 60), -999], "stop"),
        ([*range(20, 60), 999], "stop"),
        ([*range(0, 90_000, 999), -999], "stop"),
        ([*range(600, 2000, 7), -200, -200], "stop"),
        ([*range(18, 80), -1, -1, -1], "stop"),
        ([1, 2, 3, 4] * 9 + [99, 99], "stop"),
        ([*np.linspace(-3, 3, 40), 99.9, 99.9], "stop"),
        ([*np.linspace(-3, 3, 40), -9999], "stop"),
        ([1, 2, 3, 4] * 9 + [9, 9], "finding"),
        ([9.5, 19, 29, 99] * 9, "finding"),
        ([*np.geomspace(1, 2000, 30), 9999], "finding"),
        ([*range(40), 99], None),
        ([*range(20, 95), 99], None),
        ([*range(500, 1500, 7), 999], None),
        ([*range(600, 950, 7), 999, 999], None),
        ([*range(100)] * 2, None),
        ([-1, 0, 1] * 9, None),
        ([*range(-300, 300, 100)] * 5, None),
        ([0, 99] * 9, None),
        ([95, 96, 97] * 9, None),
        ([1, 2, 3, 999], None),
    ],
)
def test_which_values_are_codes(values, outcome, rng, small_parts):
    noise = rng.normal(size=len(values))
    for data, target in ((values, noise), ({"x": noise, "y": values}, "y")):
        if outcome == "stop":
            refusal("missing-code", lw.fit, data, target, family="linear")
        allow = "missing-code" if outcome == "stop" else None
        model = lw.fit(data, target, family="linear", allow=allow)
        assert ("missing-code" in findings(model)) == bool(outcome)


def test_a_code_that_the_formula_treats_is_no_stop(rng):
    rows = {"x": [*range(20, 60), -999, -999], "y": rng.normal(size=42)}
    assert "missing-code" not in findings(lw.fit(rows, formula="y ~ x + I(x == -999)"))


def test_an_update_judges_codes_by_the_earlier_rows_too(rng):
    model = lw.fit({"age": range(20, 98), "y": rng.normal(size=78)}, "y", updatable=True)
    refusal("missing-code", model.update, {"age": [-999], "y": [0.5]})
    assert not model.update({"age": [1, 2, 3] * 3 + [99, 99], "y": rng.normal(size=11)}).findings


@pytest.fixture
def days(rng, write):
    frame = mixed_frame(rng).round(3)
    return [write(frame[at::3].to_csv(index=False), f"day{at}.csv") for at in range(3)]


def test_the_same_file_twice(days, write, tmp_path, small_parts):
    first, second, _ = days
    assert "given twice" in refusal("repeated-rows", lw.fit, [first, second, first], "y")
    rows = pd.read_csv(first)
    rows[rows.columns[::-1]].to_parquet(tmp_path / "copy.parquet")
    packed = write(gzip.compress(first.read_bytes().replace(b"\n", b"\r\n")), "copy.gz")
    grown = write(pd.concat([rows, pd.read_csv(second)]).to_csv(index=False), "grown.csv")
    for copy in (tmp_path / "copy.parquet", packed, grown):
        assert copy.name in refusal("repeated-rows", lw.fit, [copy, days[2], first], "y")
    model = lw.fit([first, first], "y", allow="repeated-rows")
    assert "repeated-rows" in findings(model) and model.to_dict()["rows"]["used"] == 80


def test_a_glob_that_is_run_again(days, tmp_path, cli):
    path = tmp_path / "model.json"
    cli("fit", *days[:2], "-y", "y", "--updatable", "-o", path)
    before = path.read_bytes()
    done = cli("update", path, *days[1:], "-o", path)
    assert done.status == 1 and "day1.csv" in done.err and "day2.csv" not in done.err
    assert "--allow repeated-rows" in done.err and path.read_bytes() == before
    assert cli("update", path, days[2], days[2], "-o", path).status == 1
    assert cli("update", path, days[2], "-o", path).status == 0
    refusal("repeated-rows", lw.load(path).update, pd.read_csv(days[0]))
    refusal("repeated-rows", lw.load(path).update, pd.read_csv(days[2])[::-1])
    assert "repeated-rows" in findings(lw.load(path).update(days[0], allow="repeated-rows"))


def test_rows_that_are_alike_by_nature_are_no_repeats(write, rng):
    frame = mixed_frame(rng)
    lw.fit(pd.concat([frame, frame[:50]]), "y")
    hours = pd.DataFrame({"hour": range(24), "rain": 0.0})
    dry = [write(hours.assign(day=f"2024-01-0{n}").to_csv(index=False), f"d{n}") for n in (1, 2)]
    wet = write(hours.assign(day="2024-01-03", rain=frame.a[:24]).to_csv(index=False), "wet")
    lw.fit([*dry, wet], formula="rain ~ hour")
    model = lw.fit(wet, formula="rain ~ hour", updatable=True).update(dry[0]).update(dry[1])
    for _ in range(2):
        model = model.update({"hour": [3], "rain": [1]})
    assert "repeated-rows" not in findings(model)
    lw.fit([write("x,y\n1,2\n2,5\n3,5\n", name) for name in "ab"], "y")


@pytest.mark.parametrize("more", [[], ["--skip-bad-rows"], ["--where", "rate > 0.1"]], ids=str)
def test_a_second_table_stops_the_fit(more, cli):
    done = cli("fit", INPUTS / "stacked_tables.csv", "-y", "fund", *more)
    assert done.status == 1 and "line 53: a second table, 'Yearly figures'," in done.err
    assert "--allow second-table" in done.err and "--skip-bad-rows" not in done.err


def test_the_first_table_alone_and_both_as_one(write):
    text = (INPUTS / "stacked_tables.csv").read_text()
    first = write(text[: text.index(" Yearly")])
    assert lw.fit(first, "fund").coef["rate"] == pytest.approx(-0.670836, abs=1e-6)
    model = lw.fit(INPUTS / "stacked_tables.csv", "fund", allow="second-table")
    assert model.to_dict()["rows"]["used"] == 52
    assert "line 53" in findings(model)["second-table"]["message"]
    assert "bad-rows" not in findings(model)


def lines(rng, count):
    return "".join(f"{x:.3f},{y:.3f}\n" for x, y in rng.normal(size=(count, 2)))


@pytest.mark.parametrize(
    "joint", ["\nx,y\n", "Women\nx,y\n", ",\nMen,\n,\nu,v\n", "y,x\n", "\nu,v\n"]
)
def test_a_second_table_is_found_wherever_the_file_is_cut(joint, rng, write, small_parts, tmp_path):
    for count in range(16, 24):
        path = write("x,y\n" + lines(rng, count) + joint + lines(rng, 30))
        refusal("second-table", lw.fit, path, "y", skip_bad_rows=True)
        assert lw.fit(path, "y", allow="second-table").to_dict()["rows"]["used"] == count + 30
    cells = [line.split(",") for line in path.read_text().splitlines()]
    typed = [[float(c) if "." in c else c for c in row] for row in cells]
    pd.DataFrame(typed).to_excel(book := tmp_path / "book.xlsx", header=False, index=False)
    refusal("second-table", lw.fit, book, "y", skip_bad_rows=True)
    assert lw.fit(book, "y", allow="second-table").to_dict()["rows"]["used"] == count + 30


@pytest.mark.parametrize(
    "joint",
    ["x,y\n", "4\nx,y\n", "ERROR,timeout\nx,y\n", "\nlost,lost\n", "low,high\n", "\nPage 2\n"],
)
def test_bad_rows_that_start_no_table(joint, rng, write):
    path = write("x,y\n" + lines(rng, 20) + joint + lines(rng, 20))
    assert lw.fit(path, "y", skip_bad_rows=True).to_dict()["rows"]["used"] == 40


def test_a_product_with_an_endogenous_column(cli):
    path, right = INPUTS / "endogenous_interaction.csv", "y ~ w | d + d:w ~ z + z:w"
    done = cli("fit", path, "--formula", "y ~ w + w:d | d ~ z")
    assert done.status == 1 and right in done.err and "--allow endogenous" in done.err
    model = lw.fit(path, formula=right)
    assert [model.coef["d"], model.coef["d:w"]] == pytest.approx([1.20202, 1.15091], abs=1e-5)
    assert "endogenous" not in findings(model)
    assert "endogenous" in findings(lw.fit(path, formula="y ~ w + w:d | d ~ z", allow="endogenous"))


@pytest.mark.parametrize(
    ("formula", "right"),
    [
        ("y ~ I(d^2) | d ~ z", "y ~ 1 | d + I(d^2) ~ z + I(z^2)"),
        ("y ~ `a b` + I(d * w) | g | d ~ z", "y ~ `a b` | g | d + I(d * w) ~ z + z:w"),
        ("y ~ 0 + C(g) + C(g):d | d ~ z", "y ~ 0 + C(g) | d + d:C(g) ~ z + z:C(g)"),
        ("y ~ w | d ~ z + z:d", "y ~ w | d ~ z"),
    ],
)
def test_the_formula_that_a_stop_names_fits(formula, right, rng):
    rows = pd.DataFrame(rng.normal(size=(200, 5)), columns=["y", "d", "z", "w", "a b"])
    rows = rows.assign(d=rows.d + 2 * rows.z, g=np.arange(200) % 3)
    message = refusal("endogenous", lw.fit, rows, formula=formula)
    assert re.search(r"formula as (.*?)(?: \(a squared|\. To fit)", message)[1] == right
    assert "endogenous" not in findings(lw.fit(rows, formula=right))


def test_a_value_that_its_label_calls_missing(rng, tmp_path):
    rows = pd.DataFrame({"trust": [*range(1, 9)] * 5, "kids": [0, 2, 8, 1, 3] * 8})
    labels = {"trust": {1: "Not at all", 7: "Fully", 8: "Don't know"}}
    rows = rows.assign(y=rng.normal(size=40))
    rows.to_stata(path := tmp_path / "survey.dta", write_index=False, value_labels=labels)
    message = refusal("missing-code", lw.fit, path, "y")
    model = lw.fit(path, "y", where=re.search("where='(.*?)'", message)[1])
    assert dict(model.coef) == pytest.approx(dict(lw.fit(rows[rows.trust < 8], "y").coef))
    assert "missing-code" not in findings(lw.fit(path, "y", features="trust", na_values="8"))


@pytest.mark.parametrize(
    "joint",
    ["\nYearly, in %\nx,y\n", "2023\nx,y\n", "\nx,y\nkg,%\n", "\nx,y\n--,--\n", "\nx,y\nNA,NA\n"],
)
def test_a_second_table_under_other_titles_or_over_units(joint, rng, write):
    path = write("x,y\n" + lines(rng, 20) + joint + lines(rng, 20))
    refusal("second-table", lw.fit, path, "y", skip_bad_rows=True)


def test_a_first_table_is_not_passed_over_as_titles(rng, write):
    wider = "".join(f"{a:.3f},{b:.3f},{c:.3f}\n" for a, b, c in rng.normal(size=(30, 3)))
    path = write("x,y\n" + lines(rng, 8) + "\nx,z,y\n" + wider)
    with pytest.raises(lw.DataError, match=r"second table at line 11.*skip_rows=10"):
        lw.fit(path, "y")
    assert lw.fit(path, "y", skip_rows=10).to_dict()["rows"]["used"] == 30
    settings = "Unit,V,V,V\nRange,10,10,10\nGain,1,1,1\nOffset,0,0,0\n"
    assert lw.fit(write(settings + "\nx,z,y\n" + wider), "y").to_dict()["rows"]["used"] == 30


@pytest.mark.parametrize("command", ["evaluate", "explain", "predict"])
def test_a_second_table_stops_a_question_too(command, rng, write, cli, tmp_path):
    path = write("x,y\n" + lines(rng, 20) + "\ny,x\n" + lines(rng, 20))
    lw.fit(write("x,y\n" + lines(rng, 9), "one.csv")).save(model := tmp_path / "m.json")
    lenient = ["--skip-bad-rows"] * (command == "predict")
    done = cli(command, model, path, *lenient)
    assert done.status == 1 and "a second table" in done.err and "--" not in done.err.split(":")[-1]
    lw.fit(path, allow="second-table").save(model)
    assert cli(command, model, path, *lenient).status == 0
