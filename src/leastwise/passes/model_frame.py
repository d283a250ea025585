"""The model frame: the rows and columns that a model uses, and how the rows are split."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import accumulate

from leastwise.design.expression import Expression, Variable, columns_in
from leastwise.design.parsing.atoms import Atom
from leastwise.design.plan import Plan
from leastwise.design.roles import make_plan
from leastwise.design.spec.combinations import check_combination
from leastwise.design.spec.model_spec import ModelSpec, RowSpec
from leastwise.design.unfit import holds_numbers
from leastwise.errors import DataError, counted, listing
from leastwise.families import Family
from leastwise.messages import joined, option
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import BatchReader
from leastwise.passes.dataset import Dataset
from leastwise.passes.execution.runner import Runner
from leastwise.passes.profile import Ceilings, ColumnProfile, profile_columns
from leastwise.passes.row_filter import TOTALS, FilterCounts, RowFilter, TargetRange
from leastwise.passes.scales import scales_of
from leastwise.passes.split import Split
from leastwise.passes.totals_row import end_parts, totals_rows
from leastwise.tables.table import Table


@dataclass(frozen=True)
class ModelFrame:
    """The rows and columns of a model, like R's model frame, but with the rows left in place.

    A model of plain numbers needs nothing counted beforehand. Its `counts` are then None until the
    pass that sums its rows supplies them.
    """

    plan: Plan
    dataset: Dataset
    counts: FilterCounts | None = None
    whole: ColumnProfile = field(default_factory=ColumnProfile)  # of all the rows kept
    training: ColumnProfile = field(default_factory=ColumnProfile)
    draws_excerpt: bool = False  # whether the pass that sums the rows sets some of them aside
    draws_at_random: bool = False  # and whether it draws `RandomRows`
    check_counts: Callable[[Plan, FilterCounts], None] | None = None  # run after the first pass
    ceilings: Ceilings | None = None  # for the pass that counts the levels

    @property
    def split(self) -> Split | None:
        return self.dataset.reader.split

    @property
    def training_segments(self) -> tuple[int, ...]:
        return (0,) if self.split is None else self.split.training_segments

    @property
    def imputes(self) -> bool:
        return self.policy.fills

    @property
    def policy(self) -> RowSpec:
        return self.dataset.reader.row_filter.policy


def with_counts(frame: ModelFrame, counts: FilterCounts) -> ModelFrame:
    """The frame with the counts of its first pass. No rows, or a row of totals, is an error.

    If bad rows are to be skipped, a row of totals is marked instead. The frame then still has no
    counts, and the pass has to run again.
    """
    dataset = frame.dataset
    rules = frame.dataset.reader.row_filter
    if frame.check_counts is not None:
        frame.check_counts(frame.plan, counts)
    if not sum(counts.kept):
        raise _no_rows(dataset.table, counts)
    totals = list(
        totals_rows(dataset.table, dataset.runner, rules.request, counts.ends, counts.read)
    )
    if not totals:
        return replace(
            frame,
            counts=counts,
            dataset=dataset.changed(end_parts=frozenset(), filters=not counts.clean),
        )
    if not rules.policy.skip_bad_rows:
        part, row = totals[0]
        raise DataError(
            f"{dataset.locate(part, row)}: {TOTALS}, or add " + option("skip_bad_rows", True) + "."
        )
    rules = replace(rules, totals=frozenset(totals))
    return replace(frame, dataset=dataset.changed(end_parts=frozenset(), row_filter=rules))


def open_frame(table: Table, spec: ModelSpec, runner: Runner) -> ModelFrame:
    """The frame with each column in its role, before any pass but one for scale().

    As in R, that sees every row that has the column, whatever else the row lacks.
    """
    plan = make_plan(table, spec.roles)
    check_combination(spec, plan)
    frame = frame_for(plan, table, spec, runner)
    if not (unscaled := [each for each in plan.scaled if each not in spec.roles.scales]):
        return frame
    rows = frame.dataset.changed(filters=False, end_parts=frozenset())
    if spec.rows.skip_bad_rows:
        rows = count_rows(frame)[0].dataset
    scales = {**spec.roles.scales, **scales_of(rows, unscaled)}
    return open_frame(table, replace(spec, roles=replace(spec.roles, scales=scales)), runner)


def with_levels(frame: ModelFrame, spec: ModelSpec) -> ModelFrame:
    """The frame with its rows and levels counted, where the model needs that first."""
    if not _counts_first(frame.plan, spec):
        return frame
    frame = count_rows(frame)[0]
    levels = frame.whole.levels
    if numbers := {name for name in frame.plan.guessed if holds_numbers(levels[name])}:
        # These columns are mostly numbers. Read as such, their cells of text get the usual error.
        spec = replace(spec, roles=replace(spec.roles, numbers=spec.roles.numbers | numbers))
        again = open_frame(frame.dataset.table, spec, frame.dataset.runner)
        return with_levels(replace(again, check_counts=frame.check_counts), spec)
    return frame


def frame_for(plan: Plan, table: Table, spec: ModelSpec, runner: Runner) -> ModelFrame:
    """The frame of a given plan, before any pass."""
    if not table.parts():
        raise _no_rows(table, FilterCounts())
    ends = end_parts(table) if spec.rows.seeks_totals else frozenset()
    # A fit of one pass would lose more by writing its blocks out than a second pass could gain.
    reads_again = _counts_first(plan, spec) or spec.reads_again
    cache = runner.new_cache(spills=not table.in_memory and reads_again)
    reader = BatchReader(_row_filter(plan, spec), end_parts=ends, cache=cache)
    chooses_errors = spec.errors.kind == "auto" and not (plan.clusters or plan.random)
    return ModelFrame(
        plan,
        Dataset(table, runner, reader),
        draws_excerpt=chooses_errors,
        draws_at_random=needs_random_rows(plan, spec)
        or (spec.keeps_sample and not spec.split.is_trial),
    )


def needs_random_rows(plan: Plan, spec: ModelSpec) -> bool:
    """Whether a model's intervals and typical values come from a sample of its rows.

    Those of plain numbers with textbook errors do not, to be quick.
    """
    if not spec.samples_rows or spec.split.is_trial:
        return False
    is_textbook = spec.errors.kind == "classical" and not (spec.penalty.present or spec.auto)
    has_more = plan.categories or plan.effects or plan.splines or spec.roles.formula
    return bool(has_more or not is_textbook)


def _counts_first(plan: Plan, spec: ModelSpec) -> bool:
    """Whether a model needs its rows and levels counted before its design can be made."""
    has_levels = plan.categories or plan.class_target or plan.groupings
    return bool(spec.split.deals_rows or has_levels or spec.rows.fills or plan.splines)


def count_rows(frame: ModelFrame) -> tuple[ModelFrame, FilterCounts]:
    """The frame with its counts and levels, which takes a pass unless it has them."""
    while frame.counts is None:
        counts, profile = profile_columns(frame.dataset, frame.plan, frame.imputes, frame.ceilings)
        frame = replace(with_counts(frame, counts), whole=profile, training=profile)
    return frame, frame.counts


def with_given_folds(frame: ModelFrame, folds: Array) -> ModelFrame:
    """The frame split by the caller: `folds` numbers each kept row's fold, from 0."""
    frame = count_rows(frame)[0]
    split = Split(len(folds), len(folds), int(folds.max()) + 1, given=folds)
    return with_split(frame, split)


def _row_filter(plan: Plan, spec: ModelSpec) -> RowFilter:
    atoms = [Atom(plan.target), *plan.atoms]
    transforms: dict[Expression, str] = {
        atom.expression: plan.name_of(atom)
        for atom in reversed(atoms)
        if not isinstance(atom.expression, Variable) and not atom.categorical
    }
    transforms |= {
        offset: name for offset, name in plan.offsets.items() if not isinstance(offset, Variable)
    }
    return RowFilter(
        request=plan.request,
        required=frozenset(plan.required),
        targets=frozenset(columns_in(plan.target)),
        lagged=frozenset(plan.lagged),
        transforms=transforms,
        weights=plan.weights,
        policy=spec.rows,
        derived=tuple(plan.derived.values()),
        one_table="second-table" not in spec.allowed,
        target_range=TargetRange.of(plan.name_of(Atom(plan.target)), plan.target, spec.family),
    )


def with_split(frame: ModelFrame, split: Split | None) -> ModelFrame:
    """A counted frame, with its rows dealt out by this split."""
    assert frame.counts is not None
    before = [0, *accumulate(frame.counts.kept)]
    return replace(frame, dataset=frame.dataset.changed(split=split, before=before))


def suited_family(frame: ModelFrame, spec: ModelSpec) -> Family:
    """The family, adapted to the target's levels: to their number, or to a target of shares."""
    if not frame.plan.class_target or spec.positive_class is not None:
        return spec.family
    levels = frame.training.levels[frame.plan.required[0]]
    return spec.family.for_levels(levels, weighted=frame.plan.weights is not None)


def _no_rows(table: Table, counts: FilterCounts) -> DataError:
    if not counts.read:
        return DataError(f"{table.name} has no rows.")
    causes = listing(counts.causes())
    message = (
        f"None of the {counted(counts.read, 'row')} of {table.name} can be used: " + causes + "."
    )
    if counts.imputable:
        message += (
            " Leave out the emptiest columns with "
            + option("drop")
            + " or, to predict, use "
            + option("missing", "mark")
            + "."
        )
    hints = (note for note in table.notes() if note.startswith("No row has"))
    return DataError(joined(" ", [message, *hints]))
