"""The design of a model, made from what the passes found in the training rows."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import chain

from msgspec import structs

from leastwise.design.coding import find_level, make_terms, ordered_levels, with_distinct_names
from leastwise.design.design import (
    INTERCEPT,
    MISSING,
    OTHER,
    Crossing,
    Design,
    Input,
    Number,
    RandomEffects,
    Target,
    Term,
    width_of,
)
from leastwise.design.effects import Effect, Effects
from leastwise.design.expression import Variable
from leastwise.design.parsing.atoms import Atom
from leastwise.design.screen import pooled
from leastwise.design.spec.model_spec import ModelSpec
from leastwise.design.splines import Spline
from leastwise.errors import DataError, counted, listing, quoted
from leastwise.families import Family
from leastwise.messages import option
from leastwise.passes.knots import learn_splines
from leastwise.passes.model_frame import ModelFrame
from leastwise.tables.cells.countries import NAMIBIA
from leastwise.tables.cells.labels import level_name, look_alikes
from leastwise.tables.cells.lookup import Levels
from leastwise.tables.cells.numerals import is_number, is_plain
from leastwise.tables.table import LONGEST_CODE, NUMERIC_FORMS, Notation

SizeCheck = Callable[[ModelFrame, Design], None]


def learn_design(
    frame: ModelFrame, spec: ModelSpec, degree: int, check_size: SizeCheck | None = None
) -> Design:
    """The design, with the levels, imputed values and knots that the training rows give.

    `check_size` sees the design as soon as its widths are known, before its columns are named.
    """
    plan = frame.plan
    stay_as_they_are = degree == 1 and not frame.imputes and INTERCEPT not in (plan.matrix or ())
    matrix = plan.matrix if stay_as_they_are else None
    others = plan.inputs[len(matrix or ()) :]
    columns = learn_columns(frame, others)
    penalised = spec.penalty.present
    target = Target(
        name=plan.name_of(Atom(plan.target)),
        expression=plan.target,
        form=plan.request[plan.required[0]],
        classes=_classes(frame, spec) if plan.class_target else None,
        notation=_notation(frame, plan.required[0]),
    )
    effects = [_grouping(frame, columns) for columns in plan.effects]
    flags = list(_gap_flags(frame))
    design = Design(
        target=target,
        inputs=tuple(columns[name] for name in others),
        terms=(),
        intercept=plan.intercept and not effects,
        weights=plan.weights,
        na_values=spec.reading.na_values,
        array_width=frame.dataset.table.array_width,
        offsets=tuple(Number(name, offset) for offset, name in plan.offsets.items()),
        effects=Effects(tuple(effects)) if effects else None,
        derived=(*(columns[name] for name in plan.derived_inputs), *flags),
        random=_random_effects(frame, columns) if plan.random else (),
    )
    if matrix:
        design = design.of_matrix(matrix)
        if check_size is not None:
            check_size(frame, design)
        return design
    splines = learn_splines(frame, design, plan.splines)
    terms = make_terms(plan, _levels(columns), splines, degree, every_level=penalised)
    marks = tuple((Number(each.name, Variable(each.name)),) for each in flags)
    if check_size is not None:
        check_size(frame, structs.replace(design, terms=terms + marks))
    # A penalty gives every cell of an interaction a value, seen or not.
    crossings = () if penalised else tuple(_crossings(frame, columns))
    return structs.replace(design, terms=with_distinct_names(terms) + marks, crossings=crossings)


def _grouping(frame: ModelFrame, columns: tuple[str, ...]) -> Effect:
    return Effect(columns, Levels(frame.training.effects[columns].names[0]))


def _random_effects(frame: ModelFrame, columns: dict[str, Input]) -> tuple[RandomEffects, ...]:
    """The random effects of each group, those with the most values first."""
    plan = frame.plan
    blocks: dict[tuple[str, ...], list[tuple[Term, ...]]] = {}
    for each in plan.random:
        own = replace(plan, terms=list(each.terms), intercept=each.intercept)
        terms = ((),) * each.intercept + make_terms(own, _levels(columns), {}, 1, False)
        blocks.setdefault(each.group, []).extend([terms] if terms else [])
    found = [
        RandomEffects(
            _grouping(frame, group),
            tuple(chain(*terms)),
            tuple(sum(map(width_of, block)) for block in terms),
        )
        for group, terms in blocks.items()
    ]
    return tuple(sorted(found, key=lambda each: -each.width * len(each.group.levels)))


def with_instruments(
    frame: ModelFrame, design: Design, check_size: SizeCheck
) -> tuple[Design, tuple[Term, ...]]:
    """The design with the instruments as more terms, and the terms of a first stage."""
    plan = frame.plan
    columns = learn_columns(frame, plan.inputs)
    terms = [term for term in plan.terms if term not in plan.endogenous]
    terms += [term for term in plan.instruments if set(term) not in map(set, terms)]
    splines: dict[Atom, Spline] = learn_splines(frame, design, plan.splines)
    stage_terms = make_terms(replace(plan, terms=terms), _levels(columns), splines, 1, False)
    check_size(frame, structs.replace(design, terms=stage_terms))
    stage_terms = with_distinct_names(stage_terms)
    first = (
        *stage_terms,
        *((Number(each.name, Variable(each.name)),) for each in _gap_flags(frame)),
    )
    more = [each for each in columns.values() if each.name not in design.columns]
    wide = structs.replace(
        design,
        terms=(*design.terms, *(term for term in first if term not in design.terms)),
        inputs=(*design.inputs, *(each for each in more if not each.derived)),
        derived=(*design.derived, *(each for each in more if each.derived)),
    )
    check_size(frame, wide)
    return wide, first


def learn_columns(frame: ModelFrame, inputs: list[str]) -> dict[str, Input]:
    """The `Input` record of each column in `inputs` and of each category, by name."""
    plan = frame.plan
    fills = frame.training.fills(frame.plan, frame.policy)
    columns = {}
    for name in dict.fromkeys([*inputs, *plan.categories]):
        column = plan.derived.get(name) or Input(
            name, plan.request[name], notation=_notation(frame, name)
        )
        column = structs.replace(column, fill=fills.get(name), named_time=name == plan.time)
        columns[name] = _with_levels(frame, column) if name in plan.categories else column
    return columns


def _with_levels(frame: ModelFrame, source: Input) -> Input:
    """An input with its levels. (other) and (missing) come last, if training rows have them."""
    plan = frame.plan
    least = frame.policy.min_count
    name = source.name
    seen = frame.training.levels[name]
    counts = Counter({level: rows for level, rows in seen.items() if rows >= (least or 0)})
    counts[OTHER] += seen.total() - counts.total()
    if source.fill == MISSING:
        counts[MISSING] += frame.training.gaps(name)
    usual = (level for level in counts if level not in (OTHER, MISSING))
    levels = ordered_levels(usual, plan.categories[name], name in plan.by_value)
    levels += tuple(level for level in (OTHER, MISSING) if counts[level])
    if least is None and source.fill != MISSING:
        return structs.replace(source, levels=levels)
    total = counts.total()
    shares = tuple(counts[level] / total for level in levels)
    return structs.replace(source, levels=levels, shares=shares, pools=least is not None)


def _levels(columns: dict[str, Input]) -> dict[str, tuple[str, ...]]:
    return {name: each.levels for name, each in columns.items() if each.levels is not None}


def _gap_flags(frame: ModelFrame) -> Iterator[Input]:
    """An indicator missing(x) for each numeric column with gaps, if gaps are to be marked."""
    for name in frame.training.sums if frame.policy.missing == "mark" else ():
        if frame.training.gaps(name):
            yield Input(f"missing({name})", "number", derived=("missing", name))


def _crossings(frame: ModelFrame, columns: dict[str, Input]) -> Iterator[Crossing]:
    """The interactions that have an empty cell, about which the rows say nothing."""
    for names, found in frame.training.combinations.items():
        sources = [columns[name] for name in names]
        fills = [level_name("" if each.fill is None else each.fill, "text") for each in sources]
        seen = {
            tuple(fill if level is None else level for level, fill in zip(each, fills, strict=True))
            for each in pooled(list(found), sources)
        }
        if len(seen) < math.prod(len(each.levels or ()) for each in sources):
            yield Crossing(names, tuple(sorted(seen)))


def _notation(frame: ModelFrame, name: str) -> Notation | None:
    """The notation of a column, as far as it bears on the form in which the column is read."""
    form = frame.plan.request[name]
    notation = frame.dataset.table.info(name).notation
    if notation and notation.local and name not in frame.plan.on_clock:
        notation = structs.replace(notation, local=False)
    if form in NUMERIC_FORMS:
        return None if form == "number" and notation and notation.date_format else notation
    levels = frame.whole.levels.get(name, ())
    found = Notation(
        code_width=_code_width(levels),
        na_is_level=NAMIBIA in levels or bool(notation and notation.na_is_level),
        float32=bool(notation and notation.float32),
    )
    return None if found == Notation() else found


def _code_width(levels: Collection[str]) -> int:
    """The number of digits in zero-padded codes such as 01810 and 10027; 0 for other levels."""
    first = min(levels, default="")
    if not (first.startswith("0") and 1 < len(first) <= LONGEST_CODE):
        return 0
    return len(first) if all(len(v) == len(first) and v.isdecimal() for v in levels) else 0


def _classes(frame: ModelFrame, spec: ModelSpec) -> tuple[str, ...]:
    """The classes of the target, with the reference class first."""
    name = frame.plan.required[0]
    wanted = spec.positive_class
    family = spec.family
    seen = _in_order(frame, spec, name)
    found = tuple(level for level in seen if level in frame.training.levels[name])
    if len(found) > 1 and family.by_class:
        return found
    if len(found := found if len(seen) <= 2 or len(found) == 1 else seen) != 2:
        raise DataError(_not_two_classes(name, found, family) + _why_one_class(frame, name, seen))
    if wanted is None:
        positive = next((level for level in seen if level in ("1", "true")), seen[1])
    else:
        positive = find_level(wanted, seen, name)
    [other] = (level for level in seen if level != positive)
    return other, positive


def _in_order(frame: ModelFrame, spec: ModelSpec, name: str) -> tuple[str, ...]:
    """The target's classes, in the order that the user, the data or their numbers give."""
    declared = frame.dataset.table.info(name).order
    has_order = spec.family.has_order
    seen = ordered_levels(frame.whole.levels[name], declared, by_value=has_order)
    if spec.classes is not None:
        return _as_given(spec.classes, seen, name)
    is_known = declared or len(seen) < 2 or all(map(is_plain, seen)) or seen == ("false", "true")
    if has_order and not is_known:
        raise DataError(
            f"The classes of {quoted(name)} are text, so their order is not known. List them from "
            "lowest to highest with "
            + option("classes")
            + f". They are {listing(list(map(quoted, seen)), 12)}."
        )
    return seen


def _as_given(given: tuple[object, ...], seen: tuple[str, ...], name: str) -> tuple[str, ...]:
    """The classes in the user's order. One that no row has is passed over."""
    found = []
    absent = []
    for each in given:
        try:
            found.append(find_level(each, seen, name))
        except DataError:
            absent.append(str(each))
    if repeated := [level for level, count in Counter(found).items() if count > 1]:
        raise DataError(option("classes") + f" lists {quoted(repeated[0])} twice.")
    if unlisted := [quoted(level) for level in seen if level not in found]:
        hint = f" No row has {listing(list(map(quoted, absent)))}." if absent else ""
        if absent and any("," in level for level in unlisted):
            hint += " Put double quotes around a class that has a comma."
        raise DataError(
            option("classes")
            + f" must list every class of {quoted(name)}, but lacks {listing(unlisted)}.{hint} "
            "If a class means 'no answer', leave out its rows with " + option("na_values") + "."
        )
    return tuple(found)


def _not_two_classes(name: str, found: tuple[str, ...], family: Family) -> str:
    """The message for a target that does not have the two classes that its family needs."""
    message = (
        f"A {family.name} model needs two classes, but {quoted(name)} has "
        f"{counted(len(found), 'value')} to train on: {listing(list(map(quoted, found)))}."
    )
    if twins := look_alikes(found):
        return f"{message} Give {listing(twins)} one spelling each."
    if len(found) > 2:
        message += (
            " For more classes, use "
            + option("family", "multinomial")
            + " or, if they have an order, ordinal."
        )
        if all(map(is_number, found)):
            message += (
                " If it counts successes, name the column of trials with "
                + option("trials")
                + "; if it is their share, with "
                + option("weights")
                + "."
            )
    return message


def _why_one_class(frame: ModelFrame, name: str, seen: tuple[str, ...]) -> str:
    """An explanation of where the other rows went, if the training rows have a single class."""
    counts = frame.counts
    if counts is None or len(frame.training.levels[name]) > 1:
        return ""
    if len(seen) > 1:
        return (
            " The other rows were all held out, so lower "
            + option("test_size")
            + " or change "
            + option("split")
            + "."
        )
    causes = counts.causes()
    if not causes:
        return ""
    dropped = counts.read - sum(counts.kept)
    text = (
        f" {dropped:,} of the {counted(counts.read, 'row')} were dropped: " + listing(causes) + "."
    )
    if counts.imputable:
        text += " Leave out the emptiest columns, with " + option("drop") + " or from the formula."
    return text
