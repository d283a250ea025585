"""Satterthwaite's degrees of freedom, which allow for a mixed model's variances being estimates.

A standard error whose square v has the variance w gets 2 v^2 / w degrees of freedom, as a
chi-square variable would. The delta method gives w. See Kuznetsova, Brockhoff and Christensen
(2017), "lmerTest package: tests in linear mixed effects models".
"""

from typing import Annotated

import numpy as np
from msgspec import Meta

from leastwise.numerics.arrays import Array, or_one, row_lengths
from leastwise.records import Record


class Satterthwaite(Record, frozen=True):
    """The uncertainty of the coefficients' covariance R R', where the root R has r columns.

    `changes` stacks some r x r matrices D. R D R' is the change in the covariance that one standard
    error of an independent combination of the variances makes. `df` is that of the residual
    variance, were the others known in proportion to it.
    """

    changes: np.ndarray
    df: Annotated[int, Meta(ge=1)]

    def of_each(self, roots: Array) -> Array:
        """The degrees of freedom of each of some contrasts c, from their rows c @ R."""
        units = roots / or_one(row_lengths(roots))[:, None]
        width = units.shape[1]
        shares = [np.sum(units @ each * units, axis=1) for each in self._matrices(width)]
        return np.asarray(1 / (1 / self.df + sum(each**2 for each in shares) / 2 + 0 * units[:, 0]))

    def _matrices(self, width: int) -> Array:
        return self.changes.reshape(-1, width, width)

    def of_all(self, roots: Array) -> float:
        """The denominator's degrees of freedom in the F test of several contrasts at once.

        Their principal components are independent t statistics, and F is given the mean that the
        average of their squares has (Fai and Cornelius, 1996).
        """
        _, sizes, axes = np.linalg.svd(roots, full_matrices=False)
        each = self.of_each(axes[sizes > 1e-14 * sizes[0]])
        if each.min() <= 2:  # for which t has no variance
            return float(each.min())
        mean = float(np.mean(each / (each - 2)))
        return 2 * mean / (mean - 1)
