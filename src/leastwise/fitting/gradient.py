"""Runs a gradient solver on a sample, and refuses to return a run that diverged."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from leastwise.errors import FitError
from leastwise.fitting.deck import open_deck
from leastwise.fitting.direct import beside
from leastwise.fitting.estimate import Estimate
from leastwise.fitting.study import Sample
from leastwise.fitting.surface import Surface
from leastwise.numerics.arrays import Array
from leastwise.numerics.doubled import Doubled
from leastwise.solvers import svd
from leastwise.solvers.descent import Advance, State, descend, full_batch
from leastwise.solvers.rules import RULES
from leastwise.solvers.schedule import Schedule, safe_schedule, stable_limit
from leastwise.solvers.solution import Penalty

_FULL_BATCH_TOLERANCE, _STOCHASTIC_TOLERANCE = 1e-8, 1e-3
_FULL_BATCH_ITERATIONS = 20_000
_STOCHASTIC_ROWS = 20_000_000  # visited in all, which sets the default number of epochs
_ROWS_A_CALL = 1 << 18  # Ctrl-C is heard between calls of the kernel


@contextmanager
def _stepper(surface: Surface, batch: int | None) -> Iterator[Advance]:
    options = surface.sample.study.options
    rule = RULES[options.solver]
    if batch is None:
        yield full_batch(rule)
        return
    from leastwise.solvers.stochastic import epoch_kernel

    kernel = epoch_kernel(rule, surface.family.slope)
    scaling = surface.centre, surface.unit, surface.ridge, float(surface.intercept)
    stride = batch * max(_ROWS_A_CALL // batch, 1)
    with open_deck(surface.sample, options.seed) as deck:

        def advance(state: State, gradient: Array, plan: Schedule) -> None:
            memory = state.w, state.first, state.second
            rates = float(plan.rate), plan.decay, plan.hold, plan.momentum, plan.guard
            for pile, order in deck.epoch():
                for start in range(0, len(order), stride):
                    rows = order[start : start + stride]
                    state.steps = kernel(pile, rows, scaling, memory, state.steps, batch, rates)

        yield advance


def fit_by_gradient(sample: Sample, penalty: Penalty, exact: Estimate) -> Estimate:
    """`exact` is the answer to measure this one against; the descent never sees it."""
    options, columns = sample.study.options, sample.columns
    batch = 1 if options.solver == "sgd" else options.batch_size
    batch = None if batch is None else min(int(batch), columns.rows)
    surface = Surface(sample, penalty)
    land = surface.landscape(stochastic=batch is not None)
    safe = safe_schedule(options.solver, land, batch)
    schedule = safe if options.learning_rate is None else Schedule(options.learning_rate)
    if options.learning_rate is not None and batch is None and surface.family.squared_error:
        if schedule.rate >= stable_limit(options.solver, land, schedule.momentum):
            raise _diverged(options.solver, schedule, safe)
    if batch is None:
        tolerance, most = _FULL_BATCH_TOLERANCE, _FULL_BATCH_ITERATIONS
    else:
        tolerance = _STOCHASTIC_TOLERANCE
        most = int(np.clip(_STOCHASTIC_ROWS // columns.rows, 30, 5000))
    state, watch = State.zero(columns.width + 1), sample.rows.runner.monitor.descending
    stopping = options.tol or tolerance, options.tol != 0, options.max_iter or most
    with _stepper(surface, batch) as advance:
        outcome = descend(surface.read, advance, state, schedule, *stopping, watch)
    history = outcome.history
    worse = history[-1] > history[0] * (1 + 1e-9 if batch is None else 2)
    if outcome.diverged or (worse and options.learning_rate is not None):
        raise _diverged(options.solver, schedule, safe)
    coef = state.w[:-1] * surface.unit
    # Descent from zero never moves along a dependency, so it finds the shortest answer.
    target = svd.shortest(sample.system, Penalty(columns.scale), exact.solution)
    solution = replace(
        beside(target, columns, options.solver, coef),
        level=Doubled(state.w[-1]) - float(columns.offset.hi[:-1] @ coef),
        converged=outcome.converged,
        iterations=len(history) - 1,
        history=history,
    )
    return replace(exact, solution=solution, learning_rate=schedule.rate, batch_size=batch)


def _diverged(solver: str, used: Schedule, safe: Schedule) -> FitError:
    rate = safe.rate if safe.rate < used.rate else used.rate / 10
    return FitError(
        f"--solver {solver} diverged: at a learning rate of {used.rate:g} the loss grows. "
        f"Use --learning-rate {0.9 * rate:.2g}, or leave the option out to have a safe rate "
        "and schedule computed."
    )
