import json
import pickle

import numpy as np
import pytest
from oracles import HOUSES

import leastwise as lw
from leastwise.model.file import checksum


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


def edit_result(path, keys, value):
    """As another program would, which keeps the checksum right."""
    document = json.loads(path.read_text())
    holder = document["result"]
    for key in keys[:-1]:
        holder = holder[key]
    holder[keys[-1]] = value
    path.write_text(json.dumps(document | {"checksum": checksum(document)}))


@pytest.mark.parametrize(
    ("keys", "value", "words"),
    [
        (["rows", "read"], 0, "row counts"),
        (["metrics", "train", "mse"], -1, "negative"),
        (["df_residual"], None, "degrees of freedom"),
        (["penalty"], "elastic-net", "l1 ratio"),
        (["standard_errors", "cluster"], "", "clusters"),
        (["solver", "learning_rate"], 0.1, "loss history"),
    ],
)
def test_fields_that_contradict_each_other_are_refused(keys, value, words, path):
    edit_result(path, keys, value)
    with pytest.raises(lw.DataError, match=words):
        lw.load(path)


def test_huge_figures_do_not_overflow(path):
    lw.fit([[1.0], [2.0], [3.0], [4.0]], [0.1, 0.3, 0.2, 0.4]).save(path)
    edit_result(path, ["residual_sd"], 1e200)
    edit_result(path, ["terms", 0, "coef"], 1e308)
    model = lw.load(path)
    assert "y = 1e308 + " in model.summary()
    # 4.3027 is the tabled 97.5% point of t on 2 degrees of freedom.
    assert model.interval([[2.0]])[-1] == pytest.approx([4.3027e200], rel=1e-4)
