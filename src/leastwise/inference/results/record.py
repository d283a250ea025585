"""All that is known of a fitted model, as plain data. `Result` is what --json prints."""

import math
from typing import Annotated, Literal

import numpy as np
from msgspec import UNSET, Meta, UnsetType, field
from msgspec.structs import replace

from leastwise.design.design import Design, Term
from leastwise.design.priors import is_smooth
from leastwise.design.series import Series
from leastwise.errors import UsageError
from leastwise.families import Family
from leastwise.families.links import Listing
from leastwise.fitting.estimate import Estimate, Limits, LinearPredictor
from leastwise.fitting.optimisers.landscape import Landscape
from leastwise.fitting.random.satterthwaite import Satterthwaite
from leastwise.inference.results.scatter import Scatter
from leastwise.messages import Mention, option
from leastwise.records import Record, made

TABLE_FIELDS = ("coef", "std_coef", "stderr", "statistic", "p_value", "ci_low", "ci_high")


class Finding(Record, frozen=True):
    """Something to know before trusting the model. Programs rely on its `code`."""

    code: str
    columns: list[str]
    message: str


class Choice(Record, frozen=True):
    """Something that the user left open: what was chosen, why, and how to choose otherwise."""

    topic: str  # the option that would have settled it, such as "family"
    columns: list[str]
    message: str


class RowCounts(Record, frozen=True):
    """The numbers of rows. Every row that was read was used, held out or dropped."""

    read: int
    used: int
    held_out: int
    dropped: int
    excluded: int | UnsetType = UNSET  # the dropped rows that did not meet --where

    @property
    def lost(self) -> int:
        """The rows that were dropped although the user wanted them."""
        return self.dropped - (self.excluded or 0)

    @property
    def lost_share(self) -> float:
        return self.lost / (self.used + self.held_out + self.lost)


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
    df: float | UnsetType | None = UNSET  # Satterthwaite's, in a mixed model
    # exp(coef), under the one name that the family's link gives it.
    odds_ratio: float | UnsetType | None = UNSET
    rate_ratio: float | UnsetType | None = UNSET
    ratio_low: float | UnsetType | None = UNSET
    ratio_high: float | UnsetType | None = UNSET


Figures = dict[str, float | None]  # by name; None where a figure is undefined


class Metrics(Record, frozen=True):
    """The errors on the training rows, on held-out rows, and under cross-validation."""

    train: Figures
    test: Figures
    cv: Figures


class Baseline(Record, frozen=True):
    """The errors of always predicting the training rows' mean, in the target's own units."""

    mean: float | list[float]  # of several classes, the share of each
    train: Figures
    test: Figures


class SolverReport(Record, frozen=True):
    """The account of how the minimum was found, and of how many digits are correct."""

    name: str
    converged: bool
    iterations: int | None
    history: list[float]
    digits: int | None
    learning_rate: float | None
    batch_size: int | None
    precision: str  # "float64" or "double-double"
    route: str  # what was worked on, and why


class Timing(Record, frozen=True):
    """The periods and lags of HAC errors."""

    column: str | None  # None where the rows were taken in the table's order
    period: str  # in words
    periods: int
    skipped: int  # periods without a row
    lags: int
    prewhitened: bool | UnsetType = UNSET  # true where the lags were chosen from the data
    within: str | UnsetType = UNSET  # the category by which the rows were sorted first


class StandardErrors(Record, frozen=True):
    """The kind of standard errors, and the distribution that their tests use."""

    kind: str
    df: Annotated[int, Meta(ge=1)] | None  # of the t distribution; None for z
    cluster: str | None  # several columns are joined by commas
    clusters: int | None  # the fewest of any column
    ways: dict[str, int] | UnsetType = UNSET  # each column's clusters, if there are several
    time: Timing | UnsetType = UNSET
    jackknife: bool | UnsetType = UNSET  # whether clustered errors are CR3, and not CR1
    reason: str | UnsetType = UNSET  # why this kind was used
    chosen: bool | UnsetType = UNSET  # whether tests of the residuals chose the kind

    @property
    def clusters_by_column(self) -> dict[str, int]:
        return self.ways or ({self.cluster: self.clusters or 0} if self.cluster else {})


class AbsorbedEffects(Record, frozen=True):
    """The effects that were taken out, and the rows that were dropped for them."""

    levels: dict[str, int]
    rank: int
    groups: int  # the connected components of the levels of the first two effects
    singletons: int
    separated: int


class RandomBlock(Record, frozen=True):
    """Some random effects that vary together among the levels of one group."""

    group: str
    terms: list[str]
    sd: list[float]
    corr: list[list[float | None]]  # None beside a deviation of zero
    levels: int
    icc: float  # their share of the variance around the terms


class EventTime(Record, frozen=True):
    """The average effect some periods after adoption or, for a negative time, the gap before it."""

    time: int
    rows: int
    coef: float | None
    stderr: float | None
    p_value: float | None
    ci_low: float | None
    ci_high: float | None


class FirstStage(Record, frozen=True):
    """The strength of the instruments for one endogenous term."""

    name: str
    f_statistic: float | None
    p_value: float | None
    partial_r2: float | None
    conditional_f: float | None  # Sanderson and Windmeijer's, given the other endogenous terms
    terms: list[TermRow] | UnsetType = UNSET  # the instruments' coefficients


Shape = Literal["between", "outside", "all", "none"]


class ConfidenceSet(Record, frozen=True):
    """The values between `low` and `high`, or those outside them, or all, or none."""

    shape: Shape
    low: float | None = None
    high: float | None = None


class Instruments(Record, frozen=True):
    """The checks of a two-stage fit. A test has a `statistic`, its `df` and a `p_value`."""

    names: list[str]
    first_stage: list[FirstStage]
    wu_hausman: Figures | None
    sargan: Figures | None  # with more instruments than endogenous terms
    anderson_rubin: ConfidenceSet | None  # at 95%, for a single endogenous term


class Curve(Record, frozen=True):
    """A term with a spline, and the F test that it is flat."""

    name: str
    edf: float  # its effective degrees of freedom; 1 is a straight line
    statistic: float | None
    p_value: float | None
    df: int | None = None  # of the test


class Automatic(Record, frozen=True):
    """The choices of --auto, and their errors on rows that they had not seen."""

    choices: list[str]
    pairs: list[str]
    log_target: bool
    metric: str  # "rmse", in the target's own units, or the family's loss
    held_out: int
    error: float | None
    plain_error: float | None  # of the model without --auto
    baseline_error: float | None  # of always predicting the mean
    margin: float | None = None  # the half-width of a 95% interval for `error`


class Backtest(Record, frozen=True):
    """The errors of forecasts from past origins, each by a fit to the rows up to its origin."""

    origins: int
    horizon: int  # the forecasts were of 1 period ahead up to this many
    forecasts: int
    rmse: float  # in the target's own units
    naive_rmse: float  # of repeating the last value that lies whole seasons earlier
    last_rmse: float  # of repeating the last value
    season: int  # in periods; 1 if the naive forecast is just the last value
    by_horizon: list[float | None]  # the RMSE at each number of periods ahead
    given: list[str]  # the columns whose later values the forecasts were told


class Validation(Record, frozen=True):
    """The candidates that cross-validation tried, and the loss of each."""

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
    # The paths of the terms whose coefficients grow largest.
    coef: dict[str, list[float]]
    std_coef: dict[str, list[float]]


class InfluentialRow(Record, frozen=True):
    """A row's place in its source, and its influence on the fit."""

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


class Step(Record, frozen=True):
    """A table of the working that --steps shows, under the sentences that explain it."""

    text: list[str]
    columns: list[str]
    rows: list[str]
    values: list[list[float | None]]


class Result(Record, frozen=True, kw_only=True):
    """The results of a fit. docs/commands.md explains each field."""

    target: str
    rows: RowCounts
    where: str | UnsetType = UNSET  # the condition that chose the rows
    bounds: list[str] | UnsetType = UNSET  # on the coefficients, each as it can be typed
    terms: list[TermRow]
    metrics: Metrics
    own_units: Metrics | UnsetType = UNSET  # once a transform of the target is undone
    baseline: Baseline | UnsetType = UNSET
    residual_sd: float | None
    df_residual: int | None
    alpha: float | None
    solver: SolverReport
    findings: list[Finding]
    choices: list[Choice] = field(default_factory=list)
    family: str
    positive_class: str | None
    classes: tuple[str, ...] | UnsetType = UNSET  # the reference or the lowest first
    smearing: float | UnsetType = UNSET  # the factor by which a logged target gives its mean
    root_variance: float | UnsetType = UNSET  # what a root's square gains, to give its mean
    penalty: str
    l1_ratio: float | None
    degree: int
    statistics: Figures
    standard_errors: StandardErrors | None
    absorbed: AbsorbedEffects | UnsetType = UNSET
    random: list[RandomBlock] | UnsetType = UNSET
    event_study: list[EventTime] | UnsetType = UNSET
    instruments: Instruments | UnsetType = UNSET
    curves: list[Curve] | UnsetType = UNSET
    auto: Automatic | UnsetType = UNSET
    backtest: Backtest | UnsetType = UNSET
    validation: Validation | None = None
    path: PenaltyPath | None = None
    diagnostics: Diagnostics | None = None
    steps: list[Step] | UnsetType = UNSET
    notes: list[str]  # how the data was read and used


class Predictor(Record, frozen=True):
    """The saved linear predictor: eta = anchor + (x - shift) @ coef, with x as `encode` gives it.

    The variance of eta is |[1, x - shift] @ vcov_root|^2. With several equations, each has a column
    of `coef`, an entry of `anchor`, and a run of the root's rows.
    """

    shift: np.ndarray
    coef: np.ndarray
    anchor: float | list[float] = field(name="level")
    scale: Annotated[float, Meta(ge=0)]  # the square root of the dispersion
    vcov_root: np.ndarray | None = field(default=None, name="root")
    limits: Limits | UnsetType = UNSET
    satterthwaite: Satterthwaite | UnsetType = UNSET
    # Beside other errors of least squares, the classical root, which gives sums of squares.
    classical_root: np.ndarray | UnsetType = UNSET


class Ranges(Record, frozen=True):
    """The least and greatest training value of each of the design's `numeric_inputs`."""

    low: np.ndarray
    high: np.ndarray


class Centres(Record, frozen=True):
    """The mean and the standard deviation of each column of the matrix, over the training rows."""

    mean: np.ndarray
    spread: np.ndarray
    offsets: list[float] | UnsetType = UNSET  # the mean of each offset, then of each grouping
    # The unweighted mean of each numeric input whose own is not among `mean`.
    numbers: dict[str, float] | UnsetType = UNSET


class Nested(Record, frozen=True):
    """Two categories of which one settles the other, as a country does its continent."""

    inner: str
    outer: str
    levels: list[tuple[str, str]]  # each inner level and its outer one, the commonest first


class RowSummary(Record, frozen=True):
    """The Gram matrix Z'WZ for Z = [X - shift, y - shift, 1], which `update` needs.

    X has the columns of `terms`, in which every level has one, so that it serves any coding.
    """

    terms: tuple[Term, ...]
    shift: np.ndarray
    products: np.ndarray
    remainders: np.ndarray  # what rounding the products to float64 left over
    log_weights: float
    level_rows: dict[str, dict[str, int]]
    additions: list[float]  # a checksum of each table that was added, to notice a repeat
    # What the user asked for, where the design and the result do not show it.
    orders: dict[str, tuple[str, ...] | None]
    references: dict[str, str]
    by_value: list[str]
    standardize: bool
    missing: Literal["drop", "error"]
    where: str | None
    # A hash of the leading rows of each file that was added, to notice it in a later update.
    beginnings: list[Annotated[str, Meta(pattern="^[0-9a-f]{16}$")]] = field(default_factory=list)


class Fit(Record, frozen=True):
    """A fitted model, whole: all that `present` and the model file see."""

    design: Design
    family: Family
    predictor: Predictor
    result: Result
    ranges: Ranges | None = None  # None in a model of format 1
    centres: Centres | None = None  # None in a model of format 1
    summary: RowSummary | UnsetType = UNSET  # under --updatable
    scatter: Scatter | UnsetType = UNSET  # if prediction intervals are not the textbook's
    typical: dict[str, float | str] | UnsetType = UNSET  # of each input, and of any weight
    nested: list[Nested] | UnsetType = UNSET  # the finest inner column first
    labels: dict[str, str] | UnsetType = UNSET  # of the columns, from a Stata, SPSS or SAS file
    what_matters: list[str] | UnsetType = UNSET  # the summary's sentences on the main columns
    landscapes: list[Landscape] | UnsetType = UNSET  # of a descent of two coefficients
    series: Series | UnsetType = UNSET  # if the rows were one for each period and unit
    legacy: bool | UnsetType = UNSET  # as in `ReadOptions`; true if first saved in format 1 or 2
    # The parts of each message in `result` that names an option. It is set only in a model file.
    messages: list[tuple[str | Mention, ...]] | UnsetType = UNSET

    def whole(self) -> "Fit":
        """The fit with nothing `Deferred`, as everything outside the pipeline needs it."""
        design = self.design.alike(inputs=made(self.design.inputs), terms=made(self.design.terms))
        return replace(
            self, design=design, result=replace(self.result, terms=made(self.result.terms))
        )

    @property
    def listing(self) -> Listing:
        """The equation and the column of the matrix behind each of the result's terms."""
        equations = np.size(self.predictor.anchor)
        return self.family.link.listing(equations, self.design.width, self.design.intercept)

    @property
    def coefficient_names(self) -> list[str]:
        """The names of the result's terms, as the design and the link give them."""
        design = self.design
        classes = design.target.classes or ()
        return self.family.link.coefficient_names(design.names, design.intercept, classes)

    @property
    def coefficient_table(self) -> dict[str, list[float]]:
        """Each figure of the terms, with NaN where a term has none."""
        fields = list(TABLE_FIELDS)
        if (ratio := self.family.ratio) is not None:
            fields += [ratio.key, "ratio_low", "ratio_high"]
        if self.design.random:
            fields.append("df")
        figures = {name: [getattr(term, name) for term in self.result.terms] for name in fields}
        return {
            n: [v if isinstance(v, float) else math.nan for v in each]
            for n, each in figures.items()
        }

    @property
    def is_least_squares(self) -> bool:
        """Whether the coefficients minimise the squared residuals, with nothing added to those."""
        design = self.design
        result = self.result
        stages = design.random or result.instruments or result.event_study
        is_shrunken = result.penalty != "none" or any(map(is_smooth, design.terms))
        return self.family.quadratic and not (stages or is_shrunken)

    @property
    def pools_tables(self) -> bool:
        """Whether the model was fitted to several tables of one file.

        If so, new files may hold several tables too.
        """
        return any(each.code == "second-table" for each in self.result.findings)

    def check_errors(self, needed_for: str) -> None:
        """A check that the model has standard errors. `needed_for` is a plural, such as 'Tests'."""
        if self.predictor.vcov_root is None:
            raise UsageError(self.why_no_errors(needed_for))

    def why_no_errors(self, needed_for: str) -> str:
        """The message for something that needs standard errors, of a model that has none."""
        why = "see its findings"
        if self.result.auto:
            why = (
                "under "
                + option("auto", True)
                + " they would ignore the search. Write its choices as a formula, "
                "with terms such as spline(x) and month(date), and fit that"
            )
        elif self.result.penalty != "none":
            why = "a penalised fit has none"
        elif any(each.code == "separation" for each in self.result.findings):
            why = "separation leaves some terms without one. Its finding has the remedies"
        return f"{needed_for} need standard errors, which this model lacks: " + why + "."

    @property
    def estimate(self) -> Estimate:
        """The model as prediction and diagnostics take it."""
        saved = self.predictor
        anchor = np.array(saved.anchor) if isinstance(saved.anchor, list) else saved.anchor
        coef = saved.coef.reshape(len(saved.shift), *np.shape(anchor))
        predictor = LinearPredictor(saved.shift, coef, anchor, limits=saved.limits or None)
        return Estimate(self.family, predictor, saved.scale)
