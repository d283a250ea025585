"""A floor under the chosen standard errors of 0/1 terms, such as the levels of a category.

The residuals of a level's rows sum to zero. So if those rows are few, or lie together in a series,
a sandwich estimator sees little of their error, and can give far less than the classical variance.
Such a term's variance is raised to the classical variance times (1 + rho r) / (1 - rho r). That is
its variance under AR(1) errors, where rho is the lag-1 autocorrelation of the residuals and r is
that of the term. Outside a series, the factor is 1.
"""

from dataclasses import replace

import numpy as np

from leastwise.inference.covariances.covariance import Vcov
from leastwise.inference.covariances.hac import OverTime
from leastwise.numerics.arrays import Array, or_one, row_lengths
from leastwise.pipeline.choices.assessment import Assessment
from leastwise.tables.cells.labels import labels_in

_FEW_ROWS = 5.5
_MOST_PERSISTENCE = 0.95
_TERMS_AT_ONCE = 128


def with_floor(vcov: Vcov, classical: Vcov, rows: Assessment, series: OverTime | None) -> Vcov:
    """The covariance with a floor under every 0/1 term of a series, or else under the rare ones."""
    if rows.fitted.estimate.family.by_class:
        return vcov
    columns = rows.fitted.sample.columns
    mean = columns.mean[:-1]
    is_indicator = np.isclose(columns.spread[:-1] ** 2, mean * (1 - mean), rtol=1e-6, atol=0)
    if series is None:
        is_indicator &= np.minimum(mean, 1 - mean) * columns.rows < _FEW_ROWS
    terms = np.flatnonzero(is_indicator & columns.usable)
    floor = row_lengths(classical.root[1 + terms])
    if series is not None and len(terms):
        floor = floor * np.sqrt(_inflation(rows, series, terms))
    ratios = row_lengths(vcov.root[1 + terms]) / or_one(floor)
    short = np.flatnonzero((ratios < 1) & (floor > 0))
    if not len(short):
        return vcov
    more = np.zeros((len(vcov.root), len(short)))
    more[1 + terms[short], np.arange(len(short))] = floor[short] * np.sqrt(1 - ratios[short] ** 2)
    triangle = np.asarray(np.linalg.qr(np.hstack([vcov.root, more]).T, mode="r"))
    return replace(vcov, root=np.ascontiguousarray(triangle.T))


def _inflation(rows: Assessment, series: OverTime, terms: Array) -> Array:
    """The factor (1 + rho r) / (1 - rho r) for each of these terms, with rho r clipped."""
    block = rows.batch.block
    order = np.arange(block.size)
    if series.within is not None:
        order = np.argsort(labels_in(block, series.within).codes, kind="stable")
    elif series.column is not None:
        order = np.argsort(block.numbers(series.column), kind="stable")
    rho = _lag_correlations(rows.residuals.values[order, None])
    x = rows.batch.x
    found = []
    for start in range(0, len(terms), _TERMS_AT_ONCE):
        some = terms[start : start + _TERMS_AT_ONCE]
        picks = np.zeros((x.width, len(some)))
        picks[some, np.arange(len(some))] = 1.0
        found.append(_lag_correlations(x.dot(picks, np.zeros(x.width))[order]))
    both = np.clip(rho * np.concatenate(found), 0.0, _MOST_PERSISTENCE)
    return np.asarray((1 + both) / (1 - both))


def _lag_correlations(values: Array) -> Array:
    """For each column, the correlation of each value with the next; 0 for a constant column."""
    centred = values - values.mean(axis=0)
    products = np.einsum("ij,ij->j", centred[1:], centred[:-1])
    return np.asarray(products / or_one(np.einsum("ij,ij->j", centred, centred)))
