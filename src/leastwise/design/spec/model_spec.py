"""A model's specification: what to fit, in parts, so that each layer sees only its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from leastwise.design.design import Design
from leastwise.design.plan import Roles
from leastwise.design.series import Series
from leastwise.design.spec.bounds import Bound, box_of
from leastwise.design.spec.options import (
    ErrorsName,
    MissingPolicy,
    PenaltyName,
    RuleName,
    SolverName,
    SplitName,
)
from leastwise.families import Family
from leastwise.numerics.solvers.descent import RULES
from leastwise.numerics.solvers.solution import Box, Penalty
from leastwise.numerics.system import Columns
from leastwise.tables.table import ReadOptions


@dataclass(frozen=True)
class RowSpec:
    """The treatment of rows with a gap, and of malformed ones."""

    missing: MissingPolicy = "drop"
    skip_bad_rows: bool = False
    seeks_totals: bool = True
    min_count: int | None = None
    where: str | None = None
    # For some rows of a table: by column, the only values that may be missing-value codes.
    codes: Mapping[str, frozenset[float]] | None = None

    @property
    def tolerant(self) -> "RowSpec":
        """The treatment that passes over every row which this one might refuse."""
        return replace(self, missing="drop", skip_bad_rows=True, seeks_totals=False)

    @property
    def fills(self) -> bool:
        return self.missing in ("impute", "mark")


@dataclass(frozen=True)
class PenaltySpec:
    """alpha * (l1_ratio |w|_1 + (1 - l1_ratio) / 2 |w|^2), beside half the mean deviance."""

    kind: PenaltyName = "none"
    alpha: float | None = None  # None leaves it to cross-validation
    l1_ratio: float = 0.0
    standardize: bool = True
    bounds: tuple[Bound, ...] = ()
    smoothing: np.ndarray | None = None  # each term's own ridge, once REML has chosen it
    shrinks_all: bool = False  # whether it does so for every term, as under --auto

    @property
    def present(self) -> bool:
        return self.kind != "none"

    @property
    def chooses_alpha(self) -> bool:
        return self.present and self.alpha is None

    def scale(self, columns: Columns) -> np.ndarray:
        """The unit in which each coefficient is penalised."""
        return columns.scale if self.standardize else np.ones(columns.width)

    def box(self, design: Design) -> Box | None:
        """The bounds on each coefficient of a design; None if there are none."""
        return box_of(self.bounds, design) if self.bounds else None

    def on(self, design: Design, columns: Columns, alphas: Sequence[float | None]) -> list[Penalty]:
        """The penalty at each alpha, as solvers take it: beside a sum over rows, not a mean."""
        scale = self.scale(columns)
        box = self.box(design)
        strengths = ((alpha or 0.0) * columns.weight for alpha in alphas)
        return [
            Penalty(scale, each * self.l1_ratio, each * (1 - self.l1_ratio), self.smoothing, box)
            for each in strengths
        ]


@dataclass(frozen=True)
class SolverSpec:
    """The way to find the minimum. None leaves a setting to the solver."""

    name: SolverName = "auto"
    learning_rate: float | None = None
    max_iter: int | None = None
    tol: float | None = None
    batch_size: int | None = None
    seed: int = 0
    # Whether redundant terms share their effect and separated rows stay in, as in scikit-learn.
    minimum_norm: bool = False
    scaling: bool = True  # whether descent works on z-scores
    sandwich: bool = False  # whether robust errors follow, which need X'X however wide it is
    continuable: bool = False  # more rows will come, and nothing is known of their condition
    ml: bool = False  # whether variances are by maximum likelihood, and not by REML

    def stopping(self, tolerance: float, most_steps: int) -> tuple[float, int]:
        """The tolerance and the most steps: the user's where given, and otherwise these."""
        return tolerance if self.tol is None else self.tol, self.max_iter or most_steps

    @property
    def by_gradient(self) -> bool:
        return self.name in RULES

    @property
    def by_cholesky(self) -> bool:
        return self.name in ("auto", "cholesky")


@dataclass(frozen=True)
class SplitSpec:
    """The hold-out and the cross-validation.

    Rows are dealt at random under "auto", until `choices.split` puts another scheme in its place:
    "groups" keeps groups whole, "serial" deals the rows in order, and "runs" deals runs of them.
    """

    test_size: float = 0.0
    folds: int = 0  # none for leave-one-out, which has a closed form
    folds_given: bool = False  # a default number of folds gives way in a small table
    leave_one_out: bool = False
    scheme: Literal[SplitName, "groups", "serial", "runs"] = "random"
    time: str | None = None  # what gives "serial" its order, if the table does not
    run: int = 1  # the rows in each of the "runs"
    reason: str = ""  # why the scheme was chosen
    set_aside: float = 0.0  # the share of the rows, among those held out, that nothing may see
    is_trial: bool = False  # whether only the error on the held-out rows is wanted
    rule: RuleName = "min"
    seed: int = 0

    @property
    def ordered(self) -> bool:
        return self.scheme == "ordered"

    @property
    def deals_rows(self) -> bool:
        return bool(self.test_size or self.folds)

    @property
    def cross_validates(self) -> bool:
        return self.folds > 0 or self.leave_one_out


@dataclass(frozen=True)
class ErrorsSpec:
    """The kind of standard errors. The columns that it needs are among the roles."""

    kind: ErrorsName = "classical"  # with columns to cluster by, "hc1" is CR1 and "hc3" is CR3
    lags: int | None = None


@dataclass(frozen=True)
class ModelSpec:
    """All that the user asked for, checked. `make_spec` builds it."""

    reading: ReadOptions
    roles: Roles
    rows: RowSpec
    degrees: tuple[int, ...]
    family: Family
    positive_class: object
    classes: tuple[object, ...] | None  # in the order that the user gave
    penalty: PenaltySpec
    solver: SolverSpec
    split: SplitSpec
    errors: ErrorsSpec
    diagnose: bool
    diagnosed_rows: int = 0  # up to which the residuals are checked unasked
    family_open: bool = False  # whether a target of two classes makes the family logistic
    auto: bool = False
    updatable: bool = False
    steps: bool = False
    series: Series | None = None  # of a formula with lags, once the table has them
    allowed: frozenset[str] = frozenset()  # the codes of the stops that the fit goes past
    samples_rows: bool = False  # whether to draw rows for prediction intervals and typical values
    keeps_sample: bool = False  # whether to hand back a sample of rows, for the summary's sentences

    @property
    def reads_again(self) -> bool:
        """Whether passes are sure to follow the one that sums the rows."""
        sandwich = self.solver.sandwich
        iterates = not self.family.quadratic or self.solver.by_gradient
        asked = self.diagnose or self.updatable or self.steps or self.split.leave_one_out
        transformed = "(" in (self.roles.formula or "").partition("~")[0]
        return sandwich or iterates or asked or transformed
