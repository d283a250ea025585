"""The summary of a fit: what was fitted, how good it is, what matters, and what to beware of."""

from leastwise.inference.results.record import Fit
from leastwise.messages import for_python, option
from leastwise.present.cautions import as_items, ranked
from leastwise.present.python import with_keywords
from leastwise.present.questions.forecasts import backtest_verdict
from leastwise.present.summary import quality, wording
from leastwise.present.summary.coefficients import SHOW_ALL, SUMMARY_ALL, coefficient_tables
from leastwise.present.summary.equation import equation_lines, equations, is_short_sum
from leastwise.present.summary.event_study import event_notes, event_table
from leastwise.present.summary.random_effects import random_table, variance_lines
from leastwise.present.summary.working import loss_chart, working
from leastwise.present.text import Heading, Lines, Section, laid_out, table


def summary(fit: Fit, whole: bool = False, in_python: bool = False) -> str:
    """The text that `leastwise fit` prints, for an 80-column terminal."""
    return laid_out(sections(fit, whole, in_python))


def sections(fit: Fit, whole: bool, in_python: bool) -> list[Section]:
    """The sections of the summary.

    With `whole`, they have every statistic and check, and nothing is folded or merged. `in_python`
    has options spelt as keywords.
    """
    fit = with_keywords(fit) if in_python else fit
    result = fit.result
    see_all = SUMMARY_ALL if in_python else SHOW_ALL
    middle = [_how_good(fit, whole), _what_matters(fit, whole, see_all)]
    if quality.is_for_coefficients(fit):
        middle.reverse()
    chart = loss_chart({"": result.solver.history}) if result.solver.learning_rate else ""
    also = "" if in_python else ", or fit " + option("all", True)
    return [
        _what_was_fitted(fit, whole),
        [Lines(chart)] if chart else [],
        *middle[0],
        *middle[1],
        *_what_to_beware_of(fit, whole, in_python),
        [] if whole else ["Every statistic and check: " + see_all + also],
        *working(result.steps or []),
    ]


def _what_was_fitted(fit: Fit, whole: bool) -> Section:
    result = fit.result
    lines = [Heading(wording.title(fit)), *wording.setting(fit), *wording.selection(result)]
    if result.auto:
        lines += result.auto.choices
    if whole or result.solver.learning_rate or not result.solver.converged:
        lines.append(wording.solver_line(result))
    return lines


def _how_good(fit: Fit, whole: bool) -> list[Section]:
    result = fit.result
    verdicts = [each for each in (backtest_verdict(fit), quality.verdict(fit)) if each]
    opening = [Heading("How good it is"), *map(str, verdicts if whole else verdicts[:1])]
    opening += quality.trial_lines(result, after_verdict=not (whole or result.backtest))
    if verdicts and not verdicts[0].is_share:
        opening.append("The typical error is the RMSE, in which large misses count most.")
    if whole:
        return [opening, *([each] for each in quality.metric_tables(fit)), wording.statistics(fit)]
    if result.random:
        return [[*opening, *variance_lines(fit, result.random)]]
    if result.instruments:
        return [[*opening, *wording.instrument_lines(result)]]
    return [[*opening, *quality.headline(fit)]]


def _what_matters(fit: Fit, whole: bool, see_all: str) -> list[Section]:
    terms, folded, notes = coefficient_tables(fit, whole, see_all=see_all)
    if terms and len(table(terms)) > len(terms):  # fewer digits leave more room for names
        terms, folded, notes = coefficient_tables(fit, whole, digits=3, see_all=see_all)
    found: list[Section] = [fit.what_matters] if fit.what_matters else []
    if terms and not folded and (whole or is_short_sum(fit)):
        lines = (line for each in equations(fit) for line in equation_lines(each))
        found.append([Lines("\n".join(lines))])
    tables = [[each] for each in (terms, folded) if each] or [[]]
    found += [*tables[:-1], [*tables[-1], *notes]]
    for more, under in ((random_table(fit), []), (event_table(fit), event_notes(fit))):
        found += [[more, *under]] if more else []
    return [[Heading("What matters"), *found[0]], *found[1:]]


def _what_to_beware_of(fit: Fit, whole: bool, in_python: bool) -> list[Section]:
    result = fit.result
    grave, minor = ranked(result.findings, result, whole)
    heading = Heading("What to beware of")
    lines = as_items(heading, grave)
    if not grave:
        lines = [heading, "Nothing was found that may change the conclusion."]
    if result.diagnostics is None and not result.event_study:
        who = "leastwise.fit" if in_python else "A fit"
        line = (
            f"The residuals were not checked. {who} with "
            + option("diagnose", True)
            + " checks them"
        )
        lacks_words = fit.design.terms and not (
            fit.what_matters or quality.is_for_coefficients(fit)
        )
        line += ", and puts the effects into words." if lacks_words else "."
        lines.append(for_python(line) if in_python else line)
    lines += as_items("Also worth knowing:", minor)
    return [lines, *([each] for each in wording.diagnostic_tables(fit) if whole)]
