"""Checks a fit's residuals. A finding needs both a small p-value and an effect that matters."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from leastwise import limits
from leastwise.design.design import Design
from leastwise.design.expression import Variable
from leastwise.errors import DataError, listing
from leastwise.fitting.auxiliary import Auxiliary, auxiliary_regressions
from leastwise.fitting.record import Diagnostics, Finding, Fit, InfluentialRow, Scores, finite
from leastwise.fitting.residuals import Points, Residuals, examine
from leastwise.fitting.rows import Rows
from leastwise.numerics.distributions import chi_square_tail, two_sided_p
from leastwise.solvers.families import FAMILIES

# Six checks at this level leave clean data with a finding in about one run of thirty.
_P_VALUE = 0.005
_SPREAD_EFFECT, _CURVE_EFFECT, _CORRELATION = 0.25, 0.01, 0.1
_SKEWNESS, _KURTOSIS = 0.75, 1.5
_ROWS_SHOWN = 5
CODES = ("heteroskedastic", "nonlinear", "autocorrelated", "non-normal", "influential")


def diagnose(fit: Fit, rows: Rows, seed: int) -> Points:
    """Adds diagnostics and their findings to `fit.result`, and returns rows to plot."""
    result, width = fit.result, len(fit.design.names)
    linear = FAMILIES[result.family].squared_error
    if (first := rows.first()) is None:
        raise DataError(f"{rows.table.name} has no row that the model can score.")
    auxiliary = None
    if width <= min(limits.SUMMARY_TERMS.most, result.rows.used - 3):
        auxiliary = auxiliary_regressions(fit, rows, first)
    deviation = (result.residual_sd or result.metrics.train["rmse"] or 1.0) if linear else 1.0
    basis = auxiliary.basis if auxiliary and result.penalty == "none" else None
    task = partial(examine, fit, basis, deviation, seed)
    residuals = rows.reduce(task, Residuals.merge, "Checking rows")
    tests = _order_and_shape(residuals) if linear else {}
    if auxiliary is not None:
        tests = {"breusch_pagan": auxiliary.breusch_pagan} | tests if linear else tests
        tests["reset"] = auxiliary.reset
    inflation = zip(fit.design.names, auxiliary.inflation, strict=True) if auxiliary else ()
    result.diagnostics = Diagnostics(
        finite(residuals.absolute / residuals.weight),
        tests,
        {name: finite(value or None) for name, value in inflation},
        _most_influential(residuals.points, rows) if basis is not None else [],
    )
    # The residuals of an exact fit are rounding errors, and those of a separated one vanish.
    exact = linear and (result.metrics.train["r2"] or 1.0) > 1 - 1e-15
    if not exact and not any(finding.code == "separation" for finding in result.findings):
        result.findings += _findings(fit, result.diagnostics, auxiliary, int(residuals.powers[0]))
    return residuals.points


def _order_and_shape(residuals: Residuals) -> dict[str, Scores]:
    count = residuals.powers[0]
    _, mean, second, third, fourth = residuals.powers / count
    variance = second - mean**2
    skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2 - 3
    jarque_bera = count / 6 * (skewness**2 + kurtosis**2 / 4)
    durbin_watson = residuals.steps / residuals.powers[2]
    correlation = 1 - durbin_watson / 2
    return {
        "durbin_watson": {
            "statistic": finite(durbin_watson),
            "p_value": finite(two_sided_p(correlation * math.sqrt(count), None)),
            "effect": finite(correlation),
        },
        "jarque_bera": {
            "statistic": finite(jarque_bera),
            "p_value": finite(chi_square_tail(jarque_bera, 2)),
            "skewness": finite(skewness),
            "excess_kurtosis": finite(kurtosis),
        },
    }


def _most_influential(points: Points, rows: Rows) -> list[InfluentialRow]:
    return [
        InfluentialRow(
            *rows.locate(int(point["part"]), int(point["row"])),
            *(finite(point[field]) for field in ("cook", "leverage", "residual")),
        )
        for point in points[np.argsort(-points["cook"], kind="stable")[:_ROWS_SHOWN]]
    ]


def _fires(
    test: Scores | None, size: float, field: str = "effect", level: float = _P_VALUE
) -> bool:
    if test is None or (p_value := test["p_value"]) is None:
        return False
    return p_value < level and abs(test[field] or 0.0) > size


def _findings(
    fit: Fit, found: Diagnostics, auxiliary: Auxiliary | None, rows: int
) -> Iterator[Finding]:
    design, errors, tests = fit.design, fit.result.standard_errors, found.tests
    plain = isinstance(design.target.expression, Variable)
    try_log = " If the target is positive, try its log in --formula." * plain
    if auxiliary is not None:
        yield from _curvature(design, auxiliary)
    if auxiliary is not None and _fires(tests.get("breusch_pagan"), _SPREAD_EFFECT):
        names = listing([design.names[term] for term in auxiliary.spread_terms])
        remedy = f"Some rows are predicted less surely than others.{try_log}"
        if errors is not None:
            remedy = f"Prediction intervals assume that it does not.{try_log}"
        if errors is not None and errors.kind == "classical":
            remedy = "The standard errors shown assume that it does not: use --se hc3."
        message = f"The spread of the residuals changes with {names}. {remedy}"
        yield Finding("heteroskedastic", design.sources(auxiliary.spread_terms), message)
    if _fires(tests.get("durbin_watson"), _CORRELATION) and not (errors and errors.cluster):
        yield Finding(
            "autocorrelated",
            [],
            f"Each residual follows the one before (correlation "
            f"{tests['durbin_watson']['effect']:.2f}), so the rows are not independent and the "
            "standard errors are off. If rows come in groups or periods, use --cluster.",
        )
    shape = tests.get("jarque_bera")
    skewed = _fires(shape, _SKEWNESS, "skewness", _P_VALUE / 5)
    if skewed or _fires(shape, _KURTOSIS, "excess_kurtosis", _P_VALUE / 5):
        harm = "a few rows weigh heavily" if errors is None else "prediction intervals will be off"
        yield Finding(
            "non-normal",
            [design.target.name],
            f"The residuals are {'skewed' if skewed else 'heavy-tailed'}, so {harm}.{try_log}",
        )
    yield from _influence(fit, found.influential, rows)


def _curvature(design: Design, auxiliary: Auxiliary) -> Iterator[Finding]:
    squares = auxiliary.squares
    level = _P_VALUE / max(len(squares), 1)
    curved = [term for term, test in squares.items() if _fires(test, _CURVE_EFFECT, level=level)]
    if curved := sorted(curved, key=lambda term: -(squares[term]["effect"] or 0.0))[:3]:
        names = [design.names[term] for term in curved]
        yield Finding(
            "nonlinear",
            design.sources(curved),
            f"The relation with {listing(names)} is curved: adding the square of {names[0]} would "
            f"remove {squares[curved[0]]['effect']:.0%} of the remaining error. Try --degree 2, "
            f"or poly({names[0]}, 2) in --formula.",
        )
    elif _fires(auxiliary.reset, _CURVE_EFFECT):
        message = (
            "The residuals curve against the fitted values, so the model misses some shape. "
            "Try a higher --degree, or an interaction or a log in --formula."
        )
        yield Finding("nonlinear", [], message)


def _influence(fit: Fit, candidates: list[InfluentialRow], rows: int) -> Iterator[Finding]:
    terms, linear = len(fit.result.terms), FAMILIES[fit.result.family].squared_error

    def matters(row: InfluentialRow) -> bool:
        cook, residual = row.cooks_distance or 0.0, np.array(row.residual or 0.0)
        # With few rows for each term, large distances are normal; more so for two classes.
        if cook > max(0.5, (10 if linear else 25) * terms / rows):
            return True
        # An outlier beyond all chance counts once it moves the fit by half a standard error.
        return bool(
            linear and cook * terms > 0.25 and two_sided_p(residual, None) * rows < _P_VALUE
        )

    if strong := [row for row in candidates if matters(row)]:
        several = len({row.source for row in candidates}) > 1
        places = [
            f"{f'{row.source} ' * several}{row.unit} {row.number} ({row.cooks_distance:.2g})"
            for row in strong
        ]
        yield Finding(
            "influential",
            [],
            f"Single rows pull the fit; with their Cook's distances: {listing(places)}. Check "
            "them for mistakes, and see whether the conclusions hold without them.",
        )
