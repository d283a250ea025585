"""A model's prediction as one SQL expression."""

import itertools
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator

from leastwise.design.design import (
    Category,
    Crossing,
    Input,
    Number,
    Term,
    columns_of_factor,
    width_of,
)
from leastwise.design.expression import Call, Constant, Expression, Variable, inverse
from leastwise.errors import UsageError, quoted
from leastwise.results.record import Fit
from leastwise.tables.cells.formats import Markers
from leastwise.tables.cells.labels import level_name
from leastwise.tables.table import ReadOptions

# Both engines refuse deep expressions, and a flat sum is as deep as it is long.
_TERMS_A_GROUP = 30
# DuckDB reads a CSV column of these as booleans.
_BOOLEAN_WORDS = {"yes": "true", "t": "true", "no": "false", "f": "false"}
_FUNCTIONS = {
    "log": "ln({})",
    "log1p": "ln(1e0 + {})",
    "sqrt": "sqrt({})",
    "exp": "exp({})",
    "expm1": "(exp({}) - 1e0)",
    "positive_part": "(0.5e0 * ({0} + abs({0})))",
}


def _literal(value: float) -> str:
    """With an exponent, a number is a double: never an integer or a decimal."""
    text = repr(float(value))
    text = text if "e" in text else f"{text}e0"
    return f"({text})" if text.startswith("-") else text


class _Dialect(ABC):
    quote: str
    character: str
    functions = _FUNCTIONS

    def name(self, column: str) -> str:
        return self.quote + column.replace(self.quote, self.quote * 2) + self.quote

    def string(self, text: str) -> str:
        pieces = ["'"]
        for char in text:
            control = unicodedata.category(char) == "Cc"
            pieces.append(f"' || {self.character}({ord(char)}) || '" if control else char)
            if char == "'":
                pieces.append("'")
        return "".join(pieces) + "'"

    def text(self, column: str) -> str:
        return f"trim(CAST({column} AS TEXT))"

    @abstractmethod
    def number(self, column: str) -> str: ...

    @abstractmethod
    def days(self, column: str) -> str: ...

    @abstractmethod
    def finite(self, value: str) -> str: ...


class _DuckDB(_Dialect):
    quote, character = '"', "chr"
    # Outside their domain ln and sqrt are errors, which would end the whole query.
    functions = _FUNCTIONS | {
        "log": "ln(NULLIF(greatest({}, 0e0), 0e0))",
        "log1p": "ln(NULLIF(greatest(1e0 + {}, 0e0), 0e0))",
        "sqrt": "pow({}, 0.5e0)",
    }

    def number(self, column: str) -> str:
        return self.finite(f"TRY_CAST({column} AS DOUBLE)")

    def days(self, column: str) -> str:
        zoned, plain = (f"epoch(TRY_CAST({column} AS TIMESTAMP{tz}))" for tz in ("TZ", ""))
        return f"(CASE WHEN typeof({column}) LIKE '%ZONE' THEN {zoned} ELSE {plain} END / 86400e0)"

    def finite(self, value: str) -> str:
        return f"CASE WHEN isfinite({value}) THEN {value} END"


class _SQLite(_Dialect):
    # SQLite takes an unknown name in double quotes for a string, and so for the number 0.
    quote, character = "`", "char"

    def number(self, column: str) -> str:
        numeric = f"CAST({column} AS NUMERIC) = {column}"  # or text such as 'NA' would be 0
        return self.finite(f"CASE WHEN {numeric} THEN CAST({column} AS REAL) END")

    def days(self, column: str) -> str:
        return f"CASE WHEN typeof({column}) = 'text' THEN julianday({column}) - 2440587.5e0 END"

    def finite(self, value: str) -> str:
        return f"NULLIF(NULLIF({value}, 9e999), -9e999)"


DIALECTS: dict[str, _Dialect] = {"duckdb": _DuckDB(), "sqlite": _SQLite()}


class _Writer:
    def __init__(self, fit: Fit, dialect: _Dialect) -> None:
        self.fit, self.dialect = fit, dialect
        self.inputs = {each.name: each for each in fit.design.inputs}
        self.markers = Markers.of(ReadOptions(na_values=fit.design.na_values))

    def prediction(self) -> str:
        design, predictor = self.fit.design, self.fit.predictor
        pieces, position = [_literal(predictor.anchor)], 0
        for term in design.terms:
            span = slice(position, position + width_of(term))
            position = span.stop
            pieces.append(
                self.term(term, predictor.coef[span].tolist(), predictor.shift[span].tolist())
            )
        used = {name for term in design.terms for f in term for name in columns_of_factor(f)}
        for unused in (each for each in design.categories if each.name not in used):
            pieces.append(self.by_level([Category(unused.name, ())], None))
        pieces += map(self.guard, design.crossings)
        mean = self.fit.family.link.sql.format(_sum(pieces))
        undo = inverse(design.target.expression)[1]
        return mean if undo == Variable("") else self.value(undo, mean)

    def guard(self, crossing: Crossing) -> str:
        """Zero for a combination that training saw, and NULL for any other."""
        levels, seen = [self.inputs[n].levels or () for n in crossing.columns], set(crossing.seen)
        cells = (0.0 if cell in seen else None for cell in itertools.product(*levels))
        return self.by_level(list(map(Category, crossing.columns, levels)), cells)

    def term(self, term: Term, coef: list[float], shift: list[float]) -> str:
        values = [self.power(factor) for factor in term if isinstance(factor, Number)]
        if not (categories := [factor for factor in term if isinstance(factor, Category)]):
            product = " * ".join(values)
            centred = f"({product} - {_literal(shift[0])})" if shift[0] else product
            return f"{_literal(coef[0])} * {centred}"
        text = " * ".join([self.by_level(categories, iter(coef)), *values])
        offset = sum(c * s for c, s in zip(coef, shift, strict=True))
        return f"({text} - {_literal(offset)})" if offset else text

    def by_level(self, categories: list[Category], coef: Iterator[float | None] | None) -> str:
        """Every known level is listed, so that any other gives NULL."""
        if not categories:
            value = 0.0 if coef is None else next(coef)
            return "NULL" if value is None else _literal(value)
        first, source = categories[0], self.inputs[categories[0].column]
        results = {level: self.by_level(categories[1:], coef) for level in first.levels}
        spelt = {level: level for level in source.levels or ()}
        for level in source.levels or ():
            spelt |= {other: level for other in _spellings(level, source) if other not in spelt}
        label = self.dialect.text(self.dialect.name(source.name))
        label = f"lower({label})" if source.form == "boolean" else label
        if source.fill is not None:
            label, fill = f"COALESCE({label}, '')", level_name(source.fill, "text")
            spelt |= {marker: fill for marker in self.markers.in_text if marker not in spelt}
        nothing = self.by_level(categories[1:], None)
        cases = (
            f"WHEN {self.dialect.string(k)} THEN {results.get(v, nothing)}"
            for k, v in spelt.items()
        )
        return f"CASE {label} {' '.join(cases)} END"

    def power(self, number: Number) -> str:
        value = self.value(number.expression)
        value = f"({value} - {_literal(number.centre)})" if number.centre else value
        return value if number.power == 1 else f"pow({value}, {number.power})"

    def value(self, node: Expression, predictor: str = "") -> str:
        text = self.expression(node, predictor)
        return text if isinstance(node, Variable) else self.dialect.finite(text)

    def expression(self, node: Expression, predictor: str) -> str:
        if isinstance(node, Constant):
            return _literal(node.value)
        if isinstance(node, Variable):
            return f"({predictor})" if predictor else self.column(self.inputs[node.name])
        if isinstance(node, Call):
            argument = self.expression(node.argument, predictor)
            return self.dialect.functions[node.function].format(argument)
        left, right = self.expression(node.left, predictor), self.expression(node.right, predictor)
        if node.operator == "^":
            return f"pow({left}, {right})"
        return (
            f"({left} {node.operator} {f'NULLIF({right}, 0)' if node.operator == '/' else right})"
        )

    def column(self, source: Input) -> str:
        dialect, name = self.dialect, self.dialect.name(source.name)
        value = dialect.days(name) if source.form == "date" else dialect.number(name)
        missing = [f"{value} = {_literal(marker)}" for marker in self.markers.numbers]
        if source.fill is not None:
            markers = ", ".join(map(dialect.string, self.markers.in_numbers))
            missing.append(f"COALESCE({dialect.text(name)}, '') IN ({markers})")
        fill = "NULL" if source.fill is None else _literal(float(source.fill))
        return (
            f"CASE WHEN {' OR '.join(missing)} THEN {fill} ELSE {value} END" if missing else value
        )


def _spellings(level: str, source: Input) -> list[str]:
    """Other ways in which a database may hold this level."""
    if source.form == "boolean":
        return {"true": ["1"], "false": ["0"]}.get(level, [])
    if source.form != "text" and level.lstrip("-").isdigit():
        return [f"{level}.0"]
    if source.form != "text" and re.fullmatch(r"-?\de[-+]\d+", level):
        return [level.replace("e", ".0e")]
    truths = [_BOOLEAN_WORDS.get(each.lower(), "") for each in (source.levels or ())[:3]]
    if sorted(truths) == ["false", "true"]:
        return [_BOOLEAN_WORDS[level.lower()]]
    return [unicodedata.normalize("NFD", level)]


def _sum(pieces: list[str]) -> str:
    while len(pieces) > _TERMS_A_GROUP:
        groups = range(0, len(pieces), _TERMS_A_GROUP)
        pieces = [f"({_sum(pieces[at : at + _TERMS_A_GROUP])})" for at in groups]
    return "\n  + ".join(pieces)


def to_sql(fit: Fit, dialect: str) -> str:
    """An expression that gives what `predict` gives, and NULL where that gives nothing."""
    if dialect not in DIALECTS:
        raise UsageError(f"--dialect must be one of {', '.join(DIALECTS)}, not {dialect!r}.")
    folded: dict[str, str] = {}
    for each in fit.design.inputs:
        if (other := folded.setdefault(each.name.lower(), each.name)) != each.name:
            raise UsageError(
                f"SQL cannot tell {quoted(other)} from {quoted(each.name)}. Rename one and refit."
            )
    return f"({_Writer(fit, DIALECTS[dialect]).prediction()})"
