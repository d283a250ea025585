"""GradientDescentRegressor."""

import numbers
from typing import Any, Self

from sklearn.utils import check_random_state

from leastwise.design.spec.keywords import speaking_python
from leastwise.errors import UsageError
from leastwise.estimators.base import Regressor
from leastwise.numerics.solvers.descent import RULES


class GradientDescentRegressor(Regressor):
    """Least squares by gradient descent, which scales the columns and picks its own rate.

    Parameters
    ----------
    solver
        "gd", "momentum", "adam" or "sgd".
    alpha
        A ridge penalty: RSS / (2 n) + alpha / 2 |w|^2, as in scikit-learn's SGDRegressor.
    learning_rate, max_iter, tol, batch_size
        As in `leastwise.fit`; None computes a safe value.
    random_state
        Seeds the shuffles.

    Attributes
    ----------
    loss_curve_
        The mean squared error at the start and after each iteration.
    """

    _several_targets = False

    def __init__(
        self,
        solver: str = "gd",
        *,
        alpha: float = 0.0,
        fit_intercept: bool = True,
        learning_rate: float | None = None,
        max_iter: int | None = None,
        tol: float | None = None,
        batch_size: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.solver, self.alpha, self.fit_intercept = solver, alpha, fit_intercept
        self.learning_rate, self.max_iter, self.tol = learning_rate, max_iter, tol
        self.batch_size, self.random_state = batch_size, random_state

    @speaking_python()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Descend from zero. Divergence is an error; stopping short is a ConvergenceWarning."""
        data, seed = self._numbers(X, y, sample_weight), self.random_state
        if self.solver not in RULES:
            raise UsageError(f"solver must be one of {', '.join(RULES)}, not {self.solver!r}.")
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31)
        names = "solver", "learning_rate", "max_iter", "tol", "batch_size"
        settings = {name: getattr(self, name) for name in names}
        if self.alpha:
            settings |= {"penalty": "ridge", "alpha": self.alpha}
        fit = data.fit(self._spec(seed=seed, **settings)).fit
        self.loss_curve_ = fit.result.solver.history
        return self._keep([fit], data)
