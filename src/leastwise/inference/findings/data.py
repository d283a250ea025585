"""Findings about the rows and columns as they were read."""

import re
from collections.abc import Iterator

from leastwise.design.expression import columns_in, levels_in
from leastwise.design.plan import Plan
from leastwise.design.spec.model_spec import ModelSpec
from leastwise.errors import counted, listing, quoted
from leastwise.inference.results.record import Finding
from leastwise.messages import option
from leastwise.passes.model_frame import ModelFrame
from leastwise.passes.row_filter import FilterCounts
from leastwise.passes.where import if_unseen
from leastwise.tables.cells.labels import look_alikes
from leastwise.tables.table import ColumnInfo

_LARGE_LOSS = 0.1
_LARGE_FILL = 0.3
_ROW_NUMBERS = ("id", "rownames", "unnamed: 0")
_WHO = re.compile(r"(?i:^(?:subject|participant|respondent)$|[ _.]id$)|[a-z]I[dD]$")
_BIASED = (
    " Unless a gap is a value of its own, such as 'none', that serves prediction only. A column "
    "that goes with a filled one takes over part of its effect, so p-values can be small where "
    "there is no effect. For tests, use " + option("missing", "drop") + "."
)
_UNNAMED_INDEX = "__index_level_"  # pandas' name for an index that had none
_LEFT_OUT = {
    "identifier": "is different in nearly every row, like a name or an ID, so it was left out.",
    "row labels": "holds row labels, so it was left out.",
    "lists or objects": "holds lists or objects, so it was left out.",
}


def _unless_identifier(info: ColumnInfo) -> str:
    """The advice on how to use a column that was taken for an identifier, or an empty string."""
    if info.code_example:
        return (
            f"If {info.code_example} is a quantity, name the column with " + option("numeric") + "."
        )
    if info.form == "number":
        return "If it is a quantity, name it with " + option("numeric") + "."
    return info.doubts.get("text", "")


def data_findings(spec: ModelSpec, frame: ModelFrame, counts: FilterCounts) -> Iterator[Finding]:
    """The findings about the data as it was read.

    They cover columns that were left out or read on an assumption, rows that were dropped or
    filled, and suspect levels.
    """
    plan = frame.plan
    if rare := [name for name, why in plan.left_out.items() if why == "rare key"]:
        message = f"Keys that under one line in 1,000 has were left out: {listing(rare, 5)}."
        yield Finding("missing", rare[:100], message)
    for name, why in plan.left_out.items():
        if why == "empty":
            yield Finding("missing", [name], f"{name} has no values, so it was left out.")
        elif why in _LEFT_OUT and not name.startswith(_UNNAMED_INDEX):
            message = f"{name} {_LEFT_OUT[why]}".strip()
            if why == "identifier":
                if advice := _unless_identifier(frame.dataset.table.info(name)):
                    message += " " + advice
            yield Finding("identifier", [name], message)
    for name, assumption in plan.doubts.items():
        yield Finding("reading", [name], f"{name}: " + assumption)
    if spec.roles.features is None and spec.roles.formula is None:
        yield from _labels_as_numbers(plan, has_errors=not (spec.penalty.present or spec.auto))
    yield from _of_formula(frame)
    if counts.bad:
        yield _bad_rows(frame, counts)
    if counts.incomplete:
        yield _dropped(frame, counts)
    if 2 * counts.unlagged > counts.read - counts.excluded:
        message = (
            f"Most rows ({counts.unlagged:,}) were dropped, since a period that their lags need is "
            "before the first, skipped or empty. Check the length of a period, or use shorter lags."
        )
        yield Finding("missing", plan.lagged, message)
    if counts.filled:
        yield _filled(frame, counts, spec.penalty.present or spec.auto)
    yield from _levels(frame, spec.penalty.present)


def _of_formula(frame: ModelFrame) -> Iterator[Finding]:
    """The findings about a listed level that no row has, and about a cut that R reads otherwise."""
    plan = frame.plan
    lists = (levels_in(each.expression) for each in plan.atoms)
    for test in dict.fromkeys(test for each in lists if len(each) > 1 for test in each):
        if note := if_unseen(frame.dataset.table, test, plan.request):
            yield Finding("reading", [test.column], note)
    for atom in dict.fromkeys(each for each in plan.atoms if len(each.cuts) == 1):
        if (at := atom.cuts[0]) in range(2, 11):
            [name] = columns_in(atom.expression)
            message = f"cut({name}, {at:g}) is one cut at {at:g}, where R's makes {at:g} bands."
            yield Finding("one-cut", [name], message + " For more bands, give each cut.")


def _bad_rows(frame: ModelFrame, counts: FilterCounts) -> Finding:
    """The finding about rows that were skipped as unreadable, with some of their places."""
    places = [(frame.dataset.locate(part, row), why) for part, row, why in counts.bad_examples]
    table = frame.dataset.table
    several = len({place.source for place, _ in places} | {table.short_name(table.name)}) > 1
    shown = [
        f"{place if several else f'{place.unit} {place.number}'} ({why})" for place, why in places
    ]
    if counts.bad > len(shown):
        shown.append(f"{counts.bad - len(shown):,} more")
    message = f"Skipped {counted(counts.bad, 'bad row')}: {listing(shown)}."
    return Finding("bad-rows", list(counts.bad_columns), message)


def _dropped(frame: ModelFrame, counts: FilterCounts) -> Finding:
    """The finding about rows that were dropped for a missing value."""
    wanted = counts.read - counts.excluded
    share = counts.incomplete / wanted
    gaps = listing([f"{name} in {count:,}" for name, count in counts.missing.most_common()], 30)
    message = f"Dropped {counted(counts.incomplete, 'row')} ({share:.1%}) with a gap: {gaps}."
    vanished = [
        f"{name}[{level}]"
        for name, read in frame.whole.read_levels.items()
        for level in sorted(read - frame.whole.levels[name].keys())
    ]
    if vanished:
        message += f" With them went every row of {listing(vanished)}."
    if counts.imputable > _LARGE_LOSS * wanted:
        message += (
            " The rows that are left may not be like the rest. To keep more, leave out the "
            "emptiest columns with "
            + option("drop")
            + ". If the model is only to predict, "
            + option("missing", "mark")
            + f" keeps {counts.imputable:,} of the dropped rows, but it biases the coefficients."
        )
        message += _if_a_level(frame, [name for name, _ in counts.missing.most_common(3)])
    return Finding("missing", [name for name, _ in counts.missing.most_common()], message)


def _filled(frame: ModelFrame, counts: FilterCounts, shrunken: bool) -> Finding:
    """The finding about missing values that were marked or imputed."""
    gaps = listing([f"{name} in {count:,}" for name, count in counts.filled.most_common()], 30)
    if frame.policy.missing == "mark":
        message = f"Marked gaps, as the level (missing) or by a term missing(...): {gaps}."
        if not shrunken:
            message += _BIASED
        return Finding("missing", [name for name, _ in counts.filled.most_common()], message)
    message = f"Filled gaps with the training mean or commonest level: {gaps}."
    if not shrunken:
        message += _BIASED
    rows = sum(counts.kept)
    fills = frame.training.fills(frame.plan, frame.policy)
    heavy = {
        name: f"{count / rows:.0%} of {name} is now "
        + (quoted(fill) if isinstance(fill := fills[name], str) else f"{fill:.6g}")
        for name, count in counts.filled.most_common()
        if count > _LARGE_FILL * rows
    }
    if heavy:
        message += f" That is much: {listing(list(heavy.values()))}."
        message += " Leave such a column out with " + option("drop") + "."
        message += _if_a_level(frame, list(heavy))
    return Finding("missing", [name for name, _ in counts.filled.most_common()], message)


def _if_a_level(frame: ModelFrame, names: list[str]) -> str:
    """The advice on keeping gaps as a level, for the first of these columns that is a category.

    A gap in a category often means 'none', as for a house with no garage.
    """
    for name in (name for name in names if name in frame.plan.categories):
        if word := frame.dataset.table.info(name).gap_word:
            return f" If {word} is a level of {name}, give " + option("na_values", "") + "."
        return (
            f" If a gap in {name} means 'none', " + option("missing", "mark") + " makes it a level."
        )
    return ""


def _levels(frame: ModelFrame, penalised: bool) -> Iterator[Finding]:
    """The findings about categories that have one level, or levels that look alike."""
    for name in frame.plan.categories:
        levels = sorted(frame.training.levels[name])
        if (
            len(levels) == 1
            and frame.policy.missing != "mark"
            and frame.plan.intercept
            and not penalised
        ):
            message = f"{name} is {quoted(levels[0])} in every training row, so it was left out."
            yield Finding("constant", [name], message)
        yield from similar_levels(name, levels)


def similar_levels(name: str, levels: list[str]) -> Iterator[Finding]:
    """The finding that some levels of a column may be one level in several spellings."""
    if twins := look_alikes(levels):
        yield Finding(
            "similar-levels",
            [name],
            f"{name} has levels that differ only in case, width or punctuation: "
            f"{listing(twins)}. They were kept apart; if they mean the same, give them one "
            "spelling.",
        )


def _labels_as_numbers(plan: Plan, has_errors: bool) -> Iterator[Finding]:
    """A finding for each unnamed numeric predictor whose name is that of a label."""
    for name in () if plan.matrix else plan.predictors:
        if plan.request[name] != "number" or name not in plan.unnamed:
            continue
        if name.casefold() in _ROW_NUMBERS or _WHO.search(name):
            message = (
                f"{name} was used as a number. If it only labels the rows or their groups, "
                "leave it out with "
                + option("drop")
                + ". For groups, also name it in "
                + option("cluster" if has_errors else "groups")
                + "."
            )
            yield Finding("reading", [name], message)
