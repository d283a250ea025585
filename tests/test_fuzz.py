"""Whatever our own parsers are given, they raise only our own errors.

For a longer search: FUZZ_EXAMPLES=20000 pytest tests/test_fuzz.py
"""

import contextlib
import json
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import HOUSES, mixed_frame

import leastwise as lw
from leastwise.cli.main import run
from leastwise.model import file

fuzzed = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", "150")))
FRAME = mixed_frame(np.random.default_rng(0), 25)
WORDS = "a b city w y . 1 0 2 2.5 1e999 + + - * : / ^ ** ( ) ) , ~ ="
WORDS += " I( C( poly( log( exp( sqrt( ` ' 'Oslo' ² é"
CELLS = [
    "1",
    "2",
    "7",
    "2.5",
    "-3",
    "1,5",
    "1.234",
    "1e9",
    "a",
    "b",
    "x",
    "y",
    "",
    " ",
    "NA",
    "true",
    "$4",
    "5 kg",
]
CELLS += [
    '"',
    '"a,\nb"',
    '"1"',
    "2024-01-02",
    "1/2/2024",
    "Total",
    "é",
    "\0",
    "\ufeff",
    "\x1f",
    "\xa0",
    "٣",
]


def in_use(model, data):
    json.dumps(model.to_dict(), allow_nan=False)
    assert model.summary() and model.to_sql()
    return model.predict(data)


@fuzzed
@given(
    st.sampled_from(["y ~ ", "y ~ a + ", "log(y) ~ I(", ""]),
    st.lists(st.sampled_from(WORDS.split()), max_size=9) | st.text(max_size=12),
)
def test_scrambled_formulas(start, words):
    with contextlib.suppress(lw.LeastwiseError):
        assert len(in_use(lw.fit(FRAME, formula=start + " ".join(words)), FRAME)) == 25


def joined(left, operators, right):
    return st.builds("({} {} {})".format, left, st.sampled_from(operators), right)


# Every one of these is positive and of modest size on FRAME, so no formula below may fail.
POSITIVE = st.recursive(
    st.sampled_from(["a", "b", "w", "`w`"]),
    lambda inner: (
        st.builds("{}({})".format, st.sampled_from(["log1p", "sqrt", "I"]), inner)
        | joined(inner, "+*/", inner | st.sampled_from(["2", "0.5", "1e1"]))
        | joined(inner, "^", st.sampled_from(["2", "0.5", "-1"]))
    ),
    max_leaves=3,
)
FACTORS = (
    st.sampled_from(["a", "b", "w", "city", "C(city)", "C(city, 'Rome')", "exp(w)"])
    | st.builds("{}({})".format, st.sampled_from(["log", "sqrt", "I"]), POSITIVE)
    | st.builds("poly({}, {})".format, POSITIVE, st.integers(1, 3))
)
TERMS = st.recursive(FACTORS, lambda inner: joined(inner, "++*:", inner), max_leaves=4)


@fuzzed
@given(
    target=st.sampled_from(["y", "log(y)", "sqrt(y)", "I(y / 2 + 1)"]),
    terms=TERMS,
    ending=st.sampled_from(["", " - 1", " + 0", " + .", " - b"]),
)
def test_well_formed_formulas(target, terms, ending):
    """Each one fits, and its predictions give the error that the fit reported."""
    model = lw.fit(FRAME, formula=f"{target} ~ {terms}{ending}")
    transform = {"log(y)": np.log, "sqrt(y)": np.sqrt, "I(y / 2 + 1)": lambda y: y / 2}.get(target)
    predicted, actual = in_use(model, FRAME), FRAME.y.to_numpy()
    assert np.isfinite(predicted).all()
    if (predicted > 0).all():  # a root that comes out negative is predicted as zero
        errors = transform(predicted) - transform(actual) if transform else predicted - actual
        reported = model.to_dict()["metrics"]["train"]["rmse"]
        assert np.sqrt(np.mean(errors**2)) == pytest.approx(reported, rel=1e-4, abs=1e-3)


@st.composite
def texts(draw):
    width, separator = draw(st.integers(1, 4)), draw(st.sampled_from([",", ";", "\t", " ", ", "]))
    cell = st.sampled_from(CELLS) | st.sampled_from(CELLS[:5])
    row = st.lists(cell, min_size=width, max_size=width) | st.lists(cell, max_size=5)
    rows = [list("xzwy"[-width:])] * draw(st.booleans()) + draw(st.lists(row, max_size=7))
    return draw(st.sampled_from(["\n", "\r\n", "\r"])).join(map(separator.join, rows)).encode()


@fuzzed
@given(
    content=texts() | st.binary(max_size=30),
    options=st.sampled_from(
        [
            {},
            {"skip_bad_rows": True},
            {"header": False},
            {"skip_rows": 1},
            {"target": "y", "diagnose": True, "missing": "impute"},
        ]
    ),
)
def test_text_files(content, options, tmp_path):
    (path := tmp_path / "table.csv").write_bytes(content)
    try:
        model = lw.fit(path, **options)
    except lw.LeastwiseError:
        return
    rows = model.to_dict()["rows"]
    assert rows["read"] == rows["used"] + rows["dropped"] and model.summary()
    model.save(tmp_path / "model.json")
    assert (
        run(["predict", str(tmp_path / "model.json"), str(path), "-o", str(tmp_path / "out.csv")])
        < 2
    )


@pytest.fixture(scope="module")
def saved():
    model = lw.fit(
        HOUSES,
        formula="log(price) ~ poly(area, 2) + district:sqrt(age)",
        missing="impute",
        diagnose=True,
        cv=3,
    )
    return file.to_bytes(model._fit)


@fuzzed
@given(data=st.data())
def test_model_files(data, saved):
    """The checksum is made to match, or it alone would catch everything."""
    document = json.loads(saved)
    holder, key = document, data.draw(st.sampled_from(["design", "predictor", "result"]))
    while isinstance(holder[key], dict | list) and holder[key] and data.draw(st.integers(0, 9)) < 8:
        holder = holder[key]
        key = data.draw(
            st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder)))
        )
    holder[key] = data.draw(
        st.sampled_from([None, 0, -1, 1e308, 10**30, "", "area", "date", [], {}, [[1]], True])
    )
    document["checksum"] = file.checksum(document)
    with contextlib.suppress(lw.LeastwiseError):
        model = lw.Model(file.from_bytes(json.dumps(document).encode(), "model"))
        assert len(in_use(model, HOUSES)) == len(model.interval(HOUSES)[0]) == 200
