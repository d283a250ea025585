"""The summary of a fit, for an 80-column terminal."""

from leastwise.present import quality, wording
from leastwise.present.cautions import GRAVE_HEADING, MINOR_HEADING, as_items, ranked
from leastwise.present.chart import loss_chart
from leastwise.present.coefficients import SHOW_ALL, coefficient_tables
from leastwise.present.equation import equation_lines, equations
from leastwise.present.text import Section, laid_out, table
from leastwise.present.working import working
from leastwise.results.record import Fit


def summary(fit: Fit, whole: bool = False, see_all: str = SHOW_ALL) -> str:
    """What `leastwise fit` prints. With `whole`, nothing is folded or merged."""
    result = fit.result
    terms, folded, notes = coefficient_tables(fit, whole, see_all=see_all)
    if terms and len(table(terms)) > len(terms):  # fewer digits leave more room for names
        terms, folded, notes = coefficient_tables(fit, whole, digits=3, see_all=see_all)
    grave, minor = ranked(result.findings, result, whole)
    none = "Findings: none"
    if result.diagnostics is None:
        none += "; the option diagnose also checks the residuals"
    verdict, (first, *others) = quality.verdict(fit), quality.metric_tables(fit)
    opening: list[Section] = [
        [wording.title(fit), *wording.setting(fit)],
        [str(verdict), first] if verdict else [first],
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
