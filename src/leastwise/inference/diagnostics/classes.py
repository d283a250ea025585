"""Diagnostics for several classes, as a logistic model of each class against the reference.

Among the rows of those two classes, that class's equation is a logistic regression exactly.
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
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset


def check_each_class(
    check: Callable[[Estimate, Dataset], Checked], estimate: Estimate, rows: Dataset
) -> Checked:
    """The checks of a model's residuals, for one equation or several.

    With several, the tests are those of the equation with the most significant curvature, and the
    sampled and influential rows come from all.
    """
    if not estimate.family.by_class:
        return with_influential_rows(check(estimate, rows), rows)
    rows = rows.changed(height=sys.maxsize)  # these checks keep no number for each class
    whole = estimate.predictor
    found = []
    for at, anchor in enumerate(np.ravel(whole.anchor).tolist()):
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
    checked = replace(
        worst,
        diagnostics=structs.replace(worst.diagnostics, mae=None),
        points=np.concatenate([each.points for each in found]),
        influential=most_influential(np.concatenate([each.influential for each in found])),
    )
    return with_influential_rows(checked, rows)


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
