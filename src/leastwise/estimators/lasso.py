"""Lasso and ElasticNet."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from leastwise.design.spec.keywords import speaking_python
from leastwise.estimators.base import Data, Regressor, coefficients, given
from leastwise.inference.results.record import Fit


def dual_gap(fit: Fit, data: Data, positive: bool) -> float:
    """The objective less that of its dual at the scaled residuals: a bound on how far it is off."""
    (w, intercept), alpha, ratio = coefficients(fit), fit.result.alpha or 0.0, fit.result.l1_ratio
    l1, l2 = alpha * (ratio or 0.0), alpha * (1 - (ratio or 0.0))
    residual = data.y - intercept - data.x @ w
    weighted = residual * (1.0 if data.weights is None else data.weights) / data.weight
    pull = data.x.T @ weighted - l2 * w
    if not l1:
        pull = np.where((w == 0) & positive, np.maximum(pull, 0.0), pull)
        return float(pull @ pull / (2 * l2 or 1.0))
    scale = l1 / max((pull if positive else np.abs(pull)).max(), l1)
    squares = weighted @ residual + l2 * w @ w
    return max(float((1 - scale) ** 2 * squares / 2 + l1 * np.abs(w).sum() - scale * pull @ w), 0.0)


class ElasticNet(Regressor):
    """Minimises RSS / (2 n) + alpha (l1_ratio |w|_1 + (1 - l1_ratio) / 2 |w|^2).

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
        self.alpha, self.l1_ratio = alpha, l1_ratio
        self.fit_intercept, self.positive = fit_intercept, positive
        self.precompute, self.max_iter, self.copy_X, self.tol = precompute, max_iter, copy_X, tol
        self.warm_start, self.random_state, self.selection = warm_start, random_state, selection

    @speaking_python()
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit each target on its own. The input is checked whatever `check_input` says."""
        data = self._numbers(X, y, sample_weight)
        spec = self._spec(penalty="elastic-net", alpha=self.alpha, l1_ratio=self.l1_ratio)
        fits = [target.fit(spec).fit for target in data.targets]
        gaps = [dual_gap(*each, self.positive) for each in zip(fits, data.targets, strict=True)]
        self.dual_gap_ = gaps[0] if len(gaps) == 1 else np.array(gaps)
        return self._keep(fits, data)

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse matrix."""
        return sparse.csr_matrix(self.coef_)


class Lasso(ElasticNet):
    """Minimises RSS / (2 n) + alpha |w|_1: an `ElasticNet` with an l1_ratio of 1."""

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
