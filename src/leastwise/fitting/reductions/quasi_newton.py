"""Steps that need only the gradient of all the rows, which costs a fraction of their Gram matrix.

The curvature of some leading rows stands in for that of all, and BFGS updates improve it. These
steps only propose a point. Newton's method checks it, and usually finds nothing left to do. See
Nocedal and Wright (2006), Numerical Optimization, section 6.1.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.families import Family
from leastwise.fitting.estimate import LinearPredictor, summed_scores
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset

_MOST_STEPS = 15
_SETTLED = 3e-10  # the root mean square change of eta that may be left


def improved(
    family: Family, rows: Dataset, start: LinearPredictor, root: Array, weight: float
) -> LinearPredictor:
    """A point nearer the minimum. `root` is about that of (X'WX)^-1, and `weight` is sum(W)."""
    here = best = start
    least = math.inf
    inverse = np.eye(root.shape[1])
    step = last = np.zeros(0)
    for _ in range(_MOST_STEPS):
        score = rows.sum(partial(_sum_scores, family, here), "Gradient") @ root
        if not (length := float(np.linalg.norm(score))) < least / 2:
            return best
        if len(step):
            inverse = _updated(inverse, step, last - score)
        left = length * min(length / least, 1.0) if len(step) else length  # at the same rate
        best = here
        least = length
        last = score
        step = inverse @ score
        move = root @ step
        here = replace(here, coef=here.coef + move[1:], anchor=here.anchor + move[0])
        if left < _SETTLED * math.sqrt(weight):
            break
    return here


def _updated(inverse: Array, step: Array, change: Array) -> Array:
    """The nearest inverse curvature under which this step gives this change of gradient."""
    seen = inverse @ change
    bend = step @ change
    both = np.outer(step * (1 + change @ seen / bend) / 2 - seen, step / bend)
    return np.asarray(inverse + both + both.T)


def _sum_scores(family: Family, predictor: LinearPredictor, batch: Batch) -> Array:
    sums = summed_scores(family, predictor, batch, with_deviance=False)
    return np.append(sums.total, sums.by_column)
