"""The base classes of the estimators, which check input as scikit-learn does and run the fits."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from leastwise.design.spec.bounds import EVERY_SLOPE, Bound
from leastwise.design.spec.making import make_spec
from leastwise.design.spec.model_spec import ModelSpec, SplitSpec
from leastwise.design.spec.options import STOPS, Options
from leastwise.errors import DataError
from leastwise.fitting.fitter import Fitter
from leastwise.fitting.sample.magnitudes import SMALLEST
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.inference.results.record import Fit
from leastwise.messages import for_python
from leastwise.numerics.arrays import Array
from leastwise.numerics.moments import Moments
from leastwise.passes.dealing import dealt
from leastwise.passes.execution.running import running
from leastwise.passes.learning import learn_design
from leastwise.passes.model_frame import ModelFrame, open_frame, with_given_folds, with_levels
from leastwise.pipeline.fit import Outcome, fit_table
from leastwise.present.summary.sections import summary
from leastwise.tables.names import array_names
from leastwise.tables.opening import open_table
from leastwise.tables.table import Table

# Options that `leastwise.fit` would choose from the rows, fixed to match scikit-learn.
_POSITIVE = (Bound(EVERY_SLOPE, lower=0.0),)
_NOTHING_CHOSEN: dict[str, Any] = {
    "family": "linear",
    "missing": "error",
    "se": "classical",
    "split": "random",
}
_INPUT = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


@dataclass(frozen=True)
class Data:
    """Arrays that scikit-learn has checked, with methods that hand them to the fitting pipeline."""

    x: Any
    y: Array
    weights: Array | None
    names: list[str]

    @property
    def weight(self) -> float:
        """The sum of the weights, or the number of rows if there are no weights."""
        return float(len(self.y) if self.weights is None else self.weights.sum())

    @property
    def targets(self) -> list["Data"]:
        """A `Data` for each column of y, with the same X and weights."""
        return [replace(self, y=y) for y in self.y.reshape(len(self.y), -1).T]

    def take(self, rows: Array) -> "Data":
        """The data of the rows at these positions."""
        weights = None if self.weights is None else self.weights[rows]
        return Data(self.x[rows], self.y[rows], weights, self.names)

    def fit(self, spec: ModelSpec, prior: Moments | None = None) -> Outcome:
        """The outcome of the whole pipeline. `prior` holds the moments of earlier rows, if any.

        A fit that found no minimum also issues a ConvergenceWarning, as scikit-learn's would.
        """
        table, spec = self._table(spec)
        with running() as runner:
            outcome = fit_table(table, spec, runner, prior)
        for finding in outcome.fit.result.findings:
            if finding.code in ("not-converged", "separation"):
                warnings.warn(for_python(finding.message), ConvergenceWarning, stacklevel=3)
        return outcome

    @contextmanager
    def frame(self, spec: ModelSpec) -> Iterator[tuple[ModelFrame, ModelSpec]]:
        """The model frame and its spec, for a caller that takes the pipeline's steps itself."""
        table, spec = self._table(replace(spec, split=SplitSpec()))
        with running() as runner:
            yield dealt(with_levels(open_frame(table, spec, runner), spec), spec.split), spec

    @contextmanager
    def sample(
        self, spec: ModelSpec, folds: Array | None = None
    ) -> Iterator[tuple[Fitter, Sample]]:
        """The fitting fitter and the sample of all rows, summed by fold if `folds` is given.

        `folds` holds the fold of each row.
        """
        with self.frame(spec) as (frame, spec):
            if folds is not None:  # a row of weight zero is not kept
                kept = folds if self.weights is None else folds[self.weights > 0]
                frame = with_given_folds(frame, kept)
            fitter = Fitter.of(spec)
            yield fitter, fitter.read(frame, learn_design(frame, spec, 1, fitter.check_size))

    def _table(self, spec: ModelSpec) -> tuple[Table, ModelSpec]:
        """The arrays as one table, and the spec with the names of its target and weights."""
        beside = {self._free_name("y"): self.y}
        roles = replace(spec.roles, target=self._free_name("y"))
        if self.weights is not None:
            beside[self._free_name("weights")] = self.weights
            roles = replace(roles, weights=self._free_name("weights"))
        table = open_table(self.x, spec.reading, beside, lambda _: self.names)
        return table, replace(spec, roles=replace(roles, numeric=list(beside)))

    def _free_name(self, name: str) -> str:
        while name in self.names:
            name += "_"
        return name


def coefficients(fit: Fit) -> tuple[Array, float]:
    """The slopes and the intercept of a fit. The intercept is 0 if the model has none."""
    intercept = fit.result.terms[0].coef if fit.design.intercept else 0.0
    return fit.predictor.coef + 0.0, intercept or 0.0


class Estimator(BaseEstimator):
    """The base of all the estimators: a linear predictor X coef_' + intercept_."""

    fit_intercept: bool
    coef_: Any
    intercept_: Any
    _fits: list[Fit]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _spec(self, **options: Any) -> ModelSpec:
        """The spec of a fit with these options, under scikit-learn's conventions.

        Coefficients are penalised in the units of their columns, and no column is left out.
        """
        intercept = bool(self.fit_intercept)
        spec = make_spec(
            Options(intercept=intercept, standardize=False, **_NOTHING_CHOSEN | options)
        )
        return replace(
            spec,
            penalty=replace(
                spec.penalty, bounds=_POSITIVE if getattr(self, "positive", False) else ()
            ),
            solver=replace(spec.solver, minimum_norm=True),
            allowed=frozenset(STOPS),
            samples_rows=False,
            rows=replace(spec.rows, seeks_totals=False),  # every row of an array is data
        )

    def _data(self, X: Any, y: Any, sample_weight: Any, **checks: Any) -> Data:
        x, y = validate_data(self, X, y, **_INPUT, **checks)
        names = getattr(self, "feature_names_in_", array_names(x.shape[1]))
        return Data(_without_vanishing(x), y, _weights(sample_weight, len(y)), list(names))

    def _linear(self, X: Any) -> Array:
        check_is_fitted(self)
        x = validate_data(self, X, reset=False, **_INPUT)
        return np.asarray(x @ self.coef_.T + self.intercept_)

    def summary(self, *, all: bool = False) -> str:
        """The text that `leastwise fit` would print, findings included; one for each target.

        With `all`, it has every statistic, and nothing is folded or merged.
        """
        check_is_fitted(self)
        return "\n\n".join(summary(fit, all, in_python=True) for fit in self._fits)


def _without_vanishing(x: Any) -> Any:
    """X with zeros in any column whose values are too small to square, as in scikit-learn."""
    if sparse.issparse(x):
        suspects = np.unique(x.indices[np.abs(x.data) < SMALLEST])
    else:
        suspects = np.flatnonzero(np.abs(x[:: len(x) // 512 + 1]).max(axis=0) < SMALLEST)
    if not len(suspects):
        return x
    sizes = abs(x[:, suspects]).max(axis=0)
    sizes = np.ravel(sizes.toarray()) if sparse.issparse(sizes) else sizes
    if not len(vanishing := suspects[(sizes > 0) & (sizes < SMALLEST)]):
        return x
    message = (
        f"The values in columns {vanishing.tolist()} are all below {SMALLEST:g}, and count as 0."
    )
    warnings.warn(message, stacklevel=5)
    kept = np.ones(x.shape[1])
    kept[vanishing] = 0.0
    return sparse.csr_array(x.multiply(kept)) if sparse.issparse(x) else x * kept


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
    """An estimator of one or several numeric targets."""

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
        """The estimator, with its fitted attributes set from one fit for each target.

        `keep_column` is whether a y of shape (n, 1) gives a coef_ of shape (1, p) rather than (p,).
        """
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
    """A constructor's arguments, from its `locals()`, to pass on to the parent's constructor."""
    return {name: value for name, value in arguments.items() if name not in ("self", "__class__")}
