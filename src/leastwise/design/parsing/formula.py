"""The parser of formulas such as `log(price) ~ poly(area, 2) + C(zone, 'B') * age`."""

from collections.abc import Callable, Collection, Iterator
from itertools import chain
from typing import TypeAlias

from leastwise import limits
from leastwise.design.expression import (
    COMPARISONS,
    Arithmetic,
    Constant,
    Variable,
    columns_in,
)
from leastwise.design.parsing.arithmetic import Columns
from leastwise.design.parsing.atoms import (
    Atom,
    Formula,
    Product,
    RandomTerms,
    Scales,
)
from leastwise.design.parsing.calls import CallParser
from leastwise.design.parsing.foreign import on_both_sides, slopes_by_effect
from leastwise.design.parsing.tokens import Token, Tokens, in_formula
from leastwise.tables.table import NUMERIC_FORMS

# Terms in order, keyed so that a:b is b:a. The empty product is the intercept.
_Terms: TypeAlias = dict[frozenset[Atom], Product]
_RANDOM_ALONE = "random effects stand by themselves, after a +, as in y ~ x + (1 | g)"


def parse(
    text: str,
    columns: Columns,
    others: Callable[[set[str]], list[str]],
    forced: Collection[str],
    scales: Scales | None = None,
) -> Formula:
    """The parsed form of a formula's text.

    `others` lists the columns that '.' stands for, given those that are already taken. `forced` are
    the columns that the user declared to be categories. `scales` serve scale(), once known.
    """
    return _Parser(Tokens(text), columns, others, forced, scales or {}).formula()


def for_each_target(text: str) -> list[str]:
    """A formula for each target of fixest's c(a, b) ~ x; none for a formula of one target."""
    tokens = Tokens(text)
    if tokens.next()[:2] != ("name", "c") or not tokens.at("("):
        return []
    start = tokens.next().stop
    targets = []
    depth = 1
    while depth:
        if (token := tokens.next()).kind == "end":
            raise tokens.error("expected ')'")
        symbol = token.text if token.kind == "symbol" else ""
        depth += (symbol == "(") - (symbol == ")")
        if (symbol, depth) in ((",", 1), (")", 0)):
            targets.append(text[start : token.start].strip())
            start = token.stop
    return [target + text[start:] for target in dict.fromkeys(targets)]


class _Parser(CallParser):
    """A parser of R's formulas, with fixest's bars for effects and instruments, and lme4's."""

    def __init__(
        self,
        tokens: Tokens,
        columns: Columns,
        others: Callable[[set[str]], list[str]],
        forced: Collection[str],
        scales: Scales,
    ) -> None:
        super().__init__(tokens, columns, scales)
        self.others = others
        self.forced = forced
        # Each summand before the bar: its term, or None if it has several, and its text.
        self.written: list[tuple[frozenset[Atom] | None, str]] = []

    def formula(self) -> Formula:
        tokens = self.tokens
        result = self.result
        if tokens.at("~") or "~" not in tokens.formula:
            raise tokens.error("write the target, then ~, then the terms, as in 'y ~ a + b'")
        first = tokens.peek()
        if self.at_call("c"):
            raise tokens.error(
                "this takes one target. For several, use fit or, in Python, fit_each"
            )
        result.target = self.checked(self.operand(), first)
        if not isinstance(result.target, Variable):
            result.names[Atom(result.target)] = tokens.typed_since(first)
        if not tokens.accept("~"):
            raise tokens.error(
                "expected '~'; arithmetic on the target goes inside I(...), and several targets "
                "in c(a, b)"
            )
        terms = self._sum({frozenset(): ()}, outermost=True)
        if tokens.at("|") and tokens.formula.startswith("||", tokens.peek().start):
            raise tokens.error("for Stata's || g: x, write + (x | g) or, with no slope, + (1 | g)")
        if tokens.accept("|"):
            self._after_the_bar(terms)
        if any(map(tokens.at, COMPARISONS)):
            raise tokens.error("a comparison goes inside I(...), as in I(x >= 12)")
        if tokens.at("^"):
            raise tokens.error("arithmetic goes inside I(...), as in I(x^2); or use poly(x, 2)")
        if tokens.peek().kind != "end":
            raise tokens.error("expected +, -, * or :, or backticks around an odd name")
        result.intercept = terms.pop(frozenset(), None) is not None
        result.terms = list(terms.values())
        if self.lags:
            slopes = (term for each in result.random for term in each.terms)
            atoms = chain(*result.terms, *slopes, *result.endogenous, *result.instruments)
            nodes = [result.target, *result.offsets, *(atom.expression for atom in atoms)]
            used = {name for node in nodes for name in columns_in(node)}
            result.lags = [lag for name, lag in self.lags.items() if name in used]
        return result

    def _after_the_bar(self, terms: _Terms) -> None:
        """A step that parses any effects to absorb, and then any `endogenous ~ instruments`."""
        tokens = self.tokens
        result = self.result
        if not tokens.comes_before("~", "|"):
            bar = tokens.peek()
            written = list[str]()
            while not written or tokens.accept("+"):
                start = tokens.peek()
                result.effects.append(self._effect())
                written.append(tokens.typed_since(start))
                if tokens.at("["):
                    raise slopes_by_effect(tokens, bar, self._as_levels(result.effects[-1]))
            self._check_sides(terms, written, bar)
            if not tokens.accept("|"):
                if tokens.peek().kind != "end":
                    raise tokens.error(
                        "an effect is a column, or several as in state:year. Instruments are "
                        "written as in y ~ x | educ ~ near"
                    )
                return
        first = tokens.peek()
        endogenous = self._sum({})
        if not tokens.accept("~"):
            raise tokens.error("expected '~' and the instruments, as in y ~ x | educ ~ near")
        instruments = self._sum({})
        for each in (endogenous, instruments):
            each.pop(frozenset(), None)
        if not endogenous or endogenous.keys() & (terms.keys() | instruments.keys()):
            raise tokens.error("name each endogenous term here, and nowhere else", first)
        if tokens.at("|"):
            raise tokens.error("the effects come before the instruments: y ~ x | state | a ~ z")
        result.endogenous = [*endogenous.values()]
        result.instruments = [*instruments.values()]

    def _as_levels(self, effect: tuple[str, ...]) -> str:
        """An effect, written as a term."""
        return ":".join(
            in_formula(n) if self._is_category(Atom(Variable(n))) else f"C({in_formula(n)})"
            for n in effect
        )

    def _check_sides(self, terms: _Terms, effects: list[str], bar: Token) -> None:
        """A check that no term written by itself is also an effect. `effects` are as typed."""
        absorbed = [frozenset(Atom(Variable(n)) for n in effect) for effect in self.result.effects]
        written = [(key, text) for key, text in self.written if key is None or key in terms]
        if both := [text for key, text in written if key in absorbed]:
            left = [text for key, text in written if key not in absorbed]
            right = [text for key, text in zip(absorbed, effects, strict=True) if key not in terms]
            others = [] if frozenset() in terms else ["0"]
            others += self.result.offsets.values()
            raise on_both_sides(self.tokens, bar, both, left, right, others)

    def _effect(self) -> tuple[str, ...]:
        columns = [self.column().name]
        while self.tokens.accept(":", "^"):
            columns.append(self.column().name)
        return tuple(dict.fromkeys(columns))

    def _sum(self, terms: _Terms, outermost: bool = False) -> _Terms:
        """The given terms, with the operands of the next + and - signs added or removed."""
        sign: str | None = self.tokens.accept("+", "-") or "+"
        operand: _Terms
        while sign:
            if self.tokens.peek()[:2] == ("number", "0"):  # + 0 is - 1
                self.tokens.next()
                sign = "+" if sign == "-" else "-"
                operand = {frozenset[Atom](): ()}
            elif outermost and sign == "+" and self.at_call("offset"):
                operand = self._offset()
            elif outermost and sign == "+" and self.tokens.brackets_hold("|"):
                operand = self._random()
            elif outermost and sign == "+" and self.at_call("adoption"):
                operand = self._adoption()
            else:
                first = self.tokens.peek()
                operand = self._product()
                if outermost and sign == "+" and all(operand):
                    only = next(iter(operand)) if len(operand) == 1 else None
                    self.written.append((only, self.tokens.typed_since(first)))
            for key, term in operand.items():
                if sign == "+":
                    terms.setdefault(key, term)
                else:
                    terms.pop(key, None)
            sign = self.tokens.accept("+", "-")
        return terms

    def _offset(self) -> _Terms:
        """An empty set of terms, after a call of offset has been parsed and recorded."""
        tokens = self.tokens
        first = tokens.next()
        tokens.next()  # the opening bracket
        node = self.checked(self.expression(), first)
        tokens.expect(")")
        self.result.offsets[node] = tokens.typed_since(first)
        if tokens.at("*") or tokens.at(":"):
            raise tokens.error("an offset stands by itself, after a +")
        return {}

    def _adoption(self) -> _Terms:
        """The term of a call of adoption, which is recorded."""
        tokens = self.tokens
        first = tokens.next()
        tokens.next()  # the opening bracket
        node = self.checked(self.expression(), first)
        tokens.expect(")")
        if self.result.adoption or tokens.at("*") or tokens.at(":"):
            raise tokens.error("a formula takes one adoption(), which stands by itself", first)
        if isinstance(node, Variable) and self.columns.form(node.name) == "text":
            raise tokens.error(
                f"name the treated level, as in adoption({node.name} == 'yes')", first
            )
        atom = Atom(Arithmetic("+", node, Constant(0.0)))  # which is never a category
        self.result.adoption = self.result.names[atom] = tokens.typed_since(first)
        return {frozenset([atom]): (atom,)}

    def _random(self) -> _Terms:
        """An empty set of terms, after lme4's (x | g) or (x || g) has been parsed and recorded."""
        tokens = self.tokens
        first = tokens.next()  # the opening bracket
        terms = self._sum({frozenset(): ()})
        if any(map(tokens.at, COMPARISONS)):
            raise tokens.error("a comparison goes inside I(...), as in I(x >= 12)")
        bar = tokens.peek()
        tokens.expect("|")
        if tokens.at("(", 1):
            raise tokens.error("a group is a column as it is, as in (1 | school)")
        groups = [self._effect()]
        while tokens.accept("/"):
            groups.append(tuple(dict.fromkeys(groups[-1] + self._effect())))
        if not tokens.accept(")"):
            raise tokens.error("write crossed groups as (1 | a) + (1 | b), and nested as (1 | a/b)")
        if not terms or any(atom.spline is not None for atom in chain(*terms.values())):
            raise tokens.error("random effects are of 1, or of terms that are not splines", first)
        if tokens.at("*") or tokens.at(":"):
            raise tokens.error(_RANDOM_ALONE, first)
        is_double = bar.stop - bar.start == 2  # which leaves out the correlations
        for group in groups:
            for block in [[term] for term in terms.values()] if is_double else [[*terms.values()]]:
                self._add_random(RandomTerms(group, tuple(filter(None, block)), () in block), first)
        return {}

    def _add_random(self, new: RandomTerms, first: Token) -> None:
        """A step that records some random terms, none of which their group may have already."""
        for old in (each for each in self.result.random if set(each.group) == set(new.group)):
            if (old.intercept and new.intercept) or not set(old.terms).isdisjoint(new.terms):
                raise self.tokens.error(
                    "this group has one of these random effects already. Brackets bring an "
                    "intercept unless they start with 0, as in (1 | g) + (0 + x | g)",
                    first,
                )
            new = RandomTerms(old.group, new.terms, new.intercept)
        self.result.random.append(new)

    def _product(self) -> _Terms:
        terms = self._interaction()
        while operator := self.tokens.accept("*", "/"):
            if operator == "/":
                terms = self._nested_within(terms)
            else:
                right = self._interaction()
                terms = _union(terms, right, _crossed(terms, right))
        return terms

    def _nested_within(self, terms: _Terms) -> _Terms:
        """The terms of a / b, which is a + a:b.

        This is refused where a is a number, since people then mean division.
        """
        atoms = tuple(dict.fromkeys(atom for term in terms.values() for atom in term))
        if not atoms or not all(map(self._is_category, atoms)):
            raise self.tokens.error("for a ratio, write I(a / b); for b within each a, C(a) / b")
        return _union(terms, _crossed({frozenset(atoms): atoms}, self._interaction()))

    def _is_category(self, atom: Atom) -> bool:
        if atom.categorical or not isinstance(node := atom.expression, Variable):
            return atom.categorical
        return node.name in self.forced or self.columns.form(node.name) not in NUMERIC_FORMS

    def _up_to_order(self, terms: _Terms) -> _Terms:
        """The terms of a power of a sum: (a + b + c)^2 has each term and each pair.

        A power of a single term is refused, since people then mean arithmetic.
        """
        order = self.tokens.peek(1)
        if len(terms) < 2 or order.kind != "number" or not order.text.isdecimal():
            raise self.tokens.error(
                "arithmetic goes inside I(...), as in I(x^2); or use poly(x, 2)"
            )
        self.tokens.next()  # the ^
        self.tokens.next()  # the order
        if not float(order.text):
            raise self.tokens.error("the order must be a whole number from 1 up", order)
        result = terms
        for _ in range(int(min(float(order.text), len(terms))) - 1):
            result = _union(result, _crossed(result, terms))
        return result

    def _interaction(self) -> _Terms:
        terms = self._factor()
        while self.tokens.accept(":"):
            terms = _crossed(terms, self._factor())
        return terms

    def _factor(self) -> _Terms:
        tokens = self.tokens
        first = self.tokens.peek()
        if tokens.accept("("):
            with tokens.nested():
                terms = self._sum({})
            if any(map(tokens.at, COMPARISONS)):
                raise tokens.error("a comparison goes inside I(...), as in I(x >= 12)")
            if tokens.at("|"):
                raise tokens.error(_RANDOM_ALONE, first)
            tokens.expect(")")
            return self._up_to_order(terms) if tokens.at("^") else terms
        if first.kind == "number":
            if tokens.next().text != "1":
                raise tokens.error("a column whose name is a number needs backticks", first)
            return {frozenset(): ()}
        if tokens.accept("."):
            self.result.has_dot = True
            rest = self.others({*columns_in(self.result.target), *self._names_after_the_bar()})
            atoms = [Atom(Variable(name)) for name in rest]
        elif self.at_call("C", "factor"):
            atoms = [self.category()]
        elif self.at_call("cut"):
            atoms = [self.cut()]
        elif self.at_call("spline"):
            atoms = [self.spline()]
        elif self.at_call("poly"):
            atoms = self.poly()
        elif self.at_call("lag", "diff"):
            atoms = [self.atom(node, name) for name, node in self.lagged().items()]
        else:
            node = self.among(self.checked(self.operand(), first))
            atoms = [self.atom(node, tokens.typed_since(first))]
        return {frozenset([atom]): (atom,) for atom in atoms}

    def _names_after_the_bar(self) -> Iterator[str]:
        for name in chain(self.tokens.names_after("|"), self.tokens.names_of_groups()):
            yield self.columns.find(name)


def _union(*groups: _Terms) -> _Terms:
    terms: _Terms = {}
    for group in groups:
        for key, term in group.items():
            terms.setdefault(key, term)
    return terms


def _crossed(left: _Terms, right: _Terms) -> _Terms:
    """The interactions of each term on the left with each term on the right."""
    limits.FORMULA_TERMS.check(len(left) * len(right), "The formula")
    products = (tuple(dict.fromkeys(a + b)) for a in left.values() for b in right.values())
    return _union(*({frozenset(product): product} for product in products))
