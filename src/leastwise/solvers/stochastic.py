"""The compiled epoch of the stochastic solvers."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba.extending import register_jitable

from leastwise.numerics.arrays import Array
from leastwise.solvers.compiled import compiled
from leastwise.solvers.rules import Rule

# Rows are fetched this many at a time, so that their trips to memory overlap.
_FETCH = 64
_jitable = cache(register_jitable(error_model="numpy"))


@cache
def epoch_kernel(rule: Rule, slope: Callable[[float, float], float]) -> Any:
    """Steps through rows in a given order. `slope` is the loss's derivative in the predictor."""
    _jitable(rule), _jitable(slope)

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
        z, total, held = np.full((_FETCH, size), intercept), np.zeros(size), 0
        targets, shares = np.empty(_FETCH), np.empty(_FETCH)
        for start in range(0, len(order), _FETCH):
            count = min(_FETCH, len(order) - start)
            for i in range(count):
                source = order[start + i]
                targets[i], shares[i] = y[source], weights[source]
                for j in range(0, size - 1, 8):
                    z[i, j] = x[source, j]  # touches each cache line of the row
            for i in range(count):
                row, source = z[i], order[start + i]
                for j in range(size - 1):
                    row[j] = (x[source, j] - centre[j]) * unit[j]
                predictor = 0.0
                for j in range(size):
                    predictor += row[j] * w[j]
                error = shares[i] * slope(predictor, targets[i])
                for j in range(size):
                    total[j] += error * row[j]
                held += 1
                if held == batch or start + i + 1 == len(order):
                    # A short last batch counts for less, so that every row has the same say.
                    now, share = rate / (1 + decay * max(steps - hold, 0.0)), 1 / batch
                    steps += 1
                    for j in range(size):
                        gradient = (total[j] + held * ridge[j] * w[j]) * share
                        change, first[j], second[j] = rule(
                            gradient, first[j], second[j], steps, now, momentum, guard
                        )
                        w[j] -= change
                        total[j] = 0.0
                    held = 0
        return steps

    return compiled(run)
