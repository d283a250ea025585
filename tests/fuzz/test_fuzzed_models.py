"""Model files of every kind, with one value changed."""

import contextlib
import json
from functools import cache
from random import Random

from fuzzing import fuzzed, in_use
from hypothesis import given
from hypothesis import strategies as st
from kinds import KINDS, table_of_kinds

import leastwise as lw
from leastwise.model import file

TABLE = table_of_kinds()
PARTS = ["design", "design", "family", "predictor", "result", "ranges", "centres", "summary"]
WRONG = [None, 0, -1, 2, 1e308, 10**30, "", "a", "g", "date", [], {}, [[1]], True]


@cache
def saved(kind):
    return file.to_bytes(lw.fit(TABLE, **KINDS[kind])._fit)


@fuzzed
@given(kind=st.sampled_from(list(KINDS)), seed=st.integers(0, 2**32))
def test_model_files(kind, seed):
    """The checksum is made to match, or it alone would catch everything."""
    document, random = json.loads(saved(kind)), Random(seed)
    holder, key = document, random.choice([part for part in PARTS if part in document])
    while isinstance(holder[key], dict | list) and holder[key] and random.random() < 0.9:
        holder = holder[key]
        key = random.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
    holder[key] = random.choice(WRONG)
    document["checksum"] = file.checksum(document)
    try:
        model = lw.Model(file.from_bytes(json.dumps(document).encode(), "model"))
    except lw.LeastwiseError:
        return
    for use in (in_use, lw.Model.interval, lw.Model.explain, lw.Model.evaluate, lw.Model.update):
        with contextlib.suppress(lw.LeastwiseError):
            assert repr(use(model, TABLE))
