"""Exact derivatives of expressions and of terms, as expressions and terms again."""

from msgspec.structs import asdict, replace

from leastwise.design.design import Category, Factor, Number, Term
from leastwise.design.expression import Arithmetic, Call, Constant, Expression, Variable
from leastwise.design.splines import Spline
from leastwise.numerics.arrays import Array

_ZERO, _ONE = Constant(0.0), Constant(1.0)
_YEARS_A_DAY = 1 / 365.2425


def derivative(node: Expression, name: str) -> Expression:
    """With respect to a column. A comparison is flat between its steps, so it gives zero."""
    if isinstance(node, Variable):
        return _ONE if node.name == name else _ZERO
    if isinstance(node, Call):
        return _times(_of_function(node), derivative(node.argument, name))
    if not isinstance(node, Arithmetic):
        return _ZERO
    u, v = node.left, node.right
    du, dv = derivative(u, name), derivative(v, name)
    match node.operator:
        case "+":
            return _plus(du, dv)
        case "-":
            return _plus(du, _times(Constant(-1.0), dv))
        case "*":
            return _plus(_times(du, v), _times(u, dv))
        case "/":
            rise = _plus(du, _times(Constant(-1.0), _times(node, dv)))
            return _times(rise, Arithmetic("/", _ONE, v))
        case "^":
            lower = Arithmetic("^", u, Arithmetic("-", v, _ONE))
            return _plus(_times(_times(v, lower), du), _times(_times(node, Call("log", u)), dv))
    return _ZERO


def _of_function(call: Call) -> Expression:
    u = call.argument
    known: dict[str, Expression] = {
        "log": Arithmetic("/", _ONE, u),
        "log1p": Arithmetic("/", _ONE, Arithmetic("+", _ONE, u)),
        "sqrt": Arithmetic("/", Constant(0.5), call),
        "exp": call,
        "expm1": Call("exp", u),
        "positive_part": Arithmetic(">", u, _ZERO),
        "year": Constant(_YEARS_A_DAY),  # its steps, spread evenly
    }
    return known.get(call.function, _ZERO)


def _plus(left: Expression, right: Expression) -> Expression:
    return right if left == _ZERO else left if right == _ZERO else Arithmetic("+", left, right)


def _times(left: Expression, right: Expression) -> Expression:
    return _ZERO if _ZERO in (left, right) else Arithmetic("*", left, right)


class _SplineSlope(Spline, frozen=True):
    def columns(self, x: Array, slope: bool = True) -> Array:
        return super().columns(x, slope)


def term_derivatives(term: Term, name: str) -> list[Term]:
    """By the product rule: terms of the same width, whose sum is the derivative."""
    found = ((at, _of_factor(factor, name)) for at, factor in enumerate(term))
    return [(*term[:at], *own, *term[at + 1 :]) for at, own in found if own]


def _of_factor(factor: Factor, name: str) -> Term:
    """The factors whose product is this one's derivative; none if that is zero."""
    if isinstance(factor, Category) or (inner := derivative(factor.expression, name)) == _ZERO:
        return ()
    inner = Arithmetic("+", inner, Arithmetic("*", _ZERO, Variable(name)))  # one for each row
    if isinstance(factor, Spline):
        return _SplineSlope(**asdict(factor)), Number(factor.name, inner)
    lower = (replace(factor, power=factor.power - 1),) if factor.power > 1 else ()
    return *lower, Number(factor.name, _times(Constant(float(factor.power)), inner))
