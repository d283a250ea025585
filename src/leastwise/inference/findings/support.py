"""Findings about coefficients that rest on too few rows."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from leastwise.design.design import columns_of_factor, width_of
from leastwise.design.parsing.tokens import in_formula
from leastwise.errors import counted
from leastwise.fitting.optimum import Fitted
from leastwise.fitting.solve import underdetermined
from leastwise.inference.results.record import Finding
from leastwise.messages import option

_ROWS_A_TERM = 2
_EVENTS_A_TERM = 3
_LEAST_TERMS = 4  # with fewer, the intervals say plainly enough how little is known
_SHORT_GROUPS = 10  # rows for each level
_MANY_LEVELS = 30  # with fewer, a bias of that size is small beside the standard errors
_HANDFUL = 5  # the most rows of a rare reference level
_COMMONER = 5  # the commonest level must have this many times the rows of the reference


def support_findings(fitted: Fitted) -> Iterator[Finding]:
    """The findings about too few rows or events for the terms, and about rare reference levels."""
    bread = fitted.estimate.bread
    sample = fitted.sample
    if bread is None or underdetermined(sample.columns):
        return  # a penalty is the remedy, and more terms than rows has a finding of its own
    is_ample = fitted.totals.rows >= _ROWS_A_TERM * bread.rank
    if is_ample and not (sample.design.target.classes or sample.design.references):
        return
    # The coefficients of one equation: its intercept, and slopes that it has alone or shares.
    equations = len(fitted.solution.equations())
    intercept = sample.design.intercept
    sets_of_slopes = np.count_nonzero(fitted.family.link.listing(equations, 1, intercept).columns)
    slopes = (bread.rank - bread.absorbed - equations * intercept) // int(sets_of_slopes)
    yield from _few_rows(fitted, slopes + intercept, bool(sets_of_slopes < equations))
    if (
        fitted.family.has_classes
        and fitted.absorption is None
        and not fitted.family.has_profile_tests
    ):
        yield from _short_groups(fitted)
    for name, reference in sample.design.references.items():
        if reference in (levels := sample.matrix.frame.training.levels[name]):
            yield from _rare_reference(name, reference, levels)


def _few_rows(fitted: Fitted, terms: int, pools_classes: bool) -> Iterator[Finding]:
    """The finding that there are too few rows, or rows of the rarer class, for this many terms.

    Where the equations share their slopes, all the classes but the commonest count together.
    """
    design = fitted.sample.design
    totals = fitted.totals
    rarest = float(np.min([totals.mean, 1 - totals.mean]))
    if pools_classes:
        rarest = 1 - float(np.max(totals.mean))
    # A weight may count the rows that it stands for.
    events = round(rarest * max(totals.rows, totals.weight))
    # Where the family fixes the variance, a row of many trials or of a large count says much.
    family = fitted.estimate.family
    cases = totals.rows
    if not family.estimates_dispersion:
        is_count = family.link.multiplicative
        cases = max(
            cases, round(totals.weight * (float(np.sum(totals.mean)) / 10 if is_count else 1))
        )
    if cases == terms > 1 or (terms >= _LEAST_TERMS and cases < _ROWS_A_TERM * terms):
        have = counted(totals.rows, "row")
    elif design.target.classes and terms > 2 and events < _EVENTS_A_TERM * (terms - 1):
        have = f"{counted(events, 'row')} of the rarer class{'es' if pools_classes else ''}"
    else:
        return
    widths = Counter[str]()
    for term in design.terms:
        for name in dict.fromkeys(name for f in term for name in columns_of_factor(f)):
            widths[name] += width_of(term)
    [(widest, width)] = widths.most_common(1)
    columns = []
    remedy = "Use fewer predictors, or " + option("penalty", "ridge") + "."
    if width > 1 and 3 * width >= terms:
        columns = [widest]
        remedy = (
            f"{widest} takes {width:,} of them: leave it out, or use "
            + option("penalty", "ridge")
            + "."
        )
    yield Finding(
        "few-rows",
        columns,
        f"There are {terms:,} terms for only {have}, so the model can fit noise, and its "
        "training error flatters it. " + remedy,
    )


def _short_groups(fitted: Fitted) -> Iterator[Finding]:
    """The finding about levels of T rows each, which inflate the other log-odds by about 1 / T."""
    design = fitted.sample.design
    for name in design.references:
        levels = len(fitted.sample.matrix.frame.training.levels[name])
        each = max(fitted.totals.rows, fitted.totals.weight) / levels
        if levels >= _MANY_LEVELS and each < _SHORT_GROUPS and len(design.terms) > 1:
            yield Finding(
                "few-rows",
                [name],
                f"There are only {each:.3g} rows for each level of {name}. The other slopes then "
                f"come out too far from zero, by roughly {1 / each:.0%} or more. A logistic model "
                f"of two classes corrects for that, if its formula ends in | {in_formula(name)}.",
            )


def _rare_reference(name: str, reference: str, levels: Counter[str]) -> Iterator[Finding]:
    """The finding that a category's reference level has very few rows, where another has many."""
    commonest = min(levels, key=lambda level: (-levels[level], level))
    rows = levels[reference]
    if rows <= _HANDFUL and levels[commonest] >= _COMMONER * max(rows, 2):
        spelt = f'"{commonest}"' if "'" in commonest else f"'{commonest}'"
        yield Finding(
            "rare-level",
            [name],
            f"The levels of {name} are measured against {reference}, which has only "
            f"{counted(rows, 'row')}, so the intercept and all their coefficients share its noise. "
            f"Predictions do not. For a common reference, write C({in_formula(name)}, {spelt}) in "
            "a formula, or pool rare levels with " + option("min_count", 10) + ".",
        )
