"""The sentences and tables that the terminal summary and the report share."""

from leastwise.design import powers
from leastwise.errors import counted, listing
from leastwise.inference.results.record import AbsorbedEffects, Fit, Result, StandardErrors
from leastwise.present.summary.random_effects import groups_line, variance_lines
from leastwise.present.text import Cells, number, p_value, share

_TESTS = {
    "breusch_pagan": "Even spread (Breusch-Pagan)",
    "reset": "No curvature (RESET)",
    "proportional_odds": "Proportional odds (widest gap)",
    "durbin_watson": "Independence (Durbin-Watson)",
    "jarque_bera": "Normality (Jarque-Bera)",
}
_OVERALL_TESTS = {"f": "F", "lr": "Likelihood ratio", "wald": "Wald chi-square"}
_FIGURES = (  # a line for each group
    {"aic": "AIC", "bic": "BIC"},
    {
        "events": "events",
        "dispersion": "Pearson dispersion",
        "theta": "theta",
        "scale": "residual scale",
    },
)
_SHAPES = {
    "between": "{} to {}",
    "outside": "any value but those from {} to {}",
    "all": "any value at all",
    "none": "empty, since the instruments disagree",
}
MIXED_MODEL = "Linear mixed model"


def title(fit: Fit) -> str:
    """The model's title, such as 'Linear regression of price'."""
    result = fit.result
    target = fit.result.target
    if result.positive_class is not None:
        target = f"P({target} = {result.positive_class})"
    if result.random:
        return f"{MIXED_MODEL} of {target}"
    stage = "instruments" if result.instruments else "staggered adoption" * bool(result.event_study)
    return f"{fit.family.title} of {target}{stage and f', with {stage}'}"


def setting(fit: Fit) -> list[str]:
    """Lines on how the data was read, which rows were used, and what the fit chose."""
    rows = fit.result.rows
    counts = [f"{rows.read:,} read", f"{rows.used:,} used"]
    if rows.held_out:
        counts.append(f"{rows.held_out:,} held out")
    if rows.excluded:
        counts.append(f"{rows.excluded:,} excluded")
    if rows.lost:
        counts.append(f"{rows.lost:,} dropped")
        if rows.lost_share > 0.1:
            counts[-1] += f" ({rows.lost_share:.0%})"
    # Which class is modelled decides the sense of all that follows, so it comes first.
    first = [each for each in fit.result.choices if each.topic == "positive_class"]
    notes = [*(each.message for each in first), *fit.result.notes, f"Rows: {', '.join(counts)}"]
    notes += [each.message for each in fit.result.choices if each not in first]
    if fit.summary and fit.result.standard_errors:
        notes.append(
            "Standard errors are classical, since an updatable model keeps no rows; they are too "
            "small if the rows err together or unevenly"
        )
    if absorbed := fit.result.absorbed:
        notes.append(_absorbed(absorbed))
    if blocks := fit.result.random:
        notes.append(groups_line(fit, blocks))
    return notes


def _absorbed(found: AbsorbedEffects) -> str:
    effects = listing([f"{name} ({counted(n, 'level')})" for name, n in found.levels.items()])
    groups = f", in {found.groups:,} disconnected groups" if found.groups > 1 else ""
    return f"Absorbed: {effects}{groups}; {counted(found.singletons, 'singleton')} dropped"


def kind_of_errors(errors: StandardErrors) -> str:
    """A phrase for the kind of standard errors, such as 'clustered by state (50)'."""
    if ways := errors.clusters_by_column:
        names = listing([f"{name} ({count:,})" for name, count in ways.items()])
        return f"clustered by {names}{', by the jackknife' if errors.jackknife else ''}"
    if time := errors.time:
        periods = f"{time.periods:,} periods of {time.column}, each {time.period}"
        if time.column is None:
            periods = f"the rows{f' of each {time.within}' if time.within else ''} in their order"
            if time.period != "a row":
                periods += f", in runs of {time.period}"
        how = ", prewhitened" if time.prewhitened else ""
        return f"HAC over {periods}, with {counted(time.lags, 'lag')}{how}"
    if errors.kind == "classical":
        return "classical"
    df_phrase = (
        f", with t on {errors.df:,} degrees of freedom" if errors.chosen and errors.df else ""
    )
    return f"robust, {errors.kind.upper()}{df_phrase}"


def statistics(fit: Fit) -> list[str]:
    """Lines on the model as a whole."""
    result = fit.result
    figures = fit.result.statistics
    lines = []
    df_phrase = f"{counted(result.df_residual or 0, 'degree')} of freedom"
    if result.random:
        lines += variance_lines(fit, result.random)
    elif result.residual_sd is not None:
        unit = " at weight 1" if fit.design.weights else ""
        lines.append(
            f"Residual SD {number(result.residual_sd)}{unit} on {df_phrase}, "
            f"adjusted R² {share(figures.get('adj_r2'))}"
        )
        if figures.get("within_r2") is not None:
            lines[-1] += f", within R² {share(figures['within_r2'])}"
    if figures.get("deviance") is not None:
        null = number(figures.get("null_deviance"), 6)
        lines.append(
            f"Deviance {number(figures['deviance'], 6)} on {df_phrase} "
            f"(null {null}), pseudo-R² {share(figures.get('pseudo_r2'))}"
        )
    pieces = [
        f"{label} {number(value)} (p {p_value(figures.get(f'{key}_p_value'))})"
        for key, label in _OVERALL_TESTS.items()
        if (value := figures.get(f"{key}_statistic")) is not None
    ]
    for group in _FIGURES:
        known = (key for key in group if figures.get(key) is not None)
        if pieces := pieces + [f"{group[key]} {number(figures[key], 6)}" for key in known]:
            line = ", ".join(pieces)
            lines.append(line[0].upper() + line[1:])
        pieces = []
    return lines + instrument_lines(result)


def instrument_lines(result: Result) -> list[str]:
    """Lines on the checks of a two-stage fit."""
    if not (checks := result.instruments):
        return []
    lines = [f"Instruments: {listing(checks.names)}"]
    for stage in checks.first_stage:
        lines.append(
            f"First stage of {stage.name}: F {number(stage.f_statistic)} "
            f"(p {p_value(stage.p_value)}), partial R² {share(stage.partial_r2)}"
        )
        if len(checks.first_stage) > 1:
            lines[-1] += f", conditional F {number(stage.conditional_f)}"
    robust = result.standard_errors is not None and result.standard_errors.kind != "classical"
    for name, test, meaning in (
        ("Wu-Hausman", checks.wu_hausman, "least squares would differ"),
        ("Hansen's J" if robust else "Sargan", checks.sargan, "the instruments disagree"),
    ):
        if test is not None:
            figures = f"{number(test['statistic'])} (p {p_value(test['p_value'])})"
            lines.append(f"{name} {figures}; a small p means that {meaning}")
    if (found := checks.anderson_rubin) is not None:
        text = _SHAPES[found.shape].format(number(found.low, 4), number(found.high, 4))
        lines.append(f"Anderson-Rubin 95% interval for {checks.first_stage[0].name}: {text}")
    return lines


def selection(result: Result) -> list[str]:
    """Lines on the penalty and the cross-validation."""
    lines = []
    validation = result.validation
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
    return lines


def solver_line(result: Result) -> str:
    """A line on how the minimum was found, and on how many digits are correct."""
    solver = result.solver
    pieces = [solver.name]
    if solver.iterations is not None:
        pieces.append(counted(solver.iterations, "epoch" if solver.batch_size else "iteration"))
    if solver.learning_rate is not None:
        pieces.append(f"learning rate {solver.learning_rate:.3g}")
    if not solver.converged:
        pieces.append("not converged")
    if solver.digits is not None:
        pieces.append(f"{counted(solver.digits, 'digit')} correct")
    return f"Solver: {', '.join(pieces)}"


def diagnostic_tables(fit: Fit) -> list[Cells]:
    """The table of residual diagnostics, and the table of the most influential rows."""
    result = fit.result
    if (found := result.diagnostics) is None or result.event_study:  # as in `residual_findings`
        return []
    checks = [["Check", "Statistic", "p"]]
    for key, label in _TESTS.items():
        if test := found.tests.get(key):
            checks.append([label, number(test["statistic"], 4), p_value(test["p_value"])])
    if found.mae is not None:
        checks.append(["Mean absolute error", number(found.mae, 4)])
    overlapping = result.auto or result.curves  # a curve's columns are collinear by design
    left_out = {term.name for term in result.terms if term.coef is None}
    factors = {name: value for name, value in found.vif.items() if value and name not in left_out}
    if factors and not overlapping:
        worst = max(factors, key=lambda name: factors[name])
        centred = ", with powers centred" if powers.polynomials(fit.design) else ""
        checks.append([f"Largest variance inflation ({worst}{centred})", number(factors[worst], 4)])
    rows = [
        [
            f"{row.unit} {row.number}",
            *(number(value, 3) for value in (row.cooks_distance, row.leverage, row.residual)),
        ]
        for row in found.influential
    ]
    header = ["Most influential", "Cook's D", "Leverage", "Std residual"]
    return [checks, [header, *rows]] if rows else [checks]
