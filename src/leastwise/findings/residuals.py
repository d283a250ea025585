"""Findings about the residuals. Each needs both a small p-value and an effect that matters."""

from collections.abc import Iterator

import numpy as np

from leastwise.design.design import Design, Number
from leastwise.design.expression import Variable
from leastwise.design.tokens import in_formula
from leastwise.diagnostics.auxiliary import Auxiliary
from leastwise.diagnostics.checks import Checked
from leastwise.errors import listing
from leastwise.families import Family
from leastwise.numerics.distributions import two_sided_p
from leastwise.results.record import Figures, Finding, InfluentialRow, StandardErrors

# Six checks at this level leave clean data with a finding in about one run of thirty.
_P_VALUE = 0.005
_SPREAD_EFFECT, _CURVE_EFFECT, _CORRELATION = 0.25, 0.01, 0.1
_SKEWNESS, _KURTOSIS = 0.75, 1.5
CODES = ("heteroskedastic", "nonlinear", "autocorrelated", "non-normal", "influential")


def residual_findings(
    design: Design,
    family: Family,
    checked: Checked,
    errors: StandardErrors | None,
    training_r2: float | None,
    separated: bool,
    used_rows: int,
    by_degree: bool = False,
) -> Iterator[Finding]:
    """The residuals of an exact fit are rounding, and a separated one's vanish: those get none.

    `by_degree` is whether --degree 2 can be added to the options as they are.
    """
    if separated or training_r2 is None or training_r2 > 1 - 1e-15:
        return
    tests, try_log = checked.diagnostics.tests, _try_log(design, checked.least_y)
    if checked.auxiliary is not None:
        yield from _curvature(design, checked.auxiliary, by_degree)
        if _fires(tests.get("breusch_pagan"), _SPREAD_EFFECT):
            yield _uneven_spread(design, checked.auxiliary.spread_terms, errors, try_log)
    if _fires(tests.get("durbin_watson"), _CORRELATION):
        yield from _dependence(tests["durbin_watson"], errors, used_rows)
    yield from _shape(design, tests.get("jarque_bera"), errors, try_log)
    yield from _influence(design, family, checked)


def _fires(
    test: Figures | None, size: float, field: str = "effect", threshold: float = _P_VALUE
) -> bool:
    if test is None or (p_value := test["p_value"]) is None:
        return False
    return p_value < threshold and abs(test[field] or 0.0) > size


def _try_log(design: Design, least_y: float) -> str:
    """A log is advised only where it would keep every row."""
    if not isinstance(target := design.target.expression, Variable) or least_y < 0:
        return ""
    if least_y == 0:
        return " The target has zeros, so it has no log; --family poisson does a log's work."
    return f" Try log({in_formula(target.name)}) as the target of a formula."


def _dependence(test: Figures, errors: StandardErrors | None, rows: int) -> Iterator[Finding]:
    clusters = errors.clusters if errors else None
    if clusters and rows >= 2 * clusters:
        return
    remedy = (
        "For one series over time, add a trend or the last period's value as a predictor. If "
        "there are many separate series, name the column that tells them apart with --cluster."
    )
    if clusters:
        remedy = "Clusters of one row each do not allow for that."
    yield Finding(
        "autocorrelated",
        [],
        f"Each residual follows the one before (correlation {test['effect']:.2f}), so the rows are "
        f"not independent and the standard errors are off. {remedy}",
    )


def _uneven_spread(
    design: Design, terms: list[int], errors: StandardErrors | None, try_log: str
) -> Finding:
    if errors is None:
        remedy = f"Some rows are predicted less surely than others.{try_log}"
    elif errors.kind == "classical":
        remedy = "The standard errors shown assume that it does not: use --se hc3."
    else:
        remedy = f"Prediction intervals assume that it does not.{try_log}"
    names = listing([design.names[term] for term in terms])
    message = f"The spread of the residuals changes with {names}. {remedy}"
    return Finding("heteroskedastic", design.sources(terms), message)


def _shape(
    design: Design, test: Figures | None, errors: StandardErrors | None, try_log: str
) -> Iterator[Finding]:
    skewed = _fires(test, _SKEWNESS, "skewness", _P_VALUE / 5)
    if skewed or _fires(test, _KURTOSIS, "excess_kurtosis", _P_VALUE / 5):
        shape = "skewed" if skewed else "heavy-tailed"
        harm = "a few rows weigh heavily" if errors is None else "prediction intervals will be off"
        message = f"The residuals are {shape}, so {harm}.{try_log}"
        yield Finding("non-normal", [design.target.name], message)


def _curvature(design: Design, auxiliary: Auxiliary, by_degree: bool) -> Iterator[Finding]:
    squares = auxiliary.squares
    each = _P_VALUE / max(len(squares), 1)
    curved = [term for term, test in squares.items() if _fires(test, _CURVE_EFFECT, threshold=each)]
    if curved := sorted(curved, key=lambda term: -(squares[term]["effect"] or 0.0))[:3]:
        names = [design.names[term] for term in curved]
        square = f"poly({_as_typed(design, curved[0])}, 2)"
        remedy = "Try --degree 2." if by_degree else f"Add {square} to the formula."
        yield Finding(
            "nonlinear",
            design.sources(curved),
            f"The relation with {listing(names)} is curved: adding the square of {names[0]} would "
            f"remove {squares[curved[0]]['effect']:.0%} of the remaining error. {remedy}",
        )
    elif _fires(auxiliary.reset, _CURVE_EFFECT):
        message = (
            "The residuals curve against the fitted values, so the model misses some shape. "
            "Try a formula with an interaction, a higher power or a log."
        )
        yield Finding("nonlinear", [], message)


def _as_typed(design: Design, term: int) -> str:
    [factor] = design.column_terms[term]
    plain = isinstance(factor, Number) and factor.is_column
    return in_formula(design.sources([term])[0]) if plain else design.names[term]


def _influence(design: Design, family: Family, checked: Checked) -> Iterator[Finding]:
    terms, rows = len(design.names) + design.intercept, checked.rows
    candidates = checked.diagnostics.influential
    # Overdispersion swells every row's distance, which is no fault of any one row.
    swelling = 1.0 if family.overdispersion is None else max(checked.mean_square, 1.0)

    def matters(row: InfluentialRow) -> bool:
        cook = (row.cooks_distance or 0.0) / swelling
        if cook > max(0.5, family.ordinary_influence * terms / rows):
            return True
        # An outlier beyond all chance counts once it moves the fit by half a standard error.
        chance = two_sided_p(np.array(row.residual or 0.0), None) * rows
        return bool("outliers" in family.checks and cook * terms > 0.25 and chance < _P_VALUE)

    def place(row: InfluentialRow) -> str:
        text = f"{row.unit} {row.number} ({row.cooks_distance:.2g})"
        return f"{row.source} {text}" if len({each.source for each in candidates}) > 1 else text

    if places := [place(row) for row in candidates if matters(row)]:
        yield Finding(
            "influential",
            [],
            f"Single rows pull the fit; with their Cook's distances: {listing(places)}. Check "
            "them for mistakes, and see whether the conclusions hold without them.",
        )
