"""What the estimators share: scikit-learn's checks of input, and the way into the core."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from leastwise.errors import DataError
from leastwise.fitting.census import take_census
from leastwise.fitting.fit import Outcome, fit_table, running
from leastwise.fitting.options import Options, checked
from leastwise.fitting.planner import plan_study
from leastwise.fitting.record import Fit
from leastwise.fitting.study import Study
from leastwise.numerics.arrays import Array
from leastwise.numerics.moments import Moments
from leastwise.present.summary import summary
from leastwise.tables.names import array_names
from leastwise.tables.opening import open_table
from leastwise.tables.table import ReadOptions, Table

_INPUT = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


@dataclass(frozen=True)
class Data:
    x: Any
    y: Array
    weights: Array | None
    names: list[str]

    @property
    def weight(self) -> float:
        return float(len(self.y) if self.weights is None else self.weights.sum())

    @property
    def targets(self) -> list["Data"]:
        return [replace(self, y=y) for y in self.y.reshape(len(self.y), -1).T]

    def take(self, rows: Array) -> "Data":
        weights = None if self.weights is None else self.weights[rows]
        return Data(self.x[rows], self.y[rows], weights, self.names)

    def _table(self, options: Options, groups: Array | None = None) -> tuple[Table, Options]:
        beside, roles = {}, dict[str, Any]()
        for role, values in (("target", self.y), ("weights", self.weights), ("groups", groups)):
            if values is not None:
                name = "y" if role == "target" else role
                while name in self.names:
                    name += "_"
                beside[name], roles[role] = values, name
        table = open_table(self.x, ReadOptions(), beside, lambda _: self.names)
        return table, checked(replace(options, **roles))

    def fit(self, options: Options, prior: Moments | None = None) -> Outcome:
        table, options = self._table(options)
        with running(options) as runner:
            outcome = fit_table(table, options, runner, prior=prior)
        for finding in outcome.fit.result.findings:
            if finding.code in ("not-converged", "separation"):
                warnings.warn(finding.message, ConvergenceWarning, stacklevel=3)
        return outcome

    @contextmanager
    def study(self, options: Options, groups: Array | None = None) -> Iterator[Study]:
        table, options = self._table(options, groups)
        with running(options) as runner:
            yield plan_study(take_census(table, options, runner, None), degree=1)


def coefficients(fit: Fit) -> tuple[Array, float]:
    intercept = fit.result.terms[0].coef if fit.design.intercept else 0.0
    return fit.predictor.coef + 0.0, intercept or 0.0


class Estimator(BaseEstimator):
    fit_intercept: bool
    coef_: Any
    intercept_: Any
    _fits: list[Fit]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _options(self, **options: Any) -> Options:
        """scikit-learn penalises coefficients in their own units, and leaves none out."""
        positive = bool(getattr(self, "positive", False))
        options |= {"standardize": False, "minimum_norm": True, "positive": positive}
        return Options(intercept=bool(self.fit_intercept), missing="error", **options)

    def _data(self, X: Any, y: Any, sample_weight: Any, **checks: Any) -> Data:
        x, y = validate_data(self, X, y, **_INPUT, **checks)
        names = getattr(self, "feature_names_in_", array_names(x.shape[1]))
        return Data(x, y, _weights(sample_weight, len(y)), list(names))

    def _linear(self, X: Any) -> Array:
        check_is_fitted(self)
        x = validate_data(self, X, reset=False, **_INPUT)
        return np.asarray(x @ self.coef_.T + self.intercept_)

    def summary(self) -> str:
        """The text that `leastwise fit` would print, findings included; one for each target."""
        check_is_fitted(self)
        return "\n\n".join(map(summary, self._fits))


def _weights(given: Any, rows: int) -> Array | None:
    if given is None:
        return None
    weights = np.full(rows, given) if np.isscalar(given) else given
    weights = check_array(weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (rows,):
        raise DataError(f"sample_weight has the shape {weights.shape}; expected ({rows},).")
    if (weights < 0).any() or not weights.any():
        raise DataError("sample_weight must not be negative, and not all zero.")
    return np.asarray(weights)


class Regressor(RegressorMixin, Estimator):
    _several_targets = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._several_targets
        return tags

    def _numbers(self, X: Any, y: Any, sample_weight: Any, reset: bool = True) -> Data:
        checks = {"y_numeric": True, "multi_output": self._several_targets, "reset": reset}
        data = self._data(X, y, sample_weight, **checks)
        return replace(data, y=np.asarray(data.y, dtype=np.float64))

    def _keep(self, fits: list[Fit], data: Data, keep_column: bool = False) -> Self:
        """`keep_column` is whether a y of one column gives a coef_ of one row."""
        self._fits = fits
        coef, intercepts = map(np.array, zip(*map(coefficients, fits), strict=True))
        flat = len(fits) == 1 and not (keep_column and data.y.ndim == 2)
        self.coef_ = coef[0] if flat else coef
        self.intercept_ = (
            intercepts[0] if data.y.ndim == 1 or not self.fit_intercept else intercepts
        )
        self.n_iter_ = max(fit.result.solver.iterations or 1 for fit in fits)
        return self

    def predict(self, X: Any) -> Array:
        """The prediction for each row of X."""
        return self._linear(X)


def given(arguments: dict[str, Any]) -> dict[str, Any]:
    """A constructor's arguments, from its `locals()`, to pass on to its parent's."""
    return {name: value for name, value in arguments.items() if name not in ("self", "__class__")}
