"""The lines that report what a fit chose, in the order in which the printed summary shows them.

Most come from the module that makes the choice. Two are worded here, because their choices are made
in other packages: how columns are read (`design.forms`), and how the slopes of a logistic model
with absorbed effects are corrected for bias (`fitting.effects.short_groups`).
"""

from leastwise.design.spec.model_spec import ModelSpec
from leastwise.errors import listing
from leastwise.fitting.optimum import Fitted
from leastwise.inference.results.record import Choice
from leastwise.messages import option
from leastwise.passes.model_frame import ModelFrame
from leastwise.pipeline.choices.family import family_choices
from leastwise.pipeline.choices.gaps import gap_choices
from leastwise.pipeline.choices.mean import mean_choices
from leastwise.pipeline.choices.split import split_choices
from leastwise.tables.cells.countries import NAMIBIA

_MOST_NAMED = 8  # columns that a line repeats as the value of an option


def choices_made(spec: ModelSpec, fitted: Fitted) -> list[Choice]:
    """The lines for every choice but that of standard errors, which comes with the errors."""
    design = fitted.sample.design
    frame = fitted.sample.matrix.frame
    return [
        *family_choices(spec, design),
        *gap_choices(spec, frame.dataset.table),
        *column_choices(frame),
        *split_choices(spec.split, frame),
        *mean_choices(spec, design),
        *effect_choices(fitted),
    ]


def column_choices(frame: ModelFrame) -> list[Choice]:
    """A line for each kind of column that was read otherwise than as plain numbers."""
    plan = frame.plan
    choices = []
    dates = [name for name in plan.digits if plan.request[name] == "date"]
    if codes := [name for name in plan.digits if name not in dates]:
        what = "a category" if len(codes) == 1 else "categories"
        why = f"values such as {plan.digits[codes[0]]} have leading zeros, as codes do"
        choices.append(_not_numbers(codes, what, why))
    if dates:
        why = f"values such as {plan.digits[dates[0]]} are valid dates"
        choices.append(_not_numbers(dates, "dates", why))
    if places := [name for name in plan.categories if _has_namibia(frame, name)]:
        message = (
            f"Read NA as a level of {listing(places)}, since it stands among codes of countries; "
            "if it is a gap, add " + option("na_values", "NA")
        )
        choices.append(Choice("na-values", places, message))
    return choices


def _not_numbers(names: list[str], what: str, why: str) -> Choice:
    remedy = option("numeric", ",".join(names) if len(names) <= _MOST_NAMED else None)
    message = f"Read {listing(names)} as {what}, since {why}; for plain numbers, add " + remedy
    return Choice("numeric", names, message)


def _has_namibia(frame: ModelFrame, name: str) -> bool:
    if name not in frame.plan.request or NAMIBIA not in frame.whole.levels.get(name, ()):
        return False
    notation = frame.dataset.table.info(name).notation
    return bool(notation and notation.na_is_level)


def effect_choices(fitted: Fitted) -> list[Choice]:
    """The line that reports a correction of the slopes for incidental-parameter bias, if any."""
    absorption = fitted.absorption
    design = fitted.sample.design
    if absorption is None or absorption.correction is None or design.effects is None:
        return []
    correction = absorption.correction
    effects = design.effects.each
    if correction.conditioned is None:
        how = f"have an analytic correction for the effects of {listing([e.name for e in effects])}"
    else:
        name = effects[correction.conditioned].name
        how = f"are from the conditional likelihood within each {name}"
        if correction.weights == "rows":
            how += f", which counts by its mean {design.weights}"
    dummies = " + ".join(":".join(f"C({name})" for name in each.columns) for each in effects)
    message = (
        f"Slopes {how}, since estimating an effect for each level biases them away from zero; "
        f"{dummies} as terms gives the uncorrected ones"
    )
    return [Choice("absorb", fitted.sample.matrix.frame.plan.absorbed, message)]
