"""A column's effect in words. Every amount that a sentence states comes from a `Claim`."""

import math

from msgspec.structs import replace

from leastwise.design.design import columns_of, is_plain
from leastwise.errors import listing
from leastwise.inference.questions.absorbed import predicts_chances
from leastwise.inference.questions.answers import Claim, Driver
from leastwise.inference.questions.contribution import varied_by_source
from leastwise.inference.questions.explanation import twins
from leastwise.inference.results.errors import is_transformed
from leastwise.inference.results.record import Fit
from leastwise.present.summary import quality
from leastwise.present.text import rounded

ASSOCIATION = "These are associations in the data, and need not be causes."
# An interval is lopsided if its centre is further from the estimate than this share of its margin.
_LOPSIDED = 0.05
_INTERVAL = ", with a 95% interval of "
_TRACE = 1e-6  # the relative size below which an effect is negligible
_LATER = {365.0: "A year later", 7.0: "A week later", 1.0: "A day later", 1 / 24: "An hour later"}


def outcome(fit: Fit) -> str:
    """A phrase for the quantity that the model predicts, such as 'the chance that sold is yes'."""
    name = quality.own_name(fit)
    result = fit.result
    if result.classes:
        return f"the chance of each class of {name}"
    if fit.family.weights_are_trials:
        return f"the share {name}"
    if (quantile := fit.family.quantile) is not None:
        return f"the {'median' if quantile == 0.5 else f'{quantile:g} quantile'} of {name}"
    return f"the chance that {name} is {result.positive_class}" if result.positive_class else name


def told_once(drivers: list[Driver]) -> list[Driver]:
    """The drivers, with each group of columns that repeat each other merged into one entry.

    A group is merged only if none of its columns has an effect that can be stated.
    """
    silent = {each.name for each in drivers if each.repeats and not each.claims}
    found = []
    for driver in drivers:
        group = sorted({driver.name, *driver.repeats})
        if not silent.issuperset(group):
            found.append(driver)
        elif driver.name == group[0]:
            found.append(replace(driver, name=listing(group, 6), repeats=group))
    return found


def in_words(fit: Fit, driver: Driver, plain: bool = False) -> str:
    """A sentence such as '100 more area: 5,900 more, give or take 600'.

    A `plain` one does not call a lopsided interval by its name.
    """
    repeats = listing(driver.repeats, 3)
    if not driver.claims:
        if driver.repeats and driver.name not in fit.design.columns:
            return "They repeat each other, so their own effects cannot be told apart."
        if driver.repeats:
            return f"It repeats {repeats}, so its own effect cannot be told apart from theirs."
        return "Its effect cannot be told apart from those of other terms."
    shared = ""
    if repeats:
        shared = f" It shares its importance with {repeats}, which it repeats in part."
    is_held = any(driver.name in f.columns for f in fit.result.findings if f.code == "at-bound")
    if not any(claim.amount for claim in driver.claims) and not driver.importance:
        return "Its bound holds it at no effect." if is_held else "No effect."
    if _is_negligible(fit, driver):
        return "Next to no effect."
    if others := twins(fit, driver):
        return f"It moves so nearly with {listing(others, 3)} that its own effect is unclear."
    claims = [claim for claim in driver.claims if claim.kind != "gap"] or driver.claims
    held = " A bound holds it, so this does not come from the rows alone." if is_held else ""
    text = "; ".join(_of_claim(fit, driver, claim) for claim in claims)
    return f"{text.replace(_INTERVAL, ', likely from ') if plain else text}.{held}{shared}"


def named_sentence(fit: Fit, driver: Driver) -> str:
    """The sentence on a column's effect, led by the column's name unless it already names it."""
    words = in_words(fit, driver)
    return words if f" more {driver.name}: " in words else f"{driver.name}: {words}"


def _of_claim(fit: Fit, driver: Driver, claim: Claim) -> str:
    """The clause that states one claim."""
    of_class = "" if claim.of_class is None else f"For {claim.of_class}, "
    apart = f"{claim.high} is highest and {claim.low} lowest, {_amount(fit, claim.amount, 2)} apart"
    if claim.kind == "as-is":
        return (
            f"Its levels differ too much in {listing(driver.confounded, 2)} to compare with all "
            f"else the same. {of_class}{'over' if of_class else 'Over'} their own rows, {apart}"
        )
    if claim.kind == "step":
        text = _of_step(fit, driver, claim)
    elif claim.kind == "gap":
        text = f"Where it is missing: {_change(fit, claim)}"
    elif _has_two_levels(fit, driver, claim):
        text = f"{claim.high} against {claim.low}: {_change(fit, claim)}"
    else:
        text = apart
    if claim.compared:
        text = f"of the {claim.compared} levels that can be compared, {text}"
    if claim.column != driver.name and len(varied_by_source(fit.design)[driver.name]) > 1:
        text = f"by {claim.column} alone, {text}"
    if claim.share < 0.995:
        can = "that have a value" if _is_filled(fit, claim) else "that can be predicted both ways"
        text += f", over the {claim.share:.0%} of rows {can}"
    return of_class + text


def _is_filled(fit: Fit, claim: Claim) -> bool:
    """Whether the claim is about a column whose missing values are imputed."""
    return claim.kind != "pair" and claim.column in fit.design.fills


def _has_two_levels(fit: Fit, driver: Driver, claim: Claim) -> bool:
    column = next(c for c in varied_by_source(fit.design)[driver.name] if c.name == claim.column)
    if column.is_number:
        has_levels = any(each.name.endswith("]") for each in driver.effects)
        return not (has_levels and len(column.codes) > 1)
    return len(column.levels(fit.design)) == 2


def _amount(fit: Fit, value: float, digits: int) -> str:
    """The size of a change, without its sign. A change in probability is in percentage points."""
    figure = _signed(fit, abs(value), digits)
    if not predicts_chances(fit):
        return figure
    return f"{figure} {'point' if figure == '1' else 'points'}"


def _signed(fit: Fit, value: float, digits: int = 2) -> str:
    return rounded(100 * value if predicts_chances(fit) else value, digits)


def _is_negligible(fit: Fit, driver: Driver) -> bool:
    """Whether a penalty has shrunk the effect of a column to almost nothing."""
    baseline = fit.result.baseline.train.get("rmse") if fit.result.baseline else None
    size = 1.0 if predicts_chances(fit) else baseline or 0.0
    if not size or not (fit.result.auto or fit.result.alpha):
        return False
    traces = driver.importance, *(claim.amount / size for claim in driver.claims)
    return max(map(abs, traces)) < _TRACE


def _change(fit: Fit, claim: Claim) -> str:
    """A phrase such as '5,900 more, give or take 600'. A lopsided interval is given by its ends."""
    value = claim.amount
    low = claim.ci_low
    high = claim.ci_high
    margin = 0.0 if low is None or high is None else (high - low) / 2
    digits = 2
    if margin > 0 and value:
        digits = min(max(2 + int(math.log10(abs(value) / margin)), 2), 4)
    text = f"{_amount(fit, value, digits)} {'less' if value < 0 else 'more'}"
    if low is None or high is None or margin <= 1e-9 * abs(value):
        return text
    if abs(low + margin - value) > _LOPSIDED * margin:
        return f"{text}{_INTERVAL}{_signed(fit, low)} to {_signed(fit, high)}"
    return f"{text}, give or take {_signed(fit, margin)}"


def _of_step(fit: Fit, driver: Driver, claim: Claim) -> str:
    """The clause that states the effect of adding one step to a numeric column."""
    assert driver.step is not None
    more = f"{rounded(driver.step)} more {driver.name}"
    if fit.design.columns[driver.name].form == "date":
        more = _LATER[driver.step]
    terms = [term for term in fit.design.terms if driver.name in columns_of(term)]
    straight = fit.family.link.additive and not is_transformed(fit) and not fit.predictor.limits
    same_in_every_row = straight and len(terms) == 1 and is_plain(terms[0])
    text = f"{more}: {'' if same_in_every_row else 'on average '}{_change(fit, claim)}"
    if claim.rises_and_falls:
        rises, falls = (
            f"{each:.0%}" if each >= 0.005 else "under 1%" for each in claim.rises_and_falls
        )
        text += f"; but it goes up in {rises} of the rows and down in {falls}"
    return text if driver.effects else f"{text}; it acts in steps"
