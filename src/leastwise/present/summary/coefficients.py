"""The table of coefficients, in which a curve or a large category is folded into one line."""

import math
from typing import NamedTuple

import numpy as np
from msgspec import UNSET

from leastwise.design.design import INTERCEPT, Category, Design, Term, has_spline, name_of
from leastwise.errors import counted, listing
from leastwise.families.family import Ratio
from leastwise.inference.questions.wald import Coefficients
from leastwise.inference.results.record import Fit, TermRow
from leastwise.messages import option
from leastwise.present.summary.wording import kind_of_errors
from leastwise.present.terms import interactions_of, terms_in_order, where_alone
from leastwise.present.text import Cells, freedom, number, p_value

# How to see every term. The command and the method differ in name, so the caller picks one.
SHOW_ALL: str = "show " + option("all", True)
SUMMARY_ALL = "summary(all=True)"
_SCREEN = 30  # lines of the table, past which even small categories are folded
_LARGE = 20  # a category with more coefficients than this is always folded
_MOST_TERMS = 500
_MOST_TESTED = 300


class Tables(NamedTuple):
    """The table of single terms, the table of folded terms, and the notes under them.

    A table is either empty or starts with a header.
    """

    terms: Cells
    folded: Cells
    notes: list[str]


def _to_fold(fit: Fit) -> list[int]:
    """The indices of the terms to fold, in `design.spans`.

    Curves and large categories are always folded. Other terms follow, widest first, until the table
    fits a screen. A term with one coefficient is never folded.
    """
    spans = fit.design.spans
    equations = np.count_nonzero(fit.listing.columns == 1)  # that have slopes of their own
    lines = len(fit.design.names)
    folded = []
    wide = [at for at, (_, span) in enumerate(spans) if span.stop - span.start > 1]
    for at in sorted(
        wide, key=lambda at: (not has_spline(spans[at][0]), spans[at][1].start - spans[at][1].stop)
    ):
        term = spans[at][0]
        width = spans[at][1].stop - spans[at][1].start
        if has_spline(term) or width > _LARGE or lines * equations > _SCREEN:
            folded.append(at)
            lines -= width - 1
    return sorted(folded)


def coefficient_tables(
    fit: Fit, whole: bool = False, digits: int = 4, see_all: str = SHOW_ALL
) -> Tables:
    """The tables of coefficients, with their notes.

    With `whole`, every term has a line and nothing is folded. `see_all` is the command or call that
    the notes tell the reader to use for that.
    """
    result = fit.result
    design = fit.design
    if result.auto and not whole:
        return Tables([], [], [f"explain ranks every column; {see_all} lists the coefficients"])
    spans = [] if whole else [design.spans[at] for at in _to_fold(fit)]
    terms = terms_in_order(fit, hidden=[span for _, span in spans])
    notes = _references(design, {name_of(term) for term, _ in spans})
    if not whole:
        terms = _fewer(fit, terms, notes, see_all)
    table = _table(fit, terms, digits, notes)
    if not spans:
        return Tables(table, [], notes)
    known = Coefficients(fit)
    rows = [_folded_cells(known, term, span) for term, span in spans]
    unclear = [row[0] for row in rows if row[-1][0].isdigit() and float(row[-1]) > 0.05]
    if len(rows) > _LARGE and 0 < len(unclear) < len(rows):
        rows = [row for row in rows if row[0] not in unclear]
        notes.insert(0, f"Also folded, each with a joint p over 0.05: {listing(unclear, 50)}")
    header = [f"Folded ({see_all} has the terms)", "Size", "Coefs from", "to", "Joint p"]
    tested = result.standard_errors is not None
    for term, _ in spans if tested else ():
        if wider := interactions_of(design, term):
            notes.append(f"The joint p of {name_of(term)} is about {where_alone(term, wider)}")
    shown = 5 if tested else 4
    return Tables(table, [row[:shown] for row in (header, *rows)], notes)


def _references(design: Design, folded: set[str]) -> list[str]:
    """A note that names the reference level of each category that is not folded, if any."""
    names = [f"{name}[{level}]" for name, level in design.references.items() if name not in folded]
    return [f"Levels are measured against {listing(names, 50)}"] if names else []


def _fewer(fit: Fit, terms: list[TermRow], notes: list[str], see_all: str) -> list[TermRow]:
    """The terms worth a line. A note on any that are left out is appended to `notes`."""
    if fit.result.l1_ratio and (zeros := sum(term.coef == 0 for term in terms)):
        terms = [term for term in terms if term.coef != 0]
        notes.append(f"Not shown: {counted(zeros, 'term')} with a coefficient of exactly 0")
    if len(terms) > _MOST_TERMS:
        notes.append(f"The largest 50 of {len(terms):,} terms; {see_all} has the rest")
        terms = sorted(terms, key=lambda t: (t.name != INTERCEPT, -abs(t.std_coef or 0)))[:50]
    return terms


def _folded_cells(known: Coefficients, term: Term, span: slice) -> list[str]:
    """The line of a folded term: name, size, lowest and highest coefficient, and joint p-value."""
    fit = known.fit
    name = name_of(term)
    width = span.stop - span.start
    places = known.names.of_columns(list(range(span.start, span.stop)))
    test = p_value(known.p_value(places) if len(places) <= _MOST_TESTED else None)
    if has_spline(term):
        curve = next((each for each in fit.result.curves or () if each.name == name), None)
        return [name, f"curve, {curve.edf:.1f} df" if curve else "curve", "", "", test]
    values = [coef for at in places if (coef := fit.result.terms[at].coef) is not None]
    size = counted(width, "term")
    if len(term) == 1 and isinstance(term[0], Category):
        size = counted(len(fit.design.columns[name].levels or ()), "level")
        if name in fit.design.references:
            values.append(0.0)
    return [name, size, *(number(end(values, default=None), 4) for end in (min, max)), test]


def per_deviation(fit: Fit) -> str:
    """A phrase for what `std_coef` measures. Only the term is standardised, not the target."""
    return f"the change in {predictor_name(fit)} for one standard deviation of the term"


def predictor_name(fit: Fit) -> str:
    """The name of what the linear predictor measures, such as 'log-odds'."""
    return fit.family.link.label.format(fit.result.target)


def _table(fit: Fit, terms: list[TermRow], digits: int, notes: list[str]) -> Cells:
    """The table of these terms. Notes that explain its columns are appended to `notes`."""
    errors = fit.result.standard_errors
    ratio = fit.family.ratio
    header = ["Term", "Coef"] if ratio else ["Term", "Coef", "Per SD"]
    if not ratio and any(term.std_coef is not None for term in terms):
        notes.append(f"Per SD: {per_deviation(fit)}")
    if errors is not None:
        header += ["Std err", "z" if errors.df is None else "t", "p"]
        if fit.result.random:
            header.insert(-2, "df")
            notes.append("df: Satterthwaite's degrees of freedom")
        if errors.kind != "classical":
            notes.append(f"Standard errors: {kind_of_errors(errors)}")
    if ratio:
        header.append(ratio.heading)
    if errors is not None:
        header += ["95% low", "95% high"]
        if ratio:
            notes.append(f"The intervals are those of the {ratio.heading.lower()}s")
        if fit.family.has_profile_tests:
            notes.append("Intervals, z and p come from the penalised profile likelihood")
    if not terms:
        return []
    return [header, *(_term_cells(t, ratio, errors is not None, digits) for t in terms)]


def _term_cells(term: TermRow, ratio: Ratio | None, tested: bool, digits: int) -> list[str]:
    """The line of one term. `tested` says whether the fit has standard errors."""
    if term.coef is None:
        return [term.name, "left out"]
    size = abs(term.statistic or 0.0)
    statistic = f"{term.statistic:.2f}" if 0 < size < 1000 else number(term.statistic, 2)
    test = [number(term.stderr, digits), statistic, p_value(term.p_value)] if tested else []
    if test and term.df is not UNSET:
        test.insert(1, freedom(term.df))
    cells = [term.name, number(term.coef, digits + 1)]
    bounds = (term.ci_low, term.ci_high)
    if ratio:
        ends = [None if end is None or end > 709 else math.exp(end) for end in bounds]
        ratios = [getattr(term, ratio.key), *(ends if tested else ())]
        return [*cells, *test, *(_ratio(each, digits) for each in ratios)]
    # A narrow interval needs more digits for its ends to differ.
    places = min(max(digits, 2 + int(math.log10(size or 1.0))), 7)
    interval = [number(end, places) for end in bounds] if tested else []
    return [*cells, number(term.std_coef, digits), *test, *interval]


def _ratio(ratio: float | None, digits: int) -> str:
    """A ratio, such as an odds ratio, with enough decimal places to show how it differs from 1."""
    if ratio is None or not 0.01 < ratio < 100:
        return number(ratio, digits)
    places = next(
        (n for n in range(4, 9) if abs(ratio - 1) >= 10 ** (1 - n)), 8 if ratio != 1 else 4
    )
    return f"{ratio:.{places}f}"
