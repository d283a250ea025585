"""Decides which rows enter the fit, and counts the rest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from leastwise.design.expression import Expression
from leastwise.design.screen import inspect
from leastwise.errors import quoted
from leastwise.numerics.arrays import Array
from leastwise.tables.table import Block, Fault, Request

_BAD_ROWS_SHOWN = 5


class RowError(Exception):
    """A row stops the fit. Its line is looked up later, where the table is at hand."""

    def __init__(self, part: int, row: int, detail: str) -> None:
        super().__init__(part, row, detail)
        self.part, self.row, self.detail = part, row, detail


@dataclass
class Tally:
    read: int = 0
    kept: list[int] = field(default_factory=list)  # for each part
    weightless: int = 0
    bad: int = 0
    incomplete: int = 0  # rows dropped for a missing value
    imputable: int = 0  # those of them that imputing would keep
    missing: Counter[str] = field(default_factory=Counter)  # the dropped rows' gaps, by column
    filled: Counter[str] = field(default_factory=Counter)  # the kept rows' gaps
    bad_columns: Counter[str] = field(default_factory=Counter)
    bad_examples: list[tuple[int, int, str]] = field(default_factory=list)

    def merge(self, other: Tally) -> Tally:
        merged = Tally(**{name: value + getattr(other, name) for name, value in vars(self).items()})
        del merged.bad_examples[_BAD_ROWS_SHOWN:]
        return merged

    @property
    def clean(self) -> bool:
        return self.read == sum(self.kept) and not self.filled


@dataclass(frozen=True)
class Gate:
    request: Request
    required: frozenset[str]  # the columns that are never imputed
    transforms: Mapping[Expression, str]
    weights: str | None
    missing: str
    skip_bad_rows: bool
    renamed: Mapping[str, str] = field(default_factory=dict)  # from the table's spelling

    def admit(
        self, block: Block, tally: Tally, part: int, first: int
    ) -> tuple[Array | None, dict[str, Array]]:
        """The mask of rows to keep, or None for all; and the masks of gaps."""
        gaps, faults = inspect(block, self.transforms)
        if not gaps and not faults and self.weights is None:
            return None, gaps
        keep = self._weighted(block, tally, part, first)
        self._pass_over(faults, keep, tally, part, first)
        if self.missing == "error":
            self._refuse_gaps(gaps, keep, part, first)
        complete, has_required = keep.copy(), keep.copy()
        for name, mask in gaps.items():
            complete &= ~mask
            if name in self.required:
                has_required &= ~mask
        kept = has_required if self.missing == "impute" else complete
        tally.incomplete += int(keep.sum() - kept.sum())
        tally.imputable += int(has_required.sum() - kept.sum())
        for name, mask in gaps.items():
            if self.missing != "impute" or name in self.required:
                tally.missing += Counter({name: int((mask & keep).sum())})
            tally.filled += Counter({name: int((mask & kept).sum())})
        return None if kept.all() else kept, gaps

    def _weighted(self, block: Block, tally: Tally, part: int, first: int) -> Array:
        if self.weights is None:
            return np.ones(block.size, bool)
        weights = block.numbers(self.weights)
        if len(negative := np.flatnonzero(weights < 0)):
            detail = (
                f"the weight in column {quoted(self.weights)} is {weights[negative[0]]:g}. "
                "Weights cannot be negative; a weight of 0 leaves a row out."
            )
            raise RowError(part, first + int(negative[0]), detail)
        tally.weightless += int((weights == 0).sum())
        return np.asarray(weights != 0)

    def _pass_over(
        self, faults: list[Fault], keep: Array, tally: Tally, part: int, first: int
    ) -> None:
        for fault in sorted(faults, key=lambda fault: fault.rows[0]):
            if not len(rows := fault.rows[keep[fault.rows]]):
                continue
            if not self.skip_bad_rows:
                detail = fault.detail if rows[0] == fault.rows[0] else f"{_cause(fault)}. Mend it"
                remedy = "--skip-bad-rows leaves such rows out."
                raise RowError(part, first + int(rows[0]), f"{detail}. {remedy}")
            keep[rows] = False
            tally.bad += len(rows)
            tally.bad_columns += Counter({fault.column: len(rows)} if fault.column else {})
            shown = rows[:_BAD_ROWS_SHOWN].tolist()
            tally.bad_examples += [(part, first + row, _cause(fault)) for row in shown]
        tally.bad_examples.sort()

    def _refuse_gaps(self, gaps: dict[str, Array], keep: Array, part: int, first: int) -> None:
        found = [(int(np.argmax(m & keep)), name) for name, m in gaps.items() if (m & keep).any()]
        if found:
            row, name = min(found)
            detail = f"column {quoted(name)} has no value. Use --missing drop or --missing impute."
            raise RowError(part, first + row, detail)


def _cause(fault: Fault) -> str:
    return f"{quoted(fault.column)} is {fault.summary}" if fault.column else fault.summary
