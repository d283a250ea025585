"""The errors of a fit's own predictions on labelled rows, in the target's own units."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import structs

from leastwise.design.encode import target_values
from leastwise.design.expression import Variable, inverse
from leastwise.families import Family
from leastwise.families.linear import Linear
from leastwise.fitting.totals import Totals, totals_at
from leastwise.inference.results.prediction import Scored, score
from leastwise.inference.results.record import Fit, Metrics
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch, most_rows
from leastwise.passes.dataset import Dataset
from leastwise.tables.table import Block


class Predicted(NamedTuple):
    """The rows of a batch that have both a target and a prediction."""

    rows: Array
    y: Array
    mean: Array
    eta: Array  # under `own_family`, with a column for each equation
    weights: Array


def is_transformed(fit: Fit) -> bool:
    """Whether the model is fitted on another scale than it predicts on, as with log(price)."""
    return not isinstance(inverse(fit.design.target.expression)[1], Variable)


def is_on_own_scale(fit: Fit) -> bool:
    """Whether R² and residuals are in the target's own units, and not those of a formula's log(y).

    A scale that --auto chose is not the user's, so it does not count.
    """
    return bool(fit.result.auto) or not is_transformed(fit)


def judged_metrics(fit: Fit) -> Metrics:
    """The metrics of the target as the user wrote it, which undoes any scale that --auto chose."""
    result = fit.result
    return result.own_units if result.own_units and is_on_own_scale(fit) else result.metrics


def own_family(fit: Fit) -> Family:
    """The family whose loss judges the predictions.

    Once a transform of the target is undone, only the squared error applies.
    """
    return Linear() if is_transformed(fit) else fit.family


def own_target(fit: Fit, block: Block) -> Array:
    """Each row's target before any transform, or the number of its class; NaN if it has none."""
    design = fit.design
    target = structs.replace(design.target, expression=inverse(design.target.expression)[0])
    return target_values(structs.replace(design, target=target), block)


def predicted(fit: Fit, block: Block, scored: Scored) -> Predicted:
    """The rows that have both a target and a prediction, from a block and its scored rows."""
    design = fit.design
    y = own_target(fit, block)
    rows = np.flatnonzero(scored.predicted & ~np.isnan(y))
    eta = (scored.values[0] if is_transformed(fit) else scored.eta).reshape(block.size, -1)
    weights = np.ones(block.size) if design.weights is None else block.numbers(design.weights)
    return Predicted(rows, y[rows], scored.values[0][rows], eta[rows], weights[rows])


def error_totals(fit: Fit, found: Predicted) -> Totals:
    """The sums of the errors of these predictions, with the absolute error. There must be a row."""
    family = own_family(fit)
    totals = totals_at(family, found.eta, found.y, found.weights)
    misses = np.abs(family.outcomes(found.y) - found.mean).reshape(len(found.y), -1)
    mae = found.weights @ misses.sum(axis=1) / (2 if family.by_class else 1)
    more = {"mae": np.array([mae])}
    if "share_below" in fit.family.metrics:  # this share is the same on any scale
        more["share_below"] = np.array([found.weights @ (found.y <= found.mean)])
    return replace(
        totals, sums=totals.sums | {k: v for k, v in more.items() if k not in totals.sums}
    )


def errors_on(fit: Fit, rows: Dataset) -> Totals | None:
    """The sums of the fit's errors on these rows, in one pass; None if no row can be scored."""
    rows = rows.changed(design=None, height=most_rows(fit.design))
    return rows.reduce_some(partial(_sum, fit), Totals.merge, "Scoring")


def _sum(fit: Fit, batch: Batch) -> Totals | None:
    found = predicted(fit, batch.block, score(fit, batch.block))
    return error_totals(fit, found) if len(found.rows) else None
