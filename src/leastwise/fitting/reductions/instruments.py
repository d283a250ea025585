"""The reduction of a model with instruments: two-stage least squares.

With Z the instruments and the exogenous terms, each term is replaced by its projection
Z (Z'WZ)^-1 Z'WX, and y is fitted to those. The instruments are more columns of one double-double
Gram matrix, from which any absorbed effects are eliminated first. The residuals are those of the
terms as they are, and the scores those of the projected terms. See Wooldridge (2010), Econometric
Analysis of Cross Section and Panel Data, chapter 5.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import structs

from leastwise.design.design import Design
from leastwise.design.spec.model_spec import PenaltySpec, SolverSpec
from leastwise.errors import DataError, counted, listing
from leastwise.families import Family
from leastwise.fitting.estimate import Estimate
from leastwise.fitting.optimum import Information, Optimum, Scoring, TwoStages, Weigh
from leastwise.fitting.reductions.effects import AbsorbedEffects
from leastwise.fitting.reductions.intercept import Intercept
from leastwise.fitting.reductions.two_stages import Regression, Stages
from leastwise.fitting.sample.model_matrix import Sample, draw_sample, read_matrix
from leastwise.fitting.sample.planner import Needs, check_layout, plan_layout
from leastwise.fitting.solve import Solver
from leastwise.numerics.arrays import EPSILON, Array, row_lengths
from leastwise.numerics.factor import factorise
from leastwise.numerics.solvers.solution import Penalty
from leastwise.numerics.system import System
from leastwise.passes.learning import with_instruments
from leastwise.passes.model_frame import ModelFrame

_NEEDS = Needs(gram=True, precision=True)


class Instruments(Intercept):
    """A reduction for least squares alone, which therefore takes one step."""

    chooses_precision = True

    @classmethod
    def needs(cls, family: Family, penalty: PenaltySpec, solver: SolverSpec) -> Needs:
        return _NEEDS

    @classmethod
    def check_size(
        cls, frame: ModelFrame, design: Design, penalty: PenaltySpec, needs: Needs
    ) -> None:
        if design.effects is not None:
            AbsorbedEffects.check_size(frame, design, penalty, needs)
        check_layout(frame, design, needs)

    def least_squares(self, family: Family, solver: Solver) -> Optimum:
        sample = self.sample
        frame = sample.matrix.frame
        check_size = partial(self.check_size, penalty=PenaltySpec(), needs=_NEEDS)
        wide, first = with_instruments(frame, sample.design, check_size)
        frame, layout = plan_layout(frame, wide, _NEEDS)
        matrix = read_matrix(frame, replace(layout, fills=sample.layout.fills))
        whole = draw_sample(matrix, sample.segments)
        exogenous = np.array([term in first for term in wide.column_terms], bool)
        if wide.effects is not None:
            return self._within_effects(family, whole, exogenous)
        stages = _stages(whole, whole.system, whole.columns.usable, exogenous, sample.columns.width)
        second = _second_stage(stages, sample, sample.system)
        return Optimum(
            sample=sample,
            family=family,
            solution=second.solution,
            problem=second.system,
            precise=True,
            information=partial(_information, stages, second),
            instruments=TwoStages(stages, second),
        )

    def _within_effects(self, family: Family, whole: Sample, exogenous: Array) -> Optimum:
        effects = AbsorbedEffects(whole, family, PenaltySpec())
        whole = effects.sample
        solver = Solver(SolverSpec(), whole.design, Penalty(whole.columns.scale))
        last = effects.settled(solver)
        state = last.state()
        width = self.sample.columns.width
        terms = [*range(width), -1]
        design = structs.replace(self.sample.design, effects=whole.design.effects)
        layout = replace(self.sample.layout, design=design, shift=whole.layout.shift[terms])
        sample = self.sample.summed_again(layout)
        stages = replace(_stages(whole, last.system, last.varies, exogenous, width), effects=state)
        second = _second_stage(stages, sample, last.system.combined(stages.columns(terms)))
        last = replace(
            last,
            system=second.system,
            solution=second.solution,
            residual_squares=stages.squares(second.residual),
        )
        state = replace(state, coef=-second.residual[:-1])
        return replace(
            effects.optimum_at(family, solver, sample, state, last),
            information=partial(_information, stages, second),
            instruments=TwoStages(stages, second),
        )


def _information(stages: Stages, second: Regression, weigh: Weigh | None) -> Information:
    def scoring(plain: Estimate) -> Scoring:
        assert plain.bread is not None
        return Scoring(stages.estimate(second, plain.bread), stages.rows)

    assert second.solution.root is not None
    return Information(second.system.columns.basis(second.solution.root), scoring=scoring)


def _stages(whole: Sample, system: System, usable: Array, exogenous: Array, width: int) -> Stages:
    """The stages of columns whose first `width` are the terms. First stages use `exogenous`."""
    is_term = np.arange(len(usable)) < width
    names = whole.design.names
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
    """The fit of y to the projected terms. It passes through the means of the `plain` ones."""
    width = sample.columns.width
    predicted = stages.predicted()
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
