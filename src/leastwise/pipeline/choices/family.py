"""The family where none was named: logistic for a target of two classes, and else linear."""

import operator
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.design.design import Design
from leastwise.design.expression import Expression, Variable, evaluate
from leastwise.design.plan import Plan, TextTargetError
from leastwise.design.spec.model_spec import ModelSpec
from leastwise.errors import DataError
from leastwise.families.binomial import Logistic
from leastwise.inference.results.record import Choice
from leastwise.messages import option
from leastwise.passes.batches import Batch
from leastwise.passes.execution.runner import Runner
from leastwise.passes.model_frame import ModelFrame, open_frame
from leastwise.tables.cells.labels import labels_in
from leastwise.tables.table import Table

_LEADING_ROWS = 10_000
_AFFIRMATIVE = ("1", "true", "yes", "y", "t")


def choose_family(table: Table, spec: ModelSpec, runner: Runner) -> tuple[ModelFrame, ModelSpec]:
    """The frame, before any pass, and the specification with its family.

    A target whose leading rows are all 0 or 1 takes a pass, to see whether the rest are.
    """
    if not spec.family_open or spec.family.weights_are_trials or spec.family.has_classes:
        return open_frame(table, spec, runner), spec
    try:
        frame = open_frame(table, spec, runner)
    except TextTargetError as error:
        if error.plan is None or not _may_have_two_labels(table, error.plan):
            raise
    else:
        if _is_meant_as_linear(frame.plan) or not _holds_zeros_and_ones(frame):
            return frame, spec
    spec = replace(spec, family=Logistic(), roles=replace(spec.roles, class_target=True))
    return open_frame(table, spec, runner), spec


def _is_meant_as_linear(plan: Plan) -> bool:
    return bool(plan.effects or plan.endogenous) or not isinstance(plan.target, Variable)


def _may_have_two_labels(table: Table, plan: Plan) -> bool:
    if _is_meant_as_linear(plan):
        return False
    name = plan.required[0]
    blocks = table.leading_blocks({name: "text"}, _LEADING_ROWS)
    return len({label for block in blocks for label in labels_in(block, name).counts()}) <= 2


def _holds_zeros_and_ones(frame: ModelFrame) -> bool:
    """Whether the target has both 0 and 1, and no other value."""
    table = frame.dataset.table
    name = frame.plan.required[0]
    task = partial(_values, frame.plan.target)
    try:
        if frame.policy.where is None:
            # The target's column alone settles nearly every table, at next to no cost.
            for block in table.leading_blocks({name: frame.plan.request[name]}, 1):
                leading = block.numbers(name)[:64].tolist()
                if any(value == value and value not in (0, 1) for value in leading):
                    return False
        first = frame.dataset.first()
    except DataError:
        return False  # the fit's first pass will report the error
    if first is None or not task(first) <= {0.0, 1.0}:
        return False
    values: set[float] = frame.dataset.reduce(task, operator.or_, "Reading the target")
    return values == {0.0, 1.0}


def _values(target: Expression, batch: Batch) -> set[float]:
    """The distinct values of the target, with 2 standing for any but 0 and 1."""
    y = evaluate(target, batch.block)
    return set(np.unique(np.where((y == 0) | (y == 1), y, 2.0)).tolist())


def family_choices(spec: ModelSpec, design: Design) -> list[Choice]:
    """The lines that report a chosen family, and which of two classes is modelled."""
    name = design.target.name
    classes = design.target.classes
    message: str
    if classes is not None and spec.family.has_order and spec.classes is None:
        order = " < ".join(classes if len(classes) <= 12 else [*classes[:3], "...", classes[-1]])
        message = f"The classes are in the order {order}; " + option("classes") + " gives another"
        return [Choice("classes", [name], message)]
    if classes is None or spec.family.by_class or spec.positive_class is not None:
        return []
    found: list[Choice] = []
    other, modelled = classes
    if modelled.casefold() not in _AFFIRMATIVE:
        message = (
            f"This models the chance of {modelled}; for that of {other}, name it with "
            + option("positive_class")
        )
        found.append(Choice("positive_class", [name], message))
    if spec.family_open and spec.family.optimiser == Logistic.optimiser:
        message = f"The family is logistic, since {name} has two classes"
        if {other.casefold(), modelled.casefold()} in ({"0", "1"}, {"false", "true"}):
            message += "; " + option("family", "linear") + " gives least squares"
        else:
            message += "; " + option("family", "probit") + " is the other choice"
        found.append(Choice("family", [name], message))
    return found
