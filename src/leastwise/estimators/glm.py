"""PoissonRegressor, GammaRegressor and TweedieRegressor."""

from typing import Any, Self

import numpy as np
from sklearn.metrics import d2_tweedie_score

from leastwise.checks import check_choice, check_number
from leastwise.errors import UsageError
from leastwise.estimators.base import Regressor, given
from leastwise.messages import speaking_python
from leastwise.numerics.arrays import Array


class _GLM(Regressor):
    """A generalised linear model that minimises half the mean deviance plus alpha / 2 |w|^2.

    The parameters are scikit-learn's. The fit always runs to the optimum, so `solver`, `max_iter`,
    `tol` and `warm_start` have no effect.
    """

    _several_targets = False
    power: float

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        solver: str = "lbfgs",
        max_iter: int = 100,
        tol: float = 1e-4,
        warm_start: bool = False,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = isinstance(self.power, int | float) and self.power > 0
        return tags

    def _family(self) -> dict[str, Any]:
        named = {1: "poisson", 2: "gamma"}.get(self.power)  # type: ignore[call-overload]
        return {"family": named} if named else {"family": "tweedie", "power": self.power}

    @speaking_python()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """The estimator, fitted by Newton's method."""
        check_number("alpha", self.alpha, 0)
        penalty = {"penalty": "ridge", "alpha": self.alpha} if self.alpha else {}
        spec = self._spec(**self._family(), **penalty)
        data = self._numbers(X, y, sample_weight)
        return self._keep([data.fit(spec).fit], data)

    def predict(self, X: Any) -> Array:
        """The mean for each row of X."""
        eta = self._linear(X)
        return np.asarray(self._fits[0].family.link.mean(eta))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """D^2: the share of the deviance that is explained."""
        return float(
            d2_tweedie_score(y, self.predict(X), sample_weight=sample_weight, power=self.power)
        )


class PoissonRegressor(_GLM):
    """A log-linear model whose variance is its mean."""

    power = 1


class GammaRegressor(_GLM):
    """A log-linear model whose variance grows as the square of its mean."""

    power = 2


class TweedieRegressor(_GLM):
    """A model whose variance grows as mean^power.

    The link is the log, except at a power of 0, where it is the identity by default.
    """

    def __init__(
        self,
        *,
        power: float = 0.0,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        link: str = "auto",
        solver: str = "lbfgs",
        max_iter: int = 100,
        tol: float = 1e-4,
        warm_start: bool = False,
        verbose: int = 0,
    ) -> None:
        shared = given(locals())
        self.power = shared.pop("power")
        self.link = shared.pop("link")
        super().__init__(**shared)

    def _family(self) -> dict[str, Any]:
        check_choice("link", self.link, ("auto", "identity", "log"))
        check_number("power", self.power, 0)
        if self.power == 0 and self.link != "log":
            return {"family": "linear"}
        if self.link == "identity":
            raise UsageError('link="identity" needs power=0. With another power, use link="log".')
        return super()._family()
