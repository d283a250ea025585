"""A model's columns as a database holds them, read as leastwise reads a table."""

from leastwise.design.design import Input
from leastwise.inference.results.record import Fit
from leastwise.present.arithmetic.expressions import Expressions
from leastwise.present.sql import columns, dates
from leastwise.present.sql.dialects.dialect import Dialect
from leastwise.tables.cells.formats import Markers
from leastwise.tables.table import ReadOptions


class SqlExpressions(Expressions):
    """The expressions of a model in one dialect, over columns of any type and notation."""

    def __init__(self, fit: Fit, dialect: Dialect) -> None:
        super().__init__(fit, dialect)
        self.dialect = dialect
        self._markers = Markers.of(ReadOptions(na_values=fit.design.na_values))
        self._maybe_truths = _maybe_truths(fit)
        self._legacy = bool(fit.legacy)

    def number(self, source: Input, on_clock: bool) -> str:
        truths = source.name in self._maybe_truths
        return columns.numeric_value(
            source, self.dialect, self._markers, on_clock, truths, self._legacy
        )

    def label(self, source: Input) -> str:
        return columns.label(source, self.dialect)

    def spellings(self, source: Input) -> dict[str, str]:
        return columns.spellings(source, self._markers)

    def gap_words(self, source: Input) -> list[str]:
        return columns.gap_words(source, self._markers)

    def date_part(self, name: str, clock: str) -> str:
        return dates.part(name, clock, self.dialect)

    def as_label(self, number: str) -> str:
        return self.dialect.subject(f"COALESCE(CAST({number} AS TEXT), '')")

    def was_single(self, sources: list[Input]) -> str | None:
        return None if self._legacy else columns.float32_test(sources, self.dialect)


def _maybe_truths(fit: Fit) -> set[str]:
    """The numeric inputs that may have held only 0 and 1, which a database may keep as booleans."""
    design = fit.design
    ranges = fit.ranges
    if ranges is None:
        return set(design.numeric_inputs)
    bounds = zip(design.numeric_inputs, ranges.low, ranges.high, strict=True)
    found = {name for name, low, high in bounds if {low, high} <= {0, 1}}
    if found and fit.centres is not None:  # only 0 and 1 have the variance mean (1 - mean)
        for name, mean, spread in zip(
            design.names, fit.centres.mean, fit.centres.spread, strict=True
        ):
            if (
                name in found
                and not design.columns[name].fill
                and spread**2 < 0.9 * mean * (1 - mean)
            ):
                found.remove(name)
    return found
