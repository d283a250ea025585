"""Leave-one-out errors in closed form: e / (1 - h), for a row's residual e and leverage h."""

from collections.abc import Callable
from functools import partial

import numpy as np

from leastwise.errors import UsageError
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.fitting.totals import Totals
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.numerics.solvers import cholesky, ridge
from leastwise.numerics.solvers.dual import MOST_ROWS, Dual
from leastwise.numerics.solvers.ridge import Spectrum
from leastwise.numerics.solvers.solution import Penalty
from leastwise.numerics.system import Columns, System
from leastwise.passes.batches import Batch
from leastwise.passes.gather import as_operator

Digest = Callable[[Array], Array]


def _powers(unit: float, errors: Array) -> Array:
    """The sums of the squares and of the fourth powers of errors / unit: 1 by 2 by alphas."""
    squares = (errors / unit) ** 2
    return np.array([[squares.sum(axis=0), (squares**2).sum(axis=0)]])


def _errors(
    columns: Columns, spectrum: Spectrum, strengths: Array, digest: Digest, batch: Batch
) -> Array:
    """The digests of a batch's leave-one-out residuals, one run of rows after another."""
    shrinkage = spectrum.shrinkage(strengths)
    offset = columns.offset.hi
    digests = []
    for rows, x in batch.x.runs(max(shrinkage.shape)):
        weights = batch.weights_or_ones[rows, None]
        z = x.dot(spectrum.basis, columns.shift) - offset[:-1] @ spectrum.basis
        y = batch.y[rows, None] - columns.shift[-1] - offset[-1]
        residual = y - z @ (spectrum.projections[:, None] * shrinkage)
        slack = 1 - weights * (z**2 @ shrinkage + columns.intercept / columns.weight)
        # A row that alone decides a coefficient cannot be predicted without itself.
        digests.append(digest(np.sqrt(weights) * residual / np.where(slack > 1e-10, slack, np.nan)))
    return np.concatenate(digests)


def _spectrum(system: System, scale: Array, penalised: bool) -> Spectrum:
    """The spectrum of a ridge. Without a penalty, the inverse Cholesky factor is its basis."""
    if penalised:
        return ridge.spectrum(system, scale)
    root = cholesky.solve(system, Penalty(scale)).root
    assert root is not None
    return Spectrum(root, np.ones(root.shape[1]), system.xty @ root)


def left_out_errors(
    sample: Sample, scale: Array, alphas: list[float], digest: Digest = np.asarray
) -> Array:
    """The leave-one-out residuals times sqrt(weight): rows by alphas.

    `digest` is applied to each run of rows, and its results are stacked in place of the residuals.
    So a caller that needs only sums does not have to hold every row.
    """
    columns = sample.columns
    problem = sample.problem
    strengths = np.array(alphas) * columns.weight
    if isinstance(problem, System) and all(alphas) and columns.rows <= columns.width + 1:
        # Every leverage is near 1 here, and only the dual form keeps the digits of 1 - h.
        shift = columns.shift if columns.intercept else 0 * columns.shift
        problem = as_operator(sample.rows, shift, columns.intercept)
    if isinstance(problem, System):
        task = partial(_errors, columns, _spectrum(problem, scale, any(alphas)), strengths, digest)
        return sample.rows.reduce(task, lambda a, b: np.concatenate([a, b]), "Leaving out each row")
    if columns.rows > MOST_ROWS or not all(alphas):
        raise UsageError(
            option("cv", "loo")
            + " has no closed form for a model this wide. Use "
            + option("cv", 10)
            + "."
        )
    return digest(Dual(problem, scale).left_out_residuals(strengths))


def left_out_errors_of_targets(
    sample: Sample, scale: Array, alphas: list[float], y: Array
) -> Array | None:
    """The `left_out_errors` of several targets, rows by targets by alphas, from one pass.

    `y` has the sample's rows by targets. They share the spectrum and the leverages. The result is
    None for a problem that needs the dual form.
    """
    columns = sample.columns
    if not isinstance(sample.problem, System) or columns.rows <= columns.width + 1:
        return None
    spectrum = _spectrum(sample.problem, scale, any(alphas))
    batches = [batch for part in sample.rows.by_part("Leaving out each row") for batch in part]
    weights = np.concatenate([batch.weights_or_ones for batch in batches])[:, None]
    z = np.concatenate([batch.x.dot(spectrum.basis, columns.shift) for batch in batches])
    z -= columns.offset.hi[:-1] @ spectrum.basis
    y = y - columns.intercept * np.average(y, axis=0, weights=weights[:, 0])
    projections = z.T @ (weights * y)
    errors = []
    for shrinkage in spectrum.shrinkage(np.array(alphas) * columns.weight).T[:, :, None]:
        slack = 1 - weights * (z**2 @ shrinkage + columns.intercept / columns.weight)
        residual = y - z @ (shrinkage * projections)
        errors.append(residual * (np.sqrt(weights) / np.where(slack > 1e-10, slack, np.nan)))
    return np.stack(errors, axis=-1)


def leave_one_out(sample: Sample, scale: Array, alphas: list[float]) -> tuple[Totals, Array]:
    """The leave-one-out totals for each alpha, and the standard errors of their mean squares."""
    columns = sample.columns
    unit = float(columns.spread[-1] * np.sqrt(columns.weight)) or 1.0  # keeps e^4 in range
    squares, fourths = left_out_errors(sample, scale, alphas, partial(_powers, unit)).sum(axis=0)
    rows = columns.rows
    weight = columns.weight
    deviation = np.sqrt(np.maximum(fourths - squares**2 / rows, 0.0) / max(rows - 1, 1))
    variation = float(columns.spread[-1] ** 2 * weight)
    loss = squares * unit**2
    pooled = Totals(rows, weight, float(columns.mean[-1]), variation, loss, {"mse": loss})
    return pooled, deviation * np.sqrt(rows) * unit**2 / weight
