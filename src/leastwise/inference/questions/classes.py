"""Comparisons of predicted classes with the true ones: confusion, calibration and thresholds."""

from functools import partial

import numpy as np

from leastwise.checks import check_number
from leastwise.errors import UsageError
from leastwise.inference.questions.answers import CalibrationBin, Threshold
from leastwise.inference.results.errors import Predicted, predicted
from leastwise.inference.results.prediction import score
from leastwise.inference.results.record import Figures, Fit
from leastwise.messages import option
from leastwise.numerics.arrays import Array, finite
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset

_EDGES = 1 / (1 + np.exp(-np.linspace(-12, 12, 1201)))  # fine bins, even in the log-odds
_BINS = 10
_LEAST_ROWS = 20
_THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


def checked_threshold(fit: Fit, threshold: float | None) -> float:
    """The probability at or above which a row is given the modelled class. The default is 0.5."""
    if threshold is None:
        return 0.5
    if fit.result.positive_class is None:
        raise UsageError(
            option("threshold") + " is for a model of two classes, such as a logistic one."
        )
    check_number("threshold", threshold, 0, 1)
    return float(threshold)


def likeliest(probabilities: Array, threshold: float) -> Array:
    """The predicted class of each row.

    `probabilities` has a column for each class or, with two classes, just the modelled class's.
    """
    chosen = probabilities.argmax(axis=1) if probabilities.ndim > 1 else probabilities >= threshold
    return np.asarray(chosen, np.int32)


def confusion(found: Predicted, classes: int, threshold: float) -> Array:
    """The weighted confusion matrix, with actual classes in rows and predicted ones in columns."""
    cells = found.y.astype(np.intp) * classes + likeliest(found.mean, threshold)
    return np.bincount(cells, found.weights, classes**2).reshape(classes, classes)


def class_metrics(table: Array) -> Figures:
    """The accuracy, precision and recall of a confusion matrix.

    With two classes, precision and recall are the modelled class's, and specificity is added. With
    more, they are macro averages.
    """
    right = np.diag(table)
    with np.errstate(invalid="ignore"):
        precision = right / table.sum(axis=0)
        recall = right / table.sum(axis=1)
    figures = {"precision": precision[1], "recall": recall[1], "specificity": recall[0]}
    if len(table) > 2:  # a class that is never predicted counts as 0, as in scikit-learn
        occurs = table.sum(axis=0) + table.sum(axis=1) > 0
        figures = {
            "precision": np.nan_to_num(precision[occurs]).mean(),
            "recall": np.nanmean(recall),
        }
    figures["accuracy"] = right.sum() / table.sum()
    return {name: finite(value) for name, value in figures.items()}


def calibration_sums(found: Predicted) -> Array:
    """The sums for a calibration table, with a column for each fine bin of predicted probability.

    The four rows are the count, the weight, the weighted probability and the weighted outcome. With
    several classes, the probability and the outcome are those of each row's likeliest class.
    """
    chance = found.mean
    outcome = found.y
    if chance.ndim > 1:
        outcome = chance.argmax(axis=1) == found.y
        chance = chance.max(axis=1)
    bins = np.searchsorted(_EDGES, chance)
    weights = found.weights
    each = (None, weights, weights * chance, weights * outcome)
    return np.array([np.bincount(bins, values, len(_EDGES) + 1) for values in each])


def calibration(sums: Array) -> list[CalibrationBin]:
    """The calibration table: up to ten bins, with about the same number of rows in each."""
    rows = sums[0]
    count = np.clip(rows.sum() // _LEAST_ROWS, 1, _BINS)
    groups = ((np.cumsum(rows) - rows / 2) / rows.sum() * count).astype(np.intp)
    table = np.array([np.bincount(groups, each) for each in sums]).T.tolist()
    return [CalibrationBin(int(n), p / w, y / w) for n, w, p, y in table if n]


def threshold_sums(found: Predicted) -> Array:
    """The weight of all rows, and of the modelled class's rows, between successive thresholds."""
    bins = np.searchsorted(_THRESHOLDS, found.mean, side="right")
    weights = found.weights
    return np.array(
        [np.bincount(bins, w, len(_THRESHOLDS) + 1) for w in (weights, weights * found.y)]
    )


def thresholds(sums: Array) -> list[Threshold]:
    """The precision and recall at each threshold that flags some rows, but not all."""
    (total, *flagged), (events, *caught) = np.cumsum(sums[:, ::-1], axis=1)[:, ::-1].tolist()
    return [
        Threshold(threshold, rows / total, right / rows, right / events if events else None)
        for threshold, rows, right in zip(_THRESHOLDS, flagged, caught, strict=True)
        if 0 < rows < total
    ]


def thresholds_on(fit: Fit, rows: Dataset) -> list[Threshold]:
    """The `thresholds` of a model of two classes on labelled rows, from one pass."""
    return thresholds(rows.sum(partial(_sum, fit), "Scoring"))


def _sum(fit: Fit, batch: Batch) -> Array:
    return threshold_sums(predicted(fit, batch.block, score(fit, batch.block)))
