"""The figures of many fits, as arrays for each set of fits that have the same terms."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from leastwise.inference.coefficients import COVERAGE
from leastwise.inference.results.errors import judged_metrics
from leastwise.inference.results.record import Fit
from leastwise.numerics.arrays import Array
from leastwise.numerics.distributions import critical_value, two_sided_p

TESTS = ("statistic", "p_value", "ci_low", "ci_high")


@dataclass
class Estimates:
    """The figures of some fits. An array of `columns` has a row for each, by `terms`."""

    positions: Array  # of the fits among all, rising
    terms: list[str]
    columns: dict[str, Array]  # by the names of `Fit.coefficient_table`
    rows: Array
    r2: Array
    errors: Counter[str]  # the number of fits with each kind of standard errors
    references: Mapping[str, str] = field(default_factory=dict)  # by category
    # The degrees of freedom of fits that were solved together, whose tests are made when wanted.
    df: Array | None = None
    # A mask of the terms that are levels. A fit whose coefficient is NaN there lacks that term.
    levels: Array | None = None

    @classmethod
    def of_fit(cls, position: int, fit: Fit) -> "Estimates":
        """The figures of one plain fit."""
        result = fit.result
        errors = result.standard_errors
        kind = "none" if errors is None else "clustered" if errors.cluster else errors.kind
        return cls(
            np.array([position]),
            [term.name for term in result.terms],
            {name: np.array([values]) for name, values in fit.coefficient_table.items()},
            np.array([result.rows.used]),
            np.array([judged_metrics(fit).train.get("r2")], dtype=np.float64),
            Counter([kind]),
            fit.design.references,
        )

    def within(self, start: int, stop: int) -> slice:
        """The fits whose positions lie in a range."""
        return slice(*np.searchsorted(self.positions, [start, stop]).tolist())

    def values(self, name: str, fits: slice = slice(None)) -> Array:
        """One figure of some of the fits, by term. It is NaN if they do not have that figure."""
        if name in self.columns:
            return self.columns[name][fits]
        coef = self.columns["coef"][fits]
        if self.df is None or name not in TESTS:
            return np.full(coef.shape, np.nan)
        stderr = self.columns["stderr"][fits]
        df = self.df[fits, None]
        if name in ("statistic", "p_value"):
            statistic = coef / np.where(stderr > 0, stderr, np.nan)
            return statistic if name == "statistic" else two_sided_p(statistic, df)
        distinct, places = np.unique(self.df[fits], return_inverse=True)
        reach = np.array([critical_value(COVERAGE, int(each)) for each in distinct])[places, None]
        return np.asarray(coef - reach * stderr if name == "ci_low" else coef + reach * stderr)

    def present(self, fits: slice) -> Array:
        """A mask of the terms that each of some fits has."""
        coef = self.columns["coef"][fits]
        return np.ones(coef.shape, bool) if self.levels is None else ~(np.isnan(coef) & self.levels)


def merged(pieces: Iterable[Estimates]) -> list[Estimates]:
    """The figures of plain fits, with those of the same terms and figures in one piece."""
    alike: dict[object, list[Estimates]] = {}
    for each in pieces:
        key = tuple(each.terms), tuple(each.columns), tuple(each.references.items())
        alike.setdefault(key, []).append(each)
    return [_stacked(sorted(some, key=lambda each: each.positions[0])) for some in alike.values()]


def _stacked(pieces: Sequence[Estimates]) -> Estimates:
    first = pieces[0]
    positions = np.concatenate([each.positions for each in pieces])
    order = np.argsort(positions)
    return Estimates(
        positions[order],
        first.terms,
        {n: np.concatenate([each.columns[n] for each in pieces])[order] for n in first.columns},
        np.concatenate([each.rows for each in pieces])[order],
        np.concatenate([each.r2 for each in pieces])[order],
        sum((each.errors for each in pieces), Counter[str]()),
        first.references,
    )


def in_one_order(lists: Iterable[Sequence[str]]) -> list[str]:
    """The names in some lists, each once. A new name follows the one that it first came after."""
    following: dict[str | None, str | None] = {None: None}
    for names in dict.fromkeys(map(tuple, lists)):
        before = None
        for name in names:
            if name not in following:
                following[name] = following[before]
                following[before] = name
            before = name
    found = []
    at = following[None]
    while at is not None:
        found.append(at)
        at = following[at]
    return found
