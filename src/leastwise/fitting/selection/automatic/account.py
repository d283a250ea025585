"""What the search of --auto chose, in words."""

from collections.abc import Iterator

from leastwise.design.design import Category, Design, Term, columns_of_factor, has_spline
from leastwise.errors import listing
from leastwise.fitting.selection.automatic.search import Chosen

_NONE, _STRAIGHT = 0.1, 1.5  # effective degrees of freedom


def pairs_of(chosen: Chosen) -> list[str]:
    """The pairs of columns that shrinkage left some effect."""
    return [_label(term) for term, used in _freedom(chosen) if len(term) > 1 and used > _NONE]


def _freedom(chosen: Chosen) -> list[tuple[Term, float]]:
    return [
        (term, float(chosen.freedom[at].sum())) for term, at in chosen.fitted.sample.design.spans
    ]


def _label(term: Term) -> str:
    return ":".join(columns_of_factor(factor)[0] for factor in term)


def account_of(chosen: Chosen) -> Iterator[str]:
    """A line for each kind of term."""
    design = chosen.fitted.sample.design
    kinds: dict[str, list[str]] = {}
    used = set[str]()
    for term, freedom in _freedom(chosen):
        if freedom > _NONE:
            used.update(columns_of_factor(factor)[0] for factor in term)
            if len(term) == 1:
                kinds.setdefault(_kind(term, freedom, design), []).append(_label(term))
    if design.target.smearing != 1:
        yield f"The log of the target, times {design.target.smearing:.4f} to predict its mean"
    for kind in _KINDS:
        if kind in kinds:
            yield f"{kind}: {listing(kinds[kind])}"
    if pairs := pairs_of(chosen):
        yield f"Pairs: {listing(pairs, 12)}"
    used.update(each.derived[1] for each in design.derived if each.derived and each.name in used)
    if idle := [e.name for e in design.inputs if e.name not in used | design.offset_inputs]:
        yield f"Next to no effect: {listing(idle)}"


_KINDS = (
    "Curves",
    "Nearly straight",
    "A trend that goes on",
    "Seasons",
    "Shrunken levels",
    "Marked gaps",
)


def _kind(term: Term, freedom: float, design: Design) -> str:
    if has_spline(term):
        return _KINDS[freedom < _STRAIGHT]
    derived = design.columns[_label(term)].derived is not None
    if isinstance(term[0], Category):
        return "Seasons" if derived else "Shrunken levels"
    return "Marked gaps" if derived else "A trend that goes on"
