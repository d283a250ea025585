"""Fits a model for each degree, each with its own best alpha, and keeps the best of them."""

from dataclasses import dataclass, field, replace

import numpy as np

from leastwise.estimation.method import Fitted, Method
from leastwise.estimation.model_matrix import Sample
from leastwise.numerics.arrays import finite
from leastwise.selection.cross_validation import Validated, alpha_grid, choose, cross_validate
from leastwise.spec.model_spec import SplitSpec


@dataclass(frozen=True)
class Candidate:
    """The fit at one degree, and how it fared under cross-validation, if there was any."""

    degree: int
    fitted: Fitted
    validated: Validated | None
    judge: Method  # whose loss the folds were scored by
    rivals: dict[int, float | None] = field(default_factory=dict)  # the loss of each degree tried


def fit_candidate(
    method: Method, sample: Sample, spec: SplitSpec, degree: int, judge: Method | None = None
) -> Candidate:
    """Choose alpha if it was left open, and fit.

    A loss may rest on an estimate, such as theta. Losses compare only at one value of it, so the
    first candidate's `judge` serves the rest.
    """
    if method.penalty.chooses_alpha:
        alphas = alpha_grid(method, sample)
        judge = judge or method.calibrated(sample, alphas[len(alphas) // 2])
        alphas = alphas if judge is method else alpha_grid(judge, sample)
        validated = cross_validate(judge, sample, spec, alphas)
        return Candidate(degree, method.fit(sample, alphas[validated.chosen]), validated, judge)
    fitted = method.fit(sample, method.penalty.alpha)
    judge = judge or fitted.method
    if not spec.cross_validates:
        return Candidate(degree, fitted, None, judge)
    return Candidate(degree, fitted, cross_validate(judge, fitted.sample, spec, []), judge)


def best_candidate(candidates: list[Candidate], rule: str) -> Candidate:
    """By cross-validated loss, among candidates of rising degree."""
    if len(candidates) == 1:
        return candidates[0]
    outcomes = [each.validated for each in candidates if each.validated is not None]
    loss = np.array([each.loss[each.chosen] for each in outcomes])
    stderr = np.array([each.stderr[each.chosen] for each in outcomes])
    rivals = {each.degree: finite(own) for each, own in zip(candidates, loss, strict=True)}
    return replace(candidates[choose(loss, stderr, rule)], rivals=rivals)
