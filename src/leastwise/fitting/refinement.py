"""One more pass that corrects a solve of the Gram matrix, for far less than summing it again.

A Gram matrix loses digits in proportion to the squared condition number. The pass computes the
residuals r and X'r from the rows, and the Gram matrix's inverse turns X'r into a correction
(Bjorck, 1987, "Stability analysis of the method of seminormal equations").
The same pass settles whether a suspected dependency holds on the rows, and measures how far the
inverse itself, which gives the standard errors, is off.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.fitting.sample.model_matrix import Sample
from leastwise.numerics.arrays import EPSILON, Array, or_one
from leastwise.numerics.core.normal_equations import inner
from leastwise.numerics.core.residuals import sum_residuals
from leastwise.numerics.doubled import DOUBLED_EPSILON, Doubled
from leastwise.numerics.factor import INPUT_ROUNDING, inverse_errors
from leastwise.numerics.solvers.solution import Penalty, Solution
from leastwise.numerics.system import Columns
from leastwise.passes.batches import Batch

# Bounds on the relative error of a variance. They are cautious, usually by a factor of 8.
SOUND_INVERSE = 2.5e-9  # needs no check
WORST_INVERSE = 2.5e-7  # not worth one
_MEASURED_INVERSE = 2e-9  # leaves a standard error 9 digits
_PROBES = 4


@dataclass(frozen=True)
class Refined:
    """The corrected solution, and its exact residual sum of squares."""

    solution: Solution
    residual_squares: float


class _Fit(NamedTuple):
    """The residual y - intercept - x @ coef or, without y, that of terms that should cancel."""

    coef: Array
    intercept: Doubled
    of_y: bool


def refine(sample: Sample, solution: Solution, penalty: Penalty) -> Refined | None:
    """The corrected solution; None if a dependency is false, or the inverse is too coarse."""
    root = solution.root
    columns = sample.columns
    assert root is not None
    errors = inverse_errors(sample.system, root)
    worst = np.argsort(-errors)[:_PROBES]
    worst = worst[errors[worst] > SOUND_INVERSE]
    probes = root @ (root[worst].T / np.linalg.norm(root[worst], axis=1))
    checked = _check_on_rows(sample, solution, solution.coef.hi, probes)
    if checked is None:
        return None
    gradient, residual_mean, squares, lengths = checked
    ridge = np.zeros(columns.width) if penalty.ridge is None else penalty.ridge
    if np.abs(lengths + ridge @ probes**2 - 1).max(initial=0.0) > _MEASURED_INVERSE:
        return None
    step = root @ (root.T @ (gradient - ridge * solution.coef.hi))
    anchor = solution.anchor + (residual_mean - float(columns.offset.hi[:-1] @ step))
    squares = max(squares - 2 * step @ gradient + sample.system.explained(step), 0.0)
    of_step = 10 * errors.max(initial=0.0) * np.linalg.norm(step * columns.scale)
    error = float(of_step + _rounding(sample, solution, squares))
    corrected = replace(solution, coef=Doubled(solution.coef.hi) + step, anchor=anchor, error=error)
    return Refined(corrected, float(squares))


def dependencies_hold(sample: Sample, solution: Solution) -> bool:
    """Whether the terms that a solve of the Gram matrix left out are redundant on the rows too."""
    no_probes = np.zeros((sample.columns.width, 0))
    return _check_on_rows(sample, solution, None, no_probes) is not None


def _check_on_rows(
    sample: Sample, solution: Solution, coef: Array | None, probes: Array
) -> tuple[Array, float, float, Array] | None:
    """X'Wr, r's mean, r'Wr and each |X probe|^2, from one pass; None if a dependency fails."""
    columns = sample.columns
    shift = Doubled(columns.shift[:-1])
    fits = [] if coef is None else [_Fit(coef, solution.anchor - inner(shift, coef), True)]
    if solution.dependencies:
        mix = _combination(sample, solution)
        fits.append(_Fit(mix, -inner(columns.offset[:-1] + shift, mix), False))
    task = partial(_sum_batch, columns.shift[:-1], fits, probes, columns.offset.hi[:-1] @ probes)
    products, lengths = sample.rows.changed(exact=True).reduce(task, _merge, "Refining")
    gradient, mean, squares = _centred(sample, products[-1])
    if solution.dependencies:
        assert solution.root is not None
        if squares - np.sum((gradient @ solution.root) ** 2) > 1:
            return None
        gradient, mean, squares = _centred(sample, products[0])
    return gradient, mean, squares, lengths


def _lengths(sample: Sample) -> Array:
    """The length of each column of X - shift, and of y - shift."""
    columns = sample.columns
    return np.asarray(np.hypot(columns.mean - columns.shift, columns.spread) * columns.weight**0.5)


def _combination(sample: Sample, solution: Solution) -> Array:
    """A random mix of the dependencies, which leaves a length under 1 if every one of them holds.

    Each is scaled by the most that the rounding of its own columns could leave of it. A false one
    would have to cancel by chance to go unseen, so one column of the pass serves them all.
    """
    system = sample.system
    rounding = INPUT_ROUNDING * math.sqrt(system.columns.weight) * system.magnitude[:-1]
    weights = np.array(list(solution.dependencies.values()))
    shares = np.random.default_rng(0).uniform(1, 2, len(weights))
    return np.asarray((shares / shares.max() / (np.abs(weights) @ rounding)) @ weights)


def _sum_batch(
    shift: Array, fits: list[_Fit], probes: Array, centres: Array, batch: Batch
) -> tuple[Doubled, Array]:
    products = Doubled.zeros(len(fits), len(shift) + 2)
    for at, (coef, intercept, of_y) in enumerate(fits):
        y = batch.y if of_y else None
        products[at] = sum_residuals(batch.x, y, batch.weights, coef, intercept)
    if not probes.size:
        return products, np.zeros(probes.shape[1])
    return products, batch.weights_or_ones @ np.square(batch.x.dot(probes, shift) - centres)


def _merge(left: tuple[Doubled, Array], right: tuple[Doubled, Array]) -> tuple[Doubled, Array]:
    return left[0] + right[0], left[1] + right[1]


def _centred(sample: Sample, products: Doubled) -> tuple[Array, float, float]:
    """The products about the point that the fit passes through, from those about zero."""
    columns = sample.columns
    total = products[-2]
    gradient = (products[:-2] - (columns.offset + columns.shift)[:-1] * total).hi
    mean = float(total.hi) / columns.weight if columns.intercept else 0.0
    return gradient, mean, float(products.hi[-1] - mean * total.hi)


def _rounding(sample: Sample, solution: Solution, squares: float) -> float:
    """The error that the pass's rounding can leave in the standardised coefficients.

    An error in r is magnified as the square root of the inverse, and one in X'r as the inverse.
    Each residual is rounded once to float64. The sums have no shift, but are in double-double.
    """
    columns = sample.columns
    root = solution.root
    assert root is not None
    sizes = _lengths(sample) / math.sqrt(columns.weight)
    if not columns.intercept:  # the sums are then moved from the shift back to zero
        sizes = sizes + np.abs(columns.shift)
    scaled = root * (sizes[:-1] * math.sqrt(columns.weight))[:, None]
    worst = np.argsort(np.einsum("ij,ij->i", scaled, scaled))[-16:]
    longest_row = np.linalg.norm(scaled[worst] @ scaled.T, axis=1).max(initial=0.0)
    deviation = math.sqrt(squares / columns.weight)
    size = float(np.linalg.norm(np.append(solution.coef.hi, 1.0) * sizes))
    unshifted = 256 * DOUBLED_EPSILON * max((columns.magnitude / or_one(sizes)).max(), 1.0)
    in_residual = 2 * EPSILON * deviation + unshifted * size
    in_products = unshifted * deviation
    return float(math.sqrt(longest_row) * in_residual + longest_row * in_products + EPSILON * size)


def too_coarse(columns: Columns, coef: Array, error: float) -> bool:
    """Whether fewer than 12 digits may hold. The bound on the error is a digit or two cautious."""
    largest = np.abs(coef * columns.scale).max(initial=0.0)
    return bool(error > 4e-12 * max(largest, 0.01 * columns.spread[-1]))
