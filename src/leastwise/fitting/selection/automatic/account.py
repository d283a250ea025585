"""An account in words of what the automatic search chose."""

from collections.abc import Iterator

from leastwise.design.design import Category, Design, Term, columns_of_factor, has_spline
from leastwise.errors import counted, listing
from leastwise.fitting.selection.automatic.search import Chosen

_NO_EFFECT_EDF = 0.1  # a term with no more effective degrees of freedom than this has no effect
_STRAIGHT_EDF = 1.5  # a curve with fewer is nearly straight
_SCALES = {"log": "log", "sqrt": "square root"}
_KINDS = (
    "Curves",
    "Nearly straight",
    "A trend that goes on",
    "Seasons",
    "Shrunken levels",
    "Marked gaps",
)


def pairs_of(chosen: Chosen) -> list[str]:
    """The labels of the chosen pairs that still have some effect after shrinkage."""
    blended = set(chosen.blended)
    pairs = (each for each in _edf_by_term(chosen) if len(each[0]) > 1 and each[0] not in blended)
    return [_label(term) for term, edf in pairs if edf > _NO_EFFECT_EDF]


def _edf_by_term(chosen: Chosen) -> list[tuple[Term, float]]:
    """Each term with its effective degrees of freedom."""
    return [(term, float(chosen.edf[at].sum())) for term, at in chosen.fitted.sample.design.spans]


def _label(term: Term) -> str:
    return ":".join(columns_of_factor(factor)[0] for factor in term)


def account_of(chosen: Chosen) -> Iterator[str]:
    """Lines that name the chosen terms by kind, and the columns with next to no effect."""
    design = chosen.fitted.sample.design
    kinds: dict[str, list[str]] = {}
    used = set[str]()
    for term, edf in _edf_by_term(chosen):
        if edf > _NO_EFFECT_EDF:
            used.update(columns_of_factor(factor)[0] for factor in term)
            if len(term) == 1:
                kinds.setdefault(_kind(term, edf, design), []).append(_label(term))
    if function := chosen.scale.function:
        target = design.target
        added = f", plus {target.root_variance:.4g}," if target.root_variance else ""
        undone = f"{'squared and ' if function == 'sqrt' else ''}times {target.smearing:.4f}{added}"
        yield f"The {_SCALES[function]} of the target, {undone} to predict its mean"
    for kind in _KINDS:
        if kind in kinds:
            yield f"{kind}: {listing(kinds[kind])}"
    if pairs := pairs_of(chosen):
        yield f"Pairs: {listing(pairs, 12)}"
    if blended := dict.fromkeys(_label((factor,)) for term in chosen.blended for factor in term):
        yield f"Small interactions, shrunk together: among {listing(list(blended))}"
        used.update(blended)
    if chosen.wild:
        yield f"Less weight for {counted(len(chosen.wild.keys), 'row')} far from the rest's pattern"
    used.update(each.derived[1] for each in design.derived if each.derived and each.name in used)
    if idle := [e.name for e in design.inputs if e.name not in used | design.offset_inputs]:
        yield f"Next to no effect: {listing(idle)}"


def _kind(term: Term, edf: float, design: Design) -> str:
    """The heading in `_KINDS` under which a term of one factor is listed."""
    if has_spline(term):
        return "Nearly straight" if edf < _STRAIGHT_EDF else "Curves"
    derived = design.columns[_label(term)].derived is not None
    if isinstance(term[0], Category):
        return "Seasons" if derived else "Shrunken levels"
    return "Marked gaps" if derived else "A trend that goes on"
