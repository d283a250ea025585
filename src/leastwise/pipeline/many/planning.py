"""What many fits share: their groups, their targets, and how each target is read and modelled."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastwise.checks import check_number
from leastwise.design.design import Input
from leastwise.design.expression import Variable, columns_in
from leastwise.design.parsing.atoms import Atom
from leastwise.design.parsing.formula import for_each_target, parse
from leastwise.design.plan import Plan
from leastwise.design.roles import columns_for_parsing
from leastwise.design.spec.model_spec import ModelSpec
from leastwise.errors import UsageError, quoted
from leastwise.messages import option
from leastwise.passes.execution.runner import Runner
from leastwise.passes.piles import Order
from leastwise.pipeline.choices.family import choose_family
from leastwise.pipeline.choices.serial import time_column
from leastwise.pipeline.many.result import Window
from leastwise.pipeline.series.lags import keys_of, time_form
from leastwise.tables.names import Names
from leastwise.tables.stored import Source
from leastwise.tables.table import Form, Table

_LEADING_ROWS = 64


class Each(NamedTuple):
    """What there is a fit for each of, in the table's own names."""

    by: list[str]
    window: Window
    targets: list[str]  # empty for the one target of the specification
    formulas: list[str]  # one for each target, if a formula has several

    @classmethod
    def of(
        cls,
        table: Table,
        by: str | Sequence[str] | None,
        window: object,
        targets: str | Sequence[str] | None,
        formula: str | None,
    ) -> "Each":
        """The user's options, checked. A text of targets is one name unless it has commas."""
        names = Names(table.names, table.name)
        if window is not None and window != "all":
            if isinstance(window, str):
                raise UsageError(
                    option("window") + f" is a number of rows, or all, not {quoted(window)}."
                )
            check_number("window", window, 2, kind="whole")
            window = int(window)  # type: ignore[call-overload]
        if isinstance(targets, str) and ("," not in targets or names.matches(targets)):
            targets = None
        found = cls(
            names.find_all(by), window, names.find_all(targets), for_each_target(formula or "")
        )
        for name, given, columns in (("by", by, found.by), ("target", targets, found.targets)):
            if given is not None and not columns:
                raise UsageError(option(name) + " needs a column.")
        return found

    @property
    def is_many(self) -> bool:
        return bool(self.by or self.window or self.has_targets)

    @property
    def has_targets(self) -> bool:
        return bool(self.targets or self.formulas)


class Job(NamedTuple):
    """The fits of one target: their specification, and its plan on the whole table.

    Targets that are plain measures share the first one's, and only name their own column.
    """

    spec: ModelSpec
    plan: Plan
    column: str | None = None

    @property
    def target(self) -> str:
        return self.column or self.plan.name_of(Atom(self.plan.target))

    def own(self) -> "Job":
        """The job with a specification and a plan of its own."""
        spec, plan, column = self
        if column is None:
            return self
        request = {name: form for name, form in plan.request.items() if name != spec.roles.target}
        plan = replace(plan, target=Variable(column), request=request | {column: "number"})
        return Job(replace(spec, roles=replace(spec.roles, target=column)), plan)


def order_of(source: Source, spec: ModelSpec, each: Each) -> Order:
    """The order in which to store the rows."""
    names = Names(source.names, source.name)
    numbers = names.find_all(spec.roles.numeric)
    by = []
    for name in each.by:
        info = source.info(name)
        form: Form = "code" if name in numbers else "key" if info.form == "number" else info.form
        by.append(Input(name, form, notation=info.notation))
    if each.window is None or spec.roles.time is None:
        return Order(tuple(by))
    time = names.find(spec.roles.time)
    return Order(tuple(by), Input(time, time_form(source, spec, time)))


def plan_jobs(
    source: Source, spec: ModelSpec, each: Each, runner: Runner
) -> tuple[list[Job], list[tuple[str, Form]]]:
    """A job for each target, and the columns that their fits will read.

    A target's family is chosen on all the rows, so that its fits can be compared.
    """
    names = Names(source.names, source.name)
    columns = columns_for_parsing(source, names, names.find_all(spec.roles.numeric))
    of_formulas = (
        columns_in(parse(text, columns, lambda _: [], ()).target) for text in each.formulas
    )
    aside = frozenset(each.by).union(each.targets, *of_formulas)
    spec = replace(spec, roles=replace(spec.roles, aside=aside))
    choices: list[tuple[str | None, str | None]] = [
        *((None, text) for text in each.formulas),
        *((name, spec.roles.formula) for name in each.targets),
    ] or [(spec.roles.target, spec.roles.formula)]
    jobs: list[Job] = []
    wanted: dict[tuple[str, Form], None] = {}
    measures = _measures(source, each.targets) if not spec.family.has_classes else set()
    shared = None  # the job of a target that is a plain measure, which serves the others that are
    for target, formula in choices:
        if target in measures and shared is not None:
            jobs.append(shared._replace(column=target))
            wanted[target, "number"] = None
            continue
        roles = replace(spec.roles, target=target, formula=formula)
        frame, chosen = choose_family(
            source, replace(spec, roles=roles, rows=spec.rows.tolerant), runner
        )
        plan = frame.plan
        if both := set(each.by).intersection(plan.required[:1]):
            raise UsageError(
                f"{quoted(both.pop())} is the target, so it cannot be " + option("by") + " too."
            )
        is_chosen = chosen.family is not spec.family
        jobs.append(Job(replace(chosen, rows=spec.rows, family_open=is_chosen), plan))
        shared = jobs[-1] if target in measures else shared
        source.left_out |= plan.left_out
        wanted |= dict.fromkeys(plan.request.items())
        if (time := time_column(frame)) is not None and time not in plan.request:
            wanted[time, "date"] = None
    if spec.roles.time is not None and each.window is None:
        units = keys_of(source, spec, names.find(spec.roles.time)).units
        wanted |= dict.fromkeys((unit.name, unit.form) for unit in units)
    for lag in spec.series.lags if spec.series and each.window is None else ():
        wanted[lag.column, jobs[0].plan.request.get(lag.name, "number")] = None
    return jobs, list(wanted)


def _measures(source: Source, targets: list[str]) -> set[str]:
    """The targets that are plain numbers, and whose first rows are not just 0 and 1."""
    infos = ((name, source.info(name)) for name in targets)
    plain = [name for name, info in infos if info.form == "number" and not info.doubts]
    if len(plain) < 2:
        return set()
    # An array gives its columns all at once, or else one by one.
    request: dict[str, Form] = dict.fromkeys([*source.matrix_columns, *plain], "number")
    source.prepare(request)
    for block in (block for part in source.parts()[:1] for block in part.blocks(request)):
        head = block.take(np.arange(min(block.size, _LEADING_ROWS)))
        values = np.array([head.numbers(name) for name in plain])
        others = (np.isfinite(values) & (values != 0) & (values != 1)).any(axis=1)
        return {name for name, has_others in zip(plain, others, strict=True) if has_others}
    return set()
