"""Clustered errors, which allow any dependence among the rows of one cluster."""

import operator
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.errors import DataError, quoted
from leastwise.estimation.estimate import Bread, Estimate
from leastwise.inference.covariance import Covariance, Vcov, sandwich
from leastwise.numerics.arrays import Sparse
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.results.record import StandardErrors
from leastwise.tables.cells.labels import labels_in


@dataclass(frozen=True)
class Clustered(Covariance):
    """The meat is the sum of each cluster's summed score times itself. It takes one pass.

    With G clusters the factor is G / (G - 1) * (n - 1) / (n - k), and tests use t with G - 1.
    """

    column: str
    names: list[str]  # of the clusters

    def compute(self, estimate: Estimate, bread: Bread, rows: Dataset) -> Vcov:
        if (count := len(self.names)) < 2:
            raise DataError(
                f"--cluster needs two clusters or more, and {quoted(self.column)} has one."
            )
        unit, places = estimate.scale or 1.0, {name: at for at, name in enumerate(self.names)}
        task = partial(_sum_by_cluster, estimate, unit, self.column, places)
        sums = rows.reduce(task, operator.add, "Clustered errors")
        meat = np.zeros((bread.rank, bread.rank))
        for start in range(0, count, 4096):
            projected = sums[start : start + 4096] @ bread.root
            meat += projected.T @ projected
        meat = meat * count / (count - 1) * (bread.rows - 1) / bread.df_residual
        return sandwich(bread, meat, unit, StandardErrors("cluster", count - 1, self.column, count))


def _sum_by_cluster(
    estimate: Estimate, unit: float, column: str, places: dict[str, int], batch: Batch
) -> Sparse:
    from scipy import sparse

    x, residual, _ = estimate.scores(batch)
    clusters = labels_in(batch.block, column).lookup(places)
    members = sparse.csr_array(
        (residual / unit, (clusters, np.arange(x.rows))), shape=(len(places), x.rows)
    )
    ones = sparse.csr_array(np.ones((x.rows, 1)))
    return members @ sparse.hstack([ones, x.compressed(estimate.predictor.shift)], format="csr")
