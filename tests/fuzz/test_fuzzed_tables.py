"""Text of any shape, and damaged files of the other formats."""

import contextlib
import json
from random import Random

import pytest
from fuzzing import fuzzed
from hypothesis import given
from hypothesis import strategies as st
from kinds import table_of_kinds
from writers import WRITERS

import leastwise as lw
from leastwise.cli.main import run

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


VALUES = st.sampled_from(
    [1, 2, 2.5, 10**30, float("nan"), None, True, [1], {"x": 1}, "\ud800", *CELLS]
)


@fuzzed
@given(
    st.lists(st.dictionaries(st.sampled_from(["x", "y", "X", "", "\udc00"]), VALUES), max_size=6)
)
def test_json_lines(tmp_path, objects):
    objects = [{"x": 1, "y": 2}, {"x": 2, "y": 5}, *objects]
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, objects)))
    with contextlib.suppress(lw.LeastwiseError):
        model = lw.fit(path, "y")
        assert model.to_dict()["rows"]["read"] <= len(objects) and model.summary()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    rows = table_of_kinds(20)[["a", "b", "g", "day", "y"]].rename(columns={"g": "city"})
    path, contents = tmp_path_factory.mktemp("files") / "table", {}
    for kind, write in WRITERS.items():
        write(rows, path)
        contents[kind] = path.read_bytes()
    return contents


@fuzzed
@given(kind=st.sampled_from(list(WRITERS)), seed=st.integers(0, 2**32))
def test_a_file_with_a_few_wrong_bytes(kind, seed, files, tmp_path):
    """Few formats have a checksum, so a changed value may well pass."""
    content, random = bytearray(files[kind]), Random(seed)
    for _ in range(random.randint(1, 3)):
        content[random.randrange(len(content))] = random.choice([0, 1, 127, 255])
    (path := tmp_path / "table").write_bytes(content)
    with contextlib.suppress(lw.LeastwiseError):
        assert lw.fit(path, "y").summary()
