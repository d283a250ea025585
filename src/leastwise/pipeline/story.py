"""All that a report learns from rows, beyond the fit itself."""

from typing import NamedTuple

from leastwise.diagnostics.residuals import Points
from leastwise.passes.execution.runner import Runner
from leastwise.pipeline.revisit import revisit
from leastwise.questions.answers import Driver, Evaluation, Explanation
from leastwise.questions.evaluation import evaluate
from leastwise.questions.explanation import NothingVariesError, explain, twins
from leastwise.questions.profiles import Profile, profiles
from leastwise.results.record import Fit
from leastwise.results.rows import given_rows
from leastwise.tables.table import Table

_CURVES = 6
_LEAST_IMPORTANCE = 1e-6  # of the greatest. A curve of less would show only rounding.
_MOST_COLUMNS = 1000  # past this, to explain each would take longer than the fit


class Story(NamedTuple):
    """Without rows, it is the fit alone."""

    fit: Fit
    points: Points | None = None
    explanation: Explanation | None = None
    curves: tuple[tuple[Driver, Profile], ...] = ()
    evaluation: Evaluation | None = None  # of rows that were given later


def of_training(fit: Fit, points: Points | None, table: Table, runner: Runner) -> Story:
    """For a fit that was just made and diagnosed on this table."""
    if not fit.design.terms or len(fit.design.inputs) > _MOST_COLUMNS:
        return Story(fit, points)
    rows = given_rows(fit, table, runner, labelled=False)
    try:
        found = explain(fit, rows)
    except NothingVariesError:
        return Story(fit, points)
    least = _LEAST_IMPORTANCE * found.columns[0].importance
    told = (each for each in found.columns if each.importance > least and each.claims)
    clear = [each for each in told if not twins(fit, each)][:_CURVES]
    curves = zip(clear, profiles(fit, rows, [each.name for each in clear]), strict=True)
    return Story(fit, points, found, tuple(each for each in curves if each[1].curves))


def of_later_rows(fit: Fit, table: Table, runner: Runner) -> Story:
    """With those rows' own errors and checks."""
    evaluation = evaluate(fit, given_rows(fit, table, runner, labelled=True))
    return of_training(*revisit(fit, table, runner), table, runner)._replace(evaluation=evaluation)
