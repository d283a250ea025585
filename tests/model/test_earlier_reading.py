"""A model of format 2 reads its rows as it did, also where new models read them better."""

import json

import pytest
from databases import assert_sql_gives
from format_2_tables import MODELS, cases
from numpy.testing import assert_allclose

import leastwise as lw

PREDICTIONS = json.loads((MODELS / "predictions.json").read_text())


@pytest.mark.parametrize("name", PREDICTIONS)
def test_it_predicts_what_it_did_even_after_it_is_saved_again(name, tmp_path):
    table, _ = cases(tmp_path)[name]
    lw.load(MODELS / f"{name}.json").save(again := tmp_path / "again.json")
    for model in map(lw.load, (MODELS / f"{name}.json", again)):
        assert_allclose(model.predict(table), PREDICTIONS[name], rtol=1e-12)
    if name in ("compared", "zone"):
        assert_sql_gives(PREDICTIONS[name], model, table)
