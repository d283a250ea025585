"""The working of a small problem as a learner would do it by hand, for --steps.

The solvers centre and scale the columns first. The direct methods are shown on the raw columns
instead, in exact fractions, and reach the same answer.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from msgspec.structs import replace

from leastwise import limits
from leastwise.design import powers
from leastwise.families.links import INTERCEPT
from leastwise.fitting.optimum import Descent, Fitted
from leastwise.inference.results.record import Fit, Step
from leastwise.messages import option
from leastwise.numerics.arrays import Array, finite
from leastwise.numerics.moments import Moments, summarise
from leastwise.passes.batches import Batch

_RULES = {
    "gd": "Each step takes rate * gradient off the weights.",
    "sgd": "Each step takes rate * gradient off the weights.",
    "momentum": "Each step takes rate * m off the weights, where m = b * m + gradient.",
    "adam": "Each step follows Adam's averages of the gradient and of its square.",
}


def with_steps(fit: Fit, fitted: Fitted) -> Fit:
    """The fit with its working. A direct solver takes one more pass, for the uncentred sums."""
    names = fit.coefficient_names
    _check_count(names)
    steps = _descent(fitted.descent, names) if fitted.descent else _direct(fitted, names)
    return replace(fit, result=replace(fit.result, steps=list(steps)))


def steps_of_descent(descent: Descent) -> list[Step]:
    """The working of a descent that gave no fit."""
    names = [INTERCEPT] * descent.columns.intercept + descent.names
    _check_count(names)
    return list(_descent(descent, names))


def _check_count(names: list[str]) -> None:
    remedy = "Choose fewer with " + option("features") + "."
    limits.SHOWN_TERMS.check(len(names), f"A model of {len(names)} terms", remedy)


def _step(text: str | list[str], columns: Sequence[str], rows: Sequence[str], values: Any) -> Step:
    cells = [[finite(float(value) + 0.0) for value in row] for row in values]
    return Step([text] if isinstance(text, str) else text, list(columns), list(rows), cells)


def _direct(fitted: Fitted, names: list[str]) -> Iterator[Step]:
    """The steps of a direct solver: the normal equations, any ridge, and their solution."""
    design = fitted.sample.design
    solver = fitted.solution.name
    matrix = _normal_equations(fitted)
    gram = "X'WX" if design.weights else "X'X"
    columns = [*names, gram[:-1] + "y"]
    text = f"The normal equation {gram} w = {gram[:-1]}y."
    labels = [f"R{at + 1}" for at in range(len(names))]
    if design.intercept:
        text += " The intercept's column of X is all ones."
    yield _step(text, columns, labels, matrix)
    ridge = fitted.penalty.on(design, fitted.sample.columns, [fitted.alpha])[0].ridge
    if ridge is not None:
        for at, value in enumerate(ridge, design.intercept):
            matrix[at, at] += Fraction(value)
        yield _step("The ridge penalty adds to each slope's diagonal.", columns, labels, matrix)
    # The solver has judged which terms repeat earlier ones, to within rounding error.
    repeats = {at + design.intercept for at in fitted.solution.dependencies}
    repeats |= {
        int(at) + design.intercept
        for at in np.flatnonzero(~fitted.sample.columns.usable)
        if ridge is None
    }
    if solver == "svd":
        yield _singular_values(_cholesky(matrix, repeats)[:, :-1], ridge is not None)
    elif fitted.solver.name == "cholesky":
        text = (
            f"Cholesky: {gram} = R'R and R'z = {columns[-1]}. Solve R w = z from the last row up."
        )
        yield _step(text, [*names, "z"], labels, _cholesky(matrix, repeats))
    else:
        yield from _gauss_jordan(matrix, columns, labels, repeats)


def _raw_sums(batch: Batch) -> Moments:
    return summarise(batch.x, batch.y, batch.weights, np.zeros(batch.x.width + 1), precise=True)


def _normal_equations(fitted: Fitted) -> Array:
    """The augmented matrix [X'WX | X'Wy] of exact fractions, with any intercept first."""
    design = fitted.sample.design
    rows = fitted.sample.rows.changed(design=powers.uncentred(design), exact=True)
    products = rows.reduce(_raw_sums, Moments.merge, "Summing").products()
    width = len(design.names)
    order = [*[width + 1] * design.intercept, *range(width)]
    exact = np.vectorize(Fraction, [object])
    return np.asarray((exact(products.hi) + exact(products.lo))[np.ix_(order, [*order, width])])


def _gauss_jordan(
    matrix: Array, columns: list[str], labels: list[str], repeats: set[int]
) -> Iterator[Step]:
    """The steps of Gauss-Jordan elimination, one for each column. It changes `matrix` in place.

    No rows need swapping: X'X is positive semidefinite, so a zero pivot has only zeros under it.
    """
    for at, label in enumerate(labels):
        if at in repeats or not matrix[at, at]:
            matrix[at] = Fraction(0)
            text = f"The pivot of {label} is 0: {columns[at]} adds nothing new, so its weight is 0."
            yield _step(text, columns, labels, matrix)
            continue
        operations = [f"{label} = {label} / {float(matrix[at, at]):.6g}"]
        matrix[at] /= matrix[at, at]
        for other, factor in enumerate(matrix[:, at].copy()):
            if other != at and factor:
                row = labels[other]
                sign = "-" if factor > 0 else "+"
                operations.append(f"{row} = {row} {sign} {float(abs(factor)):.6g} * {label}")
                matrix[other] -= factor * matrix[at]
        yield _step([f"Gauss-Jordan, column {at + 1}:", *operations], columns, labels, matrix)


def _cholesky(matrix: Array, repeats: set[int]) -> Array:
    """The matrix [R | z], of shape p x (p + 1), where R'R = X'X and R'z = X'y.

    Forward elimination gives each row of it times the square root of that row's pivot. The rows in
    `repeats` are left at zero.
    """
    matrix = matrix.copy()
    factor = np.zeros(matrix.shape)
    for at in range(len(matrix)):
        if at not in repeats and (pivot := matrix[at, at]) > 0:
            factor[at, at:] = matrix[at, at:].astype(float) / float(pivot) ** 0.5
            matrix[at + 1 :] -= np.outer(matrix[at + 1 :, at] / pivot, matrix[at])
    return factor


def _singular_values(factor: Array, penalised: bool) -> Step:
    """The step that shows the singular values of X, which equal those of its Cholesky factor."""
    values = np.linalg.svd(factor[factor.any(axis=1)], compute_uv=False)
    values = np.append(values, np.zeros(len(factor) - len(values)))
    added_rows = ", with rows added for the penalty" if penalised else ""
    text = (
        f"X = U S V'{added_rows}, and w = V S^-1 U'y. The "
        "squares of the singular values are the eigenvalues of the matrix above. A value of 0 is "
        "passed over; the answer is then the shortest in z-scores."
    )
    labels = [f"s{at + 1}" for at in range(len(values))]
    return _step(
        text, ["singular value", "its square"], labels, np.column_stack([values, values**2])
    )


def _descent(descent: Descent, names: list[str]) -> Iterator[Step]:
    """The steps of descent: any scaling, then the weights and gradient at each iteration."""
    columns = descent.columns
    solver = descent.solver
    if solver.scaling:
        text = "Descent works on z = (x - centre) / SD, so the weights below are of z."
        spreads = [columns.mean[:-1] * columns.intercept, columns.sample_scale]
        yield _step(text, descent.names, ["centre", "SD"], spreads)
    order = [*[-1] * columns.intercept, *range(columns.width)]
    points = descent.points
    unit = "epoch" if descent.batch_size else "iteration"
    labels = [str(each.iteration) for each in points]
    loss = "MSE" if descent.is_squared else "loss"
    text = f"The weights after each {unit}, at a rate of {descent.learning_rate:.6g}. "
    text += _RULES[solver.name]
    if descent.batch_size:
        text += " An epoch has a step for each shuffled batch of rows."
    weights = [[*each.w[order], descent.history[each.iteration]] for each in points]
    yield _step(text, [*names, loss], labels, weights)
    x = "Z" if solver.scaling else "X"
    formula = (
        f"{x}'({x}w - y) / n, which is that of half the MSE"
        if descent.is_squared
        else "that of the mean loss"
    )
    if descent.is_penalised:
        formula += ", plus that of the penalty"
    text = f"The gradient there: {formula}."
    yield _step(text, names, labels, [each.gradient[order] for each in points])
