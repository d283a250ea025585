"""Analyses of variance and adjusted means, as sentences and tables."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from msgspec import UNSET

from leastwise.errors import listing
from leastwise.inference.contrasts.records import Anova, Means
from leastwise.inference.results.record import Fit
from leastwise.present.cautions import GRAVE_HEADING, as_items, ranked
from leastwise.present.summary import quality
from leastwise.present.summary.coefficients import predictor_name
from leastwise.present.summary.wording import kind_of_errors
from leastwise.present.text import Cells, Section, freedom, number, p_value, rounded, share
from leastwise.present.values import as_text, typed_values

_Column = tuple[str, str, Callable[[Any], str]]  # a heading, a field, and the way to write it
_TYPES = {
    2: "Type 2: each term is tested after all the others, but for its own interactions.",
    3: "Type 3: each term is tested after all the others. Beside an interaction, it is averaged "
    "equally over the other categories' levels, and taken where any other number is 0.",
}
_METHODS = {
    "wald": "Wald's test",
    "sums of squares": "The F test of their sums of squares",
    "likelihood ratio": "The likelihood-ratio test",
}


def _table(corner: str, rows: Sequence[Any], columns: list[_Column]) -> Cells:
    """A table of records, without the columns in which none has a value."""

    def cell(row: Any, field: str) -> Any:
        return None if (value := getattr(row, field)) is UNSET else value

    columns = [each for each in columns if any(cell(row, each[1]) is not None for row in rows)]
    lines = [[row.name, *(write(cell(row, field)) for _, field, write in columns)] for row in rows]
    return [[corner, *(heading for heading, _, _ in columns)], *lines]


def _cautions(fit: Fit) -> list[str]:
    """The findings of a model that may change what is concluded from it."""
    return as_items(GRAVE_HEADING, ranked(fit.result.findings, fit.result).grave)


def _errors(fit: Fit) -> list[str]:
    errors = fit.result.standard_errors
    if fit.result.random:
        return ["The degrees of freedom are Satterthwaite's."]
    if errors is None or errors.kind == "classical":
        return []
    return [f"Standard errors: {kind_of_errors(errors)}"]


def of_anova(fit: Fit, found: Anova) -> list[Section]:
    """The sections that `leastwise anova` prints. Of two models, `fit` is the larger."""
    shared_df = all(each.df_denominator in (None, found.residual_df) for each in found.terms)
    columns: list[_Column] = [
        ("Sum sq", "sum_sq", lambda value: number(value, 6)),
        ("df", "df", freedom),
        *([] if shared_df else [("Error df", "df_denominator", freedom)]),
        ("F" if found.distribution == "F" else "Chi-square", "statistic", number),
        ("p", "p_value", p_value),
        ("Partial eta²", "partial_eta_sq", share),
    ]
    table = _table("Term" if found.type else "Added", found.terms, columns)
    if isinstance(found.residual_sum_sq, float) and "Sum sq" in table[0]:
        table.append(
            ["Residual", number(found.residual_sum_sq, 6), freedom(found.residual_df or 0)]
        )
    notes = _errors(fit) if found.method == "wald" else []
    if found.type is not None:
        title = f"Analysis of variance of {fit.result.target}"
        notes.insert(0, _TYPES[found.type])
        if found.method == "wald":
            notes.append("These are Wald's tests, under the model's standard errors.")
    else:
        by = ", by maximum likelihood" if fit.result.random else ""
        title = f"{_METHODS[found.method]}{by}, for two models of {fit.result.target}"
        verdict = "fits" if (found.terms[0].p_value or 0.0) < 0.05 else "does not fit"
        notes.insert(
            0,
            f"The larger model {verdict} clearly better, at the 5% level.",
        )
    if found.method == "wald" and fit.family.has_profile_tests:
        notes.append("In a Firth fit, Wald's p can be far too large. The summary's are more exact.")
    return [[title], [table], [*notes, *found.notes], _cautions(fit)]


def scale_of_means(fit: Fit) -> str:
    """The name of what adjusted means measure."""
    return (
        f"the log-odds of a higher {fit.result.target}"
        if fit.family.has_order
        else predictor_name(fit)
    )


def response_name(fit: Fit) -> str:
    """The name of an adjusted mean once its link and any transform are undone."""
    if fit.family.link.is_probability:
        return "Chance" if fit.result.positive_class is None else f"P({fit.result.positive_class})"
    return quality.own_name(fit)


def _short(value: float | None) -> str:
    return number(value, 4)


def of_means(fit: Fit, found: Means) -> list[Section]:
    """The sections that `leastwise means` prints."""
    has_response = found.means[0].response is not UNSET
    has_ratio = any(each.ratio is not UNSET for each in found.pairs)
    errors: list[_Column] = [("Std err", "stderr", _short), ("df", "df", freedom)]
    of_mean: list[_Column] = [("Mean", "mean", number), *errors]
    of_mean += [(response_name(fit), "response", number)]
    of_pair: list[_Column] = [
        ("Difference", "difference", number),
        *errors,
        ("p", "p_value", p_value),
    ]
    of_pair += [(fit.family.ratio.heading if fit.family.ratio else "Ratio", "ratio", _short)]
    for columns, kind in ((of_mean, "response" * has_response), (of_pair, "ratio" * has_ratio)):
        columns += [(f"95% {end}", f"{kind or 'ci'}_{end}", _short) for end in ("low", "high")]
    sections: list[Section] = [[f"Adjusted means of {scale_of_means(fit)}, by {found.column}"]]
    for group in dict.fromkeys(each.within for each in found.means):
        heading = [] if group is UNSET else [f"Where {found.within} is {group}:"]
        means = [each for each in found.means if each.within == group]
        pairs = [each for each in found.pairs if each.within == group]
        sections.append([*heading, _table(found.column, means, of_mean)])
        sections.append([_table("Pair", pairs, of_pair)] if pairs else [])
    return [*sections, _notes(fit, found, has_response), _cautions(fit)]


def _date(days: float) -> str:
    return as_text(typed_values(np.array([round(days * 1440) / 1440]), "date")[0])


def _notes(fit: Fit, found: Means, has_response: bool) -> list[str]:
    columns = fit.design.columns
    held = [
        f"{name} at {_date(value) if columns[name].form == 'date' else rounded(value, 5)}"
        for name, value in found.held.items()
    ]
    notes = [f"Numbers are at their means: {listing(held, 12)}."] if held else []
    if found.averaged:
        notes.append(f"The levels of {listing(found.averaged, 12)} weigh equally.")
    if found.interacts:
        notes.append(
            f"{found.column} interacts with {listing(found.interacts)}, so these averages may hide "
            "differences. The option within takes the means at each level of another column."
        )
    if len({each.name for each in found.means}) > 2:
        notes.append("The pairs' p-values and intervals allow for their number, by Tukey's method.")
    if has_response:
        notes.append("Each interval is that of the column just before it.")
        if fit.family.link.additive:
            notes.append("An undone transform gives a typical value, such as a geometric mean.")
    if fit.design.effects:
        notes.append("Absorbed effects are at their mean, and leave the means no standard errors.")
    if any(each.mean is None for each in found.means):
        notes.append(
            "A dash is a figure that the rows do not settle, as when a combination of levels has "
            "no rows, or only one outcome."
        )
    return notes + _errors(fit)
