"""The one table of options, and the two ways in which it is spelt."""

import inspect
import re
import subprocess
import sys
from dataclasses import fields
from typing import get_args

import pytest
from oracles import HOUSES, ROOT

import leastwise as lw
from leastwise import estimators
from leastwise.cli.parser import build_parser
from leastwise.design.spec.keywords import as_keywords
from leastwise.design.spec.options import CHOICES, READING_KEYWORDS, Options
from leastwise.families import FAMILIES, FamilyName
from leastwise.model.model import Reading
from leastwise.numerics.solvers.descent import RULES


def test_the_keywords_and_the_flags_are_those_of_the_table():
    table = {each.name: each.default for each in fields(Options)}
    keywords = inspect.signature(lw.fit).parameters
    assert {name: each.default for name, each in keywords.items() if name != "data"} == table
    [commands] = (a.choices for a in build_parser()._actions if isinstance(a.choices, dict))
    own = {"help", "files", "output", "report", "json"}
    assert {action.dest for action in commands["fit"]._actions} - own == set(table)
    assert set(Reading.__annotations__) == set(READING_KEYWORDS)


def test_the_choices_are_those_that_exist():
    assert set(get_args(FamilyName)) == set(FAMILIES)
    assert set(RULES) < set(CHOICES["solver"])


def test_a_type_checker_catches_misspelt_names_and_choices(tmp_path):
    lines = [
        "import leastwise as lw",
        "model = lw.fit('a.csv', family='logistic', penalty='ridge', cv='loo', se='hc1')",
        "lw.fit('a.csv', family='logisitc')",
        "lw.fitt('a.csv')",
        "model.interval('a.csv', kind='mean')",
        "model.to_sql('oracle')",
    ]
    (program := tmp_path / "program.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", str(program)]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert re.findall(r"program.py:(\d): error", printed) == ["3", "4", "5", "6"]


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("Use --missing drop or --missing impute.", 'Use missing="drop" or missing="impute".'),
        ("Add --solver gd, momentum or adam.", 'Add solver="gd", "momentum" or "adam".'),
        ("Use --learning-rate 1.2e-05, or none", "Use learning_rate=1.2e-05, or none"),
        ("Use --cv 10. --cv loo will not do", 'Use cv=10. cv="loo" will not do'),
        ("give --decimal ',' or --na-values ''.", "give decimal=',' or na_values=''."),
        ("--skip-bad-rows, else --no-header", "skip_bad_rows=True, else header=False"),
        ("so leave out -y and -x.", "so leave out target= and features=."),
        ("the file's cell '--drop' and I(a -x)", "the file's cell '--drop' and I(a -x)"),
        ("every row of g[--other]", "every row of g[--other]"),
    ],
)
def test_flags_as_keywords(flags, keywords):
    assert as_keywords(flags) == keywords


def test_python_hears_keywords_and_the_command_line_flags(cli, write):
    with pytest.raises(
        lw.UsageError, match=r'alpha= is the size of a penalty. Add penalty="ridge"'
    ):
        lw.fit(HOUSES, alpha=1)
    assert "Add --penalty ridge" in cli("fit", HOUSES, "--alpha", 1).err
    with pytest.raises(lw.UsageError, match=r"^C= must be"):
        estimators.LogisticRegression(C=-1).fit([[0], [1]], [0, 1])
    path = write("x,y\n1,2\n,3\n2,5\n,1\n4,8\n")
    model = lw.fit(path)
    for text in (model.findings[0]["message"], model.summary(), model._repr_html_()):
        assert "missing=" in text and "--" not in text
    assert "--missing mark" in " ".join(cli("fit", path).out.split())
