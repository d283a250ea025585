"""What a release offers stays. These lists may grow; nothing in them may go or change.

The files in `models` were written by the first version of each format, and are never regenerated.
"""

import inspect
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from kinds import KINDS, table_of_kinds
from numpy.testing import assert_allclose
from oracles import HOUSES
from saved_kinds import MORE

import leastwise as lw
from leastwise import estimators
from leastwise.cli.parser import build_parser
from leastwise.inference.results.record import Fit
from leastwise.model.migration import VERSION

HERE = Path(__file__).parent
MODELS = sorted(HERE.glob("models/format-*/*.json"))
MORE_MODELS = sorted(HERE.glob("models/format-*/more/*.json"))
USERS_OWN = (".coef", ".std_coef", ".vif", ".degrees", ".ways", ".levels", ".confusion", ".skipped")


def public(thing):
    return [name for name in dir(thing) if not name.startswith("_")]


def parameters(function):
    """Each one's default and, unless it is keyword-only, its position."""
    return {
        each.name: {"default": "none" if each.default is each.empty else repr(each.default)}
        | ({"position": at} if each.kind is each.POSITIONAL_OR_KEYWORD else {})
        for at, each in enumerate(inspect.signature(function).parameters.values())
    }


def own_methods(cls):
    members = {name: getattr(cls, name) for name in public(cls)}
    return {
        name: member
        for name, member in members.items()
        if inspect.isfunction(member) and member.__module__.startswith("leastwise")
    }


def flags():
    [commands] = (a.choices for a in build_parser()._actions if isinstance(a.choices, dict))
    return {
        name: {flag: list(a.choices or ()) for a in each._actions for flag in a.option_strings}
        for name, each in commands.items()
    }


def keys(value, path=""):
    """Dotted paths into a JSON value, short of the keys that are the user's own names."""
    if isinstance(value, list):
        return {key for each in value for key in keys(each, path)}
    if not isinstance(value, dict) or path.endswith(USERS_OWN):
        return {path}
    return {path, *(key for name, each in value.items() for key in keys(each, f"{path}.{name}"))}


def keys_of_each_kind():
    table, found = table_of_kinds(), {"json": [], "json explain": [], "json evaluate": []}
    for options in KINDS.values():
        model = lw.fit(table, **options)
        answers = model.to_dict(), model.explain(table), model.evaluate(table)
        for own, answer in zip(found.values(), answers, strict=True):
            own.append(answer)
    series = lw.fit(HOUSES.with_name("sales.csv"), formula="sales ~ lag(sales)", time="month")
    found["json"].append(series.to_dict())
    return found | {"json test": [lw.fit(table, formula="y ~ a").test("a = 1")]}


def offered(cli):
    runs = [
        "fit -y price --diagnose --test-size 0.2 --degree 1,2",
        "fit -y price --penalty lasso",
        "fit -y price --cluster bedrooms --drop age",
        "fit -y large --family logistic --cv 3 --test-size 0.2",
        "compare -y price --max-iter 5",
    ]
    houses = pd.read_csv(HOUSES)
    houses.assign(large=houses.index % 2).to_csv("houses.csv", index=False)
    printed = [json.loads(cli(*run.split(), "houses.csv", "--json").out) for run in runs]
    answers = keys_of_each_kind()
    answers["json"] += printed
    classes = {name: getattr(estimators, name) for name in estimators.__all__}
    functions = {
        "fit": lw.fit,
        "fit_each": lw.fit_each,
        "load": lw.load,
        "tabulate": lw.tabulate,
        **classes,
    }
    for name, cls in {"Model": lw.Model, "Models": lw.Models, **classes}.items():
        functions |= {f"{name}.{method}": each for method, each in own_methods(cls).items()}
    return {
        "names": [
            *public(lw),
            "__version__",
            *(f"Model.{name}" for name in public(lw.Model)),
            *(f"Models.{name}" for name in public(lw.Models)),
        ],
        "parameters": {name: parameters(each) for name, each in functions.items()},
        "flags": flags(),
        **{name: sorted(keys(each) - {""}) for name, each in answers.items()},
    }


def lines(value, start=""):
    """One line for each fact, so that a promise is a line of `promises.txt`."""
    if isinstance(value, dict) and value:
        if "default" in value:
            return [" ".join([start, *(f"{key}={each}" for key, each in value.items())])]
        return [
            line for key, each in value.items() for line in lines(each, f"{start} {key}".strip())
        ]
    return [f"{start} {each}" for each in value] or [start]


def test_all_that_was_offered_still_is_and_all_that_is_offered_is_listed(
    cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    now, promised = set(lines(offered(cli))), set((HERE / "promises.txt").read_text().splitlines())
    assert sorted(promised - now) == [], "a promise is broken"
    assert sorted(now - promised) == [], "add these to promises.txt, or make them private"


def test_public_names_have_docstrings():
    classes = [getattr(estimators, name) for name in estimators.__all__]
    things = [*(getattr(lw, name) for name in public(lw)), *classes]
    things += [getattr(cls, name) for cls in (lw.Model, lw.Models) for name in public(cls)]
    things += [method for cls in classes for method in own_methods(cls).values()]
    assert [thing for thing in things if not thing.__doc__] == []


def test_every_released_format_has_saved_models():
    assert {path.parent.name for path in MODELS} >= {f"format-{n}" for n in range(1, VERSION + 1)}


def assert_holds(now, then):
    if isinstance(then, dict):
        for key, each in then.items():
            assert_holds(now[key], each)
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_holds(*pair)
    else:
        assert now == then


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_saved_model_opens_whole(path, tmp_path):
    rows, expected = path.with_name("rows.csv"), pd.read_csv(path.with_suffix(".csv"))
    bounded = expected.columns.str.startswith("lower").any()
    lw.load(path).save(tmp_path / "again.json")
    for model in (lw.load(path), lw.load(tmp_path / "again.json")):
        assert_holds(model.to_dict(), json.loads(path.read_bytes())["result"])
        found = [model.predict(rows), *(model.interval(rows) if bounded else ())]
        assert_allclose(
            np.column_stack(found), expected, rtol=1e-10 if bounded else 1e-12, atol=1e-10 * bounded
        )
        assert "What to beware of" in model.summary() and model.to_sql()
        assert model.explain(rows)["columns"]


@pytest.mark.parametrize("path", MORE_MODELS, ids=lambda path: f"{path.parts[-3]}/{path.stem}")
def test_saved_series_and_many_fits_answer_as_they_did(path, tmp_path):
    expected = pd.read_csv(path.with_suffix(".csv"))
    lw.load(path).save(tmp_path / "again.json")
    for model in (lw.load(path), lw.load(tmp_path / "again.json")):
        found = pd.DataFrame(MORE[path.stem][1](model)).select_dtypes("float")
        assert list(found) == list(expected)
        assert_allclose(found, expected, rtol=1e-10, atol=1e-8)


def test_the_newest_format_has_every_part_in_some_saved_model():
    files = (HERE / f"models/format-{VERSION}").rglob("*.json")
    saved = {key for path in files for key in json.loads(path.read_bytes())}
    assert set(Fit.__struct_encode_fields__) - saved == {"legacy"} and "each" in saved


@pytest.mark.parametrize("version", [2, 3])
def test_a_saved_summary_still_takes_more_rows(version):
    table, saved = table_of_kinds(), lw.load(HERE / f"models/format-{version}/updatable.json")
    more = table_of_kinds(40)
    at_once = lw.fit(pd.concat([table, more]), **KINDS["updatable"])
    assert dict(saved.update(more).coef) == pytest.approx(dict(at_once.coef), rel=1e-10)
