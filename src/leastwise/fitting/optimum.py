"""The result of a search for the minimum, and `Fitted`, which adds the estimate to it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from msgspec import structs

from leastwise.design.design import Design, RandomEffects, Separated
from leastwise.design.effects import Combination
from leastwise.design.spec.model_spec import PenaltySpec, SolverSpec
from leastwise.errors import FitError
from leastwise.families import Family
from leastwise.fitting.adoption.study import Study
from leastwise.fitting.estimate import Bread, Estimate, LinearPredictor
from leastwise.fitting.optimisers.landscape import Landscape
from leastwise.fitting.random.satterthwaite import Satterthwaite
from leastwise.fitting.reductions.two_stages import Regression, Stages
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.fitting.totals import AbsorbedPath, Totals
from leastwise.numerics.arrays import Array
from leastwise.numerics.solvers.descent import Point
from leastwise.numerics.solvers.smooth import Smooth
from leastwise.numerics.solvers.solution import Path, Problem, Solution, involved
from leastwise.numerics.system import Columns
from leastwise.passes.batches import Batch, Step
from leastwise.passes.dataset import Dataset

Weigh = Callable[[Batch, Array], Array]  # each row's weight, from its batch and its eta


@dataclass(frozen=True)
class Separation:
    """Rows that are predicted perfectly, so that some coefficients have no finite best value."""

    terms: Array  # a mask of those coefficients, with the intercept first; a row for each equation
    culprits: list[int]  # terms that suffice to separate
    rows: int
    complete: bool
    examples: tuple[tuple[int, int], ...] = ()  # the part and the row of a few
    marker: Separated | None = None  # tells these rows from others, if they are to be left out
    # Combinations of [1, x - shift], one a column, that are zero in every other row. None if the
    # separation is complete, or if the rows cannot be told apart.
    null: Array | None = None
    combination: Combination | None = None  # the marker, where absorbed effects have a part in it


@dataclass(frozen=True)
class Likelihood:
    """Minus a log-likelihood, for tests that profile it. The coefficients are basis @ w."""

    function: Smooth
    basis: Array
    least: Array  # the w of the fit
    longest: float  # the longest step in w that is safe


@dataclass(frozen=True)
class Correction:
    """The way in which a logistic model's slopes were freed of the bias of short groups."""

    conditioned: int | None  # the effect that was conditioned away; None for an analytic correction
    weights: str  # their meaning, as in `effects.weighting`
    rows_each: float  # the rows, or the trials, for each degree of freedom of the effects
    deviance: float | None = None  # of the conditional likelihood
    dummies: int = 0  # the rank of the other effects, which that likelihood estimates


@dataclass(frozen=True)
class Absorption:
    """The absorbed effects of a fit, and the rows and terms that were left out for them."""

    design: Design  # with the value of each level
    singletons: int
    separated: int
    rank: int
    groups: int  # disconnected ones, of the first two effects
    explained: list[int]  # the terms that the effects explain
    partners: dict[int, Array]  # for those that they explain with other terms, as in Cholesky
    solved: bool
    squares: float  # of the target within the effects, for least squares
    # For some ways to cluster: the effects that lie within those clusters, and their rank.
    nesting: Callable[[tuple[tuple[str, ...], ...]], tuple[list[int], int]]
    correction: Correction | None = None


class Mixed(NamedTuple):
    """The random effects of a fit. Each list has an entry for each group."""

    random: tuple[RandomEffects, ...]  # with their values
    log_likelihood: float  # under REML, the restricted one
    ml_log_likelihood: float  # the greatest unrestricted one, by which models are compared
    lost: list[list[int]]  # the rank that the covariance of each block of effects lacks
    is_flat: bool  # whether other variances fit as well
    variances: list[Array]  # parts of the mean variance in a row, one for each column
    means: list[float]  # of what the effects add to the training rows


class Imputation(NamedTuple):
    """The estimates of a model with adoption(), and the counts of what they leave out."""

    study: Study
    uncompared: int  # treated rows
    undated: int  # units, which count in the average effect and not in the event study


class TwoStages(NamedTuple):
    """The regressions of a model with instruments, which the checks of those need."""

    stages: Stages
    second: Regression


class Descent(NamedTuple):
    """The account of a gradient solver's run, whole enough to be shown if it diverged."""

    solver: SolverSpec
    learning_rate: float
    batch_size: int | None
    points: list[Point]
    history: list[float]
    names: list[str]  # of the slopes
    columns: Columns
    is_squared: bool  # whether the loss is the squared error
    is_penalised: bool
    landscapes: list[Landscape]  # of this run and of one on the other scale, for two coefficients


class DivergedError(FitError):
    """The error of a descent whose loss grew."""

    descent: Descent


class Ties(NamedTuple):
    """The ways in which equal values bear on a quantile's fit."""

    share: float = 0.0  # of the rows that are tied at the fit, if they are too many for tests
    unique: bool = True  # whether the loss has no other minimum


class Scoring(NamedTuple):
    """An estimate, and the rows whose scores it gives."""

    estimate: Estimate
    rows: Dataset


class Information(NamedTuple):
    """The inverse of the information, as `Bread` holds it."""

    root: Array
    classical: Array | None = None
    # Where the scores are not those of the sample's columns, they follow from the plain estimate.
    scoring: Callable[[Estimate], Scoring] | None = None
    dispersion: float | None = None  # if it was estimated together with the coefficients
    satterthwaite: Satterthwaite | None = None


@dataclass(frozen=True, kw_only=True)
class Optimum:
    """The coefficients that minimise a family's loss on a sample, and how they were found."""

    sample: Sample  # the rows that were fitted
    family: Family  # with the parameters that were estimated beside the coefficients
    solution: Solution
    # The least-squares problem that `solution.root` belongs to; under Newton, the last one.
    problem: Problem
    precise: bool
    # The information at these working weights or, for None, at those of the last step.
    information: Callable[[Weigh | None], Information | None]
    null_anchor: Callable[[], float | Array] | None = None  # the intercept of a model of no slopes
    residual_squares: float | None = None  # from the rows, where a pass has measured them
    separation: Separation | None = None
    left_out: Separation | None = None  # separated rows that the fit was made without
    absorption: Absorption | None = None
    instruments: TwoStages | None = None
    mixed: Mixed | None = None
    imputation: Imputation | None = None
    descent: Descent | None = None
    likelihood: Likelihood | None = None  # where Wald's tests are not to be trusted
    ties: Ties = Ties()  # noqa: RUF009

    @property
    def predictor(self) -> LinearPredictor:
        """The fit to rows whose design does not yet hold the values of any absorbed effects."""
        predictor = LinearPredictor.of(self.sample.layout.shift[:-1], self.solution)
        effects = self.absorption.design.effects if self.absorption else None
        return predictor if effects is None else replace(predictor, effects=effects.values)

    @property
    def path(self) -> Path:
        """The fit as a path of one, for scoring such rows."""
        path = Path.of([self.solution])
        if self.mixed is not None:
            design = self.sample.design.alike(random=self.mixed.random)
            return AbsorbedPath(**vars(path), design=design, shift=self.predictor.shift)
        if self.absorption is None:
            return path
        values = self.predictor.effects
        assert values is not None
        return AbsorbedPath.of_effects(path, self.sample, self.absorption.design, values[:, None])

    @property
    def dependencies(self) -> list[list[int]]:
        """For each term that was left out because others explain it, all the terms involved."""
        scale = self.sample.columns.scale
        found = self.solution.dependencies | (self.absorption.partners if self.absorption else {})
        return [involved(weights[: len(scale)] * scale) for weights in found.values()]

    @property
    def rows_left_out(self) -> int:
        """The number of training rows that the fit was made without."""
        separated = self.left_out.rows if self.left_out else 0
        separated += self.imputation.uncompared if self.imputation else 0
        found = self.absorption
        return separated + (found.singletons + found.separated if found else 0)

    def of_likelihood(self, bread: Bread) -> Bread:
        """The bread, with the deviance and the rank of the likelihood that was maximised."""
        correction = self.absorption.correction if self.absorption else None
        if correction is None or correction.deviance is None:
            return bread
        return bread._replace(deviance=correction.deviance, absorbed=correction.dummies)


@dataclass(frozen=True, kw_only=True)
class Fitted(Optimum):
    """A finished fit, which is all that the later layers see. Its design can score new rows."""

    estimate: Estimate
    totals: Totals
    alpha: float | None
    penalty: PenaltySpec
    solver: SolverSpec
    reduced_scoring: Scoring | None = None  # where effects or instruments change the scores
    # What gives the rows the weights that `problem` has, if those are not the sample's own.
    reweighting: Step | None = None
    tuning: float = 0.0  # the degrees of freedom that choosing its many penalties took

    @property
    def scoring(self) -> Scoring:
        """The estimate and the rows that give the scores of the fit's estimating equations."""
        return self.reduced_scoring or Scoring(self.estimate, self.sample.rows)

    @property
    def nests_null_model(self) -> bool:
        """Whether the fall in deviance from the model with no slopes is a test of the slopes."""
        return self.absorption is None and self.instruments is None and self.mixed is None

    def smeared(self, factor: float, root_variance: float = 0.0) -> "Fitted":
        """The fit of a log or a root, with what turns its predictions into means."""
        design = self.sample.design
        target = structs.replace(design.target, smearing=factor, root_variance=root_variance)
        return replace(self, sample=self.sample.redesigned(structs.replace(design, target=target)))
