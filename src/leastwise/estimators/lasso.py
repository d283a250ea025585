"""Lasso and ElasticNet."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from leastwise.estimators.base import Data, Regressor, coefficients, given
from leastwise.estimators.targets import fit_targets
from leastwise.inference.results.record import Fit
from leastwise.messages import speaking_python


def dual_gap(fit: Fit, data: Data, positive: bool) -> float:
    """The duality gap of an elastic-net fit, which bounds its objective's excess over the minimum.

    Let r be the residuals, W the weights scaled to sum to 1, and l1 and l2 the strengths of the two
    penalties. With c = X'Wr - l2 w, the residuals times s = min(1, l1 / max|c|) are feasible for
    the dual problem, and the gap is

        (1 - s)^2 (r'Wr + l2 w'w) / 2 + l1 |w|_1 - s c'w.

    With no l1 penalty the bound is c'c / (2 l2), or c'c if there is no penalty at all.
    """
    w, intercept = coefficients(fit)
    alpha = fit.result.alpha or 0.0
    ratio = fit.result.l1_ratio
    l1 = alpha * (ratio or 0.0)
    l2 = alpha * (1 - (ratio or 0.0))
    residual = data.y - intercept - data.x @ w
    weighted = residual * (1.0 if data.weights is None else data.weights) / data.weight
    correlation = data.x.T @ weighted - l2 * w
    if not l1:
        correlation = np.where((w == 0) & positive, np.maximum(correlation, 0.0), correlation)
        return float(correlation @ correlation / (2 * l2 or 1.0))
    scale = l1 / max((correlation if positive else np.abs(correlation)).max(), l1)
    squares = weighted @ residual + l2 * w @ w
    return max(
        float((1 - scale) ** 2 * squares / 2 + l1 * np.abs(w).sum() - scale * correlation @ w), 0.0
    )


class ElasticNet(Regressor):
    """Least squares with a mix of l1 and l2 penalties, which minimises

        RSS / (2 n) + alpha (l1_ratio |w|_1 + (1 - l1_ratio) / 2 |w|^2).

    The parameters are scikit-learn's. The fit always runs to the optimum, so only `alpha`,
    `l1_ratio`, `fit_intercept` and `positive` have an effect.
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.precompute = precompute
        self.max_iter = max_iter
        self.copy_X = copy_X
        self.tol = tol
        self.warm_start = warm_start
        self.random_state = random_state
        self.selection = selection

    @speaking_python()
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """The estimator, with a fit for each target. `check_input` cannot turn checks off."""
        data = self._numbers(X, y, sample_weight)
        spec = self._spec(penalty="elastic-net", alpha=self.alpha, l1_ratio=self.l1_ratio)
        fits = [each.fit for each in fit_targets(data, [spec] * len(data.targets))]
        gaps = [dual_gap(*each, self.positive) for each in zip(fits, data.targets, strict=True)]
        self.dual_gap_ = gaps[0] if len(gaps) == 1 else np.array(gaps)
        return self._keep(fits, data)

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse matrix."""
        return sparse.csr_matrix(self.coef_)


class Lasso(ElasticNet):
    """An `ElasticNet` with an l1_ratio of 1, which minimises RSS / (2 n) + alpha |w|_1."""

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        super().__init__(l1_ratio=1.0, **given(locals()))
