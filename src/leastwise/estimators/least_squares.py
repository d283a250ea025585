"""LinearRegression and Ridge, whose fits can be continued exactly."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import linear_model

from leastwise.checks import check_number
from leastwise.design.spec.model_spec import ModelSpec
from leastwise.errors import DataError, UsageError
from leastwise.estimators.base import Data, Regressor
from leastwise.estimators.targets import SummedTargets
from leastwise.messages import speaking_python
from leastwise.numerics.arrays import Array
from leastwise.numerics.factor import factorise
from leastwise.numerics.moments import Moments
from leastwise.numerics.solvers import svd
from leastwise.numerics.system import System

_PICKLED_COLUMNS = 200  # above this, Ridge pickles its Gram matrix only after `partial_fit`


class _Continuable(Regressor):
    """A regressor that keeps each target's Gram matrix, so that `partial_fit` can add rows."""

    _moments: list[Moments | None]
    # The sums and specs of targets that were solved together, until their records are wanted.
    _waiting: tuple[SummedTargets, list[ModelSpec]] | None = None
    _keeps_column = False
    _continued = False
    positive: bool

    def _alphas(self, targets: int) -> list[float]:
        """The ridge of each target, beside its sum of squares."""
        return [0.0] * targets

    def _target_spec(self, alpha: float, weight: float) -> ModelSpec:
        return self._spec()

    def __getattr__(self, name: str) -> Any:
        if name not in ("_fits", "_moments") or self._waiting is None:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        self._fit_summed(*self._waiting)
        return getattr(self, name)

    def _fit_summed(self, summed: SummedTargets, specs: list[ModelSpec]) -> None:
        """A step that gives each target its record and its own sums, from the sums of all."""
        outcomes = [summed.outcome(*each) for each in enumerate(specs)]
        self._fits = [outcome.fit for outcome in outcomes]
        self._moments = [outcome.moments for outcome in outcomes]
        self._waiting = None

    def _continue(self, data: Data, priors: list[Moments | None], continuable: bool) -> Self:
        outcomes = []
        alphas = self._alphas(len(priors))
        for target, prior, alpha in zip(data.targets, priors, alphas, strict=True):
            weight = data.weight + (prior.weight if prior else 0.0)
            spec = self._target_spec(alpha, weight)
            spec = replace(spec, solver=replace(spec.solver, continuable=continuable))
            outcomes.append(target.fit(spec, prior))
        self._moments = [outcome.moments for outcome in outcomes]
        self._continued = continuable
        return self._keep([outcome.fit for outcome in outcomes], data, self._keeps_column)

    @speaking_python()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """The estimator, fitted to these rows alone."""
        data = self._numbers(X, y, sample_weight)
        intercept = bool(self.fit_intercept)
        self._waiting = None
        if (summed := SummedTargets.of(data, intercept)) is None:
            return self._continue(data, [None] * len(data.targets), continuable=False)
        self._continued = False
        alphas = self._alphas(data.y.shape[1])
        by_alpha = {alpha: self._target_spec(alpha, data.weight) for alpha in set(alphas)}
        specs = [by_alpha[alpha] for alpha in alphas]
        is_plain = len(by_alpha) == 1 and not self.positive
        if (found := summed.solved(intercept, alphas[0]) if is_plain else None) is None:
            self._fit_summed(summed, specs)
            return self._keep(self._fits, data)
        for stale in ("_fits", "_moments"):
            self.__dict__.pop(stale, None)
        self._waiting = summed, specs
        self.coef_ = found.coef[:, 1:] + 0.0
        self.intercept_ = found.coef[:, 0] + 0.0 if intercept else np.float64(0.0)
        self.n_iter_ = 1
        return self

    @speaking_python()
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """The estimator with these rows added. It equals one fit to all the rows given so far."""
        first = not hasattr(self, "_moments")
        data = self._numbers(X, y, sample_weight, reset=first)
        if first:
            return self._continue(data, [None] * len(data.targets), continuable=True)
        if (earlier := self._moments[0]) is None:
            raise UsageError(
                "The earlier fit was too wide to keep its summary, or to pickle it. To continue "
                "after pickling, start with partial_fit."
            )
        if len(self._moments) != len(data.targets):
            raise DataError(f"y has {len(data.targets)} targets, and had {len(self._moments)}.")
        if sparse.issparse(data.x) != (earlier.sparse is not None):
            x = data.x.toarray() if earlier.sparse is None else sparse.csr_array(data.x)
            data = replace(data, x=x)
        return self._continue(data, self._moments, continuable=True)


class LinearRegression(_Continuable, linear_model.LinearRegression):
    """Least squares, with the minimum-norm answer where columns repeat each other.

    The parameters are scikit-learn's. `copy_X`, `tol` and `n_jobs` have no effect. It derives from
    scikit-learn's class only because RANSACRegressor looks for that.
    """

    _keeps_column = True

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs

    @property
    def rank_(self) -> int:
        """The rank of X, centred if there is an intercept."""
        result = self._fits[0].result
        if result.df_residual is None:
            raise AttributeError("This fit did not find the rank.")
        return result.rows.used - result.df_residual - self.fit_intercept

    @property
    def singular_(self) -> Array:
        """The singular values of X, centred if there is an intercept.

        With weights, each row is first multiplied by the square root of its weight.
        """
        if (moments := self._moments[0]) is None:
            raise AttributeError("This fit was too wide to find the singular values.")
        system = System.of(moments, bool(self.fit_intercept))
        factor = svd.reduced(system.gram[:-1], factorise(system).root)[:, :-1]
        values = np.zeros(min(moments.rows, factor.shape[1]))
        values[: len(factor)] = np.linalg.svd(factor, compute_uv=False)
        return values


class Ridge(_Continuable):
    """Ridge regression, which solves (X'X + alpha I) w = X'y.

    `alpha` may hold a value for each target. The parameters are scikit-learn's. The answer is
    always exact, so `copy_X`, `max_iter`, `tol`, `solver` and `random_state` have no effect.
    """

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.random_state = random_state

    @property
    def solver_(self) -> str:
        """The `solver` parameter or, if that is "auto", the method that was used.

        Every solver has the same exact answer.
        """
        used = self._fits[0].result.solver.name
        return used if self.solver == "auto" else self.solver

    def __getstate__(self) -> dict[str, Any]:
        """The state to pickle.

        A wide Gram matrix would dwarf the rest, so it is kept only if `partial_fit` was used.
        """
        state = dict(super().__getstate__())
        if "_moments" in state and self.n_features_in_ > _PICKLED_COLUMNS and not self._continued:
            state["_moments"] = [None] * len(self._moments)
        return state

    def _alphas(self, targets: int) -> list[float]:
        alphas: list[float] = np.ravel(self.alpha).tolist()
        if len(alphas) not in (1, targets):
            raise UsageError(f"There are {len(alphas)} values of alpha for {targets} targets.")
        for alpha in alphas:
            check_number("alpha", alpha, 0)
        return alphas * (targets // len(alphas))

    def _target_spec(self, alpha: float, weight: float) -> ModelSpec:
        return self._spec(penalty="ridge", alpha=alpha / weight)
