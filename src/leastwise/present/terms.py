"""The selection and ordering of a model's terms for a reader."""

import re
from collections.abc import Sequence

import numpy as np

from leastwise.design.design import MISSING, OTHER, Category, Design, Term, columns_of, name_of
from leastwise.errors import UsageError, did_you_mean, listing, quoted
from leastwise.inference.questions.hypotheses import TermNames
from leastwise.inference.results.record import Fit, TermRow

# A minus sign counts only at the start of a level, so that 2020-01 comes before 2020-02.
_NUMBER = re.compile(r"((?:(?<![^\[])-)?\d+(?:\.\d+)?)")


def natural(name: str) -> list[str | float]:
    """A key that sorts 2 before 10, -3 before -1, and (other) and (missing) last."""
    name = name.replace(OTHER, "\U0010fffe").replace(MISSING, "\U0010ffff")
    return [float(piece) if at % 2 else piece for at, piece in enumerate(_NUMBER.split(name))]


def names_for(fit: Fit, wanted: str) -> list[str]:
    """The names of the terms that `wanted` stands for: one term, or all the terms of a column."""
    names = [term.name for term in fit.result.terms]
    return [wanted] if wanted in names else [names[at] for at in TermNames(fit).group(wanted) or ()]


def split_names(text: str) -> list[str]:
    """The names in a list with commas. A comma in brackets, as in spline(x, 4), does not split."""
    return [name.strip() for name in re.split(r",(?![^(\[]*[)\]])", text)]


def chosen(fit: Fit, wanted: str | Sequence[str]) -> list[str]:
    """The names of the terms that the user asked for, in the order asked.

    A column stands for all its terms, and a category's reference level is included.
    """
    if isinstance(wanted, str):
        wanted = [wanted] if names_for(fit, wanted) else split_names(wanted)
    names = []
    for each in wanted:
        if not (matches := names_for(fit, each)):
            known = [
                *(term.name for term in fit.result.terms),
                *(i.name for i in fit.design.inputs),
            ]
            raise UsageError(f"The model has no term {quoted(each)}.{did_you_mean(each, known)}")
        if each in fit.design.references and all(re.fullmatch(r"[^:]*", name) for name in matches):
            matches.append(f"{each}[{fit.design.references[each]}]")
        names += sorted(matches, key=natural)
    return names


def interactions_of(design: Design, term: Term) -> list[Term]:
    """The interactions that involve every column of this term, and at least one more."""
    columns = columns_of(term)
    return [each for each in design.terms if len(each) > 1 and columns < columns_of(each)]


def where_alone(term: Term, interactions: list[Term]) -> str:
    """A phrase for what a term's coefficients measure when its interactions are set aside."""
    columns = columns_of(term)
    others = (f for each in interactions for f in each if not columns_of((f,)) <= columns)
    conditions = dict.fromkeys(
        f"{f.column} is at its reference level" if isinstance(f, Category) else f"{f.name} is 0"
        for f in others
    )
    names = listing([name_of(each) for each in interactions])
    return f"{name_of(term)} only where {listing(list(conditions))}, since it leaves out {names}"


def reading_order(design: Design) -> list[int]:
    """The indices of one equation's coefficients, in the order in which to show them.

    Levels that were sorted as text are put in natural order, with 2 before 10.
    """
    order = list(range(len(design.names)))
    for term, span in design.spans if design.categories else ():
        levels = [
            [level for level in f.levels if level not in (OTHER, MISSING)]
            for f in term
            if isinstance(f, Category)
        ]
        if levels and all(each == sorted(each) for each in levels):
            order[span] = sorted(order[span], key=lambda at: natural(design.names[at]))
    return [0] * design.intercept + [at + design.intercept for at in order]


def terms_in_order(fit: Fit, hidden: Sequence[slice] = ()) -> list[TermRow]:
    """Every equation's coefficients in reading order, without the `hidden` spans of the matrix."""
    design = fit.design
    order = np.array(reading_order(design), int) + 1 - design.intercept
    rank = np.full(design.width + 1, -1)  # of each column in that order, with the intercept first
    rank[order] = np.arange(len(order))
    for span in hidden:
        rank[1:][span] = -1
    columns = fit.listing.columns
    ranks = rank[columns]
    # A run is one equation's coefficients, or one of the intercepts that are listed together.
    runs = np.cumsum(np.diff(columns, prepend=0) <= 0)
    return [fit.result.terms[at] for at in np.lexsort((ranks, runs)).tolist() if ranks[at] >= 0]
