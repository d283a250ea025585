"""The content of a table of several models, whatever format it is written in."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from leastwise.errors import UsageError, did_you_mean, quoted
from leastwise.inference.results.record import Fit, TermRow
from leastwise.present.terms import names_for, split_names, terms_in_order
from leastwise.present.text import Cells, number, share

_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"))
NOTE = "Standard errors in parentheses. * p < 0.05, ** p < 0.01, *** p < 0.001"
_SHARES = {"adj_r2": "Adjusted R²", "within_r2": "Within R²", "pseudo_r2": "Pseudo-R²"}


class Content(NamedTuple):
    """The lines of the table. Each line has an entry for each model."""

    labels: list[str]
    targets: list[str]
    terms: dict[str, list[TermRow | None]]
    facts: Cells  # without a header


def content(fits: Mapping[str, Fit], keep: str | Sequence[str] | None) -> Content:
    """The content of the table of these models, which are given by label.

    `keep` names the terms to show, where a column stands for all its terms. None shows every term.
    """
    models = list(fits.values())
    known = [{term.name: term for term in fit.result.terms} for fit in models]
    names = list(dict.fromkeys(term.name for fit in models for term in terms_in_order(fit)))
    if keep is None:
        last = {name for fit in models for name in _intercepts(fit)}
        names = sorted(names, key=last.__contains__)
    else:
        names = _kept(models, names, keep)
    facts = [_facts(fit, models) for fit in models]
    lines = [[label, *(each[label] for each in facts)] for label in facts[0]]
    return Content(
        list(fits),
        [_target(fit) for fit in models],
        {name: [each.get(name) for each in known] for name in names},
        [line for line in lines if any(line[1:])],
    )


def _target(fit: Fit) -> str:
    """The heading of a model's column. Of two classes, it names the one that is modelled."""
    result = fit.result
    if result.positive_class in (None, "1"):
        return result.target
    return f"{result.target} = {result.positive_class}"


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


def _facts(fit: Fit, models: list[Fit]) -> dict[str, str]:
    """One model's entries in the lines under the coefficients, by each line's label."""
    result = fit.result
    figures = fit.result.statistics
    effects = (
        name
        for each in models
        for name in (each.result.absorbed.levels if each.result.absorbed else ())
    )
    absorbed = result.absorbed.levels if result.absorbed else {}
    stages = result.instruments.first_stage if result.instruments else []
    kind = "2SLS" if stages else fit.family.short_title
    if result.penalty != "none" or result.auto:
        kind = f"{'Linear' if kind == 'OLS' else kind}, {'auto' if result.auto else result.penalty}"
    elif kind == "OLS" and fit.design.weights:
        kind = "WLS"
    weights = fit.design.weights or ""
    trials = fit.family.weights_are_trials
    shares = {"R²": result.metrics.train["r2"] if fit.family.quadratic else None}
    shares |= {label: figures.get(key) for key, label in _SHARES.items()}
    return {
        **{f"{name} effects": "Yes" if name in absorbed else "No" for name in effects},
        "Model": kind + (f" {figures['quantile']:g}" if figures.get("quantile") else ""),
        "Standard errors": _errors(fit),
        "Offset": ", ".join(offset.name for offset in fit.design.offsets),
        **{f"{name} reference": fit.design.references.get(name, "") for name in _disputed(models)},
        "Bounds": ", ".join(result.bounds or ()),
        "Only rows where": result.where or "",
        "Rows": f"{result.rows.used:,}",
        "Weights of the rows": "" if trials else weights,
        "Trials in each row": weights if trials else "",
        **{label: "" if value is None else share(value) for label, value in shares.items()},
        "First-stage F": ", ".join(number(each.f_statistic, 4) for each in stages),
    }


def _disputed(models: list[Fit]) -> list[str]:
    """The categories whose reference level differs between the models."""
    levels: dict[str, set[str]] = {}
    for fit in models:
        for name, level in fit.design.references.items():
            levels.setdefault(name, set()).add(level)
    return [name for name, each in levels.items() if len(each) > 1]


def _errors(fit: Fit) -> str:
    if (errors := fit.result.standard_errors) is None:
        return "None"
    if errors.clusters_by_column:
        return f"Clustered: {', '.join(errors.clusters_by_column)}"
    return "Classical" if errors.kind == "classical" else errors.kind.upper()


def estimate(term: TermRow | None) -> tuple[str, str, str]:
    """The coefficient, its stars, and its standard error in parentheses."""
    if term is None or term.coef is None:
        return "left out" if term else "", "", ""
    stars = next(
        (s for level, s in _STARS if term.p_value is not None and term.p_value < level), ""
    )
    return _figure(term.coef), stars, "" if term.stderr is None else f"({_figure(term.stderr)})"


def _figure(value: float) -> str:
    """A number to at least three significant digits, with any trailing zeros."""
    size = abs(value)
    if not 1e-6 <= size < 1e9:
        return number(value, 3)
    return f"{value:,.{max(2 + (size >= 1) - math.floor(math.log10(size)), 0)}f}"
