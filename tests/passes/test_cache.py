"""A file is parsed once, however many passes follow, and the cache never changes a result."""

import errno
import tempfile

import numpy as np
import pandas as pd
import pytest
from oracles import mixed_frame

import leastwise as lw
from leastwise import limits
from leastwise.passes.execution import cache
from leastwise.tables.files import parquet
from leastwise.tables.text.parser import Parser

OPTIONS = [
    {"target": "y", "drop": "won", "cv": 3, "test_size": 0.2, "se": "hc1", "diagnose": True},
    {"target": "won", "drop": "y", "family": "logistic", "penalty": "lasso", "cv": 3},
]


@pytest.fixture
def path(rng, write, small_parts):
    frame = mixed_frame(rng, 300).assign(won=lambda f: f.y + rng.normal(0, 9, 300) > 38)
    frame.loc[::17, "a"] = np.nan
    return write(frame.to_csv(index=False))


@pytest.fixture
def parsed(monkeypatch):
    """The bytes that are parsed for the model's own columns."""
    sizes, parse = [], Parser.parse

    def counting(parser, data, request):
        sizes.append(len(data) * ("a" in request))
        return parse(parser, data, request)

    monkeypatch.setattr(Parser, "parse", counting)
    return sizes


@pytest.mark.parametrize("options", OPTIONS, ids=["linear", "logistic"])
@pytest.mark.parametrize("memory", [0, 3000])
def test_a_file_is_parsed_once(memory, options, path, parsed, monkeypatch):
    expected = lw.fit(path, **options).to_dict()
    parsed.clear()
    monkeypatch.setattr(cache, "MEMORY_BYTES", memory)
    assert lw.fit(path, **options).to_dict() == expected
    assert 0.9 < sum(parsed) / path.stat().st_size < 1


@pytest.mark.parametrize("fault", ["limit", "full disk"])
def test_without_room_it_is_parsed_again(fault, path, parsed, monkeypatch):
    def full(**arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    expected = lw.fit(path, **OPTIONS[0]).to_dict()
    parsed.clear()
    monkeypatch.setattr(cache, "MEMORY_BYTES", 0)
    if fault == "limit":
        monkeypatch.setattr(limits, "CACHE_BYTES", limits.Limit(4000, "bytes"))
    else:
        monkeypatch.setattr(tempfile, "TemporaryFile", full)
    assert lw.fit(path, **OPTIONS[0]).to_dict() == expected
    assert sum(parsed) > 2 * path.stat().st_size


def test_one_row_group_gives_the_same_bits_on_any_threads(rng, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_BATCH_ROWS", 100)
    mixed_frame(rng, 3000).to_parquet(path := tmp_path / "t.parquet")
    one, many = (lw.fit(path, cv=3, cluster="w", threads=count).to_dict() for count in (1, 4))
    assert one == many


def test_sums_by_cluster_are_the_same_however_often_they_are_joined(rng, small_parts, monkeypatch):
    frame = mixed_frame(rng, 2000).assign(key=pd.Categorical(rng.integers(0, 700, 2000)))
    expected = lw.fit(frame, "y", cluster="key")
    monkeypatch.setattr("leastwise.passes.level_sums._LOOSE_ROWS", 8)
    found = lw.fit(frame, "y", cluster="key")
    assert found.stderr == pytest.approx(expected.stderr, rel=1e-12)
    assert found.to_dict()["standard_errors"]["clusters"] == frame.key.nunique()
