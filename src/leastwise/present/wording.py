"""The sentences and tables that the terminal summary and the report share."""

import math
import re

from leastwise.design.design import INTERCEPT, Category, Design
from leastwise.design.expression import Variable, inverse
from leastwise.errors import counted, listing, with_term
from leastwise.families.family import Ratio
from leastwise.present.text import number, p_value, share
from leastwise.results.record import Fit, Result, TermRow

_EQUATION_TERMS = 12
_TABLE_TERMS = 500
_METRICS = {
    "log_loss": "Log-loss",
    "accuracy": "Accuracy",
    "auc": "AUC",
    "mean_deviance": "Mean deviance",
    "mse": "MSE",
    "rmse": "RMSE",
    "r2": "R²",
}
_TESTS = {
    "breusch_pagan": "Even spread (Breusch-Pagan)",
    "reset": "No curvature (RESET)",
    "durbin_watson": "Independence (Durbin-Watson)",
    "jarque_bera": "Normality (Jarque-Bera)",
}
Cells = list[list[str]]


def title(fit: Fit) -> str:
    """Such as 'Linear regression of price'."""
    result, target = fit.result, fit.result.target
    if result.positive_class is not None:
        target = f"P({target} = {result.positive_class})"
    return f"{fit.family.title} of {target}"


def setting(fit: Fit) -> list[str]:
    """How the data was read, and which rows were used."""
    rows = fit.result.rows
    counts = [f"{rows.read:,} read", f"{rows.used:,} used"]
    if rows.held_out:
        counts.append(f"{rows.held_out:,} held out")
    if 10 * rows.dropped > rows.read:
        counts.append(f"{rows.dropped:,} dropped ({rows.dropped / rows.read:.0%})")
    elif rows.dropped:
        counts.append(f"{rows.dropped:,} dropped")
    notes = [*fit.result.notes, f"Rows: {', '.join(counts)}"]
    target = fit.design.target
    if (rest := inverse(target.expression)[0]) != target.expression:
        units = rest.name if isinstance(rest, Variable) else "the target"
        notes.append(f"Errors are of {target.name}; predictions are in the units of {units}")
    return notes


def equation(fit: Fit, most_terms: int | None = _EQUATION_TERMS) -> str:
    """The linear predictor written out, with enough digits to predict by."""
    result = fit.result
    mse, r2 = result.metrics.train["mse"] or 0.0, result.metrics.train["r2"]
    sizes = [abs(t.coef if t.std_coef is None else t.std_coef) for t in result.terms if t.coef]
    largest = max(sizes, default=0.0)
    spread = largest
    if r2 is not None and r2 < 1 - 1e-9:
        spread = fit.family.link.in_eta(math.sqrt(mse / (1 - r2)))
    # Terms that nearly cancel need more digits, or the printed equation would predict wrongly.
    cancelled = math.log10(largest) - math.log10(spread) if largest > spread > 0 else 0
    digits = min(max(6, 5 + int(cancelled)), 16)
    terms = [t for t in result.terms if t.coef and abs(t.std_coef or t.coef) > 1e-14 * spread]
    text = ""
    for term in terms[:most_terms]:
        assert term.coef is not None
        piece = number(abs(term.coef), digits) + ("" if term.name == INTERCEPT else f"*{term.name}")
        text = with_term(text, piece, negative=term.coef < 0)
    if more := len(terms) - len(terms[:most_terms]):
        text += f" + ... ({counted(more, 'more term')})"
    return f"{fit.family.link.label.format(result.target)} = {text or 0}"


def equation_pieces(text: str) -> list[str]:
    """Cut between terms, where a line may break."""
    return re.split(r"(?= [-+] [\d.])", text)


def _references(design: Design) -> list[str]:
    known = {each.name: set(each.levels or ()) for each in design.categories}
    names = [
        f"{factor.column}[{level}]"
        for factor in dict.fromkeys(f for term in design.terms for f in term)
        if isinstance(factor, Category)
        for level in known[factor.column].difference(factor.levels)
    ]
    return [f"Levels are measured against {listing(names, 50)}"] if names else []


def coefficient_table(fit: Fit, digits: int = 4) -> tuple[Cells, list[str]]:
    """The table with its header, and notes for under it."""
    result = fit.result
    terms, notes, errors = result.terms, _references(fit.design), result.standard_errors
    if result.l1_ratio and (zeros := sum(term.coef == 0 for term in terms)):
        terms = [term for term in terms if term.coef != 0]
        notes.append(f"Not shown: {counted(zeros, 'term')} with a coefficient of exactly 0")
    if len(terms) > _TABLE_TERMS:
        notes.append(f"The largest 50 of {len(terms):,} terms; --json has them all")
        terms = sorted(terms, key=lambda t: (t.name != INTERCEPT, -abs(t.std_coef or 0)))[:50]
    ratio = fit.family.ratio
    header = ["Term", "Coef", ratio.heading if ratio else "Std coef"]
    if errors is not None:
        header += ["Std err", "z" if errors.df is None else "t", "p", "95% low", "95% high"]
        if errors.cluster is not None:
            notes.append(f"Standard errors: clustered by {errors.cluster} ({errors.clusters:,})")
        elif errors.kind != "classical":
            notes.append(f"Standard errors: robust, {errors.kind.upper()}")
    rows = [header, *(_term_cells(term, ratio, digits)[: len(header)] for term in terms)]
    if ratio:  # last, so that the bounds are not taken for those of the ratio
        rows = [[*row[:2], *row[3:], *row[2:3]] for row in rows]
    return rows, notes


def _term_cells(term: TermRow, ratio: Ratio | None, digits: int) -> list[str]:
    if term.coef is None:
        return [term.name, "left out"]
    second = number(term.std_coef, digits)
    if ratio:
        value = getattr(term, ratio.key)
        second = _ratio(value if isinstance(value, float) else None, digits)
    size = abs(term.statistic or 0.0)
    statistic = f"{term.statistic:.2f}" if 0 < size < 1000 else number(term.statistic, 2)
    # The ends of a narrow interval need more digits to differ.
    ends = min(max(digits, 2 + int(math.log10(size or 1.0))), 7)
    cells = [number(term.coef, digits + 1), second, number(term.stderr, digits), statistic]
    cells += [p_value(term.p_value), number(term.ci_low, ends), number(term.ci_high, ends)]
    return [term.name, *cells]


def _ratio(ratio: float | None, digits: int) -> str:
    """With the places that it takes to differ from 1."""
    if ratio is None or not 0.01 < ratio < 100:
        return number(ratio, digits)
    places = next(
        (n for n in range(4, 9) if abs(ratio - 1) >= 10 ** (1 - n)), 8 if ratio != 1 else 4
    )
    return f"{ratio:.{places}f}"


def metric_table(fit: Fit) -> Cells:
    """The family's metrics on the training rows, the held-out rows and the folds."""
    metrics, keys = fit.result.metrics, fit.family.metrics
    uncentred = "variance" in fit.family.statistics and not fit.design.intercept
    train = "Train (uncentred R²)" if uncentred else "Train"
    rows = [["", *(_METRICS[key] for key in keys)]]
    for name, scores in ((train, metrics.train), ("Test", metrics.test), ("CV", metrics.cv)):
        if scores:
            shown = (share if key in ("r2", "accuracy", "auc") else _six for key in keys)
            rows.append([name, *(f(scores.get(k)) for f, k in zip(shown, keys, strict=True))])
    return rows


def _six(value: float | None) -> str:
    return number(value, 6)


def statistics(fit: Fit) -> list[str]:
    """Lines on the model as a whole."""
    result, figures, lines = fit.result, fit.result.statistics, []
    if result.residual_sd is not None:
        unit = " at weight 1" if fit.design.weights else ""
        lines.append(
            f"Residual SD {number(result.residual_sd)}{unit} on {result.df_residual:,} degrees of "
            f"freedom, adjusted R² {share(figures.get('adj_r2'))}"
        )
    if figures.get("dispersion") is not None:
        lines.append(
            f"Deviance {number(figures.get('deviance'), 6)} on {result.df_residual or 0:,} degrees "
            f"of freedom, Pearson dispersion {number(figures['dispersion'], 4)}"
        )
    pieces = [
        f"{label} {number(figures[key], 6)}"
        for key, label in (("aic", "AIC"), ("bic", "BIC"))
        if figures.get(key) is not None
    ]
    if figures.get("f_statistic") is not None:
        pieces.insert(0, f"F {number(figures['f_statistic'])} (p {p_value(figures['f_p_value'])})")
    return [*lines, ", ".join(pieces)] if pieces else lines


def method(result: Result) -> list[str]:
    """Lines on the penalty, the cross-validation and the solver."""
    lines, solver, validation = [], result.solver, result.validation
    if result.penalty != "none":
        mix = f", l1 ratio {result.l1_ratio:g}" if result.penalty == "elastic-net" else ""
        how = " by cross-validation" if validation and validation.alphas else ""
        lines.append(f"Penalty: {result.penalty}, alpha {number(result.alpha, 4)}{how}{mix}")
    if validation is not None:
        rule = f", rule {validation.rule}" if validation.alphas or validation.degrees else ""
        lines.append(f"Cross-validation: {validation.scheme}{rule}")
        if validation.degrees:
            losses = ", ".join(f"{d}: {number(loss)}" for d, loss in validation.degrees.items())
            lines.append(f"Degree {result.degree} chosen; the error of each was {losses}")
    pieces = [solver.name]
    if solver.iterations is not None:
        pieces.append(counted(solver.iterations, "epoch" if solver.batch_size else "iteration"))
    if solver.learning_rate is not None:
        pieces.append(f"learning rate {solver.learning_rate:.3g}")
    if not solver.converged:
        pieces.append("not converged")
    if solver.digits is not None:
        pieces.append(f"{counted(solver.digits, 'digit')} correct")
    return [*lines, f"Solver: {', '.join(pieces)}"]


def diagnostic_tables(result: Result) -> list[Cells]:
    """The checks of the residuals, and the rows that pull the fit most."""
    if (found := result.diagnostics) is None:
        return []
    checks = [["Check", "Statistic", "p"]]
    for key, label in _TESTS.items():
        if test := found.tests.get(key):
            checks.append([label, number(test["statistic"], 4), p_value(test["p_value"])])
    checks.append(["Mean absolute error", number(found.mae, 4)])
    if factors := {name: value for name, value in found.vif.items() if value}:
        worst = max(factors, key=lambda name: factors[name])
        checks.append([f"Largest variance inflation ({worst})", number(factors[worst], 4)])
    rows = [
        [
            f"{row.unit} {row.number}",
            *(number(value, 3) for value in (row.cooks_distance, row.leverage, row.residual)),
        ]
        for row in found.influential
    ]
    header = ["Most influential", "Cook's D", "Leverage", "Std residual"]
    return [checks, [header, *rows]] if rows else [checks]
