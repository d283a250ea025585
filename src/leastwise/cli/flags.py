"""The options of the commands, by topic. Defaults belong to the library, not to this file."""

import argparse
from typing import Any

from leastwise.fitting.options import CHOICES
from leastwise.tables.names import from_system

Flag = tuple[list[str], dict[str, Any]]
Topic = tuple[str, list[Flag]]


def _value(names: str, metavar: str, about: str, kind: Any = from_system, **more: Any) -> Flag:
    return names.split(), {"metavar": metavar, "help": about, "type": kind, **more}


def _switch(name: str, about: str) -> Flag:
    if name.startswith("--no-"):
        return [name], {"action": "store_false", "dest": name[5:], "help": about}
    return [name], {"action": "store_true", "help": about}


def _choice(name: str, about: str, choices: tuple[str, ...] = ()) -> Flag:
    return [f"--{name}"], {"choices": choices or CHOICES[name], "help": about, "type": str.lower}


def degrees(text: str) -> list[int]:
    return [int(piece) for piece in text.split(",")]


def folds(text: str) -> int | str:
    return "loo" if text.lower() == "loo" else int(text)


class _Joined(argparse.Action):
    """`--drop a --drop b` is `--drop a,b`."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        earlier = getattr(namespace, self.dest, None)
        setattr(namespace, self.dest, values if earlier is None else f"{earlier},{values}")


def add(parser: argparse.ArgumentParser, *topics: Topic) -> None:
    for title, options in topics:
        group = parser.add_argument_group(title)
        for names, settings in options:
            group.add_argument(*names, **settings)


COLUMNS = (
    "columns and rows",
    [
        _value("-y --target", "COL", "the column to predict (default: the last)"),
        _value("-x --features", "A,B", "the predictors (default: all others)", action=_Joined),
        _value("--drop", "A,B", "predictors to leave out", action=_Joined),
        _value("--formula", "TEXT", "in place of -y and -x, such as 'log(y) ~ a + b:c'"),
        _value("--categorical", "A,B", "treat these columns as categories", action=_Joined),
        _value("--weights", "COL", "analytic weights"),
        _choice("missing", "what to do with gaps (default: drop the row)"),
    ],
)
MODEL = (
    "model",
    [
        _value("--degree", "D", "powers 1..D of each number; 1,2,3 lets CV choose", degrees),
        _switch("--no-intercept", "fit through the origin"),
        _choice("family", "logistic is for a target with two classes (default: linear)"),
        _value("--positive-class", "V", "the class to model (default: 1, true or the last)"),
        _choice("penalty", "shrink the coefficients (default: none)"),
        _value("--alpha", "A", "the size of the penalty (default: chosen by CV)", float),
        _value("--l1-ratio", "R", "the lasso's share of an elastic net (default: 0.5)", float),
        _switch("--no-standardize", "penalise coefficients in their own units"),
    ],
)
TESTING = (
    "testing",
    [
        _value("--test-size", "F", "the share of rows to hold out, such as 0.2", float),
        _choice("split", "ordered holds out the last rows, and chains the folds"),
        _value("--cv", "K|loo", "cross-validate in K folds, or leave one out", folds),
        _choice("rule", "take the least CV error, or the simplest within one SE"),
        _value("--groups", "COL", "keep each group's rows in one fold"),
        _value("--seed", "N", "for splits and shuffles (default: 0)", int),
    ],
)
DESCENT = (
    "gradient solvers",
    [
        _value("--learning-rate", "R", "a constant rate (default: a safe schedule)", float),
        _value("--max-iter", "N", "the most iterations, or epochs", int),
        _value("--tol", "T", "stop at this relative gradient; 0 never stops early", float),
        _value("--batch-size", "N", "rows a step (default: all)", int),
    ],
)
SOLVER = ("solver", [_choice("solver", "the method (default: auto, which is exact)"), *DESCENT[1]])
TRUST = (
    "standard errors and checks",
    [
        _choice("se", "hc0 to hc3 allow for uneven spread (default: classical)"),
        _value("--cluster", "COL", "allow for dependence within these groups"),
        _switch("--diagnose", "check the residuals, which reads the rows again"),
    ],
)
JSON = _switch("--json", "print JSON in place of the summary")
REPORT = _value("--report", "FILE.html", "write a page with plots", str)
FIT_OUTPUT = ("output", [_value("-o --output", "MODEL", "save the model", str), REPORT, JSON])
PREDICT_OUTPUT = (
    "output",
    [
        _value("-o --output", "OUT", "a .csv or .parquet file (default: standard output)", str),
        _value("--interval", "LEVEL", "add bounds at this level, such as 0.95", float),
        _choice("interval-kind", "for a new row, or for the mean", ("prediction", "confidence")),
        _switch("--strict", "exit with 1 if any row has no prediction"),
    ],
)
EXPORT = (
    "output",
    [
        _choice("to", "the language", ("sql",)),
        _choice("dialect", "the database (default: duckdb)", ("duckdb", "sqlite")),
    ],
)
READING = (
    "reading files",
    [
        _value("--separator", "C", "a character, 'tab' or 'whitespace' (default: detected)"),
        _value("--decimal", "C", "the decimal mark, . or , (default: detected)"),
        _value("--thousands", "C", "the thousands separator (default: detected)"),
        _value("--na-values", "A,B", "cells that mean 'missing'", action=_Joined),
        _value("--skip-rows", "N", "lines above the header (default: detected)", int),
        _switch("--no-header", "the first row is data; columns are column1, column2, ..."),
        _value("--encoding", "NAME", "such as cp1252, gbk or utf-16 (default: utf-8)"),
        _value("--sheet", "NAME", "a workbook's sheet, by name or by number from 1"),
        _value("--date-format", "FORMAT", "such as %%d/%%m/%%Y (default: detected)"),
        _switch("--skip-bad-rows", "pass over malformed rows, and count them"),
    ],
)
THREADS = ("machines", [_value("--threads", "N", "local threads (default: all cores)", int)])
MACHINES = ("machines", [*THREADS[1], _value("--scheduler", "ADDRESS", "run on a Dask cluster")])
