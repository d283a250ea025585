"""Expressions: arithmetic on columns, as a tree over a closed list of operations.

An expression is data, so a formula or a saved model can never run code. This module evaluates
expressions, spells them and inverts them. A date enters as its days since 1970, from which
`date_part` takes the year, quarter, month, weekday or hour.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from itertools import pairwise
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from msgspec import Meta

from leastwise import limits
from leastwise.numerics.arrays import Array
from leastwise.numerics.doubled import Doubled
from leastwise.records import Record
from leastwise.tables.buffers import from_strings
from leastwise.tables.cells.labels import labels_in
from leastwise.tables.table import Block

# The parts of a date that are categories, with their levels in calendar order.
LEVELS = {
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
    "quarter": ("Q1", "Q2", "Q3", "Q4"),
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "hour": tuple(map(str, range(24))),
}
# The length in days of the cycle that each seasonal part runs through.
CYCLE_DAYS = {"month": 365.25, "weekday": 7.0, "hour": 1.0}
COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}


def _months(seconds: Array) -> Array:
    return seconds.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)


_OF_SECONDS: dict[str, Callable[[Array], Array]] = {
    "year": lambda seconds: _months(seconds) // 12 + 1970,
    "month": lambda seconds: _months(seconds) % 12 + 1,
    "quarter": lambda seconds: _months(seconds) % 12 // 3 + 1,
    "weekday": lambda seconds: (seconds // 86_400 + 3) % 7 + 1,  # 1970 began on a Thursday
    "hour": lambda seconds: seconds // 3600 % 24,
}
DATE_PARTS = tuple(_OF_SECONDS)


def date_part(part: str, days: Array) -> Array:
    """A part of each date as a number, from the date's days since 1970.

    January, the first quarter and Monday are 1. NaN stays NaN.
    """
    known = np.abs(days) < 1e9
    seconds = np.floor(np.where(known, days, 0.0) * 86_400 + 1e-3).astype(np.int64)
    return np.where(known, _OF_SECONDS[part](seconds), np.nan)


def band_names(cuts: tuple[float, ...]) -> tuple[str, ...]:
    """The levels of cut() at these numbers, lowest first. Each band holds its upper end."""
    ends = ["-Inf", *(f"{each:.15g}" for each in cuts), "Inf"]
    return tuple(f"({low},{high}]" for low, high in pairwise(ends))


def first_number(part: str) -> int:
    """The number that `date_part` gives a part's first level: 0 for the hour, and otherwise 1."""
    return int(part != "hour")


class Variable(Record, frozen=True, gc=False, tag="column"):
    """A column of the table."""

    name: str


class Constant(Record, frozen=True, tag="constant"):
    """A number written in the formula."""

    value: float


class Call(Record, frozen=True, tag="call"):
    """A call of one of a few functions, each of which takes one argument."""

    function: Literal[
        "log", "log1p", "log10", "log2", "sqrt", "exp", "expm1", "positive_part",
        "abs", "asinh", "sinh",
        "year", "month", "quarter", "weekday", "hour",
    ]  # fmt: skip
    argument: Expression


class Arithmetic(Record, frozen=True, tag="arithmetic"):
    """An operator between two expressions. A comparison is 1 or 0."""

    operator: Literal["+", "-", "*", "/", "^", "<", "<=", ">", ">=", "==", "!=", "&", "|"]
    left: Expression
    right: Expression


class HasLevel(Record, frozen=True, tag="level"):
    """A test for a level: 1 where a column of text has that level, and 0 where it has another."""

    column: str
    level: str


Expression: TypeAlias = Variable | Constant | Call | Arithmetic | HasLevel


class Lag(Record, frozen=True):
    """A column some periods earlier. An expression reads it as the column called `name`."""

    column: str
    periods: Annotated[int, Meta(ge=1, le=limits.LAG.most)]

    @property
    def name(self) -> str:
        return f"lag({self.column}, {self.periods})"


_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "log": np.log,
    "log1p": np.log1p,
    "log10": np.log10,
    "log2": np.log2,
    "abs": np.abs,
    "asinh": np.arcsinh,
    "sinh": np.sinh,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "expm1": np.expm1,
    "positive_part": lambda values: np.maximum(values, 0.0),
    **{part: partial(date_part, part) for part in DATE_PARTS},
}
_INVERSES = {"log": "exp", "log1p": "expm1", "exp": "log", "asinh": "sinh"}
LOG_UNITS = {"log10": 1 / math.log(10), "log2": 1 / math.log(2)}  # each is log(x) times this
PREDICTOR = Variable("")  # stands for the linear predictor in an `inverse`


def _leaves(node: Expression) -> Iterator[Expression]:
    if isinstance(node, Arithmetic):
        yield from (*_leaves(node.left), *_leaves(node.right))
    else:
        yield from _leaves(node.argument) if isinstance(node, Call) else [node]


def columns_in(node: Expression) -> list[str]:
    """The columns that an expression reads, from left to right."""
    if isinstance(node, Variable):
        return [node.name]
    named = (leaf for leaf in _leaves(node) if isinstance(leaf, Variable | HasLevel))
    return [leaf.name if isinstance(leaf, Variable) else leaf.column for leaf in named]


def numbers_in(node: Expression) -> list[str]:
    """The columns that an expression reads as numbers, from left to right."""
    return [leaf.name for leaf in _leaves(node) if isinstance(leaf, Variable)]


def levels_in(node: Expression) -> list[HasLevel]:
    """The comparisons of a column with a level that an expression contains."""
    return [leaf for leaf in _leaves(node) if isinstance(leaf, HasLevel)]


def renamed(node: Expression, new_name: Callable[[str], str]) -> Expression:
    """The expression with another column in place of each."""
    if isinstance(node, Variable):
        return Variable(new_name(node.name))
    if isinstance(node, HasLevel):
        return HasLevel(new_name(node.column), node.level)
    if isinstance(node, Call):
        return Call(node.function, renamed(node.argument, new_name))
    if isinstance(node, Arithmetic):
        left = renamed(node.left, new_name)
        return Arithmetic(node.operator, left, renamed(node.right, new_name))
    return node


def depth(node: Expression) -> int:
    """The depth of an expression's tree, which is 0 for a column or a constant."""
    if isinstance(node, Call):
        return 1 + depth(node.argument)
    return 1 + max(depth(node.left), depth(node.right)) if isinstance(node, Arithmetic) else 0


def evaluate(node: Expression, block: Block) -> Any:
    """The value of an expression in each row, in float64. It is NaN if any step is not finite."""
    if isinstance(node, Variable):
        return block.numbers(node.name)
    if isinstance(node, Constant):
        return np.float64(node.value)
    if isinstance(node, HasLevel):
        places = labels_in(block, node.column).places(from_strings([node.level]), 1, 2)
        return np.array([1.0, 0.0, np.nan])[places]
    with np.errstate(all="ignore"):
        if isinstance(node, Call):
            read = _on_clock if node.function in DATE_PARTS else evaluate
            value = _FUNCTIONS[node.function](read(node.argument, block))
        elif compared := against_constant(node):
            value = _compared(*compared, block)
        else:
            value = _operated(
                node.operator, evaluate(node.left, block), evaluate(node.right, block)
            )
    return np.where(np.isfinite(value), value, np.nan)


def _on_clock(node: Expression, block: Block) -> Any:
    """The value of an expression, but with a bare column of times in local time, not in UTC."""
    return block.on_clock(node.name) if isinstance(node, Variable) else evaluate(node, block)


def against_constant(node: Arithmetic) -> tuple[Expression, str, float] | None:
    """A comparison with a constant, as (expression, operator, constant); None for other nodes."""
    if node.operator not in COMPARISONS:
        return None
    mirrored = node.operator.translate(str.maketrans("<>", "><"))
    for side, symbol, other in (
        (node.left, node.operator, node.right),
        (node.right, mirrored, node.left),
    ):
        if numbers_in(side) and not columns_in(other):
            return side, symbol, float(evaluate(other, Block(0, {})))
    return None


def codes_in(node: Expression, name: str) -> list[float]:
    """The constants that an expression tests a column for equalling; NaN for any other use."""
    if name not in columns_in(node):
        return []
    if not isinstance(node, Arithmetic):
        return [math.nan]
    if (found := against_constant(node)) is not None:
        is_match = isinstance(found[0], Variable) and found[1] in ("==", "!=")
        return [found[2] if is_match else math.nan]
    return codes_in(node.left, name) + codes_in(node.right, name)


def clocks_in(node: Expression) -> list[str]:
    """The columns that an expression would read in local time, if they hold times."""
    if isinstance(node, Call):
        return columns_in(node) if node.function in DATE_PARTS else clocks_in(node.argument)
    if not isinstance(node, Arithmetic):
        return []
    if (compared := against_constant(node)) and isinstance(compared[0], Variable):
        return [compared[0].name]
    return clocks_in(node.left) + clocks_in(node.right)


def _compared(node: Expression, symbol: str, constant: float, block: Block) -> Any:
    """A comparison with a constant as pandas makes it: in local time, and float32 in float32."""
    values = _on_clock(node, block)
    kind = np.result_type(*(block.float_types.get(name, np.float64) for name in numbers_in(node)))
    if kind != np.float64 and is_measured(node) and np.isfinite(rounded := kind.type(constant)):
        values = np.where(values.astype(kind) == rounded, constant, values)
    return _operated(symbol, values, constant)


def is_measured(node: Expression) -> bool:
    """Whether an expression gives a quantity, and not the 1 or 0 of a condition."""
    return not (isinstance(node, Arithmetic) and node.operator in (*COMPARISONS, "&", "|"))


def _operated(symbol: str, left: Any, right: Any) -> Any:
    """The result of a binary operator. NaN is unknown, and & and | use three-valued logic."""
    if symbol in _OPERATORS:
        return _OPERATORS[symbol](left, right)
    unknown = 0 * left + 0 * right  # or NaN^0 would be 1, and NaN < 1 would be 0
    if symbol == "&":
        return np.where((left == 0) | (right == 0), 0.0, 1 + unknown)
    if symbol == "|":
        return np.where((np.abs(left) > 0) | (np.abs(right) > 0), 1.0, unknown)
    if symbol == "^":
        return np.power(left, right) + unknown
    return COMPARISONS[symbol](left, right) + unknown


def of_predictor(node: Expression, values: Array, known: Mapping[str, Any] | None = None) -> Array:
    """The value of an expression from `inverse`, at these values of the linear predictor.

    `known` has the columns that were known to `inverse`.
    """
    return np.array(evaluate(node, Block(len(values), {**(known or {}), PREDICTOR.name: values})))


def evaluate_exactly(node: Expression, block: Block) -> Doubled:
    """The value of an expression with + - * / in double-double, and all else in float64."""
    if not isinstance(node, Arithmetic) or node.operator not in _OPERATORS:
        return Doubled(evaluate(node, block))
    left = evaluate_exactly(node.left, block)
    right = evaluate_exactly(node.right, block)
    result: Doubled = _OPERATORS[node.operator](left, right)
    return result


def spelt(node: Expression, nested: bool = False) -> str:
    """The text of an expression as a formula would write it, in brackets if it is `nested`."""
    if isinstance(node, Variable):
        return node.name
    if isinstance(node, Constant):
        return f"{node.value:.15g}"
    if isinstance(node, Call):
        return f"{node.function}({spelt(node.argument)})"
    if isinstance(node, HasLevel):
        text = f"{node.column} == {node.level!r}"
    else:
        text = f"{spelt(node.left, True)} {node.operator} {spelt(node.right, True)}"
    return f"({text})" if nested else text


def inverse(node: Expression, known: Collection[str] = ()) -> tuple[Expression, Expression]:
    """The inverse of a target's transforms, undone from the outside in as far as they can be.

    The result is a pair: the expression that is left of the target, and the expression that
    computes it from PREDICTOR. So log(y) gives y and exp(PREDICTOR). The columns in `known` are
    undone as constants are.
    """
    value: Expression = PREDICTOR
    while (step := _undo(node, value, known)) is not None:
        node, value = step
    return node, value


def _undo(
    node: Expression, value: Expression, known: Collection[str]
) -> tuple[Expression, Expression] | None:
    """The equation node = value with the outermost operation undone; None if it cannot be."""
    if isinstance(node, Call):
        if node.function == "sqrt":
            return node.argument, Arithmetic("^", Call("positive_part", value), Constant(2.0))
        if (unit := LOG_UNITS.get(node.function)) is not None:
            return node.argument, Call("exp", Arithmetic("/", value, Constant(unit)))
        undone: Any = _INVERSES.get(node.function)
        return (node.argument, Call(undone, value)) if undone else None
    if not isinstance(node, Arithmetic) or node.operator not in (*_OPERATORS, "^"):
        return None
    opposite: Any = {"+": "-", "-": "+", "*": "/", "/": "*"}.get(node.operator)
    if opposite and set(columns_in(node.right)).issubset(known):
        return node.left, Arithmetic(opposite, value, node.right)
    if not columns_in(node.right):
        return node.left, _root(value, node.right)
    if not (opposite and set(columns_in(node.left)).issubset(known)):
        return None
    if node.operator in "+*":
        return node.right, Arithmetic(opposite, value, node.left)
    return node.right, Arithmetic(node.operator, node.left, value)


def _root(value: Expression, exponent: Expression) -> Expression:
    power = float(evaluate(exponent, Block(0, {})))
    if power % 2 == 1 and abs(power) > 1:  # an odd root keeps the sign: v (v v)^((1/p - 1) / 2)
        size = Arithmetic("^", Arithmetic("*", value, value), Constant((1 / power - 1) / 2))
        return Arithmetic("*", value, size)
    return Arithmetic("^", value, Arithmetic("/", Constant(1.0), exponent))


def smeared(undone: Expression, factor: Expression) -> Expression:
    """An expression from `inverse`, with its innermost exponential times a smearing factor s.

    If log(y + c) = eta + e, then the mean of y is s exp(eta) - c, where s is the mean of exp(e)
    (Duan, 1983). So the inverse of log1p becomes s exp(eta) - 1.
    """
    scaled = _with_scaled_exp(undone, factor)
    return Arithmetic("*", undone, factor) if scaled is None else scaled


def _with_scaled_exp(node: Expression, factor: Expression) -> Expression | None:
    """The expression with its innermost exponential of PREDICTOR scaled; None if it has none."""
    if isinstance(node, Arithmetic):
        left = _with_scaled_exp(node.left, factor)
        right = _with_scaled_exp(node.right, factor)
        if left is None and right is None:
            return None
        return Arithmetic(node.operator, left or node.left, right or node.right)
    if not isinstance(node, Call) or not columns_in(node):
        return None
    if (inner := _with_scaled_exp(node.argument, factor)) is not None:
        return Call(node.function, inner)
    if node.function not in ("exp", "expm1"):
        return None
    scaled = Arithmetic("*", Call("exp", node.argument), factor)
    return scaled if node.function == "exp" else Arithmetic("-", scaled, Constant(1.0))
