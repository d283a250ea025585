"""leastwise test, explain and evaluate"""

from collections.abc import Callable
from typing import Any

from leastwise.cli.common import Given, read_model, rows_for, say, say_json
from leastwise.present import answers
from leastwise.present.text import Section, laid_out
from leastwise.questions.evaluation import evaluate
from leastwise.questions.explanation import explain
from leastwise.questions.wald import Coefficients
from leastwise.results.record import Fit
from leastwise.results.rows import given_rows


def run_test(given: Given) -> None:
    """Test hypotheses about a saved model."""
    fit = read_model(given)
    _answer(given, fit, Coefficients(fit).test(given["hypotheses"]), answers.of_test)


def run_explain(given: Given) -> None:
    """Rank a saved model's columns over the rows of a file."""
    fit = read_model(given)
    with rows_for(fit, given) as (table, runner):
        found = explain(fit, given_rows(fit, table, runner, labelled=False))
    _answer(given, fit, found, answers.of_explanation)


def run_evaluate(given: Given) -> None:
    """Measure a saved model's errors on a file that holds the target."""
    fit = read_model(given)
    with rows_for(fit, given) as (table, runner):
        rows = given_rows(fit, table, runner, labelled=True)
        found = evaluate(fit, rows, given.get("threshold"))
    _answer(given, fit, found, answers.of_evaluation)


def _answer(
    given: Given, fit: Fit, found: Any, worded: Callable[[Fit, Any], list[Section]]
) -> None:
    if given.get("json"):
        say_json(found)
    else:
        say(laid_out(worded(fit, found)))
