"""The content of a table of several models, whatever format it is written in."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from leastwise.design.expression import columns_in
from leastwise.errors import UsageError, did_you_mean, listing, quoted
from leastwise.inference.results.record import Fit, TermRow
from leastwise.messages import option
from leastwise.present.cautions import ranked
from leastwise.present.labels import Labels, against_class
from leastwise.present.tabulation.facts import Fact, facts_of
from leastwise.present.tabulation.style import Style
from leastwise.present.terms import names_for, split_names, terms_in_order


class Entry(NamedTuple):
    """One model's figures for one term: an estimate with its standard error, or its interval."""

    value: float | None  # None for a term that was left out
    errors: tuple[float | None, ...]
    p_value: float | None


Line = tuple[str, list[Entry | None]]  # a term's label, and each model's entry


class Content(NamedTuple):
    """The lines of the table. Each line has an entry for each model."""

    labels: list[str]
    targets: list[str]
    terms: list[Line]
    facts: list[Fact]
    has_ratios: list[bool]
    style: Style
    cautions: list[str]

    @property
    def key(self) -> str:
        """The note that says what the figures are, and what the stars mean."""
        parts = []
        if any(self.has_ratios):
            parts.append("Ratios have 95% confidence intervals in brackets.")
        if not all(self.has_ratios):
            parts.append("Standard errors in parentheses.")
        levels = enumerate(self.style.stars, 1)
        return " ".join(
            [*parts, ", ".join(f"{'*' * n} p < {np.format_float_positional(p)}" for n, p in levels)]
        ).strip()

    def key_lines(self, width: int) -> list[str]:
        """The `key` as one line if it fits this width, and else as a line for each sentence."""
        return [self.key] if len(self.key) <= width else re.split(r"(?<=\.) ", self.key)

    def written(self, entry: Entry | None) -> tuple[str, str, str]:
        """An estimate, its stars, and its standard error or its interval."""
        if entry is None or entry.value is None:
            return "left out" if entry else "", "", ""
        errors = ", ".join(self.style.figure(each) for each in entry.errors if each is not None)
        below = f"({errors})" if len(entry.errors) == 1 else f"[{errors}]"
        stars = self.style.stars_for(entry.p_value)
        return self.style.figure(entry.value), stars, "" if None in entry.errors else below


def content(fits: Mapping[str, Fit], style: Style) -> Content:
    """The content of the table of these models, which are given by label."""
    if not (models := list(fits.values())):
        raise UsageError("Give one model or more to tabulate.")
    has_ratios = [style.ratios and fit.family.ratio is not None for fit in models]
    if style.ratios and not any(has_ratios):
        raise UsageError(
            option("ratios", True) + " is for models of odds, counts or rates, and none is given."
        )
    _check_labels(fits, style)
    labels = Labels(models, style.labels)
    shown = {name: label for fit in models for name, label in labels.of_terms(fit).items()}
    entries = [_entries(fit, style) for fit in models]
    lines = [(shown[n], [each.get(n) for each in entries]) for n in _names(models, style)]
    terms = _joined([line for line in lines if any(line[1])])
    stages = [_first_stage(fit, labels) for fit in models]
    for name in dict.fromkeys(name for each in stages for name in each):
        terms.append((name, [each.get(name) for each in stages]))
    headings = [labels.of(label) for label in fits]
    return Content(
        labels=headings,
        targets=[_target(fit, labels) for fit in models],
        terms=terms,
        facts=facts_of(models, style, labels),
        has_ratios=has_ratios,
        style=style,
        cautions=_cautions(headings, models),
    )


def _check_labels(fits: Mapping[str, Fit], style: Style) -> None:
    """A check that each label is for something that the table can show."""
    known = set(fits)
    for fit in fits.values():
        result = fit.result
        known.update(fit.design.columns, columns_in(fit.design.target.expression), [result.target])
        known.update(fit.design.names, (term.name for term in result.terms))
        known.update(each.name for each in fit.design.groupings)
        known.update(result.standard_errors.clusters_by_column if result.standard_errors else ())
        known.update(result.instruments.names if result.instruments else ())
    for name in (name for name in style.labels if name not in known):
        hint = did_you_mean(name, known)
        raise UsageError(f"No model has a term or a column {quoted(name)} to label.{hint}")


def _joined(lines: list[Line]) -> list[Line]:
    """The lines, with those of one label made one wherever no model has an entry in both."""
    joined: list[Line] = []
    latest: dict[str, list[Entry | None]] = {}
    for label, entries in lines:
        earlier = latest.get(label)
        if earlier is None or any(map(all, zip(earlier, entries, strict=True))):
            latest[label] = entries
            joined.append((label, entries))
        else:
            earlier[:] = (one or other for one, other in zip(earlier, entries, strict=True))
    return joined


def _entry(term: TermRow) -> Entry:
    return Entry(term.coef, (term.stderr,), term.p_value)


def _entries(fit: Fit, style: Style) -> dict[str, Entry]:
    """A model's entries by name. Beside other terms, an intercept has no ratio worth showing."""
    terms = fit.result.terms
    if not style.ratios or (ratio := fit.family.ratio) is None:
        return {term.name: _entry(term) for term in terms}
    if style.keep is None:
        terms = [terms[at] for at in np.flatnonzero(fit.listing.columns)] or terms
    return {
        term.name: Entry(
            getattr(term, ratio.key),
            (term.ratio_low or None, term.ratio_high or None),
            term.p_value,
        )
        for term in terms
    }


def _first_stage(fit: Fit, labels: Labels) -> dict[str, Entry]:
    """The coefficient of each instrument in each first stage, under its line's label."""
    stages = fit.result.instruments.first_stage if fit.result.instruments else []
    return {
        f"First stage of {labels.of(stage.name)}: {labels.of(term.name)}": _entry(term)
        for stage in stages
        for term in stage.terms or ()
    }


def _target(fit: Fit, labels: Labels) -> str:
    """The heading of a model's column. Of two classes, it names the one that is modelled.

    Of several with no order, it names the one that the others are compared with.
    """
    result = fit.result
    name = labels.within(result.target, columns_in(fit.design.target.expression))
    if against := against_class(fit):
        return name + against
    return name if result.positive_class in (None, "1") else f"{name} = {result.positive_class}"


def _names(models: list[Fit], style: Style) -> list[str]:
    """The names of the terms to show. Intercepts come last."""
    names = list(dict.fromkeys(term.name for fit in models for term in terms_in_order(fit)))
    if style.keep is not None:
        return _kept(models, names, style.keep)
    last = {name for fit in models for name in _intercepts(fit)}
    return sorted(names, key=last.__contains__)


def _intercepts(fit: Fit) -> list[str]:
    """The names of the intercept or the cut points, unless each class has slopes beside its own."""
    columns = fit.listing.columns
    if np.count_nonzero(columns == 1) > 1:
        return []
    return [fit.result.terms[at].name for at in np.flatnonzero(columns == 0)]


def _kept(models: list[Fit], names: list[str], keep: str | Sequence[str]) -> list[str]:
    """The names of the terms that `keep` asks for, in the order asked."""
    kept = []
    if isinstance(keep, str):
        whole = any(names_for(fit, keep) for fit in models)
        keep = [keep] if whole else split_names(keep)
    for wanted in keep:
        matches = {name for fit in models for name in names_for(fit, wanted)}
        if not matches:
            raise UsageError(f"No model has a term {quoted(wanted)}.{did_you_mean(wanted, names)}")
        kept += [name for name in names if name in matches]
    return list(dict.fromkeys(kept))


def _cautions(headings: list[str], models: list[Fit]) -> list[str]:
    """A note for each finding that may change a conclusion, with the first sentence of it."""
    found: dict[tuple[str, str], list[str]] = {}
    for heading, fit in zip(headings, models, strict=True):
        for each in ranked(fit.result.findings, fit.result).grave:
            sentence = re.split(r"(?<=\.) (?=[A-Z-])", each.message, maxsplit=1)[0]
            found.setdefault((each.code, sentence), []).append(heading)
    return [
        f"Caution for {listing(names, len(names))}, {code}: {sentence}"
        for (code, sentence), names in found.items()
    ]
