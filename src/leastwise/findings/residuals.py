"""Findings about the residuals. Each needs both a small p-value and an effect that matters."""

from collections.abc import Iterator

import numpy as np

from leastwise.design.design import Design, Number
from leastwise.design.expression import Variable
from leastwise.design.parsing.tokens import in_formula
from leastwise.design.priors import is_smooth
from leastwise.diagnostics.auxiliary import Auxiliary
from leastwise.diagnostics.checks import Checked
from leastwise.diagnostics.residuals import TargetValues
from leastwise.errors import listing
from leastwise.families import Family
from leastwise.numerics.distributions import two_sided_p
from leastwise.results.record import Figures, Finding, Fit, InfluentialRow, StandardErrors

# Six checks at this level leave clean data with a finding in about one run of thirty.
_P_VALUE = 0.005
_SPREAD_EFFECT, _CURVE_EFFECT, _CORRELATION = 0.25, 0.01, 0.1
_SEASON_EFFECT = 0.03
_SKEWNESS, _KURTOSIS = 0.75, 1.5
# A spline's ends rest on a few rows by design: a Cook's distance over 0.5 is common there.
_SPLINE_COOK = 10.0
CODES = ("heteroskedastic", "nonlinear", "seasonal", "autocorrelated", "non-normal", "influential")


def residual_findings(fit: Fit, checked: Checked) -> Iterator[Finding]:
    """The residuals of an exact fit are rounding, and a separated one's vanish: those get none."""
    design, family, result, errors = fit.design, fit.family, fit.result, fit.result.standard_errors
    r2, separated = result.metrics.train["r2"], any(f.code == "separation" for f in result.findings)
    if (separated and not result.solver.converged) or r2 is None or r2 > 1 - 1e-15:
        return
    tests, try_log = checked.diagnostics.tests, _try_log(design, checked.target)
    # Effects, instruments and --auto go with few of the usual remedies.
    special = bool(result.absorbed or result.instruments or fit.predictor.limits)
    if checked.auxiliary is not None:
        # Two-stage residuals go with the endogenous terms by design, and shrunken ones with all.
        if not (result.instruments or fit.predictor.limits):
            yield from _curvature(fit, checked.auxiliary)
        uneven = _fires(tests.get("breusch_pagan"), _SPREAD_EFFECT)
        if uneven and not (special and (not errors or errors.kind != "classical")):
            terms, kind = checked.auxiliary.spread_terms, "hc1" if special else "hc3"
            yield _uneven_spread(design, terms, errors, kind, try_log)
    yield from _seasonal(checked)
    if _fires(order := tests.get("durbin_watson", {"p_value": None}), _CORRELATION):
        # Taking out a group's mean makes its residuals correlate negatively all by itself.
        if (correlation := order["effect"] or 0.0) > 0 or not result.absorbed:
            yield from _dependence(correlation, checked, errors, result.rows.used)
    if family.quadratic and not special and (advice := _other_family(design, checked.target)):
        yield Finding("non-normal", [design.target.name], advice)
    elif not special:
        yield from _shape(design, tests.get("jarque_bera"), errors, try_log)
    yield from _influence(design, family, checked)


def _fires(
    test: Figures | None, size: float, field: str = "effect", threshold: float = _P_VALUE
) -> bool:
    if test is None or (p_value := test["p_value"]) is None:
        return False
    return p_value < threshold and abs(test[field] or 0.0) > size


def _try_log(design: Design, values: TargetValues) -> str:
    """A log is advised only where it would keep every row."""
    target = design.target.expression
    if not isinstance(target, Variable) or values.least < 0 or values.two_valued:
        return ""
    if values.least == 0:
        return " The target has zeros, so it has no log; --family poisson does a log's work."
    counts = " or, if it is a count, --family poisson" if values.whole else ""
    return f" Try log({in_formula(target.name)}) as the target of a formula{counts}."


def _other_family(design: Design, values: TargetValues) -> str | None:
    """Advice for a linear model of two values, or of counts that reach down to zero."""
    if not isinstance(target := design.target.expression, Variable) or design.offsets:
        return None
    if values.two_valued:
        return (
            f"{target.name} has only two values, so its residuals cannot be normal and predictions "
            "can fall outside them. --family logistic suits such a target."
        )
    if values.whole and values.least == 0:
        return (
            f"{target.name} holds whole numbers from 0 up, and a linear model can predict below 0. "
            "If they are counts, --family poisson or negative-binomial suits them."
        )
    return None


def _dependence(
    correlation: float, checked: Checked, errors: StandardErrors | None, rows: int
) -> Iterator[Finding]:
    """The finding stays until the standard errors allow for most of the dependence."""
    over_time = "For one series over time, use --se hac and name its column with --time."
    remedy = (
        f"{over_time} If there are many separate series, name the column that tells them apart "
        "with --cluster."
    )
    if errors is None:
        remedy = "Add a trend or the last period's value as a predictor."
    elif errors.time:
        if (lags := _lags_for(correlation)) <= errors.time.lags:
            return
        remedy = f"The lags reach too little of it: use --lags {lags}."
        if lags > errors.time.periods / 4:
            remedy = (
                "It lasts too long for HAC errors on so few periods. Add a trend or the last "
                "period's value as a predictor or, for many separate series, use --cluster."
            )
    elif errors.clusters:
        unknown = checked.unclustered is None and rows >= 2 * errors.clusters
        if unknown or (checked.unclustered is not None and abs(checked.unclustered) < 0.05):
            return
        remedy = (
            "These clusters do not allow for that, since neighbours lie in different ones. Cluster "
            f"by the column that tells the series apart. {over_time}"
        )
    harm = "" if errors is None else " and the standard errors are off"
    yield Finding(
        "autocorrelated",
        [],
        f"Each residual follows the one before (correlation {correlation:.2f}), so the rows are "
        f"not independent{harm}. {remedy}",
    )


def _lags_for(correlation: float) -> int:
    """The lags at which HAC catches three quarters of the variance, if correlations fall as r^l.

    The share that it misses is 2 r (1 - r^(L + 1)) / ((L + 1) (1 - r^2)).
    """
    r, spans = min(abs(correlation), 0.9999), np.arange(1, 50_000)
    return int(np.argmax(2 * r * (1 - r**spans) / (spans * (1 - r * r)) <= 0.25))


def _uneven_spread(
    design: Design, terms: list[int], errors: StandardErrors | None, kind: str, try_log: str
) -> Finding:
    if errors is None:
        remedy = f"Some rows are predicted less surely than others.{try_log}"
    elif errors.kind == "classical":
        remedy = f"The standard errors shown assume that it does not: use --se {kind}."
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
        robust = "" if skewed else " --family huber is not swayed by outliers."
        message = f"The residuals are {shape}, so {harm}.{try_log}{robust}"
        yield Finding("non-normal", [design.target.name], message)


def _seasonal(checked: Checked) -> Iterator[Finding]:
    each = _P_VALUE / max(len(checked.seasons), 1)
    for (part, name), test in checked.seasons.items():
        if _fires(test, _SEASON_EFFECT, threshold=each):
            yield Finding(
                "seasonal",
                [name],
                f"The residuals differ by the {part} of {name}, which accounts for "
                f"{test['effect']:.0%} of the remaining error. Add {part}({in_formula(name)}) to a "
                "formula.",
            )


def _curvature(fit: Fit, auxiliary: Auxiliary) -> Iterator[Finding]:
    design, squares = fit.design, auxiliary.squares
    each = _P_VALUE / max(len(squares), 1)
    curved = [term for term, test in squares.items() if _fires(test, _CURVE_EFFECT, threshold=each)]
    if curved := sorted(curved, key=lambda term: -(squares[term]["effect"] or 0.0))[:3]:
        names = [design.names[term] for term in curved]
        typed, smooths = (
            _as_typed(design, curved[0]),
            fit.family.smooths and fit.result.penalty == "none",
        )
        remedy = (
            f"In a formula, write spline({typed}{'' if smooths else ', 4'}) in place of {typed}."
        )
        yield Finding(
            "nonlinear",
            design.sources(curved),
            f"The relation with {listing(names)} is curved: adding the square of {names[0]} would "
            f"remove {squares[curved[0]]['effect']:.0%} of the remaining error. {remedy}",
        )
    elif _fires(auxiliary.reset, _CURVE_EFFECT):
        message = (
            "The residuals curve against the fitted values, so the model misses some shape. "
            "Try a formula with an interaction, a spline or a log."
        )
        yield Finding("nonlinear", [], message)


def _as_typed(design: Design, term: int) -> str:
    [factor] = design.column_terms[term]
    plain = isinstance(factor, Number) and factor.is_column
    return in_formula(design.sources([term])[0]) if plain else design.names[term]


def _influence(design: Design, family: Family, checked: Checked) -> Iterator[Finding]:
    if checked.auxiliary is None:
        return
    terms, rows = checked.auxiliary.hat.trace, checked.rows
    candidates = checked.diagnostics.influential
    # Overdispersion swells every row's distance, which is no fault of any one row.
    swelling = 1.0 if family.overdispersion is None else max(checked.mean_square, 1.0)
    smooth = any(map(is_smooth, design.terms))

    def matters(row: InfluentialRow) -> bool:
        cook = (row.cooks_distance or 0.0) / swelling
        outlier = bool(two_sided_p(np.array(row.residual or 0.0), None) * rows < _P_VALUE)
        if cook > max(0.5, family.ordinary_influence * terms / rows):
            return not smooth or outlier or cook > _SPLINE_COOK
        # An outlier beyond all chance counts once it moves the fit by half a standard error.
        return "outliers" in family.checks and cook * terms > 0.25 and outlier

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
