import json

import numpy as np
import pandas as pd
import pytest
from oracles import findings, mixed_frame

import leastwise as lw


@pytest.fixture
def rows(rng):
    rows = mixed_frame(rng, 300).assign(n=rng.integers(1, 5, 300), flag=rng.random(300) < 0.7)
    rows["day"] = pd.to_datetime(rng.integers(19_000, 19_008, 300), unit="D")
    rows.loc[:9, "b"] = np.nan
    return rows


@pytest.mark.parametrize(
    ("condition", "query"),
    [
        ("a > 9", "a > 9"),
        ("city != 'Oslo' & n <= 3", "city != 'Oslo' and n <= 3"),
        ("b < 3 | flag", "b < 3 or flag"),
        ("!(b < 2) & flag == true", "b >= 2 and flag"),
        ("day >= '2022-01-10' & log(a) / 2 < 1.3", "day >= '2022-01-10' and log(a) < 2.6"),
    ],
)
@pytest.mark.parametrize("options", [{}, {"test_size": 0.2, "cv": 3}, {"cluster": "n"}])
def test_it_is_the_model_of_those_rows(condition, query, options, rows, write, small_parts):
    formula, wanted = "y ~ a + b + city + C(n) + flag + C(day)", rows.query(query)
    expected = lw.fit(wanted, formula=formula, **options)
    for data in (rows, write(rows.to_csv(index=False))):
        found = lw.fit(data, formula=formula, where=condition, **options)
        assert len(found.coef) == len(expected.coef)
        assert list(found.coef.values()) == pytest.approx(list(expected.coef.values()))
        assert list(found.stderr.values()) == pytest.approx(list(expected.stderr.values()))
        counts = found.to_dict()["rows"]
        assert (counts["read"], counts["excluded"]) == (300, 300 - len(wanted))
        assert findings(found).keys() == findings(expected).keys()


def test_an_array_is_filtered_too(rng):
    x, y = rng.normal(size=(200, 2)), rng.normal(size=200)
    expected = lw.fit(x[x[:, 0] > 0], y[x[:, 0] > 0]).coef
    assert dict(lw.fit(x, y, where="x0 > 0").coef) == pytest.approx(dict(expected))


def test_only_the_chosen_rows_need_be_sound(write, cli):
    path = write("x,g,y\n1,a,2\n2,a,5\n4,a,6\n-1,b,oops\n5,a,9\n")
    done = cli("fit", path, "--formula", "y ~ log(x)", "--where", "g == 'a'", "--json")
    assert json.loads(done.out)["rows"]["used"] == 4
    assert "line 5" in cli("fit", path, "--formula", "x ~ g", "--where", "y > 3").err


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("a", "write comparisons"),
        ("a > 1 and b > 2", "with &"),
        ("city = 'Oslo'", "write =="),
        ("city == Oslo", "in quotes"),
        ("city == 'Osloo'", "do not meet where.*Did you mean 'Oslo'"),
        ("town == 'Oslo'", "no column 'town'"),
        ("__import__('os')", "cannot be used here"),
    ],
)
def test_a_wrong_condition_is_explained(condition, words, rows):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.fit(rows, "y", where=condition)


def test_a_level_that_no_row_has_is_pointed_out(rows):
    assert "No row has 'Osloo'" in lw.fit(rows, "y", where="city != 'Osloo'").summary()
