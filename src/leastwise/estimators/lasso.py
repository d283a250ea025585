"""Lasso and ElasticNet."""

from typing import Any, Self

from scipy import sparse

from leastwise.estimators.base import Regressor, given
from leastwise.spec.keywords import speaking_python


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
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit each target on its own."""
        data = self._numbers(X, y, sample_weight)
        spec = self._spec(penalty="elastic-net", alpha=self.alpha, l1_ratio=self.l1_ratio)
        return self._keep([target.fit(spec).fit for target in data.targets], data)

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
