"""The terms of a design, made from a plan once the levels of its categories are known."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import combinations

from msgspec.structs import replace

from leastwise import limits
from leastwise.design.design import (
    INTERCEPT,
    Category,
    Factor,
    Number,
    Term,
    has_spline,
    name_of,
    names_of,
    width_of,
)
from leastwise.design.parsing.atoms import Atom, Product, category_name
from leastwise.design.plan import Plan
from leastwise.design.splines import Spline
from leastwise.errors import DataError, did_you_mean, listing, quoted
from leastwise.messages import option
from leastwise.tables.cells.labels import level_name
from leastwise.tables.cells.numerals import is_plain

# For each category of a term, whether it keeps every level (True) or leaves out its reference.
_Coding = dict[Atom, bool]


def ordered_levels(
    seen: Iterable[str], declared: tuple[str, ...] | None, by_value: bool = False
) -> tuple[str, ...]:
    """A category's levels in order. The first is the default reference level.

    The order that the data declares comes first, and other levels follow by code point. With
    `by_value` and no declared order, levels that are all plain numbers sort as numbers.
    """
    if by_value and declared is None and all(map(is_plain, seen := list(seen))):
        return tuple(sorted(seen, key=lambda level: (float(level), level)))
    rank = {level: position for position, level in enumerate(declared or ())}
    return tuple(sorted(seen, key=lambda level: (rank.get(level, len(rank)), level)))


def find_level(wanted: object, levels: tuple[str, ...], column: str) -> str:
    """The level that a user means by this value, so that 1.0 finds '1' and True 'true'."""
    for spelling in (level_name(wanted, form) for form in ("text", "code", "boolean")):
        if spelling in levels:
            return spelling
    raise DataError(
        f"Column {quoted(column)} has no level {quoted(str(wanted))} in the training rows."
        f"{did_you_mean(str(wanted), levels)} Its levels are {listing(list(map(quoted, levels)))}."
    )


def make_terms(
    plan: Plan,
    levels: Mapping[str, tuple[str, ...]],
    splines: Mapping[Atom, Spline],
    degree: int,
    every_level: bool,
) -> tuple[Term, ...]:
    """The terms of a model, with each category coded by indicators.

    With `every_level`, no category leaves out its reference level, as a penalty needs. Names may
    still clash: `with_distinct_names` is a separate step, because it takes time and memory for
    every column.
    """
    products = plan.terms if degree == 1 else _with_powers(plan, degree)
    references = {name: each[0] for name, each in levels.items()}
    for name, wanted in plan.references.items():
        if name in levels:
            references[name] = find_level(wanted, levels[name], name)

    def factor(atom: Atom, full: bool) -> Factor:
        if atom.spline is not None:
            return splines[atom]
        if not atom.categorical:
            return Number(plan.name_of(atom), atom.expression, atom.power)
        return category(category_name(atom), full)

    @cache  # so that a category in many terms has its levels listed once
    def category(name: str, full: bool) -> Category:
        return Category(name, tuple(v for v in levels[name] if full or v != references[name]))

    if every_level or not levels:
        terms = [tuple(factor(atom, True) for atom in atoms) for atoms in products]
    else:
        terms = [
            tuple(factor(a, coding.get(a, True)) for a in atoms if a in coding or not a.categorical)
            for atoms, codings in zip(products, _codings(products, plan.intercept), strict=True)
            for coding in codings
        ]
    if levels:
        terms = [term for term in terms if width_of(term)]
    for term in filter(has_spline, terms) if splines else ():
        remedy = "Cross fewer splines, or give them fewer degrees of freedom."
        limits.SPLINE_TERMS.check(width_of(term), name_of(term), remedy)
    if levels or splines:
        limits.TERMS.check(sum(map(width_of, terms)), "The model", "Use fewer interactions.")
    return tuple(terms)


def _with_powers(plan: Plan, degree: int) -> list[Product]:
    """The plan's terms, with each numeric column replaced by its powers from 1 to `degree`."""
    numbers = sum(not atom.categorical for (atom,) in plan.terms)
    remedy = "Use a lower " + option("degree") + ", or fewer columns."
    limits.TERMS.check(numbers * degree, "The model", remedy)
    return [
        (Atom(atom.expression, power, atom.categorical),)
        for (atom,) in plan.terms
        for power in range(1, 2 if atom.categorical else degree + 1)
    ]


def _codings(products: list[Product], intercept: bool) -> list[list[_Coding]]:
    """For each term, the codings that add exactly what simpler terms do not already span.

    Coded with every level, a:b spans four pieces: 1, a, b and a:b, each coded without reference
    levels. Pieces that the model already has are struck out. The rest are merged where they can be,
    by the rule X + X:a = X:(a with every level). This is the method of the patsy package.
    """
    spanned: set[frozenset[Atom]] = {frozenset()} if intercept else set()
    result: list[list[_Coding]] = [[] for _ in products]
    for position in sorted(range(len(products)), key=lambda at: len(products[at])):
        categories = [atom for atom in products[position] if atom.categorical]
        limits.INTERACTING_CATEGORIES.check(len(categories), "A term")
        numbers = frozenset(products[position]).difference(categories)
        for size in range(len(categories) + 1):
            for subset in combinations(categories, size):
                if (key := numbers.union(subset)) not in spanned:
                    spanned.add(key)
                    _add_coding(result[position], dict.fromkeys(subset, False))
    return result


def _add_coding(codings: list[_Coding], new: _Coding) -> None:
    """A step that adds a coding to a term's list, merged with any that lacks just one category."""
    for old in sorted(codings, key=len):
        extra = [atom for atom in new if atom not in old]
        if len(extra) == 1 and not new[extra[0]] and old.items() <= new.items():
            codings.remove(old)
            return _add_coding(codings, new | {extra[0]: True})
    codings.append(new)
    return None


def with_distinct_names(terms: tuple[Term, ...]) -> tuple[Term, ...]:
    """The terms, with backticks around a column whose name is also that of another term."""

    def clashes() -> set[str]:
        counts = Counter([INTERCEPT, *(name for term in terms for name in names_of(term))])
        return {name for name, count in counts.items() if count > 1}

    def marked(factor: Factor) -> Factor:
        if isinstance(factor, Number) and factor.is_column and factor.name in clashing:
            return replace(factor, name=f"`{factor.name}`")
        return factor

    if clashing := clashes():
        terms = tuple(tuple(map(marked, term)) for term in terms)
        if clashing := clashes():
            raise DataError(f"Two terms would be called {quoted(min(clashing))}. Rename a column.")
    return terms
