"""Clustered errors, which allow any dependence among the rows of one cluster."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from leastwise import limits
from leastwise.errors import DataError, quoted
from leastwise.estimation.estimate import Bread, Estimate
from leastwise.inference.covariance import Covariance, Vcov, sandwich
from leastwise.numerics.arrays import Array
from leastwise.numerics.matrix import Matrix
from leastwise.numerics.slices import with_values
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.passes.keyed import KeyedSums
from leastwise.results.record import StandardErrors
from leastwise.tables.cells.labels import labels_in


@dataclass(frozen=True)
class Clustered(Covariance):
    """The meat is the sum of each cluster's summed score times itself. It takes one pass.

    With G clusters the factor is G / (G - 1) * (n - 1) / (n - k), and tests use t with G - 1.
    """

    column: str

    def compute(self, estimate: Estimate, bread: Bread, rows: Dataset) -> Vcov:
        unit = estimate.scale or 1.0
        task = partial(_sum_by_cluster, estimate, unit, self.column)
        [sums] = rows.reduce(task, KeyedSums.merge, "Clustered errors").joined().sums
        if (count := sums.shape[0]) < 2:
            raise DataError(
                f"--cluster needs two clusters or more, and {quoted(self.column)} has one."
            )
        meat = np.zeros((bread.rank, bread.rank))
        for start in range(0, count, 4096):
            projected = sums[start : start + 4096] @ bread.root
            meat += projected.T @ projected
        meat = meat * count / (count - 1) * (bread.rows - 1) / bread.df_residual
        return sandwich(bread, meat, unit, StandardErrors("cluster", count - 1, self.column, count))


def _sum_by_cluster(estimate: Estimate, unit: float, column: str, batch: Batch) -> KeyedSums:
    x, residual, _ = estimate.scores(batch)
    scores = _scaled_rows(x, estimate.predictor.shift, residual / unit)
    return KeyedSums.of(labels_in(batch.block, column), scores, limits.GROUPS, column)


def _scaled_rows(x: Matrix, shift: Array, factor: Array) -> Any:
    """Each row of [1, x - shift] times its factor, dense or CSR as x is."""
    if x.is_dense:
        scaled = np.empty((x.rows, 1 + x.width))
        scaled[:, 0] = factor
        for rows, tile in x.tiles(shift, factor):
            scaled[rows, 1:] = tile
        return scaled
    from scipy import sparse

    whole = sparse.hstack([sparse.csr_array(np.ones((x.rows, 1))), x.compressed(shift)], "csr")
    return with_values(whole, whole.data * np.repeat(factor, np.diff(whole.indptr)))
