"""The compiled epoch of the stochastic solvers."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba.extending import register_jitable

from leastwise.numerics.arrays import Array
from leastwise.numerics.solvers.compiled import compiled, prefetch
from leastwise.numerics.solvers.descent import Rule

# Shuffled rows miss the cache, so each is prefetched this many steps before its turn.
_AHEAD = 8
_jitable = cache(register_jitable(error_model="numpy"))


@cache
def epoch_kernel(rule: Rule, slope: Callable[[float, float], float]) -> Any:
    """A compiled function that runs stochastic gradient descent over rows in a given order.

    That function updates its `state` in place, and returns the number of steps taken so far.
    `slope` is the derivative of one row's loss with respect to its linear predictor.
    """
    _jitable(rule)
    _jitable(slope)

    def run(
        rows: tuple[Array, Array, Array],
        order: Array,
        scaling: tuple[Array, Array, Array, float],
        state: tuple[Array, Array, Array],
        steps: int,
        batch: int,
        schedule: tuple[float, ...],
    ) -> int:
        x, y, weights = rows
        centre, unit, ridge, intercept = scaling
        w, first, second = state
        rate, decay, hold, momentum, guard = schedule
        size = len(w)
        z = np.full(size, intercept)
        total = np.zeros(size)
        held = 0
        for place, row in enumerate(order):
            ahead = order[min(place + _AHEAD, len(order) - 1)]
            prefetch(y.ctypes.data + 8 * ahead)
            prefetch(weights.ctypes.data + 8 * ahead)
            for offset in range(0, 8 * size + 56, 64):
                prefetch(x.ctypes.data + ahead * x.strides[0] + offset)
            predictor = intercept * w[-1]
            for j in range(size - 1):
                z[j] = (x[row, j] - centre[j]) * unit[j]
                predictor += z[j] * w[j]
            error = weights[row] * slope(predictor, y[row])
            held += 1
            if held < batch and place + 1 < len(order):
                for j in range(size):
                    total[j] += error * z[j]
                continue
            # A short last batch counts for less, so that every row has the same weight.
            now = rate / (1 + decay * max(steps - hold, 0.0))
            share = 1 / batch
            steps += 1
            for j in range(size):
                gradient = (total[j] + error * z[j] + held * ridge[j] * w[j]) * share
                change, first[j], second[j] = rule(
                    gradient, first[j], second[j], steps, now, momentum, guard
                )
                w[j] -= change
            total[:] = 0.0
            held = 0
        return steps

    return compiled(run)
