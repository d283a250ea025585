"""The error of a mixed model's prediction, for rows of known groups and of new ones.

A known level adds the error of its predicted effects, and a new level their whole variance. A
level's effects were predicted from its residuals, so they undo some of any error in the
coefficients. The variance of a row's mean is therefore (Henderson, 1975)

    |[1, x - shift] R - sum_k z_k'K_k|^2 + sum_k sum_j z_k'C_kj z_j,

where R is the root of the coefficients' covariance, and K and C are the `shares` and the `errors`
of the row's levels. For two crossed groups, C is a mean over the cells that training saw.
"""

from collections import Counter

import numpy as np

from leastwise.design.encode import random_columns
from leastwise.inference.results.record import Fit
from leastwise.numerics.arrays import Array, spans_of
from leastwise.numerics.distributions import critical_values
from leastwise.numerics.matrix import Matrix
from leastwise.tables.table import Block


def new_groups(fit: Fit, block: Block, among: Array) -> Counter[str] | None:
    """The number of these rows whose level is new, by group; None without random effects."""
    if not fit.design.random:
        return None
    found = {
        e.group.name: int(np.sum(e.group.numbers(block)[among] < 0)) for e in fit.design.random
    }
    return +Counter(found)


def half_widths(fit: Fit, block: Block, x: Matrix, noise: Array | float, coverage: float) -> Array:
    """The half-width of each row's interval. `noise` is the variance of the row itself, or 0.

    The degrees of freedom are Satterthwaite's for a sum of variances: those of the coefficients,
    of each new level's group, and of the rest.
    """
    design = fit.design
    predictor = fit.predictor
    root = predictor.vcov_root
    assert root is not None and predictor.satterthwaite
    columns = [random_columns(design, each, block) for each in design.random]
    numbers = [each.group.numbers(block) for each in design.random]
    known = np.hstack([z * (at >= 0)[:, None] for z, at in zip(columns, numbers, strict=True)])
    of_terms = x.dot(root[1:], predictor.shift) + root[0]
    of_rest = np.zeros(x.rows) + noise
    of_new = np.zeros(x.rows)
    unsure = np.zeros(x.rows)  # the sum of each variance squared, over its degrees of freedom
    spans = spans_of(each.width for each in design.random)
    for random, z, at, span in zip(design.random, columns, numbers, spans, strict=True):
        assert random.root is not None and random.errors is not None
        if random.shares is not None:
            shares = random.shares[at].reshape(x.rows, random.width, -1)
            of_terms -= np.einsum("na,nar->nr", known[:, span], shares)
        later = np.hstack([known[:, span], 2 * known[:, span.stop :]])
        errors = random.errors[at].reshape(x.rows, random.width, -1)
        of_rest += np.einsum("na,nab,nb->n", known[:, span], errors, later)
        variance = np.square(z @ random.root).sum(axis=1) * (at < 0)
        of_new += variance
        unsure += variance**2 / max(len(random.group.levels) - 1, 1)
    of_rest = np.maximum(of_rest, 0.0)
    of_coefficients = np.square(of_terms).sum(axis=1)
    unsure += of_coefficients**2 / predictor.satterthwaite.of_each(of_terms)
    unsure += of_rest**2 / predictor.satterthwaite.df
    total = of_coefficients + of_new + of_rest
    df = np.where(unsure > 0, total**2 / unsure, predictor.satterthwaite.df)
    return np.asarray(np.sqrt(total) * critical_values(coverage, df))
