import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import HOUSES, ROOT

import leastwise as lw
from leastwise.model.file import checksum

FORMAT_1 = ROOT / "tests" / "models" / "format-1"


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
        (lambda text: text.replace('"version":3', '"version":4'), "newer.*Upgrade"),
        (lambda text: text.replace('"level":1', '"level":2'), "checksum"),
        (lambda text: text.replace('"log"', '"__import__"'), "damaged"),
    ],
    ids=range(7),
)
def test_a_damaged_or_newer_file_is_refused(spoil, words, path):
    path.write_text(spoil(path.read_text()))
    with pytest.raises(lw.DataError, match=words):
        lw.load(path)


def edit(path, keys, value):
    """As another program would, which keeps the checksum right."""
    document = json.loads(path.read_text())
    holder = document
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
    edit(path, ["result", *keys], value)
    with pytest.raises(lw.DataError, match=words):
        lw.load(path)


def test_huge_figures_do_not_overflow(path):
    lw.fit([[1.0], [2.0], [3.0], [4.0]], [0.1, 0.3, 0.2, 0.4]).save(path)
    edit(path, ["predictor", "scale"], 1e200)
    edit(path, ["result", "terms", 0, "coef"], 1e308)
    model = lw.load(path)
    assert "y = 1e308 + " in model.summary()
    # 4.3027 is the tabled 97.5% point of t on 2 degrees of freedom.
    assert model.interval([[2.0]])[-1] == pytest.approx([4.3027e200], rel=1e-4)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    "keys",
    [
        ["offset"],
        ["design", "offset"],
        ["design", "target", "offset"],
        ["design", "inputs", 0, "offset"],
        ["design", "terms", 0, 0, "expression", "offset"],
        ["predictor", "offset"],
        ["result", "solver", "offset"],
    ],
    ids=str,
)
def test_a_field_that_is_not_known_is_refused(keys, version, path):
    if version == 1:
        path.write_bytes((FORMAT_1 / "linear.json").read_bytes())
    edit(path, keys, "exposure")
    with pytest.raises(lw.DataError, match=r"does not know.*offset.*Upgrade"):
        lw.load(path)


@pytest.mark.parametrize(
    ("family", "words"),
    [
        ({"name": "linear", "theta": 2.0}, "does not know.*theta"),
        ({"name": "cauchy"}, "family is unknown"),
        ({"name": "logistic"}, "two families"),
    ],
)
def test_a_family_that_is_not_the_one_fitted_is_refused(family, words, path):
    edit(path, ["family"], family)
    with pytest.raises(lw.DataError, match=words):
        lw.load(path)


@pytest.mark.parametrize("name", ["linear", "logistic", "penalised"])
def test_format_1_is_saved_again_in_the_current_format_with_nothing_lost(name, path):
    old = json.loads((FORMAT_1 / f"{name}.json").read_text())
    lw.load(FORMAT_1 / f"{name}.json").save(path)
    new = json.loads(path.read_text())
    assert (new["version"], new["family"]["name"]) == (3, old["result"]["family"])
    assert {"crossings": [], "array_width": None} | new["design"] == old["design"]
    assert new["result"] == old["result"] | {"choices": []}
    assert new["predictor"].items() >= old["predictor"].items()


@pytest.mark.parametrize("keys", [["result"], ["result", "metrics"], ["predictor"]], ids=str)
def test_a_damaged_file_of_format_1_is_refused(keys, path):
    path.write_bytes((FORMAT_1 / "penalised.json").read_bytes())
    edit(path, keys, 7)
    with pytest.raises(lw.DataError, match="damaged"):
        lw.load(path)


def test_a_large_covariance_is_packed_without_loss(rng, tmp_path):
    table = {"g": [f"g{i % 150}" for i in range(900)], "x": rng.normal(size=900)}
    model, path = lw.fit(table | {"y": rng.normal(size=900)}, "y"), tmp_path / "m.json"
    model.save(path)
    assert_allclose(*(each.interval(table) for each in (model, lw.load(path))), rtol=1e-14)
    document = json.loads(path.read_text())
    root = document["predictor"]["root"]
    assert len(root["values"]) < 6 * root["rows"] * root["columns"]
    document["predictor"]["root"] = root | {"values": root["values"][32:] + root["values"][:32]}
    assert checksum(document) != document["checksum"]
    for damage in ({"values": root["values"][32:]}, {"rows": 10**9}, {"present": "?"}):
        document["predictor"]["root"] = root | damage
        path.write_text(json.dumps(document | {"checksum": checksum(document)}))
        with pytest.raises(lw.DataError, match="damaged"):
            lw.load(path)
