"""A model file that lacks a field is refused as it is opened, or else works."""

import contextlib
import json

import pytest
from kinds import KINDS, table_of_kinds

import leastwise as lw
from leastwise.model import file

TABLE = table_of_kinds()


def places(value, above=()):
    """The keys that lead to each field, and to the first entry of each list."""
    keys = value if isinstance(value, dict) else [0] if isinstance(value, list) and value else []
    for key in keys:
        yield (*above, key)
        yield from places(value[key], (*above, key))


def without(saved, keys, nulled):
    """The file without a field, or with null for it, and with the checksum made to match."""
    holder = document = json.loads(saved)
    for key in keys[:-1]:
        holder = holder[key]
    if nulled:
        holder[keys[-1]] = None
    else:
        del holder[keys[-1]]
    return json.dumps(document | {"checksum": file.checksum(document)}).encode()


@pytest.mark.parametrize("nulled", [False, True])
@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("multinomial", ["result", "classes"]),
        ("multinomial", ["result", "classes", 0]),
        ("multinomial", ["design", "target", "classes"]),
        ("logistic", ["design", "target", "classes"]),
        ("logistic", ["result", "positive_class"]),
    ],
    ids=str,
)
def test_a_model_without_its_classes_is_refused(kind, keys, nulled):
    saved = file.to_bytes(lw.fit(TABLE, **KINDS[kind])._fit)
    with pytest.raises(lw.DataError, match=r"damaged.*class"):
        file.from_bytes(without(saved, keys, nulled), "model")


def test_a_family_without_its_number_of_classes_is_refused():
    saved = file.to_bytes(lw.fit(TABLE, formula="n ~ a", family="multinomial")._fit)
    with pytest.raises(lw.DataError, match="classes are wrong"):
        file.from_bytes(without(saved, ["family", "classes"], False), "model")


@pytest.mark.parametrize("kind", ["linear", "logistic", "multinomial", "instruments", "splines"])
def test_no_missing_field_gives_a_traceback(kind):
    saved = file.to_bytes(lw.fit(TABLE, **KINDS[kind])._fit)
    for keys in places(json.loads(saved)):
        with contextlib.suppress(lw.LeastwiseError):
            model = lw.Model(file.from_bytes(without(saved, keys, False), "model"))
            assert model.summary() and model.to_sql() and len(model.predict(TABLE[:5]))
