"""Penalty paths for all the folds of a large table, from passes that they share.

With many rows, a fold's minimum lies next to that of the whole sample. One pass at the whole
sample's point sums each segment apart, and any fold's Newton step from there is a merge and a
solve. A step of length d leaves an error of about d^2. A fold whose step is too long for that goes
on with passes of its own.
"""

from dataclasses import replace
from functools import partial

from leastwise.families import Family
from leastwise.fitting.accumulate import Accumulated, accumulate
from leastwise.fitting.estimate import LinearPredictor
from leastwise.fitting.fitter import Fitter
from leastwise.fitting.loop import PATH_SOLVE_TOLERANCE, Loop
from leastwise.fitting.reductions.intercept import Intercept, step_rows
from leastwise.fitting.reductions.reduction import Point
from leastwise.fitting.sample.model_matrix import Sample, draw_sample
from leastwise.numerics.solvers.solution import Path, Solution
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.passes.split import Fold

_MANY_ROWS = 50_000
# Root mean square changes of eta. The whole sample is held closer, since the folds start from it.
_WHOLE_TOLERANCE = 1e-2
_FOLD_TOLERANCE = 3e-2


def shares_passes(fitter: Fitter, whole: Sample) -> bool:
    """Whether the rows are many, and mean the same in every fold, which imputed ones do not."""
    if fitter.reduction is not Intercept or fitter.family.quadratic:
        return False
    many = whole.columns.rows >= _MANY_ROWS
    return many and not whole.layout.wide and not whole.matrix.counts.filled


def fold_paths(
    fitter: Fitter, whole: Sample, folds: list[Fold], alphas: list[float]
) -> dict[tuple[int, ...], Path]:
    """The path of the whole sample and of each fold, by the segments that it trains on."""
    leader = _Leader(fitter, whole)
    followers = [_Follower(fitter, draw_sample(whole.matrix, fold.training)) for fold in folds]
    loop = Loop(fitter.family, leader, fitter.solver_for(whole, alphas[0]), seeks_separation=False)
    leader.point = loop.null_point()
    for alpha in alphas:
        leader.advance(alpha, _WHOLE_TOLERANCE)
        for follower in followers:
            follower.follow(alpha, leader)
    return {each.sample.segments: Path.of(each.solutions) for each in (*followers, leader)}


class _Walker(Intercept):
    """A sample's reduction, with its place on the path and its solutions so far."""

    point: Point

    def __init__(self, fitter: Fitter, sample: Sample, rows: Dataset) -> None:
        super().__init__(sample, fitter.family, fitter.penalty)
        self.fitter = fitter
        self.solutions: list[Solution] = []
        self._rows = rows

    @property
    def rows(self) -> Dataset:
        return self._rows

    def advance(self, alpha: float, tolerance: float) -> None:
        """The steps from the present point to the minimum at this alpha."""
        solver = replace(self.fitter.solver_for(self.sample, alpha), tolerance=PATH_SOLVE_TOLERANCE)
        loop = Loop(self.fitter.family, self, solver, seeks_separation=False)
        run = loop.run(self.point, tolerance)
        self.point = run.point
        self.solutions.append(run.solution)


class _Leader(_Walker):
    """The whole sample, which keeps each segment's sums at the point of its latest pass."""

    latest: LinearPredictor
    sums: Accumulated

    def __init__(self, fitter: Fitter, sample: Sample) -> None:
        super().__init__(fitter, sample, sample.remembered(sample.matrix.rows(sample.segments)))

    def sum_rows(self, family: Family, predictor: LinearPredictor) -> Accumulated:
        local = partial(step_rows, family, predictor, self.precise)
        keys = Batch.rows_by_segment
        self.latest = predictor
        self.sums = accumulate(
            self.rows, local, predictor.shift, self.precise, "Cross-validating", keys
        )
        return self.sums


class _Follower(_Walker):
    """One fold. Once it has needed a pass of its own, it goes on from its own points."""

    def __init__(self, fitter: Fitter, sample: Sample) -> None:
        super().__init__(fitter, sample, sample.rows)  # to remember them would hold K tables
        self._borrowed: LinearPredictor | None = None

    def follow(self, alpha: float, leader: _Leader) -> None:
        """The steps to the minimum at this alpha, from the leader's sums where those serve."""
        is_independent = self._borrowed is not None and self.point.state is not self._borrowed
        if not is_independent and self._borrowed is not leader.latest:
            sums = leader.sums.total(self.sample.segments)
            self.point = self.point_of(self.fitter.family, leader.latest, sums)
            self._borrowed = leader.latest
        self.advance(alpha, _FOLD_TOLERANCE)
