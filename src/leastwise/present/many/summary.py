"""The summary of many fits: what was fitted, how each coefficient varies, and the table's start."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from leastwise.errors import counted, listing
from leastwise.inference.results.record import Finding
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.pipeline.many.result import Many, Noted
from leastwise.present.cautions import GRAVE, GRAVE_HEADING, MINOR_HEADING
from leastwise.present.many.keys import Keys
from leastwise.present.many.table import table_of, table_rows
from leastwise.present.summary.wording import MIXED_MODEL
from leastwise.present.text import Cells, Section, number, p_value, share
from leastwise.present.values import as_text

_MOST_TERMS = 30  # in the table of how they vary
_MOST_ROWS = 24  # of the table of every fit
_MOST_FAILURES = 3  # kinds of them
_KINDS = {"hac": "HAC", "none": "none"}

Spelling = Callable[[str], str]


def title(many: Many) -> str:
    """What was fitted, such as 'Linear regression of sales, for each product'."""
    targets = listing(many.targets) if len(many.targets) <= 4 else f"{len(many.targets):,} targets"
    each = [listing([column.name for column in many.by])] if many.by else []
    if many.window is not None:
        each.append(
            "stretch of all rows so far"
            if many.window == "all"
            else f"window of {many.window:,} rows"
        )
    kind = MIXED_MODEL if _random_groups(many) else many.title
    return f"{kind} of {targets}" + (f", for each {' and each '.join(each)}" if each else "")


def _random_groups(many: Many) -> list[str]:
    """The groups of any random effects, which are the same in every fit."""
    first = next(iter(many.fits.values()), None)
    return [each.group.name for each in first.design.random] if first else []


def setting(many: Many) -> list[str]:
    """Lines on the rows, the fits and their standard errors."""
    made = int(many.has_figures.sum())
    fits = f"Fits: {made:,}" + (f", and {len(many) - made:,} not made" if made < len(many) else "")
    rows = many.of_fits("rows")[many.has_figures]
    fits += f", of {_span(rows, '{:,.0f}'.format)} rows each"
    if len(r2 := (r2 := many.of_fits("r2"))[np.isfinite(r2)]):
        fits += f"; R² {_span(r2, share)}"
        fits += f", with a median of {share(float(np.median(r2)))}" if len(r2) > 2 else ""
    kinds = sum((each.errors for each in many.estimates), Counter[str]())
    named = [
        _KINDS.get(kind, f"robust ({kind.upper()})" if kind.startswith("hc") else kind)
        + (f" in {count:,}" if len(kinds) > 1 else "")
        for kind, count in kinds.most_common()
    ]
    errors = f"Standard errors: {listing(named)}"
    if len(kinds.keys() - {"none"}) > 1:
        errors += ", as each fit's residuals called for; " + option("se") + " gives all one kind"
    if groups := _random_groups(many):
        errors = f"Random effects of {listing(groups)}, which the errors and R² include"
    first = next(iter(many.fits.values()), None)
    choices = first.result.choices if first and len(many.targets) == 1 else []
    shared = [each.message for each in choices if each.topic in ("family", "positive_class")]
    return [*many.notes, *shared, fits, errors]


def _span(values: Array, shown: Callable[[float], str]) -> str:
    return " to ".join(dict.fromkeys(shown(float(each)) for each in (values.min(), values.max())))


def heading_of(many: Many, term: str, target: int | None) -> str:
    """The name of a term, with that of its target if the targets are shown apart."""
    return term if target is None else f"{many.targets[target]}: {term}"


def variation(many: Many, whole: bool = False) -> list[Cells | str]:
    """The table of how each coefficient varies from fit to fit, with its notes."""
    compared = list(many.compared())
    terms = compared if whole else compared[:_MOST_TERMS]
    rows = [["Term", "Fits", "Least", "25%", "Median", "75%", "Greatest", "Std err", "Up", "Down"]]
    for each in terms:
        term = heading_of(many, *each)
        figures = "coef", "stderr", "ci_low", "ci_high"
        coef, stderr, low, high = (many.of_term(name, *each) for name in figures)
        if not len(coef := coef[np.isfinite(coef)]):
            rows.append([term, "0"])
            continue
        cells = [number(each, 3) for each in np.quantile(coef, [0, 0.25, 0.5, 0.75, 1]).tolist()]
        if len(stderr := stderr[np.isfinite(stderr)]):
            clear = (f"{np.count_nonzero(each):,}" for each in (low > 0, high < 0))
            cells += [number(float(np.median(stderr)), 3), *clear]
        rows.append([term, f"{len(coef):,}", *cells])
    notes = []
    if any(len(row) == len(rows[0]) for row in rows[1:]):
        notes.append(
            "Std err is that of a median fit: differences of about three times that may be "
            "chance. Up and Down count the fits whose 95% interval lies wholly above or below "
            "zero."
        )
    else:
        rows[0] = rows[0][:-3]
    if many.window is not None:
        notes.append("Windows share rows, so neighbours are not separate evidence.")
    if len(terms) < len(compared):
        notes.append(f"The table has {counted(len(compared) - len(terms), 'more term')}.")
    return [rows, *notes]


def excerpt(many: Many, keys: Keys, most: int | None) -> tuple[str, Cells]:
    """A heading, and at most about this many rows of the table: of windows, the latest."""
    fits = len(many) if most is None else min(max(most // max(len(many.terms), 1), 1), len(many))
    start = len(many) - fits if many.window is not None else 0
    table = table_of(many, keys, start, start + fits)
    rows = [[", ".join(keys.names), "Term", "Coef", "Std err", "p", "Rows", "R²"]]
    before = None
    for at in range(len(table["name"]))[: most and 2 * most]:
        key = [as_text(table[name][at]) for name in keys.names]
        coef, stderr, p, r2 = (
            None if np.isnan(value := table[name][at]) else float(value)
            for name in ("coef", "stderr", "p_value", "r2")
        )
        if table["name"][at] is None:
            rows.append([", ".join(key), "not fitted"])
            continue
        cells = [table["name"][at], number(coef), number(stderr, 4), p_value(p)]
        is_first = key != before or (at and table["name"][at] == table["name"][0])
        own = [f"{table['rows'][at]:,}", share(r2)] if is_first else []
        rows.append([", ".join(key) if is_first else "", *cells, *own])
        before = key
    if len(rows) - 1 == table_rows(many):
        return "Every fit", rows
    return f"The {'last' if start else 'first'} {fits:,} of {counted(len(many), 'fit')}", rows


def cautions(many: Many, keys: Keys) -> tuple[list[Finding], list[Finding]]:
    """The findings that may change the conclusion, and the others. Each says in how many fits."""
    grave = list(many.cautions)
    failed = np.flatnonzero(~many.has_figures).tolist()
    kinds: dict[str, list[int]] = {}
    for at in failed:
        kinds.setdefault("".join(filter(str.isalpha, many.statuses[at]))[:30], []).append(at)
    for positions in sorted(kinds.values(), key=len, reverse=True)[:_MOST_FAILURES]:
        noted = Noted(
            len(positions), positions[0], Finding("not-fitted", [], many.statuses[positions[0]])
        )
        grave.append(_with_count(noted, keys))
    if len(kinds) > _MOST_FAILURES:
        grave.append(Finding("not-fitted", [], "The table's status has further causes."))
    references: dict[str, dict[str, None]] = {}
    for each in many.estimates:
        for name, level in each.references.items():
            references.setdefault(name, {})[level] = None
    for name, levels in references.items():
        if len(levels) > 1:
            message = (
                f"Some fits lack the first level of {name}, so its terms are measured against "
                f"{listing(list(levels), 4)} in different fits, and cannot be compared. Name a "
                f"level that all have, as in C({name}, 'level')."
            )
            grave.append(Finding("reference", [name], message))
    ordered = [code for code in GRAVE if code in many.findings]
    grave += [_with_count(many.findings[code], keys) for code in ordered]
    return grave, [_with_count(n, keys) for code, n in many.findings.items() if code not in GRAVE]


def _with_count(noted: Noted, keys: Keys) -> Finding:
    which = keys.label(noted.position)
    start = f"In {noted.fits:,} fits, such as {which}: " if noted.fits > 1 else f"In {which}: "
    return Finding(noted.finding.code, noted.finding.columns, start + noted.finding.message)


def unchecked(many: Many) -> str | None:
    """A sentence on the fits whose findings were not looked for, if there are any."""
    if not (count := int(many.has_figures.sum()) - many.plain_fits):
        return None
    return (
        f"{count:,} fits were solved together, and so have no findings here; "
        + option("diagnose", True)
        + " checks each"
    )


def sections(many: Many, spelt: Spelling, whole: bool, see_all: str) -> list[Section]:
    """The summary's sections. `spelt` spells options, and `see_all` tells how to get every row."""
    keys = Keys(many)
    grave, minor = cautions(many, keys)
    heading, rows = excerpt(many, keys, None if whole else _MOST_ROWS)
    if heading != "Every fit":
        heading += f"; {see_all}"

    def items(start: str, findings: list[Finding]) -> list[str]:
        lines = [spelt(f"- {each.code}: " + each.message) for each in findings]
        return [start, *lines] if lines else []

    return [
        [title(many), *map(spelt, setting(many))],
        items(GRAVE_HEADING, grave),
        ["How the coefficients vary", *variation(many, whole)] if len(many) > 2 else [],
        [heading, rows],
        [*items(MINOR_HEADING, minor), *map(spelt, filter(None, [unchecked(many)]))],
    ]
