"""The parser of the calls that shape a column in a formula: C, cut, spline, poly and scale."""

import math
from collections.abc import Collection

from leastwise import limits
from leastwise.design.expression import (
    DATE_PARTS,
    LEVELS,
    Arithmetic,
    Call,
    Constant,
    Expression,
    Variable,
)
from leastwise.design.parsing.arithmetic import Columns
from leastwise.design.parsing.atoms import (
    Atom,
    Formula,
    Scales,
    category_name,
    power_name,
)
from leastwise.design.parsing.lags import LagParser
from leastwise.design.parsing.tokens import Tokens

_BANDS = "cut takes a column and the rising numbers between its bands, as in cut(age, 18, 65)"


class CallParser(LagParser):
    """A parser of single factors, which records their names and references in `result`."""

    def __init__(self, tokens: Tokens, columns: Columns, scales: Scales) -> None:
        super().__init__(tokens, columns)
        self.scales = scales
        self.result = Formula(Constant(0.0), [], True, {}, {}, self.mentioned, {})

    def atom(self, node: Expression, name: str) -> Atom:
        """The atom of an expression that was typed as this name."""
        atom = Atom(node, categorical=_is_date_part(node, LEVELS))
        # I(x^3) is a power like poly's, so it gets the same care for precision.
        if isinstance(node, Arithmetic) and node.operator == "^":
            power = node.right.value if isinstance(node.right, Constant) else 0.0
            if power.is_integer() and 2 <= power <= limits.DEGREE.most:
                atom = Atom(node.left, int(power))
        if not isinstance(node, Variable):
            self.result.names.setdefault(atom, name)
        return atom

    def category(self) -> Atom:
        """The atom of a call of C or factor. Any reference level is recorded."""
        tokens = self.tokens
        function = tokens.next()
        tokens.next()  # the opening bracket
        atom = self.cut() if self.at_call("cut") else Atom(self.operand(), categorical=True)
        node = atom.expression
        if not isinstance(node, Variable) and not _is_date_part(node, DATE_PARTS):
            raise tokens.error(f"{function.text} takes a column, or a part of a date", function)
        if function.text == "factor":
            self.result.by_value.add(category_name(atom))
        if tokens.accept(","):
            self.result.references[category_name(atom)] = self._reference()
        tokens.expect(")")
        return atom

    def cut(self) -> Atom:
        """The bands of cut(x, 18, 65), or of R's cut(x, c(-Inf, 18, 65, Inf))."""
        tokens = self.tokens
        first = tokens.next()
        tokens.next()  # the opening bracket
        column = self.column()
        tokens.expect(",")
        self.keyword("breaks")
        if is_listed := self.at_call("c"):
            tokens.next()  # the c
            tokens.next()  # its opening bracket
        cuts: list[float] = []
        while not cuts or tokens.accept(","):
            sign = tokens.accept("-") or ""
            if (given := tokens.next()).kind != "number" and given.text != "Inf":
                raise tokens.error(_BANDS, given)
            cuts.append(float(sign + given.text))
        inner = tuple(filter(math.isfinite, cuts))
        if is_listed and len(inner) != len(cuts) - 2:  # R would give the rest no band at all
            raise tokens.error(_BANDS + ". The first and the last band have no end", first)
        if (
            not inner
            or cuts != sorted(set(cuts))
            or not all(map(tokens.accept, ")" * (1 + is_listed)))
        ):
            raise tokens.error(_BANDS, first)
        if self.columns.form(column.name) == "date":
            raise tokens.error("cut takes numbers. For dates, write I(day >= '2024-01-01')", first)
        return Atom(column, categorical=True, cuts=inner)

    def operand(self) -> Expression:
        if not self.at_call("scale"):
            return super().operand()
        tokens = self.tokens
        first = tokens.next()
        tokens.next()  # the opening bracket
        with tokens.nested():
            node = self.checked(self.expression(), first)
        if not tokens.accept(")"):
            raise tokens.error("scale takes one argument. Only to centre x, write I(x - 50)")
        self.result.scaled.append(node)
        mean, deviation = self.scales.get(node, (0.0, 1.0))
        return Arithmetic("/", Arithmetic("-", node, Constant(mean)), Constant(deviation))

    def spline(self) -> Atom:
        """The atom of a call of spline."""
        tokens = self.tokens
        size = 0
        first = tokens.next()
        tokens.next()  # the opening bracket
        node = self.checked(self.expression(), first)
        if tokens.accept(","):
            self.keyword("df")
            given = tokens.next()
            if given.kind != "number" or not given.text.isdecimal() or not float(given.text):
                raise tokens.error("the degrees of freedom are a whole number from 1 up", given)
            limits.SPLINE_DF.check(size := int(min(float(given.text), 1e9)), "The spline")
        tokens.expect(")")
        self.result.names.setdefault(atom := Atom(node, spline=size), tokens.typed_since(first))
        return atom

    def _reference(self) -> str:
        """The reference level in a call of C, written as 'B', ref='B' or Treatment('B')."""
        tokens = self.tokens
        wrapped = tokens.peek().text in ("Treatment", "contr.treatment") and tokens.at("(", 1)
        if wrapped:
            tokens.next()  # the function's name
            tokens.next()  # the opening bracket
        self.keyword("ref", "reference", "base")
        sign = tokens.accept("-") or ""
        if tokens.peek().kind in ("symbol", "end"):
            raise tokens.error("expected the reference level, as in C(city, 'Paris')")
        level = sign + tokens.next().text
        if wrapped:
            tokens.expect(")")
        return level

    def poly(self) -> list[Atom]:
        """The powers of a call of poly."""
        tokens = self.tokens
        tokens.next()  # the function's name
        tokens.next()  # the opening bracket
        first = tokens.peek()
        node = self.checked(self.expression(), first)
        name = node.name if isinstance(node, Variable) else tokens.typed_since(first)
        if isinstance(node, Arithmetic) and not name.startswith("I("):
            name = f"({name})"
        tokens.expect(",")
        self.keyword("degree")
        degree = tokens.next()
        if degree.kind != "number" or not degree.text.isdecimal() or float(degree.text) < 1:
            raise tokens.error("the degree must be a whole number from 1 up", degree)
        limits.DEGREE.check(int(min(float(degree.text), 1e9)), f"poly({name}, ...)")
        if tokens.accept(","):
            self.keyword("raw")
            if tokens.next().text.lower() not in ("true", "t"):
                raise tokens.error("poly gives raw powers only", degree)
        tokens.expect(")")
        atoms = [Atom(node, power) for power in range(1, int(float(degree.text)) + 1)]
        named = atoms[1:] if isinstance(node, Variable) else atoms  # a bare column has its name
        for atom in named:
            self.result.names.setdefault(atom, power_name(name, atom.power))
        return atoms


def _is_date_part(node: Expression, among: Collection[str]) -> bool:
    return isinstance(node, Call) and node.function in among
