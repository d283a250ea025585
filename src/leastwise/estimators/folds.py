"""Cross-validation over the folds of a scikit-learn splitter."""

from collections.abc import Callable, Iterator

import numpy as np

from leastwise.design.spec.model_spec import ModelSpec
from leastwise.errors import DataError
from leastwise.estimators.base import Data
from leastwise.fitting.fitter import Fitter
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.fitting.selection.cross_validation import FoldResult, fit_folds
from leastwise.numerics.arrays import Array
from leastwise.numerics.solvers.solution import Path
from leastwise.passes.split import Fold

Splits = list[tuple[Array, Array]]  # the rows that each fold trains on, and is tested on
_MOST_SHARED_FOLDS = 100  # each fold keeps a Gram matrix in memory


def partition(data: Data, splits: Splits) -> Array | None:
    """The fold of each row, or None if the splits are not a partition into a few folds.

    In a partition, each row is tested in one fold and trained on in all the others. One pass can
    then sum the rows of every fold.
    """
    if data.weights is not None:
        if not all(data.weights[rows].any() for split in splits for rows in split):
            raise DataError("sample_weight is zero in all the training or test rows of a fold.")
    folds = np.full(len(data.y), -1)
    for fold, (_, test) in enumerate(splits):
        folds[test] = fold
    if not 1 < len(splits) <= _MOST_SHARED_FOLDS or (folds < 0).any():
        return None
    for fold, (train, test) in enumerate(splits):
        if len(train) + len(test) != len(folds):
            return None
        if not np.array_equal(train, np.flatnonzero(folds != fold)):
            return None
    return folds


def fit_splits(
    data: Data,
    spec: ModelSpec,
    splits: Splits,
    whole: tuple[Fitter, Sample],
    fit: Callable[[Sample], Path],
) -> Iterator[FoldResult]:
    """The result of each split: the path that `fit` finds on its training rows, and its test loss.

    `whole` is the fitter and the sample of all the rows. If the splits form a `partition`, that
    sample is summed by fold and serves every split. Otherwise each split's rows are read anew.
    """
    fitter, sample = whole
    if (split := sample.matrix.frame.split) is not None:
        yield from fit_folds(fitter, sample.matrix, split.folds(), fit)
        return
    for train, test in splits:
        segments = np.repeat([0, 1], [len(train), len(test)])
        with data.take(np.concatenate([train, test])).sample(spec, segments) as (
            fitter,
            fold_sample,
        ):
            yield from fit_folds(fitter, fold_sample.matrix, [Fold((0,), 1)], fit)
