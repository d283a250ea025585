"""The filter that decides which rows enter a fit, and counts those that it leaves out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from leastwise.design.design import Input
from leastwise.design.expression import Expression, evaluate
from leastwise.design.screen import inspect
from leastwise.design.spec.model_spec import RowSpec
from leastwise.errors import quoted
from leastwise.families import Family
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.passes.totals_row import Ends
from leastwise.tables.table import SECOND_TABLE, Block, Fault, Request

_BAD_ROWS_SHOWN = 5
TOTALS = "the row is the sum of all the others, so it holds totals, not data. Delete it"
ONE_TABLE = "Its rows may be of another kind, so put each table in a file of its own."
_OR_ALLOW = (
    " To fit them all as one table, column by column, add " + option("allow", "second-table") + "."
)


class RowError(Exception):
    """An error in one row, which stops the fit.

    The row's line in its file is looked up later, where the table is at hand.
    """

    def __init__(self, part: int, row: int, detail: str) -> None:
        super().__init__(part, row, detail)
        self.part = part
        self.row = row
        self.detail = detail


@dataclass
class FilterCounts:
    """The counts of the rows that the filter read, kept and left out in a pass."""

    read: int = 0
    kept: list[int] = field(default_factory=list)  # for each part
    excluded: int = 0  # rows that do not meet the `where` condition
    weightless: int = 0
    unlagged: int = 0  # rows for which a lag has no earlier value
    bad: int = 0
    incomplete: int = 0  # rows dropped for a missing value
    imputable: int = 0  # the incomplete rows that imputing would keep
    missing: Counter[str] = field(default_factory=Counter)  # the dropped rows' gaps, by column
    answered: int = 0  # the incomplete rows that have a target
    answered_gaps: Counter[str] = field(default_factory=Counter)  # the answered rows' gaps
    filled: Counter[str] = field(default_factory=Counter)  # the kept rows' gaps
    bad_columns: Counter[str] = field(default_factory=Counter)
    bad_examples: list[tuple[int, int, str]] = field(default_factory=list)  # part, row, cause
    second_tables: list[tuple[int, int]] = field(default_factory=list)  # first part and row
    ends: list[Ends] = field(default_factory=list)  # from the first pass alone

    def merge(self, other: FilterCounts) -> FilterCounts:
        """The counts of both sets of rows. Every field adds: numbers, counters and lists alike."""
        pairs = zip(vars(self).items(), vars(other).values(), strict=True)
        sums = {name: own + added if added else own for (name, own), added in pairs}
        merged = FilterCounts(**sums)
        merged.bad_examples = merged.bad_examples[:_BAD_ROWS_SHOWN]
        return merged

    @property
    def clean(self) -> bool:
        """Whether every row went through as it was, so that later passes need no filter."""
        return self.read == sum(self.kept) and not self.filled

    def causes(self) -> list[str]:
        """Phrases for why rows were dropped, such as "12 are malformed"."""
        causes = [f"{quoted(name)} is missing in {n:,}" for name, n in self.missing.most_common(5)]
        if self.excluded:
            causes.append(f"{self.excluded:,} do not meet " + option("where"))
        if self.unlagged:
            causes.append(f"{self.unlagged:,} have no earlier value for a lag")
        if self.bad:
            causes.append(f"{self.bad:,} are malformed")
        if self.weightless:
            causes.append(f"{self.weightless:,} have a weight of zero")
        return causes


@dataclass(frozen=True)
class TargetRange:
    """The values that the family allows the target."""

    name: str
    expression: Expression
    family: Family

    @classmethod
    def of(cls, name: str, expression: Expression, family: Family) -> TargetRange | None:
        """The range of a target, or None if the family allows any value."""
        return cls(name, expression, family) if family.requirement else None

    def faults(self, block: Block) -> list[Fault]:
        """The rows whose target is out of range, if there are any."""
        y = evaluate(self.expression, block)
        if not len(rows := np.flatnonzero(self.family.out_of_range(y))):
            return []
        detail = f"the target {quoted(self.name)} is {y[rows[0]]:g}. " + self.family.requirement
        return [Fault(rows, self.name, "out of range", detail, advise_skipping=False)]


@dataclass(frozen=True)
class RowFilter:
    """The columns to read, and the rules that a row of them must meet."""

    request: Request
    required: frozenset[str]  # the columns that are never imputed
    transforms: Mapping[Expression, str]
    weights: str | None
    policy: RowSpec
    target_range: TargetRange | None = None
    derived: tuple[Input, ...] = ()  # the parts of dates, for the passes before there is a design
    renamed: Mapping[str, str] = field(default_factory=dict)  # from the table's spelling
    totals: frozenset[tuple[int, int]] = frozenset()  # the part and row of each row of totals
    targets: frozenset[str] = frozenset()  # the columns that the target is made of
    lagged: frozenset[str] = frozenset()  # the columns that are lags
    one_table: bool = False  # whether a second table below the first stops the pass
    for_a_fit: bool = True  # False for a question to a model, which has no `allow` option
    optional: str | None = None  # a column that is read beside the model's, and decides no row

    @property
    def checks_values(self) -> bool:
        """Whether a row can be refused although its terms and its target are finite.

        For example, a missing cluster, time or group shows in neither the terms nor the target.
        """
        rules = self.weights, self.target_range, self.policy.where
        has_roles = bool(self.required - self.targets)
        return any(rule is not None for rule in rules) or bool(self.totals) or has_roles

    def admit(
        self, block: Block, counts: FilterCounts, part: int
    ) -> tuple[Array | None, dict[str, Array]]:
        """The mask of rows to keep, or None for all; and a mask of the gaps in each column.

        `counts` holds the counts of the part's earlier blocks. The rows that are left out of this
        block are added to it.
        """
        gaps, faults = inspect(block, self.transforms)
        if self.optional is not None:
            gaps.pop(self.optional, None)
            faults = [fault for fault in faults if fault.column != self.optional]
        if self.target_range is not None:
            faults += self.target_range.faults(block)
        for row in (row - counts.read for at, row in self.totals if at == part):
            if 0 <= row < block.size:
                faults.append(Fault(np.array([row]), None, "totals", TOTALS))
        if not gaps and not faults and self.weights is None and block.chosen is None:
            return None, gaps
        keep = np.ones(block.size, bool) if block.chosen is None else block.chosen.copy()
        counts.excluded += block.size - int(np.count_nonzero(keep))
        self._join_tables(faults, keep, counts, part)
        keep = self._weighted(block, keep, counts, part)
        self._pass_over(faults, keep, counts, part)
        for name in self.lagged & gaps.keys():
            counts.unlagged += int(np.count_nonzero(keep & gaps[name]))
            keep &= ~gaps[name]
        if self.policy.missing == "error":
            _refuse_gaps(gaps, keep, part, counts.read)
        keep = self._without_gaps(gaps, keep, counts)
        return None if keep.all() else keep, gaps

    def _join_tables(
        self, faults: list[Fault], keep: Array, counts: FilterCounts, part: int
    ) -> None:
        """A step that refuses a second table, or strikes its titles and header from `keep`."""
        starts = {int(each.rows[0]): each for each in faults if each.summary == SECOND_TABLE}
        for row, fault in sorted(starts.items()):
            if self.one_table:
                remedy = ONE_TABLE + (_OR_ALLOW if self.for_a_fit else "")
                raise RowError(part, counts.read + row, fault.detail + ". " + remedy)
            keep[fault.rows] = False
            counts.second_tables.append((part, counts.read + row))

    def _weighted(self, block: Block, keep: Array, counts: FilterCounts, part: int) -> Array:
        """The mask `keep` without the rows of zero weight. A negative weight is refused."""
        if self.weights is None:
            return keep
        weights = block.numbers(self.weights)
        if len(negative := np.flatnonzero(keep & (weights < 0))):
            detail = (
                f"the weight in column {quoted(self.weights)} is {weights[negative[0]]:g}. "
                "Weights cannot be negative; a weight of 0 leaves a row out."
            )
            raise RowError(part, counts.read + int(negative[0]), detail)
        counts.weightless += int((keep & (weights == 0)).sum())
        return np.asarray(keep & (weights != 0))

    def _pass_over(self, faults: list[Fault], keep: Array, counts: FilterCounts, part: int) -> None:
        """A step that refuses the first faulty row or, to skip such rows, strikes them out."""
        for fault in sorted(faults, key=lambda fault: fault.rows[0]):
            if not len(rows := fault.rows[keep[fault.rows]]):
                continue
            if not self.policy.skip_bad_rows:
                raise RowError(part, counts.read + int(rows[0]), _refusal(fault, int(rows[0])))
            keep[rows] = False
            counts.bad += len(rows)
            if fault.column:
                counts.bad_columns[fault.column] += len(rows)
            shown = rows[:_BAD_ROWS_SHOWN].tolist()
            counts.bad_examples += [(part, counts.read + row, _cause(fault)) for row in shown]
        counts.bad_examples.sort()

    def _without_gaps(self, gaps: dict[str, Array], keep: Array, counts: FilterCounts) -> Array:
        """The mask `keep` without the rows that have a missing value which is not imputed."""
        if not gaps:
            return keep
        imputes = self.policy.fills
        rows = np.flatnonzero(reduce(np.logical_or, gaps.values()) & keep)  # usually few
        gaps = {name: mask[rows] for name, mask in gaps.items()}
        has_required = np.ones(len(rows), bool)
        for name in self.required & gaps.keys():
            has_required &= ~gaps[name]
        kept = has_required & imputes
        answered = ~kept
        for name in self.targets & gaps.keys():
            answered &= ~gaps[name]
        counts.answered += int(answered.sum())
        counts.incomplete += len(rows) - int(kept.sum())
        counts.imputable += int(has_required.sum() - kept.sum())
        dropping = {n: mask for n, mask in gaps.items() if not imputes or n in self.required}
        counts.missing += Counter({name: int(mask.sum()) for name, mask in dropping.items()})
        counts.filled += Counter({name: int((m & kept).sum()) for name, m in gaps.items()})
        counts.answered_gaps += Counter({n: int((m & answered).sum()) for n, m in gaps.items()})
        keep = keep.copy()
        keep[rows[~kept]] = False
        return keep


def _refuse_gaps(gaps: dict[str, Array], keep: Array, part: int, first: int) -> None:
    found = [(int(np.argmax(m & keep)), name) for name, m in gaps.items() if (m & keep).any()]
    if found:
        row, name = min(found)
        detail = (
            f"column {quoted(name)} has no value. Use "
            + option("missing", "drop")
            + " or "
            + option("missing", "impute")
            + "."
        )
        raise RowError(part, first + row, detail)


def _refusal(fault: Fault, row: int) -> str:
    detail = fault.detail if row == fault.rows[0] else f"{_cause(fault)}. Mend it"
    if fault.advise_skipping:
        return detail + ". " + option("skip_bad_rows", True) + " leaves such rows out."
    return detail + "."


def _cause(fault: Fault) -> str:
    return f"{quoted(fault.column)} is {fault.summary}" if fault.column else fault.summary
