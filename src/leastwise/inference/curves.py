"""Each curve's effective degrees of freedom, and a test that it is flat."""

import math

import numpy as np

from leastwise.design.design import has_spline, name_of
from leastwise.design.priors import is_smooth
from leastwise.fitting.optimum import Fitted
from leastwise.inference.covariances.covariance import Vcov
from leastwise.inference.results.record import Curve
from leastwise.numerics.arrays import Array, finite
from leastwise.numerics.distributions import f_tail
from leastwise.numerics.system import System


def curves(fitted: Fitted, vcov: Vcov | None) -> list[Curve]:
    """The effective degrees of freedom and the F test of each term with a spline.

    The list is empty for a model whose slopes have no Gram matrix of their own.
    """
    solution = fitted.solution
    problem = fitted.problem
    if solution.root is None or not isinstance(problem, System):
        return []
    ridge = fitted.penalty.smoothing
    found = []
    for term, span in fitted.sample.design.spans:
        if not has_spline(term) or fitted.penalty.present:
            continue
        root = solution.root[span]
        kept = solution.kept[span]
        shrunk = 0 * root[:, :1] if ridge is None else root @ root.T * ridge[span]
        edf = kept.sum() - (0.0 if ridge is None else np.trace(shrunk))
        statistic = p_value = rank = None
        if vcov is not None and edf > 1e-3:
            # A smoothed curve is tested in as many directions as it has room for, as in mgcv.
            room = kept.sum() - np.sum(shrunk * shrunk.T) if is_smooth(term) else kept.sum()
            rank = max(math.ceil(room - 0.05), 1)
            vcov_root = vcov.root[1:][span]
            gram = problem.gram.hi[span, span]
            statistic = (
                _truncated_wald(vcov_root, gram, solution.equations()[0].coef.hi[span], rank) / rank
            )
            p_value = f_tail(statistic, rank, vcov.errors.df)
        found.append(Curve(name_of(term), float(edf), finite(statistic), finite(p_value), rank))
    return found


def _truncated_wald(root: Array, gram: Array, coef: Array, rank: int) -> float:
    """Wald's statistic for the curve's fitted values, in their `rank` most variable directions.

    For m columns, `root` has m rows, `gram` is their m x m Gram matrix and `coef` has m entries.
    The test follows Wood (2013), "On p-values for smooth components of an extended generalized
    additive model", with a whole number as the rank.
    """
    values, vectors = np.linalg.eigh(gram)
    at_rows = (vectors * np.sqrt(np.maximum(values, 0.0))).T
    directions, sizes, _ = np.linalg.svd(at_rows @ root, full_matrices=False)
    if len(sizes) < rank or not sizes[rank - 1] > 1e-7 * sizes[0]:
        return math.nan
    return float(np.sum(((at_rows @ coef) @ directions[:, :rank] / sizes[:rank]) ** 2))
