"""All that is known of many fits: their keys, their figures, and the way to each one's record."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from leastwise import limits
from leastwise.design.design import Input
from leastwise.errors import FitError, UsageError, counted
from leastwise.inference.results.groups import GroupedFits
from leastwise.inference.results.record import TABLE_FIELDS, Finding, Fit
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.pipeline.many.estimates import Estimates, in_one_order, merged

Window = int | Literal["all"] | None

OK = "ok"
SATURATED = "as many terms as rows"
# The findings that leave a fit's figures in the table, but that its status has to tell of.
_AS_STATUS = ("separation", "not-converged")


def too_few_rows(rows: int, terms: int, dropped: int) -> str:
    """The status of a fit that has fewer rows than terms."""
    lost = f", after dropping {dropped:,} with a gap or no weight" if dropped else ""
    return f"Too few rows: {rows:,} for {counted(terms, 'term')}{lost}."


@dataclass
class Noted:
    """The fits that have findings of one code: how many, and the first of them with its finding."""

    fits: int
    position: int
    finding: Finding


@dataclass
class Many:
    """A fit for each run of rows and each target. Fit r * len(targets) + t is of run r."""

    title: str  # of one fit, such as "Linear regression"
    by: tuple[Input, ...]
    labels: list[str]  # of the groups
    targets: list[str]
    has_target_key: bool  # whether several targets were asked for
    groups: Array  # of each run
    window: Window = None
    time: Input | None = None  # the column whose values the windows' ends are
    ends: Array | None = None  # as in `Runs`
    notes: list[str] = field(default_factory=list)
    cautions: list[Finding] = field(default_factory=list)  # which may change the conclusion
    estimates: list[Estimates] = field(default_factory=list)
    statuses: dict[int, str] = field(default_factory=dict)  # by position, unless OK
    findings: dict[str, Noted] = field(default_factory=dict)  # of the plain fits, by code
    plain_fits: int = 0
    fits: dict[int, Fit] = field(default_factory=dict)  # the records that are kept
    refit: Callable[[int], Fit] | None = None  # which makes any other

    def __len__(self) -> int:
        return len(self.groups) * len(self.targets)

    def add(self, results: Iterable[tuple[int, Fit | str]]) -> None:
        """A step that takes in plain fits by position. One that failed is its status."""
        pieces: list[Estimates] = []
        for position, fit in results:
            if isinstance(fit, str):
                self.statuses[position] = fit
                continue
            self.plain_fits += 1
            pieces.append(Estimates.of_fit(position, fit))
            pieces = merged(pieces) if self.plain_fits % 2000 == 0 else pieces
            if self.window is None:
                self.fits[position] = fit
            for code, finding in {each.code: each for each in fit.result.findings[::-1]}.items():
                self.findings.setdefault(code, Noted(0, position, finding)).fits += 1
                if code in _AS_STATUS:
                    self.statuses[position] = code
            if fit.result.df_residual == 0:
                self.statuses[position] = SATURATED
        self.estimates += merged(pieces)

    @cached_property
    def terms(self) -> list[str]:
        """The terms that any fit has."""
        lists = []
        for each in sorted(self.estimates, key=lambda each: -len(each.terms)):
            has = each.present(slice(None)).any(axis=0) if each.levels is not None else None
            lists.append(each.terms if has is None else np.array(each.terms, object)[has].tolist())
        return in_one_order(lists)

    @cached_property
    def fields(self) -> list[str]:
        """The figures that the table has for each term."""
        more = (name for each in self.estimates for name in each.columns)
        return list(dict.fromkeys([*TABLE_FIELDS, *more]))

    @cached_property
    def has_figures(self) -> Array:
        """A mask of the fits that were made."""
        mask = np.zeros(len(self), bool)
        for each in self.estimates:
            mask[each.positions] = True
        return mask

    def by_term(self, name: str, terms: list[str] | None = None) -> Array:
        """One figure of every fit, as fits by terms. It is NaN where there is none."""
        terms = self.terms if terms is None else terms
        limits.MATRIX_BYTES.check(8 * len(self) * len(terms), "The array", "Use table().")
        places = {term: at for at, term in enumerate(terms)}
        table = np.empty((len(self), len(terms)))
        table[~self.has_figures] = np.nan
        for each in self.estimates:
            if each.terms == terms:
                first, last = each.positions[[0, -1]].tolist()
                is_run = last - first == len(each.positions) - 1
                table[slice(first, last + 1) if is_run else each.positions] = each.values(name)
                continue
            own = [at for at, term in enumerate(each.terms) if term in places]
            table[each.positions] = np.nan
            if own:
                columns = [places[each.terms[at]] for at in own]
                table[each.positions[:, None], columns] = each.values(name)[:, own]
        return table

    def compared(self) -> Iterator[tuple[str, int | None]]:
        """Each term, with each target whose fits are compared apart; None if all are together.

        Targets have their own units, so they are together only if there is nothing else to compare.
        """
        if len(self.targets) == 1 or (len(self.groups) == 1 and self.window is None):
            return ((term, None) for term in self.terms)
        return ((term, target) for target in range(len(self.targets)) for term in self.terms)

    def of_term(self, name: str, term: str, target: int | None) -> Array:
        """One figure of one term in every fit. It is NaN in those of any other than this target."""
        values = self.by_term(name, [term])[:, 0]
        if target is not None:
            values[np.arange(len(self)) % len(self.targets) != target] = np.nan
        return values

    def of_fits(self, name: str) -> Array:
        """The `rows` or the `r2` of every fit. One that was not made has NaN."""
        values = np.full(len(self), np.nan)
        for each in self.estimates:
            values[each.positions] = getattr(each, name)
        return values

    def fit(self, position: int) -> Fit:
        """The record of one fit, which is made now if it was not kept."""
        if position not in self.fits:
            if not self.has_figures[position] or self.refit is None:
                raise FitError("There is no such model: " + self.statuses[position])
            if self.window is not None:
                return self.refit(position)
            self.fits[position] = self.refit(position)
        return self.fits[position]

    def records(self, purpose: str) -> Iterator[Fit | None]:
        """The record of every fit of groups or targets; None for one that was not made."""
        if self.window is not None:
            raise UsageError(
                f"Windows cannot be {purpose} together, since a new row belongs to none. Leave out "
                + option("window")
                + " or, in Python, take one window's model with models[key]."
            )
        return (self.fit(at) if made else None for at, made in enumerate(self.has_figures))

    @cached_property
    def grouped(self) -> list[GroupedFits]:
        """The fits of each target, for new rows."""
        fits = list(self.records("used to predict"))
        count = len(self.targets)
        sibling = next(filter(None, fits))
        return [
            GroupedFits(self.by, self.labels, fits[at::count], target, sibling)
            for at, target in enumerate(self.targets)
        ]
