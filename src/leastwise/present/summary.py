"""The summary of a fit for an 80-column terminal, with any loss chart and worked steps."""

from leastwise.inference.results.record import Fit
from leastwise.present import quality, wording
from leastwise.present.cautions import GRAVE_HEADING, MINOR_HEADING, as_items, ranked
from leastwise.present.coefficients import SHOW_ALL, coefficient_tables
from leastwise.present.equation import equation_lines, equations
from leastwise.present.event_study import event_notes, event_table
from leastwise.present.forecasts import backtest_verdict
from leastwise.present.random_effects import random_table
from leastwise.present.text import Section, laid_out, table
from leastwise.present.working import loss_chart, working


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
    for more, lines in ((random_table(fit), []), (event_table(fit), event_notes(fit))):
        coefficients += [[more, *lines]] if more else []
    closing: list[Section] = [
        *([each] for each in wording.diagnostic_tables(fit, whole)),
        as_items(MINOR_HEADING, minor) if result.findings else [none],
    ]
    texts = [
        laid_out(opening),
        "\n".join(line for each in written for line in equation_lines(each)),
        laid_out([*coefficients, wording.statistics(fit) + wording.method(result)]),
        loss_chart({"": result.solver.history}) if result.solver.learning_rate else "",
        laid_out(closing),
        laid_out(working(result.steps or [])),
    ]
    return "\n\n".join(filter(None, texts))
