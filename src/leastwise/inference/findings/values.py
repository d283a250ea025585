"""Findings about values that are probably not what they were taken for.

Examples are numbers read as levels, dates in the wrong century, and an exposure that a formula
gives as an offset without its log.
"""

import time
from collections.abc import Iterator

import numpy as np

from leastwise.design.expression import Variable
from leastwise.design.parsing.tokens import in_formula
from leastwise.design.spec.model_spec import ModelSpec
from leastwise.errors import DataError, listing, quoted
from leastwise.fitting.optimum import Fitted
from leastwise.fitting.sample.model_matrix import ModelMatrix
from leastwise.inference.findings.instruments import endogenous_finding
from leastwise.inference.findings.missing_codes import markers_option, missing_code_finding
from leastwise.inference.findings.repeats import repeated_files_finding
from leastwise.inference.results.record import Finding
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.tables.cells.formats import SAMPLE_ROWS
from leastwise.tables.cells.numerals import is_number

_NUMERIC_LEVELS = 5
_NUMERIC_SHARE = 0.8
_TIME_NAMES = ("year", "month", "week", "day", "date", "time", "period")
_WIDEST_LOGS = 25  # offsets with a wider range are no logs: no exposures differ by e^25
_CLEARLY_BETTER = 10  # a gain in log-likelihood, divided by the dispersion


def value_findings(spec: ModelSpec, matrix: ModelMatrix) -> Iterator[Finding]:
    """The findings about suspect values.

    They cover faults that would stop a fit but were allowed, numbers taken for levels, dates in the
    future, and rows that run from newest to oldest.
    """
    yield from filter(
        None, [missing_code_finding(matrix, spec.family), endogenous_finding(matrix.frame)]
    )
    if "repeated-rows" in spec.allowed:
        table = matrix.frame.dataset.table
        found = repeated_files_finding(table, matrix.counts.ends, matrix.frame.plan.request)
        yield from filter(None, [found])
    yield from _second_tables(matrix)
    yield from _numbers_as_levels(matrix)
    yield from _next_century(matrix)
    if spec.split.ordered and matrix.frame.split is not None:
        yield from _newest_first(matrix)


def _second_tables(matrix: ModelMatrix) -> Iterator[Finding]:
    """The finding that a file holds a second table below its first."""
    if starts := matrix.counts.second_tables:
        more = f", and {len(starts) - 1:,} more after it" if len(starts) > 1 else ""
        yield Finding(
            "second-table",
            [],
            f"A second table starts at {matrix.frame.dataset.locate(*starts[0])}{more}. All rows "
            "were fitted as one table, column by column. If they are of different kinds, put each "
            "table in a file of its own.",
        )


def _numbers_as_levels(matrix: ModelMatrix) -> Iterator[Finding]:
    """A finding for each column that was taken as categories, though most levels are numbers."""
    for name in matrix.frame.plan.guessed:
        levels = matrix.frame.whole.levels[name]
        if len(levels) <= _NUMERIC_LEVELS or not is_number(sorted(levels)[len(levels) // 2]):
            continue
        words = sorted(level for level in levels if not is_number(level))
        if words and len(levels) - len(words) >= _NUMERIC_SHARE * len(levels):
            yield Finding(
                "reading",
                [name],
                f"{name} was taken as categories, although all its levels but "
                f"{listing(list(map(quoted, words)), 3)} are numbers. If those mean 'missing', add "
                + markers_option(matrix, words[:5])
                + ".",
            )


def _next_century(matrix: ModelMatrix) -> Iterator[Finding]:
    """A finding for each column whose two-digit years were read as dates in the future."""
    today = time.time() / 86_400
    for each in () if matrix.frame.plan.matrix else matrix.layout.design.inputs:
        if each.notation and "%y" in each.notation.date_format:
            if (latest := matrix.extremes.of(each.name)[1]) > today + 1:
                yield Finding(
                    "reading",
                    [each.name],
                    f"{each.name} has dates as late as {np.datetime64(int(latest), 'D')}, since "
                    "the years 00 to 68 are read as 2000 to 2068. If they lie in the past, write "
                    "the years with four digits.",
                )


def _newest_first(matrix: ModelMatrix) -> Iterator[Finding]:
    """The finding that the rows run from newest to oldest.

    Any column of dates can show that, even one that the model does not use.
    """
    table = matrix.frame.dataset.table
    for name in table.names:
        try:
            form = table.glance(name)
            if form != "date" and not (form == "number" and name.casefold() in _TIME_NAMES):
                continue
            blocks = table.leading_blocks({name: form}, SAMPLE_ROWS)
        except DataError:
            continue  # a column that cannot be read shows nothing
        values = np.concatenate([block.numbers(name) for block in blocks])
        steps = np.diff(values[~np.isnan(values)])
        if (steps <= 0).all() and np.count_nonzero(steps) >= 3:
            yield Finding(
                "reading",
                [name],
                f"By {name}, the rows run from newest to oldest, so "
                + option("split", "ordered")
                + " tests on earlier rows than it trains on. Sort them with the oldest first.",
            )
            return


def offset_findings(fitted: Fitted) -> Iterator[Finding]:
    """A finding for each offset that looks like an exposure without its log.

    Only a bare column under a log link is judged, on the leading rows.
    """
    design = fitted.sample.design
    names = [e.expression.name for e in design.offsets if isinstance(e.expression, Variable)]
    if not names or not fitted.family.link.multiplicative:
        return
    batches = fitted.sample.rows.leading(SAMPLE_ROWS)
    y = np.concatenate([batch.y for batch in batches])
    for name in names:
        values = np.concatenate([batch.block.numbers(name) for batch in batches])
        if values.min() > 0 and (np.ptp(values) > _WIDEST_LOGS or _log_is_better(y, values)):
            column = in_formula(name)
            yield Finding(
                "offset",
                [name],
                f"offset({column}) multiplies the mean by exp({column}), and {name} runs from "
                f"{values.min():.6g} to {values.max():.6g}, like an exposure and not its log. For "
                f"a rate per unit of it, write offset(log({column})), or replace the offset by "
                + option("exposure", name)
                + ".",
            )


def _log_is_better(y: Array, values: Array) -> bool:
    """Whether y is clearly nearer in proportion to the values than to their exponentials.

    Each is judged by the Poisson quasi-likelihood of one common rate, sum(y log(share)).
    """
    if len(y) < 3 or not y.sum() > 0:
        return False
    logged, raw = (each / each.sum() for each in (values, np.exp(values - values.max())))
    mean = y.sum() * logged
    dispersion = np.sum((y - mean) ** 2 / mean) / (len(y) - 1)
    return bool(y @ np.log(logged / raw) > _CLEARLY_BETTER * dispersion)
