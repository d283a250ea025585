"""The table of forecasts of one model, or of the models of several groups or targets."""

import numbers
from collections import Counter
from typing import Any

import numpy as np

from leastwise import limits
from leastwise.errors import LeastwiseError, UsageError
from leastwise.inference.forecasting.forecast import columns_to_read, forecast, given_periods
from leastwise.inference.results.record import Fit
from leastwise.passes.execution.runner import Runner
from leastwise.pipeline.many.result import Many
from leastwise.present.many.keys import Keys
from leastwise.present.questions.forecasts import forecast_notes, forecast_table
from leastwise.tables.blocks import some_rows
from leastwise.tables.table import Block, Table

Forecasts = tuple[dict[str, list[Any]], list[str]]  # the table, and its cautions


def stand_in(saved: Fit | Many) -> Fit:
    """The fit by which new rows are read."""
    return saved if isinstance(saved, Fit) else saved.grouped[0].typical


def forecasts(
    saved: Fit | Many, ahead: int, level: float, rows: tuple[Table, Runner] | None
) -> Forecasts:
    """The forecasts of the next periods. `rows` are any given rows."""
    if isinstance(ahead, bool) or not isinstance(ahead, numbers.Integral) or ahead < 1:
        raise UsageError(f"The periods ahead must be a whole number from 1 up, not {ahead!r}.")
    limits.HORIZON.check(ahead, "The forecast")
    if not (isinstance(level, numbers.Real) and 0 < level < 1):
        raise UsageError(f"An interval's level is between 0 and 1, as 0.9 is, and not {level!r}.")
    with np.errstate(all="ignore"):
        if isinstance(saved, Many):
            return _of_many(saved, int(ahead), level, rows)
        return _of_one(saved, int(ahead), level, given_periods(saved, *rows) if rows else None)


def _of_one(fit: Fit, ahead: int, level: float, given: Block | None) -> Forecasts:
    found = forecast(fit, ahead, given, level)
    return forecast_table(fit, found), forecast_notes(fit, found)


def _of_many(many: Many, ahead: int, level: float, rows: tuple[Table, Runner] | None) -> Forecasts:
    """The forecasts of every fit that has any or, if rows are given, of their groups."""
    keys = Keys(many)
    tables: dict[int, dict[str, list[Any]]] = {}
    notes = Counter[str]()
    failures: dict[int, LeastwiseError] = {}
    for target, grouped in enumerate(many.grouped):
        given = given_periods(grouped.typical, *rows) if rows else None
        by_group = None
        if given is not None and all(each.name in given.columns for each in grouped.by):
            by_group = grouped.rows_by_group(given)
        elif given is not None:  # the same future for every group
            by_group = dict.fromkeys(range(len(grouped.fits)), np.arange(given.size))
        for group, fit in enumerate(grouped.fits):
            position = group * len(many.targets) + target
            if by_group is not None and group not in by_group:
                continue
            try:
                fit = fit or many.fit(position)
                own = None
                if given is not None and by_group is not None:
                    own = some_rows(given, by_group[group])
                    own.columns = {
                        n: own.columns[n] for n in own.columns.keys() & columns_to_read(fit)
                    }
                tables[position], cautions = _of_one(fit, ahead, level, own)
                notes.update(cautions)
            except LeastwiseError as error:
                failures[position] = error
    if not tables:
        raise next(iter(failures.values()), UsageError("The rows given are of no fitted group."))
    whole: dict[str, list[Any]] = {}
    for position, table in sorted(tables.items()):
        own_keys = keys.columns(np.full(len(table["prediction"]), position))
        for name, values in (own_keys | table).items():
            whole.setdefault(name, []).extend(values)
    cautions = [
        note if count == 1 else f"In {count:,} fits: {note}" for note, count in notes.most_common(3)
    ]
    if failures:
        position, first = min(failures.items())
        which = f"No forecast for {len(failures):,} of the fits. In {keys.label(position)}: "
        cautions.insert(0, which + first.args[0])
    return whole, cautions
