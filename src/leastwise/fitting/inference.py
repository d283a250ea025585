"""The covariance of the coefficients, and the statistics of the model as a whole."""

import math
from dataclasses import dataclass, field

import numpy as np

from leastwise.errors import DataError, quoted
from leastwise.fitting import sandwich
from leastwise.fitting.estimate import Estimate
from leastwise.fitting.record import Scores, StandardErrors, finite
from leastwise.fitting.scores import Totals
from leastwise.fitting.study import Study
from leastwise.numerics.arrays import Array, or_one
from leastwise.numerics.distributions import f_tail

_NOISE = 1e-6  # of the classical error


@dataclass
class Inference:
    df_residual: int | None = None
    residual_sd: float | None = None
    root: Array | None = None  # as in Predictor
    errors: StandardErrors | None = None
    statistics: Scores = field(default_factory=dict)
    lone_rows: int = 0  # of leverage 1, which HC2 and HC3 cannot weigh
    noise: Array | None = (
        None  # a root whose errors a robust one must exceed to be more than rounding
    )


def infer(study: Study, estimate: Estimate, train: Totals) -> Inference:
    solution, linear = estimate.solution, study.family.squared_error
    if solution.root is None or study.options.penalised:
        return Inference()
    basis = estimate.problem.columns.basis(solution.root)
    rank = basis.shape[1]
    df = train.rows - rank
    deviation = math.sqrt(train.loss[0] / df) if df > 0 else None
    inference = Inference(df, deviation if linear else None)
    # Standard errors describe the minimum, so a solver that stopped short of it gets none.
    if deviation is not None and (solution.converged or estimate.separation):
        _add_covariance(inference, study, estimate, basis, deviation if linear else 1.0)
    if linear:
        inference.statistics = _variance_statistics(study, estimate, inference, train, rank)
    likelihood = _log_likelihood(study, train)
    inference.statistics |= {
        "log_likelihood": finite(likelihood),
        "aic": finite(2 * rank - 2 * likelihood),
        "bic": finite(math.log(train.rows) * rank - 2 * likelihood),
    }
    return inference


def _add_covariance(
    inference: Inference, study: Study, estimate: Estimate, basis: Array, deviation: float
) -> None:
    options, sample, cluster = study.options, study.training, study.census.plan.cluster
    df = inference.df_residual if study.family.squared_error else None
    inference.errors = StandardErrors(options.se, df, None, None)
    shared = sample, estimate.solution, basis, deviation or 1.0
    if options.robust:
        counts = 1.0 if study.family.squared_error else sample.columns.weight / sample.columns.rows
        inference.noise = basis * (_NOISE * deviation * math.sqrt(counts))
    if cluster is not None:
        assert study.census.training is not None
        names = sorted(study.census.training.levels[cluster])
        if len(names) < 2:
            raise DataError(f"--cluster needs two clusters or more, and {quoted(cluster)} has one.")
        inference.root = sandwich.clustered_root(*shared, cluster, names)
        inference.errors = StandardErrors("cluster", len(names) - 1, cluster, len(names))
    elif options.se != "classical":
        robust = sandwich.heteroskedastic_root(*shared, options.se, estimate.precise)
        inference.root, inference.lone_rows = robust
    else:
        basis *= deviation
        inference.root = basis


def _log_likelihood(study: Study, train: Totals) -> float:
    if not study.family.squared_error:
        return -float(train.loss[0])
    rows, log_weights = train.rows, study.training.moments.log_weights
    return float(log_weights - rows * (np.log(2 * np.pi * train.loss[0] / rows) + 1)) / 2


def _variance_statistics(
    study: Study, estimate: Estimate, inference: Inference, train: Totals, rank: int
) -> Scores:
    total, residual = np.float64(study.training.system.total_squares), train.loss[0]
    intercept, df = study.design.intercept, train.rows - rank
    slopes = rank - intercept
    statistic = p_value = None
    if inference.errors and inference.errors.df and inference.root is not None and slopes:
        if inference.noise is not None:
            statistic = _wald(
                inference.root[1:], inference.noise[1:], estimate.solution.coef.hi, slopes
            )
        else:
            statistic = max(total - residual, 0.0) / slopes / (residual / df)
        p_value = f_tail(statistic, slopes, inference.errors.df)
    adjusted = 1 - residual / total * (train.rows - intercept) / df if df else None
    return {
        "adj_r2": finite(adjusted),
        "f_statistic": finite(statistic),
        "f_p_value": finite(p_value),
    }


def _wald(root: Array, noise: Array, coef: Array, slopes: int) -> float:
    """coef' Cov^-1 coef / slopes; undefined when there are too few clusters to invert Cov."""
    if (np.abs(root).max(axis=1) < np.abs(noise).max(axis=1)).any():
        return math.nan
    size = or_one(np.abs(root).max(axis=1))
    whitened, _, rank, _ = np.linalg.lstsq(root / size[:, None], coef / size, rcond=1e-14)
    return float(whitened @ whitened / slopes) if rank >= slopes else math.nan
