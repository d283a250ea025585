"""Findings about standard errors that are missing, or that cannot be taken at their word."""

from collections.abc import Iterator

import numpy as np

from leastwise.design.design import INTERCEPT
from leastwise.errors import listing
from leastwise.estimation.method import Fitted
from leastwise.inference.coefficients import vanished_errors
from leastwise.inference.covariance import Vcov
from leastwise.results.record import Finding

_FEW_CLUSTERS = 30


def error_findings(fitted: Fitted, vcov: Vcov | None, penalised: bool) -> Iterator[Finding]:
    """What limits the standard errors, or why a model that should have them has none."""
    columns = fitted.sample.columns
    if vcov is None:
        if fitted.sample.layout.wide and not penalised and columns.width < columns.rows:
            yield Finding(
                "no-standard-errors",
                [],
                f"With {columns.width:,} terms the fit is iterative: it has no standard errors, "
                "and redundant columns share their weight without being named.",
            )
        return
    errors = vcov.errors
    if errors.cluster and errors.clusters and errors.clusters < _FEW_CLUSTERS:
        yield Finding(
            "few-clusters",
            [errors.cluster],
            f"{errors.cluster} has only {errors.clusters} clusters. With fewer than "
            f"{_FEW_CLUSTERS}, clustered standard errors tend to be too small, so read borderline "
            "p-values with caution.",
        )
    if vcov.lone_rows:
        yield Finding(
            "influential",
            [],
            f"Rows that alone decide a coefficient (leverage 1): {vcov.lone_rows:,}. "
            f"{errors.kind.upper()} is undefined for them and counts them as exact, so those "
            "coefficients' errors are too small. Join rare levels.",
        )
    if errors.kind == "classical" and not fitted.estimate.family.estimates_dispersion:
        yield from _weights_as_counts(fitted)
    yield from _vanished(fitted, vcov)


def _weights_as_counts(fitted: Fitted) -> Iterator[Finding]:
    weights, columns = fitted.sample.design.weights, fitted.sample.columns
    if weights and not 0.9 < (average := columns.weight / columns.rows) < 1.1:
        yield Finding(
            "weights-as-counts",
            [weights],
            f"The standard errors take {weights} to count observations, {average:.3g} a row on "
            "average. If it holds sampling or importance weights, use --se hc1.",
        )


def _vanished(fitted: Fitted, vcov: Vcov) -> Iterator[Finding]:
    design = fitted.sample.design
    if len(terms := np.flatnonzero(vanished_errors(fitted.sample, vcov))):
        names = [INTERCEPT, *design.names]
        unit = "row" if vcov.errors.cluster is None else "cluster"
        yield Finding(
            "no-standard-errors",
            design.sources([int(term) - 1 for term in terms if term]),
            f"There is no standard error for {listing([names[term] for term in terms])}: the "
            f"model fits the {unit}s concerned exactly, which leaves nothing to estimate one from.",
        )
