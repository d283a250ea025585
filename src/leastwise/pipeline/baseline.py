"""What a fit's errors are read against: the target's own units, and always predicting the mean."""

import numpy as np
from msgspec.structs import replace

from leastwise.estimation.method import Fitted
from leastwise.estimation.totals import Totals
from leastwise.families import Family
from leastwise.numerics.arrays import Array, finite
from leastwise.passes.split import HELD_OUT
from leastwise.results.errors import errors_on, is_transformed, own_family
from leastwise.results.record import Baseline, Figures, Fit, Metrics


def with_baseline(fit: Fit, fitted: Fitted, test: Totals | None) -> Fit:
    """This costs a pass only where the fit's own totals are not of the target itself."""
    train: Totals | None = fitted.totals
    family, result, matrix = own_family(fit), fit.result, fitted.sample.matrix
    if is_transformed(fit) or (fit.design.offsets and fit.family.link.additive):
        if result.rows.read > matrix.counts.read:  # a continued fit, whose first rows are gone
            return fit
        train = errors_on(fit, fitted.sample.rows)
        test = errors_on(fit, matrix.rows((HELD_OUT,))) if test else None
    if train is None or not np.isfinite(train.mean).all():
        return fit
    if is_transformed(fit):
        own = Metrics(train.metrics(family), test.metrics(family) if test else {}, {})
        result = replace(result, own_units=own)
    mean = np.asarray(train.mean)
    errors = [_of_constant(family, each, mean) if each else {} for each in (train, test)]
    return replace(fit, result=replace(result, baseline=Baseline(mean.tolist(), *errors)))


def _of_constant(family: Family, rows: Totals, mean: Array) -> Figures:
    """The metrics that follow from the rows' own mean and variation."""
    variance = np.float64(rows.variation / rows.weight)
    mse = variance + np.sum(np.square(rows.mean - mean))
    figures = {"mse": mse, "rmse": np.sqrt(mse), "r2": 1 - mse / variance if variance else None}
    if family.has_classes:
        seen, guess = (np.array(p if family.by_class else [1 - p, p]) for p in (rows.mean, mean))
        figures["accuracy"] = seen[guess.argmax()]
        figures["log_loss"] = -seen @ np.log(np.maximum(guess, 1e-300))
    return {name: finite(value) for name, value in figures.items()}
