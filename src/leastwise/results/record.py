"""All that is known of a fitted model, as plain data. `Result` is what --json prints."""

from typing import Annotated

import numpy as np
from msgspec import UNSET, Meta, UnsetType, field

from leastwise.design.design import Design
from leastwise.estimation.estimate import Estimate, LinearPredictor
from leastwise.families import Family
from leastwise.records import Record


class Finding(Record, frozen=True):
    """Something to know before trusting the model. Programs rely on its `code`."""

    code: str
    columns: list[str]
    message: str


class RowCounts(Record, frozen=True):
    """Every row that was read was used, held out or dropped."""

    read: int
    used: int
    held_out: int
    dropped: int


class TermRow(Record, frozen=True, gc=False):
    """One line of the table of coefficients. A term that was left out has no `coef`."""

    name: str
    coef: float | None
    std_coef: float | None
    stderr: float | None
    statistic: float | None
    p_value: float | None
    ci_low: float | None
    ci_high: float | None
    # exp(coef), under the one name that the family's link gives it.
    odds_ratio: float | UnsetType | None = UNSET
    rate_ratio: float | UnsetType | None = UNSET


Figures = dict[str, float | None]  # by name; None where a figure is undefined


class Metrics(Record, frozen=True):
    """The errors on the training rows, on held-out rows, and under cross-validation."""

    train: Figures
    test: Figures
    cv: Figures


class SolverReport(Record, frozen=True):
    """How the minimum was found, and how many digits of the coefficients hold."""

    name: str
    converged: bool
    iterations: int | None
    history: list[float]
    digits: int | None
    learning_rate: float | None
    batch_size: int | None
    precision: str  # "float64" or "double-double"
    route: str  # what was worked on, and why


class StandardErrors(Record, frozen=True):
    """The kind of standard errors, and the distribution that their tests use."""

    kind: str
    df: Annotated[int, Meta(ge=1)] | None  # of the t distribution; None for z
    cluster: str | None
    clusters: int | None


class Validation(Record, frozen=True):
    """What cross-validation tried, and how each candidate fared."""

    scheme: str
    rule: str
    # The loss and its standard error at each alpha tried; one entry where none was chosen.
    alphas: list[float]
    loss: list[float | None]
    stderr: list[float | None]
    degrees: dict[int, float | None]  # the loss of each degree tried


class PenaltyPath(Record, frozen=True):
    """The coefficients at each alpha that cross-validation tried."""

    alphas: list[float]
    nonzero: list[int]
    # For the terms that reach the largest size.
    coef: dict[str, list[float]]
    std_coef: dict[str, list[float]]


class InfluentialRow(Record, frozen=True):
    """Where a row is in its source, and how hard it pulls the fit."""

    source: str
    unit: str
    number: int
    cooks_distance: float | None
    leverage: float | None
    residual: float | None


class Diagnostics(Record, frozen=True):
    """The measurements and tests of the residuals."""

    mae: float | None
    tests: dict[str, Figures]
    vif: Figures
    influential: list[InfluentialRow]


class Result(Record, frozen=True, kw_only=True):
    """What a fit found. docs/commands.md explains each field."""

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
    statistics: Figures
    standard_errors: StandardErrors | None
    validation: Validation | None = None
    path: PenaltyPath | None = None
    diagnostics: Diagnostics | None = None
    notes: list[str]  # how the data was read and used


class Predictor(Record, frozen=True):
    """eta = anchor + (x - shift) @ coef, with x as `encode` gives it.

    The variance of eta is |[1, x - shift] @ vcov_root|^2.
    """

    shift: np.ndarray
    coef: np.ndarray
    anchor: float = field(name="level")
    scale: Annotated[float, Meta(ge=0)]  # the square root of the dispersion
    vcov_root: np.ndarray | None = field(default=None, name="root")


class Ranges(Record, frozen=True):
    """The least and greatest training value of each of the design's `numeric_inputs`."""

    low: np.ndarray
    high: np.ndarray


class Fit(Record, frozen=True):
    """A fitted model, whole: all that `present` and the model file see."""

    design: Design
    family: Family
    predictor: Predictor
    result: Result
    ranges: Ranges | None = None  # a model of format 1 has none

    @property
    def estimate(self) -> Estimate:
        """The model as prediction and diagnostics take it."""
        saved = self.predictor
        predictor = LinearPredictor(saved.shift, saved.coef, saved.anchor)
        return Estimate(self.family, predictor, saved.scale)
