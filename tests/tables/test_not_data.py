"""Rows that are not data, and cells as people write them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import coefs, findings, mixed_frame

import leastwise as lw


def with_totals(frame, first):
    total = frame.head(1).assign(**frame.select_dtypes("number").sum().round(4))
    return pd.concat([total, frame] if first else [frame, total], ignore_index=True)


class TestTotals:
    @pytest.mark.parametrize("first", [True, False])
    @pytest.mark.parametrize("rows", [5, 60, 3000])
    @pytest.mark.parametrize("features", ["a,b", "a,city"])
    def test_a_row_of_sums_is_an_error_or_skipped(self, features, rows, first, rng, write):
        frame = mixed_frame(rng, rows).assign(a=lambda f: f.a - 10)
        spoilt = with_totals(frame, first)
        with pytest.raises(lw.DataError, match=f"row index {0 if first else rows}: .*totals"):
            lw.fit(spoilt, features=features)
        path = write(spoilt.to_csv(index=False))
        with pytest.raises(lw.DataError, match=f"line {2 if first else rows + 2}: .*totals"):
            lw.fit(path, features=features)
        skipped = lw.fit(path, features=features, skip_bad_rows=True)
        assert_allclose(coefs(skipped), coefs(lw.fit(frame, features=features)))
        assert "totals" in findings(skipped)["bad-rows"]["message"]

    def test_each_file_may_have_its_own(self, rng, write, small_parts):
        texts = [with_totals(mixed_frame(rng), False), mixed_frame(rng)]
        paths = [write(each.to_csv(index=False), f"{at}.csv") for at, each in enumerate(texts)]
        with pytest.raises(lw.DataError, match=r"0\.csv, line 122: .*totals"):
            lw.fit(paths)

    def test_rounded_sums_beside_gaps_and_a_mean(self, rng):
        frame = pd.DataFrame(rng.uniform(1, 9, (30, 3)), columns=["a", "rate", "y"])
        frame.loc[3, "a"] = np.nan
        frame.loc[30] = [frame.a.sum(), frame.rate.mean(), frame.y.sum()]
        with pytest.raises(lw.DataError, match="totals"):
            lw.fit(frame.round(1))

    @pytest.mark.parametrize(
        "x", [[1, 2, 3], [100, 200, 300, 600], [1, 1, 2, 4, 8, 16, 32, 64, 128], [0, 0, 7.31, 7.31]]
    )
    def test_a_sum_that_can_be_chance_is_data(self, x):
        assert lw.fit(x, [2 * each for each in x]).coef["x0"] == pytest.approx(2)

    def test_small_random_tables_are_never_taken_for_totals(self, rng):
        for _ in range(300):
            table = rng.integers(rng.choice([-3, 0]), 6, (rng.integers(4, 9), rng.integers(2, 5)))
            assert lw.fit(table[:, 1:], table[:, 0]).to_dict()["rows"]["used"] == len(table)


@pytest.mark.parametrize(
    ("top", "separator", "names"),
    [
        ("# see notes\n", " ", ["column1", "column2"]),
        ("# Station 4, yearly means, made up\n", ",", ["column1", "column2"]),
        ("# site: Oslo,from 1990,v2\n", ",", ["column1", "column2"]),
        ("site=Oslo,from=1990,v=2\n", ",", ["column1", "column2"]),
        ("# a, b; c\n# and more, much more\na,b,y\n# in metres\n", ",", ["a", "b"]),
        ("# of rooms,b,y\n", ",", ["# of rooms", "b"]),
        ("#,b,y\n", ",", ["#", "b"]),
    ],
)
def test_comments_and_metadata_are_never_the_header(top, separator, names, write):
    rows = [separator.join(map(str, [a, a * a % 7, 2 * a + 0.5])) for a in range(3, 12)]
    model = lw.fit(write(top + "\n".join(rows)))
    assert model.coef == pytest.approx({"intercept": 0.5, names[0]: 2, names[1]: 0})


def test_a_commented_header_serves_when_its_names_are_asked_for(write):
    assert lw.fit(write("# x y\n3 6.5\n4 8.5\n7 14.5\n"), "y").coef["x"] == pytest.approx(2)


PERIODS = ["%Y-%m", "%b %Y", "%B %Y", "%m/%Y", "%YM%m", "%Y-Q%q", "%YQ%q", "Q%q %Y"]


@pytest.mark.parametrize("style", [*PERIODS, "%Y%m%dT%H%M%S"])
def test_periods_are_dates_unless_they_repeat(style, write):
    quarters = pd.period_range("2019Q1", periods=12, freq="Q")
    days = (quarters.start_time - pd.Timestamp(0)).days
    cells = quarters.asfreq("D", "start").strftime(style)
    frame = pd.DataFrame({"when": cells, "y": 2.0 * days})
    for source in (frame, write(frame.to_csv(index=False))):
        model = lw.fit(source)
        assert model.coef == pytest.approx({"intercept": 0, "when": 2}, abs=1e-7)
        assert_allclose(model.predict(frame.iloc[[3, 3]]), frame.y[3])
    if style in PERIODS:
        panel = pd.concat([frame] * 3)
        assert f"--date-format '{style}'" in findings(lw.fit(panel))["reading"]["message"]
        assert lw.fit(panel, date_format=style).coef["when"] == pytest.approx(2)
        assert not lw.fit(panel, categorical="when").findings


def test_school_years_are_no_months():
    years = [f"{year}-{(year + 1) % 100:02}" for year in range(2001, 2011)]
    assert not lw.fit({"season": years * 3, "y": range(30)}).findings


@pytest.mark.parametrize("kind", ["file", int, float, str])
def test_compact_dates_are_dates(kind, write):
    days = pd.date_range("2023-12-20", periods=30)
    frame = pd.DataFrame({"d": days.strftime("%Y%m%d"), "price": range(150_000, 150_030)})
    if kind is str:
        frame = pd.concat([frame] * 2)
    source = write(frame.to_csv(index=False)) if kind == "file" else frame.astype({"d": kind})
    for model in (lw.fit(source), lw.fit(source, date_format="%Y%m%d")):
        assert (model.coef["d"], model.findings) == (pytest.approx(1), [])
        assert_allclose(model.predict(source), frame.price)


@pytest.mark.parametrize("style", ["({})", "{}-", "(${})", "$({})", "( {} )"])
def test_accounting_negatives(style, write):
    x = [1200.5, -12.5, 40, -3000.25, 8]
    cells = [style.format(f"{-v:,.2f}") if v < 0 else f"{v:,.2f}" for v in x]
    model = lw.fit(write(pd.DataFrame({"x": cells, "y": x}).to_csv(index=False)))
    assert (model.coef["x"], model.findings) == (pytest.approx(1), [])


def test_brackets_that_may_be_no_negatives_are_pointed_out(write):
    assert "'(1)'" in findings(lw.fit(write("x,y\n-2,1\n(1),2\n5,4\n3,3\n")))["reading"]["message"]


@pytest.mark.parametrize("marker", ["-", "\\N"])
@pytest.mark.parametrize("values", ["ages", "distinct"])
def test_stray_cells_at_the_top_are_the_error_that_they_are_at_the_end(values, marker, rng, write):
    x = rng.integers(18, 90, 20_000) if values == "ages" else rng.normal(size=20_000)
    frame = pd.DataFrame({"x": x.astype(str), "y": 2 * x})
    frame.loc[:599, "x"] = marker
    path = write(frame.to_csv(index=False))
    with pytest.raises(lw.DataError, match=r"line 2: column 'x' holds .* not a number"):
        lw.fit(path)
    assert lw.fit(path, na_values=[marker]).coef["x"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("start", "name"),
    [
        (b"<stata_dta><header>", "Stata"),
        (b"\x72\x02\x01\x00\x02", "Stata"),
        (b"$FL2@(#) SPSS", "SPSS"),
        (b"\x28\xb5\x2f\xfd", "zstd"),
        (b"ARROW1\0\0", "Feather"),
        (b"SQLite format 3\0", "SQLite"),
    ],
)
def test_a_binary_file_is_refused_by_its_name(start, name, write, cli):
    error = cli("fit", write(start + b"\0\xff" * 50, "table.bin")).err
    assert name in error and "encoding" not in error


def test_one_error_names_every_column_with_a_unit(write):
    with pytest.raises(lw.DataError, match=r"'a' holds numbers with a unit.*'b' and 'c'"):
        lw.fit(write("a,b,c,y\n1 kg,2 m,4%,1\n2 kg,5 m,6%,2\n4 kg,7 m,9%,4\n"))


def test_classes_that_look_alike_are_named():
    with pytest.raises(lw.DataError, match=r"Give .*'>50K' / '>50K\.' one spelling"):
        lw.fit({"x": range(4), "y": [">50K", "low", ">50K.", "low"]}, family="logistic")
