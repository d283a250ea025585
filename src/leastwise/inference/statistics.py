"""The statistics of a model as a whole. A family names the groups of them that suit it."""

import math
from collections.abc import Callable

import numpy as np

from leastwise.estimation.estimate import Bread
from leastwise.estimation.method import Fitted
from leastwise.families.family import LikelihoodSums
from leastwise.inference.covariance import Vcov
from leastwise.numerics.arrays import Array, finite, or_one
from leastwise.numerics.distributions import f_tail
from leastwise.results.record import Figures


def model_statistics(fitted: Fitted, vcov: Vcov | None) -> Figures:
    """By their names in JSON. A fit with no bread has no degrees of freedom, and so has none."""
    if (bread := fitted.estimate.bread) is None:
        return {}
    statistics: Figures = {}
    for group in fitted.estimate.family.statistics:
        statistics |= _GROUPS[group](fitted, bread, vcov)
    return {name: finite(value) for name, value in statistics.items()}


def _likelihood(fitted: Fitted, bread: Bread, vcov: Vcov | None) -> Figures:
    family, totals = fitted.estimate.family, fitted.totals
    sums = LikelihoodSums(totals.rows, totals.weight, bread.deviance, totals.likelihood_constant)
    likelihood, parameters = family.log_likelihood(sums), bread.rank + family.extra_parameters
    return {
        "log_likelihood": likelihood,
        "aic": 2 * parameters - 2 * likelihood,
        "bic": math.log(totals.rows) * parameters - 2 * likelihood,
    }


def _deviance(fitted: Fitted, bread: Bread, vcov: Vcov | None) -> Figures:
    """`dispersion` is Pearson's, also where the standard errors take it to be 1."""
    df = bread.df_residual
    return {"deviance": bread.deviance, "dispersion": fitted.totals.pearson / df if df else None}


def _variance(fitted: Fitted, bread: Bread, vcov: Vcov | None) -> Figures:
    """The analysis of variance. With sandwich errors, F is the Wald test of all the slopes."""
    total, residual = np.float64(fitted.sample.system.total_squares), np.float64(bread.deviance)
    constants, df = int(fitted.sample.design.intercept), bread.df_residual
    slopes = bread.rank - constants
    statistic = p_value = None
    if vcov is not None and vcov.errors.df and slopes:
        if vcov.noise is None:
            statistic = float(max(total - residual, 0.0) / slopes / (residual / df))
        else:
            coef = fitted.estimate.predictor.coef
            statistic = _wald(vcov.root[1:], vcov.noise[1:], coef, slopes)
        p_value = f_tail(statistic, slopes, vcov.errors.df)
    return {
        "residual_sd": fitted.estimate.scale if df > 0 else None,
        "adj_r2": 1 - residual / total * (bread.rows - constants) / df if df else None,
        "f_statistic": statistic,
        "f_p_value": p_value,
    }


def _wald(root: Array, noise: Array, coef: Array, slopes: int) -> float:
    """coef' Cov^-1 coef / slopes; undefined when there are too few clusters to invert Cov."""
    if (np.abs(root).max(axis=1) < np.abs(noise).max(axis=1)).any():
        return math.nan
    size = or_one(np.abs(root).max(axis=1))
    whitened, _, rank, _ = np.linalg.lstsq(root / size[:, None], coef / size, rcond=1e-14)
    return float(whitened @ whitened / slopes) if rank >= slopes else math.nan


_GROUPS: dict[str, Callable[[Fitted, Bread, Vcov | None], Figures]] = {
    "likelihood": _likelihood,
    "deviance": _deviance,
    "variance": _variance,
}
