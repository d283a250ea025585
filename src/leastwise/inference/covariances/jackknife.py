"""The jackknife over clusters, CR3, which holds where clusters are few or uneven.

With the information H, and a cluster's share H_g of it and summed score s_g, leaving the cluster
out moves the coefficients by d_g = (H - H_g)^-1 s_g. That is exact for least squares, and one
Newton step otherwise. The covariance is (G - 1) / G times the sum of d_g d_g', and tests use t
with G - 1 (MacKinnon, Nielsen and Webb, 2023, "Fast and reliable jackknife and bootstrap methods
for cluster-robust inference").

Absorbed effects that cross the clusters, as years cross states, change when a cluster is left out.
So their levels join H as dummy columns, from which the effect within the clusters is taken out.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from leastwise import limits
from leastwise.design.effects import Effects
from leastwise.fitting.estimate import Bread, Estimate
from leastwise.inference.covariances.clustered import check_cluster_count
from leastwise.inference.covariances.covariance import Covariance, Vcov, sandwich
from leastwise.inference.results.record import StandardErrors
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.passes.level_sums import KeyedSums
from leastwise.passes.split import rows_by_segment
from leastwise.tables.buffers import from_numpy
from leastwise.tables.cells.labels import JOINT, crossed_labels

_MOST_DUMMIES = 300  # an effect of more levels is taken as known
_MOST_LEVEL_SUMS = 20_000_000
_SINGULAR = 1e-9  # a share of the total information that counts as none
_USE_HC1 = "Use " + option("se", "hc1") + "."


@dataclass(frozen=True)
class _Dummies:
    """The levels of the absorbed effects that cross the clusters, as columns."""

    effects: tuple[int, ...] = ()
    shifts: tuple[int, ...] = ()  # from each effect's level numbers to its columns
    width: int = 0
    within: tuple[str, ...] = ()  # the columns of the largest effect that lies within clusters

    @classmethod
    def of(cls, effects: Effects | None, nested: tuple[int, ...]) -> "_Dummies":
        """The dummies of as many crossing effects as there is room for, the smallest first."""
        if effects is None:
            return cls()
        sizes = effects.sizes
        largest = max(nested, key=sizes.__getitem__, default=None)
        levels = 1 if largest is None else sizes[largest]
        room = min(_MOST_DUMMIES, _MOST_LEVEL_SUMS // levels)
        chosen = []
        shifts = []
        width = 0
        for at in sorted(set(range(len(sizes))).difference(nested), key=sizes.__getitem__):
            if width + sizes[at] <= room:
                chosen.append(at)
                shifts.append(width - sum(sizes[:at]))
                width += sizes[at]
        within = effects.each[largest].columns if largest is not None and width else ()
        return cls(tuple(chosen), tuple(shifts), width, within)

    def matrix(self, batch: Batch) -> Any:
        """The dummies of a batch's rows, as a CSR array."""
        from scipy import sparse

        assert batch.x.members is not None
        columns = batch.x.members.numbers()[:, list(self.effects)] + np.array(self.shifts)
        starts = np.arange(0, columns.size + 1, len(self.effects))
        entries = np.ones(columns.size), columns.ravel(), starts
        return sparse.csr_array(entries, (len(columns), self.width))


@dataclass(frozen=True)
class Jackknife(Covariance):
    """CR3 errors. They take one pass, which keeps a k x k matrix for each cluster."""

    columns: tuple[str, ...]  # the clusters are the combinations of these columns
    nested: tuple[int, ...] = ()  # the absorbed effects that lie within the clusters
    clusters: int = 0  # the number of clusters, if an earlier pass has counted them

    def compute(self, estimate: Estimate, bread: Bread, rows: Dataset) -> Vcov:
        assert rows.reader.design is not None
        dummies = _Dummies.of(rows.reader.design.effects, self.nested)
        width = bread.width + dummies.width
        cluster_limit(width).check(self.clusters, option("cluster"), _USE_HC1)
        unit = estimate.scale or 1.0
        task = partial(self._sum, estimate, bread, dummies, unit)
        by_cluster, *by_level = (
            each.joined() for each in rows.reduce(task, _merge, "Clustered errors")
        )
        name = ":".join(self.columns)
        count = len(by_cluster.names[0])
        check_cluster_count(name, count)
        sums = by_cluster.sums[0].reshape(count, width + 1, width)
        if by_level:
            grams = sums[:, bread.width : -1, bread.width :]
            self._take_out_levels(grams, len(dummies.effects), by_cluster, *by_level)
        steps = _steps(sums[:, :-1], sums[:, -1], bread)
        errors = StandardErrors("cluster", count - 1, name, count, jackknife=True)
        return sandwich(bread, steps.T @ steps * (count - 1) / count, unit, errors)

    def _sum(
        self, estimate: Estimate, bread: Bread, dummies: _Dummies, unit: float, batch: Batch
    ) -> list[KeyedSums]:
        """A batch's sums: H_g stacked above s_g for each cluster g.

        If an effect lies within the clusters and others cross them, a second entry has the weighted
        sums of the dummies in each level of the inner effect.
        """
        x, residual, information = estimate.scores(batch)
        labels = crossed_labels(batch.block, self.columns)
        terms = x.dot(bread.inner[1:], estimate.predictor.shift) + bread.inner[0]
        crossing = dummies.matrix(batch) if dummies.width else None
        clusters = rows_by_segment(labels.codes)
        limit = cluster_limit(bread.width + dummies.width)
        limit.check(len(clusters), option("cluster"), _USE_HC1)
        sums = []
        for rows in clusters.values():
            z = terms[rows]
            if crossing is not None:
                z = np.hstack([z, crossing[rows].toarray()])
            weighted = np.column_stack([z * information[rows, None], residual[rows] / unit])
            sums.append((weighted.T @ z).ravel())
        names = labels.dictionary.take(from_numpy(np.array(list(clusters))))
        found = [KeyedSums([names], [np.array(sums)], limit, self.columns[0], _USE_HC1)]
        if crossing is not None and dummies.within:
            levels = crossed_labels(batch.block, (*self.columns, *dummies.within))
            weights = (crossing * information[:, None]).tocsr()
            found.append(KeyedSums.of(levels, weights, limits.GROUPS, dummies.within[0]))
        return found

    def _take_out_levels(
        self, grams: Array, effects: int, by_cluster: KeyedSums, by_level: KeyedSums
    ) -> None:
        """A step that centres the dummies in each level l within a cluster, in place.

        H_g -= m_l m_l' / w_l, where w_l is the level's weight and m_l its weighted sum of the
        dummies.
        """
        places = {name: at for at, name in enumerate(by_cluster.names[0].to_pylist())}
        keys = (name.split(JOINT)[: len(self.columns)] for name in by_level.names[0].to_pylist())
        owners = np.array([places[JOINT.join(key)] for key in keys])
        for cluster, levels in rows_by_segment(owners).items():
            sums = by_level.sums[0][levels].toarray()
            # Each row has one dummy of each effect, so their sum is a multiple of the weight.
            weights = sums.sum(axis=1, keepdims=True) / effects
            grams[cluster] -= (sums / weights).T @ sums


def cluster_limit(width: int) -> limits.Limit:
    """The limit on the number of clusters, when each keeps a square matrix of this width."""
    most = limits.JACKKNIFE_BYTES.most // (8 * width * (width + 1))
    return limits.Limit(most, f"clusters for a jackknife of {width:,} terms")


def most_clusters(bread: Bread) -> int:
    """The most clusters that a fit's jackknife is sure to have room for, with its dummies."""
    return cluster_limit(bread.width + min(bread.absorbed, _MOST_DUMMIES)).most


def _merge(left: list[KeyedSums], right: list[KeyedSums]) -> list[KeyedSums]:
    return list(map(KeyedSums.merge, left, right))


def _steps(grams: Array, scores: Array, bread: Bread) -> Array:
    """Each cluster's d_g, as a score in the bread's coordinates.

    `grams` has each H_g, with shape (G, m, m), and `scores` each s_g, with shape (G, m). Where one
    cluster alone determines a combination of the terms, leaving it out does not move that
    combination.
    """
    terms = slice(bread.width)
    total = grams.sum(axis=0)
    if bread.prior is not None:
        total[terms, terms] += bread.prior.T @ bread.prior
    sizes = np.sqrt(np.maximum(np.diag(total), 1e-300))
    values, vectors = np.linalg.eigh(total / np.outer(sizes, sizes))
    kept = values > _SINGULAR
    whitening = vectors[:, kept] / np.sqrt(values[kept]) / sizes[:, None]
    shares, directions = np.linalg.eigh(whitening.T @ grams @ whitening)
    along = np.einsum("gij,gi->gj", directions, scores @ whitening)
    along /= np.where(1 - shares > _SINGULAR, 1 - shares, np.inf)
    steps = np.einsum("gij,gj->gi", directions, along) @ whitening.T
    return np.asarray(steps[:, terms] @ total[terms, terms])
