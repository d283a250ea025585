"""A comparison of the time and accuracy of every solver on one table."""

import time
from dataclasses import dataclass, field, replace
from typing import get_args

import numpy as np
from msgspec import structs

from leastwise.design.plan import Roles
from leastwise.design.spec.making import make_spec, names_classes
from leastwise.design.spec.model_spec import ModelSpec
from leastwise.design.spec.options import Options, SolverName, checked
from leastwise.errors import LeastwiseError, UsageError
from leastwise.fitting.optimum import DivergedError
from leastwise.inference.results.record import Fit
from leastwise.messages import Message
from leastwise.numerics.arrays import finite
from leastwise.numerics.factor import factorise
from leastwise.numerics.moments import Moments
from leastwise.numerics.solvers.descent import RULES
from leastwise.numerics.system import System
from leastwise.passes.execution.runner import Runner
from leastwise.pipeline.fit import fit_table
from leastwise.pipeline.series.lags import with_lags
from leastwise.tables.memory.frames import FrameTable
from leastwise.tables.table import ReadOptions, Table

MOST_RATES = 8


@dataclass(frozen=True)
class Trial:
    """One solver's result: its fit and its distance from the exact fit, or why it failed."""

    label: str  # the solver, with its rate if several are compared
    solver: str
    seconds: float
    learning_rate: float | None = None  # of a gradient solver
    history: list[float] = field(default_factory=list)  # of its loss, also if it diverged
    fit: Fit | None = None
    distance: float | None = None
    error: str | None = None


def specs_to_compare(options: Options, rates: list[float]) -> dict[str, ModelSpec]:
    """A specification for each solver by its label, the exact one first.

    Each has the options that apply to it. With several `rates`, plain descent runs at each of them
    in place of the other solvers.
    """
    if len(rates) > MOST_RATES:
        raise UsageError(
            f"compare takes up to {MOST_RATES} learning rates, so that each can be seen."
        )
    options = replace(options, learning_rate=rates[0] if rates else None)
    options = checked(options)
    if options.penalty == "lasso" or (options.penalty == "elastic-net" and options.l1_ratio != 0):
        raise UsageError("compare takes the ridge penalty only, since most solvers do.")
    if options.family == "auto" and not names_classes(options):
        options = replace(options, family="linear")  # as it is whenever a solver is named
    if len(rates) < 2:
        return {solver: make_spec(_for_solver(options, solver)) for solver in get_args(SolverName)}
    runs = {f"gd {rate:.12g}": replace(options, solver="gd", learning_rate=rate) for rate in rates}
    runs = {"auto": _for_solver(options, "auto")} | runs
    return {label: make_spec(each) for label, each in runs.items()}


def _for_solver(options: Options, solver: SolverName) -> Options:
    if solver not in RULES:
        options = replace(options, learning_rate=None, max_iter=None, tol=None, batch_size=None)
        options = replace(options, scaling=True)
    batch_size = None if solver == "sgd" else options.batch_size
    return replace(options, solver=solver, batch_size=batch_size)


def compare(table: Table, specs: dict[str, ModelSpec], runner: Runner) -> list[Trial]:
    """A trial for each specification.

    The first gives the exact answer. If that one fails, the data is at fault and the error is
    raised. Any later failure is recorded in its trial.
    """
    trials: list[Trial] = []
    for label, asked in specs.items():
        rows, spec = with_lags(table, asked, runner)
        solver = spec.solver.name
        _warm_up(spec, runner)
        start = time.perf_counter()
        try:
            outcome = fit_table(rows, spec, runner)
            fit, moments = outcome.fit, outcome.moments
        except LeastwiseError as error:
            if not trials:
                raise
            trial = Trial(label, solver, time.perf_counter() - start, error=_message_of(error))
            if isinstance(error, DivergedError):
                descent = error.descent
                trial = replace(trial, learning_rate=descent.learning_rate, history=descent.history)
            trials.append(trial)
            continue
        seconds = time.perf_counter() - start
        exact = (trials[0].fit if trials else None) or fit
        report = fit.result.solver
        trial = Trial(label, solver, seconds, report.learning_rate, report.history)
        trials.append(
            replace(trial, fit=_named(fit, solver), distance=_distance(fit, exact, moments))
        )
    return trials


def _message_of(error: LeastwiseError) -> str:
    """An error's text. `str` alone would lose the options that it names."""
    if len(error.args) == 1 and isinstance(error.args[0], Message):
        return error.args[0]
    return str(error)


def _named(fit: Fit, solver: str) -> Fit:
    """The fit under the solver name that was asked for, such as auto, and not the one it chose."""
    report = structs.replace(fit.result.solver, name=solver)
    return structs.replace(fit, result=structs.replace(fit.result, solver=report))


def _warm_up(spec: ModelSpec, runner: Runner) -> None:
    """A fit to a tiny table, which keeps imports and compilation out of the solver's time."""
    table = FrameTable(
        {"x": np.arange(4.0), "y": np.array([0.0, 1, 0, 1]) + (not spec.family.weights_are_trials)},
        ReadOptions(),
    )
    tiny = replace(
        make_spec(Options(family="linear", se="classical")),
        roles=Roles(class_target=spec.roles.class_target),
        family=spec.family,
        solver=replace(spec.solver, learning_rate=None, max_iter=1),
    )
    fit_table(table, tiny, runner)


def _distance(fit: Fit, exact: Fit, moments: Moments | None) -> float | None:
    """The largest error in a standardised coefficient, relative to the largest exact one.

    Where terms are collinear, every way of sharing their effect is equally right, so the redundant
    terms are set to zero first.
    """
    found, true = ({t.name: t.std_coef or 0.0 for t in each.result.terms} for each in (fit, exact))
    if moments is not None and any(term.coef is None for term in exact.result.terms):
        if all(term.coef is not None for term in fit.result.terms):
            found = _with_redundant_terms_at_zero(fit, moments)
    gap = max(abs(found.get(name, 0.0) - true.get(name, 0.0)) for name in found | true)
    return finite(gap / (max(map(abs, true.values())) or 1.0))


def _with_redundant_terms_at_zero(fit: Fit, moments: Moments) -> dict[str, float]:
    """Standardised coefficients that predict the same, with zeros for the terms Cholesky drops."""
    system = System.of(moments, fit.design.intercept)
    coef = fit.predictor.coef
    for term, weights in factorise(system).dependencies.items():
        coef = coef - coef[term] * weights
    standardised = coef * system.columns.sample_scale * system.columns.varies[:-1]
    return dict(zip(fit.design.names, standardised.tolist(), strict=True))
