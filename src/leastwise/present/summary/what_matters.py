"""The summary's sentences on the columns that matter most.

They need rows, so they are worded when the model is fitted, and are saved with it.
"""

from functools import partial

from msgspec.structs import replace

from leastwise.errors import counted, listing
from leastwise.inference.questions.absorbed import predicts_chances
from leastwise.inference.questions.answers import Driver, Explanation
from leastwise.inference.questions.explanation import leaders, twins
from leastwise.inference.questions.wald import Coefficients
from leastwise.inference.results.record import Fit
from leastwise.pipeline.fit import Outcome
from leastwise.pipeline.story import explanation_of_sample
from leastwise.present.questions.effects import ASSOCIATION, named_sentence, outcome, told_once
from leastwise.present.summary.quality import is_for_coefficients
from leastwise.present.text import p_value

_SENTENCES = 5
_CHANCE = 0.05  # the p-value from which an effect is not clear
_TOGETHER = 0.01  # the joint p-value under which columns that are each unclear matter together
_ROUNDING = 1e-9  # a standardised coefficient below this share of the greatest is rounding error
_MOST_TESTED = 300


def with_what_matters(found: Outcome) -> Fit:
    """The fit with those sentences, unless its coefficients are its answer or it has no column."""
    fit = found.fit
    if found.sample is None or is_for_coefficients(fit):
        return fit
    known = Coefficients(fit)
    if (explanation := explanation_of_sample(fit, found.sample, partial(_wanted, known))) is None:
        return fit
    return replace(fit, what_matters=_lines(known, explanation))


def _sorted_out(known: Coefficients, drivers: list[Driver]) -> tuple[list[Driver], ...]:
    """The drivers that have a clear effect, those that are separated, and the rest."""
    fit = known.fit
    greatest = max(abs(each.std_coef or 0.0) for each in fit.result.terms)
    clear, separated, unclear = list[Driver](), list[Driver](), list[Driver]()
    for driver in drivers:
        is_nil = _is_nil(known, driver, greatest)
        if not is_nil and _is_separated(fit, driver):
            separated.append(driver)
        elif (is_nil or _is_unclear(fit, driver)) and not _is_bound(fit, driver):
            unclear.append(driver)
        else:
            clear.append(driver)
    return clear, separated, unclear


def _wanted(known: Coefficients, drivers: list[Driver]) -> set[str]:
    """The columns that may get a sentence, and so need their effects."""
    first = leaders(_sorted_out(known, drivers)[0])[:_SENTENCES]
    return {name for each in first for name in (each.name, *each.repeats)}


def _lines(known: Coefficients, explanation: Explanation) -> list[str]:
    fit = known.fit
    drivers = told_once(explanation.columns)
    told, separated, unclear = _sorted_out(known, drivers)
    sentences = [f"- {named_sentence(fit, each)}" for each in told[:_SENTENCES]]
    lines = [_opening(fit, explanation, len(drivers) > 1), *sentences] if told else []
    if rest := told[_SENTENCES:]:
        lines.append(f"Then, in order: {_names(rest)}.")
    if separated:
        lines.append(f"No effect can be measured, because of separation: {_names(separated)}.")
    if unclear:
        lines.append(_of_unclear(known, unclear))
    if any("give or take" in each for each in sentences):
        return [*lines, f"Give or take is a 95% interval. {ASSOCIATION}"]
    return [*lines, ASSOCIATION] if told else lines


def _names(drivers: list[Driver]) -> str:
    return listing([each.name for each in drivers])


def _places(known: Coefficients, drivers: list[Driver]) -> list[int]:
    """The places of these columns' terms among the coefficients."""
    columns = {name for each in drivers for name in (each.name, *each.repeats)}
    return sorted({at for name in columns for at in known.names.group(name) or ()})


def _is_nil(known: Coefficients, driver: Driver, greatest: float) -> bool:
    """Whether a column's coefficients are all zero, but for rounding beside the `greatest`.

    Its importance cannot tell, since a sample may lack the few rows in which the column varies.
    """
    terms = known.fit.result.terms
    own = [abs(terms[at].std_coef or 0.0) for at in _places(known, [driver])]
    return bool(own) and max(own) <= _ROUNDING * greatest


def _is_bound(fit: Fit, driver: Driver) -> bool:
    """Whether a bound holds the column, which then gets a sentence that says so."""
    findings = fit.result.findings
    return any(each.code == "at-bound" and driver.name in each.columns for each in findings)


def _is_separated(fit: Fit, driver: Driver) -> bool:
    """Whether separation has left a column's coefficients with no finite best value."""
    if fit.result.solver.converged or driver.p_value is not None:
        return False
    return any(each.code == "separation" for each in fit.result.findings)


def _is_unclear(fit: Fit, driver: Driver) -> bool:
    """Whether a column's effect may be chance, or may be that of a column much like it."""
    return (driver.p_value or 0.0) >= _CHANCE or bool(twins(fit, driver))


def _of_unclear(known: Coefficients, unclear: list[Driver]) -> str:
    """The line on the columns with no clear effect, which says so if they matter together."""
    if all(each.p_value is None for each in unclear):
        return f"No effect in this model: {_names(unclear)}."
    fit = known.fit
    places = _places(known, unclear)
    together = known.p_value(places) if len(places) <= _MOST_TESTED else None
    if len(unclear) > 1 and together is not None and together < _TOGETHER:
        return (
            f"Together, {_names(unclear)} matter (p {p_value(together)}), but the rows cannot tell "
            "which of them does. Fewer columns would have clearer effects."
        )
    line = "No clear effect beside the others" if len(fit.design.inputs) > 1 else "No clear effect"
    line += f": {_names(unclear)}."
    if overlaps := [each for each in unclear if twins(fit, each)]:
        line += f" Other columns nearly repeat {_names(overlaps)}, which may hide an effect."
    return line


def _opening(fit: Fit, explanation: Explanation, has_several: bool) -> str:
    text = f"The change in {outcome(fit)}"
    if predicts_chances(fit):
        text += ", in percentage points"
    if has_several:
        text += ", with all else the same and the weightiest column first"
    if explanation.rows < fit.result.rows.used:
        text += f", over a sample of {counted(explanation.rows, 'row')}"
    return f"{text}:"
