"""The one table of options, and the two ways in which it is spelt."""

import inspect
import re
import subprocess
import sys
from dataclasses import fields
from typing import get_args

from oracles import ROOT

import leastwise as lw
from leastwise.cli.parser import build_parser
from leastwise.design.spec.options import CHOICES, READING_KEYWORDS, Options
from leastwise.families import FAMILIES, FamilyName
from leastwise.model.model import Reading
from leastwise.numerics.solvers.descent import RULES


def test_the_keywords_and_the_flags_are_those_of_the_table():
    table = {each.name: each.default for each in fields(Options)}
    keywords = inspect.signature(lw.fit).parameters
    assert {name: each.default for name, each in keywords.items() if name != "data"} == table
    [commands] = (a.choices for a in build_parser()._actions if isinstance(a.choices, dict))
    own = {"help", "help_all", "all", "files", "output", "report", "json", "table", "by", "window"}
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
