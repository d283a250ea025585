"""A column's effects in words."""

import math

from leastwise.design.design import is_plain
from leastwise.errors import listing
from leastwise.present import quality
from leastwise.present.text import rounded
from leastwise.questions.answers import Driver, Effect
from leastwise.questions.contribution import columns_of, varied_by_source
from leastwise.questions.explanation import twins
from leastwise.results.record import Fit

ASSOCIATION = "These are associations in the data, and need not be causes."


def outcome(fit: Fit) -> str:
    """What the effects are on."""
    name, result = quality.own_name(fit), fit.result
    if result.classes:
        return f"the chance of each {name}"
    return f"the chance that {name} is {result.positive_class}" if result.positive_class else name


def in_words(fit: Fit, driver: Driver) -> str:
    """Such as '100 more area: 5,900 more, give or take 600'."""
    known = [each for each in driver.effects if each.effect is not None]
    if not driver.effects:
        return "It acts in steps, which its plot shows."
    if not known:
        return "Its effect cannot be told apart from those of other terms."
    if not any(each.effect for each in known):
        return "No effect."
    if others := twins(fit, driver):
        return f"It moves so nearly with {listing(others, 2)} that its own effect is unclear."
    first = ""
    if classes := fit.result.classes:  # the class that it moves most
        largest = max(known, key=lambda each: abs(each.effect or 0.0)).name
        label = max((each for each in classes if largest.startswith(f"{each}: ")), key=len)
        known, first = (
            [each for each in known if each.name.startswith(f"{label}: ")],
            f"For {label}, ",
        )
    sentences = []
    slopes = [each for each in known if f": {each.name}".endswith(f": {driver.name}")]
    if slopes and driver.step:
        sentences.append(_of_slope(fit, driver, slopes[0]))
    if levels := [each for each in known if each.name.endswith("]") and each not in slopes]:
        sentences.append(_of_levels(fit, driver.name, levels))
    text = first + "; ".join(sentences or [f"Where it is missing: {_change(fit, known[0], 1.0)}"])
    return f"{text}."


def _amount(fit: Fit, value: float, digits: int) -> str:
    if fit.design.target.classes is None:
        return rounded(abs(value), digits)
    return f"{rounded(100 * abs(value), digits)} points"


def _change(fit: Fit, effect: Effect, step: float) -> str:
    value = (effect.effect or 0.0) * step
    margin = 0.0 if effect.ci_high is None else effect.ci_high * step - value
    digits = (
        2 if margin <= 0 or not value else min(max(2 + int(math.log10(abs(value) / margin)), 2), 4)
    )
    text = f"{_amount(fit, value, digits)} {'less' if value < 0 else 'more'}"
    if margin <= 1e-9 * abs(value):
        return text
    return f"{text}, give or take {_amount(fit, margin, 2).removesuffix(' points')}"


def _of_slope(fit: Fit, driver: Driver, slope: Effect) -> str:
    step = driver.step or 1.0
    more = f"{rounded(step)} more {driver.name}"
    if fit.design.columns[driver.name].form == "date":
        step, more = (365.25, "A year later") if step >= 100 else (1.0, "A day later")
    own = [term for term in fit.design.terms if driver.name in columns_of(term)]
    bends = len(own) > 1 or not is_plain(own[0])
    return f"{more}: {'on average ' * bends}{_change(fit, slope, step)}"


def _of_levels(fit: Fit, source: str, effects: list[Effect]) -> str:
    """Of the first category among them. Past two levels, in words that need no reference."""
    name = effects[0].name
    columns = (each for each in varied_by_source(fit.design)[source] if not each.is_number)
    column = next(each for each in columns if f"{each.name}[" in name)
    start = f"{column.name}["
    own = {e.name.partition(start)[2][:-1]: e for e in effects if start in e.name}
    reference, *others = column.levels(fit.design)
    if len(others) == 1:
        return f"{others[0]} against {reference}: {_change(fit, own[others[0]], 1.0)}"
    values = {reference: 0.0} | {level: each.effect or 0.0 for level, each in own.items()}
    low, high = min(values, key=values.__getitem__), max(values, key=values.__getitem__)
    return (
        f"{high} is highest and {low} lowest, {_amount(fit, values[high] - values[low], 2)} apart"
    )
