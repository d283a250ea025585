"""Applies a fit to new rows."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from leastwise.checks import check_number
from leastwise.design.design import Design, undoing
from leastwise.design.encode import encode, with_effects
from leastwise.design.expression import Variable, of_predictor
from leastwise.design.screen import inspect, ready, unseen_levels
from leastwise.errors import DataError, UsageError
from leastwise.families.family import Uncertainty
from leastwise.numerics.arrays import Array
from leastwise.numerics.matrix import Matrix
from leastwise.passes.extremes import bounds_of
from leastwise.passes.runner import Runner
from leastwise.results.record import Fit
from leastwise.tables.names import Names
from leastwise.tables.table import Block, Part, Table

T = TypeVar("T")
OK = "ok"
_MARGIN = 0.25  # of the training range, by which a value may pass either end of it

# What to do about rows outside the training range.
Outside = Literal["ignore", "count", "withhold"]


class Interval(NamedTuple):
    """Bounds for a new row ("prediction") or for the mean ("confidence"), with their coverage."""

    coverage: float
    kind: str


class Scored(NamedTuple):
    """The predictions for a block, and why any row has none."""

    # The prediction, then any lower and upper bounds. Several classes have a column each.
    values: list[Array]
    status: Array  # indexes `reasons`, whose first is OK
    reasons: list[str]
    outside: Counter[str | None]  # predicted rows outside each column's range; under None, any's
    eta: Array
    held: int  # the predicted rows that a model's limits held back


def check_interval(fit: Fit, interval: Interval) -> None:
    """Refuse an interval that makes no sense, or that this model cannot give."""
    check_number("interval", interval.coverage, 0, 1, kind="open")
    if interval.kind not in ("prediction", "confidence"):
        raise UsageError(
            f"The kind of interval is prediction or confidence, not {interval.kind!r}."
        )
    if fit.design.effects is not None:
        raise UsageError(
            "Absorbed effects have no standard errors, so this model has no intervals. For them, "
            "fit the effects as terms, with C(...)."
        )
    fit.check_errors("Intervals")


def in_own_units(fit: Fit, values: Array) -> Array:
    """Values of the modelled target, such as log(price), with the formula's transform undone."""
    return of_predictor(undoing(fit.design.target), values)


class Screened:
    """A block as the model's matrix, and for each row that cannot be scored, the reason."""

    def __init__(self, design: Design, block: Block) -> None:
        self.status, self.reasons = np.zeros(block.size, np.int32), [OK]
        gaps, faults = inspect(block, design.transforms)
        for each in faults:
            self.mark(each.rows, f"{each.summary}: {each.column}" if each.column else each.summary)
        for name, mask in gaps.items():
            if name not in design.fills:
                self.mark(np.flatnonzero(mask), f"missing value: {name}")
        self.block = ready(design, block, gaps)
        for name, mask in unseen_levels(design, self.block).items():
            self.mark(np.flatnonzero(mask), f"unseen level: {name}")
        self.x, unscored = with_effects(design, self.block, encode(design, self.block))
        for reason, mask in unscored.items():
            self.mark(np.flatnonzero(mask), reason)

    def mark(self, rows: Array, reason: str) -> None:
        """Each row keeps its first reason. All begin with our own word, never the user's."""
        self.status[rows[self.status[rows] == 0]] = len(self.reasons)
        self.reasons.append(reason)

    @property
    def skipped(self) -> Counter[str]:
        """The rows of each reason."""
        return Counter(self.reasons[code] for code in self.status[self.status > 0].tolist())


def score(
    fit: Fit, block: Block | Screened, interval: Interval | None = None, outside: Outside = "ignore"
) -> Scored:
    """Predict each row of a block, in the target's own units."""
    rows = block if isinstance(block, Screened) else Screened(fit.design, block)
    x, status, mark = rows.x, rows.status, rows.mark
    eta = fit.estimate.linear_predictor(x)
    mean = fit.family.link.mean(eta)
    values = [in_own_units(fit, mean)]
    if interval is not None:
        lower, upper = _bounds(fit, x, eta, interval)
        values += _bounds_in_own_units(fit, lower, mean, upper)
    finite = np.isfinite(np.column_stack([values[0], eta])).all(axis=1)
    mark(np.flatnonzero(~finite), "no finite value")
    masks = {} if outside == "ignore" else _outside_range(fit, rows.block)
    if outside == "withhold":
        for name, mask in masks.items():
            mark(np.flatnonzero(mask), f"outside range: {name}")
    scored = [mask & (status == 0) for mask in masks.values()]
    counts = Counter[str | None](dict(zip(masks, map(np.count_nonzero, scored), strict=True)))
    counts[None] = int(np.any(scored, axis=0).sum())
    for column in values:
        column[status > 0] = np.nan
    held = 0 if outside == "ignore" else int(np.sum(_held_back(fit, x, eta, masks) & (status == 0)))
    return Scored(values, status, rows.reasons, counts, eta, held)


def _held_back(fit: Fit, x: Matrix, eta: Array, outside: dict[str, Array]) -> Array:
    """A mask of the rows past a limit, or well past the end of a curve, where it stays level."""
    predictor = fit.estimate.predictor
    if predictor.limits is None:
        return np.zeros(x.rows, bool)
    trends = fit.design.sources(list(predictor.limits.trends))
    free = replace(predictor, limits=None)(x)
    past = np.abs(free - eta) > 1e-9 * (predictor.limits.high - predictor.limits.low + np.abs(eta))
    return np.asarray(np.any([past, *(m for name, m in outside.items() if name not in trends)], 0))


def _outside_range(fit: Fit, block: Block) -> dict[str, Array]:
    """For each column that has any, a mask of the values well past those of the training rows."""
    if fit.ranges is None:
        return {}
    names, margin = fit.design.numeric_inputs, _MARGIN * (fit.ranges.high - fit.ranges.low)
    floor, ceiling = fit.ranges.low - margin, fit.ranges.high + margin
    low, high = bounds_of(block, names)
    masks = {}
    for at in np.flatnonzero((low < floor) | (high > ceiling)):
        if names[at] not in fit.design.offset_inputs:
            values = block.numbers(names[at])
            masks[names[at]] = (values < floor[at]) | (values > ceiling[at])
    return masks


def _bounds(fit: Fit, x: Matrix, eta: Array, interval: Interval) -> tuple[Array, Array]:
    predictor, errors = fit.predictor, fit.result.standard_errors
    assert predictor.vcov_root is not None
    doubt = Uncertainty(
        eta_sd=fit.family.link.eta_sd(eta, x, predictor.shift, predictor.vcov_root),
        scale=predictor.scale,
        df=errors.df if errors else None,
        coverage=interval.coverage,
        rows=fit.result.rows.used,
        spare_rows=fit.result.df_residual or 1,
    )
    if interval.kind == "prediction":
        return fit.family.prediction_interval(eta, doubt)
    return fit.family.confidence_interval(eta, doubt)


def _bounds_in_own_units(fit: Fit, low: Array, mean: Array, high: Array) -> list[Array]:
    """An end that lies past a pole of the target's transform, or outside its domain, is open."""
    lower, centre, upper = (in_own_units(fit, each) for each in (low, mean, high))
    if isinstance(fit.design.target.expression, Variable):
        return [lower, upper]
    nudge = 1e-6 * (high - low)
    falls = in_own_units(fit, mean + nudge) < in_own_units(fit, mean - nudge)
    lower, upper = np.where(falls, [upper, lower], [lower, upper])
    lower = np.where((lower <= centre) | (low > mean), lower, -np.inf)
    return [lower, np.where((upper >= centre) | (high < mean), upper, np.inf)]


@dataclass(frozen=True)
class Prediction:
    """Scores a table part by part; `finish` runs on the part's own thread."""

    fit: Fit
    table: Table
    interval: Interval | None = None
    outside: Outside = "ignore"
    stop_at_ragged_rows: bool = True

    def __post_init__(self) -> None:
        if self.outside == "withhold" and self.fit.ranges is None:
            raise UsageError(
                "This model was first saved in format 1, which has no training ranges. Fit it "
                "again to use --within-range."
            )

    def run(self, runner: Runner, finish: Callable[[Block, Scored], T]) -> Iterator[T]:
        """What `finish` makes of each block and its predictions, in the table's order."""
        forms = {each.name: each.form for each in self.fit.design.inputs}
        request, renamed = Names(self.table.names, self.table.name).request(forms)
        self.table.prepare(request)

        def work(index: int, part: Part) -> list[T]:
            results, first = [], 0
            for block in part.blocks(request):
                self._check(block, part, first)
                if block.size:
                    own = block.renamed(renamed)
                    scored = score(self.fit, own, self.interval, self.outside)
                    results.append(finish(block, scored))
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
