"""The summary of a fit for an 80-column terminal, with any loss chart and worked steps."""

import math
from collections.abc import Sequence

from leastwise.inference.results.record import Fit, Step
from leastwise.present import quality, wording
from leastwise.present.cautions import GRAVE_HEADING, MINOR_HEADING, as_items, ranked
from leastwise.present.coefficients import SHOW_ALL, coefficient_tables
from leastwise.present.equation import equation_lines, equations
from leastwise.present.forecasts import backtest_verdict
from leastwise.present.text import Section, laid_out, number, table

_STEP_COLUMNS = 6  # the columns of numbers that fit a terminal's line
_CHART_COLUMNS = 60
_CHART_ROWS = 8


def summary(fit: Fit, whole: bool = False, see_all: str = SHOW_ALL) -> str:
    """The text that `leastwise fit` prints. With `whole`, nothing is folded or merged."""
    result = fit.result
    terms, folded, notes = coefficient_tables(fit, whole, see_all=see_all)
    if terms and len(table(terms)) > len(terms):  # fewer digits leave more room for names
        terms, folded, notes = coefficient_tables(fit, whole, digits=3, see_all=see_all)
    grave, minor = ranked(result.findings, result, whole)
    none = "Findings: none"
    if result.diagnostics is None:
        none += "; the option diagnose also checks the residuals"
    verdict = quality.verdict(fit)
    first, *others = quality.metric_tables(fit)
    opening: list[Section] = [
        [wording.title(fit), *wording.setting(fit)],
        [*(str(each) for each in (backtest_verdict(fit), verdict) if each), first],
        others,
        quality.automatic_lines(result),
        as_items(GRAVE_HEADING, grave),
    ]
    written = [] if folded or not terms else equations(fit)
    tables = [[each] for each in (terms, folded) if each] or [[]]
    coefficients: list[Section] = [*tables[:-1], [*tables[-1], *notes]]
    closing: list[Section] = [
        *([each] for each in wording.diagnostic_tables(fit, whole)),
        as_items(MINOR_HEADING, minor) if result.findings else [none],
    ]
    texts = [
        laid_out(opening),
        "\n".join(line for each in written for line in equation_lines(each)),
        laid_out([*coefficients, wording.statistics(fit) + wording.method(result)]),
        "\n".join(loss_chart(result.solver.history) if result.solver.learning_rate else []),
        laid_out(closing),
        laid_out(working(result.steps or [])),
    ]
    return "\n\n".join(filter(None, texts))


def working(steps: list[Step]) -> list[Section]:
    """The worked steps of a fit, as a section for each."""
    return [_section(step) for step in steps]


def _section(step: Step) -> Section:
    """A step's sentences and then its table, which is cut into several if it is wide."""
    tables = []
    for start in range(0, len(step.columns), _STEP_COLUMNS):
        span = slice(start, start + _STEP_COLUMNS)
        rows = zip(step.rows, step.values, strict=True)
        cells = [[name, *(number(value, 6) for value in values[span])] for name, values in rows]
        tables.append([["", *step.columns[span]], *cells])
    return [*step.text, *tables]


def loss_chart(curve: Sequence[float]) -> list[str]:
    """The lines of a chart of loss against iteration, in characters, on logarithmic axes."""
    last = len(curve) - 1
    high = max(curve)
    low = max(min(curve), high * 1e-16)
    if last < 3 or not low < high:
        return []
    grid = [[" "] * _CHART_COLUMNS for _ in range(_CHART_ROWS)]
    for column in range(_CHART_COLUMNS):
        step = min((last + 1) ** (column / (_CHART_COLUMNS - 1)) - 1, last)
        before = curve[int(step)]
        after = curve[min(int(step) + 1, last)]
        loss = max(before, low) ** (1 - step % 1) * max(after, low) ** (step % 1)
        grid[round(math.log(high / loss) / math.log(high / low) * (_CHART_ROWS - 1))][column] = "*"
    labels = [number(high), *[""] * (_CHART_ROWS - 2), number(low)]
    lines = [
        f"{label:>11} |{''.join(row)}".rstrip() for label, row in zip(labels, grid, strict=True)
    ]
    axis = f"0{'iteration (log scale)':^{_CHART_COLUMNS - 8}}{last:>7,}"
    return ["Training loss", *lines, f"{'':>11} +{'-' * _CHART_COLUMNS}", f"{'':>13}{axis}"]
