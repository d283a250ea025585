"""The rows of a table that is given to a saved fit."""

from collections import Counter
from dataclasses import replace

from leastwise.design.design import columns_of_factor
from leastwise.design.expression import Variable, columns_in
from leastwise.design.spec.model_spec import RowSpec
from leastwise.errors import DataError, listing
from leastwise.inference.results.record import Fit
from leastwise.passes.batches import BatchReader, most_rows
from leastwise.passes.dataset import Dataset
from leastwise.passes.execution.runner import Runner
from leastwise.passes.lagging import with_lags_of
from leastwise.passes.row_filter import FilterCounts, RowFilter, TargetRange
from leastwise.tables.names import Names
from leastwise.tables.table import Form, Table

EXCLUDED = "excluded"  # by --where


def given_rows(fit: Fit, table: Table, runner: Runner, labelled: bool) -> Dataset:
    """The table's rows with their missing values kept, for `Screened` to judge.

    If `labelled`, each row must have a usable target, and a weight if the model has weights.
    Otherwise weights are read only if the table has their column.
    """
    design = fit.design
    target = fit.design.target
    table = with_lags_of(fit.series or None, table, runner)
    names = Names(table.names, table.name)
    roles: dict[str, Form] = {}
    if labelled:
        roles = dict.fromkeys(columns_in(target.expression), target.form)
    weights = None
    if design.weights is not None and (labelled or names.matches(design.weights)):
        weights = design.weights
        roles[weights] = "number"
    request, renamed = names.request({each.name: each.form for each in design.inputs} | roles)
    table.prepare(request)
    policy = RowSpec("impute", True)
    rules = RowFilter(
        request,
        frozenset(roles),
        {},
        weights,
        policy,
        renamed=renamed,
        one_table=not fit.pools_tables,
        for_a_fit=False,
    )
    if labelled:
        plain = isinstance(target.expression, Variable)
        rules = replace(
            rules,
            transforms={} if plain else {target.expression: target.name},
            target_range=TargetRange.of(target.name, target.expression, fit.family),
        )
    cache = None if labelled else runner.new_cache(spills=not table.in_memory)
    return Dataset(table, runner, BatchReader(rules, cache=cache, height=most_rows(design)))


def encoded_rows(fit: Fit, table: Table, runner: Runner) -> Dataset:
    """The labelled rows that the model can score, with their matrix."""
    design = fit.design
    rows = given_rows(fit, table, runner, labelled=True)
    rules = rows.reader.row_filter
    rules = replace(
        rules,
        required=rules.required.union(*map(columns_of_factor, design.offsets)),
        transforms={**design.transforms, **rules.transforms},
        policy=RowSpec("impute" if design.fills else "drop", skip_bad_rows=True),
    )
    return rows.changed(row_filter=rules, design=design, foreign=True)


def all_skipped(counts: FilterCounts, unscored: Counter[str]) -> dict[str, int]:
    """The rows that the filter or the model passed over, by reason, the commonest first."""
    filtered = Counter({f"unusable value: {name}": n for name, n in counts.bad_columns.items()})
    filtered["malformed row"] = counts.bad - filtered.total()
    filtered.update({"no target or weight": counts.incomplete, "weight of 0": counts.weightless})
    filtered[EXCLUDED] = counts.excluded
    return dict((filtered + unscored).most_common())


def no_rows(table: Table, skipped: dict[str, int]) -> DataError:
    """The error for a table of which the model can score no row."""
    reasons = listing([f"{why} ({count:,})" for why, count in skipped.items()])
    return DataError(f"The model can score no row of {table.name}: {reasons or 'it has none'}.")
