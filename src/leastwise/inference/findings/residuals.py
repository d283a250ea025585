"""Findings about the residuals. Each needs both a small p-value and an effect that matters."""

import math
from collections.abc import Iterator

import numpy as np

from leastwise.design.design import Design, Number, has_spline, name_of
from leastwise.design.expression import Variable
from leastwise.design.parsing.tokens import in_formula
from leastwise.design.priors import is_smooth
from leastwise.errors import listing
from leastwise.families import Family
from leastwise.inference.diagnostics.auxiliary import Auxiliary
from leastwise.inference.diagnostics.checks import Checked
from leastwise.inference.diagnostics.residuals import fair_sample
from leastwise.inference.findings.remedies import Remedies
from leastwise.inference.results.record import Figures, Finding, Fit, InfluentialRow, StandardErrors
from leastwise.messages import option
from leastwise.numerics.distributions import two_sided_p
from leastwise.passes.excerpt import WHOLE_ROWS

# Six checks at this level leave clean data with a finding in about one run of thirty.
_P_VALUE = 0.005
_SPREAD_EFFECT = 0.25
_WIDE_SPREAD = 0.6  # the effect at which prediction intervals are far off
_ERRORS_MOVE = 0.1  # the share by which a robust standard error must differ from the classical one
_CURVE_EFFECT = 0.05
_LEAST_ROWS = 10  # with fewer rows, a target may have only two values by chance
_MOSTLY = 0.5
_SEASON_EFFECT = 0.05
_CORRELATION = 0.1
_ACROSS_CLUSTERS = 0.15  # the correlation of neighbours in different clusters
_LEAST_MEMORIES = 10  # HAC errors hold while periods * (1 - correlation) is at least this
_SKEWNESS = 1.0
_KURTOSIS = 3.0
_BELOW_ZERO = 0.01  # the share of predictions
_FAR_OUT = 0.3  # the leverage of a row that lies far from the others
_COOK = 0.5
_OUTLIER_COOK = 0.25
# A spline's ends rest on a few rows by design: a Cook's distance over 0.5 is common there.
_SPLINE_COOK = 10.0
_SLOPE_GAP = 0.25  # in log-odds, for one standard deviation of the term
_CLEAR_IN_CLUSTERS = 15.0  # the chi-square that must be left if each cluster counts as one row
_FOR_GROUPS = (
    "the standard errors may be too small. Leave out the random effects, and use "
    + option("cluster")
    + "."
)
_OR_SLOPES = " Or, if each group has a trend of its own, write it as in (time | group)."
CODES = (
    "heteroskedastic",
    "nonlinear",
    "seasonal",
    "autocorrelated",
    "non-normal",
    "influential",
    "proportional-odds",
)


def residual_findings(fit: Fit, checked: Checked, remedies: Remedies) -> Iterator[Finding]:
    """The findings about a fit's residuals, or none where the residuals mean nothing.

    Residuals are rounding error in an exact fit, vanish in a separated one, and say nothing of the
    model where a column gives the target away.
    """
    result = fit.result
    r2 = result.metrics.train["r2"]
    codes = {each.code for each in result.findings}
    separated = "separation" in codes and not result.solver.converged
    if separated or codes & {"leak", "underdetermined"} or r2 is None or r2 > 1 - 1e-15:
        return
    if result.event_study:  # whose residuals also hold the differences between effects
        return
    if checked.logged_twin is not None:
        message = (
            f"{checked.logged_twin} and {result.target} are one quantity, with and without a log. "
            f"Leave {checked.logged_twin} out with " + option("drop") + "."
        )
        yield Finding("leak", [checked.logged_twin], message)
        return
    influence = list(_influence(fit.design, fit.family, checked))
    least_bend = _CURVE_EFFECT + (2 * _share_of_far_rows(checked) if influence else 0.0)
    # By design, two-stage residuals correlate with the endogenous terms, and those of a shrunken
    # fit with every term.
    bends = []
    if checked.auxiliary is not None and not (result.instruments or fit.predictor.limits):
        bends = list(_curvature(fit, checked.auxiliary, remedies, least_bend))
    yield from bends
    if not bends:  # a bend that the model misses would account for it
        yield from _unequal_slopes(fit, checked)
    # Few of the usual remedies can be combined with effects, instruments or --auto.
    special = bool(fit.design.groupings or result.instruments or fit.predictor.limits)
    spread = list(_uneven_spread(fit, checked, special, remedies))
    yield from spread
    yield from _seasonal(checked)
    # A strong bend in sorted rows would account for their dependence.
    if not (bends and (checked.diagnostics.tests.get("reset", {}).get("effect") or 0) > _MOSTLY):
        yield from _dependence(fit, checked, remedies)
    if fit.family.quadratic and not special and (advice := _other_family(fit, checked, remedies)):
        yield Finding("non-normal", [fit.design.target.name], advice)
    elif not (special or spread):  # either would account for the shape
        yield from _shape(fit, checked.diagnostics.tests.get("jarque_bera"), remedies)
    yield from influence


def _share_of_far_rows(checked: Checked) -> float:
    """The share of the error that would go with the rows which lie far out and sway the fit.

    Such a row can look like a bend, and has a finding of its own. Leaving out a row whose
    standardised residual is r takes about r^2 / n off the error, and no term that fits it alone can
    take more.
    """
    rows = checked.diagnostics.influential
    far = [row for row in rows if (row.cooks_distance or 0) > 1 and (row.leverage or 0) > _FAR_OUT]
    squares = (math.inf if row.residual is None else row.residual**2 for row in far)
    return sum(squares) / checked.rows


def _is_notable(
    test: Figures | None, size: float, field: str = "effect", threshold: float = _P_VALUE
) -> bool:
    """Whether a test has a p-value below `threshold`, and a `field` larger than `size`."""
    if test is None or (p_value := test["p_value"]) is None:
        return False
    return p_value < threshold and abs(test[field] or 0.0) > size


def _other_family(fit: Fit, checked: Checked, remedies: Remedies) -> str | None:
    """Advice for a linear model of two values, or one that predicts counts below zero."""
    values = checked.target
    if not isinstance(target := fit.design.target.expression, Variable) or fit.design.offsets:
        return None
    if values.two_valued and checked.rows >= _LEAST_ROWS:
        return (
            f"{target.name} has only two values, so its residuals cannot be normal and predictions "
            "can fall outside them. " + option("family", "logistic") + " suits such a target."
        )
    below = float(np.mean(fair_sample(checked.points)["fitted"] < 0))
    if values.whole and values.least == 0 and below > _BELOW_ZERO and remedies.poisson:
        return (
            f"{target.name} holds whole numbers from 0 up, but {below:.0%} of the predictions are "
            "below 0." + remedies.poisson
        )
    return None


def _dependence(fit: Fit, checked: Checked, remedies: Remedies) -> Iterator[Finding]:
    """The finding about autocorrelation that the standard errors or the split do not allow for."""
    result = fit.result
    test = checked.diagnostics.tests.get("durbin_watson")
    if test is None or not _is_notable(test, _CORRELATION) or checked.sorted_by_target:
        return
    correlation = test["effect"] or 0.0
    errors = result.standard_errors
    remedy: str | None
    if result.random:
        advice = _FOR_GROUPS if fit.design.random_slopes else _FOR_GROUPS + _OR_SLOPES
        remedy = advice if correlation > 0 else None
    elif errors is not None:
        remedy = _for_errors(correlation, checked, errors, remedies)
    elif correlation > 0 and remedies.was_told_to_shuffle:
        remedy = (
            "the error on rows held out at random is too small. Leave out "
            + option("split", "random")
            + "."
        )
    else:
        remedy = None
    if remedy is not None:
        yield Finding(
            "autocorrelated",
            [],
            f"Each residual follows the one before (correlation {correlation:.2f}), so " + remedy,
        )


def _for_errors(
    correlation: float, checked: Checked, errors: StandardErrors, remedies: Remedies
) -> str | None:
    """The harm that autocorrelation does to the standard errors, with its remedy.

    It is None if the errors allow for most of the autocorrelation.
    """
    too_long = (
        "even HAC errors can be too small on so few periods, and series that merely drift can look "
        "related. See whether the result holds for the changes from one period to the next, as in "
        "diff(y) ~ diff(x)."
    )
    if time := errors.time:
        if time.prewhitened:
            return too_long if time.periods * (1 - correlation) < _LEAST_MEMORIES else None
        if (lags := _lags_for(correlation)) <= time.lags:
            return None
        if lags > time.periods / 4:
            return too_long
        return (
            "the lags reach too little of it. Leave out "
            + option("lags")
            + ", or use "
            + option("lags", lags)
            + "."
        )
    if errors.chosen and (errors.kind != "classical" or checked.rows <= WHOLE_ROWS):
        return None
    if not errors.clusters:
        return (
            "the standard errors are off. For rows in order of time, "
            + remedies.errors("hac")
            + "."
        )
    unknown = checked.unclustered is None and checked.rows >= 2 * errors.clusters
    if unknown or (checked.unclustered is not None and checked.unclustered < _ACROSS_CLUSTERS):
        return None
    return (
        "the standard errors are off, since neighbours lie in different clusters. Cluster by the "
        "column that tells the series apart or, for one series, leave out "
        + option("cluster")
        + "."
    )


def _lags_for(correlation: float) -> int:
    """The lags at which HAC catches three quarters of the variance, if correlations fall as r^l.

    The share that it misses is 2 r (1 - r^(L + 1)) / ((L + 1) (1 - r^2)).
    """
    r = min(abs(correlation), 0.9999)
    spans = np.arange(1, 50_000)
    return int(np.argmax(2 * r * (1 - r**spans) / (spans * (1 - r * r)) <= 0.25))


def _uneven_spread(
    fit: Fit, checked: Checked, special: bool, remedies: Remedies
) -> Iterator[Finding]:
    """The finding about heteroskedasticity, where it moves the standard errors."""
    errors = fit.result.standard_errors
    test = checked.diagnostics.tests.get("breusch_pagan")
    if checked.auxiliary is None or errors is None or not _is_notable(test, _SPREAD_EFFECT):
        return
    if checked.errors_move < _ERRORS_MOVE:
        return
    if errors.kind == "classical":
        # A large table's errors were chosen from some of its rows, and this check saw them all.
        if errors.chosen and checked.rows <= WHOLE_ROWS:
            return
        remedy = (
            f"That puts the standard errors shown off by up to {checked.errors_move:.0%}: "
            + remedies.errors("hc1" if special else "hc3")
            + "."
        )
    elif special:
        return
    else:
        advice = _on_another_scale(checked, remedies)
        if not (advice or _is_notable(test, _WIDE_SPREAD)):
            return
        remedy = (
            "The standard errors allow for that. Prediction intervals allow only for a spread that "
            "goes with the prediction." + advice
        )
    terms = checked.auxiliary.spread_terms
    names = listing([fit.design.names[term] for term in terms])
    message = f"The spread of the residuals changes with {names}. " + remedy
    yield Finding("heteroskedastic", fit.design.sources(terms), message)


def _on_another_scale(checked: Checked, remedies: Remedies) -> str:
    """The advice to use a Poisson model or a logged target; empty if neither would help."""
    if checked.target.two_valued:
        return ""
    return remedies.poisson if checked.target.least == 0 else remedies.log


def _shape(fit: Fit, test: Figures | None, remedies: Remedies) -> Iterator[Finding]:
    """The finding about skewed or heavy-tailed residuals."""
    skewed = _is_notable(test, _SKEWNESS, "skewness", _P_VALUE / 5)
    if skewed or _is_notable(test, _KURTOSIS, "excess_kurtosis", _P_VALUE / 5):
        shape = "skewed" if skewed else "heavy-tailed"
        has_errors = fit.result.standard_errors is not None
        harm = "textbook prediction intervals are off" if has_errors else "a few rows weigh heavily"
        message = f"The residuals are {shape}, so {harm}." + remedies.log
        yield Finding("non-normal", [fit.design.target.name], message)


def _seasonal(checked: Checked) -> Iterator[Finding]:
    """A finding for each part of a date, such as its month, by which the residuals differ."""
    threshold = _P_VALUE / max(len(checked.seasons), 1)
    for (part, name), test in checked.seasons.items():
        if _is_notable(test, _SEASON_EFFECT, threshold=threshold):
            yield Finding(
                "seasonal",
                [name],
                f"The residuals differ by the {part} of {name}, which accounts for "
                f"{test['effect']:.0%} of the remaining error. Add {part}({in_formula(name)}) to a "
                "formula.",
            )


def _curvature(
    fit: Fit, auxiliary: Auxiliary, remedies: Remedies, least: float
) -> Iterator[Finding]:
    """The finding about residuals that curve against a term, or else against the predictions.

    The curve must account for over `least` of the remaining error.
    """
    design = fit.design
    squares = auxiliary.squares
    threshold = _P_VALUE / max(len(squares), 1)
    curved = [
        term for term, test in squares.items() if _is_notable(test, least, threshold=threshold)
    ]
    if curved := sorted(curved, key=lambda term: -(squares[term]["effect"] or 0.0))[:3]:
        names = [design.names[term] for term in curved]
        typed = _as_typed(design, curved[0])
        remedy = f"In a formula, write {remedies.curve(fit, typed)} in place of {typed}."
        if fit.result.bounds:
            remedy += " A curve takes no bound, so leave out any on it."
        yield Finding(
            "nonlinear",
            design.sources(curved),
            f"The relation with {listing(names)} is curved: adding the square of {names[0]} would "
            f"remove {squares[curved[0]]['effect']:.0%} of the remaining error. {remedy}",
        )
    elif _is_notable(auxiliary.reset, least):
        message = (
            "The residuals curve against the predictions, which accounts for "
            f"{auxiliary.reset['effect']:.0%} of the remaining error."
            + (remedies.log or remedies.search or " An interaction or a curve may be missing.")
        )
        yield Finding("nonlinear", [], message)


def _unequal_slopes(fit: Fit, checked: Checked) -> Iterator[Finding]:
    """The finding that equations which share their slopes should not."""
    found = checked.slopes
    advice = fit.family.unequal_slopes
    if not (found and advice and _is_notable(found.test, _SLOPE_GAP, threshold=_P_VALUE / 5)):
        return
    errors = fit.result.standard_errors
    if errors is not None and errors.clusters:
        share = errors.clusters / fit.result.rows.used
        if (found.test["statistic"] or 0.0) * share < _CLEAR_IN_CLUSTERS:
            return
    labels = fit.family.link.equation_labels(fit.result.target, fit.design.target.classes or ())
    first, second = (labels[at] for at in found.equations)
    term = fit.design.column_terms[found.term]
    name = name_of(term) if has_spline(term) else fit.design.names[found.term]
    yield Finding(
        "proportional-odds",
        fit.design.sources([found.term]),
        f"The effect of {name} clearly differs between {first} and {second}, but the model gives "
        "both the same. So that effect is a compromise, and the classes' probabilities are off. "
        + advice,
    )


def _as_typed(design: Design, term: int) -> str:
    """A term of one factor, as a formula has to write it."""
    [factor] = design.column_terms[term]
    plain = isinstance(factor, Number) and factor.is_column
    return in_formula(design.sources([term])[0]) if plain else design.names[term]


def _influence(design: Design, family: Family, checked: Checked) -> Iterator[Finding]:
    """The finding about single rows with a large Cook's distance."""
    is_one_case = not (family.weights_are_copies and design.weights)
    if checked.auxiliary is None or not is_one_case:  # a row of many cases should pull hard
        return
    terms = checked.auxiliary.hat.trace
    rows = checked.rows
    candidates = checked.diagnostics.influential
    # Overdispersion swells every row's distance, which is no fault of any one row.
    swelling = 1.0 if family.overdispersion is None else max(checked.mean_square, 1.0)
    smooth = any(map(is_smooth, design.terms))

    def matters(row: InfluentialRow) -> bool:
        cook = (row.cooks_distance or 0.0) / swelling
        outlier = bool(two_sided_p(np.array(row.residual or 0.0), None) * rows < _P_VALUE)
        if cook > max(_COOK, family.ordinary_influence * terms / rows):
            return not smooth or outlier or cook > _SPLINE_COOK
        return "outliers" in family.checks and cook > _OUTLIER_COOK and outlier

    def place(row: InfluentialRow) -> str:
        cook = row.cooks_distance or 0.0
        text = f"{row.unit} {row.number} ({cook:{',.0f' if 10 <= cook < 1e6 else '.2g'}})"
        return f"{row.source} {text}" if len({each.source for each in candidates}) > 1 else text

    if places := [place(row) for row in candidates if matters(row)]:
        who, them = "Single rows pull the fit; with their Cook's distances", "them"
        if len(places) == 1:
            who, them = "One row pulls the fit; with its Cook's distance", "it"
        yield Finding(
            "influential",
            [],
            f"{who}: {listing(places)}. Check {them} for mistakes, and see whether the "
            f"conclusions hold without {them}.",
        )
