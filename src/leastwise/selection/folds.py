"""The one cross-validation: fit on each fold's training rows, and measure on the rest."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from leastwise.estimation.method import Method
from leastwise.estimation.model_matrix import ModelMatrix, Sample, draw_sample, read_matrix
from leastwise.estimation.totals import Totals
from leastwise.passes.profile import profile_columns
from leastwise.passes.split import Fold
from leastwise.solvers.solution import Path


class FoldResult(NamedTuple):
    """The candidates as one fold fitted them, and their totals on the rows that it did not see."""

    fits: Path
    totals: Totals
    sample: Sample


def fit_folds(
    method: Method, matrix: ModelMatrix, folds: Iterable[Fold], fit: Callable[[Sample], Path]
) -> Iterator[FoldResult]:
    """`fit` gives the candidates' coefficients on a sample: one model, or a path of penalties."""
    count = matrix.frame.split.fold_count if matrix.frame.split else 0
    for done, fold in enumerate(folds):
        matrix.frame.dataset.runner.monitor.passing("Cross-validating", done, count)
        own = _imputed_within(matrix, fold)
        sample = draw_sample(own, fold.training)
        fits = fit(sample)
        totals = method.totals(own, own.rows((fold.checked,)), fits)
        assert totals is not None
        yield FoldResult(fits, totals, sample)


def _imputed_within(matrix: ModelMatrix, fold: Fold) -> ModelMatrix:
    """Imputation is learned inside the fold, which costs the fold two passes of its own."""
    frame = matrix.frame
    if not matrix.counts.filled:
        return matrix
    profile = profile_columns(frame.dataset.subset(fold.training), frame.plan, impute=True)[1]
    return read_matrix(frame, replace(matrix.layout, fills=profile.fills(frame.plan, frame.policy)))
