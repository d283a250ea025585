"""Compiled coordinate descent for the lasso and the elastic net, within bounds.

Columns have unit length, and g = X'(y - X w). Each step minimises the objective in one
coordinate: w_j <- clip(soft(w_j + g_j, l1_j) / (1 + l2_j), lower_j, upper_j). See Friedman, Hastie
and Tibshirani (2010), "Regularization paths for generalized linear models via coordinate descent".

`box` has a row of lower bounds and a row of upper bounds. A coordinate is *free* if it is neither
zero nor at a bound. Between sweeps, a Cholesky factor of the free coordinates gives exact steps.
"""

import math

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.numerics.solvers.compiled import compiled

_DOUBTFUL_PIVOT = 1e-5
_LEAST_CURVATURE = 5e-14  # below this, a combination of unit columns is rounding


@compiled
def _best(value: float, l1: float, l2: float, box: Array, j: int) -> float:
    best = 0.0
    if abs(value) > l1:
        best = (value - math.copysign(l1, value)) / (1 + l2)
    return float(min(max(best, box[0, j]), box[1, j]))


@compiled
def _is_free(w: Array, box: Array, j: int) -> bool:
    return bool(w[j] != 0 and box[0, j] < w[j] < box[1, j])


@compiled
def _violation(gradient: Array, w: Array, l1: Array, l2: Array, box: Array, j: int) -> float:
    """The distance of coordinate j from its optimality condition."""
    slope = gradient[j] - l2[j] * w[j]
    if not math.isfinite(slope):
        return math.inf
    worst = 0.0
    if w[j] < box[1, j]:
        worst = max(worst, slope - (l1[j] if w[j] >= 0 else -l1[j]))
    if w[j] > box[0, j]:
        worst = max(worst, -slope - (l1[j] if w[j] <= 0 else -l1[j]))
    return worst


@compiled
def _move(gram: Array, gradient: Array, w: Array, j: int, value: float) -> None:
    change = value - w[j]
    row = gram[j]
    w[j] = value
    for i in range(len(w)):
        gradient[i] -= change * row[i]


@compiled
def _sweep(
    gram: Array, gradient: Array, w: Array, l1: Array, l2: Array, box: Array, entry: float
) -> float:
    """The largest change in one sweep over the coordinates.

    A fixed coordinate moves only by more than `entry`, so that rounding cannot admit a twin.
    """
    largest = 0.0
    for j in range(len(w)):
        if _is_free(w, box, j) or _violation(gradient, w, l1, l2, box, j) > entry:
            value = _best(w[j] + gradient[j], l1[j], l2[j], box, j)
            if value != w[j]:
                largest = max(largest, abs(value - w[j]))
                _move(gram, gradient, w, j, value)
    return largest


@compiled
def _forward(lower: Array, count: int, values: Array) -> None:
    for i in range(count):
        total = 0.0
        row = lower[i]
        for k in range(i):
            total += row[k] * values[k]
        values[i] = (values[i] - total) / row[i]


@compiled
def _backward(lower: Array, count: int, values: Array) -> None:
    for i in range(count - 1, -1, -1):
        row = lower[i]
        value = values[i] = values[i] / row[i]
        for k in range(i):
            values[k] -= value * row[k]


@compiled
def _dot(left: Array, right: Array) -> float:
    total = 0.0
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


@compiled
def _remove(lower: Array, members: Array, count: int, place: int) -> None:
    """A Cholesky factor without one row, in place. Givens rotations restore its triangle."""
    cosines = np.empty(count)
    sines = np.empty(count)
    for i in range(place, count - 1):
        members[i] = members[i + 1]
        source = lower[i + 1]
        row = lower[i]
        for k in range(place):
            row[k] = source[k]
        carried = source[place]
        for k in range(place, i):
            row[k] = cosines[k] * carried + sines[k] * source[k + 1]
            carried = cosines[k] * source[k + 1] - sines[k] * carried
        row[i] = math.hypot(carried, source[i + 1])
        cosines[i] = carried / row[i]
        sines[i] = source[i + 1] / row[i]


@compiled
def _advance(gram: Array, gradient: Array, w: Array, box: Array, terms: Array, step: Array) -> bool:
    """Whether the whole step was taken. It stops where a coordinate meets zero or a bound."""
    length = 1.0
    blocked = -1
    stop = 0.0
    for k in range(len(terms)):
        j = terms[k]
        lowest = max(box[0, j], 0.0) if w[j] > 0 else box[0, j]
        highest = min(box[1, j], 0.0) if w[j] < 0 else box[1, j]
        goal = w[j] + length * step[k]
        if goal < lowest or goal > highest:
            stop = lowest if goal < lowest else highest
            length = (stop - w[j]) / step[k]
            blocked = k
    for k in range(len(terms)):
        j = terms[k]
        value = min(max(w[j] + length * step[k], box[0, j]), box[1, j])
        _move(gram, gradient, w, j, stop if k == blocked else value)
    return blocked < 0


@compiled
def _slopes(gradient: Array, w: Array, l1: Array, l2: Array, terms: Array) -> Array:
    slopes = np.empty(len(terms))
    for k in range(len(terms)):
        j = terms[k]
        slopes[k] = gradient[j] - l2[j] * w[j] - math.copysign(l1[j], w[j])
    return slopes


@compiled
def _drop_fixed(w: Array, box: Array, lower: Array, members: Array, count: int) -> int:
    for place in range(count - 1, -1, -1):
        if not _is_free(w, box, members[place]):
            _remove(lower, members, count, place)
            count -= 1
    return count


@compiled
def _extend(gram: Array, l2: Array, lower: Array, members: Array, count: int, j: int) -> Array:
    """An empty array, once coordinate j's row has been added to the factor.

    If the members explain j, the result is instead the weights with which they and j cancel.
    """
    row = lower[count]
    pivot = 1 + l2[j]
    members[count] = j
    for k in range(count):
        row[k] = gram[j, members[k]]
    _forward(lower, count, row)
    for k in range(count):
        pivot -= row[k] * row[k]
    if pivot < _DOUBTFUL_PIVOT:
        weights: Array = row[: count + 1].copy()
        _backward(lower, count, weights)
        weights[count] = -1.0
        if pivot <= _LEAST_CURVATURE * _dot(weights, weights):
            return weights
    row[count] = math.sqrt(pivot)
    return np.empty(0)


@compiled
def _follow_support(
    gram: Array,
    gradient: Array,
    w: Array,
    l1: Array,
    l2: Array,
    box: Array,
    tolerance: float,
    lower: Array,
    members: Array,
    count: int,
) -> int:
    """The size of the Cholesky factor, once its members have been made to span the free ones.

    Along a dependency the fit stays and the penalty is linear, so going downhill there zeroes one
    of its coordinates. That keeps the factor regular when there are more terms than rows.
    """
    count = _drop_fixed(w, box, lower, members, count)
    inside = np.zeros(len(w), np.bool_)
    for place in range(count):
        inside[members[place]] = True
    for j in range(len(w)):
        while _is_free(w, box, j) and not inside[j]:
            weights = _extend(gram, l2, lower, members, count, j)
            terms = members[: count + 1]
            if not len(weights):
                count += 1
                break
            slope = _dot(weights, _slopes(gradient, w, l1, l2, terms))
            step = weights * (slope / (_LEAST_CURVATURE * _dot(weights, weights)))
            if abs(slope) <= tolerance / 2 or _advance(gram, gradient, w, box, terms, step):
                break
            count = _drop_fixed(w, box, lower, members, count)
    return count


@compiled
def _jump(
    gram: Array,
    gradient: Array,
    w: Array,
    l1: Array,
    l2: Array,
    box: Array,
    lower: Array,
    members: Array,
) -> bool:
    """Whether a step reached the minimum over the free coordinates, before any met an end.

    Coordinate steps alone crawl when columns are nearly equal.
    """
    step = _slopes(gradient, w, l1, l2, members)
    _forward(lower, len(members), step)
    _backward(lower, len(members), step)
    return _advance(gram, gradient, w, box, members, step)


@compiled
def descend_on_gram(
    gram: Array,
    products: Array,
    l1: Array,
    l2: Array,
    box: Array,
    tolerance: float,
    w: Array,
    lower: Array,
    members: Array,
    count: int,
) -> tuple[float, int]:
    """The worst violation, and the size of the factor in `lower`, after one round in place."""
    gradient = products.copy()
    for j in range(len(w)):
        value = w[j]
        w[j] = 0.0
        if value != 0:
            _move(gram, gradient, w, j, value)
    change = _sweep(gram, gradient, w, l1, l2, box, tolerance / 2)
    # Sweep the active set for as long as extending the factor would take, and no longer.
    size = 0
    for j in range(len(w)):
        size += _is_free(w, box, j)
    for _ in range((size**3 - count**3) // (6 * len(w) * size + 1)):
        if change > tolerance / 100:
            change = _sweep(gram, gradient, w, l1, l2, box, 1e300)
    if change > tolerance / 100:
        for _ in range(50):
            count = _follow_support(
                gram, gradient, w, l1, l2, box, tolerance, lower, members, count
            )
            if _jump(gram, gradient, w, l1, l2, box, lower, members[:count]):
                break
    worst = 0.0
    for j in range(len(w)):
        worst = max(worst, _violation(gradient, w, l1, l2, box, j))
    return worst, count


@compiled
def descend_on_residuals(
    csc: tuple[Array, Array, Array],
    weights: Array,
    centre: Array,
    length: Array,
    residual: Array,
    l1: Array,
    l2: Array,
    box: Array,
    w: Array,
) -> float:
    """The largest change in one sweep over sparse columns, which is made in place.

    Centring would fill the columns, so it enters through the residual's weighted sum instead.
    """
    data, rows, starts = csc
    total = weight = largest = 0.0
    for i in range(len(residual)):
        total += weights[i] * residual[i]
        weight += weights[i]
    for j in range(len(w)):
        product = 0.0
        for k in range(starts[j], starts[j + 1]):
            product += data[k] * weights[rows[k]] * residual[rows[k]]
        value = _best(w[j] + (product - centre[j] * total) / length[j], l1[j], l2[j], box, j)
        if value != w[j]:
            largest = max(largest, abs(value - w[j]))
            change = (value - w[j]) / length[j]
            w[j] = value
            for k in range(starts[j], starts[j + 1]):
                residual[rows[k]] -= change * data[k]
            total -= change * weight * centre[j]
    return largest
