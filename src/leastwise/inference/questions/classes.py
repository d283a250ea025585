"""How predicted classes compare with the true ones: confusion, calibration and thresholds."""

import numpy as np

from leastwise.checks import check_number
from leastwise.errors import UsageError
from leastwise.inference.questions.answers import CalibrationBin, Threshold
from leastwise.inference.results.errors import Predicted
from leastwise.inference.results.record import Figures, Fit
from leastwise.numerics.arrays import Array, finite

_EDGES = 1 / (1 + np.exp(-np.linspace(-12, 12, 1201)))  # fine bins, even in the log-odds
_BINS, _LEAST_ROWS = 10, 20
_THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


def checked_threshold(fit: Fit, threshold: float | None) -> float:
    """The probability from which a row gets the modelled class."""
    if threshold is None:
        return 0.5
    if fit.result.positive_class is None:
        raise UsageError("--threshold is for a model of two classes, such as a logistic one.")
    check_number("threshold", threshold, 0, 1)
    return float(threshold)


def likeliest(probabilities: Array, threshold: float) -> Array:
    """Each row's class, from a column for each class, or from the modelled one's of two."""
    chosen = probabilities.argmax(axis=1) if probabilities.ndim > 1 else probabilities >= threshold
    return np.asarray(chosen, np.int32)


def confusion(found: Predicted, classes: int, threshold: float) -> Array:
    """The weight of each actual class, in rows, by predicted class, in columns."""
    cells = found.y.astype(np.intp) * classes + likeliest(found.mean, threshold)
    return np.bincount(cells, found.weights, classes**2).reshape(classes, classes)


def class_metrics(table: Array) -> Figures:
    """Of two classes, the modelled one's precision and recall; of more, the mean of each's."""
    right = np.diag(table)
    with np.errstate(invalid="ignore"):
        precision, recall = right / table.sum(axis=0), right / table.sum(axis=1)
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
    """In fine bins: the rows, their weight, and their weighted probabilities and outcomes.

    With several classes these are of each row's likeliest.
    """
    chance, outcome = found.mean, found.y
    if chance.ndim > 1:
        chance, outcome = chance.max(axis=1), chance.argmax(axis=1) == found.y
    bins, weights = np.searchsorted(_EDGES, chance), found.weights
    each = (None, weights, weights * chance, weights * outcome)
    return np.array([np.bincount(bins, values, len(_EDGES) + 1) for values in each])


def calibration(sums: Array) -> list[CalibrationBin]:
    """Up to ten bins of about as many rows each."""
    rows = sums[0]
    count = np.clip(rows.sum() // _LEAST_ROWS, 1, _BINS)
    groups = ((np.cumsum(rows) - rows / 2) / rows.sum() * count).astype(np.intp)
    table = np.array([np.bincount(groups, each) for each in sums]).T.tolist()
    return [CalibrationBin(int(n), p / w, y / w) for n, w, p, y in table if n]


def threshold_sums(found: Predicted) -> Array:
    """Of two classes: the weight of all rows and of the modelled class's, between thresholds."""
    bins, weights = np.searchsorted(_THRESHOLDS, found.mean, side="right"), found.weights
    return np.array(
        [np.bincount(bins, w, len(_THRESHOLDS) + 1) for w in (weights, weights * found.y)]
    )


def thresholds(sums: Array) -> list[Threshold]:
    """Those that flag some rows, but not all."""
    (total, *flagged), (events, *caught) = np.cumsum(sums[:, ::-1], axis=1)[:, ::-1].tolist()
    return [
        Threshold(threshold, rows / total, right / rows, right / events if events else None)
        for threshold, rows, right in zip(_THRESHOLDS, flagged, caught, strict=True)
        if 0 < rows < total
    ]
