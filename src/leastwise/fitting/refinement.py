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

import numpy as np

from leastwise.fitting.sample.model_matrix import Sample
from leastwise.numerics.arrays import EPSILON, Array
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.factor import INPUT_ROUNDING, inverse_errors
from leastwise.numerics.solvers.solution import Penalty, Solution
from leastwise.numerics.split import (
    LENGTH_SHARE,
    PRODUCT_NOISE,
    ExactFit,
    exact_fit,
    length_grid,
    residual_products,
    rounded_products,
)
from leastwise.numerics.system import Columns
from leastwise.passes.batches import Batch

# Bounds on the relative error of a variance. They are cautious, usually by a factor of 30.
SOUND_INVERSE = 1e-8  # needs no check
WORST_INVERSE = 1e-6  # not worth one
_MEASURED_INVERSE = 6e-9  # leaves a standard error 8 digits and a half
_PROBES = 4


@dataclass(frozen=True)
class Refined:
    """The corrected solution, and its exact residual sum of squares."""

    solution: Solution
    residual_squares: float


def refine(sample: Sample, solution: Solution, penalty: Penalty) -> Refined | None:
    """The corrected solution; None if a dependency is false, or the inverse is too coarse."""
    root = solution.root
    columns = sample.columns
    assert root is not None
    errors = inverse_errors(sample.system, root)
    worst = np.argsort(-errors)[:_PROBES]
    worst = worst[errors[worst] > SOUND_INVERSE]
    probes = root @ (root[worst].T / np.linalg.norm(root[worst], axis=1))
    exact = not _is_mild(sample, solution)
    checked = _check_on_rows(sample, solution, solution.coef.hi, probes, exact)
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
    error = float(of_step + _rounding(sample, solution, squares, exact))
    corrected = replace(solution, coef=Doubled(solution.coef.hi) + step, anchor=anchor, error=error)
    return Refined(corrected, float(squares))


def dependencies_hold(sample: Sample, solution: Solution) -> bool:
    """Whether the terms that a solve of the Gram matrix left out are redundant on the rows too."""
    no_probes = np.zeros((sample.columns.width, 0))
    return _check_on_rows(sample, solution, None, no_probes, exact=True) is not None


def _is_mild(sample: Sample, solution: Solution) -> bool:
    """Whether residuals in plain float64 will leave 12 digits, and 8 of their own sum."""
    system = sample.system
    columns = sample.columns
    coef = solution.coef.hi
    squares = system.residual_squares(coef)
    if sample.design.plain_columns is None or (sample.moments and sample.moments.mixed):
        return False  # powers need their low digits, and sums by group are exact at no cost
    if squares < 1e-10 * np.linalg.norm(np.append(coef, 1.0) * _lengths(sample)) ** 2:
        return False
    return not too_coarse(columns, coef, 2 * _rounding(sample, solution, squares, exact=False))


def _check_on_rows(
    sample: Sample, solution: Solution, coef: Array | None, probes: Array, exact: bool
) -> tuple[Array, float, float, Array] | None:
    """X'Wr, r's mean, r'Wr and each |X probe|^2, from one pass; None if a dependency fails."""
    system = sample.system
    columns = sample.columns
    mean_weight = columns.weight / columns.rows
    grid = length_grid(_lengths(sample)[:-1] / math.sqrt(mean_weight), columns.shift[:-1])
    fits = []
    offset = columns.offset.hi[:-1]
    if coef is not None:
        length = (
            math.sqrt(system.residual_squares(coef)) + np.append(np.abs(coef), 1.0) @ system.noise
        )
        fits.append(exact_fit(coef, solution.anchor, 1.0, grid, length * math.sqrt(mean_weight)))
    if solution.dependencies:
        mix = _combination(sample, solution)
        anchor = -(columns.offset[:-1] * mix).sum()
        length = np.abs(mix) @ system.noise[:-1]
        fits.append(exact_fit(mix, anchor, 0.0, grid, length * math.sqrt(mean_weight)))
    task = partial(
        _sum_batch, columns.shift[:-1], grid if exact else None, fits, probes, offset @ probes
    )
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
    shift: Array,
    grid: Array | None,
    fits: list[ExactFit],
    probes: Array,
    centres: Array,
    batch: Batch,
) -> tuple[Doubled, Array]:
    if grid is None:
        products = rounded_products(batch.x, batch.y, batch.weights, shift, fits)
    else:
        products = residual_products(batch.x, batch.y, batch.weights, shift, grid, fits)
    if not probes.size:
        return products, np.zeros(probes.shape[1])
    return products, batch.weights_or_ones @ np.square(batch.x.dot(probes, shift) - centres)


def _merge(left: tuple[Doubled, Array], right: tuple[Doubled, Array]) -> tuple[Doubled, Array]:
    return left[0] + right[0], left[1] + right[1]


def _centred(sample: Sample, products: Doubled) -> tuple[Array, float, float]:
    """The products about the point that the fit passes through, from those about the shift."""
    columns = sample.columns
    total = products[-2]
    gradient = (products[:-2] - columns.offset[:-1] * total).hi
    mean = float(total.hi) / columns.weight if columns.intercept else 0.0
    return gradient, mean, float(products.hi[-1] - mean * total.hi)


def _rounding(sample: Sample, solution: Solution, squares: float, exact: bool) -> float:
    """The error that the pass's rounding can leave in the standardised coefficients.

    An error in r is magnified as the square root of the inverse, and one in X'r as the inverse.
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
    # Only the tails are rounded in an exact pass, but in sums as long as a tile.
    share = min(16 * LENGTH_SHARE * math.sqrt(columns.rows), 16.0) if exact else 1.0
    in_residual = EPSILON * (deviation + share * size)
    in_products = PRODUCT_NOISE * share * deviation
    return float(math.sqrt(longest_row) * in_residual + longest_row * in_products + EPSILON * size)


def too_coarse(columns: Columns, coef: Array, error: float) -> bool:
    """Whether fewer than 12 digits may hold. The bound on the error is a digit or two cautious."""
    largest = np.abs(coef * columns.scale).max(initial=0.0)
    return bool(error > 4e-12 * max(largest, 0.01 * columns.spread[-1]))
