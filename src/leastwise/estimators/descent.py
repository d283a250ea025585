"""GradientDescentRegressor."""

import numbers
from typing import Any, Self

from sklearn.utils import check_random_state

from leastwise.errors import UsageError
from leastwise.estimators.base import Regressor
from leastwise.messages import speaking_python
from leastwise.numerics.solvers.descent import RULES


class GradientDescentRegressor(Regressor):
    """Least squares by gradient descent, which scales the columns and picks a learning rate.

    Parameters
    ----------
    solver
        "gd", "momentum", "adam" or "sgd".
    alpha
        A ridge penalty: RSS / (2 n) + alpha / 2 |w|^2, as in scikit-learn's SGDRegressor.
    learning_rate, max_iter, tol, batch_size
        As in `leastwise.fit`; None computes a safe value.
    random_state
        The seed for shuffling the rows.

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
        self.solver = solver
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.tol = tol
        self.batch_size = batch_size
        self.random_state = random_state

    @speaking_python()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """The estimator, fitted by descent from coefficients of zero.

        Divergence is an error. Stopping short of the minimum is a ConvergenceWarning.
        """
        data = self._numbers(X, y, sample_weight)
        seed = self.random_state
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
