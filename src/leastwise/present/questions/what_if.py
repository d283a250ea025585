"""The answer for one case: its record for --json, and its words."""

import math
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from leastwise.design.design import Input
from leastwise.errors import counted, did_you_mean, listing, quoted
from leastwise.inference.questions.absorbed import predicts_chances
from leastwise.inference.questions.contribution import ANY_OTHER
from leastwise.inference.questions.what_if import Case, out_of_step, settable
from leastwise.inference.results.extrapolation import far_future
from leastwise.inference.results.prediction import EXTRAPOLATED, SEPARATED
from leastwise.inference.results.reasons import BASE, reason_keys, sums_of
from leastwise.inference.results.record import Fit
from leastwise.present.questions.effects import ASSOCIATION, outcome
from leastwise.present.summary import quality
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


def sections_of(fit: Fit, case: Case, found: dict[str, Any], cautions: list[str]) -> list[Section]:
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
    sections: list[Section] = [[*head, *cautions]]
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


def cautions_of(fit: Fit, case: Case, found: dict[str, Any]) -> list[str]:
    """A sentence for each reason to doubt the answer for a case."""
    kind, _, column = found["status"].partition(": ")
    lines = list(_unknown_levels(fit, found["given"]))
    if kind == EXTRAPOLATED:
        lines.append(f"{column} is outside what the model learned from, so this is a guess.")
    elif kind == SEPARATED:
        lines.append(f"all rows like this in {column} had one outcome, so this is too sure.")
    elif fit.scatter and fit.scatter.from_zero and found["prediction"] < 0:
        lines.append("no past case was below zero, so the model does not suit this one.")
    else:
        lines += [
            f"{name} is well past the rows that the model learned from. This takes their trend to "
            "go on, and any range leaves out the risk that it does not."
            for at, name in enumerate(fit.design.numeric_inputs)
            if name in found["given"] and case.block.numbers(name)[0] > far_future(fit, at)
        ]
    for name, tied in list(out_of_step(fit, case, found["given"]).items())[:1]:
        lines.append(
            f"{name} goes closely with {listing(tied, 4)} in the training rows, so this value "
            f"does not suit what is assumed for {'that' if len(tied) == 1 else 'those'}. Set "
            f"{'it' if len(tied) == 1 else 'them'} too."
        )
    return [f"Beware: {line}" for line in lines]


def _unknown_levels(fit: Fit, given: dict[str, Any]) -> Iterator[str]:
    """The words for each given level that the model takes as one of the rest."""
    for each in fit.design.inputs:
        level = given.get(each.name)
        if each.pools and each.levels and level is not None and as_text(level) not in each.levels:
            yield (
                f"the model does not know {quoted(as_text(level))} as a level of {each.name}, so "
                f"it takes an average.{did_you_mean(as_text(level), each.levels)}"
            )


def _reasons(fit: Fit, case: Case, found: dict[str, Any], at: int, digits: int) -> list[Section]:
    """The table of the largest changes from the average row, and the other assumed values."""
    changes = {name: float(case.changes[key][at]) for name, key in reason_keys(fit).items()}
    ranked = sorted(changes, key=lambda name: -abs(changes[name]))
    hidden = [name for name in ranked if name in found["assumed"]][_MOST_ASSUMED:]
    values = {name: _shown(each) for name, each in (found["given"] | found["assumed"]).items()}
    word = "typical" if fit.typical else "assumed"
    named = [name for name, value in found["assumed"].items() if value != ANY_OTHER]
    lines = [
        (f"{name} = {values[name]}" + f" ({word})" * (name in named), changes[name])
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
        is_lost = not amount and abs(unit * change) > 10.0 ** (-places - 9)
        table.append([words, "about 0" if is_lost else "+" * (amount > 0) + text])
    start = f"An average case gets {figure_of(fit, case.start[at], digits)}. From there:"
    rest = [f"{n} = {values[n]}" for n in found["assumed"] if n in hidden or n not in changes]
    notes = (
        [f"Also {'taken as ' if fit.typical else ''}{word}: {listing(rest, _MOST_LISTED)}."]
        if rest
        else []
    )
    return [[start, table], [*notes, ASSOCIATION]] if lines else []


def _shown(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else as_text(value) or "(missing)"
