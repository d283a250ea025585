"""Symbolic derivatives of expressions and of terms with respect to a column."""

from msgspec.structs import asdict, replace

from leastwise.design.design import Category, Factor, Number, Term
from leastwise.design.expression import LOG_UNITS, Arithmetic, Call, Constant, Expression, Variable
from leastwise.design.splines import Spline
from leastwise.numerics.arrays import Array

_ZERO = Constant(0.0)
_ONE = Constant(1.0)
_YEARS_A_DAY = 1 / 365.2425


def derivative(node: Expression, name: str) -> Expression:
    """The derivative of an expression with respect to the column `name`.

    A comparison is flat between its steps, so its derivative is zero.
    """
    if isinstance(node, Variable):
        return _ONE if node.name == name else _ZERO
    if isinstance(node, Call):
        return _times(_of_function(node), derivative(node.argument, name))
    if not isinstance(node, Arithmetic):
        return _ZERO
    u = node.left
    v = node.right
    du = derivative(u, name)
    dv = derivative(v, name)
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
    """The derivative f'(u) of a call f(u), without the chain rule's factor u'."""
    u = call.argument
    known: dict[str, Expression] = {
        "log": Arithmetic("/", _ONE, u),
        "log1p": Arithmetic("/", _ONE, Arithmetic("+", _ONE, u)),
        **{name: Arithmetic("/", Constant(unit), u) for name, unit in LOG_UNITS.items()},
        "abs": Arithmetic("-", Arithmetic(">", u, _ZERO), Arithmetic("<", u, _ZERO)),
        "asinh": Arithmetic("/", _ONE, _hypotenuse(u)),
        "sinh": _hypotenuse(call),
        "sqrt": Arithmetic("/", Constant(0.5), call),
        "exp": call,
        "expm1": Call("exp", u),
        "positive_part": Arithmetic(">", u, _ZERO),
        "year": Constant(_YEARS_A_DAY),  # the yearly steps, spread evenly over the days
    }
    return known.get(call.function, _ZERO)


def _hypotenuse(node: Expression) -> Expression:
    """The expression sqrt(1 + node^2)."""
    return Call("sqrt", Arithmetic("+", _ONE, Arithmetic("*", node, node)))


def _plus(left: Expression, right: Expression) -> Expression:
    if left == _ZERO:
        return right
    return left if right == _ZERO else Arithmetic("+", left, right)


def _times(left: Expression, right: Expression) -> Expression:
    return _ZERO if _ZERO in (left, right) else Arithmetic("*", left, right)


class _SplineSlope(Spline, frozen=True):
    """A spline whose columns are the derivatives of its basis functions."""

    def columns(self, x: Array, slope: bool = True) -> Array:
        return super().columns(x, slope)


def term_derivatives(term: Term, name: str) -> list[Term]:
    """The terms whose sum is a term's derivative with respect to the column `name`.

    The product rule gives one for each factor that depends on the column. Each is as wide as
    `term`.
    """
    found = ((at, _of_factor(factor, name)) for at, factor in enumerate(term))
    return [(*term[:at], *factors, *term[at + 1 :]) for at, factors in found if factors]


def _of_factor(factor: Factor, name: str) -> Term:
    """The factors whose product is the derivative of `factor`, or none if it is zero."""
    if isinstance(factor, Category) or (inner := derivative(factor.expression, name)) == _ZERO:
        return ()
    inner = Arithmetic("+", inner, Arithmetic("*", _ZERO, Variable(name)))  # one for each row
    if isinstance(factor, Spline):
        return _SplineSlope(**asdict(factor)), Number(factor.name, inner)
    lower = (replace(factor, power=factor.power - 1),) if factor.power > 1 else ()
    return *lower, Number(factor.name, _times(Constant(float(factor.power)), inner))
