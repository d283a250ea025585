"""The reduction of a panel whose units adopt a treatment at different times.

A two-way fit compares late adopters with early ones that are already treated, which is biased if
the effect changes with time. Here the effects and the terms are fitted to the untreated rows alone,
and the treatment's coefficient is the mean of what they leave of the treated rows.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import structs

from leastwise import limits
from leastwise.design.spec.model_spec import PenaltySpec
from leastwise.errors import DataError, counted, listing, quoted
from leastwise.families import Family
from leastwise.fitting.adoption.imputation import (
    FirstStep,
    estimands_of,
    event_times,
    untreated_rows,
)
from leastwise.fitting.adoption.residuals import residuals_of
from leastwise.fitting.adoption.study import Study
from leastwise.fitting.adoption.timing import NEVER, Panel, Timing, period_ranks, timing_of
from leastwise.fitting.effects.within import Slopes, Within
from leastwise.fitting.estimate import Estimate
from leastwise.fitting.optimum import Imputation, Information, Optimum, Scoring, Weigh
from leastwise.fitting.reductions.effects import AbsorbedEffects
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.fitting.solve import Solver
from leastwise.messages import option
from leastwise.numerics.doubled import Doubled


class StaggeredAdoption(AbsorbedEffects):
    """A reduction for least squares alone. Its sample has only rows that can be compared."""

    def __init__(self, sample: Sample, family: Family, penalty: PenaltySpec) -> None:
        super().__init__(sample, family, penalty)
        adoption = sample.matrix.frame.plan.adoption
        assert adoption is not None
        self._adoption = adoption
        self._uncompared = 0
        while True:
            self._panel = panel = self._panel_of_sample()
            self._timing = timing = self._checked(timing_of(panel, self.rows))
            before = self.sample
            assert before.design.effects is not None
            kept = {adoption.unit: timing.last >= 0, adoption.period: timing.compared[panel.ranks]}
            mask = np.concatenate([kept[each.name] for each in before.design.effects.each])
            if mask.all():
                break
            effects = before.design.effects.keeping(mask)
            design = structs.replace(before.design, effects=effects)
            self.sample = before.summed_again(replace(before.layout, design=design))
            self._uncompared += before.columns.rows - self.sample.columns.rows
            self._prepare(family, effects)

    def _panel_of_sample(self) -> Panel:
        design = self.sample.design
        assert design.effects is not None
        period = [each.name for each in design.effects.each].index(self._adoption.period)
        ranks = period_ranks(self.sample.rows.table, design.effects.each[period])
        if ranks is None:
            raise DataError(
                f"The periods of {quoted(self._adoption.period)} are text, so their order is not "
                "known. Give them as numbers or dates. If the periods are the other effect, name "
                "that one with " + option("time") + "."
            )
        limits.ADOPTION_PERIODS.check(len(ranks), f"Column {quoted(self._adoption.period)}")
        column = design.names.index(self._adoption.term)
        each = design.effects.each
        return Panel(column, each[1 - period], each[period], ranks, design.effects)

    def _checked(self, timing: Timing) -> Timing:
        """The timing, after a check that the treatment is adopted once, and can be compared."""
        term, unit, period, _ = self._adoption
        if not timing.is_binary:
            raise DataError(
                f"{term} takes a column that is 1 in the treated rows and 0 in the others. If "
                f"it has the period of adoption, write a comparison, as in adoption({period} >= "
                "start), where a unit that never adopts has a start after the last period."
            )
        if len(reverting := timing.reverting):
            example = self._panel.units.levels.names[reverting[0]].as_py()
            raise DataError(
                f"{term} needs a unit to stay treated once it is, but "
                f"{counted(len(reverting), 'level')} of {unit}, such as {quoted(example)}, "
                f"went back over {period}. Leave out those rows with "
                + option("where")
                + f". If the periods are {unit}, name that with "
                + option("time")
                + "."
            )
        if not len(timing.starts) or not timing.compared.any():
            raise DataError(
                f"{term} has no treated row to compare: one needs an untreated row in its own "
                f"{unit}, and another in its own {period}. Its column must be 1 only from a unit's "
                "adoption on, and not in all the rows of a unit that ever adopts."
            )
        return timing

    def least_squares(self, family: Family, solver: Solver) -> Optimum:
        sample = self.sample
        panel = self._panel
        two_way = self.settled(solver)
        others = self.among & (np.arange(len(self.among)) != panel.column)
        within = Within(sample)
        origin = within.origin(sample.layout.shift[-1])
        first = within.settle(origin, partial(untreated_rows, panel), Slopes(solver, others))
        lost = two_way.solution.kept & others & ~first.solution.kept
        if lost.any() or not two_way.solution.kept[panel.column]:
            names = listing([sample.design.names[at] for at in np.flatnonzero(lost)])
            raise DataError(
                f"The untreated rows alone do not tell the effect of {names or 'some other term'}, "
                f"so {self._adoption.term} cannot be told from it. Leave that term out. For the "
                "effect within some groups, fit each with " + option("by") + "."
            )
        times = event_times(self._timing, panel.period_count)
        limits.LEVEL_BYTES.check(8 * len(times) * len(origin.shares), "The event study")
        undated = self._timing.undated
        dated = (self._timing.first < NEVER) & ~undated
        step = FirstStep(panel, self._timing.first, dated, times, first.state())
        assert first.solution.root is not None
        estimands = estimands_of(step, within, first.solution.root @ first.solution.root.T)
        if not estimands.converged:
            raise DataError(
                f"No chain of untreated rows links some treated rows' {self._adoption.unit} to "
                f"their {self._adoption.period}, so their effects are not known. Fit each linked "
                "set by itself, with " + option("where") + "."
            )
        residuals = residuals_of(step, sample.rows, sample.matrix.frame.plan.clusters)
        study = Study.of(estimands, residuals, self.rows)
        coef = study.coefficients().values
        last = replace(
            two_way,
            solution=replace(two_way.solution, name="imputation", coef=Doubled(coef)),
            residual_squares=first.residual_squares + study.squares,
            converged=two_way.converged and first.converged,
        )
        optimum = self.optimum_at(family, solver, sample, replace(step.state, coef=coef), last)
        assert optimum.absorption is not None
        return replace(
            optimum,
            absorption=replace(optimum.absorption, squares=math.nan),
            information=partial(self._of_study, study),
            imputation=Imputation(study, self._uncompared, int(undated.sum())),
        )

    def _of_study(self, study: Study, weigh: Weigh | None) -> Information:
        coefficients = study.coefficients()

        def scoring(plain: Estimate) -> Scoring:
            return Scoring(study.estimate(coefficients, plain), self.sample.rows)

        return Information(study.root(coefficients), scoring=scoring)
