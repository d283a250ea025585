"""Arithmetic on columns, as a tree over a closed list of operations. Nothing is ever executed."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.numerics.doubled import Doubled
from leastwise.records import Record


class Variable(Record, frozen=True, gc=False, tag="column"):
    """A column of the table."""

    name: str


class Constant(Record, frozen=True, tag="constant"):
    """A number written in the formula."""

    value: float


class Call(Record, frozen=True, tag="call"):
    """One of a few functions, of one argument."""

    function: Literal["log", "log1p", "sqrt", "exp", "expm1", "positive_part"]
    argument: Expression


class Arithmetic(Record, frozen=True, tag="arithmetic"):
    """An operator between two expressions."""

    operator: Literal["+", "-", "*", "/", "^"]
    left: Expression
    right: Expression


Expression: TypeAlias = Variable | Constant | Call | Arithmetic

_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "log": np.log,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "expm1": np.expm1,
    "positive_part": lambda values: np.maximum(values, 0.0),
}
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": np.power,
}
PREDICTOR = Variable("")  # stands for the linear predictor in an `inverse`


def columns_in(node: Expression) -> list[str]:
    """The columns that an expression reads, from left to right."""
    if isinstance(node, Variable):
        return [node.name]
    if isinstance(node, Call):
        return columns_in(node.argument)
    return columns_in(node.left) + columns_in(node.right) if isinstance(node, Arithmetic) else []


def depth(node: Expression) -> int:
    """How deeply an expression nests, which a limit bounds."""
    if isinstance(node, Call):
        return 1 + depth(node.argument)
    return 1 + max(depth(node.left), depth(node.right)) if isinstance(node, Arithmetic) else 0


def evaluate(node: Expression, numbers: Callable[[str], Array]) -> Any:
    """The value in float64: NaN wherever any step of it is not finite."""
    if isinstance(node, Variable):
        return numbers(node.name)
    if isinstance(node, Constant):
        return np.float64(node.value)
    with np.errstate(all="ignore"):
        if isinstance(node, Call):
            value = _FUNCTIONS[node.function](evaluate(node.argument, numbers))
        else:
            left, right = evaluate(node.left, numbers), evaluate(node.right, numbers)
            value = _OPERATORS[node.operator](left, right)
            if node.operator == "^":
                value = value + 0 * (left + right)  # or NaN^0 would be 1
    return np.where(np.isfinite(value), value, np.nan)


def evaluate_exactly(node: Expression, numbers: Callable[[str], Array]) -> Doubled:
    """The value with its arithmetic in double-double; functions are rounded to float64."""
    if not isinstance(node, Arithmetic) or node.operator == "^":
        return Doubled(evaluate(node, numbers))
    left, right = evaluate_exactly(node.left, numbers), evaluate_exactly(node.right, numbers)
    result: Doubled = _OPERATORS[node.operator](left, right)
    return result


def inverse(node: Expression) -> tuple[Expression, Expression]:
    """Undo a target's transforms from the outside in, as far as they can be undone.

    Returns what is left of the target, and how to compute that from PREDICTOR.
    """
    value: Expression = PREDICTOR
    while (step := _undo(node, value)) is not None:
        node, value = step
    return node, value


def _undo(node: Expression, value: Expression) -> tuple[Expression, Expression] | None:
    if isinstance(node, Call):
        if node.function == "sqrt":
            return node.argument, Arithmetic("^", Call("positive_part", value), Constant(2.0))
        undone: Any = {"log": "exp", "log1p": "expm1", "exp": "log"}.get(node.function)
        return (node.argument, Call(undone, value)) if undone else None
    if not isinstance(node, Arithmetic):
        return None
    opposite: Any = {"+": "-", "-": "+", "*": "/", "/": "*"}.get(node.operator)
    if not columns_in(node.right):
        if opposite:
            return node.left, Arithmetic(opposite, value, node.right)
        return node.left, _root(value, node.right)
    if columns_in(node.left) or not opposite:
        return None
    if node.operator in "+*":
        return node.right, Arithmetic(opposite, value, node.left)
    return node.right, Arithmetic(node.operator, node.left, value)


def _root(value: Expression, exponent: Expression) -> Expression:
    power = float(evaluate(exponent, lambda _: np.zeros(0)))
    if power % 2 == 1 and abs(power) > 1:  # an odd root keeps the sign: v (v v)^((1/p - 1) / 2)
        size = Arithmetic("^", Arithmetic("*", value, value), Constant((1 / power - 1) / 2))
        return Arithmetic("*", value, size)
    return Arithmetic("^", value, Arithmetic("/", Constant(1.0), exponent))
