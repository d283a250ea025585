"""Bounds for a new row, or for the mean of such rows, in the target's own units."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from leastwise.checks import check_number
from leastwise.design.design import Noise, undoing
from leastwise.design.encode import new_level_lift
from leastwise.design.expression import Expression, Variable, inverse, of_predictor
from leastwise.errors import UsageError
from leastwise.families.family import Uncertainty
from leastwise.inference.results.random_errors import half_widths
from leastwise.inference.results.record import Fit
from leastwise.numerics.arrays import Array
from leastwise.numerics.matrix import Matrix
from leastwise.tables.table import Block


class Interval(NamedTuple):
    """Bounds for a new row ("prediction") or for the mean ("confidence"), with their coverage."""

    coverage: float
    kind: str


def check_interval(fit: Fit, interval: Interval) -> None:
    """A check that the interval makes sense, and that this model can give it."""
    check_number("interval", interval.coverage, 0, 1, kind="open")
    if interval.kind not in ("prediction", "confidence"):
        raise UsageError(
            f"The kind of interval is prediction or confidence, not {interval.kind!r}."
        )
    if why := why_no_interval(fit, interval.kind):
        raise UsageError(why)


def has_textbook_interval(fit: Fit) -> bool:
    """Whether the standard error of a row's linear predictor is known."""
    return fit.predictor.vcov_root is not None and fit.design.effects is None


def why_no_interval(fit: Fit, kind: str = "prediction") -> str:
    """The reason why a model has no interval of this kind, with any remedy; empty if it has."""
    if has_textbook_interval(fit) or (kind == "prediction" and fit.scatter):
        return ""
    if fit.family.link.is_probability:
        subject = "Intervals for a probability"
    elif kind == "confidence":
        subject = "Intervals for the mean"
    elif fit.legacy:
        return "This model was saved without the residuals that its intervals need. Fit it again."
    else:
        subject = "Without held-out residuals to take them from, intervals"
    if fit.design.effects is None:
        return fit.why_no_errors(subject)
    return (
        f"{subject} need standard errors, which absorbed effects lack. For them, fit the effects "
        "as terms, with C(...)."
    )


def weights_of_a_range(fit: Fit) -> str | None:
    """The column of weights, if a new row's weight sets the width of its prediction interval."""
    noise = fit.scatter or fit.design.noise
    return fit.design.weights if noise and noise.by_weight else None


def weights_column(fit: Fit, interval: Interval | None) -> str | None:
    """The column whose value in a new row sets the width of this interval, if any does."""
    return weights_of_a_range(fit) if interval and interval.kind == "prediction" else None


def uncertainty_of(
    fit: Fit, eta_sd: Array, coverage: float, kind: str = "prediction"
) -> Uncertainty:
    """The sources of error for rows of weight 1, whose linear predictors have these errors."""
    errors = fit.result.standard_errors
    noise = fit.design.noise or Noise()
    df = errors.df if errors else None
    if kind == "prediction" and errors and errors.chosen and errors.kind.startswith("hc"):
        # A row's own spread is known from all the residuals, however few carry the slopes.
        df = fit.result.df_residual if fit.family.estimates_dispersion else None
    return Uncertainty(
        eta_sd=eta_sd,
        scale=fit.predictor.scale,
        df=df,
        coverage=coverage,
        rows=fit.result.rows.used,
        spare_rows=fit.result.df_residual or 1,
        excess_variance=(noise.linear, noise.quadratic),
    )


def bounds(
    fit: Fit, block: Block, x: Matrix, eta: Array, interval: Interval, weights: Array | None
) -> list[Array]:
    """The lower and upper bounds of each row's interval; NaN where its weight is not positive."""
    predictor = fit.predictor
    link = fit.family.link
    usable = np.ones(x.rows, bool) if weights is None else np.isfinite(weights) & (weights > 0)
    eta_sd = np.zeros(x.rows)
    if predictor.vcov_root is not None and has_textbook_interval(fit):
        eta_sd = link.eta_sd(eta, x, predictor.shift, predictor.vcov_root)
    uncertainty = uncertainty_of(fit, eta_sd, *interval)
    if weights is not None:
        uncertainty = uncertainty._replace(weights=np.where(usable, weights, 1.0))
    target = fit.design.target
    # Quantiles pass through a transform as they are. Only a mean needs the smearing factor.
    undo = inverse(target.expression)[1] if interval.kind == "prediction" else undoing(target)
    if fit.design.random:
        noise = predictor.scale**2 / uncertainty.weights if interval.kind == "prediction" else 0.0
        reach = half_widths(fit, block, x, noise, interval.coverage)
        middle = eta - sum(new_level_lift(fit.design, each, block) for each in fit.design.random)
        low, high = middle - reach, middle + reach
    elif interval.kind == "confidence":
        low, high = fit.family.confidence_interval(eta, uncertainty)
    elif fit.scatter:
        low, high = fit.scatter.bounds(fit.family, eta, uncertainty)
    else:
        low, high = fit.family.prediction_interval(eta, uncertainty)
    found = in_target_units(undo, low, link.mean(eta), high)
    for each in found:
        each[~usable] = np.nan
    return found


def in_target_units(
    undo: Expression, low: Array, mean: Array, high: Array, known: Mapping[str, Any] | None = None
) -> list[Array]:
    """The ends of the intervals, with the target's transform undone as by `of_predictor`.

    An end that lies past a pole of the transform, or outside its domain, becomes infinite.
    """
    lower, centre, upper = (of_predictor(undo, each, known) for each in (low, mean, high))
    if isinstance(undo, Variable):
        return [lower, upper]
    nudge = 1e-6 * (high - low)
    falls = of_predictor(undo, mean + nudge, known) < of_predictor(undo, mean - nudge, known)
    lower, upper = np.where(falls, [upper, lower], [lower, upper])
    lower = np.where((lower <= centre) | (low > mean), lower, -np.inf)
    return [lower, np.where((upper >= centre) | (high < mean), upper, np.inf)]
