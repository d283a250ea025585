import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import coefs, exact_ols, findings, mixed_frame, stderrs
from scipy import sparse

import leastwise as lw


@pytest.fixture
def rows(rng):
    """Its last third has a level that sorts first, and the first third has one kind alone."""
    rows = mixed_frame(rng, 300).assign(
        kind=["u"] * 100 + list(rng.choice([*"uv"], 200)),
        shop=[f"s{n}" for n in rng.integers(0, 2 + np.arange(300) // 10)],
        year=rng.integers(1990, 2025, 300),
        n=rng.integers(9 - np.arange(300) // 100, 12),
        day=pd.to_datetime(19_000 + np.arange(300), unit="D"),
    )
    rows.loc[200::4, "city"], rows.loc[5::50, "a"] = "Bern", np.nan
    return rows


@pytest.mark.parametrize(
    "options",
    [
        {"target": "y"},
        {"target": "y", "features": "a,year", "degree": 4, "weights": "w"},
        {"formula": "log(y) ~ log(a) * city + C(kind, 'u') + factor(n) + offset(b / 9)"},
        {"formula": "y ~ 0 + city:kind + a:city + poly(b, 2)", "where": "year > 1993"},
        {"formula": "y ~ city:kind:a + city * kind + month(day) + day + I(shop == 's1')"},
        {"target": "y", "penalty": "ridge", "alpha": 0.1, "standardize": False},
        {"target": "y", "penalty": "lasso", "alpha": 0.05},
        {
            "formula": "y ~ a * city + shop",
            "penalty": "elastic-net",
            "alpha": 0.05,
            "l1_ratio": 0.3,
        },
    ],
)
def test_updates_equal_one_fit(options, rows, tmp_path, write):
    model = lw.fit(rows[:100], **options, updatable=True)
    for at, more in enumerate([rows[100:103], rows[103:200], rows[200:]]):
        model.save(tmp_path / "model.json")
        more = write(more.to_csv(index=False)) if at else more[more.columns[::-1]]
        model = lw.load(tmp_path / "model.json").update(more)
    whole = lw.fit(rows, **options, updatable=True)
    assert list(model.coef) == list(whole.coef)
    assert_allclose(coefs(model), coefs(whole), rtol=1e-12, atol=1e-13)
    assert_allclose(stderrs(model), stderrs(whole), rtol=1e-11)
    assert_allclose(model.predict(rows, within_range=True), whole.predict(rows), rtol=1e-11)
    found, expected = model.to_dict(), whole.to_dict()
    assert found["rows"] == expected["rows"] and model.summary()
    assert found["statistics"] == pytest.approx(expected["statistics"])
    assert found["metrics"]["train"] == pytest.approx(expected["metrics"]["train"])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_arrays_far_from_zero_against_exact_arithmetic(form, rng):
    x = rng.normal([1e6, 0, 5], 1, (60, 3))
    y = x @ [1, 2, 3] + rng.normal(size=60)
    first = lw.fit(form(x[:2]), y[:2], updatable=True)
    model = first.update((form(x[2:30]), y[2:30])).update((x[30:], y[30:]))
    assert_allclose([coefs(model), stderrs(model)], exact_ols(x.T, y), rtol=1e-12)
    assert first.to_dict()["rows"]["used"] == 2


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"family": "gamma"}, "Gamma"),
        ({"penalty": "lasso"}, "without alpha"),
        ({"se": "hc1"}, "hc1"),
        ({"cluster": "city"}, "cluster"),
        ({"missing": "impute"}, "impute"),
        ({"test_size": 0.2}, "test_size"),
        ({"absorb": "city"}, "absorbed"),
        ({"auto": True}, "auto"),
    ],
)
def test_what_cannot_be_exact_is_refused_by_name(options, name, rows):
    with pytest.raises(lw.UsageError, match=f"{name}.*cannot be updated exactly"):
        lw.fit(rows, "y", features="a,b", updatable=True, **options)


def test_the_command_and_its_failures(rows, cli, write, tmp_path):
    old, new = (
        write(part.to_csv(index=False), n) for part, n in [(rows[:99], "a"), (rows[99:], "b")]
    )
    cli("fit", old, "-y", "y", "-o", path := tmp_path / "model.json")
    assert "--updatable" in cli("update", path, new, "-o", path).err
    cli("fit", old, "-y", "y", "--updatable", "-o", path)
    before, broken = path.read_bytes(), write(new.read_text() + "1,2\n")
    assert "line 203" in cli("update", path, broken, "-o", path).err
    assert "no column" in cli("update", path, write("a,y\n1,2\n", "c"), "-o", path).err
    assert path.read_bytes() == before
    done = cli("update", path, broken, "--skip-bad-rows", "-o", path, "--json")
    assert json.loads(done.out)["rows"]["read"] == 301
    assert "repeated-rows" not in findings(lw.load(path))
    for again in (old, new):
        assert "--allow repeated-rows" in cli("update", path, again, "-o", path).err
        assert "repeated-rows" in findings(lw.load(path).update(again, allow="repeated-rows"))


def test_an_updated_summary_names_its_errors_and_whose_rows_it_counts():
    rows = {"x": [1, 2, None, 4, 5, 6], "y": [1, 3, 2, 5, 4, 7]}
    model = lw.fit(rows, "y", updatable=True).update({"x": [7, None, None, 8, 9], "y": range(5)})
    text = " ".join(model.summary().split())
    assert "Standard errors are classical" in text and "3 dropped" in text
    assert "Of the rows just added: Dropped 2 rows" in text
