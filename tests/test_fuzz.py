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
def test_formulas(start, words):
    with contextlib.suppress(lw.LeastwiseError):
        assert len(in_use(lw.fit(FRAME, formula=start + " ".join(words)), FRAME)) == 25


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
