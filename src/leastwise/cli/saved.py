"""The commands that report on saved models: show, test, explain, evaluate, tabulate and export."""

import sys
from collections.abc import Callable
from typing import Any

from leastwise.cli.common import (
    Given,
    read_model,
    read_models,
    rows_for,
    say,
    say_fit,
    say_json,
    tell,
)
from leastwise.errors import listing
from leastwise.inference.questions.evaluation import evaluate
from leastwise.inference.questions.explanation import explain
from leastwise.inference.questions.wald import Coefficients
from leastwise.inference.results.record import Fit
from leastwise.inference.results.rows import given_rows
from leastwise.model import file
from leastwise.present import answers
from leastwise.present.text import Section, laid_out, safe


def run_show(given: Given) -> None:
    """The command that prints a saved model's summary, as its fit printed it."""
    say_fit(read_models(given), given.get("json", False), given.get("all", False))


def run_test(given: Given) -> None:
    """The command that tests hypotheses about a saved model."""
    fit = read_model(given)
    _answer(given, fit, Coefficients(fit).test(given["hypotheses"]), answers.of_test)


def run_explain(given: Given) -> None:
    """The command that ranks a saved model's columns by importance over the rows of a file."""
    fit = read_model(given)
    with rows_for(fit, given) as (table, runner):
        found = explain(fit, given_rows(fit, table, runner, labelled=False))
    _answer(given, fit, found, answers.of_explanation)


def run_evaluate(given: Given) -> None:
    """The command that measures a saved model's errors on a file that holds the target."""
    fit = read_model(given)
    with rows_for(fit, given) as (table, runner):
        rows = given_rows(fit, table, runner, labelled=True)
        found = evaluate(fit, rows, given.get("threshold"))
    _answer(given, fit, found, answers.of_evaluation)


def _answer(
    given: Given, fit: Fit, found: Any, worded: Callable[[Fit, Any], list[Section]]
) -> None:
    """A step that prints a result, as JSON or as the text that `worded` makes of it."""
    if given.get("json"):
        say_json(found)
    else:
        say(laid_out(worded(fit, found)))


def run_tabulate(given: Given) -> None:
    """The command that prints saved models side by side."""
    from leastwise.present.tabulation.formats import tabulated

    fits = {f"({at})": file.read(path) for at, path in enumerate(given["models"], 1)}
    text = tabulated(fits, to := given.get("to", "text"), given.get("keep"))
    if to == "text" or sys.stdout.isatty():
        say(safe(text, keep="\n"))
    else:
        sys.stdout.buffer.write(f"{text}\n".encode())  # a file is UTF-8, whatever the locale


def run_export(given: Given) -> None:
    """The command that prints a saved model's prediction as SQL."""
    from leastwise.present.sql.export import to_sql

    fit = file.read(given["model"])
    sql = to_sql(fit, given.get("dialect", "duckdb"), given.get("probability_of"))
    shown = safe(sql, keep="\n") if sys.stdout.isatty() else sql
    sys.stdout.buffer.write(f"{shown}\n".encode())  # SQL files are UTF-8, whatever the locale
    if fit.series and fit.series.lags:
        names = listing([f'"{lag.name}"' for lag in fit.series.lags])
        tell(f"The SQL reads each lag from a column that the query has to make: {names}.")
