"""What a report learns from rows beyond the fit itself: drivers, curves, errors and diagnostics.

The rows are either the training rows, or rows that are given later to a saved fit.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from leastwise.design.design import Design
from leastwise.design.priors import is_smooth
from leastwise.design.spec.model_spec import RowSpec
from leastwise.errors import LeastwiseError
from leastwise.inference.diagnostics.checks import check_residuals
from leastwise.inference.diagnostics.classes import check_each_class
from leastwise.inference.diagnostics.residuals import Points
from leastwise.inference.findings.remedies import Remedies
from leastwise.inference.findings.residuals import CODES, residual_findings
from leastwise.inference.forecasting.forecast import Forecast, forecast, given_periods, past_of
from leastwise.inference.forecasting.recursion import series_for_forecasts
from leastwise.inference.questions.answers import Driver, Evaluation, Explanation, Threshold
from leastwise.inference.questions.classes import thresholds_on
from leastwise.inference.questions.evaluation import evaluate
from leastwise.inference.questions.explanation import (
    NothingVariesError,
    Wanted,
    explain,
    leaders,
    twins,
)
from leastwise.inference.questions.profiles import Profile, profiles
from leastwise.inference.results.record import Fit
from leastwise.inference.results.rows import encoded_rows, given_rows
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import BatchReader, most_rows
from leastwise.passes.dataset import Dataset
from leastwise.passes.execution.runner import Runner
from leastwise.passes.execution.running import running
from leastwise.passes.row_filter import RowFilter
from leastwise.tables.memory.one_block import OneBlock
from leastwise.tables.table import Block, Table

_CURVES = 6
_COVERAGE = 0.9  # of a forecast's interval
_PAST = 10  # horizons of the past that go with a forecast
_PAST_CELLS = 10_000_000
_LEAST_IMPORTANCE = 1e-6  # relative to the greatest; below it, a curve shows only rounding error
_MOST_COLUMNS = 1000  # past this, explaining every column would take longer than the fit


class Outlook(NamedTuple):
    """The forecast of a series, and its actual values up to then, as units by periods."""

    forecast: Forecast
    times: Array
    past: Array


class Story(NamedTuple):
    """A fit with all that a report shows of it. Without rows, only `fit` is set."""

    fit: Fit
    points: Points | None = None
    explanation: Explanation | None = None
    curves: tuple[tuple[Driver, Profile], ...] = ()
    evaluation: Evaluation | None = None  # of rows that were given later
    outlook: Outlook | None = None  # of a series
    thresholds: tuple[Threshold, ...] = ()  # of two classes, on the rows that the story is of


def outlook_of(fit: Fit, given: Block | None) -> Outlook:
    """The outlook from the end of the given rows, or of the training rows, for one season."""
    ahead = series_for_forecasts(fit).calendar.horizon
    found = forecast(fit, ahead, given, _COVERAGE)
    return Outlook(found, *past_of(fit, given, min(_PAST * ahead, _PAST_CELLS // len(found.times))))


def with_outlook(story: Story, table: Table | None, runner: Runner | None) -> Story:
    """The story with the forecast of a series, if the model and the rows can make one."""
    if not story.fit.series:
        return story
    try:
        given = given_periods(story.fit, table, runner) if table and runner else None
        return story._replace(outlook=outlook_of(story.fit, given))
    except LeastwiseError:
        return story


def of_training(fit: Fit, points: Points | None, table: Table, runner: Runner) -> Story:
    """The story of a fit that was just made and diagnosed on this table."""
    story = with_outlook(_with_drivers(fit, points, table, runner), table, runner)
    if fit.result.positive_class is None:
        return story
    return story._replace(
        thresholds=tuple(thresholds_on(fit, given_rows(fit, table, runner, True)))
    )


def _with_drivers(fit: Fit, points: Points | None, table: Table, runner: Runner) -> Story:
    if not fit.design.terms or len(fit.design.inputs) > _MOST_COLUMNS:
        return Story(fit, points)
    rows = given_rows(fit, table, runner, labelled=False)
    try:
        found = explain(fit, rows)
    except NothingVariesError:
        return Story(fit, points)
    least = _LEAST_IMPORTANCE * found.columns[0].importance
    told = (each for each in leaders(found.columns) if each.importance > least and each.claims)
    clear = [each for each in told if not twins(fit, each)][:_CURVES]
    curves = zip(clear, profiles(fit, rows, [each.name for each in clear]), strict=True)
    return Story(fit, points, found, tuple(each for each in curves if each[1].curves))


def explanation_of_sample(fit: Fit, sample: Block, wanted: Wanted) -> Explanation | None:
    """The explanation over a sample of the training rows; None if there is nothing to explain."""
    design = fit.design
    if not design.terms or len(design.inputs) > _MOST_COLUMNS:
        return None
    rules = RowFilter({}, frozenset(), {}, design.weights, RowSpec("impute", True))
    reader = BatchReader(rules, filters=False, height=most_rows(design))
    with running(threads=1) as runner:
        try:
            rows = Dataset(OneBlock(_with_gaps(design, sample)), runner, reader)
            return explain(fit, rows, wanted)
        except NothingVariesError:
            return None


def _with_gaps(design: Design, block: Block) -> Block:
    """The block with a gap again in each number that is marked as missing."""
    marks = (each for each in design.derived if each.derived and each.derived[0] == "missing")
    sources = {each.derived[1]: block.numbers(each.name) for each in marks if each.derived}
    return block.replacing(
        {name: np.where(mark, np.nan, block.numbers(name)) for name, mark in sources.items()}
    )


def of_later_rows(fit: Fit, table: Table, runner: Runner) -> Story:
    """The story of a saved fit on new labelled rows, with their errors and residual checks."""
    evaluation = evaluate(fit, given_rows(fit, table, runner, labelled=True))
    return of_training(*revisit(fit, table, runner), table, runner)._replace(evaluation=evaluation)


def revisit(fit: Fit, table: Table, runner: Runner) -> tuple[Fit, Points]:
    """A copy of the fit with these rows' diagnostics, and a sample of the rows to plot.

    Rows that the fit cannot score are skipped.
    """
    result = fit.result
    check = partial(
        check_residuals,
        fit.design,
        training_rows=result.rows.used,
        precise=result.solver.precision == "double-double",
        has_leverage=result.penalty == "none"
        and not (result.auto or result.random or result.event_study)
        and not any(map(is_smooth, fit.design.terms)),  # whose smoothing is not saved
    )
    checked = check_each_class(check, fit.estimate, encoded_rows(fit, table, runner))
    findings = [finding for finding in result.findings if finding.code not in CODES]
    findings += residual_findings(fit, checked, Remedies())
    name = table.short_name(table.name)
    notes = [*result.notes, f"Residual checks and plots are of the rows given later: {name}"]
    result = replace(result, findings=findings, notes=notes, diagnostics=checked.diagnostics)
    return replace(fit, result=result), checked.points
