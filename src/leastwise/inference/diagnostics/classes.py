"""Diagnostics for several classes, as a logistic model for each equation.

Each equation is exactly a logistic regression of the family's `dichotomy` for it.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import structs

from leastwise.errors import DataError
from leastwise.families import Family
from leastwise.families.binomial import Logistic
from leastwise.fitting.estimate import Estimate, LinearPredictor
from leastwise.inference.diagnostics.checks import Checked, most_influential, with_influential_rows
from leastwise.inference.diagnostics.shared_slopes import shared_slopes
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset


def check_each_class(
    check: Callable[[Estimate, Dataset], Checked], estimate: Estimate, rows: Dataset
) -> Checked:
    """The checks of a model's residuals, for one equation or several.

    With several, the tests are those of the equation with the most significant curvature, and the
    sampled and influential rows come from all. Equations that share their slopes are checked by
    the one that splits the rows most evenly: a row can sway the fit of a rare class by itself, and
    yet hardly move the shared slopes.
    """
    if not estimate.family.by_class:
        return with_influential_rows(check(estimate, rows), rows)
    rows = rows.changed(height=sys.maxsize)  # these checks keep no number for each class
    whole = estimate.predictor
    anchors = dict(enumerate(np.ravel(whole.anchor).tolist()))
    shares = None
    if estimate.family.unequal_slopes and rows.first() is not None:
        weight, *totals = rows.sum(partial(_totals, estimate.family, len(anchors)), "Checking rows")
        shares = np.array(totals) / weight
        evenest = int(np.argmin(np.abs(shares - 0.5)))
        anchors = {evenest: anchors[evenest]}
    found = []
    for at, anchor in anchors.items():
        logistic = Estimate(
            Logistic(), LinearPredictor(whole.shift, whole.coef[:, at], anchor), 1.0
        )
        if (
            pair := rows.transformed(partial(_of_two_classes, estimate.family, at))
        ).first() is not None:
            found.append(check(logistic, pair))
    if not found:
        raise DataError(f"{rows.table.name} has no row that the model can score.")
    worst = min(found, key=_least_p_value)
    tests = worst.diagnostics.tests
    slopes = None
    if shares is not None and worst.auxiliary is not None:
        if slopes := shared_slopes(estimate, rows, shares):
            tests = tests | {"proportional_odds": slopes.test}
    checked = replace(
        worst,
        slopes=slopes,
        diagnostics=structs.replace(worst.diagnostics, mae=None, tests=tests),
        points=np.concatenate([each.points for each in found]),
        influential=most_influential(np.concatenate([each.influential for each in found])),
    )
    return with_influential_rows(checked, rows)


def _totals(family: Family, equations: int, batch: Batch) -> Array:
    """The weight of a batch, and then that of the rows of 1 in each equation's dichotomy."""
    weights = batch.weights_or_ones
    each = [weights @ family.dichotomy(batch.y, at) for at in range(equations)]
    return np.array([weights.sum(), *each])


def _of_two_classes(family: Family, equation: int, batch: Batch) -> Batch:
    """The rows that one equation is a logistic regression of, with a target of 1 and 0."""
    batch = replace(batch, y=family.dichotomy(batch.y, equation))
    return batch.take(np.flatnonzero(~np.isnan(batch.y)))


def _least_p_value(checked: Checked) -> float:
    """The smallest p-value of the tests for curvature."""
    if checked.auxiliary is None:
        return 1.0
    tests = [checked.auxiliary.reset, *checked.auxiliary.squares.values()]
    return min(1.0 if test["p_value"] is None else test["p_value"] for test in tests)
