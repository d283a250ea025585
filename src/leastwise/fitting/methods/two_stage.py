"""Two-stage least squares: y on the terms as the instruments predict them.

The instruments are more columns of one double-double summary, from which both stages come. The
residuals are those of the terms as they are, and the scores those of the predicted terms.
"""

from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from leastwise.design.design import Design
from leastwise.errors import DataError, counted, listing
from leastwise.fitting.effects.method import AbsorbingMethod
from leastwise.fitting.method import Fitted, Scoring
from leastwise.fitting.methods.least_squares import LeastSquares
from leastwise.fitting.optimum import Optimum
from leastwise.fitting.sample.model_matrix import Sample, draw_sample, read_matrix
from leastwise.fitting.sample.planner import Needs, plan_layout
from leastwise.fitting.stages import Regression, Stages
from leastwise.numerics.arrays import EPSILON, Array, row_lengths
from leastwise.numerics.factor import factorise
from leastwise.numerics.system import System
from leastwise.passes.learning import with_instruments
from leastwise.passes.model_frame import ModelFrame


@dataclass(frozen=True, kw_only=True)
class TwoStageFit(Fitted):
    """With what the checks of the instruments need."""

    stages: Stages
    second: Regression


class TwoStage(LeastSquares):
    """For a linear model whose plan has endogenous terms."""

    def needs(self) -> Needs:
        return Needs(summary=True, precision=True)

    def check_size(self, frame: ModelFrame, design: Design) -> None:
        if design.effects is not None:
            AbsorbingMethod(self.family, self.penalty, self.solver).check_size(frame, design)
        super().check_size(frame, design)

    def fit(self, sample: Sample, alpha: float | None) -> Fitted:
        frame, design = sample.matrix.frame, sample.design
        wide, first = with_instruments(frame, design, self.check_size)
        whole = draw_sample(read_matrix(*plan_layout(frame, wide, self.needs())))
        exogenous = np.array([term in first for term in wide.column_terms], bool)
        if design.effects is not None:
            return self._within_effects(sample, whole, exogenous)
        stages = _stages(whole, whole.system, whole.columns.usable, exogenous, len(design.names))
        second = _second_stage(stages, sample, sample.system)
        optimum = Optimum(second.solution, second.system, precise=True)
        totals = self.training_totals(sample, optimum)
        estimate = self.estimate(sample, optimum, totals)
        fitted = self.for_new_rows(Fitted(estimate, sample, optimum, totals, None, self))
        return _with_scores(fitted, stages, second)

    def _within_effects(self, sample: Sample, whole: Sample, exogenous: Array) -> Fitted:
        method = AbsorbingMethod(self.family, self.penalty, self.solver)
        absorbed, width = method.absorb(whole), sample.columns.width
        whole, last, own = absorbed.sample, absorbed.last, [*range(width), -1]
        design = structs.replace(sample.design, effects=whole.design.effects)
        layout = replace(sample.layout, design=design, shift=whole.layout.shift[own])
        sample, state = draw_sample(read_matrix(sample.matrix.frame, layout)), last.state()
        stages = replace(_stages(whole, last.system, last.varies, exogenous, width), effects=state)
        second = _second_stage(stages, sample, last.system.combined(stages.columns(own)))
        last = replace(
            last,
            system=second.system,
            solution=second.solution,
            residual_squares=stages.squares(second.residual),
        )
        fitted = method.fitted(absorbed, sample, replace(state, coef=-second.residual[:-1]), last)
        return _with_scores(replace(fitted, method=self), stages, second)


def _stages(whole: Sample, system: System, usable: Array, exogenous: Array, width: int) -> Stages:
    """`exogenous` masks the columns of a first stage, and the first `width` are the terms."""
    is_term, names = np.arange(len(usable)) < width, whole.design.names
    in_first = factorise(system, among=usable & exogenous).kept
    in_second = factorise(system, among=usable & is_term).kept
    endogenous = np.flatnonzero(in_second & ~exogenous).tolist()
    instruments = np.flatnonzero(in_first & ~is_term).tolist()
    if not endogenous:
        lost = listing([names[at] for at in np.flatnonzero(~exogenous)]) or "each endogenous term"
        raise DataError(f"The other terms and any effects explain all of {lost}.")
    if len(instruments) < len(endogenous):
        idle = [names[at] for at in np.flatnonzero(~in_first & ~is_term)]
        why = f" The other terms and any effects explain all of {listing(idle)}." if idle else ""
        raise DataError(
            f"There are too few instruments: {len(instruments)} for "
            f"{counted(len(endogenous), 'endogenous term')}. Each needs one that is not itself a "
            f"term of the model.{why}"
        )
    kept = np.flatnonzero(in_second & exogenous).tolist()
    return Stages(system, whole.rows, None, usable, kept, endogenous, instruments)


def _second_stage(stages: Stages, sample: Sample, plain: System) -> Regression:
    """`plain` is the system of the terms as they are, whose means the fit passes through."""
    width, predicted = sample.columns.width, stages.predicted()
    terms = stages.columns(list(range(width)))
    regressors = terms * np.isin(np.arange(width), stages.exogenous)
    regressors[:, stages.endogenous] = predicted
    [y] = stages.columns([-1]).T
    _, system, solution, _ = stages.regress(y, regressors)
    moved = np.sqrt(np.abs(np.diag(system.gram.hi) / np.diag(plain.gram.hi)))[stages.endogenous]
    if not solution.kept[stages.endogenous].all() or moved.min() < 1e-13 or solution.root is None:
        raise _not_identified(sample.design, stages)
    columns = replace(plain.columns, spread=system.columns.spread)
    # The first stages' coefficients were rounded to float64.
    reach = row_lengths(solution.root * plain.columns.scale[:, None]).max() ** 2 * columns.weight
    size = np.linalg.norm(np.append(solution.coef.hi, 1.0) * plain.columns.spread)
    solution = replace(
        solution,
        name="two-stage",
        anchor=plain.columns.anchor(solution.coef),
        error=float(solution.error / moved.min() + 4 * EPSILON * reach * size),
        dependencies=factorise(plain, among=stages.varies[:width]).dependencies,
    )
    residual = y - terms @ solution.coef.hi
    return Regression(regressors, replace(system, columns=columns), solution, residual)


def _not_identified(design: Design, stages: Stages) -> DataError:
    names = listing([design.names[at] for at in stages.endogenous])
    return DataError(
        f"The instruments do not move {names} apart from the other terms, so the model is not "
        "identified. Add an instrument."
    )


def _with_scores(fitted: Fitted, stages: Stages, second: Regression) -> TwoStageFit:
    bread = fitted.estimate.bread
    assert bread is not None
    scores = stages.estimate(second, bread)
    estimate = replace(fitted.estimate, bread=scores.bread)
    fitted = replace(fitted, estimate=estimate, scoring=Scoring(scores, stages.rows))
    return TwoStageFit(**vars(fitted), stages=stages, second=second)
