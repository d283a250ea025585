"""The statistics of a model as a whole. A family names the groups of them that suit it."""

import math
from collections.abc import Callable

import numpy as np

from leastwise.families.family import LikelihoodSums
from leastwise.fitting.estimate import Bread, Estimate
from leastwise.fitting.optimum import Fitted
from leastwise.inference.covariances.covariance import Vcov, joint_f, wald
from leastwise.inference.random_effects import mixed_statistics
from leastwise.inference.results.record import Figures
from leastwise.numerics.arrays import finite
from leastwise.numerics.distributions import chi_square_tail, f_tail


def model_statistics(fitted: Fitted, vcov: Vcov | None) -> Figures:
    """The statistics of the whole model, by their names in JSON.

    A fit without a bread has only the family's own parameters.
    """
    family = fitted.estimate.family
    bread = fitted.estimate.bread
    statistics: Figures = {}
    if fitted.mixed is not None:
        statistics = mixed_statistics(fitted, fitted.mixed)
    for group in () if statistics else family.statistics:
        if group in family.parameter_names:
            statistics[group] = family.parameters[group]
        elif bread is not None:
            statistics |= _GROUPS[group](fitted, bread, vcov)
    return {name: finite(value) for name, value in statistics.items()}


def _slopes(fitted: Fitted, bread: Bread) -> int:
    """The number of slopes in the overall test.

    It is 0 for a model with curves whose smoothness was chosen, since those have their own tests.
    It is 0 too where a bound holds, since the statistic is then neither F nor chi-square.
    """
    equations = np.size(fitted.estimate.predictor.anchor)
    if bread.prior is not None or fitted.solution.at_bounds:
        return 0
    return bread.width - equations * fitted.sample.design.intercept


def _likelihood(fitted: Fitted, bread: Bread, vcov: Vcov | None) -> Figures:
    """The log-likelihood, AIC and BIC."""
    family = fitted.estimate.family
    totals = fitted.totals
    if bread.instrumented is not None:  # two stages maximise no likelihood
        return {}
    bread = fitted.of_likelihood(bread)
    sums = LikelihoodSums(totals.rows, totals.weight, bread.deviance, totals.likelihood_constant)
    likelihood = family.log_likelihood(sums)
    parameters = bread.effective_rank + family.extra_parameters
    return {
        "log_likelihood": likelihood,
        "aic": 2 * parameters - 2 * likelihood,
        "bic": math.log(totals.rows) * parameters - 2 * likelihood,
    }


def _deviance(fitted: Fitted, bread: Bread, vcov: Vcov | None) -> Figures:
    """The deviance, and its test against the null model. For classes, `pseudo_r2` is McFadden's.

    The likelihood ratio holds only if the family's variance does, so a sandwich gets Wald's test.
    """
    null = np.float64(fitted.totals.null_deviance)
    slopes = _slopes(fitted, bread)
    figures: Figures = {
        "deviance": bread.deviance,
        "null_deviance": float(null),
        "pseudo_r2": 1 - bread.deviance / null,
    }
    if vcov is None or not slopes:
        return figures
    if vcov.noise is None and fitted.nests_null_model:
        name = "lr"
        statistic = float(max(null - bread.deviance, 0) / np.float64(fitted.estimate.scale) ** 2)
        if vcov.profile is not None:
            statistic = vcov.profile.ratio_statistic
        p_value = chi_square_tail(statistic, slopes)
    else:
        each, df = joint_f(_wald(vcov, fitted.estimate, slopes), slopes, vcov.errors)
        name = "wald"
        statistic = each * slopes
        p_value = f_tail(each, slopes, df)
    return figures | {
        f"{name}_statistic": statistic,
        f"{name}_df": slopes,
        f"{name}_p_value": p_value,
    }


def _dispersion(fitted: Fitted, bread: Bread, vcov: Vcov | None) -> Figures:
    """Pearson's estimate of the dispersion, even where the standard errors take it to be 1."""
    return {"dispersion": fitted.totals.pearson / bread.df_residual if bread.df_residual else None}


def _events(fitted: Fitted, bread: Bread, vcov: Vcov | None) -> Figures:
    """The weighted sum of the target, without the rounding error that its mean brought in."""
    return {"events": float(f"{fitted.totals.mean * fitted.totals.weight:.13g}")}


def _variance(fitted: Fitted, bread: Bread, vcov: Vcov | None) -> Figures:
    """The analysis of variance. With sandwich errors, F is the Wald test of all the slopes."""
    total = np.float64(fitted.sample.system.total_squares)
    residual = np.float64(bread.deviance)
    design = fitted.sample.design
    df = bread.df_residual
    constants = int(design.has_constant)
    slopes = _slopes(fitted, bread)
    statistic = p_value = None
    if vcov is not None and vcov.errors.df and slopes:
        if vcov.noise is None and fitted.nests_null_model:
            statistic = float(max(total - residual, 0.0) / slopes / (residual / df))
        else:
            statistic = _wald(vcov, fitted.estimate, slopes)
        statistic, tested_df = joint_f(statistic, slopes, vcov.errors)
        p_value = f_tail(statistic, slopes, tested_df)
    figures: Figures = {
        "residual_sd": fitted.estimate.scale if df > 0 else None,
        "adj_r2": 1 - residual / total * (bread.rows - constants) / df if df else None,
        "f_statistic": statistic,
        "f_p_value": p_value,
    }
    if (absorption := fitted.absorption) is not None:
        figures["within_r2"] = 1 - residual / np.float64(absorption.squares)
    return figures


def _wald(vcov: Vcov, estimate: Estimate, slopes: int) -> float:
    """Wald's F for all slopes, coef' Cov^-1 coef / slopes.

    It is NaN if Cov cannot be inverted, as when there are too few clusters.
    """
    predictor = estimate.predictor
    width = len(predictor.shift)
    listed = estimate.family.link.listing(np.size(predictor.anchor), width, intercept=False)
    equations, columns = (each[listed.columns > 0] for each in (listed.equations, listed.columns))
    rows = equations * (width + 1) + columns
    root = vcov.root[rows]
    if vcov.noise is not None:
        if (np.abs(root).max(axis=1) < np.abs(vcov.noise[rows]).max(axis=1)).any():
            return math.nan
    statistic, rank = wald(root, predictor.coef.reshape(width, -1)[columns - 1, equations])
    return statistic / slopes if rank >= slopes else math.nan


_GROUPS: dict[str, Callable[[Fitted, Bread, Vcov | None], Figures]] = {
    "likelihood": _likelihood,
    "deviance": _deviance,
    "dispersion": _dispersion,
    "events": _events,
    "variance": _variance,
}
