"""Penalty paths for all the folds of a large table, from passes that they share.

With many rows, a fold's minimum lies next to that of the whole sample. One pass at the whole
sample's point sums each segment apart, and any fold's Newton step from there is a merge and a
solve. A step of length d leaves an error of about d^2. A fold whose step is too long for that goes
on with passes of its own.
"""

from functools import partial, reduce

import numpy as np

from leastwise.families import Family
from leastwise.fitting.deviance import PATH_INNER_TOLERANCE, Deviance, Point, StepSums, working_rows
from leastwise.fitting.estimate import LinearPredictor
from leastwise.fitting.method import Method
from leastwise.fitting.sample.model_matrix import Sample, draw_sample
from leastwise.numerics.moments import summarise_each
from leastwise.numerics.solvers import newton
from leastwise.numerics.solvers.solution import Path, Penalty, Solution
from leastwise.passes.batches import Batch
from leastwise.passes.split import Fold, merge_segments

_MANY_ROWS = 50_000
# Root mean square changes of eta. The whole sample is held closer, since the folds start from it.
_WHOLE_TOLERANCE = 1e-2
_FOLD_TOLERANCE = 3e-2

_BySegment = dict[int, StepSums]


def shares_passes(whole: Sample) -> bool:
    """Whether the rows are many, and mean the same in every fold, which imputed ones do not."""
    many = whole.columns.rows >= _MANY_ROWS
    return many and not whole.layout.wide and not whole.matrix.counts.filled


def fold_paths(
    method: Method, whole: Sample, folds: list[Fold], alphas: list[float]
) -> dict[tuple[int, ...], Path]:
    """The path of the whole sample and of each fold, by the segments that it trains on."""
    leader = _Leader(method, whole, method.penalty.on(whole.columns, alphas[0]))
    followers = [_Follower(method, draw_sample(whole.matrix, fold.training)) for fold in folds]
    here, solutions = leader.null_point(), []
    for alpha in alphas:
        leader.penalty = method.penalty.on(whole.columns, alpha)
        solution, here = leader.run(here, _WHOLE_TOLERANCE, newton.MOST_STEPS)
        solutions.append(solution)
        for follower in followers:
            follower.solve(alpha, leader.predictor, leader.by_segment)
    paths = {each.sample.segments: Path.of(each.solutions) for each in followers}
    return paths | {whole.segments: Path.of(solutions)}


class _Leader(Deviance):
    """The whole sample's objective, which keeps each segment's sums at its latest point."""

    predictor: LinearPredictor
    by_segment: _BySegment

    def __init__(self, method: Method, sample: Sample, penalty: Penalty) -> None:
        rows = sample.remembered(sample.matrix.rows(sample.segments))
        super().__init__(method, sample, rows, penalty, inner_tolerance=PATH_INNER_TOLERANCE)

    def sum_rows(self, predictor: LinearPredictor, null_eta: float | None = None) -> StepSums:
        task = partial(_sum_segments, self.family, predictor, self.precise)
        self.predictor = predictor
        self.by_segment = self.rows.reduce(task, _merge, "Cross-validating")
        return reduce(StepSums.merge, self.by_segment.values())


class _Follower:
    """One fold. Once it has needed a pass of its own, it goes on from its own points."""

    def __init__(self, method: Method, sample: Sample) -> None:
        self.method, self.sample = method, sample
        self.solutions: list[Solution] = []
        self.point: Point | None = None
        self.borrowed: LinearPredictor | None = None

    def solve(self, alpha: float, at: LinearPredictor, by_segment: _BySegment) -> None:
        penalty = self.method.penalty.on(self.sample.columns, alpha)
        rows = self.sample.rows  # to remember every fold's rows would hold K tables
        objective = Deviance(
            self.method, self.sample, rows, penalty, inner_tolerance=PATH_INNER_TOLERANCE
        )
        on_its_own = self.point is not None and self.point.predictor is not self.borrowed
        if self.point is None or not (on_its_own or self.borrowed is at):
            own = (by_segment[each] for each in self.sample.segments if each in by_segment)
            sums = reduce(StepSums.merge, own)
            self.point, self.borrowed = Point(at, sums.deviance, objective.system(sums, at)), at
        solution, self.point = objective.run(self.point, _FOLD_TOLERANCE, newton.MOST_STEPS)
        self.solutions.append(solution)


def _sum_segments(
    family: Family, predictor: LinearPredictor, precise: bool, batch: Batch
) -> _BySegment:
    deviance, target, weights = working_rows(family, predictor, batch)
    shift, by_segment = np.append(predictor.shift, 0.0), batch.rows_by_segment()
    each = summarise_each(batch.x, target, weights, shift, precise, list(by_segment.values()))
    return {
        segment: StepSums(float(deviance[rows].sum()), moments)
        for (segment, rows), moments in zip(by_segment.items(), each, strict=True)
    }


def _merge(left: _BySegment, right: _BySegment) -> _BySegment:
    return merge_segments(StepSums.merge, left, right)
