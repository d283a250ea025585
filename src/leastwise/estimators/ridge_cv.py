"""RidgeCV."""

import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv

from leastwise.checks import check_number
from leastwise.errors import DataError, UsageError
from leastwise.estimators.base import Data, Regressor
from leastwise.estimators.folds import Splits, fit_splits, partition
from leastwise.estimators.least_squares import Ridge
from leastwise.estimators.targets import fit_targets
from leastwise.fitting.fitter import Fitter
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.fitting.selection.leave_one_out import left_out_errors, left_out_errors_of_targets
from leastwise.messages import speaking_python
from leastwise.numerics.arrays import Array
from leastwise.numerics.solvers.solution import Path


class _Echo(RegressorMixin, BaseEstimator):
    """An estimator that returns its input, to hand a scorer predictions that are already made."""

    def predict(self, X: Array) -> Array:
        return X


def _solve_each(fitter: Fitter, alphas: Array, sample: Sample) -> Path:
    """The ridge solution at each alpha, each solved exactly because an alpha may be zero.

    scikit-learn adds its penalty to a sum of squares, and leastwise to a mean, so each alpha is
    divided by the total weight.
    """
    scaled = alphas / sample.columns.weight
    return Path.of([fitter.solve(sample, alpha).solution for alpha in scaled])


class RidgeCV(Regressor):
    """Ridge with alpha chosen by leave-one-out error in closed form, or by the folds in `cv`.

    The parameters are scikit-learn's. `gcv_mode` has no effect.
    """

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target

    @speaking_python()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """The estimator, fitted to all the rows at the alpha with the best score."""
        data = self._numbers(X, y, sample_weight)
        alphas = np.ravel(self.alphas).astype(float)
        for alpha in alphas:
            check_number("alphas", alpha, 0, kind="open" if self.cv is None else "closed")
        if self.cv is not None and (self.store_cv_results or self.alpha_per_target):
            raise UsageError("store_cv_results and alpha_per_target need cv=None.")
        if len(data.y) < 2:
            raise DataError("Cross-validation needs more than 1 sample.")
        scores = self._left_out(data, alphas) if self.cv is None else self._by_folds(data, alphas)
        best = np.nan_to_num(scores, nan=-np.inf).argmax(axis=-1)
        self.alpha_ = alphas[best]
        self.best_score_ = np.fmax.reduce(scores, axis=-1)
        chosen = np.broadcast_to(self.alpha_, len(data.targets)) / data.weight
        specs = [self._spec(penalty="ridge", alpha=alpha) for alpha in chosen]
        return self._keep([each.fit for each in fit_targets(data, specs)], data)

    def _score(self, model: Any, x: Any, y: Array, weights: Array | None) -> float:
        scorer = get_scorer(self.scoring or "r2")
        if weights is not None:
            try:
                return float(scorer(model, x, y, sample_weight=weights))
            except TypeError as error:
                if "sample_weight" not in str(error):
                    raise
                message = "The scorer does not support sample_weight, so its scores are unweighted."
                warnings.warn(message, stacklevel=2)
        return float(scorer(model, x, y))

    def _by_folds(self, data: Data, alphas: Array) -> Array:
        """The mean score of each alpha. A scorer gets a `Ridge` with all the targets' fits."""
        splits = list(check_cv(self.cv).split(data.x, data.y))
        # By fold, then alpha, then target: the slopes, and last the intercept.
        fits = np.stack([self._fit_folds(each, splits, alphas) for each in data.targets], axis=2)
        fits = fits if data.y.ndim == 2 else fits[:, :, 0]
        scores = np.empty((len(splits), len(alphas)))
        for fold, (_, rows) in enumerate(splits):
            test = data.take(rows)
            for at, alpha in enumerate(alphas):
                model = Ridge(alpha, fit_intercept=self.fit_intercept)
                model.coef_ = fits[fold, at, ..., :-1]
                model.intercept_ = fits[fold, at, ..., -1]
                scores[fold, at] = self._score(model, test.x, test.y, test.weights)
        return np.asarray(scores.mean(axis=0))

    def _fit_folds(self, data: Data, splits: Splits, alphas: Array) -> Array:
        """The coefficients of one target, of shape (folds, alphas, p + 1), the intercept last."""
        spec = self._spec(penalty="ridge")
        found = []
        with data.sample(spec, partition(data, splits)) as (fitter, whole):
            solve = partial(_solve_each, fitter, alphas)
            for fits, _, sample in fit_splits(data, spec, splits, (fitter, whole), solve):
                intercepts = fits.anchor.hi - sample.layout.shift[:-1] @ fits.coef
                found.append(np.column_stack([fits.coef.T, intercepts]))
        return np.array(found)

    def _left_out(self, data: Data, alphas: Array) -> Array:
        """The leave-one-out score of each alpha; with `alpha_per_target`, a row for each target."""
        weights = np.ones(len(data.y)) if data.weights is None else data.weights
        y = data.y.reshape(len(data.y), -1)
        errors = np.zeros((len(data.y), len(data.targets), len(alphas)))
        for position, target in enumerate(data.targets):
            with target.sample(self._spec(penalty="ridge", cv="loo")) as (fitter, sample):
                scale = fitter.penalty.scale(sample.columns)
                scaled = alphas / data.weight
                if y.shape[1] > 1 and position == 0:
                    shared = left_out_errors_of_targets(
                        sample, scale, scaled.tolist(), y[weights > 0]
                    )
                    if shared is not None:
                        errors[weights > 0] = shared
                        break
                errors[weights > 0, position] = left_out_errors(sample, scale, scaled.tolist())
        root = np.sqrt(np.where(weights > 0, weights, 1.0))[:, None, None]
        results = errors**2 if self.scoring is None else y[:, :, None] - errors / root
        if self.store_cv_results:
            self.cv_results_ = results if data.y.ndim == 2 else results[:, 0]

        def scores(targets: Any) -> list[float]:
            each = np.moveaxis(results[:, targets], -1, 0)
            if self.scoring is None:
                return [-float(squares.mean()) for squares in each]
            return [self._score(_Echo(), guess, y[:, targets], data.weights) for guess in each]

        if self.alpha_per_target and y.shape[1] > 1:
            return np.array([scores(target) for target in range(y.shape[1])])
        return np.array(scores(slice(None)))
