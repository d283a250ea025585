"""All that is known of a fitted model, as plain data. `Result` is what --json prints."""

import math
from typing import Annotated, Any

import numpy as np
from msgspec import UNSET, Meta, Struct, UnsetType

from leastwise.design.design import Design


def finite(value: Any) -> float | None:
    """What is undefined is None."""
    return float(value) if value is not None and math.isfinite(value) else None


class Finding(Struct, frozen=True):
    code: str
    columns: list[str]
    message: str


class RowCounts(Struct):
    read: int
    used: int
    held_out: int
    dropped: int


class TermRow(Struct, gc=False):
    name: str
    coef: float | None
    std_coef: float | None
    stderr: float | None
    statistic: float | None
    p_value: float | None
    ci_low: float | None
    ci_high: float | None
    odds_ratio: float | UnsetType | None = UNSET


Scores = dict[str, float | None]


class Metrics(Struct):
    train: Scores
    test: Scores
    cv: Scores


class SolverReport(Struct):
    name: str
    converged: bool
    iterations: int | None
    history: list[float]
    digits: int | None
    learning_rate: float | None
    batch_size: int | None
    precision: str  # "float64" or "double-double"
    route: str  # what was worked on, and why


class StandardErrors(Struct):
    kind: str
    df: Annotated[int, Meta(ge=1)] | None  # of the t distribution; None for z
    cluster: str | None
    clusters: int | None


class Validation(Struct):
    scheme: str
    rule: str
    # The loss and its standard error at each alpha tried; one entry where none was chosen.
    alphas: list[float]
    loss: list[float | None]
    stderr: list[float | None]
    degrees: dict[int, float | None]  # the loss of each degree tried


class PenaltyPath(Struct):
    alphas: list[float]
    nonzero: list[int]
    # For the terms that reach the largest size.
    coef: dict[str, list[float]]
    std_coef: dict[str, list[float]]


class InfluentialRow(Struct):
    source: str
    unit: str
    number: int
    cooks_distance: float | None
    leverage: float | None
    residual: float | None


class Diagnostics(Struct):
    mae: float | None
    tests: dict[str, Scores]
    vif: Scores
    influential: list[InfluentialRow]


class Result(Struct, kw_only=True):
    target: str
    rows: RowCounts
    terms: list[TermRow]
    metrics: Metrics
    residual_sd: float | None
    df_residual: int | None
    alpha: float | None
    solver: SolverReport
    findings: list[Finding]
    family: str
    positive_class: str | None
    penalty: str
    l1_ratio: float | None
    degree: int
    statistics: Scores
    standard_errors: StandardErrors | None
    validation: Validation | None = None
    path: PenaltyPath | None = None
    diagnostics: Diagnostics | None = None
    notes: list[str]  # how the data was read and used


class Predictor(Struct):
    """eta = level + (x - shift) @ coef, with x as `encode` gives it.

    The variance of eta is |[1, x - shift] @ root|^2.
    """

    shift: np.ndarray
    coef: np.ndarray
    level: float
    root: np.ndarray | None = None


class Fit(Struct):
    design: Design
    predictor: Predictor
    result: Result
