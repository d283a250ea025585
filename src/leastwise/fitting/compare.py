"""Every solver on one table."""

import time
from dataclasses import dataclass, replace

import numpy as np

from leastwise.errors import LeastwiseError, UsageError
from leastwise.fitting.fit import fit_table
from leastwise.fitting.options import CHOICES, Options, checked
from leastwise.fitting.record import Fit, finite
from leastwise.fitting.runner import Runner
from leastwise.solvers.rules import RULES
from leastwise.tables.memory.frames import FrameTable
from leastwise.tables.table import ReadOptions, Table


@dataclass(frozen=True)
class Trial:
    solver: str
    seconds: float
    fit: Fit | None = None
    distance: float | None = None
    error: str | None = None


def for_solver(options: Options, solver: str) -> Options:
    """The options that apply to this solver, checked."""
    if options.l1_share:
        raise UsageError("compare takes the ridge penalty only, since most solvers do.")
    if solver not in RULES:
        options = replace(options, learning_rate=None, max_iter=None, tol=None, batch_size=None)
    batch_size = None if solver == "sgd" else options.batch_size
    return checked(replace(options, solver=solver, batch_size=batch_size))


def compare(table: Table, options: Options, runner: Runner, reading: ReadOptions) -> list[Trial]:
    """The first trial is the exact answer. If that fails, the data is at fault, and it raises."""
    trials: list[Trial] = []
    for solver in CHOICES["solver"]:
        own = for_solver(options, solver)
        _warm_up(own, runner)
        start = time.perf_counter()
        try:
            fit = fit_table(table, own, runner, reading.na_values).fit
        except LeastwiseError as error:
            if not trials:
                raise
            trials.append(Trial(solver, time.perf_counter() - start, error=str(error)))
            continue
        seconds = time.perf_counter() - start
        fit.result.solver.name = solver
        exact = (trials[0].fit if trials else None) or fit
        trials.append(Trial(solver, seconds, fit, _distance(fit, exact)))
    return trials


def _warm_up(options: Options, runner: Runner) -> None:
    """Import and compile on a tiny table, so that the time shown is the solver's own."""
    table = FrameTable({"x": np.arange(4.0), "y": np.array([0.0, 1, 0, 1])}, ReadOptions())
    tiny = Options(family=options.family, solver=options.solver, batch_size=options.batch_size)
    fit_table(table, replace(tiny, max_iter=1), runner)


def _distance(fit: Fit, exact: Fit) -> float | None:
    own, true = ({t.name: t.std_coef or 0.0 for t in each.result.terms} for each in (fit, exact))
    gap = max(abs(own.get(name, 0.0) - true.get(name, 0.0)) for name in own | true)
    return finite(gap / (max(map(abs, true.values())) or 1.0))
