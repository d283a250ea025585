"""Prediction: a fit applied to new rows, with a status for each row."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from leastwise.design.design import Design, undoing
from leastwise.design.encode import encode, with_lifts
from leastwise.design.estimability import LIMIT_ETA, judge
from leastwise.design.expression import of_predictor
from leastwise.design.screen import inspect, ready, unseen_levels
from leastwise.errors import DataError, UsageError
from leastwise.inference.results.extrapolation import held_back, outside_range
from leastwise.inference.results.intervals import Interval, bounds, weights_column
from leastwise.inference.results.random_errors import new_groups
from leastwise.inference.results.reasons import Reasons
from leastwise.inference.results.record import Fit
from leastwise.messages import option
from leastwise.numerics.arrays import Array, all_finite
from leastwise.passes.batches import most_rows
from leastwise.passes.execution.runner import Runner
from leastwise.passes.lagging import with_lags_of
from leastwise.passes.row_filter import ONE_TABLE
from leastwise.tables.names import Names
from leastwise.tables.table import SECOND_TABLE, Block, Form, Part, Table, faults_within

T = TypeVar("T")
# The statuses of rows that have a prediction. The last two are followed by a column.
OK = "ok"
EXTRAPOLATED = "extrapolated"
SEPARATED = "separated"

# What to do about rows outside the training range.
Outside = Literal["ignore", "count", "withhold"]


class Scored(NamedTuple):
    """The predictions for a block, with each row's status."""

    # The prediction, then any lower and upper bounds. Several classes have a column each.
    values: list[Array]
    predicted: Array  # a mask of the rows that have a prediction
    status: Array  # indexes `reasons`, whose first is OK
    reasons: list[str]
    # The number of predicted rows outside each column's range. The key None counts any column.
    outside: Counter[str | None]
    eta: Array
    held: int  # the extrapolated rows that a model's limits held back
    weights: Array | None  # the rows' weights that the intervals assume
    why: dict[str, Array] | None = None  # as `Reasons.of` gives them, if they were asked for
    new: Counter[str] | None = None  # the predicted rows of new levels, by group of random effects

    @property
    def separated(self) -> Counter[str]:
        """The number of predicted rows that each column separates."""
        prefix = f"{SEPARATED}: "
        counts = np.bincount(self.status[self.predicted]).tolist()
        found = zip(self.reasons, counts, strict=False)
        return +Counter({why.removeprefix(prefix): n for why, n in found if why.startswith(prefix)})


def in_own_units(fit: Fit, values: Array) -> Array:
    """Values of the modelled target, such as log(price), with the formula's transform undone."""
    return of_predictor(undoing(fit.design.target), values)


class Screened:
    """A block as the model's matrix, and for each row that cannot be scored, the reason.

    A row can be scored if its `status` is 0. Some of those are `separated`: their mean is
    0 or 1, whatever the coefficients give. `separated_by` has a mask for each column that
    separates. It also holds the rows of a fit that kept its separated rows, whose predictions
    come from coefficients that have no finite best value.
    """

    def __init__(self, design: Design, block: Block) -> None:
        self.status = np.zeros(block.size, np.int32)
        self.reasons = [OK]
        gaps, faults = inspect(block, design.transforms)
        for each in faults:
            self.mark(each.rows, f"{each.summary}: {each.column}" if each.column else each.summary)
        for name, mask in gaps.items():
            if name not in design.fills:
                self.mark(np.flatnonzero(mask), f"missing value: {name}")
        self.block = ready(design, block, gaps)
        for name, mask in unseen_levels(design, self.block).items():
            self.mark(np.flatnonzero(mask), f"unseen level: {name}")
        judged = judge(design, self.block, encode(design, self.block))
        for reason, mask in judged.unscored.items():
            self.mark(np.flatnonzero(mask), reason)
        self.x = with_lifts(design, self.block, judged.x)
        self.sides = judged.sides
        self.separated_by = judged.separated
        self.separated: Array = (judged.sides != 0) & (self.status == 0)

    def mark(self, rows: Array, reason: str) -> None:
        """A step that gives these rows a reason for having no prediction, unless they have one.

        Every reason begins with our own words, never with the user's text.
        """
        self.status[rows[self.status[rows] == 0]] = len(self.reasons)
        self.reasons.append(reason)

    @property
    def skipped(self) -> Counter[str]:
        """The number of rows that have no prediction, by reason."""
        return Counter(self.reasons[code] for code in self.status[self.status > 0].tolist())


def score(
    fit: Fit,
    block: Block | Screened,
    interval: Interval | None = None,
    outside: Outside = "ignore",
    weights: Array | None = None,
    sharing: Reasons | None = None,
) -> Scored:
    """The prediction of each row of a block, in the target's own units.

    `weights` set the width of a prediction interval. With `sharing`, each row has its reasons.
    """
    rows = block if isinstance(block, Screened) else Screened(fit.design, block)
    eta = fit.estimate.linear_predictor(rows.x)
    if has_separated := np.count_nonzero(rows.separated):
        eta[rows.separated] = 0.0  # what the coefficients give there may overflow
    values = [in_own_units(fit, fit.family.link.mean(eta))]
    if interval is not None:
        values += bounds(fit, rows.block, rows.x, eta, interval, weights)
    if has_separated:
        sides = rows.sides[rows.separated]
        eta[rows.separated] = LIMIT_ETA * sides
        values[0][rows.separated] = in_own_units(fit, 1.0 * (sides > 0))
    if not (all_finite(values[0]) and all_finite(eta)):
        finite = np.isfinite(np.column_stack([values[0], eta])).all(axis=1)
        rows.mark(np.flatnonzero(~finite), "no finite value")
    why = None if sharing is None else sharing.of(rows.block, rows.x)
    past, held = ({}, False) if outside == "ignore" else _extrapolated(fit, rows, eta)
    if len(rows.reasons) == 1 and not (past or rows.separated_by):
        every = rows.status == 0
        new = new_groups(fit, rows.block, every)
        return Scored(values, every, rows.status, [OK], Counter(), eta, 0, weights, why, new)
    if outside == "withhold":
        for name, mask in past.items():
            rows.mark(np.flatnonzero(mask), f"outside range: {name}")
    predicted = rows.status == 0
    for column in values:
        column[~predicted] = np.nan
    for column in why.values() if why else ():
        column[~predicted | rows.separated] = np.nan
    for mask in rows.separated_by.values():
        for column in values[1:]:
            column[mask] = np.nan
    status = rows.status.copy()
    reasons = list(rows.reasons)
    for word, masks in ((SEPARATED, rows.separated_by), (EXTRAPOLATED, past)):
        for name, mask in masks.items():
            status[mask & (status == 0)] = len(reasons)
            reasons.append(f"{word}: {name}")
    extrapolated = status >= len(reasons) - len(past)
    counts = Counter[str | None]({name: int(np.sum(m & extrapolated)) for name, m in past.items()})
    counts[None] = int(extrapolated.sum())
    held_rows = int(np.sum(held & extrapolated))
    new = new_groups(fit, rows.block, predicted)
    return Scored(values, predicted, status, reasons, counts, eta, held_rows, weights, why, new)


def _extrapolated(fit: Fit, rows: Screened, eta: Array) -> tuple[dict[str, Array], Array | bool]:
    """A mask of the rows past its range for each column, and a mask of the rows held back.

    Under --auto, a row is held back by a limit, or by the end of a curve, where that stays level.
    """
    past = outside_range(fit, rows.block)
    if not (limits := fit.predictor.limits):
        return past, False
    trends = fit.design.sources(list(limits.trends))
    held = [mask for name, mask in past.items() if name not in trends]
    for name, mask in held_back(fit, rows.block, rows.x, eta).items():
        past[name] = past.get(name, False) | mask
        held.append(mask)
    return past, np.any(held, axis=0)


def _runs(block: Block, height: int) -> Iterator[Block]:
    """The block in runs of at most `height` rows, each with its faults and its original cells."""
    if block.size <= height:
        yield block
        return
    original = None if block.original is None else cache(block.original)
    for start in range(0, block.size, height):
        stop = min(start + height, block.size)
        run = block.take(np.arange(start, stop))
        run.faults = faults_within(block.faults, start, stop)
        if original is not None:
            run.original = partial(_original_rows, original, start, stop)
        yield run


def _original_rows(original: Callable[[], Any], start: int, stop: int) -> Any:
    return original().slice(start, stop - start)


@dataclass(frozen=True)
class Scorer:
    """A fit, with what is asked of its predictions."""

    fit: Fit
    interval: Interval | None = None
    outside: Outside = "ignore"
    sharing: Reasons | None = None

    def __post_init__(self) -> None:
        if self.outside == "withhold" and self.fit.ranges is None:
            raise UsageError(
                "This model was first saved in format 1, which has no training ranges. Fit it "
                "again to use " + option("within_range", True) + "."
            )

    @property
    def why(self) -> bool:
        """Whether the rows get their reasons."""
        return self.sharing is not None

    @property
    def weights(self) -> str | None:
        """The column that sets the width of a row's interval, if the rows have it."""
        return weights_column(self.fit, self.interval)

    @property
    def further_columns(self) -> dict[str, Form]:
        """The columns that the rows must have beside the model's inputs."""
        return {}

    def scored(self, block: Block) -> Scored:
        """A block's predictions. A gap or a fault in a column of no use to them costs no row."""
        design = self.fit.design
        name = self.weights
        has_weights = name is not None and (name in block.columns or name in block.slab_names)
        weights = block.numbers(name) if name and has_weights else None
        if others := {key.casefold() for key in block.columns.keys() - design.columns.keys()}:
            columns = {key: each for key, each in block.columns.items() if key in design.columns}
            others -= {key.casefold() for key in columns}
            faults = [each for each in block.faults if (each.column or "").casefold() not in others]
            block = replace(block, columns=columns, faults=faults)
        return score(self.fit, block, self.interval, self.outside, weights, self.sharing)


@dataclass(frozen=True)
class Prediction:
    """The predictions for a whole table, made block by block by a scorer for each target."""

    scorers: Sequence[Scorer]
    table: Table
    stop_at_ragged_rows: bool = True

    def run(self, runner: Runner, finish: Callable[[Block, list[Scored]], T]) -> Iterator[T]:
        """The result of `finish` for each block and its predictions, in the table's order.

        `finish` runs on the thread that scored the block.
        """
        fits = [each.fit for each in self.scorers]
        forms: dict[str, Form] = {each.name: each.form for f in fits for each in f.design.inputs}
        table = with_lags_of(fits[0].series or None, self.table, runner)
        names = Names(table.names, table.name)
        if (weights := self.scorers[0].weights) is not None and names.matches(weights):
            forms.setdefault(weights, "number")
        request, renamed = names.request(forms | self.scorers[0].further_columns)
        table.prepare(request)

        height = most_rows(fits[0].design)

        def blocks(part: Part) -> Iterator[Block]:
            first = 0
            for block in part.blocks(request):
                self._check(block, part, first)
                if block.size:
                    yield block
                first += block.size

        def finished(block: Block) -> T:
            rows = block.renamed(renamed)
            return finish(block, [each.scored(rows) for each in self.scorers])

        if height is None:
            parts = runner.scan(table, lambda _, p: [*map(finished, blocks(p))], "Predicting")
            yield from chain.from_iterable(parts)
            return
        # The results of a whole part would be too large to keep waiting, so runs take turns.
        read = runner.scan(table, lambda _, part: list(blocks(part)), "Predicting")
        runs = (run for block in chain.from_iterable(read) for run in _runs(block, height))
        yield from runner.map(finished, runs)

    def _check(self, block: Block, part: Part, first: int) -> None:
        """A check that the block starts no second table and, if asked, has no ragged row."""
        for fault in block.faults:
            # Under other names, the cells below may not be those of the model's columns.
            is_foreign = fault.summary == SECOND_TABLE and not fault.advise_skipping
            if is_foreign and not self.scorers[0].fit.pools_tables:
                place = part.locate(first + int(fault.rows[0]))
                raise DataError(f"{place}: " + fault.detail + ". " + ONE_TABLE)
        for fault in block.faults:
            if fault.column is None and fault.summary != "totals" and self.stop_at_ragged_rows:
                raise DataError(
                    f"{part.locate(first + int(fault.rows[0]))}: "
                    + fault.detail
                    + ". "
                    + option("skip_bad_rows", True)
                    + " gives such rows no prediction."
                )
