"""The error of a fit on held-out rows, with the margin that so many rows leave on it.

Rows that may err together, as neighbours in a series or the rows of a group do, go to one *pool*.
The pools' totals are then about independent, and their scatter gives the standard error of the mean
loss, as for a ratio in a cluster sample (Cochran, Sampling Techniques, chapter 9).
"""

import math
import zlib
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.inference.coefficients import COVERAGE
from leastwise.inference.results.errors import own_family, predicted
from leastwise.inference.results.prediction import score
from leastwise.inference.results.record import Fit
from leastwise.numerics.arrays import Array, add_each
from leastwise.numerics.distributions import critical_value
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.passes.split import Split, scramble
from leastwise.tables.cells.labels import labels_in

_POOLS = 1024


class Losses(NamedTuple):
    """The weight and the weighted loss of each pool, and the rows that were scored."""

    weights: Array
    losses: Array
    rows: int
    is_squared: bool  # whether the loss is the squared error, whose root is then reported

    @property
    def mean(self) -> float:
        return float(self.losses.sum() / self.weights.sum())

    @property
    def error(self) -> float:
        return math.sqrt(self.mean) if self.is_squared else self.mean

    @property
    def margin(self) -> float | None:
        """The half-width of a 95% interval for the `error`. None if the rows are of one pool."""
        margin = self._margin_of(self._deviations)
        return margin / (2 * self.error) if margin and self.is_squared else margin

    def clearly_exceeds(self, other: "Losses") -> bool:
        """Whether this loss is above another on the same rows, by over the margin of the gap."""
        return self.mean - other.mean > (self._margin_of(self._deviations - other._deviations) or 0)

    @property
    def _deviations(self) -> Array:
        return np.asarray((self.losses - self.mean * self.weights) / self.weights.sum())

    def _margin_of(self, deviations: Array) -> float | None:
        if (pools := int(np.count_nonzero(self.weights))) < 2:
            return None
        variance = float(deviations @ deviations) * pools / (pools - 1)
        return critical_value(COVERAGE, pools - 1) * math.sqrt(variance)


def losses_on(fit: Fit, rows: Dataset, split: Split) -> Losses | None:
    """The losses on the rows that a split holds out, in one pass; None if none can be scored."""
    in_order = split.scheme in ("ordered", "serial")
    run = math.isqrt(split.held_out) if in_order else split.run
    task = partial(_sum, fit, run, split.groups if split.scheme == "groups" else None)
    found = rows.changed(design=None).reduce_some(task, add_each, "Scoring")
    if found is None or not found[2].any() or not np.isfinite(found[1]).all():
        return None
    return Losses(found[0], found[1], int(found[2].sum()), own_family(fit).quadratic)


def _sum(fit: Fit, run: int, groups: str | None, batch: Batch) -> list[Array]:
    found = predicted(fit, batch.block, score(fit, batch.block))
    keys = batch.origin // run + (batch.part << 40)
    if groups is not None:
        labels = labels_in(batch.block, groups)
        keys = np.array([*(zlib.crc32(name.encode()) for name in labels.names), 0])[labels.codes]
    pools = (scramble(keys[found.rows], 1) % np.uint64(_POOLS)).astype(np.intp)
    family = own_family(fit)
    losses = family.deviance(found.eta[:, 0], found.y) * family.loss_per_deviance
    return [
        np.bincount(pools, each, _POOLS) for each in (found.weights, found.weights * losses, None)
    ]
