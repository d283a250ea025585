"""The lines under the coefficients of a table of models: what was fitted, to what, and how well."""

from typing import NamedTuple

from leastwise.inference.results.record import Fit
from leastwise.present.labels import Labels
from leastwise.present.tabulation.style import Style
from leastwise.present.text import number

_SHARES = {
    "adj_r2": "Adjusted R²",
    "within_r2": "Within R²",
    "pseudo_r2": "Pseudo-R²",
    "icc": "Intraclass correlation",
    "marginal_r2": "Marginal R²",
    "conditional_r2": "Conditional R²",
}


class Fact(NamedTuple):
    """One line, with a cell for each model."""

    name: str
    cells: list[str]
    is_figure: bool = False  # whether its cells are our numbers, and never a user's text


def facts_of(models: list[Fit], style: Style, labels: Labels) -> list[Fact]:
    """A line for each fact that some model has, with an entry for each model."""
    absorbed = [fit.result.absorbed.levels if fit.result.absorbed else {} for fit in models]
    kind = "fixed effects" if any(fit.result.random for fit in models) else "effects"
    lines = [
        Fact(f"{labels.of(name)} {kind}", ["Yes" if name in each else "No" for each in absorbed])
        for name in dict.fromkeys(name for each in absorbed for name in each)
    ]
    disputed = _disputed(models)
    for facts, is_figure in (
        ([_variances(fit, style, labels) for fit in models], True),
        ([_setting(fit, style, labels, disputed) for fit in models], False),
        ([_counts(fit, labels) for fit in models], True),
        ([_quality(fit, style) for fit in models], True),
    ):
        names = dict.fromkeys(name for each in facts for name in each)
        lines += [Fact(name, [each.get(name, "") for each in facts], is_figure) for name in names]
    return [line for line in lines if any(line.cells)]


def _variances(fit: Fit, style: Style, labels: Labels) -> dict[str, str]:
    """The deviations and the correlations of any random effects."""
    facts = {}
    for block in fit.result.random or ():
        group = labels.of(block.group)
        terms = list(map(labels.of, block.terms))
        for term, sd in zip(terms, block.sd, strict=True):
            facts[f"SD of {term} by {group}"] = style.figure(sd)
        for at, row in enumerate(block.corr):
            for other, value in zip(terms[:at], row, strict=False):
                name = f"Correlation of {other} and {terms[at]} by {group}"
                facts[name] = "" if value is None else f"{value:.{max(style.digits or 2, 2)}f}"
    return facts and facts | {"Residual SD": style.figure(fit.predictor.scale)}


def _setting(fit: Fit, style: Style, labels: Labels, disputed: list[str]) -> dict[str, str]:
    result = fit.result
    weights = labels.of(fit.design.weights or "")
    trials = fit.family.weights_are_trials
    ratio = fit.family.ratio
    references = fit.design.references
    named = references if style.ratios or fit.labels or style.labels else ()
    return {
        "Model": _kind(fit),
        "Shown": "" if not style.ratios else f"{ratio.heading}s" if ratio else "Coefficients",
        "Standard errors": _errors(fit, labels),
        "Offset": ", ".join(offset.name for offset in fit.design.offsets),
        **{f"{labels.of(n)} reference": references.get(n, "") for n in (*disputed, *named)},
        "Bounds": ", ".join(result.bounds or ()),
        "Only rows where": result.where or "",
        "Weights of the rows": "" if trials else weights,
        "Trials in each row": weights if trials else "",
    }


def _kind(fit: Fit) -> str:
    result = fit.result
    kind = fit.family.short_title
    if result.random:
        return f"Mixed, {'REML' if result.solver.name == 'reml' else 'ML'}"
    if result.instruments or result.event_study:
        return "2SLS" if result.instruments else "Imputation"
    if result.penalty != "none" or result.auto:
        kind = f"{'Linear' if kind == 'OLS' else kind}, {'auto' if result.auto else result.penalty}"
    elif kind == "OLS" and fit.design.weights:
        kind = "WLS"
    quantile = result.statistics.get("quantile")
    return f"{kind} {quantile:g}" if quantile else kind


def _disputed(models: list[Fit]) -> list[str]:
    """The categories whose reference level differs between the models."""
    levels: dict[str, set[str]] = {}
    for fit in models:
        for name, level in fit.design.references.items():
            levels.setdefault(name, set()).add(level)
    return [name for name, each in levels.items() if len(each) > 1]


def _errors(fit: Fit, labels: Labels) -> str:
    if (errors := fit.result.standard_errors) is None:
        return "None"
    if errors.clusters_by_column:
        return f"Clustered: {', '.join(map(labels.of, errors.clusters_by_column))}"
    if fit.result.random:
        return "Model-based"
    return "Classical" if errors.kind == "classical" else errors.kind.upper()


def _counts(fit: Fit, labels: Labels) -> dict[str, str]:
    result = fit.result
    clusters = result.standard_errors.clusters_by_column if result.standard_errors else {}
    return {
        "Rows": f"{result.rows.used:,}",
        "Clusters": ", ".join(f"{count:,}" for count in clusters.values()),
        **{f"Levels of {labels.of(e.group)}": f"{e.levels:,}" for e in result.random or ()},
    }


def _quality(fit: Fit, style: Style) -> dict[str, str]:
    result = fit.result
    has_r2 = fit.family.quadratic and not result.random
    stages = result.instruments.first_stage if result.instruments else []
    return {
        "R²": style.share(result.metrics.train["r2"] if has_r2 else None),
        **{label: style.share(result.statistics.get(key)) for key, label in _SHARES.items()},
        "First-stage F": ", ".join(number(each.f_statistic, 4) for each in stages),
    }
