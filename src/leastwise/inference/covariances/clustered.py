"""Clustered errors, which allow any dependence among the rows of one cluster."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from msgspec import UNSET

from leastwise import limits
from leastwise.errors import DataError, quoted
from leastwise.fitting.estimate import Bread, Estimate, Scores
from leastwise.inference.covariances.covariance import Covariance, Vcov, sandwich
from leastwise.inference.results.record import StandardErrors
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.passes.level_sums import KeyedSums
from leastwise.tables.cells.labels import crossed_labels

FEW_CLUSTERS = 30  # with fewer, CR1 errors are too small

_RUN = 4096  # clusters in one matrix product
# A key has the ways whose combinations are the clusters, then "scores" or "leverage".
_Sums = dict[tuple[tuple[tuple[str, ...], ...], str], KeyedSums]


@dataclass(frozen=True)
class Clustered(Covariance):
    """CR1 errors, which take one pass.

    The meat is the sum of s_g s_g', where s_g is the summed score of cluster g. With several
    columns, the meats of the single columns are added, those of each pair's combinations are
    subtracted, and so on (Cameron, Gelbach and Miller, 2011). With G the fewest clusters of any
    column, the meat is multiplied by G / (G - 1) * (n - 1) / (n - k), and tests use t with G - 1
    degrees of freedom.
    """

    ways: tuple[tuple[str, ...], ...]  # each is a column, or several whose combinations count
    watched: tuple[int, ...] = ()  # the terms whose effective number of clusters is wanted

    nested: int = 0  # the rank of the absorbed effects that lie within the clusters

    def compute(self, estimate: Estimate, bread: Bread, rows: Dataset) -> Vcov:
        unit = estimate.scale or 1.0
        task = partial(self._sum, estimate, bread, unit)
        meat = np.zeros((bread.width, bread.width))
        counts = {}
        effective = {}
        for (way, what), keyed in rows.reduce(task, _merge, "Clustered errors").items():
            [sums] = keyed.joined().sums
            if what == "leverage":
                sizes = sums.sum(axis=0) ** 2 / np.einsum("ij,ij->j", sums, sums)
                effective[":".join(way[0])] = dict(zip(self.watched, sizes.tolist(), strict=True))
                continue
            meat += (-1) ** (len(way) + 1) * _squared(sums, bread.inner)
            counts[way] = sums.shape[0]
        ways = {":".join(way): counts[way,] for way in self.ways}
        count = min(ways.values())
        check_cluster_count(min(ways, key=ways.__getitem__), count)
        meat *= count / (count - 1) * (bread.rows - 1) / (bread.df_residual + self.nested)
        errors = StandardErrors(
            "cluster", count - 1, ",".join(ways), count, ways=ways if len(ways) > 1 else UNSET
        )
        return replace(sandwich(bread, meat, unit, errors), effective_clusters=effective)

    def _sum(self, estimate: Estimate, bread: Bread, unit: float, batch: Batch) -> _Sums:
        """A batch's scores by cluster for each subset of the ways, and its partial leverages."""
        scores = estimate.scores(batch)
        shift = estimate.predictor.shift
        values = {"scores": scores.rows(shift, unit)}
        if self.watched:
            values["leverage"] = self._partial_leverage(scores, shift, bread)
        sums: _Sums = {}
        for size in range(1, len(self.ways) + 1):
            for way in combinations(self.ways, size):
                columns = [name for each in way for name in each]
                labels = crossed_labels(batch.block, columns)
                for what in values if size == 1 else ["scores"]:
                    sums[way, what] = KeyedSums.of(labels, values[what], limits.GROUPS, columns[0])
        return sums

    def _partial_leverage(self, scores: Scores, shift: Array, bread: Bread) -> Array:
        """Each row's share of the information on each watched term, given the other terms.

        With shares s of the clusters, the term rests on 1 / sum(s^2) clusters of equal weight.
        """
        watched_root = bread.root[1:][list(self.watched)]
        picks = bread.inner @ (watched_root / np.linalg.norm(watched_root, axis=1, keepdims=True)).T
        shares = scores.x.dot(picks[1:], shift)
        if picks[0].any():
            shares += picks[0]
        shares *= shares
        shares *= scores.information[:, None]
        return np.asarray(shares)


def check_cluster_count(column: str, count: int) -> None:
    """A check that the column has at least two clusters."""
    if count < 2:
        raise DataError(
            option("cluster") + f" needs two clusters or more, and {quoted(column)} has one."
        )


def _merge(left: _Sums, right: _Sums) -> _Sums:
    return {key: sums.merge(right[key]) for key, sums in left.items()}


def _squared(sums: Any, basis: Array) -> Any:
    """The Gram matrix of `sums @ basis`, computed a few thousand rows at a time."""
    runs = (sums[start : start + _RUN] @ basis for start in range(0, sums.shape[0], _RUN))
    return sum(run.T @ run for run in runs)
