import json
import pickle

import numpy as np
import pytest
from oracles import HOUSES

import leastwise as lw


@pytest.fixture
def path(tmp_path):
    lw.fit(HOUSES, formula="log(price) ~ poly(area, 3) + district * age", se="hc1").save(
        tmp_path / "m.json"
    )
    return tmp_path / "m.json"


@pytest.mark.parametrize(
    "options",
    [{"degree": [1, 2], "diagnose": True}, {"penalty": "lasso"}, {"solver": "sgd"}],
    ids=str,
)
def test_a_saved_model_is_the_same_model(options, path):
    model = lw.fit(HOUSES, missing="impute", **options)
    model.save(path)
    for copy in (lw.load(path), pickle.loads(pickle.dumps(model))):
        assert (copy.to_dict(), copy.summary(), copy.to_sql()) == (
            model.to_dict(),
            model.summary(),
            model.to_sql(),
        )
        assert np.array_equal(copy.predict(HOUSES), model.predict(HOUSES))


def test_the_file_does_not_grow_with_the_rows(path, rng):
    lw.fit(rng.normal(size=(50_000, 3)), rng.normal(size=50_000), diagnose=True).save(path)
    assert path.stat().st_size < 6000


def test_reformatting_is_no_damage(path):
    expected = lw.load(path).to_dict()
    text = json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True)
    path.write_bytes(("\ufeff" + text.replace("\n", "\r\n").replace(" 0.0,", " 0,")).encode())
    assert lw.load(path).to_dict() == expected


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda text: text[:-40], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: "{}", "not a leastwise model"),
        (lambda text: text.replace('"version":1', '"version":2'), "newer.*Upgrade"),
        (lambda text: text.replace('"level":1', '"level":2'), "checksum"),
        (lambda text: text.replace('"log"', '"__import__"'), "damaged"),
    ],
    ids=range(7),
)
def test_a_damaged_or_newer_file_is_refused(spoil, words, path):
    path.write_text(spoil(path.read_text()))
    with pytest.raises(lw.DataError, match=words):
        lw.load(path)
