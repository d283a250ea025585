"""The choice of the family, the columns and the split, which may take a second fit."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Protocol, TypeVar

from leastwise import limits
from leastwise.design.spec.model_spec import ModelSpec
from leastwise.fitting.fitter import Fitter
from leastwise.fitting.optimum import Fitted
from leastwise.passes.dealing import dealt
from leastwise.passes.execution.runner import Runner
from leastwise.passes.model_frame import ModelFrame, open_frame, suited_family, with_levels
from leastwise.passes.profile import Ceilings
from leastwise.pipeline.choices.family import choose_family
from leastwise.pipeline.choices.gaps import EmptyColumnsError, check_gaps
from leastwise.pipeline.choices.split import (
    cannot_score_held_out,
    judged_split,
    with_groups,
    without_whole_groups,
)
from leastwise.tables.table import Table


class _Attempt(Protocol):
    @property
    def fitted(self) -> Fitted: ...


T = TypeVar("T", bound=_Attempt)


def settled(
    table: Table, spec: ModelSpec, runner: Runner, attempt: Callable[[ModelFrame, ModelSpec], T]
) -> tuple[T, ModelSpec]:
    """The final result of `attempt`, and the specification with every choice filled in.

    The attempt is made again if the first pass finds mostly empty columns, or if the residuals show
    that a random split does not suit the rows.
    """
    try:
        frame, chosen = _frame_and_family(table, spec, runner)
        found = attempt(frame, chosen)
    except EmptyColumnsError as error:
        roles = replace(spec.roles, empty=spec.roles.empty | error.shares)
        return settled(table, replace(spec, roles=roles), runner, attempt)
    if not chosen.split.deals_rows or chosen.split.scheme != "auto":
        return found, chosen
    chosen = replace(chosen, split=judged_split(found.fitted, chosen))
    if chosen.split.scheme == "random":
        return found, chosen
    return attempt(dealt(frame, chosen.split), chosen), chosen


def _frame_and_family(
    table: Table, spec: ModelSpec, runner: Runner
) -> tuple[ModelFrame, ModelSpec]:
    """The model frame, and the specification with its family settled.

    The target's levels show how many classes there are, or that it holds proportions instead.
    """
    frame, spec = _prepared(*choose_family(table, spec, runner))
    if (family := suited_family(frame, spec)) is not spec.family:
        spec = replace(spec, family=family)
    if spec.roles.class_target and not spec.family.has_classes:
        spec = replace(spec, roles=replace(spec.roles, class_target=False))
        frame, spec = _prepared(open_frame(table, spec, runner), spec)
    return frame, spec


def _ceilings(frame: ModelFrame, spec: ModelSpec) -> Ceilings:
    """The size limits that are checked against each batch's levels, so that a refusal comes early.

    The limit on terms is left out if rare levels are pooled, since pooling may meet it.
    """
    needs_gram = frame.plan.crossed and Fitter.of(spec, frame.plan).needs().gram
    terms = limits.SUMMARY_TERMS if needs_gram else limits.TERMS
    return Ceilings(
        terms=terms if spec.rows.min_count is None else None,
        classes=limits.PENALISED_CLASSES if spec.family.by_class else None,
    )


def _prepared(frame: ModelFrame, spec: ModelSpec) -> tuple[ModelFrame, ModelSpec]:
    """The frame with its levels counted and its rows split, and the specification to match."""
    frame, spec = with_groups(frame, spec)
    frame = replace(frame, ceilings=_ceilings(frame, spec), check_counts=partial(check_gaps, spec))
    frame = with_levels(frame, spec)
    split = dealt(frame, spec.split)
    if spec.split.scheme == "groups" and cannot_score_held_out(split):
        frame, spec = without_whole_groups(frame, spec)
        split = dealt(frame, spec.split)
    return split, spec
