"""LassoCV and ElasticNetCV."""

import numbers
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.model_selection import check_cv

from leastwise.checks import check_number
from leastwise.errors import UsageError
from leastwise.estimators.base import Data, Regressor, given
from leastwise.fitting.study import Sample
from leastwise.numerics.arrays import Array
from leastwise.solvers import least_squares

_RESOLUTION = 1e-15


class ElasticNetCV(Regressor):
    """ElasticNet with alpha, and l1_ratio if several are given, chosen by cross-validation.

    The parameters are scikit-learn's. Every fit runs to the optimum, so only `l1_ratio`, `eps`,
    `alphas`, `cv`, `fit_intercept` and `positive` have an effect.
    """

    _several_targets = False

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        cv: Any = None,
        copy_X: bool = True,
        verbose: Any = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.l1_ratio, self.eps, self.alphas, self.cv = l1_ratio, eps, alphas, cv
        self.fit_intercept, self.positive = fit_intercept, positive
        self.precompute, self.max_iter, self.tol, self.copy_X = precompute, max_iter, tol, copy_X
        self.verbose, self.n_jobs = verbose, n_jobs
        self.random_state, self.selection = random_state, selection

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose the penalty by the mean of the folds' errors, then fit to all the rows."""
        data, ratios = self._numbers(X, y, sample_weight), np.ravel(self.l1_ratio).astype(float)
        folds = list(check_cv(self.cv).split(data.x, data.y))
        samples = self._samples(data, [train for train, _ in folds], [test for _, test in folds])
        whole = next(samples)
        grids = np.array([self._grid(whole, ratio) for ratio in ratios])
        errors = np.empty((*grids.shape, len(folds)))
        for fold, train in enumerate(samples):
            test = data.take(folds[fold][1])
            for at, ratio in enumerate(ratios):
                errors[at, :, fold] = _test_errors(train, test, grids[at], ratio)
        best = np.unravel_index(np.nanargmin(errors.mean(axis=2)), grids.shape)
        self.alpha_, self.l1_ratio_ = float(grids[best]), float(ratios[best[0]])
        self.alphas_ = grids if len(ratios) > 1 and self._makes_grid else grids[0]
        self.mse_path_ = np.squeeze(errors)
        options = self._options(penalty="elastic-net", alpha=self.alpha_, l1_ratio=self.l1_ratio_)
        return self._keep([data.fit(options).fit], data)

    @property
    def _makes_grid(self) -> bool:
        return self.alphas is None or isinstance(self.alphas, numbers.Integral)

    def _grid(self, whole: Sample, ratio: float) -> Array:
        check_number("l1_ratio", ratio, 0, 1)
        if not self._makes_grid:
            check_number("alphas", np.min(self.alphas), 0)
            return np.sort(np.ravel(self.alphas).astype(float))[::-1]
        if ratio == 0:
            raise UsageError("With an l1_ratio of 0 there is no largest alpha. Give alphas.")
        pull = whole.problem.correlations * whole.columns.usable / whole.columns.weight
        top = float((pull if self.positive else np.abs(pull)).max()) / ratio
        if top <= _RESOLUTION:
            return np.full(self.alphas or 100, _RESOLUTION)
        return np.geomspace(top, top * self.eps, self.alphas or 100)

    def _samples(self, data: Data, trains: list[Array], tests: list[Array]) -> Iterator[Sample]:
        """All the rows, then each fold's training rows: from one pass if the folds allow."""
        options = self._options(penalty="lasso", alpha=1.0)
        if (folds := _partition(data, trains, tests)) is not None:
            with data.study(replace(options, cv=len(tests)), groups=folds) as study:
                split = study.census.split
                assert split is not None and split.group_folds is not None
                yield study.training
                for fold in range(len(tests)):
                    yield Sample(study, split.pairs()[split.group_folds[str(fold)]][0])
            return
        for rows in (None, *trains):
            with (data if rows is None else data.take(rows)).study(options) as study:
                yield study.training


def _partition(data: Data, trains: list[Array], tests: list[Array]) -> Array | None:
    """Each row's fold, if each is tested once, and trained on in all the other folds."""
    folds = np.full(len(data.y), -1)
    for fold, rows in enumerate(tests):
        folds[rows] = fold
    whole = len(tests) > 1 and (folds >= 0).all() and (data.weights is None or data.weights.all())
    others = (np.array_equal(rows, np.flatnonzero(folds != at)) for at, rows in enumerate(trains))
    return folds if whole and len(tests) <= 100 and all(others) else None


def _test_errors(train: Sample, test: Data, alphas: Array, ratio: float) -> Array:
    none, strengths = train.penalty(None), alphas * train.columns.weight
    penalties = [replace(none, l1=each * ratio, l2=each * (1 - ratio)) for each in strengths]
    coef, level, _ = least_squares.path(train.problem, penalties)
    residuals = test.x @ coef + (level.hi - train.study.shift[:-1] @ coef) - test.y[:, None]
    return np.asarray(np.average(residuals**2, axis=0, weights=test.weights))


class LassoCV(ElasticNetCV):
    """Lasso with alpha chosen by cross-validation: an `ElasticNetCV` with an l1_ratio of 1."""

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        copy_X: bool = True,
        cv: Any = None,
        verbose: Any = False,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        super().__init__(l1_ratio=1.0, **given(locals()))
