"""The summary's sentences on the columns that matter most.

They need rows, so they are worded when the model is fitted, and are saved with it.
"""

from msgspec.structs import replace

from leastwise.errors import counted, listing
from leastwise.inference.questions.absorbed import predicts_chances
from leastwise.inference.questions.answers import Driver, Explanation
from leastwise.inference.questions.explanation import twins
from leastwise.inference.results.record import Fit
from leastwise.pipeline.fit import Outcome
from leastwise.pipeline.story import explanation_of_sample
from leastwise.present.questions.effects import ASSOCIATION, named_sentence, outcome, told_once
from leastwise.present.summary.quality import is_for_coefficients

_SENTENCES = 5
_CHANCE = 0.05  # the p-value from which an effect is not clear


def with_what_matters(found: Outcome) -> Fit:
    """The fit with those sentences, unless its coefficients are its answer or it has no column."""
    fit = found.fit
    if found.sample is None or is_for_coefficients(fit):
        return fit
    if (explanation := explanation_of_sample(fit, found.sample)) is None:
        return fit
    return replace(fit, what_matters=_lines(fit, explanation))


def _lines(fit: Fit, explanation: Explanation) -> list[str]:
    drivers = told_once(explanation.columns)
    unclear = [each for each in drivers if _is_unclear(fit, each)]
    told = [each for each in drivers if each not in unclear]
    lines = []
    if told:
        lines.append(_opening(fit, explanation))
        lines += [f"- {named_sentence(fit, each)}" for each in told[:_SENTENCES]]
    if rest := [each.name for each in told[_SENTENCES:]]:
        lines.append(f"Then, in order: {listing(rest)}.")
    if unclear:
        what = "No effect in this model" if unclear[0].p_value is None else "No clear effect"
        lines.append(f"{what}: {listing([each.name for each in unclear])}.")
    return [*lines, ASSOCIATION] if told else lines


def _is_unclear(fit: Fit, driver: Driver) -> bool:
    """Whether a column's effect may be chance or, where there is no test, is nil.

    A column that hides behind another, or that a bound holds, gets a sentence that says so.
    """
    findings = (each for each in fit.result.findings if each.code == "at-bound")
    if twins(fit, driver) or any(driver.name in each.columns for each in findings):
        return False
    if driver.p_value is None:
        return not driver.importance and fit.result.penalty != "none"
    return driver.p_value >= _CHANCE


def _opening(fit: Fit, explanation: Explanation) -> str:
    text = f"The change in {outcome(fit)}"
    if predicts_chances(fit):
        text += ", in percentage points"
    if len(explanation.columns) > 1:
        text += ", with all else the same and the weightiest column first"
    if explanation.rows < fit.result.rows.used:
        text += f", over a sample of {counted(explanation.rows, 'row')}"
    return f"{text}:"
