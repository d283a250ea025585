"""The commands that report on saved models: show, test, explain, evaluate, tabulate and export."""

import sys

from leastwise.cli.common import (
    Given,
    check_apart,
    read_model,
    read_models,
    rows_for,
    say,
    say_answer,
    say_fit,
    tell,
    write_figure,
)
from leastwise.errors import UsageError, listing
from leastwise.inference.questions.evaluation import evaluate
from leastwise.inference.questions.explanation import explain
from leastwise.inference.questions.wald import Coefficients
from leastwise.inference.results.record import Fit
from leastwise.inference.results.rows import given_rows
from leastwise.model import file
from leastwise.present.questions import answers
from leastwise.present.text import safe


def run_show(given: Given) -> None:
    """The command that prints a saved model's summary, as its fit printed it."""
    found = read_models(given)
    if (path := given.get("plot")) is not None:
        from leastwise.present.plots.figures import main_figure

        if not isinstance(found, Fit):
            raise UsageError("--plot takes one model. fit --report draws many.")
        write_figure(main_figure(found), path, [given["model"]])
    say_fit(found, given.get("json", False), given.get("all", False))


def run_test(given: Given) -> None:
    """The command that tests hypotheses about a saved model."""
    fit = read_model(given)
    hypotheses = [each.strip() for each in given["hypotheses"]]
    say_answer(given, fit, Coefficients(fit).test(hypotheses), answers.of_test)


def run_explain(given: Given) -> None:
    """The command that ranks a saved model's columns by importance over the rows of a file."""
    fit = read_model(given)
    with rows_for(fit, given) as (table, runner):
        found = explain(fit, given_rows(fit, table, runner, labelled=False))
    say_answer(given, fit, found, answers.of_explanation)


def run_evaluate(given: Given) -> None:
    """The command that measures a saved model's errors on a file that holds the target."""
    fit = read_model(given)
    with rows_for(fit, given) as (table, runner):
        rows = given_rows(fit, table, runner, labelled=True)
        found = evaluate(fit, rows, given.get("threshold"))
    say_answer(given, fit, found, answers.of_evaluation)


def run_tabulate(given: Given) -> None:
    """The command that prints saved models side by side, or writes their table to a file."""
    from leastwise.model.tabulating import write_table
    from leastwise.present.tabulation.formats import tabulated
    from leastwise.present.tabulation.style import Style

    fits = {f"({at})": file.read(path) for at, path in enumerate(given["models"], 1)}
    style = Style.of(**{name: given[name] for name in Style._fields if name in given})
    if (path := given.get("output")) is not None:
        check_apart([path], given["models"])
        write_table(fits, style, given.get("to"), path)
        return
    text = tabulated(fits, style, to := given.get("to", "text"))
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
