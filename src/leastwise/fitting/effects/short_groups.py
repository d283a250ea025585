"""The correction of a logistic model's slopes for the bias of effects that have few rows each.

With T rows in a level, the slopes of maximum likelihood are about 1 / (T - 1) too large. One
effect is conditioned away, which is exact. Several get the analytic correction, which leaves a
bias of order 1 / T^2. Where T is too small for that and the other effects have few levels, as in a
short panel with period effects, the largest is conditioned away and the others are estimated.
Then the effects are fitted again, so that each level's predictions sum to its successes.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leastwise.families import Family
from leastwise.fitting.effects.analytic import adjusted_estimate
from leastwise.fitting.effects.conditional import Conditional, Strata
from leastwise.fitting.effects.conditional_scores import conditional_estimate
from leastwise.fitting.effects.rank import Graph
from leastwise.fitting.effects.weighting import Weighting, weighting_of
from leastwise.fitting.effects.within import Solve, State, Within
from leastwise.fitting.estimate import Estimate
from leastwise.fitting.optimum import Correction
from leastwise.fitting.solve import Solver
from leastwise.numerics.arrays import Array
from leastwise.numerics.solvers import newton

_SHORT_GROUPS = 10  # rows in a level, below which the analytic correction leaves too much
_MOST_DUMMIES = 100
_MILD = 0.25  # of the slopes, up to which one step is correction enough
_MOST_ADJUSTMENTS = 100
_ADJUSTED_TOLERANCE = 1e-8
_TOLERANCE = 1e-11  # for the conditional likelihood's step, as a root mean square change of eta


class Corrected(NamedTuple):
    """The last solve at the corrected slopes, their scores, and what was done."""

    last: Solve
    scores: Estimate
    correction: Correction


@dataclass(frozen=True)
class Corrector:
    """The correction of one fit, whose maximum likelihood is `plain`."""

    family: Family
    solver: Solver
    within: Within
    plain: Solve
    refit: Callable[[State | None], Solve]  # the best effects for a state's slopes, or for none

    def corrected(self, graph: Graph) -> Corrected:
        """The slopes without their bias: conditional where that serves, and else analytic."""
        sizes = self.within.sizes
        sample = self.within.sample
        added = _added_ranks(graph, sizes)
        effect = int(np.argmax(sizes))
        others = tuple(at for at in range(len(sizes)) if at != effect and added[at])
        weighting = weighting_of(
            sample.rows_for_iterating, self.family, self.plain.state(), effect, sizes
        )
        trials = self._trials(weighting)
        # The analytic correction leaves about 1 / T^2, and an error is about 1 / sqrt(trials).
        is_short = trials / sizes[effect] < max(_SHORT_GROUPS, trials**0.25)
        exact = not others and weighting.meaning in ("trials", "levels")
        dummies = sum(sizes[at] for at in others)
        # The dummies bring a bias of their own, of about their number over the square root of the
        # trials, in standard errors.
        few_dummies = dummies <= _MOST_DUMMIES and dummies**2 <= trials
        if exact or (is_short and few_dummies and weighting.meaning != "shares"):
            return self._conditional(effect, others, weighting, int(added.sum()) - sizes[effect])
        return self._analytic(weighting, np.repeat(added / sizes, sizes))

    def _conditional(
        self, effect: int, others: tuple[int, ...], weighting: Weighting, dummy_rank: int
    ) -> Corrected:
        within = self.within
        rows = within.sample.rows_for_iterating
        basis = self.plain.solution.root
        assert basis is not None
        strata = Strata(self.family, within.sizes, effect, others, weighting, basis)
        objective = Conditional(strata, rows, self.solver.penalty.smoothing)
        # The start is the plain fit, less about its bias.
        state = self.plain.state()
        start = objective.at(
            replace(state, coef=state.coef * (1 - strata.count / self._trials(weighting)))
        )
        run = newton.minimise(
            objective, start, *self.solver.spec.stopping(_TOLERANCE, newton.MOST_STEPS)
        )
        move = run.step.move
        last = _with_step_left(self._refitted(run.point.state), move.coef, run.converged)
        solution = replace(last.solution, root=move.root)
        each = self._trials(weighting) / (strata.count + dummy_rank)
        correction = Correction(effect, weighting.meaning, each, run.point.deviance, dummy_rank)
        scores = conditional_estimate(run.point, move, rows)
        return Corrected(replace(last, solution=solution), scores, correction)

    def _trials(self, weighting: Weighting) -> float:
        columns = self.within.sample.columns
        return columns.weight if weighting.meaning == "trials" else columns.rows

    def _analytic(self, weighting: Weighting, freedom: Array) -> Corrected:
        """One step from the plain fit. A long step overshoots, so the score is solved instead."""
        state = self.plain.state()
        step = self._adjusted_step(self.plain, weighting, freedom)
        share = freedom.sum() / self._trials(weighting)
        system = self.plain.system
        is_mild = system.explained(step) <= _MILD**2 * max(system.explained(state.coef), 4.0)
        if is_mild and share < _MILD / 2:
            last = self._refitted(replace(state, coef=state.coef + step))
        else:
            last = self._solved(weighting, freedom, 1 / (1 + share))
        rows = self.within.sample.rows_for_iterating
        scores = adjusted_estimate(self.family, last.state(), rows, weighting.meaning, freedom)
        # A share varies less than one trial does, so its row is worth an unknown number of them.
        each = math.inf if weighting.meaning == "shares" else float(1 / share)
        return Corrected(last, scores, Correction(None, weighting.meaning, each))

    def _solved(self, weighting: Weighting, freedom: Array, damping: float) -> Solve:
        """The root of the adjusted score, by damped steps from slopes of zero."""
        last = self._refitted(None)
        before = np.zeros(len(last.start.coef))
        for _ in range(_MOST_ADJUSTMENTS):
            step = self._adjusted_step(last, weighting, freedom)
            squares = last.system.explained
            length = math.sqrt(max(squares(step), 0.0) / last.system.columns.weight)
            if length < _ADJUSTED_TOLERANCE or not last.solution.converged:
                break
            turns_back = squares(step + before) < squares(step - before)
            if turns_back and 4 * squares(step) > squares(before):
                damping /= 2
            before = step
            state = last.state()
            last = self._refitted(replace(state, coef=state.coef + damping * step))
        return _with_step_left(last, step, length < _ADJUSTED_TOLERANCE)

    def _adjusted_step(self, last: Solve, weighting: Weighting, freedom: Array) -> Array:
        rows = self.within.sample.rows_for_iterating
        state = last.state()
        root = last.solution.root
        assert root is not None
        estimate = adjusted_estimate(self.family, state, rows, weighting.meaning, freedom)
        score = rows.sum(estimate.summed_score, "Correcting the bias")
        if (smoothing := self.solver.penalty.smoothing) is not None:
            score = score - smoothing * state.coef
        return np.asarray(root @ (root.T @ score))

    def _refitted(self, state: State | None) -> Solve:
        """The `refit` of a state, with the plain fit's account of how it converged."""
        plain = self.plain.solution
        last = self.refit(state)
        solution = replace(
            last.solution,
            error=plain.error,
            dependencies=plain.dependencies,
            iterations=plain.iterations,
            history=plain.history,
        )
        return replace(last, solution=solution)


def _with_step_left(last: Solve, step: Array, converged: bool) -> Solve:
    """The solve, with an error that counts the step in the slopes which was not taken."""
    left = float(np.abs(step * last.system.columns.scale).max())
    solution = last.solution
    solution = replace(
        solution, error=solution.error + 2 * left, converged=solution.converged and converged
    )
    return replace(last, solution=solution)


def _added_ranks(graph: Graph, sizes: list[int]) -> Array:
    """What each effect adds to the rank of those that have more levels."""
    order = np.argsort(-np.array(sizes), kind="stable").tolist()
    ranks = [graph.rank(sorted(order[: count + 1])) for count in range(len(order))]
    added = np.zeros(len(sizes))
    added[order] = np.maximum(np.diff([0, *ranks]), 0)
    return added
