"""Applies a fit to new rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from leastwise.checks import check_number
from leastwise.design.encode import encode
from leastwise.design.expression import Variable, evaluate, inverse
from leastwise.design.screen import filled, inspect, unseen_levels
from leastwise.errors import DataError, UsageError
from leastwise.fitting.record import Fit
from leastwise.fitting.runner import Runner
from leastwise.numerics.arrays import Array
from leastwise.numerics.distributions import critical_value
from leastwise.solvers.families import FAMILIES
from leastwise.tables.names import Names
from leastwise.tables.table import Block, Part, Table

T = TypeVar("T")
OK = "ok"


class Interval(NamedTuple):
    level: float
    kind: str


class Scored(NamedTuple):
    values: list[Array]  # the prediction, then any lower and upper bounds
    status: Array  # indexes `reasons`, whose first is OK
    reasons: list[str]


def check_interval(fit: Fit, interval: Interval) -> None:
    check_number("interval", interval.level, 0, 1, kind="open")
    if interval.kind not in ("prediction", "confidence"):
        raise UsageError(
            f"The kind of interval is prediction or confidence, not {interval.kind!r}."
        )
    if fit.predictor.root is None:
        why = "a penalised fit has none" if fit.result.penalty != "none" else "see its findings"
        raise UsageError(f"Intervals need standard errors, which this model lacks: {why}.")


def in_own_units(fit: Fit, eta: Array) -> Array:
    mean = FAMILIES[fit.result.family].mean(eta)
    return np.array(evaluate(inverse(fit.design.target.expression)[1], lambda _: mean))


def score(fit: Fit, block: Block, interval: Interval | None = None) -> Scored:
    design, predictor = fit.design, fit.predictor
    status, reasons = np.zeros(block.size, np.int32), [OK]

    def mark(rows: Array, reason: str) -> None:
        """Each row keeps its first reason. All begin with our own word, never the user's."""
        status[rows[status[rows] == 0]] = len(reasons)
        reasons.append(reason)

    gaps, faults = inspect(block, design.transforms)
    for fault in faults:
        mark(fault.rows, f"{fault.summary}: {fault.column}" if fault.column else fault.summary)
    for name, mask in gaps.items():
        if name not in design.fills:
            mark(np.flatnonzero(mask), f"missing value: {name}")
    block = filled(block, design.fills, gaps)
    for name, mask in unseen_levels(design, block).items():
        mark(np.flatnonzero(mask), f"unseen level: {name}")
    x = encode(design, block)
    eta = predictor.level + x.dot(predictor.coef, predictor.shift)
    values = [in_own_units(fit, eta)]
    if interval is not None and predictor.root is not None:
        margin = _margin(fit, x.variances(predictor.root, predictor.shift), interval)
        values += _bounds(fit, eta, margin)
    mark(np.flatnonzero(~(np.isfinite(values[0]) & np.isfinite(eta))), "no finite value")
    for column in values:
        column[status > 0] = np.nan
    return Scored(values, status, reasons)


def _bounds(fit: Fit, eta: Array, margin: Array) -> list[Array]:
    """An end that lies past a pole of the target's transform, or outside its domain, is open."""
    lower, centre, upper = (in_own_units(fit, eta + side * margin) for side in (-1, 0, 1))
    if isinstance(fit.design.target.expression, Variable):
        return [lower, upper]
    falls = in_own_units(fit, eta + 1e-6 * margin) < in_own_units(fit, eta - 1e-6 * margin)
    lower, upper = np.where(falls, [upper, lower], [lower, upper])
    return [np.where(lower <= centre, lower, -np.inf), np.where(upper >= centre, upper, np.inf)]


def _margin(fit: Fit, variance: Array, interval: Interval) -> Array:
    result, deviation = fit.result, np.sqrt(variance)
    if interval.kind == "prediction":  # a logistic model has no residual deviation to add
        deviation = np.hypot(deviation, result.residual_sd or 0.0)
    df = result.standard_errors.df if result.standard_errors else None
    return np.asarray(critical_value(interval.level, df) * deviation)


@dataclass(frozen=True)
class Prediction:
    """Scores a table part by part; `finish` runs on the part's own thread."""

    fit: Fit
    table: Table
    interval: Interval | None = None
    stop_at_ragged_rows: bool = True

    def run(self, runner: Runner, finish: Callable[[Block, Scored], T]) -> Iterator[T]:
        forms = {each.name: each.form for each in self.fit.design.inputs}
        request, renamed = Names(self.table.names, self.table.name).request(forms)
        self.table.prepare(request)

        def work(index: int, part: Part) -> list[T]:
            results, first = [], 0
            for block in part.blocks(request):
                self._check(block, part, first)
                if block.size:
                    results.append(
                        finish(block, score(self.fit, block.renamed(renamed), self.interval))
                    )
                first += block.size
            return results

        for results in runner.scan(self.table, work, "Predicting"):
            yield from results

    def _check(self, block: Block, part: Part, first: int) -> None:
        for fault in block.faults:
            if fault.column is None and fault.summary != "totals" and self.stop_at_ragged_rows:
                raise DataError(
                    f"{part.locate(first + int(fault.rows[0]))}: {fault.detail}. "
                    "--skip-bad-rows gives such rows no prediction."
                )
