"""Newton's method with step-halving, for any smooth loss and any penalty.

Near a point, the loss is a weighted least-squares problem. Its minimum is the next point.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from leastwise.numerics.arrays import Array
from leastwise.solvers.solution import Penalty, Problem, Solution

MOST_STEPS = 200
# The root mean square change of the linear predictor below which a step counts as none.
TOLERANCE = 1e-9


class Expansion(NamedTuple):
    """The summed loss at a point, and the least-squares problem that matches it there."""

    coef: Array
    level: float
    loss: float
    problem: Problem


@dataclass(frozen=True)
class Newton:
    expand: Callable[[Array, float], Expansion]
    minimise: Callable[[Expansion, Penalty], Solution]
    rows: Problem  # the same rows under their own weights, to measure steps by
    # Asked when steps stay long but gain nothing: is the minimum at infinity?
    runs_away: Callable[[Expansion], bool]
    watch: Callable[[int, float], None]

    def run(
        self, here: Expansion, penalty: Penalty, tolerance: float, most_steps: int
    ) -> tuple[Solution, Expansion]:
        """The solution, and the last expansion, which can start a fit with another penalty."""
        weight = self.rows.columns.weight
        history, converged, last_length = [here.loss / weight], False, math.inf
        for steps in range(1, most_steps + 1):
            solution = self.minimise(here, penalty)
            step = solution.coef.hi - here.coef, float(solution.level.hi) - here.level
            length = math.sqrt(_squared_change(self.rows, *step) / weight)
            # Short steps shrink quadratically; once they do not, only rounding is left.
            if converged := length <= tolerance or last_length / 2 < length < 1e-6:
                break
            gain = _squared_change(here.problem, *step) * self.rows.columns.rows / weight
            if gain < 1e-8 and length > 1e-6 and penalty.absent and self.runs_away(here):
                break
            if (better := self._search(here, step, penalty)) is None:
                break
            here, last_length = better, length
            history.append(here.loss / weight)
            self.watch(steps, history[-1])
        remaining = abs(step[0] * self.rows.columns.scale).max(initial=0.0)
        solution = replace(
            solution,
            name="newton",
            error=float(remaining + solution.error),
            converged=converged and solution.converged,
            iterations=steps,
            history=history,
        )
        return solution, here

    def _search(
        self, here: Expansion, step: tuple[Array, float], penalty: Penalty
    ) -> Expansion | None:
        ceiling = (here.loss + penalty.value(here.coef)) * (1 + 1e-11)
        for halvings in range(40):
            share = 0.5**halvings
            there = self.expand(here.coef + share * step[0], here.level + share * step[1])
            if there.loss + penalty.value(there.coef) <= ceiling:
                return there
        return None


def _squared_change(problem: Problem, coef: Array, level: float) -> float:
    """The weighted sum of (level + (x - shift) @ coef)^2."""
    columns = problem.columns
    return (
        problem.explained(coef) + columns.weight * float(level + columns.offset.hi[:-1] @ coef) ** 2
    )
