"""Messages name options as flags on the command line, and as keywords in Python."""

import ast
import inspect
import json
import pickle
import re
from functools import cache

import numpy as np
import pytest
from oracles import HOUSES, ROOT

import leastwise as lw
from leastwise import estimators
from leastwise.cli.enter import _without_remedy
from leastwise.cli.parser import build_parser
from leastwise.design.spec.options import CHOICES, STOPS
from leastwise.errors import MissingExtraError
from leastwise.messages import for_python, joined, option, speaking_python
from leastwise.passes.row_filter import RowError

SOURCE = ROOT / "src" / "leastwise"
GAPS = "x,y\n1,2\n,3\n2,5\n,1\n4,8\n"


@pytest.mark.parametrize(
    ("message", "flag", "keyword"),
    [
        (option("max_iter"), "--max-iter", "max_iter="),
        (option("target"), "-y", "target="),
        (option("missing", "drop"), "--missing drop", 'missing="drop"'),
        (option("skip_bad_rows", True), "--skip-bad-rows", "skip_bad_rows=True"),
        (option("header", False), "--no-header", "header=False"),
        (option("cv", 10), "--cv 10", "cv=10"),
        (option("alpha", 2.0), "--alpha 2", "alpha=2"),
        (option("alpha", np.float64(1.2e-5)), "--alpha 1.2e-05", "alpha=1.2e-05"),
        (option("test_size", 0.9999999), "--test-size 0.9999999", "test_size=0.9999999"),
        (option("se", ("hc1", "hc2", "hc3")), "--se hc1, hc2 or hc3", 'se="hc1", "hc2" or "hc3"'),
        (option("drop", "a,b"), "--drop a,b", 'drop="a,b"'),
        (option("drop", "a b"), "--drop 'a b'", "drop='a b'"),
        (option("drop", "a-b"), "--drop 'a-b'", "drop='a-b'"),
        (option("drop", "a+b"), "--drop 'a+b'", "drop='a+b'"),
        (option("na_values", ""), "--na-values ''", "na_values=''"),
        (option("decimal", ",", quoted=True), "--decimal ','", "decimal=','"),
    ],
)
def test_both_spellings_of_an_option(message, flag, keyword):
    assert (message, for_python(message)) == (flag, keyword)


def test_no_choice_is_quoted_for_the_shell():
    for name, words in (CHOICES | {"allow": STOPS}).items():
        assert [option(name, word).split()[1] for word in words] == list(words)


def test_adding_joining_and_pickling_keep_the_options():
    message = "Leave '--cv' out: " + joined(" or ", [option("drop"), option("auto", True)]) + "."
    detail = pickle.loads(pickle.dumps(RowError(0, 1, message))).detail
    assert detail == "Leave '--cv' out: --drop or --auto."
    assert for_python(detail) == "Leave '--cv' out: drop= or auto=True."
    assert for_python("Plain --drop.") == "Plain --drop."


def test_an_error_is_respelt_as_it_leaves():
    assert str(MissingExtraError(option("scheduler"), "dask")).startswith("--scheduler needs")
    with pytest.raises(ImportError, match=r"^scheduler= needs"), speaking_python():
        raise MissingExtraError(option("scheduler"), "dask")


def test_enter_cuts_a_finding_at_its_remedy():
    assert _without_remedy("Too few. Use " + option("cv", 10) + ". More.") == "Too few."
    assert _without_remedy("'a Use --b' is constant.") == "'a Use --b' is constant."


@cache
def nodes():
    """Each node of the source's syntax trees but the docstrings, with its file."""
    found = []
    for path in sorted(SOURCE.rglob("*.py")):
        every = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        docstrings = {each.value for each in every if isinstance(each, ast.Expr)}
        docstrings = {each for each in docstrings if isinstance(each, ast.Constant)}
        name = path.relative_to(SOURCE).as_posix()
        found += [(name, each) for each in every if each not in docstrings]
    return found


def is_option(node):
    return isinstance(node, ast.Call) and getattr(node.func, "id", None) == "option"


def test_no_string_outside_the_command_line_holds_a_flag():
    [commands] = (a.choices for a in build_parser()._actions if isinstance(a.choices, dict))
    flags = {flag for c in commands.values() for a in c._actions for flag in a.option_strings}
    flags.remove("-o")  # it has no keyword, and is named only in advice about the command itself
    flags -= {"-x", "-y"}  # which the table of options declares, with their help
    pattern = re.compile(rf"(?<![\w-])(?:{'|'.join(flags)})(?![\w-])")
    assert not [
        f"{name}:{node.lineno}"
        for name, node in nodes()
        if not name.startswith(("cli/", "messages.py"))
        and isinstance(node, ast.Constant)
        and isinstance(node.value, str)
        and pattern.search(node.value)
    ]


def test_no_option_is_flattened_into_a_plain_string():
    def flattens(node):
        method = getattr(node.func, "attr", None) if isinstance(node, ast.Call) else None
        return isinstance(node, ast.JoinedStr) or method in ("join", "format")

    assert not [
        f"{name}:{node.lineno}"
        for name, node in nodes()
        if flattens(node) and any(map(is_option, ast.walk(node)))
    ]


def test_every_option_that_is_named_is_a_keyword():
    methods = [each for _, each in inspect.getmembers(lw.Model, inspect.isfunction)]
    functions = [lw.fit, lw.fit_each, lw.tabulate, *methods]
    keywords = {name for each in functions for name in inspect.signature(each).parameters}
    named = {
        node.args[0].value
        for _, node in nodes()
        if is_option(node) and isinstance(node.args[0], ast.Constant)
    }
    assert named and not named - keywords


def test_errors_about_options(cli):
    with pytest.raises(
        lw.UsageError, match=r'alpha= is the size of a penalty. Add penalty="ridge"'
    ):
        lw.fit(HOUSES, alpha=1)
    assert "Add --penalty ridge" in cli("fit", HOUSES, "--alpha", 1).err


def test_errors_of_estimators_and_models():
    with pytest.raises(lw.UsageError, match=r"^C= must be"):
        estimators.LogisticRegression(C=-1).fit([[0], [1]], [0, 1])
    with pytest.raises(lw.UsageError, match=r"^dialect= must be"):
        lw.fit(HOUSES).to_sql("oracle")


def test_an_error_in_a_row_leaves_a_column_named_like_a_flag(cli, write):
    path = write(GAPS.replace("x", "--drop"))
    with pytest.raises(lw.DataError, match=r"""'--drop' has no value\. Use missing="drop" or"""):
        lw.fit(path, missing="error")
    printed = " ".join(cli("fit", path, "--missing", "error").err.split())
    assert "'--drop' has no value. Use --missing drop or" in printed


def test_warnings(cli, write, tmp_path):
    with pytest.warns(lw.LeastwiseWarning, match='missing="mark"'):
        model = lw.fit(write(GAPS))
    with pytest.warns(lw.LeastwiseWarning, match="within_range=True"):
        model.predict({"x": [100]})
    model.save(saved := tmp_path / "model.json")
    assert "--within-range" in cli("predict", saved, write("x\n100\n", "new.csv")).err


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
def test_findings_before_and_after_saving(cli, write, tmp_path):
    path = write(GAPS.replace("x", "--cv"))
    fitted = lw.fit(path)
    fitted.save(first := tmp_path / "first.json")
    lw.load(first).save(second := tmp_path / "second.json")
    assert first.read_bytes() == second.read_bytes()
    for model in (fitted, lw.load(second), pickle.loads(pickle.dumps(fitted))):
        for text in (model.findings[0]["message"], model.summary(), model._repr_html_()):
            assert "missing=" in text and "--missing" not in text and "--cv" in text
        assert "--missing mark" in model.to_dict()["findings"][0]["message"]
    for printed in (cli("fit", path).out, cli("show", second).out):
        assert "--missing mark" in " ".join(printed.split())
    assert "messages" not in json.loads(cli("show", second, "--json").out)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
def test_the_checksum_covers_the_messages(write, tmp_path):
    lw.fit(write(GAPS)).save(path := tmp_path / "model.json")
    path.write_text(path.read_text().replace('["missing","mark"', '["missing","drop"'))
    with pytest.raises(lw.DataError, match="checksum"):
        lw.load(path)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
def test_an_update_keeps_the_options_of_earlier_findings(rng, tmp_path):
    rows = {"id": np.arange(30), "y": rng.normal(size=30)}
    lw.fit(rows, updatable=True).save(path := tmp_path / "model.json")
    lw.load(path).update({"id": [3, 7], "y": [0.1, 0.2]}).save(path)
    assert any("with drop=." in each["message"] for each in lw.load(path).findings)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
def test_python_is_told_its_own_way_to_see_every_term(rng, tmp_path):
    rows = {"g": [f"g{at % 40}" for at in range(400)], "y": rng.normal(size=400)}
    lw.fit(rows).report(page := tmp_path / "report.html")
    wide = estimators.Ridge().fit(rng.normal(size=(40, 600)), rng.normal(size=40))
    for text in (page.read_text(encoding="utf-8"), wide.summary()):
        assert "summary(all=True)" in text and "--all" not in text
    assert "summary(all=True)" not in wide.summary(all=True)
