"""Runs a gradient solver on a sample, and refuses to return a run that diverged."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from leastwise.errors import FitError, UsageError
from leastwise.estimation.direct import beside
from leastwise.estimation.loss_functions import LossFunction
from leastwise.estimation.optimum import Optimum
from leastwise.numerics.arrays import Array
from leastwise.numerics.doubled import Doubled
from leastwise.passes.shuffling import shuffling
from leastwise.solvers import svd
from leastwise.solvers.descent import Advance, State, Stopping, descend, full_batch
from leastwise.solvers.rules import RULES
from leastwise.solvers.schedule import Schedule, safe_schedule, stable_limit
from leastwise.solvers.solution import Penalty
from leastwise.spec.model_spec import SolverSpec

_FULL_BATCH_TOLERANCE, _STOCHASTIC_TOLERANCE = 1e-8, 1e-3
_FULL_BATCH_ITERATIONS = 20_000
_STOCHASTIC_ROWS = 20_000_000  # visited in all, which sets the default number of epochs
_ROWS_A_CALL = 1 << 18  # Ctrl-C is heard between calls of the kernel


def descend_from_zero(solver: SolverSpec, loss: LossFunction, exact: Optimum) -> Optimum:
    """`exact` is the answer to measure this one against; the descent never sees it."""
    sample, columns = loss.sample, loss.sample.columns
    batch = 1 if solver.name == "sgd" else solver.batch_size
    batch = None if batch is None else min(int(batch), columns.rows)
    schedule, safe = _schedules(solver, loss, batch)
    state, stopping = State.zero(columns.width + 1), _stopping(solver, batch, columns.rows)
    with _stepper(solver, loss, batch) as advance:
        watch = sample.rows.runner.monitor.descending
        trace = descend(loss.evaluate, advance, state, schedule, stopping, watch)
    history = trace.history
    worse = history[-1] > history[0] * (1 + 1e-9 if batch is None else 2)
    if trace.diverged or (worse and solver.learning_rate is not None):
        raise _diverged(solver.name, schedule, safe)
    coef = state.w[:-1] * loss.unit
    # Descent from zero never moves along a dependency, so it finds the shortest answer.
    target = svd.shortest(sample.system, Penalty(columns.scale), exact.solution)
    centre = columns.offset.hi[:-1] if solver.scaling else -columns.shift[:-1]  # less the shift
    solution = replace(
        beside(target, columns, solver.name, coef),
        anchor=Doubled(state.w[-1]) - float(centre @ coef),
        converged=trace.converged,
        iterations=len(history) - 1,
        history=history,
    )
    return replace(
        exact, solution=solution, learning_rate=schedule.rate, batch_size=batch, points=trace.points
    )


def _schedules(
    solver: SolverSpec, loss: LossFunction, batch: int | None
) -> tuple[Schedule, Schedule]:
    """The schedule to use, and the safe one. A rate that must diverge is refused at once."""
    curvature = loss.curvature(stochastic=batch is not None)
    safe = safe_schedule(solver.name, curvature, batch)
    if solver.learning_rate is None:
        return safe, safe
    given = Schedule(solver.learning_rate)
    if batch is None and loss.constant_curvature:
        if given.rate >= stable_limit(solver.name, curvature, given.momentum):
            raise _diverged(solver.name, given, safe)
    return given, safe


def _stopping(solver: SolverSpec, batch: int | None, rows: int) -> Stopping:
    if batch is None:
        tolerance, most = _FULL_BATCH_TOLERANCE, _FULL_BATCH_ITERATIONS
    else:
        tolerance, most = _STOCHASTIC_TOLERANCE, int(np.clip(_STOCHASTIC_ROWS // rows, 30, 5000))
    return Stopping(solver.tol or tolerance, solver.max_iter or most, early=solver.tol != 0)


@contextmanager
def _stepper(solver: SolverSpec, loss: LossFunction, batch: int | None) -> Iterator[Advance]:
    rule = RULES[solver.name]
    if batch is None:
        yield full_batch(rule)
        return
    if loss.sample.design.offsets and not loss.family.link.additive:
        raise UsageError("Steps on batches of rows take no offset. Use --solver auto.")
    from leastwise.solvers.stochastic import epoch_kernel

    kernel = epoch_kernel(rule, loss.family.row_gradient)
    scaling = loss.centre, loss.unit, loss.ridge, float(loss.intercept)
    stride = batch * max(_ROWS_A_CALL // batch, 1)
    with shuffling(loss.sample.rows, loss.sample.columns, solver.seed) as shuffled:

        def advance(state: State, gradient: Array, plan: Schedule) -> None:
            memory = state.w, state.first, state.second
            rates = float(plan.rate), plan.decay, plan.hold, plan.momentum, plan.guard
            for pile, order in shuffled.epoch():
                for start in range(0, len(order), stride):
                    rows = order[start : start + stride]
                    state.steps = kernel(pile, rows, scaling, memory, state.steps, batch, rates)

        yield advance


def _diverged(solver: str, used: Schedule, safe: Schedule) -> FitError:
    rate = safe.rate if safe.rate < used.rate else used.rate / 10
    return FitError(
        f"--solver {solver} diverged: at a learning rate of {used.rate:g} the loss grows. "
        f"Use --learning-rate {0.9 * rate:.2g}, or leave the option out to have a safe rate "
        "and schedule computed."
    )
