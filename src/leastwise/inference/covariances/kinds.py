"""The set-up of each kind of standard errors for a fit, and the covariance that results."""

from dataclasses import replace

from leastwise.design.design import has_spline, width_of
from leastwise.fitting.estimate import Bread
from leastwise.fitting.optimum import Fitted
from leastwise.inference.coefficients import COVERAGE, in_raw_terms
from leastwise.inference.covariances.clustered import Clustered
from leastwise.inference.covariances.covariance import Classical, Covariance, Vcov
from leastwise.inference.covariances.hac import OverTime
from leastwise.inference.covariances.jackknife import Jackknife
from leastwise.inference.profile import profile
from leastwise.numerics.arrays import row_lengths
from leastwise.numerics.distributions import critical_value

_MOST_WATCHED = 60


def clustered(fitted: Fitted, *ways: tuple[str, ...]) -> Clustered:
    """CR1 errors, clustered in each of these ways: by a column, or by the combinations of some."""
    absorption = fitted.absorption
    nested = absorption.nesting(ways)[1] if absorption else 0
    return Clustered(ways, watched_terms(fitted), nested)


def jackknife(fitted: Fitted, columns: tuple[str, ...]) -> Jackknife:
    """CR3 errors, clustered by the combinations of these columns."""
    absorption = fitted.absorption
    return Jackknife(columns, tuple(absorption.nesting((columns,))[0]) if absorption else ())


def over_time(fitted: Fitted, column: str | None, lags: int | None = None) -> OverTime:
    """HAC errors in the order of `column`, or of the table if that is None.

    The model need not use the column.
    """
    request = fitted.sample.matrix.frame.plan.request
    return OverTime(column, column is not None and request.get(column, "date") == "date", lags)


def watched_terms(fitted: Fitted) -> tuple[int, ...]:
    """The terms whose effective number of clusters is computed.

    They are the first estimated terms, without splines and the levels of large categories.
    """
    bread = fitted.estimate.bread
    if bread is None or fitted.estimate.family.by_class:
        return ()
    terms = zip(fitted.sample.design.column_terms, row_lengths(bread.root[1:]), strict=True)
    small = (
        at
        for at, (term, kept) in enumerate(terms)
        if kept and width_of(term) <= 30 and not has_spline(term)
    )
    return tuple(small)[:_MOST_WATCHED]


def bread_for_errors(fitted: Fitted) -> Bread | None:
    """The fit's bread, or None if the fit can have no standard errors of any kind."""
    bread = fitted.estimate.bread
    if bread is None or not bread.width:
        return None
    if bread.df_residual <= 0 and fitted.estimate.family.estimates_dispersion:
        return None
    # Standard errors describe the minimum, so a solver that stopped short of it gets none.
    stopped_short = not fitted.solution.converged and fitted.separation is None
    return None if stopped_short else bread


def estimate_vcov(fitted: Fitted, covariance: Covariance) -> Vcov | None:
    """The covariance of the coefficients, or None if the fit has no standard errors.

    A sandwich takes one pass, and needs at least one residual degree of freedom.
    """
    bread = bread_for_errors(fitted)
    if bread is None or (bread.df_residual <= 0 and not isinstance(covariance, Classical)):
        return None
    sample = fitted.sample
    likelihood = fitted.likelihood
    scored, rows = fitted.scoring
    vcov = covariance.compute(scored, bread, rows)
    if likelihood is None:
        return vcov
    terms = in_raw_terms(sample.design, sample.layout.shift[:-1], likelihood.basis)
    terms[0] *= sample.design.intercept
    return replace(vcov, profile=profile(likelihood, terms, critical_value(COVERAGE, None)))
