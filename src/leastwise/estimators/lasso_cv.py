"""LassoCV and ElasticNetCV."""

import numbers
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.model_selection import check_cv

from leastwise.checks import check_number
from leastwise.errors import UsageError
from leastwise.estimators.base import Regressor, given
from leastwise.estimators.folds import fit_splits, partition
from leastwise.estimators.lasso import dual_gap
from leastwise.fitting.fitter import Fitter
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.messages import speaking_python
from leastwise.numerics.arrays import Array
from leastwise.numerics.solvers.solution import Path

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
        self.l1_ratio = l1_ratio
        self.eps = eps
        self.alphas = alphas
        self.cv = cv
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.copy_X = copy_X
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.selection = selection

    @speaking_python()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """The estimator, fitted to all rows at the penalty with the least mean error over folds."""
        data = self._numbers(X, y, sample_weight)
        ratios = np.ravel(self.l1_ratio).astype(float)
        splits = list(check_cv(self.cv).split(data.x, data.y))
        spec = self._spec(penalty="elastic-net")
        with data.sample(spec, partition(data, splits)) as (fitter, whole):
            grids = np.array([self._grid(whole, ratio) for ratio in ratios])
            paths = partial(_paths, fitter, ratios, grids)
            folds = fit_splits(data, spec, splits, (fitter, whole), paths)
            losses = [fold.totals.loss / fold.totals.weight for fold in folds]
        errors = np.transpose(losses).reshape(*grids.shape, len(splits))
        best = np.unravel_index(np.nanargmin(errors.mean(axis=2)), grids.shape)
        self.alpha_ = float(grids[best])
        self.l1_ratio_ = float(ratios[best[0]])
        self.alphas_ = grids if len(ratios) > 1 and self._makes_grid else grids[0]
        self.mse_path_ = np.squeeze(errors)
        spec = self._spec(penalty="elastic-net", alpha=self.alpha_, l1_ratio=self.l1_ratio_)
        fit = data.fit(spec).fit
        self.dual_gap_ = dual_gap(fit, data, self.positive)
        return self._keep([fit], data)

    @property
    def _makes_grid(self) -> bool:
        return self.alphas is None or isinstance(self.alphas, numbers.Integral)

    def _grid(self, whole: Sample, ratio: float) -> Array:
        """The alphas to try at one l1 ratio, from the largest down.

        Unless `alphas` lists them, they fall geometrically from the smallest alpha at which every
        slope is zero, to `eps` times that alpha.
        """
        check_number("l1_ratio", ratio, 0, 1)
        if not self._makes_grid:
            check_number("alphas", np.min(self.alphas), 0)
            return np.sort(np.ravel(self.alphas).astype(float))[::-1]
        if ratio == 0:
            raise UsageError("With an l1_ratio of 0 there is no largest alpha. Give alphas.")
        correlation = whole.problem.xty * whole.columns.usable / whole.columns.weight
        top = float((correlation if self.positive else np.abs(correlation)).max()) / ratio
        if top <= _RESOLUTION:
            return np.full(self.alphas or 100, _RESOLUTION)
        return np.geomspace(top, top * self.eps, self.alphas or 100)


def _paths(fitter: Fitter, ratios: Array, grids: Array, sample: Sample) -> Path:
    """The regularisation paths of all the l1 ratios on one sample, joined end to end."""
    paths = []
    for ratio, alphas in zip(ratios, grids, strict=True):
        at_ratio = replace(fitter, penalty=replace(fitter.penalty, l1_ratio=ratio))
        paths.append(at_ratio.path(sample, alphas.tolist()))
    return Path.joined(paths)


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
