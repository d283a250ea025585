"""Picks the kind of standard errors that was asked for, and computes them where they hold."""

from dataclasses import replace

from leastwise.design.design import has_spline, width_of
from leastwise.estimation.estimate import Bread
from leastwise.estimation.method import Fitted
from leastwise.inference.clustered import Clustered
from leastwise.inference.coefficients import COVERAGE, in_raw_terms
from leastwise.inference.covariance import Classical, Covariance, Vcov
from leastwise.inference.hac import OverTime
from leastwise.inference.profile import profile
from leastwise.inference.robust import Robust
from leastwise.numerics.arrays import row_lengths
from leastwise.numerics.distributions import critical_value
from leastwise.spec.model_spec import ErrorsSpec

_MOST_WATCHED = 60


def covariance_for(spec: ErrorsSpec, fitted: Fitted, watched: tuple[int, ...] = ()) -> Covariance:
    """The kind that was asked for, on the plan's columns."""
    plan, absorption = fitted.sample.matrix.frame.plan, fitted.optimum.absorption
    if plan.clusters:
        nested = absorption.nesting(plan.clusters)[1] if absorption else 0
        return Clustered(plan.clusters, watched, nested)
    if plan.time is not None:
        return OverTime(plan.time, plan.request[plan.time] == "date", spec.lags)
    return Classical() if spec.kind == "classical" else Robust(spec.kind)


def _watched(fitted: Fitted, bread: Bread) -> tuple[int, ...]:
    """The estimated terms, but for the levels of a large category, which nobody reads."""
    if fitted.estimate.family.by_class:
        return ()
    terms = zip(fitted.sample.design.column_terms, row_lengths(bread.root[1:]), strict=True)
    small = (
        at
        for at, (term, kept) in enumerate(terms)
        if kept and width_of(term) <= 30 and not has_spline(term)
    )
    return tuple(small)[:_MOST_WATCHED]


def estimate_vcov(fitted: Fitted, spec: ErrorsSpec) -> Vcov | None:
    """None without a bread or a spare row. A sandwich takes one pass."""
    estimate, optimum, sample = fitted.estimate, fitted.optimum, fitted.sample
    if estimate.bread is None or estimate.bread.df_residual <= 0 or not estimate.bread.width:
        return None
    # Standard errors describe the minimum, so a solver that stopped short of it gets none.
    if not optimum.solution.converged and optimum.separation is None:
        return None
    covariance = covariance_for(spec, fitted, _watched(fitted, estimate.bread))
    scored, rows = fitted.scoring or (estimate, sample.rows)
    vcov = covariance.compute(scored, estimate.bread, rows)
    if optimum.likelihood is None:
        return vcov
    terms = in_raw_terms(sample.design, sample.layout.shift[:-1], optimum.likelihood.basis)
    terms[0] *= sample.design.intercept
    return replace(vcov, profile=profile(optimum.likelihood, terms, critical_value(COVERAGE, None)))
