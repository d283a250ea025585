"""Picks the kind of standard errors that was asked for, and computes them where they hold."""

from leastwise.estimation.method import Fitted
from leastwise.inference.clustered import Clustered
from leastwise.inference.covariance import Classical, Covariance, Vcov
from leastwise.inference.robust import Robust
from leastwise.passes.model_frame import ModelFrame


def _covariance(kind: str, frame: ModelFrame) -> Covariance:
    if (column := frame.plan.cluster) is not None:
        return Clustered(column)
    return Classical() if kind == "classical" else Robust(kind)


def estimate_vcov(fitted: Fitted, kind: str) -> Vcov | None:
    """None without a bread or a spare row. A sandwich takes one pass."""
    estimate, optimum, sample = fitted.estimate, fitted.optimum, fitted.sample
    if estimate.bread is None or estimate.bread.df_residual <= 0:
        return None
    # Standard errors describe the minimum, so a solver that stopped short of it gets none.
    if not optimum.solution.converged and optimum.separation is None:
        return None
    return _covariance(kind, sample.matrix.frame).compute(estimate, estimate.bread, sample.rows)
