"""The answer for one case: its record for --json, and its words."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from leastwise.design.design import Input
from leastwise.errors import counted, listing
from leastwise.inference.questions.absorbed import predicts_chances
from leastwise.inference.questions.what_if import Case, settable
from leastwise.inference.results.prediction import EXTRAPOLATED, SEPARATED
from leastwise.inference.results.reasons import BASE, reason_keys, sums_of
from leastwise.inference.results.record import Fit
from leastwise.present import quality
from leastwise.present.effects import ASSOCIATION, outcome
from leastwise.present.text import Cells, Section, rounded
from leastwise.present.values import as_text, typed_values
from leastwise.tables.table import Labels

_MOST_ASSUMED = 8  # in the table of reasons
_MOST_LISTED = 40  # after it


def _value(case: Case, column: Input) -> Any:
    """The case's value of a column, as JSON can hold it."""
    cells = case.block.columns[column.name]
    if not isinstance(cells, Labels):
        cells = case.block.on_clock(column.name)
    [value] = typed_values(cells, column.form)
    return as_text(value) if column.form == "date" and value is not None else value


def record_of(fit: Fit, case: Case, assumed: Collection[str]) -> dict[str, Any]:
    """The object that `leastwise predict --set --json` prints."""
    scored = case.scored
    classes = fit.result.classes or ()
    assert scored.why is not None

    def figure(values: Any, names: tuple[str, ...]) -> Any:
        numbers = [each if math.isfinite(each) else None for each in np.ravel(values).tolist()]
        return dict(zip(names, numbers, strict=True)) if names else numbers[0]

    prediction, lower, upper = [*(figure(each, classes) for each in scored.values), None, None][:3]
    values = {name: _value(case, column) for name, column in settable(fit).items()}
    return {
        "prediction": prediction,
        "lower": lower,
        "upper": upper,
        "level": case.interval.coverage if case.interval else None,
        "status": scored.reasons[scored.status[0]],
        "why": {name: figure(each, sums_of(fit)) for name, each in scored.why.items()},
        "given": {name: value for name, value in values.items() if name not in assumed},
        "assumed": {name: value for name, value in values.items() if name in assumed},
    }


def figure_of(fit: Fit, value: float, digits: int = 3) -> str:
    """A prediction or a bound as a sentence would have it. A chance never rounds to certainty."""
    if not predicts_chances(fit):
        return rounded(value, digits) if math.isfinite(value) else "no limit"
    if 0 < min(value, 1 - value) < 0.001:
        return "under 0.1%" if value < 0.5 else "over 99.9%"
    return f"{value:.1%}"


def range_words(fit: Fit, level: float) -> str:
    """The words that lead the two ends of a range."""
    if predicts_chances(fit):
        return f"It is {100 * level:g}% sure to be from"
    return f"About {100 * level:g}% of such cases are from"


def sections_of(fit: Fit, case: Case, found: dict[str, Any]) -> list[Section]:
    """The sections that `leastwise predict --set` prints."""
    value, *ends = (np.ravel(each) for each in case.scored.values)
    at = int(value.argmax())
    classes = fit.result.classes or ()
    subject = (
        f"the chance that {quality.own_name(fit)} is {classes[at]}" if classes else outcome(fit)
    )
    moves = [abs(each[at]) for each in case.changes.values()]
    digits = _digits(value[at], (ends[1][at] - ends[0][at]) if ends else max(moves))
    head: list[str | Cells] = [f"Prediction of {subject}: {figure_of(fit, value[at], digits)}"]
    if ends and not np.isnan(ends[0][at]):
        low, high = (figure_of(fit, each[at], digits) for each in ends)
        head.append(f"{range_words(fit, found['level'])} {low} to {high}.")
    chances = [
        [name, *(figure_of(fit, e[k]) for e in (value, *ends))] for k, name in enumerate(classes)
    ]
    sections: list[Section] = [[*head, *cautions_of(found["status"])]]
    if chances:
        sections.append([[["Class", "Chance", "From", "To"][: 2 + len(ends)], *chances]])
    if np.isfinite(moves).all():
        sections += _reasons(fit, case, found, at, digits)
    return sections


def _digits(value: float, spread: float) -> int:
    """Enough significant digits to show a spread beside a value."""
    if not (value and 0 < spread < math.inf):
        return 4
    return int(np.clip(3 + math.log10(abs(value) / spread), 3, 12))


def cautions_of(status: str) -> list[str]:
    """A sentence for a status other than ok."""
    kind, _, column = status.partition(": ")
    if kind == EXTRAPOLATED:
        return [f"Beware: {column} is outside what the model learned from, so this is a guess."]
    if kind == SEPARATED:
        return [f"Beware: all rows like this in {column} had one outcome, so this is too sure."]
    return []


def _reasons(fit: Fit, case: Case, found: dict[str, Any], at: int, digits: int) -> list[Section]:
    """The table of the largest changes from the average row, and the other assumed values."""
    changes = {name: float(case.changes[key][at]) for name, key in reason_keys(fit).items()}
    ranked = sorted(changes, key=lambda name: -abs(changes[name]))
    hidden = [name for name in ranked if name in found["assumed"]][_MOST_ASSUMED:]
    values = {name: _shown(each) for name, each in (found["given"] | found["assumed"]).items()}
    lines = [
        (f"{name} = {values[name]}" + " (typical)" * (name in found["assumed"]), changes[name])
        for name in ranked
        if name not in hidden
    ]
    if hidden:
        lines.append((counted(len(hidden), "other column"), sum(map(changes.__getitem__, hidden))))
    if cut := float(case.changes[BASE][at]):
        lines.append(("Held within the range of past cases", cut))
    unit = 100 if predicts_chances(fit) else 1
    places = 2 - math.floor(
        math.log10(unit * max((abs(each) for _, each in lines), default=0) or 1)
    )
    table = [["Why", "Points" if unit > 1 else "Change"]]
    for words, change in lines:
        amount = round(unit * change, places) + 0.0
        text = f"{amount:,.{max(places, 0)}f}" if abs(places) < 7 else rounded(amount)
        table.append([words, "+" * (amount > 0) + text])
    start = f"An average case gets {figure_of(fit, case.start[at], digits)}. From there:"
    rest = [f"{n} = {values[n]}" for n in found["assumed"] if n in hidden or n not in changes]
    notes = [f"Also taken as typical: {listing(rest, _MOST_LISTED)}."] if rest else []
    return [[start, table], [*notes, ASSOCIATION]] if lines else []


def _shown(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else as_text(value) or "(missing)"
