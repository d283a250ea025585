"""The opening and scoring of new rows that are given to a fitted model."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from leastwise.design.expression import columns_in
from leastwise.errors import DataError, UsageError, counted, quoted
from leastwise.inference.questions.classes import checked_threshold
from leastwise.inference.results.groups import GroupScorer
from leastwise.inference.results.intervals import Interval, check_interval, why_no_interval
from leastwise.inference.results.prediction import Outside, Prediction, Scored, Scorer, score
from leastwise.inference.results.reasons import Reasons
from leastwise.inference.results.record import Fit
from leastwise.inference.results.residuals import ResidualScorer
from leastwise.messages import for_python, joined, speaking_python
from leastwise.model.beside import column_name, with_index
from leastwise.model.warning import warn
from leastwise.passes.execution.runner import Runner
from leastwise.passes.execution.running import running
from leastwise.passes.where import rows_where
from leastwise.pipeline.many.result import Many
from leastwise.present.scored.columns import added_names, as_lists
from leastwise.present.scored.notes import Tally, notes_of
from leastwise.tables.names import Names
from leastwise.tables.opening import open_table
from leastwise.tables.reading import read_options
from leastwise.tables.table import Block, Notation, ReadOptions, Table, Wanted

Floats = NDArray[np.float64]
_FEW_ROWS = 64
_INDEX_LEVELS = 8
_SHUFFLED = (
    "This Dask frame is merged or shuffled, so its rows may come in another order each time that "
    "it is computed, and these predictions cannot be matched to them. Call .persist() or "
    ".compute() on it first."
)


class Reading(TypedDict, total=False):
    """The keywords that say how a file is read, as in `fit`."""

    separator: str | None
    decimal: str | None
    thousands: str | None
    na_values: str | list[Any] | None
    skip_rows: int | None
    header: bool
    encoding: str | None
    sheet: str | int | None
    date_format: str | None


class Asked(NamedTuple):
    """What is asked of a table of predictions, by the keywords of `Model.predict_table`."""

    level: float | None
    kind: str
    why: bool
    within_range: bool
    threshold: float | None


def reading_for(fit: Fit, options: ReadOptions, where: str | None = None) -> ReadOptions:
    """The options for reading new rows.

    Where `options` is silent, missing-value markers and notations are those of the training rows.
    """
    design = fit.design
    notations = design.notations
    expected = [each.name for each in design.inputs]
    if series := fit.series:
        of_series = {
            n.casefold(): each.notation or Notation() for n, each in series.columns.items()
        }
        notations = of_series | notations
        expected.append(series.time.name)
    names = [*notations, *columns_in(design.target.expression), design.weights or ""]
    wanted = Wanted(frozenset(map(str.casefold, names)), str(where or "").casefold(), all_but=None)
    return replace(
        options,
        na_values=design.na_values if options.na_values is None else options.na_values,
        expected=tuple(expected),
        wanted=wanted,
        remembered=notations,
        legacy=bool(fit.legacy),
    )


def rows_for_model(fit: Fit, table: Table, where: str | None) -> Table:
    """The table under the condition `where`, if there is one.

    The condition reads a column as plain numbers if the model does.
    """
    if where is None:
        return table
    names = Names(table.names, table.name)
    numbers = [each.name for each in fit.design.inputs if each.form == "number"]
    return rows_where(table, where, [name for name in numbers if names.matches(name)])


def _keys_of(fit: Fit) -> list[str]:
    """The columns that may be in a frame's index: any groups, which come first, and a series'."""
    names = [each.name for each in fit.design.inputs[:_INDEX_LEVELS]]
    return [*names, *(fit.series.columns if fit.series else ())]


def _is_one_row(data: Any, fit: Fit) -> bool:
    """Whether the data is a pandas Series that holds one row, such as frame.iloc[0].

    A Series is taken for a column, unless its index holds the names of the model's columns.
    """
    if not (hasattr(data, "iloc") and data.ndim == 1) or hasattr(data, "dask"):
        return False
    names = {each.name for each in fit.design.inputs}
    if len(names) == 1 and (str(data.name) in names or fit.design.array_width):
        return False
    return names <= set(map(str, data.index))


def _given_weights(fit: Fit, data: Any, weights: Any) -> dict[str, Any]:
    """Weights that come as values, under the name that the model knows them by."""
    if weights is None:
        return {}
    name = fit.design.weights
    if name is None:
        raise UsageError("This model was fitted without weights, so it takes none.")
    if isinstance(weights, str | int):
        raise UsageError(
            f"Give weights= the values themselves, or name their column {quoted(name)}."
        )
    checked: dict[str, Any] = {}
    column_name(data, weights, "weights", checked)
    [values] = checked.values()
    return {name: values}


@contextmanager
def opened(
    fit: Fit,
    data: Any,
    weights: Any,
    reading: Reading,
    needs_weights: bool = True,
    where: str | None = None,
) -> Iterator[tuple[Table, Runner]]:
    """The table of `data`, which may also be a tuple (X, y) or (X, y, weights), and a runner."""
    design = fit.design
    beside = {}
    if isinstance(data, tuple) and not all(isinstance(d, str | os.PathLike) for d in data):
        if len(data) > 2 and design.weights is None:
            raise UsageError("This model was fitted without weights, so give (X, y) alone.")
        roles = columns_in(design.target.expression)[0], design.weights or ""
        beside = dict(zip(roles, data[1:], strict=False))
        data = data[0]
    data = with_index(data, _keys_of(fit))
    with speaking_python():
        beside |= _given_weights(fit, data, weights)
        options = reading_for(fit, read_options(**reading), where)
        with open_table(data, options, beside, design.array_names) as table, running() as runner:
            name = design.weights
            if needs_weights and name and not Names(table.names, table.name).matches(name):
                raise DataError(
                    f"This model counts each row by {quoted(name)}, and {table.name} has no such "
                    "column. Add it, or pass its values as weights=, which may be all 1."
                )
            yield rows_for_model(fit, table, where), runner


def opened_if_given(
    fit: Fit, data: Any, reading: Reading
) -> AbstractContextManager[tuple[Table, Runner] | None]:
    """The context of `opened`, for rows that may be left out and that need no weights."""
    return nullcontext() if data is None else opened(fit, data, None, reading, needs_weights=False)


def _as_block(fit: Fit, data: Any) -> Block | None:
    """A few rows like those of the array that was fitted, which need no reading and no threads."""
    design = fit.design
    if type(data) is not np.ndarray or data.dtype != np.float64 or design.na_values:
        return None
    if data.shape[1:] != (design.array_width,) or not 0 < len(data) <= _FEW_ROWS:
        return None
    if fit.family.by_class or data.itemsize not in data.strides:  # which need BLAS, or a copy
        return None
    names = design.array_columns
    return None if names is None else Block(len(data), {}, slab=data, slab_names=names)


def scorers_for(
    saved: Fit | Many, interval: Interval | None, within_range: bool, why: bool = False
) -> list[Scorer]:
    """A scorer for each target of one fit or of many. An interval that none can give is refused."""
    outside: Outside = "withhold" if within_range else "count"
    if isinstance(saved, Fit):
        if interval is not None:
            check_interval(saved, interval)
        return [Scorer(saved, interval, outside, Reasons(saved) if why else None)]
    if interval is not None:
        fits = [fit for each in saved.grouped for fit in each.made]
        check_interval(min(fits, key=lambda fit: why_no_interval(fit, interval.kind)), interval)
    return [GroupScorer.of(each, interval, outside, why) for each in saved.grouped]


def _scores(
    scorers: list[Scorer], data: Any, weights: Any, reading: Reading
) -> Iterator[list[Scored]]:
    """The predictions of each target, for each block of a table."""
    first = scorers[0]
    fit = first.fit
    is_plain = type(first) is Scorer and first.interval is None and first.outside == "count"
    if is_plain and not first.why and not reading and (block := _as_block(fit, data)):
        with np.errstate(all="ignore"):
            scored = score(fit, block, None, first.outside)
        yield [scored]
        return
    if _is_one_row(data, fit):
        data = data.to_dict()
    data = with_index(data, _keys_of(fit))
    options = reading_for(fit, read_options(**reading))
    beside = _given_weights(fit, data, weights)
    with open_table(data, options, beside, fit.design.array_names) as table, running() as runner:
        if table.order_may_change:
            warn(_SHUFFLED)
        yield from Prediction(scorers, table).run(runner, lambda _, scored: scored)


def scored_rows(
    scorers: list[Scorer], data: Any, weights: Any, reading: Reading
) -> list[list[Floats]]:
    """For each target: the predictions for the rows, then any lower and upper bounds.

    One warning tells of all the rows whose status is not "ok".
    """
    tallies = [Tally(each.fit, each.interval) for each in scorers]
    blocks = []
    for by_target in _scores(scorers, data, weights, reading):
        for tally, scored in zip(tallies, by_target, strict=True):
            tally.add(scored)
        blocks.append([scored.values for scored in by_target])
    if notes := notes_of(tallies):
        warn(for_python(joined(" ", notes)))
    if len(blocks) == 1:
        return blocks[0]
    found = []
    for target, scorer in enumerate(scorers):
        classes = scorer.fit.result.classes
        none = np.zeros((0, len(classes)) if classes else 0)
        figures = range(1 if scorer.interval is None else 3)
        found.append(
            [np.concatenate([none, *(each[target][at] for each in blocks)]) for at in figures]
        )
    return found


def residuals_of(fit: Fit, data: Any, reading: Reading) -> Floats:
    """The residual of each row. One warning counts the rows that have none."""
    classes = fit.result.classes
    with opened(fit, data, None, reading, needs_weights=False) as (table, runner):
        if table.order_may_change:
            warn(_SHUFFLED)
        prediction = Prediction([ResidualScorer(fit)], table)
        blocks = list(prediction.run(runner, lambda _, scored: scored[0].values[0]))
    found = np.concatenate([np.zeros((0, len(classes)) if classes else 0), *blocks])
    if lacking := int(np.isnan(found[:, 0] if classes else found).sum()):
        warn(
            f"No residual for {lacking:,} of {counted(len(found), 'row')}, for want of a "
            "prediction or of a usable target. predict_table gives each row's status."
        )
    return found


def scored_table(
    saved: Fit | Many, data: Any, asked: Asked, weights: Any, reading: Reading
) -> dict[str, list[Any]]:
    """The columns that the command `predict` adds to these rows.

    The statuses are among them, so the one warning is of intervals that lack a weight.
    """
    interval = None if asked.level is None else Interval(asked.level, asked.kind)
    scorers = scorers_for(saved, interval, asked.within_range, asked.why)
    fits = [each.fit for each in scorers]
    threshold = checked_threshold(with_classes(fits), asked.threshold)
    table: dict[str, list[Any]] = {n: [] for n in added_names(fits, bool(interval), asked.why)}
    tallies = [Tally(each, interval) for each in fits]
    for by_target in _scores(scorers, data, weights, reading):
        for tally, scored in zip(tallies, by_target, strict=True):
            tally.add(scored)
        for column, more in zip(table.values(), as_lists(fits, by_target, threshold), strict=True):
            column += more
    if notes := dict.fromkeys(filter(None, map(Tally.about_weights, tallies))):
        warn(" ".join(notes))
    return table


def with_classes(fits: list[Fit]) -> Fit:
    """The first of the fits that has classes, or else the first."""
    return max(fits, key=lambda each: each.design.target.classes is not None)
