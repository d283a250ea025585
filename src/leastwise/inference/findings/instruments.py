"""Findings about a two-stage model.

They cover weak or redundant instruments, and terms that a formula treats as exogenous although they
are made from an endogenous column.
"""

from collections.abc import Iterator
from itertools import combinations

from leastwise.design.expression import Variable, columns_in
from leastwise.design.parsing.atoms import Atom, Product, category_name
from leastwise.design.parsing.tokens import in_formula
from leastwise.design.plan import Plan
from leastwise.errors import listing
from leastwise.fitting.optimum import Fitted
from leastwise.inference.results.record import Finding, Instruments
from leastwise.passes.model_frame import ModelFrame
from leastwise.tables.table import NUMERIC_FORMS

_WEAK = 10.0  # Staiger and Stock's rule for the first-stage F


def instrument_findings(fitted: Fitted, checks: Instruments | None) -> Iterator[Finding]:
    """The findings about instruments that are weak, or that add nothing."""
    if checks is None or fitted.instruments is None:
        return
    stages = fitted.instruments.stages
    design = stages.rows.reader.design
    assert design is not None
    remedy = "Look for stronger instruments."
    if checks.anderson_rubin is not None:
        remedy = "Report the Anderson-Rubin interval, which holds however weak they are."
    for term, stage in zip(stages.endogenous, checks.first_stage, strict=True):
        if stage.conditional_f is not None and stage.conditional_f < _WEAK:
            apart = " apart from the other endogenous terms" if len(stages.endogenous) > 1 else ""
            yield Finding(
                "weak-instrument",
                design.sources([term, *stages.instruments]),
                f"The instruments barely move {stage.name}{apart} (F = {stage.conditional_f:.3g}, "
                f"where {_WEAK:g} is the least to trust). Its coefficient may be far off, and its "
                f"usual interval and p-value are too sure of themselves. {remedy}",
            )
    all_instruments = range(fitted.sample.columns.width, len(design.names))
    if idle := [at for at in all_instruments if at not in stages.instruments]:
        yield Finding(
            "collinear",
            design.sources(idle),
            "These instruments add nothing to the other terms, instruments and effects, and were "
            f"left out: {listing([design.names[at] for at in idle])}.",
        )


def endogenous_finding(frame: ModelFrame) -> Finding | None:
    """The finding about terms that are wrongly taken as exogenous, or None if there are none.

    It gives a formula that instruments them. If d is endogenous, so are d:w and log(d). The
    instrument of d:w is z:w, and a curve of d takes the squares and products of the instruments.
    """
    plan = frame.plan
    if not plan.endogenous:
        return None
    exogenous = [term for term in plan.terms if term not in plan.endogenous]
    moved = [term for term in exogenous if _endogenous_columns(plan, term)]
    unsound = [term for term in plan.instruments if _endogenous_columns(plan, term)]
    if not moved and not unsound:
        return None
    columns = sorted({name for term in moved + unsound for name in _endogenous_columns(plan, term)})
    names = listing([_written(frame, term) for term in moved + unsound])
    message = (
        f"{listing(columns)} {'is' if len(columns) == 1 else 'are'} endogenous, so the same holds "
        f"for {names}, which the formula takes as exogenous. That biases the coefficients."
    )
    sound = [term for term in plan.instruments if term not in unsound]
    endogenous = list(plan.endogenous)
    instruments = list(sound)
    for term in moved:
        affected = tuple(atom for atom in term if set(columns_in(atom.expression)) & set(columns))
        rest = tuple(atom for atom in term if atom not in affected)
        endogenous.append(affected + rest)
        instruments += (
            tuple(dict.fromkeys(each + rest)) for each in _for_atoms(plan, affected, sound)
        )
    instruments = list({frozenset(term): term for term in reversed(instruments)}.values())[::-1]
    if len(instruments) < len(endogenous):
        remedy = "Name each such term as endogenous, and give each an instrument."
    else:
        kept = [term for term in exogenous if term not in moved]
        remedy = f"Write the formula as {_formula(frame, kept, endogenous, instruments)}"
        if any(atom.power > 1 for term in instruments for atom in term):
            remedy += " (a squared instrument needs more than two values)"
        remedy += "."
    return Finding("endogenous", columns, f"{message} {remedy}")


def _columns(term: Product) -> set[str]:
    return {name for atom in term for name in columns_in(atom.expression)}


def _endogenous_columns(plan: Plan, term: Product) -> set[str]:
    """The endogenous columns that a term is made from.

    They are the columns of the simplest endogenous terms that use no column outside this term.
    """
    within = [columns for each in plan.endogenous if (columns := _columns(each)) <= _columns(term)]
    return {
        name
        for columns in within
        if not any(other < columns for other in within)
        for name in columns
    }


def _for_atoms(plan: Plan, atoms: Product, instruments: list[Product]) -> Iterator[Product]:
    """The instruments for a product of atoms that are all made from endogenous columns."""
    if set(atoms) in map(set, plan.endogenous):
        yield from instruments
        return
    others = _columns(atoms) - _endogenous_columns(plan, atoms)  # as w is in I(d * w)
    if others:
        factors = tuple(Atom(Variable(name)) for name in sorted(others))
        yield from (term + factors for term in instruments)
        return
    for atom, *more in instruments:
        if not more and not atom.categorical and atom.spline is None:
            yield (Atom(atom.expression, 2 * atom.power),)
    yield from (first + second for first, second in combinations(instruments, 2))


def _formula(
    frame: ModelFrame, terms: list[Product], endogenous: list[Product], instruments: list[Product]
) -> str:
    """The model's formula, rewritten with these terms and instruments."""
    plan = frame.plan

    def written(products: list[Product]) -> list[str]:
        return [_written(frame, term) for term in products]

    first = [*["0"] * (not plan.intercept), *written(terms), *plan.offsets.values()] or ["1"]
    effects = [":".join(map(in_formula, effect)) for effect in plan.effects]
    last = f"{' + '.join(written(endogenous))} ~ {' + '.join(written(instruments))}"
    parts = filter(None, [" + ".join(first), " + ".join(effects), last])
    return f"{_written(frame, (Atom(plan.target),))} ~ {' | '.join(parts)}"


def _written(frame: ModelFrame, term: Product) -> str:
    """A term as a formula has to write it."""
    return ":".join(_atom_written(frame, atom) for atom in term)


def _atom_written(frame: ModelFrame, atom: Atom) -> str:
    plan = frame.plan
    node = atom.expression
    if atom.power > 1:
        name = plan.names.get(atom, "")
        return (
            name if name.startswith("I(") else f"I({_atom_written(frame, Atom(node))}^{atom.power})"
        )
    if not atom.categorical:
        plain = isinstance(node, Variable) and atom.spline is None
        return in_formula(columns_in(node)[0]) if plain else plan.name_of(atom)
    name = category_name(atom)
    text = in_formula(name) if isinstance(node, Variable) else name
    function = "factor" if name in plan.by_value else "C"
    if name in plan.references:
        return f"{function}({text}, {plan.references[name]!r})"
    is_number = name not in plan.request or frame.dataset.table.info(name).form in NUMERIC_FORMS
    return f"{function}({text})" if is_number else text
