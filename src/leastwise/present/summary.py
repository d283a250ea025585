"""The summary of a fit, and of a comparison of solvers, for an 80-column terminal."""

from leastwise.pipeline.compare import Trial
from leastwise.present import wording
from leastwise.present.chart import loss_chart
from leastwise.present.text import WIDTH, cells_wide, number, paragraph, safe, table
from leastwise.results.record import Finding, Fit


def _paragraphs(texts: list[str]) -> list[str]:
    return [line for text in texts for line in paragraph(text)]


def _joined(sections: list[list[str]]) -> str:
    return "\n\n".join("\n".join(section) for section in sections if section)


def _equation_lines(equation: str) -> list[str]:
    """Break only between terms."""
    first, *pieces = wording.equation_pieces(safe(equation))
    lines = [first]
    for piece in pieces:
        if cells_wide(lines[-1] + piece) > WIDTH:
            lines.append("   ")
        lines[-1] += piece
    return lines


def finding_lines(findings: list[Finding]) -> list[str]:
    """The findings as a wrapped list."""
    return [
        line
        for finding in findings
        for line in paragraph(f"{finding.code}: {finding.message}", "- ")
    ]


def summary(fit: Fit) -> str:
    """What `leastwise fit` prints."""
    result = fit.result
    coefficients, notes = wording.coefficient_table(fit)
    if len(table(coefficients)) > len(coefficients):  # fewer digits leave more room for names
        coefficients, notes = wording.coefficient_table(fit, digits=3)
    chart = []
    if result.solver.learning_rate is not None:
        chart = loss_chart({"*": result.solver.history})
    none = "Findings: none"
    if result.diagnostics is None:
        none += "; the option diagnose also checks the residuals"
    return _joined(
        [
            _paragraphs([wording.title(fit), *wording.setting(fit)]),
            _equation_lines(wording.equation(fit)),
            table(coefficients) + _paragraphs(notes),
            table(wording.metric_table(fit)),
            _paragraphs(wording.statistics(fit) + wording.method(result)),
            ["Training loss", *chart] if chart else [],
            *map(table, wording.diagnostic_tables(result)),
            ["Findings", *finding_lines(result.findings)] if result.findings else [none],
        ]
    )


def comparison_table(trials: list[Trial]) -> wording.Cells:
    """A row for each solver, under a header."""
    assert trials[0].fit is not None
    key = trials[0].fit.family.loss_name
    label = "MSE" if key == "mse" else "loss"
    rows = [["Solver", "Seconds", "Iterations", f"Train {label}", f"Test {label}", "Distance"]]
    for trial in trials:
        if trial.fit is None:
            rows.append([trial.solver, "failed"])
            continue
        solver, metrics = trial.fit.result.solver, trial.fit.result.metrics
        steps = "-" if solver.iterations is None else f"{solver.iterations:,}"
        errors = [number(scores.get(key), 8) for scores in (metrics.train, metrics.test)]
        name = trial.solver if solver.converged else f"{trial.solver} *"
        rows.append([name, f"{trial.seconds:.3f}", steps, *errors, number(trial.distance, 2)])
    return rows if trials[0].fit.result.metrics.test else [row[:4] + row[5:] for row in rows]


def comparison_notes(trials: list[Trial]) -> list[str]:
    """What the table's marks mean, and why any solver failed."""
    notes = ["Distance: from the exact standardised coefficients, relative to the largest"]
    if any(trial.fit and not trial.fit.result.solver.converged for trial in trials):
        notes.append("* stopped before it converged")
    return notes + [f"{trial.solver}: {trial.error}" for trial in trials if trial.error]


def loss_curves(trials: list[Trial]) -> dict[str, list[float]]:
    """The history of each gradient solver, by name."""
    reports = {trial.solver: trial.fit.result.solver for trial in trials if trial.fit}
    return {name: each.history for name, each in reports.items() if each.learning_rate is not None}


def comparison(trials: list[Trial]) -> str:
    """What `leastwise compare` prints."""
    exact, curves = trials[0].fit, loss_curves(trials)
    assert exact is not None
    chart = loss_chart({name[0]: curve for name, curve in curves.items()}) if curves else []
    legend = ", ".join(f"{name[0]} = {name}" for name in curves)
    findings = exact.result.findings
    return _joined(
        [
            _paragraphs([wording.title(exact), *wording.setting(exact)]),
            table(comparison_table(trials)),
            _paragraphs(comparison_notes(trials)),
            [f"Training loss ({legend}; sgd counts epochs)", *chart] if chart else [],
            ["Findings", *finding_lines(findings)] if findings else [],
        ]
    )
