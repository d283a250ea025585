"""The prediction of a logged target: its mean, and not the smaller exp of its mean log.

If log(y) = eta + e, the mean of y is exp(eta) times the mean of exp(e). That factor is taken from
the training residuals (Duan, 1983, "Smearing estimate: a nonparametric retransformation method").
A model that can be updated keeps no residuals, so it takes the factor of normal ones, exp(s^2 / 2).

A mixed model's residuals are smaller than its noise, so its factor makes up the difference. A row
of a new group also gains the variance between groups: see `design.encode.new_level_lift`.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import structs

from leastwise.design.design import Design
from leastwise.design.encode import random_part, random_variances
from leastwise.design.expression import (
    LOG_UNITS,
    Arithmetic,
    Call,
    Expression,
    columns_in,
    evaluate,
    inverse,
    of_predictor,
)
from leastwise.design.spec.model_spec import ModelSpec
from leastwise.fitting.estimate import Estimate
from leastwise.fitting.optimum import Fitted
from leastwise.fitting.selection.log_target import duan_factor
from leastwise.inference.results.record import Choice
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch
from leastwise.tables.table import Block

# asinh(y) is a log but near zero, and takes the same factor if its residuals are symmetric.
_UNITS = {"log": 1.0, "log1p": 1.0, "asinh": 1.0, **LOG_UNITS}


def with_smearing(fitted: Fitted, spec: ModelSpec) -> Fitted:
    """The fit with its smearing factor, if it is a least-squares fit of a logged target.

    Duan's factor takes a pass.
    """
    target = fitted.sample.design.target
    unit = _unit_of_log(target.expression)
    if unit is None or not fitted.estimate.family.quadratic or target.smearing != 1:
        return fitted
    totals = fitted.totals
    if spec.updatable or fitted.sample.layout.prior is not None:
        factor = float(np.exp(totals.pearson / totals.weight / unit**2 / 2))
    else:
        factor = duan_factor(fitted, unit)
    if fitted.mixed is not None:
        shortfall = fitted.estimate.scale**2 * totals.rows - totals.sums["mse"][0]
        factor *= float(np.exp(shortfall / totals.weight / unit**2 / 2))
        fitted = _lifted(fitted, unit, factor)
    return fitted.smeared(factor) if 0 < factor < math.inf else fitted


def _lifted(fitted: Fitted, unit: float, factor: float) -> Fitted:
    """The mixed model with the lift that its training rows would need, were all their groups new.

    It is Duan's estimate again: with it, those rows' ratios to their predictions average 1. One
    pass tries a range of lifts about that of normal effects, which is 1 / (2 unit).
    """
    design = fitted.sample.design
    lifts = np.linspace(0, 2, 33) / unit
    task = partial(_sum_ratios, design, fitted.estimate, unit, lifts)
    sums = fitted.sample.rows.changed(steps=()).sum(task, "Scaling")
    excess = np.log(sums / fitted.totals.weight / factor)  # which falls as the lift grows
    lift = float(np.interp(0.0, -excess, lifts)) if np.isfinite(excess[0]) else 0.5 / unit
    random = tuple(structs.replace(each, lift=lift) for each in design.random)
    return replace(fitted, sample=fitted.sample.redesigned(design.alike(random=random)))


def _sum_ratios(
    design: Design, estimate: Estimate, unit: float, lifts: Array, batch: Batch
) -> Array:
    """The weighted sum, at each lift, of the rows' ratios to their predictions in new groups."""
    residuals = batch.y - estimate.linear_predictor(batch.x)
    residuals += sum(random_part(design, each, batch.block) for each in design.random)
    variances = sum(random_variances(design, each, batch.block) for each in design.random)
    weights = batch.weights_or_ones
    return np.array([weights @ np.exp((residuals - lift * variances) / unit) for lift in lifts])


def _unit_of_log(target: Expression) -> float | None:
    """The multiplier a of a target a log(y) + b, such as 100 * log(y). None for any other form."""
    if isinstance(target, Call):
        unit = _UNITS.get(target.function)
        return unit if _is_linear(inverse(target.argument)[1]) else None
    if not isinstance(target, Arithmetic) or target.operator not in ("+", "-", "*", "/"):
        return None
    inner = target.left
    other = target.right
    if columns_in(other) and target.operator in "+*":
        inner, other = other, inner
    if columns_in(other) or (unit := _unit_of_log(inner)) is None:
        return None
    constant = float(evaluate(other, Block(0, {})))
    if target.operator in "+-":
        return unit
    return unit * constant ** (1 if target.operator == "*" else -1) if constant else None


def _is_shifted(node: Expression) -> bool:
    """Whether undoing this expression adds a constant, as for y + 1."""
    return bool(of_predictor(inverse(node)[1], np.zeros(1))[0] != 0)


def _is_linear(node: Expression) -> bool:
    if not columns_in(node):
        return True
    if isinstance(node, Arithmetic):
        divides = node.operator == "/" and bool(columns_in(node.right))
        simple = node.operator != "^" and not divides
        return simple and _is_linear(node.left) and _is_linear(node.right)
    return not isinstance(node, Call)


def mean_choices(spec: ModelSpec, design: Design) -> list[Choice]:
    """The line that reports the smearing factor. Under --auto, the search reports it instead."""
    factor = design.target.smearing
    if spec.auto or f"{factor:.4g}" == "1":
        return []
    message = (
        f"Predictions are of the mean: undoing the log takes a smearing factor of {factor:.4g}"
    )
    target = design.target.expression
    if design.random:
        message += ", and for a new group one more, for the variance between groups"
    elif (
        isinstance(target, Call) and target.function != "log1p" and not _is_shifted(target.argument)
    ):
        message += "; divide by it for a typical row's value"
    else:
        message += "; " + option("family", "quantile") + " predicts a typical row's value"
    return [Choice("smearing", list(columns_in(design.target.expression)), message)]
