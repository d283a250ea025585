"""The kind of prediction intervals: the textbook's where the rows bear it out, or else a `Scatter`.

A model with no standard errors, or with absorbed effects, has no textbook interval. Any other keeps
it under `--se classical`, and wherever tests on the training rows find nothing that matters.
"""

import math

import numpy as np
from msgspec import structs

from leastwise.design.expression import Call, Expression, Variable
from leastwise.design.spec.model_spec import ModelSpec
from leastwise.fitting.leverage import mean_leverage
from leastwise.fitting.optimum import Fitted
from leastwise.inference.diagnostics.assumptions import association, clipped
from leastwise.inference.held_out import HeldOut, held_out
from leastwise.inference.results.intervals import has_textbook_interval, uncertainty_of
from leastwise.inference.results.record import Choice, Fit
from leastwise.inference.results.scatter import Scatter, normal_scatter, scatter_of
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.numerics.distributions import binomial_tail, two_sided_p
from leastwise.passes.batches import Batch

_COVERAGE = 0.9  # at which the textbook interval is tested
_LEAST_ROWS = 30  # with fewer, the residuals show too little to overrule a textbook
_TESTED_ROWS = 2000
_CHANCE = 0.001  # the significance level of each test
# What has to be found, beyond chance, for it to matter:
_LEAST_EXCESS = 0.02  # in the share of rows that miss
_LEAST_SPREAD = 1.12  # as a ratio of the residuals' sizes in a fifth of the rows and in all
_LEAST_BEND = 0.2  # as a fifth's mean residual, in deviations
_LEAST_TAILS = 0.025  # in the ratio of the mean absolute residual to the deviation
_UNEVEN = "the spread of the residuals changes with the prediction"


def with_intervals(fit: Fit, fitted: Fitted, spec: ModelSpec, rows: Batch | None) -> Fit:
    """The fit with any `Scatter` that it needs, from a random sample of its training rows."""
    if fit.family.link.is_probability or fit.design.random:
        return fit
    if not has_textbook_interval(fit):
        if spec.updatable:  # whose later rows cannot join a sample
            return structs.replace(fit, scatter=_from_the_sums(fit, fitted))
        held = None if rows is None else held_out(fitted, rows)
        if held is None or len(held.y) < 3 or not np.isfinite(held.residuals).all():
            return fit
        return structs.replace(fit, scatter=_scatter(fit, fitted, held))
    if rows is None or rows.x.rows < _LEAST_ROWS or spec.errors.kind == "classical":
        return fit
    held = held_out(fitted, rows)
    if len(held.y) < _LEAST_ROWS or not (reason := _failure(fit, held)):
        return fit
    message = f"Prediction intervals are from held-out residuals, since {reason}"
    if not fitted.sample.matrix.frame.plan.clusters:
        message += "; " + option("se", "classical") + " gives the textbook ones"
    choices = [*fit.result.choices, Choice("intervals", [], message)]
    scatter = structs.replace(_scatter(fit, fitted, held), usual_error=_usual_error(fit, rows))
    return structs.replace(
        fit, scatter=scatter, result=structs.replace(fit.result, choices=choices)
    )


def for_new_groups(fit: Fit, fitted: Fitted, growth: float) -> Fit:
    """The fit with its `Scatter` as wide as rows of unseen groups need, if that is wider.

    `growth` is their root mean squared error over that of the training rows. A row that is held out
    alone leaves its group behind, which a flexible model may have learned by heart.
    """
    if not fit.scatter:
        return fit
    factor = growth * (1 - mean_leverage(fitted))
    if not 1 < factor < math.inf:
        return fit
    quantiles = fit.scatter.quantiles * factor
    return structs.replace(fit, scatter=structs.replace(fit.scatter, quantiles=quantiles))


def _from_the_sums(fit: Fit, fitted: Fitted) -> Scatter:
    """A normal scatter, whose variance is that of generalised cross-validation."""
    totals = fitted.totals
    slack = max(1 - mean_leverage(fitted), 1 / totals.rows)
    deviation = math.sqrt(totals.pearson / totals.rows) / slack
    scatter = normal_scatter(deviation, max(round(slack * totals.rows), 1))
    return structs.replace(scatter, by_weight=fit.design.weights is not None)


def _scatter(fit: Fit, fitted: Fitted, held: HeldOut) -> Scatter:
    by_weight = _spread_falls_with_weight(held)
    family = fit.family
    keeps_zero = _keeps_zero(fit.design.target.expression) and not fit.design.offsets
    from_zero = bool(not family.link.additive or (keeps_zero and held.y.min() >= 0))
    residuals = held.residuals * np.sqrt(held.weights if by_weight else 1.0)
    split = fitted.sample.matrix.frame.split
    units = min(len((split.group_folds if split else None) or held.y), len(held.y))
    return structs.replace(
        scatter_of(held.eta, residuals, from_zero & (held.y == 0), family.quantile is None, units),
        by_weight=by_weight,
        whole=not (family.link.additive or family.estimates_dispersion or (held.y % 1).any()),
        from_zero=from_zero,
    )


def _keeps_zero(target: Expression) -> bool:
    """Whether a target is a column, or a rising function of one that is 0 where the column is."""
    if isinstance(target, Call) and target.function in ("log1p", "sqrt"):
        return _keeps_zero(target.argument)
    return isinstance(target, Variable)


def _spread_falls_with_weight(held: HeldOut) -> bool:
    """Whether the residuals are more even once each is taken times the root of its weight."""
    logs = np.log(held.weights)
    sizes = np.abs(held.residuals) * np.exp(np.outer([0.0, 0.5], logs))
    plain, weighted = np.abs(sizes @ (logs - logs.mean())) / np.maximum(sizes.sum(axis=1), 1e-300)
    return bool(np.ptp(logs) > 0 and weighted < plain)


def _usual_error(fit: Fit, rows: Batch) -> float:
    """The standard error of eta that nineteen in twenty of a few hundred rows stay within."""
    assert fit.predictor.vcov_root is not None
    x = rows.take(np.arange(0, rows.x.rows, 1 + rows.x.rows // 256)).x
    return math.sqrt(np.quantile(x.variances(fit.predictor.vcov_root, fit.predictor.shift), 0.95))


def _failure(fit: Fit, held: HeldOut) -> str:
    """The way in which the textbook interval fails these rows, in words; empty if it does not."""
    family = fit.family
    noise = fit.design.noise
    weights = held.weights if noise and noise.by_weight else np.ones(len(held.y))
    # Ties fall at random, and not in the table's order, which may be that of the target.
    order = np.lexsort((np.random.default_rng(0).random(len(weights)), held.fitted))
    eta = held.fitted[order]
    y = held.y[order]
    weights = weights[order]
    if family.link.additive:
        residuals = (y - eta) / np.sqrt(held.slack[order])
        if not np.abs(residuals).max() > 1e-9 * np.abs(y).max():  # the fit is exact
            return ""
        if found := _unlike_noise(residuals * np.sqrt(weights), family.quadratic):
            return found
        y = eta + residuals
    elif family.estimates_dispersion:
        squares = weights * family.pearson(eta, y) / held.slack[order]
        if _is_uneven(squares, _LEAST_SPREAD**2):
            return _UNEVEN
    rows = np.s_[:: 1 + len(y) // _TESTED_ROWS]
    uncertainty = uncertainty_of(fit, np.zeros(len(y[rows])), _COVERAGE)
    lower, upper = family.prediction_interval(
        eta[rows], uncertainty._replace(weights=weights[rows])
    )
    return _misses(y[rows], lower, upper)


def _unlike_noise(residuals: Array, is_normal: bool) -> str:
    """The way in which residuals, in the order of their predictions, are not of one distribution.

    If that `is_normal`, their shape is tested too, by Geary's ratio.
    """
    count = len(residuals)
    tame = clipped(residuals - residuals.mean())
    if _is_uneven(np.abs(tame), _LEAST_SPREAD):
        return _UNEVEN
    bend = max(abs(each.mean()) for each in _ends(tame)) / tame.std()
    if bend > _LEAST_BEND and association(tame, _ranks(count)[:, 1:])[0] < _CHANCE:
        return "the residuals lean to one side where the prediction is high or low"
    gap = np.abs(residuals - residuals.mean()).mean() / residuals.std() - math.sqrt(2 / math.pi)
    if is_normal and abs(gap) > _LEAST_TAILS:
        if two_sided_p(gap / math.sqrt((1 - 3 / math.pi) / count), None) < _CHANCE:
            return "the residuals are far from normal"
    return ""


def _is_uneven(sizes: Array, factor: float) -> bool:
    """Whether sizes change along their order, and by over this factor in a fifth at either end."""
    ratios = np.array([each.mean() for each in _ends(sizes)]) / sizes.mean()
    matters = ratios.max() > factor or ratios.min() < 1 / factor
    return bool(matters and association(sizes, _ranks(len(sizes))).min() < _CHANCE)


def _ends(values: Array) -> tuple[Array, Array]:
    return values[: len(values) // 5], values[-(len(values) // 5) :]


def _ranks(count: int) -> Array:
    """The columns of a line and of a bend along so many rows."""
    return np.asarray(np.linspace(-1, 1, count)[:, None] ** [1, 2])


def _misses(y: Array, lower: Array, upper: Array) -> str:
    """The words for bounds that too many or too few rows pass. The rows are in order of their eta.

    A count that lies on a bound is taken to be on whichever side favours the bounds.
    """
    outside = (y < lower) | (y > upper)
    fifth = len(y) // 5
    for rows, where in (
        (outside, ""),
        (outside[:fifth], " with low predictions"),
        (outside[-fifth:], " with high predictions"),
    ):
        if _exceeds(rows, 1 - _COVERAGE):
            return f"a textbook 90% interval holds only {1 - rows.mean():.0%} of the rows{where}"
    if _exceeds((y > lower) & (y < upper), _COVERAGE):
        return f"a textbook 90% interval holds as much as {1 - outside.mean():.0%} of the rows"
    return ""


def _exceeds(events: Array, chance: float) -> bool:
    count = int(events.sum())
    matters = count > (chance + _LEAST_EXCESS) * len(events)
    return matters and binomial_tail(count, len(events), chance) < _CHANCE
