"""A formula's expressions in SQL, as `design.expression.evaluate` computes them."""

import numpy as np
from msgspec.structs import replace

from leastwise.design import expression
from leastwise.design.design import Input
from leastwise.design.expression import (
    Arithmetic,
    Call,
    Constant,
    Expression,
    HasLevel,
    Variable,
    against_constant,
    is_measured,
    numbers_in,
)
from leastwise.inference.results.record import Fit
from leastwise.present.sql import columns, dates
from leastwise.present.sql.dialects.dialect import Dialect, literal
from leastwise.tables.cells.formats import Markers
from leastwise.tables.table import ReadOptions

_TRUTHS = {symbol: f"{{}} {symbol} {{}}" for symbol in ("<", "<=", ">", ">=", "!=")} | {
    "==": "{} = {}",
    "&": "sign({}) * sign({}) != 0",  # not AND, which gives FALSE for NULL AND FALSE
    "|": "abs({}) + abs({}) != 0",
}


class Expressions:
    """The SQL for one model's columns, and for the expressions that are computed from them."""

    def __init__(self, fit: Fit, dialect: Dialect) -> None:
        self.dialect = dialect
        self.inputs = fit.design.columns
        self.markers = Markers.of(ReadOptions(na_values=fit.design.na_values))
        self._maybe_truths = _maybe_truths(fit)
        self._legacy = bool(fit.legacy)

    def value(self, node: Expression, predictor: str = "") -> str:
        """An expression's finite value, or NULL.

        For the inverse of a target's transform, `predictor` is the SQL of its one variable.
        """
        text = self._expression(node, predictor)
        return (
            text if isinstance(node, Variable) else self.dialect.shared(self.dialect.finite(text))
        )

    def level(self, source: Input) -> tuple[str, dict[str, str]]:
        """A category as text, and the level that each text stands for."""
        if source.derived is None:
            return columns.label(source, self.dialect), columns.spellings(source, self.markers)
        part = source.derived[0]
        date = replace(self.inputs[source.derived[1]], fill=None)
        number = dates.part(part, self._column(date, on_clock=True), self.dialect)
        names = enumerate(expression.LEVELS.get(part, ()), expression.first_number(part))
        known = source.levels or ()
        spelt = {str(n): name for n, name in names if name in known} or {n: n for n in known}
        gaps = {} if source.fill is None else {"": str(source.fill)}
        return self.dialect.subject(f"COALESCE(CAST({number} AS TEXT), '')"), spelt | gaps

    def _column(self, source: Input, on_clock: bool = False) -> str:
        if source.derived is None:
            truths = source.name in self._maybe_truths
            return columns.numeric_value(
                source, self.dialect, self.markers, on_clock, truths, self._legacy
            )
        value = self._column(replace(self.inputs[source.derived[1]], fill=None))
        return f"CASE WHEN {value} IS NULL THEN 1e0 ELSE 0e0 END"

    def _on_clock(self, node: Expression) -> str:
        if isinstance(node, Variable):
            return self._column(self.inputs[node.name], on_clock=True)
        return self._expression(node, "")

    def _expression(self, node: Expression, predictor: str) -> str:
        dialect = self.dialect
        if isinstance(node, Constant):
            return literal(node.value)
        if isinstance(node, Variable):
            return dialect.shared(predictor) if predictor else self._column(self.inputs[node.name])
        if isinstance(node, HasLevel):
            return dialect.shared(self._has_level(node))
        if isinstance(node, Call):
            if node.function in expression.DATE_PARTS:
                return (
                    f"(1e0 * {dates.part(node.function, self._on_clock(node.argument), dialect)})"
                )
            argument = self._expression(node.argument, predictor)
            return dialect.shared(dialect.function(node.function, argument))
        if not predictor and (compared := against_constant(node)):
            return dialect.shared(self._compared(*compared))
        return dialect.shared(self._arithmetic(node, predictor))

    def _arithmetic(self, node: Arithmetic, predictor: str) -> str:
        left, right = (self._expression(each, predictor) for each in (node.left, node.right))
        if node.operator in _TRUTHS:
            return _truth(node.operator, left, right)
        if node.operator == "^":
            return self.dialect.power(left, right)
        if node.operator in "*/":
            left = self.dialect.factor(left)
            right = self.dialect.factor(right)
            return self.dialect.product(left, node.operator, right)
        return f"({left} {node.operator} {right})"

    def _compared(self, node: Expression, symbol: str, constant: float) -> str:
        """A comparison with a constant, as 1 or 0.

        For float32 columns, a value counts as equal to the constant if both round to one float32.
        """
        if not np.isfinite(constant):
            return self.dialect.null
        value = self.dialect.shared(self._on_clock(node))
        single = columns.float32_test(
            [self.inputs[name] for name in numbers_in(node)], self.dialect
        )
        is_exact = isinstance(node, Variable) and columns.as_float32(constant) == constant
        if (
            single
            and not self._legacy
            and is_measured(node)
            and not is_exact
            and abs(constant) < 3e38
        ):
            nearest = np.float32(constant)
            ends = (np.nextafter(nearest, np.float32(end)) for end in (-np.inf, np.inf))
            low, high = (literal((float(nearest) + float(end)) / 2) for end in ends)
            near = f"{single} AND {value} > {low} AND {value} < {high}"
            value = f"CASE WHEN {near} THEN {literal(constant)} ELSE {value} END"
        return _truth(symbol, value, literal(constant))

    def _has_level(self, node: HasLevel) -> str:
        source = replace(self.inputs[node.column], levels=(node.level,))
        spelt: dict[str, str | None] = dict.fromkeys(columns.gap_words(source, self.markers))
        spelt |= columns.spellings(source, self.markers)
        values = {k: "NULL" if v is None else literal(v == node.level) for k, v in spelt.items()}
        text = columns.label(source, self.dialect)
        cases = []
        for value in dict.fromkeys(values.values()):
            words = ", ".join(self.dialect.string(k) for k, v in values.items() if v == value)
            cases.append(f"WHEN COALESCE({text}, '') IN ({words}) THEN {value}")
        return f"CASE {' '.join(cases)} ELSE 0e0 END"


def _truth(operator: str, left: str, right: str) -> str:
    return f"(1e0 * CAST(({_TRUTHS[operator].format(left, right)}) AS INTEGER))"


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
